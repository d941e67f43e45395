"""The check of a subject against a reference, which produces the findings that every interface reports."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from parity import catalog
from parity.core.allocator import release_free_memory
from parity.core.blocks import is_file_backed, store_array
from parity.core.case import Case
from parity.core.finding import NO_DIGITS_AT_TARGET, Finding, Verdict
from parity.core.limits import get_size_limit
from parity.core.progress import report_step
from parity.core.result import LIBRARY_KEY, QuantityValues, ReferenceResult
from parity.core.storage_errors import StorageError, propagate_storage_errors
from parity.core.subject import PROCESS, RESULT, InvalidResultError, Subject, SubjectProcessError, UnsupportedError
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.design.model_arrays import build_model_arrays, require_case_size
from parity.errors import FormulaError, ParityError
from parity.formula.parser import parse_formula
from parity.quantities import QUANTITIES
from parity.references import Reference, get_reference
from parity.subjects import SubjectLike, resolve_subject
from parity.verify.comparison import Comparison, compare_refusals
from parity.verify.published import check_published_values
lazy from parity.verify.conventions import apply_conventions
lazy from parity.verify.diagnosis.root_cause import diagnose_findings
lazy from parity.verify.snippets import attach_snippets

_DATA_REVEALING_QUANTITIES = ("design", "response", "fitted")


def ask(subject: SubjectLike, case: Case) -> QuantityValues:
    """Run a subject on a case and return its values, without comparing them. Warnings are suppressed.

    Parameters
    ----------
    subject : str, callable or Subject
        The name of a built-in subject, a "module:function" path, a function or a `Subject`.
    case : Case
        The model and its data.

    Returns
    -------
    dict
        An array or a tuple of labels for each quantity that the subject computes, by the quantity's name.

    Raises
    ------
    UnsupportedError
        If the subject cannot take this case. Any exception that the subject raises also propagates.
    ParityError
        If `subject` cannot be resolved.

    Examples
    --------
    >>> import parity
    >>> parity.ask("numpy", parity.cases("galton-line")[0])["coef"].round(4).tolist()
    [23.9415, 0.6463]
    """
    return _run_subject(resolve_subject(subject), case)[0]


@propagate_storage_errors()
def _run_subject(subject: Subject, case: Case) -> tuple[QuantityValues, str | None]:
    """Return the subject's values, and the library that produced them if the adapter names one."""
    with _suppress_all_warnings():
        values = {name: store_array(value) for name, value in subject.answer(case).items()}
    if any(map(is_file_backed, values.values())):
        release_free_memory()
    library = values.pop(LIBRARY_KEY, None)
    return values, library


def check(
    subject: SubjectLike,
    cases: Iterable[Case] | None = None,
    against: str = "recorded",
    *,
    rtol: float = 0,
    atol: float = 0,
    precision: str = "float64",
) -> list[Finding]:
    """Compare a subject with a reference on some cases.

    Parameters
    ----------
    subject : str, callable or Subject
        The name of a built-in subject, a "module:function" path, a function or a `Subject`.
    cases : iterable of Case, optional
        The cases to check. The default is the whole catalog.
    against : {"recorded", "r", "exact"}
        The reference: R's recorded results, live R, or the exact oracle.
    rtol, atol : float
        A stated accuracy target. The larger of `atol + rtol * abs(expected)` and the derived tolerance applies.
    precision : {"float64", "float32"}
        The precision for which tolerances are derived.

    Returns
    -------
    list of Finding
        One finding for each quantity and each published value of each case. A difference, or an exception in the
        subject, is returned as a finding.

    Raises
    ------
    ParityError
        If the check cannot be made, for example because the subject is unknown, a case has no recording, or a
        model matrix exceeds the size limit.

    Examples
    --------
    >>> import parity
    >>> findings = parity.check("numpy", parity.cases("galton-line"))
    >>> any(finding.fails for finding in findings)
    False
    """
    target = AccuracyTarget(rtol, atol, precision)
    resolved_subject = resolve_subject(subject)
    reference = get_reference(against)
    selected_cases = catalog.cases() if cases is None else cases
    findings = []
    for case in selected_cases:
        require_case_size(case, get_size_limit(against))
        findings += check_case(case, resolved_subject, reference, target=target)
    return findings


@propagate_storage_errors()
def check_case(
    case: Case,
    subject: Subject,
    reference: Reference,
    mark_declared: Callable[[list[Finding]], list[Finding]] = list,
    *,
    target: AccuracyTarget = DEFAULT_TARGET,
) -> list[Finding]:
    """Compare a subject with a reference on one case, and diagnose any difference.

    `mark_declared` applies declarations to the findings. It runs before snippets are attached, so that no rows are
    saved for a declared difference. `ParityError` is raised only if the check cannot be made.
    """
    parse_formula(case.formula)  # A syntax error is the caller's mistake, not a refusal by the subject.
    require_case_size(case)
    with report_step("running the subject"):
        answer = collect_answer(subject, case)
    if isinstance(answer, Finding):
        return [answer]
    if isinstance(answer.error, FormulaError):
        _require_supported_formula(case)
    requested_quantities = [*answer.values.keys() & QUANTITIES.keys(), "design"]
    requested_quantities += [published.quantity for published in case.published_values]
    if case.covariance is not None and "refusal" in answer.values:
        requested_quantities.append("vcov")
    with report_step("computing the reference"):
        reference_result = reference(case, requested_quantities)
    findings, comparison = _evaluate_values(case, subject.name, answer.values, reference_result, answer.library, target)
    if not any(finding.fails for finding in findings):
        return mark_declared(findings)
    with _suppress_all_warnings():
        return attach_snippets(mark_declared(findings), case, comparison.actual if comparison else {})


@dataclass(frozen=True)
class SubjectAnswer:
    """A subject's values and the library that produced them. If it raised `error`, the values are a refusal."""

    values: QuantityValues
    library: str | None = None
    error: BaseException | None = None


def collect_answer(subject: Subject, case: Case) -> SubjectAnswer | Finding:
    """Run a subject on a case. Return a finding if the outcome does not depend on the reference."""
    try:
        return SubjectAnswer(*_run_subject(subject, case))
    except StorageError:
        raise
    except UnsupportedError as error:
        return Finding(case.name, "coef", Verdict.UNSUPPORTED, subject.name, "", note=str(error))
    except (InvalidResultError, SubjectProcessError) as error:  # Neither is a refusal, so neither can agree with R's.
        quantity = RESULT if isinstance(error, InvalidResultError) else PROCESS
        return Finding(case.name, quantity, Verdict.ERROR, subject.name, "", note=str(error))
    except (Exception, SystemExit) as error:
        return SubjectAnswer({"refusal": (format_exception(error),)}, error=error)


@propagate_storage_errors()
def check_values(
    case: Case,
    subject_name: str,
    values: QuantityValues,
    reference: ReferenceResult,
    library: str | None = None,
    target: AccuracyTarget = DEFAULT_TARGET,
) -> list[Finding]:
    """Compare a subject's `values` with `reference`, diagnose any difference, and apply the conventions of `library`.

    `library` defaults to the one that `values` names under `LIBRARY_KEY`. The findings have no snippets.
    """
    quantity_values = dict(values)
    named_library = quantity_values.pop(LIBRARY_KEY, None)
    return _evaluate_values(case, subject_name, quantity_values, reference, library or named_library, target)[0]


def _evaluate_values(
    case: Case,
    subject_name: str,
    values: QuantityValues,
    reference: ReferenceResult,
    library: str | None,
    target: AccuracyTarget,
) -> tuple[list[Finding], Comparison | None]:
    """Return the diagnosed findings, and the comparison if neither side refused the case."""
    with _suppress_all_warnings():
        with report_step("comparing"):
            findings, comparison = _compare_results(case, subject_name, values, reference, target)
        if not any(finding.fails for finding in findings):
            return findings, comparison
        # Diagnosis imports scipy, which a passing check does not need.
        with report_step("diagnosing"):
            findings = diagnose_findings(findings, case, comparison)
            if library and comparison and not case.catalogued:
                findings = apply_conventions(findings, comparison, library)
        return findings, comparison


def format_exception(error: BaseException) -> str:
    """Return the exception's type, followed by its message if it has one."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


@contextmanager
def _suppress_all_warnings() -> Iterator[None]:
    """Suppress Python's warnings and NumPy's floating-point errors, which degenerate cases provoke on purpose."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _compare_results(
    case: Case,
    subject_name: str,
    subject_values: QuantityValues,
    reference_result: ReferenceResult,
    target: AccuracyTarget,
) -> tuple[list[Finding], Comparison | None]:
    """Return the undiagnosed findings, and the comparison if neither side refused the case."""
    refusals = subject_values.get("refusal"), reference_result.values.get("refusal")
    if any(refusals):
        template = Finding(case.name, "refusal", Verdict.AGREES, subject_name, reference_result.source)
        finding = compare_refusals(template, *refusals)
        if finding.verdict == Verdict.ERROR and _exceeds_precision(case, reference_result, target):
            finding = replace(finding, verdict=Verdict.INCONCLUSIVE, note=NO_DIGITS_AT_TARGET)
        if finding.verdict == Verdict.ERROR and _is_covariance_undefined(case, reference_result):
            finding = replace(finding, verdict=Verdict.AGREES, note=f"the covariance is undefined: {finding.note}")
        return [finding], None
    exceptions = {name: value for name, value in subject_values.items() if isinstance(value, Exception)}
    computed_values = {name: value for name, value in subject_values.items() if name not in exceptions}
    comparison = Comparison(case, subject_name, computed_values, reference_result, target)
    findings = []
    for finding in comparison.compare_quantities():
        if finding.quantity in exceptions:
            finding = replace(finding, verdict=Verdict.ERROR, note=format_exception(exceptions[finding.quantity]))
        findings.append(_redact_data_values(finding) if case.private else finding)
    return [*findings, *check_published_values(comparison)], comparison


def _is_covariance_undefined(case: Case, reference_result: ReferenceResult) -> bool:
    """Return whether the reference has no number for the case's estimator, so that a subject may refuse it."""
    return case.covariance is not None and bool(np.isnan(reference_result.values.get("vcov", 0)).all())


def _exceeds_precision(case: Case, reference_result: ReferenceResult, target: AccuracyTarget) -> bool:
    """Return whether the case overflows or may be singular in single precision alone, so that a solver may raise."""
    if not target.is_single_precision:
        return False
    comparison = Comparison(case, "", {}, reference_result, target)
    is_bounded_in_float64 = np.isfinite(comparison.get_default_tolerance("coef")).all()
    return bool(is_bounded_in_float64 and np.isinf(comparison.get_tolerance("coef")).any())


def _redact_data_values(finding: Finding) -> Finding:
    """Remove values that equal or approximate the user's data, because reports are shared."""
    if finding.quantity in _DATA_REVEALING_QUANTITIES and isinstance(finding.got, float):
        finding = replace(finding, got=None, expected=None, note=finding.note or "the snippets show the values")
    if finding.got is not None or finding.error is None or finding.tolerance is None:
        return finding
    # An error or a tolerance can be proportional to one value of the data. The rounding preserves which is larger.
    round_tolerance = math.floor if finding.error > finding.tolerance else math.ceil
    return replace(
        finding,
        error=_round_to_power_of_two(finding.error, math.ceil),
        tolerance=_round_to_power_of_two(finding.tolerance, round_tolerance),
    )


def _round_to_power_of_two(value: float, round_exponent: Callable[[float], int]) -> float:
    return float(np.ldexp(1.0, round_exponent(math.log2(value)))) if 0 < value < math.inf else value


def _require_supported_formula(case: Case) -> None:
    """Raise `FormulaError` if parity's formula layer does not support the model: no subject can be checked on it."""
    try:
        _ = build_model_arrays(case).new
    except FormulaError:
        raise
    except ParityError:
        return
