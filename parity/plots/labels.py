"""Formatting of names, numbers and equations for the figures and the explore page."""

import math
from decimal import Decimal

import numpy as np

from parity.data.arrays import FloatArray


def get_variable_name(values: object, default: str) -> str:
    """Return the name of a Series, or `default` if `values` has no name."""
    name = getattr(values, "name", None)
    return default if name is None or name == "" else str(name)


def format_number(value: float, spread: float = 0.0, *, trim_zeros: bool = True) -> str:
    """Format `value` to four significant digits, or more if needed to distinguish values within `spread` of it."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"  # adding 0.0 turns -0.0 into 0.0
    exponent = Decimal(value).adjusted()
    digit_count = min(17, max(4, exponent - Decimal(spread).adjusted() + 3)) if spread else 4
    if not -5 < exponent < max(7, digit_count):
        return f"{value:.{digit_count}g}"
    decimal_places = max(0, digit_count - 1 - exponent)
    text = f"{value:.{decimal_places}f}"
    return text.rstrip("0").rstrip(".") if trim_zeros and "." in text else text


def format_coefficients(intercept: float, slope: float, x: FloatArray, y: FloatArray) -> str:
    """Format a line as in "23.94 + 0.6463", with enough digits to reproduce it even if `x` is far from zero."""
    y_range = float(np.ptp(y))
    intercept_text = format_number(intercept, y_range)
    slope_text = format_number(abs(slope), y_range / np.abs(x).max())
    sign = "−" if slope < 0 else "+"
    return f"{intercept_text} {sign} {slope_text}"
