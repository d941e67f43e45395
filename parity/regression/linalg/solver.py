"""The choice of a solver, and for float64 the choice between the rows themselves and their reduction."""

import numpy as np

from parity.data.blocks import limit_blas_to_one_thread
from parity.design.cells import plan_cells
from parity.design.model_matrix import ModelMatrix
from parity.design.response import AugmentedMatrix, Response
from parity.regression.linalg.exact_gram import find_column_maxima
from parity.regression.linalg.fixed_point_cholesky import solve_fixed_point
from parity.regression.linalg.householder import ReducedProblem, solve_by_qr
from parity.regression.linalg.partitions import MemoryPartitions, RowPartitions
from parity.regression.linalg.reduction import reduce_rows
from parity.regression.linalg.refined_cholesky import MAX_REFINED_ELEMENTS, solve_refined
from parity.regression.linalg.scaling import choose_scales, estimate_centre
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.triangular import compute_column_norms

# Up to this size float64 is no faster.
_MAX_SMALL_ELEMENTS = 32_000
_MAX_SMALL_WIDTH = 16
# Exact arithmetic takes the cube of the rank in operations on Python integers.
_MAX_EXACT_RANK = 32
_MAX_EXACT_WIDTH = 100
_MAX_EXACT_PRODUCTS = 1e9
_MAX_SHORT_ROWS_PER_COLUMN = 8  # up to this shape, QR of the rows is faster than their reduction
_MAX_FLOAT_CONDITION_NUMBER = 1e5
_MIN_FLOAT_RESIDUAL = 2.0**-44  # relative to the fitted values


def solve_least_squares(matrix: ModelMatrix, response: Response, tol: float) -> Solution:
    """Solve the weighted least-squares problem. All weights must be positive.

    A column is dropped as aliased if less than `tol` of its norm is orthogonal to the columns kept before it.
    """
    augmented = AugmentedMatrix(matrix, response)
    n, width = augmented.row_count, augmented.width
    is_short = n <= _MAX_SHORT_ROWS_PER_COLUMN * width
    has_small_rank = min(n, width) <= _MAX_EXACT_RANK and width <= _MAX_EXACT_WIDTH
    is_small = (n * width <= _MAX_SMALL_ELEMENTS and width <= _MAX_SMALL_WIDTH) or (is_short and has_small_rank)
    if response.weights is None and response.width == 1 and has_small_rank and n * width <= MAX_REFINED_ELEMENTS:
        solution = solve_refined(augmented, tol, is_exact=is_small)
        if solution is not None:
            return solution
    if is_small or not matrix.width:
        return solve_fixed_point(augmented, tol)
    solution = solve_float64(MemoryPartitions(augmented), matrix.width, width, tol)
    if solution is None:
        return solve_fixed_point(augmented, tol)
    is_exact_affordable = has_small_rank or (width <= _MAX_EXACT_WIDTH and n * width**2 <= _MAX_EXACT_PRODUCTS)
    if (is_exact_affordable and _is_nearly_perfect(solution)) or (has_small_rank and _is_ill_conditioned(solution)):
        return solve_fixed_point(augmented, tol)
    return solution


@np.errstate(all="ignore")
def solve_float64(partitions: RowPartitions, predictor_count: int, width: int, tol: float) -> Solution | None:
    """Solve for the first `predictor_count` of the `width` columns, at least as accurately as R's QR does.

    Return None if that accuracy is not reached, as with values near the limits of float64.
    """
    with limit_blas_to_one_thread():
        problem = reduce_problem(partitions, width, tol)
        return None if problem is None else solve_by_qr(problem, predictor_count, partitions.row_count, tol)


@np.errstate(all="ignore")
def reduce_problem(partitions: RowPartitions, width: int, tol: float) -> ReducedProblem | None:
    """Return an equivalent problem with at most a few rows for each of the `width` columns, or None as above."""
    n, design = partitions.row_count, plan_cells(partitions.take_sample(1).matrix)
    if design.groups and (problem := reduce_rows(partitions, design, width, tol)) is not None:
        return problem
    if n <= _MAX_SHORT_ROWS_PER_COLUMN * width and (sample := partitions.take_sample(n)).row_count == n:
        return _collect_rows(sample)
    return reduce_rows(partitions, plan_cells(design.matrix, is_sparse=False), width, tol)


def _collect_rows(augmented: AugmentedMatrix) -> ReducedProblem | None:
    """Return all rows, centred, scaled and weighted, or None if that overflows."""
    rows = slice(0, augmented.row_count)
    block, sqrt_weights = augmented.build_block(rows), augmented.response.compute_sqrt_weights(rows)
    scales = choose_scales(find_column_maxima(augmented, rows, block))
    centre = np.zeros(augmented.width)
    if augmented.matrix.has_leading_ones:
        centre[1:] = estimate_centre(block[1:], sqrt_weights)
        block -= centre[:, None]
    if scales is not None:
        block *= scales[:, None]
    if sqrt_weights is not None:
        block *= sqrt_weights
    return ReducedProblem(block.T, centre, scales) if np.isfinite(block).all() else None


def _is_nearly_perfect(solution: Solution) -> bool:
    return bool((solution.residual_norms <= _MIN_FLOAT_RESIDUAL * compute_column_norms(solution.effects)).any())


def _is_ill_conditioned(solution: Solution) -> bool:
    inflation = compute_column_norms(solution.upper) * compute_column_norms(solution.inverse.T)
    return bool((inflation > _MAX_FLOAT_CONDITION_NUMBER).any())
