"""The inputs and the solution of a fit, and the unlabelled arrays that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from parity.core.options import DEFAULT_TOL
from parity.data.arrays import FloatArray
from parity.data.columns import ColumnSource
from parity.design.aliasing import insert_aliased_nan
from parity.design.model_frame import ModelFrame, ModelOptions
from parity.design.model_matrix import ModelMatrix
from parity.design.response import AugmentedMatrix, Response
from parity.design.spec import DesignSpec
from parity.regression.inference.cluster_labels import MemoryClusters
from parity.regression.inference.fitted_model import Clusters
from parity.regression.linalg.basis import Basis
from parity.regression.linalg.partitions import MemoryPartitions, RowPartitions
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.solver import solve_least_squares


class RowProperty(StrEnum):
    """A property of the fitted rows that nested models must share."""

    LABELS = auto()
    RESPONSE = auto()
    WEIGHTS = auto()
    OFFSET = auto()


@dataclass(frozen=True, eq=False)
class LinearModelState:
    """Everything that a fit stores. Per-row results have one row for each response."""

    source: ColumnSource
    options: ModelOptions
    frame: ModelFrame
    spec: DesignSpec
    matrix: ModelMatrix
    response: Response
    positive_weight_matrix: ModelMatrix
    positive_weight_response: Response
    solution: Solution
    intercept_index: int | None  # the constant column of X
    from_arrays: bool

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return len(self.solution.kept)

    @property
    def can_deletion_change_aliasing(self) -> bool:
        """Whether an aliased column can take the place of a removed one, or the default `tol` of a refit drops more."""
        return self.rank < self.matrix.width or self.options.tol < DEFAULT_TOL

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""
        return len(self.positive_weight_matrix) - len(self.solution.kept)

    @property
    def names(self) -> pd.Index:
        """A new index of the names of all columns of X."""
        return make_name_index(tuple(self.matrix.names))

    @property
    def kept_names(self) -> pd.Index:
        """A new index of the names of the columns that are not aliased."""
        return self.names if self.rank == self.matrix.width else self.names[self.solution.kept]

    @cached_property
    def sigmas(self) -> FloatArray:
        """The residual standard error of each response."""
        return self.solution.residual_norms / (math.sqrt(self.df_residual) or math.nan)

    @cached_property
    def root_correlation(self) -> FloatArray:
        """A matrix whose product with its transpose is the correlation matrix of the coefficients."""
        return self.solution.root_covariance / self.solution.unscaled_std_errors[:, None]

    def expand_to_all_columns(self, values: FloatArray) -> FloatArray:
        """Expand the first axis of `values` from the kept columns to all columns, with NaN for the aliased."""
        if len(values) == self.matrix.width:
            return values.copy()
        return insert_aliased_nan(values, self.solution.kept, self.matrix.width)

    @cached_property
    def basis(self) -> Basis:
        """The solution in the form that per-row results are computed from."""
        return Basis.from_solution(self.solution, self.matrix)

    def compute_predictions(self, matrix: ModelMatrix, offset: FloatArray | None) -> FloatArray:
        """Return Xβ + `offset` for the rows of `matrix`."""
        values = self.basis.compute_predictions(matrix)
        return values if offset is None else values + offset

    def compute_residuals(self, matrix: ModelMatrix, response: Response) -> FloatArray:
        """Return the unweighted residuals for the rows of `matrix` and `response`."""
        if not self.df_residual and len(matrix) == len(self.positive_weight_matrix):
            return np.zeros((response.width, len(matrix)))
        return self.basis.compute_residuals(matrix, response)

    # A fit to a Dask frame overrides the members below, which are the way in which inference reads the rows.

    def require_rows_in_memory(self, feature: str) -> None:
        """Raise `ParityError`, naming `feature`, if the rows can be read only through `partitions`."""

    @property
    def partitions(self) -> RowPartitions:
        """The rows of positive weight."""
        return MemoryPartitions(AugmentedMatrix(self.positive_weight_matrix, self.positive_weight_response))

    @property
    def dropped_count(self) -> int:
        """The number of rows that were dropped for a missing value."""
        return len(self.frame.dropped)

    def compute_log_weight_sum(self) -> float:
        """Return the sum of the logarithms of the positive weights."""
        weights = self.positive_weight_response.select_weights()
        return 0 if weights is None else np.log(weights).sum()

    def compute_summary_residuals(self, response_index: int) -> tuple[pd.Series, bool]:
        """Return the weighted residuals that a summary prints, and whether the weights vary."""
        residuals = self.compute_residuals(self.matrix, self.response)[response_index]
        weights = self.response.select_weights()
        if weights is None:
            weights = np.ones(1)
        labels = self.frame.get_row_labels(self.matrix.rows)
        if self.frame.row_labels.equals(pd.RangeIndex(self.frame.length)):
            labels = labels + 1  # R numbers rows from 1
        return pd.Series(residuals * np.sqrt(weights), labels), bool(weights.min() < weights.max())

    def resolve_clusters(self, groups: Sequence[Any]) -> Clusters:
        """Return the clusters that the `groups` of a `ClusterCovariance` define."""
        return MemoryClusters(self, groups)

    def solve_submodel(self, matrix: ModelMatrix, tol: float) -> Solution:
        """Solve for `matrix`, which has some of the terms of `positive_weight_matrix`, in any order."""
        return solve_least_squares(matrix, self.positive_weight_response, tol)

    def has_same(self, row_property: RowProperty, other: LinearModelState) -> bool:
        """Return whether the fitted rows of `other` have the same `row_property`. Test the labels first."""
        other.require_rows_in_memory("a comparison with a model of data in memory")
        if row_property is RowProperty.LABELS:
            return self.frame.get_row_labels(self.matrix.rows).equals(other.frame.get_row_labels(other.matrix.rows))
        return bool(np.all(self.select_row_values(row_property) == other.select_row_values(row_property)))

    def select_row_values(self, row_property: RowProperty) -> FloatArray | float:
        """Return the response, the weights or the offset of the fitted rows. Absent ones give a scalar."""
        if row_property is RowProperty.RESPONSE:
            return self.response.select_y().ravel()
        if row_property is RowProperty.WEIGHTS:
            return 1.0 if (weights := self.response.select_weights()) is None else weights
        return 0.0 if (offset := self.response.select_offset()) is None else offset


@lru_cache(maxsize=256)
def _get_cached_index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names, dtype=str)


def make_name_index(names: tuple[str, ...]) -> pd.Index:
    """Return a view of a cached index of `names`, because building an index takes longer than a small fit."""
    return _get_cached_index(names).view()
