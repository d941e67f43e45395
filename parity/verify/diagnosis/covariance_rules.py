"""Diagnostic rules for a case with a robust covariance, or with a type of sums of squares."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import numpy as np

from parity.core.blocks import compute_r_factor, map_columns, map_rows, multiply_rows, multiply_transposed
from parity.core.covariance import ClusterCovariance, Covariance, CovarianceLike, HCType, NeweyWestCovariance
from parity.core.result import QuantityValues
from parity.data.arrays import FloatArray, IndexArray
from parity.errors import ParityError
from parity.quantities.cluster_covariance import sum_clusters
from parity.quantities.covariance import compute_alternative
from parity.references.qr import compute_qr_result
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis import reference_distributions
from parity.verify.diagnosis.rules import RuleRegistry, compute_sqrt_weights, is_close

RULES = RuleRegistry()
NORMAL_INTERVAL_CAUSE = "intervals come from the normal distribution"
CLUSTER_DF_CAUSE = "tests have G − 1 degrees of freedom"
CHI_SQUARED_CAUSE = "the Wald statistic is chi-squared"
_QUANTITIES = "std_error vcov f_statistic"
_ANOVA_COLUMNS = ("anova_df", "anova_sum_sq", "anova_f_value", "anova_p_value")
_MAX_SEARCHED_LAG = 24


@RULES.register(
    "the standard errors are classical", _QUANTITIES, "The case has a robust covariance: pass it to the fit."
)
def _uses_classical_covariance(comparison: Comparison) -> bool:
    return comparison.case.covariance is not None and _uses_any_estimator(comparison, [None])


@RULES.register(
    "the covariance has another HC type",
    _QUANTITIES,
    "Use the same type on both sides. The default is HC3 in R's vcovHC, and HC1 in vcovCL and in Stata.",
)
def _uses_other_hc_type(comparison: Comparison) -> bool:
    match comparison.case.covariance:
        case HCType():
            return _uses_any_estimator(comparison, HCType)
        case ClusterCovariance(groups=groups):
            hc_types = [hc_type for hc_type in HCType if hc_type != HCType.HC4]
            return _uses_any_estimator(comparison, (ClusterCovariance(*groups, hc_type=name) for name in hc_types))
    return False


@RULES.register(
    "a cluster dimension is ignored", _QUANTITIES, "Cluster by each of the groups that the covariance names."
)
def _ignores_cluster_dimension(comparison: Comparison) -> bool:
    covariance = comparison.case.covariance
    if not isinstance(covariance, ClusterCovariance):
        return False
    subsets = [groups for size in range(1, len(covariance.groups)) for groups in combinations(covariance.groups, size)]
    return _uses_any_estimator(
        comparison, [*HCType, *(ClusterCovariance(*groups, hc_type=covariance.hc_type) for groups in subsets)]
    )


@RULES.register(
    "the covariance has another small-sample factor",
    _QUANTITIES,
    "R's sandwich scales HC1 by n / (n − k), and HC2 and HC3 by nothing. It scales each cluster dimension by its own "
    'G / (G − 1), and for HC1 also by (n − 1) / (n − k). In pyfixest, pass ssc=ssc(G_df="conventional") for multiway '
    "clusters, ssc(k_adj=False) for HC2 and HC3, and ssc(k_adj=False, G_adj=False) for CRV3.",
)
def _uses_other_small_sample_factor(comparison: Comparison) -> bool:
    if comparison.case.covariance is None:
        return False
    row_count = np.count_nonzero(compute_sqrt_weights(comparison))
    df = np.float64(row_count - len(find_kept_columns(comparison.expected)))
    factors = np.array([row_count / df, (row_count - 1) / df, row_count / np.float64(row_count - 1)])
    candidates = product([1, *factors, *1 / factors], _generate_cluster_scalings(comparison))
    return any(_reproduces_covariance(comparison, factor * vcov) for factor, vcov in candidates)


@RULES.register(
    "the covariance is the weighted cluster jackknife",
    _QUANTITIES,
    "If the weights vary within a cluster, R's vcovCL of type HC3 is not the jackknife. Use CRV1 and type HC1, or fit "
    "both sides without weights to the rows multiplied by the square roots of their weights.",
)
def _uses_weighted_jackknife(comparison: Comparison) -> bool:
    covariance, arrays = comparison.case.covariance, comparison.model_arrays
    if not isinstance(covariance, ClusterCovariance) or covariance.hc_type != HCType.HC3 or arrays.weights is None:
        return False
    vcov = _compute_jackknife_vcov(comparison)
    kept_columns = find_kept_columns(comparison.expected)
    if is_close(comparison.expected["std_error"][kept_columns] / np.sqrt(vcov.diagonal()), np.ones(len(vcov))):
        return False
    row_count, cluster_df = len(arrays.positive_weights), reference_distributions.count_cluster_df(comparison) or 1
    factors = product((1, np.divide(row_count - 1, row_count - len(vcov))), (1, (cluster_df + 1) / cluster_df))
    return any(_reproduces_covariance(comparison, vcov * first * second) for first, second in factors)


def _compute_jackknife_vcov(comparison: Comparison) -> FloatArray:
    """Return the sum of the outer products of the changes in the coefficients when each cluster is left out."""
    arrays, kept_columns = comparison.model_arrays, find_kept_columns(comparison.expected)
    sqrt_weights = np.sqrt(arrays.positive_weights)[:, None]
    X = map_rows(
        lambda block, scales: block[:, kept_columns] * scales, arrays.select_positive_rows(arrays.X), sqrt_weights
    )
    targets = arrays.targets[arrays.positive_weight_rows, 0] * sqrt_weights[:, 0]
    residuals = targets - multiply_rows(X, comparison.expected["coef"][kept_columns])
    r_inverse = np.linalg.inv(compute_r_factor(X))
    vcov = np.zeros(r_inverse.shape)
    for sign, codes in _list_cluster_terms(comparison):
        for rows in np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1]):
            basis = X[rows] @ r_inverse
            change = r_inverse @ np.linalg.solve(np.eye(len(vcov)) - basis.T @ basis, basis.T @ residuals[rows])
            vcov += sign * np.outer(change, change)
    return vcov


@RULES.register(
    "the scores are not prewhitened",
    _QUANTITIES,
    "R's NeweyWest prewhitens by default, and statsmodels and pyfixest never do: use "
    "NeweyWestCovariance(lag, prewhite=False), with the library's lag.",
)
def _omits_prewhitening(comparison: Comparison) -> bool:
    covariance = comparison.case.covariance
    if not isinstance(covariance, NeweyWestCovariance) or not covariance.prewhite:
        return False
    return _uses_any_lag(comparison, replace(covariance, prewhite=False))


@RULES.register(
    "the Newey-West covariance has another lag",
    _QUANTITIES,
    "Use the same lag on both sides. By default R selects it from the data, not from the number of rows.",
)
def _uses_other_lag(comparison: Comparison) -> bool:
    covariance = comparison.case.covariance
    return isinstance(covariance, NeweyWestCovariance) and _uses_any_lag(comparison, covariance)


@RULES.register(
    "the weights are left out of the scores",
    _QUANTITIES,
    "A row's score is its weight times its residual times its predictors, and the bread is the inverse of XᵀWX.",
)
def _omits_weights_from_scores(comparison: Comparison) -> bool:
    arrays, kept_columns = comparison.model_arrays, find_kept_columns(comparison.expected)
    if comparison.case.covariance is None or arrays.weights is None:
        return False
    rows = arrays.positive_weight_rows
    X, weights = (
        map_rows(lambda block: block[:, kept_columns], arrays.select_positive_rows(arrays.X)),
        arrays.weights[rows],
    )
    residuals = arrays.targets[rows, 0] - multiply_rows(X, comparison.expected["coef"][kept_columns])
    for bread_weights, score_weights in ((weights, 1), (weights, np.sqrt(weights)), (np.ones(len(X)), 1)):
        weighted_X = map_rows(np.multiply, X, np.sqrt(bread_weights)[:, None])
        r_inverse = np.linalg.inv(compute_r_factor(weighted_X))
        basis = multiply_rows(weighted_X, r_inverse)
        scaled_residuals = residuals * score_weights / np.sqrt(bread_weights)
        influence = multiply_rows(map_rows(np.multiply, basis, scaled_residuals[:, None]), r_inverse.T)
        if _reproduces_covariance(comparison, _sum_influence(comparison, influence, map_rows(np.vecdot, basis, basis))):
            return True
    return False


@RULES.register_per_quantity(NORMAL_INTERVAL_CAUSE, "confint", "R uses Student's t. In statsmodels, pass use_t=True.")
def _uses_normal_intervals(comparison: Comparison, name: str) -> bool:
    return reference_distributions.matches_normal_inference(comparison, name)


@RULES.register_per_quantity(
    CLUSTER_DF_CAUSE,
    "p_value confint hypothesis_p_value anova_p_value",
    "R's coeftest and linearHypothesis use n − rank, whatever the number G of clusters or periods.",
)
def _uses_cluster_df(comparison: Comparison, name: str) -> bool:
    return reference_distributions.matches_cluster_df_inference(comparison, name)


@RULES.register_per_quantity(
    CHI_SQUARED_CAUSE,
    "f_statistic hypothesis_statistic hypothesis_p_value",
    "R divides it by the number of restrictions, and uses the F distribution.",
)
def _uses_chi_squared_test(comparison: Comparison, name: str) -> bool:
    return reference_distributions.matches_chi_squared_test(comparison, name)


@RULES.register_per_quantity(
    "the sums of squares are of another type",
    " ".join(["anova_terms", *_ANOVA_COLUMNS]),
    "R's anova is sequential (type I), and car's Anova is of type II by default. Use the same type on both sides.",
)
def _uses_other_ss_type(comparison: Comparison, name: str) -> bool:
    statistics = [column for column in _ANOVA_COLUMNS[1:] if not np.isnan(comparison.actual.get(column, np.nan)).all()]
    for table in _generate_other_tables(comparison):
        terms = comparison.actual.get("anova_terms") or table["anova_terms"]
        if sorted(terms) != sorted(table["anova_terms"]):
            continue
        order = [table["anova_terms"].index(term) for term in terms]
        is_match = {
            column: column in table and is_close(comparison.actual[column], table[column][order])
            for column in _ANOVA_COLUMNS
            if column in comparison.actual
        }
        # With balanced data, the types coincide, and only the order of the terms can differ.
        is_distinct = bool(statistics) and not _has_expected_rows(comparison, table, statistics[0])
        if is_distinct and is_match[statistics[0]] and is_match.get(name, True):
            return True
    return False


def _generate_other_tables(comparison: Comparison) -> Iterator[QuantityValues]:
    for ss_type in (None, 2, 3):
        if ss_type != comparison.case.ss_type:
            case = replace(comparison.case, ss_type=ss_type)
            yield compute_qr_result(replace(comparison.model_arrays, case=case), _ANOVA_COLUMNS).values


def _has_expected_rows(comparison: Comparison, table: QuantityValues, name: str) -> bool:
    return name in table and is_close(comparison.expected[name], table[name], digits=6)


def _reproduces_covariance(comparison: Comparison, vcov: FloatArray) -> bool:
    """Return whether `vcov`, over the kept columns, gives the subject's standard errors and not the reference's."""
    kept_columns = find_kept_columns(comparison.expected)
    actual, expected = (
        (values["std_error"] if "std_error" in values else np.sqrt(np.diagonal(values["vcov"])))[kept_columns]
        for values in (comparison.actual, comparison.expected)
    )
    std_errors = np.sqrt(vcov.diagonal())
    ones = np.ones(len(kept_columns))
    return is_close(actual / std_errors, ones) and not is_close(expected / std_errors, ones, digits=6)


def _compute_vcov(comparison: Comparison, covariance: CovarianceLike) -> FloatArray:
    return compute_alternative(comparison.model_arrays, find_kept_columns(comparison.expected), covariance)


def _uses_any_estimator(comparison: Comparison, estimators: Iterable[Covariance | None]) -> bool:
    for covariance in estimators:
        with suppress(ParityError):  # The estimator is undefined for these rows.
            if _reproduces_covariance(comparison, _compute_vcov(comparison, covariance)):
                return True
    return False


def _uses_any_lag(comparison: Comparison, covariance: NeweyWestCovariance) -> bool:
    row_count = len(comparison.model_arrays.X)
    lags = {*range(_MAX_SEARCHED_LAG + 1), int(4 * (row_count / 100) ** (2 / 9)), int(row_count**0.25)}
    if covariance.lag:  # A bandwidth is the lag plus 1.
        lags |= {covariance.lag - 1, covariance.lag + 1}
    candidate_lags = [covariance.lag, None, *sorted(lag for lag in lags if lag < row_count - 1)]
    return _uses_any_estimator(comparison, (replace(covariance, lag=lag) for lag in dict.fromkeys(candidate_lags)))


def _list_cluster_terms(comparison: Comparison) -> list[tuple[int, IndexArray]]:
    """Return the sign and the cluster codes of each term of the inclusion-exclusion sum over the dimensions."""
    codes = comparison.model_arrays.cluster_codes
    if codes is None:
        return []
    dimensions = range(codes.shape[1])
    return [
        ((-1) ** size, np.unique(codes[:, subset], axis=0, return_inverse=True)[1].ravel())
        for size in dimensions
        for subset in combinations(dimensions, size + 1)
    ]


def _generate_cluster_scalings(comparison: Comparison) -> Iterator[FloatArray]:
    """Yield the case's covariance, and then its variants with other factors G / (G − 1)."""
    covariance = comparison.case.covariance
    vcov = _compute_vcov(comparison, covariance)
    yield vcov
    if not isinstance(covariance, ClusterCovariance):
        return
    counts = np.array([codes.max() + 1 for _, codes in _list_cluster_terms(comparison)])
    factors = counts / (counts - 1)
    for factor in factors[: len(covariance.groups)]:
        yield from (vcov * factor, vcov / factor)
    if len(covariance.groups) > 1:
        unscaled = np.tensordot(1 / factors, _compute_cluster_terms(comparison, covariance), axes=1)
        yield from (unscaled * factor for factor in (1, *factors[: len(covariance.groups)]))


def _compute_cluster_terms(comparison: Comparison, covariance: ClusterCovariance) -> list[FloatArray]:
    """Return the signed terms of the inclusion-exclusion sum, in the order of `_list_cluster_terms`."""
    terms: dict[frozenset[int], FloatArray] = {}
    dimensions = range(len(covariance.groups))
    for subset in (subset for size in dimensions for subset in combinations(dimensions, size + 1)):
        groups = (covariance.groups[dimension] for dimension in subset)
        vcov = _compute_vcov(comparison, ClusterCovariance(*groups, hc_type=covariance.hc_type))
        terms[frozenset(subset)] = vcov - sum(term for other, term in terms.items() if other < set(subset))
    return list(terms.values())


def _sum_influence(comparison: Comparison, influence: FloatArray, leverage: FloatArray) -> FloatArray:
    """Return the case's estimator for the given effect of each row on the coefficients.

    LookupError is raised for prewhitening, a selected lag, HC4, and clustered HC2 and HC3.
    """
    row_count, rank = influence.shape
    match comparison.case.covariance:
        case HCType() as hc_type:
            corrections = {"HC0": 1, "HC1": row_count / (row_count - rank), "HC2": 1 / (1 - leverage)}
            corrections["HC3"] = corrections["HC2"] ** 2
            factors = np.broadcast_to(corrections[hc_type], row_count)[:, None]
            return multiply_transposed(map_rows(np.multiply, influence, factors), influence)
        case ClusterCovariance(hc_type=cluster_type):
            vcov = np.zeros((rank, rank))
            for sign, codes in _list_cluster_terms(comparison):
                sums = map_columns(partial(sum_clusters, codes), influence)
                vcov += sign * len(sums) / (len(sums) - 1) * multiply_transposed(sums, sums)
            return np.asarray(vcov * {"HC0": 1, "HC1": (row_count - 1) / (row_count - rank)}[cluster_type])
        case NeweyWestCovariance(lag=int(lag), prewhite=False, adjust=adjust):
            vcov = multiply_transposed(influence, influence)
            for shift in range(1, min(lag, row_count - 1) + 1):
                products = multiply_transposed(influence[shift:], influence[:-shift])
                vcov += (1 - shift / (lag + 1)) * (products + products.T)
            return np.asarray(vcov * (row_count / (row_count - rank) if adjust else 1))
    raise LookupError("covariance")
