"""How a refused test or table is represented: its scalars are NaN, and its arrays and labels are empty.

R, the oracle and a subject all report a refusal in this form, so it is compared like any other value. If only
the covariance estimator prevents a test, the labels and degrees of freedom stay those of the classical test.
"""

import numpy as np

from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel

REFUSED_SCALAR = Interval(np.float64(np.nan), np.float64(0))
REFUSED_ARRAY = Interval(np.zeros(0))

_MAX_PERFECT_RESIDUAL = 1e-14  # the norm of the residuals, relative to that of the fitted values
_R_FITTED_NORM = "sqrt(sum(model$effects[seq_len(model$rank)]^2))"
# A bound on the error of the residual norm of `model`. 2^-44 is δ in docs/tolerances.md.
R_RESIDUAL_NORM_ERROR = (
    "2^-44 * sum(abs(c(coef(model), 1)) * sqrt(colSums((if (is.null(model$weights)) 1 else model$weights) * "
    "cbind(model.matrix(model), as.double(model$model[[1]]))^2)), na.rm = TRUE)"
)
# False where rounding error decides whether R's fit is perfect, and with that whether a test is refused.
R_CAN_DETECT_PERFECT_FIT = (
    f"local({{ model <- fit; norm <- sqrt(deviance(model)); limit <- {_MAX_PERFECT_RESIDUAL!r} * {_R_FITTED_NORM}; "
    f"!isTRUE(length(norm) == 1 && norm > limit / 4 && norm < limit + {R_RESIDUAL_NORM_ERROR}) }})"
)


def is_perfect_fit(model: ResponseModel) -> bool:
    """Return whether the residuals of `model` are too small for a test."""
    fitted_norm = model.primitives.compute_effect_norm(0, model.rank).midpoint
    return model.df_residual == 0 or bool(model.residual_norm.midpoint <= _MAX_PERFECT_RESIDUAL * fitted_norm)


def catch_r_error(code: str, fallback: str = "NULL") -> str:
    """Return R code that evaluates `code` without messages, and gives `fallback` if that raises an error."""
    return f"tryCatch(suppressMessages({code}), error = function(error) {fallback})"


def format_r_scalar(code: str) -> str:
    """Return R code that gives the first element of `code`, or NA if it is NULL."""
    return f"c({code}, NA_real_)[[1]]"


def format_r_rescaled_fit(fit_code: str) -> str:
    """Return R code for a fit whose weights are multiplied by its `weight_factor`, a power of 4.

    car takes any residual sum of squares below 1.5e-8 for a perfect fit, whatever the units of the response. The factor
    lifts such a sum to about 1, and it changes no coefficient and no test statistic. The residuals of a perfect fit
    are set to zero instead.
    """
    return (
        f"local({{ model <- {fit_code}; model$weight_factor <- 1; rss <- deviance(model); "
        "weights <- if (is.null(model$weights)) rep(1, length(model$residuals)) else model$weights; "
        f"if (isTRUE(sqrt(rss) <= {_MAX_PERFECT_RESIDUAL!r} * {_R_FITTED_NORM} && rss < Inf)) model$residuals[] <- 0 "
        "else if (isTRUE(rss < 1e-7)) { "
        "scale <- 2^-round(log2(rss) / 2); model$weight_factor <- scale^2; "
        'model$weights <- model$model[["(weights)"]] <- weights * scale^2; '
        "model$qr$qr <- model$qr$qr * ifelse(upper.tri(model$qr$qr, diag = TRUE), scale, 1); "
        "model$effects <- model$effects * scale }; model })"
    )
