"""Tail probabilities and quantiles. Upper tails are computed directly, so small p-values keep their precision."""

from numbers import Real

import numpy as np
from scipy import special

from parity.data.arrays import FloatArray
from parity.errors import ParityError


def compute_t_p_value(t_value: FloatArray | float, df: int) -> FloatArray:
    """Return the two-sided p-value of Student's t with `df` degrees of freedom."""
    if df == 1:  # scipy loses half the digits here when `t_value` is small
        return np.asarray(np.arctan2(1, np.abs(t_value)) * (2 / np.pi))
    return np.asarray(2 * special.stdtr(df, -np.abs(t_value)))


def compute_f_p_value(
    f_value: FloatArray | float, numerator_df: FloatArray | float, denominator_df: float
) -> FloatArray:
    """Return the upper tail probability of the F distribution. A negative `f_value` counts as zero."""
    f_value = np.maximum(f_value, 0)
    p_value = special.fdtrc(numerator_df, denominator_df, f_value)
    if denominator_df == 1:
        return np.where(numerator_df == 1, compute_t_p_value(np.sqrt(f_value), 1), p_value)
    return np.asarray(p_value)


def compute_t_quantile(level: float, df: int) -> float:
    """Return the half-width, in standard errors, of a two-sided interval with confidence `level`."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ParityError(f"level must lie between 0 and 1, not {level!r}")
    return -float(special.stdtrit(df, (1 - level) / 2))


def compute_chi_squared_p_value(statistic: FloatArray | float, df: FloatArray | float) -> FloatArray:
    """Return the upper tail probability of the chi-squared distribution. A negative `statistic` counts as zero."""
    return np.asarray(special.chdtrc(df, np.maximum(statistic, 0)))
