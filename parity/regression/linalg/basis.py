"""Per-row results of a solution, for any rows of its model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from parity.data.arrays import FloatArray, RowSelector
from parity.data.blocks import choose_block_size, limit_blas_to_one_thread, map_blocks_parallel
from parity.design.model_matrix import ModelMatrix, allocate_block, map_to_data_rows
from parity.design.response import AugmentedMatrix, Response
from parity.regression.linalg.features import FeatureBlock
from parity.regression.linalg.solution import Solution

_ELEMENTS_PER_SLOT = 4  # the working memory of a slot, in columns
_MAX_AMPLIFICATION = 256
_MAX_SEPARATE_COLUMNS = 64
_MAX_EXTRAPOLATION = 64


@dataclass(frozen=True, eq=False)
class Basis:
    """A solution in terms of well-conditioned features. It holds no rows. Results have one row for each response.

    If the solver reduced the rows, the features are those of its preconditioner, and `feature_map` has their
    coefficients in the columns of [X y]. Otherwise they are the whitened columns, and `feature_map` is None.
    """

    solution: Solution
    feature_map: FloatArray | None

    @classmethod
    def from_solution(cls, solution: Solution, matrix: ModelMatrix) -> Self:
        """Return the basis of `solution`. `matrix` may have any rows."""
        preconditioner = solution.preconditioner
        if preconditioner is None:
            return cls(solution, None)
        return cls(solution, preconditioner.build_map(preconditioner.plan_design(matrix)))

    @property
    def has_cells(self) -> bool:
        """Whether some features are those of cells, so that a row costs less than the number of columns."""
        return self.solution.preconditioner is not None and bool(self.solution.preconditioner.slot_mixings)

    @property
    def block_width(self) -> int:
        """The number of values that a row of features takes."""
        preconditioner = self.solution.preconditioner
        if preconditioner is None:
            return sum(self.solution.effects.shape)
        slot_count = sum(mixing.shape[1] for mixing in preconditioner.slot_mixings)
        return len(preconditioner.mixing) + _ELEMENTS_PER_SLOT * slot_count

    @cached_property
    def whitening(self) -> FloatArray | None:
        """The map from the features of X to the basis in which XᵀWX is the identity; None if it is the identity."""
        if self.feature_map is None:
            return None
        with limit_blas_to_one_thread():
            return np.asarray(self._predictor_map @ self.solution.inverse)

    @cached_property
    def _leverage_tables(self) -> tuple[FloatArray, FloatArray]:
        """The columns of `whitening` that cancel most, and the product of the others with their transpose.

        The product makes the cost of a row independent of the rank, but it squares the effect of cancellation.
        """
        whitening, norms = self.whitening, self.solution.feature_norms
        assert whitening is not None
        assert norms is not None
        with limit_blas_to_one_thread():
            amplification = np.square(norms[: len(whitening)]) @ np.square(whitening)
            largest = np.argsort(amplification, stable=True)[-_MAX_SEPARATE_COLUMNS:]
            separate = largest[amplification[largest] > _MAX_AMPLIFICATION]
            others = np.delete(whitening, separate, axis=1)
            return whitening[:, separate], others @ others.T

    @cached_property
    def _predictor_map(self) -> FloatArray:
        assert self.feature_map is not None
        return self.feature_map[: -len(self.solution.residual_norms)].take(self.solution.kept, axis=1)

    @cached_property
    def _residual_table(self) -> FloatArray:
        """The coefficients of the features of [X y] in the residuals."""
        preconditioner, coef = self.solution.preconditioner, self.solution.centred_coef.copy()
        assert preconditioner is not None
        assert self.feature_map is not None
        responses = slice(-coef.shape[1], None)
        coef[:1] -= preconditioner.centre[responses] / (1 if self.solution.scales is None else self.solution.scales[:1])
        response_scales = 1 if preconditioner.scales is None else preconditioner.scales[responses]
        table: FloatArray = self.feature_map[:, responses] / response_scales
        table[: responses.start] -= self._predictor_map @ coef
        return table

    def prepare_for_partitions(self, *, needs_leverage: bool = False) -> None:
        """Compute the cached tables now, so that the tasks for the partitions do not each compute them."""
        if self.feature_map is not None:
            _ = self._residual_table, self.whitening, self.has_cells and needs_leverage and self._leverage_tables

    def iterate_features(
        self, augmented: AugmentedMatrix, blocks: Sequence[RowSelector]
    ) -> Iterator[tuple[FeatureBlock, FloatArray]]:
        """Yield the unweighted features of X and the residuals for `blocks`, of which the first is the longest.

        Each block of features overwrites the one before it.
        """
        preconditioner = self.solution.preconditioner
        if preconditioner is None:
            for rows in blocks:
                block = augmented.build_block(rows)
                targets, columns = block[augmented.matrix.width :], self.solution.centre_block(block)
                yield FeatureBlock([], self.solution.inverse.T @ columns), self._subtract_fitted(targets, columns)
            return
        design = preconditioner.plan_design(augmented.matrix)
        buffer = allocate_block(len(preconditioner.mixing), blocks[0], None).ravel()
        for rows in blocks:
            features = preconditioner.build_block(design, augmented.response, rows, buffer)
            residuals = features.multiply(self._residual_table)
            yield FeatureBlock(features.slots, features.dense[: -len(residuals)]), residuals

    def whiten_features(self, features: FeatureBlock) -> FloatArray:
        """Return the transposed block in the basis in which XᵀWX is the identity. It may be `features.dense` itself."""
        return features.dense if self.whitening is None else features.multiply(self.whitening)

    def compute_squared_norms(self, features: FeatureBlock) -> FloatArray:
        """Return the square norm of each row of `whiten_features`."""
        if not self.has_cells:
            return _sum_squares(self.whiten_features(features))
        separate_columns, products = self._leverage_tables
        forms = np.maximum(features.compute_quadratic_forms(products), 0)
        return np.asarray(forms + _sum_squares(features.multiply(separate_columns)))

    def compute_predictions(self, matrix: ModelMatrix, centred_coef: FloatArray | None = None) -> FloatArray:
        """Return Xβ for the rows of `matrix`. `centred_coef` replaces that of the solution."""
        coef = self.solution.centred_coef if centred_coef is None else centred_coef

        def compute_from_columns(selected: ModelMatrix) -> FloatArray:
            return selected.map_rows(lambda block: coef.T @ self.solution.centre_block(block), coef.shape[1])

        if not self.has_cells:
            return compute_from_columns(matrix)
        table = self._predictor_map @ coef
        return self._map_cells(matrix, None, lambda block: block.multiply(table), coef.shape[1], compute_from_columns)

    def compute_residuals(self, matrix: ModelMatrix, response: Response) -> FloatArray:
        """Return the unweighted residuals for the rows of `matrix` and `response`."""

        def compute_block_residuals(block: FloatArray) -> FloatArray:
            return self._subtract_fitted(block[matrix.width :], self.solution.centre_block(block))

        def compute_from_columns(selected: ModelMatrix) -> FloatArray:
            augmented = AugmentedMatrix(selected, replace(response, rows=selected.rows))
            return augmented.map_rows(compute_block_residuals, response.width)

        if not self.has_cells:
            return compute_from_columns(matrix)
        table = self._residual_table
        return self._map_cells(
            matrix, response, lambda block: block.multiply(table), response.width, compute_from_columns
        )

    def compute_unscaled_variances(self, matrix: ModelMatrix) -> FloatArray:
        """Return xᵀ(XᵀWX)⁻¹x for each row x of `matrix`."""

        def compute_from_columns(selected: ModelMatrix) -> FloatArray:
            return selected.map_rows(lambda block: _sum_squares(self.solution.whiten_block(block)), 1)

        if not self.has_cells:
            return np.asarray(compute_from_columns(matrix)[0])
        self.prepare_for_partitions(needs_leverage=True)
        return np.asarray(self._map_cells(matrix, None, self.compute_squared_norms, 1, compute_from_columns)[0])

    def _subtract_fitted(self, targets: FloatArray, columns: FloatArray) -> FloatArray:
        coef = self.solution.centred_coef
        # The intercept is the largest term, so subtracting it first loses the fewest digits.
        return np.asarray((targets - coef[:1].T @ columns[:1]) - coef[1:].T @ columns[1:])

    def _map_cells(
        self,
        matrix: ModelMatrix,
        response: Response | None,
        compute_from_features: Callable[[FeatureBlock], FloatArray],
        result_width: int,
        compute_from_columns: Callable[[ModelMatrix], FloatArray],
    ) -> FloatArray:
        preconditioner, results = self.solution.preconditioner, np.empty((result_width, len(matrix)))
        assert preconditioner is not None
        design, norms = preconditioner.plan_design(matrix), self.solution.feature_norms
        assert norms is not None
        cell_norms = norms[: design.groups[0].cell_count]
        # A new row can be far outside the fitted ones, as if it breaks the relation of aliased columns or is in an
        # empty cell. Its features then cancel, so it is computed from the columns.
        limits = (
            norms[: -len(self.solution.residual_norms)] * _MAX_EXTRAPOLATION / np.median(cell_norms[cell_norms > 0])
        )

        def process_blocks(blocks: list[slice]) -> None:
            for rows in blocks:
                features = preconditioner.build_block(design, response, rows)
                is_outside = features.find_rows_beyond(limits, design.cell_feature_count)
                results[:, rows] = np.where(is_outside, np.nan, compute_from_features(features))

        with np.errstate(all="ignore"):
            map_blocks_parallel(process_blocks, len(matrix), self.block_width, choose_block_size(self.block_width))
        # As in R, a missing value counts only in the columns that are kept, and an infinity times zero is NaN.
        if len(undefined := np.flatnonzero(~np.isfinite(results).all(axis=0))):
            data_rows = np.asarray(map_to_data_rows(matrix.rows, undefined))
            results[:, undefined] = compute_from_columns(replace(matrix, rows=data_rows))
        return results


def _sum_squares(block: FloatArray) -> FloatArray:
    return np.asarray(np.einsum("ij,ij->j", block, block))
