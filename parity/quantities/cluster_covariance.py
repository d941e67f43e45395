"""Heteroskedasticity-consistent and clustered covariances, in the scale of `Scores`.

The estimators are those of MacKinnon and White (1985), Cribari-Neto (2004), Bell and McCaffrey (2002), and Cameron,
Gelbach and Miller (2011), with the small-sample factors of sandwich.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from parity.core.blocks import iterate_blocks, map_columns, map_rows, multiply_transposed
from parity.core.covariance import HCType
from parity.data.arrays import FloatArray, IndexArray
from parity.quantities.interval import Interval, map_interval_rows
from parity.quantities.scores import Scores, UndefinedCovarianceError, compute_norms

_RESIDUAL_POWERS = {HCType.HC2: -0.5, HCType.HC3: -1.0}  # of one minus the leverage
_MAX_HC4_EXPONENT = 4


def compute_hc_covariance(scores: Scores, hc_type: HCType) -> Interval:
    """Return the covariance for independent rows."""
    row_count, rank = scores.influence.shape
    if hc_type in (HCType.HC0, HCType.HC1):
        covariance = _sum_cross_products(scores, None, scores.residuals, scores.residual_error)
        return covariance if hc_type == HCType.HC0 else covariance * np.divide(row_count, row_count - rank)

    def compute_factors(leverage: FloatArray) -> FloatArray:
        power = _RESIDUAL_POWERS.get(hc_type) or -np.minimum(_MAX_HC4_EXPONENT, leverage * row_count / rank) / 2
        return np.asarray(np.maximum(1 - leverage, 0) ** power)

    scores.require_leverage_below_one(scores.leverage)
    (factors,) = map_interval_rows(lambda values: [values.apply_monotone(compute_factors, minimum=0)], scores.leverage)
    max_factor = (factors.midpoint + factors.radius).max()
    error = max_factor * scores.residual_error + compute_norms(factors.radius * scores.residuals)
    return _sum_cross_products(scores, None, scores.residuals * factors.midpoint, error)


def compute_cluster_covariance(scores: Scores, cluster_codes: IndexArray, hc_type: HCType) -> Interval:
    """Return the covariance for the clusters in each column of `cluster_codes`, by inclusion and exclusion."""
    if (cluster_codes < 0).any() or not cluster_codes.any(axis=0).all():  # a missing label, or a single cluster
        raise UndefinedCovarianceError
    dimension_count = cluster_codes.shape[1]
    total = Interval(np.zeros(scores.correlations.shape))
    for size in range(1, dimension_count + 1):
        for first, *others in combinations(cluster_codes.T, size):
            codes = first
            for other in others:
                codes = np.unique_inverse(codes * len(codes) + other).inverse_indices
            total += _compute_one_way_covariance(scores, codes, hc_type) * (1 if size % 2 else -1)
    return total


def _compute_one_way_covariance(scores: Scores, codes: IndexArray, hc_type: HCType) -> Interval:
    if hc_type in _RESIDUAL_POWERS:
        return _sum_cross_products(scores, codes, *_adjust_residuals(scores, codes, _RESIDUAL_POWERS[hc_type]))
    row_count, rank = scores.influence.shape
    cluster_count = codes.max() + 1
    factor = cluster_count / (cluster_count - 1)
    if hc_type == HCType.HC1:
        factor *= np.divide(row_count - 1, row_count - rank)
    return _sum_cross_products(scores, codes, scores.residuals, scores.residual_error) * factor


def sum_clusters(codes: IndexArray | None, matrix: FloatArray) -> FloatArray:
    """Return the sum of the rows of each cluster. Without `codes`, each row is a cluster."""
    return matrix if codes is None else np.column_stack([np.bincount(codes, column) for column in matrix.T])


def _sum_cross_products(scores: Scores, codes: IndexArray | None, residuals: FloatArray, error: float) -> Interval:
    """Sum the outer products of the clusters' scores. `error` bounds the norm of the error of `residuals`."""
    column = residuals[:, None]

    def sum_scores(matrix: FloatArray) -> FloatArray:
        return sum_clusters(codes, matrix * column)

    sums = map_columns(sum_scores, scores.influence)
    if not scores.rounding_error:
        return Interval(multiply_transposed(sums, sums))
    max_influence = np.sqrt(map_columns(lambda columns: sum_clusters(codes, columns**2).max(axis=0), scores.influence))
    sum_errors = scores.bound_sum_errors(max_influence, np.sqrt(sum_clusters(codes, column**2).max()), error)
    design_sum_norms = map_columns(lambda columns: compute_norms(sum_scores(columns)), scores.scaled_design)
    return scores.compute_gram(sums, sum_errors, design_sum_norms)


def _group_clusters(sizes: IndexArray, column_count: int) -> Iterator[tuple[int, IndexArray]]:
    """Yield a size and a block of the clusters that have it, which are decomposed together."""
    for size in np.unique(sizes).tolist():
        clusters = np.flatnonzero(sizes == size)
        for block in iterate_blocks(len(clusters), size * column_count):
            yield size, clusters[block]


def _adjust_residuals(scores: Scores, codes: IndexArray, power: float) -> tuple[FloatArray, float]:
    """Return each cluster's residuals times (I − H)^`power`, and a bound on the norm of their error.

    H is the cluster's block of the hat matrix, and is never formed: the singular vectors of the cluster's rows of Q are
    its eigenvectors. With weights, sandwich applies W⁻¹(I − H)^`power`·W, where H is that of the weighted columns.
    """
    sizes = np.bincount(codes)
    sorted_rows, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    adjusted = scores.residuals.copy()
    max_leverage, weight_ratios = np.empty(len(sizes)), np.empty(len(sizes))
    for size, clusters in _group_clusters(sizes, scores.influence.shape[1]):
        rows = sorted_rows[starts[clusters, None] + np.arange(size)]
        vectors, singular_values, _ = np.linalg.svd(scores.q_factor[rows], full_matrices=False)
        weights = scores.weights[rows] / scores.weights[rows].max(axis=1, keepdims=True)
        components = np.einsum("gik,gi->gk", vectors, weights * scores.residuals[rows])
        increments = np.maximum(1 - singular_values**2, 0) ** power - 1
        adjusted[rows] += np.einsum("gik,gk->gi", vectors, increments * components) / weights
        max_leverage[clusters], weight_ratios[clusters] = singular_values[:, 0] ** 2, 1 / weights.min(axis=1)

    basis_error = scores.influence_error + scores.rounding_error
    row_magnitudes = map_rows(lambda rows: abs(rows).sum(axis=1) ** 2, scores.scaled_design)
    product_errors = scores.rounding_error * np.bincount(codes, row_magnitudes)
    leverage = Interval(max_leverage, basis_error * (2 * np.sqrt(max_leverage) + basis_error) + product_errors)
    scores.require_leverage_below_one(leverage, codes)
    factors = leverage.apply_monotone(lambda value: np.maximum(1 - value, 0) ** power, minimum=0)
    max_factor = (1 + weight_ratios * (factors.midpoint + factors.radius - 1)).max()
    factor_errors = weight_ratios * (factors.radius + scores.rounding_error * factors.midpoint)
    residual_norms = np.sqrt(np.bincount(codes, scores.residuals**2))
    return adjusted, max_factor * scores.residual_error + float(compute_norms(factor_errors * residual_norms))
