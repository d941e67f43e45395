"""Reader for Excel and OpenDocument workbooks. Cells are formatted as text, and then parsed as in a CSV file."""

import io
import re
from collections.abc import Collection, Sequence

lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from parity.errors import ParityError
from parity.files.columns import Column
from parity.files.grid import parse_rows
from parity.files.options import TextOptions
from parity.files.source import select_table_name, translate_decoder_errors
from parity.files.workbook_archive import scan_archive

MAGIC = rb"PK\x03\x04|\xd0\xcf\x11\xe0"


def read_columns(content: bytes, table: str | None, options: TextOptions) -> list[Column]:
    """Read the sheet whose name or number is `table`, or the only visible sheet that has data."""
    with translate_decoder_errors("an Excel workbook"):
        is_archive = content.startswith(b"PK")
        ods_merged_ranges = scan_archive(content) if is_archive else None
        try:
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        except CalamineError as error:
            if not is_archive:
                raise
            raise ParityError(
                f"the file is a zip archive but not a workbook that can be opened ({error}): "
                "unpack it, or save it as .xlsx or CSV without a password"
            ) from None
        hidden_names = {sheet.name for sheet in workbook.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}
        table = _resolve_sheet_number(table, workbook.sheet_names, hidden_names)
        candidates = (
            workbook.get_sheet_by_name(name, load_merged_cells=ods_merged_ranges is None)
            for name in workbook.sheet_names
            if name not in hidden_names or name == table
        )
        sheets = {sheet.name: sheet for sheet in candidates if sheet.height}
        if table in workbook.sheet_names and table not in sheets:
            raise ParityError(f"the sheet {table!r} is empty: choose another with the option `table`")
        sheet = sheets[select_table_name(sheets, table, "sheet")]
        raw_rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        decimal_mark = options.decimal or "."
        rows = [[_format_cell(getattr(cell, "value", cell), decimal_mark) for cell in row] for row in raw_rows]
        merged_ranges = sheet.merged_cell_ranges if ods_merged_ranges is None else ods_merged_ranges[sheet.name]
        for (top, left), (bottom, _) in merged_ranges:
            for row in rows[top + 1 : bottom + 1]:  # A vertically merged cell applies to every row that it spans.
                row[left : left + 1] = rows[top][left : left + 1]
    return parse_rows(rows, options)


def _resolve_sheet_number(table: str | None, sheet_names: Sequence[str], hidden_names: Collection[str]) -> str | None:
    """Return the name of the sheet whose number, counted from 1, is `table`. Return any other `table` unchanged."""
    if table is None or table in sheet_names or not re.fullmatch(r"[0-9]{1,9}", table):
        return table
    sheet_number = int(table)
    quoted_names = ", ".join(map(repr, sheet_names))
    if not 1 <= sheet_number <= len(sheet_names):
        raise ParityError(f"the file has no sheet {table}: its sheets, numbered from 1, are {quoted_names}")
    # Excel's tabs omit hidden sheets, whereas readxl and pandas count them.
    if any(name in hidden_names for name in sheet_names[:sheet_number]):
        raise ParityError(
            f"sheet number {table} is ambiguous, because the file has hidden sheets: give `table` one of {quoted_names}"
        )
    return sheet_names[sheet_number - 1]


def _format_cell(value: object, decimal_mark: str) -> str:
    if not isinstance(value, float):
        return "" if value == "#N/A" else str(value)
    if value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    text = repr(value)
    if text[-4:-3] == ".":  # The mark in 1.234 could be a thousands separator; the mark in 1.2340 cannot.
        text += "0"
    return text.replace(".", decimal_mark)
