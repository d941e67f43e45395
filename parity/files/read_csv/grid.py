"""The unconverted cells of a text file, aligned with the data frame that `read_table` made of it.

The layout is recovered from the frame's column names and row count, so it cannot disagree with the reader's choice.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from parity.files.layout import HEADER_SEARCH_ROWS, find_empty_rows

_SEPARATORS = ",\t;| "
_R_SAMPLE_ROW_COUNT = 4  # read.csv counts the columns in the header and in this many rows.


@dataclass(frozen=True)
class Header:
    """The header row.

    Attributes
    ----------
    cells : list of str
        The names as read.csv tokenizes them: it strips spaces and tabs, except inside quotes.
    preceding_lines : list of str
        The lines above the header.
    lines : list of str
        The lines of the header, which are several if a quoted name has a line break.
    """

    separator: str
    cells: list[str]
    preceding_lines: list[str]
    lines: list[str]


@dataclass(frozen=True)
class Grid:
    """The cells of the requested columns, and the irregularities of the rows that hold them.

    Attributes
    ----------
    indices : dict
        The index in the file's rows of each column of the frame.
    cells : dict
        The text of each requested column, with one cell for each row of the frame.
    width : int
        The number of cells in the longest row, or in the header.
    has_row_names : bool
        Whether the rows start with a cell for which the header has no name, as R's write.table writes them.
    is_shifted : bool
        Whether the first rows end with a surplus separator, which makes read.csv misassign the names.
    stray_quote_cells : set of str
        The unquoted cells that contain a quote.
    """

    header: Header
    indices: dict[str, int]
    cells: dict[str, pa.ChunkedArray]
    width: int
    has_row_names: bool
    is_shifted: bool
    has_empty_rows: bool
    stray_quote_cells: set[str]

    @property
    def names(self) -> list[str]:
        """The header's cells, preceded by an empty name for any row names."""
        return [""] * self.has_row_names + self.header.cells


def locate_header(content: bytes, column_names: Collection[str]) -> Header | None:
    """Return the first row of UTF-8 `content` that has the most `column_names`, or None if no row has any."""
    lines = list(islice(_iterate_lines(content), 10 * HEADER_SEARCH_ROWS))
    best_header, best_score = None, (1, False)
    for separator in _SEPARATORS:
        rows = _split_sample(lines, separator)
        for index, (row, start, end) in enumerate(rows):
            name_count = len({cell.strip() for cell in row}.intersection(column_names))
            # The header of a single column matches under any separator, but a decimal comma must not split its rows.
            is_consistent = name_count > 0 and all(not "".join(cells[len(row) :]) for cells, _, _ in rows[index:])
            if name_count and (best_header is None or (name_count, is_consistent) > best_score):
                text = "".join(lines[start:end])
                cells = [cell if f'"{cell}"' in text else cell.strip(" \t") for cell in row]
                best_header = Header(separator, cells, lines[:start], lines[start:end])
                best_score = name_count, is_consistent
    return best_header


def read_grid(
    content: bytes, header: Header, column_names: Sequence[str], requested_names: Collection[str], row_count: int
) -> Grid:
    """Split the rows below `header`, given the `column_names` and the `row_count` of the frame."""
    separator = header.separator
    body = memoryview(content)[len("".join(header.preceding_lines + header.lines).encode()) :]
    stray_quote_cells: set[str] = set()
    if separator != " " and b'"' in content and not _has_regular_quotes(body, separator):
        body, stray_quote_cells = _normalize_quotes(body, separator)

    names = [cell.strip() for cell in header.cells]
    named_indices = [index for index, name in enumerate(names) if name]
    if len(column_names) in (len(names), len(named_indices)):  # Either all unnamed columns are kept, or none is.
        kept_indices = range(len(names)) if len(column_names) == len(names) else named_indices
        indices = dict(zip(column_names, kept_indices, strict=True))
        table = _parse_with_arrow(body, separator, len(names), [indices[name] for name in requested_names])
        if table is not None and table.num_rows == row_count:
            cells = {name: table[str(indices[name])] for name in requested_names}
            return Grid(header, indices, cells, len(names), False, False, False, stray_quote_cells)

    table = _parse_with_arrow(body, separator, len(names), range(len(names)))
    columns, sample_width = (table.columns, len(names)) if table else _parse_ragged_rows(body, separator, len(names))
    trimmed_columns = [pc.utf8_trim_whitespace(column) for column in columns]
    if (is_empty_row := find_empty_rows(trimmed_columns)) is not None:
        columns = [column.filter(pc.invert(is_empty_row)) for column in columns]
    is_blank = [pc.all(pc.equal(column, "")).as_py() for column in trimmed_columns]
    has_row_names = not all(is_blank[len(names) :])
    names = [""] * has_row_names + names
    filled_indices = [index for index, name in enumerate(names) if name or not is_blank[index]]
    # If the frame has one column fewer, the reader has dropped the first as row names.
    indices = dict(zip(reversed(column_names), reversed(filled_indices), strict=False))
    return Grid(
        header,
        indices,
        {name: columns[indices[name]] for name in requested_names},
        len(columns),
        has_row_names,
        is_shifted=sample_width > len(names),
        has_empty_rows=is_empty_row is not None,
        stray_quote_cells=stray_quote_cells,
    )


def _iterate_lines(content: bytes | memoryview) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _split_sample(lines: list[str], separator: str) -> list[tuple[list[str], int, int]]:
    """Return the cells of each of the first rows, with the start and end indices of its lines."""
    reader = csv.reader(_strip_lines(iter(lines), separator), delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    try:
        for row in islice(reader, HEADER_SEARCH_ROWS):
            rows.append((row, start, reader.line_num))
            start = reader.line_num
    except csv.Error:  # With the wrong separator, a quote may never be closed.
        return rows
    return rows


def _strip_lines(lines: Iterator[str], separator: str) -> Iterator[str]:
    """Remove trailing spaces if the separator is a space, because R does not count them as a cell."""
    return (line.rstrip() + "\n" for line in lines) if separator == " " else lines


def _has_regular_quotes(body: memoryview, separator: str) -> bool:
    """Return whether every quote belongs to a cell that starts with one. Arrow's regular expressions are fast."""
    cell = rf'(?:"(?:[^"]|"")*"|)[^"{separator}\r\n]*'
    offsets = pa.array([0, len(body)], pa.int64()).buffers()[1]
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(body)])
    return bool(pc.match_substring_regex(text, rf"^{cell}(?:[{separator}\r\n]{cell})*$")[0].as_py())


def _normalize_quotes(body: memoryview, separator: str) -> tuple[memoryview, set[str]]:
    """Move any padding inside the quotes that follow it, as R reads it, and collect the cells with a stray quote."""
    stray_quote_cells = set()

    def replace_cell(match: re.Match[str]) -> str:
        padding, quoted_text = match.groups()
        if quoted_text is None:
            stray_quote_cells.add(match[0])
            return match[0]
        return f'"{padding}{quoted_text}"'

    boundary = rf"{separator}\r\n"
    pattern = rf'(?<![^{boundary}])(?:( *)"((?:[^"]|"")*+)"|[^"{boundary}]++"[^{boundary}]*)'
    return memoryview(re.sub(pattern, replace_cell, str(body, "utf-8")).encode()), stray_quote_cells


def _parse_with_arrow(body: memoryview, separator: str, width: int, indices: Collection[int]) -> pa.Table | None:
    """Return the columns at `indices` as text, or None unless every row has `width` cells."""
    if separator == " ":
        return None
    types = {str(index): pa.string() for index in indices}
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            pyarrow.csv.ReadOptions(column_names=[str(index) for index in range(width)]),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None


def _parse_ragged_rows(body: memoryview, separator: str, min_width: int) -> tuple[list[pa.ChunkedArray], int]:
    """Return the columns, padded with empty cells, and the width of the rows in which read.csv counts the columns."""
    lines = _strip_lines(_iterate_lines(body), separator)
    rows = list(filter(None, csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ")))
    columns = zip_longest([""] * min_width, *rows, fillvalue="")
    sample_width = max(map(len, rows[:_R_SAMPLE_ROW_COUNT]))
    return [pa.chunked_array([column[1:]], pa.string()) for column in columns], sample_width
