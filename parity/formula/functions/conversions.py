"""R's as.* conversions."""

import re
from collections.abc import Callable
from datetime import date

import numpy as np

from parity.data.arrays import FloatArray, map_rowwise
from parity.data.vectors import (
    CALENDAR_KINDS,
    Factor,
    RValue,
    StatefulTransform,
    Vector,
    convert_to_text,
    require_column,
    require_numeric,
)
from parity.errors import FormulaError
from parity.formula.functions.factors import convert_codes_to_numbers, evaluate_as_factor

_NUMBER_PATTERN = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)\s*", re.IGNORECASE | re.ASCII)
_LOGICAL_BY_LABEL = {
    **dict.fromkeys(("T", "TRUE", "True", "true"), 1.0),
    **dict.fromkeys(("F", "FALSE", "False", "false"), 0.0),
}
_EPOCH = date(1970, 1, 1)
_SECONDS_PER_DAY = 86_400


def evaluate_as_numeric(fit_state: StatefulTransform, x: RValue) -> Vector:
    """Evaluate R's as.numeric(): text is parsed, and a factor gives its 1-based codes."""
    if isinstance(x, Vector):
        return Vector(require_column(x, calendar=True))
    if x.kind == "text":
        return _parse_labels(x, _parse_number, "double")
    return Vector(convert_codes_to_numbers(evaluate_as_factor(fit_state, x).codes))


def evaluate_as_integer(fit_state: StatefulTransform, x: RValue) -> Vector:
    """Evaluate R's as.integer(), which truncates towards zero."""
    return Vector(map_rowwise(np.trunc, evaluate_as_numeric(fit_state, x).data), "integer")


def evaluate_as_logical(x: RValue) -> Vector:
    """Evaluate R's as.logical(). A label that does not spell TRUE or FALSE gives NA."""
    if isinstance(x, Factor):
        return _parse_labels(x, _parse_logical, "logical")
    return Vector(map_rowwise(_test_nonzero, require_column(x)), "logical")


def evaluate_as_vector(x: RValue) -> RValue:
    """Evaluate R's as.vector(): a factor becomes text, and a date or time becomes a number."""
    if isinstance(x, Factor):
        return convert_to_text(x)
    return Vector(require_column(x, calendar=True), "double" if x.kind in CALENDAR_KINDS else x.kind)


def evaluate_as_date(x: RValue) -> Vector:
    """Evaluate R's as.Date(), giving days since 1970."""
    if isinstance(x, Factor):
        return _parse_labels(x, _parse_date, "date")
    if x.kind == "time":
        return Vector(x.data[:] // _SECONDS_PER_DAY, "date")
    return Vector(require_numeric(x, calendar=x.kind == "date").data, "date")


def _parse_labels(factor: Factor, parse: Callable[[str], float], kind: str) -> Vector:
    """Parse each level once, and look up the result for each row."""
    value_by_code = np.array([*map(parse, factor.levels), np.nan])  # the code of NA, -1, selects the last element
    return Vector(value_by_code[factor.codes], kind)


def _parse_number(label: str) -> float:
    return float(label) if _NUMBER_PATTERN.fullmatch(label) else np.nan


def _parse_logical(label: str) -> float:
    return _LOGICAL_BY_LABEL.get(label, np.nan)


def _parse_date(label: str) -> float:
    """Return the days since 1970 of a date written as year-month-day or year/month/day."""
    try:
        year, month, day = map(int, re.split("[-/]", label))
        return (date(year, month, day) - _EPOCH).days
    except ValueError, OverflowError:
        raise FormulaError(f"only dates written as 2024-12-31 are supported, not {label!r}") from None


def _test_nonzero(x: FloatArray) -> FloatArray:
    """Return 1 where `x` is nonzero and 0 where it is zero, preserving NaN."""
    return np.abs(np.sign(x))
