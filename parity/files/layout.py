"""Location of the table within a grid of text that may also have titles, empty rows and row names."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import multimode

import pyarrow as pa
import pyarrow.compute as pc

from parity.errors import ParityError
from parity.files.numbers import is_number

HEADER_SEARCH_ROWS = 100


def get_used_width(row: Sequence[str]) -> int:
    """Return the number of cells in `row` up to and including the last non-blank one."""
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


def find_header(rows: Sequence[Sequence[str]], requested_names: Collection[str]) -> int:
    """Return the index of the header row.

    The header is the row that contains the most `requested_names`. Ties go to a row that precedes the numeric data,
    then to one that is as wide as the data, then to one that follows an empty row, then to the earliest.
    """
    rows = [[cell.strip() for cell in row] for row in rows]
    used_widths = {index: get_used_width(row) for index, row in enumerate(rows) if any(row)}
    if not used_widths:
        raise ParityError("the file is empty")
    modal_width = max(multimode(used_widths.values()))
    table_indices = [index for index, width in used_widths.items() if width >= min(2, modal_width)]
    numeric_indices = {index for index in table_indices if any(map(is_number, rows[index]))}

    # The data starts at the first two consecutive rows that contain numbers. The last row is paired with itself.
    index_pairs = pairwise([*table_indices, table_indices[-1]])
    data_start = next((pair[0] for pair in index_pairs if numeric_indices.issuperset(pair)), len(rows))
    candidate_indices = {index for index in table_indices if index < data_start and not rows[index][0].startswith("# ")}

    def score_row(index: int) -> tuple[int, ...]:
        name_count = sum(name in requested_names for name in set(rows[index]))
        precedes_data = index in candidate_indices
        follows_empty_row = precedes_data and index - 1 not in used_widths
        return name_count, precedes_data, min(used_widths[index], modal_width), follows_empty_row, -index

    header_index = max(used_widths, key=score_row)
    header = rows[header_index]
    if all(is_number(cell) and cell not in requested_names for cell in header if cell):
        raise ParityError(f"the table has no header: it starts with the numbers {header[:5]}. Name its columns")
    return header_index


def find_empty_rows(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray | None:
    """Return a mask of the rows in which every cell is empty, or None if there are no such rows."""
    is_empty_row = True
    for column in columns:
        is_empty_cell = pc.equal(column, "") if column.type == pa.string() else column.is_null()
        is_empty_row = pc.and_(is_empty_row, is_empty_cell)
        if not pc.any(is_empty_row).as_py():
            return None
    return is_empty_row


def trim_table(names: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> pa.Table:
    """Build a table without surrounding whitespace, empty rows and unnamed empty columns."""
    names = [name.strip() for name in names]
    trimmed_columns = [pc.utf8_trim_whitespace(column) if column.type == pa.string() else column for column in columns]
    table = pa.table(trimmed_columns, names)
    if (is_empty_row := find_empty_rows(table.columns)) is not None:
        table = table.filter(pc.invert(is_empty_row))
    if not table.num_rows:
        return table
    return table.select([index for index, name in enumerate(names) if name or not _is_blank(table[index])])


def drop_row_names(table: pa.Table) -> pa.Table:
    """Drop an unnamed first column of unique values, which is how R's write.csv and pandas write row names."""
    has_row_names = table.num_rows and not table.column_names[0] and len(pc.unique(table[0])) == table.num_rows
    return table.remove_column(0) if has_row_names else table


def _is_blank(column: pa.ChunkedArray) -> bool:
    return bool(column.type == pa.string() and pc.all(pc.equal(column, "")).as_py())
