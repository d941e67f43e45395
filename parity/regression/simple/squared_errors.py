"""The mean squared error of a given prediction: a constant, a slope through the origin, or a line."""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from parity.regression.simple.summation import estimate_median, iterate_blocks, make_scale_error, sum_squares
from parity.regression.simple.validation import validate_number, validate_pair, validate_vector


@np.errstate(all="ignore")
def mse_of_guess(y: ArrayLike, mu: float) -> float:
    """Compute the mean squared error, with divisor n, of a constant prediction.

    Parameters
    ----------
    y : array_like
        Finite numbers.
    mu : float
        The prediction for every row.

    Returns
    -------
    float

    Raises
    ------
    ParityError
        If a value is not a finite number, or the sum of squares overflows or underflows.

    Examples
    --------
    >>> mse_of_guess([1, 5], 2)
    5.0
    """
    errors = validate_vector(y, "y") - validate_number(mu, "mu")
    return sum_squares(errors, "y - mu") / len(errors)


def mse_of_slope(x: ArrayLike, y: ArrayLike, slope: float) -> float:
    """Compute the mean squared error, with divisor n, of a line through the origin.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, paired by position. Two pandas Series must have the same index.
    slope : float
        The slope of the line.

    Returns
    -------
    float

    Raises
    ------
    ParityError
        If a value is not a finite number, the lengths differ, or the sum of squares overflows or underflows.

    Examples
    --------
    >>> mse_of_slope([1, 2], [3, 4], 2)
    0.5
    """
    return mse_of_line(x, y, 0.0, slope)


@np.errstate(all="ignore")
def mse_of_line(x: ArrayLike, y: ArrayLike, intercept: float, slope: float) -> float:
    """Compute the mean squared error, with divisor n, of the line y = intercept + slope * x.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, paired by position. Two pandas Series must have the same index.
    intercept, slope : float
        The coefficients of the line.

    Returns
    -------
    float

    Raises
    ------
    ParityError
        If a value is not a finite number, the lengths differ, or the sum of squares overflows or underflows.

    Examples
    --------
    >>> mse_of_line([0, 1, 2], [1, 6, 5], intercept=2, slope=2)
    2.0
    """
    x_values, y_values = validate_pair(x, y)
    intercept, slope = validate_number(intercept, "intercept"), validate_number(slope, "slope")
    # Far from zero the intercept cancels against slope * x, so compute the error at one central point exactly,
    # and the other errors relative to it.
    x_shift, y_shift = estimate_median(x_values), estimate_median(y_values)
    try:
        error_at_shift = float(Fraction(y_shift) - Fraction(intercept) - Fraction(slope) * Fraction(x_shift))
    except OverflowError:
        raise make_scale_error("the errors") from None
    errors = np.empty(len(x_values))
    for rows in iterate_blocks(len(x_values)):
        errors[rows] = (y_values[rows] - y_shift) - slope * (x_values[rows] - x_shift) + error_at_shift
    return sum_squares(errors, "the errors") / len(errors)
