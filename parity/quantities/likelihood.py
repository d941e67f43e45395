"""The Gaussian log-likelihood and the information criteria."""

import numpy as np

from parity.quantities.definition import (
    Quantity,
    QuantityGroup,
    Stage,
)
from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel, cache_per_model


@cache_per_model
def _compute_deviance(model: ResponseModel) -> Interval:
    """Return −2 times the log-likelihood."""
    log_weights = np.log(model.weights)
    constant = model.row_count * np.log(2 * np.pi * np.e) - log_weights.sum()
    deviance = model.compute_log_rss_term(model.residual_norm, model.row_count) + constant
    return deviance.add_radius(model.rounding_error * abs(log_weights).sum())


def _compute_criterion(model: ResponseModel, penalty: float) -> Interval:
    parameter_count = model.rank + 1  # sigma is a parameter too
    return _compute_deviance(model) + penalty * parameter_count


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "log_lik",
                Stage.INFERENCE,
                "logLik(fit)",
                lambda model: _compute_deviance(model) * -0.5,
                dependencies=("residuals", "df_residual"),
            ),
            Quantity(
                "aic",
                Stage.INFERENCE,
                "AIC(fit)",
                lambda model: _compute_criterion(model, 2),
                dependencies=("log_lik",),
            ),
            Quantity(
                "bic",
                Stage.INFERENCE,
                "BIC(fit)",
                lambda model: _compute_criterion(model, np.log(model.row_count)),
                dependencies=("aic",),
            ),
        ),
    ),
)
