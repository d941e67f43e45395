"""The declarations that cover an envelope, with headroom."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from typing import Any

from parity.core.finding import Finding, Verdict
from parity.quantities import QUANTITIES
from parity.verify.declarations.declared import Declared
from parity.verify.declarations.envelope import (
    MAX_SYSTEMATIC_SPREAD,
    NEAR_TOLERANCE_RATIO,
    Envelope,
    compute_spread,
    is_stable,
)
from parity.verify.declarations.measures import MEASURES, Measure

ROUNDING_REASON = "rounding error reaches the tolerance"
_SINGULAR_REASON = "the design is singular, and the subject raises or returns arbitrary values"
_MAX_REASON_LENGTH = 200
_MIN_HEADROOM = 10
_MAX_HEADROOM = 100
_MIN_GROSS_MARGIN = 2  # the factor that separates a bound from the envelope and from a gross error


def generate_case_declarations(envelope: Envelope, existing: Sequence[Declared]) -> list[Declared]:
    """Return declarations for the part of `envelope` that `existing`, the case's declarations, does not cover."""
    names = [
        name for name in envelope.list_quantities(NEAR_TOLERANCE_RATIO) if not _is_covered(envelope, name, existing)
    ]
    if not names:
        return []
    first_finding = envelope.runs[0][0]
    template = Declared(ROUNDING_REASON, first_finding.case, subject=first_finding.subject)
    has_arbitrary_values = (
        envelope.is_singular and not envelope.is_reproducible and not {"coef", "refusal"}.isdisjoint(names)
    )
    if has_arbitrary_values:
        always_fails = all(any(finding.fails for finding in run) for run in envelope.runs)
        return [replace(template, reason=_SINGULAR_REASON, intermittent=not always_fails, may_raise=True)]

    stable_names_by_root: dict[str, list[str]] = defaultdict(list)
    intermittent_names = []
    for name in names:
        if is_stable(envelope.compute_ratios(name)):
            failure = _list_failures(envelope.runs[:1], [name])[0]
            stable_names_by_root[failure.follows_from or name].append(name)
        else:
            intermittent_names.append(name)
    declarations = [_fill_declaration(template, envelope, group) for group in stable_names_by_root.values()]
    if intermittent_names:
        declarations.append(_fill_declaration(replace(template, intermittent=True), envelope, intermittent_names))
    return declarations


def get_reason(findings: Sequence[Finding], default: str | None = None) -> str:
    """Return the most frequent cause or error message of `findings`."""
    reasons = Counter(
        finding.cause.name if finding.cause else finding.note.strip().partition("\n")[0][:_MAX_REASON_LENGTH]
        for finding in findings
        if finding.cause or (finding.verdict == Verdict.ERROR and finding.note.strip())
    )
    return reasons.most_common(1)[0][0] if reasons else default or "not yet explained"


def _is_covered(envelope: Envelope, name: str, existing: Sequence[Declared]) -> bool:
    """Return whether existing declarations name the quantity, with its present cause if it fails."""
    if failures := _list_failures(envelope.runs[:1], [name]):
        return all(any(declaration.matches_difference(failure) for declaration in existing) for failure in failures)
    return any(
        declaration.matches_quantity(name) or (declaration.may_raise and name == "refusal") for declaration in existing
    )


def _list_failures(runs: Sequence[Sequence[Finding]], names: Sequence[str]) -> list[Finding]:
    return [finding for run in runs for finding in run if finding.fails and finding.quantity in names]


def _fill_declaration(template: Declared, envelope: Envelope, names: list[str]) -> Declared:
    """Complete `template` with these quantities, their bounds, a reason, and the cause if it never varies."""
    failures = _list_failures(envelope.runs, names)
    causes = {failure.cause.name if failure.cause else "*" for failure in failures}
    is_systematic = all(compute_spread(envelope.compute_ratios(name)) <= MAX_SYSTEMATIC_SPREAD for name in names)
    cause = causes.pop() if len(causes) == 1 and is_systematic and not template.intermittent else "*"
    bounds: dict[str, Any] = defaultdict(dict)
    for name in names:
        for measure in MEASURES:
            if name in QUANTITIES and (bound := _compute_bound(envelope, name, measure)):
                bounds[measure.key][name] = bound
                break
    reason = get_reason(failures, ROUNDING_REASON if template.intermittent else None)
    return replace(template, reason=reason, quantities=names, cause=cause, **bounds)


def _compute_bound(envelope: Envelope, name: str, measure: Measure) -> float | None:
    """Return the largest size of a quantity's difference with headroom, or None if it has no finite size."""
    sizes = [size for run in envelope.runs if (size := _compute_size(run, name, measure)) is not None]
    if name == "refusal" or not sizes or not math.isfinite(_MAX_HEADROOM * max(sizes)):
        return None
    headroom = min(max(compute_spread(sizes), _MIN_HEADROOM), _MAX_HEADROOM)
    bound = max(headroom * max(sizes), measure.min_bound)
    gross_limit = (_compute_size(envelope.gross_findings, name, measure) or 0) / _MIN_GROSS_MARGIN
    if gross_limit > _MIN_GROSS_MARGIN * max(sizes):
        bound = min(bound, gross_limit)
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(bound)))


def _compute_size(findings: Sequence[Finding], name: str, measure: Measure) -> float | None:
    """Return the largest size among the findings on a quantity, other than published values that agree."""
    sizes = [
        measure.compute(finding)
        for finding in findings
        if finding.quantity == name and (finding.fails or (finding.verdict == Verdict.AGREES and not finding.printed))
    ]
    return max((size for size in sizes if size is not None), default=None)
