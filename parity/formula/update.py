"""The update of a formula from a template, as R's `update.formula`."""

from dataclasses import replace

from parity.formula.parser import parse_expression, parse_formula
from parity.formula.syntax import Call, Chain, Formula, MatrixSubscript, Name, Node, Subscript, Unary
from parity.formula.terms import simplify_formula

_PLACEHOLDER = Name("x")


def apply_formula_template(formula: str, template: str) -> str:
    """Replace each dot in `template` with the same side of `formula`, and simplify the result.

    A `template` without a left-hand side, such as "~ . + z", keeps the response.
    """
    if isinstance(template, str) and template.lstrip().startswith("~"):
        template = f". {template.lstrip()}"
    old, new = parse_formula(formula), parse_formula(template)
    return simplify_formula(
        Formula(_replace_dots(new.response, old.response), _replace_dots(new.predictors, old.predictors))
    )


def _replace_dots(node: Node, replacement: Node) -> Node:
    def replace_optional(child: Node | None) -> Node | None:
        return None if child is None else _replace_dots(child, replacement)

    def replace_operand(child: Node, operator: str, *, is_left: bool) -> Node:
        if child == Name(".") and _needs_parentheses(replacement, operator, is_left=is_left):
            return Unary("(", replacement)
        return _replace_dots(child, replacement)

    match node:
        case Name("."):
            return replacement
        case Unary("("):
            return Unary("(", _replace_dots(node.operand, replacement))
        case Unary():  # a prefix operator binds at least as tightly as ":", except "!"
            return Unary(node.operator, replace_operand(node.operand, ":", is_left=False))
        case Chain():
            rest = tuple((operator, replace_operand(child, operator, is_left=False)) for operator, child in node.rest)
            return Chain(replace_operand(node.first, node.rest[0][0], is_left=True), rest)
        case Call():
            arguments = tuple((keyword, _replace_dots(child, replacement)) for keyword, child in node.arguments)
            return replace(node, arguments=arguments)
        case Subscript():  # indexing binds more tightly than any operator
            return Subscript(replace_operand(node.vector, "^", is_left=True), _replace_dots(node.index, replacement))
        case MatrixSubscript():
            matrix = replace_operand(node.matrix, "^", is_left=True)
            return MatrixSubscript(matrix, replace_optional(node.rows), replace_optional(node.columns), node.drop)
    return node


def _needs_parentheses(operand: Node, operator: str, *, is_left: bool) -> bool:
    """Return whether the text of `operand` would be split if it were parsed next to `operator`."""
    if not isinstance(operand, Chain | Unary):
        return False
    if is_left:
        parsed = parse_expression(f"{operand.text} {operator} {_PLACEHOLDER.text}")
        return not (isinstance(parsed, Chain) and parsed.rest[-1] == (operator, _PLACEHOLDER))
    parsed = parse_expression(f"{_PLACEHOLDER.text} {operator} {operand.text}")
    return parsed != Chain(_PLACEHOLDER, ((operator, operand),))
