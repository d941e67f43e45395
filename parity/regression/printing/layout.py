"""R's layout of named vectors and matrices of text, wrapped to the console width."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence

from parity.errors import BIDIRECTIONAL_CONTROLS

CONSOLE_WIDTH = 80

_ESCAPES = {"\a": r"\a", "\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t", "\v": r"\v"}
_UNPRINTABLE_CATEGORIES = {"Cc", "Cn", "Cs", "Zl", "Zp"}
_ZERO_WIDTH_CATEGORIES = {"Mn", "Me", "Cf"}

type Column = tuple[str, Sequence[str]]  # (header, cells)


def escape_unprintable(text: str) -> str:
    """Replace the unprintable characters of `text` with R's escape sequences.

    Unlike R, this also escapes bidirectional controls, which could reorder the numbers that follow a label.
    """
    return "".join(map(_escape_character, text))


def format_labels(names: Iterable[object]) -> list[str]:
    """Escape `names` as R prints them, doubling backslashes so that escape sequences are unambiguous."""
    return [escape_unprintable(str(name).replace("\\", "\\\\")) for name in names]


def measure_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    return len(text) if text.isascii() else sum(map(_measure_character_width, text))


def pad_left(text: str, width: int) -> str:
    """Right-align `text` in `width` terminal columns."""
    return " " * (width - measure_display_width(text)) + text


def pad_right(text: str, width: int) -> str:
    """Left-align `text` in `width` terminal columns."""
    return text + " " * (width - measure_display_width(text))


def format_vector_lines(names: Sequence[str], cells: Sequence[str], spacing: int = 1) -> list[str]:
    """Lay out `names` above `cells` in columns of equal width, each followed by `spacing` spaces."""
    width = max(map(measure_display_width, [*names, *cells]), default=0)
    cells_per_line = max(1, CONSOLE_WIDTH // (width + spacing))
    separator = " " * spacing
    lines = []
    for start in range(0, len(cells), cells_per_line):
        for row in (names, cells):
            texts = row[start : start + cells_per_line]
            lines.append("".join(pad_left(text, width) + separator for text in texts))
    return lines


def format_matrix_lines(
    row_labels: Sequence[str],
    columns: Iterable[Column],
    spacing: int = 1,
    pad_cell: Callable[[str, int], str] = pad_left,
) -> list[str]:
    """Lay out `columns` after `row_labels`. Columns that exceed the console width wrap into a new labelled block."""
    label_width = max(map(measure_display_width, row_labels), default=0)
    blocks: list[list[str]] = []
    line_width = CONSOLE_WIDTH  # makes the first column start a block
    for header, cells in columns:
        column_width = max(map(measure_display_width, [header, *cells]))
        if line_width + spacing + column_width >= CONSOLE_WIDTH:
            blocks.append([pad_right(label, label_width) for label in ["", *row_labels]])
            line_width = label_width
        line_width += spacing + column_width
        for line_index, text in enumerate([header, *cells]):
            blocks[-1][line_index] += " " * spacing + pad_cell(text, column_width)
    return [line for block in blocks for line in block]


def _escape_character(character: str) -> str:
    if unicodedata.category(character) not in _UNPRINTABLE_CATEGORIES and character not in BIDIRECTIONAL_CONTROLS:
        return character
    code_point = ord(character)
    if code_point < 0x80:
        return _ESCAPES.get(character, f"\\{code_point:03o}")
    return f"\\u{code_point:04x}" if code_point <= 0xFFFF else f"\\U{{{code_point:06x}}}"


def _measure_character_width(character: str) -> int:
    if character == "\N{SOFT HYPHEN}":
        return 1
    is_hangul_vowel_or_final = "\u1160" <= character <= "\u11ff"
    if is_hangul_vowel_or_final or unicodedata.category(character) in _ZERO_WIDTH_CATEGORIES:
        return 0
    return 2 if unicodedata.east_asian_width(character) in {"W", "F"} else 1
