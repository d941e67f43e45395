"""The notice of differences from R's `read.csv`, on one table saved in many ways."""

import gzip
import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from parity.cli import main
from parity.files import read_table
from parity.formula.deparse import quote_r_string
from parity.references.r.installation import find_r_home

Y = ["2.15", "3.9", "6.25", "8.4", "9.7", "12.65", "13.1", "16.8", "17.45", "21.3"]
X = ["1.5", "2", "3.25", "4", "5.5", "6", "7.75", "8", "9.5", "11"]
LABELS = ["north", "south", "west", "north", "south", "west", "south", "north", "west", "north"]
DAYS = [13, 2, 27, 4, 15, 30, 7, 21, 9, 11]
IS_TRUE = [True, False, False, True, True, False, True, False, False, False]
HOSTILE_TEXT = '"); stop("x\\`\u202e\x1b'


def make_text(separator=",", **overrides):
    columns = {"y": Y, "x": X, "g": LABELS} | overrides
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def replace_cell(cells, cell, index=6):
    return [*cells[:index], cell, *cells[index + 1 :]]


def insert_line(text, line, index=7):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:index], line + "\n", *lines[index:]])


def format_days(template):
    return [template.format(day=day, hour=day % 12 + 1) for day in DAYS]


def spell_logical(true, false):
    return [true if value else false for value in IS_TRUE]


def use_decimal_commas(cells):
    return [cell.replace(".", ",") for cell in cells]


def quote_cell(cell):
    return '"' + cell.replace('"', '""') + '"'


@dataclass
class Sample:
    content: str | bytes
    kinds: str = ""
    formula: str = "y ~ x + g"
    options: dict = field(default_factory=dict)

    def write(self, path):
        path.write_bytes(self.content.encode() if isinstance(self.content, str) else self.content)
        return [str(path), self.formula, *(f"--{name}={value}" for name, value in self.options.items())]


CLEAN = make_text()
BLANK = make_text(g=replace_cell(LABELS, ""))
ROW_NAMES = make_text(**{"": DAYS})
NUMBERED = "".join(f'"{index or ""}",{line}' for index, line in enumerate(CLEAN.splitlines(keepends=True)))
WRITE_TABLE = NUMBERED.removeprefix('"",')
ACCENTED = make_text(g=[label.replace("west", "wést") for label in LABELS])
THOUSANDS = [f"{float(x) * 1000 + 0.5:,}" for x in X]
DATE_TEMPLATES = [
    *("2024-01-{day:02}", "{day}/1/2024", "01/{day}/2024", "{day:02}.03.2024", "2024/1/{day}", "{day} Jan 2024"),
    *('"Monday, March {day}th, 2024"', "{day}-SEP-2024", "2024-01-{day:02} {hour:02}:30:15"),
    *("2024-01-{day:02}T{hour:02}:30:15.25Z", "2024-01-{day:02}T{hour:02}:30:00-05:30", "1/{day}/2024 {hour}:05 PM"),
    *("{day}/1/2024 {hour}:05:09 am", "{day}.1.2024 {hour}:05 UTC"),
]
SAMPLES = {
    "clean": Sample(CLEAN),
    "clean dot": Sample(CLEAN, formula="y ~ ."),
    "crlf": Sample(CLEAN.replace("\n", "\r\n")),
    "cr": Sample(CLEAN.replace("\n", "\r")),
    "no final line break": Sample(CLEAN.strip()),
    "gzip": Sample(gzip.compress(CLEAN.encode())),
    "gzip blank": Sample(gzip.compress(BLANK.encode()), "blank_label"),
    "quoted": Sample(make_text(x=map(quote_cell, X), g=[quote_cell(f'{label}, "x"\ny') for label in LABELS])),
    "missing numbers": Sample(make_text(x=["", "NA", "NaN", "nan", " ", *X[5:]]), formula="y ~ x"),
    "NA label": Sample(make_text(g=replace_cell(LABELS, "NA"))),
    "marker as label": Sample(make_text(g=replace_cell(LABELS, "n/a"))),
    "blank label": Sample(BLANK, "blank_label"),
    "blank label dot": Sample(BLANK, "blank_label", "y ~ ."),
    "blank label unused": Sample(BLANK, formula="y ~ x"),
    "blank label in subset": Sample(BLANK, "blank_label", "y ~ x", {"subset": 'g != "west"'}),
    "space as label": Sample(make_text(g=replace_cell(LABELS, " ")), "blank_label"),
    **{
        f"marker {marker!r}": Sample(make_text(x=replace_cell(X, marker)), "missing_marker")
        for marker in ["n/a", ".", "#N/A", "NULL", " NA", "\\N"]
    },
    "NAN after a fraction": Sample(make_text(x=replace_cell(X, "NAN"))),
    "NAN after integers": Sample(make_text(x=replace_cell(DAYS, "NAN")), "missing_marker"),
    "marker in weights": Sample(make_text(x=replace_cell(X, "n/a")), "missing_marker", "y ~ g", {"weights": "1 / x"}),
    "marker and label": Sample(make_text(x=replace_cell(X, "n/a", 2), g=replace_cell(LABELS, "n/a")), "missing_marker"),
    "named marker": Sample(make_text(x=replace_cell(X, "?")), "missing_marker", options={"na-values": "?"}),
    "named code": Sample(make_text(x=replace_cell(X, "-99.0")), "missing_marker", options={"na-values": "-99"}),
    "named label": Sample(CLEAN, "missing_marker", options={"na-values": "west"}),
    "absent marker": Sample(CLEAN, options={"na-values": "?"}),
    "hostile marker": Sample(
        make_text(x=replace_cell(X, quote_cell(HOSTILE_TEXT))), "missing_marker", options={"na-values": HOSTILE_TEXT}
    ),
    "hostile name": Sample(
        make_text(**{quote_cell(HOSTILE_TEXT): replace_cell(DAYS, "n/a")}), "missing_marker", "y ~ ."
    ),
    **{f"date {template}": Sample(make_text(x=format_days(template)), "date") for template in DATE_TEMPLATES},
    "date with blank": Sample(make_text(x=replace_cell(format_days("{day} May 2024"), "")), "blank_label date"),
    "date unused": Sample(make_text(d=format_days("2024-01-{day:02}"))),
    "date as levels": Sample(make_text(g=spell_logical("2024-01-31", "2023-05-06")), formula="y ~ factor(g)"),
    "local date as levels": Sample(make_text(g=spell_logical("31/1/2024", "6/5/2023")), "date", "y ~ factor(g)"),
    "row names": Sample(NUMBERED),
    "row names dot": Sample(NUMBERED, "unnamed_column", "y ~ ."),
    "write.table dot": Sample(WRITE_TABLE, formula="y ~ ."),
    "write.table spaces": Sample(WRITE_TABLE.replace(",", " "), "separator", "y ~ ."),
    "unnamed last column": Sample(ROW_NAMES, formula="y ~ ."),
    "two unnamed columns": Sample(
        "".join(f"{index or ''},{line}" for index, line in enumerate(ROW_NAMES.splitlines(keepends=True))),
        "name",
        "y ~ X",
    ),
    "row names and backticks": Sample(
        NUMBERED.replace("x", "a b", 1).replace("7.75", "."), "missing_marker", "y ~ `a b`"
    ),
    "blank column": Sample(CLEAN.replace("\n", ",\n")),
    "blank column dot": Sample(CLEAN.replace("\n", ",\n"), "unnamed_column", "y ~ ."),
    "trailing separator": Sample(CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1), "trailing_separator", "y ~ ."),
    "late trailing separator": Sample(CLEAN.replace("9.5,west", "9.5,west,,")),
    "padded labels": Sample(make_text(", "), "padding"),
    "padded numbers": Sample(make_text(" , "), formula="y ~ x"),
    "padded quotes": Sample(make_text(", ", g=[f'"{label}, x"' for label in LABELS]), "padding"),
    "padding in quotes": Sample(make_text(g=replace_cell(LABELS, '"south "')), "padding"),
    "no-break space": Sample(make_text(x=replace_cell(X, "7.75\u00a0")), "padding"),
    "padded name": Sample(CLEAN.replace("x", '"x "', 1), "name"),
    "thousands": Sample(make_text(x=map(quote_cell, THOUSANDS)), "number_format"),
    "thousands spaces": Sample(make_text(x=[cell.replace(",", "\u202f") for cell in THOUSANDS]), "number_format"),
    "thousands points": Sample(
        make_text(y=DAYS, x=[f"{float(x):.3f}" for x in X]), "number_format", options={"decimal": ","}
    ),
    "minus sign": Sample(make_text(x=replace_cell(X, "−7.75")), "number_format"),
    "exponents": Sample(make_text(x=[f"+{x}E-2" for x in X])),
    "quoted decimal commas": Sample(make_text(x=map(quote_cell, use_decimal_commas(X))), "number_format"),
    "csv2": Sample(make_text(";", y=use_decimal_commas(Y), x=use_decimal_commas(X)), "separator number_format"),
    "csv2 thousands": Sample(
        make_text(";", y=use_decimal_commas(Y), x=[cell.translate(str.maketrans(".,", ",.")) for cell in THOUSANDS]),
        "separator number_format",
    ),
    "one column": Sample("\n".join(["y", *Y]), formula="y ~ 1"),
    "one column of decimal commas": Sample("\n".join(["y", *use_decimal_commas(Y)]), "number_format", "y ~ 1"),
    "TRUE": Sample(make_text(g=replace_cell(spell_logical("TRUE", "F"), ""))),
    "True": Sample(make_text(g=spell_logical("True", "False")), "logical"),
    "true with marker": Sample(
        make_text(g=replace_cell(spell_logical("true", "false"), "null")), "missing_marker logical"
    ),
    "padded TRUE": Sample(make_text(g=spell_logical(" TRUE", " FALSE")), "padding"),
    **{f"separator {separator!r}": Sample(make_text(separator), "separator") for separator in ["\t", ";", "|", "   "]},
    "title": Sample("Sales report\n\n" + CLEAN, "title_rows"),
    "title and empty rows": Sample('5" disks,,\n,,\n' + insert_line(BLANK, ",,"), "title_rows blank_label"),
    "leading blank lines": Sample("\n\n" + CLEAN),
    "blank lines": Sample(insert_line(CLEAN, ""), formula="y ~ poly(x, 2)"),
    "empty row": Sample(insert_line(CLEAN, ",,")),
    "empty row with mean": Sample(insert_line(CLEAN, ",,"), "empty_rows", "y ~ I(x - mean(x))"),
    "empty row with row numbers": Sample(insert_line(CLEAN, "  "), "empty_rows", options={"subset": "1:8"}),
    "stray quote": Sample(make_text(note=replace_cell(replace_cell(LABELS, '5" x', 5), '7" x', 8)), "stray_quote"),
    "paired quotes unused": Sample(make_text(note=replace_cell(LABELS, 'a "b" c'))),
    "paired quotes": Sample(make_text(g=replace_cell(replace_cell(LABELS, 'z "b" c'), '"d,""e"', 2)), "stray_quote"),
    "utf-8": Sample(ACCENTED),
    "byte-order mark": Sample("\ufeff" + ACCENTED),
    "byte-order mark and blank label": Sample("\ufeff" + BLANK, "blank_label"),
    "byte-order mark and blank line": Sample("\ufeff\n" + CLEAN, "byte_order_mark"),
    "byte-order mark and padding": Sample("\ufeff " + CLEAN, "byte_order_mark"),
    **{
        encoding: Sample(ACCENTED.encode(encoding), "encoding", options={"encoding": encoding})
        for encoding in ["cp1252", "latin-1", "mac-roman", "utf-16", "utf-16-le", "utf-16-be"]
    },
    "cp1252 empty row": Sample(
        insert_line(ACCENTED, ",,").encode("cp1252"), "encoding", options={"encoding": "cp1252"}
    ),
    "cp1252 unused": Sample(ACCENTED.encode("cp1252"), formula="y ~ x", options={"encoding": "cp1252"}),
    "cp1252 first cell": Sample(
        make_text(note=replace_cell(LABELS, "été", 0)).encode("cp1252"), "encoding", options={"encoding": "cp1252"}
    ),
    "respelled name": Sample(CLEAN.replace("g", "WHO region", 1), formula="y ~ WHO.region"),
    "respelled name with blank": Sample(BLANK.replace("g", "WHO region", 1), "blank_label", "y ~ WHO.region"),
    "backticks with blank": Sample(BLANK.replace("g", "WHO region", 1), "blank_label", "y ~ `WHO region`"),
    "colliding names": Sample(CLEAN.replace("x,g", "a b,a.b", 1), "name", "y ~ `a b`"),
}


def fit_sample(sample, directory):
    json_path = directory / "fit.json"
    assert main(["fit", *sample.write(directory / "data.csv"), "--json", str(json_path)]) == 0
    return json.loads(json_path.read_text())


@pytest.mark.parametrize("name", SAMPLES)
def test_notice_names_each_kind_of_difference(name, tmp_path, capsys):
    notice = fit_sample(SAMPLES[name], tmp_path).get("read_csv", {"differences": []})
    error_output = capsys.readouterr().err
    assert (
        list(dict.fromkeys(difference["kind"] for difference in notice["differences"])) == SAMPLES[name].kinds.split()
    )
    assert ("read.csv" in error_output) == bool(SAMPLES[name].kinds)
    assert not {"\x1b", "\u202e"} & set(error_output)
    printed_text = error_output.replace(str(tmp_path), "")
    assert not [cell for cell in [*Y, "7.75", "north"] if cell in printed_text]


R_PRELUDE = r"""
report <- function(path, read, fit) {
  result <- tryCatch(suppressWarnings({
    data <- read()
    coefficients <- coef(fit(data))
    hex <- function(text) vapply(text, function(one) paste0('"', paste(charToRaw(one), collapse = ""), '"'), "")
    encode <- function(values) {
      items <- if (is.character(values)) hex(values) else sprintf("%.17g", as.numeric(values))
      paste0("[", paste(ifelse(is.na(values), "null", items), collapse = ","), "]")
    }
    columns <- paste0(hex(names(data)), ":", vapply(data, encode, ""), collapse = ",")
    sprintf('{"names":%s,"coef":%s,"columns":{%s}}', encode(names(coefficients)), encode(coefficients), columns)
  }), error = function(error) { message(path, ": ", conditionMessage(error)); "null" })
  writeLines(result, path)
}
"""


@pytest.fixture(scope="module")
def r_directories(tmp_path_factory):
    """Fit every sample with parity, and in one R process both after plain read.csv and after the notice's code."""
    directories, script = {}, [R_PRELUDE]
    for name, sample in SAMPLES.items():
        directory = directories[name] = tmp_path_factory.mktemp('it\'s "é" `a` $(b) \\')
        notice = fit_sample(sample, directory).get("read_csv")
        options = "".join(f", {key} = {sample.options[key]}" for key in ("weights", "subset") if key in sample.options)
        plain_code = f"data <- read.csv({quote_r_string(str(directory / 'data.csv'))})"
        for stem, code in {"plain": plain_code, "notice": notice["r_code"] if notice else plain_code}.items():
            output_path = quote_r_string(str(directory / f"{stem}.json"))
            fit_function = f"function(data) lm({sample.formula}, data{options})"
            script.append(f"report({output_path}, function() {{\n{code}\ndata\n}}, {fit_function})")
    script_path = tmp_path_factory.mktemp("script") / "read.R"
    script_path.write_text("\n".join(script))
    command = [find_r_home() / "bin" / "Rscript", "--vanilla", script_path]
    subprocess.run(command, env=os.environ | {"LC_ALL": "C.UTF-8", "TZ": "Asia/Tokyo"}, check=True)
    return directories


def has_same_coefficients(r_result, fit_result):
    if r_result is None or len(r_result["coef"]) != len(fit_result["coef"]):
        return False
    names = [bytes.fromhex(name).decode(errors="replace") for name in r_result["names"]]
    # R escapes an unprintable character in a name in its own way.
    if [name for name in names if "stop" not in name] != [name for name in fit_result["coef"] if "stop" not in name]:
        return False
    expected = np.array(r_result["coef"], float)
    return np.allclose(np.array([*fit_result["coef"].values()], float), expected, rtol=1e-7, atol=0, equal_nan=True)


def load_result(directory, stem):
    return json.loads((directory / f"{stem}.json").read_text())


@pytest.mark.live_r
@pytest.mark.parametrize("name", SAMPLES)
def test_notice_appears_exactly_when_plain_read_csv_gives_other_coefficients(name, r_directories):
    fit_result = load_result(r_directories[name], "fit")
    assert ("read_csv" in fit_result) != has_same_coefficients(load_result(r_directories[name], "plain"), fit_result)


def convert_to_r_cells(column):
    if column.dtype == "str":
        return [None if pd.isna(cell) else cell.encode().hex() for cell in column]
    if column.dtype.kind == "M":
        unit = pd.Timedelta(days=1) if isinstance(column.dtype, pd.ArrowDtype) else pd.Timedelta(seconds=1)
        column = (column.astype("datetime64[us]") - pd.Timestamp(0)) / unit
    return [None if pd.isna(cell) else pytest.approx(float(cell), rel=1e-15) for cell in column]


@pytest.mark.live_r
@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.kinds])
def test_r_code_gives_our_columns_and_coefficients(name, r_directories):
    directory, sample = r_directories[name], SAMPLES[name]
    r_result, fit_result = load_result(directory, "notice"), load_result(directory, "fit")
    assert has_same_coefficients(r_result, fit_result), fit_result["read_csv"]["r_code"]
    options = {
        key.replace("-", "_"): value for key, value in sample.options.items() if key not in ("weights", "subset")
    }
    data = read_table(directory / "data.csv", [], **options)
    data = data.rename(columns={"WHO region": "WHO.region"} if "WHO.region" in sample.formula else {})
    r_columns = {bytes.fromhex(key).decode(): cells for key, cells in r_result["columns"].items()}
    if sample.formula == "y ~ .":
        assert list(r_columns) == list(data)
    for column_name in data:
        if sample.formula == "y ~ ." or column_name in sample.formula:
            assert r_columns[column_name] == convert_to_r_cells(data[column_name])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        return main(arguments), *capsys.readouterr()

    return run_command


def test_check_prints_notice_above_verdict_and_in_json(run, tmp_path):
    Path("data.csv").write_text(BLANK)
    status, output, _ = run("check", "data.csv", "y ~ x + g", "--against", "exact", "--json", "check.json")
    r_code = f'data <- read.csv("{tmp_path / "data.csv"}", na.strings = c("NA", ""))'
    description = "a blank cell is missing, but read.csv makes it a label"
    lines = output.splitlines()
    assert status == 0
    assert lines[-1].startswith("PASSED")
    assert (lines[-4], lines[-2]) == (f"  column 'g': {description}", f"    {r_code}")
    assert json.loads(Path("check.json").read_text())["read_csv"] == {
        "differences": [{"kind": "blank_label", "columns": ["g"], "description": description}],
        "r_code": r_code,
    }
    _, output, _ = run("check", "data.csv", "y ~ x", "--against", "exact", "--json", "check.json")
    assert "read.csv" not in output
    assert "read_csv" not in json.loads(Path("check.json").read_text())


def test_junit_and_html_reports_have_notice(run):
    Path("data.csv").write_text(BLANK)
    run("check", "data.csv", "y ~ x + g", "--against", "exact", "--junit", "check.xml", "--html", "check.html")
    for name in ("check.xml", "check.html"):
        assert "a blank cell is missing, but read.csv makes it a label" in Path(name).read_text()


@pytest.mark.parametrize("writer", ["to_parquet", "to_excel"])
def test_binary_file_gets_no_notice(writer, run):
    Path("data.csv").write_text(BLANK)
    file_name = "data.xlsx" if writer == "to_excel" else "data.parquet"
    getattr(read_table("data.csv"), writer)(file_name, index=False)
    assert run("fit", file_name, "y ~ x + g", "--encoding", "latin-1")[::2] == (0, "")


def test_pipe_is_read_once(run):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, CLEAN.encode())
    os.close(write_descriptor)
    try:
        assert run("fit", f"/dev/fd/{read_descriptor}", "y ~ x + g")[::2] == (0, "")
    finally:
        os.close(read_descriptor)


def test_na_values_apply_to_every_command(run):
    Path("data.csv").write_text(make_text(x=replace_cell(replace_cell(X, "?"), "-99", 2)))
    markers = ["--na-values", "?", "--na-values", "-99"]
    assert run("fit", "data.csv", "y ~ x")[0] == 2
    assert run("fit", "data.csv", "y ~ x", *markers, "--predict", "data.csv", "--json", "fit.json")[0] == 0
    results = json.loads(Path("fit.json").read_text())
    assert [row["row"] for row in results["predictions"] if row["fit"] is None] == [3, 7]
    assert "2 of 10 rows are dropped" in run("explore", "data.csv", "x", "y", *markers)[1]
    Path("zeros.py").write_text("def fit(x, y):\n    return 0.0, 0.0\n")
    status, output, _ = run("check", "data.csv", "y ~ x", "--against", "exact", "--subject", "zeros:fit", *markers)
    assert status == 1
    assert "['x', 'y'], na_values=['?', '-99'])" in output


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", "bad.csv", "y ~ unit.price"],
        ["check", "bad.csv", "y ~ unit.price", "--against", "exact"],
        ["fit", "bad.csv", "y ~ g", "--weights", "unit.price"],
        ["fit", "bad.csv", "y ~ g", "--subset", "unit.price > 2"],
        ["fit", "good.csv", "y ~ unit.price", "--predict", "bad.csv"],
        ["explore", "bad.csv", "unit.price", "y"],
    ],
    ids=" ".join,
)
def test_respelled_column_must_parse(arguments, run):
    Path("good.csv").write_text(CLEAN.replace("x", "unit price", 1))
    Path("bad.csv").write_text(make_text(x=replace_cell(X, "7.7.5x")).replace("x", "unit price", 1))
    status, _, error_output = run(*arguments)
    assert status == 2
    assert "column 'unit price' has text among its numbers in row 7" in error_output
    assert run(*(argument.replace("bad", "good") for argument in arguments))[0] == 0


def test_respelled_column_must_be_unique(run):
    Path("data.csv").write_text(make_text(g=DAYS).replace("x,g", "a b,a b", 1))
    assert "the header has 'a b' 2 times" in run("fit", "data.csv", "y ~ a.b")[2]
