"""The conversion of findings to the outcome of a user's test."""

import warnings
from dataclasses import replace
from textwrap import indent, shorten

from parity.core.finding import LAW, ExitStatus, Finding, Verdict, get_exit_status
from parity.errors import ParityError, ParityWarning
from parity.quantities import QUANTITIES
from parity.report.run import Run
from parity.report.terminal import render_failure_report
from parity.report.text import escape_unprintable, format_finding
from parity.verify.coefficient_rule import apply_coefficient_rule

_MAX_LISTED_FAILURES = 20
_LINE_WIDTH = 110


def raise_on_failure(run: Run, *, is_partial: bool = False) -> list[Finding]:
    """Raise `AssertionError` with a report if a finding fails; otherwise return the findings.

    A run must also verify some coefficients, unless `is_partial` says that it is one test of a suite.
    """
    __tracebackhide__ = True
    if not is_partial:
        run = replace(run, findings=apply_coefficient_rule(run.findings))
    unsupported_names = {finding.quantity for finding in run.findings if finding.verdict == Verdict.UNSUPPORTED}
    if unknown_names := sorted(unsupported_names - QUANTITIES.keys() - {LAW}):
        message = f"not compared, since `parity list quantities` has no such name: {', '.join(unknown_names)}"
        warnings.warn(message, ParityWarning, stacklevel=3)
    if get_exit_status(run.findings) == ExitStatus.FAILED:
        reference_clause = "".join(f" against {name}" for name in run.references[:1])
        report = render_failure_report(run if is_partial else _label_by_formula(run))
        raise AssertionError(f"{run.subjects[0].name} fails{reference_clause}\n\n{report}")
    return list(run.findings)


def raise_on_value_failure(findings: list[Finding], expression_name: str, tolerance_description: str) -> list[Finding]:
    """Raise `AssertionError` if a finding on a value fails, or if none agrees; otherwise return the findings."""
    __tracebackhide__ = True
    if get_exit_status(findings) == ExitStatus.NOT_CHECKED:
        raise ParityError(f"nothing was compared with {expression_name}: the value has no element that is not missing")
    lines = [format_finding(finding) for finding in findings if finding.fails]
    if not lines and not any(finding.verdict == Verdict.AGREES for finding in findings):
        lines = ["every element is declared to differ: state the accuracy with rtol or atol instead"]
    if not lines:
        return findings
    if len(lines) > _MAX_LISTED_FAILURES:
        lines[_MAX_LISTED_FAILURES:] = [f"and {len(lines) - _MAX_LISTED_FAILURES:,} more"]
    if skipped_names := [finding.quantity for finding in findings if finding.verdict == Verdict.UNSUPPORTED]:
        lines.append(shorten(f"not compared: {', '.join(skipped_names)}", _LINE_WIDTH, placeholder=" ..."))
    title = f"the value differs from {expression_name} ({findings[0].reference})"
    details = indent("\n".join(lines), "  ")
    raise AssertionError(escape_unprintable(f"{title}\n\n{details}\n\n{tolerance_description}"))


def _label_by_formula(run: Run) -> Run:
    """Label an assertion's findings by formula. Their case has the name of the test, which pytest already shows."""
    formulas = {case.name: case.formula for case in run.cases}
    return replace(
        run, findings=[replace(finding, case=formulas.get(finding.case, finding.case)) for finding in run.findings]
    )
