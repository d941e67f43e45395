"""Vectorized predicates and conversions for a column of text cells, implemented with Arrow compute functions."""

import json

import pyarrow as pa
import pyarrow.compute as pc

MISSING_MARKERS = ("", "NA")
# These denote a missing value in numeric, logical and date columns only. In a text column they are labels, as in R.
EXTRA_MISSING_MARKERS = (
    *("na", "n/a", "N/A", "n.a.", "#N/A", "<NA>"),
    *("NaN", "nan", "NAN", "NaT", "NULL", "null", "\\N", "."),
)
ALL_MISSING_MARKERS = MISSING_MARKERS + EXTRA_MISSING_MARKERS
STRAY_TEXT_HINT = "correct it, or name it with the option `na_values` if it marks a missing value"

# An operation that fails usually fails on the first cells, so it is tried on this many before the whole column.
_PROBE_ROW_COUNT = 100
_MAX_QUOTED_LENGTH = 60


class ColumnParseError(Exception):
    """A column cannot be parsed. The message completes a sentence whose subject is the column's name."""


def match_cells(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    """Return a mask of the cells that match `pattern` in full. It is null where the cell is null."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether every non-null cell matches `pattern` in full."""
    return all(pc.all(match_cells(part, pattern), min_count=0).as_py() for part in (cells[:_PROBE_ROW_COUNT], cells))


def compute_true_fraction(mask: pa.ChunkedArray) -> float:
    """Return the fraction of the non-null elements of `mask` that are true, or 0 if all are null."""
    return float(pc.mean(mask).as_py() or 0)


def describe_first_cell(cells: pa.ChunkedArray, mask: pa.ChunkedArray) -> str:
    """Return the row number and text of the first cell selected by `mask`, for use in an error message."""
    row_index = pc.index(mask, True).as_py()
    text = cells[row_index].as_py()[:_MAX_QUOTED_LENGTH]
    return f"row {row_index + 1} ({json.dumps(text, ensure_ascii=False)})"


def describe_first_mismatch(cells: pa.ChunkedArray, pattern: str) -> str:
    """Return the row number and text of the first cell that does not match `pattern`."""
    return describe_first_cell(cells, pc.invert(match_cells(cells, pattern)))


def replace_with_null(cells: pa.ChunkedArray, markers: tuple[str, ...]) -> pa.ChunkedArray:
    """Return `cells` with every occurrence of one of `markers` replaced by null."""
    is_marker = pc.is_in(cells, pa.array(markers, cells.type))
    return pc.if_else(is_marker, None, cells) if pc.any(is_marker).as_py() else cells


def try_cast(cells: pa.ChunkedArray, *data_types: pa.DataType) -> pa.ChunkedArray | None:
    """Cast `cells` to the first of `data_types` that represents them all, or return None if none does."""
    for data_type in data_types:
        try:
            cells[:_PROBE_ROW_COUNT].cast(data_type)
            return cells.cast(data_type)
        except pa.ArrowInvalid:
            continue
    return None
