"""The quantities that precede solving: the rows used, the model matrix and the response."""

from parity.quantities.definition import Axis, Kind, Quantity, QuantityGroup, Stage
from parity.quantities.interval import Point

# model.matrix() is not called for a model without columns, whose unused factors may have no contrasts.
_R_DESIGN = "if (length(coef(fit))) model.matrix(fit) else matrix(0, nrow(fit$model), 0)"


GROUPS = (
    QuantityGroup(
        (
            Quantity("refusal", Stage.ROWS_USED, "fit", kind=Kind.TEXT, is_refusal=True, response_independent=True),
            Quantity(
                "rows",
                Stage.ROWS_USED,
                'as.integer(attr(fit$model, "row.names")) - 1',
                lambda model: Point(model.arrays.get_input_values()["rows"]),
                axes=(Axis.ROW,),
                kind=Kind.COUNT,
                response_independent=True,
            ),
            Quantity(
                "names",
                Stage.DESIGN_COLUMNS,
                "as.character(rownames(as.matrix(coef(fit))))",
                lambda model: tuple(model.arrays.matrix.names),
                axes=(Axis.COEFFICIENT,),
                dependencies=("rows",),
                kind=Kind.TEXT,
                response_independent=True,
            ),
            Quantity(
                "design",
                Stage.DESIGN_COLUMNS,
                _R_DESIGN,
                lambda model: model.primitives.compute_design(),
                axes=(Axis.ROW, Axis.COEFFICIENT),
                dependencies=("names",),
                response_independent=True,
            ),
            Quantity(
                "response",
                Stage.DESIGN_COLUMNS,
                "fit$model[[1]]",
                lambda model: model.primitives.compute_response(),
                axes=(Axis.ROW,),
                dependencies=("rows",),
                each_response=True,
            ),
        ),
        is_always_computed=True,
        r_may_fail=False,
    ),
)
