"""Accurate sums and means for the closed forms, with checks for overflow and underflow.

An overflow is detected from the result, so callers silence numpy's warnings with one `np.errstate`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from parity.data.arrays import FloatArray
from parity.errors import ParityError

MAX_EXACT_ROWS = 1 << 10  # up to this length, exact summation and sorting are cheap
_BLOCK_ROWS = 1 << 15  # the temporaries of one block fit in the CPU cache
_DOT_PRODUCT_ROWS = 1 << 8
_MIN_SUM_OF_SQUARES = 1e-290  # below this, squares that underflowed may be a significant part of the sum


class CompensatedMean(NamedTuple):
    """A mean stored as `value + remainder`.

    Near 1e9 one double rounds a mean by up to 6e-8, and every deviation from it would inherit that error.
    """

    value: float
    remainder: float

    def add(self, increment: float) -> CompensatedMean:
        """Add `increment`, and keep the rounding error in `remainder` (Knuth's two-sum)."""
        increment += self.remainder
        value = self.value + increment
        applied_increment = value - self.value
        remainder = (self.value - (value - applied_increment)) + (increment - applied_increment)
        return CompensatedMean(value, remainder)

    def compute_deviations(self, values: FloatArray) -> FloatArray:
        """Subtract the mean from `values`."""
        return values - self.value - self.remainder


def compute_compensated_mean(values: FloatArray, name: str) -> CompensatedMean:
    """Compute the mean of `values`. `name` identifies them in the error raised if their sum is not finite."""
    row_count = len(values)
    if row_count <= MAX_EXACT_ROWS:
        terms = _compute_exact_partial_sums(values)
        estimate = sum_exactly(terms) / row_count
        rounded_total = row_count * estimate
        deviation_sum = sum_exactly([*terms, -rounded_total, math.fma(-row_count, estimate, rounded_total)])
    else:
        estimate = estimate_median(values)
        deviation_sum = sum_exactly([(values[rows] - estimate).sum() for rows in iterate_blocks(row_count)])
    if not math.isfinite(deviation_sum):
        raise make_scale_error(name)
    return CompensatedMean(estimate, 0.0).add(deviation_sum / row_count)


def compute_shifted_sums(x: FloatArray, y: FloatArray, x_shift: float, y_shift: float) -> Sequence[float]:
    """Sum dx, dy, dx * dx, dx * dy and dy * dy, where dx = x - x_shift and dy = y - y_shift."""

    def sum_block(x_block: FloatArray, y_block: FloatArray) -> list[float]:
        dx, dy = x_block - x_shift, y_block - y_shift
        return [float(np.add.reduce(dx)), float(np.add.reduce(dy)), *_sum_pair_products(dx, dy)]

    return _sum_blocks(sum_block, x, y)


def compute_product_sums(x: FloatArray, y: FloatArray) -> Sequence[float]:
    """Sum x * x, x * y and y * y."""
    return _sum_blocks(_sum_pair_products, x, y)


def sum_squares(values: FloatArray, name: str) -> float:
    """Sum the squares of `values`. `name` identifies them in the error that an overflow or underflow raises."""
    block_sums = [_sum_products(values[rows], values[rows]) for rows in iterate_blocks(len(values))]
    return validate_sum_of_squares(sum_exactly(block_sums), values, name)


def sum_exactly(terms: Sequence[float]) -> float:
    """Return the correctly rounded sum of `terms`, or NaN if it overflows."""
    try:
        return math.fsum(terms)
    except OverflowError, ValueError:
        return math.nan


def iterate_blocks(row_count: int) -> Iterator[slice]:
    """Yield slices that cover `row_count` rows in cache-sized blocks."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, row_count, _BLOCK_ROWS))


def estimate_median(values: FloatArray) -> float:
    """Return the median element of an evenly spaced sample. Subtracting it removes a large offset without rounding."""
    stride = len(values) // MAX_EXACT_ROWS + 1
    sample = np.sort(values[::stride])
    return float(sample[len(sample) // 2])


def validate_sum_of_squares(sum_of_squares: float, values: FloatArray | float, name: str, shift: float = 0.0) -> float:
    """Return `sum_of_squares`, computed from `values - shift`, or raise if it overflowed or underflowed."""
    has_underflowed = sum_of_squares < _MIN_SUM_OF_SQUARES and np.any(values != shift)
    if has_underflowed or not math.isfinite(sum_of_squares):
        raise make_scale_error(name)
    return sum_of_squares


def make_scale_error(name: str) -> ParityError:
    """Build the error for a variable whose sums overflow or underflow."""
    return ParityError(f"the scale of {name} is too extreme for its sums to fit in a double: change the units")


def _sum_blocks(
    sum_block: Callable[[FloatArray, FloatArray], Sequence[float]], x: FloatArray, y: FloatArray
) -> Sequence[float]:
    """Apply `sum_block` to each block of `x` and `y`, and add the results by position."""
    if len(x) <= _BLOCK_ROWS:
        return sum_block(x, y)
    block_sums = [sum_block(x[rows], y[rows]) for rows in iterate_blocks(len(x))]
    return [sum_exactly(terms) for terms in zip(*block_sums, strict=True)]


def _sum_pair_products(x: FloatArray, y: FloatArray) -> tuple[float, float, float]:
    x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)  # BLAS has fewer accumulators for strided data
    return _sum_products(x, x), _sum_products(x, y), _sum_products(y, y)


def _sum_products(left: FloatArray, right: FloatArray) -> float:
    """Add short dot products pairwise. One long dot product is as fast, but its error grows with its length."""
    if len(left) % _DOT_PRODUCT_ROWS:
        return float(np.add.reduce(left * right))
    return float(np.add.reduce(np.vecdot(left.reshape(-1, _DOT_PRODUCT_ROWS), right.reshape(-1, _DOT_PRODUCT_ROWS))))


def _compute_exact_partial_sums(values: FloatArray) -> list[float]:
    """Return a few doubles whose exact sum equals that of `values`, or NaN if one is too large or not finite.

    Each pass extracts the high-order bits, which add without rounding (Rump, Ogita and Oishi, 2008).
    """
    partial_sums: list[float] = []
    while True:
        magnitudes = np.abs(values)
        pivot = 4 * len(values) * magnitudes.item(magnitudes.argmax())  # twice as fast as max()
        if not 0 < pivot < math.inf:
            return [math.nan] if pivot else partial_sums
        high_parts = values + pivot
        high_parts -= pivot
        partial_sums.append(float(np.add.reduce(high_parts)))
        values = values - high_parts
