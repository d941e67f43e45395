"""Correct digits on NIST's certified regressions."""

import numpy as np

import parity
from benchmarks.section import Row, Section
from parity import Case
from parity.core.accuracy import count_correct_digits
from parity.core.result import QuantityValues
from parity.references.exact.oracle import compute_exact_result
from parity.references.r.live import get_live_r
from parity.subjects.parity_lm import run_formula

_HEADINGS = {"coef": "coefficients", "std_error": "standard errors", "sigma": "sigma", "r_squared": "R²"}


def measure_accuracy(case: Case, _scale: float) -> Row:
    """Count the correct digits of parity, R and the exact oracle on `case`."""
    quantities = tuple(_HEADINGS)
    results = (
        run_formula(case),
        get_live_r().compute_result(case, quantities).values,
        compute_exact_result(case, quantities).values,
    )
    row = {"case": case.name}
    for quantity, heading in _HEADINGS.items():
        row[heading] = " / ".join(f"{_count_min_digits(case, quantity, values):4.1f}" for values in results)
    return row


def _count_min_digits(case: Case, quantity: str, values: QuantityValues) -> float:
    actual_values = np.ravel(values[quantity]).tolist()
    return min(
        count_correct_digits(actual_values[published.index], published.printed)
        for published in case.published_values
        if published.quantity == quantity
    )


SECTION = Section(
    "accuracy",
    "The minimum number of correct digits against NIST's certified values, as parity / R / the exact solution for the "
    "data rounded to float64. A solver exceeds the last figure only when rounding errors happen to cancel.",
    [case for case in parity.cases("nist-*") if case.published_values],
    measure_accuracy,
)
