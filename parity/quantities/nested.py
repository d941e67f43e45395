"""The F test of the fit against the case's `nested` model, if both use the same rows."""

import numpy as np

from parity.quantities.definition import (
    Quantity,
    QuantityGroup,
    Stage,
)
from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel, cache_per_model

_R_TABLE = "anova(nested, fit)"


@cache_per_model
def _compute_test(model: ResponseModel) -> tuple[Interval, Interval]:
    """Return F and its p-value. The model of higher rank supplies the residual variance."""
    arrays = model.arrays
    assert arrays.nested is not None
    nested_rank, nested_norm = model.primitives.refit_model(arrays.nested, slice(0, 0), arrays.case.tol)
    if nested_rank <= model.rank:
        rss_ratio = model.compute_sum_sq_ratio(nested_norm, model.residual_norm)
    else:
        rss_ratio = model.compute_sum_sq_ratio(model.residual_norm, nested_norm)
    df_residual = model.row_count - max(nested_rank, model.rank)
    return model.compute_f_test(rss_ratio + -1, np.abs(model.rank - nested_rank), df_residual)


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "nested_f_value",
                Stage.INFERENCE,
                f"{_R_TABLE}$F[2]",
                lambda model: _compute_test(model)[0],
                dependencies=("sigma",),
            ),
            Quantity(
                "nested_p_value",
                Stage.INFERENCE,
                f"{_R_TABLE}$`Pr(>F)`[2]",
                lambda model: _compute_test(model)[1],
                dependencies=("nested_f_value",),
            ),
        ),
        parameters=("nested",),
        is_defined=lambda model: model.arrays.nested is not None,
        r_condition="identical(rownames(nested$model), rownames(fit$model))",
        r_bindings={"nested": "fit_formula(nested)"},
        r_shared=(_R_TABLE,),
    ),
)
