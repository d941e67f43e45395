"""The content of the explore page. tests/browser tests its interaction."""

import json
import re
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from parity import ParityError
from parity.catalog import dataset
from parity.plots.explore import explore_page, galton_page

X, Y = pd.Series([1, 2, 4, 7], name="dose"), pd.Series([3, 1, 4, 9], name="effect")


def parse_sliders(page):
    return [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', page)]


def get_slider_values(slider):
    return [float(state["value"]) for state in slider["states"]]


def test_galton_page_has_fixed_slider_ranges_and_minima_match_r():
    page = galton_page(dataset("galton"))
    mu, beta = parse_sliders(page)
    assert get_slider_values(mu) == [index / 2 for index in range(124, 149)]
    assert get_slider_values(beta) == [index / 50 for index in range(30, 61)]
    assert (mu["optimalState"]["value"], mu["optimalState"]["mse"]) == ("68.088", "6.333")
    assert (beta["optimalState"]["value"], beta["optimalState"]["mse"]) == ("0.6463", "5.000")
    assert all(text in page for text in ("928 rows", "23.94", "rho = 0.4588", "1/rho = 2.18"))


def test_every_slider_state_shows_rounded_exact_mse():
    mu, beta = parse_sliders(explore_page(X, Y))
    for state in mu["states"]:
        mse = sum((y - Fraction(state["value"])) ** 2 for y in Y) / 4
        assert float(state["mse"]) == pytest.approx(float(mse), rel=6e-4)
    for state in beta["states"]:
        slope = Fraction(state["value"])
        mse = sum((y - Fraction(17, 4) - slope * (x - Fraction(7, 2))) ** 2 for x, y in zip(X, Y, strict=True)) / 4
        assert float(state["mse"]) == pytest.approx(float(mse), rel=6e-4)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, -Y),
        (X, 2 * X),
        (X[:2], Y[:2]),
        (X + 1e9, Y + 1e9),
        (X * 1e-60, Y * 1e60),
        (X, 1 + Y * 2.0**-52),
        (pd.Series([-1, 0, 1]), pd.Series([1, 0, 1])),
    ],
)
def test_default_ranges_contain_minimum(x, y):
    page = explore_page(x, y)
    assert not re.search(r"\b(nan|inf|infinity)\b", page, re.IGNORECASE)
    for slider in parse_sliders(page):
        assert get_slider_values(slider)[0] < slider["optimalValue"] < get_slider_values(slider)[-1]
        assert len(set(get_slider_values(slider))) == len(get_slider_values(slider))


def test_minimum_outside_range_is_still_marked():
    mu, _ = parse_sliders(explore_page(X, Y, mu_range=(10, 20)))
    assert (get_slider_values(mu)[0], get_slider_values(mu)[-1], mu["optimalState"]["value"]) == (10, 20, "4.25")
    assert 0 < mu["optimalState"]["point"]["cx"] < mu["states"][0]["point"]["cx"]


@pytest.mark.parametrize("beta_range", [(2, 1), (1,), (0, np.inf), (0, 1, 0), (0, 1, 2), (0, 1, 1e-9), ("0", "1")])
def test_invalid_range_error_names_parameter(beta_range):
    with pytest.raises(ParityError, match="beta_range"):
        explore_page(X, Y, beta_range=beta_range)


def test_invalid_column_error_names_columns():
    with pytest.raises(ParityError, match=r"'effect' \(y\) against 'dose' \(x\): y is constant"):
        explore_page(X, Y * 0)


def test_dropped_rows_are_counted():
    assert "1,200 more were dropped" in explore_page(X, Y, dropped=1200)
    assert "dropped" not in explore_page(X, Y)


def test_names_are_escaped():
    page = explore_page(X.rename('"><b>x'), Y.rename("{{ 7 * 7 }} & co"))
    assert "<b>" not in page
    assert "{{ 7 * 7 }} &amp; co" in page


def test_page_size_is_bounded_for_many_rows():
    x, y = np.random.default_rng(0).uniform(size=(2, 50_000))  # fills every cell of the grid
    assert len(explore_page(pd.Series(x), pd.Series(y))) < 300_000


def test_page_renders_without_matplotlib():
    script = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from parity.plots.explore import explore_page; explore_page([1, 2, 4], [3, 1, 4])"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
