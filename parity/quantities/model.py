"""The argument of every derivation: one response's primitives, and the formulas that several groups use."""

import math
from collections.abc import Callable
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from parity.data.arrays import FloatArray
from parity.design.aliasing import insert_aliased_nan
from parity.quantities.interval import Interval
from parity.quantities.primitives import Primitives

if TYPE_CHECKING:
    from parity.design.model_arrays import ModelArrays

_CONFIDENCE_LEVEL = 0.95
_DISTRIBUTION_RTOL = 2.0**-43  # the relative accuracy required of a distribution function
_MIN_PROBABILITY = 1e-300  # a smaller one may underflow


class ResponseModel:
    """The fit of column `response_index` of the responses in `arrays`.

    Attributes
    ----------
    weights : ndarray
        The positive weights, or ones if the fit is unweighted.
    row_count : int
        The number of rows of positive weight.
    """

    def __init__(self, arrays: ModelArrays, primitives: Primitives, response_index: int) -> None:
        self.arrays = arrays
        self.primitives = primitives
        self.response_index = response_index
        self.weights = arrays.positive_weights
        self.row_count = len(self.weights)
        self.rank = len(primitives.kept)
        self.df_residual = self.row_count - self.rank
        self.rounding_error = primitives.rounding_error
        self.residual_norm = primitives.compute_residual_norm()
        self.sigma = self.residual_norm / np.sqrt(self.df_residual or np.nan)
        self.cache: dict[object, object] = {}

    @cached_property
    def coefficients(self) -> Interval:
        """The coefficients of the kept columns."""
        return self.primitives.compute_coefficients()

    @cached_property
    def unscaled_std_errors(self) -> Interval:
        """The standard errors of the kept columns for a sigma of 1."""
        return self.primitives.compute_unscaled_std_errors()

    @cached_property
    def residuals(self) -> Interval:
        """The unweighted residuals of all fitted rows."""
        return self.primitives.compute_residuals()

    @cached_property
    def positive_weight_residuals(self) -> Interval:
        """The unweighted residuals of the rows of positive weight."""
        residuals, select_rows = self.residuals, self.arrays.select_positive_rows
        if self.row_count == len(self.arrays.X):
            return residuals
        return Interval(select_rows(residuals.midpoint), select_rows(residuals.radius))

    @cached_property
    def _t_quantile(self) -> Interval:
        quantile = self.primitives.distributions.compute_t_quantile(_CONFIDENCE_LEVEL, self.df_residual)
        return Interval(quantile, _DISTRIBUTION_RTOL * quantile)

    def insert_aliased(self, values: Interval, axis: int = 0) -> Interval:
        """Expand `axis` from the kept columns to all columns, with exactly NaN for the aliased ones."""
        kept, column_count = self.primitives.kept, self.arrays.X.shape[1]
        if self.rank == column_count:
            return values
        return Interval(
            insert_aliased_nan(values.midpoint, kept, column_count, axis),
            insert_aliased_nan(values.radius, kept, column_count, axis, fill=0),
        )

    def compute_limits(self, estimates: Interval, std_errors: Interval) -> Interval:
        """Return the lower and upper 95% limits as two columns."""
        half_widths = std_errors * self._t_quantile
        return estimates[:, None] + half_widths[:, None] * np.array([-1, 1])

    def compute_sum_sq_ratio(self, norm: Interval, residual_norm: Interval | None = None) -> Interval:
        """Return (`norm` / `residual_norm`)², by default for this fit's residual norm.

        The radius allows for a sum of squares that was computed as the difference of two.
        """
        ratio = norm / (self.residual_norm if residual_norm is None else residual_norm)
        return ratio.square().add_radius(self.rounding_error)

    def compute_log_rss_term(self, residual_norm: Interval, row_count: int) -> Interval:
        """Return n·log(RSS / n), where n is `row_count`."""
        log_rms = (residual_norm / math.sqrt(row_count)).apply_monotone(np.log)
        return log_rms.add_radius(self.rounding_error * (1 + abs(log_rms.midpoint))) * (2 * row_count)

    def compute_f_test(self, sum_sq_ratio: Interval, df: Any, df_residual: int) -> tuple[Interval, Interval]:
        """Return F and its p-value, from the ratio of the tested sum of squares to the residual one."""
        distributions = self.primitives.distributions
        f_value = sum_sq_ratio * (df_residual / np.where(df > 0, df, np.nan))
        p_value = compute_tail_probability(f_value, lambda f: distributions.compute_f_p_value(f, df, df_residual))
        # F is negative if the smaller model is not nested in the larger, and fits better.
        is_undefined = (df <= 0) | (f_value.midpoint < -f_value.radius)
        return f_value.set_nan(is_undefined), p_value.set_nan(is_undefined)


def compute_tail_probability(statistic: Interval, tail_function: Callable[[FloatArray], FloatArray]) -> Interval:
    """Apply `tail_function` to a non-negative statistic, and allow for the error of the function itself."""
    probability = statistic.apply_monotone(tail_function, minimum=0)
    log_factor = 1 - np.log(probability.midpoint + _MIN_PROBABILITY)
    return probability.add_radius(_DISTRIBUTION_RTOL * probability.midpoint * log_factor + _MIN_PROBABILITY)


def cache_per_model[Result](function: Callable[[ResponseModel], Result]) -> Callable[[ResponseModel], Result]:
    """Decorate an intermediate result that several derivations share, so that it is computed once for a model."""

    @wraps(function)
    def get_cached(model: ResponseModel) -> Result:
        if function not in model.cache:
            model.cache[function] = function(model)
        return cast(Result, model.cache[function])

    return get_cached
