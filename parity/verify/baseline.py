"""The comparison of a run with an earlier JSON report: lost digits and lost coverage."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parity.core.accuracy import DigitRange
from parity.core.finding import BASELINE, COEFFICIENT_RULE, NOT_COMPARED, Finding, Verdict
from parity.errors import ParityError

MAX_LOST_DIGITS = 2
_READABLE_FORMAT = 1
_IGNORED_REFERENCES = (BASELINE, COEFFICIENT_RULE, "declaration")  # their findings are not comparisons
_REFUSAL_QUANTITIES = ("refusal", "predict_refusal")
_AGREEING = (Verdict.AGREES, Verdict.CLOSER)

type _CaseKey = tuple[str, str]  # the names of the subject and of the case
type _QuantityKey = tuple[str, str]  # the quantity, and the label of a published value or ""


@dataclass(frozen=True)
class Baseline:
    """What an earlier report compared, and the digits that its subjects reached."""

    path: Path
    verdicts: dict[_CaseKey, dict[_QuantityKey, Verdict]]
    min_digits: dict[_CaseKey, float]

    @property
    def case_names(self) -> set[str]:
        """The names of the report's cases and laws."""
        return {case for _, case in self.verdicts}

    def find_regressions(self, findings: Iterable[Finding], digit_ranges: Iterable[DigitRange]) -> list[Finding]:
        """Return a failure for each loss in the cases of `findings`, which have their declarations applied."""
        findings_by_case: dict[_CaseKey, list[Finding]] = defaultdict(list)
        for finding in findings:
            if finding.reference not in _IGNORED_REFERENCES:
                findings_by_case[finding.subject, finding.case].append(finding)
        regressions = [
            regression
            for key, case_findings in findings_by_case.items()
            for regression in self._find_lost_quantities(key, case_findings)
        ]
        reported_keys = {(finding.subject, finding.case) for finding in regressions if finding.quantity == "coef"}
        for digits in digit_ranges:
            key = digits.subject, digits.case
            lost_digits = round(self.min_digits.get(key, 0) - digits.max_digits, 1)
            if lost_digits > MAX_LOST_DIGITS and key not in reported_keys:
                note = f"{digits.max_digits:.1f} correct digits, down from {self.min_digits[key]:.1f} in {self.path}"
                regressions.append(_make_regression(key, "coef", note))
        return regressions

    def find_absent_cases(self, subject_names: Collection[str], case_names: Collection[str]) -> list[Finding]:
        """Return a failure for each case or law that the report compared and that is not in `case_names`."""
        return [
            _make_regression(key, quantity, f"compared in {self.path}, but not part of this run")
            for key in self.verdicts
            if key[0] in subject_names and key[1] not in case_names
            for quantity, _ in list(self._get_compared_verdicts(key))[:1]
        ]

    def _get_compared_verdicts(self, key: _CaseKey) -> dict[_QuantityKey, Verdict]:
        return {name: verdict for name, verdict in self.verdicts.get(key, {}).items() if verdict not in NOT_COMPARED}

    def _find_lost_quantities(self, key: _CaseKey, findings: Sequence[Finding]) -> Iterator[Finding]:
        previous_verdicts = self._get_compared_verdicts(key)
        current_findings = {
            _get_quantity_key(finding.quantity, finding.where, finding.printed): finding for finding in findings
        }
        if previous_verdicts and all(finding.verdict == Verdict.UNSUPPORTED for finding in findings):
            note = f"compared in {self.path}, but now unsupported: {findings[0].note}"
            yield _make_regression(key, findings[0].quantity, note)
            return
        if refusal := current_findings.get(("refusal", "")):
            # On a singular design, rounding decides whether a solver raises or returns wrong coefficients.
            if previous_verdicts.get(("coef", "")) in _AGREEING and not refusal.fails:
                yield _make_regression(key, "coef", f"compared in {self.path}, but now refused: {refusal.note}")
            return
        for (quantity, label), previous_verdict in previous_verdicts.items():
            finding = current_findings.get((quantity, label))
            if finding is None:
                is_lost = quantity not in _REFUSAL_QUANTITIES
            elif finding.verdict == Verdict.INCONCLUSIVE:
                is_lost = previous_verdict in _AGREEING  # a difference that is now within tolerance is no loss
            else:
                is_lost = finding.verdict == Verdict.UNSUPPORTED
            if is_lost:
                status = f"{finding.verdict}: {finding.note}" if finding else "absent"
                yield _make_regression(key, quantity, f"compared in {self.path}, but now {status}", label)


def read_baseline(path: Path, subject_name: str, case_names: Collection[str]) -> Baseline:
    """Read a report of `parity check --json`.

    Raises
    ------
    ParityError
        If the file is missing or damaged, is the report of another subject, or has none of `case_names`.
    """
    remedy = f"write one with `parity check --subject {subject_name} --json FILE`"
    try:
        report = json.loads(path.read_bytes())
        if report["format"] != _READABLE_FORMAT:
            raise ParityError(f"the baseline {path} has format {report['format']!r}, not {_READABLE_FORMAT}: {remedy}")
        subject_names = report["subjects"]
        baseline = Baseline(path, _parse_verdicts(report), _parse_min_digits(report))
        if subject_names[0] != subject_name:
            raise ParityError(f"the baseline {path} is a report on {subject_names[0]}, not {subject_name}: {remedy}")
    except OSError as error:
        raise ParityError(f"cannot read the baseline {path}: {error.strerror}; {remedy}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ParityError(
            f"the baseline {path} is damaged or is not a JSON report ({type(error).__name__}: {error}): {remedy}"
        ) from None
    if baseline.case_names.isdisjoint(case_names):
        raise ParityError(f"the baseline {path} has none of the cases of this run: {remedy}")
    return baseline


def _parse_verdicts(report: dict[str, Any]) -> dict[_CaseKey, dict[_QuantityKey, Verdict]]:
    verdicts: dict[_CaseKey, dict[_QuantityKey, Verdict]] = defaultdict(dict)
    for record in report["findings"]:
        if record.get("reference") not in _IGNORED_REFERENCES:
            quantity_key = _get_quantity_key(record["quantity"], record.get("where", ""), record.get("printed"))
            verdicts[record["subject"], record["case"]][quantity_key] = Verdict(record["verdict"])
    return dict(verdicts)


def _parse_min_digits(report: dict[str, Any]) -> dict[_CaseKey, float]:
    if "correct_digits" in report:
        digits = {(entry["subject"], entry["case"]): entry["min_digits"] for entry in report["correct_digits"]}
    else:  # Such a report has digits for NIST's cases alone.
        digits = {(report["subjects"][0], entry["case"]): entry["subject"] for entry in report["certified_digits"]}
    if not all(0 <= value <= 15 for value in digits.values()):
        raise ValueError("a number of correct digits is not between 0 and 15")
    return digits


def _get_quantity_key(quantity: str, where: str, printed: str | None) -> _QuantityKey:
    return quantity, where if printed else ""


def _make_regression(key: _CaseKey, quantity: str, note: str, label: str = "") -> Finding:
    subject_name, case_name = key
    return Finding(case_name, quantity, Verdict.DIFFERS, subject_name, BASELINE, note, where=label)
