"""The report tables that compare results with published values."""

from collections import defaultdict
from dataclasses import dataclass

from parity.core.accuracy import count_correct_digits
from parity.core.finding import Finding
from parity.report.run import Run


@dataclass(frozen=True)
class PublishedValueResult:
    """A published value, with the result of each subject and of the reference."""

    label: str
    printed: str
    source: str
    findings: list[Finding | None]  # in the order of `Run.subjects`
    r_value: float | None
    origin: str


@dataclass(frozen=True)
class CertifiedDigits:
    """The smallest number of correct digits among the coefficients of a NIST case."""

    subject: float
    reference: float


def collect_published_values(run: Run) -> list[PublishedValueResult]:
    """Return one result for each published value that is not certified by NIST."""
    groups: defaultdict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in run.findings:
        if finding.printed and not _is_certified(finding):
            dataset = "father.son" if finding.case.startswith("father-son") else finding.case.partition("-")[0]
            groups[f"{dataset}: {finding.where}", finding.printed].append(finding)

    results = []
    for (label, printed), findings in groups.items():
        # A subject's last finding is shown: a failure if it has one, otherwise the check from the rows.
        by_priority = sorted(findings, key=lambda finding: (finding.fails, finding.origin == "rows"))
        by_subject = {finding.subject: finding for finding in by_priority}
        origins = sorted({finding.origin for finding in findings if finding.origin})
        results.append(
            PublishedValueResult(
                label=label,
                printed=printed,
                source=findings[0].reference.removeprefix("published: "),
                findings=[by_subject.get(subject.name) for subject in run.subjects],
                r_value=findings[-1].r_value,
                origin=" and ".join(origins),
            )
        )
    return results


def count_certified_digits(run: Run) -> dict[str, CertifiedDigits]:
    """Return the correct digits of the subject and of the reference, by the name of the NIST case."""
    subject_digits: defaultdict[str, list[float]] = defaultdict(list)
    reference_digits: defaultdict[str, list[float]] = defaultdict(list)
    for finding in run.findings:
        if finding.printed and _is_certified(finding) and finding.quantity == "coef" and isinstance(finding.got, float):
            subject_digits[finding.case].append(count_correct_digits(finding.got, finding.printed))
            reference_digits[finding.case].append(count_correct_digits(finding.r_value, finding.printed))
    return {case: CertifiedDigits(min(digits), min(reference_digits[case])) for case, digits in subject_digits.items()}


def _is_certified(finding: Finding) -> bool:
    return "NIST" in finding.reference
