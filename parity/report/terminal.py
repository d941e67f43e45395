"""The plain-text report, for terminals and for the messages of failed tests."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from textwrap import indent, shorten, wrap
from typing import TextIO

from parity.core.finding import (
    FAILING,
    LAW,
    NOT_COMPARED,
    ExitStatus,
    Finding,
    Verdict,
    count_verdicts,
    get_exit_status,
)
from parity.quantities import QUANTITIES
from parity.report.differences import find_dependent_quantities, get_finding_key, group_differences, list_case_names
from parity.report.published import collect_published_values, count_certified_digits
from parity.report.run import Run
from parity.report.text import align_columns, escape_unprintable, format_count, format_finding, format_value
lazy from parity.report.coverage import (
    DECLARATION_ADVICE,
    build_coverage_table,
    list_coverage_notes,
    summarize_coverage,
)
lazy from parity.report.read_csv_notice import format_read_csv_notice

_LINE_WIDTH = 110
_MAX_CASES_PER_CAUSE = 3  # unless the report is verbose
_MAX_PASSING_GROUPS = 4  # for each verdict, unless the report is verbose
_STATUS_LABELS_AND_ANSI_COLOURS = {
    ExitStatus.PASSED: ("PASSED", 32),
    ExitStatus.FAILED: ("FAILED", 31),
    ExitStatus.NOT_CHECKED: ("NOTHING WAS COMPARED", 33),
}


def should_use_colour(stream: TextIO) -> bool:
    """Return whether `stream` is a terminal, and neither `NO_COLOR` nor `TERM` disables colour."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def render_terminal_report(run: Run, *, colour: bool = False, verbose: bool = False) -> str:
    """Render `run` as text that ends with its status. `verbose` lists every difference, with snippets."""
    subjects = " and ".join(subject.name for subject in run.subjects)
    references = "; ".join(run.references) or "nothing"
    title = f"{subjects} on {run.format_scope()}, against {references}"
    sections = [
        [title],
        _format_coverage(run),
        _format_published_values(run),
        _format_certified_digits(run),
        *_format_failures(run, verbose),
        _format_suggested_declarations(run),
        [*_format_notes(run, verbose), run.target.format_description()],
    ]
    if run.read_csv_notice:
        sections.append([format_read_csv_notice(run.read_csv_notice)])
    if run.coverage:
        sections[-1].append(summarize_coverage(run.coverage, run.findings))
    status, ansi_colour = _STATUS_LABELS_AND_ANSI_COLOURS[get_exit_status(run.findings)]
    if colour:
        status = f"\x1b[1;{ansi_colour}m{status}\x1b[0m"
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in count_verdicts(run.findings).items() if count)
    return f"{_join_sections(sections)}\n{status}: {counts}"


def render_failure_report(run: Run) -> str:
    """Render only the failures of `run`, with all their details and the accuracy target."""
    return _join_sections([*_format_failures(run, verbose=True), [run.target.format_description()]])


def _join_sections(sections: Iterable[list[str]]) -> str:
    return escape_unprintable("\n\n".join("\n".join(lines) for lines in sections if lines))


def _format_coverage(run: Run) -> list[str]:
    if not run.coverage:
        return []
    table = build_coverage_table(run.coverage, run.findings)
    lines = align_columns([table.header, *(row.cells for row in table.rows)])
    return lines + [f"  {note}" for note in list_coverage_notes(run.coverage)]


def _format_suggested_declarations(run: Run) -> list[str]:
    if not (run.coverage and (tables := run.coverage.format_suggested_declarations(run.findings))):
        return []
    return [DECLARATION_ADVICE, "", indent(tables, "  ")]


def _format_published_values(run: Run) -> list[str]:
    header = ["figure", "published", *(subject.name for subject in run.subjects), run.reference_name, "checked from"]
    rows = []
    for result in collect_published_values(run):
        subject_cells = [_format_subject_cell(finding) for finding in result.findings]
        rows.append([result.label, result.printed, *subject_cells, format_value(result.r_value, 12), result.origin])
    return align_columns([header, *rows]) if rows else []


def _format_subject_cell(finding: Finding | None) -> str:
    if finding is None:
        return "-"
    return format_value(finding.got, 12) + (" ✗" if finding.fails else "")


def _format_certified_digits(run: Run) -> list[str]:
    digits_by_case = count_certified_digits(run)
    if not digits_by_case:
        return []
    return align_columns(
        [
            ["NIST, correct digits", *(case.removeprefix("nist-") for case in digits_by_case)],
            [shorten(run.subjects[0].name, 40), *(f"{digits.subject:.1f}" for digits in digits_by_case.values())],
            [run.reference_name, *(f"{digits.reference:.1f}" for digits in digits_by_case.values())],
        ]
    )


def _format_failures(run: Run, verbose: bool) -> Iterator[list[str]]:
    """Yield the lines of one section for each explanation."""
    groups = group_differences(run.findings, *FAILING)
    dependents = find_dependent_quantities(run.findings)
    failing_cases = list_case_names(chain.from_iterable(groups.values()))
    show_details = verbose or len(failing_cases) <= _MAX_CASES_PER_CAUSE
    for explanation, findings in groups.items():
        lines = [f"{explanation} ({format_count(len(list_case_names(findings)), run.case_noun)})"]
        if cause := findings[0].cause:
            lines += wrap(cause.remedy, _LINE_WIDTH, initial_indent="  remedy: ", subsequent_indent="    ")
        listed_count = len(findings) if show_details else _MAX_CASES_PER_CAUSE
        for finding in findings[:listed_count]:
            lines.append(f"  {finding.case}: {format_finding(finding)}")
            if show_details:
                lines += _format_details(finding, dependents.get(get_finding_key(finding), []))
        if omitted_cases := list_case_names(findings[listed_count:]):
            summary = f"and in {', '.join(omitted_cases)}"
            lines.append(shorten(summary, _LINE_WIDTH, initial_indent="  ", placeholder=" ..."))
        yield lines
    if not show_details and any(finding.python_snippet for finding in run.findings):
        options = "-v" if run.coverage else "-v, or -k with one case's name,"
        yield [f"{options} shows snippets that reproduce each difference."]


def _format_details(finding: Finding, dependent_quantities: list[str]) -> list[str]:
    lines = []
    if finding.quantity in QUANTITIES:
        lines.append(f"    stage: {QUANTITIES[finding.quantity].stage}")
    if dependent_quantities:
        prefix = "    also differ, as a result: "
        lines += wrap(", ".join(dependent_quantities), _LINE_WIDTH, initial_indent=prefix, subsequent_indent="      ")
    for language, snippet in (("R", finding.r_snippet), ("Python", finding.python_snippet)):
        if snippet:
            lines += [f"    in {language}:", indent(snippet, "      ")]
    return lines


def _format_notes(run: Run, verbose: bool) -> list[str]:
    """Summarize the differences that pass and the quantities that were not compared."""
    lines = []
    for verdict in (Verdict.CLOSER, Verdict.DECLARED):
        groups = list(group_differences(run.findings, verdict).items())
        for explanation, findings in groups if verbose else groups[:_MAX_PASSING_GROUPS]:
            cases = list_case_names(findings)
            scope = cases[0] if len(cases) == 1 else format_count(len(cases), run.case_noun)
            lines.append(f"{verdict}, in {scope}: {explanation}")
    if skip_reasons := run.count_skip_reasons():
        summary = "; ".join(f"{count:,} as {reason}" for reason, count in skip_reasons)
        lines += wrap(f"not compared: {summary}", _LINE_WIDTH, subsequent_indent="  ")
    skipped_quantities = {finding.quantity for finding in run.findings if finding.verdict in NOT_COMPARED}
    if unknown_names := sorted(skipped_quantities - QUANTITIES.keys() - {LAW}):
        lines.append(f"not the names of quantities: {', '.join(unknown_names)}")
    return lines
