"""The result of `lm` for a Dask frame."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from operator import attrgetter, methodcaller
from typing import Any, NoReturn

import pandas as pd

from parity.data.blocks import run_blocks_serially
from parity.data.columns import ColumnSource
from parity.data.frames import is_dask_frame
from parity.design.model_frame import parse_option
from parity.errors import ParityError
from parity.formula.syntax import find_names
from parity.regression.lm.fit import Fit
from parity.regression.lm.partitioned.classification import StepCollector, Strategy, make_refusal
from parity.regression.lm.partitioned.frame import Partition, PartitionedFrame
from parity.regression.lm.partitioned.state import DaskModelState, PartitionState, SolvedModel, refuse_feature
from parity.regression.lm.partitioned.transforms import TransformPlanner, find_column_names


def _define_lazy_method(name: str) -> Any:
    def compute_lazily(self: DaskFit) -> Any:
        return self._map_partitions(methodcaller(name))

    compute_lazily.__doc__ = f"Return `Fit.{name}` as a lazy Dask collection."
    return compute_lazily


def _define_refused_method(name: str) -> Any:
    def refuse(self: DaskFit, *arguments: Any, **options: Any) -> NoReturn:
        refuse_feature(f"{name}()")

    refuse.__doc__ = f"Raise `ParityError`, because `Fit.{name}` needs the rows in memory."
    return refuse


class DaskFit(Fit):
    """A `Fit` whose per-row results are lazy Dask collections, with the index of the frame."""

    state: DaskModelState

    hatvalues = _define_lazy_method("hatvalues")
    rstandard = _define_lazy_method("rstandard")
    rstudent = _define_lazy_method("rstudent")
    cooks_distance = _define_lazy_method("cooks_distance")
    dffits = _define_lazy_method("dffits")
    dfbetas = _define_lazy_method("dfbetas")
    model_matrix = _define_lazy_method("model_matrix")
    to_frame = _define_lazy_method("to_frame")

    plot = _define_refused_method("plot")
    update_formula = _define_refused_method("update_formula")
    select_terms = _define_refused_method("select_terms")
    test_breusch_pagan = _define_refused_method("test_breusch_pagan")
    test_breusch_godfrey = _define_refused_method("test_breusch_godfrey")
    test_reset = _define_refused_method("test_reset")

    @property
    def fitted(self) -> Any:
        """The fitted values, including the offset, as a lazy Dask collection."""
        return self._map_partitions(attrgetter("fitted"))

    @property
    def residuals(self) -> Any:
        """The unweighted residuals, as a lazy Dask collection."""
        return self._map_partitions(attrgetter("residuals"))

    @property
    def weights(self) -> Any:
        """The weights as a lazy Dask series, or None for an unweighted fit."""
        return None if self.state.response.weights is None else self._map_partitions(attrgetter("weights"))

    @property
    def dropped(self) -> Any:
        """The labels of the rows that were dropped for a missing value, as a lazy Dask index."""
        return self._map_partitions(lambda fit: pd.Series(0, fit.dropped)).index

    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        weights: Any = None,
        offset: Any = None,
    ) -> Any:
        """Predict as `Fit.predict` does. The result is lazy for the fitted rows and for a Dask frame."""
        options = {"interval": interval, "level": level, "se_fit": se_fit, "weights": weights, "offset": offset}
        if new is not None and not is_dask_frame(new):
            return super().predict(new, interval, level, se_fit, weights, offset)
        for name, argument in (("weights", weights), ("offset", offset)):
            is_scalar = name == "weights" and isinstance(argument, Real)
            if not (argument is None or is_scalar or (new is not None and isinstance(argument, str))):
                raise ParityError(
                    f"for the rows of a Dask frame, {name} must be a column name or an R expression, with the frame "
                    "passed as `new`"
                )
        if new is None:
            return self._map_partitions(methodcaller("predict", **options))
        return _predict_frame(self.state, PartitionedFrame(new), options)

    def _map_partitions(self, compute: Callable[[Fit], pd.Series | pd.DataFrame]) -> Any:
        return self.state.map_partitions(partial(_compute_from_fit, compute))


def _compute_from_fit[Result](compute: Callable[[Fit], Result], state: PartitionState) -> Result:
    return compute(Fit(state))


def _predict_frame(state: DaskModelState, new: PartitionedFrame, options: dict[str, Any]) -> Any:
    source, spec = ColumnSource(new.meta, "new", state.spec.training_names), state.spec
    collector = StepCollector(source)
    nodes = list(spec.formula_terms.variables[1:])
    for name in ("weights", "offset"):
        if isinstance(options[name], str):
            nodes.append(parse_option(source, options[name]))
            if name == "offset" or any(used_name in source for used_name in find_names(nodes[-1])):
                collector.add_variable(nodes[-1])
    for step in collector.steps.values():
        if step.strategy is not Strategy.ROWWISE:
            raise make_refusal(step.node, "it needs the whole column of the new rows")
    if options["offset"] is None and spec.offset_option not in (None, "(offset)"):
        nodes.append(parse_option(state.source, str(spec.offset_option)))
    names = find_column_names(source, nodes)
    if collector.steps:
        TransformPlanner(new, names, collector.steps.values()).fit_steps()  # refuses recycling
    fitted_columns = state.partitions.frame.make_empty_partition(state.partitions.recipe.frame_recipe.names)
    predict = partial(_predict_partition, state.model, fitted_columns, options)
    selected = new.select_columns(names)
    return selected.map_partitions(predict, meta=predict(selected._meta), enforce_metadata=False)


def _predict_partition(
    model: SolvedModel, fitted_columns: Partition, options: dict[str, Any], new: pd.DataFrame
) -> pd.Series | pd.DataFrame:
    with run_blocks_serially():
        return Fit(model.bind_rows(fitted_columns)).predict(new, **options)
