"""`parity declare`"""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from parity.cli.inputs import get_target, load_subject, select_cases, track_progress
from parity.core.finding import LAW, NOT_COMPARED, ExitStatus, Finding
from parity.core.subject import PROCESS, RESULT, Subject
from parity.core.target import AccuracyTarget
from parity.errors import ParityError
from parity.references import get_reference
from parity.verify.declarations import Declared, apply_declarations, find_nearest_pyproject, read_declarations
from parity.verify.declarations.application import DECLARATION_REFERENCE, find_excess
from parity.verify.declarations.envelope import measure_case_envelope
from parity.verify.declarations.generation import generate_case_declarations
from parity.verify.declarations.pyproject import append_declarations
lazy from parity.verify.declarations.law_envelope import check_law_samples, generate_law_declarations
lazy from parity.verify.laws import LAWS


def run(arguments: Namespace) -> int:
    """Append the subject's differences to the nearest `pyproject.toml`, and return the exit status."""
    if arguments.file:
        raise ParityError(f"{arguments.file} is not an R script (.R): run `parity declare analysis.R port.py`")
    cases, subject = select_cases(arguments.pattern), load_subject(arguments)
    reference, target = get_reference(arguments.against or "recorded"), get_target(arguments)
    pyproject = find_nearest_pyproject(Path.cwd())
    existing = read_declarations(pyproject)

    findings: list[Finding] = []
    added: list[Declared] = []
    excess_messages: list[str] = []
    for case in track_progress(cases, "case"):
        envelope = measure_case_envelope(case, subject, reference, target)
        for finding in envelope.runs[0]:
            if finding.quantity in (PROCESS, RESULT):
                raise ParityError(f"{case.name} cannot be declared: {finding.note}")
        findings += envelope.runs[0]
        case_declarations = [
            declaration for declaration in existing if declaration.matches_case(subject.name, case.name)
        ]
        if case_messages := _list_excesses(envelope.runs[0], case_declarations):
            excess_messages += case_messages  # A further declaration for this case could accept the larger error.
        else:
            added += generate_case_declarations(envelope, case_declarations)
    if arguments.laws:
        law_findings, law_declarations = _declare_laws(subject, existing, target)
        findings += law_findings
        added += law_declarations
    if all(finding.verdict in NOT_COMPARED for finding in findings):
        raise ParityError("nothing was compared, so there is nothing to declare")
    append_declarations(added, pyproject)

    _print_summary(added, pyproject)
    results = apply_declarations(findings, existing, is_full_run=not arguments.pattern)
    if obsolete_count := sum(finding.reference == DECLARATION_REFERENCE for finding in results):
        print(f"{obsolete_count} earlier ones no longer hold: `parity check` names them")
    if not excess_messages:
        return ExitStatus.PASSED
    print(f"{len(excess_messages)} differences exceed their declared bounds, which were not changed:")
    print(*(f"  {message}" for message in excess_messages), sep="\n")
    print("To accept a larger error, raise its bound, or remove its declaration and run `parity declare` again.")
    return ExitStatus.FAILED


def _list_excesses(findings: Sequence[Finding], declarations: Sequence[Declared]) -> list[str]:
    """Describe each quantity that exceeds its bound. The cause is ignored, since a larger error often has another."""
    messages: dict[str, str] = {}
    for finding in findings:
        named_by = [declaration for declaration in declarations if declaration.matches_quantity(finding.quantity)]
        if finding.fails and (excess := find_excess(finding, named_by)):
            messages.setdefault(finding.quantity, f"{finding.case}, {finding.quantity}: {excess}")
    return list(messages.values())


def _declare_laws(
    subject: Subject, existing: Sequence[Declared], target: AccuracyTarget
) -> tuple[list[Finding], list[Declared]]:
    """Return the finding of each law, and declarations for the laws that need one and have none."""
    findings, added = [], []
    for law in track_progress(list(LAWS.values()), "law"):
        results = check_law_samples(law, subject, target)
        _, finding = results[0]
        findings.append(finding)
        if not any(
            declaration.matches_case(subject.name, finding.case) and declaration.matches_quantity(LAW)
            for declaration in existing
        ):
            added += generate_law_declarations(law, subject, target, results)
    return findings, added


def _print_summary(added: Sequence[Declared], pyproject: Path) -> None:
    """Print the number of new declarations, in all and for each reason."""
    print(f"{len(added)} known differences added to {pyproject}")
    declarations_by_reason = defaultdict(list)
    for declaration in added:
        declarations_by_reason[declaration.reason].append(declaration)
    for reason, declarations in sorted(declarations_by_reason.items(), key=lambda item: -len(item[1])):
        intermittent_count = sum(declaration.intermittent for declaration in declarations)
        suffix = f" ({intermittent_count} intermittent)" if intermittent_count else ""
        printable_reason = "".join(character if character.isprintable() else "?" for character in reason)
        print(f"{len(declarations):5}  {printable_reason}{suffix}")
