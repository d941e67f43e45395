"""The closed forms and plots pair rows unambiguously, and apply one set of type rules to every kind of column."""

import datetime
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import parity
from parity import plots
from parity.plots.explore import explore_page

X, Y = [1, 2, 3], [1.0, 6.0, 5.0]
PAIRED_FUNCTIONS = [
    parity.correlation,
    parity.slope_through_origin,
    parity.fit_line,
    parity.regression_to_the_mean,
    parity.Moments.of,
    partial(parity.mse_of_slope, slope=1),
    partial(parity.mse_of_line, intercept=0, slope=1),
    partial(parity.conditional_mean, at=1),
    plots.scatter,
    plots.jittered,
    plots.bubbles,
    plots.through_origin,
    plots.fitted_line,
    plots.confidence_band,
    plots.residuals,
    plots.regression_to_the_mean,
    partial(plots.conditional_means, at=1),
    partial(plots.predictions, new=1),
    explore_page,
]
COLUMN_TYPES = [pl.Series, pa.array, lambda values: pa.chunked_array([values])]
DATES = pd.date_range("2024-01-01", periods=3)


def make_multi_index(*labels):
    return pd.MultiIndex.from_arrays([[1, 1, 2], labels])


@pytest.mark.parametrize("function", PAIRED_FUNCTIONS)
def test_different_indexes_are_refused(function):
    with pytest.raises(parity.ParityError, match=r"x and y .*index.*position 1.*\.to_numpy\(\).*\.reindex"):
        function(pd.Series(X), pd.Series(Y, index=[0, 2, 1]))


@pytest.mark.parametrize(
    ("x_index", "y_index", "position"),
    [
        ([0, 0, 1], [0, 1, 0], 1),
        ([np.nan, 1, 2], [np.nan, 1, np.nan], 2),
        ([0, 1, 2], ["0", "1", "2"], 0),
        (DATES, DATES.tz_localize("UTC"), 0),
        (make_multi_index(None, "a", "b"), make_multi_index(None, "a", "c"), 2),
        (make_multi_index("a", "b", "c"), [0, 1, 2], 0),
    ],
)
def test_error_names_first_differing_position(x_index, y_index, position):
    with pytest.raises(parity.ParityError, match=f"at position {position},"):
        parity.fit_line(pd.Series(X, index=x_index), pd.Series(Y, index=y_index))


@pytest.mark.parametrize(
    ("x_index", "y_index"),
    [
        (range(3), [0.0, 1.0, 2.0]),
        ([1, 1, np.nan], pd.Index([1, 1, None], dtype="Int64")),
        (pd.CategoricalIndex(list("abc")), list("abc")),
        (DATES.as_unit("s"), DATES.as_unit("ns")),
        (make_multi_index(None, "a", "b"), make_multi_index(None, "a", "b")),
    ],
)
def test_equal_labels_are_accepted(x_index, y_index):
    assert parity.fit_line(pd.Series(X, index=x_index), pd.Series(Y, index=y_index)).slope == 2


def test_unequal_lengths_are_reported_as_lengths():
    with pytest.raises(parity.ParityError, match="unequal lengths"):
        parity.fit_line(pd.Series(X), pd.Series(Y)[1:])


@pytest.mark.parametrize("make_column", [*COLUMN_TYPES, partial(pl.Series, dtype=pl.Int128)])
def test_numeric_columns_are_accepted(make_column):
    assert parity.fit_line(make_column(X), pd.Series(Y, index=[2, 1, 0])).slope == 2


@pytest.mark.parametrize("function", [parity.fit_line, plots.scatter])
@pytest.mark.parametrize("make_column", COLUMN_TYPES)
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, None, 3], "missing value"),
        ([True, None, False], "missing value"),
        (["1", "2", "3"], "text"),
        (DATES.date.tolist(), "dates"),
        ([datetime.time(hour) for hour in X], "dates"),
        ([datetime.timedelta(days) for days in X], "durations"),
    ],
)
def test_non_numeric_columns_are_refused(function, make_column, values, message):
    with pytest.raises(parity.ParityError, match=f"^x .*{message}"):
        function(make_column(values), Y)


@pytest.mark.parametrize(
    "column",
    [
        pa.array(X).dictionary_encode(),
        pa.chunked_array([X]).dictionary_encode(),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(X).dictionary_encode())),
        pl.Series(list("123"), dtype=pl.Categorical),
        pl.Series(list("123"), dtype=pl.Enum(list("123"))),
    ],
)
def test_categorical_columns_are_refused(column):
    with pytest.raises(parity.ParityError, match="x is categorical"):
        parity.fit_line(column, Y)
