"""The coordinates and labels of the figures. Expected values come from R 4.5.3 or from exact arithmetic."""

import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import parity
from parity import ParityError, ParityWarning, plots
from parity.catalog import dataset
from parity.drawing.lowess import compute_lowess
from parity.plots.labels import format_coefficients, format_number

matplotlib.use("agg")

X, Y = pd.Series([1.0, 2, 4, 7], name="dose"), pd.Series([3.0, 1, 4, 9], name="effect")
# Row 11 has no weight, and row 12, alone in its group, has leverage one.
WEIGHTED_DATA = pd.DataFrame(
    {
        "x": [1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 4, 5],
        "y": [2.1, 3.9, 6.5, 7.2, 11.8, 11.1, 14.6, 15.2, 19.9, 24, 30, 9],
        "w": [1, 2, 9, 1, 3, 1, 0.2, 1, 2, 1, 0, 1],
        "g": list("aaaaaaaaaaab"),
    },
    index=range(1, 13),
)
XY_PLOTS = {
    "scatter": plots.scatter,
    "jittered": plots.jittered,
    "bubbles": plots.bubbles,
    "through_origin": plots.through_origin,
    "conditional_means": lambda x, y, **options: plots.conditional_means(x, y, x[0], **options),
    "fitted_line": lambda x, y, **options: plots.fitted_line(x, y, (0, 1), **options),
    "confidence_band": plots.confidence_band,
    "residuals": plots.residuals,
    "regression_to_the_mean": plots.regression_to_the_mean,
    "predictions": lambda x, y, **options: plots.predictions(x, y, x[0], **options),
}
parametrize_xy_plots = pytest.mark.parametrize("draw", XY_PLOTS.values(), ids=XY_PLOTS)


@pytest.fixture(autouse=True)
def close_figures():
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def galton():
    heights = dataset("galton")
    return heights["parent"], heights["child"]


def make_approx(expected):
    return pytest.approx(np.array(expected), rel=1e-8, abs=1e-10)


def find_lines(ax, label):
    return [line for line in ax.lines if line.get_label().startswith(label)]


def get_points(ax):
    return next(line for line in ax.lines if line.get_marker() == "o").get_xydata()


def get_texts(ax):
    return [text.get_text() for text in ax.texts]


@parametrize_xy_plots
def test_plot_uses_existing_axes_and_literal_labels(draw):
    figure, ax = pyplot.subplots()
    name = r"$\nonsense{$"
    assert draw(X.rename(name), Y.rename(name + "y"), ax=ax) is ax
    assert name in ax.get_xlabel()
    assert name + "y" in ax.get_ylabel()
    assert pyplot.get_fignums() == [figure.number]
    figure.draw_without_rendering()  # mathtext would raise here


@parametrize_xy_plots
@pytest.mark.filterwarnings("error")
def test_plot_accepts_lists_with_large_offset(draw):
    assert draw(list(X + 1e9), list(-Y)).get_xlabel().startswith("x")


@parametrize_xy_plots
def test_missing_value_raises_before_figure_is_created(draw):
    with pytest.raises(ParityError, match="y has a missing value"):
        draw(X, [1, 2, None, 4])
    assert not pyplot.get_fignums()


def test_histograms_count_every_row(galton):
    left, right = plots.histograms(*galton)
    assert (left.get_xlabel(), right.get_xlabel()) == ("parent", "child")
    assert [bar.get_height() for bar in right.patches] == [5, 7, 32, 59, 48, 117, 138, 120, 167, 99, 64, 41, 31]


@pytest.mark.parametrize("values", [[5], [0, 0], [1e20] * 2, [0, 1, 1], [0.1, 0.1 + 2e-17], [1, 2, 3, 1e12]])
def test_histogram_bins_constant_and_extreme_values(values):
    assert sum(bar.get_height() for bar in plots.histogram(values).patches) == len(values)


def test_guess_and_through_origin_show_mse(galton):
    ax = plots.guess(galton[1], 62)
    assert (ax.get_title(), find_lines(ax, "mu")[0].get_xdata()[0]) == ("mu = 62, MSE = 43.40", 62)
    assert plots.guess(galton[1]).get_title() == "mu = 68.09, MSE = 6.333"
    assert plots.through_origin(*galton, 0.8).get_title() == "beta = 0.8, MSE = 5.076"
    assert find_lines(plots.through_origin(X, Y), "beta")[0].get_xydata() == make_approx(
        [[-2.5, -35 / 12], [3.5, 49 / 12]]
    )


def test_jitter_is_bounded_and_deterministic(galton):
    first, second = (get_points(plots.jittered(*galton)) for _ in range(2))
    assert np.array_equal(first, second)
    assert 0.3 < np.abs(first - np.column_stack(galton)).max() <= 0.4


def test_bubble_area_is_proportional_to_frequency():
    (bubbles,) = plots.bubbles([2, 1, 1, 1], [6, 5, 5, 5]).collections
    assert bubbles.get_offsets().tolist() == [[1, 5], [2, 6]]
    assert bubbles.get_sizes()[0] == 3 * bubbles.get_sizes()[1]


def test_svg_size_is_bounded_for_many_rows(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 50_000))
    for draw in (plots.bubbles, plots.fitted_line):
        plots.save(draw(x, y), tmp_path / "many.svg")
        assert (tmp_path / "many.svg").stat().st_size < 1_000_000


def test_conditional_means_match_r(galton):
    means = find_lines(plots.conditional_means(*galton, [65, 71]), "conditional mean")
    assert [line.get_xydata()[0] for line in means] == make_approx([[64, 66.3685393258], [70, 69.7855855856]])


def test_fitted_line_draws_least_squares_and_rival_lines(galton):
    ax = plots.fitted_line(*galton, rival=(26, 0.646))
    (least_squares,) = find_lines(ax, "least squares: y = 23.94 + 0.6463 x, MSE = 5.000")
    (rival,) = find_lines(ax, "rival: y = 26 + 0.646 x, MSE = 9.156")
    assert least_squares.get_xydata() == make_approx([[64, 65.3041274280], [73, 71.1207426659]])
    assert rival.get_ydata() == make_approx([67.344, 73.158])


@pytest.mark.parametrize("offset", [0, 1e9])
def test_confidence_band_matches_r(galton, offset):
    ax = plots.confidence_band(galton[0] + offset, galton[1], level=0.9)
    outline = ax.collections[-1].get_paths()[0].vertices
    end_intervals = [np.unique(outline[outline[:, 0] == x + offset, 1]) for x in (64, 73)]
    assert end_intervals == make_approx([[64.9882427682, 65.6200120878], [70.7807110893, 71.4607742426]])


def test_residuals_match_exact_values():
    assert get_points(plots.residuals(X, Y))[:, 1] == make_approx([5 / 3, -3 / 2, -5 / 6, 2 / 3])


def test_regression_to_the_mean_slopes_match_r(galton):
    ax = plots.regression_to_the_mean(*galton)
    slopes = [find_lines(ax, label)[0].get_slope() for label in ("perfect", "y on x", "x on y")]
    assert slopes == make_approx([1, 0.458762368293, 1 / 0.458762368293])
    plots.regression_to_the_mean([-1, 0, 1], [1, 0, 1]).figure.draw_without_rendering()  # one line is vertical


def test_predictions_have_guides_to_both_axes():
    ax = plots.predictions(X, Y, [5, 11])
    assert find_lines(ax, "predictions")[0].get_xydata() == make_approx([[5, 6], [11, 13]])
    assert ax.lines[-1].get_xydata() == make_approx([[11, ax.get_ylim()[0]], [11, 13], [ax.get_xlim()[0], 13]])


def test_number_formatting_keeps_significant_digits():
    assert [format_number(value) for value in (1200, -0.0, 0.64629, 1.23456e-9)] == ["1200", "0", "0.6463", "1.235e-09"]
    assert format_number(1e9 + 0.25, spread=1) == "1000000000.25"
    assert format_coefficients(1e9 / 3, -1 / 3, np.array([1e9]), np.array([0, 1])) == "333333333.33 − 0.33333333333"


def test_lowess_matches_r(galton):
    assert compute_lowess(*(column.to_numpy() for column in galton))[1][[0, 5, 10]] == make_approx(
        [65.4974746080, 68.1704943839, 72.0583952431]
    )
    row_number = np.arange(1, 501)
    x = row_number * 37 % 501 / 50
    y = np.sin(x) + (row_number * 91 % 17 - 8) / 10 + 10 * (row_number % 50 == 0)
    expected = [0.9993529944002, 0.0542672138973, 0.2964180848926, 0.5802272436764]
    assert np.interp([0.02, 3, 7.5, 10], *compute_lowess(x, y)) == pytest.approx(expected, abs=1e-7)
    assert compute_lowess(np.array([1.0, 1, 1, 1, 1, 2]), np.array([1.0, 2, 3, 4, 9, 7]))[1] == make_approx(
        [2.5124883432, 7]
    )


@pytest.mark.parametrize("na_action", ["omit", "exclude"])
def test_diagnostics_match_r(na_action):
    data = pd.concat([WEIGHTED_DATA[:1].assign(y=np.nan), WEIGHTED_DATA])  # a missing row, under a repeated label
    fit = parity.lm("y ~ x + g", data, weights="w", na_action=na_action)
    with pytest.warns(ParityWarning, match="leverage one.*: 12$"):
        axes = residual, qq, scale, leverage = plots.diagnostics(fit)
    assert [len(get_points(ax)) for ax in axes] == [11, 10, 10, 10]
    assert all(get_texts(ax)[:3] == ["10", "9", "5"] for ax in axes)
    assert get_points(residual)[1] == make_approx([4.93488527512, -1.03488527512])
    assert get_points(qq)[0] == make_approx([-1.546635271399, -2.3379812958141])
    assert get_points(scale)[1] == make_approx([4.93488527512, 0.834456137246])
    assert get_points(leverage)[1] == make_approx([0.1626197371352, -0.6963170449872])
    smooths = [find_lines(ax, "lowess")[0].get_ydata()[0] for ax in (residual, scale, leverage)]
    assert smooths == make_approx([-1.126050269758, 0.731828343586, -0.035805245037])
    (quartiles,) = find_lines(qq, "quartile")
    (x1, y1), (x3, y3) = quartiles.get_xy1(), quartiles.get_xy2()
    assert [(y1 + y3) / 2, (y3 - y1) / (x3 - x1)] == make_approx([-0.209516618739, 0.483216282646])
    # R gives row 10 a Cook's distance of 2.22, which is proportional to the square of the residual.
    contour = np.interp(0.5492982847, *find_lines(leverage, "Cook's distance 1")[0].get_data())
    assert (2.3379812958 / contour) ** 2 == pytest.approx(2.2206486087, rel=1e-4)


def test_constant_leverage_plots_against_fitted_values():
    data = pd.DataFrame({"g": list("aaabbbccc"), "y": [5, 6, 8, 1, 2, 2.5, 3, 4.1, 3.3]}, index=range(1, 10))
    ax = plots.residuals_vs_leverage(parity.lm("y ~ g", data))
    assert ax.get_title().startswith("Constant Leverage")
    assert get_points(ax)[0] == make_approx([19 / 3, -1.571348402637])
    assert get_texts(ax) == ["3", "1", "4"]


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0", "x ~ I(2 * x)", "y ~ factor(x)", "I(0 * y) ~ x"])
def test_degenerate_fits_can_be_drawn(formula):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ParityWarning)
        warnings.simplefilter("error", RuntimeWarning)
        axes = plots.diagnostics(parity.lm(formula, pd.DataFrame({"x": X, "y": Y})))
        axes[0].figure.draw_without_rendering()


def test_formula_and_row_labels_are_not_parsed_as_mathtext():
    data = pd.DataFrame({"x": X, "y": Y}).set_axis([rf"$\row{index}$" for index in range(4)])
    figure = plots.diagnostics(parity.lm("d$y ~ d$x", {"d": data}))[0].figure
    assert figure.get_suptitle() == "d$y ~ d$x"
    figure.draw_without_rendering()


def test_invalid_arguments_raise_specific_errors():
    data = pd.DataFrame({"x": X, "y": Y})
    for call, message in [
        (lambda: plots.diagnostics(parity.lm("y ~ x", data), pyplot.subplots(1, 2)[1]), "needs 4 matplotlib Axes"),
        (lambda: plots.diagnostics(parity.lm("cbind(y, x) ~ 1", data)), "single response"),
        (lambda: plots.normal_qq(data), "need a fit from parity.lm"),
        (lambda: plots.fitted_line(X, Y, rival=(1, 2, 3)), r"rival must be \(intercept, slope\)"),
        (lambda: plots.confidence_band(X[:2], Y[:2]), "too few rows"),
    ]:
        with pytest.raises(ParityError, match=message):
            call()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ParityError, match=r"lm-parity\[plot\]"):
        plots.scatter(X, Y)


@pytest.mark.parametrize(("name", "signature"), [("a.png", b"\x89PNG"), ("b/a.PDF", b"%PDF"), ("a.svg", b"<?xml")])
def test_save_selects_format_by_suffix(tmp_path, name, signature):
    plots.save(plots.scatter(X, Y).figure, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(signature)


def test_failed_save_preserves_existing_file(tmp_path):
    axes, existing_path = plots.histograms(X, Y), tmp_path / "old.png"
    existing_path.write_text("old")
    with pytest.raises(ParityError, match=r"end its name in one of \.png"):
        plots.save(axes, tmp_path / "picture.txt")
    with pytest.raises(ParityError, match="cannot write"):
        plots.save(axes, existing_path / "inside.png")
    axes[0].set_title(r"$\nonsense$")
    with pytest.raises(ValueError, match="nonsense"):
        plots.save(axes, existing_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
