"""R source for strings, vectors and columns, in which the user's text is always a literal."""

from collections.abc import Iterable

from parity.data.names import make_r_name
from parity.formula.deparse import quote_r_string


def format_string(text: str) -> str:
    """Return an R string literal that has only printable characters."""
    # R rejects a literal that mixes octal and Unicode escapes, so the control characters get Unicode escapes too.
    return '"' + "".join(map(_escape_character, text)) + '"'


def format_vector(elements: Iterable[str]) -> str:
    """Return the R vector of `elements`, which are R source."""
    elements = list(elements)
    return elements[0] if len(elements) == 1 else f"c({', '.join(elements)})"


def format_column(name: str) -> str:
    """Return the R expression for the column `name` of `data`."""
    is_syntactic = name.isascii() and make_r_name(name) == name and not name.startswith("..")
    return f"data${name}" if is_syntactic else f"data[[{format_string(name)}]]"


def _escape_character(character: str) -> str:
    if character.isprintable() or character in "\t\n\r":
        return quote_r_string(character)[1:-1]
    if "\udc80" <= character <= "\udcff":  # An undecodable byte of a file name.
        return f"\\x{ord(character) & 0xFF:02x}"
    return f"\\u{ord(character):04x}" if character <= "\uffff" else f"\\U{ord(character):08x}"
