"""The result of any solver."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity.data.arrays import FloatArray, IndexArray
from parity.data.blocks import limit_blas_to_one_thread
from parity.regression.linalg.preconditioner import Preconditioner
from parity.regression.linalg.triangular import compute_column_norms


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares solution. The axes of its arrays are the kept columns and then the responses.

    √W·(X − centre)·scales = Q·R, where the centre is zero for the column of ones and for a design without one.
    Centring avoids cancellation in per-row results when a predictor is far from zero.
    The scales, powers of two, keep those results finite where a coefficient overflows.
    """

    kept: IndexArray
    coef: FloatArray
    centre: FloatArray
    centred_coef: FloatArray  # of the centred and scaled columns
    upper: FloatArray  # R
    inverse: FloatArray  # R⁻¹
    effects: FloatArray  # Qᵀ·√W·y
    residual_norms: FloatArray
    residual_cosines: FloatArray  # between the responses
    aliased_effects: FloatArray | None = None  # Qᵀ·√W·x for each aliased column x, if there are any
    dropped_for_scale: tuple[int, ...] = ()  # columns that would be kept if they were centred
    scales: FloatArray | None = None
    is_exact: bool = False  # each result was rounded only once
    preconditioner: Preconditioner | None = None  # if the rows were reduced
    feature_norms: FloatArray | None = None  # of the preconditioner's features, if some are those of cells

    @cached_property
    def root_covariance(self) -> FloatArray:
        """A matrix whose product with its transpose is (XᵀWX)⁻¹."""
        root = self.inverse.copy() if self.scales is None else self.inverse * self.scales[:, None]
        if len(root):
            root[0] -= (self.centre if self.scales is None else self.centre * self.scales).dot(self.inverse)
        return root

    @cached_property
    def unscaled_std_errors(self) -> FloatArray:
        """The standard errors for a sigma of 1."""
        return compute_column_norms(self.root_covariance.T)

    def compute_deletion_norm(self, columns: slice) -> float:
        """Return the first response's residual norm without `columns`, provided that no column is aliased."""
        # Those rows of R⁻¹ span the directions of the effects that no other column explains.
        with limit_blas_to_one_thread():
            basis = np.linalg.qr(self.inverse[columns].T).Q
        return math.hypot(self.residual_norms[0], *(self.effects[:, 0] @ basis))

    def centre_block(self, block: FloatArray) -> FloatArray:
        """Return the kept columns of a transposed `block` of X, centred and scaled. `block` may be overwritten."""
        rank = len(self.kept)
        columns = block[:rank] if not rank or self.kept[-1] == rank - 1 else block[self.kept]
        columns -= self.centre[:, None]
        if self.scales is not None:
            columns *= self.scales[:, None]
        return np.asarray(columns)

    def whiten_block(self, block: FloatArray) -> FloatArray:
        """Transform a transposed `block` of X to the basis in which XᵀWX is the identity. It may be overwritten."""
        return np.asarray(self.inverse.T @ self.centre_block(block))
