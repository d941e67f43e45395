"""A Markdown page on where each library differs from R, and why."""

from collections.abc import Sequence

from parity.core.finding import FAILING, NOT_COMPARED, Verdict
from parity.report.differences import group_differences, list_case_names
from parity.report.published import count_certified_digits
from parity.report.run import Run

_INTRODUCTION = """# Where libraries differ from R

`parity compare -o docs/libraries.md` writes this page. Each library gets the catalog's {cases} cases, and is held
against {reference}. Formulas are passed as an R user types them, so a library raises on one that it does not
understand. Libraries that take arrays get R's design matrix. A difference from R need not be a fault of the library.
`parity check --subject NAME -k CASE` shows any of them with code that reproduces it.

A case agrees only if every quantity that the library gives does, so a library that gives more has more ways to differ.
The last column counts the coefficients alone."""


def render_libraries_page(runs: Sequence[Run]) -> str:
    """Render the Markdown page from one run for each library, all on the same cases."""
    reference = runs[0].references[0].removesuffix(", recorded")
    blocks = [
        _INTRODUCTION.format(cases=len(runs[0].cases), reference=reference),
        _format_overview(runs),
        "## Correct digits on NIST's certified coefficients",
        _format_certified_digits(runs),
    ]
    for run in runs:
        rows = []
        for explanation, findings in group_differences(run.findings, *FAILING).items():
            cases, cause = list_case_names(findings), findings[0].cause
            rows.append([explanation, str(len(cases)), f"`{cases[0]}`", cause.remedy if cause else ""])
        if rows:
            header = ["difference", "cases", "for example", "remedy"]
            blocks += [f"## {run.subjects[0].name}", _format_table(header, rows)]
    return "\n\n".join(blocks) + "\n"


def _format_overview(runs: Sequence[Run]) -> str:
    header = ["subject", "version", "cases that agree", "differ", "raise", "not compared", "with R's coefficients"]
    rows = []
    for run in runs:
        subject = run.subjects[0]
        version = run.get_versions()[subject.packages[0]]
        rows.append([subject.name, version, *map(str, _count_cases_by_outcome(run))])
    return _format_table(header, rows)


def _count_cases_by_outcome(run: Run) -> list[int]:
    """Count the cases that agree, differ, raise, are not compared, and have R's coefficients."""
    compared = {finding.case for finding in run.findings if finding.verdict not in NOT_COMPARED}
    differing = {finding.case for finding in run.findings if finding.verdict == Verdict.DIFFERS}
    raising = {finding.case for finding in run.findings if finding.verdict == Verdict.ERROR}
    coef_findings = [finding for finding in run.findings if finding.quantity == "coef"]
    coef_passing = {finding.case for finding in coef_findings if finding.verdict in (Verdict.AGREES, Verdict.CLOSER)}
    coef_failing = {finding.case for finding in coef_findings if finding.fails}
    return [
        len(compared - differing - raising),
        len(differing),
        len(raising - differing),
        len(run.cases) - len(compared),
        len(coef_passing - coef_failing),
    ]


def _format_certified_digits(runs: Sequence[Run]) -> str:
    first_run_digits = count_certified_digits(runs[0])
    cases = list(first_run_digits)
    rows = [["R", *(f"{digits.reference:.1f}" for digits in first_run_digits.values())]]
    for run in runs:
        digits_by_case = count_certified_digits(run)
        cells = [f"{digits_by_case[case].subject:.1f}" if case in digits_by_case else "-" for case in cases]
        rows.append([run.subjects[0].name, *cells])
    return _format_table(["", *(case.removeprefix("nist-") for case in cases)], rows)


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    lines = []
    for row in (header, ["---"] * len(header), *rows):
        escaped_cells = [cell.replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(escaped_cells)} |")
    return "\n".join(lines)
