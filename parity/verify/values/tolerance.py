"""The tolerances for the elements of an R value that is not a linear model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parity.core.target import AccuracyTarget
from parity.data.arrays import FloatArray
from parity.references.scripts.values import RKind

NUMERIC_KINDS = (RKind.DOUBLE, RKind.INTEGER, RKind.COMPLEX, RKind.DURATION)
_DEFAULT_RTOLS = {"float64": 1.5e-8, "float32": 3.5e-4}  # the square root of the machine epsilon, as in all.equal
_FLOOR_ROUNDOFF_COUNT = 8
_MAX_INTEGER_TOLERANCE = 0.25
_TIME_TOLERANCE_SECONDS = 1e-6


@dataclass(frozen=True)
class ValueTolerance:
    """An element passes within `atol + rtol * abs(expected)`. None selects the default for `precision`."""

    rtol: float | None = None
    atol: float | None = None
    precision: str = "float64"

    def build_target(self) -> AccuracyTarget:
        """Return the equivalent target for a linear model, or raise `ParityError` if an option is invalid."""
        return AccuracyTarget(
            0 if self.rtol is None else self.rtol, 0 if self.atol is None else self.atol, self.precision
        )

    def get_rtol(self) -> float:
        """Return the stated relative tolerance, or the default."""
        return _DEFAULT_RTOLS[self.precision] if self.rtol is None else self.rtol

    def compute_tolerances(self, expected: NDArray[Any], kind: RKind) -> FloatArray:
        """Return the largest absolute error allowed for each element of `expected`."""
        if kind not in NUMERIC_KINDS:  # a relative error would depend on the epoch of a date or a time
            return np.full(expected.shape, _TIME_TOLERANCE_SECONDS if kind is RKind.TIME else 0.0)
        magnitudes = np.where(np.isfinite(expected), np.abs(expected), 0)
        floor = _FLOOR_ROUNDOFF_COUNT * self.build_target().unit_roundoff * magnitudes.max(axis=0, initial=0)
        tolerances: FloatArray = (floor if self.atol is None else self.atol) + self.get_rtol() * magnitudes
        if kind is RKind.INTEGER and self.rtol is None and self.atol is None:
            return np.minimum(tolerances, _MAX_INTEGER_TOLERANCE)
        return np.minimum(tolerances, np.finfo(float).max)

    def format_description(self) -> str:
        """Return the line with which a failure message states the tolerances."""
        floor = f"{_FLOOR_ROUNDOFF_COUNT} units of roundoff of the column's largest value"
        return f"tolerances: rtol={self.get_rtol():g}, plus {floor if self.atol is None else f'atol={self.atol:g}'}"
