"""R's vector and factor types, and the coercions between them that formulas need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import compress
from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.data.arrays import MAX_EAGER_ROWS, FloatArray, IndexArray, NumericArray, RowSelector, map_rowwise
from parity.data.collation import sort_collated
from parity.data.number_format import format_r_number
from parity.errors import FormulaError, ParityError


class RType(StrEnum):
    """The type of an R value."""

    DOUBLE = "double"
    INTEGER = "integer"
    LOGICAL = "logical"
    DATE = "date"  # days since 1970-01-01
    TIME = "time"  # seconds since 1970-01-01 00:00 UTC
    DURATION = "duration"  # seconds
    FACTOR = "factor"
    ORDERED = "ordered"
    TEXT = "text"
    NULL = "null"  # only as a literal in a formula


MAX_COLUMNS = 5_000
MAX_GENERATED_LENGTH = 100_000_000  # elements of a range or a repetition
CALENDAR_KINDS = (RType.DATE, RType.TIME, RType.DURATION)
MAX_INITIAL_HASH_SIZE = 2**14  # pandas' default, the number of rows, spreads a few keys beyond the CPU cache


class StatefulTransform(Protocol):
    """A cache for the parameters that a transform derives from the training rows."""

    def __call__[State](self, compute: Callable[[], State], /) -> State:
        """Call `compute` and store its result when fitting; return the stored result when predicting."""


@dataclass(frozen=True, eq=False)
class Vector:
    """A numeric vector or matrix.

    Attributes
    ----------
    data : numpy.ndarray or LazyArray
        Float64 values with one row per observation. NaN represents NA.
    kind : str
        An `RType`: double, integer, logical, or one of `CALENDAR_KINDS`.
    names : tuple of str or None
        The column names of a matrix.
    """

    data: NumericArray
    kind: str = RType.DOUBLE
    names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.data)

    @property
    def width(self) -> int:
        """The number of columns, which is 1 for a vector."""
        return self.data.shape[1] if self.data.ndim == 2 else 1

    def take(self, rows: RowSelector) -> Vector:
        """Return the selected `rows`."""
        return replace(self, data=self.data[rows])

    def is_missing(self, rows: RowSelector = slice(None)) -> NDArray[np.bool_]:
        """Return a mask of the selected `rows` that contain an NA."""
        nan_mask = np.isnan(self.data[rows])
        return nan_mask if nan_mask.ndim == 1 else np.asarray(nan_mask.any(axis=1))


@dataclass(frozen=True)
class Contrast:
    """The coding of a factor as columns of the model matrix.

    Attributes
    ----------
    scheme : str or Vector
        A name such as "treatment", or a matrix with one row per level.
    how_many : int or None
        The number of columns (R's `how.many`). The default is one less than the number of levels.
    base : int
        The one-based index of the reference level of a treatment contrast.
    """

    scheme: str | Vector
    how_many: int | None = None
    base: int = 1


@dataclass(frozen=True, eq=False)
class Factor:
    """A factor or a character vector.

    Attributes
    ----------
    codes : numpy.ndarray
        Indices into `levels`. The code -1 represents NA.
    levels : tuple of str
        The distinct labels. Those of a character vector are in collation order.
    kind : str
        An `RType`: factor, ordered or text.
    contrast : Contrast or None
        The coding that `C()` has set, if any.
    """

    codes: IndexArray
    levels: tuple[str, ...]
    kind: str = RType.FACTOR
    contrast: Contrast | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: RowSelector) -> Factor:
        """Return the selected `rows`, with the same levels."""
        return replace(self, codes=self.codes[rows])

    def is_missing(self, rows: RowSelector = slice(None)) -> NDArray[np.bool_]:
        """Return a mask of the selected `rows` that are NA."""
        return self.codes[rows] < 0

    def recode(self, levels: Sequence[str]) -> Factor:
        """Return the same labels coded against `levels`. A label that is not in `levels` becomes NA."""
        if tuple(levels) == self.levels:
            return self
        code_by_level = {level: code for code, level in enumerate(levels)}
        new_codes = [code_by_level.get(level, -1) for level in self.levels]
        lookup = np.array([*new_codes, -1], np.int32)  # the last entry maps NA to NA
        return Factor(lookup[self.codes], tuple(levels), self.kind, self.contrast)

    def find_used_levels(self, rows: RowSelector = slice(None)) -> tuple[str, ...]:
        """Return the levels that occur in the selected `rows`, in level order."""
        used_mask = np.zeros(len(self.levels) + 1, bool)  # the last entry is for NA
        codes = self.codes[rows]
        # The first rows usually contain every level, in which case the remainder is not scanned.
        for chunk in (codes[:MAX_EAGER_ROWS], codes[MAX_EAGER_ROWS:]):
            used_mask[chunk.astype(np.intp, copy=False)] = True
            used_levels = tuple(compress(self.levels, used_mask.tolist()))
            if len(used_levels) == len(self.levels):
                break
        return used_levels


type RValue = Vector | Factor


def make_scalar(number: float, kind: str = RType.DOUBLE) -> Vector:
    """Create a vector of length 1."""
    return Vector(np.array([number], float), kind)


def make_factor(codes: IndexArray, labels: Sequence[str], kind: str = RType.FACTOR) -> Factor:
    """Create a factor from indices into `labels`, merging duplicate labels and sorting the levels of text."""
    unique_labels = dict.fromkeys(labels)
    levels = sort_collated(unique_labels) if kind == RType.TEXT else list(unique_labels)
    return Factor(codes, tuple(labels), kind).recode(levels)


def make_text(*labels: str) -> Factor:
    """Create a character vector."""
    return make_factor(np.arange(len(labels)), labels, RType.TEXT)


def convert_to_factor(value: RValue) -> Factor:
    """Convert `value` to a factor. Numbers become levels in increasing order, formatted as R formats them."""
    if isinstance(value, Factor):
        return replace(value, kind=RType.FACTOR) if value.kind == RType.TEXT else value
    if value.kind in (RType.TIME, RType.DURATION) or value.width > 1:
        type_name = "matrix" if value.width > 1 else value.kind
        raise FormulaError(f"a {type_name} as a factor or as text is not supported")
    codes, unique_numbers = _factorize_numbers(value.data[:].ravel())
    overflows_integer = value.kind == RType.INTEGER and not is_in_r_integer_range(unique_numbers)
    kind = RType.DOUBLE if overflows_integer else value.kind
    return make_factor(codes, [_format_level(number, kind) for number in unique_numbers.tolist()])


def _factorize_numbers(numbers: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return the index of each number among the sorted distinct numbers, or -1 for NA, and those numbers."""
    with np.errstate(invalid="ignore"):
        integers = numbers.astype(np.int64)
    keys = integers if (integers == numbers).all() else numbers  # pandas hashes integers three times as fast
    codes, unique_keys = pd.factorize(keys, sort=True, size_hint=min(len(keys), MAX_INITIAL_HASH_SIZE))
    return codes, unique_keys.astype(float)


def is_in_r_integer_range(numbers: FloatArray) -> bool:
    """Return whether every element of `numbers` is NA or fits R's 32-bit integer type."""
    return not (np.abs(numbers) >= 2**31).any()


def _format_level(number: float, kind: str) -> str:
    if kind == RType.LOGICAL:
        return "TRUE" if number else "FALSE"
    if kind == RType.DATE:
        return str(np.datetime64(int(np.floor(number)), "D"))
    return format_r_number(number, integer=kind == RType.INTEGER)


def convert_to_text(value: RValue) -> Factor:
    """Convert `value` to a character vector, as R's `as.character` does."""
    factor = convert_to_factor(value)
    return make_factor(factor.codes, factor.levels, RType.TEXT)


def get_labels(value: RValue) -> list[str]:
    """Return the elements of `value` as strings, omitting NA."""
    factor = convert_to_factor(value)
    return [factor.levels[code] for code in factor.codes.tolist() if code >= 0]


def require_numeric(value: RValue, *, calendar: bool = False) -> Vector:
    """Return `value` if it is numeric, and raise otherwise. `calendar` also permits dates, times and durations."""
    if isinstance(value, Factor):
        type_name = "text" if value.kind == RType.TEXT else "a factor"
        raise ParityError(f"it needs numbers, but was given {type_name}")
    if value.kind in CALENDAR_KINDS and not calendar:
        raise FormulaError(f"this operation is not supported for a {value.kind}: convert it with as.numeric()")
    return value


def require_column(value: RValue, *, calendar: bool = False) -> NumericArray:
    """Return the one-dimensional data of a numeric vector or one-column matrix, and raise for any other `value`."""
    vector = require_numeric(value, calendar=calendar)
    if vector.width > 1:
        raise FormulaError(f"this operation is not supported for a matrix: expected 1 column, got {vector.width}")
    return vector.data if vector.data.ndim == 1 else map_rowwise(np.ravel, vector.data)


def require_number(value: RValue | None, default: float = np.nan) -> float:
    """Return the finite scalar in the argument `value`, or `default` if it is None, and raise otherwise."""
    if value is None:
        return default
    numbers = require_column(value)[:]
    if len(numbers) != 1 or not np.isfinite(numbers[0]):
        actual = format_r_number(numbers[0]) if len(numbers) == 1 else f"{len(numbers)} values"
        raise FormulaError(f"an option of the function must be one finite number, not {actual}")
    return float(numbers[0])


def require_flag(value: RValue | None, default: bool = False) -> bool:
    """Return the scalar argument `value` as a boolean, or `default` if it is None."""
    return bool(require_number(value, default))


def check_column_count(column_count: float) -> None:
    """Raise `FormulaError` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise FormulaError(
            f"the model needs {min(column_count, 1e18):,.0f} columns, which exceeds the limit of {MAX_COLUMNS:,}"
        )
