"""The fixed-point Cholesky solver: the factor of the exact Gram matrix, in integers with 160 fractional bits.

That precision covers the squared condition number, and each result is rounded to float64 only once.
"""

# A keyword argument doubles the cost of map() in the inner loops, whose operands have equal lengths.
# ruff: noqa: B912

import math
from operator import mul

import numpy as np

from parity.data.arrays import FloatArray
from parity.design.response import AugmentedMatrix
from parity.regression.linalg.exact_gram import FRACTION_BITS, compute_exact_gram
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.triangular import invert_upper_triangle

type Integers = list[int]

_ZERO_THRESHOLD_BITS = 128  # a relative sum of squares below 2⁻¹²⁸ is slicing error
_ROUNDING_THRESHOLD_BITS = 90  # a column that is a rounded sum of others leaves a relative square below 2⁻⁹⁰
_GUARD_BITS = 50  # these low bits hold truncation error, which would make an exact zero nonzero


def solve_fixed_point(augmented: AugmentedMatrix, tol: float) -> Solution:
    """Return the solution, without the columns that are aliased at `tol`."""
    n, p = augmented.row_count, augmented.matrix.width
    gram, exponents = compute_exact_gram(augmented)
    sums_of_squares = [row[index] for index, row in enumerate(gram)]
    tol_numerator, tol_denominator = max(tol * tol, 2.0**-_ZERO_THRESHOLD_BITS).as_integer_ratio()
    min_pivots = [total * tol_numerator // tol_denominator for total in sums_of_squares[:p]]
    columns, pivots, kept = _factorize_gram(gram, min_pivots, n)
    rank = len(kept)

    def is_kept_if_centred(index: int) -> bool:
        centred_sum_of_squares = sums_of_squares[index] - sum(entry * entry for entry in columns[index][:1])
        rounding_error = sums_of_squares[index] >> _ROUNDING_THRESHOLD_BITS
        return pivots[index] > max(rounding_error, centred_sum_of_squares * tol_numerator // tol_denominator)

    aliased = sorted(set(range(p)).difference(kept)) if rank < p else []
    dropped_for_scale = tuple(filter(is_kept_if_centred, aliased))
    upper, effects = [columns[index] for index in kept], columns[p:]
    coefs = [_back_substitute(upper, effect) for effect in effects]
    centre, centred_coefs = [0] * rank, coefs
    if augmented.matrix.has_leading_ones:
        intercept_norm = upper[0][0]
        # Each mean is rounded to float64 here, so that per-row results subtract exactly the same value.
        centre[1:] = [int(float((column[0] << FRACTION_BITS) // intercept_norm)) for column in upper[1:]]
        centred_coefs = [[coef[0] + (sum(map(mul, centre, coef)) >> FRACTION_BITS), *coef[1:]] for coef in coefs]
        for column, mean in zip(upper, centre, strict=True):
            column[0] -= mean * intercept_norm >> FRACTION_BITS
    response_gram = [row[p:] for row in gram[p:]]
    residual_norms, residual_cosines = _compute_residual_statistics(response_gram, effects, is_saturated=rank >= n)

    # Each numpy call costs as much as a column of the factor, so the exponents are combined as Python integers.
    x_exponents, y_exponents = [exponents[index] for index in kept], exponents[p:]
    coef_exponents = [y_exponent - x_exponent for y_exponent in y_exponents for x_exponent in x_exponents]
    effect_exponents = [y_exponent for y_exponent in y_exponents for _ in kept]
    rounded = _round_to_float64([*coefs, *centred_coefs, *effects])
    results = _scale_values(rounded, coef_exponents + 2 * effect_exponents).reshape(3, len(effects), rank)
    centre_exponents = [exponent - exponents[0] - FRACTION_BITS for exponent in x_exponents]
    factor = _convert_columns(upper, rank)
    aliased_effects = None
    if aliased:
        aliased_columns = _convert_columns([columns[index] for index in aliased], rank)
        aliased_effects = np.ldexp(aliased_columns, np.array([exponents[index] for index in aliased], np.int32))
    return Solution(
        kept=np.array(kept, np.intp),
        coef=results[0].T,
        centre=_scale_values(centre, centre_exponents),
        centred_coef=results[1].T,
        upper=factor,
        inverse=invert_upper_triangle(factor),
        effects=results[2].T,
        residual_norms=_scale_values(residual_norms, [exponent - FRACTION_BITS for exponent in y_exponents]),
        residual_cosines=np.array(residual_cosines),
        aliased_effects=aliased_effects,
        dropped_for_scale=dropped_for_scale,
        scales=np.array([2.0**-exponent for exponent in x_exponents]),
        is_exact=True,
    )


def _convert_columns(columns: list[Integers], rank: int) -> FloatArray:
    """Return the matrix of fixed-point `columns`, each padded with zeros to `rank` entries."""
    unit = 2.0**-FRACTION_BITS
    entries: list[float] = []
    for column in columns:
        entries += [entry * unit for entry in column]
        entries += [0.0] * (rank - len(column))
    return np.array(entries).reshape(len(columns), rank).T


def _scale_values(values: Integers | FloatArray, exponents: Integers) -> FloatArray:
    """Return each of `values` times 2 to the power of its exponent, or infinity if that overflows."""
    return np.ldexp(np.asarray(values, float), np.array(exponents, np.int32))


def _compute_residual_statistics(
    response_gram: list[Integers], effects: list[Integers], *, is_saturated: bool
) -> tuple[Integers, list[list[float]]]:
    """Return the norm of each response's residuals, and the cosines between those residuals."""
    residual_gram = [
        [total - sum(map(mul, effect, other)) for total, other in zip(row, effects, strict=True)]
        for row, effect in zip(response_gram, effects, strict=True)
    ]
    norms = []
    for index, row in enumerate(residual_gram):
        is_zero = is_saturated or row[index] <= response_gram[index][index] >> _ZERO_THRESHOLD_BITS
        norms.append(0 if is_zero else math.isqrt(row[index]))
    cosines = [
        [entry / (norm * other) if norm * other else 0.0 for entry, other in zip(row, norms, strict=True)]
        for row, norm in zip(residual_gram, norms, strict=True)
    ]
    return norms, cosines


def _factorize_gram(
    gram: list[Integers], min_pivots: Integers, row_count: int
) -> tuple[list[Integers], Integers, Integers]:
    """Return the factor's columns, all pivots, and the indices of the columns whose pivot exceeds `min_pivots`."""
    columns: list[Integers] = [[] for _ in gram]
    pivots: Integers = []
    kept: Integers = []
    for j, min_pivot in enumerate(min_pivots):
        current_column, trailing_columns = columns[j], columns[j:]
        row = [
            total - sum(map(mul, current_column, other))
            for total, other in zip(gram[j][j:], trailing_columns, strict=True)
        ]
        pivots.append(row[0])
        if row[0] > min_pivot and len(kept) < row_count:
            kept.append(j)
            root = math.isqrt(row[0])
            for column, entry in zip(trailing_columns, row, strict=True):
                column.append(entry // root)
    return columns, pivots, kept


def _back_substitute(upper: list[Integers], effects: Integers) -> Integers:
    remainder, coef = [effect << FRACTION_BITS for effect in effects], []
    for column in reversed(upper):
        coef.append(estimate := remainder.pop() // column[-1])
        remainder = [total - entry * estimate for total, entry in zip(remainder, column, strict=False)]
    return coef[::-1]


def _round_to_float64(vectors: list[Integers]) -> FloatArray:
    half, unit = 1 << (_GUARD_BITS - 1), 2.0 ** (_GUARD_BITS - FRACTION_BITS)
    return np.array([((entry + half) >> _GUARD_BITS) * unit for vector in vectors for entry in vector])
