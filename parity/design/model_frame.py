"""The model frame: the evaluated variables of a formula, and the rows to fit."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from parity.core.options import DEFAULT_TOL, ROW_OPTIONS
from parity.data.arrays import FloatArray, IndexArray, NumericArray, map_rowwise
from parity.data.columns import ColumnSource
from parity.data.vectors import RValue, Vector
from parity.design.row_selection import (
    RowMask,
    drop_incomplete_rows,
    find_missing_masks,
    has_missing_value,
    make_no_rows_error,
    require_numeric_option,
    resolve_subset,
)
from parity.errors import ParityError, ParityWarning
from parity.formula.evaluation import Evaluator, TransformState
from parity.formula.parser import parse_expression, parse_formula
from parity.formula.syntax import Member, Name, Node, find_names
from parity.formula.terms import Terms, expand_terms

_MAX_ALWAYS_SCANNED_ROWS = 50_000
_ARRAY_KEYS = {name: f"({name})" for name in ROW_OPTIONS}
_LEADING_ROWS = slice(0, 4096)
_NO_ROWS: IndexArray = np.zeros(0, np.intp)


class NaAction(StrEnum):
    """What to do with a row that has a missing value, as R's `na.action`."""

    OMIT = "omit"
    EXCLUDE = "exclude"
    FAIL = "fail"


@dataclass(frozen=True, eq=False)
class ModelOptions:
    """The arguments of `lm` other than the formula and the data."""

    weights: Any = None
    subset: Any = None
    offset: Any = None
    na_action: NaAction = NaAction.OMIT
    contrasts: Mapping[str, Any] | None = None
    tol: float = DEFAULT_TOL


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """The values of `terms.variables` on all rows of the data, and the selection of rows to fit."""

    terms: Terms
    variables: list[RValue]
    weights: NumericArray | None
    offset: NumericArray | None  # the sum of the option and the offset() terms
    row_labels: pd.Index
    rows: IndexArray | None  # the rows to fit; None for all
    subset_rows: IndexArray | None  # the rows that `subset` selects; None for all
    dropped: IndexArray  # the indices, within `subset_rows`, of the rows with a missing value

    @property
    def length(self) -> int:
        """The number of rows of the data, before any selection."""
        return len(self.variables[0])

    @property
    def dropped_rows(self) -> IndexArray:
        """The indices in the data of the rows that were dropped for a missing value."""
        return self.dropped if self.subset_rows is None else self.subset_rows[self.dropped]

    def get_row_labels(self, rows: IndexArray | None) -> pd.Index:
        """Return the labels of `rows`, or of all rows if it is None."""
        return self.row_labels if rows is None else self.row_labels[rows]


@dataclass(frozen=True, eq=False)
class FormulaEvaluation:
    """A model frame, with the inputs and the transform state of the evaluation that produced it."""

    formula: str
    frame: ModelFrame
    transform_state: TransformState
    source: ColumnSource
    options: ModelOptions  # an array is replaced by its key in `source.sources`, such as "(weights)"
    skipped_na_scan: bool


def evaluate_formula(
    formula: str, data: Any, options: ModelOptions, *, skip_na_scan: bool = False
) -> FormulaEvaluation:
    """Evaluate the variables on all rows, then apply the subset, then drop the rows with a missing value.

    With `skip_na_scan`, long data whose leading rows are complete is not scanned, provided that the solver reads
    every value. The solver then raises `ParityError` at a missing value, and the caller must evaluate again.
    """
    source = data if isinstance(data, ColumnSource) else ColumnSource(data)
    evaluator = Evaluator(source)
    terms = expand_source_terms(formula, source)
    select_used_columns(source, terms.referenced_names, (options.weights, options.offset, options.subset))
    warn_of_repeated_response(terms, stacklevel=3)
    variables, columns_by_variable = [], []
    for node in terms.variables:
        evaluator.columns_read = []
        variables.append(evaluator.evaluate(node))
        columns_by_variable.append(evaluator.columns_read)
    evaluator.columns_read = []
    weights = evaluate_option(evaluator, "weights", options.weights)
    offset = evaluate_option(evaluator, "offset", options.offset)
    subset = evaluate_option(evaluator, "subset", options.subset)

    length = len(variables[0])
    values = {node.text: value for node, value in zip(terms.variables, variables, strict=True)}
    if weights is not None:
        values["weights"] = weights
    if offset is not None:
        values["offset"] = offset
    for name, value in values.items():
        if len(value) != length:
            raise ParityError(f"{name} has length {len(value)}, but {terms.variables[0].text} has length {length}")
    evaluator.store_constants(length)
    source.release()

    subset_rows, is_subset_missing = None, None
    if subset is not None:
        subset_rows, is_subset_missing = resolve_subset(subset, length, is_r_code=isinstance(options.subset, str))
    skip_na_scan = skip_na_scan and subset is None and weights is None and _can_skip_na_scan(terms, values, length)
    masks = {} if skip_na_scan else find_missing_masks(values, length)
    if is_subset_missing is not None:
        masks["subset"] = is_subset_missing
    rows, dropped = subset_rows, _NO_ROWS
    if masks:
        rows, dropped = drop_incomplete_rows(masks, subset_rows)
        if options.na_action is NaAction.FAIL and len(dropped):
            row = dropped[0] if subset_rows is None else subset_rows[dropped[0]]
            name = next(name for name, mask in masks.items() if mask[row])
            raise ParityError(f'{name} is missing in row {row + 1}, and na_action is "fail"')
        for node, columns in zip(terms.variables, columns_by_variable, strict=True):
            _warn_of_computed_missing_values(node, masks.get(node.text), columns)
    if not (length if rows is None else len(rows)):
        raise make_no_rows_error(length, subset_rows, masks)

    variables = [drop_unused_levels(node, value, rows) for node, value in zip(terms.variables, variables, strict=True)]
    frame = ModelFrame(
        terms,
        variables,
        weights=None if weights is None else require_numeric_option(weights, "weights"),
        offset=sum_offsets(terms, variables, offset),
        row_labels=source.get_row_labels(length),
        rows=rows,
        subset_rows=subset_rows,
        dropped=dropped,
    )
    array_keys: dict[str, Any] = {name: key for name, key in _ARRAY_KEYS.items() if key in source.sources}
    stored_options = replace(options, **array_keys) if array_keys else options
    return FormulaEvaluation(formula, frame, evaluator.transform_state, source, stored_options, skip_na_scan)


def select_used_columns(source: ColumnSource, name_lists: Iterable[list[str]], arguments: Iterable[Any]) -> None:
    """Restrict a lazy frame to the columns in `name_lists` and those that the `arguments` of row options refer to."""
    if not source.may_be_lazy:
        return
    option_names = [find_names(parse_option(source, argument)) for argument in arguments if isinstance(argument, str)]
    source.select_columns(set().union(*name_lists, *option_names))


def expand_source_terms(formula: str, source: ColumnSource) -> Terms:
    """Expand `formula`. Within `.`, a column has the spelling that the formula uses for it elsewhere."""
    used_names = find_names(parse_formula(formula)) if isinstance(formula, str) and "." in formula else []
    if "." not in used_names:
        return expand_terms(formula, source.names)
    spelling_by_column = {source.resolve_name(name): name for name in sorted(used_names) if name != "."}
    return expand_terms(formula, [spelling_by_column.get(name, name) for name in source.names])


def parse_option(source: ColumnSource, argument: str) -> Node:
    """Parse a row option that is a column name or an R expression."""
    return Name(argument) if argument in source else parse_expression(argument)


def parse_na_action(na_action: str) -> NaAction:
    """Parse the name of an action, with or without R's "na." prefix."""
    try:
        return NaAction(str(na_action).removeprefix("na."))
    except ValueError:
        raise ParityError(f"na_action must be one of {', '.join(NaAction)}, not {na_action!r}") from None


def evaluate_numeric_argument(data: Any, option: str, argument: Any) -> NumericArray:
    """Evaluate `argument`, a column name, an R expression or an array, to the numbers of `option` on `data`."""
    value = evaluate_option(Evaluator(ColumnSource(data)), option, argument)
    assert value is not None
    return require_numeric_option(value, option)


def evaluate_option(evaluator: Evaluator, option: str, argument: Any) -> RValue | None:
    """Evaluate the `argument` of a row option: a column name, an R expression, an array or None."""
    if isinstance(argument, str):
        return evaluator.evaluate(parse_option(evaluator.table, argument))
    return None if argument is None else evaluator.table.add_array_argument(argument, option)


def sum_offsets(terms: Terms, variables: list[RValue], option_value: RValue | None) -> NumericArray | None:
    """Return the sum of the `offset` option and the formula's offset() terms, or None if there are none."""
    if option_value is None and not terms.offsets:
        return None
    values = [option_value, *(variables[index] for index in terms.offsets)]
    offsets = [require_numeric_option(value, "offset") for value in values if value is not None]
    return map_rowwise(_add_arrays, *offsets)


def _add_arrays(first: FloatArray, *others: FloatArray) -> FloatArray:
    return sum(others, first)


def _can_skip_na_scan(terms: Terms, values: dict[str, RValue], length: int) -> bool:
    if length <= _MAX_ALWAYS_SCANNED_ROWS:
        return False
    # The solver does not read a variable that the formula only removes, such as x in `y ~ . - x`.
    read_by_solver = {0, *terms.offsets}.union(*terms.terms)
    if len(read_by_solver) < len(terms.variables):
        return False
    return not any(has_missing_value(value, _LEADING_ROWS) for value in values.values())


def _warn_of_computed_missing_values(node: Node, mask: RowMask | None, columns: list[RValue]) -> None:
    if mask is None or isinstance(node, Name | Member):
        return
    rows = np.flatnonzero(mask)
    for column in columns:
        if len(column) == len(mask):
            rows = rows[~column.is_missing(rows)]
        elif column.is_missing().any():  # as in diff(x), whose rows are not those of the column
            return
    if len(rows):
        warn_of_computed_missing_rows(node.text, len(rows), f"row {rows[0] + 1}", stacklevel=4)


def warn_of_repeated_response(terms: Terms, *, stacklevel: int) -> None:
    """Warn if the formula has its response on both sides. `stacklevel` counts from the caller."""
    if terms.repeats_response:
        message = "the response is on the right-hand side too, and is dropped there"
        warnings.warn(message, ParityWarning, stacklevel=stacklevel + 1)


def warn_of_computed_missing_rows(name: str, row_count: int, first_row: str, *, stacklevel: int) -> None:
    """Warn that the variable `name` is missing where its columns are not. `stacklevel` counts from the caller."""
    message = f"{name} is NaN or NA in {row_count} row(s) whose data is complete, first in {first_row}"
    warnings.warn(message, ParityWarning, stacklevel=stacklevel + 1)


def drop_unused_levels(node: Node, value: RValue, rows: IndexArray | None) -> RValue:
    """Return `value` without the levels that do not occur in `rows`."""
    if isinstance(value, Vector):
        return value
    used_levels = value.find_used_levels(slice(None) if rows is None else rows)
    if used_levels == value.levels:
        return value
    if value.contrast is not None:
        message = f"{node.text} has unused levels, so its contrasts are dropped, as in R"
        warnings.warn(message, ParityWarning, stacklevel=4)
    return replace(value.recode(used_levels), contrast=None)
