"""Frames and series of libraries other than pandas, read through narwhals and Arrow.

`parity.core.frames` has the same type rules for the data that R receives. They are written twice on purpose, so that
a fault in one is a difference from R.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import narwhals as nw
lazy import pyarrow as pa

from parity.errors import ParityError

type Column = pd.Series | NDArray[Any]

_NATIVE_TYPES = (pd.DataFrame, np.ndarray, dict, pd.Series, Mapping)
_NANOSECONDS_PER_DAY = 86_400 * 10**9


class ExternalFrame:
    """A narwhals frame whose columns are copied on access. A lazy frame is executed at most once.

    Attributes
    ----------
    names : list of str
        The column names.
    is_lazy : bool
        Whether the frame is a query, whose row order can differ between executions.
    """

    def __init__(self, frame: Any) -> None:
        self.is_lazy = hasattr(frame, "collect")
        self.names: list[str] = frame.collect_schema().names()
        self._query = frame if self.is_lazy else None
        self._frame: Any = None if self.is_lazy else frame

    def __len__(self) -> int:
        self.collect_columns(self.names)
        return len(self._frame)

    def __getitem__(self, name: str) -> Column:
        self.collect_columns(self.names)
        return _copy_series(self._frame.get_column(name), f"column {name!r}")

    def collect_columns(self, names: Iterable[str]) -> None:
        """Execute the query for the columns `names`, unless it has been executed. No other column can then be read."""
        if self._query is None:
            return
        requested_names = set(names)
        # By index, because polars reads a name such as "*" or "^a$" as a pattern. One column gives the row count.
        indices = [index for index, name in enumerate(self.names) if name in requested_names] or [0]
        with _translate_library_errors("the lazy frame"):
            is_complete = len(indices) >= len(self.names)
            self._frame = (self._query if is_complete else self._query.select(nw.nth(*indices))).collect()
        self._query = None

    def select_columns(self, names: list[str]) -> Self:
        """Restrict the frame to the columns `names`, in that order, and return it."""
        self.collect_columns(names)
        self.names = names
        return self

    def copy_to_pandas(self) -> pd.DataFrame:
        """Return a copy of all columns."""
        return pd.DataFrame({name: self[name] for name in self.names}, copy=False)


def wrap_external_frame(data: Any) -> Any:
    """Return an `ExternalFrame` if `data` is a frame of a library other than pandas, and `data` itself otherwise.

    An Arrow stream is consumed. `ParityError` is raised for a Dask collection.
    """
    if isinstance(data, ExternalFrame) or not _is_external(data):
        return data
    with _translate_library_errors(f"the {type(data).__name__}"):
        frame = nw.from_native(data, pass_through=True, allow_series=True)
        if isinstance(frame, nw.DataFrame | nw.LazyFrame):
            return ExternalFrame(frame)
        if hasattr(data, "__arrow_c_stream__") and not isinstance(frame, nw.Series):
            return ExternalFrame(nw.from_native(pa.table(data)))
    return data


def is_dask_frame(data: object) -> bool:
    """Return whether `data` is a Dask DataFrame, without importing Dask."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def copy_external_series(source: Any, description: str) -> Column | None:
    """Return a copy of a series of a library other than pandas, or None if `source` is not one."""
    if not _is_external(source):
        return None
    native = pa.chunked_array([source]) if isinstance(source, pa.Array) else source
    series = nw.from_native(native, pass_through=True, allow_series=True)
    return _copy_series(series, description) if isinstance(series, nw.Series) else None


def _is_external(value: object) -> bool:
    if isinstance(value, _NATIVE_TYPES):
        return False
    package = type(value).__module__.partition(".")[0]
    if package in ("dask", "dask_expr"):
        raise ParityError(
            f"a Dask {type(value).__name__} is not supported here: call .compute() on it first. Only `lm`, and the "
            "fit that it returns for one, take a Dask DataFrame"
        )
    return package not in ("builtins", "numpy", "pandas", "parity")


@contextmanager
def _translate_library_errors(description: str) -> Iterator[None]:
    try:
        yield
    except ParityError, MemoryError:
        raise
    except Exception as error:  # the libraries' exceptions have no common base class
        raise ParityError(f"{description} cannot be read: {error}") from None


def _copy_series(series: Any, description: str) -> Column:
    with _translate_library_errors(description):
        dtype = series.dtype
        if dtype.is_nested() or dtype in (nw.Binary, nw.Time):
            raise ParityError(f"{description} holds values that are not numbers, text or dates: its type is {dtype}")
        if series.implementation.is_polars():
            if dtype == nw.Object:
                return pd.Series(series.to_list(), dtype=object)
            if dtype == nw.Enum:  # its Arrow form is marked as ordered, which would select polynomial contrasts
                return _copy_arrow_array(series.to_arrow(), description).cat.as_unordered()  # type: ignore[union-attr]
            if dtype == nw.Categorical:  # its categories are shared between columns, and have no meaningful order
                series = series.cast(nw.String)
            elif dtype in (nw.Int128, nw.UInt128):  # Arrow has no 128-bit integers
                return np.array(series.to_list(), float)
        native = series.to_native()
        return _copy_arrow_array(native if series.implementation.is_pyarrow() else series.to_arrow(), description)


def _copy_arrow_array(array: Any, description: str) -> Column:
    """Copy an Arrow array, whose buffers can be those of a numpy array that the caller modifies later."""
    arrow_type = array.type
    if pa.types.is_decimal(arrow_type):  # Arrow's direct cast is not correctly rounded
        array = array.cast(pa.large_string()).cast(pa.float64())
    if pa.types.is_floating(array.type) or pa.types.is_integer(array.type):
        return np.array(array.to_numpy(zero_copy_only=False))
    if pa.types.is_date(arrow_type):
        return np.array(array.to_numpy(zero_copy_only=False), "datetime64[D]")
    if pa.types.is_interval(arrow_type):
        return _convert_intervals(array.to_pylist(), description)
    column: pd.Series = array.to_pandas()
    return column.copy()


def _convert_intervals(intervals: list[Any], description: str) -> NDArray[np.timedelta64]:
    """Convert SQL intervals to durations with their resolution of one microsecond."""
    if any(interval is not None and interval.months for interval in intervals):
        raise ParityError(f"{description} has an interval of months, which has no fixed length: convert it to days")
    microseconds = [
        None if interval is None else (interval.days * _NANOSECONDS_PER_DAY + interval.nanoseconds) // 1000
        for interval in intervals
    ]
    return np.array(microseconds, "timedelta64[us]")
