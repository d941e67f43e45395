"""A change of variables from the columns of [X y] to features that are nearly orthogonal.

The columns, centred and scaled, equal the features times a triangular map. The features are computed from that map by
forward substitution, so they reproduce the columns within rounding, however ill-conditioned those are.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity.data.arrays import FloatArray, IndexArray, RowSelector
from parity.data.blocks import make_row_slices
from parity.design.cells import CellDesign, plan_cells
from parity.design.model_matrix import ModelMatrix, allocate_block, map_to_data_rows
from parity.design.response import Response
from parity.regression.linalg.features import FeatureBlock, Slot

_PANEL_WIDTH = 16


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """The map from features to columns. It holds no rows.

    Attributes
    ----------
    centre, scales : ndarray
        For each dense column, the responses included. The scales are powers of two; None stands for ones.
    mixing : ndarray
        A unit upper triangle with the coefficients of the dense features in each dense column.
    cell_loadings : ndarray
        The coefficients of the cell features in each dense column. It has no rows for a dense design.
    slot_mixings : list of ndarray
        For each group, and for each of its cells, a unit upper triangle like `mixing` for the slots.
    """

    centre: FloatArray
    scales: FloatArray | None
    mixing: FloatArray
    cell_loadings: FloatArray
    slot_mixings: list[FloatArray]

    @cached_property
    def _mixed_columns(self) -> IndexArray:
        return np.flatnonzero(np.count_nonzero(self.mixing, axis=0) > 1)

    @cached_property
    def _loaded_columns(self) -> list[int]:
        return np.flatnonzero(self.cell_loadings.any(axis=0)).tolist()

    @cached_property
    def _centred_columns(self) -> slice:
        indices = np.flatnonzero(self.centre)
        return slice(indices[0], indices[-1] + 1) if len(indices) else slice(0, 0)

    def plan_design(self, matrix: ModelMatrix) -> CellDesign:
        """Return the design of any rows of the model, in the form that this preconditioner was made for."""
        return plan_cells(matrix, is_sparse=bool(self.slot_mixings))

    def build_block(
        self, design: CellDesign, response: Response | None, rows: RowSelector, buffer: FloatArray | None = None
    ) -> FeatureBlock:
        """Return the unweighted features of `rows`. They end with those of `response`, if it is given."""
        data_rows = map_to_data_rows(design.matrix.rows, rows)
        predictor_count = len(design.dense_columns)
        dense = allocate_block(predictor_count + (0 if response is None else response.width), data_rows, buffer)
        design.fill_dense(data_rows, dense)
        if response is not None:
            response.fill(data_rows, dense[predictor_count:])
        dense[self._centred_columns] -= self.centre[: len(dense), None][self._centred_columns]
        if self.scales is not None:
            dense *= self.scales[: len(dense), None]
        slots = self.build_slots(design, rows)
        for index in self._loaded_columns:
            for slot in slots if index < len(dense) else ():
                dense[index] -= slot.look_up(self.cell_loadings[:, index])
        self._substitute_forward(dense)
        return FeatureBlock(slots, dense)

    def build_map(self, design: CellDesign) -> FloatArray:
        """Return the coefficients of the features in each centred and scaled column of [X y]."""
        if not design.groups:
            return self.mixing
        cell_feature_count, dense_columns = design.cell_feature_count, self.list_dense_columns(design)
        coding = np.zeros((cell_feature_count + len(self.mixing), dense_columns[-1] + 1))
        design.fill_coding(coding)
        for features, slot_mixing in zip(design.group_features, self.slot_mixings, strict=True):
            cell_count, slot_count, _ = slot_mixing.shape
            slot_codings = coding[features].reshape(slot_count, cell_count, -1)
            for earlier, later in zip(*np.triu_indices(slot_count, 1), strict=True):
                slot_codings[earlier] += slot_mixing[:, earlier, later, None] * slot_codings[later]
        coding[:, dense_columns] = np.vstack([self.cell_loadings, self.mixing])
        return coding

    def list_dense_columns(self, design: CellDesign) -> IndexArray:
        """Return the indices in [X y] of the dense columns."""
        response_count = len(self.mixing) - len(design.dense_columns)
        return np.append(design.dense_columns, design.matrix.width + np.arange(response_count))

    def build_slots(self, design: CellDesign, rows: RowSelector) -> list[Slot]:
        """Return the unweighted cell features of `rows`."""
        slots, data_rows = [], map_to_data_rows(design.matrix.rows, rows)
        for group, features, slot_mixing in zip(design.groups, design.group_features, self.slot_mixings, strict=True):
            codes, slot_values = group.build_slots(data_rows)
            group_slots: list[Slot] = []
            for index, values in enumerate(slot_values):
                for earlier_index, earlier in enumerate(group_slots):
                    assert values is not None
                    values -= earlier.multiply_values(slot_mixing[:, earlier_index, index][codes])
                start = features.start + index * len(slot_mixing)
                group_slots.append(Slot(slice(start, start + len(slot_mixing)), codes, values))
            slots += group_slots
        return slots

    def _substitute_forward(self, dense: FloatArray) -> None:
        """Overwrite the columns in `dense` with the features. Panels let BLAS do most of the work as products."""
        mixed = self._mixed_columns[: self._mixed_columns.searchsorted(len(dense))]
        for panel in make_row_slices(len(mixed), _PANEL_WIDTH):
            indices = mixed[panel].tolist()
            first, last = indices[0], indices[-1]
            targets = slice(first, last + 1) if last - first < len(indices) else indices  # a slice is not copied
            dense[targets] -= self.mixing[:first, indices].T @ dense[:first]
            for index in indices[1:]:
                dense[index] -= self.mixing[first:index, index] @ dense[first:index]
