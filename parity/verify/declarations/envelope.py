"""The range of a subject's differences over reruns with other rounding errors."""

import math
import warnings
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from parity.core.case import Case
from parity.core.finding import Finding, Verdict
from parity.core.result import QuantityValues, ReferenceResult
from parity.core.subject import Subject, UnsupportedError
from parity.core.target import AccuracyTarget
from parity.data.arrays import FloatArray
from parity.design.model_arrays import suppress_numeric_warnings
from parity.quantities import QUANTITIES
from parity.quantities.definition import Kind, Stage
from parity.references import Reference
from parity.verify.check import check_case
from parity.verify.comparison import Comparison
from parity.verify.declarations.measures import compute_error_ratio
from parity.verify.declarations.perturbation import VariantGenerator
from parity.verify.published import check_published_values

NEAR_TOLERANCE_RATIO = 0.3  # An error ratio above this may exceed 1 on another CPU.
MAX_SYSTEMATIC_SPREAD = 1.1  # the largest quotient of error ratios that rounding error is not responsible for
_MIN_STABLE_RATIO = 10
SCREENING_RATIO = 0.05  # An error ratio below this needs no further reruns.
_SCREENING_RERUN_COUNT = 4
_MAX_RERUN_COUNT = 32
_GROSS_ERROR_FACTOR = 1000
_MAX_REPRODUCIBLE_CHANGE = 1e-3  # of a coefficient vector between reruns, relative to its largest element
_INPUT_QUANTITIES = {
    name for name, quantity in QUANTITIES.items() if quantity.stage in (Stage.ROWS_USED, Stage.DESIGN_COLUMNS)
} - {"refusal"}


@dataclass(frozen=True)
class Envelope:
    """The findings of one subject on one case or law.

    Attributes
    ----------
    runs : list of list of Finding
        The findings of each run. The first is the run that `parity check` makes.
    gross_findings : list of Finding
        The findings for the first run's values multiplied by 1,000, which no bound should accept.
    is_singular : bool
        Whether the reference has an aliased coefficient.
    is_reproducible : bool
        Whether the subject returned nearly the same coefficients in every run.
    """

    runs: list[list[Finding]]
    gross_findings: list[Finding] = field(default_factory=list)
    is_singular: bool = False
    is_reproducible: bool = True

    def compute_ratios(self, quantity: str) -> list[float]:
        """Return the largest error ratio of a quantity in each run."""
        return [
            max((_compute_risk(finding) for finding in run if finding.quantity == quantity), default=0.0)
            for run in self.runs
        ]

    def list_quantities(self, min_ratio: float) -> list[str]:
        """Return the quantities that fail in some run, or whose error ratio exceeds `min_ratio`."""
        findings = (finding for run in self.runs for finding in run)
        return list(dict.fromkeys(finding.quantity for finding in findings if _compute_risk(finding) > min_ratio))


def _compute_risk(finding: Finding) -> float:
    """Return the error ratio, or zero for a pass that more rounding error would not turn into a failure."""
    if finding.fails:
        return max(compute_error_ratio(finding), 1.0)
    # A published value is rounded, so its error ratio is anywhere below 1 for a correct subject.
    if finding.verdict != Verdict.AGREES or finding.printed or finding.quantity in _INPUT_QUANTITIES:
        return 0.0
    return compute_error_ratio(finding)


def compute_spread(sizes: Sequence[float]) -> float:
    """Return the largest size divided by the smallest."""
    if min(sizes) == max(sizes):
        return 1.0
    return max(sizes) / min(sizes) if min(sizes) else math.inf


def is_stable(ratios: Sequence[float]) -> bool:
    """Return whether a difference with these error ratios will also appear on another CPU.

    The margin grows with the spread, because rounding error is sometimes much smaller than in any rerun.
    """
    spread = compute_spread([ratio for ratio in ratios if ratio < math.inf] or [math.inf])
    return min(ratios) > _MIN_STABLE_RATIO * spread * spread


def measure_case_envelope(case: Case, subject: Subject, reference: Reference, target: AccuracyTarget) -> Envelope:
    """Check a case, then rerun it on seeded variants.

    Each rerun is compared with the original's expected values and tolerances, so that the error ratios have one scale.
    """
    original = _run_subject(subject, case)
    quantity_names = tuple(original.keys() & QUANTITIES.keys()) if isinstance(original, dict) else ()
    get_expected = cache(lambda names: reference(case, names))

    def compare(outcome: QuantityValues | BaseException, *, needs_cause: bool = True) -> list[Finding]:
        if isinstance(outcome, dict) and not needs_cause:
            values = {name: value for name, value in outcome.items() if name in QUANTITIES}
            expected = get_expected(frozenset([*values, "design"]))
            has_exception = any(isinstance(value, Exception) for value in values.values())
            if not (has_exception or "refusal" in values or "refusal" in expected.values):
                with suppress_numeric_warnings():
                    comparison = Comparison(case, subject.name, values, expected, target)
                    return [*comparison.compare_quantities(), *check_published_values(comparison)]

        def replay_outcome(_: Case) -> QuantityValues:
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome

        def replay_reference(_: Case, names: Iterable[str]) -> ReferenceResult:
            return get_expected(frozenset(names))

        return check_case(case, Subject(subject.name, replay_outcome), replay_reference, target=target)

    envelope = Envelope([compare(original)])
    if isinstance(original, UnsupportedError) or (generator := VariantGenerator.from_case(case)) is None:
        return envelope
    expected_coef = get_expected(frozenset([*quantity_names, "design"])).values.get("coef", 0.0)
    is_singular = bool(np.isnan(expected_coef).any())
    outcomes = [original]
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    # An infinite error does not show how much the values vary, so only further reruns show whether its cause does.
    has_unmeasured_cause = any(finding.cause and _compute_risk(finding) == math.inf for finding in envelope.runs[0])
    for rerun_index in range(_MAX_RERUN_COUNT):
        if rerun_index == _SCREENING_RERUN_COUNT and not (has_unmeasured_cause or _depends_on_rounding(envelope)):
            break
        if (variant := generator.generate(rng) or replace(generator, column_names=()).generate(rng)) is None:
            continue
        outcome = _run_subject(subject, variant.case)
        if isinstance(outcome, dict):
            outcome = variant.restore_row_order(outcome)
        if isinstance(outcome, dict) and isinstance(original, dict):
            if _get_names(outcome) != _get_names(original):  # The subject orders levels by first appearance.
                generator = replace(generator, permutes_rows=False)
                continue
            outcome = original | {name: value for name, value in outcome.items() if name not in _INPUT_QUANTITIES}
        outcomes.append(outcome)
        needs_cause = has_unmeasured_cause or rerun_index < _SCREENING_RERUN_COUNT
        envelope.runs.append(compare(outcome, needs_cause=needs_cause))
    needs_bounds = isinstance(original, dict) and envelope.list_quantities(NEAR_TOLERANCE_RATIO)
    gross_findings = (
        compare(_scale_values(original), needs_cause=False) if isinstance(original, dict) and needs_bounds else []
    )
    return Envelope(envelope.runs, gross_findings, is_singular, _is_reproducible(outcomes))


def _run_subject(subject: Subject, case: Case) -> QuantityValues | BaseException:
    """Return the subject's values, or the exception that it raises."""
    try:
        with suppress_numeric_warnings(), warnings.catch_warnings(action="ignore"):
            return dict(subject.answer(case))
    except (Exception, SystemExit) as error:
        return error


def _get_names(values: QuantityValues) -> tuple[str, ...] | None:
    names = values.get("names")
    return names if isinstance(names, tuple) else None


def _depends_on_rounding(envelope: Envelope) -> bool:
    """Return whether an error that is not far below its tolerance varies between the runs."""
    return any(
        compute_spread(envelope.compute_ratios(quantity)) > MAX_SYSTEMATIC_SPREAD
        for quantity in envelope.list_quantities(SCREENING_RATIO)
    )


def _scale_values(values: QuantityValues) -> QuantityValues:
    with suppress_numeric_warnings():
        return values | {
            name: value * _GROSS_ERROR_FACTOR
            for name, value in values.items()
            if name in QUANTITIES.keys() - _INPUT_QUANTITIES
            and QUANTITIES[name].kind == Kind.REAL
            and isinstance(value, np.ndarray)
        }


def _is_reproducible(outcomes: list[QuantityValues | BaseException]) -> bool:
    """Return whether every run returned coefficients, and all are close to the first run's."""
    coefs: list[FloatArray] = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException) or not isinstance(outcome.get("coef"), np.ndarray):
            return False
        coefs.append(outcome["coef"])
    largest_magnitude = np.abs(coefs[0][np.isfinite(coefs[0])]).max(initial=0)
    tolerance = _MAX_REPRODUCIBLE_CHANGE * largest_magnitude
    return all(
        coef.shape == coefs[0].shape and np.allclose(coef, coefs[0], rtol=0, atol=tolerance, equal_nan=True)
        for coef in coefs
    )
