"""Round steps, histogram bins and bubble frequencies, for the figures and the explore page."""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from parity.data.arrays import FloatArray

_MAX_BUBBLES = 1200
_CELLS_PER_AXIS = math.isqrt(_MAX_BUBBLES)


@dataclass(frozen=True)
class PairFrequencies:
    """The distinct (x, y) pairs of the data and their counts, most frequent first."""

    x: FloatArray
    y: FloatArray
    counts: FloatArray
    is_pooled: bool  # whether each entry is the centroid of a grid cell instead of an exact pair


def round_up_step(min_step: float) -> Decimal:
    """Return the smallest number of the form 1, 2 or 5 times a power of ten that is at least `min_step`."""
    lower_bound = Decimal(f"{min_step:.6g}")
    candidates = (Decimal(mantissa).scaleb(lower_bound.adjusted()) for mantissa in (1, 2, 5, 10))
    return next(step for step in candidates if step >= lower_bound)


def make_round_grid(low: float, high: float, step_count: float) -> list[Decimal]:
    """Return evenly spaced round numbers that cover `low` to `high` in about `step_count` steps or fewer."""
    resolution = 4 * math.ulp(max(abs(low), abs(high)))
    step = round_up_step(max((high - low) / step_count, resolution))
    first_multiple = math.floor(Decimal(str(low)) / step)
    last_multiple = math.ceil(Decimal(str(high)) / step)
    return [step * multiple for multiple in range(first_multiple, last_multiple + 1)]


def compute_bin_edges(values: FloatArray) -> FloatArray:
    """Return round histogram edges, spaced so that rounded data do not produce alternating empty bins."""
    distinct_values = np.unique(values)
    low, high = float(distinct_values[0]), float(distinct_values[-1])
    if low == high:
        half_width = abs(low) / 2 or 0.5
        return np.array([low - half_width, low + half_width])
    if high - low <= 30 and np.all(distinct_values % 1 == 0) and abs(low) < 1e15:  # one bin for each integer
        return np.arange(low - 0.5, high + 1, dtype=np.float64)
    resolution = float(np.median(np.diff(distinct_values)))
    preferred_bin_count = min(max(8, 2 * math.sqrt(len(values))), 60)
    bin_count = max(min(preferred_bin_count, (high - low) / resolution), 4)
    return np.array(make_round_grid(low, high, bin_count), dtype=np.float64)


def count_pairs(x: FloatArray, y: FloatArray) -> PairFrequencies:
    """Count the occurrences of each (x, y) pair. If there are too many pairs to draw, pool them by grid cell."""
    pairs, counts = np.unique(x + 1j * y, return_counts=True)
    pair_x, pair_y = pairs.real, pairs.imag
    is_pooled = len(pairs) > _MAX_BUBBLES
    if is_pooled:
        cell_indices = (_assign_cells(x) * _CELLS_PER_AXIS + _assign_cells(y)).astype(np.intp)
        occupied_cells, counts = np.unique(cell_indices, return_counts=True)
        # Summing offsets from the first value keeps the centroids accurate far from zero.
        pair_x = x[0] + np.bincount(cell_indices, x - x[0])[occupied_cells] / counts
        pair_y = y[0] + np.bincount(cell_indices, y - y[0])[occupied_cells] / counts
    order = np.argsort(-counts, kind="stable")
    return PairFrequencies(pair_x[order], pair_y[order], counts[order].astype(np.float64), is_pooled)


def compute_bubble_areas(frequencies: PairFrequencies) -> FloatArray:
    """Return marker areas in square points, proportional to the counts but large enough to be visible."""
    max_count = float(frequencies.counts[0])
    max_area = 70.0 if frequencies.is_pooled else min(520.0, 24.0 * max_count)
    return np.maximum(max_area * frequencies.counts / max_count, 4.0)


def _assign_cells(values: FloatArray) -> FloatArray:
    """Return the index of each value's grid cell along one axis."""
    fractions = (values - values.min()) / (np.ptp(values) or 1.0)
    cells: FloatArray = np.floor(fractions * _CELLS_PER_AXIS)
    return np.minimum(cells, _CELLS_PER_AXIS - 1)
