"""An offline HTML page that explains least squares. The state of every slider position is precomputed here."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from parity.errors import ParityError
from parity.plots.binning import compute_bin_edges, make_round_grid, round_up_step
from parity.plots.charts import Chart, SvgAttributes
from parity.plots.labels import format_coefficients, format_number, get_variable_name
from parity.plots.templating import create_template_environment
from parity.regression.simple import closed_forms
from parity.regression.simple.closed_forms import centre, fit_line, normalise, sd
from parity.regression.simple.line import FittedLine
from parity.regression.simple.squared_errors import mse_of_guess, mse_of_slope
from parity.regression.simple.validation import validate_vector

if TYPE_CHECKING:
    import pandas as pd

type SliderRange = tuple[float, float] | tuple[float, float, float]

_DEFAULT_STEP_COUNT = 80
_MAX_STEP_COUNT = 500


def galton_page(galton: pd.DataFrame) -> str:
    """Render the explore page for Galton's heights, from a table with the columns `parent` and `child`."""
    about = "Francis Galton's heights, in inches, of adult children and of their two parents averaged."
    x, y = galton["parent"], galton["child"]
    return explore_page(x, y, mu_range=(62, 74, 0.5), beta_range=(0.6, 1.2, 0.02), about=about)


def explore_page(
    x: pd.Series[Any],
    y: pd.Series[Any],
    *,
    mu_range: SliderRange | None = None,
    beta_range: SliderRange | None = None,
    dropped: int = 0,
    about: str = "",
) -> str:
    """Render an interactive page that explains the regression of `y` on `x`.

    Parameters
    ----------
    x, y : pandas.Series
        Finite numbers, with the same index. Their names appear in the text and on the axes.
    mu_range, beta_range : tuple of float, optional
        `(low, high)` or `(low, high, step)` of the sliders for the constant prediction and for the slope. The defaults
        are derived from the data.
    dropped : int, default 0
        The number of incomplete rows that the caller removed, which the page reports.
    about : str, optional
        A description of the data, shown below the title.

    Returns
    -------
    str
        A self-contained HTML document.

    Raises
    ------
    ParityError
        If the data are not finite numbers of equal length, `x` or `y` is constant, or a range is invalid.

    Examples
    --------
    >>> import pandas as pd
    >>> explore_page(pd.Series([1, 2, 4]), pd.Series([3, 1, 4]), mu_range=(0, 5)).startswith("<!doctype html>")
    True
    """
    x_name, y_name = get_variable_name(x, "x"), get_variable_name(y, "y")
    try:
        line = fit_line(x, y)
        slopes = closed_forms.regression_to_the_mean(line.x, line.y)
    except ParityError as error:
        raise ParityError(f"cannot explore {y_name!r} (y) against {x_name!r} (x): {error}") from None
    sd_x, sd_y = sd(line.x), sd(line.y)
    max_slope = sd_y / sd_x  # the slope at a correlation of 1
    mu_values = _compute_slider_values("mu_range", mu_range, line.y.min(), line.y.max())
    beta_values = _compute_slider_values("beta_range", beta_range, line.slope - max_slope, line.slope + max_slope)
    environment = create_template_environment()
    environment.filters["format_number"] = format_number
    return environment.get_template("explore.html").render(
        x=x_name,
        y=y_name,
        dropped=dropped,
        about=about,
        line=line,
        slopes=slopes,
        sd_x=sd_x,
        sd_y=sd_y,
        mean_section=_build_mean_section(line, y_name, mu_values),
        slope_section=_build_slope_section(line, x_name, y_name, beta_values),
        fit_section=_build_fit_section(line, x_name, y_name),
        normalised_section=_build_normalised_section(line, x_name, y_name),
    )


class _SliderState(TypedDict):
    """The text and the SVG attributes that the page shows for one value of a parameter."""

    value: str
    mse: str
    line: SvgAttributes  # on the chart of the data
    point: SvgAttributes  # on the chart of the error


@dataclass(frozen=True)
class _Slider:
    """A parameter's slider, with the state at each of its values and at the value that minimizes the error."""

    name: str
    values: list[Decimal]
    states: list[_SliderState]
    optimal_value: float
    optimal_state: _SliderState
    error_chart: Chart
    error_curve: list[SvgAttributes]


def _build_slider(
    name: str,
    values: list[Decimal],
    optimal_value: float,
    compute_mse: Callable[[float], float],
    make_line: Callable[[float], SvgAttributes],
) -> _Slider:
    float_values = [float(value) for value in values]
    step = float_values[1] - float_values[0]
    mse_by_value = {value: compute_mse(value) for value in sorted([*float_values, optimal_value])}
    error_chart = Chart.from_data(name, list(mse_by_value), "mean squared error", list(mse_by_value.values()))
    mse_range = error_chart.y.high - error_chart.y.low

    def build_state(value: float) -> _SliderState:
        return {
            "value": format_number(value, step),
            "mse": format_number(mse_by_value[value], mse_range, trim_zeros=False),
            "line": make_line(value),
            "point": error_chart.make_point(value, mse_by_value[value]),
        }

    states = [build_state(value) for value in float_values]
    error_curve = [error_chart.make_point(value, mse) for value, mse in mse_by_value.items()]
    return _Slider(name, values, states, optimal_value, build_state(optimal_value), error_chart, error_curve)


def _compute_slider_values(
    parameter_name: str, slider_range: SliderRange | None, default_low: float, default_high: float
) -> list[Decimal]:
    """Return the values of a slider as decimals, so that they equal the browser's steps exactly."""
    if slider_range is None:
        return make_round_grid(float(default_low), float(default_high), _DEFAULT_STEP_COUNT)
    numbers = [Decimal(str(value)) for value in validate_vector(slider_range, parameter_name)]
    if len(numbers) not in (2, 3) or numbers[0] >= numbers[1]:
        raise ParityError(
            f"{parameter_name} must be (low, high) or (low, high, step) with low below high, not {slider_range!r}"
        )
    low, high = numbers[:2]
    width = high - low
    step = numbers[2] if len(numbers) == 3 else round_up_step(float(width) / _DEFAULT_STEP_COUNT)
    if not width / _MAX_STEP_COUNT <= step <= width:
        raise ParityError(
            f"{parameter_name} must have from 1 to {_MAX_STEP_COUNT} steps, which {slider_range!r} does not"
        )
    return [low + step * index for index in range(int(width / step) + 1)]


def _build_mean_section(line: FittedLine, y_name: str, mu_values: list[Decimal]) -> dict[str, object]:
    counts, edges = np.histogram(line.y, compute_bin_edges(line.y))
    covered_values = [*edges, float(mu_values[0]), float(mu_values[-1])]
    chart = Chart.from_data(y_name, covered_values, "rows", [0, *counts], y_from_zero=True)
    slider = _build_slider(
        "mu", mu_values, line.moments.mean_y, partial(mse_of_guess, line.y), chart.make_vertical_line
    )
    return {"chart": chart, "bars": chart.make_bars(counts, edges), "slider": slider}


def _build_slope_section(line: FittedLine, x_name: str, y_name: str, beta_values: list[Decimal]) -> dict[str, object]:
    x, y = centre(line.x), centre(line.y)
    chart = Chart.from_data(f"{x_name}, centred", x, f"{y_name}, centred", y)
    slider = _build_slider("beta", beta_values, line.slope, partial(mse_of_slope, x, y), chart.make_origin_line)
    return {"chart": chart, "bubbles": chart.make_bubbles(x, y), "slider": slider}


def _build_fit_section(line: FittedLine, x_name: str, y_name: str) -> dict[str, object]:
    chart = Chart.from_data(x_name, line.x, y_name, line.y)
    left, right = chart.x.low, chart.x.high
    residual_chart = Chart.from_data(x_name, line.x, "residual", line.residuals)
    return {
        "chart": chart,
        "bubbles": chart.make_bubbles(line.x, line.y),
        "line": chart.make_segment(left, line.predict(left), right, line.predict(right)),
        "coefficients": format_coefficients(line.intercept, line.slope, line.x, line.y),
        "residual_chart": residual_chart,
        "residual_bubbles": residual_chart.make_bubbles(line.x, line.residuals),
    }


def _build_normalised_section(line: FittedLine, x_name: str, y_name: str) -> dict[str, object]:
    x, y = normalise(line.x), normalise(line.y)
    limit = max(np.abs(x).max(), np.abs(y).max())
    chart = Chart.from_data(f"{x_name}, normalised", [-limit, limit], f"{y_name}, normalised", [-limit, limit])
    return {"chart": chart, "bubbles": chart.make_bubbles(x, y)}
