"""Grouping of differences by their explanation, and by the earlier difference that they follow from."""

from collections import defaultdict
from collections.abc import Iterable

from parity.core.finding import BASELINE, COEFFICIENT_RULE, LAW, Finding, Verdict
from parity.core.subject import PROCESS, RESULT

type FindingKey = tuple[str, str, str]
"""The subject, case and quantity of a finding."""


def get_finding_key(finding: Finding) -> FindingKey:
    """Return the subject, case and quantity of `finding`."""
    return finding.subject, finding.case, finding.quantity


def list_case_names(findings: Iterable[Finding]) -> list[str]:
    """Return the distinct case names of `findings`, in order of first occurrence."""
    return list(dict.fromkeys(finding.case for finding in findings))


def group_differences(findings: Iterable[Finding], *verdicts: Verdict) -> dict[str, list[Finding]]:
    """Group the findings that have one of `verdicts` by explanation, largest group first.

    Findings that follow from an earlier difference are omitted.
    """
    groups = defaultdict(list)
    for finding in findings:
        if finding.verdict in verdicts and not finding.follows_from:
            groups[explain_finding(finding)].append(finding)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def find_dependent_quantities(findings: Iterable[Finding]) -> dict[FindingKey, list[str]]:
    """Map the key of each difference to the other quantities that fail as a result of it."""
    dependents: dict[FindingKey, list[str]] = {}
    for finding in findings:
        if finding.fails and finding.follows_from and finding.follows_from != finding.quantity:
            quantities = dependents.setdefault((finding.subject, finding.case, finding.follows_from), [])
            if finding.quantity not in quantities:
                quantities.append(finding.quantity)
    return dependents


def explain_finding(finding: Finding) -> str:
    """Return the explanation of a difference, which reports use as the heading of its group."""
    if finding.verdict == Verdict.DECLARED:
        return finding.note
    if finding.verdict == Verdict.CLOSER:
        return finding.note or "closer than R to the exact answer"
    if finding.cause:
        return finding.cause.name
    if finding.reference == "declaration":
        return "a declared difference no longer holds"
    if finding.reference == BASELINE:
        return "digits or coverage were lost since the baseline"
    if finding.reference == COEFFICIENT_RULE:
        return "no coefficient is verified"
    if finding.quantity == LAW:
        return "a law of least squares is broken"
    if finding.quantity == PROCESS:
        return "the subject exits, crashes or times out"
    if finding.quantity == RESULT:
        return "the subject returns a result that cannot be compared"
    if finding.verdict == Verdict.ERROR:
        exception_name = finding.note.partition(":")[0]
        return f"the subject raises {exception_name} where R answers"
    if finding.quantity.endswith("refusal"):
        return "the subject answers where R refuses"
    if finding.printed:
        return "a published figure is not reproduced"
    return f"{finding.quantity} differs, for no known cause"
