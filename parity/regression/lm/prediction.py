"""Predictions, with their standard errors and intervals."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from parity.data.alignment import require_same_index
from parity.data.arrays import FloatArray
from parity.data.columns import reject_lazy_pairing
from parity.data.frames import ExternalFrame, wrap_external_frame
from parity.design.model_frame import evaluate_numeric_argument
from parity.design.model_matrix import ModelMatrix
from parity.errors import ParityError, ParityWarning
from parity.regression.inference.distributions import compute_t_quantile
from parity.regression.lm.state import LinearModelState


class IntervalType(StrEnum):
    """The `interval` argument of `Fit.predict`."""

    NONE = "none"
    CONFIDENCE = "confidence"
    PREDICTION = "prediction"


@dataclass(frozen=True, eq=False)
class PredictionRows:
    """The rows to predict. `labels` is None for the fitted rows."""

    matrix: ModelMatrix
    offset: FloatArray | None
    labels: pd.Index | None


def parse_interval_type(interval: str | None) -> IntervalType:
    """Parse the name of an interval type. None means no interval."""
    try:
        return IntervalType(interval or IntervalType.NONE)
    except ValueError:
        raise ParityError(f'interval must be "confidence" or "prediction", not {interval!r}') from None


def build_prediction_rows(state: LinearModelState, new: Any, offset: Any) -> PredictionRows:
    """Build the model matrix and the offset for the data `new`, or for the fitted rows if it is None."""
    if new is None:
        return PredictionRows(state.matrix, state.response.select_offset(), None)
    spec = state.spec
    if state.from_arrays:
        new = wrap_external_frame(new)
        if isinstance(new, ExternalFrame) and set(new.names).issuperset(spec.names):
            new = new.select_columns(spec.names)
        elif isinstance(new, pd.DataFrame) and set(map(str, new.columns)).issuperset(spec.names):
            new = new.rename(columns=str)[spec.names]
        new = {"X": new}
    frame = spec.build_prediction_frame(new, offset)
    if state.rank < len(spec.names):
        message = "the fit has aliased columns, so a prediction is sound only for a row that shares their relation"
        warnings.warn(message, ParityWarning, stacklevel=4)
    total_offset = None if frame.offset is None else frame.offset[:]
    return PredictionRows(spec.build_matrix(frame), total_offset, frame.row_labels)


def resolve_prediction_weights(state: LinearModelState, new: Any, weights: Any, row_count: int) -> FloatArray | float:
    """Return the weights for a prediction interval. As in R, the default for new rows is 1."""
    if weights is None:
        fitted_weights = state.response.select_weights() if new is None else None
        return 1.0 if fitted_weights is None else fitted_weights
    _require_paired_weights(state, new, weights)
    data = new if new is not None and isinstance(weights, str) else {}
    values = evaluate_numeric_argument(data, "weights", weights)[:]
    if len(values) not in (1, row_count) or (values < 0).any():
        raise ParityError("weights must be one number or one for each row, and not negative")
    return values


def _require_paired_weights(state: LinearModelState, new: Any, weights: Any) -> None:
    """Raise `ParityError` if the rows of `weights` may be in another order than the rows to predict."""
    if isinstance(weights, Real):
        return
    if new is None:
        if state.source.index is not None:
            fitted_rows = pd.DataFrame(index=state.frame.get_row_labels(state.frame.rows))
            require_same_index({"the fitted data": fitted_rows, "weights": weights})
    elif isinstance(new, Mapping):
        used_names = {*state.spec.training_names, *state.source.tables}
        entries = {f"new[{name!r}]": entry for name, entry in new.items() if name in used_names}
        require_same_index(entries | {"weights": new.get(weights) if isinstance(weights, str) else weights})
    else:
        require_same_index({"new": new, "weights": weights})
        reject_lazy_pairing("new", wrap_external_frame(new), "weights")


def compute_prediction_columns(
    state: LinearModelState,
    rows: PredictionRows,
    interval: IntervalType,
    level: float,
    weights: FloatArray | float,
    *,
    se_fit: bool,
) -> dict[str, FloatArray]:
    """Return the column "fit", with "lwr" and "upr" for an interval, and "se_fit" if it is requested."""
    predictions = state.compute_predictions(rows.matrix, rows.offset)[0]
    variances, sigma = state.basis.compute_unscaled_variances(rows.matrix), state.sigmas[0]
    columns = {"fit": predictions}
    if interval is not IntervalType.NONE:
        half_width = np.sqrt(variances + 1 / np.float64(weights) if interval is IntervalType.PREDICTION else variances)
        half_width *= sigma * compute_t_quantile(level, state.df_residual)
        columns |= {"lwr": predictions - half_width, "upr": predictions + half_width}
    if se_fit:
        columns["se_fit"] = sigma * np.sqrt(variances)
    return columns
