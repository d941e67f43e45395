"""The number of correct digits in a subject's and a reference's coefficients, measured against the exact oracle."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from parity.core.accuracy import Accuracy, DigitRange, count_correct_digits
from parity.core.case import Case
from parity.core.result import QuantityValues, ReferenceResult
from parity.core.storage_errors import propagate_storage_errors
from parity.core.subject import Subject, UnsupportedError
from parity.design.model_arrays import build_model_arrays, suppress_numeric_warnings
from parity.errors import ParityError
from parity.references import Reference
from parity.references.exact.oracle import compute_exact_result
from parity.verify.check import ask
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.tolerances.bounds import compute_condition_number

_SHUFFLE_COUNT = 3
_MAX_SHUFFLED_ROWS = 20_000  # each order costs an exact solution


@propagate_storage_errors()
def measure_accuracies(cases: Iterable[Case], subject: Subject, reference: Reference) -> list[Accuracy]:
    """Measure each case in which the subject, the reference and the oracle estimate the same coefficients."""
    with suppress_numeric_warnings():
        return [accuracy for case in cases if (accuracy := _measure_accuracy(case, subject, reference))]


@propagate_storage_errors()
def measure_digit_range(case: Case, subject: Subject) -> DigitRange | None:
    """Measure the subject's correct digits on the case's own row order and on shuffled rows.

    Another row order changes the rounding errors as another BLAS kernel does, so the range separates a solver's
    accuracy from chance. The result is None if the subject does not support the case or there is no exact solution.
    """
    with suppress_numeric_warnings():
        digits = _measure_subject_digits(case, subject)
        if digits is None:
            return None
        samples = [digits]
        generator = np.random.default_rng(0)
        for _ in range(_SHUFFLE_COUNT if len(case.data) <= _MAX_SHUFFLED_ROWS else 0):
            shuffled_data = case.data.iloc[generator.permutation(len(case.data))].set_axis(case.data.index)
            if (shuffled_digits := _measure_subject_digits(replace(case, data=shuffled_data), subject)) is not None:
                samples.append(shuffled_digits)
    return DigitRange(case.name, subject.name, round(digits, 1), round(min(samples), 1), round(max(samples), 1))


def _measure_subject_digits(case: Case, subject: Subject) -> float | None:
    """Return the correct digits, which are zero if the subject raises or estimates other coefficients."""
    exact = _solve_exactly(case)
    if exact is None:
        return None
    try:
        return _count_min_digits(_compute_subject_coefficients(case, subject, exact), exact.values) or 0.0
    except UnsupportedError:
        return None
    except Exception, SystemExit:  # The findings already report the exception.
        return 0.0


def _measure_accuracy(case: Case, subject: Subject, reference: Reference) -> Accuracy | None:
    """Measure one case, or return None if the three sets of coefficients are not comparable."""
    exact = _solve_exactly(case)
    if exact is None:
        return None
    try:
        subject_digits = _count_min_digits(_compute_subject_coefficients(case, subject, exact), exact.values)
        reference_digits = _count_min_digits({"coef": reference(case, ["coef"]).values["coef"]}, exact.values)
    except Exception, SystemExit:  # The findings already report why this case has no coefficients.
        return None
    if subject_digits is None or reference_digits is None:
        return None
    condition_number = compute_condition_number(build_model_arrays(case), find_kept_columns(exact.values))
    return Accuracy(case.name, condition_number, subject_digits, reference_digits)


def _solve_exactly(case: Case) -> ReferenceResult | None:
    """Return the oracle's result, or None if it has no coefficient."""
    try:
        exact = compute_exact_result(case, ["coef"])
    except ParityError:
        return None
    return exact if "coef" in exact.values and find_kept_columns(exact.values) else None


def _compute_subject_coefficients(case: Case, subject: Subject, exact: ReferenceResult) -> QuantityValues:
    """Run the subject, and return its coefficients in the oracle's order, with their names if it gives them."""
    values = {name: value for name, value in ask(subject, case).items() if name in ("names", "coef")}
    if "coef" not in values:
        raise UnsupportedError("the subject gives no coef")
    return Comparison(case, subject.name, values, exact).actual


def _count_min_digits(values: QuantityValues, exact: QuantityValues) -> float | None:
    """Return the digits of the least accurate coefficient, or None if `values` estimates other coefficients."""
    kept_columns = find_kept_columns(exact)
    has_same_names = "names" not in values or sorted(values["names"]) == sorted(exact["names"])
    if not (
        has_same_names and values["coef"].shape == exact["coef"].shape and find_kept_columns(values) == kept_columns
    ):
        return None
    coef, exact_coef = (side["coef"][kept_columns].ravel().tolist() for side in (values, exact))
    return min(map(count_correct_digits, coef, exact_coef, strict=True))
