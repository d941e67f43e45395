"""The model matrix X. It is never stored: any block of its rows is built on demand.

A block is transposed, with one row for each column of X, so that each column is contiguous in memory. Each class
of columns has a `width` and a `fill(rows, out)` method, which writes its part of a block into `out`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from parity.data.arrays import FloatArray, IndexArray, NumericArray, RowSelector
from parity.data.blocks import choose_block_size, map_blocks_parallel

type BlockFunction = Callable[[FloatArray], FloatArray]


@dataclass(eq=False)
class InterceptColumn:
    """The column of ones."""

    width = 1

    def fill(self, rows: RowSelector, out: FloatArray) -> None:
        """Write ones into `out`."""
        out.fill(1)


@dataclass(eq=False)
class NumericColumns:
    """The columns of a numeric vector or matrix."""

    data: NumericArray
    width: int
    variable_index: int = 0  # identifies the variable among the operands of all terms

    def fill(self, rows: RowSelector, out: FloatArray) -> None:
        """Write the values of `rows` into `out`."""
        out[:] = self.data[rows].T


@dataclass(eq=False)
class FactorColumns:
    """The columns of a factor, whose `coding` matrix has one row for each level."""

    codes: IndexArray
    coding: FloatArray
    variable_index: int = 0

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.coding.shape[1])

    @cached_property
    def _sparse_coding(self) -> tuple[IndexArray, FloatArray] | None:
        """The column and the value of each level's nonzero entry; None if a level has several."""
        if (np.count_nonzero(self.coding, axis=1) > 1).any():
            return None
        return np.abs(self.coding).argmax(axis=1), self.coding.sum(axis=1)

    def fill(self, rows: RowSelector, out: FloatArray) -> None:
        """Write the coding of `rows` into `out`, with NaN for a missing level."""
        codes = self.codes[rows].astype(np.intp)
        if self.width > 4 and out.size > 20_000 and self._sparse_coding is not None:
            columns, values = self._sparse_coding
            out.fill(0)
            out[columns[codes], np.arange(len(codes))] = values[codes]
        else:
            self.coding.T.take(codes, axis=1, out=out, mode="wrap")
        if codes.min(initial=0) < 0:
            out[:, codes < 0] = np.nan


@dataclass(eq=False)
class InteractionColumns:
    """Every product of one column from each operand. The first operand varies fastest."""

    operands: Sequence[NumericColumns | FactorColumns]
    width: int

    def fill(self, rows: RowSelector, out: FloatArray) -> None:
        """Write the products for `rows` into `out`."""
        filled_width = self.operands[0].width
        self.operands[0].fill(rows, out[:filled_width])
        for operand in self.operands[1:]:
            multipliers = np.empty((operand.width, out.shape[1]))
            operand.fill(rows, multipliers)
            products = out[: filled_width * operand.width].reshape(operand.width, filled_width, -1)
            np.multiply(products[0], multipliers[1:, None], out=products[1:])
            products[0] *= multipliers[0]
            filled_width *= operand.width


type TermColumns = InterceptColumn | NumericColumns | FactorColumns | InteractionColumns


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """The unweighted matrix X on a selection of the data's rows."""

    terms: Sequence[TermColumns]  # the intercept, if any, is first
    names: Sequence[str]
    term_slices: Sequence[slice]  # the columns of each of `terms`
    data_length: int
    rows: IndexArray | None  # indices in the data; None for all rows
    has_leading_ones: bool  # if the first column is all ones, the solver may centre the others

    def __len__(self) -> int:
        return self.data_length if self.rows is None else len(self.rows)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.names)

    def build_block(self, rows: RowSelector, buffer: FloatArray | None = None) -> FloatArray:
        """Build the transposed block for `rows` of this matrix, in `buffer` if one is given."""
        data_rows = map_to_data_rows(self.rows, rows)
        block = allocate_block(self.width, data_rows, buffer)
        self.fill(data_rows, block)
        return block

    def fill(self, data_rows: RowSelector, out: FloatArray) -> None:
        """Write the transposed block for `data_rows`, which index the data, into the leading rows of `out`."""
        for term, columns in zip(self.terms, self.term_slices, strict=True):
            term.fill(data_rows, out[columns])

    def to_array(self) -> FloatArray:
        """Build the whole matrix, with one row for each selected row."""
        return self.build_block(slice(0, len(self))).T

    def map_rows(self, function: BlockFunction, result_width: int) -> FloatArray:
        """Apply `function`, which maps a block to `result_width` values for each row, to all blocks."""
        # The extra column gives the same block boundaries as [X, y] has.
        return map_row_blocks(self.build_block, len(self), self.width + 1, function, result_width)

    def select_terms(self, term_indices: Sequence[int]) -> ModelMatrix:
        """Return the matrix of the `terms` at `term_indices`, in that order."""
        terms = [self.terms[index] for index in term_indices]
        return replace(
            self,
            terms=terms,
            names=[name for index in term_indices for name in self.names[self.term_slices[index]]],
            term_slices=make_column_slices(term.width for term in terms),
            has_leading_ones=self.has_leading_ones and 0 in term_indices[:1],
        )

    def drop_term(self, term_index: int) -> ModelMatrix:
        """Return the matrix without the columns of `terms[term_index]`."""
        return self.select_terms([index for index in range(len(self.terms)) if index != term_index])


def make_column_slices(widths: Iterable[int]) -> list[slice]:
    """Return consecutive slices of the given `widths`."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


def map_to_data_rows(selection: IndexArray | None, rows: RowSelector) -> RowSelector:
    """Convert `rows`, which index `selection`, to indices in the data."""
    return rows if selection is None else selection[rows]


def allocate_block(width: int, rows: RowSelector, buffer: FloatArray | None) -> FloatArray:
    """Return an uninitialised transposed block, as a view of `buffer` if one is given."""
    row_count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
    if buffer is None:
        return np.empty((width, row_count))
    return buffer[: width * row_count].reshape(width, row_count)


def map_row_blocks(
    build_block: Callable[[slice, FloatArray], FloatArray],
    row_count: int,
    width: int,
    function: BlockFunction,
    result_width: int,
) -> FloatArray:
    """Apply `function` to blocks of up to `width` columns in parallel, and return shape (result_width, row_count)."""
    results = np.empty((result_width, row_count))
    block_size = min(choose_block_size(width), max(row_count, 1))

    def process_blocks(blocks: list[slice]) -> None:
        buffer = np.empty(width * block_size)
        for rows in blocks:
            results[:, rows] = function(build_block(rows, buffer))

    with np.errstate(all="ignore"):
        map_blocks_parallel(process_blocks, row_count, width, block_size)
    return results
