"""Dask's query optimizer: which rewrites move rows between partitions, and the expressions that allow for them.

When few columns of Parquet files are read, Dask fuses several files into one partition. Which files it fuses depends on
the whole graph, including what the user does with a lazy result.
"""

from collections.abc import Callable
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
from dask.dataframe.dask_expr import _expr as expressions
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues
from dask.dataframe.dask_expr.io.io import FusedIO
from dask.dataframe.dask_expr.io.parquet import ReadParquet, ReadParquetFSSpec

from parity.errors import ParityError

_ROWWISE_TYPES = (ReadParquet, expressions.Elemwise, expressions.Filter, expressions.DropnaFrame)


class _UnbufferedRead(ReadParquetFSSpec):  # type: ignore[misc]
    """A read of local files without `pre_buffer`, whose I/O threads each retain the memory of a file."""

    @property
    def _plan(self) -> dict[str, Any]:
        plan = super()._plan
        read_options = {"pre_buffer": False} | plan["common_kwargs"].get("read", {})
        return {**plan, "common_kwargs": plan["common_kwargs"] | {"read": read_options}}


class _MapWholeFrame(expressions.MapPartitions):  # type: ignore[misc]
    """A `map_partitions` that keeps every column in the shared input, so that no reader of it causes file fusion.

    If `required_columns` is set, the input is projected to them when nothing else in the graph reads it.
    """

    @property
    def _projection_columns(self) -> Any:
        return self.frame.columns

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if self.required_columns is None:
            return None
        input_names = {node._name for node in self.frame.walk()}
        readers = [
            reader for name in input_names for reference in dependents[name] if (reader := reference()) is not None
        ]
        if {reader._name for reader in readers} - input_names != {self._name}:
            return None
        operands = self.substitute_parameters({"required_columns": None}).operands
        return parent.substitute(self, expressions.MapPartitions(self.frame[self.required_columns], *operands[1:]))


def reads_parquet(collection: Any) -> bool:
    """Return whether `collection` is computed from `read_parquet`."""
    return bool(_find_nodes(collection.expr, ReadParquet))


def sorts_rows(collection: Any) -> bool:
    """Return whether `collection` is sorted. The boundaries of its partitions then depend on the columns read."""
    return bool(_find_nodes(collection.expr, BaseSetIndexSortValues))


def is_rowwise(collection: Any) -> bool:
    """Return whether `collection` is computed row by row from Parquet files, so that fusion only concatenates it."""
    return all(
        isinstance(node, _ROWWISE_TYPES) and not isinstance(node, expressions.ResetIndex)
        for node in collection.expr.walk()
    )


def fuses_files(collection: Any) -> bool:
    """Return whether Dask fuses files when it computes all columns of `collection`."""
    return bool(_find_nodes(collection.expr.simplify().rewrite(kind="tune", rewritten={}), FusedIO))


def list_partition_tasks(collection: Any) -> list[Any]:
    """Return a delayed frame for each partition. Files are not fused, so the partitions are the same in each pass."""
    expression = collection.expr
    if is_rowwise(collection):
        for node in _find_nodes(collection.expr, ReadParquetFSSpec):
            if getattr(node._dataset_info["fs"], "local_file", False):
                expression = expression.substitute(node, _UnbufferedRead(*node.operands))
    with dask.config.set({"optimization.tune.active": False}):
        return list(new_collection(expression).to_delayed())


def map_whole_frame(
    collection: Any,
    function: Callable[[pd.DataFrame], pd.Series | pd.DataFrame],
    meta: pd.Series | pd.DataFrame,
    required_columns: list[Any] | None = None,
) -> Any:
    """Apply `function` to the partitions that `collection` has when all of its columns are computed.

    With `required_columns`, only those are read if the result is computed apart from `collection`.
    """
    mapped = collection.map_partitions(function, meta=meta, enforce_metadata=False).expr
    return new_collection(
        _MapWholeFrame(*mapped.operands).substitute_parameters({"required_columns": required_columns})
    )


def attach_column(collection: Any, name: str, column: Any, description: str) -> Any:
    """Return `collection` with the Dask series `column`, whose rows must be its own, as the column `name`."""
    if not (isinstance(column, dd.Series) and expressions.are_co_aligned(collection.expr, column.expr)):
        raise ParityError(
            f"with a Dask frame, {description} must be a column name, an R expression, or a Dask series that is "
            f"computed from the frame row by row, not this {type(column).__name__}: add it to the frame as a column"
        )
    return collection.assign(**{name: column})


def _find_nodes(expression: Any, node_type: type) -> list[Any]:
    return [node for node in expression.walk() if isinstance(node, node_type)]
