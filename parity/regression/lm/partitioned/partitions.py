"""The solver's `RowPartitions` over a Dask frame."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from parity.data.blocks import make_row_slices
from parity.design.response import AugmentedMatrix
from parity.errors import ParityError
from parity.regression.linalg.partitions import MemoryPartitions, PartitionFunction
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.solver import solve_float64, solve_least_squares
from parity.regression.lm.partitioned.frame import Partition, PartitionedFrame
from parity.regression.lm.partitioned.model import DesignRecipe
from parity.regression.lm.partitioned.scan import RowScan


@dataclass(frozen=True, eq=False)
class DaskPartitions:
    """The rows of positive weight, which are read again for each reduction."""

    frame: PartitionedFrame
    recipe: DesignRecipe
    scan: RowScan

    @property
    def row_count(self) -> int:
        """The number of rows in all partitions."""
        return self.scan.positive_weight_count

    @cached_property
    def _sample(self) -> AugmentedMatrix:
        return self.recipe.build_augmented_matrix(self.scan.sample.partition)

    def take_sample(self, size: int) -> AugmentedMatrix:
        """Return at most `size` rows of the sample that the scan took."""
        return MemoryPartitions(self._sample).take_sample(size)

    def reduce_partitions[Result](
        self,
        compute: PartitionFunction[Result],
        block_size: int,
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """Call `compute` for each partition that has rows, and `combine` the results in row order."""
        recipe = self.recipe

        def compute_partition(partition: Partition) -> Result | None:
            augmented = recipe.build_augmented_matrix(partition)
            blocks = make_row_slices(augmented.row_count, block_size)
            return compute(augmented, blocks) if blocks else None

        result = self.frame.reduce(recipe.frame_recipe.names, compute_partition, combine)
        assert result is not None  # the scan found rows, and the checksums show that they are unchanged
        return result

    def solve(self, tol: float) -> Solution:
        """Solve the least-squares problem."""
        sample = self._sample
        if sample.row_count == self.row_count:  # all rows, so exact arithmetic is available too
            return solve_least_squares(sample.matrix, sample.response, tol)
        solution = solve_float64(self, sample.matrix.width, sample.width, tol)
        if solution is None:
            raise ParityError(
                "the model cannot be solved accurately in float64, and exact arithmetic is not available for a Dask "
                "frame: rescale the columns whose values are extremely large or small, or fit the data in memory"
            )
        return solution
