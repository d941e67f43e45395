"""R's summary functions, which reduce a column to a few numbers."""

import math
from collections.abc import Callable

import numpy as np

from parity.data.arrays import FloatArray, IndexArray
from parity.data.vectors import (
    CALENDAR_KINDS,
    RValue,
    Vector,
    make_scalar,
    require_column,
    require_flag,
    require_numeric,
)
from parity.errors import FormulaError, ParityError
from parity.formula.functions.vectors import concatenate_values, count_elements

type Statistic = Callable[[FloatArray], float]

_MAX_EXACT_SUM_LENGTH = 1_000  # math.fsum is too slow for more
_MAX_EXACT_SUM_MAGNITUDE = 1e300  # math.fsum raises on overflow
_PROBABILITY_TOLERANCE = 1e-14


def compute_mean(x: FloatArray) -> float:
    """Compute the mean in two passes, to match the nearest double that R's extended precision gives."""
    length = len(x)
    if 0 < length <= _MAX_EXACT_SUM_LENGTH and np.abs(x).max() < _MAX_EXACT_SUM_MAGNITUDE:
        terms = x.tolist()
        estimate = math.fsum(terms) / length
        return estimate + math.fsum(terms + [-estimate] * length) / length
    estimate = x.sum() / np.float64(length)
    if not np.isfinite(estimate):
        return float(estimate)
    return float(estimate + (x - estimate).sum() / length)


def compute_variance(x: FloatArray) -> float:
    """Compute the variance with divisor n - 1, or NaN for fewer than two values."""
    if len(x) < 2:
        return math.nan
    return float(np.square(x - compute_mean(x)).sum() / (len(x) - 1))


def compute_sd(x: FloatArray) -> float:
    """Compute the standard deviation with divisor n - 1."""
    return math.sqrt(compute_variance(x))


def compute_median(x: FloatArray) -> float:
    """Compute the median, or NaN if `x` is empty."""
    return float(np.median(x)) if len(x) else math.nan


def compute_quantiles(x: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Compute quantiles by R's default definition, type 7."""
    if not len(x) or not len(probabilities):
        return np.full(len(probabilities), np.nan)
    indices, fractions = locate_quantiles(len(x), probabilities)
    return interpolate_quantiles(np.sort(x)[indices], fractions)


def locate_quantiles(length: int, probabilities: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return the 0-based ranks below and above each quantile of `length` values, and the weight of the upper one."""
    ranks = 1 + (length - 1) * probabilities
    return np.array([np.floor(ranks), np.ceil(ranks)], np.int64) - 1, ranks - np.floor(ranks)


def interpolate_quantiles(order_statistics: FloatArray, fractions: FloatArray) -> FloatArray:
    """Compute quantiles from the values at the ranks that `locate_quantiles` returns."""
    lower, upper = order_statistics
    return np.asarray(np.where(lower == upper, lower, (1 - fractions) * lower + fractions * upper))


def evaluate_location(statistic: Statistic, x: RValue, na_rm: RValue | None = None) -> Vector:
    """Evaluate R's mean() or median(). The result for dates or times has the same kind."""
    kind = x.kind if x.kind in CALENDAR_KINDS else "double"
    return make_scalar(statistic(_extract_numbers(x, na_rm, calendar=True)), kind)


def evaluate_dispersion(statistic: Statistic, x: RValue, na_rm: RValue | None = None) -> Vector:
    """Evaluate R's sd() or var() on a single column."""
    column = Vector(require_column(x))
    return make_scalar(statistic(_extract_numbers(column, na_rm)))


def evaluate_extremes(selection: slice, dots: list[RValue], na_rm: RValue | None = None) -> Vector:
    """Evaluate R's min(), max() or range(), as a `selection` from the pair (minimum, maximum)."""
    if any(value.kind in ("text", "ordered") for value in dots):
        raise FormulaError("a minimum or maximum is not supported for text or an ordered factor")
    combined = concatenate_values([require_numeric(value, calendar=True) for value in dots])
    numbers = _extract_numbers(combined, na_rm, calendar=True)
    extremes = np.array([numbers.min(initial=np.inf), numbers.max(initial=-np.inf)])
    return Vector(extremes[selection], _promote_logical(combined.kind))


def evaluate_sum(dots: list[RValue], na_rm: RValue | None = None) -> Vector:
    """Evaluate R's sum()."""
    combined = concatenate_values([require_numeric(value) for value in dots])
    return make_scalar(_extract_numbers(combined, na_rm).sum(), _promote_logical(combined.kind))


def evaluate_length(x: RValue) -> Vector:
    """Evaluate R's length(), which counts every element of a matrix."""
    return make_scalar(count_elements(x), "integer")


def evaluate_quantile(x: RValue, probs: RValue | None = None, na_rm: RValue | None = None) -> Vector:
    """Evaluate R's quantile()."""
    numbers = _extract_numbers(x, na_rm)
    probabilities = np.linspace(0, 1, 5) if probs is None else require_column(probs)[:]
    if np.isnan(numbers).any():
        raise ParityError("`x` has missing values: add na.rm = TRUE")
    is_in_range = (probabilities > -_PROBABILITY_TOLERANCE) & (probabilities < 1 + _PROBABILITY_TOLERANCE)
    if not is_in_range.all():
        raise ParityError(f"`probs` must lie between 0 and 1, but contains {probabilities[~is_in_range][0]:g}")
    return Vector(compute_quantiles(numbers, probabilities.clip(0, 1)))


def _extract_numbers(x: RValue, na_rm: RValue | None, *, calendar: bool = False) -> FloatArray:
    """Return the elements of `x` in one dimension, without the missing values if `na_rm` is TRUE."""
    numbers = require_numeric(x, calendar=calendar).data[:].ravel()
    return numbers[~np.isnan(numbers)] if require_flag(na_rm) else numbers


def _promote_logical(kind: str) -> str:
    return "integer" if kind == "logical" else kind
