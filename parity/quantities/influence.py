"""Leverage and the leave-one-out diagnostics, for the fitted rows of positive weight."""

from functools import partial
from typing import NamedTuple

import numpy as np

from parity.data.arrays import FloatArray
from parity.quantities.definition import (
    R_HAS_COEFFICIENTS,
    Axis,
    Quantity,
    QuantityGroup,
    Stage,
)
from parity.quantities.interval import Interval, map_interval_rows
from parity.quantities.model import ResponseModel, cache_per_model

_R_INFLUENCE = "lm.influence(fit)"
_R_FIT_WITHOUT_PADDING = 'replace(fit, "na.action", NULL)'  # na.exclude would insert the incomplete rows


class _RowDiagnostics(NamedTuple):
    leverage: Interval
    rstandard: Interval
    rstudent: Interval
    cooks_distance: Interval
    dffits: Interval
    dfbetas: Interval


@cache_per_model
def _compute_diagnostics(model: ResponseModel) -> _RowDiagnostics:
    leverage, influence = model.primitives.compute_leverage(), model.primitives.compute_scaled_influence()
    operands = leverage, influence, model.positive_weight_residuals, model.weights
    return _RowDiagnostics(leverage, *map_interval_rows(partial(_compute_deletion_measures, model), *operands))


def _compute_deletion_measures(
    model: ResponseModel, leverage: Interval, influence: Interval, residuals: Interval, weights: FloatArray
) -> tuple[Interval, ...]:
    """Return the fields of `_RowDiagnostics` after `leverage`, for a block of rows."""
    root_one_minus_leverage = (1 - leverage).apply_monotone(np.sqrt)
    root_leverage_odds = leverage.apply_monotone(np.sqrt, minimum=0) / root_one_minus_leverage
    rstandard = residuals * np.sqrt(weights) / (root_one_minus_leverage * model.sigma)
    scaled_deleted_rss = (model.df_residual - rstandard.square()).add_radius(model.rounding_error * model.df_residual)
    variance_ratio = scaled_deleted_rss / (model.df_residual - 1 or np.nan)  # sigma² without the row, over sigma²
    rstudent = rstandard / variance_ratio.apply_monotone(np.sqrt)
    cooks_distance = (rstandard * root_leverage_odds).square() / model.rank

    dfbetas = influence * (rstudent / root_one_minus_leverage)[:, None]
    # Refitting without the row and subtracting is also correct, and leaves the errors of both sets of coefficients.
    refit_errors = 2 * model.coefficients.radius / (model.unscaled_std_errors.midpoint * model.sigma.midpoint)
    row_scales = root_one_minus_leverage.midpoint**2 * np.sqrt(variance_ratio.midpoint)
    dfbetas = model.insert_aliased(dfbetas.add_radius(refit_errors / row_scales[:, None]), axis=1)
    return rstandard, rstudent, cooks_distance, rstudent * root_leverage_odds, dfbetas


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "hat_values",
                Stage.INFERENCE,
                f"{_R_INFLUENCE}$hat",
                lambda model: _compute_diagnostics(model).leverage,
                axes=(Axis.WEIGHTED_ROW,),
                dependencies=("rank", "df_residual"),
            ),
            Quantity(
                "rstandard",
                Stage.INFERENCE,
                f"rstandard(fit, {_R_INFLUENCE})",
                lambda model: _compute_diagnostics(model).rstandard,
                axes=(Axis.WEIGHTED_ROW,),
                dependencies=("hat_values", "sigma"),
            ),
            Quantity(
                "rstudent",
                Stage.INFERENCE,
                f"rstudent(fit, {_R_INFLUENCE})",
                lambda model: _compute_diagnostics(model).rstudent,
                axes=(Axis.WEIGHTED_ROW,),
                dependencies=("rstandard",),
            ),
            Quantity(
                "cooks_distance",
                Stage.INFERENCE,
                f"cooks.distance(fit, {_R_INFLUENCE})",
                lambda model: _compute_diagnostics(model).cooks_distance,
                axes=(Axis.WEIGHTED_ROW,),
                dependencies=("rstandard",),
            ),
            Quantity(
                "dffits",
                Stage.INFERENCE,
                f"dffits(fit, {_R_INFLUENCE})",
                lambda model: _compute_diagnostics(model).dffits,
                axes=(Axis.WEIGHTED_ROW,),
                dependencies=("rstudent",),
            ),
            Quantity(
                "dfbetas",
                Stage.INFERENCE,
                f"dfbetas(fit, {_R_INFLUENCE})",
                lambda model: _compute_diagnostics(model).dfbetas,
                axes=(Axis.WEIGHTED_ROW, Axis.COEFFICIENT),
                dependencies=("rstudent", "std_error"),
                r_omits_aliased=True,
            ),
        ),
        r_bindings={"fit": _R_FIT_WITHOUT_PADDING},
        r_shared=(_R_INFLUENCE,),
        r_condition=R_HAS_COEFFICIENTS,
    ),
)
