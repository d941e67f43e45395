"""Parsing of numbers that have a decimal point or a decimal comma, and optional thousands separators."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from parity.files.cells import (
    ALL_MISSING_MARKERS,
    MISSING_MARKERS,
    STRAY_TEXT_HINT,
    ColumnParseError,
    all_match,
    compute_true_fraction,
    describe_first_cell,
    describe_first_mismatch,
    match_cells,
    replace_with_null,
    try_cast,
)

_GROUP_SEPARATOR = "[ \u00a0\u202f\u2009'’]"  # Thousands separators that are never a decimal mark.
_OTHER_MARK = {".": ",", ",": "."}
_MAX_LABEL_COUNT = 12


def _build_number_pattern(decimal_mark: str, group_separator: str = _GROUP_SEPARATOR) -> str:
    integer_part = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group_separator}\d{{3}})+)"
    mantissa = rf"(?:{integer_part}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
    return rf"[-+−]?(?:{mantissa}(?:[eE][-+−]?\d+)?|(?i:inf|infinity))"


# Regular expressions by decimal mark. _GROUPED also accepts the other mark as a thousands separator.
_PLAIN = {mark: _build_number_pattern(mark) for mark in ".,"}
_GROUPED = {mark: _build_number_pattern(mark, f"(?:{_GROUP_SEPARATOR}|[{_OTHER_MARK[mark]}])") for mark in ".,"}
_AMBIGUOUS = {mark: rf"[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}" for mark in ".,"}  # 1,234 or 1.234
_NUMBER = f"(?:{_GROUPED['.']}|{_GROUPED[',']})"
_NUMBER_WITH_UNIT = rf"(?:[-<>≤≥~(='$€£¥ ]|[A-Z]{{3}} )*{_NUMBER}(?:\D{{0,12}}|[^\d-]{{2,8}}[23])"  # $5, 12%, 2.11 mg
_NON_INTEGER = r"[-+−<>$€£]?[\d.,]*\d[.,]\d+(?:[eE][-+]?\d+)?\D{0,12}"


@dataclass(frozen=True)
class DecimalContext:
    """The evidence for the decimal mark outside a column. It is evaluated only for a column that is ambiguous.

    Attributes
    ----------
    decimal : str or None
        The decimal mark that the user gave.
    columns : sequence of pyarrow.ChunkedArray
        All columns of the file.
    separator : str or None
        The separator of a text file.
    float_decimal_mark : str or None
        The decimal mark of the columns that the CSV parser has already converted, if there are any.
    """

    decimal: str | None
    columns: Sequence[pa.ChunkedArray]
    separator: str | None
    float_decimal_mark: str | None

    @cached_property
    def required_marks(self) -> set[str]:
        """The decimal marks that some column requires, because it cannot be parsed with the other mark."""
        marks = {self.float_decimal_mark} if self.float_decimal_mark else set()
        for column in self.columns:
            if column.type == pa.string():
                cells = replace_with_null(column, ALL_MISSING_MARKERS)
                valid_marks = {mark for mark in ".," if all_match(cells, _GROUPED[mark])}
                if len(valid_marks) == 1:
                    marks |= valid_marks
        return marks


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    return re.fullmatch(_NUMBER, cell) is not None


def is_decimal_sample(sample: Sequence[str], decimal_mark: str) -> bool:
    """Return whether all cells of `sample` are numbers, and at least one uses `decimal_mark` unambiguously."""
    cells = {cell.strip() for cell in sample}.difference(MISSING_MARKERS)
    has_unambiguous_mark = any(
        decimal_mark in cell and not re.fullmatch(_AMBIGUOUS[decimal_mark], cell) for cell in cells
    )
    return has_unambiguous_mark and all(re.fullmatch(_PLAIN[decimal_mark], cell) for cell in cells)


def parse_unambiguous_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse each cell on its own as float64. The result is null for text, and for an ambiguous cell such as 1,234."""
    is_plain = match_cells(cells, f"{_PLAIN['.']}|{_PLAIN[',']}")
    is_ambiguous = match_cells(cells, f"{_AMBIGUOUS['.']}|{_AMBIGUOUS[',']}")
    return _normalize_numbers(pc.if_else(pc.and_not(is_plain, is_ambiguous), cells, None)).cast(pa.float64())


def parse_numeric_cells(cells: pa.ChunkedArray, context: DecimalContext) -> pa.ChunkedArray | None:
    """Parse `cells` as `parse_numbers` does, but treat each cell that is not a number as missing."""
    return parse_numbers(pc.if_else(match_cells(cells, _NUMBER), cells, None), context)


def parse_numbers(cells: pa.ChunkedArray, context: DecimalContext) -> pa.ChunkedArray | None:
    """Parse `cells` as int64 or float64, or return None if any cell is not a number.

    Parameters
    ----------
    cells : pyarrow.ChunkedArray
        Text, with missing values already replaced by null.
    context : DecimalContext
        The decimal mark, or the evidence from which to detect it.

    Raises
    ------
    ColumnParseError
        If the decimal mark is ambiguous or inconsistent.
    """
    decimal = context.decimal
    values = try_cast(cells, pa.int64()) if decimal == "," else try_cast(cells, pa.int64(), pa.float64())
    if values is not None:
        if not decimal and values.type == pa.float64():
            _reject_ambiguous_points(cells, context)
        return values
    if not all_match(cells, _NUMBER):
        return None
    decimal_mark = decimal or _detect_decimal_mark(cells, context)
    if not all_match(cells, _GROUPED[decimal_mark]):
        location = describe_first_mismatch(cells, _GROUPED[decimal_mark])
        raise ColumnParseError(
            f"has a number in {location} whose decimal mark is not {decimal_mark!r}: use one mark throughout"
        )
    ungrouped_cells = pc.replace_substring(cells, _OTHER_MARK[decimal_mark], "")
    return try_cast(_normalize_numbers(ungrouped_cells), pa.int64(), pa.float64())


def reject_malformed_numbers(cells: pa.ChunkedArray) -> None:
    """Raise `ColumnParseError` for a mostly numeric text column, which would otherwise be fitted as a factor."""
    distinct_cells = pc.unique(cells).drop_null()
    is_numeric = match_cells(distinct_cells, _NUMBER)
    if (
        compute_true_fraction(is_numeric) >= 0.5
        or compute_true_fraction(pc.is_in(cells.drop_null(), distinct_cells.filter(is_numeric))) >= 0.5
    ):
        hint = STRAY_TEXT_HINT
    elif _looks_like_measurements(cells, distinct_cells, _NUMBER_WITH_UNIT):
        hint = "leave the bare number in each cell"
    else:
        return
    raise ColumnParseError(f"has text among its numbers in {describe_first_mismatch(cells, _NUMBER)}: {hint}")


def reject_numbers_stored_as_text(cells: pa.ChunkedArray) -> None:
    """Raise `ColumnParseError` for non-integer measurements in a column of type text. Integers may be labels."""
    if _looks_like_measurements(cells, pc.unique(cells).drop_null(), _NON_INTEGER):
        is_malformed = pc.invert(match_cells(cells, _NUMBER))
        location = describe_first_cell(cells, is_malformed if pc.any(is_malformed).as_py() else cells.is_valid())
        raise ColumnParseError(
            f"holds numbers but is stored as text, as in {location}: save it as numbers or as a factor"
        )


def _normalize_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Rewrite numbers in which any point or comma is a decimal mark in the syntax that Arrow parses."""
    normalized = pc.replace_substring_regex(cells, _GROUP_SEPARATOR, "")
    normalized = pc.replace_substring(normalized, ",", ".")
    return pc.replace_substring(normalized, "−", "-")


def _reject_ambiguous_points(cells: pa.ChunkedArray, context: DecimalContext) -> None:
    """Raise `ColumnParseError` if there is reason to suspect that the points in `cells` separate thousands."""
    if not _is_ambiguous(cells, "."):
        return
    if "," in context.required_marks:
        raise _make_ambiguity_error(cells, ".")
    # In a workbook, which has no separator, the numeric cells say nothing about the notation of the text cells.
    if context.separator == "," or (context.separator and "." in context.required_marks):
        return
    # A format with three decimals writes 950 as 950.000, and rarely ends every number with a zero. Semicolons are
    # the separator of the locales that write 1.200 for 1200.
    has_whole_numbers = not all_match(cells, _AMBIGUOUS["."])
    has_only_round_numbers = context.separator == ";" and all_match(cells, ".*0")
    if has_whole_numbers or has_only_round_numbers:
        raise _make_ambiguity_error(cells, ".")


def _detect_decimal_mark(cells: pa.ChunkedArray, context: DecimalContext) -> str:
    if all_match(cells, _PLAIN["."]):
        _reject_ambiguous_points(cells, context)
        return "."
    if all_match(cells, _PLAIN[","]):
        if _is_ambiguous(cells, ",") and "," not in context.required_marks:
            raise _make_ambiguity_error(cells, ",")
        return ","
    decimal_mark = max(".,", key=lambda mark: _compute_match_fraction(cells, _GROUPED[mark]))
    # In a column with 2.5, the cell 1,234 may be a typo for 1.234. Only a cell with two marks, such as 1,234.5 or
    # 1,234,567, proves that the column has thousands separators.
    if all_match(cells, _GROUPED[decimal_mark]) and not _compute_match_fraction(cells, ".*[.,].*[.,].*"):
        raise _make_ambiguity_error(cells, _OTHER_MARK[decimal_mark])
    return decimal_mark


def _compute_match_fraction(cells: pa.ChunkedArray, pattern: str) -> float:
    return compute_true_fraction(match_cells(cells, pattern))


def _is_ambiguous(cells: pa.ChunkedArray, mark: str) -> bool:
    """Return whether `mark` occurs, and is valid in every cell both as a decimal mark and as a thousands separator."""
    pattern = _AMBIGUOUS[mark]
    return all_match(cells, rf"{pattern}|[-+−]?\d+") and _compute_match_fraction(cells, pattern) > 0


def _make_ambiguity_error(cells: pa.ChunkedArray, mark: str) -> ColumnParseError:
    location = describe_first_cell(cells, pc.match_substring(cells, mark))
    return ColumnParseError(
        f"is ambiguous in {location}: {mark!r} may mark decimals or thousands. "
        f"Give the option `decimal`: {mark!r} for decimals, {_OTHER_MARK[mark]!r} for thousands"
    )


def _looks_like_measurements(cells: pa.ChunkedArray, distinct_cells: pa.Array, pattern: str) -> bool:
    """Return whether most values match `pattern`, and there are too many for labels such as "10 mg" and "20 mg"."""
    non_null_count = len(cells) - cells.null_count
    has_many_values = len(distinct_cells) > min(_MAX_LABEL_COUNT, non_null_count / 2)
    return has_many_values and _compute_match_fraction(distinct_cells, pattern) >= 0.5
