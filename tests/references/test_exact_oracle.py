"""The exact oracle against closed forms and R, and its independence of the implementation."""

import math
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import parity
from parity.references.exact.distributions import compute_f_p_value, compute_t_p_value, compute_t_quantile
from parity.references.exact.oracle import compute_exact_result
from parity.references.r.installation import find_r_home

DEGREES_OF_FREEDOM = (1, 2, 3, 10, 47, 926, 100_001, 10_000_000)


def evaluate_in_r(expressions):
    program = "\n".join(f'cat(sprintf("%.17g", {expression}), "")' for expression in expressions)
    command = [find_r_home() / "bin" / "Rscript", "-"]
    process = subprocess.run(command, input=program, capture_output=True, text=True, check=True)
    return np.array(process.stdout.split(), float)


@pytest.mark.parametrize("t_value", [1e-300, 1e-9, 0.5, 1, -3, 1e8, 1e300])
def test_t_p_value_on_one_df_is_cauchy_tail(t_value):
    assert_allclose(compute_t_p_value(t_value, 1), 2 / math.pi * math.atan2(1, abs(t_value)), rtol=1e-15)


@pytest.mark.parametrize(("f_value", "df"), list(product([1e-12, 0.7, 1, 30, 690], DEGREES_OF_FREEDOM)))
def test_f_p_value_on_two_numerator_df_matches_closed_form(f_value, df):
    log_expected = -df / 2 * math.log1p(2 * f_value / df)
    assert_allclose(compute_f_p_value(f_value, 2, df), math.exp(log_expected), rtol=2**-51 * (1 - log_expected))


@pytest.mark.parametrize("level", [1e-6, 0.5, 0.95, 1 - 1e-12])
def test_t_quantile_on_two_df_matches_closed_form(level):
    assert_allclose(compute_t_quantile(level, 2), level * math.sqrt(2 / ((1 - level) * (1 + level))), rtol=1e-15)


def test_special_values():
    assert_array_equal(compute_t_p_value([np.nan, np.inf, -np.inf, 0, 1e200], 5), [np.nan, 0, 0, 1, 0])
    assert_array_equal(compute_f_p_value([np.nan, np.inf, -np.inf, -1, 0], 3, 5), [np.nan, 0, 1, 1, 1])
    assert np.isnan(compute_f_p_value(2, [0, -1, np.nan], 5)).all()
    assert np.isnan([compute_t_p_value(2, 0), compute_f_p_value(2, 1, 0), compute_t_quantile(0.95, 0)]).all()


@pytest.mark.live_r
def test_distribution_functions_match_r():
    actual, expressions = [], []
    for df in DEGREES_OF_FREEDOM:
        actual.append(compute_t_quantile(0.95, df))
        expressions.append(f"qt(0.975, {df})")
        for statistic in (0.01, 0.99, 1, 2.5, 8, 37):
            actual.append(compute_t_p_value(statistic, df))
            expressions.append(f"2 * pt(-{statistic}, {df})")
        for statistic, numerator_df in product((0.01, 0.99, 1, 2.5, 8), (1, 7, 149)):
            actual.append(compute_f_p_value(statistic, numerator_df, df))
            expressions.append(f"pf({statistic}, {numerator_df}, {df}, lower.tail = FALSE)")
    expected = evaluate_in_r(expressions)
    assert expected.min() < 1e-298
    assert_allclose(actual, expected, rtol=1e-12)  # R's relative error grows with −log p, which reaches 690 here


def test_oracle_solves_line_without_scipy_distributions(monkeypatch):
    for name in ("stdtr", "stdtrit", "fdtrc", "betainc"):
        monkeypatch.setattr(special, name, None)
    case = parity.Case("line", "y ~ x", pd.DataFrame({"x": [-1.0, 0, 1], "y": [0.0, 2, 1]}))
    values = compute_exact_result(case).values
    assert_array_equal(values["coef"], [1, 0.5])
    assert_array_equal(values["residuals"], [-0.5, 1, -0.5])
    # The slope has t = 1/√3 on one degree of freedom, so p = (2/π)·atan(√3).
    p_values = [values["p_value"][1], values["anova_p_value"][0], values["drop1_p_value"][1]]
    assert_allclose(p_values, 2 / 3, rtol=1e-15)
    half_width = math.sqrt(0.75) / math.tan(math.pi * 0.025)
    assert_allclose(values["confint"][1], [0.5 - half_width, 0.5 + half_width], rtol=1e-14)


def test_oracle_and_tolerances_do_not_import_the_implementation():
    program = (
        "import sys, parity.references.oracle, parity.verify.tolerances.bounds;"
        "print([name for name in sys.modules if name.startswith('parity.regression')])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize("dependent", ["I(x1 + x2)", "I(2 * x4)", "I(0 * x0)"])
@pytest.mark.parametrize("position", [0, 3, 6])
def test_drop1_with_an_aliased_column_equals_separate_fits(dependent, position):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 7)), columns=[*(f"x{i}" for i in range(6)), "y"])
    terms = list(data.columns[:6])
    terms.insert(position, dependent)

    def solve(terms):
        return compute_exact_result(parity.Case("aliased", f"y ~ {' + '.join(terms)}", data)).values

    full = solve(terms)
    reduced = [solve([other for other in terms if other != term]) for term in terms]
    assert full["drop1_rss"][1:].tolist() == [values["drop1_rss"][0] for values in reduced]
    assert full["drop1_df"][1:].tolist() == [full["rank"] - values["rank"] for values in reduced]
