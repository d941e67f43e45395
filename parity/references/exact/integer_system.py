"""The normal equations of a model in integers, and their exact elimination."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from parity.core.blocks import iterate_blocks
from parity.data.arrays import FloatArray
from parity.design.model_arrays import ModelArrays
from parity.references.exact.conversion import (
    IntegerArray,
    convert_to_flint,
    convert_to_integers,
    find_column_exponents,
    make_power_of_two,
)

INTEGER_ENTRY_COST = 8  # the size of a block of integers is that of a block of doubles divided by this
_ROW_RESULT_BITS = 320  # rationals are rounded to this precision before they multiply every row


@dataclass(frozen=True)
class Elimination:
    """The result of eliminating columns in order.

    Attributes
    ----------
    kept : list of int
        The indices of the columns that are not aliased.
    rss : list of list of fmpq
        `rss[k][j]` is the residual sum of squares of response j on the first k kept columns.
    """

    kept: list[int]
    rss: list[list[fmpq]]


class IntegerSystem:
    """A model in integers.

    Attributes
    ----------
    exponents
        Column j of [X, Y − offset] is a column of integers times `2^exponents[j]`.
    weight_scale
        The weights are integers times `weight_scale`.
    gram
        The cross-products of the integer columns, weighted by the integer weights.
    elimination : Elimination
        That of the full model.
    """

    def __init__(self, arrays: ModelArrays) -> None:
        self.arrays = arrays
        self.column_count = arrays.X.shape[1]
        self.exponents = find_column_exponents(arrays.X) + find_column_exponents(arrays.targets)
        self._weight_exponents = [0] if arrays.weights is None else find_column_exponents(arrays.weights[:, None])
        self.weight_scale = make_power_of_two(self._weight_exponents[0])
        width = len(self.exponents)
        products = fmpz_mat(width, width)
        for block in iterate_blocks(len(arrays.X), width * INTEGER_ENTRY_COST):
            integers = convert_to_integers(np.column_stack([arrays.X[block], arrays.targets[block]]), self.exponents)
            rows = weighted_rows = convert_to_flint(integers)
            if arrays.weights is not None:
                weighted_rows = convert_to_flint(integers * self.convert_weights(arrays.weights[block])[:, None])
            products += rows.transpose() * weighted_rows
        self.gram = np.array(products.entries(), object).reshape(products.nrows(), -1)
        self.elimination = self.eliminate_columns(slice(0, 0), arrays.case.tol)
        self.kept = self.elimination.kept
        self._projections: dict[int, tuple[fmpq_mat, fmpq_mat, fmpq]] = {}
        self.kept_exponents = [self.exponents[index] for index in self.kept]

    def convert_weights(self, weights: FloatArray) -> IntegerArray:
        """Return some of the model's weights as multiples of `weight_scale`."""
        return convert_to_integers(weights[:, None], self._weight_exponents)[:, 0]

    def convert_kept_columns(self, design_rows: FloatArray) -> IntegerArray:
        """Return the kept columns of some rows of X as integers."""
        return convert_to_integers(design_rows[:, self.kept], self.kept_exponents)

    def eliminate_columns(self, dropped_columns: slice, tol: float) -> Elimination:
        """Run fraction-free (Bareiss) elimination on all columns but `dropped_columns`.

        As in R, a column is aliased if its norm after projection is less than `tol` times its original norm.
        """
        dropped = range(dropped_columns.start, dropped_columns.stop)
        columns = [index for index in range(self.column_count) if index not in dropped]
        responses = list(range(self.column_count, len(self.gram)))
        remainder = self.gram[np.ix_(columns + responses, columns + responses)]
        squared_tol = fmpq(*float(tol).as_integer_ratio()) ** 2
        divisor = fmpz(1)
        kept = []
        rss = [[fmpq(self.gram[index, index]) for index in responses]]
        for column in columns:
            pivot, pivot_row, remainder = remainder[0, 0], remainder[0, 1:], remainder[1:, 1:]
            if pivot > 0 and fmpq(pivot, divisor) >= squared_tol * self.gram[column, column]:
                remainder = (remainder * pivot - np.outer(pivot_row, pivot_row)) // divisor
                divisor = pivot
                kept.append(column)
                rss.append([fmpq(square, divisor) for square in remainder.diagonal()[-len(responses) :]])
        return Elimination(kept, rss)

    def keeps_other_columns(self, dropped_columns: slice, tol: float) -> bool:
        """Return true only if, without `dropped_columns`, each other column is kept or aliased as it is now.

        It may be false if repeating the elimination is cheaper than finding out.
        """
        dropped = range(dropped_columns.start, dropped_columns.stop)
        aliased = sorted(set(range(self.column_count)).difference(self.kept, dropped))
        is_costly = 2 * len(dropped) >= len(self.kept) or 2 * len(aliased) > len(self.arrays.term_columns)
        if is_costly or tol > self.arrays.case.tol:  # otherwise a kept column stays so, since it has fewer before it
            return False
        squared_tol = fmpq(*float(tol).as_integer_ratio()) ** 2
        for column in aliased:
            rss = self.compute_rss_without(
                [index for index in self.kept if index in dropped and index < column], column
            )
            if rss > 0 and rss >= squared_tol * self.gram[column, column]:
                return False
        return True

    def compute_rss_without(self, dropped: list[int], column: int) -> fmpq:
        """Return the residual sum of squares of `column` on the kept columns before it, other than `dropped`.

        It is RSS + bᵀC⁻¹b, where the coefficients b and the inverse C are restricted to `dropped`.
        """
        if column not in self._projections:
            regressors = [index for index in self.kept if index < column]
            inverse = self.inverse
            if regressors != self.kept:
                inverse = fmpq_mat(convert_to_flint(self.gram[np.ix_(regressors, regressors)])).inv()
            products = fmpq_mat(convert_to_flint(self.gram[regressors, column][:, None]))
            solution = inverse * products
            rss = self.gram[column, column] - (products.transpose() * solution)[0, 0]
            self._projections[column] = inverse, solution, rss
        inverse, solution, rss = self._projections[column]
        if not dropped:
            return rss
        indices, size = [self.kept.index(index) for index in dropped], len(dropped)
        coefficients = fmpq_mat(size, 1, [solution[index, 0] for index in indices])
        covariance = fmpq_mat(size, size, [inverse[left, right] for left in indices for right in indices])
        increase: fmpq = (coefficients.transpose() * covariance.solve(coefficients))[0, 0]
        return rss + increase

    @cached_property
    def inverse(self) -> fmpq_mat:
        """The inverse of `gram` on the kept columns."""
        return fmpq_mat(convert_to_flint(self.gram[np.ix_(self.kept, self.kept)])).inv()

    @cached_property
    def new_rows(self) -> fmpq_mat:
        """The kept columns of the rows to predict, in the units of the integer columns."""
        assert self.arrays.new is not None
        design = self.arrays.new.X[:, self.kept]
        exponents = find_column_exponents(design)
        integers = convert_to_integers(design, exponents)
        scales = [make_power_of_two(new - fitted) for new, fitted in zip(exponents, self.kept_exponents, strict=True)]
        entries = [entry * scale for row in integers for entry, scale in zip(row, scales, strict=True)]
        return fmpq_mat(len(integers), len(scales), entries)


class RoundedMatrix:
    """A rational matrix, rounded to multiples of 2^−`shift` so that every entry keeps `_ROW_RESULT_BITS` bits."""

    def __init__(self, matrix: fmpq_mat) -> None:
        numerators, denominator = matrix.numer_denom()
        min_bit_length = min((entry.bit_length() for entry in numerators.entries() if entry), default=0)
        self.shift = max(_ROW_RESULT_BITS + denominator.bit_length() - min_bit_length, 0)
        entries = [(entry << self.shift) // denominator for entry in numerators.entries()]
        self._integers = fmpz_mat(numerators.nrows(), numerators.ncols(), entries)

    def multiply_rows(self, rows: IntegerArray) -> IntegerArray:
        """Return `rows` times the matrix, times 2^`shift`."""
        product = convert_to_flint(rows) * self._integers
        entries = np.fromiter(map(int, product.entries()), object, product.nrows() * product.ncols())
        return entries.reshape(product.nrows(), product.ncols())
