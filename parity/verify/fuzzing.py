"""The search for a difference among generated models, and the shrinking of the case that shows it."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum

import pandas as pd
from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st

from parity.core.case import Case
from parity.core.finding import ExitStatus, Finding, Verdict, get_exit_status
from parity.core.subject import Subject, UnsupportedError
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.errors import FormulaError
from parity.references import Reference
from parity.verify import models
from parity.verify.check import ask, check_case
from parity.verify.coefficient_rule import has_verified_coefficients
from parity.verify.declarations import Declared, apply_declarations
from parity.verify.inference_models import inference_cases, list_inference_options


class FuzzOutcome(StrEnum):
    """The classification of a generated example. Each value follows a count in the summary of a run."""

    AGREE = "agree"
    DECLARED = "differ as declared"
    CLOSER = "closer than R to exact"
    KNOWN_R_FAULT = "right where R has a known fault"
    BOTH_REFUSE = "refused by both"
    NOT_COMPARED = "not compared"
    UNSUPPORTED_FORMULA = "not supported by parity's formulas"


@dataclass(frozen=True)
class FuzzResult:
    """The result of a fuzzing run.

    Attributes
    ----------
    outcomes : Counter
        The number of examples with each outcome, up to the first difference.
    case : Case or None
        The smallest case that differs, if any does.
    findings : list of Finding
        The findings for `case`.
    """

    outcomes: Counter[FuzzOutcome]
    case: Case | None
    findings: list[Finding]


class _DifferenceFoundError(Exception):
    """Signals a failing example to Hypothesis, which then shrinks it."""


def run_fuzzer(
    subject: Subject,
    reference: Reference,
    examples: int,
    random_seed: int,
    declarations: Sequence[Declared] = (),
    report_progress: Callable[[], object] = lambda: None,
    target: AccuracyTarget = DEFAULT_TARGET,
) -> FuzzResult:
    """Check up to `examples` generated cases, and shrink the first that has an undeclared difference."""
    outcomes: Counter[FuzzOutcome] = Counter()
    last_failure: tuple[Case, list[Finding]] | None = None

    def collect_findings(case: Case) -> list[Finding]:
        try:
            return apply_declarations(
                check_case(case, subject, reference, target=target), declarations, is_full_run=False
            )
        except FormulaError:  # The formula is unsupported, so there is nothing to compare.
            return []

    @seed(random_seed)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        verbosity=Verbosity.quiet,
    )
    @given(_select_case_strategy(subject))
    def check_example(case: Case) -> None:
        nonlocal last_failure
        findings = collect_findings(case)
        if last_failure is None:
            outcomes[_classify_outcome(findings)] += 1
            report_progress()
        if get_exit_status(findings) == ExitStatus.FAILED:
            last_failure = case, findings
            raise _DifferenceFoundError

    with suppress(_DifferenceFoundError):
        check_example()
    if last_failure is None:
        return FuzzResult(outcomes, None, [])
    return FuzzResult(outcomes, *_minimize_rows(*last_failure, collect_findings))


def _select_case_strategy(subject: Subject) -> st.SearchStrategy[Case]:
    """Return a strategy for y ~ x if the subject cannot take two predictors, and otherwise for all that it takes."""
    probe_data = pd.DataFrame({"y": [1.0, 3, 2, 5, 4], "x": [1.0, 2, 3, 4, 5], "z": [2.0, 1, 4, 3, 7]})
    probe_case = Case("plane", "y ~ x + z", probe_data)
    try:
        ask(subject, probe_case)
    except UnsupportedError:
        return models.frames().map(lambda data: Case("generated", "y ~ x", data))
    except Exception, SystemExit:  # The generated examples raise it again, and it is reported then.
        pass
    options = list_inference_options(subject, probe_case)
    return inference_cases(options) if options else models.cases()


def _classify_outcome(findings: list[Finding]) -> FuzzOutcome:
    if get_exit_status(findings) == ExitStatus.NOT_CHECKED:
        return FuzzOutcome.NOT_COMPARED if findings else FuzzOutcome.UNSUPPORTED_FORMULA
    if findings[0].quantity == "refusal":
        return FuzzOutcome.BOTH_REFUSE
    finding_by_verdict = {finding.verdict: finding for finding in findings}
    if Verdict.CLOSER in finding_by_verdict:
        return FuzzOutcome.KNOWN_R_FAULT if finding_by_verdict[Verdict.CLOSER].note else FuzzOutcome.CLOSER
    if Verdict.DECLARED in finding_by_verdict:
        return FuzzOutcome.DECLARED
    has_coefficients = any(
        finding.quantity == "coef" and finding.verdict != Verdict.UNSUPPORTED for finding in findings
    )
    if has_coefficients and not has_verified_coefficients(findings):
        return FuzzOutcome.NOT_COMPARED
    return FuzzOutcome.AGREE


def _find_first_failure(findings: list[Finding]) -> tuple[str, Verdict] | None:
    return next(((finding.quantity, finding.verdict) for finding in findings if finding.fails), None)


def _minimize_rows(
    case: Case, findings: list[Finding], collect_findings: Callable[[Case], list[Finding]]
) -> tuple[Case, list[Finding]]:
    """Remove each row that the first failure does not need. Hypothesis removes only trailing rows."""
    for row_index in reversed(range(len(case.data))):
        if len(case.data) == 1:
            break
        reduced_case = replace(case, data=case.data.drop(index=row_index).reset_index(drop=True))
        reduced_findings = collect_findings(reduced_case)
        if _find_first_failure(reduced_findings) == _find_first_failure(findings):
            case, findings = reduced_case, reduced_findings
    return case, findings
