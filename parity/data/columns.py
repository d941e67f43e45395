"""Access to the user's columns as R values, isolated from later mutation by the caller."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.data.alignment import require_same_index
from parity.data.arrays import MAX_EAGER_ROWS, FloatArray
from parity.data.conversion import convert_to_exact_factor, convert_to_r_value, has_long_categories
from parity.data.frames import ExternalFrame, copy_external_series, wrap_external_frame
from parity.data.names import resolve_column_name
from parity.data.small_frames import copy_small_float_frame, list_column_keys
from parity.data.snapshots import snapshot_pandas
from parity.data.stored_contrasts import attach_stored_contrast
from parity.data.unread_columns import UnreadColumns, keep_unread_columns
from parity.data.vectors import Factor, RValue, Vector
from parity.errors import ParityError


class ColumnSource:
    """The named columns of a table, each converted to an R value on first access.

    Parameters
    ----------
    data : frame, mapping or structured array
        The table: a pandas frame, or any frame that narwhals or Arrow can read.
    description : str
        How error messages refer to `data`.
    training_names : mapping of str to bool, optional
        For new rows, the result of `get_training_names` on the fitted data.

    Attributes
    ----------
    names : list of str
        The column names.
    index : pandas.Index or None
        The row labels, if the table or a column that has been read has any.
    stored_contrasts : dict
        The entries of a pandas frame's `attrs["contrasts"]` for the factors that have been read.
    values : dict
        The R values of the columns that have been read, by the name that the formula uses.
    sources : dict
        The Python objects from which those columns, and any array arguments, were converted.
    tables : dict
        The nested tables that have been read, such as `d` in `d$x`.
    """

    def __init__(self, data: Any, description: str = "data", training_names: Mapping[str, bool] | None = None) -> None:
        self.index: pd.Index | None = None
        self.stored_contrasts: dict[str, Any] = {}
        self._attrs: Mapping[Any, Any] = {}
        self._copied_columns: dict[Any, FloatArray] = {}
        self._unread_columns = UnreadColumns()
        self._pairing = _RowPairing()
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        if isinstance(data, pd.DataFrame):
            self.index = data.index.view()
            self._attrs = data.attrs if training_names is None else {}  # new rows take the fitted contrasts
            keys = list_column_keys(data)
            self._copied_columns = copy_small_float_frame(data, keys)
            self._pairing.add_input(description, data)
        elif isinstance(data, Mapping):
            keys = list(data)
        elif isinstance(data := wrap_external_frame(data), ExternalFrame):
            keys = data.names
        else:
            raise ParityError(f"{description} must be a data frame or a mapping of columns, not {type(data).__name__}")
        self._data = data
        self._is_lazy = isinstance(data, ExternalFrame) and data.is_lazy
        self._description = description
        self._training_names = training_names or {}
        self._used_names: Collection[str] | None = None
        self._key_by_name = {str(key): key for key in keys}
        self.names = list(self._key_by_name)
        self.values: dict[str, RValue] = {}
        self.tables: dict[str, ColumnSource] = {}
        # Holding a Series makes pandas copy the shared memory before the caller writes to it (copy-on-write).
        self.sources: dict[str, Any] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._key_by_name or self.resolve_name(name) is not None

    def __getitem__(self, name: str) -> RValue:
        if name in self.values:
            return self.values[name]
        key = self._get_key(name)
        copied_column = self._copied_columns.pop(key, None)
        source = self._read_column(key, name) if copied_column is None else copied_column
        if self._training_names.get(name):
            value = convert_to_exact_factor(source, f"column {name!r}")
        elif copied_column is None:
            value = convert_to_r_value(source, f"column {name!r}")
        else:
            value = Vector(copied_column)
        if self._attrs and isinstance(value, Factor):
            value = attach_stored_contrast(value, str(key), self._attrs)
            if isinstance(value, Factor) and value.contrast is not None:
                self.stored_contrasts[name] = deepcopy(self._attrs["contrasts"][str(key)])
        self.sources[name], self.values[name] = source, value
        return value

    @property
    def may_be_lazy(self) -> bool:
        """Whether the table is or can contain a lazy frame, for which `select_columns` is needed."""
        return not isinstance(self._data, pd.DataFrame)

    def select_columns(self, used_names: Collection[str]) -> None:
        """Declare every name that will be read, so that a lazy frame collects only those columns."""
        self._used_names = used_names
        if isinstance(self._data, ExternalFrame) and self._data.is_lazy:
            self._data.collect_columns(column for name in used_names if (column := self.resolve_name(name)) is not None)

    def resolve_name(self, name: str) -> str | None:
        """Return the column that `name` refers to, as it is or as R's `make.names` spells it, or None."""
        if name in self._key_by_name:
            return name
        column_name = resolve_column_name(name, self.names)
        if column_name is None and name in self._training_names:
            training_names = list(self._training_names)
            return next((other for other in self.names if resolve_column_name(other, training_names) == name), None)
        return column_name

    def get_training_names(self) -> dict[str, bool]:
        """Return the names that have been read, each with whether its numeric categories have exact labels."""
        names = {name: has_long_categories(source) for name, source in self.sources.items()}
        for table in self.tables.values():
            names |= table.get_training_names()
        return names

    def get_object(self, name: str) -> object:
        """Return the unconverted entry `name` of a mapping, such as a fit, or None if the table is a frame."""
        return self._data[self._get_key(name)] if isinstance(self._data, Mapping) else None

    def get_nested_source(self, name: str) -> ColumnSource:
        """Return the entry `name` as a table of its own."""
        if name not in self.tables:
            table = ColumnSource(self._data[self._get_key(name)], name, self._training_names or None)
            table._pairing = self._pairing
            if self._used_names is not None:
                table.select_columns(self._used_names)
            if isinstance(table._data, pd.DataFrame):
                self._pairing.add_input(name, table._data)
            self.tables[name] = table
            if self.index is None:
                self.index = table.index
        return self.tables[name]

    def add_array_argument(self, source: Any, role: str) -> RValue:
        """Convert an array argument such as the weights, and keep it in `sources` under the key `(role)`."""
        if isinstance(self._data, ExternalFrame):
            self._pairing.add_input(self._description, self._data)
        snapshot = self._snapshot_column(source, role, role)
        self.sources[f"({role})"] = snapshot
        return convert_to_r_value(snapshot, role)

    def count_rows(self) -> int:
        """Return the length of the frame or the index, or of the first column if there is neither."""
        if isinstance(self._data, ExternalFrame):
            return len(self._data)
        if self.index is not None:
            return len(self.index)
        return len(self[self.names[0]]) if self.names else 0

    def get_row_labels(self, row_count: int) -> pd.Index:
        """Return the index if it has `row_count` labels, and a range index otherwise."""
        if self.index is not None and len(self.index) == row_count:
            return self.index
        return pd.RangeIndex.from_range(range(row_count))  # several times as fast as the constructor

    def release(self) -> None:
        """Drop the references to the caller's table. After this, only `read_raw_column` reaches an unread column."""
        if self._copied_columns:
            self._unread_columns = UnreadColumns(copies=self._copied_columns)
        elif unread_keys := [key for name, key in self._key_by_name.items() if name not in self.sources]:
            self._unread_columns = keep_unread_columns(self._data, unread_keys)
        self._data = None
        # A refit can read a factor that this model does not use.
        self._attrs = {"contrasts": deepcopy(self._attrs["contrasts"])} if "contrasts" in self._attrs else {}
        self._copied_columns = {}
        self._pairing = _RowPairing()
        for table in self.tables.values():
            table.release()

    def read_raw_column(self, name: str) -> pd.Series | pd.DataFrame | NDArray[Any]:
        """Return the unconverted column `name` of a released source, as it was at the time of the fit."""
        column_name = self.resolve_name(name)
        if column_name is None:
            raise ParityError(f"{self._description} has no column named {name!r}")
        for read_name, source in self.sources.items():
            if self.resolve_name(read_name) == column_name:
                return source  # type: ignore[no-any-return]
        return self.read_raw_argument(self._unread_columns.get_column(self._get_key(name)), f"column {name!r}")

    def read_raw_argument(self, source: Any, description: str) -> pd.Series | pd.DataFrame | NDArray[Any]:
        """Return `source` as a pandas or numpy object, after checking that its rows pair with those of the table."""
        if self._is_lazy:
            raise ParityError(
                f"{self._description} is a lazy frame, whose row order can differ between executions, so its rows "
                f"cannot be paired with those of {description}: collect it before the fit"
            )
        if self.index is not None and isinstance(source, pd.Series):
            require_same_index({self._description: pd.DataFrame(index=self.index), description: source})
        if isinstance(source, pd.Series | pd.DataFrame) or type(source) is np.ndarray:
            return source
        return _copy_sequence(source, description)

    def _get_key(self, name: str) -> Any:
        column_name = self.resolve_name(name)
        return self._key_by_name[name if column_name is None else column_name]

    def _read_column(self, key: Any, name: str) -> pd.Series | pd.DataFrame | NDArray[Any]:
        if isinstance(self._data, ExternalFrame):
            self._pairing.add_input(self._description, self._data)
            return self._data[key]
        source: pd.Series | pd.DataFrame = self._data[key]
        if isinstance(self._data, pd.DataFrame):
            if isinstance(source, pd.DataFrame):
                raise ParityError(f"the data has more than one column named {name!r}")
            dtype = source.dtype
            if isinstance(dtype, np.dtype) and dtype.kind in "fiub" and len(source) <= MAX_EAGER_ROWS:
                return np.array(source.values)  # several times as fast as copying the Series
            return snapshot_pandas(source)
        return self._snapshot_column(source, name, f"column {name!r}")

    def _snapshot_column(self, source: Any, name: str, description: str) -> pd.Series | pd.DataFrame | NDArray[Any]:
        """Return a pandas or numpy version of the input `name` that the caller cannot mutate."""
        if isinstance(source, (pd.Series, pd.DataFrame)):
            self._pairing.add_input(name, source)
            if self.index is None:
                self.index = source.index
            return snapshot_pandas(source)  # type: ignore[type-var]
        source = wrap_external_frame(source)
        if isinstance(source, ExternalFrame):
            self._pairing.add_input(name, source)
            return source.copy_to_pandas()
        snapshot = _copy_sequence(source, description)
        self._pairing.add_input(name, snapshot, has_index=False)
        return snapshot


class _RowPairing:
    """The inputs of one model, whose rows are paired by position if their lengths are equal."""

    def __init__(self) -> None:
        self._first_by_length: dict[int, tuple[str, object]] = {}
        self._first_indexed_by_length: dict[int, tuple[str, object]] = {}

    def add_input(self, name: str, source: Any, *, has_index: bool = True) -> None:
        """Raise `ParityError` if the rows of `source` may be in another order than those of an earlier input."""
        length = len(source)
        first_name, first = self._first_by_length.setdefault(length, (name, source))
        if first is not source and length > 1:
            reject_lazy_pairing(first_name, first, name)
            reject_lazy_pairing(name, source, first_name)
        if has_index and not isinstance(source, ExternalFrame):
            first_name, first = self._first_indexed_by_length.setdefault(length, (name, source))
            if first is not source:
                require_same_index({first_name: first, (f"the other {name}" if name == first_name else name): source})


def reject_lazy_pairing(name: str, source: object, other_name: str) -> None:
    """Raise `ParityError` if `source`, whose rows are paired with those of `other_name`, is a lazy frame."""
    if isinstance(source, ExternalFrame) and source.is_lazy:
        raise ParityError(
            f"{name} is a lazy frame, whose row order can differ between executions, so its rows cannot be paired "
            f"with those of {other_name}: collect it first, and take every input from the collected frame"
        )


def _copy_sequence(source: Any, description: str) -> pd.Series | NDArray[Any]:
    if isinstance(source, np.ma.MaskedArray):
        return pd.Series(source, copy=True) if source.ndim == 1 else np.ma.filled(source.astype(float), np.nan)
    if isinstance(source, np.ndarray):
        return np.array(source, ndmin=1, order="K")
    if (column := copy_external_series(source, description)) is not None:
        return column
    try:
        is_nested_sequence = isinstance(source, list | tuple) and source and np.ndim(source[0])
        return np.array(source, float) if is_nested_sequence else snapshot_pandas(pd.Series(source, copy=False))
    except (TypeError, ValueError, OverflowError) as error:
        raise ParityError(f"{description} is not a column of values: {error}") from None
