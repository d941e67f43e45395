"""Inference at the boundary of a defined result, against live R."""

import numpy as np
import pandas as pd
import pytest

import parity

pytestmark = pytest.mark.live_r


@pytest.fixture
def data():
    generator = np.random.default_rng(0)
    return pd.DataFrame(generator.normal(size=(20, 4)), columns=["x", "y", "w", "noise"]).assign(
        z=generator.uniform(0, 1e-4, 20)
    )


def get_verdicts(formula, data, **options):
    findings = parity.check("parity", [parity.Case("degenerate", formula, data, **options)], "r")
    assert not [finding for finding in findings if finding.fails]
    return {finding.quantity: finding.verdict for finding in findings}


@pytest.mark.parametrize("formula", ["y ~ x + z + log10(z + 2)", "y ~ x * z + log10(z + 2)"])
def test_nearly_aliased_term_has_the_degrees_of_freedom_of_r(data, formula):
    assert get_verdicts(formula, data, ss_type=2)["anova_df"] == "agrees"


def test_aliased_model_is_tested_at_the_default_tol(data):
    verdicts = get_verdicts("y ~ x + I(x + noise / 1e5) + z * w", data, ss_type=2, tol=1e-3)
    assert verdicts["anova_df"] == verdicts["anova_f_value"] == "agrees"


@pytest.mark.parametrize("shift", [0, 1000])
@pytest.mark.parametrize("noise_scale", [0, 1e-15, 5e-15, 1e-14, 2e-14, 1e-13, 1e-9])
def test_nearly_perfect_fit_has_no_difference(data, shift, noise_scale):
    data = data.assign(y=data.x + noise_scale * data.noise, x=data.x + shift)
    verdicts = get_verdicts("y ~ x + w", data, ss_type=2, hypothesis="w = 0")
    if noise_scale == 1e-9:
        assert verdicts["anova_terms"] == verdicts["hypothesis_df"] == "agrees"


def test_singular_term_leaves_the_rest_of_a_wald_table(data):
    # `only` selects one row, whose residual is zero, so the variance of its coefficient is zero.
    data = data.assign(only=np.eye(20)[0], x=data.x * (data.index > 0))
    with pytest.warns(parity.ParityWarning, match="'only' cannot be tested"):
        table = parity.lm("y ~ 0 + only + x", data).anova(ss_type=2, covariance="HC0")
    assert table["f_value"].notna().tolist() == [False, True, False]
    assert get_verdicts("y ~ 0 + only + x", data, ss_type=2, covariance="HC0")["anova_f_value"] in ("agrees", "closer")


def test_perfect_fit_is_refused_in_any_units(data):
    assert get_verdicts("I(1e15 * (x + w / 3)) ~ x + w", data, ss_type=2)["anova_terms"] == "agrees"


def test_table_has_no_reference_where_car_fails_on_the_units_of_columns(data):
    assert get_verdicts("y ~ cbind(x, w / 1e12)", data, ss_type=3)["anova_terms"] == "unsupported"


def test_unused_hypothesis_does_not_keep_the_oracle_from_overruling_r(data):
    options = {"offset": "w", "new": data.head(2), "hypothesis": "x = 0"}
    assert get_verdicts("cbind(y, noise) ~ x + offset(z)", data, **options)["predict"] == "closer"


def test_prewhitening_is_undefined_for_a_leverage_of_one_in_a_nearly_perfect_fit(data):
    data = data.assign(x=1e10 + 1e4 * data.x, only=np.eye(20)[3])
    fit = parity.lm("I(x / 2 + noise / 1e6) ~ x + only", data)
    with pytest.warns(parity.ParityWarning, match="leverage of 1"):
        assert fit.vcov(parity.NeweyWestCovariance(lag=2)).isna().all(axis=None)


def test_step_has_no_reference_for_a_perfect_fit(data):
    assert get_verdicts("x ~ I(2 * x) + w + I(2 * w)", data, diagnostics=("step",))["step_terms"] == "unsupported"


def test_step_may_restore_a_row_of_zero_weight(data):
    data = data.assign(w=data.w.where(data.index > 0), weight=1.0 * (data.index > 0))
    verdicts = get_verdicts("I(5 * x + y) ~ x + w", data, weights="weight", diagnostics=("step",))
    assert verdicts["step_aic"] == "agrees"


def test_step_has_no_reference_where_r_loses_the_offset(data):
    formula = "I(y + 9 * x) ~ 0 + w + offset(9 * x)"
    assert parity.lm(formula, data).select_terms().rank == 0
    assert get_verdicts(formula, data, diagnostics=("step",))["step_terms"] == "unsupported"


def test_step_has_no_reference_where_r_cannot_delete_a_term(data):
    formula = "I(5 * x + y) ~ x + ifelse(w > 9, NA, w)"
    assert list(parity.lm(formula, data).select_terms().coef.index) == ["(Intercept)", "x"]
    assert get_verdicts(formula, data, diagnostics=("step",))["step_terms"] == "unsupported"


def test_terms_of_a_table_may_follow_the_exact_choice_of_aliased_columns():
    # R's running column norms lose their digits here, so it drops a column that the exact solution keeps.
    x = [-498, -127, 206, -125, -367, -324, 122, -414, 516, 271, 36, -169, -144, 0, 37, 189]
    z = [-154, -54, -31, -12, -228, 138, 240, -189, -494, 43, -60, 76, 170, -10, -86, -74]
    data = pd.DataFrame({"x": (1e8 + np.array(x)) / 100, "z": np.array(z) / 100, "y": np.arange(16.0) ** 2})
    data = data.assign(k=list(map(int, "2343424343134133")), o=list(map(int, "2212112222222211")))
    verdicts = get_verdicts("y ~ cbind(x, k):(x + o + factor(k) + z)^2", data)
    assert verdicts["anova_terms"] == verdicts["coef"].replace("inconclusive", "agrees")


def test_restrictions_that_are_parallel_within_rounding_have_no_digits_to_compare():
    data = pd.DataFrame({"x": [1e10, 1e10 - 18e3, 1e10 + 8e3], "y": [5e9 + 1, 5e9 - 9001, 5e9 + 4001]})
    verdicts = get_verdicts("y ~ x", data, hypothesis=("(Intercept) = 0", "(Intercept) = x"), covariance="HC0")
    assert verdicts["hypothesis_statistic"] == "inconclusive"
