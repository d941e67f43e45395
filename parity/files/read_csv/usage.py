"""Which columns a model uses, and how."""

from collections.abc import Collection
from dataclasses import dataclass

from parity.data.names import resolve_column_name
from parity.errors import FormulaError
from parity.formula.parser import parse_expression, parse_formula
from parity.formula.syntax import Call, Formula, Member, Name, Node, Subscript, find_names, walk

_LABEL_FUNCTIONS = frozenset({"factor", "as.factor", "ordered", "as.character"})
# The functions whose results are unchanged by an added row of missing values.
_ROW_WISE_FUNCTIONS = _LABEL_FUNCTIONS | {
    *("I", "offset", "c", "cbind", "ifelse", "pmin", "pmax", "relevel", "cut", "scale", "bs", "ns"),
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "plogis", "qlogis", "sin", "cos", "tan"),
    *("abs", "sign", "floor", "ceiling", "trunc", "round"),
}


@dataclass(frozen=True)
class ColumnUsage:
    """The names in a model's formula, weights and subset, as the user spells them.

    Attributes
    ----------
    names : frozenset of str
        Every name that may refer to a column.
    value_names : frozenset of str
        The names that occur other than as the labels of a call such as `factor(x)`.
    is_row_wise : bool
        Whether the fit is unchanged by an added row of missing values.
    """

    names: frozenset[str]
    value_names: frozenset[str]
    is_row_wise: bool

    @property
    def has_dot(self) -> bool:
        """Whether the formula has `.`, which stands for every other column."""
        return "." in self.value_names

    def find_spellings(self, column_names: Collection[str]) -> dict[str, str]:
        """Return the model's spelling of each of `column_names` that it uses, in the order of `column_names`."""
        spellings = {resolve_column_name(name, column_names): name for name in sorted(self.names - {"."})}
        return {name: spellings.get(name, name) for name in column_names if self.has_dot or name in spellings}


def find_column_usage(formula: str, weights: str | None = None, subset: str | None = None) -> ColumnUsage:
    """Parse a model. `weights` and `subset` are each an R expression or the name of a column."""
    trees: list[Formula | Node] = [parse_formula(formula)]
    expressions = [_parse_option(option) for option in (weights, subset) if option]
    trees += expressions
    if weights:  # A column may have a name such as "1/n", which is an expression too.
        trees.append(Name(weights))
    nodes = [node for tree in trees for node in walk(tree)]
    calls = [node for node in nodes if isinstance(node, Call)]
    label_calls = [call for call in calls if call.function in _LABEL_FUNCTIONS]
    label_node_ids = {id(argument) for call in label_calls for _, argument in call.arguments[:1]}
    name_nodes = [node for node in nodes if isinstance(node, Name | Member)]
    is_row_wise = (
        all(call.function in _ROW_WISE_FUNCTIONS for call in calls)
        and not any(isinstance(node, Subscript) for node in nodes)
        and all(map(find_names, expressions))  # An expression such as 1:10 refers to row numbers.
    )
    return ColumnUsage(
        names=frozenset(node.name for node in name_nodes),
        value_names=frozenset(node.name for node in name_nodes if id(node) not in label_node_ids),
        is_row_wise=is_row_wise,
    )


def _parse_option(expression: str) -> Node:
    try:
        return parse_expression(expression)
    except FormulaError:  # It may still be the name of a column.
        return Name(expression)
