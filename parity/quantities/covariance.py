"""The covariance of the coefficients under a case's estimator, and what follows from it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from parity.core.blocks import compute_q_factor, map_columns, map_rows, multiply_rows, multiply_transposed
from parity.core.covariance import (
    ClusterCovariance,
    Covariance,
    CovarianceLike,
    HCType,
    NeweyWestCovariance,
    parse_covariance,
)
from parity.data.arrays import FloatArray
from parity.design.model_arrays import ModelArrays, suppress_numeric_warnings
from parity.quantities.cluster_covariance import compute_cluster_covariance, compute_hc_covariance
from parity.quantities.interval import Interval, Point, map_interval_rows
from parity.quantities.model import ResponseModel, cache_per_model
from parity.quantities.newey_west import compute_newey_west_covariance
from parity.quantities.scores import Scores, UndefinedCovarianceError, compute_norms


@cache_per_model
def compute_covariance(model: ResponseModel) -> Interval:
    """Return the covariance of the kept coefficients, which is the classical one if the case has no estimator.

    Where the estimator is undefined, every entry is NaN with radius zero.
    """
    if model.arrays.case.covariance is None:
        std_errors = compute_std_errors(model)
        correlations = model.primitives.compute_correlations()
        return map_interval_rows(lambda rows, scales: [rows * scales[:, None] * std_errors], correlations, std_errors)[
            0
        ]
    scaled, scales = _compute_scaled_covariance(model), _compute_scales(model)
    return (scaled * scales[:, None] * scales).set_nan(is_exactly_nan(scaled))


@cache_per_model
def compute_std_errors(model: ResponseModel) -> Interval:
    """Return the standard errors of the kept coefficients. That of a negative variance is exactly NaN."""
    if model.arrays.case.covariance is None:
        return model.unscaled_std_errors * model.sigma
    variances = _compute_scaled_covariance(model)[np.diag_indices(model.rank)]
    std_errors = variances.apply_monotone(np.sqrt) * _compute_scales(model)  # unbounded if the variance may be negative
    return std_errors.set_nan(is_exactly_nan(variances) | (variances.midpoint < -variances.radius))


def compute_wald_f(model: ResponseModel, tested_columns: slice) -> Interval:
    """Return the F statistic of the hypothesis that a range of the kept coefficients is zero."""
    estimates = (model.coefficients / _compute_scales(model).midpoint)[tested_columns]
    covariance = _compute_scaled_covariance(model)[tested_columns, tested_columns]
    restriction_count = len(estimates.midpoint)
    if is_exactly_nan(covariance).any() or restriction_count > bound_covariance_rank(model):
        return Interval(np.nan, 0.0)
    statistic = compute_quadratic_form(estimates, covariance) / restriction_count
    is_negative = statistic.midpoint < -statistic.radius  # multi-way clusters can give an indefinite covariance
    return Interval(np.nan, 0.0) if is_negative else statistic


def bound_covariance_rank(model: ResponseModel) -> int:
    """Return an upper bound on the rank of the covariance. A test of more restrictions is undefined."""
    covariance, codes = model.arrays.case.covariance, model.arrays.cluster_codes
    if not isinstance(covariance, ClusterCovariance) or codes is None or codes.shape[1] > 1:
        return model.rank
    has_zero_sum = covariance.hc_type in (HCType.HC0, HCType.HC1)  # unadjusted scores sum to zero
    return min(model.rank, int(codes.max()) + 1 - has_zero_sum)


def compute_quadratic_form(estimates: Interval, covariance: Interval) -> Interval:
    """Return bᵀV⁻¹b, which is unbounded if V may be singular."""
    scales = np.sqrt(abs(covariance.midpoint.diagonal()))
    estimates, covariance = estimates / scales, covariance / scales / scales[:, None]
    try:
        inverse = np.linalg.inv(covariance.midpoint)
    except np.linalg.LinAlgError:
        return Interval(np.nan, np.inf)
    solution = np.linalg.solve(covariance.midpoint, estimates.midpoint)
    perturbation = estimates.radius + covariance.radius @ abs(solution)
    radius = abs(solution) @ (estimates.radius + perturbation) + 2 * perturbation @ abs(inverse) @ perturbation
    is_regular = (abs(inverse) @ covariance.radius).sum(axis=1).max() < 0.5
    return Interval(estimates.midpoint @ solution, radius if is_regular else np.inf)


def is_exactly_nan(values: Interval) -> NDArray[np.bool_]:
    """Return where `values` is undefined, as opposed to unknown."""
    return np.asarray(np.isnan(values.midpoint) & (values.radius == 0))


def compute_alternative(arrays: ModelArrays, kept_columns: Sequence[int], covariance: CovarianceLike) -> FloatArray:
    """Compute the covariance of the first response's coefficients under any estimator, by QR in double precision.

    Parameters
    ----------
    arrays : ModelArrays
        The model. The covariance of its case is ignored.
    kept_columns : sequence of int
        The indices of the columns that are not aliased.
    covariance : str, ClusterCovariance, NeweyWestCovariance or None
        The estimator. None is the classical one.

    Returns
    -------
    ndarray
        A square matrix over `kept_columns`, which is NaN where the estimator is undefined.
    """
    estimator, kept = parse_covariance(covariance), list(kept_columns)
    if not kept:
        return np.empty((0, 0))
    with suppress_numeric_warnings():
        weighted, columns = arrays.build_weighted_matrix(slice(0, 1)), [*kept, -1]
        maxima = np.maximum(map_columns(lambda block: abs(block).max(axis=0), weighted)[columns], np.finfo(float).tiny)
        matrix = map_rows(lambda rows: rows[:, columns] / maxima, weighted)
        q_factor = compute_q_factor(matrix[:, :-1])
        coordinates = multiply_transposed(q_factor, matrix)
        residuals = matrix[:, -1] - multiply_rows(q_factor, coordinates[:, -1])
        r_inverse = np.linalg.inv(np.triu(coordinates[:, :-1]))
        norms, residual_norm = compute_norms(r_inverse, axis=1), compute_norms(residuals) or 1
        directions = r_inverse / norms[:, None]
        leverage = Point(map_rows(lambda rows: np.minimum(compute_norms(rows, axis=1) ** 2, 1), q_factor))
        correlations, std_errors = directions @ directions.T, norms / maxima[:-1]
        influence = multiply_rows(q_factor, directions.T)
        scores = Scores(arrays, kept, influence, residuals / residual_norm, leverage, std_errors, correlations)
        if estimator is None:
            scaled = correlations * (scores.residuals @ scores.residuals) / (len(matrix) - len(kept) or np.nan)
        else:
            scaled = _apply_estimator(scores, estimator).midpoint
        scales = std_errors * residual_norm * maxima[-1]
        return np.asarray(scaled * scales[:, None] * scales)


def _compute_scales(model: ResponseModel) -> Interval:
    """Return the unit of each coefficient in `Scores`."""
    return model.unscaled_std_errors * float(model.residual_norm.midpoint)


@cache_per_model
def _compute_scaled_covariance(model: ResponseModel) -> Interval:
    estimator = parse_covariance(model.arrays.case.covariance)
    assert estimator is not None
    return _apply_estimator(Scores.from_model(model), estimator) if model.rank else Interval(np.empty((0, 0)))


def _apply_estimator(scores: Scores, estimator: Covariance) -> Interval:
    undefined = Interval(np.full(scores.correlations.shape, np.nan))
    try:
        if isinstance(estimator, NeweyWestCovariance):
            covariance = compute_newey_west_covariance(scores, estimator)
        elif isinstance(estimator, ClusterCovariance):
            codes = scores.arrays.encode_clusters(estimator.groups)
            covariance = compute_cluster_covariance(scores, codes, HCType(estimator.hc_type))
        else:
            covariance = compute_hc_covariance(scores, estimator)
    except UndefinedCovarianceError:
        return undefined
    except np.linalg.LinAlgError:  # singular after rounding, which proves nothing about the exact problem
        return undefined.add_radius(np.inf)
    return covariance.add_radius(np.where(np.isfinite(covariance.midpoint), 0, np.inf))
