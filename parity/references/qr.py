"""The floating-point oracle: least squares by LAPACK's Householder QR. It shares no code with the solver.

Columns are scaled by powers of two, and centred if the model has an intercept. The backward error is therefore
relative to the spread of each column, whereas R's is relative to its norm.
"""

from collections.abc import Collection
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from parity.core.blocks import (
    allocate_array,
    delete_r_columns,
    iterate_blocks,
    map_columns,
    map_rows,
    release_pages,
    stack_row_blocks,
)
from parity.core.result import ReferenceResult
from parity.data.arrays import FloatArray
from parity.design.model_arrays import ModelArrays, suppress_numeric_warnings
from parity.quantities.derivation import derive_values
from parity.quantities.interval import Interval, Point
from parity.quantities.primitives import Distributions
from parity.references.exact import distributions

SOURCE = "Householder QR"
_BLOCK_ROW_COUNT = 2048  # a block fits in the processor's cache, and its short sums accumulate little rounding error


def compute_qr_result(arrays: ModelArrays, requested_quantities: Collection[str]) -> ReferenceResult:
    """Return at least those of `requested_quantities` that the model defines, computed in double precision."""
    with suppress_numeric_warnings():
        system = _QrSystem(arrays)
        primitives = [_QrPrimitives(system, index) for index in range(arrays.Y.shape[1])]
        return ReferenceResult(derive_values(arrays, primitives, requested_quantities), SOURCE)


def _triangularize(matrix: FloatArray) -> FloatArray:
    """Return the square R factor of `matrix`. That of a tall matrix is the R factor of its blocks' R factors."""
    row_count, column_count = matrix.shape
    block_size = max(_BLOCK_ROW_COUNT, 4 * column_count)
    if row_count > block_size:
        r_factors = []
        for start in range(0, row_count, block_size):
            r_factors.append(np.linalg.qr(matrix[start : start + block_size], "r"))
            release_pages()
        return _triangularize(np.vstack(r_factors))
    r_factor = np.zeros((column_count, column_count))
    r_factor[:row_count] = np.linalg.qr(matrix, "r")
    return r_factor


def _find_exponents(matrix: FloatArray) -> NDArray[np.intc]:
    """Return the binary exponent of the largest magnitude in each column."""
    return np.frexp(np.maximum(matrix.max(axis=0, initial=0), -matrix.min(axis=0, initial=0)))[1]


class _QrSystem:
    """The decomposition of a model.

    Attributes
    ----------
    data, centres, exponents
        Column j of [X, Y − offset] is `(data[:, j] + centres[j]) · 2^exponents[j]`.
    weight_exponent, weighted
        `weighted · 2^weight_exponent` is √W · `data` on the rows of positive weight.
    kept, r_factor
        The columns that are not aliased, and R of those columns of `weighted` and then of the responses.
    """

    def __init__(self, arrays: ModelArrays) -> None:
        self.arrays = arrays
        self.column_count = arrays.X.shape[1]
        self.data = allocate_array((len(arrays.X), self.column_count + arrays.Y.shape[1]))
        for rows in iterate_blocks(*self.data.shape):
            self.data[rows, : self.column_count], self.data[rows, self.column_count :] = (
                arrays.X[rows],
                arrays.targets[rows],
            )
        fitted_rows = arrays.positive_weight_rows
        self.exponents = map_columns(lambda block: _find_exponents(block[fitted_rows]), self.data).astype(np.intc)

        root_weights, self.weight_exponent = np.sqrt(arrays.positive_weights), 0
        if arrays.weights is not None:
            self.weight_exponent = int(_find_exponents(root_weights))
            root_weights = np.ldexp(root_weights, -self.weight_exponent)

        self.centres = np.zeros(self.data.shape[1])
        is_centred = arrays.intercept and len(root_weights) > 0
        weights = root_weights**2
        for columns in iterate_blocks(self.data.shape[1], len(self.data)):
            block = self.data[:, columns]
            np.ldexp(block, -self.exponents[columns], out=block)
            if is_centred:
                self.centres[columns] = weights @ block[fitted_rows] / weights.sum()
                self.centres[0] = 0
                block -= self.centres[columns]
        # The multiple of column 0 that is subtracted from each column.
        self.centre_multiples = self.centres / self.data[0, 0] if is_centred else self.centres
        self.weighted = self.data
        if arrays.weights is not None:
            self.weighted = map_rows(np.multiply, arrays.select_positive_rows(self.data), root_weights[:, None])

        self._all_columns_r = _triangularize(self.weighted)
        uncentred_r = self._all_columns_r + self._all_columns_r[:, :1] * self.centre_multiples
        self._column_norms = np.asarray(np.hypot.reduce(uncentred_r, axis=0))
        self.kept, self.r_factor = self.select_columns(slice(0, 0), arrays.case.tol)

    def select_columns(self, dropped_columns: slice, tol: float) -> tuple[list[int], FloatArray]:
        """Return `kept` and `r_factor` for the model without `dropped_columns`, which never include the intercept.

        As in R, a column is aliased if its norm after projection is less than `tol` times its original norm.
        """
        kept = list(range(self.column_count))
        del kept[dropped_columns]
        r_factor = delete_r_columns(self._all_columns_r, dropped_columns)
        while True:
            pivots = abs(r_factor.diagonal()[: len(kept)])
            norms = self._column_norms[kept]
            is_aliased = (pivots == 0) | (norms == 0) | (pivots < tol * norms)
            if not is_aliased.any():
                return kept, r_factor
            index = int(is_aliased.argmax())
            del kept[index]
            r_factor = delete_r_columns(r_factor, slice(index, index + 1))

    def rescale_norm(self, entries: FloatArray, response_index: int) -> Interval:
        """Return the norm of `entries` of R's column for a response, in the units of the model."""
        exponent = self.exponents[self.column_count + response_index] + self.weight_exponent
        return Point(np.ldexp(np.hypot.reduce(entries, initial=0), exponent))

    def get_effects(self, r_factor: FloatArray, response_index: int) -> FloatArray:
        """Return the column of `r_factor` that belongs to a response."""
        return r_factor[:, response_index - self.arrays.Y.shape[1]]

    def uncentre_solution(self, solution: FloatArray, response_column: int | None = None) -> FloatArray:
        """Convert coefficients of the centred columns to those of the original ones. Only the intercept changes."""
        response_multiple = 0 if response_column is None else self.centre_multiples[response_column]
        converted = solution.copy()
        converted[:1] += response_multiple - self.centre_multiples[self.kept] @ solution
        return converted

    @cached_property
    def r_inverse(self) -> FloatArray:
        """The inverse of R on the kept columns."""
        rank = len(self.kept)
        return np.linalg.inv(self.r_factor[:rank, :rank])

    @cached_property
    def covariance_factor(self) -> tuple[FloatArray, FloatArray]:
        """The rows of R⁻¹ for the uncentred columns as unit vectors, and their norms."""
        factor = self.uncentre_solution(self.r_inverse)
        norms = np.asarray(np.hypot.reduce(factor, axis=1, initial=0))
        return factor / norms[:, None], norms

    @cached_property
    def leverage_and_influence(self) -> list[FloatArray]:
        """The diagonal of the hat matrix, and the scaled influence."""
        directions, _ = self.covariance_factor

        def compute_block(rows: slice) -> list[FloatArray]:
            q_factor = self.select_kept(self.weighted[rows]) @ self.r_inverse
            return [np.minimum(np.einsum("ij,ij->i", q_factor, q_factor), 1), q_factor @ directions.T]

        return stack_row_blocks(compute_block, *self.weighted.shape)

    def select_kept(self, matrix: FloatArray) -> FloatArray:
        """Return the kept columns of `matrix`, without a copy if none is aliased."""
        return matrix[:, : self.column_count] if len(self.kept) == self.column_count else matrix[:, self.kept]


class _QrPrimitives:
    """An implementation of `parity.quantities.primitives.Primitives` whose intervals have radius zero."""

    rounding_error = 0.0
    distributions: Distributions = distributions

    def __init__(self, system: _QrSystem, response_index: int) -> None:
        self.kept = system.kept
        self._system = system
        self._arrays = system.arrays
        self._response_index = response_index
        self._response_column = system.column_count + response_index
        self._response_exponent = system.exponents[self._response_column]
        self._effects = system.get_effects(system.r_factor, response_index)
        rank = len(self.kept)
        self._solution = np.linalg.solve(system.r_factor[:rank, :rank], self._effects[:rank])

    def compute_design(self) -> Interval:
        return Point(self._arrays.X)

    def compute_response(self) -> Interval:
        return Point(self._arrays.Y[:, self._response_index])

    def compute_coefficients(self) -> Interval:
        solution = self._system.uncentre_solution(self._solution, self._response_column)
        return Point(np.ldexp(solution, self._response_exponent - self._system.exponents[self.kept]))

    def compute_residual_norm(self) -> Interval:
        return self._system.rescale_norm(self._effects[len(self.kept) :], self._response_index)

    def compute_effect_norm(self, start: int, stop: int) -> Interval:
        system = self._system
        effects = self._effects[start:stop].copy()
        if start == 0 < stop:  # centring has removed the effect of the intercept
            effects[0] += system.r_factor[0, 0] * system.centre_multiples[self._response_column]
        return system.rescale_norm(effects, self._response_index)

    def compute_unscaled_std_errors(self) -> Interval:
        system = self._system
        _, norms = system.covariance_factor
        return Point(np.ldexp(norms, -system.exponents[self.kept] - system.weight_exponent))

    def compute_correlations(self) -> Interval:
        directions, _ = self._system.covariance_factor
        return Point(directions @ directions.T)

    def compute_residuals(self) -> Interval:
        system = self._system

        def compute_block(rows: FloatArray) -> FloatArray:
            scaled_residuals = rows[:, self._response_column] - system.select_kept(rows) @ self._solution
            return np.asarray(np.ldexp(scaled_residuals, self._response_exponent))

        residuals = map_rows(compute_block, system.data)
        if len(system.weighted) == len(self.kept):  # the fit interpolates its rows
            residuals[self._arrays.positive_weight_rows] = 0
        return Point(residuals)

    def compute_leverage(self) -> Interval:
        return Point(self._system.leverage_and_influence[0])

    def compute_scaled_influence(self) -> Interval:
        return Point(self._system.leverage_and_influence[1])

    def compute_predictions(self) -> tuple[Interval, Interval]:
        system = self._system
        assert self._arrays.new is not None
        rows = np.ldexp(self._arrays.new.X[:, self.kept], -system.exponents[self.kept]) - system.centres[self.kept]
        values = rows @ self._solution + system.centres[self._response_column]
        std_errors = np.hypot.reduce(rows @ system.r_inverse, axis=1, initial=0)
        return (
            Point(np.ldexp(values, self._response_exponent)),
            Point(np.ldexp(std_errors, -system.weight_exponent)),
        )

    def refit_model(self, arrays: ModelArrays, dropped_columns: slice, tol: float) -> tuple[int, Interval]:
        system = self._system if arrays is self._arrays else _QrSystem(arrays)
        kept, r_factor = system.select_columns(dropped_columns, tol)
        effects = system.get_effects(r_factor, self._response_index)
        norm = system.rescale_norm(effects[len(kept) :], self._response_index)
        # Rounding must not make the smaller model fit better, since a negative F has no p-value.
        own_norm = self.compute_residual_norm()
        increase = (norm.midpoint - own_norm.midpoint) * np.sign(len(self.kept) - len(kept))
        if increase < 0 and -increase <= self._estimate_residual_error():
            return len(kept), own_norm
        return len(kept), norm

    def _estimate_residual_error(self) -> float:
        """Return the first-order effect of the decomposition's backward error on the residual norm."""
        system, rank = self._system, len(self.kept)
        magnitudes = abs(self._effects) + abs(system.r_factor[:, :rank]) @ abs(self._solution)
        backward_error = np.finfo(float).eps * np.sqrt(system.weighted.size)
        return float(system.rescale_norm(backward_error * magnitudes, self._response_index).midpoint)
