"""R's functions whose value in one row depends on the other rows, or on their order."""

from enum import StrEnum, auto

import numpy as np

from parity.data.arrays import FloatArray
from parity.data.vectors import Factor, RValue, Vector, get_labels, require_flag, require_number, require_numeric
from parity.errors import FormulaError, ParityError
from parity.formula.functions.factors import convert_codes_to_numbers

_DEFAULT_HEAD_LENGTH = 6


class _TiesMethod(StrEnum):
    AVERAGE = auto()
    FIRST = auto()
    LAST = auto()
    MAX = auto()
    MIN = auto()


def evaluate_head(x: RValue, n: RValue | None = None) -> RValue:
    """Evaluate R's head(): the first `n` rows, or all but the last -`n`."""
    return x.take(slice(_count_kept_rows(x, n)))


def evaluate_tail(x: RValue, n: RValue | None = None) -> RValue:
    """Evaluate R's tail(): the last `n` rows, or all but the first -`n`."""
    return x.take(slice(len(x) - _count_kept_rows(x, n), len(x)))


def _count_kept_rows(x: RValue, n: RValue | None) -> int:
    count = _require_integer(n, "n", _DEFAULT_HEAD_LENGTH)
    return min(count, len(x)) if count >= 0 else max(len(x) + count, 0)


def _require_integer(argument: RValue | None, name: str, default: int) -> int:
    number = float(require_number(argument, default))
    if not number.is_integer() or (argument is not None and argument.kind == "logical"):
        raise FormulaError(f"`{name}` is supported only as a whole number")
    return int(number)


def evaluate_diff(x: RValue, lag: RValue | None = None, differences: RValue | None = None) -> Vector:
    """Evaluate R's diff(). Dates give days. Times are refused, because R chooses their unit from the values."""
    vector = require_numeric(x, calendar=x.kind == "date")
    lag_rows, order = _require_integer(lag, "lag", 1), _require_integer(differences, "differences", 1)
    if min(lag_rows, order) < 1:
        raise ParityError(f"`lag` and `differences` must be at least 1, not {lag_rows} and {order}")
    kind = _get_sum_kind(vector)
    if lag_rows * order >= len(vector):
        return Vector(np.zeros(0), kind)
    values = vector.data[:]
    for _ in range(order):
        values = values[lag_rows:] - values[:-lag_rows]
    return Vector(values, kind, vector.names)


def evaluate_cumsum(x: RValue) -> Vector:
    """Evaluate R's cumsum(), which accumulates in extended precision. Every sum from the first NA on is NA."""
    vector = require_numeric(x)
    sums = np.cumsum(vector.data[:].ravel("F"), dtype=np.longdouble)
    return Vector(sums.astype(float), _get_sum_kind(vector))


def _get_sum_kind(vector: Vector) -> str:
    return "integer" if vector.kind in ("integer", "logical") else "double"


def evaluate_rank(x: RValue, na_last: RValue | None = None, ties_method: RValue | None = None) -> Vector:
    """Evaluate R's rank(). `na_last` ranks NA last (TRUE) or first (FALSE), removes it (NA) or keeps it ("keep")."""
    method = _parse_ties_method(ties_method)
    kind = "double" if method is _TiesMethod.AVERAGE else "integer"
    values = convert_codes_to_numbers(x.codes) if isinstance(x, Factor) else x.data[:].ravel("F")
    is_missing = np.isnan(values)
    observed_ranks = _compute_ranks(values[~is_missing], method)
    if na_last is not None and len(na_last) == 1 and na_last.is_missing().all():
        return Vector(observed_ranks, kind)
    ranks = np.full(len(values), np.nan)
    ranks[~is_missing] = observed_ranks
    if isinstance(na_last, Factor):
        if get_labels(na_last) != ["keep"]:
            raise FormulaError('`na.last` is supported only as TRUE, FALSE, NA or "keep"')
        return Vector(ranks, kind)
    missing_ranks = np.arange(1, is_missing.sum() + 1)
    if require_flag(na_last, True):
        missing_ranks += len(observed_ranks)
    else:
        ranks += len(missing_ranks)
    ranks[is_missing] = missing_ranks
    return Vector(ranks, kind)


def _parse_ties_method(argument: RValue | None) -> _TiesMethod:
    """Return the method that `argument` names or abbreviates."""
    if argument is None:
        return _TiesMethod.AVERAGE
    labels = get_labels(argument)
    candidates = [method for method in _TiesMethod if len(labels) == 1 and method.startswith(labels[0])]
    if len(candidates) != 1:
        raise FormulaError(f"`ties.method` is supported only as one of {', '.join(_TiesMethod)}")
    return candidates[0]


def _compute_ranks(values: FloatArray, method: _TiesMethod) -> FloatArray:
    """Return the 1-based ranks of `values`, which has no NaN. scipy.stats lacks "last", and is slow to import."""
    if method is _TiesMethod.LAST:
        return _compute_ranks(values[::-1], _TiesMethod.FIRST)[::-1]
    order = np.argsort(values, kind="stable")
    ranks = np.empty(len(values))
    if method is _TiesMethod.FIRST:
        ranks[order] = np.arange(1, len(values) + 1)
        return ranks
    sorted_values = values[order]
    min_ranks = sorted_values.searchsorted(sorted_values, "left") + 1
    max_ranks = sorted_values.searchsorted(sorted_values, "right")
    if method is _TiesMethod.AVERAGE:
        ranks[order] = (min_ranks + max_ranks) / 2
    else:
        ranks[order] = min_ranks if method is _TiesMethod.MIN else max_ranks
    return ranks
