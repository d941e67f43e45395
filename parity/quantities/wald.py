"""The quadratic form of linear restrictions, which hypothesis tests and type II and III tables share.

docs/inference-quantities.md derives the bounds. Coefficients are scaled by their unscaled standard errors, so that
the units of the columns do not matter.
"""

from dataclasses import dataclass

import numpy as np

from parity.core.blocks import compute_r_factor
from parity.data.arrays import FloatArray
from parity.quantities.covariance import (
    bound_covariance_rank,
    compute_covariance,
    compute_quadratic_form,
    is_exactly_nan,
)
from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel, cache_per_model


@dataclass(frozen=True)
class Restrictions:
    """The equations `matrix @ coefficients = rhs`. The test is conditional on the first `assumed_count` of them."""

    matrix: FloatArray
    rhs: FloatArray
    assumed_count: int = 0

    @property
    def tested_count(self) -> int:
        """The numerator degrees of freedom."""
        return len(self.rhs) - self.assumed_count


@dataclass(frozen=True)
class _WhitenedRestrictions:
    """Restrictions on the scaled coefficients, whose departures have been made uncorrelated with variance 1."""

    matrix: FloatArray
    assumed: FloatArray
    tested: FloatArray
    assumed_gradient: FloatArray  # half the derivative of ‖assumed‖² with respect to the scaled coefficients
    tested_gradient: FloatArray
    departure_errors: FloatArray  # the rounding error of each tested element
    tested_rows: slice
    product_error: float


@cache_per_model
def get_scaled_influence(model: ResponseModel) -> Interval:
    """Return a matrix whose cross-product is the correlation matrix of the coefficients."""
    return model.primitives.compute_scaled_influence()


@cache_per_model
def get_subspace_angle_bound(model: ResponseModel) -> float:
    """Return a bound on the rotation of the span of any of the model's columns: 3t in docs/tolerances.md."""
    return float(np.fmin(get_scaled_influence(model).radius.max(initial=0), np.inf))


def get_projection_error(model: ResponseModel) -> float:
    """Return a bound on the norm of the error of the weighted fitted values, and so of the weighted residuals."""
    return float(model.primitives.compute_effect_norm(0, model.rank).radius)


@cache_per_model
def _compute_correlation_factor(model: ResponseModel) -> FloatArray:
    return compute_r_factor(get_scaled_influence(model).midpoint)


def _whiten_restrictions(
    model: ResponseModel, restrictions: Restrictions, covariance: FloatArray | None
) -> _WhitenedRestrictions | None:
    """Whiten by the scaled `covariance`, or by the correlations if it is None. Return None if that is singular."""
    scales = model.unscaled_std_errors.midpoint
    matrix = restrictions.matrix * scales
    row_norms = np.hypot.reduce(matrix, axis=1)
    matrix, rhs = matrix / row_norms[:, None], restrictions.rhs / row_norms
    coefficients = model.coefficients.midpoint / scales
    try:
        if covariance is None:
            factor = np.linalg.qr(_compute_correlation_factor(model) @ matrix.T, "r").T
        else:
            factor = np.linalg.cholesky(matrix @ covariance @ matrix.T)
        inverse_factor = np.linalg.inv(factor)
    except np.linalg.LinAlgError:
        return None
    whitened_matrix = inverse_factor @ matrix
    departures = inverse_factor @ (matrix @ coefficients - rhs)
    magnitudes = abs(inverse_factor) @ (abs(matrix) @ abs(coefficients) + abs(rhs))
    # Forming L·V·Lᵀ perturbs it by the rounding error of |L|·|V|·|L|ᵀ: this matters for nearly parallel rows.
    std_errors = np.zeros(len(scales)) if covariance is None else np.sqrt(abs(covariance.diagonal()))
    row_sizes = abs(matrix) @ std_errors
    product_error = model.rounding_error * (abs(departures @ inverse_factor) @ row_sizes) ** 2
    if model.rounding_error * np.square(abs(inverse_factor) @ row_sizes).sum() > 0.5:  # the product may be singular
        product_error = np.inf
    assumed_rows, tested_rows = slice(restrictions.assumed_count), slice(restrictions.assumed_count, None)
    return _WhitenedRestrictions(
        matrix=whitened_matrix,
        assumed=departures[assumed_rows],
        tested=departures[tested_rows],
        assumed_gradient=departures[assumed_rows] @ whitened_matrix[assumed_rows],
        tested_gradient=departures[tested_rows] @ whitened_matrix[tested_rows],
        departure_errors=model.rounding_error * magnitudes[tested_rows],
        tested_rows=tested_rows,
        product_error=float(product_error),
    )


def _add_covariance_error(form: Interval, whitened: _WhitenedRestrictions, errors: FloatArray) -> Interval:
    """Allow for `errors` in the elements of the covariance matrix."""
    relative_errors = abs(whitened.matrix) @ errors @ abs(whitened.matrix).T
    relative_error = relative_errors.sum(axis=1).max()
    if not relative_error < 0.5:  # the perturbed matrix may be singular
        return form.add_radius(np.inf)
    # The form is the difference of two forms, and the error that they share cancels.
    gradient_sum = 2 * whitened.assumed_gradient + whitened.tested_gradient
    first_order = abs(whitened.tested_gradient) @ errors @ abs(gradient_sum)
    second_order = 2 * relative_error**2 * (whitened.assumed @ whitened.assumed + whitened.tested @ whitened.tested)
    return form.add_radius(first_order + second_order + whitened.product_error)


def compute_hypothesis_sum_sq(model: ResponseModel, restrictions: Restrictions) -> Interval:
    """Return the increase in the residual sum of squares that the tested restrictions cause."""
    whitened = _whiten_restrictions(model, restrictions, None)
    if whitened is None:
        return Interval(np.nan, np.inf)
    norm = np.hypot.reduce(whitened.tested, initial=0)
    total_norm = np.hypot.reduce(whitened.assumed, initial=float(norm))
    radius = 2 * get_projection_error(model) + get_subspace_angle_bound(model) * total_norm
    sum_sq = Interval(norm, radius + np.hypot.reduce(whitened.departure_errors)).square()
    # car inverts a block of the rounded covariance matrix, and others subtract two residual sums of squares.
    sum_sq = _add_covariance_error(sum_sq, whitened, np.full((model.rank, model.rank), model.rounding_error))
    return sum_sq.add_radius(model.rounding_error * model.residual_norm.midpoint**2)


@cache_per_model
def _compute_scaled_covariance(model: ResponseModel) -> Interval:
    scales = model.unscaled_std_errors.midpoint
    covariance = compute_covariance(model) / scales / scales[:, None]
    std_errors = np.sqrt(abs(covariance.midpoint.diagonal()))
    return Interval(covariance.midpoint, covariance.radius + model.rounding_error * np.outer(std_errors, std_errors))


def compute_wald_statistic(model: ResponseModel, restrictions: Restrictions) -> Interval:
    """Return the Wald statistic under the case's covariance estimator: F times its numerator degrees of freedom."""
    covariance = _compute_scaled_covariance(model)
    whitened = _whiten_restrictions(model, restrictions, covariance.midpoint)
    if whitened is None or np.isnan(whitened.tested).any():
        return _compute_indefinite_statistic(model, restrictions)
    coefficient_errors = model.coefficients.radius / model.unscaled_std_errors.midpoint
    errors = abs(whitened.matrix[whitened.tested_rows]) @ coefficient_errors + whitened.departure_errors
    statistic = Interval(np.hypot.reduce(whitened.tested, initial=0), np.hypot.reduce(errors)).square()
    return _add_covariance_error(statistic, whitened, covariance.radius)


def _compute_indefinite_statistic(model: ResponseModel, restrictions: Restrictions) -> Interval:
    """Return the statistic for a covariance matrix that is not positive definite, as multi-way clusters can give."""
    covariance, coefficients = compute_covariance(model), model.coefficients

    def compute_form(row_count: int) -> Interval:
        matrix, rhs = restrictions.matrix[:row_count], restrictions.rhs[:row_count]
        return compute_quadratic_form(
            Interval(matrix @ coefficients.midpoint - rhs, abs(matrix) @ coefficients.radius),
            Interval(matrix @ covariance.midpoint @ matrix.T, abs(matrix) @ covariance.radius @ abs(matrix).T),
        )

    form = compute_form(len(restrictions.rhs))
    return form - compute_form(restrictions.assumed_count) if restrictions.assumed_count else form


def is_wald_test_defined(model: ResponseModel, restriction_count: int) -> bool:
    """Return whether the case's covariance exists, and can have a rank of `restriction_count`."""
    if model.arrays.case.covariance is None:
        return True
    return restriction_count <= bound_covariance_rank(model) and not is_exactly_nan(compute_covariance(model)).any()


def compute_wald_test(model: ResponseModel, restrictions: Restrictions) -> tuple[Interval, Interval]:
    """Return F and its p-value, under the case's covariance estimator or else the classical one."""
    if model.arrays.case.covariance is None:
        sum_sq_ratio = compute_hypothesis_sum_sq(model, restrictions) / model.residual_norm.square()
    else:
        sum_sq_ratio = compute_wald_statistic(model, restrictions) / model.df_residual
    if np.isnan(sum_sq_ratio.midpoint):
        return sum_sq_ratio, sum_sq_ratio
    return model.compute_f_test(sum_sq_ratio, np.array(restrictions.tested_count), model.df_residual)
