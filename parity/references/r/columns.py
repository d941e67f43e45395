"""The conversion of Python columns to the typed vectors that R receives.

`parity.data` implements the same type rules (docs/data.md) for `lm`. They are written here a second time
on purpose: with shared code, a fault in the conversion would reach R's input and go undetected. This module must
import nothing from `parity.data`, `parity.design` or `parity.formula`. R sorts text and labels numeric categories.
"""

import datetime
import math
from collections.abc import Mapping
from decimal import Context, Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import pyarrow as pa

from parity.core.frames import convert_to_pandas
from parity.errors import ParityError
from parity.references.r.serialization import Doubles, Entry, RType

_R_TYPE_BY_DTYPE_KIND = {"b": RType.LOGICAL, "i": RType.INTEGER, "u": RType.INTEGER, "f": RType.DOUBLE}
_MAX_R_INTEGER = 2**31 - 1  # the range is symmetric, because -2**31 is NA
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class TableSerializer:
    """Serializes the columns of a frame, a mapping or a structured array into one section."""

    def __init__(self, section: str, table: Any) -> None:
        table = convert_to_pandas(table)
        if isinstance(table, np.ndarray) and table.dtype.names:
            keys = table.dtype.names
        elif isinstance(table, Mapping):
            keys = tuple(table)
        elif isinstance(table, pd.DataFrame):
            keys = tuple(table.columns.to_numpy(object))  # faster than iterating over an Arrow-backed index
        else:
            raise ParityError(f"data must be a data frame or a mapping of columns, not {type(table).__name__}")
        self._section = section
        self._table = table
        self._key_by_name = {str(key): key for key in keys}
        self._first_index_by_length: dict[int, tuple[str, pd.Index]] = {}
        self.column_names = list(self._key_by_name)

    def count_rows(self) -> int:
        """Return the length of the frame, or of the first column of a mapping."""
        if isinstance(self._table, pd.DataFrame):
            return len(self._table)
        return len(self._get_column(self.column_names[0])) if self.column_names else 0

    def serialize_column(self, name: str) -> Entry:
        """Return the R vector for the column `name`."""
        return _ColumnSerializer(self._section, name).serialize(self._get_column(name))

    def _get_column(self, name: str) -> Any:
        column = self._table[self._key_by_name[name]]
        if isinstance(self._table, pd.DataFrame):
            if column.ndim > 1:
                raise ParityError(f"the data has more than one column named {name!r}")
            return column
        if isinstance(column, pd.Series | pd.DataFrame):
            self._require_same_index(name, column.index)
            return column
        try:
            return _convert_to_array_or_series(column)
        except (TypeError, ValueError, OverflowError) as error:
            raise ParityError(f"column {name!r} is not a column of values: {error}") from None

    def _require_same_index(self, name: str, index: pd.Index) -> None:
        """Compare `index` with that of the first pandas column of the same length that was read."""
        first_name, first_index = self._first_index_by_length.setdefault(len(index), (name, index))
        if not index.equals(first_index):
            raise ParityError(
                f"{first_name} and {name} have different pandas indexes: call .to_numpy() on {name} to pair rows by "
                "position, or .reindex() to pair them by label"
            )


def serialize_contrast_matrix(factor_name: str, contrast: Any) -> Entry:
    """Return the R matrix for a contrast. The column names of a DataFrame become part of the coefficient names."""
    error = ParityError(f"the contrast of {factor_name!r} must be a name such as contr.sum, or a matrix of numbers")
    try:
        matrix = contrast.astype(float) if isinstance(contrast, pd.DataFrame) else np.array(contrast, float)
    except TypeError, ValueError:
        raise error from None
    if matrix.ndim not in (1, 2) or matrix.shape[1:] == (0,):
        raise error
    return _ColumnSerializer("contrasts", factor_name).serialize(matrix)


def _convert_to_array_or_series(column: Any) -> Any:
    """Convert a value of a mapping to a NumPy or pandas object."""
    if isinstance(column, np.ma.MaskedArray):
        return pd.Series(column) if column.ndim == 1 else column.astype(float).filled(np.nan)
    if isinstance(column, np.ndarray):
        return np.atleast_1d(column)
    column = convert_to_pandas(column)
    if isinstance(column, pd.Series | pd.DataFrame):
        return column
    is_list_of_rows = isinstance(column, list | tuple) and len(column) > 0 and np.ndim(column[0]) > 0
    return np.array(column, float) if is_list_of_rows else pd.Series(column)


class _ColumnSerializer:
    """Builds the entry `name` of `section`."""

    def __init__(self, section: str, name: str) -> None:
        self._section = section
        self._name = name

    def serialize(self, column: Any) -> Entry:
        """Serialize an array, a Series or a DataFrame of numbers."""
        if column.shape[1:] == (0,):
            raise self._make_error("has no columns")
        if isinstance(column, pd.DataFrame):
            return self._serialize_frame(column)
        if isinstance(column, pd.Series):
            return self._serialize_series(column)
        if column.dtype.kind in _R_TYPE_BY_DTYPE_KIND and column.ndim <= 2:
            return self._make_entry(_R_TYPE_BY_DTYPE_KIND[column.dtype.kind], column)
        if column.ndim > 1:
            raise self._make_error("must be a column, or a matrix of numbers")
        if column.dtype == "datetime64[D]":
            return self._make_entry(RType.DATE, _count_ticks(column))
        if column.dtype == "timedelta64[D]":
            return self._make_entry(RType.DOUBLE, _count_ticks(column))
        return self._serialize_series(pd.Series(column))

    def _serialize_frame(self, frame: pd.DataFrame) -> Entry:
        columns = []
        for column_name, series in frame.items():
            if series.dtype.kind not in _R_TYPE_BY_DTYPE_KIND:
                raise self._make_error(f"must hold only numbers, but its column {column_name!r} does not")
            columns.append(_convert_to_doubles(series))
        return self._make_entry(RType.DOUBLE, np.column_stack(columns), tuple(map(str, frame.columns)))

    def _serialize_series(self, series: Any) -> Entry:
        dtype = series.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            return self._serialize_categorical(series.array)
        if isinstance(dtype, pd.ArrowDtype):
            if pa.types.is_dictionary(dtype.pyarrow_dtype):
                return self._serialize_series(pa.chunked_array(pa.array(series)).to_pandas())
            if pa.types.is_date(dtype.pyarrow_dtype):
                return self._make_entry(RType.DATE, _count_seconds(series.astype("datetime64[s]").array) / 86_400)
        if dtype.kind in _R_TYPE_BY_DTYPE_KIND:
            return self._make_entry(_R_TYPE_BY_DTYPE_KIND[dtype.kind], _convert_to_doubles(series))
        if dtype.kind == "M":
            return self._make_entry(RType.TIME, _count_seconds(pd.DatetimeIndex(series)))
        if dtype.kind == "m":
            return self._make_entry(RType.DURATION, _count_seconds(pd.TimedeltaIndex(series)))
        return self._serialize_objects(series)

    def _serialize_categorical(self, categorical: pd.Categorical) -> Entry:
        r_type = RType.ORDERED if categorical.ordered else RType.FACTOR
        indices = _convert_to_r_indices(categorical.codes)
        categories = categorical.categories
        if _are_altered_by_r_labels(categories):
            return Entry(self._section, self._name, r_type, indices, tuple(map(_format_in_full, categories.tolist())))
        if categories.dtype.kind in _R_TYPE_BY_DTYPE_KIND:
            levels = _ColumnSerializer("levels", self._name).serialize(pd.Series(categories))
            return Entry(self._section, self._name, r_type, indices, numeric_levels=levels)
        return Entry(self._section, self._name, r_type, indices, tuple(map(str, categories.tolist())))

    def _serialize_objects(self, series: pd.Series) -> Entry:
        """Choose the R type from the Python types of the values that are not missing."""
        try:
            codes, unique_index = pd.factorize(series)
        except TypeError, NotImplementedError:
            raise self._make_error("holds values that are not numbers, text or dates") from None
        unique_values = unique_index.tolist()
        value_types = set(map(type, unique_values))

        def are_all(*base_types: type) -> bool:
            return all(issubclass(value_type, base_types) for value_type in value_types)

        # A column with no values is logical, as R's NA is, unless its dtype says that it is text.
        if isinstance(series.dtype, pd.StringDtype) or (unique_values and are_all(str)):
            return self._make_entry(RType.TEXT, _convert_to_r_indices(codes), tuple(map(str, unique_values)))
        if are_all(bool, np.bool_):
            r_type, numbers = RType.LOGICAL, np.array(unique_values, float)
        elif are_all(Real, Decimal):
            r_type = RType.INTEGER if are_all(int, np.integer) else RType.DOUBLE
            numbers = np.array([_round_to_double(number) for number in unique_values])
        elif are_all(datetime.datetime):
            r_type, numbers = RType.TIME, _count_seconds(pd.to_datetime(unique_values, utc=True))
        elif are_all(datetime.date):
            r_type, numbers = RType.DATE, _count_ticks(np.array(unique_values, "datetime64[D]"))
        else:
            code = next((code for code, value in enumerate(unique_values) if not isinstance(value, Real)), 0)
            row_number = codes.tolist().index(code) + 1
            raise self._make_error(
                f"is not all numbers, all text or all dates: row {row_number} holds {unique_values[code]!r}"
            )
        return self._make_entry(r_type, np.where(codes < 0, np.nan, np.append(numbers, 0)[codes]))

    def _make_entry(self, r_type: RType, values: Any, strings: tuple[str, ...] = ()) -> Entry:
        numbers = np.array(values, float)
        numbers[np.isnan(numbers)] = np.nan  # one bit pattern for every NaN, since recordings hash the bytes
        if r_type is RType.INTEGER and (np.abs(numbers) > _MAX_R_INTEGER).any():
            r_type = RType.DOUBLE
        return Entry(self._section, self._name, r_type, numbers, strings)

    def _make_error(self, problem: str) -> ParityError:
        return ParityError(f"column {self._name!r} {problem}")


def _are_altered_by_r_labels(categories: pd.Index) -> bool:
    """Return whether R's 15 significant digits would round an integer category or merge two float categories."""
    if categories.dtype.kind not in "iuf":
        return False
    numbers = categories.tolist()
    rounded_numbers = [Context(prec=15).create_decimal(number) for number in numbers]
    return len(set(rounded_numbers)) < len(numbers) if categories.dtype.kind == "f" else rounded_numbers != numbers


def _format_in_full(number: float) -> str:
    return f"{Decimal(number or 0):f}" if number % 1 == 0 else repr(number).replace("inf", "Inf")


def _convert_to_doubles(series: pd.Series) -> Doubles:
    if isinstance(series.dtype, np.dtype):
        return np.asarray(series.values, float)
    return series.to_numpy(float, na_value=np.nan)


def _convert_to_r_indices(codes: NDArray[np.signedinteger]) -> Doubles:
    """Convert pandas' codes (0-based, -1 for missing) to R's (1-based, NaN for missing)."""
    indices: Doubles = np.where(codes < 0, np.nan, codes + 1.0)
    return indices


def _round_to_double(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return -math.inf if number < 0 else math.inf


def _count_ticks(array: Any) -> Doubles:
    """Return a `datetime64` or `timedelta64` array as counts of its unit."""
    ticks: Doubles = array.astype(np.int64).astype(float)
    ticks[np.isnat(array)] = np.nan
    return ticks


def _count_seconds(times: Any) -> Doubles:
    """Return pandas durations in seconds, or pandas timestamps in seconds since 1970 UTC."""
    seconds: Doubles = times.asi8 / _TICKS_PER_SECOND[times.unit]
    seconds[times.isna()] = np.nan
    return seconds
