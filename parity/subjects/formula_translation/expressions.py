"""The translation of one Python expression to R, node by node."""

import ast
import re

from parity.formula.deparse import deparse_name
from parity.subjects.formula_translation.codings import translate_categorical, translate_indicator
from parity.subjects.formula_translation.numpy_functions import (
    BOOLEAN_FUNCTIONS,
    BOOLEAN_METHODS,
    translate_method_call,
    translate_numpy_call,
)
from parity.subjects.formula_translation.r_code import format_constant, parenthesize
from parity.subjects.formula_translation.scope import Scope
from parity.subjects.formula_translation.source import PythonSource, TranslationError
from parity.subjects.formula_translation.transforms import translate_transform

# These operators have the same spelling and relative precedence in R. XOR is kept as typed: whoever writes `^` in a
# formula means a power, so R computes the power and the diagnosis explains the difference.
_SHARED_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.BitXor, ast.UAdd, ast.USub)
_SHARED_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_R_OPERATORS: dict[type, str] = {ast.FloorDiv: "%/%", ast.Mod: "%%"}
_SHARED_LITERAL_PATTERN = re.compile(r"""[\d.]+(?:[eE][-+]?\d+)?|'[^'\\]*'|"[^"\\]*\"""")
_R_NAME_BY_FUNCTION = {"I": "I", "len": "length", "scipy.special.expit": "plogis", "scipy.special.logit": "qlogis"}
_UNQUALIFIED_NUMPY_NAMES = frozenset({"log", "log2", "log10", "exp", "exp2", "exp10", "abs", "pow", "round"})


class ExpressionTranslator:
    """The translator of one variable of a formula."""

    def __init__(self, source: PythonSource, scope: Scope) -> None:
        self.source = source
        self.scope = scope

    def translate(self, node: ast.expr) -> str:
        """Return the R source for `node`, or raise `TranslationError`."""
        if column := self.scope.find_column(node):
            return deparse_name(column[0])
        match node:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                return self._translate_name(name)
            case ast.Constant(value):
                text = self.source.get_text(node.col_offset, node.end_col_offset)
                return text if _SHARED_LITERAL_PATTERN.fullmatch(text) else format_constant(value)
            case ast.List(items) | ast.Tuple(items):
                return f"c({', '.join(map(self.translate, items))})"
            case ast.Attribute(series, "values") if self.scope.find_column(series):
                return self.translate(series)
            case ast.Attribute():
                is_pi = self.scope.resolve_name(node) == "numpy.pi" and "pi" not in self.scope.data
                return "pi" if is_pi else format_constant(self.scope.read_constant(node))
            case ast.Call():
                return self._translate_call(node)
            case ast.UnaryOp(ast.Invert(), operand) if self.is_boolean(operand):
                return f"!{parenthesize(self.translate(operand))}"
            case ast.UnaryOp(operator, operand) if isinstance(operator, _SHARED_OPERATORS):
                return self._translate_operation(node, [operand])
            case ast.BinOp(left, operator, right) if type(operator) in _R_OPERATORS:
                operands = (parenthesize(self.translate(operand)) for operand in (left, right))
                return _R_OPERATORS[type(operator)].join(operands)
            case ast.BinOp(left, operator, right) if isinstance(operator, _SHARED_OPERATORS) or self.is_boolean(node):
                return self._translate_operation(node, [left, right])
            case ast.Compare(left, [comparison], [right]) if isinstance(comparison, _SHARED_COMPARISONS):
                return self._translate_operation(node, [left, right])
        raise TranslationError(f"the expression {ast.unparse(node)!r}")

    def rename_call(self, call: ast.Call, r_name: str) -> str:
        """Return `call` as a call of the R function `r_name`, with the same arguments."""
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        codes = list(map(self.translate, arguments))
        if hasattr(call, "col_offset"):  # a method call that is rewritten as a function call has no source
            text = self.source.replace_children(call, [(call.func, r_name), *zip(arguments, codes, strict=True)])
            return re.sub(r",\s*\)$", ")", text)  # R has no trailing comma
        return f"{r_name}({', '.join(codes)})"

    def is_boolean(self, node: ast.expr) -> bool:
        """Return whether the values of `node` are booleans."""
        if column := self.scope.find_column(node):
            return column[1].dtype.kind == "b"
        match node:
            case ast.Compare() | ast.Constant(bool()):
                return True
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
                return self.is_boolean(left) and self.is_boolean(right)
            case ast.UnaryOp(ast.Invert(), operand) | ast.Call(ast.Name("I"), [operand]):
                return self.is_boolean(operand)
            case ast.Call(function) if name := self.scope.resolve_name(function):
                return name.removeprefix("numpy.") in BOOLEAN_FUNCTIONS
            case ast.Call(ast.Attribute(_, method)):
                return method in BOOLEAN_METHODS
        return False

    def _translate_name(self, name: str) -> str:
        if self.scope.is_variable(name):
            return format_constant(self.scope.context.variables[name])
        if self.scope.data.columns.empty:
            return deparse_name(name)
        raise TranslationError(f"the name {name!r}, which is neither a column nor a known variable")

    def _translate_operation(self, node: ast.expr, operands: list[ast.expr]) -> str:
        """Return an operation as typed, with parentheses wherever R would otherwise group it differently."""
        replacements = []
        for operand in operands:
            code = self.translate(operand)
            before = self.source.get_text(node.col_offset, operand.col_offset).rstrip()
            is_parenthesized = before.endswith("(")
            keeps_precedence = isinstance(getattr(operand, "op", None), _SHARED_OPERATORS)
            replacements.append((operand, code if is_parenthesized or keeps_precedence else parenthesize(code)))
        return self.source.replace_children(node, replacements)

    def _translate_call(self, call: ast.Call) -> str:
        name = self.scope.resolve_name(call.func)
        function = ast.unparse(call.func)
        try:
            if name is None and isinstance(call.func, ast.Attribute):
                return translate_method_call(self, call.func, call)
            code = self._translate_function(name, call) if name else None
        except KeyError as error:
            raise TranslationError(f"{function}() without its argument {error}") from None
        if code is None:
            raise TranslationError(f"the function {function}()")
        return code

    def _translate_function(self, name: str, call: ast.Call) -> str | None:
        if name in _R_NAME_BY_FUNCTION:
            return self.rename_call(call, _R_NAME_BY_FUNCTION[name])
        if name == "C":
            return translate_categorical(self, call)
        if name == "i":
            return translate_indicator(self, call)
        if name.startswith("numpy.") or name in _UNQUALIFIED_NUMPY_NAMES:
            return translate_numpy_call(self, name.removeprefix("numpy."), call)
        return translate_transform(self, name, call)
