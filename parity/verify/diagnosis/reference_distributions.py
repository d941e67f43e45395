"""p-values and confidence limits under a library's reference distribution, from the reference's own statistics.

Each tolerance is that of the statistic, propagated through the distribution function.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from parity.core.covariance import NeweyWestCovariance
from parity.data.arrays import FloatArray
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis.alternatives import sort_anova_rows
from parity.verify.elementwise import is_within_tolerance
from parity.verify.tolerances.bounds import UNIT_ROUNDOFF
from parity.verify.tolerances.stated import compute_stated_tolerance

_DISTRIBUTION_ERROR = 1e-12  # relative, of scipy's distribution functions: the library's and those below
_SMALLEST_NORMAL = np.finfo(float).tiny


def matches_normal_inference(comparison: Comparison, name: str) -> bool:
    """Return whether `p_value` or `confint` is that of the robust standard errors and the normal distribution."""
    return comparison.case.covariance is not None and _matches_inference(comparison, name, np.inf)


def matches_cluster_df_inference(comparison: Comparison, name: str) -> bool:
    """Return whether a p-value or `confint` has G − 1 residual degrees of freedom."""
    df = count_cluster_df(comparison)
    return df is not None and _matches_inference(comparison, name, df)


def count_cluster_df(comparison: Comparison) -> int | None:
    """Return G − 1, where G is the smallest number of clusters, or for Newey-West errors the number of periods."""
    arrays = comparison.model_arrays
    if isinstance(comparison.case.covariance, NeweyWestCovariance):
        return len(arrays.row_indices[arrays.positive_weight_rows]) - 1
    return None if arrays.cluster_codes is None else int(arrays.cluster_codes.max(axis=0).min())


def matches_chi_squared_test(comparison: Comparison, name: str) -> bool:
    """Return whether a Wald statistic, or `hypothesis_p_value`, is that of the chi-squared form of R's F test."""
    if name != "f_statistic":
        df = comparison.expected["hypothesis_df"]
    elif comparison.case.covariance is not None:
        df = len(find_kept_columns(comparison.expected)) - comparison.model_arrays.intercept
    else:
        return False
    if name == "hypothesis_p_value":
        return _matches_tail(comparison, name, "hypothesis_statistic", lambda value: special.chdtrc(df, df * value))
    return _matches_candidate(comparison, name, df * comparison.expected[name], df * comparison.get_tolerance(name))


def _matches_inference(comparison: Comparison, name: str, df: float) -> bool:
    if name == "confint":
        return _matches_limits(comparison, float(special.stdtrit(df, 0.975)))
    if name == "p_value":
        return _matches_tail(comparison, name, "t_value", lambda value: 2 * special.stdtr(df, -value))
    if name == "anova_p_value":
        if comparison.case.ss_type is None:  # The sequential table is classical.
            return False
        statistic_name, tested_df = "anova_f_value", comparison.expected["anova_df"]
    else:
        statistic_name, tested_df = "hypothesis_statistic", comparison.expected["hypothesis_df"]
    return _matches_tail(comparison, name, statistic_name, lambda value: special.fdtrc(tested_df, df, value))


def _matches_limits(comparison: Comparison, quantile: float) -> bool:
    coef, half_width = comparison.expected["coef"], quantile * comparison.expected["std_error"]
    radius = comparison.get_tolerance("coef") + quantile * comparison.get_tolerance("std_error")
    radius += _DISTRIBUTION_ERROR * np.nan_to_num(half_width)
    limits = np.column_stack([coef - half_width, coef + half_width])
    return _matches_candidate(comparison, "confint", limits, radius[:, None])


def _matches_tail(
    comparison: Comparison, name: str, statistic_name: str, compute_tail: Callable[[FloatArray], FloatArray]
) -> bool:
    """Return whether `name` is `compute_tail` of a statistic's magnitude, within the statistic's tolerance."""
    magnitude, error = np.abs(comparison.expected[statistic_name]), comparison.get_tolerance(statistic_name)
    p_value = compute_tail(magnitude)
    radius = np.maximum(
        compute_tail(np.maximum(magnitude - error, 0)) - p_value, p_value - compute_tail(magnitude + error)
    )
    radius = np.where(
        np.isinf(error) & ~np.isnan(magnitude), np.inf, radius + _DISTRIBUTION_ERROR * p_value + _SMALLEST_NORMAL
    )
    # pyfixest computes 1 − cdf, which is an integer multiple of the unit roundoff.
    if not np.nan_to_num(comparison.actual[name] % UNIT_ROUNDOFF).any():
        radius += 4 * UNIT_ROUNDOFF
    return _matches_candidate(comparison, name, p_value, radius)


def _matches_candidate(comparison: Comparison, name: str, candidate: FloatArray, radius: FloatArray) -> bool:
    if np.isinf(radius).any() or np.isnan(candidate).all():  # No digit could confirm the distribution.
        return False
    radius = np.nan_to_num(radius)
    if comparison.target.is_stated:
        radius = np.maximum(radius, compute_stated_tolerance(comparison.target, np.asarray(candidate)))
    actual = sort_anova_rows(comparison, name) if name == "anova_p_value" else comparison.actual[name]
    return is_within_tolerance(actual, np.asarray(candidate), radius)
