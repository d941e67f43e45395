"""Clustered covariances of a Dask frame, whose clusters may span partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from parity.core.covariance import HCType
from parity.data.arrays import FloatArray, IndexArray
from parity.data.blocks import make_row_slices
from parity.data.names import resolve_column_name
from parity.design.response import AugmentedMatrix
from parity.errors import ParityError
from parity.regression.inference.cluster_sums import ClusterSums, sum_cluster_scores
from parity.regression.inference.clustered import LEVERAGE_EXPONENTS, accumulate_whole_clusters, combine_one_way_meats
from parity.regression.inference.scores import ScoreSource
from parity.regression.lm.partitioned.frame import Partition
from parity.regression.lm.partitioned.model import DesignRecipe, list_rows
from parity.regression.lm.partitioned.partitions import DaskPartitions

_MAX_MERGED_VALUES = 2**22  # with more sums than this, the rows are shuffled by cluster instead

type Dimensions = tuple[str, ...]


class _TooManyClustersError(ParityError):
    """The sums of all clusters do not fit in `_MAX_MERGED_VALUES`."""


@dataclass(frozen=True, eq=False)
class _LabelledSums:
    """The scores summed by cluster, with a row of `labels` for each cluster."""

    labels: pd.DataFrame
    sums: ClusterSums

    def __add__(self, other: Self) -> Self:
        codes, labels = _factorize_rows(pd.concat([self.labels, other.labels], ignore_index=True))
        _check_cluster_count(len(labels), len(self.sums.dense))
        indicators = csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
        dense = np.hstack([self.sums.dense, other.sums.dense]) @ indicators
        if self.sums.cells is None or other.sums.cells is None:
            return type(self)(labels, ClusterSums(None, dense))
        return type(self)(
            labels, ClusterSums(csr_array(hstack([self.sums.cells, other.sums.cells]) @ indicators), dense)
        )


@dataclass(frozen=True, eq=False)
class _OneWayMeat:
    """A meat without a small-sample factor. Those of disjoint clusters merge by addition."""

    meat: FloatArray
    cluster_count: int

    def __add__(self, other: Self) -> Self:
        return type(self)(self.meat + other.meat, self.cluster_count + other.cluster_count)


@dataclass(frozen=True, eq=False)
class ClusterMeats:
    """The one-way meats of a fit. Each takes a pass, so it is kept."""

    partitions: DaskPartitions
    source: ScoreSource
    _cache: dict[tuple[Dimensions, float | None], _OneWayMeat] = field(default_factory=dict)

    def resolve_meat(self, dimensions: Dimensions, exponent: float | None = None) -> _OneWayMeat:
        """Return the meat for the intersection of `dimensions`, with I − H raised to `exponent` if it is given."""
        key = (tuple(sorted(set(dimensions))), exponent)
        if key not in self._cache:
            self._cache[key] = self._compute_meat(*key)
        return self._cache[key]

    def _compute_meat(self, dimensions: Dimensions, exponent: float | None) -> _OneWayMeat:
        frame, recipe, source = self.partitions.frame, self.partitions.recipe, self.source
        names = recipe.frame_recipe.names
        source.basis.prepare_for_partitions()
        if exponent is None:
            try:
                sum_scores = partial(_sum_scores, recipe, source, dimensions)
                totals = frame.reduce(names, sum_scores, _LabelledSums.__add__, dimensions)
            except _TooManyClustersError:
                pass
            else:
                assert totals is not None
                return _OneWayMeat(totals.sums.compute_meat(source), len(totals.labels))
        compute = partial(_compute_grouped_meat, recipe, source, dimensions, exponent)
        meat = frame.reduce(names, compute, _OneWayMeat.__add__, dimensions, is_grouped=True)
        assert meat is not None
        return meat


class DaskClusters:
    """The `Clusters` of a Dask frame."""

    def __init__(self, meats: ClusterMeats, groups: Sequence[Any]) -> None:
        column_names = list(map(str, meats.partitions.frame.meta.columns))
        self._meats = meats
        self._names = [_resolve_cluster_name(group, column_names) for group in groups]
        self.counts = [meats.resolve_meat((name,)).cluster_count for name in self._names]
        for name, cluster_count in zip(self._names, self.counts, strict=True):
            if cluster_count < 2:
                raise ParityError(
                    f"the cluster column {name!r} has only one cluster in the fitted rows, and at least 2 are needed"
                )

    def compute_meat(self, source: ScoreSource, hc_type: HCType) -> FloatArray:
        """Return the meat of `sandwich::vcovCL`."""
        exponent = LEVERAGE_EXPONENTS.get(hc_type)

        def compute_one_way_meat(dimensions: Dimensions) -> FloatArray:
            result = self._meats.resolve_meat(dimensions, exponent)
            return result.meat if exponent else result.meat * (result.cluster_count / (result.cluster_count - 1))

        return combine_one_way_meats(source, self._names, compute_one_way_meat, hc_type)


def _resolve_cluster_name(group: Any, column_names: list[str]) -> str:
    if not isinstance(group, str):
        raise ParityError(
            f"with a Dask frame, a cluster group must be a column name, not a {type(group).__name__}: "
            "add it to the frame as a column before the fit"
        )
    if (name := resolve_column_name(group, column_names)) is None:
        raise ParityError(f"data has no column named {group!r}")
    return name


def _check_cluster_count(cluster_count: int, score_width: int) -> None:
    if cluster_count * max(score_width, 8) > _MAX_MERGED_VALUES:
        raise _TooManyClustersError


def _factorize_rows(labels: pd.DataFrame) -> tuple[IndexArray, pd.DataFrame]:
    """Return the number of each row's combination of labels, and the distinct combinations."""
    codes = np.zeros(len(labels), np.int64)
    for _, column in labels.items():
        column_codes, distinct_labels = pd.factorize(column)
        codes = pd.factorize(codes * len(distinct_labels) + column_codes)[0] if codes.any() else column_codes
    representative_rows = np.empty(codes.max() + 1, np.intp)
    representative_rows[codes] = np.arange(len(codes))
    return codes, labels.take(representative_rows).reset_index(drop=True)


def _label_rows(
    augmented: AugmentedMatrix, dimensions: Dimensions, partition: Partition
) -> tuple[IndexArray, pd.DataFrame]:
    rows = augmented.matrix.rows
    labels = partition.frame[list(dimensions)]
    labels = labels if rows is None else labels.take(rows)
    for name, column in labels.items():
        if column.hasnans:
            row = list_rows(rows, len(labels))[column.isna().argmax()]
            raise ParityError(
                f"the cluster column {name!r} is missing in {partition.describe_row(row)}, which the fit uses: "
                "give that row a label, or fit the model without it"
            )
    return _factorize_rows(labels)


def _sum_scores(
    recipe: DesignRecipe, source: ScoreSource, dimensions: Dimensions, partition: Partition
) -> _LabelledSums | None:
    augmented = recipe.build_augmented_matrix(partition)
    if not augmented.row_count:
        return None
    codes, labels = _label_rows(augmented, dimensions, partition)
    _check_cluster_count(len(labels), source.basis.block_width)
    blocks = make_row_slices(augmented.row_count, source.block_size)
    return _LabelledSums(labels, sum_cluster_scores(source, augmented, blocks, codes, len(labels)))


def _compute_grouped_meat(
    recipe: DesignRecipe, source: ScoreSource, dimensions: Dimensions, exponent: float | None, partition: Partition
) -> _OneWayMeat | None:
    """Return the meat of a partition that holds every row of its clusters."""
    augmented = recipe.build_augmented_matrix(partition)
    if not augmented.row_count:
        return None
    codes, labels = _label_rows(augmented, dimensions, partition)
    return _OneWayMeat(accumulate_whole_clusters(source, augmented, codes, exponent), len(labels))
