"""The coverage of an R script, as every report shows it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from parity.core.finding import Finding, Verdict
from parity.core.script import PortModel, SourceLocation
from parity.report.text import format_count
from parity.verify.scripts.coverage import Coverage, ModelCoverage, ModelStatus

if TYPE_CHECKING:
    from parity.subjects.ports.runner import OtherFit

DECLARATION_ADVICE = (
    "To accept an unpaired model, add its table to pyproject.toml, or run `parity declare SCRIPT PORT`:"
)
_MAX_LISTED_LINES = 5
# The predicate of each clause of the summary, for a singular and a plural subject.
_PREDICATES = {
    ModelStatus.DIFFERS: ("differs", "differ"),
    ModelStatus.ERROR: ("has an error", "have errors"),
    ModelStatus.NO_COUNTERPART: ("has no counterpart", "have no counterpart"),
    ModelStatus.AMBIGUOUS: ("has an ambiguous counterpart", "have ambiguous counterparts"),
    ModelStatus.DECLARED: ("is declared", "are declared"),
    ModelStatus.NOT_COMPARED: ("is not compared", "are not compared"),
}
_VERDICTS = {
    ModelStatus.AGREES: Verdict.AGREES,
    ModelStatus.DECLARED: Verdict.DECLARED,
    ModelStatus.NOT_COMPARED: Verdict.UNSUPPORTED,
    ModelStatus.ERROR: Verdict.ERROR,
}


@dataclass(frozen=True)
class CoverageRow:
    """One model: the text of its cells, its formula, and the verdict whose style it takes."""

    cells: list[str]
    formula: str
    verdict: Verdict


@dataclass(frozen=True)
class CoverageTable:
    """A header, and a row for each model of the script."""

    header: list[str]
    rows: list[CoverageRow]


def summarize_coverage(coverage: Coverage, findings: Sequence[Finding]) -> str:
    """Return a sentence such as "16 of 18 models agree; line 41 has no counterpart"."""
    statuses = coverage.compute_statuses(findings)
    agreeing_count = sum(status == ModelStatus.AGREES for _, status in statuses)
    verb = "agrees" if len(statuses) == 1 else "agree"
    clauses = [f"{agreeing_count:,} of {format_count(len(statuses), 'model')} {verb}"]
    for listed_status, predicates in _PREDICATES.items():
        if entries := [entry for entry, status in statuses if status == listed_status]:
            clauses.append(_format_clause(coverage, entries, *predicates))
    if matrix_only_count := sum(bool(entry.matrix_only_reason) for entry in coverage.models):
        clauses.append(f"{matrix_only_count:,} checked only from R's model matrix")
    if coverage.extra_fits:
        clauses.append(f"the port has {format_count(len(coverage.extra_fits), 'extra fit')}")
    return "; ".join(clauses)


def build_coverage_table(coverage: Coverage, findings: Sequence[Finding]) -> CoverageTable:
    """Return the table of the script's models."""
    root_quantities: dict[str, str] = {}
    for finding in findings:
        if finding.fails and not finding.follows_from:
            root_quantities.setdefault(finding.case, finding.quantity)
    rows = []
    for entry, status in coverage.compute_statuses(findings):
        model = entry.model
        cells = [model.name, _format_line(model.location, coverage.script.path)]
        if coverage.port_path:
            fits = [entry.port_model] if entry.port_model else entry.candidates
            lines = dict.fromkeys(_format_line(fit.location, coverage.port_path) for fit in fits)
            cells += [" or ".join(lines) or "-", entry.paired_by or "-"]
        else:
            cells.append("R's model matrix" if entry.matrix_only_reason else "formula and data")
        is_failure = status in (ModelStatus.DIFFERS, ModelStatus.ERROR)
        cells.append(f"{status} ({root_quantities[model.name]})" if is_failure else status)
        single_line_cells = [" ".join(cell.splitlines()) for cell in cells]
        rows.append(CoverageRow(single_line_cells, model.formula, _VERDICTS.get(status, Verdict.DIFFERS)))
    source_columns = ["port line", "paired by"] if coverage.port_path else ["checked from"]
    return CoverageTable(["model", "R line", *source_columns, "verdict"], rows)


def list_coverage_notes(coverage: Coverage) -> list[str]:
    """Describe the port's extra fits, and why a model was checked only from its matrix. Equal notes share a line."""
    counts: Counter[str] = Counter()
    for fit in coverage.extra_fits:
        details = ", ".join(filter(None, [fit.library, fit.formula]))
        counts[f"only in the port: {_name_fit(fit, coverage.port_path)} ({details})"] += 1
    for other_fit in coverage.other_fits:
        counts[f"not comparable with lm: {_name_fit(other_fit, coverage.port_path)} ({other_fit.reason})"] += 1
    notes = [text if count == 1 else f"{text}, {count:,} times" for text, count in counts.items()]
    names_by_reason = defaultdict(list)
    for entry in coverage.models:
        if entry.matrix_only_reason:
            names_by_reason[entry.matrix_only_reason.partition("\n")[0]].append(entry.model.name)
    for reason, names in names_by_reason.items():
        scope = names[0] if len(names) == 1 else format_count(len(names), "model")
        notes.append(f"checked only from R's model matrix, {scope}: {reason}")
    return [" ".join(note.splitlines()) for note in notes]


def serialize_coverage(coverage: Coverage, findings: Sequence[Finding]) -> dict[str, object]:
    """Return the value of the JSON report's key `coverage`."""
    models = [
        {
            "name": entry.model.name,
            **_serialize_location(entry.model.location),
            "formula": entry.model.formula,
            "status": status,
            "counterpart": entry.port_model and _serialize_fit(entry.port_model),
            "paired_by": entry.paired_by or None,
            "candidates": [_serialize_fit(fit) for fit in entry.candidates],
            "matrix_only_reason": entry.matrix_only_reason or None,
        }
        for entry, status in coverage.compute_statuses(findings)
    ]
    return {
        "summary": summarize_coverage(coverage, findings),
        "script": str(coverage.script.path),
        "port": coverage.port_path and str(coverage.port_path),
        "models": models,
        "extra_fits": [_serialize_fit(fit) for fit in coverage.extra_fits],
        "other_fits": [
            {"names": list(fit.variable_names), **_serialize_location(fit.location), "reason": fit.reason}
            for fit in coverage.other_fits
        ],
    }


def _format_clause(coverage: Coverage, entries: Sequence[ModelCoverage], singular: str, plural: str) -> str:
    """Name `entries` by their lines, or by their number if the lines are many or fit several models, as in a loop."""
    locations = list(dict.fromkeys(entry.model.location for entry in entries))
    count_text = format_count(len(entries), "model")
    predicate = singular if len(entries) == 1 else plural
    if len(locations) > _MAX_LISTED_LINES:
        return f"{count_text} {predicate}"
    *leading_lines, last_line = (_format_line(location, coverage.script.path) for location in locations)
    lines_text = f"lines {', '.join(leading_lines)} and {last_line}" if leading_lines else f"line {last_line}"
    if sum(entry.model.location in locations for entry in coverage.models) > len(locations):
        return f"{count_text} of {lines_text} {predicate}"
    return f"{lines_text} {predicate}"


def _format_line(location: SourceLocation | None, program_path: Path | None) -> str:
    """Format a line number, with the name of its file if the program sources or imports that file."""
    if location is None:
        return "-"
    is_in_program = program_path and location.path.resolve() == program_path.resolve()
    return str(location.line) if is_in_program else f"{location.path.name}:{location.line}"


def _name_fit(fit: PortModel | OtherFit, port_path: Path | None) -> str:
    name = fit.variable_names[0] if fit.variable_names else "an unassigned fit"
    return f"{name} at line {_format_line(fit.location, port_path)}"


def _serialize_fit(fit: PortModel) -> dict[str, object]:
    location = _serialize_location(fit.location) if fit.location else {}
    return {"names": list(fit.variable_names), **location, "library": fit.library, "formula": fit.formula}


def _serialize_location(location: SourceLocation) -> dict[str, object]:
    return {"file": str(location.path), "line": location.line}
