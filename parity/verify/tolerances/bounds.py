"""Tolerances from perturbation bounds. docs/tolerances.md derives each formula.

A backward-stable solver gives the exact solution for columns that are each perturbed by δ times their norm. Two such
solvers can therefore differ by the first-order effect of that perturbation, and by no more.
"""

import math
from collections.abc import Collection
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri, dtrtrs

from parity.core.allocator import release_free_memory
from parity.core.blocks import (
    BLOCK_ENTRY_COUNT,
    compute_r_factor,
    delete_r_columns,
    is_all_true,
    is_large_square,
    iterate_blocks,
    map_rows,
    multiply_rows,
    read_rows,
    stack_row_blocks,
)
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.data.arrays import FloatArray
from parity.design.model_arrays import ModelArrays
from parity.quantities import QUANTITIES, Kind
from parity.quantities.derivation import derive_quantities
from parity.quantities.interval import Interval, map_interval_rows
from parity.quantities.primitives import Distributions
from parity.verify.tolerances import distributions
from parity.verify.tolerances.error_amplification import compute_error_amplification, find_max_finite

UNIT_ROUNDOFF = 2.0**-53
EVALUATION_ERROR = 8  # between two evaluations of one elementary function, in units of roundoff
_FLOAT32_MIN, _FLOAT32_MAX = 2.0**-126, 2.0**127  # the range of normal numbers


def compute_backward_error(row_count: int, column_count: int, unit_roundoff: float = UNIT_ROUNDOFF) -> float:
    """Return δ for two solvers together. Rounding errors accumulate as the square root of their number."""
    return 8 * unit_roundoff * (4 + math.sqrt(row_count * column_count))


def compute_tolerances(
    arrays: ModelArrays, kept: list[int], requested_quantities: Collection[str], target: AccuracyTarget = DEFAULT_TARGET
) -> dict[str, FloatArray]:
    """Compute the absolute tolerance of each element of each quantity.

    Parameters
    ----------
    arrays : ModelArrays
        The model.
    kept : list of int
        The indices of the columns that the reference did not alias.
    requested_quantities : collection of str
        The result has at least those of these quantities that are numeric and that the model defines.
    target : AccuracyTarget
        Supplies the subject's precision. Its `rtol` and `atol` are not applied here.

    Returns
    -------
    dict of str to ndarray
        The tolerances by quantity. Infinity means that no digit can be compared.
    """
    unit_roundoff = (target.unit_roundoff + UNIT_ROUNDOFF) / 2  # the reference always works in double precision
    input_errors, design_errors = _compute_input_errors(arrays, unit_roundoff)
    column_errors, response_errors = np.split(input_errors, [arrays.X.shape[1]])
    primitives = [
        BoundedPrimitives(arrays, kept, index, np.append(column_errors, response_error), design_errors, unit_roundoff)
        for index, response_error in enumerate(response_errors)
    ]
    derived = derive_quantities(arrays, primitives, requested_quantities)
    intervals = {name: value for name, value in derived.items() if isinstance(value, Interval)}
    if is_large_square(len(kept)):
        del primitives
        release_free_memory()
    if target.is_single_precision:
        is_in_range = _is_within_float32_range(arrays)
        for name, interval in intervals.items():
            if QUANTITIES[name].kind == Kind.REAL:
                (intervals[name],) = map_interval_rows(
                    lambda block: [_add_float32_storage_error(block, target.unit_roundoff, is_in_range=is_in_range)],
                    interval,
                )
    return {name: _replace_nan_radius(interval.radius) for name, interval in intervals.items()}


def _replace_nan_radius(radius: FloatArray) -> FloatArray:
    """Replace NaN, which means no bound, with infinity. A large array without a NaN is not copied."""
    if np.size(radius) <= BLOCK_ENTRY_COUNT:
        return np.fmin(radius, np.inf)
    has_no_nan = is_all_true(lambda block: ~np.isnan(block), radius)
    return radius if has_no_nan else map_rows(lambda block: np.fmin(block, np.inf), radius)


def _compute_input_errors(arrays: ModelArrays, unit_roundoff: float) -> tuple[FloatArray, FloatArray]:
    """Return the error of each column of X and then of Y relative to its maximum, and the absolute errors for X."""
    column_count, column_maxima = arrays.X.shape[1], find_max_finite(arrays.X)
    if arrays.input_errors is not None:
        maxima = np.append(column_maxima, find_max_finite(arrays.Y))
        relative_errors = np.divide(arrays.input_errors, maxima, out=np.zeros(len(maxima)), where=maxima > 0)
        # A subject that works in a lower precision also evaluates its columns in that precision.
        precision_errors = EVALUATION_ERROR * (unit_roundoff - UNIT_ROUNDOFF) * (relative_errors > 0)
        design_errors = (arrays.input_errors + precision_errors * maxima)[:column_count]
        return relative_errors + precision_errors, design_errors
    amplification, envelope = compute_error_amplification(arrays)
    input_errors = amplification * EVALUATION_ERROR * unit_roundoff
    design_errors = input_errors[:-1] * find_max_finite(envelope)
    np.divide(design_errors, column_maxima, out=input_errors[:-1], where=column_maxima > 0)
    return np.append(input_errors[:-1], np.full(arrays.Y.shape[1], input_errors[-1])), design_errors


def _is_within_float32_range(arrays: ModelArrays) -> bool:
    """Return whether the sum of squares of each column, with and without weights, is zero or a normal float32."""
    maxima = np.append(find_max_finite(arrays.X), find_max_finite(arrays.targets))
    if arrays.weights is not None:
        maxima = np.append(maxima, find_max_finite(arrays.build_weighted_matrix()))
    maxima = maxima[maxima > 0]
    return bool(
        ((maxima > math.sqrt(_FLOAT32_MIN)) & (maxima * math.sqrt(len(arrays.X)) < math.sqrt(_FLOAT32_MAX))).all()
    )


def _add_float32_storage_error(interval: Interval, unit_roundoff: float, *, is_in_range: bool) -> Interval:
    """Allow for the rounding, underflow and overflow of a result that is stored as float32. NaN stays exact."""
    magnitudes = np.abs(interval.midpoint)
    is_representable = (magnitudes < _FLOAT32_MAX) & is_in_range
    storage_errors = np.where(is_representable, unit_roundoff * magnitudes + _FLOAT32_MIN, np.inf)
    return interval.add_radius(np.where(np.isnan(magnitudes), 0, storage_errors))


def compute_condition_number(arrays: ModelArrays, kept: list[int]) -> float:
    """Return the condition number of the weighted model matrix, with each kept column scaled to norm 1."""
    if not kept:
        return 1.0
    normalized, _ = _normalize_columns(arrays, 0)
    return float(np.linalg.cond(_compute_square_r(normalized, kept)))


def _compute_norms(matrix: FloatArray, axis: int = 0) -> FloatArray:
    return np.asarray(np.sqrt(np.square(matrix).sum(axis=axis)))


def _normalize_columns(arrays: ModelArrays, response_index: int) -> tuple[FloatArray, FloatArray]:
    """Return √W·[X, y − offset] on the rows of positive weight with columns of norm 1, and the original norms."""
    matrix = arrays.build_weighted_matrix(slice(response_index, response_index + 1))
    maxima = find_max_finite(matrix)  # dividing by them keeps the squares from overflowing
    maxima[maxima == 0] = 1
    norms = np.empty(len(maxima))
    for columns in iterate_blocks(len(maxima), len(matrix)):
        norms[columns] = np.maximum(_compute_norms(matrix[:, columns] / maxima[columns]), 1) * maxima[columns]
        matrix[:, columns] /= norms[columns]
    return matrix, norms


def _compute_offset_cancellation(arrays: ModelArrays, response_index: int) -> float:
    """Return the factor by which subtracting the offset amplifies the relative error of the response."""
    if arrays.offset is None:
        return 1
    return float(1 + find_max_finite(arrays.offset) / (find_max_finite(arrays.targets[:, response_index]) or 1))


def _compute_square_r(matrix: FloatArray, columns: list[int] | slice = slice(None)) -> FloatArray:
    """Return R of the QR decomposition of `columns`, padded with rows of zeros to be square."""
    r_factor = compute_r_factor(matrix, columns)
    missing_row_count = r_factor.shape[1] - len(r_factor)
    return np.pad(r_factor, ((0, missing_row_count), (0, 0))) if missing_row_count else r_factor


def _invert_triangular(r_factor: FloatArray) -> FloatArray:
    if not r_factor.diagonal().all():
        return np.full(r_factor.shape, np.inf)
    if is_large_square(len(r_factor)):  # the general inverse makes two more copies
        return np.asarray(dtrtri(r_factor)[0])
    return np.linalg.inv(r_factor)


class BoundedPrimitives:
    """An implementation of `parity.quantities.primitives.Primitives` whose radii are perturbation bounds.

    The private attributes describe the normalized problem, in which each column and the response have norm 1.

    Parameters
    ----------
    arrays : ModelArrays
        The model.
    kept : list of int
        The indices of the columns that are not aliased.
    response_index : int
        The column of the responses.
    input_errors : ndarray
        The evaluation error of each column of the model matrix and then of the response, relative to its maximum.
    design_errors : ndarray
        The absolute evaluation error of each column of the model matrix.
    unit_roundoff : float
        The mean of the unit roundoffs of the two solvers.
    """

    distributions: Distributions = distributions

    def __init__(
        self,
        arrays: ModelArrays,
        kept: list[int],
        response_index: int,
        input_errors: FloatArray,
        design_errors: FloatArray,
        unit_roundoff: float = UNIT_ROUNDOFF,
    ) -> None:
        self.kept = kept
        self._arrays = arrays
        self._response_index = response_index
        self._input_errors = input_errors
        self._design_errors = design_errors
        self._evaluation_error = EVALUATION_ERROR * unit_roundoff
        self._normalized, norms = _normalize_columns(arrays, response_index)
        self._column_norms, self._response_norm = norms[kept], float(norms[-1])

        row_count = len(self._normalized)
        self.rounding_error = compute_backward_error(row_count, len(kept), unit_roundoff)
        evaluation_deltas = input_errors * math.sqrt(row_count) * find_max_finite(self._normalized)
        self._all_deltas = self.rounding_error + evaluation_deltas
        self._all_deltas[-1] *= _compute_offset_cancellation(arrays, response_index)
        self._column_deltas, self._response_delta = self._all_deltas[kept], self._all_deltas[-1]

        self._augmented_r = _compute_square_r(self._normalized, [*kept, -1])
        self._effects = self._augmented_r[:-1, -1]
        self._residual_norm = abs(self._augmented_r[-1, -1])
        self._r_inverse = _invert_triangular(self._augmented_r[:-1, :-1])
        self._covariance = multiply_rows(self._r_inverse, self._r_inverse.T)
        self._coefficients = self._r_inverse @ self._effects
        self._std_errors = np.sqrt(self._covariance.diagonal())

        # These three are t, s and g(eⱼ) of docs/tolerances.md.
        self._subspace_angle_bound = float(self._column_deltas @ self._std_errors)
        if not self._subspace_angle_bound < 0.5:  # the perturbed columns may be dependent, so nothing is bounded
            self._column_deltas = self._column_deltas * np.inf
            self._subspace_angle_bound = np.inf
        self._residual_perturbation_bound = self._response_delta + self._column_deltas @ abs(self._coefficients)
        self._covariance_sensitivity = map_rows(lambda rows: abs(rows) @ self._column_deltas, self._covariance)

    def compute_design(self) -> Interval:
        """Return the model matrix. A column that is copied from the data has radius zero."""
        design, is_computed = self._arrays.X, self._input_errors[:-1] > 0
        if not is_computed.any() and is_all_true(np.isfinite, design):
            return Interval(design, np.broadcast_to(self._design_errors, design.shape))
        relative_errors = self._evaluation_error * is_computed
        return Interval(design, map_rows(lambda rows: self._design_errors + relative_errors * abs(rows), design))

    def compute_response(self) -> Interval:
        """Return the response. If it is copied from the data it has radius zero."""
        response = self._arrays.Y[:, self._response_index]
        error = self._input_errors[-1] * find_max_finite(response)
        return Interval(response, map_rows(lambda values: error + 0 * values, response))

    def compute_coefficients(self) -> Interval:
        """Return the coefficients b."""
        radius = (
            self._std_errors * self._residual_perturbation_bound + self._covariance_sensitivity * self._residual_norm
        )
        return Interval(self._coefficients, radius) * self._response_norm / self._column_norms

    def compute_residual_norm(self) -> Interval:
        """Return the square root of the weighted residual sum of squares, unbounded if the fit may be perfect."""
        radius = self._residual_perturbation_bound + self._residual_norm * self._subspace_angle_bound**2
        is_perfect_fit = not self._residual_norm > radius or len(self._normalized) == len(self.kept)
        return Interval(self._residual_norm, np.inf if is_perfect_fit else radius) * self._response_norm

    @cached_property
    def _projection_errors(self) -> FloatArray:
        """Element k bounds the error of the projection of y on the first k kept columns."""
        angle_bounds = coefficient_errors = np.zeros(len(self.kept))
        for rows in iterate_blocks(*self._r_inverse.shape):
            block, deltas = self._r_inverse[rows], self._column_deltas[rows]
            angle_bounds = angle_bounds + deltas @ np.sqrt(np.cumsum(block**2, axis=1))
            coefficient_errors = coefficient_errors + deltas @ abs(np.cumsum(block * self._effects, axis=1))
        residual_norms = np.sqrt(np.cumsum(self._augmented_r[:0:-1, -1] ** 2))[::-1]
        perturbation_bounds = self._response_delta + coefficient_errors
        return np.append(0, perturbation_bounds + angle_bounds * residual_norms)

    def compute_effect_norm(self, start: int, stop: int) -> Interval:
        """Return the norm of Qᵀy over the kept columns from `start` to `stop`."""
        radius = self._projection_errors[start] + self._projection_errors[stop]
        return Interval(math.hypot(*self._effects[start:stop]) * self._response_norm, radius * self._response_norm)

    def compute_unscaled_std_errors(self) -> Interval:
        """Return √diag(C)."""
        return Interval(self._std_errors, self._covariance_sensitivity) / self._column_norms

    def compute_correlations(self) -> Interval:
        """Return C scaled to a unit diagonal."""
        relative_errors = self._covariance_sensitivity / self._std_errors

        def compute_block(rows: slice) -> list[FloatArray]:
            correlations = read_rows(self._covariance, rows) / self._std_errors / self._std_errors[rows, None]
            return [correlations, 2 * (relative_errors + relative_errors[rows, None])]

        return Interval(*stack_row_blocks(compute_block, *self._covariance.shape))

    def _predict_rows(self, design: FloatArray) -> tuple[Interval, Interval]:
        rows = design[:, self.kept] / self._column_norms
        entry_errors = abs(rows) * self._column_deltas  # the entries of the rows are rounded too
        whitened_rows = rows @ self._r_inverse
        std_errors = _compute_norms(whitened_rows, axis=1)
        sensitivity = abs(whitened_rows @ self._r_inverse.T) @ self._column_deltas
        radius = (
            std_errors * self._residual_perturbation_bound
            + sensitivity * self._residual_norm
            + entry_errors @ abs(self._coefficients)
        )
        values = Interval(rows @ self._coefficients, radius) * self._response_norm
        return values, Interval(std_errors, sensitivity + entry_errors @ self._std_errors)

    def compute_predictions(self) -> tuple[Interval, Interval]:
        """Return xᵀb and √(xᵀCx) for each new row x."""
        assert self._arrays.new is not None
        values, std_errors = map_interval_rows(self._predict_rows, self._arrays.new.X)
        return values, std_errors

    def compute_residuals(self) -> Interval:
        """Return the unweighted residuals of all rows."""
        arrays = self._arrays
        normalized_error = self._residual_perturbation_bound + self._subspace_angle_bound * self._residual_norm
        weighted_error = normalized_error * self._response_norm

        def compute_block(design: FloatArray, targets: FloatArray, weights: FloatArray) -> list[Interval]:
            fitted, _ = self._predict_rows(design)
            return [(targets - fitted).add_radius(np.where(weights > 0, weighted_error / np.sqrt(weights), 0))]

        weights = arrays.positive_weights if arrays.weights is None else arrays.weights
        return map_interval_rows(compute_block, arrays.X, arrays.targets[:, self._response_index], weights)[0]

    @cached_property
    def _leverage_and_influence(self) -> tuple[Interval, Interval]:
        def compute_block(rows: slice) -> list[FloatArray]:
            q_factor = read_rows(self._normalized, rows)[:, self.kept] @ self._r_inverse
            row_norms = Interval(_compute_norms(q_factor, axis=1), self._subspace_angle_bound + self.rounding_error)
            leverage = row_norms.square()
            return [leverage.midpoint, leverage.radius, q_factor @ self._r_inverse.T / self._std_errors]

        leverage, leverage_radius, influence = stack_row_blocks(compute_block, *self._normalized.shape)
        influence_radius = np.broadcast_to(3 * self._subspace_angle_bound, influence.shape)
        return Interval(leverage, leverage_radius), Interval(influence, influence_radius)

    def compute_leverage(self) -> Interval:
        """Return the diagonal of the hat matrix."""
        return self._leverage_and_influence[0]

    def compute_scaled_influence(self) -> Interval:
        """Return √W·X·C, with each column divided by its unscaled standard error."""
        return self._leverage_and_influence[1]

    @cached_property
    def _all_columns_r(self) -> FloatArray:
        has_aliased_columns = len(self.kept) < self._arrays.X.shape[1]
        return _compute_square_r(self._normalized) if has_aliased_columns else self._augmented_r

    def refit_model(self, arrays: ModelArrays, dropped_columns: slice, tol: float) -> tuple[int, Interval]:
        """Return the rank and the residual norm of the fit of `arrays` without `dropped_columns`."""
        if arrays is self._arrays:
            r_factor, deltas, response_norm = self._all_columns_r, self._all_deltas, self._response_norm
        else:  # another model has its own columns, and may have its own offset
            matrix, norms = _normalize_columns(arrays, self._response_index)
            r_factor = _compute_square_r(matrix)
            deltas, response_norm = np.full(len(norms), self._all_deltas.max()), norms[-1]
            deltas[-1] *= _compute_offset_cancellation(arrays, self._response_index)
        columns = list(range(len(r_factor) - 1))
        while True:
            del columns[dropped_columns]
            r_factor = delete_r_columns(r_factor, dropped_columns)
            is_aliased = abs(r_factor.diagonal()[:-1]) <= tol
            if not is_aliased.any():
                break
            dropped_columns = slice(index := int(is_aliased.argmax()), index + 1)
        coefficients = dtrtrs(r_factor[:-1, :-1], r_factor[:-1, -1])[0] if columns else np.zeros(0)
        radius = deltas[-1] + deltas[columns] @ abs(coefficients)
        return len(columns), Interval(abs(r_factor[-1, -1]), radius) * response_norm
