"""Elementwise errors and their comparison with tolerances. Large arrays are processed in blocks."""

import numpy as np

from parity.core.blocks import BLOCK_ENTRY_COUNT, is_all_true, iterate_indices, map_rows, read_rows
from parity.data.arrays import FloatArray

type QuantityValue = FloatArray | tuple[str, ...]


def compute_absolute_error(actual: FloatArray, expected: FloatArray) -> FloatArray:
    """Return |actual − expected|: zero for two NaNs or equal infinities, infinite for other non-finite pairs."""
    if np.size(actual) > BLOCK_ENTRY_COUNT:
        return map_rows(_compute_block_error, *np.broadcast_arrays(actual, expected))
    return _compute_block_error(actual, expected)


def _compute_block_error(actual: FloatArray, expected: FloatArray) -> FloatArray:
    error = np.abs(actual - expected)
    is_undefined = np.isnan(error)
    if not np.count_nonzero(is_undefined):  # faster than any() on a small array
        return np.asarray(error)
    is_identical = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(is_undefined, np.where(is_identical, 0, np.inf), error)


def is_within_tolerance(actual: QuantityValue, expected: QuantityValue, tolerance: FloatArray | float) -> bool:
    """Return whether two arrays have the same shape and differ by at most `tolerance`, or two tuples are equal."""
    if isinstance(expected, tuple):
        return isinstance(actual, tuple) and actual == expected
    if np.shape(actual) != expected.shape:
        return False
    return is_all_true(
        lambda left, right, bound: _compute_block_error(left, right) <= bound, np.asarray(actual), expected, tolerance
    )


def compute_relative_error(error: FloatArray, expected: FloatArray) -> float | None:
    """Return the normwise relative error of the finite elements, or None if their expected values are all zero."""
    scale = max_error = np.float64(0)
    for index in iterate_indices(error.shape):
        error_block, expected_block = read_rows(error, index), read_rows(expected, index)
        is_finite = np.isfinite(error_block) & np.isfinite(expected_block)
        scale = np.abs(expected_block[is_finite]).max(initial=scale)
        max_error = error_block[is_finite].max(initial=max_error)
    return float(max_error / scale) if scale else None


@np.errstate(all="ignore")
def find_worst_element(error: FloatArray, tolerance: FloatArray) -> tuple[tuple[int, ...], float, float]:
    """Return the index, error and tolerance of the element whose error is largest relative to its tolerance."""
    if not error.size:
        return (), 0.0, 0.0
    if not error.ndim:
        return (), float(error), float(tolerance)
    max_ratio, flat_index, offset = -np.inf, 0, 0
    for rows in iterate_indices(error.shape):
        bounds = read_rows(tolerance, rows) if tolerance.ndim else tolerance
        ratios = np.fmax(read_rows(error, rows) / bounds, -1)  # NaN ranks last
        block_index = int(ratios.argmax())
        if (ratio := ratios.item(block_index)) > max_ratio:
            max_ratio, flat_index = ratio, offset + block_index
        offset += ratios.size
    index = (flat_index,) if error.ndim == 1 else tuple(map(int, np.unravel_index(flat_index, error.shape)))
    return index, float(error[index]), float(tolerance[index] if tolerance.ndim else tolerance)


def is_zero_within_tolerance(values: FloatArray, tolerance: FloatArray) -> bool:
    """Return whether `tolerance` is bounded, and every element is NaN or within it of zero."""
    return bool(np.isfinite(tolerance).all() and not (np.abs(values) > tolerance).any())


def has_significant_digits(expected: FloatArray, tolerance: FloatArray) -> bool:
    """Return whether `tolerance` is small enough to test some element of `expected`.

    An exact NaN is not a digit, so it counts only if every element is exact. A bounded zero counts.
    """
    if not expected.size or tolerance.item(0) < abs(expected.item(0)):  # the first element usually decides
        return True
    if not is_all_true(lambda values, bound: ~(bound < np.abs(values)), expected, tolerance):
        return True
    if not is_all_true(np.less, tolerance, np.inf):
        return False
    return is_all_true(np.equal, tolerance, 0) or not is_all_true(np.not_equal, expected, 0)
