"""Wald statistics for linear restrictions, computed from the factorisation of a fit.

The work is done on the effects z = Qᵀ√W·y, whose classical covariance is σ²·I. The restrictions Lβ = r become Az = r
with A = L·R⁻¹. Orthogonalising the rows of A avoids forming L·V·Lᵀ, which would square the condition number.
"""

from dataclasses import dataclass

import numpy as np

from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.regression.inference.covariance import warn_of_undefined_result
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.triangular import invert_upper_triangle


class SingularRestrictionsError(ParityError):
    """The estimated covariance of the restrictions is singular."""


# Relative to the largest variance of the effects. An exact zero is computed as a few units of roundoff.
_MIN_RELATIVE_EIGENVALUE = 1e-13


@dataclass(frozen=True, eq=False)
class OrthogonalRestrictions:
    """Restrictions in an orthonormal basis. The first j columns of `basis` span the first j restrictions."""

    basis: FloatArray  # one row for each effect
    discrepancies: FloatArray  # their sum of squares is the increase in RSS under the restrictions


def orthogonalise_restrictions(solution: Solution, matrix: FloatArray, rhs: FloatArray) -> OrthogonalRestrictions:
    """Orthogonalise the independent restrictions `matrix @ coefficients = rhs` on the kept columns."""
    centred_matrix = matrix - matrix[:, :1] * solution.centre
    if solution.scales is not None:
        centred_matrix = centred_matrix * solution.scales
    rows = centred_matrix @ solution.inverse
    row_norms = np.hypot.reduce(rows, axis=1, initial=0)
    # R⁻¹ is upper triangular, so in reverse order the effects that no restriction involves stay exactly zero.
    reversed_basis, upper = np.linalg.qr((rows / row_norms[:, None]).T[::-1])
    basis = reversed_basis[::-1]
    if not upper.diagonal().all():
        raise ParityError("the restrictions are linearly dependent to within rounding error: remove one")
    transform = invert_upper_triangle(upper).T / row_norms

    # Three expressions are equal in exact arithmetic. The one with the smallest summands has the least cancellation.
    coef, centred_coef, effects = solution.coef[:, 0], solution.centred_coef[:, 0], solution.effects[:, 0]
    candidates = [
        transform @ (matrix @ coef - rhs),
        transform @ (centred_matrix @ centred_coef - rhs),
        basis.T @ effects - transform @ rhs,
    ]
    magnitudes = [
        np.abs(transform) @ (np.abs(matrix) @ np.abs(coef)),
        np.abs(transform) @ (np.abs(centred_matrix) @ np.abs(centred_coef)),
        np.abs(basis.T) @ np.abs(effects),
    ]
    best_index = np.nan_to_num(np.max(magnitudes, axis=1), nan=np.inf).argmin()
    return OrthogonalRestrictions(basis, candidates[best_index])


def compute_restriction_f(
    restrictions: OrthogonalRestrictions,
    tested_count: int,
    sigma: float,
    relative_covariance: FloatArray | None,
    description: str,
) -> float:
    """Return the F statistic of the last `tested_count` restrictions, given that those before them hold.

    Parameters
    ----------
    restrictions : OrthogonalRestrictions
        The assumed restrictions, and then the tested ones.
    tested_count : int
        The numerator degrees of freedom.
    sigma : float
        The residual standard error.
    relative_covariance : ndarray or None
        The covariance of the effects divided by `sigma` squared. None stands for the identity.
    description : str
        What is tested, for messages.
    """
    discrepancies = restrictions.discrepancies / sigma
    assumed_count = len(discrepancies) - tested_count
    assumed, tested = slice(assumed_count), slice(assumed_count, None)
    if relative_covariance is None:
        return float(discrepancies[tested] @ discrepancies[tested]) / tested_count
    if not np.isfinite(relative_covariance).all():  # the estimator has warned of the cause
        return np.nan

    covariance = restrictions.basis.T @ relative_covariance @ restrictions.basis
    threshold = _MIN_RELATIVE_EIGENVALUE * max(1.0, float(np.linalg.norm(relative_covariance)))
    eigenvalues = np.linalg.eigvalsh(covariance)
    if np.abs(eigenvalues).min() <= threshold:
        raise SingularRestrictionsError(
            f"{description} cannot be tested, because the covariance of the {len(eigenvalues)} restriction(s) involved "
            "is singular: there are too few clusters, or the rows that determine them have residuals of zero"
        )
    if eigenvalues[0] < 0:
        warn_of_undefined_result(
            f"the covariance for {description} is not positive definite, as can happen with multi-way clusters, "
            "so the statistic does not follow an F distribution, and is NaN if it would be negative"
        )
    slopes = np.linalg.solve(covariance[assumed, assumed], covariance[assumed, tested]).T
    adjusted = discrepancies[tested] - slopes @ discrepancies[assumed]
    adjusted_covariance = covariance[tested, tested] - slopes @ covariance[assumed, tested]
    statistic = float(adjusted @ np.linalg.solve(adjusted_covariance, adjusted)) / tested_count
    return statistic if statistic >= 0 else np.nan


def make_zero_restrictions(solution: Solution, kept_indices: list[int]) -> OrthogonalRestrictions:
    """Return the restrictions that the coefficients at `kept_indices`, among the kept columns, are zero."""
    matrix = np.zeros((len(kept_indices), len(solution.kept)))
    matrix[np.arange(len(kept_indices)), kept_indices] = 1
    return orthogonalise_restrictions(solution, matrix, np.zeros(len(kept_indices)))
