"""The six summary statistics of paired data, and the least-squares line that they determine.

`Moments` and `Line` share a module because each refers to the other.
"""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.regression.simple.summation import (
    MAX_EXACT_ROWS,
    CompensatedMean,
    compute_compensated_mean,
    compute_shifted_sums,
    estimate_median,
    validate_sum_of_squares,
)
from parity.regression.simple.validation import find_invalid_row_error, validate_number, validate_pair, validate_vector

_MAX_ABSOLUTE_CORRELATION = 1 + 1e-6  # admits the statistics of a perfect fit that were printed to seven digits
_MAX_CANCELLED_FRACTION = 0.6  # of a sum of squares; at most 0.5 cancels when the shift is the median


@dataclass(frozen=True)
class Moments:
    """The count, the means, and the sums of squares and products about the means.

    Parameters
    ----------
    n : int
        The number of rows.
    mean_x, mean_y : float
        The means.
    sxx, sxy, syy : float
        The sums of squares and products of the deviations from the means.
    rest_x, rest_y : float, default 0
        The rounding error of each mean. With them, merging and predicting lose no digits when a mean is large
        relative to the standard deviation.

    Raises
    ------
    ParityError
        If a statistic is not a finite number, or no data could have these statistics.

    Examples
    --------
    >>> round(Moments(4, 3.5, 4.25, 21, 24.5, 34.75).correlation, 4)
    0.9069
    """

    n: int
    mean_x: float
    mean_y: float
    sxx: float
    sxy: float
    syy: float
    rest_x: float = field(default=0.0, kw_only=True, repr=False, compare=False)
    rest_y: float = field(default=0.0, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        attributes = vars(self)
        for name in _FIELD_NAMES:
            value = attributes[name]
            if type(value) is not float or not math.isfinite(value):
                attributes[name] = validate_number(value, name)
        if self.n < 1 or self.n % 1:
            raise ParityError(f"n must be a count of at least 1, not {self.n:g}")
        attributes["n"] = int(self.n)
        if self.sxx < 0 or self.syy < 0:
            raise ParityError(f"a sum of squares cannot be negative, but sxx is {self.sxx} and syy is {self.syy}")
        if abs(self.sxy) > math.sqrt(self.sxx) * math.sqrt(self.syy) * _MAX_ABSOLUTE_CORRELATION:
            raise ParityError(
                "no data have these statistics: sxy squared exceeds sxx * syy. Check that the order is sxx, sxy, syy"
            )

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike) -> Moments:
        """Compute the moments of paired rows.

        Parameters
        ----------
        x, y : array_like
            Finite numbers, paired by position. Two pandas Series must have the same index. One row is enough, so that
            a chunk of any size can be merged.

        Returns
        -------
        Moments

        Raises
        ------
        ParityError
            If a value is not a finite number, the lengths differ, or a sum overflows or underflows.

        Examples
        --------
        >>> Moments.of([1, 2], [3, 1])
        Moments(n=2, mean_x=1.5, mean_y=2.0, sxx=0.5, sxy=-1.0, syy=2.0)
        """
        return compute_moments(x, y)[0]

    @property
    def compensated_mean_x(self) -> CompensatedMean:
        """The mean of x together with its rounding error."""
        return CompensatedMean(self.mean_x, self.rest_x)

    @property
    def compensated_mean_y(self) -> CompensatedMean:
        """The mean of y together with its rounding error."""
        return CompensatedMean(self.mean_y, self.rest_y)

    @property
    def correlation(self) -> float:
        """Pearson's correlation. Raises `ParityError` if x or y is constant."""
        _require_variation(self, "x", "a correlation")
        _require_variation(self, "y", "a correlation")
        # A single square root keeps a perfect correlation at exactly 1. Scaling by powers of two prevents overflow.
        x_exponent = math.frexp(self.sxx)[1] // 2
        y_exponent = math.frexp(self.syy)[1] // 2
        numerator = math.ldexp(self.sxy, -x_exponent - y_exponent)
        denominator = math.sqrt(math.ldexp(self.sxx, -2 * x_exponent) * math.ldexp(self.syy, -2 * y_exponent))
        return max(-1.0, min(1.0, numerator / denominator))

    def line(self) -> Line:
        """Return the least-squares line of y on x.

        Returns
        -------
        Line

        Raises
        ------
        ParityError
            If there is only one row, x is constant, or a coefficient overflows.

        Examples
        --------
        >>> Moments.of([0, 1, 2], [1, 3, 5]).line()
        Line(intercept=1.0, slope=2.0)
        """
        return Line(self)

    def merge(self, other: Moments) -> Moments:
        """Combine the moments of two sets of rows, by the update of Chan, Golub and LeVeque.

        Parameters
        ----------
        other : Moments
            The moments of the other rows.

        Returns
        -------
        Moments

        Raises
        ------
        ParityError
            If `other` is not a `Moments`, or a sum overflows or underflows.

        Examples
        --------
        >>> Moments.of([1, 2], [3, 1]).merge(Moments.of([4, 7], [4, 9]))
        Moments(n=4, mean_x=3.5, mean_y=4.25, sxx=21.0, sxy=24.5, syy=34.75)
        """
        if not isinstance(other, Moments):
            raise ParityError(f"only Moments can be merged, not {type(other).__name__}: use Moments.of(x, y)")
        # The means of the larger set change less, so updating them has the smaller rounding error.
        larger, smaller = (self, other) if self.n >= other.n else (other, self)
        row_count = larger.n + smaller.n
        dx = (smaller.mean_x - larger.mean_x) + (smaller.rest_x - larger.rest_x)
        dy = (smaller.mean_y - larger.mean_y) + (smaller.rest_y - larger.rest_y)
        weight = larger.n * smaller.n / row_count
        return _build_moments(
            row_count,
            mean_x=larger.compensated_mean_x.add(dx * smaller.n / row_count),
            mean_y=larger.compensated_mean_y.add(dy * smaller.n / row_count),
            sxx=validate_sum_of_squares(larger.sxx + smaller.sxx + weight * dx * dx, dx, "x"),
            sxy=larger.sxy + smaller.sxy + weight * dx * dy,
            syy=validate_sum_of_squares(larger.syy + smaller.syy + weight * dy * dy, dy, "y"),
        )


_FIELD_NAMES = [statistic.name for statistic in fields(Moments)]


@dataclass(frozen=True, repr=False)
class Line:
    """The least-squares line y = intercept + slope * (x - origin).

    Parameters
    ----------
    moments : Moments
        The summary statistics that determine the line.
    is_centred : bool, default False
        Whether the origin is the mean of x rather than 0.

    Raises
    ------
    ParityError
        If there is only one row, x is constant, or a coefficient overflows.

    Examples
    --------
    >>> Line(Moments.of([0, 1, 2], [1, 3, 5]))
    Line(intercept=1.0, slope=2.0)
    """

    moments: Moments
    is_centred: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        _require_variation(self.moments, "x", "a slope")
        if not math.isfinite(self.intercept + self.slope):
            raise ParityError("the slope or the intercept is too large to fit in a double: change the units")

    @property
    def slope(self) -> float:
        """The slope cor(x, y) * sd(y) / sd(x), computed as sxy / sxx, which rounds once and allows a constant y."""
        return self.moments.sxy / self.moments.sxx

    @property
    def origin(self) -> float:
        """The x at which `intercept` is measured: the mean of x if the line is centred, and otherwise 0."""
        return self.moments.mean_x if self.is_centred else 0.0

    @property
    def intercept(self) -> float:
        """The predicted y at `origin`."""
        moments = self.moments
        if self.is_centred:
            return moments.mean_y
        return (moments.mean_y - self.slope * moments.mean_x) + (moments.rest_y - self.slope * moments.rest_x)

    @overload
    def predict(self, new: float) -> float: ...
    @overload
    def predict(self, new: ArrayLike) -> FloatArray: ...
    @np.errstate(all="ignore")
    def predict(self, new: ArrayLike) -> FloatArray | float:
        """Predict y at one or several values of x.

        Parameters
        ----------
        new : float or array_like
            Values of x as measured, whether or not the line is centred.

        Returns
        -------
        float or numpy.ndarray
            A float for a single number, and otherwise an array.

        Raises
        ------
        ParityError
            If a value is not a finite number, or a prediction overflows.

        Examples
        --------
        >>> Moments.of([0, 1, 2], [1, 3, 5]).line().predict([3, 10])
        array([ 7., 21.])
        """
        if not np.iterable(new):
            return float(self.predict([validate_number(new, "new")])[0])
        # Start from the means, because intercept + slope * x cancels when x is far from zero.
        x_values = validate_vector(new, "new", min_rows=0)
        y_deviations = self.slope * self.moments.compensated_mean_x.compute_deviations(x_values)
        predictions = y_deviations + self.moments.rest_y + self.moments.mean_y
        if not np.isfinite(predictions).all():
            raise ParityError("a prediction is too large to fit in a double: change the units")
        return predictions

    def centred(self) -> Self:
        """Move the origin to the mean of x, so that the intercept is the mean of y.

        Returns
        -------
        Line
            A line of the same type, with the same predictions.

        Examples
        --------
        >>> Moments.of([0, 1, 2], [1, 3, 5]).line().centred()
        Line(intercept=3.0, slope=2.0, origin=1.0)
        """
        return replace(self, is_centred=True)

    def reversed(self) -> Line:
        """Regress x on y. The result is the inverse of this line only if the correlation is perfect.

        Returns
        -------
        Line

        Raises
        ------
        ParityError
            If y is constant.

        Examples
        --------
        >>> Moments.of([0, 1, 2], [1, 3, 5]).line().reversed()
        Line(intercept=-0.5, slope=0.5)
        """
        moments = self.moments
        _require_variation(moments, "y", "the reversed regression")
        return Line(
            _build_moments(
                moments.n, moments.compensated_mean_y, moments.compensated_mean_x, moments.syy, moments.sxy, moments.sxx
            )
        )

    def __repr__(self) -> str:
        origin = f", origin={self.origin!r}" if self.is_centred else ""
        return f"{type(self).__name__}(intercept={self.intercept!r}, slope={self.slope!r}{origin})"


@np.errstate(all="ignore")
def compute_moments(
    x: ArrayLike, y: ArrayLike, min_rows: int = 1, *, needs_means: bool = True
) -> tuple[Moments, FloatArray, FloatArray]:
    """Return the moments of `x` and `y`, and both as validated arrays.

    The sums are about estimates of the means where that is accurate, so that long data is read in a single pass. The
    means of short data are exact if `needs_means` is true, which doubles the time and changes no other statistic.
    """
    x_values, y_values = validate_pair(x, y, min_rows=min_rows, check_finite=False)
    row_count = len(x_values)
    is_short = row_count <= MAX_EXACT_ROWS
    if is_short:
        x_shift, y_shift = float(np.add.reduce(x_values)) / row_count, float(np.add.reduce(y_values)) / row_count
    else:
        x_shift, y_shift = estimate_median(x_values), estimate_median(y_values)
    sum_dx, sum_dy, sxx, sxy, syy = compute_shifted_sums(x_values, y_values, x_shift, y_shift)
    are_sums_accurate = (
        sum_dx * (sum_dx / row_count) <= _MAX_CANCELLED_FRACTION * sxx < math.inf
        and sum_dy * (sum_dy / row_count) <= _MAX_CANCELLED_FRACTION * syy < math.inf
    )
    if are_sums_accurate and not (is_short and needs_means):
        mean_x = CompensatedMean(x_shift, 0.0).add(sum_dx / row_count)
        mean_y = CompensatedMean(y_shift, 0.0).add(sum_dy / row_count)
    else:
        try:
            mean_x, mean_y = compute_compensated_mean(x_values, "x"), compute_compensated_mean(y_values, "y")
        except ParityError as error:
            raise find_invalid_row_error(x, y) or error from None
    if not are_sums_accurate:
        sum_dx, sum_dy, sxx, sxy, syy = compute_shifted_sums(x_values, y_values, mean_x.value, mean_y.value)
    # Convert the sums about the shifts to sums about the means.
    sxx = validate_sum_of_squares(sxx - sum_dx * (sum_dx / row_count), x_values, "x", x_values[0])
    syy = validate_sum_of_squares(syy - sum_dy * (sum_dy / row_count), y_values, "y", y_values[0])
    sxy -= sum_dx * (sum_dy / row_count)
    return _build_moments(row_count, mean_x, mean_y, sxx, sxy, syy), x_values, y_values


def _build_moments(
    row_count: int, mean_x: CompensatedMean, mean_y: CompensatedMean, sxx: float, sxy: float, syy: float
) -> Moments:
    """Build `Moments` from compensated means."""
    return Moments(
        row_count, mean_x.value, mean_y.value, sxx, sxy, syy, rest_x=mean_x.remainder, rest_y=mean_y.remainder
    )


def _require_variation(moments: Moments, variable: Literal["x", "y"], purpose: str) -> None:
    """Raise unless `variable` has at least two distinct values. `purpose` names the result that needs them."""
    sum_of_squares, mean = (moments.sxx, moments.mean_x) if variable == "x" else (moments.syy, moments.mean_y)
    if moments.n < 2:
        raise ParityError(f"too few rows: there is 1, and {purpose} needs at least 2")
    if sum_of_squares == 0:
        raise ParityError(f"{variable} is constant (every value is {mean}), and {purpose} needs it to vary")
