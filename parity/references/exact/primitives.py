"""The primitives of one response in rational arithmetic, each rounded to a double at the end."""

import math
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from flint import fmpq, fmpq_mat

from parity.core.blocks import stack_row_blocks
from parity.data.arrays import FloatArray
from parity.design.model_arrays import ModelArrays
from parity.quantities.interval import Interval, Point
from parity.quantities.primitives import Distributions
from parity.references.exact import distributions
from parity.references.exact.conversion import (
    convert_to_flint,
    convert_to_integers,
    make_power_of_two,
    round_square_root,
    round_to_double,
    scale_to_doubles,
)
from parity.references.exact.integer_system import INTEGER_ENTRY_COST, IntegerSystem, RoundedMatrix

_INTERMEDIATE_BITS = 128  # the precision of the rounded terms of the influence and the correlations


class ExactPrimitives:
    """An implementation of `parity.quantities.primitives.Primitives` whose intervals have radius zero."""

    rounding_error = 0.0
    distributions: Distributions = distributions

    def __init__(self, system: IntegerSystem, response_index: int) -> None:
        self.kept = system.kept
        self._system = system
        self._arrays = system.arrays
        self._response_index = response_index
        self._response_column = system.column_count + response_index
        self._response_exponent = system.exponents[self._response_column]

    @cached_property
    def _solution(self) -> fmpq_mat:
        right_hand_side = self._system.gram[self.kept, self._response_column][:, None]
        return self._system.inverse * fmpq_mat(convert_to_flint(right_hand_side))

    @cached_property
    def _leverage_and_influence(self) -> list[FloatArray]:
        system, arrays, rank = self._system, self._arrays, len(self.kept)
        design, inverse = arrays.select_positive_rows(arrays.X), RoundedMatrix(system.inverse)
        divisors, shifts = np.empty(rank, object), np.empty(rank, object)
        for index in range(rank):
            square = system.inverse[index, index] * system.weight_scale * make_power_of_two(2 * inverse.shift)
            shifts[index] = max(_INTERMEDIATE_BITS - (square.p.bit_length() - square.q.bit_length()) // 2, 0)
            divisors[index] = math.isqrt((int(square.p) << 2 * shifts[index]) // int(square.q))

        def compute_block(rows: slice) -> list[FloatArray]:
            integers, weights = system.convert_kept_columns(design[rows]), arrays.positive_weights[rows]
            products = inverse.multiply_rows(integers)
            leverage = scale_to_doubles(
                (products * integers).sum(axis=1) * system.convert_weights(weights), -inverse.shift
            )
            influence = ((products << shifts if shifts.any() else products) / divisors).astype(float)
            return [leverage, influence * np.sqrt(weights)[:, None]]

        return stack_row_blocks(compute_block, len(design), (rank + 1) * INTEGER_ENTRY_COST)

    def _convert_to_norm(self, sum_sq: fmpq, system: IntegerSystem) -> Interval:
        exponent = system.exponents[system.column_count + self._response_index]
        return Interval(np.float64(round_square_root(sum_sq * system.weight_scale * make_power_of_two(2 * exponent))))

    def compute_design(self) -> Interval:
        """Return the model matrix, whose doubles the oracle takes as exact."""
        return Interval(self._arrays.X)

    def compute_response(self) -> Interval:
        """Return the response, whose doubles the oracle takes as exact."""
        return Interval(self._arrays.Y[:, self._response_index])

    def compute_coefficients(self) -> Interval:
        """Return the coefficients b."""
        coefficients = [
            round_to_double(entry * make_power_of_two(self._response_exponent - exponent))
            for entry, exponent in zip(self._solution.entries(), self._system.kept_exponents, strict=True)
        ]
        return Interval(np.array(coefficients))

    def compute_residual_norm(self) -> Interval:
        """Return the square root of the weighted residual sum of squares."""
        return self._convert_to_norm(self._system.elimination.rss[-1][self._response_index], self._system)

    def compute_effect_norm(self, start: int, stop: int) -> Interval:
        """Return the norm of Qᵀy over the kept columns from `start` to `stop`."""
        rss = self._system.elimination.rss
        return self._convert_to_norm(rss[start][self._response_index] - rss[stop][self._response_index], self._system)

    def compute_unscaled_std_errors(self) -> Interval:
        """Return √diag(C)."""
        system = self._system
        variances = [
            system.inverse[index, index] / system.weight_scale / make_power_of_two(2 * exponent)
            for index, exponent in enumerate(system.kept_exponents)
        ]
        return Interval(np.array([round_square_root(variance) for variance in variances]))

    def compute_correlations(self) -> Interval:
        """Return C scaled to a unit diagonal."""
        rank = len(self.kept)
        numerators, _ = self._system.inverse.numer_denom()  # the denominator cancels, and integers need no gcd
        correlations = np.empty((rank, rank))
        for row, column in combinations_with_replacement(range(rank), 2):
            covariance, variance_product = numerators[row, column], numerators[row, row] * numerators[column, column]
            shift = _INTERMEDIATE_BITS + max(variance_product.bit_length() - 2 * covariance.bit_length(), 0)
            magnitude = round_square_root(fmpq((covariance**2 << shift) // variance_product) / make_power_of_two(shift))
            correlations[row, column] = correlations[column, row] = magnitude if covariance > 0 else -magnitude
        return Interval(correlations)

    def compute_residuals(self) -> Interval:
        """Return the unweighted residuals of all rows."""
        system, arrays, solution = self._system, self._arrays, RoundedMatrix(self._solution)

        def compute_block(rows: slice) -> list[FloatArray]:
            fitted = solution.multiply_rows(system.convert_kept_columns(arrays.X[rows]))
            targets = convert_to_integers(arrays.targets[rows, self._response_index, None], [self._response_exponent])
            residuals = (targets << solution.shift) - fitted
            return [scale_to_doubles(residuals[:, 0], self._response_exponent - solution.shift)]

        return Point(stack_row_blocks(compute_block, len(arrays.X), (len(self.kept) + 1) * INTEGER_ENTRY_COST)[0])

    def compute_leverage(self) -> Interval:
        """Return the diagonal of the hat matrix."""
        return Point(self._leverage_and_influence[0])

    def compute_scaled_influence(self) -> Interval:
        """Return √W·X·C, with each column divided by its unscaled standard error."""
        return Point(self._leverage_and_influence[1])

    def compute_predictions(self) -> tuple[Interval, Interval]:
        """Return xᵀb and √(xᵀCx) for each new row x."""
        system = self._system
        assert self._arrays.new is not None
        response_scale = make_power_of_two(self._response_exponent)
        values = [round_to_double(entry * response_scale) for entry in (system.new_rows * self._solution).entries()]
        std_errors = []
        for row, product_row in zip(system.new_rows.tolist(), (system.new_rows * system.inverse).tolist(), strict=True):
            variance = sum((left * right for left, right in zip(row, product_row, strict=True)), fmpq(0))
            std_errors.append(round_square_root(variance / system.weight_scale))
        nan_if_not_finite = 0 * self._arrays.new.X[:, self.kept].sum(axis=1)
        return Interval(values + nan_if_not_finite), Interval(std_errors + nan_if_not_finite)

    def refit_model(self, arrays: ModelArrays, dropped_columns: slice, tol: float) -> tuple[int, Interval]:
        """Return the rank and the residual norm of the fit of `arrays` without `dropped_columns`."""
        system = self._system if arrays is self._arrays else IntegerSystem(arrays)
        if system is self._system and system.keeps_other_columns(dropped_columns, tol):
            dropped = [index for index in self.kept if dropped_columns.start <= index < dropped_columns.stop]
            rss = system.compute_rss_without(dropped, self._response_column)
            return len(self.kept) - len(dropped), self._convert_to_norm(rss, system)
        elimination = system.eliminate_columns(dropped_columns, tol)
        return len(elimination.kept), self._convert_to_norm(elimination.rss[-1][self._response_index], system)
