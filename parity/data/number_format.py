"""The conversion of a number to text, as R's `as.character` does it."""

import math


def format_r_number(number: float, *, integer: bool = False) -> str:
    """Format `number` with up to 15 significant digits, in fixed notation unless scientific notation is shorter.

    If `integer` is true, the number has R's integer type, which never uses scientific notation.
    """
    if not math.isfinite(number):
        return format_non_finite(number)
    if integer or number == 0:
        return str(int(number))
    mantissa, exponent = f"{number:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimal_count = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    fixed = f"{number:.{decimal_count}f}"
    scientific = f"{mantissa}e{exponent}"
    return min(fixed, scientific, key=len)


def format_exact_number(number: float) -> str:
    """Format `number` so that no other number has the same text. A whole number is written in full."""
    if not math.isfinite(number):
        return format_non_finite(number)
    return str(int(number)) if number == int(number) else repr(number)


def format_non_finite(number: float, nan_text: str = "NaN") -> str:
    """Return R's text for an infinite `number`, or `nan_text` if it is NaN."""
    if math.isnan(number):
        return nan_text
    return "Inf" if number > 0 else "-Inf"
