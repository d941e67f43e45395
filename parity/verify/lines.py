"""Samples for simple regression: their exact statistics, and the Hypothesis strategy that generates them."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from typing import SupportsFloat

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from parity.core.case import Case
from parity.core.options import DEFAULT_TOL
from parity.data.arrays import FloatArray
from parity.errors import ParityError

type ExactVector = tuple[Fraction, ...]

# R drops a predictor if centring reduces its norm to DEFAULT_TOL of itself. Near that threshold rounding decides.
_MIN_RELATIVE_SPREAD = 10 * Fraction(str(DEFAULT_TOL))
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-60, 1e60


def compute_dot_product(left: Iterable[Fraction], right: Iterable[Fraction]) -> Fraction:
    """Return the exact dot product of two vectors of the same length."""
    return sum((left_value * right_value for left_value, right_value in zip(left, right, strict=True)), Fraction(0))


class Column:
    """A column of doubles, with its statistics in rational arithmetic."""

    def __init__(self, values: Iterable[SupportsFloat]) -> None:
        self.values = tuple(map(float, values))
        if not self.values or not all(map(math.isfinite, self.values)):
            raise ParityError("a sample needs at least one row, and only finite numbers")

    @cached_property
    def exact_values(self) -> ExactVector:
        """The values as fractions."""
        return tuple(map(Fraction, self.values))

    @cached_property
    def mean(self) -> Fraction:
        """The arithmetic mean."""
        return sum(self.exact_values, Fraction(0)) / len(self.values)

    @cached_property
    def centred_values(self) -> ExactVector:
        """The deviations from the mean."""
        return tuple(value - self.mean for value in self.exact_values)

    @cached_property
    def sum_of_squares(self) -> Fraction:
        """The sum of squared deviations from the mean."""
        return compute_dot_product(self.centred_values, self.centred_values)

    @cached_property
    def sd(self) -> Fraction:
        """The sample standard deviation. It is a square root, so it has only double precision."""
        return Fraction(math.sqrt(self.sum_of_squares / (len(self.values) - 1)))

    @property
    def has_moderate_scale(self) -> bool:
        """Whether squares and ratios of the column's rounding errors neither overflow nor underflow."""
        return not any(self.values) or _MIN_MAGNITUDE < max(map(abs, self.values)) < _MAX_MAGNITUDE

    @cached_property
    def is_estimable(self) -> bool:
        """Whether the column varies enough that R certainly keeps it as a predictor in a model with an intercept."""
        squared_norm = compute_dot_product(self.exact_values, self.exact_values)
        return self.sum_of_squares > _MIN_RELATIVE_SPREAD**2 * squared_norm


class Sample:
    """Paired values of a predictor and a response, with their statistics in rational arithmetic.

    Parameters
    ----------
    x, y : iterable of numbers
        The predictor and the response. Each number is rounded once to a double.

    Attributes
    ----------
    x, y : Column
        The two columns. `x.values` is a tuple of floats.

    Raises
    ------
    ParityError
        If the columns are empty, differ in length or contain a value that is not finite.

    Examples
    --------
    >>> Sample([0, 1, 2], [0, 2, 3]).slope
    Fraction(3, 2)
    """

    def __init__(self, x: Iterable[SupportsFloat], y: Iterable[SupportsFloat]) -> None:
        self.x, self.y = Column(x), Column(y)
        if len(self.x.values) != len(self.y.values):
            raise ParityError(f"x has {len(self.x.values)} rows, but y has {len(self.y.values)}")

    def __repr__(self) -> str:
        return f"Sample(x={list(self.x.values)}, y={list(self.y.values)})"

    def case(self, formula: str = "y ~ x") -> Case:
        """Build a case from the sample.

        Parameters
        ----------
        formula : str
            A formula in the columns `x` and `y`.

        Returns
        -------
        Case
            A case named "generated", which `parity.check` accepts.

        Examples
        --------
        >>> Sample([0, 1, 2], [0, 2, 3]).case().data.shape
        (3, 2)
        """
        return Case("generated", formula, pd.DataFrame({"x": np.array(self.x.values), "y": np.array(self.y.values)}))

    def swap_columns(self) -> Sample:
        """Return a sample with x and y exchanged."""
        return Sample(self.y.values, self.x.values)

    @cached_property
    def sum_of_products(self) -> Fraction:
        """The sum of products of the deviations from the means."""
        return compute_dot_product(self.x.centred_values, self.y.centred_values)

    @property
    def slope(self) -> Fraction:
        """The least-squares slope of y on x."""
        return self.sum_of_products / self.x.sum_of_squares

    @property
    def r_squared(self) -> Fraction:
        """The squared correlation."""
        return self.slope * self.sum_of_products / self.y.sum_of_squares

    @property
    def correlation(self) -> Fraction:
        """Pearson's correlation. It is a square root, so it has only double precision."""
        return Fraction(math.copysign(math.sqrt(self.r_squared), self.sum_of_products))

    def compute_residuals(self, intercept: Fraction, slope: Fraction) -> ExactVector:
        """Return y − intercept − slope·x for each row, exactly."""
        return tuple(y - intercept - slope * x for x, y in zip(self.x.exact_values, self.y.exact_values, strict=True))


def samples(*, wide: bool = True, max_rows: int = 30) -> st.SearchStrategy[Sample]:
    """Return a Hypothesis strategy for samples whose x varies. They include ties, perfect fits and a constant y.

    Parameters
    ----------
    wide : bool
        If true, each column has a unit from 1e-12 to 1e12 and an offset of up to 1e5 times its range. Otherwise the
        unit is from 0.1 to 10 and the offset is at most the range.
    max_rows : int
        The largest number of rows. The smallest is 2.

    Returns
    -------
    SearchStrategy of Sample

    Examples
    --------
    >>> from hypothesis import find
    >>> len(find(samples(wide=False), lambda sample: True).x.values)
    2
    """
    return _draw_sample(wide, max_rows).filter(lambda sample: sample.x.is_estimable)


@st.composite
def _draw_sample(draw: st.DrawFn, wide: bool, max_rows: int) -> Sample:
    """Build a sample from small integers, so that a counterexample shrinks to readable numbers."""
    small_integers = st.integers(-3, 3) | st.integers(-99, 99)
    rows = draw(st.lists(st.tuples(small_integers, small_integers), min_size=2, max_size=max_rows))
    if len({row[0] for row in rows}) == 1:
        rows[0] = (rows[0][0] + 1, rows[0][1])
    x, noise = np.array(rows, float).T
    if draw(st.booleans()):  # Use every bit of the significand, and preserve ties.
        x, noise = x + np.sin(x) / 2, noise + np.sin(noise) / 2
    slope = draw(st.sampled_from((1, 0, -2, 0.3)))
    noise_scale = draw(st.sampled_from((1, 1, 1, 1e-6, 0)))
    y = slope * x + noise_scale * noise

    def shift_and_scale(values: FloatArray) -> list[float]:
        offset = draw(st.sampled_from((0, 1, -1, 100, -1e4, 1e5) if wide else (0, 1, -1)))
        exponent = draw(st.integers(-12, 12) if wide else st.integers(-1, 1))
        return list((values + offset * np.ptp(values)) * 10.0**exponent)

    return Sample(shift_and_scale(x), shift_and_scale(y))
