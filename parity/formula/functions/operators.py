"""R's operators and elementwise functions, with R's rules for NA."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from parity.data.arrays import FloatArray, map_rowwise
from parity.data.collation import sort_collated
from parity.data.vectors import (
    CALENDAR_KINDS,
    MAX_GENERATED_LENGTH,
    Factor,
    RValue,
    Vector,
    convert_to_text,
    get_labels,
    require_column,
    require_flag,
    require_number,
    require_numeric,
)
from parity.errors import FormulaError, ParityError
from parity.formula.functions.conversions import evaluate_as_date
from parity.formula.functions.factors import cross_factors

type ArrayFunction = Callable[..., FloatArray]

_INTEGER_KINDS = ("integer", "logical")
_DATE_RESULT_KINDS: dict[tuple[ArrayFunction, str, str], str] = {
    (np.subtract, "date", "date"): "double",
    (np.subtract, "date", "double"): "date",
    (np.subtract, "date", "integer"): "date",
    (np.add, "date", "double"): "date",
    (np.add, "date", "integer"): "date",
}
_STEP_COUNT_TOLERANCE = 1e-10  # a sequence includes an end point that it misses only by rounding
_MAX_DECIMAL_EXPONENT = 308
_MAX_SIGNIFICANT_DIGITS = 22
_MIN_INTEGRAL_DOUBLE = 2.0**52  # doubles from here up have no fractional part


def _apply_elementwise(function: ArrayFunction, operands: Sequence[Vector], kind: str = "double") -> Vector:
    """Apply `function` to each element. A matrix operand gives the result its shape and column names."""
    matrices = [operand for operand in operands if operand.data.ndim == 2]
    if len({matrix.data.shape for matrix in matrices}) > 1:
        raise ParityError("the matrices differ in shape")
    if matrices:
        if any(len(operand) not in (1, len(matrices[0])) for operand in operands):
            raise FormulaError("recycling a vector over a matrix is not supported")
        function = partial(_broadcast_over_columns, function)
    names = next((matrix.names for matrix in matrices if matrix.names), None)
    return Vector(map_rowwise(function, *(operand.data for operand in operands)), kind, names)


def _broadcast_over_columns(function: ArrayFunction, *arrays: FloatArray) -> FloatArray:
    return function(*(array if array.ndim == 2 else array[:, None] for array in arrays))


def _get_common_kind(operands: Sequence[Vector]) -> str:
    return "integer" if all(operand.kind in _INTEGER_KINDS for operand in operands) else "double"


def apply_math_function(function: ArrayFunction, x: RValue, *, preserves_integers: bool = False) -> Vector:
    """Apply `function` to each element of `x`. The result is double, unless `preserves_integers` and `x` is integer."""
    operands = [require_numeric(x)]
    return _apply_elementwise(function, operands, _get_common_kind(operands) if preserves_integers else "double")


def _apply_arithmetic(function: ArrayFunction, left: RValue, right: RValue) -> Vector:
    """Apply a binary arithmetic operator, with R's rules for the kind of the result."""
    date_result_kind = _DATE_RESULT_KINDS.get((function, left.kind, right.kind))
    operands = [require_numeric(operand, calendar=date_result_kind is not None) for operand in (left, right)]
    if date_result_kind is not None:
        kind = date_result_kind
    elif function in (np.divide, _raise_to_power):
        kind = "double"
    else:
        kind = _get_common_kind(operands)
    if kind == "integer" and function is np.floor_divide:
        function = _divide_integers
    return _apply_elementwise(function, operands, kind)


def _divide_integers(left: FloatArray, right: FloatArray) -> FloatArray:
    """Compute R's integer %/%, where division by zero gives NA."""
    return np.where(right == 0, np.nan, left // right)


def _raise_to_power(base: FloatArray, exponent: FloatArray) -> FloatArray:
    if exponent.size == 1 and exponent.item() == 2:
        return base * base
    return np.float_power(base, exponent)  # the SIMD implementation of np.power can be wrong in the last bit


def _apply_comparison(comparison: np.ufunc, left: RValue, right: RValue) -> Vector:
    """Compare numbers, dates or labels."""
    if isinstance(left, Vector) and isinstance(right, Vector):
        if left.kind != right.kind and left.kind in CALENDAR_KINDS and right.kind in CALENDAR_KINDS:
            raise FormulaError(f"comparing a {left.kind} with a {right.kind} is not supported")
        operands = [left, right]
    elif "date" in (left.kind, right.kind):
        operands = [evaluate_as_date(left), evaluate_as_date(right)]
    else:
        operands = _rank_labels(left, right, needs_order=comparison not in (np.equal, np.not_equal))
    return _apply_elementwise(partial(_apply_predicate, comparison), operands, "logical")


def _rank_labels(left: RValue, right: RValue, *, needs_order: bool) -> list[Vector]:
    """Replace the labels of both operands by their indices in a common order, so that they compare as numbers."""
    if needs_order and "factor" in (left.kind, right.kind):
        raise ParityError("an unordered factor can be compared only with == and !=")
    factors = [operand for operand in (left, right) if isinstance(operand, Factor) and operand.kind != "text"]
    if len({factor.levels if needs_order else frozenset(factor.levels) for factor in factors}) > 1:
        raise ParityError("the two factors have different levels")
    left_text, right_text = convert_to_text(left), convert_to_text(right)
    levels = (
        factors[0].levels
        if needs_order and factors
        else sort_collated(dict.fromkeys(left_text.levels + right_text.levels))
    )
    code_arrays = (text.recode(levels).codes for text in (left_text, right_text))
    return [Vector(np.where(codes < 0, np.nan, codes)) for codes in code_arrays]


def _apply_predicate(predicate: np.ufunc, *operands: FloatArray) -> FloatArray:
    """Return `predicate` as 0 or 1, and NaN where any operand is NaN."""
    is_missing = reduce(np.logical_or, map(np.isnan, operands))
    results: FloatArray = np.where(is_missing, np.nan, predicate(*operands))
    return results


def _compute_and(left: FloatArray, right: FloatArray) -> FloatArray:
    """Compute R's &, where FALSE & NA is FALSE."""
    has_false = (left == 0) | (right == 0)
    return np.where(has_false, 0.0, _apply_predicate(np.logical_and, left, right))


def _compute_or(left: FloatArray, right: FloatArray) -> FloatArray:
    """Compute R's |, where TRUE | NA is TRUE."""
    has_true = (np.abs(left) > 0) | (np.abs(right) > 0)
    return np.where(has_true, 1.0, _apply_predicate(np.logical_or, left, right))


def _apply_logical(function: ArrayFunction, *operands: RValue) -> Vector:
    return _apply_elementwise(function, [require_numeric(operand) for operand in operands], "logical")


def evaluate_xor(x: RValue, y: RValue) -> Vector:
    """Evaluate R's xor()."""
    return _apply_logical(partial(_apply_predicate, np.logical_xor), x, y)


def _evaluate_membership(x: RValue, table: RValue) -> Vector:
    """Evaluate R's %in%, where NA matches NA."""
    if isinstance(x, Vector) and isinstance(table, Vector):
        is_member = np.isin(require_column(x, calendar=True)[:], table.data[:])
    else:
        text = convert_to_text(x)
        distinct_labels = list(dict.fromkeys(get_labels(table)))
        is_member = text.recode(distinct_labels).codes >= 0
    matches_missing = x.is_missing() & table.is_missing().any()
    return Vector((is_member | matches_missing).astype(float), "logical")


def evaluate_colon(left: RValue, right: RValue) -> RValue:
    """Evaluate R's `:`, which is the interaction of two factors or a sequence with step 1 or -1."""
    if isinstance(left, Factor) and isinstance(right, Factor) and "text" not in (left.kind, right.kind):
        return cross_factors([left, right], ":", lexical_order=True)
    start, stop = require_number(left), require_number(right)
    offsets = np.arange(count_sequence_elements(abs(stop - start)), dtype=float)
    elements = start + offsets if stop >= start else start - offsets
    return Vector(elements, "integer" if start.is_integer() else "double")


def count_sequence_elements(step_count: float) -> int:
    """Return the length of a sequence whose end is `step_count` steps from its start."""
    return validate_generated_length(step_count + 1 + _STEP_COUNT_TOLERANCE)


def validate_generated_length(length: float) -> int:
    """Truncate `length` to an integer, and raise if it is negative or exceeds the limit."""
    if not 0 <= length <= MAX_GENERATED_LENGTH:
        raise FormulaError(f"a generated sequence must have between 0 and {MAX_GENERATED_LENGTH:,} elements")
    return int(length)


def evaluate_is_na(x: RValue) -> Vector:
    """Evaluate R's is.na()."""
    is_missing = x.is_missing() if isinstance(x, Factor) else np.isnan(require_column(x, calendar=True)[:])
    return Vector(is_missing.astype(float), "logical")


def evaluate_log(x: RValue, base: RValue | None = None) -> Vector:
    """Evaluate R's log()."""
    if base is None:
        return apply_math_function(np.log, x)
    return _apply_elementwise(_compute_logarithm, [require_numeric(x), require_numeric(base)])


def _compute_logarithm(x: FloatArray, base: FloatArray) -> FloatArray:
    """Compute the logarithm to `base`. Bases 10 and 2 have their own functions, which are exact at powers."""
    return np.where(base == 10, np.log10(x), np.where(base == 2, np.log2(x), np.log(x) / np.log(base)))


def evaluate_round(x: RValue, digits: RValue | None = None) -> Vector:
    """Evaluate R's round()."""
    decimal_places = np.clip(round(require_number(digits, 0)), -_MAX_DECIMAL_EXPONENT, _MAX_DECIMAL_EXPONENT)
    return apply_math_function(partial(_round_to_scale, 10.0**decimal_places), x, preserves_integers=True)


def _round_to_scale(scale: float, x: FloatArray) -> FloatArray:
    """Round to a multiple of 1 / `scale` as ?round specifies: the nearer candidate in doubles, or the even one."""
    magnitude = np.abs(x)
    scaled = magnitude * scale
    scaled_floor = np.floor(scaled)
    lower, upper = scaled_floor / scale, np.ceil(scaled) / scale
    lower_distance, upper_distance = magnitude - lower, upper - magnitude
    is_even_tie = (lower_distance == upper_distance) & (scaled_floor % 2 == 0)
    nearest = np.where((lower_distance < upper_distance) | is_even_tie, lower, upper)
    return np.where(scaled < _MIN_INTEGRAL_DOUBLE, np.copysign(nearest, x), x)


def evaluate_signif(x: RValue, digits: RValue | None = None) -> Vector:
    """Evaluate R's signif()."""
    digit_count = min(max(round(require_number(digits, 6)), 1), _MAX_SIGNIFICANT_DIGITS)
    return apply_math_function(partial(_round_to_significant_digits, digit_count), x, preserves_integers=True)


def _round_to_significant_digits(digit_count: int, x: FloatArray) -> FloatArray:
    decimal_places = digit_count - 1 - np.floor(np.log10(np.abs(x)))
    scale = np.float_power(10, np.abs(decimal_places))
    rounded = np.where(decimal_places >= 0, np.rint(x * scale) / scale, np.rint(x / scale) * scale)
    return np.where(np.isfinite(scale), rounded, x)


def evaluate_parallel_extreme(
    ignoring_na: np.ufunc, propagating_na: np.ufunc, dots: list[RValue], na_rm: RValue | None = None
) -> Vector:
    """Evaluate R's pmin() or pmax(), with the ufunc that `na_rm` selects."""
    operands = [require_numeric(value) for value in dots]
    kind = _get_common_kind(operands)
    result, *remaining = operands
    for operand in remaining:
        result = _apply_elementwise(ignoring_na if require_flag(na_rm) else propagating_na, [result, operand], kind)
    return result


def evaluate_ifelse(test: RValue, yes: RValue, no: RValue) -> RValue:
    """Evaluate R's ifelse(). The result is text if either branch is text."""
    condition = require_numeric(test)
    if any(isinstance(branch, Factor) and branch.kind != "text" for branch in (yes, no)):
        raise FormulaError("a factor as `yes` or `no` is not supported, since R takes its codes: use as.character()")
    if isinstance(yes, Vector) and isinstance(no, Vector):
        if max(len(yes), len(no)) > max(len(condition), 1):
            raise FormulaError("a `test` that is shorter than `yes` or `no` is not supported")
        branches = [Vector(require_column(branch, calendar=True), branch.kind) for branch in (yes, no)]
        kind = "logical" if yes.kind == no.kind == "logical" else _get_common_kind(branches)
        return _apply_elementwise(_select_branch, [condition, *branches], kind)
    yes_text, no_text = convert_to_text(yes), convert_to_text(no)
    levels = sort_collated(dict.fromkeys(yes_text.levels + no_text.levels))
    yes_codes, no_codes = (np.resize(text.recode(levels).codes, len(condition)) for text in (yes_text, no_text))
    condition_values = require_column(condition)[:]
    codes = np.where(np.isnan(condition_values), -1, np.where(condition_values, yes_codes, no_codes))
    return Factor(codes, tuple(levels), "text")


def _select_branch(condition: FloatArray, yes: FloatArray, no: FloatArray) -> FloatArray:
    return np.where(np.isnan(condition), np.nan, np.where(condition, yes, no))


UNARY_OPERATORS: dict[str, Callable[[RValue], RValue]] = {
    "(": lambda x: x,
    "+": partial(apply_math_function, np.positive, preserves_integers=True),
    "-": partial(apply_math_function, np.negative, preserves_integers=True),
    "!": partial(_apply_logical, partial(_apply_predicate, np.logical_not)),
}
BINARY_OPERATORS: dict[str, Callable[[RValue, RValue], RValue]] = {
    "+": partial(_apply_arithmetic, np.add),
    "-": partial(_apply_arithmetic, np.subtract),
    "*": partial(_apply_arithmetic, np.multiply),
    "/": partial(_apply_arithmetic, np.divide),
    "^": partial(_apply_arithmetic, _raise_to_power),
    "%%": partial(_apply_arithmetic, np.mod),
    "%/%": partial(_apply_arithmetic, np.floor_divide),
    "<": partial(_apply_comparison, np.less),
    "<=": partial(_apply_comparison, np.less_equal),
    ">": partial(_apply_comparison, np.greater),
    ">=": partial(_apply_comparison, np.greater_equal),
    "==": partial(_apply_comparison, np.equal),
    "!=": partial(_apply_comparison, np.not_equal),
    "&": partial(_apply_logical, _compute_and),
    "|": partial(_apply_logical, _compute_or),
    "%in%": _evaluate_membership,
    ":": evaluate_colon,
}
