"""Householder QR with R's rule for aliased columns, on [X y] itself or on any matrix that has its Gram matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from parity.data.arrays import FloatArray, IndexArray
from parity.data.blocks import TaskRunner, make_row_slices, open_task_runner, split_into_partitions
from parity.regression.linalg.preconditioner import Preconditioner
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.triangular import compute_column_norms, invert_upper_triangle, solve_upper_triangle

_PANEL_WIDTH = 64
_ROUNDING_THRESHOLD = 2.0**-45  # a column that is a rounded sum of others leaves a smaller share of its norm
_MIN_THREADED_ELEMENTS = 100_000


@dataclass(frozen=True, eq=False)
class ReducedProblem:
    """A `matrix` with the Gram matrix of √W·([X y] − centre)·scales. The centre is zero without leading ones."""

    matrix: FloatArray
    centre: FloatArray
    scales: FloatArray | None
    preconditioner: Preconditioner | None = None
    feature_norms: FloatArray | None = None  # only if there are cell features

    @property
    def shifts(self) -> FloatArray:
        """The centre of each column of `matrix`, as a multiple of the first column."""
        return self.centre if self.scales is None else self.centre * self.scales / self.scales[0]

    def compute_uncentred_norms(self, predictor_count: int) -> FloatArray:
        """Return the norms of the first `predictor_count` columns before centring, to which `tol` refers."""
        norms = compute_column_norms(self.matrix[:, :predictor_count])
        centred = np.flatnonzero(self.centre[:predictor_count])
        norms[centred] = compute_column_norms(self.matrix[:, centred] + self.matrix[:, :1] * self.shifts[centred])
        return norms


def solve_by_qr(problem: ReducedProblem, predictor_count: int, row_count: int, tol: float) -> Solution:
    """Solve `problem`, whose matrix is overwritten. `row_count` is that of the data, and limits the rank."""
    matrix, p = problem.matrix, predictor_count
    scales = np.ones(matrix.shape[1]) if problem.scales is None else problem.scales
    column_norms, shifts = problem.compute_uncentred_norms(p), problem.shifts
    kept, pivots = triangularize(matrix, max(tol, _ROUNDING_THRESHOLD) * column_norms, row_count)
    rank = len(kept)

    aliased = np.delete(np.arange(p), kept)
    centred_norms = compute_column_norms(matrix[1:, aliased])
    is_kept_if_centred = pivots[aliased] > np.maximum(_ROUNDING_THRESHOLD * column_norms[aliased], tol * centred_norms)
    signs = np.sign(matrix[np.arange(rank), kept])[:, None]
    upper = (matrix[:rank, :p] if rank == p else matrix[:rank, kept]) * signs
    effects = matrix[:rank, p:] * signs
    aliased_effects = (matrix[:rank, aliased] + matrix[:rank, :1] * shifts[aliased]) * signs / scales[aliased]
    centred_coef = solve_upper_triangle(upper, effects).copy()
    if rank:
        effects[0] += upper[0, 0] * shifts[p:]
        centred_coef[0] += shifts[p:]
    centred_coef /= scales[p:]
    coef = centred_coef * scales[kept, None]
    coef[:1] -= problem.centre[kept] * scales[kept] @ centred_coef
    residuals = matrix[rank:, p:] if rank < row_count else matrix[:0, p:]
    residual_norms = compute_column_norms(residuals)
    directions = residuals / np.where(residual_norms > 0, residual_norms, 1)
    return Solution(
        kept=kept,
        coef=coef,
        centre=problem.centre[kept],
        centred_coef=centred_coef,
        upper=upper,
        inverse=invert_upper_triangle(upper),
        effects=effects / scales[p:],
        residual_norms=residual_norms / scales[p:],
        residual_cosines=directions.T @ directions,
        aliased_effects=aliased_effects if len(aliased) else None,
        dropped_for_scale=tuple(aliased[is_kept_if_centred].tolist()),
        scales=None if problem.scales is None else scales[kept],
        preconditioner=problem.preconditioner,
        feature_norms=problem.feature_norms,
    )


def triangularize(matrix: FloatArray, min_pivots: FloatArray, max_rank: int) -> tuple[IndexArray, FloatArray]:
    """Overwrite `matrix` with Qᵀ·`matrix`. Return the columns whose pivot exceeds `min_pivots`, and all pivots.

    The pivot of an aliased column is an upper bound.
    """
    count = len(min_pivots)
    pivots = np.abs(matrix.diagonal()[:count])
    is_triangular = count <= min(max_rank, len(matrix)) and not any(matrix[j + 1 :, j].any() for j in range(count))
    if is_triangular and (pivots > min_pivots).all():
        return np.arange(count), pivots
    pivots, kept = np.zeros(count), np.zeros(0, np.intp)
    with open_task_runner(is_parallel=matrix.size > _MIN_THREADED_ELEMENTS) as run_tasks:
        for panel in make_row_slices(len(min_pivots), _PANEL_WIDTH):
            remainder = matrix[len(kept) :]
            max_count = min(max_rank, len(matrix)) - len(kept)
            if not max_count:
                break
            pivots[panel] = compute_column_norms(remainder[:, panel])
            candidates = panel.start + np.flatnonzero(pivots[panel] > min_pivots[panel])
            while len(columns := candidates[:max_count]):
                packed, block_reflector, _ = lapack.dgeqrt(len(columns), remainder[:, columns])
                diagonal = np.abs(packed.diagonal())
                aliased_indices = np.flatnonzero(diagonal <= min_pivots[columns])
                if not len(aliased_indices):
                    _apply_reflectors(remainder, packed, block_reflector, columns, panel, run_tasks)
                    kept = np.append(kept, columns)
                    break
                # The later pivots depend on this column, so the panel is factorised again without it.
                pivots[columns[aliased_indices[0]]] = diagonal[aliased_indices[0]]
                candidates = np.delete(candidates, aliased_indices[0])
    return kept, pivots


def _apply_reflectors(
    remainder: FloatArray,
    packed: FloatArray,
    block_reflector: FloatArray,
    columns: IndexArray,
    panel: slice,
    run_tasks: TaskRunner,
) -> None:
    """Multiply `remainder`, from `panel` on, by the transposed Q that LAPACK's geqrt has returned for `columns`."""
    count = len(columns)
    triangle = np.triu(packed[:count])
    packed[:count] = np.tril(packed[:count], -1) + np.eye(count)  # now the Householder vectors
    weighted_vectors = packed @ np.triu(block_reflector).T

    def reflect_columns(indices: slice) -> None:
        remainder[:, indices] -= weighted_vectors @ (packed.T @ remainder[:, indices])

    start = panel.stop if count == panel.stop - panel.start else panel.start
    list(run_tasks(reflect_columns, split_into_partitions(remainder.shape[1], start, _PANEL_WIDTH)))
    remainder[count:, panel if start == panel.stop else columns] = 0
    remainder[:count, columns] = triangle
