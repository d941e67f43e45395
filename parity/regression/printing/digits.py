"""R's rounding and formatting of numbers."""

import math
import sys
from collections.abc import Iterable, Sequence

from parity.data.number_format import format_non_finite

_SMALL_P_VALUE_THRESHOLD = 1e-4


def format_numbers(values: Iterable[float], digits: int, nan_text: str = "NA") -> list[str]:
    """Format `values` in a common notation and width, each with at least `digits` significant digits.

    Trailing zeros that all values share are dropped. Fixed notation is used unless scientific notation is narrower.
    """
    numbers = [float(value) + 0.0 for value in values]  # adding zero converts -0.0 to 0.0
    finite_numbers = [number for number in numbers if math.isfinite(number)]
    decimal_counts = [_count_required_decimals(number, digits) for number in finite_numbers]
    fixed_decimals = max((fixed for fixed, _ in decimal_counts), default=0)
    scientific_decimals = max((scientific for _, scientific in decimal_counts), default=0)

    # R measures the integer part of each number after rounding it separately: 999.98 counts as 1000.
    integer_parts = [
        f"{number:.{decimals}f}".partition(".")[0]
        for number, (decimals, _) in zip(finite_numbers, decimal_counts, strict=True)
    ]
    fraction_width = fixed_decimals + 1 if fixed_decimals else 0
    fixed_width = max(map(len, integer_parts), default=0) + fraction_width

    sign_width = int(any(number < 0 for number in finite_numbers))
    unsigned_width = max((len(f"{abs(number):.{scientific_decimals}e}") for number in finite_numbers), default=0)
    scientific_width = sign_width + unsigned_width

    format_spec = f".{fixed_decimals}f" if fixed_width <= scientific_width else f".{scientific_decimals}e"
    texts = [_format_float(number, format_spec, nan_text) for number in numbers]
    width = max([min(fixed_width, scientific_width), *map(len, texts)])
    return [text.rjust(width) for text in texts]


def format_number(value: float, digits: int = 7) -> str:
    """Format `value` with at most `digits` significant digits."""
    return format_numbers([value], digits, nan_text="NaN")[0]


def format_statistic(value: float, digits: int) -> str:
    """Format R-squared or F for the footer of a summary: C's %g, padded to `digits` + 1 characters."""
    return _format_float(value, f".{digits}g", "NaN").rjust(digits + 1)


def format_p_values(p_values: Sequence[float], digits: int) -> list[str]:
    """Format `p_values` in two groups split at 1e-4, with an upper bound for those below machine epsilon."""
    large_values = [value for value in p_values if value >= _SMALL_P_VALUE_THRESHOLD]
    small_values = [value for value in p_values if sys.float_info.epsilon <= value < _SMALL_P_VALUE_THRESHOLD]
    texts = format_numbers(large_values, digits) + format_numbers(small_values, digits)
    text_by_value = dict(zip(large_values + small_values, texts, strict=True))

    # R shortens the bound according to the width of the other entries.
    width = max(map(len, texts), default=None)
    if digits > 3 and (width is None or width >= 8):
        bound_text = "< 2.2e-16"
    elif width is not None and width >= 7:
        bound_text = "< 2e-16"
    else:
        bound_text = "<2e-16"
    return ["NA" if math.isnan(value) else text_by_value.get(value, bound_text) for value in p_values]


def round_decimals(value: float, decimals: float) -> float:
    """Round as `?round` describes: to the nearer of the two candidates as doubles, and to even in a tie."""
    if not math.isfinite(value) or value == 0 or decimals + math.log10(abs(value)) > sys.float_info.dig:
        return value
    decimal_count = math.floor(decimals + 0.5)
    if decimal_count > sys.float_info.max_10_exp:
        return round(value, decimal_count)
    magnitude = abs(value)
    scale = _compute_power_of_ten(decimal_count)
    candidates = (math.floor(magnitude * scale), math.ceil(magnitude * scale))
    nearest = min(candidates, key=lambda candidate: (abs(candidate / scale - magnitude), candidate % 2))
    return math.copysign(nearest / scale, value)


def round_significant(value: float, digits: int) -> float:
    """Round to `digits` significant digits. R scales `value` first, so an apparent decimal tie rounds to even."""
    if not math.isfinite(value) or value == 0:
        return value
    decimal_count = digits - 1 - math.floor(math.log10(abs(value)))
    if decimal_count > sys.float_info.max_10_exp:
        return round(value, decimal_count)
    scale = _compute_power_of_ten(abs(decimal_count))
    return round(value * scale) / scale if decimal_count >= 0 else round(value / scale) * scale


def zap_small(values: Sequence[float], digits: int) -> list[float]:
    """Round `values` to `digits` digits of the largest magnitude, keeping all integer digits (R's `zapsmall`)."""
    max_magnitude = max((abs(value) for value in values if not math.isnan(value)), default=0.0)
    decimals = max(0.0, digits - math.log10(max_magnitude)) if max_magnitude else digits
    return [round_decimals(value, decimals) for value in values]


def _compute_power_of_ten(exponent: int) -> float:
    """Compute 10**exponent by repeated squaring, whose rounding error above 1e22 decides ties as in R."""
    power, square = 1.0, 10.0
    for bit in reversed(f"{exponent:b}"):
        if bit == "1":
            power *= square
        square *= square
    return power


def _count_required_decimals(value: float, digits: int) -> tuple[int, int]:
    """Count the decimals for `digits` significant digits without trailing zeros, as (fixed, scientific)."""
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    mantissa_decimals = len(mantissa.partition(".")[2].rstrip("0"))
    return max(0, mantissa_decimals - int(exponent)), mantissa_decimals


def _format_float(value: float, format_spec: str, nan_text: str) -> str:
    return format(value, format_spec) if math.isfinite(value) else format_non_finite(value, nan_text)
