"""Detection of the differences between `read_table` and `read.csv(file)` that reach a model."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from parity.data.names import make_r_name, resolve_column_name
from parity.files import excel, parquet, r_data, statistical
from parity.files.read_csv.conversion import is_numeric
from parity.files.read_csv.differences import Difference, DifferenceKind, ReadCsvNotice
from parity.files.read_csv.grid import Grid, locate_header, read_grid
from parity.files.read_csv.r_code import format_r_code, make_r_names
from parity.files.read_csv.usage import ColumnUsage
from parity.files.read_csv.values import ModelColumn, describe_value_differences
from parity.files.source import read_content

_SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", "|": "vertical bars", " ": "spaces"}


def compare_with_read_csv(
    path: Path, data: pd.DataFrame, usage: ColumnUsage, encoding: str = "utf-8"
) -> ReadCsvNotice | None:
    """Compare the columns that a model uses with what `read.csv(path)` gives in a UTF-8 locale.

    Parameters
    ----------
    path : Path
        The file. A pipe cannot be read a second time, so it is not compared.
    data : pandas.DataFrame
        What `read_table` returned for `path`.
    usage : ColumnUsage
        The model's use of the columns.
    encoding : str
        The encoding that `read_table` was given.

    Returns
    -------
    ReadCsvNotice or None
        None if there is no difference, or if `path` is not a text file.
    """
    column_names = list(data.columns)
    spellings = usage.find_spellings(column_names)
    if not spellings or not path.is_file():
        return None
    raw_content = read_content(path)
    if not _is_text(raw_content):
        return None
    is_ascii = encoding == "utf-8" and raw_content.isascii()  # Skipping ASCII avoids two copies of a large file.
    content = raw_content if is_ascii else raw_content.decode(encoding).removeprefix("\ufeff").encode()
    if (header := locate_header(content, set(column_names))) is None:
        return None
    grid = read_grid(content, header, column_names, spellings, len(data))
    value_names = {resolve_column_name(name, column_names) for name in usage.value_names}
    columns = [
        ModelColumn(name, spelling, grid.cells[name], _convert_to_arrow(data[name]), is_label=is_label)
        for name, spelling in spellings.items()
        for is_label in [not usage.has_dot and name not in value_names]
    ]

    has_utf8_mark = raw_content.startswith(codecs.BOM_UTF8)
    if has_utf8_mark or raw_content == content:
        encoding = "utf-8-sig" if has_utf8_mark else "utf-8"
    file_differences = [
        *_describe_encoding_differences(grid, columns, content, raw_content, encoding),
        *_describe_layout_differences(grid, columns, usage),
    ]
    differences = [Difference(kind, tuple(spellings), description) for kind, description in file_differences]
    differences += _find_unnamed_columns(grid) if usage.has_dot else []
    differences += _find_column_differences(grid, columns, usage)
    if not differences:
        return None
    return ReadCsvNotice(differences, format_r_code(path, encoding, grid, columns, has_dot=usage.has_dot))


def _is_text(content: bytes) -> bool:
    has_binary_magic = any(re.match(reader.MAGIC, content) for reader in (excel, parquet, r_data))
    return not (has_binary_magic or statistical.detect_format(content))


def _convert_to_arrow(column: pd.Series) -> pa.ChunkedArray:
    values = pa.chunked_array(pa.array(column, from_pandas=True))
    return values.cast(pa.string()) if values.type == pa.large_string() else values


def _describe_encoding_differences(
    grid: Grid, columns: Sequence[ModelColumn], content: bytes, raw_content: bytes, encoding: str
) -> Iterator[tuple[DifferenceKind, str]]:
    header = grid.header
    if encoding == "utf-8-sig":
        # R removes the mark, but only after it has looked for blank lines and for padding.
        if header.preceding_lines:
            is_misread = not "".join(header.preceding_lines).strip("\r\n")
        else:
            is_misread = header.lines[0].startswith(" ") and any(grid.indices[column.name] == 0 for column in columns)
        if is_misread:
            description = "a byte-order mark before whitespace is ignored, but read.csv then misreads the header"
            yield DifferenceKind.BYTE_ORDER_MARK, description
    elif encoding != "utf-8":
        # read.csv fails on an invalid byte in the header, or where it tries the first cell of a column as a number.
        first_row = content[len("".join(header.preceding_lines + header.lines).encode()) :].lstrip().split(b"\n", 1)[0]
        invalid_start = rf'(?:^|[{header.separator}])[-+"\d\s.]*[^\x00-\x7f]'
        if (
            b"\0" in raw_content
            or not "".join(header.lines).isascii()
            or re.search(invalid_start, first_row.decode())
            or not all(pc.all(pc.string_is_ascii(column.cells)).as_py() for column in columns)
        ):
            yield DifferenceKind.ENCODING, f"the text is {encoding}, but read.csv takes it for UTF-8"


def _describe_layout_differences(
    grid: Grid, columns: Sequence[ModelColumn], usage: ColumnUsage
) -> Iterator[tuple[DifferenceKind, str]]:
    header = grid.header
    if header.separator != "," and len(grid.names) > 1:
        separator_name = _SEPARATOR_NAMES[header.separator]
        yield DifferenceKind.SEPARATOR, f"cells are separated by {separator_name}, but read.csv splits at commas"
    if "".join(header.preceding_lines).strip("\r\n"):
        line_number = len(header.preceding_lines) + 1
        yield DifferenceKind.TITLE_ROWS, f"the header is line {line_number}, but read.csv takes the first line for it"
    if grid.is_shifted:
        description = "a separator at the end of a row is ignored, but read.csv then shifts the columns or fails"
        yield DifferenceKind.TRAILING_SEPARATOR, description
    # lm drops a row whose numbers are missing, so an empty row matters only to a model that looks across rows.
    wraps_rows = grid.width > len(grid.names) + 1 and not grid.is_shifted
    drops_empty_rows = usage.is_row_wise and any(is_numeric(column.values) for column in columns)
    if (grid.has_empty_rows or wraps_rows) and not drops_empty_rows:
        yield DifferenceKind.EMPTY_ROWS, "empty rows are skipped, but read.csv reads them as rows"
    if grid.stray_quote_cells:
        stray_cells = pa.array(grid.stray_quote_cells, pa.string())
        is_unpaired = any(cell.count('"') % 2 for cell in grid.stray_quote_cells)
        if is_unpaired or any(pc.any(pc.is_in(column.cells, stray_cells)).as_py() for column in columns):
            description = "a quote inside a cell is text, but read.csv starts a quotation there, which can merge rows"
            yield DifferenceKind.STRAY_QUOTE, description


def _find_unnamed_columns(grid: Grid) -> list[Difference]:
    """Return the difference for the columns that `read_table` leaves out, under the names that R gives them."""
    kept_indices = set(grid.indices.values())
    r_names = tuple(name for index, name in enumerate(make_r_names(grid)) if name and index not in kept_indices)
    description = "an unnamed column of row names or of blanks is left out, but read.csv keeps it, and `.` includes it"
    return [Difference(DifferenceKind.UNNAMED_COLUMN, r_names, description)] if r_names else []


def _find_column_differences(grid: Grid, columns: Sequence[ModelColumn], usage: ColumnUsage) -> list[Difference]:
    r_names = make_r_names(grid)
    names_by_difference = defaultdict(list)
    for column in columns:
        r_name = r_names[grid.indices[column.name]]
        if not r_name:
            description = "the unnamed first column is data, but read.csv takes it for row names"
            names_by_difference[DifferenceKind.UNNAMED_COLUMN, description].append(column.name)
        elif column.spelling in usage.names and r_name != make_r_name(column.name):
            names_by_difference[DifferenceKind.NAME, f"read.csv names it {r_name!r}"].append(column.name)
        for difference in describe_value_differences(column):
            names_by_difference[difference].append(column.name)
    return [Difference(kind, tuple(names), description) for (kind, description), names in names_by_difference.items()]
