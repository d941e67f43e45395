"""Reader for CSV, TSV and other delimited text files."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import groupby, islice, zip_longest
from statistics import multimode

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from parity.errors import ParityError
from parity.files.cells import ALL_MISSING_MARKERS
from parity.files.columns import Column
from parity.files.grid import parse_columns
from parity.files.layout import HEADER_SEARCH_ROWS, find_empty_rows, find_header, get_used_width
from parity.files.numbers import is_decimal_sample, is_number
from parity.files.options import TextOptions

_SEPARATORS = "\t;|,"  # In order of preference. The comma is last because it also occurs inside numbers.
_PADDED_QUOTE = re.compile(rb' "(?<![^\r\n\t;|, ] ")')
_ENCODING_HINT = "save it as UTF-8, or give the option `encoding`, such as cp1252 or utf-16"


def read_columns(content: bytes, encoding: str, options: TextOptions) -> list[Column]:
    """Detect the separator and header of delimited text, and parse its columns."""
    content = _convert_to_utf8(content, encoding)
    sample_lines = list(islice(_iterate_lines(content), 10 * HEADER_SEARCH_ROWS))  # A quoted cell can span lines.
    separator = _detect_separator(sample_lines[:HEADER_SEARCH_ROWS], options.na_values)
    sample_rows, end_line_numbers = _split_sample(sample_lines, separator)
    header_index = find_header(sample_rows, options.requested_names)
    names = sample_rows[header_index]
    header_line_count = end_line_numbers[header_index]
    body_offset = len("".join(sample_lines[:header_line_count]).encode())
    data_rows = [row for row in sample_rows[header_index + 1 :] if get_used_width(row)]

    # R's write.table quotes row names, and writes no header cell for them.
    has_extra_column = all(len(row) == len(names) + 1 for row in data_rows) and any(row[-1] for row in data_rows)
    if has_extra_column and content.startswith(b'"', body_offset):
        names = ["", *names]

    # Columns whose sample is clearly floating-point are converted during parsing, which halves the time.
    column_samples = list(zip_longest(*data_rows, fillvalue=""))[: len(names)]
    decimal_mark = options.decimal or ("," if any(is_decimal_sample(sample, ",") for sample in column_samples) else ".")
    float_indices = [index for index, sample in enumerate(column_samples) if is_decimal_sample(sample, decimal_mark)]
    if float_indices and not options.na_values:  # Markers must be removed before types are inferred.
        columns = _parse_with_arrow(content, body_offset, separator, len(names), float_indices, decimal_mark)
        if columns:
            return parse_columns(names, columns, options, separator, decimal_mark)

    columns = _parse_with_arrow(content, body_offset, separator, len(names))
    if not columns:
        columns = _parse_row_by_row(content[body_offset:], separator, names, header_line_count, options)
    return parse_columns(names, columns, options, separator)


def _convert_to_utf8(content: bytes, encoding: str) -> bytes:
    try:
        if encoding != "utf-8" or not content.isascii():  # Skipping ASCII avoids two copies of a large file.
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise ParityError(f"{encoding!r} is not the name of an encoding") from None
    except UnicodeError as error:
        line_number = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ParityError(f"line {line_number} is not {encoding} text: {_ENCODING_HINT}") from None
    if b"\0" in content:
        raise ParityError(f"the file has NUL bytes, so it is not {encoding} text: {_ENCODING_HINT}")
    return content


def _iterate_lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _split_sample(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the first rows as lists of cells, and the number of the line on which each row ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, end_line_numbers = [], []
    try:
        for row in islice(reader, HEADER_SEARCH_ROWS):
            rows.append(row)
            end_line_numbers.append(reader.line_num)
    except csv.Error as error:
        raise ParityError(f"line {reader.line_num} cannot be split into cells: {error}") from None
    return rows, end_line_numbers


def _detect_separator(lines: list[str], na_values: Collection[str]) -> str:
    """Return the separator that splits the most consecutive rows."""
    lines = [line for line in lines if line.strip()]
    markers = {"NA", *na_values}
    if lines and "," not in lines[0] and all(is_number(line.strip()) or line.strip() in markers for line in lines[1:]):
        # There is a single column, so any comma is part of a number. The exception is a file truncated inside its
        # first data cell: splitting its header makes the parser report the short row.
        header_separators = [separator for separator in _SEPARATORS if separator in lines[0]]
        return header_separators[0] if header_separators and len(lines) == 2 else "\t"
    scores = {separator: _count_split_rows(lines, separator) for separator in _SEPARATORS}
    best_separator = max(scores, key=scores.__getitem__)
    if scores[best_separator]:
        return best_separator
    if lines and all(" " in line.strip() for line in lines) and any(map(is_number, lines[-1].split())):
        return " "
    return max(_SEPARATORS, key="".join(lines).count)


def _count_split_rows(lines: list[str], separator: str) -> int:
    """Return the longest run of rows with several cells, starting from the first row of the most common width."""
    try:
        rows, _ = _split_sample(lines, separator)
    except ParityError:  # With the wrong separator, a quote may never be closed.
        return 0
    widths = [len(row) for row in rows]
    modal_width = max(multimode(widths), default=1)
    if modal_width <= 1:
        return 0
    is_split = (width > 1 for width in widths[widths.index(modal_width) :])
    return max(sum(run) for _, run in groupby(is_split))


def _parse_with_arrow(
    content: bytes,
    body_offset: int,
    separator: str,
    column_count: int,
    float_indices: Collection[int] = (),
    decimal_mark: str = ".",
) -> list[pa.ChunkedArray] | None:
    """Parse the rows with Arrow's fast CSV reader, or return None for input that it would reject or misread."""
    if separator == " ":
        return None
    has_quotes = content.find(b'"', body_offset) >= 0
    if has_quotes and content.find(b" ", body_offset) >= 0 and _PADDED_QUOTE.search(content, body_offset):
        return None  # Arrow treats a quote that follows padding as literal text.
    if has_quotes and _has_unclosed_final_quote(content, separator):
        return None  # Arrow accepts the end of the input in place of a closing quote.
    types = {str(index): pa.float64() if index in float_indices else pa.string() for index in range(column_count)}
    try:
        columns: list[pa.ChunkedArray] = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[body_offset:]),
            pyarrow.csv.ReadOptions(column_names=list(types)),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=ALL_MISSING_MARKERS, decimal_point=decimal_mark),
        ).columns
    except pa.ArrowInvalid:
        return None
    text_columns = (column for column in columns if column.type == pa.string())
    if has_quotes and any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in text_columns):
        return None  # After an unclosed quote, Arrow reads all the remaining rows as one cell.
    if float_indices and find_empty_rows(columns) is not None:
        return None  # After conversion to float, an empty row cannot be distinguished from a row of NAs.
    return columns


def _has_unclosed_final_quote(content: bytes, separator: str) -> bool:
    """Return whether the text after the last line break fails strict CSV parsing, as in a truncated file."""
    line_start = content.rfind(b"\n") + 1
    line_start = max(line_start, content.rfind(b"\r", line_start) + 1)
    try:
        next(csv.reader([content[line_start:].decode()], delimiter=separator, strict=True))
    except csv.Error:
        return True
    return False


def _parse_row_by_row(
    body: bytes, separator: str, names: list[str], header_line_count: int, options: TextOptions
) -> list[pa.ChunkedArray]:
    """Parse the rows with the `csv` module, which is slower than Arrow but gives the line number of an error."""
    reader = csv.reader(_iterate_lines(body), delimiter=separator, skipinitialspace=True, strict=True)
    column_count = len(names)
    header_width = get_used_width(names)
    cells: list[str] = []
    line_number = header_line_count + 1
    try:
        for row in reader:
            if len(row) == column_count:
                cells += row
            elif (used_width := get_used_width(row)) > column_count or (used_width and len(row) < header_width):
                if len(row) < column_count:  # A short row may be a footnote, and totals above it are the graver error.
                    parse_columns(names, _split_columns(cells, column_count), options, separator)
                hint = f"quote any cell that holds {separator!r}" if len(row) > column_count else "fill in or delete it"
                raise ParityError(
                    f"line {line_number} has {len(row)} cells where the header has {header_width}: {hint}"
                )
            else:
                cells += (row + [""] * column_count)[:column_count]
            line_number = header_line_count + reader.line_num + 1
    except csv.Error as error:
        raise ParityError(
            f"line {line_number} has a quote that is not closed at the end of its cell ({error})"
        ) from None
    return _split_columns(cells, column_count)


def _split_columns(cells: list[str], column_count: int) -> list[pa.ChunkedArray]:
    """Split `cells`, which are in row-major order, into columns."""
    return [pa.chunked_array([cells[index::column_count]], pa.string()) for index in range(column_count)]
