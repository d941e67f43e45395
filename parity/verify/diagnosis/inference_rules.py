"""Diagnostic rules for a subject that fits R's model: residuals, inference and prediction."""

import numpy as np
from scipy import special

from parity.core.blocks import compute_r_factor, map_rows, multiply_rows, multiply_transposed
from parity.data.arrays import FloatArray
from parity.quantities import QUANTITIES
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis.rules import (
    ModelChange,
    RuleRegistry,
    compute_sqrt_weights,
    is_close,
    reproduces_difference,
)
from parity.verify.elementwise import is_within_tolerance
from parity.verify.tolerances.bounds import UNIT_ROUNDOFF

RULES = RuleRegistry()
VARIANCE_PARAMETER_CAUSE = "AIC and BIC leave out the variance parameter"
_PREDICTION_QUANTITIES = " ".join(name for name, quantity in QUANTITIES.items() if quantity.stage == "prediction")


@RULES.register("the residuals have the opposite sign", "residuals", "R's residuals are y minus the fitted values.")
def _negates_residuals(comparison: Comparison) -> bool:
    arrays = comparison.model_arrays
    residuals = arrays.targets - multiply_rows(arrays.X, np.nan_to_num(comparison.expected["coef"])).reshape(
        arrays.targets.shape
    )
    residuals = arrays.insert_excluded_rows(residuals[:, 0] if residuals.shape[1] == 1 else residuals)
    return is_close(comparison.actual["residuals"], -residuals, digits=5)


@RULES.register_per_quantity(
    "rows of zero weight are counted",
    "df_residual sigma std_error log_lik aic bic",
    "R leaves a row of zero weight out of the degrees of freedom and of the likelihood.",
    ModelChange.ROW_COUNT,
)
def _counts_zero_weight_rows(comparison: Comparison, name: str) -> bool:
    zero_weight_count = int((compute_sqrt_weights(comparison) == 0).sum())
    if not zero_weight_count:
        return False
    if name in ("log_lik", "aic", "bic"):  # The logarithm of a zero weight is infinite.
        return bool(comparison.actual[name] == (-np.inf if name == "log_lik" else np.inf))
    df = _count_residual_df(comparison) + zero_weight_count
    if name == "std_error" and comparison.case.covariance is not None:
        return _counts_rows_in_hc1_factor(comparison, zero_weight_count)
    return comparison.matches_value(name, df) if name == "df_residual" else _uses_divisor(comparison, name, df)


@RULES.register_per_quantity(
    "the weights are read as frequencies",
    "df_residual sigma std_error adj_r_squared",
    'R\'s lm counts a row once, whatever its weight. In pyfixest, pass weights_type="aweights", or repeat the rows.',
    ModelChange.FREQUENCY_WEIGHTS,
)
def _counts_weights_as_rows(comparison: Comparison, name: str) -> bool:
    weights = comparison.model_arrays.weights
    if weights is None or (name == "std_error" and comparison.case.covariance is not None):
        return False
    df = float(weights.sum()) - len(find_kept_columns(comparison.expected))
    if df <= 0 or df == _count_residual_df(comparison):
        return False
    if name == "adj_r_squared":
        adjustment = (weights.sum() - comparison.model_arrays.intercept) / df
        return reproduces_difference(
            comparison, name, 1 - (1 - comparison.expected["r_squared"]) * adjustment, digits=9
        )
    return comparison.matches_value(name, df) if name == "df_residual" else _uses_divisor(comparison, name, df)


@RULES.register_per_quantity(
    "the residual variance has another divisor", "sigma std_error", "Divide the residual sum of squares by n − rank."
)
def _uses_other_variance_divisor(comparison: Comparison, name: str) -> bool:
    if name == "std_error" and comparison.case.covariance is not None:
        return False
    df, row_count = _count_residual_df(comparison), int(np.count_nonzero(compute_sqrt_weights(comparison)))
    divisors = row_count, row_count - 1, df + 1, df - 1
    return any(_uses_divisor(comparison, name, divisor) for divisor in divisors if divisor > 0)


@RULES.register(
    "the standard errors are robust",
    "std_error vcov f_statistic",
    "R's lm gives the classical ones. Fit with those, or name the estimator with covariance=.",
    ModelChange.COVARIANCE,
)
def _uses_robust_std_errors(comparison: Comparison) -> bool:
    if comparison.case.covariance is not None:
        return False
    if not comparison.matches_value("coef", comparison.expected["coef"]):
        return False
    sqrt_weights = compute_sqrt_weights(comparison)
    X = map_rows(np.multiply, comparison.model_arrays.X, sqrt_weights)
    squared_residuals = (_compute_reference_residuals(comparison) * sqrt_weights[:, 0]) ** 2
    r_inverse = np.linalg.pinv(np.asarray_chkfinite(compute_r_factor(X)))
    influence = map_rows(lambda rows: rows @ r_inverse @ r_inverse.T, X)  # the transposed pseudo-inverse of X
    one_minus_leverage = 1 - map_rows(np.vecdot, X, influence)
    squared_influence = map_rows(np.square, influence)
    df_correction = len(X) / _count_residual_df(comparison)
    corrections = 1, df_correction, 1 / one_minus_leverage, 1 / one_minus_leverage**2  # HC0 to HC3
    candidates = (
        np.sqrt(multiply_transposed(squared_influence, squared_residuals * correction)) for correction in corrections
    )
    return any(reproduces_difference(comparison, "std_error", std_errors) for std_errors in candidates)


@RULES.register(
    "R² is about another baseline",
    "r_squared",
    "R measures about the weighted mean if the formula has an intercept, and about zero if it has none.",
)
def _uses_other_r_squared_baseline(comparison: Comparison) -> bool:
    y = comparison.model_arrays.targets[:, 0]
    squared_residuals = _compute_reference_residuals(comparison) ** 2
    for weights in (np.ones(len(y)), compute_sqrt_weights(comparison)[:, 0] ** 2):
        for baseline in (0, y.mean(), weights @ y / weights.sum()):
            r_squared = 1 - weights @ squared_residuals / (weights @ (y - baseline) ** 2)
            if reproduces_difference(comparison, "r_squared", r_squared, digits=9):
                return True
    return False


@RULES.register(
    "adjusted R² counts an intercept that the model lacks",
    "adj_r_squared",
    "Without an intercept, R scales 1 − R² by n / df, not by (n − 1) / df.",
)
def _adjusts_for_absent_intercept(comparison: Comparison) -> bool:
    df = comparison.expected["df_residual"]
    row_count = df + comparison.expected["rank"]
    adj_r_squared = 1 - (1 - comparison.expected["r_squared"]) * (row_count - 1) / df
    return reproduces_difference(comparison, "adj_r_squared", adj_r_squared, digits=9)


@RULES.register_per_quantity(
    VARIANCE_PARAMETER_CAUSE, "aic bic", "R counts sigma as a parameter: add 2 to AIC and log(n) to BIC."
)
def omits_variance_parameter(comparison: Comparison, name: str) -> bool:
    """Return whether `aic` or `bic` has the penalty of one parameter fewer than R's."""
    row_count = np.count_nonzero(compute_sqrt_weights(comparison))
    return comparison.matches_value(name, comparison.expected[name] - (2 if name == "aic" else np.log(row_count)))


@RULES.register_per_quantity(
    "small p-values underflow", "p_value", "1 − cdf(t) cannot go below 1e-16: use the survival function."
)
def subtracts_cdf_from_one(comparison: Comparison, name: str) -> bool:
    """Return whether each p-value is R's, up to the absolute error of 2 × (1 − cdf)."""
    actual, expected = comparison.actual[name], comparison.expected[name]
    # 1 − cdf is always an integer multiple of the unit roundoff.
    is_quantized = not np.nan_to_num(actual % UNIT_ROUNDOFF).any()
    return is_quantized and is_within_tolerance(actual, expected, comparison.get_tolerance(name) + 4 * UNIT_ROUNDOFF)


@RULES.register("p-values are one-sided", "p_value", "R's are two-sided: double them.")
def _uses_one_sided_p_values(comparison: Comparison) -> bool:
    return _matches_p_values(comparison, comparison.expected["p_value"] / 2)


@RULES.register(
    "p-values come from the normal distribution", "p_value", "R uses Student's t, with the residual degrees of freedom."
)
def _uses_normal_distribution(comparison: Comparison) -> bool:
    normal_p_values = special.erfc(np.abs(comparison.expected["t_value"]) / np.sqrt(2))
    return _matches_p_values(comparison, normal_p_values)


@RULES.register(
    "the analysis of variance ignores the weights",
    "anova_sum_sq",
    "R takes each term's sum of squares from the rows multiplied by the square roots of their weights.",
)
def _ignores_weights_in_anova(comparison: Comparison) -> bool:
    arrays = comparison.model_arrays
    if arrays.weights is None:
        return False
    effects = compute_r_factor(map_rows(lambda *blocks: np.hstack(blocks), arrays.X, arrays.targets[:, :1]))[:, -1]
    sums_of_squares = [(effects[columns] ** 2).sum() for columns in arrays.term_columns]
    return is_close(comparison.actual["anova_sum_sq"][:-1], sums_of_squares)


@RULES.register(
    "a term learns afresh from the new rows, as in R, which is wrong",
    _PREDICTION_QUANTITIES,
    "Keep the mean, the scale or the breaks of the training rows.",
)
def _refits_transform_on_new_rows(comparison: Comparison) -> bool:
    return reproduces_difference(comparison, "predict", comparison.reference.uncorrected["predict"])


@RULES.register_per_quantity(
    "new rows with a missing value are dropped", _PREDICTION_QUANTITIES, "R keeps such a row, and predicts NA for it."
)
def _drops_incomplete_new_rows(comparison: Comparison, name: str) -> bool:
    is_complete = ~np.isnan(comparison.expected["predict"])
    return not is_complete.all() and is_close(comparison.actual[name], comparison.expected[name][is_complete])


def _compute_reference_residuals(comparison: Comparison) -> FloatArray:
    """Return the residuals of the first response under the reference's coefficients."""
    arrays = comparison.model_arrays
    return np.asarray(arrays.targets[:, 0] - multiply_rows(arrays.X, np.nan_to_num(comparison.expected["coef"])))


def _matches_p_values(comparison: Comparison, candidate: FloatArray) -> bool:
    """Return whether each p-value matches in relative terms, since a large one would mask the error of a small one."""
    return is_within_tolerance(comparison.actual["p_value"], candidate, 1e-7 * np.nan_to_num(candidate))


def _count_residual_df(comparison: Comparison) -> int:
    return int(np.count_nonzero(compute_sqrt_weights(comparison))) - len(find_kept_columns(comparison.expected))


def _counts_rows_in_hc1_factor(comparison: Comparison, added_count: int) -> bool:
    """Return whether n is larger by `added_count` in the factor n / (n − k), or (n − 1) / (n − k) with clusters."""
    df = _count_residual_df(comparison)
    numerator = np.count_nonzero(compute_sqrt_weights(comparison)) - bool(comparison.case.cluster_columns)
    ratio = (numerator + added_count) / (df + added_count) * df / numerator
    return reproduces_difference(comparison, "std_error", comparison.expected["std_error"] * np.sqrt(ratio), digits=9)


def _uses_divisor(comparison: Comparison, name: str, divisor: float) -> bool:
    """Return whether the subject's `sigma` or `std_error` divides the residual sum of squares by `divisor`."""
    candidate = comparison.expected[name] * np.sqrt(_count_residual_df(comparison) / divisor)
    return reproduces_difference(comparison, name, candidate, digits=9)
