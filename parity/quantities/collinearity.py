"""Generalized variance inflation factors (Fox and Monette, 1992)."""

from dataclasses import dataclass

import numpy as np

from parity.data.arrays import FloatArray
from parity.quantities.definition import Axis, Kind, Labels, Quantity, QuantityGroup, Stage
from parity.quantities.interval import Interval, stack_intervals
from parity.quantities.model import ResponseModel, cache_per_model
from parity.quantities.refusals import REFUSED_ARRAY, catch_r_error
from parity.quantities.wald import get_scaled_influence, get_subspace_angle_bound

# vif() returns a vector if each term has one column, so cbind() supplies those degrees of freedom.
_R_TABLE = catch_r_error("cbind(car::vif(fit), 1)")


@dataclass(frozen=True)
class _InflationTable:
    terms: Labels
    gvif: Interval
    df: Interval


def _compute_log_determinant(model: ResponseModel, factor: FloatArray) -> Interval:
    """Return the log determinant of the correlation matrix `factor.T @ factor`, with the error of rounding it."""
    r_factor = np.linalg.qr(factor, "r")
    if not r_factor.diagonal().all():
        return Interval(np.nan, np.inf)
    inverse_factor = np.linalg.inv(r_factor)
    rounding_error = model.rounding_error * abs(inverse_factor @ inverse_factor.T).sum()
    return Interval(2 * np.log(abs(r_factor.diagonal())).sum(), rounding_error if rounding_error < 0.5 else np.inf)


@cache_per_model
def _compute_table(model: ResponseModel) -> _InflationTable:
    arrays = model.arrays
    if model.rank < arrays.X.shape[1] or len(arrays.term_columns) < 2:
        return _InflationTable((), REFUSED_ARRAY, REFUSED_ARRAY)
    start = int(arrays.intercept)
    factor = np.linalg.qr(get_scaled_influence(model).midpoint[:, start:], "r")
    full_log_determinant = _compute_log_determinant(model, factor)
    log_gvifs, widths = [], []
    for columns in arrays.term_columns:
        indices = np.arange(columns.start, columns.stop) - start
        own = _compute_log_determinant(model, factor[:, indices])
        others = _compute_log_determinant(model, np.delete(factor, indices, axis=1))
        # GVIF is a ratio of determinants of cross-products of columns, and each changes by at most the angle bound.
        log_gvifs.append((own + others - full_log_determinant).add_radius(3 * get_subspace_angle_bound(model)))
        widths.append(len(indices))
    gvif = stack_intervals(log_gvifs).apply_monotone(np.exp)
    if not np.isfinite(model.residual_norm.radius):  # R scales by sigma, which may be zero or undefined
        gvif = gvif.add_radius(np.inf)
    return _InflationTable(tuple(arrays.frame.terms.labels), gvif, Interval(np.array(widths, float)))


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "vif_terms",
                Stage.INFERENCE,
                f"as.character(rownames({_R_TABLE}))",
                lambda model: _compute_table(model).terms,
                axes=(Axis.TERM,),
                dependencies=("rank",),
                kind=Kind.TEXT,
            ),
            Quantity(
                "vif_df",
                Stage.INFERENCE,
                f"as.double({_R_TABLE}[, 2])",
                lambda model: _compute_table(model).df,
                axes=(Axis.TERM,),
                dependencies=("vif_terms",),
                kind=Kind.COUNT,
            ),
            Quantity(
                "vif_gvif",
                Stage.INFERENCE,
                f"as.double({_R_TABLE}[, 1])",
                lambda model: _compute_table(model).gvif,
                axes=(Axis.TERM,),
                dependencies=("vif_df",),
            ),
        ),
        diagnostic="vif",
        r_shared=(_R_TABLE,),
        r_packages=("car",),
        r_may_fail=False,
    ),
)
