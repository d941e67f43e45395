"""The per-row scores of a fit, from which every robust covariance is derived.

The coefficients are scaled so that their classical covariance is proportional to a correlation matrix, and the
residuals so that they have norm 1. Errors are bounded in the norm of a whole column: bounds on single rows would add
up to √n times too much. docs/tolerances.md derives each bound.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
lazy from flint import nmod_mat

from parity.core.blocks import compute_q_factor, is_all_true, iterate_blocks, map_columns, map_rows, multiply_transposed
from parity.data.arrays import FloatArray, IndexArray
from parity.design.model_arrays import ModelArrays
from parity.quantities.interval import Interval, map_interval_rows
from parity.quantities.model import ResponseModel

_PRIME = 2_147_483_629  # the product of two residues fits in 63 bits
_MIN_SUSPECT_LEVERAGE = 1 - 1e-6  # a leverage of exactly 1 is never computed as less


class UndefinedCovarianceError(Exception):
    """The estimator has no value for the model, so each entry is exactly NaN."""


def compute_norms(matrix: FloatArray, axis: int = 0) -> FloatArray:
    """Return the Euclidean norms along `axis`."""
    if matrix.ndim == 2 and axis == 0:
        return map_columns(lambda columns: np.linalg.norm(columns, axis=0), matrix)
    return np.asarray(np.linalg.norm(matrix, axis=axis))


@dataclass(frozen=True, eq=False)
class Scores:
    """The two factors of the scores, on the kept columns and the rows of positive weight.

    Attributes
    ----------
    influence, influence_error
        √W·X·C with columns of norm 1, and a bound on the norm of the error of each column.
    residuals, residual_error
        √W times the residuals with norm 1, and a bound on the norm of their error.
    leverage : Interval
        The diagonal of the hat matrix.
    unscaled_std_errors, correlations
        √diag(C), and C scaled to a unit diagonal.
    rounding_error : float
        The relative error of a sum. It is zero for an oracle.
    """

    arrays: ModelArrays
    kept: list[int]
    influence: FloatArray
    residuals: FloatArray
    leverage: Interval
    unscaled_std_errors: FloatArray
    correlations: FloatArray
    influence_error: float = 0.0
    residual_error: float = 0.0
    rounding_error: float = 0.0

    @classmethod
    def from_model(cls, model: ResponseModel) -> Self:
        """Take the factors and their errors from the primitives of `model`."""
        primitives = model.primitives
        influence = primitives.compute_scaled_influence()
        residual_norm = model.residual_norm.midpoint or 1
        (residuals,) = map_interval_rows(
            lambda values, weights: [values * (np.sqrt(weights) / residual_norm)],
            model.positive_weight_residuals,
            model.weights,
        )
        return cls(
            model.arrays,
            primitives.kept,
            influence.midpoint,
            residuals.midpoint,
            primitives.compute_leverage(),
            model.unscaled_std_errors.midpoint,
            primitives.compute_correlations().midpoint,
            influence_error=influence.radius.max(),
            residual_error=residuals.radius.max() if model.residual_norm.radius < np.inf else np.inf,
            rounding_error=model.rounding_error,
        )

    @property
    def weights(self) -> FloatArray:
        """The positive weights, or ones."""
        return self.arrays.positive_weights

    @cached_property
    def design(self) -> FloatArray:
        """The kept columns of X, unweighted and unscaled."""
        design = self.arrays.select_positive_rows(self.arrays.X)
        return design if len(self.kept) == design.shape[1] else map_rows(lambda rows: rows[:, self.kept], design)

    @cached_property
    def scaled_design(self) -> FloatArray:
        """The columns whose product with `correlations` is `influence`."""
        return map_rows(
            lambda rows, weights: rows * self.unscaled_std_errors * np.sqrt(weights)[:, None], self.design, self.weights
        )

    @cached_property
    def q_factor(self) -> FloatArray:
        """An orthonormal basis of the weighted columns."""
        if not is_all_true(np.isfinite, self.influence):
            raise np.linalg.LinAlgError
        return compute_q_factor(self.influence)

    def bound_sum_errors(self, max_influence: FloatArray, max_residual: float, residual_error: float) -> FloatArray:
        """Bound the norm of the error of each column of the scores, summed within clusters.

        `max_influence` and `max_residual` are the largest norms of the two factors within a cluster.
        """
        influence_error = self.influence_error + self.rounding_error
        return influence_error * max_residual + (max_influence + influence_error) * residual_error

    def compute_gram(self, sums: FloatArray, sum_errors: FloatArray, design_sum_norms: FloatArray) -> Interval:
        """Return `sums`ᵀ·`sums`.

        `design_sum_norms` are the norms of the same sums with `scaled_design` in place of `influence`. The radius
        allows for rounding their cross products before the bread multiplies them, as the usual formula does.
        """
        first_order = np.outer(compute_norms(sums) + sum_errors / 2, sum_errors)
        amplified_norms = abs(self.correlations) @ design_sum_norms
        product_errors = self.rounding_error * np.outer(amplified_norms, amplified_norms)
        return Interval(multiply_transposed(sums, sums), first_order + first_order.T + product_errors)

    def require_leverage_below_one(self, leverage: Interval, codes: IndexArray | None = None) -> None:
        """Raise `UndefinedCovarianceError` if some combination of the columns is zero outside one cluster.

        `leverage` has the largest eigenvalue of each cluster's block of the hat matrix. Without `codes`, each row is a
        cluster. Rounding cannot tell 1 from nearly 1, so the rank of the other rows is computed in a finite field.
        """
        for cluster in np.flatnonzero(leverage.midpoint > _MIN_SUSPECT_LEVERAGE):
            other_rows = np.flatnonzero((np.arange(len(self.design)) if codes is None else codes) != cluster)
            if not _has_full_rank(self.design, other_rows):
                raise UndefinedCovarianceError


def _has_full_rank(matrix: FloatArray, rows: IndexArray) -> bool:
    """Return whether `rows` of `matrix` have independent columns modulo a prime.

    Independent columns are taken for dependent with a probability of about 1 / prime.
    """
    column_count = matrix.shape[1]
    basis: list[int] = []  # the entries of rows that span the earlier blocks
    for block in iterate_blocks(len(rows), column_count, min_block_length=column_count):
        mantissas, exponents = np.frexp(matrix[rows[block]])
        distinct_exponents, indices = np.unique(exponents, return_inverse=True)
        powers = np.array([pow(2, exponent, _PRIME) for exponent in distinct_exponents.tolist()], np.int64)
        residues = np.ldexp(mantissas, 53).astype(np.int64) % _PRIME * powers[indices] % _PRIME
        entries = basis + residues.ravel().tolist()
        stacked = nmod_mat(len(entries) // column_count, column_count, entries, _PRIME)
        if block.stop == len(rows):
            return bool(stacked.rank() == column_count)
        echelon_form, rank = stacked.rref()
        if rank == column_count:
            break
        basis = [int(echelon_form[row, column]) for row in range(rank) for column in range(column_count)]
    return True
