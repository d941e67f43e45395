"""Midpoint-radius interval arithmetic on arrays."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from parity.core.blocks import BLOCK_ENTRY_COUNT, read_rows, stack_row_blocks


class Interval:
    """An array of midpoints, each with a bound on its distance from the true value.

    Parameters
    ----------
    midpoint : float or ndarray
        The computed values.
    radius : float or ndarray, optional
        The error bounds, zero by default. NaN and infinity mean that there is no bound.
    """

    __slots__ = ("midpoint", "radius")
    __array_ufunc__ = None  # makes NumPy defer to the reflected operators

    def __init__(self, midpoint: Any, radius: Any = None) -> None:
        self.midpoint = midpoint
        self.radius = np.zeros(np.shape(midpoint)) if radius is None else radius

    def __getitem__(self, index: Any) -> Interval:
        return Interval(np.asarray(self.midpoint)[index], np.asarray(self.radius)[index])

    def __add__(self, other: Any) -> Interval:
        if isinstance(other, Interval):
            return Interval(self.midpoint + other.midpoint, self.radius + other.radius)
        return Interval(self.midpoint + other, self.radius + 0 * other)  # the product broadcasts the radius

    def __sub__(self, other: Interval) -> Interval:
        return Interval(self.midpoint - other.midpoint, self.radius + other.radius)

    def __rsub__(self, other: Any) -> Interval:
        return Interval(other - self.midpoint, self.radius)

    def __mul__(self, other: Any) -> Interval:
        if isinstance(other, Interval):
            radius = abs(self.midpoint) * other.radius + self.radius * (abs(other.midpoint) + other.radius)
            return Interval(self.midpoint * other.midpoint, radius)
        return Interval(self.midpoint * other, self.radius * abs(other))

    def __truediv__(self, other: Any) -> Interval:
        if not isinstance(other, Interval):
            return Interval(np.divide(self.midpoint, other), np.divide(self.radius, abs(other)))
        quotient = np.divide(self.midpoint, other.midpoint)
        min_divisor = np.maximum(abs(other.midpoint) - other.radius, 0)
        return Interval(quotient, (self.radius + abs(quotient) * other.radius) / min_divisor)

    def square(self) -> Interval:
        """Return the product of the interval with itself."""
        return self * self

    def add_radius(self, radius: Any) -> Interval:
        """Return the interval with its radius increased by `radius`."""
        return Interval(self.midpoint, self.radius + radius)

    def set_nan(self, mask: Any) -> Interval:
        """Return an interval that is exactly NaN where `mask` is true."""
        return Interval(np.where(mask, np.nan, self.midpoint), np.where(mask, 0, self.radius))

    def apply_monotone(self, function: Callable[[Any], Any], minimum: float | None = None) -> Interval:
        """Return the image under a monotone `function`. `minimum` is a known lower bound on the true values."""
        lower = self.midpoint - self.radius
        if minimum is not None:
            lower = np.maximum(lower, minimum)
        midpoint = function(self.midpoint)
        lower_distance = abs(function(lower) - midpoint)
        upper_distance = abs(function(self.midpoint + self.radius) - midpoint)
        return Interval(midpoint, np.where(self.radius < np.inf, np.maximum(lower_distance, upper_distance), np.inf))


class Point(Interval):
    """An interval of radius zero whose arithmetic propagates no error, for callers that need only the midpoint."""

    __slots__ = ()

    def __init__(self, midpoint: Any) -> None:
        self.midpoint = midpoint

    @property
    def radius(self) -> Any:  # type: ignore[override]
        """Zero for each element."""
        shape = np.shape(self.midpoint)
        return np.broadcast_to(0.0, shape) if math.prod(shape) > BLOCK_ENTRY_COUNT else np.zeros(shape)

    def __getitem__(self, index: Any) -> Point:
        return Point(np.asarray(self.midpoint)[index])

    def __add__(self, other: Any) -> Point:
        return Point(self.midpoint + _get_midpoint(other))

    def __sub__(self, other: Interval) -> Point:
        return Point(self.midpoint - other.midpoint)

    def __rsub__(self, other: Any) -> Point:
        return Point(_get_midpoint(other) - self.midpoint)

    def __mul__(self, other: Any) -> Point:
        return Point(self.midpoint * _get_midpoint(other))

    def __truediv__(self, other: Any) -> Point:
        return Point(np.divide(self.midpoint, _get_midpoint(other)))

    def add_radius(self, radius: Any) -> Point:
        """Return the point unchanged."""
        return self

    def apply_monotone(self, function: Callable[[Any], Any], minimum: float | None = None) -> Point:
        """Return the image under `function`."""
        return Point(function(self.midpoint))


def _get_midpoint(operand: Any) -> Any:
    return operand.midpoint if isinstance(operand, Interval) else operand


def _read_operand_rows(operand: Any, rows: slice) -> Any:
    if not isinstance(operand, Interval):
        return read_rows(operand, rows)
    midpoint = read_rows(operand.midpoint, rows)
    return Point(midpoint) if isinstance(operand, Point) else Interval(midpoint, read_rows(operand.radius, rows))


def map_interval_rows(function: Callable[..., Sequence[Interval]], *operands: Any) -> list[Interval]:
    """Return `function(*operands)` by blocks. Each operand is an array or an interval with the rows of the results."""
    size = max(np.size(_get_midpoint(operand)) for operand in operands)
    if size <= BLOCK_ENTRY_COUNT:
        return list(function(*operands))
    has_radius: list[bool] = []

    def compute_block(rows: slice) -> list[Any]:
        intervals = function(*(_read_operand_rows(operand, rows) for operand in operands))
        has_radius[:] = [not isinstance(interval, Point) for interval in intervals]
        radii = [interval.radius for interval in compress(intervals, has_radius)]
        return [*(interval.midpoint for interval in intervals), *radii]

    row_count = len(_get_midpoint(operands[0]))
    arrays = stack_row_blocks(compute_block, row_count, size // row_count)
    radii = iter(arrays[len(has_radius) :])
    return [
        Interval(midpoint, next(radii)) if is_bounded else Point(midpoint)
        for midpoint, is_bounded in zip(arrays, has_radius, strict=False)
    ]


def stack_intervals(intervals: Sequence[Interval]) -> Interval:
    """Stack intervals of one shape along a new last axis."""
    if np.size(intervals[0].midpoint) * len(intervals) > BLOCK_ENTRY_COUNT:

        def stack_block(*blocks: Interval) -> list[Interval]:
            midpoints, radii = [block.midpoint for block in blocks], [block.radius for block in blocks]
            return [Interval(np.stack(midpoints, axis=-1), np.stack(radii, axis=-1))]

        return map_interval_rows(stack_block, *intervals)[0]
    midpoints = np.array([interval.midpoint for interval in intervals], float)
    radii = np.array([interval.radius for interval in intervals], float)
    if midpoints.ndim == 1:
        return Interval(midpoints, radii)
    return Interval(np.moveaxis(midpoints, 0, -1), np.moveaxis(radii, 0, -1))
