"""A library's conventions are declared for a user's model, and excuse nothing else."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import parity
from parity.cli import main
from parity.core.result import LIBRARY_KEY


def make_data(row_count=60):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({name: rng.normal(size=row_count) for name in ("x", "z", "noise")})
    return data.assign(
        g=rng.choice(list("abc"), row_count),
        mixed=rng.choice(list("AbCd"), row_count),
        flag=rng.random(row_count) > 0.5,
        w=rng.random(row_count) + 0.5,
        y=3 + 5 * data.x + data.noise,
    )


DATA = make_data()
FORMULAS = ["y ~ x", "y ~ x + g", "y ~ x * g", "y ~ mixed * g", "y ~ x + flag", "y ~ z + g + x:g", "y ~ x + g - 1"]
LIBRARIES = ["statsmodels", "pyfixest"]


def check_library(library, formula, **multipliers):
    """Check a library's values for `formula`, with some quantities multiplied by `multipliers`."""
    case = parity.Case("model", formula, DATA)
    values = parity.ask(library, case)
    values |= {name: values[name] * multiplier for name, multiplier in multipliers.items()}
    return parity.check(parity.Subject(library, lambda _: values | {LIBRARY_KEY: library}), [case], "exact")


def list_failing_quantities(findings):
    return [finding.quantity for finding in findings if finding.fails]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("formula", [*FORMULAS, "y ~ x - 1"])
def test_correct_fit_passes(library, formula):
    findings = check_library(library, formula)
    assert list_failing_quantities(findings) == []
    assert {finding.verdict for finding in findings if finding.quantity == "coef"} == {"agrees"}


@pytest.mark.parametrize("formula", FORMULAS)
def test_weighted_statsmodels_fit_passes_assertion(formula):
    findings = parity.assert_matches_r(smf.wls(formula, DATA, weights=DATA.w).fit(), against="exact")
    assert {"aic", "bic"} <= {finding.quantity for finding in findings if finding.verdict == "declared"}


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + double + g"])
def test_pyfixest_fit_with_tiny_p_value_passes_assertion(formula):
    from pyfixest import feols

    data = DATA.assign(double=2 * DATA.x)
    findings = parity.assert_matches_r(feols(formula, data), data=data, against="exact")
    assert next(finding for finding in findings if finding.quantity == "p_value").is_convention


def test_sklearn_fit_without_intercept_passes_assertion():
    model = LinearRegression(fit_intercept=False).fit(DATA[["x", "z"]], DATA.y)
    findings = parity.assert_matches_r(model, "y ~ x + z - 1", DATA, against="exact")
    assert [finding.quantity for finding in findings if finding.is_convention] == ["r_squared"]


def test_file_check_applies_conventions(tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    assert (
        main(["check", str(tmp_path / "data.csv"), "y ~ x + g", "--subject", "statsmodels", "--against", "exact"]) == 0
    )


@pytest.mark.parametrize(
    "quantity", ["coef", "aic", "bic", "r_squared", "adj_r_squared", "f_statistic", "anova_sum_sq", "anova_p_value"]
)
@pytest.mark.parametrize("formula", ["y ~ x + g - 1", "y ~ z + g + x:g"])
def test_convention_with_another_error_fails(formula, quantity):
    assert list_failing_quantities(check_library("statsmodels", formula, **{quantity: 1 + 1e-8})) == [quantity]


def test_wrong_p_value_next_to_tiny_one_fails():
    findings = check_library("pyfixest", "y ~ x + z", p_value=np.array([1, 1, 2]))
    assert list_failing_quantities(findings) == ["p_value"]


def test_other_reference_level_fails():
    fit = smf.ols("y ~ g", DATA.assign(g=DATA.g.replace("b", "B"))).fit()
    with pytest.raises(AssertionError, match="another reference level"):
        parity.assert_matches_r(fit, against="exact")


def test_convention_of_another_library_does_not_apply():
    case = parity.Case("model", "y ~ x", DATA)
    values = parity.ask("statsmodels", case) | {LIBRARY_KEY: "pyfixest"}
    findings = parity.check(parity.Subject("mislabelled", lambda _: values), [case], "exact")
    assert list_failing_quantities(findings) == ["aic", "bic"]


def test_catalog_reports_convention_as_difference():
    assert "aic" in list_failing_quantities(parity.check("statsmodels", parity.cases("information-criteria")))


def test_rounding_error_of_default_solver_is_a_convention():
    fit = smf.ols("mpg ~ C(cyl) * wt + I(hp**2) + I(disp**2)", parity.dataset("mtcars")).fit()
    findings = parity.assert_matches_r(fit, against="exact")
    assert all(finding.is_convention for finding in findings if finding.verdict == "declared")


@pytest.mark.parametrize(("formula", "relative_error"), [("mpg ~ wt", 1e-10), ("mpg ~ wt + I(hp^3)", 1e-6)])
def test_solver_convention_excuses_no_larger_error(formula, relative_error):
    case = parity.Case("mtcars", formula, parity.dataset("mtcars"))
    coef = parity.ask("parity", case)["coef"] * (1 + relative_error)
    subject = parity.Subject("perturbed", lambda _: {"coef": coef, LIBRARY_KEY: "statsmodels"})
    assert [finding.quantity for finding in parity.check(subject, [case], "exact") if finding.fails] == ["coef"]
