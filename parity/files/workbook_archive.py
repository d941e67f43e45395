"""Size limits for the zip archives of .xlsx, .xlsb and .ods workbooks, and the merged cells of an .ods workbook.

Calamine allocates a sheet's whole bounding rectangle and aborts the process if that fails, so one distant cell can
exhaust memory. The extent of each sheet is therefore checked before calamine opens the file.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse

from parity.files.source import check_byte_count, check_cell_count

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The zero-based row and column of the first cell, and those of the last."""

# Captures the column letters and row number of a non-empty cell element.
_CELL_REFERENCE = re.compile(rb"""[<:]c\s(?:[^>]*\s)?r=["']([A-Z]+)(\d+)["'][^>/]*>""")
# Record types of [MS-XLSB]. Each of these records starts with its 32-bit row index or column index.
_XLSB_ROW_RECORD = 0
_XLSB_VALUE_RECORDS = range(2, 12)


def scan_archive(content: bytes) -> dict[str, list[CellRange]] | None:
    """Raise if the archive exceeds a limit. For .ods, return each sheet's merged ranges, which calamine lacks."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    check_byte_count(sum(member.file_size for member in archive.infolist()))
    merged_ranges = None
    for member in archive.infolist():
        with archive.open(member) as stream:
            member_content = stream.read(member.file_size)  # A member that understates its size fails its checksum.
        member_name = member.filename.lower()
        if member_name == "content.xml":
            merged_ranges = _scan_ods_content(member_content)
        elif re.search(r"sheets/[^/]*\.bin$", member_name) and "binaryindex" not in member_name:
            _check_xlsb_sheet(member_content)
        else:
            _check_xlsx_sheet(member_content)
    return merged_ranges


def _check_xlsx_sheet(xml: bytes) -> None:
    if references := _CELL_REFERENCE.findall(xml):
        column_count = max(map(_parse_column_letters, {letters for letters, _ in references}))
        row_count = max(int(row_number) for _, row_number in references)
        check_cell_count(column_count * row_count)


def _parse_column_letters(letters: bytes) -> int:
    """Convert a column reference to its number: A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**exponent for exponent, letter in enumerate(reversed(letters)))


def _check_xlsb_sheet(records: bytes) -> None:
    offset = row_index = row_count = column_count = 0
    while offset < len(records):
        record_type, offset = _read_varint(records, offset)
        record_size, offset = _read_varint(records, offset)
        index = int.from_bytes(records[offset : offset + 4], "little")
        if record_type == _XLSB_ROW_RECORD:
            row_index = index
        elif record_type in _XLSB_VALUE_RECORDS:
            row_count, column_count = max(row_count, row_index + 1), max(column_count, index + 1)
        offset += record_size
    check_cell_count(row_count * column_count)


def _read_varint(records: bytes, offset: int) -> tuple[int, int]:
    """Return the integer at `offset`, which has 7 bits in each of up to 4 bytes, and the offset after it."""
    value = 0
    for index, byte in enumerate(records[offset : offset + 4]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError("a record of a sheet has an invalid header")


def _scan_ods_content(xml: bytes) -> dict[str, list[CellRange]]:
    """Check the sheets with their repeated rows and cells expanded. Calamine loads all of them at once."""
    merged_ranges: dict[str, list[CellRange]] = defaultdict(list)
    sheet_name = ""
    row_index = row_count = column_count = previous_cell_count = text_length = 0
    for event, element in iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag.endswith("}table"):
            sheet_name = _get_ods_attribute(element, "name")
            previous_cell_count += row_count * column_count
            row_index = row_count = column_count = 0
        elif event == "end" and element.tag.endswith("}table-row"):
            row_repeats = _get_ods_count(element, "number-rows-repeated")
            for column_index, column_repeats, cell in _iterate_ods_values(element):
                row_count, column_count = row_index + row_repeats, max(column_count, column_index + column_repeats)
                text_length += row_repeats * column_repeats * sum(map(len, cell.itertext()))
                if (row_span := _get_ods_count(cell, "number-rows-spanned")) > 1:
                    last_cell = (row_index + row_span - 1, column_index)
                    merged_ranges[sheet_name].append(((row_index, column_index), last_cell))
            check_cell_count(previous_cell_count + row_count * column_count)
            check_byte_count(text_length)
            row_index += row_repeats
            element.clear()
    return merged_ranges


def _iterate_ods_values(row: Element) -> Iterator[tuple[int, int, Element]]:
    """Yield the column index, the repeat count and the element of each cell that is not empty."""
    column_index = 0
    for cell in row:
        repeat_count = _get_ods_count(cell, "number-columns-repeated")
        if len(cell) or any(name.endswith(("value", "value-type", "formula")) for name in cell.attrib):
            yield column_index, repeat_count, cell
        column_index += repeat_count


def _get_ods_attribute(element: Element, local_name: str) -> str:
    return next((value for name, value in element.items() if name.endswith(f"}}{local_name}")), "")


def _get_ods_count(element: Element, local_name: str) -> int:
    return max(int(_get_ods_attribute(element, local_name) or 1), 1)
