"""The analysis of variance, which is sequential unless the case has an `ss_type`.

The sequential table has a row for each term that has a kept column, then one for the residuals.
"""

import numpy as np

from parity.quantities.definition import (
    Axis,
    Kind,
    Quantity,
    QuantityGroup,
    Stage,
)
from parity.quantities.interval import Interval, stack_intervals
from parity.quantities.marginal_anova import R_MARGINAL_ANOVA, AnovaTable, compute_marginal_table
from parity.quantities.model import ResponseModel, cache_per_model
from parity.quantities.refusals import R_CAN_DETECT_PERFECT_FIT

_R_TABLE = "anova(fit)"
_R_ANOVA = f'if (is.null(case[["ss_type"]])) anova else {R_MARGINAL_ANOVA}'


@cache_per_model
def _compute_table(model: ResponseModel) -> AnovaTable:
    if model.arrays.case.ss_type is not None:
        return compute_marginal_table(model)
    labels, term_df, effect_norms = [], [], []
    for label, columns in zip(model.arrays.frame.terms.labels, model.arrays.term_columns, strict=True):
        start, stop = np.searchsorted(model.primitives.kept, [columns.start, columns.stop]).tolist()
        if stop > start:
            labels.append(label)
            term_df.append(stop - start)
            effect_norms.append(model.primitives.compute_effect_norm(start, stop))
    norms = stack_intervals([*effect_norms, model.residual_norm])
    tested_df = np.array([*term_df, 0])  # the row of the residuals has no test
    f_value, p_value = model.compute_f_test(model.compute_sum_sq_ratio(norms), tested_df, model.df_residual)
    return AnovaTable(
        terms=(*labels, "Residuals"),
        df=Interval(np.array([*term_df, model.df_residual])),
        sum_sq=norms.square().add_radius(model.rounding_error * model.residual_norm.midpoint**2),
        f_value=f_value,
        p_value=p_value,
    )


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "anova_terms",
                Stage.INFERENCE,
                f"rownames({_R_TABLE})",
                lambda model: _compute_table(model).terms,
                axes=(Axis.TERM,),
                dependencies=("rank",),
                kind=Kind.TEXT,
            ),
            Quantity(
                "anova_df",
                Stage.INFERENCE,
                f"{_R_TABLE}$Df",
                lambda model: _compute_table(model).df,
                axes=(Axis.TERM,),
                dependencies=("anova_terms", "df_residual"),
                kind=Kind.COUNT,
            ),
            Quantity(
                "anova_sum_sq",
                Stage.INFERENCE,
                f"{_R_TABLE}$`Sum Sq`",
                lambda model: _compute_table(model).sum_sq,
                axes=(Axis.TERM,),
                dependencies=("anova_df", "residuals"),
            ),
            Quantity(
                "anova_f_value",
                Stage.INFERENCE,
                f"{_R_TABLE}$`F value`",
                lambda model: _compute_table(model).f_value,
                axes=(Axis.TERM,),
                dependencies=("anova_sum_sq", "sigma"),
            ),
            Quantity(
                "anova_p_value",
                Stage.INFERENCE,
                f"{_R_TABLE}$`Pr(>F)`",
                lambda model: _compute_table(model).p_value,
                axes=(Axis.TERM,),
                dependencies=("anova_f_value",),
            ),
        ),
        r_condition=f'is.null(case[["ss_type"]]) || {R_CAN_DETECT_PERFECT_FIT}',
        r_bindings={"anova": _R_ANOVA},
        r_shared=(_R_TABLE,),
    ),
)
