"""The syntax tree of an R expression. The `text` of each node is its source as R deparses it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from parity.formula.deparse import deparse_name

_UNSPACED_OPERATORS = frozenset({"/", "^", ":", "%%", "%/%"})


@dataclass(frozen=True)
class Literal:
    """A constant, whose `kind` is an `RType`: double, integer, logical, text or null."""

    value: float | str | None
    kind: str
    text: str


@dataclass(frozen=True)
class Name:
    """An identifier."""

    name: str

    @cached_property
    def text(self) -> str:
        """The deparsed source."""
        return deparse_name(self.name)


@dataclass(frozen=True)
class Unary:
    """A prefix operator ("+", "-" or "!"), or a pair of parentheses, whose `operator` is "("."""

    operator: str
    operand: Node

    @cached_property
    def text(self) -> str:
        """The deparsed source."""
        return self.operator + self.operand.text + (")" if self.operator == "(" else "")


@dataclass(frozen=True)
class Chain:
    """Binary operators of equal precedence, applied from left to right.

    `rest` holds (operator, operand) pairs. The flat representation keeps the tree of a long sum shallow.
    """

    first: Node
    rest: tuple[tuple[str, Node], ...]

    @cached_property
    def text(self) -> str:
        """The deparsed source."""
        fragments = [self.first.text]
        for operator, operand in self.rest:
            fragments += [operator if operator in _UNSPACED_OPERATORS else f" {operator} ", operand.text]
        return "".join(fragments)


@dataclass(frozen=True)
class Call:
    """A function call. `arguments` holds (keyword, value) pairs; a positional argument has the keyword None."""

    function: str
    arguments: tuple[tuple[str | None, Node], ...]
    package: str | None = None

    @cached_property
    def text(self) -> str:
        """The deparsed source."""
        prefix = f"{self.package}::" if self.package else ""
        argument_list = ", ".join(
            f"{deparse_name(keyword)} = {node.text}" if keyword else node.text for keyword, node in self.arguments
        )
        return f"{prefix}{self.function}({argument_list})"


@dataclass(frozen=True)
class Member:
    """A column of a named table: `d$x`, `d[["x"]]` or `d[, "x"]`."""

    table: str
    name: str
    text: str


@dataclass(frozen=True)
class Subscript:
    """An indexing expression, `vector[index]`."""

    vector: Node
    index: Node

    @cached_property
    def text(self) -> str:
        """The deparsed source."""
        return f"{self.vector.text}[{self.index.text}]"


@dataclass(frozen=True)
class MatrixSubscript:
    """An indexing expression, `matrix[rows, columns, drop = drop]`. An omitted part is None."""

    matrix: Node
    rows: Node | None
    columns: Node | None
    drop: Node | None = None

    @cached_property
    def text(self) -> str:
        """The deparsed source."""
        parts = [index.text if index else "" for index in (self.rows, self.columns)]
        if self.drop:
            parts.append(f"drop = {self.drop.text}")
        return f"{self.matrix.text}[{', '.join(parts)}]"


type Node = Literal | Name | Unary | Chain | Call | Member | Subscript | MatrixSubscript


@dataclass(frozen=True)
class Formula:
    """A two-sided formula, `response ~ predictors`."""

    response: Node
    predictors: Node

    @cached_property
    def text(self) -> str:
        """The deparsed source."""
        return f"{self.response.text} ~ {self.predictors.text}"


def walk(node: Node | Formula) -> Iterator[Node]:
    """Yield every expression node under `node` in pre-order."""
    children: list[Node] = []
    match node:
        case Formula():
            children = [node.response, node.predictors]
        case Unary():
            children = [node.operand]
        case Chain():
            children = [node.first, *(operand for _, operand in node.rest)]
        case Call():
            children = [argument for _, argument in node.arguments]
        case Subscript():
            children = [node.vector, node.index]
        case MatrixSubscript():
            children = [child for child in (node.matrix, node.rows, node.columns, node.drop) if child]
    if not isinstance(node, Formula):
        yield node
    for child in children:
        yield from walk(child)


def find_names(node: Node | Formula) -> list[str]:
    """Return the distinct names under `node` that may refer to columns, in order of appearance."""
    return list(dict.fromkeys(descendant.name for descendant in walk(node) if isinstance(descendant, Name | Member)))
