"""Figures of a simple regression of y on x. All their statistics come from `parity.regression`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from parity.data.arrays import FloatArray
from parity.drawing.canvas import DARK_GREY, GOLD, GREY, RED, draw_legend, prepare_axes
from parity.errors import ParityError
from parity.plots.data import draw_data, prepare_xy_axes
from parity.plots.labels import format_coefficients, format_number, get_variable_name
from parity.regression.simple import closed_forms
from parity.regression.simple.closed_forms import centre, fit_line, normalise
from parity.regression.simple.line import FittedLine
from parity.regression.simple.squared_errors import mse_of_line, mse_of_slope
from parity.regression.simple.validation import validate_number, validate_pair, validate_vector
lazy from parity.regression.lm.fitting import lm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL_BOX = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
_MAX_FITTED_MARKERS = 100  # more markers would merge into the line


def through_origin(x: ArrayLike, y: ArrayLike, slope: float | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the centred data with a line through the origin and its mean squared error.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, of equal length. The name of a Series labels its axis.
    slope : float, optional
        The slope of the line. The default is the least-squares slope.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, `x` is constant, `slope` is not finite, or matplotlib is not
        installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.through_origin([0, 2], [0, 4], slope=1).get_title()
    'beta = 1, MSE = 1.000'
    """
    line = fit_line(x, y)
    centred_x, centred_y = centre(line.x), centre(line.y)
    slope = line.slope if slope is None else validate_number(slope, "slope")
    mse = mse_of_slope(centred_x, centred_y, slope)
    title = f"beta = {format_number(slope)}, MSE = {format_number(mse, trim_zeros=False)}"
    ax = prepare_xy_axes(ax, x, y, label_suffix=", centred", title=title)
    _draw_origin_axes(ax)
    draw_data(ax, centred_x, centred_y)
    x_range = _compute_range(centred_x)
    ax.plot(x_range, slope * x_range, color=RED, linewidth=2.5, label="beta")
    return ax


def conditional_means(x: ArrayLike, y: ArrayLike, at: ArrayLike, within: float = 1, *, ax: Axes | None = None) -> Axes:
    """Draw the data with the mean of `y` in one or more windows of `x`.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, of equal length. The name of a Series labels its axis.
    at : float or array_like
        The centre of each window.
    within : float, default 1
        The half-width of the windows.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, a window has no rows, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.conditional_means([1, 2, 4, 7], [3, 1, 4, 9], at=1.5).texts[0].get_text()
    '2'
    """
    x_values, y_values = validate_pair(x, y)
    window_centres, half_width = _validate_scalar_or_vector(at, "at"), validate_number(within, "within")
    means = [closed_forms.conditional_mean(x_values, y_values, value, half_width) for value in window_centres]
    ax = prepare_xy_axes(ax, x, y, title=f"Mean {get_variable_name(y, 'y')} inside each window")
    draw_data(ax, x_values, y_values)
    for window_centre, mean in zip(window_centres, means, strict=True):
        left, right = window_centre - half_width, window_centre + half_width
        ax.axvspan(left, right, color=RED, alpha=0.09, linewidth=0)
        ax.plot([left, right], [mean, mean], color=RED, linewidth=3, label="conditional mean")
        _draw_label(ax, format_number(mean, np.ptp(y_values)), (window_centre, mean), (0, 7), "center")
    return ax


def fitted_line(
    x: ArrayLike, y: ArrayLike, rival: tuple[float, float] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the least-squares line, and optionally a second line, each with its mean squared error.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, of equal length. The name of a Series labels its axis.
    rival : tuple of float, optional
        The intercept and slope of the second line.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, `x` is constant, `rival` is not two finite numbers, or
        matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.fitted_line([1, 2, 4, 7], [3, 1, 4, 9], rival=(0, 1)).lines[-1].get_label()
    'rival: y = 0 + 1 x, MSE = 2.250'
    """
    line = fit_line(x, y)
    labels = [_format_line_label("least squares", line.intercept, line.slope, line)]
    if rival is not None:
        rival_coefficients = validate_vector(rival, "rival")
        if len(rival_coefficients) != 2:
            raise ParityError(f"rival must be (intercept, slope), not {rival!r}")
        rival_intercept, rival_slope = rival_coefficients
        labels.append(_format_line_label("rival", rival_intercept, rival_slope, line))
    ax = prepare_xy_axes(ax, x, y)
    _draw_data_and_line(ax, line, labels[0], line.x)
    if rival is not None:
        x_range = _compute_range(line.x)
        ax.plot(x_range, rival_intercept + rival_slope * x_range, "--", color=DARK_GREY, linewidth=1.8, label=labels[1])
    bottom, top = ax.get_ylim()
    ax.set_ylim(top=top + 0.07 * len(labels) * (top - bottom))  # space for the legend, which is wide
    draw_legend(ax, line.slope)
    return ax


def confidence_band(x: ArrayLike, y: ArrayLike, level: float = 0.95, *, ax: Axes | None = None) -> Axes:
    """Draw the least-squares line with the pointwise confidence band of the mean response.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, of equal length. The name of a Series labels its axis.
    level : float, default 0.95
        The confidence level.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, `x` is constant, there are fewer than three rows, `level` is
        not between 0 and 1, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.confidence_band([1, 2, 4, 7], [3, 1, 4, 9], level=0.9).collections[-1].get_label()
    '90% confidence band'
    """
    line = fit_line(*validate_pair(x, y, min_rows=3))
    grid = np.linspace(line.x.min(), line.x.max(), 81)
    # Centre x, because lm drops a predictor that is far from zero as aliased with the intercept.
    subtract_mean = line.moments.compensated_mean_x.compute_deviations
    fit = lm("y ~ x", pd.DataFrame({"x": subtract_mean(line.x), "y": line.y}))
    band = fit.predict(pd.DataFrame({"x": subtract_mean(grid)}), interval="confidence", level=level)
    ax = prepare_xy_axes(ax, x, y)
    _draw_data_and_line(ax, line, f"y = {format_coefficients(line.intercept, line.slope, line.x, line.y)} x", line.x)
    label = f"{100 * level:g}% confidence band"
    ax.fill_between(grid, band["lwr"], band["upr"], color=RED, alpha=0.22, linewidth=0, label=label, zorder=2)
    draw_legend(ax, line.slope)
    return ax


def residuals(x: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot the residuals of the least-squares line against `x`.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, of equal length. The name of a Series labels its axis.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, `x` is constant, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.residuals([1, 2, 4, 7], [3, 1, 4, 9]).get_ylabel()
    'residual of y'
    """
    line = fit_line(x, y)
    ax = prepare_axes(ax, get_variable_name(x, "x"), f"residual of {get_variable_name(y, 'y')}")
    draw_data(ax, line.x, line.residuals)
    ax.axhline(0, color=RED, linewidth=2)
    return ax


def regression_to_the_mean(x: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the normalised data with the diagonal and both regression lines, of slopes rho and 1 / rho.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, of equal length. The name of a Series labels its axis.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, `x` or `y` is constant, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.regression_to_the_mean([1, 2, 3], [1, 3, 2]).lines[-2].get_label()
    'y on x: rho = 0.5'
    """
    slopes = closed_forms.regression_to_the_mean(x, y)
    rho, inverse_rho = slopes.y_on_x, slopes.x_on_y
    normalised_x, normalised_y = normalise(x), normalise(y)
    x_label, y_label = f"{get_variable_name(x, 'x')}, normalised", f"{get_variable_name(y, 'y')}, normalised"
    ax = prepare_axes(ax, x_label, y_label, figure_size=(5.8, 5.6))
    _draw_origin_axes(ax)
    draw_data(ax, normalised_x, normalised_y)
    sign = -1 if rho < 0 else 1
    ax.axline((0, 0), slope=sign, color=DARK_GREY, linewidth=1.2, linestyle="--", label=f"perfect correlation: {sign}")
    ax.axline((0, 0), slope=rho, color=RED, linewidth=2.5, label=f"y on x: rho = {format_number(rho)}")
    ax.axline(
        (0, 0), slope=inverse_rho, color=GOLD, linewidth=2.5, label=f"x on y: 1/rho = {format_number(inverse_rho)}"
    )
    limit = 1.15 * max(np.abs(normalised_x).max(), np.abs(normalised_y).max())
    ax.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
    draw_legend(ax, rho)
    return ax


def predictions(x: ArrayLike, y: ArrayLike, new: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the fitted values, and the predictions at `new` with guide lines to both axes.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, of equal length. The name of a Series labels its axis.
    new : float or array_like
        The values of x at which to predict.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, `x` is constant, `new` is not finite, or matplotlib is not
        installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.predictions([1, 2, 4, 7], [3, 1, 4, 9], new=11).texts[0].get_text()
    '13'
    """
    line = fit_line(x, y)
    new_x = _validate_scalar_or_vector(new, "new")
    predicted_y = line.predict(new_x)
    ax = prepare_xy_axes(ax, x, y)
    _draw_data_and_line(ax, line, "least squares", np.append(_compute_range(line.x), new_x))
    distinct_x = np.unique(line.x)
    if len(distinct_x) <= _MAX_FITTED_MARKERS:
        ax.plot(distinct_x, line.predict(distinct_x), "o", color=RED, markersize=5, label="fitted values")
    ax.plot(new_x, predicted_y, "D", color=DARK_GREY, markersize=6, zorder=4, label="predictions")
    left, bottom = ax.get_xlim()[0], ax.get_ylim()[0]
    for x_value, y_value in zip(new_x, predicted_y, strict=True):
        ax.plot([x_value, x_value, left], [bottom, y_value, y_value], ":", color=DARK_GREY, linewidth=1.2)
        _draw_label(ax, format_number(y_value, np.ptp(line.y)), (left, y_value), (5, 4), "left")
    ax.set_xlim(left=left)
    ax.set_ylim(bottom=bottom)
    ax.legend(loc="lower right" if line.slope >= 0 else "upper right", fontsize=9, edgecolor="none")
    return ax


def _format_line_label(name: str, intercept: float, slope: float, data: FittedLine) -> str:
    """Return the legend entry of a line: its equation and its mean squared error on the rows of `data`."""
    mse = mse_of_line(data.x, data.y, intercept, slope)
    coefficients = format_coefficients(intercept, slope, data.x, data.y)
    return f"{name}: y = {coefficients} x, MSE = {format_number(mse, trim_zeros=False)}"


def _draw_data_and_line(ax: Axes, line: FittedLine, label: str, covered_x: FloatArray) -> None:
    """Draw the rows of `line`, and the line itself over the range of `covered_x`."""
    draw_data(ax, line.x, line.y)
    x_range = _compute_range(covered_x)
    ax.plot(x_range, line.predict(x_range), color=RED, linewidth=2, label=label, zorder=3)


def _draw_origin_axes(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0.8)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0.8)


def _draw_label(ax: Axes, text: str, point: tuple[float, float], offset: tuple[int, int], alignment: str) -> None:
    ax.annotate(
        text, point, offset, textcoords="offset points", ha=alignment, color=DARK_GREY, fontsize=9, bbox=_LABEL_BOX
    )


def _compute_range(values: FloatArray) -> FloatArray:
    return np.array([values.min(), values.max()])


def _validate_scalar_or_vector(values: ArrayLike, name: str) -> FloatArray:
    return validate_vector(values, name) if np.iterable(values) else np.array([validate_number(values, name)])
