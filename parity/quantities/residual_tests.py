"""The Breusch-Pagan, Breusch-Godfrey and RESET tests.

Each projects a function of the residuals on auxiliary columns. docs/inference-quantities.md derives the bounds.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from parity.core.blocks import compute_q_factor, compute_r_factor, map_columns, map_rows, multiply_transposed
from parity.core.options import DEFAULT_TOL
from parity.data.arrays import FloatArray
from parity.quantities.definition import Quantity, QuantityGroup, Stage
from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel, cache_per_model, compute_tail_probability
from parity.quantities.refusals import REFUSED_SCALAR, catch_r_error, format_r_scalar
from parity.quantities.wald import get_projection_error, get_subspace_angle_bound

_RESET_POWERS = (2, 3)

# lmtest ignores an offset, and counts aliased columns and rows of zero weight. This fit has none of the three.
_R_REDUCED_FIT = (
    "local({ "
    "rows <- if (is.null(fit$weights)) TRUE else fit$weights > 0; "
    "y <- (as.double(fit$model[[1]]) - if (is.null(fit$offset)) 0 else c(fit$offset))[rows]; "
    "X <- if (fit$rank) model.matrix(fit)[rows, !is.na(coef(fit)), drop = FALSE]; "
    "lm(if (fit$rank) y ~ 0 + X else y ~ 0, weights = fit$weights[rows], tol = 0) })"
)
# bgtest() and resettest() ignore weights, and no correction is standard.
_R_IF_EQUAL_WEIGHTS = "if (length(setdiff(fit$weights, 0)) < 2)"


@dataclass(frozen=True)
class _TestResult:
    statistic: Interval
    df: Interval
    p_value: Interval


_REFUSED = _TestResult(REFUSED_SCALAR, REFUSED_SCALAR, REFUSED_SCALAR)
# lmtest computes a degenerate test from rounding errors, so neither a number nor a refusal is wrong.
_UNBOUNDED_SCALAR = REFUSED_SCALAR.add_radius(np.inf)
_DEGENERATE = _TestResult(_UNBOUNDED_SCALAR, _UNBOUNDED_SCALAR, _UNBOUNDED_SCALAR)


def _compute_norm(vector: FloatArray) -> float:
    return np.float64(np.hypot.reduce(vector, initial=0))


def _has_unequal_weights(model: ResponseModel) -> bool:
    return bool((model.weights != model.weights[:1]).any())


def _has_residual_variation(model: ResponseModel, min_df_residual: int) -> bool:
    norm = model.residual_norm
    return bool(model.df_residual >= min_df_residual and norm.midpoint > norm.radius)


@cache_per_model
def _compute_basis(model: ResponseModel) -> FloatArray:
    """Return an orthonormal basis of the weighted columns."""
    design, kept = model.arrays.select_positive_rows(model.arrays.X), model.primitives.kept
    maxima = map_columns(lambda columns: abs(columns).max(axis=0), design)[kept]
    return compute_q_factor(
        map_rows(lambda rows, weights: rows[:, kept] / maxima * np.sqrt(weights)[:, None], design, model.weights)
    )


def _compute_unit_residuals(model: ResponseModel) -> tuple[FloatArray, float]:
    """Return the weighted residuals scaled to norm 1, and a bound on the norm of their error."""
    residuals = model.residuals.midpoint[model.arrays.positive_weight_rows] * np.sqrt(model.weights)
    norm = model.residual_norm
    return residuals / norm.midpoint, (get_projection_error(model) or float(norm.radius)) / norm.midpoint


def _project_residuals(
    model: ResponseModel, added_columns: FloatArray, column_errors: FloatArray
) -> tuple[Interval, Interval] | None:
    """Return the norms of the parts of the unit residuals that `added_columns` explain and do not explain.

    `column_errors` bounds the norm of each column's error. The result is None if a column is aliased.
    """
    residuals, residual_error = _compute_unit_residuals(model)
    norms = np.hypot.reduce(added_columns, axis=0)
    matrix = map_rows(lambda *blocks: np.column_stack(blocks), _compute_basis(model), added_columns / norms, residuals)
    r_factor = compute_r_factor(matrix)[model.rank :, model.rank :]
    if not (abs(r_factor.diagonal()[:-1]) >= DEFAULT_TOL).all():
        return None
    relative_errors = column_errors / norms + get_subspace_angle_bound(model) + model.rounding_error
    angle_bound = relative_errors @ np.hypot.reduce(np.linalg.inv(r_factor[:-1, :-1]), axis=1, initial=0)
    radius = residual_error + angle_bound if angle_bound < 0.5 else np.inf
    explained, unexplained = _compute_norm(r_factor[:-1, -1]), abs(r_factor[-1, -1])
    return Interval(explained, radius), Interval(unexplained, radius)


def _make_result(statistic: Interval, df: int, p_value: Interval) -> _TestResult:
    return _TestResult(statistic, Interval(float(df), 0.0 if statistic.radius < np.inf else np.inf), p_value)


def _make_chi_squared_result(model: ResponseModel, norm_ratio: Interval, df: int) -> _TestResult:
    """Return the test whose statistic is n·R², where R is `norm_ratio`."""
    statistic = norm_ratio.square().add_radius(model.rounding_error) * model.row_count
    compute_tail = model.primitives.distributions.compute_chi_squared_p_value
    return _make_result(statistic, df, compute_tail_probability(statistic, lambda value: compute_tail(value, df)))


def _compute_breusch_pagan(model: ResponseModel) -> _TestResult:
    if model.rank < 2:
        return _REFUSED
    if not _has_residual_variation(model, 2):
        return _DEGENERATE
    unit_residuals, residual_error = _compute_unit_residuals(model)
    root_weights = np.sqrt(model.weights)
    residuals = unit_residuals / root_weights
    # As in lmtest, the squares are unweighted, and the variance that is subtracted from them is weighted.
    deviations = residuals**2 - 1 / model.row_count

    def bound_error(row_scales: FloatArray) -> float:
        slopes = (2 * abs(residuals) + residual_error / root_weights) * row_scales / root_weights
        variance_error = (2 + residual_error) * _compute_norm(row_scales) / model.row_count
        return float(residual_error * (slopes.max() + variance_error))

    weighted_deviations = deviations * root_weights
    projection_error = bound_error(root_weights) + get_subspace_angle_bound(model) * _compute_norm(weighted_deviations)
    explained = Interval(
        _compute_norm(multiply_transposed(_compute_basis(model), weighted_deviations)), projection_error
    )
    total = Interval(_compute_norm(deviations), bound_error(np.ones(model.row_count)))
    if not total.midpoint > total.radius + DEFAULT_TOL * _compute_norm(residuals**2):
        return _DEGENERATE
    return _make_chi_squared_result(model, explained / total, model.rank - 1)


def _compute_breusch_godfrey(model: ResponseModel) -> _TestResult:
    if _has_unequal_weights(model):
        return _REFUSED
    if not _has_residual_variation(model, 2):
        return _DEGENERATE
    residuals, residual_error = _compute_unit_residuals(model)
    lagged_residuals = np.append(0, residuals[:-1])
    norms = _project_residuals(model, lagged_residuals[:, None], np.array([residual_error]))
    if norms is None:
        return _DEGENERATE
    return _make_chi_squared_result(model, norms[0] / Interval(1.0, residual_error), 1)


def _compute_reset(model: ResponseModel) -> _TestResult:
    if _has_unequal_weights(model):
        return _REFUSED
    df = len(_RESET_POWERS)
    if not _has_residual_variation(model, df + 1):
        return _DEGENERATE
    rows = model.arrays.positive_weight_rows
    fitted = model.arrays.targets[rows, model.response_index] - model.residuals.midpoint[rows]
    fitted_error = get_projection_error(model) / math.sqrt(model.weights[0])
    centred = fitted - fitted.mean() if model.arrays.intercept else fitted  # same span, better conditioning
    scale = abs(centred).max()
    powers = np.array(_RESET_POWERS)
    # lmtest solves with the uncentred powers, so its backward error is relative to their norms.
    backward_errors = model.rounding_error * np.hypot.reduce((fitted / scale)[:, None] ** powers, axis=0)
    column_errors = powers * fitted_error / scale + backward_errors
    norms = _project_residuals(model, (centred / scale)[:, None] ** powers, column_errors)
    if norms is None:
        return _DEGENERATE
    sum_sq_ratio = model.compute_sum_sq_ratio(*norms)
    f_value, p_value = model.compute_f_test(sum_sq_ratio, np.array(df), model.df_residual - df)
    return _make_result(f_value, df, p_value)


def _define_group(name: str, r_function: str, compute_test: Callable[[ResponseModel], _TestResult]) -> QuantityGroup:
    get_result, r_test = cache_per_model(compute_test), catch_r_error(f"{r_function}({_R_REDUCED_FIT})")

    def define_quantity(field: str, r_field: str, dependency: str) -> Quantity:
        return Quantity(
            f"{name}_{field}",
            Stage.INFERENCE,
            format_r_scalar(f"{r_test}${r_field}"),
            lambda model: getattr(get_result(model), field),
            dependencies=(dependency,),
        )

    return QuantityGroup(
        (
            define_quantity("statistic", "statistic", "residuals"),
            define_quantity("df", "parameter", "rank"),  # real, so that a degenerate test can leave it unbounded
            define_quantity("p_value", "p.value", f"{name}_statistic"),
        ),
        diagnostic=name,
        r_shared=(r_test,),
        r_packages=("lmtest",),
        r_may_fail=False,
    )


GROUPS = (
    _define_group("breusch_pagan", "lmtest::bptest", _compute_breusch_pagan),
    _define_group("breusch_godfrey", f"{_R_IF_EQUAL_WEIGHTS} lmtest::bgtest", _compute_breusch_godfrey),
    _define_group("reset", f"{_R_IF_EQUAL_WEIGHTS} lmtest::resettest", _compute_reset),
)
