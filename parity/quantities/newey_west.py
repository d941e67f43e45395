"""The covariance of Newey and West (1987) in the scale of `Scores`.

The bandwidth is that of Newey and West (1994), and the prewhitening that of Andrews and Monahan (1992).
"""

import math
from dataclasses import dataclass

import numpy as np

from parity.core.blocks import compute_r_factor, map_columns, map_rows, multiply_rows, multiply_transposed
from parity.core.covariance import NeweyWestCovariance
from parity.data.arrays import FloatArray
from parity.quantities.interval import Interval
from parity.quantities.scores import Scores, UndefinedCovarianceError, compute_norms

_BARTLETT_CONSTANT = 1.1447


@dataclass(frozen=True, eq=False)
class _Series:
    """Linear combinations of the scores, one in each column, with a bound on the norm of the error of each."""

    values: FloatArray
    errors: FloatArray


def compute_newey_west_covariance(scores: Scores, specification: NeweyWestCovariance) -> Interval:
    """Return the covariance. It is unbounded if rounding could change the selected lag."""
    row_count, rank = scores.influence.shape
    series = _multiply_residuals(scores, scores.influence)
    design_norms = map_columns(lambda columns: compute_norms(columns * scores.residuals[:, None]), scores.scaled_design)
    pilot = _build_pilot_series(scores)
    if specification.prewhite:
        autoregression = _Autoregression(scores, design_norms)
        series, pilot = autoregression.recolour_innovations(series), autoregression.compute_innovations(pilot)
        design_norms = design_norms * autoregression.gain

    lag, is_lag_certain = specification.lag, True
    if lag is None:
        bandwidth = _select_bandwidth(pilot, row_count, scores.rounding_error, is_prewhitened=specification.prewhite)
        if not np.isfinite(bandwidth.midpoint):
            raise np.linalg.LinAlgError
        lag = math.floor(bandwidth.midpoint)
        is_lag_certain = bandwidth.radius < lag + 1 - bandwidth.midpoint and (
            lag == 0 or bandwidth.radius <= bandwidth.midpoint - lag
        )

    kernel_norm = math.sqrt(min(lag + 1, row_count))
    sums = map_columns(lambda columns: _sum_windows(columns, int(lag) + 1), series.values)
    covariance = scores.compute_gram(sums, kernel_norm * series.errors, kernel_norm * design_norms)
    if specification.adjust:
        covariance *= np.divide(row_count, row_count - rank)
    return covariance if is_lag_certain else covariance.add_radius(np.inf)


def _multiply_residuals(scores: Scores, columns: FloatArray) -> _Series:
    """Return the scores of `columns`, whose norms are at most 1."""
    maxima = map_columns(lambda block: abs(block).max(axis=0), columns)
    errors = scores.bound_sum_errors(maxima, abs(scores.residuals).max(), scores.residual_error)
    return _Series(map_rows(np.multiply, columns, scores.residuals[:, None]), errors)


def _sum_windows(values: FloatArray, width: int) -> FloatArray:
    """Return the moving sums whose cross product is that of `values` under Bartlett weights for lags below `width`."""
    row_count = len(values)
    cumulative_sums = np.vstack([np.zeros(values.shape[1]), np.cumsum(values, axis=0)])
    clipped_width = min(width, row_count)
    stops = np.arange(1, row_count + clipped_width)
    sums = cumulative_sums[np.minimum(stops, row_count)] - cumulative_sums[np.maximum(stops - clipped_width, 0)]
    sums[row_count - 1] *= math.sqrt(width - clipped_width + 1)  # stands for every window that covers all rows
    return np.asarray(sums / math.sqrt(width))


def _build_pilot_series(scores: Scores) -> _Series:
    """Return the series that selects the bandwidth: the sum of the unscaled scores, without that of the intercept."""
    design, root_weights = scores.design, np.sqrt(scores.weights)[:, None]
    # sandwich takes a column of ones for the intercept. If any column is aliased, it tests weight × value instead.
    factors = scores.weights[:, None] if design.shape[1] < scores.arrays.X.shape[1] else 1
    is_intercept = map_columns(lambda block: abs(block * factors - 1).max(axis=0), design) <= 4 * np.finfo(float).eps
    is_intercept[0] |= scores.arrays.intercept
    is_summed = ~is_intercept | is_intercept.all()
    columns = map_rows(lambda rows, scales: rows[:, is_summed] * scales, design, root_weights)
    maximum = map_columns(lambda block: abs(block).max(axis=0), columns).max()
    sums = map_rows(lambda rows: (rows / maximum).sum(axis=1, keepdims=True), columns)
    magnitudes = map_rows(lambda rows: abs(rows / maximum).sum(axis=1), columns)
    return _multiply_residuals(scores, sums / compute_norms(magnitudes))


def _select_bandwidth(pilot: _Series, row_count: int, rounding_error: float, *, is_prewhitened: bool) -> Interval:
    values, (error,) = pilot.values[:, 0], pilot.errors
    lags = np.arange(1, math.floor((3 if is_prewhitened else 4) * (row_count / 100) ** (2 / 9)) + 1)
    variance = values @ values
    autocovariances = np.array([values[lag:] @ values[:-lag] for lag in lags])
    radius = error * (2 * np.sqrt(variance) + error) + rounding_error * variance
    derivative = Interval(abs(2 * lags @ autocovariances), 2 * lags.sum() * radius)
    density = Interval(abs(variance + 2 * autocovariances.sum()), (1 + 2 * len(lags)) * radius)
    ratio = derivative / density
    return ratio.apply_monotone(lambda value: _BARTLETT_CONSTANT * np.cbrt(value**2 * row_count), minimum=0)


class _Autoregression:
    """The first-order vector autoregression of the scores, in the basis in which its regressors are orthonormal.

    The estimator does not depend on the basis. In this one, a row of scores is the previous row times a matrix A plus
    an innovation, and `gain` is the norm of (I − A)⁻¹.
    """

    def __init__(self, scores: Scores, design_norms: FloatArray) -> None:
        scores.require_leverage_below_one(scores.leverage)  # its zero residual makes the scores linearly dependent
        row_count, rank = scores.influence.shape
        if row_count - 1 <= rank:  # the autoregression fits exactly, and leaves no innovations
            raise UndefinedCovarianceError
        basis = _multiply_residuals(scores, scores.q_factor)
        r_inverse = np.linalg.inv(compute_r_factor(basis.values[:-1]))
        whitened = multiply_rows(basis.values, r_inverse)
        self._regressors = whitened[:-1]
        transition = multiply_transposed(self._regressors, whitened[1:])
        self._innovations = map_rows(lambda rows, lagged: rows - lagged @ transition, whitened[1:], self._regressors)
        self._recolouring = np.linalg.inv(np.eye(len(transition)) - transition)
        self.gain = float(np.linalg.norm(self._recolouring, 2))
        self._response_norm = float(np.linalg.norm(compute_r_factor(whitened[1:]), 2))

        basis_error = np.linalg.norm(basis.errors[:, None] * r_inverse, 2)
        # The usual solution is by the normal equations in the columns of X, which square their condition number.
        influence_r = multiply_transposed(scores.q_factor, scores.influence)
        design_to_whitened = scores.correlations @ np.linalg.solve(influence_r, r_inverse)
        normal_equations_error = scores.rounding_error * (design_norms @ compute_norms(design_to_whitened, 1)) ** 2
        self._error = (2 * basis_error + normal_equations_error) * (1 + self._response_norm)
        if not self._error * self.gain < 0.5:  # I − A may be singular
            self._error = np.inf

    def compute_innovations(self, series: _Series) -> _Series:
        """Return the residuals of the regression of `series` on the previous row of scores."""
        coordinates = multiply_transposed(self._regressors, series.values[:-1])
        errors = self._error * compute_norms(coordinates) + self._response_norm * series.errors
        return _Series(multiply_rows(self._innovations, coordinates), errors)

    def recolour_innovations(self, series: _Series) -> _Series:
        """Return the innovations times (I − A)⁻¹, for the combinations of scores that `series` has."""
        coordinates = self._recolouring @ multiply_transposed(self._regressors, series.values[:-1])
        amplification = self._response_norm * self.gain
        errors = self._error * (1 + 2 * amplification) * compute_norms(coordinates) + amplification * series.errors
        return _Series(multiply_rows(self._innovations, coordinates), errors)
