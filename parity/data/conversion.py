"""The conversion of a Python column to an R vector or factor."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.data.arrays import FloatArray, IndexArray, map_rowwise
from parity.data.number_format import format_exact_number
from parity.data.vectors import RType, RValue, Vector, convert_to_factor, make_factor
from parity.errors import ParityError

DOUBLE_DTYPE = np.dtype(float)
_R_TYPE_BY_DTYPE_KIND = {"f": RType.DOUBLE, "i": RType.INTEGER, "u": RType.INTEGER, "b": RType.LOGICAL}
_R_DIGITS = 15
_DAY = np.timedelta64(1, "D")
_SECOND = np.timedelta64(1, "s")
_EPOCH = np.datetime64(0, "s")


def convert_to_r_value(source: Any, description: str) -> RValue:
    """Convert a column or a numeric matrix to an R value.

    Parameters
    ----------
    source : numpy.ndarray, pandas.Series or pandas.DataFrame
        The values.
    description : str
        How error messages refer to `source`, such as "column 'x'".

    Raises
    ------
    ParityError
        If the values have mixed types, or a type that R does not have.
    """
    if source.ndim == 2 and not source.shape[1]:
        raise ParityError(f"{description} has no columns")
    if isinstance(source, pd.DataFrame):
        return _convert_frame(source, description)
    dtype = source.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in _R_TYPE_BY_DTYPE_KIND and source.ndim <= 2:
        array = source if isinstance(source, np.ndarray) else source.values
        data = array if dtype == DOUBLE_DTYPE else map_rowwise(_cast_to_float64, array)
        return Vector(data, _R_TYPE_BY_DTYPE_KIND[dtype.kind])
    if source.ndim != 1:
        raise ParityError(f"{description} must be a column, or a matrix of numbers")
    if isinstance(dtype, np.dtype) and dtype in ("datetime64[D]", "timedelta64[D]"):
        days = source.astype("timedelta64[D]") / _DAY
        return Vector(days, RType.DATE if dtype.kind == "M" else RType.DOUBLE)
    return _convert_series(source if isinstance(source, pd.Series) else pd.Series(source), description)


def has_long_categories(source: Any) -> bool:
    """Return whether `source` is a categorical of numbers that R's 15 significant digits cannot label."""
    if not isinstance(source, pd.Series) or isinstance(source.dtype, np.dtype):
        return False
    dtype = _decode_dictionary(source).dtype
    return isinstance(dtype, pd.CategoricalDtype) and _needs_exact_labels(dtype.categories)


def convert_to_exact_factor(source: Any, description: str) -> RValue:
    """Convert new rows of a column for which `has_long_categories` was true, so that numbers get the same labels."""
    if source.ndim != 1:
        return convert_to_r_value(source, description)
    series = _decode_dictionary(pd.Series(source))
    values = series.cat.categories if isinstance(series.dtype, pd.CategoricalDtype) else series
    if values.dtype.kind not in "iuf":
        return convert_to_r_value(source, description)
    codes, numbers = pd.factorize(series)
    return make_factor(codes, [format_exact_number(number) for number in numbers.tolist()])


def _needs_exact_labels(categories: pd.Index) -> bool:
    if categories.dtype.kind in "iu":
        return any(len(str(abs(number)).rstrip("0")) > _R_DIGITS for number in categories.tolist())
    if categories.dtype.kind == "f":
        return len({f"{number:.{_R_DIGITS}g}" for number in categories.tolist()}) < len(categories)
    return False


def _decode_dictionary(series: pd.Series) -> pd.Series:
    """Convert an Arrow dictionary to a categorical, and return any other `series` unchanged."""
    if isinstance(series.dtype, pd.ArrowDtype) and str(series.dtype).startswith("dictionary"):
        categorical: pd.Series = series.array.__arrow_array__().to_pandas()
        return categorical
    return series


def _cast_to_float64(array: NDArray[Any]) -> FloatArray:
    return np.asarray(array, float)


def _convert_frame(frame: pd.DataFrame, description: str) -> Vector:
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in _R_TYPE_BY_DTYPE_KIND:
            raise ParityError(f"{description} must hold only numbers, but its column {name!r} has the dtype {dtype}")
    has_only_numpy_dtypes = all(isinstance(dtype, np.dtype) for dtype in frame.dtypes.values)
    # Without a copy, the matrix of one Arrow column would be a view of the caller's buffer.
    matrix = frame.to_numpy(float) if has_only_numpy_dtypes else frame.to_numpy(float, copy=True, na_value=np.nan)
    return Vector(matrix, names=tuple(map(str, frame.columns)))


def _convert_series(series: pd.Series, description: str) -> RValue:
    series = _decode_dictionary(series)
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        labels = _format_categories(dtype.categories, description)
        return make_factor(series.array.codes, labels, RType.ORDERED if dtype.ordered else RType.FACTOR)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("date"):
        since_epoch = series.astype("datetime64[s]").to_numpy().astype("timedelta64[s]")
        return Vector(since_epoch / _DAY, RType.DATE)
    if dtype.kind in _R_TYPE_BY_DTYPE_KIND:
        return Vector(series.to_numpy(float, na_value=np.nan), _R_TYPE_BY_DTYPE_KIND[dtype.kind])
    if dtype.kind == "M":
        timestamps = pd.DatetimeIndex(series)
        utc_timestamps = timestamps.tz_convert(None) if timestamps.tz else timestamps
        return Vector((utc_timestamps.values - _EPOCH) / _SECOND, RType.TIME)
    if dtype.kind == "m":
        return Vector(pd.TimedeltaIndex(series).values / _SECOND, RType.DURATION)
    try:
        codes, unique_values = pd.factorize(series.values)  # type: ignore[arg-type]
    except TypeError, NotImplementedError:
        raise ParityError(f"{description} holds values that are not numbers, text or dates") from None
    if isinstance(dtype, pd.StringDtype):
        return make_factor(codes, np.asarray(unique_values).tolist(), RType.TEXT)
    return _convert_objects(unique_values.tolist(), codes, description)


def _convert_objects(unique_values: list[Any], codes: IndexArray, description: str) -> RValue:
    """Convert a factorized object column. The code -1 selects the missing value appended to each lookup table."""

    def are_all_instances(*types: type) -> bool:
        return all(isinstance(value, types) for value in unique_values)

    def make_vector(kind: RType) -> Vector:
        lookup = np.array([*map(_convert_to_float, unique_values), np.nan])
        return Vector(lookup[codes], kind)

    if are_all_instances(bool, np.bool_):
        return make_vector(RType.LOGICAL)
    if are_all_instances(Real, Decimal):
        return make_vector(RType.INTEGER if are_all_instances(int, np.integer) else RType.DOUBLE)
    if are_all_instances(str):
        return make_factor(codes, [str(label) for label in unique_values], RType.TEXT)
    if are_all_instances(datetime.datetime):
        timestamps = pd.to_datetime(pd.Series([*unique_values, None]), utc=True)
        return convert_to_r_value(timestamps, description).take(codes)
    if are_all_instances(datetime.date):
        dates = np.array([*unique_values, None], "datetime64[D]")
        return convert_to_r_value(dates, description).take(codes)
    invalid_code = next((code for code, value in enumerate(unique_values) if not isinstance(value, Real)), 0)
    row_number = int(np.argmax(codes == invalid_code)) + 1
    raise ParityError(
        f"{description} is not all numbers, all text or all dates: "
        f"row {row_number} holds {unique_values[invalid_code]!r}"
    )


def _convert_to_float(number: Any) -> float:
    """Convert `number` to a float, which is infinite on overflow."""
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def _format_categories(categories: pd.Index, description: str) -> list[str]:
    """Format numeric and boolean categories as R does, unless that loses digits, and all others with `str`."""
    if _needs_exact_labels(categories):
        return [format_exact_number(number) for number in categories.tolist()]
    if categories.dtype.kind not in _R_TYPE_BY_DTYPE_KIND:
        return [str(category) for category in categories.tolist()]
    factor = convert_to_factor(convert_to_r_value(categories.to_series(), description))
    return [factor.levels[code] for code in factor.codes]
