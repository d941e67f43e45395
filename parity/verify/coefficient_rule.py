"""The rule that a run must verify the coefficients of some case, whatever is declared."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from parity.core.finding import COEFFICIENT_RULE, LAW, ExitStatus, Finding, Verdict, get_exit_status

COUNTERPART = "counterpart"  # the `quantity` of the finding on a script's model that the port lacks
_AGREEING = (Verdict.AGREES, Verdict.CLOSER)


def has_verified_coefficients(findings: Iterable[Finding]) -> bool:
    """Return whether some case's `coef` is right, in a way that shows that the subject fitted the model.

    A library's convention counts, because it is confirmed by the numbers. A single published value does not.
    """
    return any(
        _is_case_coef(finding) and not finding.is_trivial and (finding.verdict in _AGREEING or finding.is_convention)
        for finding in findings
    )


def needs_verified_coefficients(findings: Sequence[Finding]) -> bool:
    """Return whether `findings` let coefficients pass without verifying those of any case."""
    if has_verified_coefficients(findings):
        return False
    if any(
        finding.verdict == Verdict.DECLARED or (finding.verdict == Verdict.INCONCLUSIVE and not finding.is_trivial)
        for finding in filter(_is_case_coef, findings)
    ):
        return True
    if any(finding.quantity == COUNTERPART and finding.verdict == Verdict.DECLARED for finding in findings):
        return True
    # A subject that raises has no finding on `coef`. A refusal has `got` only where the subject answered.
    has_declared_exception = any(
        finding.quantity == "refusal" and finding.verdict == Verdict.DECLARED and finding.got is None
        for finding in findings
    )
    is_other_quantity_tested = not any(
        finding.quantity == "coef" and finding.verdict != Verdict.UNSUPPORTED for finding in findings
    ) and any(finding.quantity not in ("refusal", LAW) and finding.verdict in _AGREEING for finding in findings)
    return has_declared_exception and not is_other_quantity_tested


def make_unverified_finding(subject_name: str) -> Finding:
    """Return the failure of a subject whose coefficients are verified in no case."""
    note = (
        "every case's coefficients are declared or inconclusive. Include a case that the subject gets right, or "
        "state the accuracy that it reaches with rtol, atol or precision in place of the declarations"
    )
    return Finding("all cases", "coef", Verdict.DIFFERS, subject_name, COEFFICIENT_RULE, note)


def apply_coefficient_rule(findings: Sequence[Finding]) -> list[Finding]:
    """Append a failure for each subject without verified coefficients, if the run would otherwise pass."""
    if get_exit_status(findings) != ExitStatus.PASSED:
        return list(findings)
    findings_by_subject = defaultdict(list)
    for finding in findings:
        findings_by_subject[finding.subject].append(finding)
    unverified_names = [name for name, group in findings_by_subject.items() if needs_verified_coefficients(group)]
    return [*findings, *map(make_unverified_finding, unverified_names)]


def _is_case_coef(finding: Finding) -> bool:
    return finding.quantity == "coef" and finding.printed is None
