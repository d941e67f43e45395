"""`lm` for a Dask frame: from the user's arguments to a fit, in a few passes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from parity.core.options import ROW_OPTIONS
from parity.data.collation import sort_collated
from parity.data.columns import ColumnSource
from parity.data.stored_contrasts import attach_stored_contrast
from parity.data.vectors import Factor, RType
from parity.design.model_frame import (
    FormulaEvaluation,
    ModelOptions,
    drop_unused_levels,
    expand_source_terms,
    parse_option,
    warn_of_computed_missing_rows,
    warn_of_repeated_response,
)
from parity.design.response import build_response
from parity.design.spec import DesignSpec, build_design_spec
from parity.formula.syntax import Name
from parity.formula.terms import Terms
from parity.regression.lm.partitioned.classification import StepCollector
from parity.regression.lm.partitioned.expressions import attach_column
from parity.regression.lm.partitioned.fit import DaskFit
from parity.regression.lm.partitioned.frame import PartitionedFrame
from parity.regression.lm.partitioned.model import DesignRecipe, FrameRecipe
from parity.regression.lm.partitioned.partitions import DaskPartitions
from parity.regression.lm.partitioned.reductions import Reduction, estimate_once, run_estimator
from parity.regression.lm.partitioned.scan import RowScan, scan_partition
from parity.regression.lm.partitioned.schema import DtypeMismatchError
from parity.regression.lm.partitioned.state import DaskModelState, RemoteRows
from parity.regression.lm.partitioned.transforms import TransformPlanner, find_column_names
from parity.regression.lm.solving import validate_tol, warn_of_aliasing


@np.errstate(all="ignore")
def fit_dask_frame(formula: str, collection: Any, options: ModelOptions) -> DaskFit:
    """Fit `formula` to the Dask frame `collection`. See `lm`."""
    tol = validate_tol(options.tol)
    terms = expand_source_terms(formula, ColumnSource(collection._meta))
    for name in ROW_OPTIONS:
        if not isinstance(argument := getattr(options, name), str | None):
            collection = attach_column(collection, f"({name})", argument, name)
            options = replace(options, **{name: f"({name})"})  # type: ignore[arg-type]
    try:
        frame = PartitionedFrame(collection)
        frame_recipe, scan = _scan_rows(frame, terms, options)
    except DtypeMismatchError:  # Dask infers the metadata from one partition, or from no data at all
        frame = PartitionedFrame(collection, trusts_metadata=False)
        frame_recipe, scan = _scan_rows(frame, terms, options)
    warn_of_repeated_response(terms, stacklevel=4)
    for name, row_count in scan.computed_missing_counts.items():
        warn_of_computed_missing_rows(name, row_count, scan.first_computed_missing_rows[name], stacklevel=4)
    scan.require_rows(frame_recipe)

    source, spec = _build_spec(formula, frame, frame_recipe, scan, options)
    recipe = DesignRecipe(replace(frame_recipe, may_have_missing_rows=bool(scan.dropped_count)), spec)
    partitions = DaskPartitions(frame, recipe, scan)
    design = recipe.build_design(frame.make_empty_partition(frame_recipe.names))
    fitted_rows: Any = RemoteRows(scan.fitted_count)
    positive_weight_rows: Any = RemoteRows(scan.positive_weight_count)
    state = DaskModelState(
        source,
        options,
        replace(design.frame, rows=fitted_rows),
        spec,
        replace(design.matrix, rows=fitted_rows),
        replace(design.response, rows=fitted_rows),
        replace(design.matrix, rows=positive_weight_rows),
        replace(design.response, rows=positive_weight_rows),
        partitions.solve(tol),
        intercept_index=0 if terms.intercept else None,
        from_arrays=False,
        dask_partitions=partitions,
    )
    if state.rank < state.matrix.width:
        warn_of_aliasing(state.names, state.solution)
    return DaskFit(state)


def _scan_rows(frame: PartitionedFrame, terms: Terms, options: ModelOptions) -> tuple[FrameRecipe, RowScan]:
    """Find the transform state, and then scan the rows with it."""
    source = ColumnSource(frame.meta)
    arguments = {name: getattr(options, name) for name in ROW_OPTIONS}
    option_nodes = {name: parse_option(source, text) for name, text in arguments.items() if text is not None}
    nodes = [*terms.variables, *option_nodes.values()]
    collector = StepCollector(source)
    for node in nodes:
        collector.add_variable(node)
    names = find_column_names(source, nodes)
    planner = TransformPlanner(frame, names, collector.steps.values())
    planner.fit_steps()
    for node in nodes:
        planner.evaluate(node)
    recipe = FrameRecipe(terms, option_nodes, names, planner.state)
    recipe.evaluate(frame.make_empty_partition(names))  # an invalid option fails before the pass
    reduction = Reduction(names, partial(scan_partition, recipe, options.na_action))
    return recipe, run_estimator(frame, estimate_once(reduction))


def _build_spec(
    formula: str, frame: PartitionedFrame, recipe: FrameRecipe, scan: RowScan, options: ModelOptions
) -> tuple[ColumnSource, DesignSpec]:
    """Code the terms, with the levels that occur in the fitted rows of any partition."""
    partition = frame.make_empty_partition(recipe.names)
    for name, value in partition.values.items():
        partition.values[name] = attach_stored_contrast(value, name, frame.meta.attrs)
    model_frame = recipe.evaluate(partition).frame
    variables = list(model_frame.variables)
    for index, used_levels in scan.used_levels.items():
        factor = variables[index]
        assert isinstance(factor, Factor)
        levels = tuple(sort_collated(used_levels)) if factor.kind == RType.TEXT else factor.levels
        codes = np.flatnonzero([level in used_levels for level in levels])
        variables[index] = drop_unused_levels(
            recipe.terms.variables[index], replace(factor, codes=codes, levels=levels), None
        )
    model_frame = replace(model_frame, variables=variables)
    build_response(model_frame)  # rejects text before it is coded
    source = partition.make_source()
    for node, value in zip(recipe.terms.variables, variables, strict=True):
        if isinstance(node, Name) and value.kind == RType.TEXT:
            source.values[node.name] = value.take(slice(0))  # a text column has its levels only now
    evaluation = FormulaEvaluation(formula, model_frame, recipe.transform_state, source, options, False)
    return source, build_design_spec(evaluation)
