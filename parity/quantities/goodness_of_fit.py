"""R², adjusted R² and the overall F statistic."""

from dataclasses import dataclass

import numpy as np

from parity.quantities.covariance import compute_wald_f
from parity.quantities.definition import (
    R_SUMMARY,
    Quantity,
    QuantityGroup,
    Stage,
)
from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel, cache_per_model


@dataclass(frozen=True)
class _GoodnessOfFit:
    r_squared: Interval
    adj_r_squared: Interval
    f_statistic: Interval


@cache_per_model
def _compute_goodness_of_fit(model: ResponseModel) -> _GoodnessOfFit:
    intercept_count = int(model.arrays.intercept)
    model_df = model.rank - intercept_count
    if model_df <= 0:
        zero = Interval(0.0, model.rounding_error)
        return _GoodnessOfFit(r_squared=zero, adj_r_squared=zero, f_statistic=Interval(np.nan, 0.0))
    sum_sq_ratio = model.compute_sum_sq_ratio(model.primitives.compute_effect_norm(intercept_count, model.rank))
    unexplained = sum_sq_ratio.apply_monotone(lambda ratio: 1 / (1 + ratio), minimum=0).add_radius(model.rounding_error)
    df_ratio = (model.row_count - intercept_count) / (model.df_residual or np.nan)
    return _GoodnessOfFit(
        r_squared=Interval(1 / (1 + 1 / sum_sq_ratio.midpoint), unexplained.radius),  # 1 − unexplained would cancel
        adj_r_squared=1 - unexplained * df_ratio,
        f_statistic=sum_sq_ratio * (model.df_residual / model_df),
    )


def _derive_f_statistic(model: ResponseModel) -> Interval:
    intercept_count = int(model.arrays.intercept)
    if model.arrays.case.covariance is None or model.rank <= intercept_count:
        return _compute_goodness_of_fit(model).f_statistic
    return compute_wald_f(model, slice(intercept_count, None))


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "r_squared",
                Stage.INFERENCE,
                f"{R_SUMMARY}$r.squared",
                lambda model: _compute_goodness_of_fit(model).r_squared,
                dependencies=("residuals",),
                each_response=True,
            ),
            Quantity(
                "adj_r_squared",
                Stage.INFERENCE,
                f"{R_SUMMARY}$adj.r.squared",
                lambda model: _compute_goodness_of_fit(model).adj_r_squared,
                dependencies=("r_squared", "df_residual"),
                each_response=True,
            ),
            Quantity(
                "f_statistic",
                Stage.INFERENCE,
                f"c({R_SUMMARY}$fstatistic, NA_real_)[[1]]",
                _derive_f_statistic,
                dependencies=("adj_r_squared", "sigma"),
                each_response=True,
                r_robust_code="compute_wald_f(corrected_fit, robust_vcov)",
            ),
        ),
        r_shared=(R_SUMMARY,),
    ),
)
