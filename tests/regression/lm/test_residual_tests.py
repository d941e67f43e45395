"""The Breusch-Pagan, Breusch-Godfrey and RESET tests."""

from operator import methodcaller

import numpy as np
import pytest

import parity
from parity.errors import ParityError, ParityWarning
from parity.references.r.installation import ensure_r_packages
from tests.regression.lm.r_models import evaluate_in_r, make_data

TESTS = {
    "bptest({})": methodcaller("test_breusch_pagan"),
    "bgtest({})": methodcaller("test_breusch_godfrey"),
    "bgtest({}, order = 3)": methodcaller("test_breusch_godfrey", order=3),
    "resettest({})": methodcaller("test_reset"),
}
each_test = pytest.mark.parametrize("run_test", TESTS.values(), ids=TESTS)


def assert_same_result(actual, expected, rtol=1e-9):
    assert actual.df == expected.df
    np.testing.assert_allclose([actual.statistic, actual.p_value], [expected.statistic, expected.p_value], rtol)


def test_printed_results_are_those_of_lmtest():
    fit = parity.lm("mpg ~ wt + hp", parity.dataset("mtcars"))
    template = "\n\t{}\n\ndata:  mpg ~ wt + hp\n{}\n"
    assert str(fit.test_breusch_pagan()) == template.format(
        "studentized Breusch-Pagan test", "BP = 0.88072, df = 2, p-value = 0.6438"
    )
    assert str(fit.test_breusch_godfrey(order=2)) == template.format(
        "Breusch-Godfrey test for serial correlation of order up to 2", "LM test = 3.5336, df = 2, p-value = 0.1709"
    )
    assert str(fit.test_reset()) == template.format(
        "RESET test", "RESET = 7.2384, df1 = 2, df2 = 27, p-value = 0.003041"
    )


@each_test
def test_offset_aliased_column_and_zero_weights_give_the_corrected_model(run_test):
    data = make_data()
    with pytest.warns(ParityWarning, match="aliased"):
        fit = parity.lm("y ~ a + I(2 * a) + g + offset(o)", data, weights="as.numeric(w0 > 0)")
    assert_same_result(run_test(fit), run_test(parity.lm("I(y - o) ~ a + g", data[data.w0 > 0])))


@each_test
@pytest.mark.parametrize(
    "formula", ["I(y + 1e8) ~ a + g", "I(y + 1e8) ~ 0 + a + g", "I(y * 1e200) ~ a + g", "y ~ I(a + 1e6) + g"]
)
def test_location_and_scale_do_not_change_the_result(run_test, formula):
    data = make_data()
    assert_same_result(run_test(parity.lm(formula, data)), run_test(parity.lm("y ~ a + g", data)), rtol=1e-5)


@each_test
def test_fit_from_arrays_gives_the_same_result(run_test):
    data = make_data()
    fit = parity.lm_fit(data[["a", "b"]].assign(constant=2.0), data.y)
    assert_same_result(run_test(fit), run_test(parity.lm("y ~ a + b", data)))


@each_test
@pytest.mark.parametrize(
    ("formula", "row_count", "message"),
    [("I(0.1 * a + 0.3) ~ a", 60, "perfect fit"), ("y ~ a", 3, "too few rows"), ("cbind(y, b) ~ a", 60, "several")],
)
def test_undefined_test_names_the_cause(run_test, formula, row_count, message):
    with pytest.raises(ParityError, match=message):
        run_test(parity.lm(formula, make_data().head(row_count)))


@pytest.mark.parametrize(
    ("method", "formula", "message"),
    [
        ("test_breusch_pagan", "y ~ 1", "an intercept and a regressor"),
        ("test_reset", "y ~ 1", "fitted values are constant"),
        ("test_reset", "y ~ 0", "fitted values are constant"),
        ("test_reset", "y ~ g", "aliased"),
    ],
)
def test_model_without_suitable_regressors_is_refused(method, formula, message):
    with pytest.raises(ParityError, match=message):
        getattr(parity.lm(formula, make_data()), method)()


def test_breusch_pagan_refuses_residuals_of_equal_magnitude():
    with pytest.raises(ParityError, match="same magnitude"):
        parity.lm("y ~ x", {"x": [0, 0, 1, 1], "y": [0.1, 0.3, 1.1, 1.3]}).test_breusch_pagan()


@pytest.mark.parametrize("method", ["test_breusch_godfrey", "test_reset"])
def test_only_constant_weights_are_accepted(method):
    data, run_test = make_data(), methodcaller(method)
    with pytest.raises(ParityError, match="unequal weights"):
        run_test(parity.lm("y ~ a", data, weights="w"))
    assert_same_result(run_test(parity.lm("y ~ a", data, weights=[7] * 60)), run_test(parity.lm("y ~ a", data)))


@pytest.mark.parametrize("order", [0, -1, 1.5, True, "2"])
def test_invalid_order_is_refused(order):
    with pytest.raises(ParityError, match="order must be"):
        parity.lm("y ~ a", make_data()).test_breusch_godfrey(order)


@pytest.mark.live_r
@pytest.mark.parametrize("row_count", [60, 70_000])
def test_results_and_printed_output_match_lmtest(tmp_path, row_count):
    ensure_r_packages(["lmtest"])
    data = make_data(row_count)
    formulas = ["y ~ a + b", "y ~ a * g + m", "y ~ 0 + a + b", "y ~ 0 + g + a", "exp(a) ~ poly(b, 2) + y"]
    formulas = formulas if row_count == 60 else formulas[:1]
    cases = [(formula, call) for formula in formulas for call in TESTS]
    expressions = [
        f"result <- {call.format(f'lm({formula}, d)')}; result$data.name <- '{formula}'; "
        "cat(sprintf('%.17g', c(result$statistic, result$p.value)), '\\n'); print(result)"
        for formula, call in cases
    ]
    outputs = evaluate_in_r(expressions, data, tmp_path, "library(lmtest)")
    for (formula, call), output in zip(cases, outputs, strict=True):
        numbers, _, printed = output.partition("\n")
        result = TESTS[call](parity.lm(formula, data))
        np.testing.assert_allclose([result.statistic, result.p_value], np.array(numbers.split(), float), rtol=1e-8)
        assert f"{result}\n" == printed


@pytest.mark.live_r
def test_weights_and_an_aliased_power_match_lmtest_on_the_corrected_model(tmp_path):
    ensure_r_packages(["lmtest"])
    data = make_data()
    calls = [
        "bptest(lm(y ~ a + g, d, weights = w))",
        "bptest(lm(y ~ a + g, d[d$w0 > 0, ], weights = w0))",
        "resettest(lm(y ~ as.numeric(factor(g)), d), power = 2)",
    ]
    expressions = [f"cat(sprintf('%.17g', {call}$p.value))" for call in calls]
    with pytest.warns(ParityWarning, match="scale of the weights"):
        results = [parity.lm("y ~ a + g", data, weights=name).test_breusch_pagan() for name in ("w", "w0")]
    results.append(parity.lm("y ~ as.numeric(factor(g))", data).test_reset())
    expected = np.array(evaluate_in_r(expressions, data, tmp_path, "library(lmtest)"), float)
    np.testing.assert_allclose([result.p_value for result in results], expected, rtol=1e-9)
