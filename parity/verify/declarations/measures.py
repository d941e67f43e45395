"""The measures of a difference's size that a declaration can bound."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from parity.core.finding import Finding


@dataclass(frozen=True)
class Measure:
    """A size of a difference.

    Attributes
    ----------
    key : str
        The field of `Declared` that bounds it.
    compute : callable
        Returns the size of a finding, or None if the measure does not apply to it.
    template : str
        The format string that describes a size.
    min_bound : float
        The smallest bound that `parity declare` writes.
    """

    key: str
    compute: Callable[[Finding], float | None]
    template: str
    min_bound: float


def compute_error_ratio(finding: Finding) -> float:
    """Return the error of the worst element as a multiple of its tolerance.

    A failure without a finite size, such as an exception, a NaN, another shape or another label, is infinite.
    """
    error = finding.error
    if error is None and isinstance(finding.got, float) and isinstance(finding.expected, float):
        error = abs(finding.got - finding.expected)
    if error is None or not finding.tolerance or not math.isfinite(error):
        return math.inf if finding.fails else 0.0
    return error / finding.tolerance


def get_relative_error(finding: Finding) -> float | None:
    """Return the normwise relative error of the finite elements. It is infinite for a failure without one."""
    if not finding.fails or finding.printed:
        return None
    return math.inf if finding.relative_error is None else finding.relative_error


ERROR_RATIO = Measure("max_error_ratio", compute_error_ratio, "the error is {:.3g} times the tolerance", 10.0)
RELATIVE_ERROR = Measure("max_relative_error", get_relative_error, "the relative error is {:.3g}", 1e-6)
MEASURES = (ERROR_RATIO, RELATIVE_ERROR)
"""In order of preference: `parity declare` bounds the first that is finite in every run."""
