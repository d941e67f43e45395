"""Predictions for the case's `new` rows, with their standard errors and intervals."""

from dataclasses import dataclass

import numpy as np

from parity.quantities.definition import (
    R_HAS_COEFFICIENTS,
    Axis,
    Kind,
    Labels,
    Quantity,
    QuantityGroup,
    Stage,
)
from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel, cache_per_model

_R_PREDICTION = "predict(fit, new)"
_R_CONFIDENCE = 'predict(fit, new, se.fit = TRUE, interval = "confidence")'
_R_QR_IS_FINITE = "all(is.finite(fit$qr$qr))"  # false if the decomposition has overflowed


@dataclass(frozen=True)
class _Predictions:
    values: Interval
    std_errors: Interval
    confidence_limits: Interval
    prediction_limits: Interval


def _derive_refusal(model: ResponseModel) -> Labels | None:
    return ("the new rows cannot be coded as the fitted ones were",) if model.arrays.new is None else None


@cache_per_model
def _compute_predictions(model: ResponseModel) -> _Predictions:
    new_rows = model.arrays.new
    assert new_rows is not None
    values, unscaled_std_errors = model.primitives.compute_predictions()
    if new_rows.offset is not None:
        values = values + Interval(new_rows.offset, model.rounding_error * abs(new_rows.offset))
    std_errors = unscaled_std_errors * model.sigma
    observation_errors = unscaled_std_errors.apply_monotone(lambda error: np.hypot(error, 1), minimum=0) * model.sigma
    is_incomplete = np.isnan(new_rows.X[:, model.primitives.kept].sum(axis=1))
    return _Predictions(
        values=values.set_nan(is_incomplete),
        std_errors=std_errors.set_nan(is_incomplete),
        confidence_limits=model.compute_limits(values, std_errors).set_nan(is_incomplete[:, None]),
        prediction_limits=model.compute_limits(values, observation_errors).set_nan(is_incomplete[:, None]),
    )


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "predict_refusal",
                Stage.PREDICTION,
                _R_PREDICTION,
                _derive_refusal,
                dependencies=("names",),
                kind=Kind.TEXT,
                is_refusal=True,
                response_independent=True,
            ),
            Quantity(
                "predict",
                Stage.PREDICTION,
                _R_PREDICTION,
                lambda model: _compute_predictions(model).values,
                axes=(Axis.NEW_ROW,),
                dependencies=("coef",),
                each_response=True,
            ),
            Quantity(
                "predict_se",
                Stage.PREDICTION,
                f"{_R_CONFIDENCE}$se.fit",
                lambda model: _compute_predictions(model).std_errors,
                axes=(Axis.NEW_ROW,),
                dependencies=("predict", "sigma"),
                r_condition=R_HAS_COEFFICIENTS,
            ),
            Quantity(
                "confidence_interval",
                Stage.PREDICTION,
                f"{_R_CONFIDENCE}$fit[, -1, drop = FALSE]",
                lambda model: _compute_predictions(model).confidence_limits,
                axes=(Axis.NEW_ROW, Axis.LIMIT),
                dependencies=("predict_se",),
                r_condition=R_HAS_COEFFICIENTS,
            ),
            Quantity(
                "prediction_interval",
                Stage.PREDICTION,
                'predict(fit, new, interval = "prediction")[, -1, drop = FALSE]',
                lambda model: _compute_predictions(model).prediction_limits,
                axes=(Axis.NEW_ROW, Axis.LIMIT),
                dependencies=("predict_se",),
                r_condition=R_HAS_COEFFICIENTS,
            ),
        ),
        parameters=("new",),
        r_condition=_R_QR_IS_FINITE,
        r_shared=(_R_PREDICTION, _R_CONFIDENCE),
        r_may_fail=False,
    ),
)
