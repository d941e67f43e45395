"""The rounding error of libraries whose default solver is less stable than a QR decomposition."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from parity.data.arrays import FloatArray
from parity.quantities import QUANTITIES, Kind, Stage
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis.refitting import compress_problem
from parity.verify.tolerances.error_amplification import find_max_finite

SOLVED_QUANTITIES = tuple(
    name
    for name, quantity in QUANTITIES.items()
    if quantity.kind == Kind.REAL and quantity.stage not in (Stage.ROWS_USED, Stage.DESIGN_COLUMNS)
)
_MAX_RELATIVE_ERROR = 1.5e-8  # the tolerance of R's all.equal(); a larger loss is a difference, whatever its cause


def _compute_svd_amplification(r_factor: FloatArray) -> float:
    """An SVD of unscaled columns perturbs each in proportion to the longest one, not to its own norm."""
    column_norms = np.hypot.reduce(r_factor, axis=0)
    return float(column_norms.max() / column_norms.min())


def _compute_normal_equations_amplification(r_factor: FloatArray) -> float:
    """The normal equations square the condition number of the scaled columns."""
    return float(np.linalg.cond(r_factor / np.hypot.reduce(r_factor, axis=0)))


_AMPLIFICATION_BY_LIBRARY: dict[str, Callable[[FloatArray], float]] = {
    "statsmodels": _compute_svd_amplification,
    "sklearn": _compute_svd_amplification,
    "pyfixest": _compute_normal_equations_amplification,
}


@dataclass(frozen=True, eq=False)
class _WidenedComparison(Comparison):
    amplification: float = 1

    def get_tolerance(self, name: str) -> FloatArray:
        tolerance = super().get_tolerance(name)
        if name not in SOLVED_QUANTITIES:
            return tolerance
        solver_bound = self.amplification * self.get_default_tolerance(name)
        limit = _MAX_RELATIVE_ERROR * find_max_finite(np.ravel(self.expected[name]))
        return np.asarray(np.maximum(tolerance, np.minimum(solver_bound, limit)))


def widen_for_solver(comparison: Comparison, library: str) -> Comparison | None:
    """Return `comparison` with the error bounds of the default solver of `library`, or None if it has no entry."""
    if library not in _AMPLIFICATION_BY_LIBRARY:
        return None
    r_factor = compress_problem(comparison.model_arrays)[0][:, find_kept_columns(comparison.expected)]
    return _WidenedComparison(
        comparison.case,
        comparison.subject_name,
        comparison.subject_values,
        comparison.reference,
        comparison.target,
        _AMPLIFICATION_BY_LIBRARY[library](r_factor),
    )
