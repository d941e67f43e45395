"""The translation of patsy's and formulaic's labels of coefficients and terms to R's."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd

from parity.data.number_format import format_r_number
from parity.errors import FormulaError, ParityError
from parity.formula.parser import parse_expression, parse_formula
from parity.formula.syntax import Call, Chain, Literal, Name, Node, Unary, find_names, walk
from parity.subjects.formula_translation.context import FormulaContext, list_column_levels
from parity.subjects.formula_translation.r_code import format_levels
from parity.subjects.formula_translation.scope import Scope
from parity.subjects.formula_translation.source import PythonSource, find_token, normalize_code
from parity.subjects.formula_translation.to_r import translate_variable

_RESERVED_LABELS = {"Intercept": "(Intercept)", "Residual": "Residuals"}
_TERM_OPERATORS = frozenset({"+", "-", "*", "/", ":", "^", "%in%", "("})
_POLYNOMIAL_SUFFIX_PATTERN = re.compile(r"(?:\.Linear|\.Quadratic|\.Cubic|(?<=\))\^\d+|\[(?:\.[LQC]|\^\d+)\])(?=:|$)")
_BRACKET_SUFFIX_PATTERN = re.compile(r"\[(?:T\.)?(.*?)\](?=:|$)", re.DOTALL)
_LEVEL_PREFIX_PATTERN = re.compile(r"\[[TSHD]\.|\[|::")
_NUMBERED_SUFFIX_PREFIXES = ("[S.", "[H.", "[D.", "[custom")


@dataclass
class _Variable:
    """A variable of the labels, with R's label for each spelling of a level, and the suffixes seen so far."""

    code: str
    candidates: list[Node]
    label_by_level: dict[str, str]
    is_categorical: bool
    suffixes: list[str] = field(default_factory=list)


def translate_names_to_r(
    names: Iterable[str], data: pd.DataFrame, context: FormulaContext | None = None, formula: str | None = None
) -> list[str]:
    """Return R's labels for patsy's or formulaic's labels of coefficients or terms.

    Parameters
    ----------
    names : iterable of str
    data : DataFrame
    context : FormulaContext, optional
        The default is formulaic with no variables of the caller.
    formula : str, optional
        The formula that R fits. A variable takes the spelling of its counterpart there.
    """
    parser = _LabelParser(Scope(data, context or FormulaContext()))
    labels = [parser.parse_label(name) for name in names]
    node_by_code = _match_variables(list(parser.variables.values()), formula)

    def translate_part(variable: _Variable, suffix: str) -> str:
        if variable.code in _RESERVED_LABELS and variable.code not in data:
            return _RESERVED_LABELS[variable.code]
        node = node_by_code.get(variable.code)
        if suffix and isinstance(node, Call) and node.function == "as.numeric":
            node = node.arguments[0][1]  # a level shows that the library coded this boolean as a factor
        return (node.text if node else variable.code) + _translate_suffix(variable, suffix, node)

    return [":".join(translate_part(*part) for part in label) for label in labels]


class _LabelParser:
    """Splits labels into variables and suffixes. Known codes and levels come first, as they may contain any text."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.variables: dict[str, _Variable] = {}
        self._indicator_codes: dict[str, str] = {}  # pyfixest labels a column of i(g) as g::level
        for code in scope.context.codes:
            with suppress(FormulaError):
                match PythonSource(code).tree:
                    case ast.Call(ast.Name("i"), [ast.Name(name)]):
                        self._indicator_codes[name] = code
        known_codes = scope.context.codes or [name for name in scope.data if isinstance(name, str) and name]
        self._known_codes = sorted({*known_codes, *self._indicator_codes}, key=len, reverse=True)

    def parse_label(self, label: str) -> list[tuple[_Variable, str]]:
        """Return the variable and the suffix of each factor of an interaction."""
        parts, start = [], 0
        while start < len(label):
            end = self._find_code_end(label, start)
            code = label[start:end]
            if label.startswith("::", end):
                code = self._indicator_codes.get(code, code)
            if code not in self.variables:
                self.variables[code] = self._read_variable(code)
            variable = self.variables[code]
            suffix = label[end : _find_suffix_end(label, end, variable)]
            if suffix not in variable.suffixes:
                variable.suffixes.append(suffix)
            parts.append((variable, suffix))
            start = end + len(suffix) + 1
        return parts

    def _find_code_end(self, label: str, start: int) -> int:
        for code in self._known_codes:
            end = start + len(code)
            if label.startswith(code, start) and (
                label[end : end + 1] in "[:" or _POLYNOMIAL_SUFFIX_PATTERN.match(label, end)
            ):
                return end
        end = find_token(label, start, frozenset("[:"))
        polynomial = _POLYNOMIAL_SUFFIX_PATTERN.search(label, start, end)
        return polynomial.start() if polynomial and label.startswith("C(", start) else end

    def _read_variable(self, code: str) -> _Variable:
        candidates: list[Node] = []
        with suppress(ParityError):
            node = parse_expression(translate_variable(code, self.scope))
            candidates.append(node.operand if isinstance(node, Unary) else node)
        with suppress(FormulaError):  # a formula that was ported from R keeps R's function names
            candidates.append(Name(code) if code in self.scope.data else parse_expression(_unquote_names(code)))
        column_names = [name for node in candidates[:1] for name in find_names(node) if name in self.scope.data]
        column = self.scope.data[column_names[0]] if len(column_names) == 1 else None
        levels = self.scope.context.levels.get(normalize_code(code))
        is_categorical = levels is not None or code.startswith(("C(", "factor(", "i("))
        if levels is None and column is not None and column.dtype.kind not in "iuf":
            levels = list_column_levels(column)
        label_by_level = {}
        with suppress(ParityError, TypeError, ValueError):  # levels that R cannot represent keep their labels
            for level, r_label in zip(levels or [], format_levels(levels or [], column), strict=True):
                label_by_level[str(level)] = r_label
                if not isinstance(level, str):
                    label_by_level[repr(level)] = r_label
        return _Variable(code, candidates, label_by_level, is_categorical or bool(levels))


def _unquote_names(code: str) -> str:
    """Return `code` with backticks in place of each call of `Q`."""
    source = PythonSource(code)
    replacements: list[tuple[ast.expr, str]] = []
    for node in ast.walk(source.tree):
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                replacements.append((node, Name(name).text))
    replacements.sort(key=lambda replacement: replacement[0].col_offset)
    return source.replace_children(source.tree, replacements) if replacements else code


def _find_suffix_end(label: str, start: int, variable: _Variable) -> int:
    if prefix := _LEVEL_PREFIX_PATTERN.match(label, start):
        closing = "" if prefix[0] == "::" else "]"
        # The level of a full-rank coding follows "[" directly, and may itself start with "T.".
        for level_start in (prefix.end(), start + 1):
            for end in range(len(label), level_start - 1, -1):
                is_boundary = label[end : end + 1] in ("", ":") and label.endswith(closing, 0, end)
                if is_boundary and label[level_start : end - len(closing)] in variable.label_by_level:
                    return end
    suffix = _POLYNOMIAL_SUFFIX_PATTERN.match(label, start) or _BRACKET_SUFFIX_PATTERN.match(label, start)
    if suffix:
        return suffix.end()
    return start if label.startswith(":", start) and not label.startswith("::", start) else len(label)


def _translate_suffix(variable: _Variable, suffix: str, node: Node | None) -> str:
    labels = variable.label_by_level
    if not suffix:
        return ""
    if suffix.startswith("::"):
        return labels.get(suffix[2:], suffix[2:])
    if suffix.startswith("[T.") and suffix[3:-1] in labels:
        return labels[suffix[3:-1]]
    if suffix[1:-1] in labels:
        return labels[suffix[1:-1]]
    calls = {child.function for child in walk(node) if isinstance(child, Call)} if node else set()
    if _POLYNOMIAL_SUFFIX_PATTERN.fullmatch(f"){suffix}", 1) and "poly" not in calls:
        degree = suffix.strip("[]")
        return degree[:2] if degree.startswith(".") else degree
    if suffix.startswith(_NUMBERED_SUFFIX_PREFIXES) or ("C" in calls and calls & {"matrix", "poly"}):
        contrast_suffixes = [other for other in variable.suffixes if other[1:-1] not in labels]
        return str(contrast_suffixes.index(suffix) + 1)
    level = bracket[1] if (bracket := _BRACKET_SUFFIX_PATTERN.fullmatch(suffix)) else suffix
    if level.isdecimal() and not variable.is_categorical and not suffix.startswith("[T."):
        # R numbers the columns of a matrix from 1, and does not number a single column.
        return "" if len(variable.suffixes) == 1 else str(int(level) + ("[0]" in variable.suffixes))
    if re.fullmatch(r"-?\d+\.\d+", level):
        return format_r_number(float(level))
    return {"True": "TRUE", "False": "FALSE"}.get(level, level)


def _match_variables(variables: list[_Variable], formula: str | None) -> dict[str, Node]:
    """Return the R variable for each code: its translation, or the only variable of `formula` on the same columns."""
    try:
        nodes = _list_variables(parse_formula(formula).predictors) if formula else []
    except FormulaError:  # The library supports what parity does not, and received R's own spelling.
        return {variable.code: Literal(None, "null", variable.code) for variable in variables}
    r_variables = {node.text: node for node in nodes}
    node_by_code, unmatched = {}, []
    for variable in variables:
        if matches := [node for node in variable.candidates if node.text in r_variables]:
            node_by_code[variable.code] = matches[0]
        else:
            unmatched.append(variable)
    for node in node_by_code.values():
        r_variables.pop(node.text, None)
    for variable in unmatched:
        names = _find_python_names(variable.code)
        counterparts = [node for node in r_variables.values() if _list_column_names(node) <= names]
        is_plain_column = names == {variable.code} and not variable.is_categorical
        if len(counterparts) == 1 and not is_plain_column:
            node_by_code[variable.code] = r_variables.pop(counterparts[0].text)
        elif variable.candidates:
            node_by_code[variable.code] = variable.candidates[0]
    return node_by_code


def _list_column_names(node: Node) -> set[str]:
    return {name for name in find_names(node) if not name.startswith("contr.") and name != "pi"}


def _find_python_names(code: str) -> set[str]:
    """Return the identifiers and the strings of `code`, which include the names of its columns."""
    try:
        nodes = list(ast.walk(PythonSource(code).tree))
    except FormulaError:
        return {code}
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    return names | {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def _list_variables(node: Node) -> list[Node]:
    """Return the variables under the formula operators of `node`."""
    match node:
        case Unary(operator, operand) if operator in _TERM_OPERATORS:
            return _list_variables(operand)
        case Chain(first, rest) if rest[0][0] in _TERM_OPERATORS:
            return [variable for item in (first, *(item for _, item in rest)) for variable in _list_variables(item)]
    return [node] if _list_column_names(node) - {"."} else []
