"""The selection of rows: the `subset` option, and the scan for missing values."""

import math

import numpy as np
from numpy.typing import NDArray

from parity.data.arrays import IndexArray, NumericArray
from parity.data.blocks import make_row_slices, map_blocks_parallel
from parity.data.vectors import Factor, RValue, Vector, require_column
from parity.errors import FormulaError, ParityError
from parity.formula.functions.vectors import apply_subscript

type RowMask = NDArray[np.bool_]

_MAX_ARGMIN_SIZE = 10_000
_MIN_SCAN_BLOCK_ROWS = 20_000
_MAX_SCAN_BLOCK_ROWS = 2**17


def require_numeric_option(value: RValue, option: str) -> NumericArray:
    """Return the numbers of `value`, or raise an error that names `option`."""
    if value.kind == "logical" and option == "weights":
        raise ParityError("weights must be numbers, not TRUE and FALSE: to choose rows, use subset")
    try:
        return require_column(value)
    except ParityError as error:
        raise type(error)(f"in the {option}: {error}") from None


def resolve_subset(subset: RValue, length: int, *, is_r_code: bool) -> tuple[IndexArray, RowMask | None]:
    """Return the rows that `subset` selects, and the mask of rows where it is NA, which R counts as missing."""
    numbers = require_numeric_option(subset, "subset")[:]
    if subset.kind == "logical":
        if len(numbers) != length:
            raise ParityError(f"subset has length {len(numbers)}, but the data has {length} rows")
        return np.flatnonzero(numbers), np.isnan(numbers)
    if not is_r_code:
        raise FormulaError('R counts rows from 1 and Python from 0: give subset as a mask, or as R code such as "1:10"')
    all_rows = Vector(np.arange(float(length)))
    rows = require_column(apply_subscript(all_rows, subset))[:].astype(np.intp)
    if (np.diff(rows) <= 0).any():
        raise FormulaError("a subset that repeats or reorders rows is not supported")
    return rows, None


def has_missing_value(value: RValue, rows: slice) -> bool:
    """Return whether `value` has an NA in `rows`, without allocating a mask."""
    if isinstance(value, Factor):
        return bool(value.codes[rows].min() < 0)
    numbers = value.data[rows]
    if numbers.size <= _MAX_ARGMIN_SIZE:
        numbers = numbers.ravel("K")
        return math.isnan(numbers.item(numbers.argmin()))  # `argmin` finds the first NaN, with less overhead than `min`
    return math.isnan(np.minimum.reduce(numbers, None))


def find_missing_masks(values: dict[str, RValue], length: int) -> dict[str, RowMask]:
    """Return the mask of missing rows for each of `values` that has any. Most have none, so a cheap scan is first."""
    if length <= _MIN_SCAN_BLOCK_ROWS:
        rows = slice(0, length)
        return {name: value.is_missing() for name, value in values.items() if length and has_missing_value(value, rows)}

    def find_incomplete_names(blocks: list[slice]) -> set[str]:
        return {name for rows in blocks for name, value in values.items() if has_missing_value(value, rows)}

    half_length = -(-length // 2)
    block_size = min(max(half_length, _MIN_SCAN_BLOCK_ROWS), _MAX_SCAN_BLOCK_ROWS)
    names_by_task = map_blocks_parallel(find_incomplete_names, length, len(values) // 4 + 1, block_size)
    incomplete_names = set().union(*names_by_task)
    return {
        name: np.concatenate([value.is_missing(rows) for rows in make_row_slices(length, block_size)])
        for name, value in values.items()
        if name in incomplete_names
    }


def drop_incomplete_rows(masks: dict[str, RowMask], subset_rows: IndexArray | None) -> tuple[IndexArray, IndexArray]:
    """Return the complete rows of the subset, and the indices within the subset of the incomplete rows."""
    is_incomplete = np.logical_or.reduce(list(masks.values()))
    if subset_rows is None:
        return np.flatnonzero(~is_incomplete), np.flatnonzero(is_incomplete)
    is_incomplete = is_incomplete[subset_rows]
    return subset_rows[~is_incomplete], np.flatnonzero(is_incomplete)


def make_no_rows_error(length: int, subset_rows: IndexArray | None, masks: dict[str, RowMask]) -> ParityError:
    """Return the error that explains why no row is left to fit."""
    if not length:
        return ParityError("there are no rows to fit: the data is empty")
    if subset_rows is not None and not len(subset_rows):
        return ParityError("no rows are left to fit: the subset chooses none")
    name = max(masks, key=lambda name: masks[name].sum())
    return ParityError(f"no rows are left to fit: each has a missing value ({name} in {masks[name].sum()} rows)")
