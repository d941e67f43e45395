"""Input validation for the closed forms, which accept finite numbers in one dimension."""

import datetime
import math
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parity.data.alignment import require_same_index
from parity.data.arrays import FloatArray
from parity.errors import ParityError

_MISSING_VALUE_STRINGS = frozenset({"nan", "none", "<na>", "nat", "--"})  # "--" is numpy's masked value
_POLARS_128_BIT_TYPES = ("Int128", "UInt128")  # polars cannot convert these to numpy
_TEMPORAL_TYPES = (datetime.date, datetime.time, datetime.timedelta)


def validate_vector(values: ArrayLike, name: str, *, min_rows: int = 1, check_finite: bool = True) -> FloatArray:
    """Convert `values` to a one-dimensional array of finite doubles.

    Parameters
    ----------
    values : array_like
        The input to convert.
    name : str
        The name of the input in error messages.
    min_rows : int, default 1
        The minimum number of rows.
    check_finite : bool, default True
        If false, an invalid row is returned as NaN or infinity, for a caller whose sums will detect it.

    Returns
    -------
    numpy.ndarray
        The converted values, which may share memory with `values`.
    """
    array = values if type(values) is np.ndarray else _convert_to_array(values, name)
    if array.ndim == 0:
        raise ParityError(f"{name} must be a list, an array or a Series, not {type(values).__name__}")
    if array.ndim > 1:
        raise ParityError(f"{name} must have one dimension, but its shape is {array.shape}: pass a single column")
    if len(array) < min_rows:
        raise ParityError(f"too few rows: {name} has {len(array)}, and the minimum is {min_rows}")
    if array.dtype.kind not in "biuf":
        if array.dtype.kind in "mM" or isinstance(next(iter(array), None), _TEMPORAL_TYPES):
            raise ParityError(
                f"{name} holds dates or durations: convert them to numbers, such as days since a start date"
            )
        # Convert again as objects, because numpy turns every element of [1, "2"] into text.
        array = np.array([_convert_to_float(element) for element in np.asarray(values, dtype=object)])
    array = array.astype(np.float64, copy=False)
    if isinstance(values, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    if check_finite:
        is_finite = np.isfinite(array)
        if not is_finite.all():
            raise _make_invalid_row_error(values, name, int(is_finite.argmin()))
    return array


def validate_pair(
    x: ArrayLike, y: ArrayLike, *, min_rows: int = 1, check_finite: bool = True
) -> tuple[FloatArray, FloatArray]:
    """Convert `x` and `y` with `validate_vector`, and check that their lengths and pandas indexes are equal."""
    x_values = validate_vector(x, "x", min_rows=min_rows, check_finite=check_finite)
    y_values = validate_vector(y, "y", min_rows=min_rows, check_finite=check_finite)
    if len(x_values) != len(y_values):
        raise ParityError(f"x and y have unequal lengths: x has {len(x_values)} rows and y has {len(y_values)}")
    if x_values is not x and y_values is not y:  # an array has no index
        require_same_index({"x": x, "y": y})
    return x_values, y_values


def find_invalid_row_error(x: ArrayLike, y: ArrayLike) -> ParityError | None:
    """Return the error that names a row of `x` or `y` that is not a finite number, or None if there is none."""
    try:
        validate_pair(x, y)
    except ParityError as error:
        return error
    return None


def validate_number(value: object, name: str) -> float:
    """Convert `value` to one finite double. `name` identifies it in the error message."""
    number = _convert_to_float(value)
    if not math.isfinite(number):
        raise ParityError(f"{name} must be a finite number, not {value!r}")
    return number


def _convert_to_array(values: ArrayLike, name: str) -> NDArray[Any]:
    if _is_categorical(values):
        raise ParityError(f"{name} is categorical: convert it to numbers, or use lm for a factor")
    if type(getattr(values, "dtype", None)).__name__ in _POLARS_128_BIT_TYPES:
        values = list(cast("Iterable[int]", values))
    try:
        return np.asarray(values)
    except ValueError:
        raise ParityError(f"{name} must have one dimension, but it holds sequences of unequal length") from None


def _is_categorical(values: object) -> bool:
    """Return whether `values` is a pandas, polars or Arrow column of categories, which numpy would decode silently."""
    dtype = getattr(values, "dtype", None)
    arrow_type = getattr(dtype, "pyarrow_dtype", None) if dtype is not None else getattr(values, "type", None)
    return hasattr(dtype, "categories") or hasattr(arrow_type, "index_type")


def _convert_to_float(value: object) -> float:
    """Convert a real number to a float, and anything else to NaN. Text is never parsed."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    try:
        return float(value) if isinstance(value, (float, int, Real, Decimal, np.bool_)) else math.nan
    except OverflowError:
        return math.inf


def _make_invalid_row_error(values: ArrayLike, name: str, row_index: int) -> ParityError:
    """Build the error that says why `values[row_index]` is not a finite number."""
    element = np.ma.asarray(values, dtype=object)[row_index]
    location = f"at position {row_index}"
    row_labels = getattr(values, "index", None)  # a method on a list or a tuple
    if row_labels is not None and not callable(row_labels) and str(row_labels[row_index]) != str(row_index):
        location += f" (row label {row_labels[row_index]})"
    if isinstance(element, (str, bytes)):
        return ParityError(f"{name} has text {location}, {element[:40]!r}: convert it to numbers first")
    if math.isinf(_convert_to_float(element)):
        return ParityError(f"{name} has an infinite value {location}: drop or correct that row")
    if str(element).lower() in _MISSING_VALUE_STRINGS:
        return ParityError(f"{name} has a missing value (NaN) {location}: drop incomplete rows first")
    return ParityError(f"{name} has a value that is not a real number {location}: {element!r}")
