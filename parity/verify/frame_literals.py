"""Serialized columns as R and Python source code."""

import math
import re
from collections.abc import Callable, Iterable
from textwrap import fill

from parity.formula.deparse import deparse_name, quote_r_string
from parity.references.r.serialization import Entry, RType

_LINE_WIDTH = 100
_R_COMMENT_OR_LITERAL = re.compile(r"""#[^\n]*|(["'`])(?:\\.|(?!\1)[^\\])*\1""", re.DOTALL)
_R_TEMPLATES = {
    RType.DOUBLE: "{}",
    RType.INTEGER: "as.integer({})",
    RType.LOGICAL: "as.logical({})",
    RType.DATE: ".Date({})",
    RType.TIME: '.POSIXct({}, "UTC")',
    RType.DURATION: '.difftime({}, "secs")',
}
_PYTHON_TEMPLATES = {
    RType.DOUBLE: "{}",
    RType.INTEGER: 'pd.array({}, "Int64")',
    RType.LOGICAL: 'pd.array({}, "boolean")',
    RType.DATE: 'pd.to_datetime({}, unit="D").date',
    RType.TIME: 'pd.to_datetime({}, unit="s")',
    RType.DURATION: 'pd.to_timedelta({}, unit="s")',
}


def format_r_frame(columns: Iterable[Entry]) -> str:
    """Return an R expression for a data frame of `columns`."""
    arguments = ",".join(f"\n  {deparse_name(column.name)} = {format_r_vector(column)}" for column in columns)
    return escape_r_code(f"list2DF(list({arguments}))")


def escape_r_code(code: str) -> str:
    """Return equivalent R code without control characters, which could reorder or hide text on a terminal."""

    def escape_token(match: re.Match[str]) -> str:
        token = match[0]
        if token.isprintable():
            return token
        # R rejects Unicode escapes in backticks, and any literal that has both Unicode and octal escapes.
        has_unicode_escape = any(escape in "uU" for escape in re.findall(r"\\(.)", token))
        return "".join(_escape_r_character(character, has_unicode_escape) for character in token)

    escaped_code = _R_COMMENT_OR_LITERAL.sub(escape_token, code)
    return re.sub(r"[^\S\n ]", " ", escaped_code)  # what remains is whitespace between tokens


def _escape_r_character(character: str, use_unicode_escape: bool) -> str:
    if character.isprintable():
        return character
    if use_unicode_escape:
        return f"\\U{{{ord(character):x}}}"
    return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogatepass"))


def format_r_vector(entry: Entry) -> str:
    """Return an R expression for the vector or matrix in `entry`."""
    if entry.r_type is RType.STRINGS:
        return quote_r_string(entry.strings[0])
    if entry.r_type in _R_TEMPLATES:
        vector = _R_TEMPLATES[entry.r_type].format(_format_r_numbers(entry))
        return f"matrix({vector}, {len(entry.numbers)})" if entry.numbers.ndim == 2 else vector
    if (levels := entry.numeric_levels) is not None:
        indices = _format_r_numbers(entry)
        return f"{entry.r_type}({indices}, seq_len({len(levels.numbers)}), labels = {format_r_vector(levels)})"
    labels = f"c({_join_items(_format_labels(entry, quote_r_string, 'NA'))})"
    if entry.r_type is RType.TEXT:
        return labels
    return f"{entry.r_type}({labels}, c({_join_items(map(quote_r_string, dict.fromkeys(entry.strings)))}))"


def format_python_frame(columns: Iterable[Entry]) -> str:
    """Return a Python expression for a pandas DataFrame of `columns`."""
    items = "".join(f"\n  {column.name!r}: {_format_python_column(column)}," for column in columns)
    return f"pd.DataFrame({{{items}}})"


def _format_r_numbers(entry: Entry) -> str:
    def format_number(number: float) -> str:
        return "NA" if math.isnan(number) else repr(number).removesuffix(".0").replace("inf", "Inf")

    return f"c({_join_items(map(format_number, entry.numbers.ravel('F').tolist()))})"


def _format_python_number(number: float, r_type: RType) -> str:
    if math.isnan(number) and r_type is not RType.DOUBLE:
        return "None"
    if not math.isfinite(number):
        return f'float("{number}")'
    if r_type is RType.LOGICAL:
        return repr(bool(number))
    return repr(number) if r_type is RType.DOUBLE else repr(number).removesuffix(".0")


def _format_python_column(entry: Entry) -> str:
    if entry.r_type in _PYTHON_TEMPLATES:
        items = [_format_python_number(number, entry.r_type) for number in entry.numbers.ravel("F").tolist()]
        literal = f"[{_join_items(items)}]"
        is_dtype_inferred = entry.r_type in (RType.INTEGER, RType.LOGICAL) and "None" not in items
        return literal if is_dtype_inferred else _PYTHON_TEMPLATES[entry.r_type].format(literal)
    ordered_argument = ", ordered=True" if entry.r_type is RType.ORDERED else ""
    if entry.numeric_levels is not None:
        codes = _join_items("-1" if math.isnan(index) else str(int(index) - 1) for index in entry.numbers.tolist())
        return f"pd.Categorical.from_codes([{codes}], {_format_python_column(entry.numeric_levels)}{ordered_argument})"
    labels = f"[{_join_items(_format_labels(entry, repr, 'None'))}]"
    if entry.r_type is RType.TEXT:
        return labels
    return f"pd.Categorical({labels}, {list(dict.fromkeys(entry.strings))!r}{ordered_argument})"


def _format_labels(entry: Entry, quote: Callable[[str], str], missing_literal: str) -> list[str]:
    literals = [quote(label) for label in entry.strings]
    return [missing_literal if math.isnan(index) else literals[int(index) - 1] for index in entry.numbers.tolist()]


def _join_items(items: Iterable[str]) -> str:
    """Join with commas, and wrap lines only between items. NUL stands in for the spaces inside an item."""
    text = ", ".join(item.replace(" ", "\0") for item in items)
    wrapped = fill(text, _LINE_WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
    return wrapped.replace("\0", " ")
