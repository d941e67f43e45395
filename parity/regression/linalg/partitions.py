"""The rows of a least-squares problem as the solver and the covariance estimators see them: partitions of blocks."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Protocol

import numpy as np

from parity.data.arrays import FloatArray
from parity.data.blocks import map_blocks_parallel
from parity.design.model_matrix import map_to_data_rows
from parity.design.response import AugmentedMatrix

_GOLDEN_RATIO_CONJUGATE = (math.sqrt(5) - 1) / 2

# Receives a matrix and consecutive slices of its rows, of which there is at least one.
type PartitionFunction[Result] = Callable[[AugmentedMatrix, list[slice]], Result]


def make_even_sequence(length: int) -> FloatArray:
    """Return a low-discrepancy sequence in [0, 1): each prefix covers the interval evenly, and it is not periodic."""
    return np.arange(length) * _GOLDEN_RATIO_CONJUGATE % 1


class RowPartitions(Protocol):
    """The rows of [X, y − offset] whose weight is positive. Every partition has the same columns."""

    @property
    def row_count(self) -> int:
        """The number of rows in all partitions."""

    def take_sample(self, size: int) -> AugmentedMatrix:
        """Return about `size` rows that are spread over the data. A poor or a smaller sample costs only time."""

    def reduce_partitions[Result](
        self,
        compute: PartitionFunction[Result],
        block_size: int,
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """Call `compute` for each partition that has rows, and `combine` the results in an order that is fixed."""


@dataclass(frozen=True, eq=False)
class MemoryPartitions:
    """Rows that are in memory, processed on a thread pool."""

    augmented: AugmentedMatrix

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return self.augmented.row_count

    def take_sample(self, size: int) -> AugmentedMatrix:
        """Return `size` rows, or all if there are no more."""
        if size >= self.row_count:
            return self.augmented
        indices = np.sort(make_even_sequence(size) * self.row_count).astype(np.intp)
        matrix, response = self.augmented.matrix, self.augmented.response
        rows = np.asarray(map_to_data_rows(matrix.rows, indices))
        return AugmentedMatrix(replace(matrix, rows=rows), replace(response, rows=rows))

    def reduce_partitions[Result](
        self,
        compute: PartitionFunction[Result],
        block_size: int,
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """Call `compute` for each partition, and `combine` the results in row order."""
        augmented = self.augmented
        results = map_blocks_parallel(
            lambda blocks: compute(augmented, blocks), self.row_count, augmented.width, block_size
        )
        return reduce(combine, results)
