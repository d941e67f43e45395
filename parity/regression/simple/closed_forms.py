"""Closed-form least squares with one predictor. Arguments are lists, arrays or Series, paired by position."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.regression.simple.line import FittedLine
from parity.regression.simple.moments import compute_moments
from parity.regression.simple.summation import (
    compute_compensated_mean,
    compute_product_sums,
    make_scale_error,
    sum_squares,
    validate_sum_of_squares,
)
from parity.regression.simple.validation import find_invalid_row_error, validate_number, validate_pair, validate_vector


@dataclass(frozen=True)
class RegressionToTheMean:
    """The slopes of both regressions of normalised data, with x on the horizontal axis.

    Attributes
    ----------
    y_on_x : float
        The correlation, rho.
    x_on_y : float
        1 / rho. When rho is 0 that line is vertical, and its slope is infinite.
    """

    y_on_x: float
    x_on_y: float


@np.errstate(all="ignore")
def mean(y: ArrayLike) -> float:
    """Compute the mean, which is the constant prediction with the least mean squared error.

    Parameters
    ----------
    y : array_like
        Finite numbers.

    Returns
    -------
    float

    Raises
    ------
    ParityError
        If `y` is empty, a value is not a finite number, or the sum overflows.

    Examples
    --------
    >>> mean([3, 1, 4, 9])
    4.25
    """
    return compute_compensated_mean(validate_vector(y, "y"), "y").value


@np.errstate(all="ignore")
def centre(x: ArrayLike) -> FloatArray:
    """Subtract the mean from each value.

    Parameters
    ----------
    x : array_like
        Finite numbers.

    Returns
    -------
    numpy.ndarray

    Raises
    ------
    ParityError
        If `x` is empty, a value is not a finite number, or a deviation overflows.

    Examples
    --------
    >>> centre([1, 2, 6])
    array([-2., -1.,  3.])
    """
    values = validate_vector(x, "x")
    deviations = compute_compensated_mean(values, "x").compute_deviations(values)
    if not np.isfinite(deviations).all():
        raise make_scale_error("x")
    return deviations


@np.errstate(all="ignore")
def sd(x: ArrayLike) -> float:
    """Compute the standard deviation, with divisor n - 1.

    Parameters
    ----------
    x : array_like
        At least two finite numbers.

    Returns
    -------
    float

    Raises
    ------
    ParityError
        If there are too few values, one is not a finite number, or the sum of squares overflows or underflows.

    Examples
    --------
    >>> sd([1, 3, 5])
    2.0
    """
    return _compute_sd(centre(validate_vector(x, "x", min_rows=2)))


@np.errstate(all="ignore")
def normalise(x: ArrayLike) -> FloatArray:
    """Subtract the mean from each value, and divide by the standard deviation.

    Parameters
    ----------
    x : array_like
        At least two finite numbers.

    Returns
    -------
    numpy.ndarray

    Raises
    ------
    ParityError
        If `x` is constant, or `sd` rejects it.

    Examples
    --------
    >>> normalise([1, 3, 5])
    array([-1.,  0.,  1.])
    """
    values = validate_vector(x, "x", min_rows=2)
    deviations = centre(values)
    standard_deviation = _compute_sd(deviations)
    if standard_deviation == 0:
        raise ParityError(f"x is constant (every value is {values[0]}), and normalising needs it to vary")
    return deviations / standard_deviation


def correlation(x: ArrayLike, y: ArrayLike) -> float:
    """Compute Pearson's correlation, which is the slope of either normalised variable on the other.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, paired by position. Two pandas Series must have the same index.

    Returns
    -------
    float

    Raises
    ------
    ParityError
        If `x` or `y` is constant, a value is not a finite number, or the lengths differ.

    Examples
    --------
    >>> correlation([1, 2, 3], [1, 3, 2])
    0.5
    """
    return compute_moments(x, y, needs_means=False)[0].correlation


@np.errstate(all="ignore")
def slope_through_origin(x: ArrayLike, y: ArrayLike) -> float:
    """Compute the least-squares slope of a line through (0, 0), which is sum(x * y) / sum(x * x).

    Parameters
    ----------
    x, y : array_like
        Finite numbers, paired by position. Two pandas Series must have the same index.

    Returns
    -------
    float

    Raises
    ------
    ParityError
        If `x` is all zero, a value is not a finite number, or the lengths differ.

    Examples
    --------
    >>> slope_through_origin([1, 2], [3, 4])
    2.2
    """
    x_values, y_values = validate_pair(x, y, check_finite=False)
    sum_xx, sum_xy, sum_yy = compute_product_sums(x_values, y_values)
    if not math.isfinite(sum_xx + sum_yy) and (error := find_invalid_row_error(x, y)):
        raise error
    validate_sum_of_squares(sum_yy, y_values, "y")
    validate_sum_of_squares(sum_xx, x_values, "x")
    if sum_xx == 0:
        raise ParityError("x is all zero, so every slope through the origin fits equally well")
    return sum_xy / sum_xx


def fit_line(x: ArrayLike, y: ArrayLike) -> FittedLine:
    """Fit the least-squares line of y on x.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, paired by position. Two pandas Series must have the same index.

    Returns
    -------
    FittedLine
        The line, with its own copy of the rows.

    Raises
    ------
    ParityError
        If there are fewer than two rows, `x` is constant, a value is not a finite number, or the lengths differ.

    Examples
    --------
    >>> fit_line([0, 1, 2], [1, 6, 5])
    FittedLine(intercept=2.0, slope=2.0)
    """
    moments, x_values, y_values = compute_moments(x, y, min_rows=2)
    return FittedLine(moments, x_values.copy(), y_values.copy())


def conditional_mean(x: ArrayLike, y: ArrayLike, at: float, within: float = 1) -> float:
    """Compute the mean of y over the rows where abs(x - at) < within.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, paired by position. Two pandas Series must have the same index.
    at : float
        The centre of the window on x.
    within : float, default 1
        The half-width of the window. Rows on its boundary are excluded.

    Returns
    -------
    float

    Raises
    ------
    ParityError
        If the window has no rows, `within` is not positive, a value is not a finite number, or the lengths differ.

    Examples
    --------
    >>> conditional_mean([1, 2, 4, 7], [3, 1, 4, 9], at=2, within=2)
    2.0
    """
    x_values, y_values = validate_pair(x, y)
    return mean(y_values[find_rows_near(x_values, at, within)])


@np.errstate(all="ignore")
def find_rows_near(x: FloatArray, target: float, half_width: float) -> NDArray[np.bool_]:
    """Return the mask of the rows where abs(x - target) < half_width. Errors use `conditional_mean`'s names."""
    target, half_width = validate_number(target, "at"), validate_number(half_width, "within")
    if half_width <= 0:
        raise ParityError(f"within must be positive, not {half_width:g}")
    distances = np.abs(x - target)
    if distances.min() >= half_width:
        raise ParityError(f"no x is less than {half_width} from {target}; the nearest is {x[distances.argmin()]}")
    return distances < half_width


def regression_to_the_mean(x: ArrayLike, y: ArrayLike) -> RegressionToTheMean:
    """Compute the slopes rho and 1 / rho of the two regressions of normalised data.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, paired by position. Two pandas Series must have the same index.

    Returns
    -------
    RegressionToTheMean
        The slopes, which lie on either side of the diagonal unless the correlation is perfect.

    Raises
    ------
    ParityError
        If `x` or `y` is constant, a value is not a finite number, or the lengths differ.

    Examples
    --------
    >>> regression_to_the_mean([1, 2, 3], [1, 3, 2])
    RegressionToTheMean(y_on_x=0.5, x_on_y=2.0)
    """
    rho = correlation(x, y)
    return RegressionToTheMean(y_on_x=rho, x_on_y=1 / rho if rho else math.inf)


def _compute_sd(deviations: FloatArray) -> float:
    """Compute the standard deviation from the deviations about the mean."""
    return math.sqrt(sum_squares(deviations, "x") / (len(deviations) - 1))
