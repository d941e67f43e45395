"""Generalised variance inflation factors (Fox and Monette, 1992), as in `car::vif`."""

import warnings

import numpy as np
import pandas as pd

from parity.data.arrays import FloatArray
from parity.errors import ParityError, ParityWarning
from parity.regression.lm.anova import list_predictor_terms
from parity.regression.lm.display import format_aliased_names
from parity.regression.lm.state import LinearModelState, make_name_index


def compute_variance_inflation(state: LinearModelState) -> pd.DataFrame:
    """Return `gvif` and `df` for each term.

    With G the Gram matrix of the centred predictors, the factor of a term j is det(Gⱼⱼ)·det((G⁻¹)ⱼⱼ).
    """
    if state.rank < state.matrix.width:
        raise ParityError(
            f"variance inflation is infinite with aliased coefficients ({format_aliased_names(state)}): remove them"
        )
    terms = list_predictor_terms(state)
    if len(terms) < 2:
        raise ParityError(
            f"variance inflation needs at least 2 terms besides the intercept; the model has {len(terms)}"
        )
    centred_upper, inverse = state.solution.upper, state.solution.inverse
    if state.intercept_index is None:
        message = "the model has no intercept, so its variance inflation factors may not be sensible"
        warnings.warn(message, ParityWarning, stacklevel=4)
    else:
        intercept = centred_upper[:, state.intercept_index]
        direction = intercept / np.hypot.reduce(intercept)
        centred_upper = centred_upper - np.outer(direction, direction @ centred_upper)
    log_factors = [
        2 * (_compute_log_volume(centred_upper[:, columns]) + _compute_log_volume(inverse[columns].T))
        for _, columns in terms
    ]
    return pd.DataFrame(
        {"gvif": np.exp(log_factors), "df": [columns.stop - columns.start for _, columns in terms]},
        make_name_index(tuple(label for label, _ in terms)),
    )


def _compute_log_volume(columns: FloatArray) -> float:
    """Return half the logarithm of det(`columns`ᵀ·`columns`), without forming the product."""
    return float(np.log(np.abs(np.linalg.qr(columns, mode="r").diagonal())).sum())
