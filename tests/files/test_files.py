"""`read_table` returns the expected data frame, or raises an error that names the cause."""

import base64
import gzip
import io
import random
import re
import zipfile
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from parity import ParityError
from parity.files import read_table, source

CLEAN_CSV = "y,x,group\n1.5,10,None\n-2.25,20,a b\nNA,30,c\n"
EXPECTED_TABLE = pd.DataFrame({"y": [1.5, -2.25, None], "x": [10, 20, 30], "group": ["None", "a b", "c"]})

# Written by R 4.5.3:
#   d <- data.frame(y = c(0.1, NA, 1/3), k = c(1L, NA, 3L), ok = c(TRUE, NA, FALSE), s = c("None", NA, "é"),
#                   f = factor(c("b", NA, "a"), c("z", "b", "a")), o = ordered(c("lo", "hi", "lo"), c("lo", "hi")),
#                   day = as.Date(c("2024-02-29", NA, "1969-12-31")),
#                   at = as.POSIXct(c("2024-01-01 12:30:00", NA, "2024-01-02 00:00:00"), tz = "UTC"))
#   d$m <- matrix(1:6, 3); saveRDS(d, ...)
RDS = base64.b64decode(
    "H4sIAAAAAAAAA3VSS07DMBS0naRVIhUhOAddsysIhMSGj2ikbk3iiIqklhILRDfkGrBkh8QFWLHgCIUFt+gFoPjZeSEJ8KQo86w3M/bYk4AQ4hDX"
    "c4jjaUi8cHywta3XNnXj628NBkbPd1D3t0uY6T+M3kNTuhkYAUJoSUwBDjprUOvWyGi6R3ImQH+li5AS1tjrox5ANfaj5jJQqpi9VFyJtOjo0TmC"
    "cwS8Q/SilBfIq9USHimZa/TV8Kbgb/8gQVcVi1UslkpEF1M7w7ozfZnHIhfxn0Ym0p3FqTkjRvqyxKRagrhVd58r0eTvfsRPGw2+7t/K3/x6QyfH"
    "Z4eTSOGGTKu6Iam5vZimsxOO96wxg4R6jYQgLRd4dr2l5cTTrHoeOMqsTNtyxjOB9+Lj7d0guMSkJSJaIEgQyNqSI5FxPCnNOo5+Lq+H6DrAt6Yf"
    "4uc/0QcxV3yY5JoCB/gG54IMNzMDAAA="
)
#   one <- data.frame(x = 1:2); two <- data.frame(x = c(1.5, 2), x = 3:4, check.names = FALSE); note <- "text"
#   save(one, two, note, ...)
RDA = base64.b64decode(
    "H4sIAAAAAAAAA41QywrCMBBc8xBbUAS/w168eLMH8QNEwZvEGkHQRE1Aj36xePRkTGxKbbDQQHY3u5NhZufT1ShexQCAgVAMmNoS6HIxG44BCLKP"
    "FhCIHEAKbuPg2wJ42Ps77mXyeGKZXu+FVvwcTMmGKe57Xc/g8tv9dOQp5GfyrOYcUxFCBTtyZYv+T7N1C1HZgakQFW+ZZsnuYgkCeHSR16QgdsrQ"
    "3QZjzPuPAqyv0q8CeQNo8srVFkbKFSGTZ2yaLCDt1C2AGO8GlZ6r5mmBqPXbNg3sESE1D5iI5jftsB+3+lMQMgIAAA=="
)
#   saveRDS(1:2000000000, ...)
LONG_SEQUENCE = base64.b64decode(
    "H4sIAAAAAAAAA4vgYmBgYGZgYWVmYGYFMhlYQ0PcdC2AjHdAzATEjAwsDJxAmi85P7cgMbkkPjOvpDi1EE2WJSmxOBUqxgsWh9D/QDpBVjjePQuS"
    "Z7D/wMCATIPUAAAhArB2hQAAAA=="
)


def make_csv(*cells):
    return "v;row\n" + "".join(f"{cell};{row}\n" for row, cell in enumerate(cells))


def to_list(values):
    return [None if pd.isna(value) else value for value in values]


def make_workbook(edit=None, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(sheet)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def make_parquet(table):
    pq.write_table(pa.table(table), content := io.BytesIO())
    return content.getvalue()


FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "semicolons": CLEAN_CSV.replace(",", ";"),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "decimal commas": CLEAN_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'y,x,group\n"1,5",10,None\n"-2,25",20,a b\n,30,c\n',
    "bom and crlf": "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
    "cr": CLEAN_CSV.replace("\n", "\r"),
    "padding": CLEAN_CSV.replace(",", " , "),
    "padding before quotes": CLEAN_CSV.replace("a b", '"a b"').replace(",", ", "),
    "empty rows": CLEAN_CSV.replace("\n", "\n\n,,\n"),
    "rows of spaces": CLEAN_CSV.replace("\n", "\n  \n"),
    "title": "Résumé of trial 4\n\n" + CLEAN_CSV,
    "padded title": "Trial,,\nDate:,2024,\n,,\n" + CLEAN_CSV,
    "titles with commas": "Trial, final\nMay 5, 2024\nby A, B\n" + CLEAN_CSV.replace(",", ";").replace(".", ","),
    "comment": "# a, b, c\n" + CLEAN_CSV,
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN_CSV.replace("\n", ",\n").replace("group,", "group"),
    "write.csv": '"","y","x","group"\n"1",1.5,10,"None"\n"2",-2.25,20,"a b"\n"3",NA,30,"c"\n',
    "write.table": '"y" "x" "group"\n"1" 1.5 10 "None"\n"2" -2.25 20 "a b"\n"3" NA 30 "c"\n',
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "parquet": make_parquet(EXPECTED_TABLE.set_axis([7, 3, 4])),
    "excel": make_workbook(
        data=[
            ["Trial"],
            [],
            [None, *EXPECTED_TABLE],
            [None, 1.5, 10, "None"],
            [None, "-2.25", 20, "a b"],
            [],
            ["", "#N/A", 30, "c"],
        ]
    ),
}


@pytest.mark.parametrize("requested_names", [None, ["y", "x", "pi"]])
@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_give_same_table(read, variant, requested_names):
    table = read(FILE_VARIANTS[variant], requested_names)
    pd.testing.assert_frame_equal(table, EXPECTED_TABLE, check_exact=True)
    table.loc[0, "x"] = 0  # Raises if the frame is backed by a read-only Arrow buffer.


def test_numbers_are_correctly_rounded(read):
    rng = random.Random(1)
    cells = [f"{rng.randrange(10**20)}.{rng.randrange(10**5)}e{rng.randint(-330, 280)}" for _ in range(500)]
    expected = [float(Fraction(cell)) for cell in cells]
    assert read(make_csv(*cells))["v"].tolist() == expected
    assert read(make_csv(*cells).replace(".", ","))["v"].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["1", "", "9007199254740993"], "Int64", [1, None, 2**53 + 1]),
        (["1.5", "n/a", "NaN", "#N/A", "NULL", "."], "float64", [1.5, *[None] * 5]),
        (["None", "NULL", "n/a", "NA", ""], "str", ["None", "NULL", "n/a", None, None]),
        (["−1.5", "+2", "-Inf"], "float64", [-1.5, 2, float("-inf")]),
        (["1,234.5", "2,000"], "float64", [1234.5, 2000]),
        (["1.234,5", "2 000"], "float64", [1234.5, 2000]),
        (["1,234,567", "1,000"], "int64", [1234567, 1000]),
        (["1,234", "0,125"], "float64", [1.234, 0.125]),
        (["1.234", "2.125"], "float64", [1.234, 2.125]),
        (["TRUE", "true", "False"], "bool", [True, True, False]),
        (["T", "NA", "F"], "boolean", [True, None, False]),
        (["10 mg", "20 mg"] * 2, "str", ["10 mg", "20 mg"] * 2),
        (["18-24", "25-34", "65+"], "str", ["18-24", "25-34", "65+"]),
        (["1.2.3", "1.2.4"], "str", ["1.2.3", "1.2.4"]),
        (["2024-01-05 13:30", "2024-01-06"], "datetime64[us]", [datetime(2024, 1, 5, 13, 30), datetime(2024, 1, 6)]),
        (["1/25/2024 12:05 AM"], "datetime64[us]", [datetime(2024, 1, 25, 0, 5)]),
        (["2024-01-05T13:30:00+02:00"], "datetime64[us]", [datetime(2024, 1, 5, 11, 30)]),
        (["25.01.2024 13:30 +02:00"], "datetime64[us]", [datetime(2024, 1, 25, 11, 30)]),
    ],
)
def test_column_type_is_inferred(read, cells, dtype, values):
    actual = read(make_csv(*cells))["v"]
    assert (actual.dtype, to_list(actual)) == (dtype, values)


@pytest.mark.parametrize("date_format", ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y", "%a, %B %d, %Y"])
def test_date_formats_are_parsed(read, date_format):
    days = [date(2024, 2, 1), None, date(1969, 12, 31)]
    actual = read(make_csv(*(day.strftime(date_format) if day else "NA" for day in days)))["v"]
    assert (actual.dtype, to_list(actual)) == (pd.ArrowDtype(pa.date32()), days)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2.11 mg", "3"], r'text among its numbers in row 2 \("2.11 mg"\)'),
        (["1.5", "None", "3"], r'row 2 \("None"\)'),
        (["<LOD", "<LOD", "<LOD", "0.4", "0.7"], r'row 1 \("<LOD"\)'),
        (["12%", "15%", "9%"], "bare number"),
        (["$1,200.50", "$3.00"], "bare number"),
        (["12", "1,234"], r'ambiguous in row 2 \("1,234"\)'),
        (["1.234", "2.345", "2,5"], "ambiguous"),
        (["1.5", "2.5", "0,23"], r'row 3 \("0,23"\) whose decimal mark'),
        (["01/01/2024", "01/02/2024"], "row 2 .* day and month"),
        (["13/01/2024", "14/01/2024", "01/13/2024"], "row 3 .* ordered unlike"),
        (["2024-01-05", "2023-02-29"], "row 2 .* does not exist"),
        (["15-Jan-24"], "century"),
        (["2024-01-05", "soon"], "text among its dates in row 2"),
        (["2024-01-05 10:00Z", "2024-01-05 11:00"], "row 2 .* time zone"),
    ],
)
def test_parse_error_is_raised_only_for_requested_column(read, cells, message):
    with pytest.raises(ParityError, match=f"column 'v' .*{message}"):
        read(make_csv(*cells), ["v"])
    assert read(make_csv(*cells), ["row"])["v"].tolist() == cells


def test_decimal_option_resolves_ambiguity(read):
    assert read(make_csv("1,234"), decimal=",")["v"][0] == 1.234
    assert read(make_csv("1,234"), decimal=".")["v"][0] == 1234
    assert read(make_csv("1.234"), decimal=",")["v"][0] == 1234


def test_decimal_mark_is_inferred_from_other_columns(read):
    assert read("a;b\n1,234;0,5\n")["a"][0] == 1.234
    with pytest.raises(ParityError, match="ambiguous"):
        read("a;b\n1.234;0,5\n")


def test_single_column_is_not_split(read):
    assert read("carat\n0,16\n0,27\n")["carat"].tolist() == [0.16, 0.27]
    assert read("unit price\n1\n\n2\n")["unit price"].tolist() == [1, 2]


def test_quoted_cell_keeps_separator_newline_and_quotes(read):
    assert read('a,b\n"x,\n""y""",1\nz,2\n')["a"].tolist() == ['x,\n"y"', "z"]


def test_header_accepts_numeric_names(read):
    assert list(read("Census\nplace,2010,2020\na,1,2\nb,3,4\n")) == ["place", "2010", "2020"]


def test_unrequested_duplicate_columns_are_renamed(read):
    assert list(read("y,a,a,a.1,\n1,2,3,4,5\n", ["y"])) == ["y", "a", "a.2", "a.1", "X"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf8_file_requires_encoding_option(read, encoding):
    content = "y,g\n1,é\n".encode(encoding)
    with pytest.raises(ParityError, match="`encoding`"):
        read(content)
    assert read(content, encoding=encoding)["g"][0] == "é"


INVALID_FILES = {
    "is empty": " \n\n",
    "no rows": "y,x\n",
    "no header": "1,2\n3,4\n",
    "'y' 2 times": "y,y\n1,2\n",
    "line 4 has 1 cells where the header has 2": "title\ny,x\n1,2\n3\n4,5\n",
    "line 2 has 3 cells": "y,x\n1,2,5\n2,3,5\n",
    "line 3 has a quote": 'y,g\n1,a\n2,"b\n3,c\n',
    "labelled 'Total'": "g,y\na,1\nb,2\nTotal,3\n",
    "compressed, but corrupt": RDS[:-20],
    "as R data": gzip.decompress(RDS)[:200],
    "as Parquet": FILE_VARIANTS["parquet"][:-20],
    "as an Excel workbook": FILE_VARIANTS["excel"][:-40],
    "spans 2,000,000,000 cells": LONG_SEQUENCE,
    "spans 17,179,869,184 cells": make_workbook(lambda sheet: sheet.cell(1_048_576, 16_384, 1), data=[["y"], [1]]),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_invalid_file_error_names_path_and_cause(read, message):
    with pytest.raises(ParityError, match=f"data: .*{message}"):
        read(INVALID_FILES[message])


def test_missing_file_is_reported(tmp_path):
    with pytest.raises(ParityError, match=r"absent\.csv: cannot be read"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize("option", [{"decimal": ";"}, {"encoding": "utf-9"}, {"table": "data"}])
def test_invalid_option_is_rejected(read, option):
    with pytest.raises(ParityError, match=repr(*option.values())):
        read(CLEAN_CSV, **option)


def test_size_limit_applies_to_decompressed_content(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 50_000)
    oversized_csv = b"y\n" + b"1\n" * 30_000
    with zipfile.ZipFile(
        archive := io.BytesIO(make_workbook(data=[["y"], [1]])), "a", zipfile.ZIP_DEFLATED
    ) as zip_file:
        zip_file.writestr("padding", oversized_csv)
    for content in (
        oversized_csv,
        gzip.compress(oversized_csv),
        archive.getvalue(),
        make_parquet({"y": ["a" * 60_000]}),
    ):
        with pytest.raises(ParityError, match="limit of 50,000 bytes"):
            read(content)


BINARY_FILES = {
    "rds": RDS,
    "uncompressed rds": gzip.decompress(RDS),
    "uncompressed rda": gzip.decompress(RDA),
    "parquet": FILE_VARIANTS["parquet"],
    "excel": FILE_VARIANTS["excel"],
    "gzip": FILE_VARIANTS["gzip"],
}


@pytest.mark.parametrize("file_format", BINARY_FILES)
def test_truncated_binary_file_is_rejected(read, file_format):
    content = BINARY_FILES[file_format]
    options = {"columns": ["y"], "table": "one" if "rda" in file_format else None}
    assert not read(content, **options).empty
    for length in {*range(0, len(content), len(content) // 40), *range(16), *range(len(content) - 16, len(content))}:
        with pytest.raises(ParityError):
            read(content[:length], **options)


@pytest.mark.parametrize("variant", ["clean", "semicolons", "tabs", "write.csv"])
def test_csv_truncated_before_last_cell_of_row_is_rejected(read, variant):
    # Truncation within a row's last unquoted cell is undetectable, because the final newline is optional.
    content = FILE_VARIANTS[variant]
    for row_prefix in re.finditer(r"^.*[,;\t]", content, re.MULTILINE):
        for length in range(row_prefix.start() + 1, row_prefix.end()):
            with pytest.raises(ParityError):
                read(content[:length])


@pytest.mark.parametrize("last_cell", ['"', '"a', '"a b'])
def test_csv_truncated_inside_quoted_cell_is_rejected(read, last_cell):
    with pytest.raises(ParityError, match="line 3 has a quote that is not closed"):
        read(f'y,group\n1.5,"c"\n2.5,{last_cell}')


def test_excel_keeps_types_and_merged_labels(read):
    rows = [
        ["g", "y", "ok", "day", "z"],
        ["a", 1.234, True, date(2024, 2, 1), "0,5"],
        [None, 2, False, None, "#DIV/0!"],
    ]
    content = make_workbook(lambda sheet: sheet.merge_cells("A2:A3"), data=rows)
    table = read(content, ["g", "y", "ok", "day"])
    assert [to_list(table[name]) for name in ("g", "y", "ok", "day")] == [
        ["a", "a"],
        [1.234, 2],
        [True, False],
        [date(2024, 2, 1), None],
    ]
    assert read(content, ["y"], decimal=",")["y"][0] == 1.234
    with pytest.raises(ParityError, match="#DIV/0!"):
        read(content)


@pytest.mark.parametrize("content", [RDA, make_workbook(one=[["x"], [1], [2]], two=[["x"], [3]])], ids=["rda", "xlsx"])
def test_multiple_tables_require_table_option(read, content):
    assert read(content, table="one")["x"].tolist() == [1, 2]
    for table in (None, "three"):
        with pytest.raises(ParityError, match="'one', 'two'"):
            read(content, table=table)


def test_r_keeps_factors_dates_and_missing_values(read):
    expected = {
        "y": [0.1, None, 1 / 3],
        "k": pd.array([1, None, 3], "Int64"),
        "ok": pd.array([True, None, False], "boolean"),
        "s": ["None", None, "é"],
        "f": pd.Categorical(["b", None, "a"], ["z", "b", "a"]),
        "o": pd.Categorical(["lo", "hi", "lo"], ["lo", "hi"], ordered=True),
        "day": pd.array([date(2024, 2, 29), None, date(1969, 12, 31)], pd.ArrowDtype(pa.date32())),
        "at": [datetime(2024, 1, 1, 12, 30), None, datetime(2024, 1, 2)],
    }
    pd.testing.assert_frame_equal(read(RDS, expected).drop(columns="m"), pd.DataFrame(expected), check_exact=True)


def test_r_matrix_and_duplicate_columns_are_rejected(read):
    with pytest.raises(ParityError, match="column 'm' does not hold one"):
        read(RDS)
    with pytest.raises(ParityError, match="'x' 2 times"):
        read(RDA, table="two")


def test_parquet_keeps_types(read):
    preserved_columns = {
        "f": pd.Categorical(["lo", None], ["lo", "hi"], ordered=True),
        "code": pd.Categorical([4, 6]),
        "k": pd.array([2**53 + 1, None], "Int64"),
        "day": pd.array([date(2024, 2, 29), None], pd.ArrowDtype(pa.date32())),
        "zip": ["01234", "98765"],
    }
    table = read(make_parquet(pd.DataFrame({**preserved_columns, "price": [Decimal("0.3"), Decimal("1.1")]})))
    pd.testing.assert_frame_equal(table, pd.DataFrame({**preserved_columns, "price": [0.3, 1.1]}), check_exact=True)


def test_numbers_stored_as_text_are_rejected(read):
    with pytest.raises(ParityError, match=r'stored as text, as in row 2 \("2.11 mg"\)'):
        read(make_parquet({"y": ["1.5", "2.11 mg", "3.25"]}))


def test_all_missing_row_is_kept_and_empty_row_is_dropped(read):
    assert to_list(read("y,x\n0.5,1.5\nNA,NA\n,\n")["y"]) == [0.5, None]


def test_type_inferred_from_sample_is_validated_on_all_rows(read):
    with pytest.raises(ParityError, match=r'row 5001 \("2.11 mg"\)'):
        read(make_csv(*["0.5"] * 5000, "2.11 mg"))
    with pytest.raises(ParityError, match=r'row 5001 \("1.5"\)'):
        read(make_csv(*["0,5"] * 5000, "1.5"))
    assert read(make_csv(*["1"] * 5000, "2.5"))["v"].sum() == 5002.5
