"""The coefficient table, the covariance matrix and the confidence intervals."""

import numpy as np

from parity.quantities.covariance import compute_covariance, compute_std_errors, is_exactly_nan
from parity.quantities.definition import R_HAS_COEFFICIENTS, R_SUMMARY, Axis, Quantity, QuantityGroup, Stage
from parity.quantities.interval import Interval, map_interval_rows
from parity.quantities.model import ResponseModel, cache_per_model, compute_tail_probability

_R_TABLE = f"{R_SUMMARY}$coefficients"
# confint() looks coefficients up by name, and two may have the same name.
_R_CONFINT = "confint(within.list(fit, names(coefficients) <- make.unique(names(coefficients))))"
_R_ROBUST_TABLE = "tabulate_coefficients(corrected_fit, robust_vcov, lmtest::coeftest, 4)"


def _propagate_undefined(model: ResponseModel, values: Interval) -> Interval:
    """Make the rows of `values` exactly NaN where the standard error is, and insert those of aliased coefficients."""
    if model.arrays.case.covariance is not None:
        is_undefined = is_exactly_nan(compute_std_errors(model))
        values = values.set_nan(is_undefined if np.ndim(values.midpoint) == 1 else is_undefined[:, None])
    return model.insert_aliased(values)


@cache_per_model
def _compute_t_values(model: ResponseModel) -> Interval:
    return model.coefficients / compute_std_errors(model)


def _derive_p_values(model: ResponseModel) -> Interval:
    t_values = _compute_t_values(model)
    magnitudes = Interval(abs(t_values.midpoint), t_values.radius)
    distributions = model.primitives.distributions
    p_values = compute_tail_probability(magnitudes, lambda t: distributions.compute_t_p_value(t, model.df_residual))
    return _propagate_undefined(model, p_values)


def _derive_covariance(model: ResponseModel) -> Interval:
    covariance = compute_covariance(model)
    if model.rank == model.arrays.X.shape[1]:
        return covariance
    (kept_rows,) = map_interval_rows(lambda rows: [model.insert_aliased(rows, axis=1)], covariance)
    return model.insert_aliased(kept_rows, axis=0)


def _derive_confidence_limits(model: ResponseModel) -> Interval:
    return _propagate_undefined(model, model.compute_limits(model.coefficients, compute_std_errors(model)))


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "std_error",
                Stage.INFERENCE,
                f"{_R_TABLE}[, 2]",
                lambda model: model.insert_aliased(compute_std_errors(model)),
                axes=(Axis.COEFFICIENT,),
                dependencies=("sigma",),
                each_response=True,
                r_omits_aliased=True,
                r_robust_code=f"{_R_ROBUST_TABLE}[, 2]",
            ),
            Quantity(
                "t_value",
                Stage.INFERENCE,
                f"{_R_TABLE}[, 3]",
                lambda model: _propagate_undefined(model, _compute_t_values(model)),
                axes=(Axis.COEFFICIENT,),
                dependencies=("std_error",),
                each_response=True,
                r_omits_aliased=True,
                r_robust_code=f"{_R_ROBUST_TABLE}[, 3]",
            ),
            Quantity(
                "p_value",
                Stage.INFERENCE,
                f"{_R_TABLE}[, 4]",
                _derive_p_values,
                axes=(Axis.COEFFICIENT,),
                dependencies=("t_value",),
                each_response=True,
                r_omits_aliased=True,
                r_robust_code=f"{_R_ROBUST_TABLE}[, 4]",
            ),
            Quantity(
                "vcov",
                Stage.INFERENCE,
                "vcov(fit)",
                _derive_covariance,
                axes=(Axis.COEFFICIENT, Axis.COEFFICIENT),
                dependencies=("std_error",),
                r_condition=R_HAS_COEFFICIENTS,
                r_robust_code="insert_aliased_covariances(fit, robust_vcov)",
            ),
            Quantity(
                "confint",
                Stage.INFERENCE,
                _R_CONFINT,
                _derive_confidence_limits,
                axes=(Axis.COEFFICIENT, Axis.LIMIT),
                dependencies=("std_error",),
                r_condition=R_HAS_COEFFICIENTS,
                r_robust_code="tabulate_coefficients(corrected_fit, robust_vcov, lmtest::coefci, 2)",
            ),
        ),
        r_shared=(R_SUMMARY, _R_ROBUST_TABLE),
    ),
)
