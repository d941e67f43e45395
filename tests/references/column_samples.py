"""A column of every supported type, with the edge cases of each."""

import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

_DATES = [datetime.date(2024, 2, 29), None, datetime.date(1969, 12, 31)]
_TIMESTAMPS = pd.to_datetime(["2024-03-31 03:30:00.123456789", None, "1960-01-01 00:00:00.5"])
_DURATIONS = pd.to_timedelta([1_500_000_001, None, -86_400 * 10**9])
_LABELS = ["b", None, "B", "a b", "_z", "10", "9", "", "NA", "a", "b"]


def _make_arrow_array(values, arrow_type=None):
    return pd.arrays.ArrowExtensionArray(pa.array(values, arrow_type))


def _make_objects(*values):
    return pd.Series(values, dtype=object)


FRAME_COLUMNS = {
    **{dtype: np.array([3, 0, 127], dtype) for dtype in ("int8", "int32", "int64", "uint8", "uint64")},
    **{dtype: np.array([0.1, np.nan, -np.inf, -0.0], dtype) for dtype in ("float16", "float32", "float64")},
    **{dtype: pd.array([3, None, 0], dtype) for dtype in ("Int8", "UInt32", "Int64", "int64[pyarrow]")},
    **{dtype: pd.array([0.1, None], dtype) for dtype in ("Float32", "Float64", "float[pyarrow]", "double[pyarrow]")},
    **{dtype: pd.array([True, None, False], dtype) for dtype in ("boolean", "bool[pyarrow]")},
    **{dtype: pd.array(_LABELS, dtype) for dtype in ("str", "string[python]", "large_string[pyarrow]", "object")},
    **{f"time {unit}": _TIMESTAMPS.as_unit(unit) for unit in ("s", "ms", "us", "ns")},
    **{f"duration {unit}": _DURATIONS.as_unit(unit) for unit in ("s", "ms", "us", "ns")},
    "bool": [True, False],
    "negative nan": [-np.nan, 1.0],
    "sparse": pd.arrays.SparseArray([0, 2, 0]),
    "largest R integers": [2**31 - 1, 1 - 2**31],
    "integer equal to R's NA": [-(2**31), 0],
    "integers above 2^53": np.array([2**64 - 1, 2**53 + 1], "uint64"),
    "non-ASCII text": ["é", "z", "E", "雪", "ß", "e", None, "Ж"],
    "missing text": pd.array([None, None], "str"),
    "time with zone": _TIMESTAMPS.tz_localize("Europe/Paris"),
    "arrow time with zone": _make_arrow_array([1_700_000_000_123, None], pa.timestamp("ms", "Asia/Tokyo")),
    "arrow duration": _make_arrow_array([1500, None], pa.duration("ms")),
    "arrow date32": _make_arrow_array(_DATES, pa.date32()),
    "arrow date64": _make_arrow_array(_DATES, pa.date64()),
    "arrow decimal": _make_arrow_array([Decimal("0.10"), None]),
    "arrow dictionary": _make_arrow_array(["z", None, "a"], pa.dictionary(pa.int8(), pa.string(), ordered=True)),
    "arrow dictionary of numbers": _make_arrow_array(pa.array([100000, None, 2]).dictionary_encode()),
    "object booleans": _make_objects(True, np.nan, np.False_),
    "object integers": _make_objects(1, None, np.int8(-2)),
    "object integers and booleans": _make_objects(2, True, pd.NA),
    "object huge integers": _make_objects(10**30, 10**400, -(10**400)),
    "object numbers": _make_objects(1, 0.5, Decimal("0.1"), Fraction(1, 3), None),
    "object missing": _make_objects(None, np.nan),
    "object dates": _make_objects(*_DATES, datetime.date(9999, 12, 31)),
    "object times": _make_objects(datetime.datetime(2020, 1, 1, 1, 2, 3, 4), pd.NaT, pd.Timestamp(0, tz="Asia/Tokyo")),
    "period categories": pd.Categorical(pd.period_range("2020-01", periods=2, freq="M")),
    "text categories": pd.Categorical(["b", None, "a"], ["unused", "b", "a"]),
    "ordered categories": pd.Categorical(["low", "high"], ["low", "high"], ordered=True),
    "integer categories": pd.Categorical([100000, None, -9], [100000, -9, 3], ordered=True),
    "nullable integer categories": pd.Categorical(pd.array([100000, None, 2], "Int64")),
    "huge integer categories": pd.Categorical([100000, 2**31, 10**15]),
    "float categories": pd.Categorical([1e5, 123456.0, 1e-4, 0.00012, 1 / 3, -0.0, np.inf, -2.5e-300, None]),
    "float32 categories": pd.Categorical(np.float32([0.1, 2])),
    "boolean categories": pd.Categorical([True, None, False], [True, False]),
    "mixed categories": pd.Categorical.from_codes([0, 1, 2], pd.Index([1, "1", 2.0], object)),
    "date categories": pd.Categorical(_DATES),
    "time categories": pd.Categorical(_TIMESTAMPS),
    "interval categories": pd.cut([1, 5, 9], [0, 4, 8]),
    "no categories": pd.Categorical([np.nan, np.nan]),
}

TABLES = {
    **{name: pd.DataFrame({"v": column}) for name, column in FRAME_COLUMNS.items()},
    "mapping of list": {"v": [1, None, 2]},
    "mapping of scalar": {"v": 3},
    "mapping of days": {"v": np.array(_DATES, "datetime64[D]")},
    "mapping of day counts": {"v": np.array([2, "NaT"], "timedelta64[D]")},
    "mapping of hours": {"v": np.array(["2020-01-01T05"], "datetime64[h]")},
    "mapping of unicode array": {"v": np.array(["b", "A"])},
    "mapping of masked array": {"v": np.ma.array([1, 2], mask=[True, False])},
    "mapping of matrix": {"v": np.array([[1, 2], [3, 4], [5, 6]])},
    "mapping of rows": {"v": [[1, 2], [3, 4]]},
    "mapping of frame": {"v": pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": [True, False]})},
    "structured array": np.array([(1, 0.5), (2, 1.5)], [("u", int), ("v", float)]),
    "polars numbers": pl.DataFrame({"u": [1, 2], "v": [1, None]}),
    "polars text": pl.DataFrame({"v": ["b", None, "A"]}),
    "polars dates": pl.DataFrame({"v": _DATES}),
    "polars enum": pl.DataFrame({"v": pl.Series(["a", None, "z"], dtype=pl.Enum(["z", "unused", "a"]))}),
}
"""Each table has the column `v`, and a format-1 hash."""

_CATEGORIES_BEYOND_15_DIGITS = {
    "close float categories": [0.3, 0.1 + 0.2, 1.0, 1e22, -0.0, -np.inf, 1e-7],
    "long integer categories": [10**15 + 1, 10**15 + 2, 100_000, 2**53 + 1, 2**53, -(2**63)],
    "long unsigned categories": np.array([2**64 - 1, 2**64 - 2], "uint64"),
    "one long integer category": [10**15 + 1, 5],
}
_ARROW_COLUMNS = {
    "integers": pa.array([1, None, 2**62]),
    "floats": pa.array([0.1, None, np.nan], pa.float32()),
    "booleans": pa.array([True, None, False]),
    "text": pa.array(_LABELS),
    "dates": pa.array(_DATES),
    "times": pa.array([1_700_000_000_123, None], pa.timestamp("ms", "Asia/Tokyo")),
    "durations": pa.array([1500, None], pa.duration("ms")),
    "decimals": pa.array([Decimal("0.10"), None, Decimal("123456789012345678.91")]),
    "nulls": pa.nulls(2),
}
UNHASHED_TABLES = {
    **{name: pd.DataFrame({"v": pd.Categorical(values)}) for name, values in _CATEGORIES_BEYOND_15_DIGITS.items()},
    **{f"arrow table of {name}": pa.table({"v": array}) for name, array in _ARROW_COLUMNS.items()},
    **{f"lazy polars {name}": pl.from_arrow(pa.table({"v": array})).lazy() for name, array in _ARROW_COLUMNS.items()},
    "arrow table of date64": pa.table({"v": pa.array(_DATES, pa.date64())}),
    "arrow table of string views": pa.table({"v": pa.array(_LABELS, pa.string_view())}),
    "arrow table of intervals": pa.table({"v": pa.array([(0, 2, 5000), None], pa.month_day_nano_interval())}),
    "arrow table of long categories": pa.table({"v": pa.array([2**53 + 1, None, 2**53]).dictionary_encode()}),
    "arrow table of two dictionaries": pa.table(
        {"v": pa.chunked_array([pa.array(labels).dictionary_encode() for labels in (["z", None], ["a", "z"])])}
    ),
    "polars categorical": pl.DataFrame({"v": pl.Series(["z", None, "a"], dtype=pl.Categorical)}),
    "polars 128-bit integers": pl.DataFrame({"v": pl.Series([2**100, None, -1], dtype=pl.Int128)}),
    "mapping of polars dates": {"v": pl.Series(_DATES)},
    "mapping of arrow array": {"v": pa.array([1, None])},
    "mapping of polars frame": {"v": pl.DataFrame({"a": [1, None], "b": [0.5, 2.0]})},
}
"""Tables that format 1 has no hash for, or whose categories it merged."""
