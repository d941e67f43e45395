"""The content of the HTML report. tests/browser tests its interaction."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from html.parser import HTMLParser

import pytest

import parity
from parity.cli import main
from parity.core.accuracy import Accuracy
from parity.core.finding import LAW, NO_DIGITS, Cause, Finding
from parity.core.subject import Subject
from parity.report.html import render_html_report
from parity.report.run import Run

AGREES = Finding("cars", "coef", "agrees", "mine", "R 4.5.3, recorded")
DIFFERS = replace(
    AGREES,
    case="trees",
    verdict="differs",
    where="Girth",
    got=1.25,
    expected=1.5,
    tolerance=3e-14,
    cause=Cause("another reference level", "Order the levels as R does."),
    r_snippet="print(coef(fit))",
    python_snippet="print(fit.coef)",
)
FOLLOWS = replace(DIFFERS, quantity="fitted", got=77.75, follows_from="coef", r_snippet=None, python_snippet=None)


class ParsedPage(HTMLParser):
    """The tags of a report, and the text of each of its sections."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.section, self.words = [], None, defaultdict(list)
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag in ("header", "section", "footer"):
            self.section = dict(attrs).get("id", tag)

    def handle_data(self, data):
        if self.section:
            self.words[self.section] += data.split()

    def __getitem__(self, section):
        return " ".join(self.words[section])

    def get_attribute_values(self, attribute):
        return [attrs[attribute] for _, attrs in self.tags if attribute in attrs]


def render_page(*findings, subject="mine", accuracies=()):
    return ParsedPage(render_html_report(Run((Subject(subject, dict),), (), findings, accuracies)))


@pytest.mark.parametrize(
    ("findings", "verdict"),
    [
        ([AGREES], "Passed"),
        ([AGREES, DIFFERS], "Failed"),
        ([replace(AGREES, verdict="unsupported")], "Nothing was compared"),
        ([], "Nothing was compared"),
    ],
)
def test_header_shows_status(findings, verdict):
    page = render_page(*findings)
    assert next(iter(page.words)) == "header"
    assert verdict in page["header"]


def test_header_counts_skipped_quantities_and_names_references():
    header = render_page(AGREES, AGREES, replace(AGREES, quantity="sigma", verdict="inconclusive", note=NO_DIGITS))[
        "header"
    ]
    for text in ("2 ✓ agrees", "1 ? inconclusive", f"1 as {NO_DIGITS}", "against R 4.5.3, recorded"):
        assert text in header


def test_difference_shows_details_and_only_names_dependent_quantities():
    section_text = render_page(DIFFERS, FOLLOWS, replace(DIFFERS, case="women"))["differences"]
    for text in ("[Girth]", "got 1.25", "expected 1.5", "tolerance 3e-14", "print(coef(fit))", "print(fit.coef)"):
        assert text in section_text
    assert section_text.count("another reference level 2 cases") == section_text.count(DIFFERS.cause.remedy) == 1
    assert section_text.count("so these differ fitted") == 1
    assert "77.75" not in section_text


def test_long_list_includes_every_difference():
    page = render_page(*(replace(DIFFERS, case=f"case-{index}") for index in range(9)))
    assert all(f"case-{index}" in page["differences"] for index in range(9))
    assert {link[1:] for link in page.get_attribute_values("href") if link.startswith("#")} <= set(
        page.get_attribute_values("id")
    )


def test_grid_cell_shows_most_severe_finding():
    published = replace(AGREES, verdict="differs", printed="3.9", got=4.0, where="slope")
    for findings in ((AGREES, published), (published, AGREES)):
        assert render_page(*findings)["cases"].endswith("cars ✗")


def test_laws_and_passing_differences_are_shown():
    law = Finding("law-row-order", LAW, "differs", "mine", "laws", note="the slope is 2.0, not 1.0")
    page = render_page(
        law, replace(DIFFERS, verdict="declared", note="we count sigma"), replace(AGREES, verdict="closer")
    )
    assert "law-row-order" in page["other-checks"]
    assert law.note in page["differences"]
    assert "we count sigma" in page["allowed"]
    assert "closer than R" in page["allowed"]


def test_accuracy_chart_plots_digits_against_condition_number():
    accuracies = [Accuracy("easy", 1, 15, 14), Accuracy("hard", 1e9, 3, 8), Accuracy("singular", math.inf, 0, 0)]
    page = render_page(AGREES, accuracies=accuracies)
    x, y = ([float(value) for value in page.get_attribute_values(name)] for name in ("cx", "cy"))
    assert x[0] == x[2] < x[1] == x[3]
    assert y[0] < y[2] < y[3] < y[1]
    assert "singular inf" in page["digits"]


def test_user_text_is_html_escaped():
    text = '"><script>alert(1)</script><img src=x>&amp;{{7*7}}'
    fields = ("case", "subject", "reference", "note", "where", "got", "expected", "r_snippet", "python_snippet")
    finding = replace(DIFFERS, cause=Cause(text, text), **dict.fromkeys(fields, text))
    others = [replace(finding, quantity=text), replace(finding, printed=text), replace(finding, verdict="declared")]
    page = render_page(finding, *others, subject=text, accuracies=[Accuracy(text, 10, 3, 4)])
    assert not {tag for tag, _ in page.tags} & {"script", "img"}
    for section in ("header", "figures", "cases", "other-checks", "digits", "differences", "allowed"):
        assert text in page[section]


def test_surrogates_and_bidirectional_overrides_are_escaped():
    assert r"a\udc80\u202eb" in render_page(replace(DIFFERS, case="a\udc80\u202eb"))["differences"]


def test_check_command_writes_small_self_contained_page(tmp_path):
    path = tmp_path / "report.html"
    assert main(["check", "--html", str(path)]) == 0
    html = path.read_text(encoding="utf-8")
    page = ParsedPage(html)
    assert re.search(r"0\.6463 0\.646290581994 ✓ 0\.646290581994 ✓ 0\.646290581994 rows", page["figures"])
    assert "longley" in page["certified"]
    assert all(case.name in page["cases"] for case in parity.cases())
    assert "nist-filip" in page["digits"]
    assert re.search(r"Python 3\.\d+.*numpy \d", page["versions"])
    assert all(
        link.startswith(("#", "data:")) for link in page.get_attribute_values("href") + page.get_attribute_values("src")
    )
    assert len(html.encode()) < 400_000
