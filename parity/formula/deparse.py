"""R's syntax for names and string literals."""

import re

RESERVED_WORDS = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "in", "next", "break", "...", "TRUE", "FALSE", "NULL"}
    | {"Inf", "NaN", "NA", "NA_integer_", "NA_real_", "NA_character_", "NA_complex_"}
)
NAME_PATTERN = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
ESCAPES = {"\a": "a", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t", "\v": "v", "\\": "\\"}


def quote_r_string(text: str, quote: str = '"') -> str:
    """Return an R literal, delimited by `quote`, whose value is exactly `text`."""

    def escape_character(character: str) -> str:
        if character == quote or character in ESCAPES:
            return "\\" + ESCAPES.get(character, quote)
        is_control_character = character < " " or character == "\x7f"
        return f"\\{ord(character):03o}" if is_control_character else character

    return quote + "".join(map(escape_character, text)) + quote


def deparse_name(name: str) -> str:
    """Return `name` as R source, in backticks unless it is a syntactic name."""
    is_syntactic = name not in RESERVED_WORDS and re.fullmatch(NAME_PATTERN, name)
    return name if is_syntactic else quote_r_string(name, "`")
