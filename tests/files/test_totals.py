"""A row of totals is refused whatever its label, and observations that resemble one are read."""

import io
import random

import openpyxl
import pytest

from parity import ParityError

Y_VALUES = [1.2, 2.9, 3.1, 4.8, 5.3, 6.1, 7.7, 8.2]  # The sum is 39.3, and that of x is 28.
BODY = [["no", "id", "x", "y"], *([index, f"r{index}", index, y] for index, y in enumerate(Y_VALUES))]
FOOTERS = {
    "label in the second column": [["", "Total", 28, 39.3]],
    "label in a numeric column": [["Yhteensä", "", 28, 39.3]],
    "unknown language": [["", "Iomlán", 28, 39.3]],
    "no label": [["", "", 28, 39.3]],
    "label like the others": [[8, "r8", 28, 39.3]],
    "one sum and a blank": [["", "All", "", 39.3]],
    "one sum and a mean": [["", "All", 3.5, 39.3]],
    "one sum and a dash": [["", "All", "-", 39.3]],
    "rounded terms": [["", "All", 28, 39.4]],
    "rounded total": [["", "All", 28, 39]],
    "above footnotes": [["", "All", 28, 39.3], [""] * 4, ["Source: survey", "", "", ""], ["1", "Estimate", "", ""]],
    "above a numeric note": [["", "All", 28, 39.3], ["", "Year", 2024, ""]],
    "above other summaries": [["", "All", 28, 39.3], ["", "Mean", 3.5, 4.91], ["", "Max", 7, 8.2]],
    "stale totals": [["", "Total", 21, 31.1], ["Source: survey", "", "", ""]],
}


def format_csv(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()


def format_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def format_decimal_comma_csv(rows):
    return format_csv(rows, ";").replace(b".", b",")


@pytest.mark.parametrize("format_rows", [format_csv, format_decimal_comma_csv, format_workbook])
@pytest.mark.parametrize("footer", FOOTERS)
def test_total_row_is_refused(read, format_rows, footer):
    with pytest.raises(ParityError, match=r"row 9 \(.*row of totals: delete it.*`keep_last_row`"):
        read(format_rows(BODY + FOOTERS[footer]), ["x", "y"])


@pytest.mark.parametrize(
    "content",
    [
        format_csv([*BODY, ["", "All", 28, 39.3], ["Source: survey"]]),
        b"g,x,y\na,12,1.5\nb,NA,2.25\nc,31,\nd,17,4.75\n?,60,8.5\n",
        b"g,y\na,1\nb,2\nGesamt,3\n",
        b",y\na,1\nb,2\nTotal,3\n",
        b"g,y\na,41234\nb,38712\nc,43529\nd,40018\n,1.63E+05\n",
        b"g,y\na,12.5\nb,31.2\nab,43.7\nc,17.1\nd,22.8\ncd,39.9\nabcd,83.6\n",
        b"g,y\na,-12.53\nb,31.27\nc,-48.11\nd,7.96\n,-21.41\n",
    ],
    ids=["short footnote", "missing cells", "tiny", "row name", "significant digits", "subtotals", "mixed signs"],
)
def test_total_row_is_refused_in_irregular_table(read, content):
    with pytest.raises(ParityError, match="row of totals"):
        read(content)


@pytest.mark.parametrize(
    "columns",
    [
        [[1, 2, 3]],
        [[1, 2, 3], [2, 4, 6], [100, 200, 300], [0.1, 0.2, 0.3]],
        [[1, 1, 2], [2, 3, 5]],
        [[1, 2, 3, 4, 10], [2, 4, 6, 8, 20]],
        [[0] * 20, [0] * 20, [1] * 20],
        [[1, *[0] * 30, 1], [0, 1, 1, *[0] * 28, 2]],
        [[-1.25, 1.25, -3.5, 3.5, 0], [-2, -1, 1, 2, 0]],
        [[2**exponent for exponent in range(20)], [0.37 * 2**exponent for exponent in range(20)]],
        [[1, *(2**exponent for exponent in range(15))]],
        [[3, 1, 4, 1, 5, 9], [3, 4, 8, 9, 14, 23]],
        [[100, 200, 100, 200, 150], [10.5, 10.5, 20.5, 20.5, 15.5]],
        [[1e308, 1.5e308, 1.7e308], [1, "Inf", "-Inf"]],
    ],
)
def test_coincidence_is_not_refused(read, columns):
    rows = [[f"v{index}" for index in range(len(columns))], *zip(*columns, strict=True)]
    assert len(read(format_csv(rows))) == len(columns[0])


def test_random_small_counts_are_not_refused(read):
    rng = random.Random(1)
    for _ in range(200):
        rows = [[rng.randint(0, 5), rng.randint(0, 5)] for _ in range(rng.randint(3, 6))]
        assert read(format_csv([["x", "y"], *rows])).to_numpy().tolist() == rows


@pytest.mark.parametrize("format_rows", [format_csv, format_workbook])
def test_keep_last_row_reads_the_row(read, format_rows):
    table = read(format_rows([*BODY, [8, "Total", 28, 39.3]]), keep_last_row=True)
    assert table["y"].tolist() == [*Y_VALUES, 39.3]
