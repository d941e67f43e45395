"""The rendering of a table of fits as text, Markdown, HTML and LaTeX."""

import html
import re
from collections.abc import Sequence

from parity.regression.printing.layout import (
    escape_unprintable,
    format_labels,
    measure_display_width,
    pad_left,
    pad_right,
)
from parity.regression.tabulation.cells import Cell, NumberCell, Row, TableContent

_STD_ERROR_NOTE = "Standard errors in parentheses."
_MIN_MARKDOWN_WIDTH = 3

# Not every Markdown dialect accepts a backslash before these characters, but all accept an entity.
_MARKDOWN_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;"}
# The last two alternatives would start an emoji such as :b: or an automatic link.
_MARKDOWN_SPECIAL = re.compile(r"[&<>~\\`*_\[\]{}|^$@]|:(?=//|[\w+-]+:)|(?<=www)\.", re.IGNORECASE)

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After the `\\` that ends a row, `[` and `*` would be read as its arguments. `--` and `,,` are ligatures.
    | {character: f"{{{character}}}" for character in "[]*-,"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",  # the default font encoding has a straight quote only in this family
        "²": r"\textsuperscript{2}",
    }
)


def format_text(content: TableContent) -> str:
    """Render `content` for a terminal, with the numbers of a column aligned on their decimal points."""
    labels = format_labels(row.label for row in content.rows)
    label_width = max(map(measure_display_width, labels))
    columns = [[pad_right(label, label_width) for label in labels], *map(_format_text_column, content.columns)]
    row_lines = ["  ".join(cells) for cells in zip(*columns, strict=True)]
    rule = "-" * measure_display_width(row_lines[0])
    lines = [rule]
    for section in content.sections:
        lines += [*row_lines[: len(section)], rule]
        del row_lines[: len(section)]
    return "\n".join(line.rstrip() for line in [*lines, _format_note(content)])


def format_markdown(content: TableContent) -> str:
    """Render `content` as a pipe table, followed by its note."""
    rows = [[_format_markdown_cell(cell) for cell in (row.label, *row.cells)] for row in content.rows]
    widths = [max(_MIN_MARKDOWN_WIDTH, *map(measure_display_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, [":" + "-" * (widths[0] - 1), *(":" + "-" * (width - 2) + ":" for width in widths[1:])])
    lines = [f"| {' | '.join(map(pad_right, row, widths, strict=True))} |" for row in rows]
    return "\n".join([*lines, "", _escape_markdown(_format_note(content))])


def format_html(content: TableContent) -> str:
    """Render `content` as a `table` element with inline styles."""
    part_widths = [_measure_number_parts(column) for column in content.columns]
    # The classes stop a notebook's MathJax from typesetting the text between two dollar signs.
    lines = [
        '<table class="parity-fits tex2jax_ignore mathjax_ignore" '
        'style="border-collapse:collapse;font-variant-numeric:tabular-nums">'
    ]
    for section in content.sections:
        is_header = section is content.header
        tag = "thead" if is_header else "tbody"
        lines.append(f'<{tag} style="border-top:1px solid;border-bottom:1px solid">')
        lines += [_format_html_row(row, part_widths, is_header=is_header) for row in section]
        lines.append(f"</{tag}>")
    note = _escape_html(_format_note(content))
    note_cell = f'<td colspan="{len(part_widths) + 1}" style="text-align:left;font-size:smaller">{note}</td>'
    return "\n".join([*lines, f"<tfoot><tr>{note_cell}</tr></tfoot>", "</table>"])


def format_latex(content: TableContent) -> str:
    """Render `content` as a `tabular` environment that needs no package. Each model has two columns."""
    model_count = len(content.columns)
    lines = [rf"\begin{{tabular}}{{l{' r@{}l' * model_count}}}", r"\hline"]
    for section in content.sections:
        lines += [
            " & ".join([_escape_latex(row.label), *map(_format_latex_cell, row.cells)]) + r" \\" for row in section
        ]
        lines.append(r"\hline")
    thresholds = [f"$^{{{'*' * count}}}p < {level:g}$" for count, level in enumerate(content.significance_levels, 1)]
    # A note has no width, since a wide one would stretch only the last column.
    for note in filter(None, [_STD_ERROR_NOTE, "; ".join(thresholds)]):
        lines.append(rf"\multicolumn{{{2 * model_count + 1}}}{{l}}{{\rlap{{\footnotesize {note}}}}} \\")
    return "\n".join([*lines, r"\end{tabular}"])


def _format_note(content: TableContent) -> str:
    thresholds = [f"{'*' * count} p < {level:g}" for count, level in enumerate(content.significance_levels, 1)]
    return f"{_STD_ERROR_NOTE} {'; '.join(thresholds)}".rstrip()


def _split_number(cell: NumberCell) -> tuple[str, str]:
    """Return the plain text of `cell` before its decimal point, and the remainder."""
    left, right = cell.split_mantissa()
    if cell.exponent is not None:
        right += f"e{cell.exponent:+03d}"
    if cell.is_parenthesized:
        left, right = f"({left}", f"{right})"
    return left, right + "*" * cell.star_count


def _measure_number_parts(column: Sequence[Cell]) -> tuple[int, int]:
    """Return the largest widths of the two parts of the numbers in `column`."""
    parts = [_split_number(cell) for cell in column if isinstance(cell, NumberCell)]
    return max(len(left) for left, _ in parts), max(len(right) for _, right in parts)


def _format_text_column(column: Sequence[Cell]) -> list[str]:
    left_width, right_width = _measure_number_parts(column)
    texts = []
    for cell in column:
        if isinstance(cell, str):
            texts += format_labels([cell])
        else:
            left, right = _split_number(cell)
            texts.append(left.rjust(left_width) + right.ljust(right_width))
    width = max(map(measure_display_width, texts))
    return [pad_right(pad_left(text, (width + measure_display_width(text)) // 2), width) for text in texts]


def _format_markdown_cell(cell: Cell) -> str:
    return _escape_markdown(cell if isinstance(cell, str) else "".join(_split_number(cell)))


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(
        lambda match: _MARKDOWN_ENTITIES.get(match[0], f"\\{match[0]}"), escape_unprintable(text)
    )


def _format_html_row(row: Row, part_widths: Sequence[tuple[int, int]], *, is_header: bool) -> str:
    style = "padding:0.1em 0.6em;white-space:pre"
    label_tag, label_scope = ("th", ' scope="row"') if row.label else ("td", "")
    label_style = f"{style};text-align:left;font-weight:normal"
    elements = [f'<{label_tag}{label_scope} style="{label_style}">{_escape_html(row.label)}</{label_tag}>']
    tag, scope = ("th", ' scope="col"') if is_header else ("td", "")
    for cell, widths in zip(row.cells, part_widths, strict=True):
        elements.append(f'<{tag}{scope} style="{style};text-align:center">{_format_html_cell(cell, widths)}</{tag}>')
    return f"<tr>{''.join(elements)}</tr>"


def _format_html_cell(cell: Cell, part_widths: tuple[int, int]) -> str:
    if isinstance(cell, str):
        return _escape_html(cell)
    return "".join(
        f'<span style="display:inline-block;min-width:{width}ch;text-align:{alignment}">{part}</span>'
        for part, width, alignment in zip(_split_number(cell), part_widths, ("right", "left"), strict=True)
    )


def _escape_html(text: str) -> str:
    return html.escape(escape_unprintable(text))


def _format_latex_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return rf"\multicolumn{{2}}{{c}}{{{_escape_latex(cell)}}}" if cell else "&"
    left, right = cell.split_mantissa()
    left = left.replace("-", "$-$")
    if cell.exponent is not None:
        right += rf"${{}}\times 10^{{{cell.exponent}}}$"
    if cell.is_parenthesized:
        left, right = f"({left}", f"{right})"
    if cell.star_count:
        right += rf"\textsuperscript{{${'{*}' * cell.star_count}$}}"
    return f"{left} & {right}"


def _escape_latex(text: str) -> str:
    return escape_unprintable(text).translate(_LATEX_ESCAPES)
