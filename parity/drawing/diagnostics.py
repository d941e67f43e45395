"""The four diagnostic plots that R draws for a linear model."""

import textwrap
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd
from scipy.special import ndtri

from parity.data.arrays import FloatArray
from parity.drawing.canvas import (
    DARK_GREY,
    GREY,
    LITERAL_TEXT,
    RED,
    AxesArray,
    AxesCollection,
    draw_points,
    prepare_axes,
    prepare_axes_grid,
)
from parity.drawing.lowess import compute_lowess
from parity.errors import ParityError, ParityWarning

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELLED_ROW_COUNT = 3
_COOKS_DISTANCE_LEVELS = (0.5, 1.0)
_STANDARDISED_LABEL = "Standardised residuals"


class FittedModel(Protocol):
    """The members of a fitted linear model that the diagnostic plots read. `parity.Fit` has them all."""

    @property
    def formula(self) -> str:
        """The model's formula."""

    @property
    def rank(self) -> int:
        """The number of estimable coefficients."""

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The fitted values, by row label."""

    @property
    def residuals(self) -> pd.Series | pd.DataFrame:
        """The residuals, by row label."""

    @property
    def weights(self) -> pd.Series | None:
        """The weights, or None for an unweighted fit."""

    def hatvalues(self) -> pd.Series:
        """Return the leverages of the rows with nonzero weight."""

    def rstandard(self) -> pd.Series | pd.DataFrame:
        """Return the standardised residuals of the rows with nonzero weight."""

    def cooks_distance(self) -> pd.Series | pd.DataFrame:
        """Return Cook's distances of the rows with nonzero weight."""


def diagnostics(fit: FittedModel, axes: AxesCollection | None = None) -> AxesArray:
    """Draw the four diagnostic plots of R's `plot(fit)`.

    Rows of zero weight are omitted. Rows of leverage one appear only in the first plot, with a `ParityWarning`.

    Parameters
    ----------
    fit : Fit
        A result of `parity.lm` with a single response.
    axes : sequence of Axes, optional
        Four axes to draw on. By default, a new figure is created.

    Returns
    -------
    numpy.ndarray
        The four axes, as a flat array.

    Raises
    ------
    ParityError
        If `fit` is not a fit with a single response, `axes` is not four axes, or matplotlib is not installed.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("y ~ x", {"x": [1, 2, 4, 7], "y": [3, 1, 4, 9]})
    >>> [ax.get_title() for ax in parity.plots.diagnostics(fit)]
    ['Residuals vs Fitted', 'Q-Q Residuals', 'Scale-Location', 'Residuals vs Leverage']
    """
    data = _collect_diagnostic_data(fit)
    grid = prepare_axes_grid(axes, 2, 2, (9.6, 7.6))
    plot_functions = (_draw_residuals_vs_fitted, _draw_normal_qq, _draw_scale_location, _draw_residuals_vs_leverage)
    for draw_plot, ax in zip(plot_functions, grid, strict=True):
        draw_plot(data, ax)
    if axes is None:
        title = textwrap.fill(fit.formula, 90, max_lines=2)
        grid[0].figure.suptitle(title, **LITERAL_TEXT)
    return grid


def residuals_vs_fitted(fit: FittedModel, *, ax: Axes | None = None) -> Axes:
    """Plot residuals against fitted values. A trend indicates structure that the model omits.

    Parameters
    ----------
    fit : Fit
        A result of `parity.lm` with a single response.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If `fit` is not a fit with a single response, or matplotlib is not installed.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("y ~ x", {"x": [1, 2, 4, 7], "y": [3, 1, 4, 9]})
    >>> parity.plots.residuals_vs_fitted(fit).get_title()
    'Residuals vs Fitted'
    """
    return _draw_residuals_vs_fitted(_collect_diagnostic_data(fit), ax)


def normal_qq(fit: FittedModel, *, ax: Axes | None = None) -> Axes:
    """Plot standardised residuals against normal quantiles, with a line through the quartiles.

    Parameters
    ----------
    fit : Fit
        A result of `parity.lm` with a single response.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If `fit` is not a fit with a single response, or matplotlib is not installed.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("y ~ x", {"x": [1, 2, 4, 7], "y": [3, 1, 4, 9]})
    >>> parity.plots.normal_qq(fit).get_title()
    'Q-Q Residuals'
    """
    return _draw_normal_qq(_collect_diagnostic_data(fit), ax)


def scale_location(fit: FittedModel, *, ax: Axes | None = None) -> Axes:
    """Plot the square root of the absolute standardised residuals against fitted values.

    A trend indicates that the error variance is not constant.

    Parameters
    ----------
    fit : Fit
        A result of `parity.lm` with a single response.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If `fit` is not a fit with a single response, or matplotlib is not installed.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("y ~ x", {"x": [1, 2, 4, 7], "y": [3, 1, 4, 9]})
    >>> parity.plots.scale_location(fit).get_title()
    'Scale-Location'
    """
    return _draw_scale_location(_collect_diagnostic_data(fit), ax)


def residuals_vs_leverage(fit: FittedModel, *, ax: Axes | None = None) -> Axes:
    """Plot standardised residuals against leverage, with contours at Cook's distances 0.5 and 1.

    If all leverages are equal, the horizontal axis shows the fitted values instead.

    Parameters
    ----------
    fit : Fit
        A result of `parity.lm` with a single response.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the plot.

    Raises
    ------
    ParityError
        If `fit` is not a fit with a single response, or matplotlib is not installed.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("y ~ x", {"x": [1, 2, 4, 7], "y": [3, 1, 4, 9]})
    >>> parity.plots.residuals_vs_leverage(fit).get_title()
    'Residuals vs Leverage'
    """
    return _draw_residuals_vs_leverage(_collect_diagnostic_data(fit), ax)


@dataclass(frozen=True)
class _DiagnosticData:
    """The per-row statistics of a fit, in the columns fitted, residual, leverage, standardised and cooks_distance."""

    rank: int
    rows: pd.DataFrame
    standardised_rows: pd.DataFrame  # the rows that have a finite standardised residual


def _collect_diagnostic_data(fit: FittedModel) -> _DiagnosticData:
    if not hasattr(fit, "rstandard"):
        raise ParityError(f"diagnostic plots need a fit from parity.lm, not {type(fit).__name__}")
    if fit.residuals.ndim > 1:
        raise ParityError("diagnostic plots need a single response: fit each column of cbind(...) by itself")
    rows = pd.DataFrame({"fitted": fit.fitted, "residual": fit.residuals})
    if fit.weights is not None:
        rows = rows[np.asarray(fit.weights) != 0]
    # Assign arrays, which align by position, because row labels may repeat.
    rows = rows.assign(
        leverage=np.asarray(fit.hatvalues()),
        standardised=np.asarray(fit.rstandard()),
        cooks_distance=np.asarray(fit.cooks_distance()),
    ).dropna(subset="residual")
    has_unit_leverage = (rows["leverage"] >= 1).to_numpy()
    if has_unit_leverage.any():
        labels = textwrap.shorten(", ".join(map(str, rows.index[has_unit_leverage][:30])), 80)
        message = f"rows with leverage one have no standardised residual, and are not plotted with them: {labels}"
        warnings.warn(message, ParityWarning, stacklevel=3)
    is_standardised = ~has_unit_leverage & np.isfinite(rows["standardised"].to_numpy())
    return _DiagnosticData(fit.rank, rows, rows[is_standardised])


def _draw_residuals_vs_fitted(data: _DiagnosticData, ax: Axes | None) -> Axes:
    ax = prepare_axes(ax, "Fitted values", "Residuals", "Residuals vs Fitted")
    ax.axhline(0, color=GREY, linestyle=":", linewidth=1)
    residuals = data.rows["residual"]
    _draw_labelled_points(ax, data.rows["fitted"].to_numpy(), residuals.to_numpy(), residuals.abs())
    return ax


def _draw_normal_qq(data: _DiagnosticData, ax: Axes | None) -> Axes:
    ax = prepare_axes(ax, "Theoretical quantiles", _STANDARDISED_LABEL, "Q-Q Residuals")
    sorted_residuals = data.standardised_rows["standardised"].sort_values(kind="stable")
    row_count = len(sorted_residuals)
    offset = 3 / 8 if row_count <= 10 else 1 / 2  # as R documents for ppoints
    probabilities = (np.arange(1, row_count + 1) - offset) / (row_count + 1 - 2 * offset)
    _draw_labelled_points(ax, ndtri(probabilities), sorted_residuals.to_numpy(), sorted_residuals.abs(), smooth=False)
    if row_count:
        lower_x, upper_x = ndtri([0.25, 0.75])
        lower_y, upper_y = np.quantile(sorted_residuals, [0.25, 0.75])
        ax.axline((lower_x, lower_y), (upper_x, upper_y), color=RED, linewidth=1.4, label="quartile line")
    return ax


def _draw_scale_location(data: _DiagnosticData, ax: Axes | None) -> Axes:
    ax = prepare_axes(ax, "Fitted values", f"√|{_STANDARDISED_LABEL}|", "Scale-Location")
    rows = data.standardised_rows
    absolute_residuals = rows["standardised"].abs()
    _draw_labelled_points(ax, rows["fitted"].to_numpy(), np.sqrt(absolute_residuals.to_numpy()), absolute_residuals)
    ax.set_ylim(bottom=0)
    return ax


def _draw_residuals_vs_leverage(data: _DiagnosticData, ax: Axes | None) -> Axes:
    rows = data.standardised_rows
    leverage = rows["leverage"].to_numpy()
    # In a balanced design all leverages are equal, so the fitted values separate the groups instead.
    is_balanced = len(rows) > 0 and np.ptp(leverage) <= 1e-9 * leverage.max()
    if is_balanced:
        title = f"Constant Leverage ({leverage[0]:.3g}): Residuals by Group"
        ax = prepare_axes(ax, "Fitted values", _STANDARDISED_LABEL, title)
        x = rows["fitted"].to_numpy()
    else:
        ax = prepare_axes(ax, "Leverage", _STANDARDISED_LABEL, "Residuals vs Leverage")
        x = leverage
    ax.axhline(0, color=GREY, linestyle=":", linewidth=1)
    _draw_labelled_points(ax, x, rows["standardised"].to_numpy(), rows["cooks_distance"])
    if len(rows) and not is_balanced:
        _draw_cooks_distance_contours(ax, data.rank, min(1.0, 1.06 * leverage.max()))
    return ax


def _draw_cooks_distance_contours(ax: Axes, rank: int, max_leverage: float) -> None:
    bottom, top = ax.get_ylim()
    bottom -= 0.07 * (top - bottom)  # space for the legend
    ax.set(xlim=(0, max_leverage), ylim=(bottom, top))
    leverage = np.linspace(0, max_leverage, 201)[1:]
    for level in _COOKS_DISTANCE_LEVELS:
        # Cook's distance is r^2 h / (rank (1 - h)), solved here for the standardised residual r.
        upper_contour = np.sqrt(level * rank * (1 - leverage) / leverage)
        for contour in (upper_contour, -upper_contour):
            (line,) = ax.plot(leverage, contour, "--", color=GREY, linewidth=1, label=f"Cook's distance {level:g}")
            if bottom < contour[-1] < top:
                end = (max_leverage, contour[-1])
                ax.annotate(f"{level:g}", end, (3, 0), textcoords="offset points", va="center", color=GREY, fontsize=8)
    ax.legend([line], ["Cook's distance"], loc="lower left", fontsize=8, frameon=False, labelcolor=GREY)


def _draw_labelled_points(
    ax: Axes, x: FloatArray, y: FloatArray, outlier_scores: pd.Series[float], *, smooth: bool = True
) -> None:
    """Draw the points and their lowess curve, and label the rows with the largest `outlier_scores`."""
    if not len(x):
        ax.text(0.5, 0.6, "No row has a standardised residual", ha="center", color=GREY, transform=ax.transAxes)
        return
    draw_points(ax, x, y)
    if smooth:
        ax.plot(*compute_lowess(x, y), color=RED, linewidth=1.6, label="lowess")
    ax.margins(y=0.08)
    x_midpoint = (x.min() + x.max()) / 2
    outlier_indices = np.argsort(-outlier_scores.to_numpy(), kind="stable")[:_LABELLED_ROW_COUNT]
    ax.plot(x[outlier_indices], y[outlier_indices], "o", color=DARK_GREY, markersize=4)
    for index in outlier_indices:
        offset, alignment = ((5, 0), "left") if x[index] <= x_midpoint else ((-5, 0), "right")
        style = {"ha": alignment, "va": "center", "color": DARK_GREY, "fontsize": 8, **LITERAL_TEXT}
        label = str(outlier_scores.index[int(index)])[:30]
        ax.annotate(label, (x[index], y[index]), offset, textcoords="offset points", **style)
