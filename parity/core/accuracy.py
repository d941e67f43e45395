"""The number of correct digits in a result."""

import math
from dataclasses import dataclass
from fractions import Fraction

_MIN_RELATIVE_ERROR = 1e-15


@dataclass(frozen=True)
class Accuracy:
    """The minimum number of correct digits among the coefficients of a case, measured against the exact oracle."""

    case: str
    condition_number: float
    subject_digits: float
    reference_digits: float


@dataclass(frozen=True)
class DigitRange:
    """A subject's correct digits on a case, with their minimum and maximum over several orders of the rows."""

    case: str
    subject: str
    digits: float
    min_digits: float
    max_digits: float


def count_correct_digits(value: float | None, exact_value: str | float) -> float:
    """Return the log relative error of `value`, from 0 to 15. Where `exact_value` is zero, the error is absolute."""
    if value is None or not math.isfinite(value):
        return 0.0
    exact = Fraction(exact_value)
    relative_error = abs(Fraction(value) - exact) / (abs(exact) or 1)
    clipped_error = max(float(min(relative_error, Fraction(1))), _MIN_RELATIVE_ERROR)
    return abs(math.log10(clipped_error))
