"""The application of declarations to findings. A declaration that no longer matches a difference is a failure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from parity.core.finding import LAW, Finding, Verdict
from parity.verify.declarations.declared import Declared

DECLARATION_REFERENCE = "declaration"  # the `reference` of the finding for an obsolete declaration


def apply_declarations(
    findings: Iterable[Finding], declarations: Sequence[Declared], *, is_full_run: bool
) -> list[Finding]:
    """Mark the declared failures, and append a failure for each declaration that matches none.

    A declaration with a wildcard in `case` is reported as obsolete only if `is_full_run` is true, and an intermittent
    one never is. A failure that exceeds its declared bound remains a failure, with both sizes in its note.
    """
    originals = list(findings)
    if not declarations:
        return originals
    indices_by_case: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, finding in enumerate(originals):
        indices_by_case[finding.subject, finding.case].append(index)
    declarations_by_index: dict[int, list[Declared]] = defaultdict(list)
    obsolete_findings = []
    for declaration in declarations:
        case_indices = [
            index for key, indices in indices_by_case.items() if declaration.matches_case(*key) for index in indices
        ]
        if not case_indices:
            continue
        must_hold = not declaration.intermittent and (is_full_run or not declaration.spans_cases)
        for pattern in declaration.quantities:
            narrowed = replace(declaration, quantities=(pattern,))
            matched_indices = [index for index in case_indices if narrowed.matches_difference(originals[index])]
            for index in matched_indices:
                declarations_by_index[index].append(declaration)
            was_checked = pattern != LAW or any(originals[index].quantity == LAW for index in case_indices)
            if must_hold and was_checked and not matched_indices:
                subject_name = originals[case_indices[0]].subject
                obsolete_findings.append(_make_obsolete_finding(declaration, pattern, subject_name))
    results = originals.copy()
    for index, matching_declarations in declarations_by_index.items():
        results[index] = _mark_declared(originals[index], matching_declarations)
    return _detach_from_declared_roots(results + obsolete_findings)


def find_excess(finding: Finding, declarations: Iterable[Declared]) -> str:
    """Return a message if `finding` exceeds the bound of each of `declarations` that has one for it, and "" if not.

    A declaration without a bound is ignored, so that a broad one cannot disable the bound of another.
    """
    messages = [
        declaration.describe_excess(finding) for declaration in declarations if declaration.get_bounds(finding.quantity)
    ]
    return messages[-1] if messages and all(messages) else ""


def _mark_declared(finding: Finding, declarations: list[Declared]) -> Finding:
    """Apply the declarations that name `finding`."""
    if not finding.fails:  # a convention of the library, which is already declared
        return finding
    if excess := find_excess(finding, declarations):
        return replace(finding, note="; ".join(filter(None, [finding.note, excess])))
    reasons = [declaration.reason for declaration in declarations if declaration.matches_failure(finding)]
    return replace(finding, verdict=Verdict.DECLARED, note=reasons[-1])


def _make_obsolete_finding(declaration: Declared, quantity_pattern: str, subject_name: str) -> Finding:
    note = f"this is declared to differ ({declaration.reason}), but no longer does: remove the declaration"
    return Finding(declaration.case, quantity_pattern, Verdict.DIFFERS, subject_name, DECLARATION_REFERENCE, note)


def _detach_from_declared_roots(findings: list[Finding]) -> list[Finding]:
    """Report a failure separately if it follows from a declared one: a declaration covers only its own quantities."""
    failing_roots = {
        (finding.subject, finding.case, finding.quantity)
        for finding in findings
        if finding.fails and not finding.follows_from
    }
    results = []
    for finding in findings:
        root = finding.follows_from
        if finding.fails and root and (finding.subject, finding.case, root) not in failing_roots:
            note = finding.note or f"it follows from {root}, but is not declared"
            finding = replace(finding, follows_from=None, note=note)
        results.append(finding)
    return results
