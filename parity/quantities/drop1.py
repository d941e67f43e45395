"""Single-term deletions: a row for the full model, then one for each term that can be dropped."""

from dataclasses import dataclass

import numpy as np

from parity.core.options import DEFAULT_TOL
from parity.design.model_arrays import ModelArrays
from parity.quantities.definition import (
    Axis,
    Kind,
    Labels,
    Quantity,
    QuantityGroup,
    Stage,
)
from parity.quantities.interval import Interval, stack_intervals
from parity.quantities.model import ResponseModel, cache_per_model

_R_TABLE = 'drop1(fit, test = "F")'
# R refits the model for each term. At this value of terms · rows · columns², that takes it about a minute.
_MAX_OPERATIONS = 1e11
_R_IS_WITHIN_LIMIT = (
    f"length(drop.scope(fit$terms)) * as.double(nrow(fit$model)) * length(fit$assign)^2 <= {_MAX_OPERATIONS:g}"
)
LIMIT_NOTE = f"the model exceeds the limit of drop1, terms × rows × columns² ≤ {_MAX_OPERATIONS:.0e}"


def exceeds_limit(term_count: int, row_count: int, column_count: int) -> bool:
    """Return whether a model is too large to refit without each of its `term_count` droppable terms."""
    return term_count * row_count * column_count**2 > _MAX_OPERATIONS


def is_omitted(arrays: ModelArrays) -> bool:
    """Return whether the references omit these quantities for the model."""
    return exceeds_limit(len(arrays.frame.terms.droppable), *arrays.X.shape)


@dataclass(frozen=True)
class _DeletionTable:
    terms: Labels
    df: Interval
    rss: Interval
    aic: Interval
    p_value: Interval


@cache_per_model
def _compute_table(model: ResponseModel) -> _DeletionTable:
    arrays = model.arrays
    terms, term_columns = arrays.frame.terms, arrays.term_columns
    # R's drop1() refits with the default `tol`, whatever the fit's own.
    refits = [model.primitives.refit_model(arrays, term_columns[index], DEFAULT_TOL) for index in terms.droppable]
    ranks = np.array([model.rank, *(rank for rank, _ in refits)])
    norms = stack_intervals([model.residual_norm, *(norm for _, norm in refits)])
    dropped_df = model.rank - ranks
    relative_rss_increase = model.compute_sum_sq_ratio(norms) + -1
    _, p_value = model.compute_f_test(relative_rss_increase, dropped_df, model.df_residual)
    return _DeletionTable(
        terms=("<none>", *(terms.labels[index] for index in terms.droppable)),
        df=Interval(np.append(np.nan, dropped_df[1:])),
        rss=norms.square(),
        aic=model.compute_log_rss_term(norms, len(arrays.X)) + 2 * ranks,
        p_value=p_value,
    )


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "drop1_terms",
                Stage.INFERENCE,
                f"rownames({_R_TABLE})",
                lambda model: _compute_table(model).terms,
                axes=(Axis.DROPPABLE,),
                dependencies=("names",),
                kind=Kind.TEXT,
            ),
            Quantity(
                "drop1_df",
                Stage.INFERENCE,
                f"{_R_TABLE}$Df",
                lambda model: _compute_table(model).df,
                axes=(Axis.DROPPABLE,),
                dependencies=("drop1_terms", "rank"),
                kind=Kind.COUNT,
            ),
            Quantity(
                "drop1_rss",
                Stage.INFERENCE,
                f"{_R_TABLE}$RSS",
                lambda model: _compute_table(model).rss,
                axes=(Axis.DROPPABLE,),
                dependencies=("drop1_df", "residuals"),
            ),
            Quantity(
                "drop1_aic",
                Stage.INFERENCE,
                f"{_R_TABLE}$AIC",
                lambda model: _compute_table(model).aic,
                axes=(Axis.DROPPABLE,),
                dependencies=("drop1_rss",),
            ),
            Quantity(
                "drop1_p_value",
                Stage.INFERENCE,
                f"{_R_TABLE}$`Pr(>F)`",
                lambda model: _compute_table(model).p_value,
                axes=(Axis.DROPPABLE,),
                dependencies=("drop1_rss", "sigma"),
            ),
        ),
        is_defined=lambda model: not is_omitted(model.arrays),
        r_condition=f"length(coef(fit)) > 0 && {_R_IS_WITHIN_LIMIT}",
        r_shared=(_R_TABLE,),
    ),
)
NAMES = frozenset(quantity.name for group in GROUPS for quantity in group.quantities)
