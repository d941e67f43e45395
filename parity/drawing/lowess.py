"""Cleveland's robust locally weighted regression (JASA 74, 1979), with the defaults that R documents for lowess."""

import numpy as np

from parity.data.arrays import FloatArray

_SPAN = 2 / 3
_ROBUSTNESS_ITERATIONS = 3
_DELTA = 0.01  # fraction of the range of x within which the curve is interpolated instead of fitted
_MAX_ROWS = 20_000  # more rows do not visibly change the curve


def compute_lowess(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the x and y coordinates of the knots of the lowess curve. Long data are subsampled evenly by rank of x."""
    sampled_ranks = np.linspace(0, len(x) - 1, min(len(x), _MAX_ROWS)).round().astype(np.intp)
    row_indices = np.argsort(x, kind="stable")[sampled_ranks]
    x, y = x[row_indices], y[row_indices]
    knots = _select_knots(x)
    kernel_weights = [_compute_tricube_weights(x, knot) for knot in knots]
    robustness_weights = np.ones(len(x))
    for _ in range(1 + _ROBUSTNESS_ITERATIONS):
        curve = y[np.searchsorted(x, knots)]  # the fallback for a knot whose weights are all zero
        for knot_index, knot in enumerate(knots):
            weights = kernel_weights[knot_index] * robustness_weights
            if weights.any():
                curve[knot_index] = _fit_local_intercept(x - knot, y, weights / weights.sum())
        absolute_residuals = np.abs(y - np.interp(x, knots, curve))
        cutoff = 6 * np.median(absolute_residuals)
        if cutoff <= 1e-7 * np.abs(y).mean():  # most rows are on the curve, so the weights would be rounding noise
            break
        robustness_weights = (1 - np.minimum(absolute_residuals / cutoff, 1) ** 2) ** 2
    return knots, curve


def _select_knots(sorted_x: FloatArray) -> FloatArray:
    """Select knots in order: each is the largest x within delta of the previous knot, or else the next distinct x."""
    distinct_x = np.unique(sorted_x)
    delta = _DELTA * (sorted_x[-1] - sorted_x[0])
    knot_indices = [0]
    while (previous_index := knot_indices[-1]) < len(distinct_x) - 1:
        furthest_index = np.searchsorted(distinct_x, distinct_x[previous_index] + delta, side="right") - 1
        knot_indices.append(max(int(furthest_index), previous_index + 1))
    return distinct_x[knot_indices]


def _compute_tricube_weights(x: FloatArray, knot: float) -> FloatArray:
    """Return kernel weights that are 1 at `knot` and 0 from the edge of the span."""
    distances = np.abs(x - knot)
    neighbour_count = min(max(int(_SPAN * len(x)), 2), len(x))
    radius = np.partition(distances, neighbour_count - 1)[neighbour_count - 1]
    weights: FloatArray = (1 - np.minimum(distances / radius, 1) ** 3) ** 3 if radius else (distances == 0) * 1.0
    return weights


def _fit_local_intercept(x: FloatArray, y: FloatArray, weights: FloatArray) -> float:
    """Return the intercept of the weighted line, or the weighted mean if x varies too little to estimate a slope."""
    mean_x, mean_y = (weights * x).sum(), (weights * y).sum()
    variance = (weights * (x - mean_x) ** 2).sum()
    if np.sqrt(variance) <= 1e-3 * (x[-1] - x[0]):
        return float(mean_y)
    covariance = (weights * (x - mean_x) * (y - mean_y)).sum()
    return float(mean_y - mean_x * covariance / variance)
