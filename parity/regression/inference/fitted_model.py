"""What the covariance estimators need to know of a fit."""

from collections.abc import Sequence
from typing import Any, Protocol

import pandas as pd

from parity.core.covariance import HCType
from parity.data.arrays import FloatArray
from parity.data.columns import ColumnSource
from parity.design.model_matrix import ModelMatrix
from parity.design.response import Response
from parity.regression.inference.scores import ScoreSource
from parity.regression.linalg.basis import Basis
from parity.regression.linalg.partitions import RowPartitions
from parity.regression.linalg.solution import Solution


class Clusters(Protocol):
    """The clusters of the rows of positive weight, in one or more dimensions."""

    @property
    def counts(self) -> list[int]:
        """The number of clusters in each dimension."""

    def compute_meat(self, source: ScoreSource, hc_type: HCType) -> FloatArray:
        """Return the meat of `sandwich::vcovCL`."""


class FittedModel(Protocol):
    """The part of `LinearModelState` that inference reads. That class is in the layer above this package."""

    @property
    def source(self) -> ColumnSource:
        """The columns of the data."""

    @property
    def positive_weight_matrix(self) -> ModelMatrix:
        """X on the rows of positive weight."""

    @property
    def positive_weight_response(self) -> Response:
        """The response on the rows of positive weight."""

    @property
    def solution(self) -> Solution:
        """The least-squares solution."""

    @property
    def basis(self) -> Basis:
        """The solution in the form that per-row results are computed from."""

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom."""

    @property
    def names(self) -> pd.Index:
        """The names of all columns of X."""

    @property
    def sigmas(self) -> FloatArray:
        """The residual standard error of each response."""

    @property
    def root_correlation(self) -> FloatArray:
        """The bread, with each row scaled to a norm of 1."""

    @property
    def partitions(self) -> RowPartitions:
        """The rows of positive weight."""

    def resolve_clusters(self, groups: Sequence[Any]) -> Clusters:
        """Return the clusters that the `groups` of a `ClusterCovariance` define."""

    def require_rows_in_memory(self, feature: str) -> None:
        """Raise `ParityError`, naming `feature`, if the rows can be read only through `partitions`."""
