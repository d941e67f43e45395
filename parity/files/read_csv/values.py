"""Differences in the values of one column, and the R statements that remove them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from parity.files.cells import all_match, replace_with_null
from parity.files.read_csv.conversion import are_equal, convert_like_r, is_missing_number_in_r, is_numeric
from parity.files.read_csv.differences import DifferenceKind
from parity.files.read_csv.r_dates import ISO_DATE, PARSE_TIME_DEFINITION, format_date_conversion
from parity.files.read_csv.r_syntax import format_column, format_string, format_vector

_MAX_LISTED_MARKERS = 5


@dataclass(frozen=True, eq=False)
class ModelColumn:
    """A column that the model uses.

    Attributes
    ----------
    name, spelling : str
        The name in the frame, and in the model.
    cells, values : pyarrow.ChunkedArray
        The text in the file, and what `read_table` made of it.
    is_label : bool
        Whether the model uses the column only in calls such as `factor(x)`.
    """

    name: str
    spelling: str
    cells: pa.ChunkedArray
    values: pa.ChunkedArray
    is_label: bool

    @cached_property
    def missing_markers(self) -> list[str]:
        """The distinct cells that `read_table` reads as missing, with their padding."""
        return sorted(pc.unique(self.cells.filter(self.values.is_null())).to_pylist())

    @cached_property
    def trimmed_cells(self) -> pa.ChunkedArray:
        """The cells without padding, and null where the value is missing."""
        return pc.utf8_trim_whitespace(replace_with_null(self.cells, tuple(self.missing_markers)))

    @cached_property
    def is_padded(self) -> bool:
        """Whether a cell that is not missing has whitespace around it."""
        return bool(pc.any(pc.not_equal(self.trimmed_cells, self.cells)).as_py())

    def has_value(self, cell: str) -> bool:
        """Return whether `cell` occurs in the column and is not missing there."""
        return cell not in self.missing_markers and pc.index(self.cells, cell).as_py() >= 0

    def matches_r(self, na_strings: list[str], dec: str = ".") -> bool:
        """Return whether `read.csv` with these arguments gives the same values. No value may be in `na_strings`."""
        present_markers = [marker for marker in na_strings if marker in self.missing_markers]
        return are_equal(convert_like_r(self.cells, present_markers, dec), self.values)


def describe_value_differences(column: ModelColumn) -> Iterator[tuple[DifferenceKind, str]]:
    """Yield the kind and the description of each difference from a plain `read.csv`."""
    if column.matches_r(["NA"]):
        return
    is_text = column.values.type == pa.string()
    is_temporal = pa.types.is_temporal(column.values.type)
    markers = [marker for marker in column.missing_markers if marker != "NA"]
    if (is_text or is_temporal) and any(not marker.strip() for marker in markers):
        yield DifferenceKind.BLANK_LABEL, "a blank cell is missing, but read.csv makes it a label"
    markers = [marker for marker in markers if marker.strip()]
    if is_numeric(column.values):
        markers = [marker for marker in markers if not is_missing_number_in_r(marker)]
    if markers:
        listed_markers = " or ".join(map(format_string, markers[:_MAX_LISTED_MARKERS]))
        yield DifferenceKind.MISSING_MARKER, f"{listed_markers} is missing, but read.csv keeps it as a value"
    if column.matches_r(column.missing_markers):
        return

    r_values = convert_like_r(column.trimmed_cells)
    if are_equal(r_values, column.values) or (is_temporal and _has_iso_labels(column)):
        if column.is_padded:
            yield DifferenceKind.PADDING, "whitespace around a cell is removed, but read.csv keeps it in a label"
    elif is_temporal:
        yield DifferenceKind.DATE, "the cells are dates, but read.csv reads them as labels"
    elif is_text:
        yield DifferenceKind.LABELS, "the cells are labels, but read.csv converts them to another type"
    elif is_numeric(column.values):
        yield DifferenceKind.NUMBER_FORMAT, _describe_number_format(column, r_values)
    else:
        yield DifferenceKind.LOGICAL, "the cells are logical, but read.csv accepts only TRUE, FALSE, T and F as logical"


def format_conversion(column: ModelColumn, na_strings: list[str]) -> list[str]:
    """Return the R statements that convert the column, once `read.csv` has read it as text with `na_strings`."""
    target = expression = format_column(column.spelling)
    statements = []
    if markers := [marker for marker in column.missing_markers if marker not in na_strings]:
        statements.append(f"{target}[{target} %in% {format_vector(map(format_string, markers))}] <- NA")
    if column.is_padded:
        expression = rf'trimws({expression}, whitespace = "[\\h\\v]")'
    if is_numeric(column.values):
        group_separators, replacements = _find_number_format(column)
        if group_separators:
            expression = f'gsub({format_string(f"[{group_separators}]")}, "", {expression})'
        for character, replacement in replacements.items():
            expression = f'gsub("{character}", "{replacement}", {expression})'
        expression = f"as.numeric({expression})"
    elif pa.types.is_boolean(column.values.type):
        expression = f"as.logical(toupper({expression}))"
    elif pa.types.is_temporal(column.values.type):
        expression, needs_definition = format_date_conversion(expression, column.trimmed_cells, column.values)
        statements += [PARSE_TIME_DEFINITION] * needs_definition
    return statements + [f"{target} <- {expression}"] * (expression != target)


def _has_iso_labels(column: ModelColumn) -> bool:
    """Return whether the dates serve only as levels, whose names and order are those of the text."""
    return column.is_label and all_match(column.trimmed_cells, ISO_DATE)


def _find_number_format(column: ModelColumn) -> tuple[str, dict[str, str]]:
    """Return the thousands separators of a numeric column, and the replacements for its decimal mark and minus sign."""
    cells = column.trimmed_cells
    symbols = pc.unique(pc.replace_substring_regex(cells, "[-+0-9a-zA-Z]+", "")).drop_null()
    characters = set("".join(symbols.to_pylist()))
    # Under the right decimal mark, removing every other symbol gives the values.
    for decimal_mark in ".,":
        group_separators = "".join(sorted(characters - {decimal_mark, "−"}))
        bare_cells = pc.replace_substring_regex(cells, f"[{group_separators}]", "") if group_separators else cells
        if are_equal(convert_like_r(pc.replace_substring(bare_cells, "−", "-"), dec=decimal_mark), column.values):
            break
    replacements = {",": "."} if decimal_mark == "," else {}
    replacements["−"] = "-"
    return group_separators, {old: new for old, new in replacements.items() if old in characters}


def _describe_number_format(column: ModelColumn, r_values: pa.ChunkedArray) -> str:
    group_separators, replacements = _find_number_format(column)
    is_present_by_feature = {
        "thousands separators": bool(group_separators),
        "decimal commas": "," in replacements,
        "Unicode minus signs": "−" in replacements,
    }
    features = " and ".join(feature for feature, is_present in is_present_by_feature.items() if is_present)
    r_reading = "other numbers" if is_numeric(r_values) else "labels"
    return f"the cells are numbers{features and f' with {features}'}, but read.csv reads them as {r_reading}"
