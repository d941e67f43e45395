"""Whether a subject violates a law on every CPU, on some, or on none."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import starmap

import numpy as np

from parity.core.case import Case
from parity.core.finding import Finding, Verdict
from parity.core.result import QuantityValues
from parity.core.subject import Subject
from parity.core.target import AccuracyTarget
from parity.verify.claims import Claim
from parity.verify.declarations.declared import Declared
from parity.verify.declarations.envelope import NEAR_TOLERANCE_RATIO, SCREENING_RATIO, is_stable
from parity.verify.declarations.generation import ROUNDING_REASON, get_reason
from parity.verify.declarations.measures import compute_error_ratio
from parity.verify.declarations.perturbation import Variant, list_numeric_columns, perturb_columns
from parity.verify.laws import Law, check_law
from parity.verify.line_fitting import LineFitter
from parity.verify.lines import Sample

type SampleFinding = tuple[Sample, Finding]

_RERUN_SAMPLE_COUNT = 4
_RERUN_COUNT = 6
# Hypothesis draws other samples in another process or version, so a rare violation may not be found again.
_MIN_STABLE_FRACTION = 0.3


def check_law_samples(law: Law, subject: Subject, target: AccuracyTarget, seed: int = 0) -> list[SampleFinding]:
    """Return the finding on each sample that `check_law` generates, in descending order of error ratio."""
    results = []

    def record_finding(_: LineFitter, sample: Sample) -> Iterator[Claim]:
        results.append((sample, law.finding(subject, sample, **asdict(target))))
        return iter(())  # With no claim to violate, the search neither stops early nor shrinks.

    check_law(replace(law, generate_claims=record_finding), subject, seed=seed)
    return sorted(results, key=_get_sort_key, reverse=True)


def _get_sort_key(result: SampleFinding) -> tuple[bool, float, bool]:
    _, finding = result
    return finding.fails, compute_error_ratio(finding), finding.verdict == Verdict.AGREES


def generate_law_declarations(
    law: Law, subject: Subject, target: AccuracyTarget, default_results: list[SampleFinding]
) -> list[Declared]:
    """Return the declaration that a law needs, if any. `default_results` is `check_law_samples` for the seed 0."""
    results = sorted([*default_results, *check_law_samples(law, subject, target, 1)], key=_get_sort_key, reverse=True)
    _, worst_finding = results[0]
    if compute_error_ratio(worst_finding) <= SCREENING_RATIO:
        return []
    stable_count = math.ceil(_MIN_STABLE_FRACTION * len(results))
    is_common = default_results[0][1].fails and results[stable_count - 1][1].fails
    # If the smallest of the required violations are stable, the larger ones are taken to be.
    start = max(stable_count - _RERUN_SAMPLE_COUNT, 0) if is_common else 0
    perturbed_subject = _make_perturbed_subject(subject)

    def compute_ratios(sample: Sample, finding: Finding) -> list[float]:
        reruns = [law.finding(perturbed_subject, sample, **asdict(target)) for _ in range(_RERUN_COUNT)]
        return [compute_error_ratio(run) for run in (finding, *reruns)]

    ratios_by_sample = starmap(compute_ratios, results[start : start + _RERUN_SAMPLE_COUNT])
    is_near_tolerance = compute_error_ratio(worst_finding) > NEAR_TOLERANCE_RATIO
    if not (is_near_tolerance or any(max(ratios) > NEAR_TOLERANCE_RATIO for ratios in ratios_by_sample)):
        return []
    intermittent = not (is_common and all(map(is_stable, ratios_by_sample)))
    # The message of an exception is followed by the sample, which is too long for a reason.
    summary = replace(worst_finding, note=worst_finding.note.partition(", for x = ")[0])
    reason = get_reason([summary], ROUNDING_REASON if intermittent else None)
    return [Declared(reason, worst_finding.case, worst_finding.quantity, subject.name, intermittent=intermittent)]


def _make_perturbed_subject(subject: Subject) -> Subject:
    """Return a subject that fits a new variant in each call. Every variant preserves the laws' simple models."""
    rng = np.random.default_rng(0)

    def fit_variant(case: Case) -> QuantityValues:
        rows = np.arange(len(case.data))
        order = rng.permutation(rows)
        data = perturb_columns(case.data, list_numeric_columns(case.data), rng).iloc[order].set_axis(case.data.index)
        variant = Variant(replace(case, data=data), order, rows, rows)
        return variant.restore_row_order(subject.answer(variant.case))

    return Subject(subject.name, fit_variant)
