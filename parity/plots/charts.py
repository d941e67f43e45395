"""The geometry of the SVG charts in the HTML pages. The templates only write out these coordinates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parity.data.arrays import FloatArray
from parity.plots.binning import compute_bubble_areas, count_pairs, make_round_grid
from parity.plots.labels import format_number

type SvgAttributes = dict[str, float]

WIDTH, HEIGHT = 420, 330
_TOP, _RIGHT, _BOTTOM = 10, WIDTH - 14, HEIGHT - 46
_DIGIT_WIDTH = 7.4  # in pixels, in a tick label


@dataclass(frozen=True)
class Axis:
    """A linear map from the values `low` to `high` onto the pixels `start` to `end`."""

    name: str
    low: float
    high: float
    start: float
    end: float

    @property
    def midpoint(self) -> float:
        """The pixel coordinate of the centre of the axis."""
        return (self.start + self.end) / 2

    def convert_to_pixels(self, value: float) -> float:
        """Return the pixel coordinate of `value`."""
        fraction = (value - self.low) / (self.high - self.low)
        return round(float(self.start + fraction * (self.end - self.start)), 1)

    def compute_ticks(self) -> list[tuple[float, str]]:
        """Return the pixel coordinate and label of each tick, such that no label overlaps another or is clipped."""
        is_vertical = self.end < self.start
        for step_count in (8, 5, 3, 2):
            grid = map(float, make_round_grid(self.low, self.high, step_count))
            values = [value for value in grid if self.low <= value <= self.high]
            ticks = [(self.convert_to_pixels(value), format_number(value, self.high - self.low)) for value in values]
            if is_vertical:
                return ticks
            total_label_width = sum(len(label) + 3 for _, label in ticks) * _DIGIT_WIDTH
            if total_label_width < self.end - self.start:
                break
        return [(pixel, label) for pixel, label in ticks if pixel + len(label) * _DIGIT_WIDTH / 2 < WIDTH + 4]


@dataclass(frozen=True)
class Chart:
    """A pair of axes, which converts data coordinates to the attributes of SVG shapes."""

    x: Axis
    y: Axis

    @classmethod
    def from_data(cls, x_name: str, x: ArrayLike, y_name: str, y: ArrayLike, *, y_from_zero: bool = False) -> Self:
        """Create a chart whose axes cover `x` and `y` with a margin."""
        y_low, y_high = _compute_padded_range(y)
        y_axis = Axis(y_name, 0.0 if y_from_zero else y_low, y_high, _BOTTOM, _TOP)
        max_label_length = max([3, *(len(label) for _, label in y_axis.compute_ticks())])
        left_margin = round(30 + _DIGIT_WIDTH * max_label_length)
        return cls(Axis(x_name, *_compute_padded_range(x), left_margin, _RIGHT), y_axis)

    def make_segment(self, x1: float, y1: float, x2: float, y2: float) -> SvgAttributes:
        """Return the attributes of a line from (x1, y1) to (x2, y2)."""
        return {
            "x1": self.x.convert_to_pixels(x1),
            "y1": self.y.convert_to_pixels(y1),
            "x2": self.x.convert_to_pixels(x2),
            "y2": self.y.convert_to_pixels(y2),
        }

    def make_vertical_line(self, x: float) -> SvgAttributes:
        """Return the attributes of a vertical line at `x` that spans the chart."""
        return self.make_segment(x, self.y.low, x, self.y.high)

    def make_origin_line(self, slope: float) -> SvgAttributes:
        """Return the attributes of a line through the origin that spans the chart."""
        if np.isinf(slope):
            return self.make_vertical_line(0)
        return self.make_segment(self.x.low, slope * self.x.low, self.x.high, slope * self.x.high)

    def make_point(self, x: float, y: float) -> SvgAttributes:
        """Return the attributes that centre a circle at (x, y)."""
        return {"cx": self.x.convert_to_pixels(x), "cy": self.y.convert_to_pixels(y)}

    def make_bubbles(self, x: FloatArray, y: FloatArray) -> list[SvgAttributes]:
        """Return the attributes of one circle for each distinct pair, with an area that shows its frequency."""
        frequencies = count_pairs(x, y)
        radii = np.sqrt(compute_bubble_areas(frequencies)) * 0.52
        return [
            self.make_point(pair_x, pair_y) | {"r": round(float(radius), 1)}
            for pair_x, pair_y, radius in zip(frequencies.x, frequencies.y, radii, strict=True)
        ]

    def make_bars(self, counts: NDArray[np.intp], edges: FloatArray) -> list[SvgAttributes]:
        """Return the attributes of one rectangle for each histogram bin."""
        bars = []
        for count, left_edge, right_edge in zip(counts, edges[:-1], edges[1:], strict=True):
            left, right = self.x.convert_to_pixels(left_edge), self.x.convert_to_pixels(right_edge)
            top, bottom = self.y.convert_to_pixels(count), self.y.convert_to_pixels(0)
            bars.append({"x": left, "y": top, "width": round(right - left, 1), "height": round(bottom - top, 1)})
        return bars


def _compute_padded_range(values: ArrayLike) -> tuple[float, float]:
    array = np.asarray(values, dtype=np.float64)
    low, high = float(array.min()), float(array.max())
    margin = 0.06 * (high - low) or 0.5 * abs(low) or 1.0
    return low - margin, high + margin
