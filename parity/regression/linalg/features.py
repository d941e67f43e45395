"""Blocks of features, and their Gram matrices, which merge by addition.

The features of a row are those of its cells (see `parity.design.cells`), followed by dense columns.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from parity.data.arrays import FloatArray, IndexArray
from parity.design.cells import CellDesign

_MAX_THIN_WIDTH = 4  # BLAS is slow on so few columns


class Slot(NamedTuple):
    """Row i has the value `values[i]`, or 1 if `values` is None, in the feature `features.start + codes[i]`."""

    features: slice
    codes: IndexArray
    values: FloatArray | None

    def multiply_values(self, factors: FloatArray) -> FloatArray:
        """Return the value of each row times its entry on the last axis of `factors`."""
        return factors if self.values is None else self.values * factors

    def sum_by_cell(self, factors: FloatArray | None) -> FloatArray:
        """Return the sum of `multiply_values(factors)` over the rows of each cell."""
        weights = self.values if factors is None else self.multiply_values(factors)
        return np.asarray(np.bincount(self.codes, weights, self.features.stop - self.features.start))

    def look_up(self, table: FloatArray) -> FloatArray:
        """Return the transposed product of these features and their rows of `table`."""
        return self.multiply_values(table[self.features].take(self.codes, axis=0, mode="clip").T)


@dataclass(eq=False)
class FeatureBlock:
    """The features of some rows. `dense` is transposed."""

    slots: list[Slot]
    dense: FloatArray

    def scale_rows(self, factors: FloatArray) -> None:
        """Multiply each row by its entry of `factors`, in place."""
        self.dense *= factors
        self.slots = [slot._replace(values=slot.multiply_values(factors)) for slot in self.slots]

    def multiply(self, table: FloatArray) -> FloatArray:
        """Return the transposed product of the features and `table`, which has a row for each feature."""
        product: FloatArray = table[len(table) - len(self.dense) :].T @ self.dense
        for slot in self.slots:
            product += slot.look_up(table)
        return product

    def find_rows_beyond(self, limits: FloatArray, dense_start: int) -> NDArray[np.bool_]:
        """Return the mask of rows in which one of the leading features exceeds its entry of `limits` in magnitude."""
        dense_limits = limits[dense_start:, None]
        is_beyond: NDArray[np.bool_] = np.logical_or.reduce(np.abs(self.dense[: len(dense_limits)]) > dense_limits)
        for slot in self.slots:
            is_beyond |= limits[slot.features][slot.codes] < (1 if slot.values is None else np.abs(slot.values))
        return is_beyond

    def compute_quadratic_forms(self, matrix: FloatArray) -> FloatArray:
        """Return fᵀ·`matrix`·f for the features f of each row. `matrix` is symmetric."""
        dense_start = len(matrix) - len(self.dense)
        table = matrix[:, dense_start:] * np.where(np.arange(len(matrix)) < dense_start, 2, 1)[:, None]
        forms = np.einsum("ij,ij->j", self.multiply(table), self.dense)
        for slot, other in combinations_with_replacement(self.slots, 2):
            entries = matrix[slot.features, other.features][slot.codes, other.codes]
            forms += slot.multiply_values(other.multiply_values(entries)) * (1 if slot is other else 2)
        return np.asarray(forms)


@dataclass(eq=False)
class FeatureGram:
    """The sums of products of features. Within the first slot, only those of a feature with itself are not zero."""

    first_slot: FloatArray  # the diagonal for the first slot
    cells: FloatArray  # of all cell features with those after the first slot; only the upper triangle is filled
    cross: FloatArray  # of the dense columns with the cell features
    dense: FloatArray

    @classmethod
    def allocate(cls, design: CellDesign, dense_width: int, *, has_cell_products: bool = True) -> Self:
        """Return the Gram matrix of no rows. Without `has_cell_products`, only `cross` and `dense` are accumulated."""
        cell_feature_count = design.cell_feature_count
        first_count = design.groups[0].cell_count if design.groups and has_cell_products else 0
        cell_shape = (cell_feature_count, cell_feature_count - first_count) if has_cell_products else (0, 0)
        return cls(
            np.zeros(first_count),
            np.zeros(cell_shape),
            np.zeros((dense_width, cell_feature_count)),
            np.zeros((dense_width, dense_width)),
        )

    def add_block(self, block: FeatureBlock) -> None:
        """Add the products of the rows of `block`."""
        dense = block.dense
        # Unlike `@`, `dot` lets other threads run even if its result is small.
        if len(dense) > _MAX_THIN_WIDTH:
            self.dense += dense.dot(dense.T)
        else:
            for row, column in combinations_with_replacement(range(len(dense)), 2):
                self.dense[column, row] = self.dense[row, column] = self.dense[row, column] + dense[row].dot(
                    dense[column]
                )
        for slot in block.slots:
            for sums, column in zip(self.cross, dense, strict=True):
                sums[slot.features] += slot.sum_by_cell(column)
        if not len(self.first_slot):
            return
        self.first_slot += block.slots[0].sum_by_cell(block.slots[0].values)
        for slot, other in list(combinations_with_replacement(block.slots, 2))[1:]:
            columns = slice(other.features.start - len(self.first_slot), other.features.stop - len(self.first_slot))
            if slot.codes is other.codes:
                diagonal = np.einsum("ii->i", self.cells[slot.features, columns])  # a writeable view
                diagonal += slot.sum_by_cell(other.values)
                continue
            row_length = self.cells.shape[1]
            indices = slot.codes * row_length + other.codes + (slot.features.start * row_length + columns.start)
            products = slot.values if other.values is None else slot.multiply_values(other.values)
            np.add.at(self.cells.ravel(), indices, 1.0 if products is None else products)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.first_slot + other.first_slot,
            self.cells + other.cells,
            self.cross + other.cross,
            self.dense + other.dense,
        )

    def is_finite(self) -> bool:
        """Return whether every sum of squares is finite."""
        diagonals = self.first_slot, self.cells[len(self.first_slot) :].diagonal(), self.dense.diagonal()
        return bool(np.isfinite(np.concatenate(diagonals)).all())

    def to_array(self) -> FloatArray:
        """Return the whole symmetric matrix."""
        first_count, cell_count = len(self.first_slot), len(self.cells)
        if not cell_count:
            return self.dense
        upper = np.zeros((cell_count + len(self.dense),) * 2)
        np.fill_diagonal(upper[:first_count, :first_count], self.first_slot)
        upper[:cell_count, first_count:cell_count] = self.cells
        upper[:cell_count, cell_count:], upper[cell_count:, cell_count:] = self.cross.T, np.triu(self.dense)
        return upper + np.triu(upper, 1).T
