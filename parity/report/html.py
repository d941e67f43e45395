"""The report as one HTML page that needs neither a network nor JavaScript."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, groupby

import jinja2

from parity.core.finding import FAILING, VERDICTS, Finding, Verdict, count_verdicts, get_exit_status
from parity.plots.charts import Chart
from parity.plots.templating import create_template_environment
from parity.quantities import QUANTITIES
from parity.report.coverage import DECLARATION_ADVICE, build_coverage_table, list_coverage_notes, summarize_coverage
from parity.report.differences import FindingKey, find_dependent_quantities, get_finding_key, group_differences
from parity.report.published import collect_published_values, count_certified_digits
from parity.report.read_csv_notice import format_read_csv_notice
from parity.report.run import Run
from parity.report.text import escape_unprintable, format_count, format_finding, format_value


@dataclass(frozen=True)
class _VerdictStyle:
    symbol: str  # so that colour is never the only indication of a verdict
    description: str


_VERDICT_STYLES = {
    Verdict.AGREES: _VerdictStyle("✓", "within tolerance"),
    Verdict.CLOSER: _VerdictStyle("+", "closer than R to the right answer"),
    Verdict.DECLARED: _VerdictStyle("≠", "a known difference"),
    Verdict.UNSUPPORTED: _VerdictStyle("–", "not given, so not compared"),
    Verdict.INCONCLUSIVE: _VerdictStyle("?", "no digit to compare"),
    Verdict.DIFFERS: _VerdictStyle("✗", "another answer"),
    Verdict.ERROR: _VerdictStyle("!", "the subject raised"),
}


@dataclass(frozen=True)
class _GridRow:
    """One subject on one case, with the most severe finding for each quantity."""

    subject: str
    case: str
    cells: dict[str, Finding]

    @property
    def fails(self) -> bool:
        return any(finding.fails for finding in self.cells.values())


def render_html_report(run: Run) -> str:
    """Render `run` as a self-contained HTML document."""
    environment = create_template_environment(jinja2.PackageLoader("parity.report"))
    environment.filters.update(
        format_value=format_value,
        format_count=format_count,
        format_finding=format_finding,
        format_integer="{:,}".format,
    )
    environment.globals.update(verdict_styles=_VERDICT_STYLES, quantities=QUANTITIES)
    differences = group_differences(run.findings, *FAILING)
    rows = _build_grid_rows(run)
    columns = [name for name in QUANTITIES if any(name in row.cells for row in rows)]
    columns_by_stage = groupby(columns, lambda name: QUANTITIES[name].stage)
    page = environment.get_template("report.html").render(
        run=run,
        status=get_exit_status(run.findings),
        counts=count_verdicts(run.findings),
        skip_reasons=run.count_skip_reasons(),
        published_values=collect_published_values(run),
        certified_digits=count_certified_digits(run),
        differences=differences,
        passing_differences=group_differences(run.findings, Verdict.CLOSER, Verdict.DECLARED),
        dependent_quantities=find_dependent_quantities(run.findings),
        anchors=_assign_anchors(differences),
        catches={case.name: case.catches for case in run.cases},
        rows=rows,
        columns=columns,
        stages=[(stage, len(list(names))) for stage, names in columns_by_stage],
        other_checks=_list_other_checks(run),
        read_csv_notice=run.read_csv_notice and format_read_csv_notice(run.read_csv_notice),
        **_describe_coverage(run),
        **_build_accuracy_chart(run),
    )
    return escape_unprintable(page)


def _list_other_checks(run: Run) -> list[Finding]:
    """Return the findings that have no cell in the grid. For a script, the table of models summarizes them."""
    return [] if run.coverage else [finding for finding in run.findings if finding.quantity not in QUANTITIES]


def _describe_coverage(run: Run) -> dict[str, object]:
    if not run.coverage:
        return {}
    return {
        "coverage_summary": summarize_coverage(run.coverage, run.findings),
        "coverage_table": build_coverage_table(run.coverage, run.findings),
        "coverage_notes": list_coverage_notes(run.coverage),
        "declaration_advice": DECLARATION_ADVICE,
        "suggested_declarations": run.coverage.format_suggested_declarations(run.findings),
    }


def _build_grid_rows(run: Run) -> list[_GridRow]:
    cells_by_row: dict[tuple[str, str], dict[str, Finding]] = defaultdict(dict)
    for finding in run.findings:
        if finding.quantity in QUANTITIES:
            cells = cells_by_row[finding.subject, finding.case]
            previous = cells.get(finding.quantity)
            if previous is None or VERDICTS.index(finding.verdict) > VERDICTS.index(previous.verdict):
                cells[finding.quantity] = finding
    return [_GridRow(subject, case, cells) for (subject, case), cells in cells_by_row.items()]


def _assign_anchors(differences: dict[str, list[Finding]]) -> dict[FindingKey, str]:
    """Assign each difference a numbered element id, because a case's name may contain any character."""
    findings = chain.from_iterable(differences.values())
    return {get_finding_key(finding): f"d{number}" for number, finding in enumerate(findings, 1)}


def _build_accuracy_chart(run: Run) -> dict[str, object]:
    """Return the points and the axes of the charts of correct digits. The subject and the reference share the axes."""
    points = [
        (math.log10(accuracy.condition_number), accuracy)
        for accuracy in run.accuracies
        if 0 < accuracy.condition_number < math.inf
    ]
    exponents = [0, 4, *(exponent for exponent, _ in points)]
    chart = Chart.from_data("condition number, as a power of ten", exponents, "correct digits", [0, 15])
    return {"accuracy_points": points, "accuracy_chart": chart}
