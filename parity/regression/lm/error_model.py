"""The estimate of error that the F tests of a fit share."""

from dataclasses import dataclass

import numpy as np

from parity.core.covariance import Covariance
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.regression.inference.covariance import estimate_covariance
from parity.regression.lm.state import LinearModelState

# Residuals below this fraction of the fitted values are rounding error.
_MIN_RELATIVE_RESIDUAL = 1e-14


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The residual standard error, and the covariance of the effects over its square (None if classical)."""

    sigma: float
    relative_covariance: FloatArray | None


def estimate_error_model(state: LinearModelState, covariance: Covariance | None, feature: str) -> ErrorModel:
    """Estimate the error of a fit, and raise `ParityError`, naming `feature`, if it has no residual variation."""
    if not state.df_residual:
        raise ParityError(f"{feature} needs residual degrees of freedom, and the model has none")
    fitted_norm = np.hypot.reduce(state.solution.effects[:, 0], initial=0)
    if state.solution.residual_norms[0] <= _MIN_RELATIVE_RESIDUAL * fitted_norm:
        raise ParityError(f"{feature} is undefined for a perfect fit: the residual sum of squares is 0 within rounding")
    sigma = float(state.sigmas[0])
    if covariance is None:
        return ErrorModel(sigma, None)
    return ErrorModel(sigma, estimate_covariance(state, covariance).meat)
