"""OpenDocument and binary Excel workbooks, written here from their specifications."""

import struct
import zipfile

import pytest

from parity import ParityError, read_table

ODS_NAMESPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
)


def write_archive(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def make_ods_cell(value, attributes=""):
    typed_value = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    return f"<table:table-cell {attributes} office:value-type={typed_value}><text:p>{value}</text:p></table:table-cell>"


def make_ods_row(*cells, repeat_count=1):
    return f'<table:table-row table:number-rows-repeated="{repeat_count}">{"".join(cells)}</table:table-row>'


def write_ods(path, *rows):
    table = f'<table:table table:name="data">{"".join(rows)}</table:table>'
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f"<office:document-content {ODS_NAMESPACES}>{table}</office:document-content>",
    }
    return write_archive(path, members)


def make_record(record_type, payload=b""):
    header = [record_type] if record_type < 0x80 else [record_type & 0x7F | 0x80, record_type >> 7]
    return bytes([*header, len(payload)]) + payload


def encode_string(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def write_xlsb(path, rows):
    """Write a workbook from a mapping of row indices to mappings of column indices to values."""
    records = [make_record(0x81), make_record(0x94, bytes(16)), make_record(0x91)]
    for row_index, row in rows.items():
        records.append(make_record(0, struct.pack("<I", row_index) + bytes(13)))
        for column_index, value in row.items():
            record_type, payload = (
                (6, encode_string(value)) if isinstance(value, str) else (5, struct.pack("<d", value))
            )
            records.append(make_record(record_type, struct.pack("<II", column_index, 0) + payload))
    sheet_record = make_record(0x9C, struct.pack("<II", 0, 1) + encode_string("rId1") + encode_string("data"))
    relationship = (
        '<Relationship Id="rId1" Target="worksheets/sheet1.bin" '
        'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet"/>'
    )
    members = {
        "xl/workbook.bin": b"".join([make_record(0x83), sheet_record, make_record(0x90), make_record(0x84)]),
        "xl/_rels/workbook.bin.rels": f"<Relationships>{relationship}</Relationships>",
        "xl/worksheets/sheet1.bin": b"".join([*records, make_record(0x92), make_record(0x82)]),
    }
    return write_archive(path, members)


def test_ods_is_read_with_merged_cells_and_trailing_empty_rows(tmp_path):
    path = write_ods(
        tmp_path / "data",
        make_ods_row(make_ods_cell("g"), make_ods_cell("y")),
        make_ods_row(make_ods_cell("a", 'table:number-rows-spanned="2"'), make_ods_cell(1.5)),
        make_ods_row("<table:covered-table-cell/>", make_ods_cell(2.25)),
        make_ods_row('<table:table-cell table:number-columns-repeated="16384"/>', repeat_count=1_048_573),
    )
    assert read_table(path).to_dict("list") == {"g": ["a", "a"], "y": [1.5, 2.25]}


def test_ods_repetition_is_limited(tmp_path):
    row = make_ods_row(make_ods_cell(1, 'table:number-columns-repeated="16000"'), repeat_count=1_000_000)
    with pytest.raises(ParityError, match="spans 16,000,000,000 cells"):
        read_table(write_ods(tmp_path / "data", row))


def test_xlsb_is_read(tmp_path):
    path = write_xlsb(tmp_path / "data", {0: {0: "g", 1: "y"}, 1: {0: "a", 1: 1.5}, 2: {0: "b", 1: 2.25}})
    assert read_table(path).to_dict("list") == {"g": ["a", "b"], "y": [1.5, 2.25]}


def test_xlsb_extent_is_limited(tmp_path):
    with pytest.raises(ParityError, match="spans 17,179,869,184 cells"):
        read_table(write_xlsb(tmp_path / "data", {0: {0: "y"}, 1_048_575: {16_383: 1.0}}))


def test_other_zip_archive_is_refused(tmp_path):
    with pytest.raises(ParityError, match="zip archive but not a workbook"):
        read_table(write_archive(tmp_path / "data", {"data.csv": "y\n1\n"}))
