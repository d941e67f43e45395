"""Digests of the rows that a model was fitted to. They do not depend on the order of the rows.

Each is a SHA-256 digest of all rows and columns at once, so it cannot be inverted for one row without all the others.
"""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from parity.core.script import ModelData
from parity.data.arrays import FloatArray
from parity.verify.tolerances.error_amplification import find_max_finite

# Rounding error can move a value across a boundary of one grid, so there are several, and one match is sufficient.
_GRID_OFFSETS = tuple((1 / math.pi + index / 4) % 1 for index in range(4))
_GRID_MARGIN = 16
_MIN_GRID_BITS, _MAX_GRID_BITS = 12, 40
_OPTION_RELATIVE_ERROR = 2.0**-46  # of the weights and the offset
_MIN_DISTINCT_ROW_COUNT = 4  # with fewer, every combination of rows could be tried
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def choose_grid_bits(data: ModelData, input_errors: FloatArray) -> int:
    """Return the resolution of the finest grid on which absolute errors of `input_errors` rarely change a value.

    `input_errors` has an element for each column of the model matrix, and then for each response.
    """
    *columns, _ = _list_columns(data)
    errors = input_errors.copy()
    if data.offset is not None:
        errors[data.design.shape[1] :] += _OPTION_RELATIVE_ERROR * find_max_finite(data.offset)
    relative_error = (errors / _find_scales(columns)).sum() + _OPTION_RELATIVE_ERROR * (data.weights is not None)
    total_error = max(_GRID_MARGIN * len(data.design) * relative_error, 2.0**-_MAX_GRID_BITS)
    return int(max(-np.log2(total_error), _MIN_GRID_BITS))


def has_enough_rows(data: ModelData) -> bool:
    """Return whether `data` has so many distinct rows that a digest of them may be stored."""
    return len(np.unique(_hash_rows(_list_columns(data)))) >= _MIN_DISTINCT_ROW_COUNT


def compute_exact_digest(data: ModelData) -> str:
    """Return a digest of every bit of the model matrix, the responses minus the offset, and the weights."""
    return _compute_digest(_list_columns(data))


def iterate_rounded_digests(data: ModelData, grid_bits: int) -> Iterator[str]:
    """Yield a digest of `data` on each grid, whose step is 2^-`grid_bits` times the largest magnitude of a column."""
    columns = _list_columns(data)
    scales = _find_scales(columns)
    for grid_offset in _GRID_OFFSETS:
        rounded_scales = np.floor(np.ldexp(np.log2(scales), grid_bits - 4) + grid_offset)
        rounded_columns = (
            np.floor(np.ldexp(column / scale, grid_bits) + grid_offset)
            for column, scale in zip(columns, scales, strict=True)
        )
        yield _compute_digest(rounded_columns, rounded_scales.astype("<i8").tobytes())


def matches_rounded_digests(data: ModelData, grid_bits: int, digests: Collection[str]) -> bool:
    """Return whether `data` equals the data of `digests`, apart from rounding error and the order of the rows."""
    return bool(digests) and any(digest in digests for digest in iterate_rounded_digests(data, grid_bits))


def _list_columns(data: ModelData) -> list[FloatArray]:
    weights = np.ones(len(data.design)) if data.weights is None else data.weights
    targets = np.atleast_2d(data.response.T) - (0.0 if data.offset is None else data.offset)
    return [np.asarray(column, float) for column in (*data.design.T, *targets, weights)]


def _find_scales(columns: list[FloatArray]) -> FloatArray:
    return np.array([find_max_finite(column) or 1.0 for column in columns])


def _hash_rows(columns: Iterable[FloatArray]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row. These are only sorted and digested, and never stored."""
    hashes = np.ones(1, np.uint64)
    for column in columns:
        canonical = np.where(np.isnan(column), np.nan, column + 0.0)  # one NaN, and no negative zero
        hashes = hashes ^ canonical.view(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ hashes >> np.uint64(32)) * _HASH_MULTIPLIER
    return hashes


def _compute_digest(columns: Iterable[FloatArray], prefix: bytes = b"") -> str:
    return hashlib.sha256(prefix + np.sort(_hash_rows(columns)).astype("<u8").tobytes()).hexdigest()
