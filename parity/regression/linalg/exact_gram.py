"""The Gram matrix without rounding error. For given column scales, those of disjoint blocks merge by addition.

Each column is split into four slices of 20 bits. Products of slices are integers that float64 represents exactly,
so BLAS sums them without error (Ozaki, Ogita, Oishi and Rump, 2012). The sums are exact for data that differs from
the input by at most 2⁻⁸⁰ of each column's largest entry, and usually not at all.
"""

import math
from functools import lru_cache, partial
from operator import lshift

import numpy as np
from numpy.typing import NDArray

from parity.data.arrays import FloatArray, IndexArray
from parity.data.blocks import choose_block_size, limit_blas_to_one_thread, make_row_slices, map_blocks_parallel
from parity.design.response import AugmentedMatrix
from parity.errors import ParityError

# The entry [a, b, k] is the sum of the products of slice i of column a and slice k − i of column b, over all i.
type DigitSums = NDArray[np.int64]

_SLICE_COUNT = 4
_SLICE_BITS = 20
_DIGIT_COUNT = 2 * _SLICE_COUNT - 1
FRACTION_BITS = 2 * _SLICE_COUNT * _SLICE_BITS
# The first slice is at most 2²⁰ and the others about 2¹⁹, so a row adds less than 2⁴¹ to any digit.
_MAX_BLOCK_ROWS = 2 ** (52 - 2 * _SLICE_BITS)  # so that the sums of a block fit in float64
_MAX_BATCH_BLOCKS = 2**9  # so that the sums of a batch fit in int64
_DIGIT_SHIFTS = [_SLICE_BITS * digit + FRACTION_BITS for digit in reversed(range(_DIGIT_COUNT))]
_MAX_UNSCANNED_WIDTH = 6  # up to this width, multiplying zero slices is faster than finding them
# Above this, OpenBLAS starts threads, and on a busy machine it waits milliseconds for them.
_MAX_SERIAL_BLAS_PRODUCTS = 440_000


def compute_exact_gram(augmented: AugmentedMatrix) -> tuple[list[list[int]], list[int]]:
    """Compute [X y]ᵀW[X y] after each column is divided by a power of two.

    Returns
    -------
    gram : list of list of int
        The matrix, in units of 2^(−2·FRACTION_BITS).
    exponents : list of int
        The power of two of each column.
    """
    n, sliced_width = augmented.row_count, augmented.width * _SLICE_COUNT
    block_size = min(choose_block_size(sliced_width), _MAX_BLOCK_ROWS)
    if n <= block_size:  # both passes share one block
        rows = slice(0, n)
        block = augmented.build_block(rows)
        exponents, scales = _choose_scales(find_column_maxima(augmented, rows, block))
        slices, fractional_columns = _split_into_slices(block, scales, augmented.response.compute_sqrt_weights(rows))
        digit_sums = _sum_slice_products(slices, fractional_columns)
    else:
        maxima = map_blocks_parallel(partial(_find_maxima, augmented), n, sliced_width, block_size)
        exponents, scales = _choose_scales(np.max(maxima, axis=0))
        with limit_blas_to_one_thread():
            tasks = map_blocks_parallel(partial(_sum_batches, augmented, scales), n, sliced_width, block_size)
        first_batch, *other_batches = (batch for task in tasks for batch in task)
        digit_sums = sum((batch.astype(object) for batch in other_batches), first_batch)
    gram: list[list[int]] = []
    for index, row in enumerate(digit_sums):
        upper_entries = [sum(map(lshift, digits, _DIGIT_SHIFTS)) for digits in row[index:].tolist()]  # noqa: B912
        gram.append([earlier_row[index] for earlier_row in gram] + upper_entries)
    return gram, exponents


def find_column_maxima(augmented: AugmentedMatrix, rows: slice, block: FloatArray) -> FloatArray:
    """Return the largest weighted magnitude in each column of `block`, or raise an error if one is not finite."""
    matrix, response = augmented.matrix, augmented.response
    magnitudes = np.abs(block)
    if (sqrt_weights := response.compute_sqrt_weights(rows)) is not None:
        magnitudes *= sqrt_weights
    maxima: FloatArray = np.maximum.reduce(magnitudes, axis=1)
    if not all(map(math.isfinite, maxima.tolist())):
        row, column = np.argwhere(~np.isfinite(magnitudes.T))[0]
        name = [*matrix.names, *response.names][column]
        suffix = " or its offset" if column >= matrix.width and response.offset is not None else ""
        data_row = rows.start + row if matrix.rows is None else matrix.rows[rows][row]
        raise ParityError(f"{name}{suffix} is infinite or undefined in row {data_row + 1}")
    return maxima


def multiply_by_transpose(rows: FloatArray) -> FloatArray:
    """Return the product of `rows` and its transpose, computed on one thread."""
    if rows.size * len(rows) <= _MAX_SERIAL_BLAS_PRODUCTS:
        return np.asarray(rows.dot(rows.T))
    with limit_blas_to_one_thread():
        return np.asarray(rows.dot(rows.T))


def _find_maxima(augmented: AugmentedMatrix, blocks: list[slice]) -> FloatArray:
    maxima = [find_column_maxima(augmented, rows, augmented.build_block(rows)) for rows in blocks]
    return np.asarray(np.max(maxima, axis=0))


def _choose_scales(maxima: FloatArray) -> tuple[list[int], FloatArray]:
    """Return the exponent of each maximum, and the column of factors that make the first slice the integer part."""
    exponents = [max(math.frexp(maximum)[1], -1000) for maximum in maxima.tolist()]
    return exponents, np.array([2.0 ** (_SLICE_BITS - exponent) for exponent in exponents])[:, None]


def _sum_batches(augmented: AugmentedMatrix, scales: FloatArray, blocks: list[slice]) -> list[DigitSums]:
    """Return the digit sums of each batch of `blocks`."""
    width = augmented.width
    buffer = np.empty(width * (blocks[0].stop - blocks[0].start))
    batches = []
    for batch in make_row_slices(len(blocks), _MAX_BATCH_BLOCKS):
        digit_sums = np.zeros((width, width, _DIGIT_COUNT), np.int64)
        for rows in blocks[batch]:
            block = augmented.build_block(rows, buffer)
            sqrt_weights = augmented.response.compute_sqrt_weights(rows)
            digit_sums += _sum_slice_products(*_split_into_slices(block, scales, sqrt_weights))
        batches.append(digit_sums)
    return batches


def _sum_slice_products(slices: FloatArray, fractional_columns: IndexArray) -> DigitSums:
    """Return the digit sums of a block, given the result of `_split_into_slices`."""
    width = len(slices) - (_SLICE_COUNT - 1) * len(fractional_columns)
    row_offsets, column_offsets = _locate_digits(width, tuple(fractional_columns.tolist()))
    products = multiply_by_transpose(slices)
    sums = np.bincount((row_offsets + column_offsets).ravel(), products.ravel(), width * width * _DIGIT_COUNT)
    return sums.astype(np.int64).reshape(width, width, _DIGIT_COUNT)


def _split_into_slices(
    block: FloatArray, scales: FloatArray, sqrt_weights: FloatArray | None
) -> tuple[FloatArray, IndexArray]:
    """Scale and weight `block`, and split it into integer slices, most significant first. It may be overwritten.

    Returns
    -------
    slices : ndarray
        The first slice of every column, and then each further slice of the fractional columns.
    fractional_columns : ndarray
        The columns that may need more than one slice. Indicators and small integers do not.
    """
    width, product_error = len(block), None
    block *= scales
    if sqrt_weights is not None:
        block, product_error = _multiply_exactly(block, sqrt_weights)
    slices = np.empty((_SLICE_COUNT * width, block.shape[1]))
    block -= np.rint(block, slices[:width])
    if product_error is None and width > _MAX_UNSCANNED_WIDTH:
        fractional_columns = (block != 0).any(axis=1).nonzero()[0]
    else:
        fractional_columns = np.arange(width)
    count = len(fractional_columns)
    slices = slices[: width + (_SLICE_COUNT - 1) * count]
    remainder = block.take(fractional_columns, 0, slices[len(slices) - count :], "clip")
    remainder *= 2.0**_SLICE_BITS
    for index in range(_SLICE_COUNT - 2):
        remainder -= np.rint(remainder, slices[width + index * count : width + (index + 1) * count])
        remainder *= 2.0**_SLICE_BITS
        if index == 0 and product_error is not None:
            remainder += product_error * 2.0 ** (2 * _SLICE_BITS)
    np.rint(remainder, remainder)
    return slices, fractional_columns


@lru_cache(maxsize=64)
def _locate_digits(width: int, fractional_columns: tuple[int, ...]) -> tuple[IndexArray, IndexArray]:
    """Return a column and a row whose sum gives the flat index in `DigitSums` of the product of any two slices."""
    columns = np.array([*range(width), *fractional_columns * (_SLICE_COUNT - 1)])
    slice_indices = np.repeat(range(_SLICE_COUNT), [width] + [len(fractional_columns)] * (_SLICE_COUNT - 1))
    return (columns * width * _DIGIT_COUNT + slice_indices)[:, None], columns * _DIGIT_COUNT + slice_indices


def _multiply_exactly(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the rounded product and its rounding error (Dekker, 1971)."""
    a_high, a_low = _split_significand(a)
    b_high, b_low = _split_significand(b)
    product = a * b
    return product, (a_high * b_high - product + a_high * b_low + a_low * b_high) + a_low * b_low


def _split_significand(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
