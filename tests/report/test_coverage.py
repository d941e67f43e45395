"""The coverage of an R script in each report."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from parity.core.finding import Finding
from parity.core.result import ReferenceResult
from parity.core.script import ModelData, PortModel, ScriptModel, ScriptRun, SourceLocation
from parity.core.subject import Subject
from parity.report.coverage import summarize_coverage
from parity.report.html import render_html_report
from parity.report.json_report import render_json_report
from parity.report.junit_report import render_junit_report
from parity.report.run import Run
from parity.report.terminal import render_terminal_report
from parity.verify.declarations import apply_declarations, read_declarations
from parity.verify.scripts.coverage import Coverage, ModelCoverage, make_counterpart_finding

DATA = ModelData(("x",), np.ones((2, 1)), np.ones((2, 1)))
FIT = PortModel(("fit",), SourceLocation(Path("port.py"), 7), "statsmodels", "y ~ x", DATA, {})


def make_run(*outcomes, extra_fits=()):
    """Build a run from the name, line and outcome of each model."""
    entries, findings = [], []
    for name, line, outcome in outcomes:
        location = SourceLocation(Path("analysis.R"), line)
        result = ReferenceResult({}, "R 4.5.3")
        model = ScriptModel(name, (), location, "y ~ x", DATA, pd.DataFrame(), ("x",), False, 1e-7, result)
        if outcome in ("missing", "ambiguous"):
            entries.append(ModelCoverage(model, candidates=(FIT, FIT) if outcome == "ambiguous" else ()))
            findings.append(make_counterpart_finding(entries[-1], "port.py"))
        else:
            entries.append(ModelCoverage(model, FIT, "name"))
            findings += [
                Finding(name, "nobs", "agrees", "port.py", "R"),
                Finding(name, "coef", outcome, "port.py", "R"),
            ]
    script = ScriptRun(Path("analysis.R"), "4.5.3", tuple(entry.model for entry in entries))
    coverage = Coverage(script, tuple(entries), Path("pyproject.toml"), Path("port.py"), extra_fits)
    return Run((Subject("port.py", dict),), (), findings, coverage=coverage)


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ([(1, "agrees"), (2, "closer"), (41, "missing")], "2 of 3 models agree; line 41 has no counterpart"),
        (
            [(1, "differs"), (2, "differs"), (3, "error")],
            "0 of 3 models agree; lines 1 and 2 differ; line 3 has an error",
        ),
        ([(5, "agrees"), (5, "ambiguous")], "1 of 2 models agree; 1 model of line 5 has an ambiguous counterpart"),
        ([(1, "inconclusive"), (2, "declared")], "0 of 2 models agree; line 2 is declared; line 1 is not compared"),
        ([(line, "missing") for line in range(6)], "0 of 6 models agree; 6 models have no counterpart"),
    ],
)
def test_summary_accounts_for_every_model(outcomes, expected):
    run = make_run(*((f"m{index}", *outcome) for index, outcome in enumerate(outcomes)))
    assert summarize_coverage(run.coverage, run.findings) == expected


def test_every_report_has_coverage_and_escapes_names():
    name = '<script>"&\x1b[31m'
    run = make_run((name, 3, "missing"), ("line", 4, "agrees"), extra_fits=(replace(FIT, variable_names=(name,)),) * 2)
    summary = "1 of 2 models agree; line 3 has no counterpart; the port has 2 extra fits"
    terminal, html, junit = render_terminal_report(run), render_html_report(run), render_junit_report(run)
    for report in (terminal, html, junit):
        assert summary in report
        assert "at line 7 (statsmodels, y ~ x), 2 times" in report
        assert "[[tool.parity.declared]]" in report
        assert "\x1b" not in report
    assert "<script" not in html
    assert ElementTree.fromstring(junit).find(".//property[@name='coverage']").get("value") == summary
    coverage = json.loads(render_json_report(run))["coverage"]
    assert (coverage["summary"], coverage["models"][0]["name"]) == (summary, name)
    assert coverage["models"][1]["counterpart"]["line"] == 7


@pytest.mark.parametrize("name", ['fits[["a b"]]', "y ~ a * b", "a\\b\x1b"])
def test_suggested_declaration_covers_only_its_model(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = make_run((name, 3, "missing"), ("y ~ a + c + b", 4, "missing"))
    tables = run.coverage.format_suggested_declarations(run.findings)
    assert len(tomllib.loads(tables)["tool"]["parity"]["declared"]) == 2
    pyproject = tmp_path / "pyproject.toml"
    pyproject.write_text(tables.partition("\n\n")[0])
    findings = apply_declarations(run.findings, read_declarations(pyproject, Path("analysis.R")), is_full_run=True)
    assert [finding.verdict for finding in findings] == ["declared", "differs"]
    assert read_declarations(pyproject) == read_declarations(pyproject, Path("other.R")) == []
