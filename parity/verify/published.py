"""Checks of a subject against published values, and of stored summary statistics against their rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation

import numpy as np

from parity.catalog import load_summary_statistics
from parity.core.case import Case, PublishedValue
from parity.core.finding import NO_DIGITS, NO_DIGITS_AT_TARGET, NOT_GIVEN, Finding, Verdict
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.regression.simple.moments import Moments
from parity.verify.comparison import Comparison
from parity.verify.elementwise import compute_absolute_error
from parity.verify.tolerances.bounds import compute_backward_error
from parity.verify.tolerances.stated import has_element_without_digits

_FULL_PRECISION_DIGITS = 15  # A value printed with this many digits also gets the derived tolerance.


def check_published_values(comparison: Comparison) -> Iterator[Finding]:
    """Yield a finding for each published value of the case."""
    for published in comparison.case.published_values:
        yield _check_published_value(published, comparison)


def _check_published_value(published: PublishedValue, comparison: Comparison) -> Finding:
    """Compare the subject's value with a published one, to half a unit of its last printed digit."""
    name = published.quantity
    actual, expected = comparison.actual.get(name), comparison.expected[name]
    try:
        printed = Decimal(published.printed)
    except InvalidOperation:
        raise ParityError(
            f"the published {published.label} of {comparison.case.name} is not a number: {published.printed!r}"
        ) from None
    finding = Finding(
        comparison.case.name,
        name,
        Verdict.UNSUPPORTED,
        comparison.subject_name,
        reference=f"published: {published.source}",
        where=published.label,
        printed=published.printed,
        expected=float(printed),
        origin=comparison.case.origin,
        r_value=float(expected.flat[published.index]),
    )
    if actual is None or actual.shape != expected.shape:
        return replace(finding, note=NOT_GIVEN)

    def select_element(values: FloatArray) -> float:
        return float(values.item(published.index) if values.ndim else values)

    printing_error = 0.5 * 10.0 ** int(printed.as_tuple().exponent)
    default_tolerance = printing_error
    mantissa = published.printed.upper().partition("E")[0]
    if sum(map(str.isdigit, mantissa)) >= _FULL_PRECISION_DIGITS:
        default_tolerance += select_element(comparison.get_default_tolerance(name))
    tolerance = default_tolerance
    if comparison.target.is_stated:
        tolerance = printing_error + select_element(comparison.get_tolerance(name))
    error = select_element(compute_absolute_error(actual, np.asarray(float(printed))))
    finding = replace(finding, got=select_element(actual), error=error, tolerance=tolerance)
    if error > tolerance:
        return replace(finding, verdict=Verdict.DIFFERS)
    if default_tolerance == math.inf:
        return replace(finding, verdict=Verdict.INCONCLUSIVE, note=NO_DIGITS)
    is_target_too_wide = default_tolerance < abs(float(printed)) <= tolerance
    needs_target = error > default_tolerance
    if is_target_too_wide or (needs_target and has_element_without_digits(error, float(printed), default_tolerance)):
        return replace(finding, verdict=Verdict.INCONCLUSIVE, note=NO_DIGITS_AT_TARGET)
    return replace(finding, verdict=Verdict.AGREES)


def check_stored_statistics(cases: Sequence[Case]) -> Iterator[Finding]:
    """Recompute the stored statistics of each summarised data set whose rows are in `cases`, and compare them."""
    for stored in load_summary_statistics().values():
        prefix = stored.name.replace(".", "-")
        data = next((case.data for case in cases if case.name.startswith(prefix) and case.name.endswith("-rows")), None)
        if data is None:
            continue
        recomputed = Moments.of(data[stored.x], data[stored.y])
        backward_error = compute_backward_error(stored.n, 1)
        scales = {
            "n": 0,
            "mean_x": abs(stored.mean_x),
            "mean_y": abs(stored.mean_y),
            "sxx": stored.sxx,
            "syy": stored.syy,
            "sxy": math.sqrt(stored.sxx * stored.syy),
        }
        for name, scale in scales.items():
            actual, expected = getattr(recomputed, name), getattr(stored, name)
            tolerance = backward_error * scale
            yield Finding(
                f"{stored.name}-statistics",
                name,
                Verdict.AGREES if abs(actual - expected) <= tolerance else Verdict.DIFFERS,
                subject="closed-forms",
                reference="stored statistics",
                got=actual,
                expected=expected,
                tolerance=tolerance,
                error=float(abs(actual - expected)),
            )
