"""Double-precision distribution functions, used only for the width of an interval and never for an expected value."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from parity.data.arrays import FloatArray


def compute_t_p_value(t_value: ArrayLike, df: int) -> FloatArray:
    """Return the two-sided tail probability of Student's t."""
    magnitude = np.abs(np.asarray(t_value, float))
    if df == 1:  # SciPy loses half the digits near t = 0, which would distort the width
        return np.asarray(np.arctan2(1, magnitude) * (2 / np.pi))
    return np.asarray(2 * special.stdtr(df, -magnitude))


def compute_f_p_value(f_value: ArrayLike, numerator_df: ArrayLike, denominator_df: int) -> FloatArray:
    """Return the upper tail probability of F."""
    statistic = np.maximum(np.asarray(f_value, float), 0)
    numerator_dfs = np.asarray(numerator_df, float)
    p_value = np.asarray(special.fdtrc(numerator_dfs, denominator_df, statistic), float)
    if denominator_df == 1:
        return np.where(numerator_dfs == 1, compute_t_p_value(np.sqrt(statistic), 1), p_value)
    return p_value


def compute_chi_squared_p_value(statistic: ArrayLike, df: ArrayLike) -> FloatArray:
    """Return the upper tail probability of chi-squared."""
    dfs = np.asarray(df, float)
    return np.where(dfs > 0, special.chdtrc(dfs, np.maximum(np.asarray(statistic, float), 0)), np.nan)


def compute_normal_p_value(z_value: ArrayLike) -> FloatArray:
    """Return the two-sided tail probability of the standard normal distribution."""
    return np.asarray(2 * special.ndtr(-np.abs(np.asarray(z_value, float))))


def compute_t_quantile(level: float, df: int) -> float:
    """Return the half-width, in standard errors, of a two-sided interval with coverage `level`."""
    return -float(special.stdtrit(df, (1 - level) / 2))
