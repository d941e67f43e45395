"""Histograms and scatter plots of the data, without a fitted line."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from parity.data.arrays import FloatArray
from parity.drawing.canvas import (
    BLUE,
    LIGHT_BLUE,
    RED,
    AxesArray,
    AxesCollection,
    draw_points,
    prepare_axes,
    prepare_axes_grid,
)
from parity.plots.binning import PairFrequencies, compute_bin_edges, compute_bubble_areas, count_pairs
from parity.plots.labels import format_number, get_variable_name
from parity.regression.simple.closed_forms import mean
from parity.regression.simple.squared_errors import mse_of_guess
from parity.regression.simple.validation import validate_pair, validate_vector

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def histogram(y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of one variable.

    Parameters
    ----------
    y : array_like
        Finite numbers. The name of a Series labels the axis.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If `y` is not finite numbers, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> [int(bar.get_height()) for bar in plots.histogram([1, 2, 2, 3]).patches]
    [1, 2, 1]
    """
    return _draw_histogram(validate_vector(y, "y"), get_variable_name(y, "y"), ax)


def histograms(x: ArrayLike, y: ArrayLike, *, ax: AxesCollection | None = None) -> AxesArray:
    """Draw histograms of two variables side by side.

    Parameters
    ----------
    x, y : array_like
        Finite numbers. The name of a Series labels the axis.
    ax : sequence of Axes, optional
        Two axes to draw on. By default, a new figure is created.

    Returns
    -------
    numpy.ndarray
        The two axes.

    Raises
    ------
    ParityError
        If `x` or `y` is not finite numbers, `ax` is not two axes, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> [ax.get_xlabel() for ax in plots.histograms([1, 2, 4, 7], [3, 1, 4, 9])]
    ['x', 'y']
    """
    x_values, y_values = validate_vector(x, "x"), validate_vector(y, "y")
    axes = prepare_axes_grid(ax, 1, 2, (9, 3.8))
    if ax is None:
        axes[1].sharey(axes[0])
    _draw_histogram(x_values, get_variable_name(x, "x"), axes[0])
    _draw_histogram(y_values, get_variable_name(y, "y"), axes[1])
    return axes


def guess(y: ArrayLike, mu: float | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram with a constant prediction and its mean squared error.

    Parameters
    ----------
    y : array_like
        Finite numbers. The name of a Series labels the axis.
    mu : float, optional
        The prediction. The default is the mean, which minimizes the error.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If `y` or `mu` is not numeric and finite, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.guess([1, 3], mu=1).get_title()
    'mu = 1, MSE = 2.000'
    """
    y_values = validate_vector(y, "y")
    mu = mean(y_values) if mu is None else mu
    mse = mse_of_guess(y_values, mu)
    title = f"mu = {format_number(float(mu), np.ptp(y_values))}, MSE = {format_number(mse, trim_zeros=False)}"
    ax = _draw_histogram(y_values, get_variable_name(y, "y"), ax, title)
    ax.axvline(float(mu), color=RED, linewidth=2.5, label="mu")
    return ax


def scatter(x: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw one point for each row.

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
        If the data are not finite numbers of equal length, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.scatter([1, 2, 4, 7], [3, 1, 4, 9]).get_xlabel()
    'x'
    """
    x_values, y_values = validate_pair(x, y)
    ax = prepare_xy_axes(ax, x, y)
    draw_points(ax, x_values, y_values)
    return ax


def jittered(x: ArrayLike, y: ArrayLike, *, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Draw a scatter plot with uniform noise that separates tied values.

    The noise is at most 0.4 of the median spacing between distinct values. A variable without ties is unchanged.

    Parameters
    ----------
    x, y : array_like
        Finite numbers, of equal length. The name of a Series labels its axis.
    seed : int, default 0
        The seed of the noise.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.jittered([1, 1, 2, 2], [3, 3, 4, 4]).get_xlabel()
    'x, jittered'
    """
    x_values, y_values = validate_pair(x, y)
    generator = np.random.default_rng(seed)
    ax = prepare_xy_axes(ax, x, y, label_suffix=", jittered")
    draw_points(ax, _add_jitter(x_values, generator), _add_jitter(y_values, generator))
    return ax


def bubbles(x: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw one bubble for each distinct (x, y) pair, with an area proportional to its frequency.

    Beyond 1,200 distinct pairs, neighbouring pairs are pooled on a grid.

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
        If the data are not finite numbers of equal length, or matplotlib is not installed.

    Examples
    --------
    >>> from parity import plots
    >>> plots.bubbles([2, 1, 1], [6, 5, 5]).collections[0].get_offsets().tolist()
    [[1.0, 5.0], [2.0, 6.0]]
    """
    frequencies = count_pairs(*validate_pair(x, y))
    ax = prepare_xy_axes(ax, x, y)
    _draw_bubbles(ax, frequencies)
    return ax


def prepare_xy_axes(ax: Axes | None, x: ArrayLike, y: ArrayLike, *, label_suffix: str = "", title: str = "") -> Axes:
    """Return `ax`, or new axes if it is None, labelled with the names of `x` and `y`."""
    return prepare_axes(ax, get_variable_name(x, "x") + label_suffix, get_variable_name(y, "y") + label_suffix, title)


def draw_data(ax: Axes, x: FloatArray, y: FloatArray) -> None:
    """Draw the rows as bubbles if at least half of them repeat an earlier pair, and as points otherwise."""
    frequencies = count_pairs(x, y)
    if not frequencies.is_pooled and 2 * len(frequencies.counts) <= len(x):
        _draw_bubbles(ax, frequencies)
    else:
        draw_points(ax, x, y)


def _draw_histogram(values: FloatArray, name: str, ax: Axes | None, title: str = "") -> Axes:
    counts, edges = np.histogram(values, compute_bin_edges(values))
    ax = prepare_axes(ax, name, "rows", title)
    ax.bar(edges[:-1], counts, np.diff(edges), align="edge", color=LIGHT_BLUE, edgecolor=BLUE, linewidth=0.7)
    return ax


def _draw_bubbles(ax: Axes, frequencies: PairFrequencies) -> None:
    areas = compute_bubble_areas(frequencies)
    ax.scatter(frequencies.x, frequencies.y, areas, color=LIGHT_BLUE, edgecolors=BLUE, linewidths=0.7, alpha=0.85)


def _add_jitter(values: FloatArray, generator: np.random.Generator) -> FloatArray:
    distinct_values = np.unique(values)
    if len(distinct_values) in (1, len(values)):
        return values
    spacing = float(np.median(np.diff(distinct_values)))
    return values + spacing * generator.uniform(-0.4, 0.4, len(values))
