"""Which expressions can be evaluated by partition. A function that is not listed here never receives a column."""

from dataclasses import dataclass, field
from enum import Enum, auto

from parity.data.columns import ColumnSource
from parity.errors import FormulaError
from parity.formula.evaluation import Evaluator
from parity.formula.functions.registry import FUNCTIONS, bind_arguments
from parity.formula.syntax import Call, Chain, MatrixSubscript, Member, Name, Node, Subscript, Unary


class Strategy(Enum):
    """What a function of a column needs from the other partitions."""

    ROWWISE = auto()  # nothing
    LEVELS = auto()  # the distinct values
    SUMMARY = auto()  # a statistic, which is its value
    SCALE = auto()
    POLYNOMIAL = auto()
    SPLINE = auto()
    CUT = auto()
    REFUSED = auto()  # the order of the rows, or the whole column at once


_FUNCTIONS_BY_STRATEGY = {
    Strategy.ROWWISE: (
        "I offset log log2 log10 log1p exp expm1 sqrt qlogis plogis round signif abs sign floor ceiling trunc "
        "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh ifelse pmin pmax is.na xor cbind relevel "
        "as.numeric as.double as.integer as.logical as.character as.vector as.Date"
    ),
    Strategy.LEVELS: "factor ordered droplevels interaction C as.factor as.ordered",
    Strategy.SUMMARY: "mean median sd var min max range sum length quantile",
    Strategy.SCALE: "scale",
    Strategy.POLYNOMIAL: "poly polym",
    Strategy.SPLINE: "ns bs",
    Strategy.CUT: "cut",
    Strategy.REFUSED: (
        "c matrix seq seq_along rep head tail diff cumsum rank resid residuals fitted fitted.values "
        "contr.treatment contr.sum contr.helmert contr.poly contr.SAS"
    ),
}
STRATEGY_BY_FUNCTION = {name: strategy for strategy, names in _FUNCTIONS_BY_STRATEGY.items() for name in names.split()}
_ROWWISE_OPERATORS = frozenset(
    ["+", "-", "*", "/", "^", "%%", "%/%", "<", "<=", ">", ">=", "==", "!=", "&", "|", ":", "%in%"]
)
# These parameters, and `...`, have one element for each row. Any other is an option.
_DATA_PARAMETERS = frozenset({"x", "y", "p", "q", "object", "test", "yes", "no"})


@dataclass(frozen=True)
class Step:
    """An expression of which some `operands` are `columns`: they have one value for each row.

    It can be evaluated after the statistics of all steps of an earlier `stage`, and its own, are known.
    """

    node: Node
    strategy: Strategy
    operands: list[Node]
    columns: list[Node]
    stage: int


@dataclass
class StepCollector:
    """The steps of some expressions over the columns of `source`, each after the steps of its operands."""

    source: ColumnSource
    steps: dict[str, Step] = field(default_factory=dict)

    def add_variable(self, node: Node) -> None:
        """Add the steps of `node`, which must have one value for each row."""
        if not self._visit(node)[0]:
            raise make_refusal(node, "it does not compute each row's value from that row's columns")

    def _visit(self, node: Node) -> tuple[bool, int]:
        """Return whether `node` has one value for each row, and the stage from which its value is known."""
        if isinstance(node, Name | Member):
            if node.name not in self.source:
                Evaluator(self.source).evaluate(node)  # raises unless the name is a constant such as pi
            return node.name in self.source, 0
        if isinstance(node, Call) and FUNCTIONS[node.function].reads_fit:
            raise make_refusal(node, "it reads the rows of another fit")
        strategy, operands, options = _split_arguments(node)
        visits = [self._visit(child) for child in (*operands, *options)]
        stage = max((child_stage for _, child_stage in visits), default=0)
        is_column = [has_rows for has_rows, _ in visits]
        if not any(is_column):
            return False, stage
        if strategy is Strategy.REFUSED:
            raise make_refusal(node, "it depends on the order of the rows, or needs a whole column at once")
        if any(is_column[len(operands) :]):
            option = options[is_column[len(operands) :].index(True)]
            raise make_refusal(node, f"it needs the whole of {option.text} at once")
        columns = [operand for operand, has_rows in zip(operands, is_column, strict=False) if has_rows]
        self.steps[node.text] = Step(node, strategy, operands, columns, stage)
        return strategy is not Strategy.SUMMARY, stage + (strategy is not Strategy.ROWWISE)


def make_refusal(node: Node, reason: str) -> FormulaError:
    """Return the error for an expression that cannot be evaluated by partition."""
    return FormulaError(f"{node.text} is not supported for a Dask frame, because {reason}: compute it as a column")


def _split_arguments(node: Node) -> tuple[Strategy, list[Node], list[Node]]:
    """Return the strategy of `node`, the arguments that may be columns, and those that must not."""
    match node:
        case Unary():
            return Strategy.ROWWISE, [node.operand], []
        case Chain():
            is_rowwise = all(operator in _ROWWISE_OPERATORS for operator, _ in node.rest)
            operands = [node.first, *(operand for operator, operand in node.rest if operator != "%in%")]
            tables = [operand for operator, operand in node.rest if operator == "%in%"]
            return Strategy.ROWWISE if is_rowwise else Strategy.REFUSED, operands, tables
        case Subscript():  # a lookup in a table, as in c(10, 20)[k]
            return Strategy.ROWWISE, [node.index], [node.vector]
        case MatrixSubscript():
            options = [option for option in (node.rows, node.columns, node.drop) if option]
            return Strategy.REFUSED if node.rows else Strategy.ROWWISE, [node.matrix], options
        case Call():
            binding = bind_arguments(node)
            data_parameters = _DATA_PARAMETERS | {"base"} if node.function == "log" else _DATA_PARAMETERS
            operands = [argument for name, argument in binding.named.items() if name in data_parameters]
            operands += [argument for _, argument in binding.dots]
            options = [argument for name, argument in binding.named.items() if name not in data_parameters]
            return STRATEGY_BY_FUNCTION.get(node.function, Strategy.REFUSED), operands, options
    return Strategy.REFUSED, [], []
