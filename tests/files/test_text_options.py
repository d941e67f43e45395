"""Missing value markers, sheet numbers and ambiguous thousands separators in text files and workbooks."""

from datetime import date

import pytest

from parity import ParityError
from tests.files.test_files import RDS, make_csv, make_parquet, make_workbook, to_list


def test_missing_value_marker_can_be_named(read):
    content = "x,y\n1,2.1\n2,?\n3,5.9\n4,8.4\n5,9.7\n"
    with pytest.raises(ParityError, match=r'row 2 \("\?"\).*`na_values`'):
        read(content)
    assert to_list(read(content, na_values="?")["y"]) == [2.1, None, 5.9, 8.4, 9.7]


@pytest.mark.parametrize(
    ("cells", "na_values", "dtype", "expected"),
    [
        (["1", " miss ", "?"], ["miss", "?"], "Int64", [1, None, None]),
        (["1", "m", "miss"], {"m", "miss"}, "Int64", [1, None, None]),
        (["1", "-999.0", "-999"], -999, "Int64", [1, None, None]),
        (["1.5", "-999.00", "-9990"], "-999", "float64", [1.5, None, -9990]),
        (["1,5", "-999,0", "-99,9"], ["-999", -99.9], "float64", [1.5, None, None]),
        (["0.125", "-999.000", "9.9990"], [-999, "9.999"], "float64", [0.125, None, None]),
        (["1.234.567", "999.000", "9.999"], [999, 9999], "Int64", [1234567, 999000, None]),
        (["a", "unknown", "99.0"], ["unknown", 99], "str", ["a", None, None]),
        (["TRUE", "?", "FALSE"], "?", "boolean", [True, None, False]),
        (["2024-01-31", "-9"], -9, "date32[day][pyarrow]", [date(2024, 1, 31), None]),
        (["1", "NA", "n/a"], "?", "Int64", [1, None, None]),
    ],
)
def test_na_values_apply_before_type_inference(read, cells, na_values, dtype, expected):
    actual = read(make_csv(*cells), na_values=na_values)["v"]
    assert (actual.dtype, to_list(actual)) == (dtype, expected)


def test_na_values_keep_row_of_markers_and_header(read):
    table = read("x,99\n1.5,2\n99,99\n", ["x"], na_values=99)
    assert (to_list(table["x"]), to_list(table["99"])) == ([1.5, None], [2, None])
    assert to_list(read("y\n0,5\n?\n1,5\n", na_values="?")["y"]) == [0.5, None, 1.5]


def test_na_values_apply_to_workbook(read):
    content = make_workbook(data=[["y"], [1.5], [-999.0], ["?"], [9.999], ["#DIV/0!"]])
    assert to_list(read(content, na_values=["?", "-999", 9.999, "#DIV/0!"])["y"]) == [1.5, *[None] * 4]


@pytest.mark.parametrize("content", [RDS, make_parquet({"y": [1]})], ids=["rds", "parquet"])
def test_na_values_are_refused_for_typed_formats(read, content):
    with pytest.raises(ParityError, match="`na_values` applies only to text files and workbooks"):
        read(content, ["y"], na_values="1")


@pytest.mark.parametrize("na_values", [{"y": "?"}, [None], True, b"?", [["?"]]])
def test_invalid_na_values_are_refused(read, na_values):
    with pytest.raises(ParityError, match="`na_values` must be"):
        read("y\n1\n", na_values=na_values)


def test_sheet_is_selected_by_number_unless_it_is_a_name(read):
    # The first sheet is the empty one that openpyxl creates.
    content = make_workbook(**{"a": [["x"], [20]], "b": [["x"], [30]], "2": [["x"], [40]]})
    assert [read(content, table=table)["x"][0] for table in (3, "3", 2, "2", 4)] == [30, 30, 40, 40, 40]
    for table, message in [(0, "numbered from 1"), (5, "numbered from 1"), (1, "'Sheet' is empty")]:
        with pytest.raises(ParityError, match=message):
            read(content, table=table)


def test_sheet_number_after_hidden_sheet_is_refused(read):
    def hide_second_sheet(sheet):
        sheet.parent["a"].sheet_state = "hidden"

    with pytest.raises(ParityError, match="hidden sheets"):
        read(make_workbook(hide_second_sheet, a=[["x"], [1]], b=[["x"], [2]]), table=2)


@pytest.mark.parametrize("separator", ";\t| ")
@pytest.mark.parametrize(("other_cell", "other_value"), [("950", 950), ("−950", -950), ("1500", 1500)])
def test_point_beside_whole_number_requires_decimal_option(read, separator, other_cell, other_value):
    content = make_csv(other_cell, "1.200", "12.345").replace(";", separator)
    with pytest.raises(ParityError, match=r'ambiguous in row 2 \("1.200"\).*`decimal`'):
        read(content)
    assert read(content, decimal=",")["v"].tolist() == [other_value, 1200, 12345]
    assert read(content, decimal=".")["v"].tolist() == [other_value, 1.2, 12.345]


@pytest.mark.parametrize(
    "content",
    [
        "v\n950\n1.200\n",
        make_csv("1.200", "12.350", "3.000"),
        make_csv("1500", "12,000"),
        make_workbook(data=[["v", "x"], [950, 0.5], ["1.200", 1.5]]),
    ],
    ids=["single column", "round numbers", "comma", "text cell of a workbook"],
)
def test_other_ambiguous_thousands_are_refused(read, content):
    with pytest.raises(ParityError, match="ambiguous"):
        read(content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (make_csv("1.234", "12.500"), [1.234, 12.5]),
        (make_csv("1.234", "2", "0.125"), [1.234, 2, 0.125]),
        (make_csv("1.234", "2", "3.25"), [1.234, 2, 3.25]),
        ("v\tx\n1.234\t0.5\n2\t1.5\n", [1.234, 2]),
        ("v,x\n1.234,1\n2,2\n", [1.234, 2]),
        (make_workbook(data=[["v"], [1.234], [2]]), [1.234, 2]),
    ],
    ids=["fixed format", "leading zero", "two decimals", "other column", "comma-separated", "workbook"],
)
def test_three_decimal_data_is_read(read, content, expected):
    assert read(content)["v"].tolist() == expected
