"""`tabulate_fits`. The expected numbers are those of R's summary() and of sandwich."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

import parity
from parity.regression.printing.layout import measure_display_width

HOSTILE_TITLES = [
    "a|b",
    "a\\|b\\",
    "<script>alert(1)</script> &amp;",
    "*a* _b_ `c` ~~d~~ [e](f) ![g](h)",
    "$x^2$ 5% #1 {a} \"q\" 'r' --",
    r"\input{absent} ^^5c",
    "www.example.com :b: http://example.com",
]


@pytest.fixture(scope="module")
def fits():
    data = parity.dataset("mtcars")
    return [parity.lm("mpg ~ wt", data), parity.lm("mpg ~ wt + hp", data)]


def split_rows(table):
    """Return the cells of each row of the Markdown format."""
    lines = [line for line in table.to_markdown().splitlines() if line.startswith("| ") and ":-" not in line]
    return [[cell.strip().replace("\\", "") for cell in line.split("|")[1:-1]] for line in lines]


def test_table_has_rs_numbers(fits):
    assert split_rows(parity.tabulate_fits(fits)) == [
        ["", "(1)", "(2)"],
        ["", "mpg", "mpg"],
        ["(Intercept)", "37.285***", "37.227***"],
        ["", "(1.878)", "(1.599)"],
        ["wt", "-5.344***", "-3.878***"],
        ["", "(0.559)", "(0.633)"],
        ["hp", "", "-0.032**"],
        ["", "", "(0.0090)"],
        ["n", "32", "32"],
        ["R²", "0.753", "0.827"],
        ["Adjusted R²", "0.745", "0.815"],
        ["Residual std. error", "3.046", "2.593"],
    ]


@pytest.mark.parametrize("covariance", [[None, "HC3"], {"b": "HC3"}])
def test_covariance_for_each_fit(fits, covariance):
    rows = split_rows(parity.tabulate_fits({"a": fits[0], "b": fits[0]}, covariance=covariance))
    assert rows[5] == ["", "(0.559)", "(0.738)"]
    assert rows[-1] == ["Std. errors", "classical", "HC3"]


@pytest.mark.parametrize(
    ("covariance", "label"),
    [
        (parity.ClusterCovariance("cyl", hc_type="HC0"), "HC0, clustered by cyl (3 clusters)"),
        (parity.NeweyWestCovariance(lag=0, prewhite=False), "Newey-West, lag 0"),
    ],
)
def test_covariance_for_all_fits(fits, covariance, label):
    rows = split_rows(parity.tabulate_fits(fits, covariance=covariance))[12:]
    assert [" ".join(column).strip() for column in zip(*rows, strict=True)] == ["Std. errors", label, label]


def test_digits_and_significance_levels(fits):
    table = parity.tabulate_fits(fits[1], digits=1, significance_levels=[1e-4, 0.1])
    assert [row[1] for row in split_rows(table)[2:8]] == ["37.2**", "(1.6)", "-3.9**", "(0.63)", "-0.032*", "(0.0090)"]
    assert "*" not in parity.tabulate_fits(fits, significance_levels=[], format="text")


def test_tiny_huge_and_aliased_coefficients():
    with pytest.warns(parity.ParityWarning, match="aliased"):
        fit = parity.lm("mpg ~ I(wt * 1e12) + I(hp / 1e15) + wt", parity.dataset("mtcars"))
    table = parity.tabulate_fits([fit])
    assert [row[1] for row in split_rows(table)[4:9]] == [
        *("-3.88e-12***", "(6.33e-13)", "-3.18e+13**", "(9.03e+12)", "aliased")
    ]
    assert r"$-$3 & .88${}\times 10^{-12}$" in table.to_latex()


def test_repeated_coefficient_name_keeps_both_rows():
    data = {"y": [1, 2, 4, 3, 7], "a": list("bcbcb"), "ac": [1, 5, 2, 2, 9]}
    labels = [row[0] for row in split_rows(parity.tabulate_fits([parity.lm("y ~ a + ac", data)]))]
    assert labels.count("ac") == 2


def test_several_responses_and_degenerate_fits():
    data = {"y": [1, 3], "z": [2, 7], "x": [0, 1]}
    rows = split_rows(parity.tabulate_fits([parity.lm("cbind(y, z) ~ x", data), parity.lm("y ~ 0", data)]))
    assert rows[:2] == [["", "(1)", "(1)", "(2)"], ["", "y", "z", "y"]]
    assert rows[4:6] == [["x", "2.000", "5.000", ""], ["", "(NaN)", "(NaN)", ""]]


def test_wide_characters_are_aligned():
    data = pd.DataFrame({"y": [1, 2, 4, 3], "身長": [1, 2, 3, 5]})
    lines = parity.tabulate_fits({"模型一二三四五六": parity.lm("y ~ 身長", data)}, format="text").splitlines()
    number_lines = [line for line in lines[:-1] if re.search(r"\d\.\d", line)]
    assert len({measure_display_width(line.rpartition(".")[0]) for line in number_lines}) == 1
    assert measure_display_width(lines[1]) == len(lines[0])


@pytest.mark.parametrize("format_name", ["markdown", "html"])
def test_rendered_text_equals_the_users_text(fits, format_name):
    text = parity.tabulate_fits(dict.fromkeys(HOSTILE_TITLES, fits[0]), format=format_name)
    if format_name == "markdown":
        text = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"]).render(text)
    header = ElementTree.fromstring(f"<div>{text}</div>").find(".//tr")
    assert [cell.text for cell in header][1:] == HOSTILE_TITLES
    assert not header.findall("*/*")


@pytest.mark.parametrize("format_name", ["text", "markdown", "html", "latex"])
def test_control_characters_are_escaped(fits, format_name):
    text = parity.tabulate_fits({"a\nb\x1b\u202e\u2028": fits[0]}, format=format_name)
    assert "u202e" in text
    assert text.replace("\n", "").isprintable()
    assert text.count("\n") == parity.tabulate_fits({"a": fits[0]}, format=format_name).count("\n")


def test_latex_escapes(fits):
    text = parity.tabulate_fits({r"[a]_^$\|<%&": fits[0]}, format="latex")
    assert r"{[}a{]}\_\textasciicircum{}\$\textbackslash{}\textbar{}\textless{}\%\&" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(fits, tmp_path):
    table = parity.tabulate_fits(dict.fromkeys(HOSTILE_TITLES, fits[1]), format="latex")
    (tmp_path / "table.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "table.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


def test_display(fits):
    table = parity.tabulate_fits(fits)
    assert str(table) == repr(table) == table.to_text()
    assert table._repr_html_().startswith("<table")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fits": []}, "fits is empty"),
        ({"fits": {"a": 1}}, "model 'a' must be a result of parity.lm"),
        ({"covariance": ["HC1"]}, "covariance has length 1, but fits has length 2"),
        ({"covariance": {"c": "HC1"}}, "covariance has the key 'c'"),
        ({"covariance": [None, "HC9"]}, r"model '\(2\)': covariance must be"),
        ({"digits": -1}, "digits must be"),
        ({"significance_levels": 0.05}, "significance_levels must be"),
        ({"format": "pdf"}, "format must be one of"),
    ],
)
def test_invalid_arguments(fits, options, message):
    with pytest.raises(parity.ParityError, match=message):
        parity.tabulate_fits(**{"fits": fits} | options)
