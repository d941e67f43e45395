"""Hypothesis tests, type II and III tables and variance inflation. Expected values are from car, or are exact."""

import dataclasses
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import parity
from parity import ParityError, ParityWarning

pytestmark = pytest.mark.filterwarnings("error", "ignore:dropped as aliased")

INTERACTION = "mpg ~ wt + hp * c"


@pytest.fixture(scope="module")
def cars():
    data = parity.dataset("mtcars")
    return data.assign(c=data["cyl"].astype(int).astype(str), g=data["gear"].astype(str), wt2=2 * data["wt"])


def compute_exact_rss(columns, response):
    """Return the residual sum of squares by Gram-Schmidt orthogonalisation in rational arithmetic."""
    basis = []
    for column in (*columns, response):
        vector = np.array([Fraction(float(value)) for value in column])
        for direction in basis:
            vector = vector - direction * (direction @ vector) / (direction @ direction)
        basis.append(vector)
    return vector @ vector


def test_type_2_table_prints_as_in_car(cars):
    assert str(parity.lm("mpg ~ wt + wt2 + c * g", cars).anova(ss_type=2)).split("\n")[:10] == [
        "Anova Table (Type II tests)",
        "",
        "Response: mpg",
        "           Sum Sq Df F value  Pr(>F)  ",
        "wt                 0                  ",
        "wt2                0                  ",
        "c          61.573  2  4.7373 0.01893 *",
        "g           6.682  2  0.5141 0.60477  ",
        "c:g        26.905  3  1.3800 0.27392  ",
        "Residuals 149.472 23                  ",
    ]


def test_type_2_wald_tests_match_car(cars):
    fit = parity.lm(INTERACTION, cars)
    table = fit.anova(ss_type=2, covariance="HC3")
    assert table.columns.tolist() == fit.anova().columns.tolist()
    assert_allclose(table["f_value"], [10.8852, 6.2425, 5.4203, 1.0993, np.nan], atol=5e-5)
    assert table["sum_sq"].isna().all()


def test_type_3_warns_only_of_uncentred_contrasts_in_an_interaction(cars):
    with pytest.warns(ParityWarning, match="treatment contrasts") as caught:
        table = parity.lm(INTERACTION, cars).anova(ss_type=3)
    assert caught[0].filename == __file__
    assert_allclose(table["f_value"], [167.7897, 20.0862, 8.1383, 4.0374, 2.6990, np.nan], atol=5e-5)
    parity.lm(INTERACTION, cars, contrasts={"c": "contr.sum"}).anova(ss_type=3)
    parity.lm("mpg ~ c + wt * hp", cars).anova(ss_type=3)


def test_nested_wald_tests_match_lmtest(cars):
    first, *others = [parity.lm(formula, cars) for formula in ("mpg ~ wt", "mpg ~ wt + hp", INTERACTION)]
    assert_allclose(first.anova(*others, covariance="HC3")["p_value"], [np.nan, 0.002057, 0.027821], atol=5e-7)


def test_hypothesis_matches_car_in_text_and_matrix_form(cars):
    fit = parity.lm(INTERACTION, cars)
    result = fit.test_hypothesis("wt", covariance="HC3")
    assert (round(result.statistic, 3), result.df, round(result.p_value, 5)) == (10.885, (1, 25), 0.00291)
    assert str(fit.test_hypothesis([0, 1, 0, 0, 0, 0, 0], rhs=0, covariance="HC3")) == str(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.statistic = 0


def test_vif_matches_car(cars):
    table = parity.lm(INTERACTION, cars).compute_vif()
    assert_allclose(table["gvif"], [2.615727, 33.494655, 586.322664, 2113.539752], atol=5e-7)
    assert table["df"].to_dict() == {"wt": 1, "hp": 1, "c": 2, "hp:c": 2}
    with pytest.warns(ParityWarning, match="no intercept") as caught:
        table = parity.lm("mpg ~ wt + hp + qsec - 1", cars).compute_vif()
    assert caught[0].filename == __file__
    assert_allclose(table["gvif"], [25.21783, 10.80879, 10.64514], atol=5e-6)


@pytest.mark.parametrize("names", [["one", "wt", "hp"], ["wt", "one", "hp"]])
def test_fit_to_arrays_agrees_with_the_formula(cars, names):
    columns = cars.assign(one=1.0)
    fit, expected = parity.lm_fit(columns[names], cars["mpg"]), parity.lm("mpg ~ wt + hp", cars)
    assert_allclose(fit.compute_vif(), expected.compute_vif())
    for ss_type in (2, 3):
        assert_allclose(fit.anova(ss_type=ss_type), expected.anova(ss_type=ss_type))
    aliased_fit = parity.lm_fit(columns[[*names, "wt2"]], cars["mpg"])
    assert_allclose(aliased_fit.anova(ss_type=2), parity.lm("mpg ~ wt + hp + wt2", cars).anova(ss_type=2))


@pytest.mark.parametrize(("shift", "degree"), [(2.0**20, 1), (1000.0, 3)])
def test_ill_conditioned_design_keeps_its_digits(shift, degree):
    generator = np.random.default_rng(3)
    data = pd.DataFrame({f"x{power}": (shift + np.arange(40)) ** power for power in range(1, degree + 1)})
    data["z"] = generator.normal(size=40)
    response = 1e6 * data["z"] + generator.normal(size=40)
    fit = parity.lm("y ~ .", data.assign(y=response))
    columns = {"(Intercept)": np.ones(40), **data.to_dict("series")}
    rss = compute_exact_rss(columns.values(), response)

    def compute_exact_f(names):
        remaining_columns = [column for name, column in columns.items() if name not in names]
        return float((compute_exact_rss(remaining_columns, response) / rss - 1) * fit.df_residual / len(names))

    assert_allclose(fit.anova(ss_type=3)["f_value"][:-1], [compute_exact_f([name]) for name in columns], rtol=1e-10)
    for names in (list(columns)[:-1], list(columns)[1:]):
        assert_allclose(fit.test_hypothesis(names).statistic, compute_exact_f(names), rtol=1e-8)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_statistics_do_not_depend_on_units(cars, scale):
    fit = parity.lm(INTERACTION, cars.assign(mpg=cars["mpg"] * scale))
    assert_allclose(fit.anova(ss_type=2)["f_value"], [20.0862, 4.2126, 3.2397, 2.6990, np.nan], atol=5e-5)
    assert_allclose(fit.test_hypothesis("wt").statistic, 20.0862, atol=5e-5)


def test_aliased_model_tests_only_estimable_hypotheses(cars):
    fit = parity.lm("mpg ~ wt + wt2 + hp", cars, weights="carb")
    full_rank_fit = parity.lm("mpg ~ wt + hp", cars, weights="carb")
    for hypothesis, equivalent in [("hp", "hp"), ("wt + 2 wt2 = -3", "wt = -3")]:
        actual = fit.test_hypothesis(hypothesis, singular_ok=True)
        assert_allclose(actual.statistic, full_rank_fit.test_hypothesis(equivalent).statistic)
    for hypothesis in ("wt", "wt2", "wt = wt2"):
        with pytest.raises(ParityError, match=r"cannot be estimated.*'wt2'"):
            fit.test_hypothesis(hypothesis, singular_ok=True)
    with pytest.raises(ParityError, match="singular_ok"):
        fit.test_hypothesis("hp")


def test_undefined_covariance_gives_nan_with_a_warning(cars):
    fit = parity.lm("mpg ~ wt + factor(carb)", cars)
    with pytest.warns(ParityWarning, match="leverage"):
        assert np.isnan(fit.test_hypothesis("wt", covariance="HC3").p_value)
    with pytest.warns(ParityWarning, match="leverage"):
        assert fit.anova(ss_type=2, covariance="HC3")["p_value"].isna().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hypothesis": ["wt", "2 wt = 1"]}, "linearly dependent"),
        ({"hypothesis": [0, 0, 0]}, "only zero"),
        ({"hypothesis": [0, 1]}, "3 coefficients"),
        ({"hypothesis": [[0, 1, 0], [1]]}, "rectangular"),
        ({"hypothesis": [np.eye(3), np.eye(3, 2)]}, "rectangular"),
        ({"hypothesis": [0, np.nan, 1]}, "finite"),
        ({"hypothesis": None}, "finite"),
        ({"hypothesis": []}, "empty"),
        ({"hypothesis": pd.Series({"hp": 1, "wt": 0, "(Intercept)": 0})}, "labelled"),
        ({"hypothesis": [0, 1, 0], "rhs": [1, 2]}, "rhs has 2"),
        ({"hypothesis": "wt", "rhs": 1}, "only to a matrix"),
        ({"hypothesis": ["wt", "hp"], "covariance": parity.ClusterCovariance("am")}, "singular"),
    ],
)
def test_invalid_hypothesis_is_rejected(cars, arguments, message):
    with pytest.raises(ParityError, match=message):
        parity.lm("mpg ~ wt + hp", cars).test_hypothesis(**arguments)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mpg ~ wt", {"ss_type": 4}, "ss_type must be"),
        ("mpg ~ wt", {"covariance": "HC3"}, "sequential"),
        ("mpg ~ c * g", {"ss_type": 3}, "aliased"),
        ("mpg ~ c * g", {"ss_type": 2, "covariance": "HC1"}, "aliased"),
        ("wt2 ~ wt + hp", {"ss_type": 2}, "perfect fit"),
        ("mpg ~ factor(mpg * wt)", {"ss_type": 2}, "degrees of freedom"),
        ("mpg ~ 0", {"ss_type": 2}, "no terms"),
    ],
)
def test_undefined_table_is_rejected(cars, formula, options, message):
    with pytest.raises(ParityError, match=message):
        parity.lm(formula, cars).anova(**options)


@pytest.mark.parametrize(
    ("formula", "message"), [("mpg ~ hp + qsec", "not nested"), ("mpg ~ wt + hp + offset(am)", "offsets")]
)
def test_wald_test_of_models_that_are_not_nested_is_rejected(cars, formula, message):
    with pytest.raises(ParityError, match=message):
        parity.lm("mpg ~ wt", cars).anova(parity.lm(formula, cars), covariance="HC1")


@pytest.mark.parametrize(("formula", "message"), [("mpg ~ c", "at least 2"), ("mpg ~ wt + wt2", "aliased.*'wt2'")])
def test_undefined_vif_is_rejected(cars, formula, message):
    with pytest.raises(ParityError, match=message):
        parity.lm(formula, cars).compute_vif()
