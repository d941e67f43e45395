"""The evaluation of an expression on a table, for fitting and, with stored transform state, for prediction."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from parity.data.columns import ColumnSource
from parity.data.vectors import (
    Factor,
    RType,
    RValue,
    Vector,
    convert_to_factor,
    convert_to_text,
    make_scalar,
    make_text,
)
from parity.errors import FormulaError, ParityError
from parity.formula.functions.operators import BINARY_OPERATORS, UNARY_OPERATORS
from parity.formula.functions.registry import CONSTANTS, FUNCTIONS, bind_arguments
from parity.formula.functions.vectors import apply_matrix_subscript, apply_subscript
from parity.formula.syntax import Call, Chain, Literal, MatrixSubscript, Member, Name, Node, Subscript, Unary

# The key is (expression text, slot). A slot is "result", "constant", "column", "order_dependent", or the index of a
# stateful step.
type TransformState = dict[tuple[str, object], Any]

_MAX_LISTED_COLUMNS = 12
_DATA_PARAMETERS = ("x", "object")  # any other named argument of a stateful transform is a parameter


class Evaluator:
    """An interpreter of formula expressions.

    Parameters
    ----------
    table : ColumnSource
        The columns to which names refer.
    transform_state : dict, optional
        The state stored during fitting. If it is passed, the evaluator is in prediction mode.

    Attributes
    ----------
    columns_read : list of RValue
        The columns that expressions have read. The caller may reset it between expressions.
    """

    def __init__(self, table: ColumnSource, transform_state: TransformState | None = None) -> None:
        self.table = table
        self.transform_state: TransformState = {} if transform_state is None else transform_state
        self.columns_read: list[RValue] = []
        self._is_predicting = transform_state is not None
        self._table_alias: str | None = None
        self._is_in_parameter = False

    def evaluate(self, node: Node) -> RValue:
        """Return the value of the expression `node`."""
        match node:
            case Name():
                return self._resolve_name(self.table, node.name, node.text)
            case Member():
                return self._resolve_name(self._resolve_table(node.table), node.name, node.text)
            case Literal(str(label)):
                return make_text(label)
            case Literal(float(number)):
                return make_scalar(number, node.kind)
            case Unary():
                return _call_with_error_context(node, UNARY_OPERATORS[node.operator], self.evaluate(node.operand))
            case Chain() if node.rest[0][0] == ":":
                return self._evaluate_order_dependent(node, partial(self._evaluate_colon, node))
            case Chain():
                return self._evaluate_chain(node)
            case Subscript():
                return self._evaluate_order_dependent(node, partial(self._evaluate_subscript, node))
            case MatrixSubscript(rows=None):
                return self._evaluate_matrix_subscript(node)
            case MatrixSubscript():
                return self._evaluate_order_dependent(node, lambda: (self._evaluate_matrix_subscript(node), False))
            case Call() if FUNCTIONS[node.function].is_summary:
                return self._get_or_compute_state(node.text, "result", partial(self._evaluate_summary, node))
            case Call() if FUNCTIONS[node.function].is_order_dependent:
                return self._evaluate_order_dependent(node, lambda: (self._evaluate_call(node), False))
            case Call():
                return self._evaluate_call(node)
        raise FormulaError("NULL is not supported as a value")

    def store_constants(self, row_count: int) -> None:
        """Store the data entries whose length is not `row_count`, such as a degree or knots, for prediction."""
        for name, value in self.table.values.items():
            if len(value) != row_count and (Name(name).text, "column") in self.transform_state:
                self.transform_state[Name(name).text, "constant"] = value

    def _get_or_compute_state[State](self, expression_text: str, slot: object, compute: Callable[[], State]) -> State:
        key = (expression_text, slot)
        if key not in self.transform_state:
            self.transform_state[key] = compute()
        state: State = self.transform_state[key]
        return state

    def _isolate_state[Result](self, compute: Callable[[], Result]) -> tuple[Result, TransformState]:
        """Return the result of `compute` and the state that it needs, without storing that state."""
        outer_state, self.transform_state = self.transform_state, {}
        try:
            return compute(), self.transform_state
        finally:
            self.transform_state = outer_state

    def _evaluate_summary(self, call: Call) -> RValue:
        """Evaluate a summary. Prediction reuses its result, and so needs no state of its arguments."""
        if self._is_predicting:  # an `offset` for the new rows may have a summary that the fit did not have
            return self._evaluate_call(call)
        return self._isolate_state(partial(self._evaluate_call, call))[0]

    def _evaluate_parameter(self, node: Node) -> RValue:
        """Evaluate an argument such as knots or levels, whose elements do not correspond to rows."""
        was_in_parameter, self._is_in_parameter = self._is_in_parameter, True
        try:
            return self.evaluate(node)
        finally:
            self._is_in_parameter = was_in_parameter

    def _evaluate_order_dependent(self, node: Node, compute: Callable[[], tuple[RValue, bool]]) -> RValue:
        """Evaluate `node`, which combines or selects rows, and store what prediction needs.

        A scalar or a parameter keeps its training value. Any other result that comes from the data has no value for
        new rows, unless it is row-wise after all. `compute` returns the value and whether it is row-wise.
        """
        if self._is_predicting:
            if (node.text, "order_dependent") in self.transform_state:
                raise FormulaError(
                    f"prediction is not supported for {node.text}, whose values depend on the other fitted rows or "
                    "their order: compute it as a column of both the data and the new rows"
                )
            return self._get_or_compute_state(node.text, "result", lambda: compute()[0])
        read_count = len(self.columns_read)
        (value, is_rowwise), inner_state = self._isolate_state(compute)
        if self._is_in_parameter or (len(value) == 1 and not is_rowwise):
            self.transform_state[node.text, "result"] = deepcopy(value)  # a view would keep the whole column alive
        elif is_rowwise or len(self.columns_read) == read_count:
            self.transform_state.update(inner_state)
        else:
            self.transform_state[node.text, "order_dependent"] = True
        return value

    def _evaluate_chain(self, node: Chain) -> RValue:
        value = self.evaluate(node.first)
        for operator, operand in node.rest:
            right = self._evaluate_parameter(operand) if operator == "%in%" else self.evaluate(operand)
            value = _call_with_error_context(node, BINARY_OPERATORS[operator], value, right)
        return value

    def _evaluate_colon(self, node: Chain) -> tuple[RValue, bool]:
        """Return the value of `node`, and whether it is row-wise: crossed factors are, and `1:length(x)` is not."""
        value = self._evaluate_chain(node)
        return value, isinstance(value, Factor)

    def _evaluate_subscript(self, node: Subscript) -> tuple[RValue, bool]:
        """Return the value of `node`, and whether it is row-wise: a lookup in a table, as in `c(10, 20)[k]`."""
        vector = self.evaluate(node.vector)
        read_count = len(self.columns_read)
        index = self.evaluate(node.index)
        value = _call_with_error_context(node, apply_subscript, vector, index)
        has_column_index = any(len(column) == len(index) for column in self.columns_read[read_count:])
        return value, has_column_index and len(vector) < len(value) == len(index)

    def _evaluate_matrix_subscript(self, node: MatrixSubscript) -> RValue:
        matrix = self.evaluate(node.matrix)
        rows = self.evaluate(node.rows) if node.rows else None
        columns, drop = (self._evaluate_parameter(part) if part else None for part in (node.columns, node.drop))
        fit_state = partial(self._get_or_compute_state, node.text, 0)
        return _call_with_error_context(node, partial(apply_matrix_subscript, fit_state, matrix, rows, columns, drop))

    def _evaluate_call(self, call: Call) -> RValue:
        function = FUNCTIONS[call.function]
        binding = bind_arguments(call)
        if function.reads_fit:
            values = _call_with_error_context(call, partial(function.implementation, self.table, **binding.named))
            self.columns_read.append(values)
            return values
        slot_counter = count()
        is_stateful = "fit_state" in function.is_required_by_parameter
        arguments: dict[str, Any] = {
            name: self._evaluate_parameter(node)
            if is_stateful and name not in _DATA_PARAMETERS
            else self.evaluate(node)
            for name, node in binding.named.items()
        }
        # A function receives each of these only if it declares a parameter of that name.
        injectable_arguments = {
            "dots": [self.evaluate(node) for _, node in binding.dots],
            "dot_names": [keyword or (node.name if isinstance(node, Name) else "") for keyword, node in binding.dots],
            "fit_state": lambda compute: self._get_or_compute_state(call.text, next(slot_counter), compute),
        }
        arguments |= {
            name: value for name, value in injectable_arguments.items() if name in function.is_required_by_parameter
        }
        return _call_with_error_context(call, partial(function.implementation, **arguments))

    def _resolve_table(self, name: str) -> ColumnSource:
        """Resolve `d` in `d$x` to a nested table if there is one, and to the data itself otherwise."""
        if name in self.table:
            entry = self.table.get_object(name)
            if isinstance(entry, np.ndarray) and not entry.dtype.names:
                raise ParityError(f"the array {name!r} has no column names: select by number, or pass a DataFrame")
            return self.table.get_nested_source(name)
        if self._table_alias not in (None, name) and not self._is_predicting:
            raise FormulaError(f"to use two tables, pass them as {{{self._table_alias!r}: ..., {name!r}: ...}}")
        self._table_alias = name
        return self.table

    def _resolve_name(self, table: ColumnSource, name: str, expression_text: str) -> RValue:
        """Resolve `name` to a stored constant, a built-in constant that no column shadows, or a column."""
        if (expression_text, "constant") in self.transform_state:
            constant: RValue = self.transform_state[expression_text, "constant"]
            return constant
        if name in table:
            return self._read_column(table, name, expression_text)
        was_training_column = (expression_text, "column") in self.transform_state
        if name in CONSTANTS and not was_training_column:
            return self._get_or_compute_state(expression_text, "constant", lambda: make_scalar(*CONSTANTS[name]))
        raise _make_unknown_column_error(name, table.names)

    def _read_column(self, table: ColumnSource, name: str, expression_text: str) -> RValue:
        column = table[name]
        own_levels = column.levels if isinstance(column, Factor) and column.kind != RType.TEXT else ()
        kind, levels = self.transform_state.setdefault((expression_text, "column"), (column.kind, own_levels))
        if self._is_predicting:
            column = _coerce_to_training_type(name, column, kind, levels)
        self.columns_read.append(column)
        return column


def _coerce_to_training_type(name: str, column: RValue, kind: str, levels: tuple[str, ...]) -> RValue:
    """Convert a column of new rows to the type `kind` and the `levels` that it had during fitting."""
    if kind in (RType.FACTOR, RType.ORDERED):
        factor = convert_to_factor(column)
        training_levels = set(levels)
        new_levels = [level for level in factor.levels if level not in training_levels]
        return replace(factor.recode([*levels, *new_levels]), kind=kind)
    if kind == RType.TEXT and (isinstance(column, Factor) or column.is_missing().all()):
        return convert_to_text(column)
    if column.kind == kind or {column.kind, kind} == {RType.INTEGER, RType.DOUBLE}:
        if column.kind != kind == RType.INTEGER and isinstance(column, Vector) and (column.data[:] % 1 > 0).any():
            return column  # fractional values remain doubles
        return replace(column, kind=kind)
    if column.is_missing().all():
        return Vector(np.full(len(column), np.nan), kind)
    raise ParityError(f"column {name!r} was fitted as {kind}, but the new rows give it as {column.kind}")


def _call_with_error_context(node: Node, function: Callable[..., RValue], *operands: RValue) -> RValue:
    """Call `function`, and prefix the message of any `ParityError` with the source of `node`."""
    try:
        return function(*operands)
    except ParityError as error:
        raise type(error)(f"in {node.text}: {error}") from None


def _make_unknown_column_error(name: str, column_names: list[str]) -> ParityError:
    name_by_lowercase = {column_name.lower(): column_name for column_name in column_names}
    if close_matches := get_close_matches(name.lower(), name_by_lowercase, 1):
        return ParityError(f"there is no column {name!r}; did you mean {name_by_lowercase[close_matches[0]]!r}?")
    name_list = ", ".join(map(repr, column_names[:_MAX_LISTED_COLUMNS]))
    if len(column_names) > _MAX_LISTED_COLUMNS:
        name_list += ", ..."
    return ParityError(f"there is no column {name!r}; the data has {name_list or 'none'}")
