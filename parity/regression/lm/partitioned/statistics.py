"""Moments, quantiles and orthogonal polynomials of a column that is read by partition."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from parity.data.arrays import FloatArray
from parity.formula.functions.bases import OrthonormalPolynomials
from parity.formula.functions.summaries import interpolate_quantiles, locate_quantiles
from parity.regression.lm.partitioned.frame import Partition
from parity.regression.lm.partitioned.reductions import Estimator, Reduction

_SIGN_BIT = np.uint64(1 << 63)
_FIRST_SHIFT = 44  # the first histogram distinguishes the sign, the exponent and 8 bits of the significand
_MAX_HISTOGRAM_BINS = 2**20

type Keys = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """A function that gives the numbers of a partition from its columns `names`."""

    names: frozenset[str]
    read: Callable[[Partition], FloatArray]

    def read_observed(self, partition: Partition) -> FloatArray:
        """Return the numbers that are not missing."""
        numbers = self.read(partition)
        is_missing = np.isnan(numbers)
        return numbers[~is_missing] if is_missing.any() else numbers


@dataclass(frozen=True)
class Moments:
    """The sums of the finite values and of their squares. They are rational, so that merging adds no error."""

    count: int = 0
    total: Fraction = Fraction()
    square_total: Fraction = Fraction()

    @classmethod
    def from_numbers(cls, numbers: FloatArray) -> Self:
        """Summarise `numbers` in extended precision, as R does."""
        numbers = numbers[np.isfinite(numbers)].astype(np.longdouble)
        if not len(numbers):
            return cls()
        rounded_total = numbers.sum()
        rounded_centre = rounded_total / len(numbers)
        centred_squares = np.square(numbers - rounded_centre).sum()
        total, centre, squares = (
            Fraction(*value.as_integer_ratio()) for value in (rounded_total, rounded_centre, centred_squares)
        )
        return cls(len(numbers), total, squares + centre * (2 * total - len(numbers) * centre))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.count + other.count, self.total + other.total, self.square_total + other.square_total)

    @property
    def mean(self) -> float:
        """The mean."""
        return round_fraction(self.total / self.count)

    def compute_mean_square(self, centre: float) -> float:
        """Return the sum of squares about `centre`, divided by one less than the count, or by 1."""
        exact_centre = Fraction(float(centre))
        squares = self.square_total - exact_centre * (2 * self.total - self.count * exact_centre)
        return max(round_fraction(squares / max(self.count - 1, 1)), 0.0)


def round_fraction(number: Fraction) -> float:
    """Return the nearest float, which is infinite on overflow."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def estimate_moments(column: NumberColumn) -> Estimator[Moments]:
    """Return the moments of the finite values of `column`."""
    moments: Moments = yield Reduction(column.names, lambda partition: Moments.from_numbers(column.read(partition)))
    return moments


def estimate_polynomials(column: NumberColumn, moments: Moments, degree: int) -> Estimator[OrthonormalPolynomials]:
    """Return the polynomials that are orthonormal over `column`, by the Stieltjes procedure: a pass for each degree."""
    centre = moments.mean
    shifts = [round_fraction(moments.total / moments.count - Fraction(centre))]
    norms = [math.sqrt(moments.count)]
    while len(norms) <= degree:
        unnormalised = OrthonormalPolynomials(centre, tuple(shifts), (*norms, 1.0))
        square_sum, moment = yield Reduction(column.names, partial(_sum_polynomial_squares, column, unnormalised))
        norms.append(math.sqrt(square_sum))
        shifts.append(float(moment / square_sum))
    return OrthonormalPolynomials(centre, tuple(shifts[:degree]), tuple(norms))


def _sum_polynomial_squares(
    column: NumberColumn, polynomials: OrthonormalPolynomials, partition: Partition
) -> FloatArray:
    numbers = column.read(partition)
    squares = np.square(polynomials(numbers)[:, -1])
    return np.array([squares.sum(), (squares * (numbers - polynomials.centre)).sum()])


@dataclass(frozen=True, eq=False)
class _Histogram:
    """The sorted lower bounds of the bins that have a key, and the number of keys in each."""

    starts: Keys
    counts: NDArray[np.int64]

    def __add__(self, other: Self) -> Self:
        starts = np.union1d(self.starts, other.starts)
        counts = np.zeros(len(starts), np.int64)
        for histogram in (self, other):
            counts[starts.searchsorted(histogram.starts)] += histogram.counts
        return type(self)(starts, counts)


def estimate_quantiles(column: NumberColumn, probabilities: FloatArray) -> Estimator[FloatArray]:
    """Return the exact quantiles of the values that are not missing.

    This is radix selection: each pass divides the bins that hold a requested rank, until a bin is one value. Memory is
    bounded by the number of bins, and two passes usually suffice.
    """
    shift = _FIRST_SHIFT
    histogram: _Histogram = yield Reduction(column.names, partial(_count_keys, column, None, shift, shift))
    if not len(histogram.counts) or not len(probabilities):
        return np.full(len(probabilities), np.nan)
    ranks, fractions = locate_quantiles(int(histogram.counts.sum()), probabilities)
    while True:
        stops = histogram.counts.cumsum()
        bins = np.minimum(stops.searchsorted(ranks, "right"), len(stops) - 1)
        if not shift:
            return interpolate_quantiles(_convert_to_numbers(histogram.starts[bins]), fractions)
        selected_bins, positions = np.unique(bins, return_inverse=True)
        counts = histogram.counts[selected_bins]
        ranks = ranks - stops[bins] + counts.cumsum()[positions]  # among the keys of the selected bins
        added_bits = max((_MAX_HISTOGRAM_BINS // len(counts)).bit_length(), 4)
        bin_shift, shift = shift, 0 if counts.sum() <= _MAX_HISTOGRAM_BINS else max(shift - added_bits, 0)
        count_keys = partial(_count_keys, column, histogram.starts[selected_bins], bin_shift, shift)
        histogram = yield Reduction(column.names, count_keys)


def _count_keys(
    column: NumberColumn, bin_starts: Keys | None, bin_shift: int, shift: int, partition: Partition
) -> _Histogram:
    """Count in bins of width 2^`shift` the keys that lie in the bins of width 2^`bin_shift` at `bin_starts`."""
    bits = column.read_observed(partition).view(np.int64)
    # Inverting every bit of a negative number, and the sign bit of any other, gives keys in the order of the numbers.
    keys = (bits >> 63).view(np.uint64)
    keys |= _SIGN_BIT
    keys ^= bits.view(np.uint64)
    if bin_starts is not None:
        keys = keys[np.isin(keys >> bin_shift, bin_starts >> bin_shift)]
    starts, counts = np.unique(keys >> shift << shift, return_counts=True)
    return _Histogram(starts, counts)


def _convert_to_numbers(keys: Keys) -> FloatArray:
    return np.where(keys >= _SIGN_BIT, keys ^ _SIGN_BIT, ~keys).view(np.float64)
