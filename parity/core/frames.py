"""The conversion of another library's frame or series to pandas, for a `Case` and for the data that R receives.

`parity.data.frames` has the same type rules for `lm`. They are written twice on purpose, so that a fault in one is a
difference from R. A column without an R type is kept, and is an error only where a model uses it.
"""

import datetime
from collections.abc import Callable, Mapping
from typing import Any

lazy import narwhals as nw
lazy import pandas as pd
lazy import pyarrow as pa

from parity.errors import ParityError


def convert_to_pandas(value: Any, select_names: Callable[[list[str]], list[str]] | None = None) -> Any:
    """Convert a frame or a series that narwhals or Arrow can read to pandas, and return any other `value` unchanged.

    Parameters
    ----------
    value : object
        A lazy frame is executed once, and an Arrow stream is consumed.
    select_names : callable, optional
        Given the column names of a lazy frame, returns those to collect. The default is all.

    Raises
    ------
    ParityError
        If `value` is a Dask collection, or if its library cannot read it.
    """
    packages = {base.__module__.partition(".")[0] for base in type(value).__mro__}
    if packages & {"dask", "dask_expr"}:
        raise ParityError(f"a Dask {type(value).__name__} is not supported: call .compute() on it first")
    if packages == {"builtins"} or packages & {"pandas", "numpy"} or isinstance(value, Mapping):
        return value
    try:
        return _convert_native(value, select_names)
    except MemoryError:
        raise
    except Exception as error:  # the libraries' exceptions have no common base class
        raise ParityError(f"the {type(value).__name__} cannot be read: {error}") from None


def _convert_native(value: Any, select_names: Callable[[list[str]], list[str]] | None) -> Any:
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return _convert_arrow_array(value)
    frame = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        return _convert_series(frame)
    if isinstance(frame, nw.LazyFrame):
        names = frame.collect_schema().names()
        if select_names is not None and (selected_names := select_names(names)):
            frame = frame.select(nw.nth(*map(names.index, selected_names)))
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        if not hasattr(value, "__arrow_c_stream__"):
            return value
        frame = nw.from_native(pa.table(value))
    return pd.DataFrame({name: _convert_series(frame.get_column(name)) for name in frame.columns})


def _convert_series(series: Any) -> Any:
    if series.implementation.is_pyarrow():
        return _convert_arrow_array(series.to_native())
    if series.implementation.is_polars():
        dtype = series.dtype
        if dtype == nw.Enum:
            return pd.Series(pd.Categorical(series.to_list(), list(dtype.categories)))
        if dtype == nw.Categorical:
            return pd.Series(series.to_list(), dtype="str")
        if dtype in (nw.Int128, nw.UInt128):
            return pd.Series([None if number is None else float(number) for number in series.to_list()], dtype=float)
        if dtype == nw.Object or dtype.is_nested():
            return pd.Series(series.to_list(), dtype=object)
    return _convert_arrow_array(series.to_arrow())


def _convert_arrow_array(array: Any) -> Any:
    if pa.types.is_date(array.type):
        return pd.Series(pd.arrays.ArrowExtensionArray(array.cast(pa.date32(), safe=False)))
    if pa.types.is_decimal(array.type):
        return pd.Series([None if number is None else float(number) for number in array.to_pylist()], dtype=float)
    if pa.types.is_interval(array.type):
        intervals = array.to_pylist()
        if not any(interval.months for interval in filter(None, intervals)):
            durations = [
                interval and datetime.timedelta(interval.days, microseconds=interval.nanoseconds // 1000)
                for interval in intervals
            ]
            return pd.Series(durations, dtype="timedelta64[us]")
    if pa.types.is_nested(array.type):
        return pd.Series(pd.arrays.ArrowExtensionArray(array))
    if pa.types.is_boolean(array.type) and array.null_count:
        return array.to_pandas().astype("boolean")
    return array.to_pandas()
