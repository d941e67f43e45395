"""The solution: coefficients, rank, fitted values, residuals and the residual standard error."""

from parity.quantities.definition import R_SUMMARY, Axis, Kind, Quantity, QuantityGroup, Stage
from parity.quantities.interval import Interval, map_interval_rows
from parity.quantities.model import ResponseModel


def _insert_excluded_rows(model: ResponseModel, values: Interval) -> Interval:
    arrays = model.arrays
    return Interval(arrays.insert_excluded_rows(values.midpoint), arrays.insert_excluded_rows(values.radius, 0))


def _derive_fitted(model: ResponseModel) -> Interval:
    response = model.arrays.Y[:, model.response_index]
    (fitted,) = map_interval_rows(
        lambda y, residuals: [(y - residuals).add_radius(model.rounding_error * abs(y))], response, model.residuals
    )
    return _insert_excluded_rows(model, fitted)


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "coef",
                Stage.COEFFICIENTS,
                "coef(fit)",
                lambda model: model.insert_aliased(model.coefficients),
                axes=(Axis.COEFFICIENT,),
                dependencies=("design", "response"),
                each_response=True,
            ),
            Quantity(
                "rank",
                Stage.COEFFICIENTS,
                "fit$rank",
                lambda model: Interval(model.rank),
                dependencies=("coef",),
                kind=Kind.COUNT,
                response_independent=True,
            ),
        ),
        is_always_computed=True,
        r_may_fail=False,
    ),
    QuantityGroup(
        (
            Quantity(
                "fitted",
                Stage.COEFFICIENTS,
                "fitted(fit)",
                _derive_fitted,
                axes=(Axis.ROW,),
                dependencies=("coef",),
                each_response=True,
            ),
            Quantity(
                "residuals",
                Stage.COEFFICIENTS,
                "residuals(fit)",
                lambda model: _insert_excluded_rows(model, model.residuals),
                axes=(Axis.ROW,),
                dependencies=("fitted",),
                each_response=True,
            ),
        ),
        r_may_fail=False,
    ),
    QuantityGroup(
        (
            Quantity(
                "df_residual",
                Stage.INFERENCE,
                "df.residual(fit)",
                lambda model: Interval(model.df_residual),
                dependencies=("rank",),
                kind=Kind.COUNT,
                response_independent=True,
            ),
        ),
        is_always_computed=True,
        r_may_fail=False,
    ),
    QuantityGroup(
        (
            Quantity(
                "sigma",
                Stage.INFERENCE,
                f"{R_SUMMARY}$sigma",
                lambda model: model.sigma,
                dependencies=("residuals", "df_residual"),
                each_response=True,
            ),
        ),
        is_always_computed=True,
        r_shared=(R_SUMMARY,),
    ),
)
