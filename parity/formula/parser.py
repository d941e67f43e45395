"""A precedence-climbing parser for R expressions. It rejects calls to functions that are not in the registry."""

import math
import re
from decimal import Decimal
from enum import StrEnum, auto
from functools import lru_cache
from typing import NamedTuple, NoReturn

from parity.data.number_format import format_r_number
from parity.data.vectors import RType
from parity.errors import FormulaError
from parity.formula.deparse import ESCAPES, NAME_PATTERN, RESERVED_WORDS, deparse_name, quote_r_string
from parity.formula.functions.operators import BINARY_OPERATORS
from parity.formula.functions.registry import check_call
from parity.formula.syntax import Call, Chain, Formula, Literal, MatrixSubscript, Member, Name, Node, Subscript, Unary

MAX_LENGTH = 200_000
MAX_DEPTH = 50

_TOKEN_PATTERN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?)
    |(?P<name>{NAME_PATTERN})
    |(?P<quoted>`(?:[^`\\]|\\.)+`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<operator>%[^%\n]*%|<-|->|&&|\|\||\|>|\*\*|::|[<>=!]=|\[\[|[-+*/^:~<>=!&|$(),\[\]])
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_PATTERN = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|(.))", re.DOTALL)
_CHARACTER_BY_ESCAPE = {letter: character for character, letter in ESCAPES.items()} | {
    symbol: symbol for symbol in "\"'` "
}

# A higher precedence binds more tightly. Special operators are those of the form %op%.
_NOT_PRECEDENCE = 3
_COMPARISON_PRECEDENCE = 4
_SPECIAL_PRECEDENCE = 7
_SIGN_PRECEDENCE = 9
_POWER_PRECEDENCE = 10
_PRECEDENCE = {"|": 1, "&": 2, "+": 5, "-": 5, "*": 6, "/": 6, ":": 8, "^": _POWER_PRECEDENCE}
_PRECEDENCE |= dict.fromkeys(("<", ">", "<=", ">=", "==", "!="), _COMPARISON_PRECEDENCE)
_PRECEDENCE |= {operator: _SPECIAL_PRECEDENCE for operator in BINARY_OPERATORS if operator.startswith("%")}
_KEYWORD_LITERALS = {
    "TRUE": Literal(1.0, RType.LOGICAL, "TRUE"),
    "FALSE": Literal(0.0, RType.LOGICAL, "FALSE"),
    "NA": Literal(math.nan, RType.LOGICAL, "NA"),
    "NA_real_": Literal(math.nan, RType.DOUBLE, "NA"),
    "NA_integer_": Literal(math.nan, RType.INTEGER, "NA"),
    "NaN": Literal(math.nan, RType.DOUBLE, "NaN"),
    "Inf": Literal(math.inf, RType.DOUBLE, "Inf"),
    "NULL": Literal(None, RType.NULL, "NULL"),
}
_UNSUPPORTED_OPERATORS = frozenset({"<-", "->", "&&", "||", "|>"})
_EXCERPT_LENGTH_BEFORE = 60
_EXCERPT_LENGTH_AFTER = 20


class _TokenKind(StrEnum):
    """The group names of `_TOKEN_PATTERN`, and the end of the input."""

    SPACE = auto()
    NUMBER = auto()
    NAME = auto()
    QUOTED = auto()
    STRING = auto()
    OPERATOR = auto()
    OTHER = auto()
    END = auto()


_TOKEN_KIND_BY_GROUP: dict[str | None, _TokenKind] = {kind.value: kind for kind in _TokenKind}


class _Token(NamedTuple):
    kind: _TokenKind
    text: str
    position: int


def parse_formula(source: str) -> Formula:
    """Parse `response ~ predictors`, and raise `FormulaError` if `source` is invalid or unsupported."""
    if not isinstance(source, str):
        raise FormulaError(f'the formula must be a string such as "y ~ x", not {type(source).__name__}')
    return _parse_formula_cached(source)


@lru_cache(maxsize=512)
def _parse_formula_cached(source: str) -> Formula:
    parser = _Parser(source)
    if parser.lookahead.text == "~":
        parser.raise_syntax_error("the formula needs a response before ~")
    response = parser.parse_expression()
    parser.expect_token("~")
    return Formula(response, parser.parse_to_end())


@lru_cache(maxsize=512)
def parse_expression(source: str) -> Node:
    """Parse one expression, such as the condition of a subset."""
    return _Parser(source).parse_to_end()


def _tokenize(source: str) -> list[_Token]:
    """Split `source` into tokens, omitting whitespace and comments, and append the end token."""
    tokens = []
    for match in _TOKEN_PATTERN.finditer(source):
        kind = _TOKEN_KIND_BY_GROUP[match.lastgroup]
        if kind != _TokenKind.SPACE:
            text = "^" if match[0] == "**" else match[0]
            tokens.append(_Token(kind, text, match.start()))
    tokens.append(_Token(_TokenKind.END, "", len(source)))
    return tokens


class _Parser:
    """The state of one parse. Each `parse_` method consumes the tokens of the construct that it returns."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise FormulaError(f"the formula has {len(source):,} characters; the limit is {MAX_LENGTH:,}")
        self.source = source
        self.tokens = _tokenize(source)[::-1]  # a stack, with the next token on top
        self.depth = 0

    @property
    def lookahead(self) -> _Token:
        """The next token, which has not been consumed."""
        return self.tokens[-1]

    def accept_token(self, text: str) -> bool:
        """Consume the next token if it is `text`, and return whether it was."""
        if self.lookahead.text != text:
            return False
        self.tokens.pop()
        return True

    def expect_token(self, text: str) -> None:
        """Consume the next token, which must be `text`."""
        if not self.accept_token(text):
            self.raise_unexpected_token(f"'{text}'")

    def raise_unexpected_token(self, expected: str) -> NoReturn:
        """Raise a syntax error for the next token. `expected` describes what the grammar allows there."""
        token = self.lookahead
        if token.text in _UNSUPPORTED_OPERATORS or re.fullmatch("%.*%", token.text):
            self.raise_syntax_error(f"the operator {token.text!r} is not supported")
        if token.kind == _TokenKind.OTHER and token.text in "\"'`":
            self.raise_syntax_error("this quote is never closed")
        actual = "the end" if token.kind == _TokenKind.END else repr(token.text)
        self.raise_syntax_error(f"expected {expected} but found {actual}")

    def raise_syntax_error(self, message: str, token: _Token | None = None) -> NoReturn:
        """Raise `FormulaError` with a source excerpt and a caret under `token`, by default the next token."""
        position = (token or self.lookahead).position
        start = max(position - _EXCERPT_LENGTH_BEFORE, 0)
        excerpt = self.source[start : position + _EXCERPT_LENGTH_AFTER]
        printable_excerpt = "".join(character if character.isprintable() else " " for character in excerpt)
        caret_line = " " * (position - start) + "^"
        raise FormulaError(f"{message}\n  {printable_excerpt}\n  {caret_line}")

    def increment_depth(self) -> None:
        """Increase the nesting depth, which must not exceed `MAX_DEPTH`."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.raise_syntax_error(f"the formula nests more than {MAX_DEPTH} deep")

    def parse_to_end(self) -> Node:
        """Parse an expression that must extend to the end of the source."""
        node = self.parse_expression()
        if self.lookahead.kind != _TokenKind.END:
            self.raise_unexpected_token("an operator or the end")
        return node

    def parse_expression(self, outer_precedence: int = 0) -> Node:
        """Parse up to the first operator whose precedence is at most `outer_precedence`."""
        self.increment_depth()
        node = self.parse_operand()
        while (precedence := _PRECEDENCE.get(self.lookahead.text, 0)) > outer_precedence:
            operations: list[tuple[str, Node]] = []
            while _PRECEDENCE.get(self.lookahead.text) == precedence:
                if operations and precedence == _COMPARISON_PRECEDENCE:
                    self.raise_syntax_error("comparisons cannot be chained: join them with &")
                operator = self.tokens.pop().text
                # The right operand of ^ is parsed at a lower precedence, which makes ^ right-associative.
                operand = self.parse_expression(_SIGN_PRECEDENCE if precedence == _POWER_PRECEDENCE else precedence)
                operations.append((operator, operand))
            node = Chain(node, tuple(operations))
        self.depth -= 1
        return node

    def parse_operand(self) -> Node:
        """Parse a prefix operation, or an atom with any indexing that follows it."""
        if self.lookahead.text in ("-", "+", "!"):
            operator = self.tokens.pop().text
            return Unary(operator, self.parse_expression(_NOT_PRECEDENCE if operator == "!" else _SIGN_PRECEDENCE))
        node = self.parse_atom()
        initial_depth = self.depth
        while self.lookahead.text in ("$", "[", "[["):
            self.increment_depth()
            node = self.parse_indexing(node)
        self.depth = initial_depth
        return node

    def parse_atom(self) -> Node:
        """Parse a parenthesized expression, a literal, a name or a function call."""
        token = self.lookahead
        if self.accept_token("("):
            inner = self.parse_expression()
            self.expect_token(")")
            return Unary("(", inner)
        if token.kind == _TokenKind.NUMBER:
            return _parse_number(self.tokens.pop().text)
        if token.kind == _TokenKind.STRING:
            text = self.parse_quoted_text()
            return Literal(text, RType.TEXT, quote_r_string(text))
        if token.text in _KEYWORD_LITERALS:
            return _KEYWORD_LITERALS[self.tokens.pop().text]
        name, package = self.parse_name(), None
        if self.accept_token("::"):
            package, name = name, self.parse_name()
            if self.lookahead.text != "(":
                self.raise_unexpected_token("'('")
        if not self.accept_token("("):
            return Name(name)
        call = Call(name, self.parse_arguments(), package)
        try:
            check_call(call)
        except FormulaError as error:
            self.raise_syntax_error(str(error), token)
        return call

    def parse_name(self) -> str:
        """Parse a syntactic name or a name in backticks."""
        if self.lookahead.kind == _TokenKind.QUOTED:
            return self.parse_quoted_text()
        if self.lookahead.text in RESERVED_WORDS:
            self.raise_syntax_error(
                f"{self.lookahead.text!r} is reserved in R and not supported; a column of that name needs backticks"
            )
        if self.lookahead.kind != _TokenKind.NAME:
            self.raise_unexpected_token("a name or a number")
        return self.tokens.pop().text

    def parse_quoted_text(self) -> str:
        """Parse a string or a name in backticks, and decode its escape sequences."""
        text = _ESCAPE_PATTERN.sub(self.decode_escape, self.lookahead.text[1:-1])
        self.tokens.pop()
        return text

    def decode_escape(self, escape: re.Match[str]) -> str:
        """Return the character of an escape sequence. NUL, non-ASCII bytes and code points from U+D800 are errors."""
        octal_digits, hex_digits, unicode_digits, letter = escape.groups()
        if letter in _CHARACTER_BY_ESCAPE:
            return _CHARACTER_BY_ESCAPE[letter]
        if not letter:
            code_point = int(octal_digits, 8) if octal_digits else int(hex_digits or unicode_digits, 16)
            if 0 < code_point < (0xD800 if unicode_digits else 0x80):
                return chr(code_point)
        self.raise_syntax_error(f"the escape {escape[0]!r} is not supported")

    def parse_arguments(self) -> tuple[tuple[str | None, Node], ...]:
        """Parse the arguments of a call and its closing parenthesis."""
        arguments: list[tuple[str | None, Node]] = []
        while not self.accept_token(")"):
            if arguments and not self.accept_token(","):
                self.raise_unexpected_token("',' or ')'")
            keyword = None
            if len(self.tokens) > 1 and self.tokens[-2].text == "=":
                keyword = self.parse_quoted_text() if self.lookahead.kind == _TokenKind.STRING else self.parse_name()
                self.expect_token("=")
            arguments.append((keyword, self.parse_expression()))
        return tuple(arguments)

    def parse_indexing(self, node: Node) -> Node:
        """Parse a subscript or a column access that applies to `node`."""
        opening_token = self.tokens.pop()
        if opening_token.text == "[":
            return self.parse_subscripts(node)
        if not isinstance(node, Name) or (opening_token.text != "$" and self.lookahead.kind != _TokenKind.STRING):
            self.raise_syntax_error('a column of a table is written d$x, d[["x"]] or d[, "x"]', opening_token)
        if opening_token.text == "$":
            name = self.parse_name()
            return Member(node.name, name, f"{node.text}${deparse_name(name)}")
        name = self.parse_quoted_text()
        self.expect_token("]")
        self.expect_token("]")
        return Member(node.name, name, f"{node.text}[[{quote_r_string(name)}]]")

    def parse_subscripts(self, node: Node) -> Node:
        """Parse what follows `node[`: one subscript, or those of the rows and the columns and then `drop`."""
        rows = None if self.lookahead.text == "," else self.parse_expression()
        if rows is not None and self.accept_token("]"):
            return Subscript(node, rows)
        if not self.accept_token(","):
            self.raise_unexpected_token("',' or ']'")
        columns = None if self.lookahead.text in (",", "]") else self.parse_expression()
        drop = None
        if self.accept_token(","):
            self.expect_token("drop")
            self.expect_token("=")
            drop = self.parse_expression()
        self.expect_token("]")
        subscript = MatrixSubscript(node, rows, columns, drop)
        match subscript:
            case MatrixSubscript(Name(table), None, Literal(str(column_name)), None):
                return Member(table, column_name, subscript.text)
        return subscript


def _parse_number(text: str) -> Literal:
    digits = text.removesuffix("L")
    is_hexadecimal = digits.startswith(("0x", "0X"))
    # Converting through Decimal turns an overflow into infinity, where float(int) raises.
    value = float(Decimal(int(digits, 16)) if is_hexadecimal else digits)
    is_integer = text.endswith("L") and value.is_integer() and value < 2**31
    kind = RType.INTEGER if is_integer else RType.DOUBLE
    return Literal(value, kind, format_r_number(value, integer=is_integer))
