"""Terms that depend on other rows or on another fit: prediction, stored state and tolerances."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import parity


def make_data(row_count=40):
    rng = np.random.default_rng(3)
    columns = {name: rng.normal(size=row_count) for name in ("y", "x", "z")}
    return pd.DataFrame(columns | {"k": np.arange(row_count) % 3 + 1})


@pytest.mark.parametrize(
    ("term", "refused_expression"),
    [
        ("cumsum(x)", "cumsum(x)"),
        ("I(z * rank(x))", "rank(x)"),
        ("I(z + c(NA, head(x, -1)))", "head(x, -1)"),
        ("I(z + c(0, diff(x)))", "diff(x)"),
        ("I(z + x[40:1])", "x[40:1]"),
        ("I(z + x[k])", "x[k]"),
        ("I(z * cbind(x, k)[40:1, 1])", "cbind(x, k)[40:1, 1]"),
        ("I(z * seq_along(x))", "seq_along(x)"),
        ("I(z * 1:length(x))", "1:length(x)"),
        ("z + offset(cumsum(x))", "cumsum(x)"),
    ],
)
def test_prediction_of_order_dependent_term_is_refused_by_name(term, refused_expression):
    data = make_data()
    fit = parity.lm(f"y ~ {term}", data)
    with pytest.raises(parity.FormulaError, match=re.escape(f"not supported for {refused_expression},")):
        fit.predict(data[::-1])


@pytest.mark.parametrize(
    "formula",
    ["rank(y) ~ x", "y ~ poly(x, 3)[, -1]", "y ~ polym(x, z, degree = 2)", "y ~ I(x * c(2, 3, 7)[k] - tail(z, 1))"],
)
def test_prediction_of_one_fitted_row_equals_its_fitted_value(formula):
    data = make_data()
    fit = parity.lm(formula, data)
    np.testing.assert_allclose(fit.predict(data[7:8]), fit.fitted[7:8], rtol=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        *("y ~ I(x - mean(x[x > 0]))", "y ~ I(x - x[x > 0][1])", "y ~ I(x - tail(cumsum(x), 1))", "y ~ seq_along(x)"),
        *("y[-1] ~ x[-1]", "diff(y) ~ diff(x)", "y ~ ns(x, knots = quantile(x[x > 0], 0.5))"),
    ],
)
def test_design_spec_size_is_independent_of_row_count(formula):
    small, large = (len(pickle.dumps(parity.lm(formula, make_data(count)).state.spec)) for count in (40, 4000))
    assert large < small + 100


def test_matrix_columns_of_long_data_are_selected_by_block():
    data = make_data(60_000)
    expected = parity.lm("y ~ x + z + k", data).coef
    actual = parity.lm("y ~ X[, 2] + X[, 3:4]", {"y": data["y"], "X": data}).coef
    np.testing.assert_allclose(actual, expected, rtol=1e-10)


@pytest.mark.parametrize("function", ["resid", "residuals", "fitted", "fitted.values"])
@pytest.mark.parametrize("keyword", ["", "object = ", "obj = "])
def test_values_of_fit_keep_excluded_rows(function, keyword):
    data = make_data().rename(index=lambda index: f"row{index}")
    data.loc["row3", "x"] = np.nan
    first = parity.lm("y ~ x", data, weights="k", na_action="exclude")
    second = parity.lm(f"{function}({keyword}first) ~ z", {"first": first, "z": data["z"]})
    values = first.fitted if function.startswith("fitted") else first.residuals
    pd.testing.assert_series_equal(
        second.residuals, parity.lm("v ~ z", data.assign(v=values)).residuals, check_names=False
    )
    assert "row3" not in second.residuals.index


def test_values_of_fit_that_omitted_rows_are_refused():
    data = make_data()
    data.loc[3, "x"] = np.nan
    with pytest.raises(parity.ParityError, match=r"z has length 40, but resid\(first\) has length 39"):
        parity.lm("resid(first) ~ z", {"first": parity.lm("y ~ x", data), "z": data["z"]})


def test_values_of_fit_with_another_index_are_refused():
    data = make_data()
    with pytest.raises(parity.ParityError, match="different pandas indexes"):
        parity.lm("resid(first) ~ z", {"first": parity.lm("y ~ x", data), "z": data["z"].sort_values()})


def test_fit_is_needed_for_prediction_only_as_predictor():
    data = make_data()
    columns = {"first": parity.lm("y ~ x", data), "z": data["z"]}
    second = parity.lm("resid(first) ~ z", columns)
    np.testing.assert_allclose(second.predict(data[:3]), second.fitted[:3])
    with pytest.raises(parity.FormulaError, match=re.escape("not supported for fitted(first),")):
        parity.lm("z ~ fitted(first)", columns).predict(data[:3])


@pytest.mark.parametrize("argument", ["x", "absent", "x + 1"])
def test_argument_that_is_no_fit_is_refused(argument):
    with pytest.raises(parity.FormulaError, match="is not a fit in the data"):
        parity.lm(f"y ~ resid({argument})", make_data())


@pytest.mark.parametrize("against", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
def test_check_of_formula_with_fit_is_refused(against):
    data = make_data()
    second = parity.lm("resid(first) ~ z", {"first": parity.lm("y ~ x", data), "z": data["z"]})
    with pytest.raises(parity.ParityError, match=r"add fit\.residuals to the data as a column"):
        parity.assert_matches_r(second, against=against)


@pytest.mark.live_r
@pytest.mark.parametrize(
    "formula",
    [
        "diff(log(level)) ~ diff(tanh(x))",
        "diff(y, differences = 2) ~ diff(log1p(level), differences = 2)",
        "diff(level) ~ diff(scale(level + z))",
        "y ~ cumsum(alternating) + cumsum(asinh(alternating))",
        "cumsum(level - mean(level)) ~ x",
        "head(y, 20) ~ head(scale(exp(9 * x)), 20)",
        "y ~ polym(level, z, degree = 2) + poly(level, 4)[, 4] + rank(x)",
    ],
)
def test_cancellation_is_within_tolerance(formula):
    data = make_data(2000)
    data = data.assign(
        level=1e7 + data["x"].cumsum(), alternating=(-1) ** data.index.to_numpy()[::-1] * 1e9 + data["z"]
    )
    findings = parity.check("parity", [parity.Case("cancellation", formula, data)], against="r")
    assert [finding.quantity for finding in findings if finding.fails] == []
    assert any(finding.quantity == "coef" for finding in findings)


@pytest.mark.live_r
@pytest.mark.parametrize(
    "formula",
    [
        *("diff(y) ~ diff(x)", "diff(tanh(y)) ~ diff(atan(x))", "y ~ cumsum(x)", "y ~ cumsum(tanh(x))", "y ~ rank(x)"),
        *("tail(y, -1) ~ head(tanh(y), -1)", "y ~ poly(x, 3)[, 2]", "y ~ polym(x, z, degree = 2)"),
    ],
)
def test_small_coefficient_error_is_detected(formula):
    def run_with_error(formula, data):
        return {"coef": parity.lm(formula, data).coef.to_numpy() * (1 + 1e-9)}

    findings = parity.check(run_with_error, [parity.Case("perturbed", formula, make_data(200))], against="r")
    assert [finding.quantity for finding in findings if finding.fails] == ["coef"]


@pytest.mark.live_r
@pytest.mark.parametrize("formula", ["diff(y) ~ diff(x)", "tail(y, -1) ~ head(y, -1)", "y[-1] ~ cbind(x, z)[-1, ]"])
def test_fit_with_fewer_rows_than_its_data_matches_r(formula):
    parity.assert_matches_r(parity.lm(formula, make_data()), against="r")
