"""The errors and tolerances of the elements of one R vector, matrix or array."""

import datetime
import math
from dataclasses import dataclass
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.data.arrays import FloatArray
from parity.references.scripts.values import RKind, RObject
from parity.verify.values.labels import format_label
from parity.verify.values.python_values import LabelledArray
from parity.verify.values.tolerance import NUMERIC_KINDS, ValueTolerance

_SECONDS_PER_UNIT = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
FACTOR_KINDS = (RKind.FACTOR, RKind.ORDERED)
_TEXT_KINDS = (RKind.CHARACTER, *FACTOR_KINDS)
_MAX_TEXT_LENGTH = 80


@dataclass(frozen=True, eq=False)
class ElementErrors:
    """Arrays with the shape of R's value. An error is infinite for another type, other text, or NA against NaN."""

    errors: FloatArray
    tolerances: FloatArray
    is_missing: NDArray[np.bool_]


def compute_element_errors(actual: LabelledArray, expected: RObject, tolerance: ValueTolerance) -> ElementErrors:
    """Compare `actual`, which must be in R's order, with the atomic value `expected`."""
    values, is_na, is_valid = _convert_elements(actual.elements, expected)
    if expected.kind in _TEXT_KINDS:
        is_missing = expected.is_na
        errors = np.where(values == _get_texts(expected), 0, np.inf)
    else:
        is_missing = expected.is_na | np.isnan(expected.elements)
        is_nan = is_missing & ~expected.is_na
        with np.errstate(all="ignore"):
            errors = np.nan_to_num(np.abs(values - expected.elements), nan=np.inf, posinf=np.inf)
        errors[(values == expected.elements) | (is_nan & np.isnan(values))] = 0
        if actual.has_ambiguous_nan:  # R must not need both meanings of NaN in one column
            is_na |= np.isnan(values) & is_valid & ~is_nan.any(axis=0)
    errors[~is_valid | (is_na != expected.is_na)] = np.inf
    errors[is_na & expected.is_na] = 0
    return ElementErrors(errors, tolerance.compute_tolerances(expected.elements, expected.kind), is_missing)


def describe_python_element(element: Any) -> float | str:
    """Return a Python element as a finding holds it: a float, or text that tells NaN from a missing value."""
    if _is_real(element):
        number = _convert_to_float(element)
        return "NaN" if math.isnan(number) else number
    if not pd.api.types.is_scalar(element):
        return f"a {type(element).__name__}"
    return (repr(str(element)) if isinstance(element, str) else str(element))[:_MAX_TEXT_LENGTH]


def describe_r_element(value: RObject, position: tuple[int, ...]) -> float | str:
    """Return one element of an atomic R value as a finding holds it."""
    element = value.elements[position]
    if value.is_na[position]:
        return "NA"
    if value.kind in _TEXT_KINDS:
        return describe_python_element(_get_texts(value)[position])
    if value.kind is RKind.LOGICAL:
        return format_label(bool(element))
    if value.kind in (RKind.DATE, RKind.TIME) and abs(element) < 1e12:
        is_date = value.kind is RKind.DATE
        return str(np.datetime64(int(element), "D") if is_date else np.datetime64(round(element * 1e6), "us"))
    return describe_python_element(element)


def _get_texts(value: RObject) -> NDArray[np.object_]:
    if value.kind is RKind.CHARACTER:
        return value.elements
    level_numbers = np.where(value.is_na, 0, value.elements).astype(np.intp)
    return np.asarray(np.array(["", *value.levels], object)[level_numbers], object)


def _convert_elements(
    elements: NDArray[Any], expected: RObject
) -> tuple[NDArray[Any], NDArray[np.bool_], NDArray[np.bool_]]:
    """Return the elements in R's representation, a mask of the missing ones, and a mask of those of R's type."""
    is_na, is_valid = np.zeros(elements.shape, bool), np.ones(elements.shape, bool)
    dtype = object if expected.kind in _TEXT_KINDS else expected.elements.dtype
    if elements.dtype.kind in "iuf" and expected.kind in NUMERIC_KINDS:
        return elements.astype(dtype), is_na, is_valid
    values = np.zeros(elements.shape, dtype)
    for position, element in np.ndenumerate(elements):
        if _is_missing(element, expected.kind):
            is_na[position] = True
        elif (converted := _convert_element(element, expected)) is None:
            is_valid[position] = False
        else:
            values[position] = converted
    return values, is_na, is_valid


def _is_missing(element: Any, kind: RKind) -> bool:
    if isinstance(element, float | np.floating):  # pandas marks missing text and booleans with NaN
        return kind not in NUMERIC_KINDS and math.isnan(element)
    if isinstance(element, np.datetime64 | np.timedelta64):
        return bool(np.isnat(element))
    return element is None or element is pd.NA or element is pd.NaT or element is np.ma.masked


def _convert_element(element: Any, expected: RObject) -> complex | str | None:
    """Return `element` in the representation of `expected`, or None if it has another type."""
    kind = expected.kind
    if kind in _TEXT_KINDS:
        return str(element) if isinstance(element, str) else None
    if isinstance(element, bool | np.bool_):
        return float(element) if kind is RKind.LOGICAL else None
    if isinstance(element, datetime.date | np.datetime64) and kind in (RKind.DATE, RKind.TIME):
        seconds = pd.Timestamp(element).timestamp()  # pandas takes a time without a zone as UTC
        return seconds / _SECONDS_PER_UNIT["days"] if kind is RKind.DATE else seconds
    if isinstance(element, datetime.timedelta | np.timedelta64) and kind is RKind.DURATION:
        return float(pd.Timedelta(element) / pd.Timedelta(seconds=_SECONDS_PER_UNIT[expected.units]))
    if _is_real(element) and kind in NUMERIC_KINDS:
        return _convert_to_float(element)
    return complex(element) if isinstance(element, Complex) and kind is RKind.COMPLEX else None


def _is_real(element: Any) -> bool:
    return isinstance(element, Real | Decimal) and not isinstance(element, bool | np.timedelta64)


def _convert_to_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
