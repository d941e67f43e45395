"""Per-row quantities reduced to three sums, which change if any row does and are stored in place of the rows."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

ROW_SUM_LABELS = ("the number of rows", "a weighted sum over the rows", "a weighted count of undefined rows")
_OVERFLOW_SCALE = 2**40  # terms are divided by this, exactly, so that partial sums cannot overflow


def compute_row_sums(per_row_values: ArrayLike) -> NDArray[np.float64]:
    """Replace the first axis of `per_row_values` with the three sums that `ROW_SUM_LABELS` names."""
    values = np.atleast_1d(per_row_values)
    row_count, other_axes = len(values), values.shape[1:]
    columns = values.reshape(row_count, math.prod(other_axes)).T
    weights = 1 + np.arange(row_count) * 5 % 13  # small integers, so that a sum reveals little about any row
    is_finite = np.isfinite(columns)
    scaled_terms = np.where(is_finite, columns, 0) * (weights / _OVERFLOW_SCALE)
    weighted_sums = [math.fsum(terms.tolist()) * _OVERFLOW_SCALE for terms in scaled_terms]
    undefined_counts = ~is_finite @ weights
    sums = np.array([[row_count] * len(columns), weighted_sums, undefined_counts], float)
    return sums.reshape(len(ROW_SUM_LABELS), *other_axes)


def compute_sum_tolerance(per_row_tolerance: ArrayLike) -> NDArray[np.float64]:
    """Return the tolerances of the three sums.

    If any row has an infinite tolerance, so do the weighted sum and the count of undefined rows.
    """
    _, weighted_sum, unbounded_count = compute_row_sums(per_row_tolerance)
    sum_tolerance = np.where(unbounded_count, np.inf, weighted_sum)
    undefined_count_tolerance = np.where(unbounded_count, np.inf, 0)
    return np.array([0 * weighted_sum, sum_tolerance, undefined_count_tolerance])
