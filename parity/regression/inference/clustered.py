"""The meat of one-way and multi-way clustered covariances (Cameron, Gelbach and Miller, 2011)."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import combinations

import numpy as np
import pandas as pd

from parity.core.covariance import HCType
from parity.data.arrays import FloatArray, IndexArray
from parity.data.blocks import make_row_slices, map_blocks_parallel
from parity.design.response import AugmentedMatrix
from parity.regression.inference.cluster_sums import sum_cluster_scores
from parity.regression.inference.heteroskedastic import compute_hc_meat
from parity.regression.inference.scores import (
    ScoreSource,
    UndefinedCovarianceError,
    compute_leverage_tolerance,
)
from parity.regression.linalg.partitions import MemoryPartitions

LEVERAGE_EXPONENTS = {HCType.HC2: -0.5, HCType.HC3: -1.0}  # of I − H, for a cluster's block H of the hat matrix
_MAX_CLUSTER_SUM_CELLS = 2**20


def compute_cluster_meat(
    source: ScoreSource, augmented: AugmentedMatrix, groups: Sequence[IndexArray], hc_type: HCType
) -> FloatArray:
    """Return the meat of `sandwich::vcovCL`. Each of `groups` numbers the clusters of the rows from 0, with no gaps."""

    def compute_one_way_meat(dimensions: tuple[IndexArray, ...]) -> FloatArray:
        return _compute_one_way_meat(source, augmented, reduce(_intersect_clusters, dimensions), hc_type)

    return combine_one_way_meats(source, groups, compute_one_way_meat, hc_type)


def combine_one_way_meats[Group](
    source: ScoreSource,
    groups: Sequence[Group],
    compute_one_way_meat: Callable[[tuple[Group, ...]], FloatArray],
    hc_type: HCType,
) -> FloatArray:
    """Return the multi-way meat, from the one-way meat of each intersection of `groups`."""
    meat = np.zeros((source.rank, source.rank))
    for dimension_count in range(1, len(groups) + 1):
        sign = 1 if dimension_count % 2 else -1  # inclusion and exclusion
        for dimensions in combinations(groups, dimension_count):
            meat += sign * compute_one_way_meat(dimensions)
    if hc_type is HCType.HC1:
        meat *= (source.row_count - 1) / (source.row_count - source.rank)
    return meat


def _intersect_clusters(first: IndexArray, second: IndexArray) -> IndexArray:
    return np.asarray(pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0])


def _compute_one_way_meat(
    source: ScoreSource, augmented: AugmentedMatrix, codes: IndexArray, hc_type: HCType
) -> FloatArray:
    cluster_count, exponent = int(codes.max()) + 1, LEVERAGE_EXPONENTS.get(hc_type)
    partitions = MemoryPartitions(augmented)
    correction = 1 if exponent else cluster_count / (cluster_count - 1)
    if cluster_count == source.row_count:
        return compute_hc_meat(source, partitions, hc_type if exponent else HCType.HC0) * correction
    source.basis.prepare_for_partitions()
    if exponent or (cluster_count * source.rank > _MAX_CLUSTER_SUM_CELLS and not source.basis.has_cells):
        meat = accumulate_whole_clusters(source, augmented, codes, exponent)
    else:
        sum_partition = partial(sum_cluster_scores, source, codes=codes, cluster_count=cluster_count)
        meat = partitions.reduce_partitions(sum_partition, source.block_size).compute_meat(source)
    return meat * correction


def accumulate_whole_clusters(
    source: ScoreSource, augmented: AugmentedMatrix, codes: IndexArray, exponent: float | None
) -> FloatArray:
    """Visit the rows cluster by cluster, in batches of equal size, so that nothing is stored for all clusters."""
    sizes = np.bincount(codes)
    size_ranks = np.empty(len(sizes), np.int64)
    size_ranks[np.argsort(sizes, kind="stable")] = np.arange(len(sizes))
    # Sorting keys that contain the row index is several times as fast as a stable argsort.
    row_order = np.sort(size_ranks[codes] * len(codes) + np.arange(len(codes))) % len(codes)
    sizes.sort()
    starts = np.cumsum(sizes) - sizes

    def accumulate_partition(blocks: list[slice]) -> FloatArray:
        meat = np.zeros((source.rank, source.rank))
        for rows in blocks:
            first, stop = starts.searchsorted([rows.start, rows.stop])  # the clusters that begin in this block
            for size, index, count in zip(*np.unique(sizes[first:stop], True, return_counts=True), strict=True):
                start = starts[first + index]
                cluster_rows = row_order[start : start + count * size].reshape(-1, size)
                sums = _sum_adjusted_scores(source, augmented, cluster_rows, exponent)
                meat += sums.T @ sums
        return meat

    return reduce(
        np.add, map_blocks_parallel(accumulate_partition, source.row_count, source.rank, source.whitened_block_size)
    )


def _sum_adjusted_scores(
    source: ScoreSource, augmented: AugmentedMatrix, cluster_rows: IndexArray, exponent: float | None
) -> FloatArray:
    """Return Qᵀ·W⁻¹·(I − Q·Qᵀ)^exponent·W·e for each cluster, which is a row of `cluster_rows`.

    Where the weights are constant within a cluster, W cancels and this is the estimator of Bell and McCaffrey (2002).
    Elsewhere W gives sandwich's result. With g(h) = ((1 − h)^exponent − 1) / h, the power is I + Q·g(Qᵀ·Q)·Qᵀ, so a
    large cluster needs only matrices of the order of the rank.
    """
    cluster_count, size = cluster_rows.shape
    sums, weighted_sums = np.zeros((2, cluster_count, source.rank))
    grams = inverse_weight_grams = np.zeros(())
    member_slices = make_row_slices(size, max(source.whitened_block_size, source.rank))
    for rows, block in source.iterate_blocks(
        augmented, [cluster_rows[:, members].ravel() for members in member_slices]
    ):
        whitened = (
            source.basis.whiten_features(block.features).reshape(source.rank, cluster_count, -1).transpose(1, 0, 2)
        )
        residuals = block.residuals.reshape(cluster_count, -1)
        sums += np.matvec(whitened, residuals)
        if exponent is None:
            continue
        whitened = divided = np.ascontiguousarray(whitened)
        if (sqrt_weights := augmented.response.compute_sqrt_weights(rows)) is not None:
            weights = sqrt_weights.reshape(cluster_count, -1) ** 2
            residuals, divided = residuals * weights, whitened / weights[:, None]
        if size < source.rank:
            hat_blocks = whitened.mT @ whitened
            corrections = _apply_correction(source, hat_blocks, np.matvec(hat_blocks, residuals), exponent)
            return np.asarray(sums + np.matvec(divided, corrections))
        weighted_sums += np.matvec(whitened, residuals)
        grams = grams + whitened @ whitened.mT
        inverse_weight_grams = grams if sqrt_weights is None else inverse_weight_grams + divided @ whitened.mT
    if exponent is not None:
        sums += np.matvec(inverse_weight_grams, _apply_correction(source, grams, weighted_sums, exponent))
    return np.asarray(sums)


def _apply_correction(source: ScoreSource, grams: FloatArray, vectors: FloatArray, exponent: float) -> FloatArray:
    """Multiply each of `vectors` by g(gram), where g(h) = ((1 − h)^exponent − 1) / h."""
    leverage, eigenvectors = np.linalg.eigh(grams)
    # A Gram matrix is a sum over many rows, so it has more rounding error than the leverage of one row.
    if leverage.max() > 1 - compute_leverage_tolerance(source.basis.solution) * np.sqrt(source.row_count):
        raise UndefinedCovarianceError(
            "a cluster has a leverage of 1, because it alone determines a coefficient, as with a dummy variable for "
            'each cluster. Use hc_type="HC1"'
        )
    factors = np.where(leverage == 0, -exponent, np.expm1(exponent * np.log1p(-leverage)) / leverage)
    return np.asarray(np.matvec(eigenvectors, np.vecmat(vectors, eigenvectors) * factors))
