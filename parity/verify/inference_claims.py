"""The equalities that the laws of inference assert between two of a subject's results for one sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.covariance import ClusterCovariance
from parity.design.model_arrays import build_model_arrays
from parity.verify.claims import Claim
from parity.verify.line_fitting import AliasedPredictorError, LineFitter, collect_exact_values
from parity.verify.lines import Sample
from parity.verify.tolerances.bounds import compute_tolerances
from parity.verify.tolerances.stated import compute_stated_tolerance

_CELL_COUNT = 6
_TABLE_ROWS = ("a", "b", "a:b", "the residuals")
_SUM_CONTRASTS = {"a": "contr.sum", "b": "contr.sum"}


@dataclass(frozen=True)
class _Estimate:
    """One number that the subject returned, with its tolerance."""

    value: Fraction
    tolerance: float


def format_r_two_way_data(extra_row_count: int) -> str:
    """Return R statements that define the columns of `_build_two_way_case` from `y`."""
    return (
        f"n <- 6 * max(2, ceiling(length(y) / 6)) + {extra_row_count}; a <- gl(2, 1, n); b <- gl(3, 2, n)\n"
        "  y <- rep_len(if (any(y != 0)) y / max(abs(y)) else y, n) + seq_len(n)^2 %% 7 / 8"
    )


def claim_singleton_clusters(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the standard errors with a cluster for each row with those of HC1."""
    case = _build_line_case(sample)
    labelled_data = case.data.assign(row=np.arange(len(case.data)))
    clustered_case = replace(case, data=labelled_data, covariance=ClusterCovariance("row"))
    clustered = _collect_estimates(fitter, clustered_case, "std_error")
    robust = _collect_estimates(fitter, replace(case, covariance="HC1"), "std_error")
    if clustered and robust:
        for name, actual, expected in zip(("intercept", "slope"), clustered, robust, strict=True):
            yield _claim_equality(f"the clustered standard error of the {name}", actual, expected, expected.value)


def claim_f_is_t_squared(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the F statistic for a zero slope with the square of the slope's t value."""
    case = replace(_build_line_case(sample), hypothesis="x = 0")
    t_values = _collect_estimates(fitter, case, "t_value")  # none for a perfect fit, whose F test is refused
    if t_values and (f_values := _collect_estimates(fitter, case, "hypothesis_statistic")):
        t = t_values[-1]
        t_squared = _Estimate(t.value**2, (2 * abs(t.value) + t.tolerance) * t.tolerance)
        # Under the null hypothesis F is of the order of 1, so digits are counted from there.
        yield _claim_equality("the F statistic of x = 0", f_values[0], t_squared, 1 + t_squared.value)


def claim_balanced_types_agree(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare type II and type III sums of squares of a balanced layout with the sequential ones."""
    case = replace(_build_two_way_case(sample, extra_row_count=0), contrasts=_SUM_CONTRASTS)
    yield from _claim_equal_tables(fitter, replace(case, ss_type=2), case, "type II sum of squares")
    yield from _claim_equal_tables(fitter, replace(case, ss_type=3), case, "type III sum of squares")


def claim_type_ii_contrast_invariance(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare type II sums of squares of an unbalanced layout under other contrasts with those under the default."""
    case = replace(_build_two_way_case(sample, extra_row_count=3), ss_type=2)
    recoded_case = replace(case, contrasts={"a": "contr.sum", "b": "contr.helmert"})
    yield from _claim_equal_tables(fitter, recoded_case, case, "recoded type II sum of squares")


def _build_line_case(sample: Sample) -> Case:
    if not sample.x.is_estimable:
        raise AliasedPredictorError
    return sample.case()


def _build_two_way_case(sample: Sample, extra_row_count: int) -> Case:
    """Recycle the sample's y over a 2 × 3 layout, which is balanced unless it has extra rows.

    `car::Anova` refuses a residual sum of squares below an absolute threshold. The response is therefore scaled to a
    maximum of 1, and a fixed pattern is added that varies within the cells.
    """
    y = np.array(sample.y.values)
    indices = np.arange(_CELL_COUNT * max(2, math.ceil(len(y) / _CELL_COUNT)) + extra_row_count)
    columns = {
        "y": np.resize(y / (abs(y).max() or 1), len(indices)) + (indices + 1) ** 2 % 7 / 8,
        "a": pd.Categorical.from_codes(indices % 2, pd.Index(["1", "2"])),
        "b": pd.Categorical.from_codes(indices // 2 % 3, pd.Index(["1", "2", "3"])),
    }
    return Case("generated", "y ~ a * b", pd.DataFrame(columns))


def _claim_equal_tables(fitter: LineFitter, case: Case, expected_case: Case, description: str) -> Iterator[Claim]:
    """Compare two columns of sums of squares, except for the intercept's row, which only type III has."""
    actual_rows = _collect_estimates(fitter, case, "anova_sum_sq")[-len(_TABLE_ROWS) :]
    expected_rows = _collect_estimates(fitter, expected_case, "anova_sum_sq")
    if actual_rows and expected_rows:
        total = sum(abs(row.value) for row in expected_rows)
        for term, actual, expected in zip(_TABLE_ROWS, actual_rows, expected_rows, strict=True):
            yield _claim_equality(f"the {description} of {term}", actual, expected, Fraction(total))


def _claim_equality(description: str, actual: _Estimate, expected: _Estimate, scale: Fraction) -> Claim:
    """Both estimates are within their tolerances of the same exact value, so the tolerances add."""
    return Claim(description, actual.value, expected.value, actual.tolerance + expected.tolerance, scale)


def _collect_estimates(fitter: LineFitter, case: Case, quantity: str) -> list[_Estimate]:
    """Return the subject's elements of `quantity`, or none if they have no finite bound, as for a perfect fit."""
    arrays = build_model_arrays(case)
    names = arrays.get_input_values()["names"]
    with np.errstate(all="ignore"):
        derived = compute_tolerances(arrays, list(range(len(names))), (quantity,), fitter.target)
    tolerances = derived.get(quantity)
    if tolerances is None or len(case.data) <= len(names) or not np.isfinite(tolerances).all():
        return []
    values = collect_exact_values(fitter.subject, case, names, {quantity: tolerances})[quantity]
    stated_tolerances = compute_stated_tolerance(fitter.target, [float(value) for value in values])
    return list(map(_Estimate, values, np.maximum(tolerances.ravel(), stated_tolerances).tolist(), strict=True))
