"""The closed forms against R 4.5.3, the published figures, and exact arithmetic."""

import dataclasses
import functools
import math
import operator
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from parity import ParityError, catalog
from parity.regression.simple import closed_forms, squared_errors
from parity.regression.simple.moments import Moments

X, Y = [1, 2, 4, 7], [3, 1, 4, 9]  # means 7/2 and 17/4; Sxx 21, Sxy 49/2, Syy 139/4


def approx_relative(expected, rel=1e-15):
    """Compare with a relative tolerance only."""
    return pytest.approx(expected, rel=rel, abs=0)


def compute_exact_moments(x, y):
    """Return the means, Sxx, Sxy and Syy as fractions."""
    x, y = [Fraction(value) for value in x], [Fraction(value) for value in y]
    row_count, mean_x, mean_y = len(x), sum(x) / len(x), sum(y) / len(y)

    def sum_centred_products(left, right):
        return sum(map(operator.mul, left, right, strict=True)) - sum(left) * sum(right) / row_count

    return mean_x, mean_y, sum_centred_products(x, x), sum_centred_products(x, y), sum_centred_products(y, y)


def make_offset_data(row_count):
    """Return x near 1e9 with unit variance, and a y that depends on it."""
    generator = np.random.default_rng(row_count)
    x = generator.normal(size=row_count)
    return x + 1e9, 3 * x + generator.normal(size=row_count)


@pytest.fixture(scope="module")
def galton():
    heights = catalog.dataset("galton")
    return heights["parent"], heights["child"]


def test_galton_matches_r(galton):
    x, y = galton
    line = closed_forms.fit_line(x, y)
    actual_and_expected = [
        (closed_forms.mean(y), 68.088469827586209),
        (closed_forms.sd(y), 2.517941366276772),
        (closed_forms.correlation(x, y), 0.45876236829282185),
        (closed_forms.slope_through_origin(x, y), 0.99654386348543511),
        (closed_forms.slope_through_origin(closed_forms.centre(x), closed_forms.centre(y)), 0.6462905819936392),
        (squared_errors.mse_of_guess(y, 62), 43.402661637931068),
        (squared_errors.mse_of_slope(closed_forms.centre(x), closed_forms.centre(y), 0.8), 5.075688993292955),
        (squared_errors.mse_of_line(x, y, 26, 0.646), 9.1562683512931002),
        (closed_forms.conditional_mean(x, y, 65), 66.368539325842704),
        (closed_forms.conditional_mean(x, y, 71), 69.785585585585594),
        (line.intercept, 23.94153018041296477),
        (line.slope, 0.64629058199363887),
        (line.fitted[1], 68.212435046977234),
        (line.residuals[1], -6.5124350469772274),
        (line.predict(75), 72.413323829935877),
    ]
    actual, expected = zip(*actual_and_expected, strict=True)
    assert actual == approx_relative(expected, 1e-13)


def test_galton_rounds_to_the_published_figures(galton):
    x, y = galton
    reversed_line = closed_forms.fit_line(x, y).reversed()
    assert (round(reversed_line.intercept, 5), round(reversed_line.slope, 7)) == (46.13535, 0.3256475)
    assert round(closed_forms.fit_line(closed_forms.normalise(x), closed_forms.normalise(y)).slope, 7) == 0.4587624
    slopes = closed_forms.regression_to_the_mean(x, y)
    assert round(slopes.y_on_x, 7) == round(1 / slopes.x_on_y, 7) == 0.4587624


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        np.array,
        lambda values: np.array(values, dtype=np.uint8),
        lambda values: np.array(values, dtype=np.float32),
        lambda values: pd.Series(values, index=list("dcba")),
        lambda values: pd.Series(values, dtype="Int64"),
        lambda values: [Decimal(value) for value in values],
        lambda values: [Fraction(value) for value in values],
    ],
)
def test_numeric_sequence_types_are_accepted(convert):
    assert Moments.of(convert(X), convert(Y)) == Moments(4, 3.5, 4.25, 21, 24.5, 34.75)


def test_centring_changes_intercept_but_not_predictions():
    line = closed_forms.fit_line(X, Y).centred()
    assert (line.intercept, line.slope, line.origin) == (4.25, 7 / 6, 3.5)
    assert line.predict([0, 5]) == approx_relative([1 / 6, 6], 1e-14)
    assert line.residuals == approx_relative([5 / 3, -3 / 2, -5 / 6, 2 / 3])


def test_reversed_line_has_residuals_of_x_on_y():
    assert closed_forms.fit_line(Y, X).reversed().residuals == approx_relative([5 / 3, -3 / 2, -5 / 6, 2 / 3])


def test_line_from_summary_statistics():
    line = Moments(4, 3.5, 4.25, 21, 24.5, 34.75).line()
    assert (line.slope, line.reversed().slope, line.predict(5)) == approx_relative((7 / 6, 98 / 139, 6))
    assert line.predict([]).shape == (0,)


def test_conditional_mean_excludes_window_boundary():
    assert (closed_forms.conditional_mean(X, Y, 2, within=2), closed_forms.conditional_mean(X, Y, 2)) == (2, 1)


def test_perfect_and_zero_correlation_are_exact():
    x = np.arange(7) / 10
    assert (
        closed_forms.correlation(x, x),
        closed_forms.correlation(x, -x),
        squared_errors.mse_of_line(X, [4, 7, 13, 22], 1, 3),
    ) == (1, -1, 0)
    assert closed_forms.regression_to_the_mean([-1, 0, 1], [1, 0, 1]) == closed_forms.RegressionToTheMean(0, math.inf)


def test_mean_of_short_input_is_accurate_under_cancellation():
    assert closed_forms.mean([1e16, 1, -1e16]) == approx_relative(1 / 3)


@pytest.mark.parametrize("row_count", [5, 1000, 40_000])
def test_predictor_near_1e9_matches_exact_arithmetic(row_count):
    x, y = make_offset_data(row_count)
    mean_x, mean_y, sxx, sxy, syy = compute_exact_moments(x, y)
    slope, line = sxy / sxx, closed_forms.fit_line(x, y)
    expected_fitted = mean_y + slope * (Fraction(x[0]) - mean_x)
    assert closed_forms.mean(x) == float(mean_x)
    assert closed_forms.centre(x)[0] == approx_relative(float(Fraction(x[0]) - mean_x))
    assert closed_forms.sd(x) == approx_relative(math.sqrt(sxx / (row_count - 1)))
    assert closed_forms.correlation(x, y) == approx_relative(math.sqrt(sxy**2 / (sxx * syy)))
    assert (line.slope, line.intercept) == approx_relative((float(slope), float(mean_y - slope * mean_x)))
    assert line.predict(x[0]) == pytest.approx(float(expected_fitted), abs=4e-15)
    assert line.residuals[0] == pytest.approx(float(Fraction(y[0]) - expected_fitted), abs=4e-15)
    mse = (syy - 2 * 3 * sxy + 9 * sxx) / row_count + (mean_y + 3 * 10**9 - 3 * mean_x) ** 2
    assert squared_errors.mse_of_line(x, y, -3e9, 3) == approx_relative(float(mse), 4e-15)


@pytest.mark.parametrize("chunk_count", [2, 7, 100])
def test_merged_moments_match_exact_arithmetic(chunk_count):
    x, y = make_offset_data(100)
    mean_x, mean_y, sxx, sxy, syy = compute_exact_moments(x, y)
    merged = functools.reduce(
        Moments.merge, map(Moments.of, np.array_split(x, chunk_count), np.array_split(y, chunk_count), strict=True)
    )
    assert (merged.n, merged.mean_x) == (100, float(mean_x))
    assert (merged.sxx, merged.sxy, merged.syy) == approx_relative((float(sxx), float(sxy), float(syy)), 2e-15)
    assert merged.line().predict(1e9 + 2) == approx_relative(float(mean_y + sxy / sxx * (10**9 + 2 - mean_x)), 2e-15)


def test_moments_are_accurate_when_sampled_median_is_an_outlier():
    x, y = make_offset_data(40_000)
    x[::40] += 1000  # exactly the rows that estimate_median samples
    _, _, sxx, sxy, _ = compute_exact_moments(x, y)
    moments = Moments.of(x, y)
    assert (moments.sxx, moments.sxy) == approx_relative((float(sxx), float(sxy)), 2e-15)


@pytest.mark.parametrize("invalid_value", [math.nan, math.inf])
@pytest.mark.filterwarnings("error")
def test_non_finite_row_is_reported_in_long_input(invalid_value):
    x, y = make_offset_data(100_000)
    x[70_001] = invalid_value
    with pytest.raises(ParityError, match=r"x has .* at position 70001"):
        closed_forms.fit_line(x, y)


def test_predictor_that_varies_by_one_ulp_is_fitted():
    x, y = np.full(5000, 0.1), np.zeros(5000)
    x[17], y[17] = math.nextafter(0.1, 1), 1
    assert closed_forms.fit_line(x, y).slope == approx_relative(1 / math.ulp(0.1))


@pytest.mark.parametrize(("x_exponent", "y_exponent"), [(460, 460), (-460, -460), (460, -460), (-460, 460)])
def test_scales_up_to_1e138_are_exact(x_exponent, y_exponent):
    x, y = np.ldexp(X, x_exponent), np.ldexp(Y, y_exponent)
    assert closed_forms.fit_line(x, y).slope == math.ldexp(7 / 6, y_exponent - x_exponent)
    assert closed_forms.correlation(x, y) == approx_relative(math.sqrt(Fraction(49, 2) ** 2 / (21 * Fraction(139, 4))))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-320, 1e-170, 1e-160, 1e170, 1e307])
@pytest.mark.parametrize("repeat_count", [1, 500])
@pytest.mark.parametrize(
    "call",
    [
        closed_forms.fit_line,
        closed_forms.slope_through_origin,
        lambda extreme_values, y: closed_forms.slope_through_origin(y, extreme_values),
        lambda extreme_values, y: closed_forms.correlation(y, extreme_values),
        lambda extreme_values, y: closed_forms.normalise(extreme_values),
        lambda extreme_values, y: squared_errors.mse_of_guess(extreme_values, 0),
        lambda extreme_values, y: squared_errors.mse_of_slope(y, extreme_values, 0),
        lambda extreme_values, y: Moments.of(extreme_values[:1], y[:1]).merge(Moments.of(extreme_values[1:2], y[1:2])),
    ],
)
def test_overflow_and_underflow_of_squares_raise(call, scale, repeat_count):
    with pytest.raises(ParityError, match="change the units"):
        call(np.tile(X, repeat_count) * scale, np.tile(Y, repeat_count))


@pytest.mark.parametrize("row_count", [3, 7, 5000])
@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 + 0.1, 1e-170, 1e170])
def test_constant_is_valid_as_response_but_not_as_predictor(value, row_count):
    constant, varying = [value] * row_count, np.arange(row_count)
    line = closed_forms.fit_line(varying, constant)
    assert (line.intercept, line.slope, closed_forms.sd(constant)) == (value, 0, 0)
    assert not line.residuals.any()
    for invalid_call in (line.reversed, lambda: closed_forms.correlation(varying, constant)):
        with pytest.raises(ParityError, match="y is constant"):
            invalid_call()
    for invalid_call in (lambda: closed_forms.fit_line(constant, varying), lambda: closed_forms.normalise(constant)):
        with pytest.raises(ParityError, match="x is constant"):
            invalid_call()


@pytest.mark.parametrize(
    "call",
    [
        closed_forms.fit_line,
        closed_forms.correlation,
        closed_forms.slope_through_origin,
        Moments.of,
        lambda x, y: squared_errors.mse_of_line(x, y, 0, 1),
    ],
)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2, 3], "x has 4 rows and y has 3"),
        ([], "too few rows: y has 0"),
        ([1, 2, math.nan, 4], r"y has a missing value \(NaN\) at position 2:"),
        ([1, None, 3, 4], "missing value .* position 1"),
        (pd.Series([1, None, 3, 4], dtype="Int64", index=list("abcd")), r"missing .* position 1 \(row label b\)"),
        (np.ma.array(Y, mask=[0, 0, 0, 1]), "missing value .* position 3"),
        ([1, -math.inf, 3, 4], "y has an infinite value at position 1"),
        ([1, 10**400, 3, 4], "y has an infinite value at position 1"),
        ([1, 2, "3", 4], "y has text at position 2, '3'"),
        (pd.Series(["1", "2", "3", "4"]), "y has text at position 0, '1'"),
        ([1, 2j, 3, 4], "not a real number at position 1"),
        (pd.Series(Y, dtype="category"), "y is categorical"),
        (pd.date_range("2020-01-01", periods=4), "y holds dates"),
        (np.ones((4, 1)), r"y must have one dimension, but its shape is \(4, 1\)"),
        ([[1], [2, 3], 4, 5], "y must have one dimension"),
        ("1234", "y must be a list, an array or a Series, not str"),
    ],
)
def test_invalid_input_error_names_cause_and_position(call, y, message):
    with pytest.raises(ParityError, match=message):
        call(X, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: closed_forms.slope_through_origin([0, 0], [1, 2]), "x is all zero"),
        (lambda: closed_forms.fit_line([1], [1]), "too few rows"),
        (lambda: closed_forms.correlation([1], [1]), "too few rows"),
        (lambda: closed_forms.sd([1]), "too few rows"),
        (lambda: squared_errors.mse_of_guess(Y, "3"), "mu must be a finite number"),
        (lambda: squared_errors.mse_of_line(X, Y, math.nan, 1), "intercept must be a finite number"),
        (lambda: squared_errors.mse_of_line(X, Y, 0, 1e308), "change the units"),
        (lambda: closed_forms.conditional_mean(X, Y, 20), "the nearest is 7"),
        (lambda: closed_forms.conditional_mean(X, Y, 2, within=0), "within must be positive"),
        (lambda: closed_forms.fit_line(X, Y).predict([1, math.nan]), "new has a missing value"),
        (lambda: closed_forms.fit_line(X, Y).predict(1.7e308), "too large"),
        (lambda: Moments(2.5, 0, 0, 1, 0, 1), "n must be a count"),
        (lambda: Moments(3, 0, 0, -1, 0, 1), "cannot be negative"),
        (lambda: Moments(3, 0, 0, 1, 5, 2), "no data have these statistics"),
        (lambda: Moments(3, math.inf, 0, 1, 0, 1), "mean_x must be a finite number"),
        (lambda: Moments.of(X, Y).merge((X, Y)), "only Moments can be merged"),
    ],
)
def test_invalid_argument_error_names_cause(call, message):
    with pytest.raises(ParityError, match=message):
        call()


def test_fitted_line_is_immutable_and_copies_its_input():
    x, y = np.array(X, dtype=float), np.array(Y, dtype=float)
    line = closed_forms.fit_line(x, y)
    x[:] = y[:] = 0
    assert line.fitted == approx_relative([4 / 3, 5 / 2, 29 / 6, 25 / 3])
    assert line.residuals == approx_relative([5 / 3, -3 / 2, -5 / 6, 2 / 3])
    with pytest.raises(ValueError, match="read-only"):
        line.residuals[0] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        line.moments = None
