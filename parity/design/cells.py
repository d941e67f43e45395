"""A sparse form of the model matrix, in which a large factor costs one code for each row instead of a column per level.

A *cell* is a combination of levels of some factors. A *slot* has one feature for each cell: the cell's indicator, or
the indicator times a numeric column. Every column of a term in those factors is a linear combination of such features,
under any contrasts, and each row has only one nonzero feature in a slot.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from parity.data.arrays import FloatArray, IndexArray, RowSelector
from parity.design.model_matrix import (
    FactorColumns,
    InteractionColumns,
    InterceptColumn,
    ModelMatrix,
    NumericColumns,
    TermColumns,
    make_column_slices,
)

_MIN_FACTOR_COLUMNS = 12  # BLAS is faster on fewer
_MAX_CELLS_PER_COLUMN = 4  # a few contrasts of many levels stay dense

type Operand = NumericColumns | FactorColumns
type SplitOperands = tuple[list[FactorColumns], list[NumericColumns]]
type VariableIndices = tuple[int, ...]


@dataclass(eq=False)
class CellGroup:
    """The slots of one set of factors. The first holds the indicators, and the others the products of `multipliers`."""

    factors: list[FactorColumns]
    multipliers: dict[VariableIndices, InteractionColumns] = field(default_factory=dict)
    term_indices: list[int] = field(default_factory=list)

    @property
    def cell_count(self) -> int:
        """The number of combinations of levels."""
        return _count_cells(self.factors)

    @property
    def slot_count(self) -> int:
        """The number of slots."""
        return 1 + sum(columns.width for columns in self.multipliers.values())

    def build_slots(self, data_rows: RowSelector) -> tuple[IndexArray, list[FloatArray | None]]:
        """Return the cell of each row and each slot's values. None stands for ones, and a missing level gives NaN."""
        levels = [factor.codes[data_rows] for factor in self.factors]
        codes = levels[-1].astype(np.intp)
        for factor, factor_levels in zip(self.factors[-2::-1], levels[-2::-1], strict=True):
            codes = codes * len(factor.coding) + factor_levels
        values: list[FloatArray | None] = [None]
        if any(factor_levels.min(initial=0) < 0 for factor_levels in levels):
            is_missing = np.min(levels, axis=0) < 0
            codes[is_missing], values[0] = 0, np.where(is_missing, np.nan, 1)
        for columns in self.multipliers.values():
            products = np.empty((columns.width, len(codes)))
            columns.fill(data_rows, products)
            values.extend(products)
        return codes, values

    def fill_coding(self, term: TermColumns, out: FloatArray) -> None:
        """Write the coefficients that express the columns of `term` into `out`, which has a row for each feature."""
        operands = _list_operands(term)
        numeric_variables = _list_variables(_split_operands(term)[1])
        slot_ranges = make_column_slices([1, *(columns.width for columns in self.multipliers.values())])
        slots = slot_ranges[[(), *self.multipliers].index(numeric_variables)]
        features = out[slots.start * self.cell_count : slots.stop * self.cell_count]
        axes: list[Operand] = [*self.factors, *_split_operands(term)[1]]
        sizes = [len(axis.coding) if isinstance(axis, FactorColumns) else axis.width for axis in axes]
        index_by_variable = dict(
            zip(_list_variables(axes), np.unravel_index(np.arange(len(features)), sizes, "F"), strict=True)
        )
        product = np.ones((len(features), 1))
        for operand in operands:
            coding = operand.coding if isinstance(operand, FactorColumns) else np.eye(operand.width)
            values = coding if len(axes) == 1 else coding[index_by_variable[operand.variable_index]]
            is_first = operand is operands[0]
            product = values if is_first else (values[:, :, None] * product[:, None, :]).reshape(len(features), -1)
        features[:] = product


@dataclass(frozen=True, eq=False)
class CellDesign:
    """A model matrix as `groups` of slots, the largest first, and the remaining `dense_terms`, by index."""

    matrix: ModelMatrix
    groups: list[CellGroup]
    dense_terms: list[int]

    @cached_property
    def group_features(self) -> list[slice]:
        """The features of each group, slot after slot."""
        return make_column_slices(group.cell_count * group.slot_count for group in self.groups)

    @property
    def cell_feature_count(self) -> int:
        """The number of features in all slots."""
        return self.group_features[-1].stop if self.groups else 0

    @cached_property
    def dense_columns(self) -> IndexArray:
        """The indices in the model matrix of the columns of `dense_terms`."""
        if not self.groups:
            return np.arange(self.matrix.width)
        slices = [self.matrix.term_slices[index] for index in self.dense_terms]
        return np.array([index for columns in slices for index in range(columns.start, columns.stop)], np.intp)

    def fill_dense(self, data_rows: RowSelector, out: FloatArray) -> None:
        """Write the transposed block of `dense_columns` into the leading rows of `out`."""
        start = 0
        for index in self.dense_terms:
            term = self.matrix.terms[index]
            term.fill(data_rows, out[start : start + term.width])
            start += term.width

    def fill_coding(self, out: FloatArray) -> None:
        """Write into `out`, which is zero, the coefficients that express the other columns in the cell features."""
        for group, features in zip(self.groups, self.group_features, strict=True):
            for index in group.term_indices:
                group.fill_coding(self.matrix.terms[index], out[features, self.matrix.term_slices[index]])


def plan_cells(matrix: ModelMatrix, *, is_sparse: bool = True) -> CellDesign:
    """Assign each term of `matrix` to a group or leave it dense. The result depends on the terms, not on the rows."""
    term_indices = range(len(matrix.terms))
    if not is_sparse or matrix.width < _MIN_FACTOR_COLUMNS:
        return CellDesign(matrix, [], list(term_indices))
    operands = [_split_operands(term) for term in matrix.terms]
    groups: list[CellGroup] = []
    dense_terms: list[int] = []
    for index in sorted(term_indices, key=lambda index: -_count_cells(operands[index][0])):
        factors, numerics = operands[index]
        group = _find_group(groups, factors, numerics)
        if group is None and _is_worth_slots(factors, numerics, operands):
            group = _add_slots(groups, factors, numerics)
        (dense_terms if group is None else group.term_indices).append(index)
    return CellDesign(matrix, groups, sorted(dense_terms))


def _find_group(
    groups: list[CellGroup], factors: list[FactorColumns], numerics: list[NumericColumns]
) -> CellGroup | None:
    """Return the group whose slots span the term of `factors` and `numerics`, if there is one."""
    for group in groups:
        has_slots = not numerics or _list_variables(numerics) in group.multipliers
        if has_slots and _is_subset(factors, group.factors):
            return group
    return None


def _is_worth_slots(
    factors: list[FactorColumns], numerics: list[NumericColumns], all_operands: list[SplitOperands]
) -> bool:
    """Return whether the slots of a term would replace enough columns, counting the smaller terms that they span."""
    if _count_cells(factors) < _MIN_FACTOR_COLUMNS:
        return False
    column_count = sum(
        math.prod(factor.width for factor in other_factors)
        for other_factors, other_numerics in all_operands
        if _list_variables(other_numerics) == _list_variables(numerics) and _is_subset(other_factors, factors)
    )
    return column_count >= max(_MIN_FACTOR_COLUMNS, _count_cells(factors) / _MAX_CELLS_PER_COLUMN)


def _add_slots(groups: list[CellGroup], factors: list[FactorColumns], numerics: list[NumericColumns]) -> CellGroup:
    """Add the slots of a term to the group of its factors, which is added to `groups` if it is new."""
    group = next((group for group in groups if _list_variables(group.factors) == _list_variables(factors)), None)
    if group is None:
        groups.append(group := CellGroup(factors))
    if numerics:
        width = math.prod(operand.width for operand in numerics)
        group.multipliers[_list_variables(numerics)] = InteractionColumns(numerics, width)
    return group


def _is_subset(factors: list[FactorColumns], other_factors: list[FactorColumns]) -> bool:
    return set(_list_variables(factors)).issubset(_list_variables(other_factors))


def _list_operands(term: TermColumns) -> list[Operand]:
    if isinstance(term, InteractionColumns):
        return list(term.operands)
    return [] if isinstance(term, InterceptColumn) else [term]


def _split_operands(term: TermColumns) -> SplitOperands:
    operands = _list_operands(term)
    factors = [operand for operand in operands if isinstance(operand, FactorColumns)]
    return factors, [operand for operand in operands if isinstance(operand, NumericColumns)]


def _list_variables(operands: Sequence[Operand]) -> VariableIndices:
    return tuple(operand.variable_index for operand in operands)


def _count_cells(factors: list[FactorColumns]) -> int:
    return math.prod(len(factor.coding) for factor in factors)
