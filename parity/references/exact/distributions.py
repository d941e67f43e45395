"""The oracle's distribution functions, in Arb's ball arithmetic.

They share no code with the implementation under test or with SciPy. Arb bounds the error of each probability, and the
precision is raised until that bound is below the rounding error of a double.
"""

import math
import threading
from functools import lru_cache

import numpy as np
from flint import arb, ctx
from numpy.typing import ArrayLike

from parity.data.arrays import FloatArray
from parity.errors import ParityError

_PRECISIONS = (128, 512, 2048, 8192, 32768)  # in bits
_MIN_ACCURATE_BITS = 64
_LOG_UNDERFLOW = -750  # exp() of this rounds to zero in double precision
_MAX_NEWTON_STEPS = 200
_PRECISION_LOCK = threading.RLock()  # python-flint has one working precision for the whole process


def compute_t_p_value(t_value: ArrayLike, df: int) -> FloatArray:
    """Return the two-sided tail probability of Student's t, or NaN where `t_value` is NaN or `df` is not positive."""
    magnitudes = np.abs(np.asarray(t_value, float))
    p_values = [_compute_p_value(magnitude, 2, 1, df) for magnitude in magnitudes.ravel().tolist()]
    return np.array(p_values, float).reshape(magnitudes.shape)


def compute_f_p_value(f_value: ArrayLike, numerator_df: ArrayLike, denominator_df: int) -> FloatArray:
    """Return the upper tail probability of F, or NaN where `f_value` is NaN or a df is not positive."""
    f_values, numerator_dfs = np.broadcast_arrays(np.asarray(f_value, float), np.asarray(numerator_df, float))
    arguments = zip(f_values.ravel().tolist(), numerator_dfs.ravel().tolist(), strict=True)
    p_values = [_compute_p_value(statistic, 1, df, denominator_df) for statistic, df in arguments]
    return np.array(p_values, float).reshape(f_values.shape)


def compute_chi_squared_p_value(statistic: ArrayLike, df: ArrayLike) -> FloatArray:
    """Return the upper tail probability of chi-squared, or NaN where `statistic` is NaN or `df` is not positive."""
    statistics, dfs = np.broadcast_arrays(np.asarray(statistic, float), np.asarray(df, float))
    arguments = zip(statistics.ravel().tolist(), dfs.ravel().tolist(), strict=True)
    p_values = [_compute_chi_squared_tail(value, 1, value_df) for value, value_df in arguments]
    return np.array(p_values, float).reshape(statistics.shape)


def compute_normal_p_value(z_value: ArrayLike) -> FloatArray:
    """Return the two-sided tail probability of the standard normal distribution, or NaN where `z_value` is NaN."""
    magnitudes = np.abs(np.asarray(z_value, float))
    p_values = [_compute_chi_squared_tail(magnitude, 2, 1) for magnitude in magnitudes.ravel().tolist()]
    return np.array(p_values, float).reshape(magnitudes.shape)


def _compute_chi_squared_tail(statistic: float, power: int, df: float) -> float:
    """Return P(χ² > `statistic` ** `power`), which is the regularized upper incomplete gamma function."""
    if math.isnan(statistic) or not df > 0:
        return math.nan
    if statistic <= 0:
        return 1.0
    if statistic == math.inf:
        return 0.0
    for precision in _PRECISIONS:
        with _PRECISION_LOCK, ctx.workprec(precision):
            half_value, half_df = arb(statistic) ** power / 2, arb(df) / 2
            log_chernoff_bound = half_df * (1 + (half_value / half_df).log()) - half_value
            if half_value > half_df and log_chernoff_bound < _LOG_UNDERFLOW:
                return 0.0
            tail = half_value.gamma_upper(half_df, regularized=1)
            if tail.rel_accuracy_bits() >= _MIN_ACCURATE_BITS:
                return float(tail)
    raise ParityError(
        f"the exact chi-squared tail of {statistic!r} on {df:g} degrees of freedom needs more than "
        f"{_PRECISIONS[-1]} bits"
    )


@lru_cache(maxsize=256)
def compute_t_quantile(level: float, df: int) -> float:
    """Return the q for which P(|T| ≤ q) = `level`, or NaN unless `df` is positive and `level` is between 0 and 1."""
    if not (df > 0 and 0 < level < 1):
        return math.nan
    with _PRECISION_LOCK, ctx.workprec(_PRECISIONS[0]):
        target = 1 - arb(level)
        half_df = arb(df) / 2
        density_at_zero = ((half_df + 0.5).lgamma() - half_df.lgamma()).exp() / (arb.pi() * df).sqrt()
        # The tail is convex and the normal quantile is below the root, so Newton's method converges monotonically.
        quantile = (arb(level).erfinv() * arb(2).sqrt()).mid()
        for _ in range(_MAX_NEWTON_STEPS):
            density = density_at_zero * (1 + quantile**2 / df) ** -(half_df + 0.5)
            step = (_compute_f_tail(quantile, 2, 1, df) - target) / (2 * density)
            quantile = (quantile + step).mid()
            if abs(step.mid()) < quantile * 2.0**-40:  # convergence is quadratic, so the remaining error is far less
                return float(quantile)
    raise ParityError(f"the exact t quantile for level={level!r} and df={df!r} did not converge")


@lru_cache(maxsize=1024)  # an interval of radius zero asks for the same value three times
def _compute_p_value(statistic: float, power: int, numerator_df: float, denominator_df: float) -> float:
    if math.isnan(statistic) or not (numerator_df > 0 and denominator_df > 0):
        return math.nan
    if statistic <= 0:
        return 1.0
    if statistic == math.inf:
        return 0.0
    return float(_compute_f_tail(arb(statistic), power, numerator_df, denominator_df))


def _compute_f_tail(statistic: arb, power: int, numerator_df: float, denominator_df: float) -> arb:
    """Return P(F > `statistic` ** `power`). The power is taken here because t² may overflow a double.

    The probability is the regularized incomplete beta function I_x(a, b), where a and b are half of `denominator_df`
    and of `numerator_df`, and x = a / (a + b·F).
    """
    for precision in _PRECISIONS:
        with _PRECISION_LOCK, ctx.workprec(precision):
            f_value = statistic**power
            a, b = arb(denominator_df) / 2, arb(numerator_df) / 2
            total = a + b * f_value
            log_chernoff_bound = (a + b) * ((a + b) / total).log() + b * f_value.log()
            if f_value > 1 and log_chernoff_bound < _LOG_UNDERFLOW:
                return arb(0)
            if f_value < 1 or 4 * b * f_value < a:  # near x = 1 the complement is much faster, even where it cancels
                tail = 1 - (b * f_value / total).beta_lower(b, a, regularized=True)
            else:
                tail = (a / total).beta_lower(a, b, regularized=True)
            if tail.rel_accuracy_bits() >= _MIN_ACCURATE_BITS:
                return tail
    raise ParityError(
        f"the exact tail probability of {float(statistic)!r} on {numerator_df:g} and {denominator_df:g} degrees of "
        f"freedom needs more than {_PRECISIONS[-1]} bits"
    )
