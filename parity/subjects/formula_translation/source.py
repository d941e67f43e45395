"""The syntax of a Python formula: formula operators between variables, each of which is a Python expression."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import count

from parity.errors import FormulaError

_QUOTED_PATTERN = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_TOKEN_PATTERN = re.compile(
    rf"{_QUOTED_PATTERN}|(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+|\w+|%in%|\*\*|//|\s+|.",
    re.DOTALL,
)
_FORMULA_OPERATORS = frozenset({"~", "+", "-", "*", "/", ":", "**", "^", "%in%", ")"})
_DEPTH_CHANGES = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


class TranslationError(FormulaError):
    """A construct that has no translation. The message names the construct."""


def find_token(text: str, start: int, stop_tokens: frozenset[str]) -> int:
    """Return the index of the first of `stop_tokens` outside brackets and quotes, or else the length of `text`."""
    depth = 0
    for token in _TOKEN_PATTERN.finditer(text, start):
        if depth == 0 and token[0] in stop_tokens:
            return token.start()
        depth += _DEPTH_CHANGES.get(token[0], 0)
    return len(text)


def find_variable_spans(formula: str) -> Iterator[tuple[int, int]]:
    """Yield the start and the end index of each variable of `formula`."""
    index = 0
    while token := _TOKEN_PATTERN.match(formula, index):
        if token[0].isspace() or token[0] == "(" or token[0] in _FORMULA_OPERATORS:
            index = token.end()
            continue
        end = index + len(formula[index : find_token(formula, index, _FORMULA_OPERATORS)].rstrip())
        yield index, end
        index = end


def normalize_code(code: str) -> str:
    """Return a spelling of a variable that does not depend on spaces or on the style of quotes."""
    try:
        source = PythonSource(code)
    except TranslationError:
        return code
    return ast.unparse(source.tree)


class PythonSource:
    """One Python expression, whose names may be in backticks, with its syntax tree."""

    def __init__(self, code: str) -> None:
        self._name_by_placeholder: dict[str, str] = {}
        placeholders = (f"_quoted_{index}_" for index in count())

        def replace_backticks(quoted: re.Match[str]) -> str:
            if not quoted[0].startswith("`"):
                return quoted[0]
            placeholder = next(name for name in placeholders if name not in code)
            self._name_by_placeholder[placeholder] = quoted[0][1:-1]
            return placeholder

        # On one line, a node's column offsets are indices into the UTF-8 bytes.
        line = re.sub(_QUOTED_PATTERN, replace_backticks, re.sub(r"[\r\n]", " ", code.strip()))
        self._bytes = line.encode()
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(line, mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise TranslationError("this syntax") from None
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Name):
                node.id = self._name_by_placeholder.get(node.id, node.id)

    def get_text(self, start: int | None, end: int | None) -> str:
        """Return the source between two column offsets."""
        return self._bytes[start:end].decode()

    def replace_children(self, node: ast.expr, replacements: list[tuple[ast.expr, str]]) -> str:
        """Return the source of `node` with new text for some of its descendants.

        The rest keeps the user's spelling, because the text of a formula identifies its recording.
        """
        fragments: list[str] = []
        start: int | None = node.col_offset
        for child, text in replacements:
            fragments += [self.get_text(start, child.col_offset), text]
            start = child.end_col_offset
        return "".join(fragments) + self.get_text(start, node.end_col_offset)
