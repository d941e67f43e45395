"""The scores summed by cluster. The sums of disjoint rows merge by addition."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from parity.data.arrays import FloatArray, IndexArray
from parity.design.response import AugmentedMatrix
from parity.regression.inference.scores import ScoreSource

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MAX_DENSE_SUMS = 2**24


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """The sums of the cell features, if there are any, and of the dense ones. Each has a column for each cluster."""

    cells: csr_array | None
    dense: FloatArray

    def __add__(self, other: Self) -> Self:
        cells = None if self.cells is None or other.cells is None else self.cells + other.cells
        return type(self)(cells, self.dense + other.dense)

    def compute_meat(self, source: ScoreSource) -> FloatArray:
        """Return the sum over clusters of the products of their whitened sums, with no small-sample factor."""
        sums, whitening = self.dense, source.basis.whitening
        if self.cells is not None and self.cells.shape[0] * self.cells.shape[1] > _MAX_DENSE_SUMS:
            cross = self.cells @ sums.T
            return source.whiten_gram(
                np.block([[(self.cells @ self.cells.T).toarray(), cross], [cross.T, sums @ sums.T]])
            )
        if self.cells is not None:
            sums = np.vstack([self.cells.toarray(), sums])
        if whitening is not None:
            sums = whitening.T @ sums
        # The scores sum to zero. Rounding would hide the resulting loss of rank in a nearly perfect fit.
        sums = sums - sums.mean(axis=1, keepdims=True)
        return np.asarray(sums @ sums.T)


def sum_cluster_scores(
    source: ScoreSource, augmented: AugmentedMatrix, blocks: list[slice], codes: IndexArray, cluster_count: int
) -> ClusterSums:
    """Sum the scores of `blocks`. `codes` has the cluster, from 0, of each row of `augmented`."""
    from scipy.sparse import csc_array, csr_array

    dense, cell_count = np.zeros(()), 0
    cell_values, cell_features, cell_clusters = [], [], []
    for rows, block in source.iterate_blocks(augmented, blocks):
        row_count = len(block.residuals)
        membership = csc_array((block.residuals, codes[rows], np.arange(row_count + 1)), (cluster_count, row_count))
        dense = dense + membership @ block.features.dense.T
        for slot in block.features.slots:
            cell_count = slot.features.stop
            cell_values.append(slot.multiply_values(block.residuals))
            cell_features.append(slot.features.start + slot.codes)
            cell_clusters.append(codes[rows])
    if not cell_count:
        return ClusterSums(None, dense.T)
    coordinates = np.concatenate(cell_features), np.concatenate(cell_clusters)
    return ClusterSums(csr_array((np.concatenate(cell_values), coordinates), (cell_count, cluster_count)), dense.T)
