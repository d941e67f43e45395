"""The solver for small, well-conditioned fits: LAPACK's Cholesky factor, refined against a Gram matrix of 70 bits.

It rounds each result once, as the fixed-point solver does, in a few dozen array operations whatever the rank. Each
centred column is split into a high part, whose products BLAS sums without error, and a low part, whose products are
too small for their rounding errors to matter (Ozaki, Ogita, Oishi and Rump, 2012).

An operation on a few numbers is faster on a list than on an array, so vectors with one entry per column are lists.
"""

# A keyword argument doubles the cost of map() and zip(), whose operands have equal lengths here.
# ruff: noqa: B905, B912

import math
from functools import cache
from operator import add, mul, sub, truediv
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from parity.data.arrays import FloatArray
from parity.design.response import AugmentedMatrix
from parity.regression.linalg.exact_gram import multiply_by_transpose
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.triangular import invert_upper_triangle

type Floats = list[float]

MAX_REFINED_ELEMENTS = 2**17  # beyond this, the solver that reduces the rows is as fast
# Adding and subtracting this multiple of a column's norm rounds its entries to units of at least 2⁻²⁶ of that norm.
_SPLIT_FACTOR = 2.0**28
# The error that the low parts leave in the Gram matrix of unit columns, in roundoffs per square root of the row count.
_GRAM_ERROR = 2.0**-24
_VARIANCE_MARGIN = 2.0**-34  # of a sum of squares; it exceeds the error of a one-pass variance of 2¹⁶ rows
_MAX_SQUARED_STEP = 2.0**-56  # Newton's method leaves an error of the square of its relative step
_MIN_SUM_OF_SQUARES = 1e-140
_MAX_SUM_OF_SQUARES = 1e140


class _Factorization(NamedTuple):
    """The factor of centred [X y], and the coefficients of y, followed by −1, as the difference of two vectors."""

    factor: FloatArray
    coefs: Floats
    coef_errors: Floats


def solve_refined(augmented: AugmentedMatrix, tol: float, *, is_exact: bool) -> Solution | None:
    """Solve an unweighted problem with one response, or return None if 70 bits are too few or a column may be aliased.

    None also results from a value that is not finite or is near the limits of float64. With `is_exact`, it results
    from a coefficient so near zero that its error can exceed its own rounding.
    """
    n, p = augmented.row_count, augmented.width - 1
    if not 0 < p < n:
        return None
    parts = np.empty((2 * (p + 1), n))
    block = augmented.build_block(slice(0, n), parts[p + 1 :].ravel())
    squares = np.vecdot(block, block).tolist()
    if not (min(squares) > _MIN_SUM_OF_SQUARES and sum(squares) < _MAX_SUM_OF_SQUARES):
        return None
    is_centred = augmented.matrix.has_leading_ones
    sums = [0.0, *block[1:].dot(block[0]).tolist()] if is_centred else [0.0] * (p + 1)
    norms = [math.sqrt(square * (1 + _VARIANCE_MARGIN) - total * total / n) for square, total in zip(squares, sums)]
    splitters = [norm * _SPLIT_FACTOR for norm in norms]
    # Each mean is rounded as the high part is, so that it is subtracted without error.
    centre = [total / n + splitter - splitter for total, splitter in zip(sums, splitters)]
    splitter_column = np.array(splitters)[:, None]
    high_part = _split_rows(block, splitter_column, parts)
    high_part -= np.array(centre)[:, None]
    if (factorization := _factorize_gram(multiply_by_transpose(parts), splitter_column)) is None:
        return None
    solution = _assemble_solution(*factorization, centre, is_exact=is_exact)

    # A change of the Gram matrix moves each coefficient in proportion to its standard error.
    std_errors = solution.unscaled_std_errors.tolist()
    inflations = list(map(mul, std_errors, norms))
    inflation = math.hypot(1, *inflations[1:]) if is_centred else math.hypot(*inflations)
    term_norm = math.hypot(*map(mul, factorization.coefs, norms))
    gram_error = _GRAM_ERROR * math.sqrt(n)
    condition_number = math.hypot(inflation, term_norm / solution.residual_norms.item())
    if not condition_number <= gram_error**-0.5:
        return None
    # The reciprocal of an unscaled standard error is at most the pivot that `tol` limits.
    if 2 * tol * max(map(mul, std_errors, map(math.sqrt, squares))) > 1:
        return None
    min_ratio = min(map(abs, map(truediv, solution.coef.ravel().tolist(), std_errors)))
    return None if is_exact and min_ratio < gram_error * inflation * term_norm else solution


def _assemble_solution(
    factor: FloatArray, coefs: Floats, coef_errors: Floats, centre: Floats, *, is_exact: bool
) -> Solution:
    """Return the solution that a `_Factorization` gives for the columns minus their `centre`."""
    p = len(factor) - 1
    loadings = [-1.0, *centre[1:]]  # of the coefficients, in minus the intercept
    intercept = -math.sumprod([*coefs, -1.0], [*loadings, math.sumprod(coef_errors, loadings)])
    centred_intercept = math.sumprod([coefs[0], coef_errors[0], centre[p]], [1.0, -1.0, 1.0])
    slopes = list(map(sub, coefs[1:p], coef_errors[1:]))
    vectors = np.array([intercept, *slopes, centred_intercept, *slopes, *centre[:p], 1.0])[:, None]
    factor[0, p] = factor.item(0, p) + centre[p] * factor.item(0)
    upper = factor[:p, :p]
    return Solution(
        kept=np.arange(p),
        coef=vectors[:p],
        centre=vectors[2 * p : -1, 0],
        centred_coef=vectors[p : 2 * p],
        upper=upper,
        inverse=invert_upper_triangle(upper),
        effects=factor[:p, p:],
        residual_norms=factor[p, p:],
        residual_cosines=vectors[-1:],
        is_exact=is_exact,
    )


def _split_rows(rows: FloatArray, splitters: FloatArray, parts: FloatArray) -> FloatArray:
    """Write the high parts of `rows` and then their low parts into `parts`, and return the high parts."""
    high_part: FloatArray = np.add(rows, splitters, parts[: len(rows)])
    high_part -= splitters
    np.subtract(rows, high_part, parts[len(rows) :])
    return high_part


def _factorize_gram(part_products: FloatArray, splitters: FloatArray) -> _Factorization | None:
    """Factorize the sum of the four blocks of `part_products`, which is overwritten; None if nearly singular."""
    width = len(splitters)
    part_sums, upper_mask = _make_constant_matrices(width)
    factor, status = lapack.dpotrf(part_sums.dot(part_products).dot(part_sums.T))
    if status:
        return None
    inverse = lapack.dtrtri(factor)[0]
    # One step of Newton's method. The factor's columns have the norms of the data's, so the same split serves them.
    factor_parts = np.empty((2 * width, width))
    _split_rows(factor.T, splitters, factor_parts)
    part_products -= factor_parts.dot(factor_parts.T)
    whitening = inverse.T.dot(part_sums)
    step = whitening.dot(part_products).dot(whitening.T) * upper_mask
    if not np.vdot(step, step) <= _MAX_SQUARED_STEP:
        return None
    correction = step.dot(factor)

    # One step of iterative refinement. `math.sumprod` accumulates in extended precision.
    estimate = inverse[:, -1] / -inverse.item(-1)
    coefs = estimate.tolist()
    defects = [math.sumprod(row, coefs) for row in factor.tolist()]
    defects = [*map(add, defects[:-1], correction.dot(estimate).tolist()), 0.0]
    return _Factorization(factor + correction, coefs, inverse.dot(defects).tolist())


@cache
def _make_constant_matrices(width: int) -> tuple[FloatArray, FloatArray]:
    """Return the matrix that adds the two parts of each column, and the mask of half of a symmetric matrix."""
    identity = np.eye(width)
    return np.hstack([identity, identity]), np.tri(width).T - identity / 2
