"""Each difference comes with two programs. In another process, they print the two values in the report."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import parity
from parity.quantities import QUANTITIES
from parity.references.r.installation import find_r_home

CONTROL_CHARACTER_CASE = parity.Case(
    "name\u202e",
    "y ~ `a\u202eb` + I(g == 'é\u2066\x9b')\t# \u202e\x1b[2J",
    pd.DataFrame({"y": [1.0, 4, 2, 7, 3, 9], "a\u202eb": [1.0, 2, 3, 5, 8, 13], "g": ["é\u2066\x9b", "#'\x1b"] * 3}),
)


class Difference(NamedTuple):
    r_snippet: str
    python_snippet: str
    expected: float
    actual: float


def fit_with_wrong_scale(X, y):
    return np.linalg.lstsq(X, y)[0] * 1.5


def find_first_difference(subject, case):
    finding = next(finding for finding in parity.check(subject, [case], "exact") if finding.fails)
    return Difference(finding.r_snippet, finding.python_snippet, finding.expected, finding.got)


def parse_assertion_failure(*arguments, **options):
    with pytest.raises(AssertionError) as failure:
        parity.assert_matches_r(*arguments, against="exact", **options)
    return parse_report(str(failure.value))


def parse_report(report):
    actual, expected = re.search(r"\]: (\S+), expected (\S+)", report).groups()
    snippets = re.search(r"in R:\n(.*?)\n    in Python:\n(.*?)(?:\n\n|$)", report, re.DOTALL).groups()
    return Difference(*map(dedent, snippets), float(expected), float(actual))


def make_user_case(catalog_name, **changes):
    return replace(parity.cases(catalog_name)[0], catalogued=False, loader=None, published_values=(), **changes)


def collect_differences():
    doses = pd.DataFrame({"y": [1.0, 4, 2, 7, 3, 9], "dose": pd.Categorical([1e5, 0.5, None] * 2, [1e5, 0.5])})
    return [
        find_first_difference("numpy", parity.cases("unix-timestamp-predictor")[0]),
        find_first_difference(fit_with_wrong_scale, parity.cases("galton-line")[0]),
        find_first_difference(fit_with_wrong_scale, make_user_case("ordered-factor")),
        find_first_difference(fit_with_wrong_scale, parity.Case("numeric categories", "y ~ dose", doses)),
        find_first_difference(fit_with_wrong_scale, CONTROL_CHARACTER_CASE),
    ]


@pytest.fixture(scope="module")
def differences(tmp_path_factory):
    # A snippet is written to run in the current directory, and the tests run it outside the repository.
    with chdir(tmp_path_factory.mktemp("cwd")):
        return collect_differences()


def run_programs(interpreter, programs, directory):
    """Run all programs in one process, and return the output of each."""
    (directory / "program").write_text("\nprint('=====')\n".join(programs), encoding="utf-8")
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    process = subprocess.run(
        [interpreter, "program"], cwd=directory, env=environment, capture_output=True, encoding="utf-8", check=False
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split("=====")


def contains_number(output, value):
    numbers = re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", output)
    return any(float(number) == pytest.approx(value, rel=1e-6, abs=0) for number in numbers)


def test_python_snippet_prints_subject_value(differences, tmp_path):
    outputs = run_programs(sys.executable, [difference.python_snippet for difference in differences], tmp_path)
    for output, difference in zip(outputs, differences, strict=True):
        assert contains_number(output, difference.actual), output


@pytest.mark.live_r
def test_r_snippet_prints_expected_value(differences, tmp_path):
    programs = [difference.r_snippet for difference in differences]
    outputs = run_programs(find_r_home() / "bin" / "Rscript", programs, tmp_path)
    for output, difference in zip(outputs, differences, strict=True):
        assert contains_number(output, difference.expected), output


@pytest.mark.live_r
def test_r_snippets_run_for_every_quantity_and_kind_of_case(tmp_path):
    def make_wrong_values(case):
        return {
            name: ("?",) if quantity.kind == "text" else np.zeros(999)
            for name, quantity in QUANTITIES.items()
            if "refusal" not in name
        }

    subject = parity.Subject("wrong", make_wrong_values)
    snippets = {}
    for case in parity.cases():
        is_small = case.data.size <= 400 or "vif" in case.diagnostics
        if is_small and not case.private and case.name != "predict-cut-in-three":  # R fails on that case
            failures = [finding for finding in parity.check(subject, [case]) if finding.fails]
            snippets |= {finding.quantity: finding.r_snippet for finding in failures}
            snippets[case.name] = failures[-1].r_snippet
    assert snippets.keys() >= QUANTITIES.keys()
    run_programs(find_r_home() / "bin" / "Rscript", snippets.values(), tmp_path)


def test_control_characters_are_escaped():
    difference = find_first_difference(fit_with_wrong_scale, CONTROL_CHARACTER_CASE)
    assert (difference.r_snippet + difference.python_snippet).replace("\n", "").isprintable()


def test_r_snippet_omits_interpreter_path_if_it_is_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    r_snippet = find_first_difference(fit_with_wrong_scale, parity.cases("galton-line")[0]).r_snippet
    assert "system2(" in r_snippet
    assert sys.executable not in r_snippet


def fail_with_stored_frame():
    normal_fit = smf.wls("dist ~ speed", cars := parity.dataset("cars"), weights=cars.speed).fit(use_t=False)
    return parse_assertion_failure(normal_fit), {"normal_fit": normal_fit}


def fail_with_variables():
    cars, predictions, new_rows = parity.dataset("cars"), {"predict": [1.25]}, pd.DataFrame({"speed": [7]})
    difference = parse_assertion_failure(predictions, "dist ~ speed", cars, new=new_rows)
    return difference, {"cars": cars, "predictions": predictions, "new_rows": new_rows}


def fail_with_expressions():
    cars, coef = parity.dataset("cars"), np.array([1.0, 2.0])
    with pytest.raises(AssertionError) as failure:
        parity.assert_matches_r(
            coef * 3, "dist ~ speed", cars[["dist", "speed"]], weights=1 / cars.speed, against="exact"
        )
    return parse_report(str(failure.value)), {"cars": cars, "coef": coef}


def fail_with_literals():
    with pytest.raises(AssertionError) as failure:
        parity.assert_matches_r([1.5], "y ~ 1", pd.DataFrame({"y": [70123.5, -81234.5, 9.0]}), against="exact")
    assert "70123.5" not in str(failure.value)
    return parse_report(str(failure.value)), {"your_fit": [1.5], "your_data": {"y": [70123.5, -81234.5, 9.0]}}


def fail_with_private_case():
    case = make_user_case("ordered-factor", private=True)
    return find_first_difference(fit_with_wrong_scale, case), {"your_case": case}


def fail_with_large_public_case():
    def subject(X, y):
        return {"residuals": y}

    case = make_user_case("galton-line")
    return find_first_difference(subject, case), {"your_case": case, "your_subject": subject}


FAILURES_WITH_VARIABLES = [
    fail_with_stored_frame,
    fail_with_variables,
    fail_with_expressions,
    fail_with_literals,
    fail_with_private_case,
    fail_with_large_public_case,
]


@pytest.mark.parametrize("fail", FAILURES_WITH_VARIABLES)
def test_python_snippet_runs_on_user_variables_and_no_file_is_written(fail, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    difference, variables = fail()
    printed_values = []
    exec(difference.python_snippet, variables | {"print": printed_values.append})
    assert np.isclose(printed_values[-1], difference.actual, rtol=1e-6, atol=0).any()
    assert sys.executable not in difference.r_snippet
    assert not list(tmp_path.iterdir())


@pytest.mark.live_r
@pytest.mark.parametrize("fail", FAILURES_WITH_VARIABLES)
def test_r_snippet_runs_after_export_that_it_describes(fail, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    difference, variables = fail()
    exec("\n".join(re.findall(r"^#   (.*)", difference.r_snippet, re.MULTILINE)), variables)
    [output] = run_programs(find_r_home() / "bin" / "Rscript", [difference.r_snippet], tmp_path)
    assert contains_number(output, difference.expected), output
