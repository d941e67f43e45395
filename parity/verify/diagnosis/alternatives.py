"""Quantities under definitions other than R's, computed from the case's arrays and compared at a derived tolerance."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from parity.core.blocks import compute_r_factor, map_columns
from parity.core.case import Case
from parity.core.result import ReferenceResult
from parity.data.arrays import FloatArray
from parity.references.qr import compute_qr_result
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis.rules import compute_sqrt_weights
from parity.verify.elementwise import is_within_tolerance
from parity.verify.tolerances.bounds import UNIT_ROUNDOFF, compute_backward_error, compute_tolerances


def compute_effects(comparison: Comparison, columns: list[int]) -> FloatArray:
    """Return Qᵀy for the weighted `columns` in the given order, followed by the residual norm."""
    arrays = comparison.model_arrays
    effects = compute_r_factor(arrays.build_weighted_matrix(slice(0, 1)), [*columns, -1])[:, -1]
    return np.pad(effects, (0, len(columns) + 1 - len(effects)))


def matches_centred_fit_statistic(comparison: Comparison, name: str, *, counts_intercept: bool = True) -> bool:
    """Return whether `r_squared`, `adj_r_squared` or `f_statistic` is measured about the weighted mean of y.

    Adjusted R² scales 1 − R² by (n − 1) / df if `counts_intercept` is true, and otherwise by n / df.
    """
    arrays, target = comparison.model_arrays, comparison.target
    kept_columns = find_kept_columns(comparison.expected)
    y, weights = arrays.targets[:, 0], compute_sqrt_weights(comparison)[:, 0] ** 2
    row_count, rank = int(np.count_nonzero(weights)), len(kept_columns)
    df = row_count - rank
    residual_norm = abs(compute_effects(comparison, kept_columns)[-1])
    total_norm = np.sqrt(weights @ (y - np.average(y, weights=weights)) ** 2)
    unexplained_fraction = (residual_norm / total_norm) ** 2

    residual_error = compute_tolerances(arrays, kept_columns, {"sigma"})["sigma"] * np.sqrt(df) / residual_norm
    total_error = compute_backward_error(row_count, 1) * np.sqrt(weights @ y**2) / total_norm
    relative_error = 2 * (residual_error + total_error) * target.unit_roundoff / UNIT_ROUNDOFF
    if not relative_error < 0.1:  # No digit could confirm the definition.
        return False
    if name == "f_statistic":
        candidate = (1 / unexplained_fraction - 1) * df / np.float64(rank - 1)
        tolerance = relative_error / unexplained_fraction * df / np.float64(rank - 1)
    else:
        adjustment = (row_count - counts_intercept) / df if name == "adj_r_squared" else 1
        candidate = 1 - unexplained_fraction * adjustment
        tolerance = relative_error * unexplained_fraction * adjustment + 4 * target.unit_roundoff
    tolerance = max(tolerance, target.atol + target.rtol * abs(candidate))
    return bool(np.isfinite(candidate)) and is_within_tolerance(
        comparison.actual[name], np.asarray(candidate), tolerance
    )


def matches_wald_f_without_constant(comparison: Comparison) -> bool:
    """Return whether `f_statistic` tests all columns but a constant one, or is NaN if no single column is constant."""
    arrays, actual = comparison.model_arrays, comparison.actual["f_statistic"]
    is_varying = map_columns(lambda columns: np.ptp(columns, axis=0), arrays.X) > 0
    if is_varying.all():
        return bool(np.isnan(actual))
    tested_names = tuple(name for name, is_tested in zip(arrays.matrix.names, is_varying, strict=True) if is_tested)
    name, case = "hypothesis_statistic", replace(comparison.case, hypothesis=tested_names)
    reference = compute_qr_result(replace(arrays, case=case), [name])
    test = replace(comparison, case=case, subject_values={name: actual}, reference=reference)
    return bool(test.get_tolerance(name) < reference.values[name]) and test.matches_value(name, reference.values[name])


def sort_anova_rows(comparison: Comparison, name: str) -> FloatArray:
    """Return a column of the subject's analysis of variance in R's order. Other terms than R's raise ValueError."""
    r_terms = comparison.expected["anova_terms"]
    terms = comparison.actual.get("anova_terms") or r_terms
    if not len(terms) == len(r_terms) == len(comparison.actual[name]):
        raise ValueError(name)
    return np.asarray(comparison.actual[name][[terms.index(term) for term in r_terms]])


def matches_reordered_anova(comparison: Comparison, name: str) -> bool:
    """Return whether a column of the analysis of variance is the correct one for the subject's order of terms."""
    arrays, terms = comparison.model_arrays, comparison.actual["anova_terms"]
    expected_terms = comparison.expected["anova_terms"]
    if terms == expected_terms or sorted(terms) != sorted(expected_terms) or terms[-1] != expected_terms[-1]:
        return False
    if name == "anova_terms":
        return True
    if comparison.case.ss_type is not None:  # These sums of squares do not depend on the order.
        actual = sort_anova_rows(comparison, name)
        return is_within_tolerance(actual, comparison.expected[name], comparison.get_tolerance(name))
    kept_columns = find_kept_columns(comparison.expected)
    slices = dict(zip(arrays.frame.terms.labels, arrays.term_columns, strict=True))
    groups = [
        [index for index in kept_columns if slices[term].start <= index < slices[term].stop] for term in terms[:-1]
    ]
    columns = [0] * arrays.intercept + [index for group in groups for index in group]
    squared_effects = compute_effects(comparison, columns)[arrays.intercept :] ** 2
    term_df = [len(group) for group in groups]
    df = np.array([*term_df, len(arrays.X[arrays.positive_weight_rows]) - len(columns)], float)
    sum_sq = np.add.reduceat(squared_effects, np.cumsum([0, *term_df]))
    f_value = np.append((sum_sq / df)[:-1] / (sum_sq / df)[-1], np.nan)
    table = {
        "anova_df": df,
        "anova_sum_sq": sum_sq,
        "anova_f_value": f_value,
        "anova_p_value": special.fdtrc(df, df[-1], f_value),
    }
    # The tolerance of a sequential sum of squares depends on the order too, so it is derived for the reordered model.
    reordered = replace(
        comparison, case=_build_reordered_case(comparison, groups), subject_values={name: comparison.actual[name]}
    )
    inputs = {"names": tuple(reordered.model_arrays.matrix.names), "coef": np.zeros(len(columns))}
    return replace(reordered, reference=ReferenceResult(inputs | table)).matches_value(name, table[name])


def _build_reordered_case(comparison: Comparison, groups: list[list[int]]) -> Case:
    """Return a case with one matrix term for each group of column indices, so that R's term order does not apply."""
    arrays = comparison.model_arrays
    data = pd.DataFrame({f"x{index}": arrays.X[:, index] for group in groups for index in group}, copy=False)
    data = data.assign(y=arrays.targets[:, 0], w=compute_sqrt_weights(comparison)[:, 0] ** 2)
    terms = ["cbind(" + ", ".join(f"x{index}" for index in group) + ")" for group in groups]
    return Case(comparison.case.name, f"y ~ {int(arrays.intercept)} + {' + '.join(terms)}", data, weights="w")
