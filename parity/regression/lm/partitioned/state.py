"""The state of a fit to a Dask frame, and that of one of its partitions."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from parity.data.arrays import FloatArray
from parity.design.model_frame import ModelOptions
from parity.design.model_matrix import ModelMatrix
from parity.errors import ParityError
from parity.regression.inference.fitted_model import Clusters
from parity.regression.inference.scores import ScoreSource
from parity.regression.linalg.basis import Basis
from parity.regression.linalg.solution import Solution
from parity.regression.lm.partitioned.checksums import CHECKSUM_MODULUS, sum_row_hashes
from parity.regression.lm.partitioned.clusters import ClusterMeats, DaskClusters
from parity.regression.lm.partitioned.frame import Partition
from parity.regression.lm.partitioned.model import DesignRecipe
from parity.regression.lm.partitioned.partitions import DaskPartitions
from parity.regression.lm.partitioned.reductions import run_estimator
from parity.regression.lm.partitioned.statistics import NumberColumn, estimate_quantiles
from parity.regression.lm.state import LinearModelState, RowProperty
from parity.regression.printing.models import MAX_DF_FOR_RESIDUAL_LIST

_ROW_ACCESS = "this operation, which reads the fitted rows,"


def refuse_feature(feature: str) -> NoReturn:
    """Raise the error for a `feature` that needs the rows in memory."""
    raise ParityError(
        f"{feature} is not supported for a fit to a Dask frame: call .compute() on the frame, and fit that"
    )


@dataclass(frozen=True)
class RemoteRows:
    """A selection of rows that has a length and nothing else, so that code for rows in memory fails on it."""

    row_count: int

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, rows: object) -> NoReturn:
        refuse_feature(_ROW_ACCESS)

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        refuse_feature(_ROW_ACCESS)


@dataclass(frozen=True, eq=False)
class PartitionState(LinearModelState):
    """The rows of one partition, with the solution of the whole frame."""

    model: SolvedModel

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom of the whole frame."""
        return self.model.df_residual

    @cached_property
    def basis(self) -> Basis:
        """The basis that all partitions share."""
        return self.model.basis


@dataclass(frozen=True, eq=False)
class SolvedModel:
    """What a worker needs for per-row results. It holds no rows."""

    recipe: DesignRecipe
    options: ModelOptions
    basis: Basis
    intercept_index: int | None
    df_residual: int

    def bind_rows(self, partition: Partition) -> PartitionState:
        """Return the state from which the code for data in memory gives the results of the rows of `partition`."""
        design = self.recipe.build_design(partition)
        return PartitionState(
            partition.make_source(),
            self.options,
            design.frame,
            self.recipe.spec,
            design.matrix,
            design.response,
            design.positive_weight_matrix,
            design.positive_weight_response,
            self.basis.solution,
            self.intercept_index,
            from_arrays=False,
            model=self,
        )


@dataclass(frozen=True, eq=False)
class DaskModelState(LinearModelState):
    """The state of a fit to a Dask frame. Its frame and its matrices describe the columns, and have `RemoteRows`."""

    dask_partitions: DaskPartitions

    @cached_property
    def model(self) -> SolvedModel:
        """The part of this state that is sent to workers."""
        self.basis.prepare_for_partitions()
        return SolvedModel(self.partitions.recipe, self.options, self.basis, self.intercept_index, self.df_residual)

    def require_rows_in_memory(self, feature: str) -> None:
        """Raise `ParityError`, naming `feature`."""
        refuse_feature(feature)

    @property
    def partitions(self) -> DaskPartitions:
        """The rows of positive weight."""
        return self.dask_partitions

    @property
    def dropped_count(self) -> int:
        """The number of rows that were dropped for a missing value."""
        return self.partitions.scan.dropped_count

    def compute_log_weight_sum(self) -> float:
        """Return the sum of the logarithms of the positive weights."""
        return self.partitions.scan.log_weight_sum

    def compute_summary_residuals(self, response_index: int) -> tuple[pd.Series, bool]:
        """Return the exact quartiles of the weighted residuals, or all if R prints all, and whether weights vary."""
        if response_index not in self._summary_residuals:
            self._summary_residuals[response_index] = self._summarise_residuals(response_index)
        scan = self.partitions.scan
        return self._summary_residuals[response_index], scan.min_weight < scan.max_weight

    def resolve_clusters(self, groups: Sequence[Any]) -> Clusters:
        """Return the clusters that the `groups` of a `ClusterCovariance` define."""
        return DaskClusters(self._cluster_meats, groups)

    def solve_submodel(self, matrix: ModelMatrix, tol: float) -> Solution:
        """Solve for `matrix`, which has some of the terms of `positive_weight_matrix`, in any order."""
        term_indices = tuple(map(self.positive_weight_matrix.terms.index, matrix.terms))
        return replace(self.partitions, recipe=replace(self.partitions.recipe, term_indices=term_indices)).solve(tol)

    def has_same(self, row_property: RowProperty, other: LinearModelState) -> bool:
        """Return whether the fitted rows of `other` have the same `row_property`, by their checksums."""
        if not isinstance(other, DaskModelState):
            refuse_feature("a comparison with a model of data in memory")
        return self._row_checksums[row_property] == other._row_checksums[row_property]

    def map_partitions(self, compute: Callable[[PartitionState], pd.Series | pd.DataFrame]) -> Any:
        """Return the Dask collection of the results of `compute` for each partition."""
        has_subset = "subset" in self.partitions.recipe.frame_recipe.options
        return self.partitions.frame.map(
            self._column_names,
            partial(_compute_from_state, self.model, compute),
            drops_rows=has_subset or self.dropped_count > 0 or self.partitions.scan.min_weight == 0,
        )

    @property
    def _column_names(self) -> frozenset[str]:
        return self.partitions.recipe.frame_recipe.names

    @cached_property
    def _summary_residuals(self) -> dict[int, pd.Series]:
        return {}

    @cached_property
    def _cluster_meats(self) -> ClusterMeats:
        return ClusterMeats(self.partitions, ScoreSource(self.basis, float(self.sigmas[0]), self.partitions.row_count))

    @cached_property
    def _row_checksums(self) -> dict[RowProperty, int]:
        compute = partial(_compute_from_state, self.model, _compute_row_checksums)
        totals = self.partitions.frame.reduce(self._column_names, compute, np.add)
        assert totals is not None
        return {row_property: total % CHECKSUM_MODULUS for row_property, total in zip(RowProperty, totals, strict=True)}

    def _summarise_residuals(self, response_index: int) -> pd.Series:
        frame = self.partitions.frame
        compute = partial(_compute_from_state, self.model, partial(_compute_weighted_residuals, response_index))
        if self.df_residual > MAX_DF_FOR_RESIDUAL_LIST:
            column = NumberColumn(self._column_names, lambda partition: compute(partition).to_numpy())
            return pd.Series(run_estimator(frame, estimate_quantiles(column, np.linspace(0, 1, 5))))
        residuals = frame.reduce(self._column_names, compute, lambda first, second: pd.concat([first, second]))
        assert residuals is not None
        ranges = frame.reduce(self._column_names, _find_label_range, operator.add) or []
        is_default_index = all(second and first.stop == second.start for first, second in pairwise([range(0), *ranges]))
        return residuals.set_axis(residuals.index + 1) if is_default_index else residuals  # R numbers rows from 1


def _find_label_range(partition: Partition) -> list[range]:
    """Return the range that the labels of `partition` form, which is empty if they form none."""
    labels = partition.frame.index
    is_consecutive = labels.dtype.kind in "iu" and labels.equals(pd.RangeIndex(labels[0], labels[0] + len(labels)))
    return [range(labels[0], labels[0] + len(labels)) if is_consecutive else range(0)]


def _compute_from_state[Result](
    model: SolvedModel, compute: Callable[[PartitionState], Result], partition: Partition
) -> Result:
    return compute(model.bind_rows(partition))


def _compute_weighted_residuals(response_index: int, state: PartitionState) -> pd.Series:
    residuals: FloatArray = state.compute_residuals(state.matrix, state.response)[response_index]
    if (weights := state.response.select_weights()) is not None:
        residuals = residuals * np.sqrt(weights)
    return pd.Series(residuals, state.frame.get_row_labels(state.matrix.rows), copy=False)


def _compute_row_checksums(state: PartitionState) -> Any:
    """Return a checksum for each `RowProperty`, in which every value is paired with its row's label."""
    labels = pd.util.hash_pandas_object(state.frame.get_row_labels(state.matrix.rows)).to_numpy().astype(np.uint64)
    checksums = []
    for row_property in RowProperty:
        values = 0.0 if row_property is RowProperty.LABELS else state.select_row_values(row_property)
        checksums.append(sum_row_hashes([labels, (np.zeros(len(labels)) + values).view(np.uint64)]))
    return np.array(checksums, object)
