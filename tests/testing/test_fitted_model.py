"""The rows and the kinds of model that `assert_matches_r` accepts from other libraries' fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import linear_model

import parity
from parity.testing.fitted_model import inspect_fit

pytest_plugins = ["pytester"]

DATA = pd.DataFrame(
    {
        "x": [0, 1, 2, 3, 4, 5, 6, 7.0],
        "y": [2, 1, 4, 3, 7, 2, 6, 5.0],
        "z": [1, 5, 2, 3, 7, 1, 1, 2.0],
        "g": list("abababab"),
        "flag": [0, 0, 1, 0, 1, 0, 1, 1],
    },
    index=list("pqrs" * 2),
)
INCOMPLETE = DATA.assign(y=DATA.y.mask(DATA.x == 7))
EXPLICIT_ARGUMENTS = pytest.mark.parametrize("arguments", [(), ("y ~ x", DATA)], ids=["stored", "explicit"])


@pytest.fixture
def pyfixest():
    import pyfixest

    return pyfixest


def list_agreeing_quantities(*arguments, **options):
    findings = parity.assert_matches_r(*arguments, against="exact", **options)
    return {finding.quantity for finding in findings if finding.verdict == "agrees"}


@pytest.mark.filterwarnings("ignore")
def test_infinite_row_that_pyfixest_drops_is_not_hidden_from_r(pyfixest):
    fit = pyfixest.feols("y ~ np.log(x)", DATA)
    with pytest.raises(parity.ParityError, match=r"dropped 1 .* data="):
        list_agreeing_quantities(fit)
    with pytest.raises(parity.ParityError, match="infinite"):
        list_agreeing_quantities(fit, data=DATA)


def test_pyfixest_transform_is_evaluated_on_unfiltered_rows(pyfixest):
    fit = pyfixest.feols("y ~ I(x - np.mean(x))", INCOMPLETE)
    with pytest.raises(parity.ParityError, match="data="):
        list_agreeing_quantities(fit)
    assert list_agreeing_quantities(fit, data=INCOMPLETE) >= {"coef", "rows"}


def test_rows_that_pyfixest_used_are_compared(pyfixest):
    with pytest.raises(AssertionError, match="other rows are used"):
        list_agreeing_quantities(pyfixest.feols("y ~ x", INCOMPLETE), data=DATA)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g", {}),
        ("y ~ C(g) * x", {}),
        ("y ~ C(g, contr.sum) + center(x)", {}),
        ("y ~ x", {"weights": "z"}),
        ("y ~ x - 1", {}),
        ("y ~ x - 1", {"weights": "z"}),
    ],
)
def test_plain_pyfixest_fit_passes(pyfixest, formula, options):
    assert "coef" in list_agreeing_quantities(pyfixest.feols(formula, DATA, **options))
    assert "rows" in list_agreeing_quantities(pyfixest.feols(formula, INCOMPLETE, **options), data=INCOMPLETE)


@pytest.mark.filterwarnings("ignore")
@EXPLICIT_ARGUMENTS
@pytest.mark.parametrize(
    ("estimator", "formula", "options", "message"),
    [
        ("feglm", "flag ~ z", {"family": "logit"}, "feglm"),
        ("fepois", "y ~ x", {}, "fepois"),
        ("quantreg", "y ~ x", {}, "quantreg"),
        ("feols", "y ~ [x ~ z]", {}, "instruments"),
        ("feols", "y ~ x | g", {}, "absorbed effects"),
        ("feols", "sw(y, z) ~ x", {}, "FixestMulti"),
        ("feols", "y ~ csw(x, z)", {}, "FixestMulti"),
        ("feols", "y ~ x", {"lean": True}, "lean=True"),
    ],
)
def test_other_pyfixest_model_is_refused_by_name(pyfixest, estimator, formula, options, message, arguments):
    fit = getattr(pyfixest, estimator)(formula, DATA, **options)
    with pytest.raises(parity.ParityError, match=message):
        list_agreeing_quantities(fit, *arguments)


def test_drop_intercept_removes_intercept_from_r_formula(pyfixest):
    case, _ = inspect_fit(pyfixest.feols("y ~ x", DATA, drop_intercept=True))
    assert list(parity.lm(case.formula, case.data).coef.index) == ["x"]


def test_pyfixest_fit_without_its_whole_table_needs_data(pyfixest):
    fit = pyfixest.feols("y ~ x", DATA, store_data=False)
    with pytest.raises(parity.ParityError, match="store_data=False: pass data="):
        list_agreeing_quantities(fit)
    assert "coef" in list_agreeing_quantities(fit, data=DATA)
    group_fit = pyfixest.feols("y ~ x", DATA, split="g").to_list()[0]
    with pytest.raises(parity.ParityError, match=r"split='g'.*data="):
        list_agreeing_quantities(group_fit)
    assert "coef" in list_agreeing_quantities(group_fit, data=DATA[DATA.g == "a"])


@pytest.mark.filterwarnings("ignore")
@EXPLICIT_ARGUMENTS
@pytest.mark.parametrize("name", ["GLM", "GLS", "RLM", "MixedLM", "QuantReg"])
def test_other_statsmodels_model_is_refused_by_name(name, arguments):
    options = {"groups": "g"} if name == "MixedLM" else {}
    fit = getattr(sm, name).from_formula("y ~ x", DATA.reset_index(), **options).fit()
    with pytest.raises(parity.ParityError, match=f"not to {name}"):
        list_agreeing_quantities(fit, *arguments)


@EXPLICIT_ARGUMENTS
def test_statsmodels_fit_after_remove_data_is_refused(arguments):
    fit = smf.ols("y ~ x", DATA).fit()
    fit.remove_data()
    with pytest.raises(parity.ParityError, match="remove_data"):
        list_agreeing_quantities(fit, *arguments)


def test_formula_is_not_evaluated_on_arrays_that_statsmodels_filtered():
    centered = INCOMPLETE.x - INCOMPLETE.x.mean()
    fit = sm.WLS(INCOMPLETE.y, sm.add_constant(centered), INCOMPLETE.z, missing="drop").fit()
    with pytest.raises(parity.ParityError, match=r"dropped 1 .* data="):
        list_agreeing_quantities(fit, "y1 ~ I(x1 - mean(x1))")
    assert list_agreeing_quantities(fit, "y ~ I(x - mean(x))", INCOMPLETE) >= {"coef", "rows"}


def test_weighted_array_fit_accepts_table_of_fitted_rows():
    fit = sm.WLS(INCOMPLETE.y, sm.add_constant(INCOMPLETE.x), INCOMPLETE.z, missing="drop").fit()
    assert "coef" in list_agreeing_quantities(fit, "y ~ x", INCOMPLETE.dropna())


@EXPLICIT_ARGUMENTS
@pytest.mark.parametrize("name", ["LogisticRegression", "RidgeClassifier", "PoissonRegressor", "HuberRegressor"])
def test_other_sklearn_model_is_refused_by_name(name, arguments):
    model = getattr(linear_model, name)().fit(DATA[["x"]], DATA.flag)
    with pytest.raises(parity.ParityError, match=f"not to the .* {name}"):
        list_agreeing_quantities(model, *arguments)


@pytest.mark.parametrize("against", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
def test_sklearn_fit_passes_only_if_offset_was_subtracted(against):
    def check_target(target):
        model = linear_model.LinearRegression().fit(DATA[["x"]], target)
        return parity.assert_matches_r(model, "y ~ x + offset(z)", DATA, new={"x": [9], "z": [4]}, against=against)

    agreeing = {finding.quantity for finding in check_target(DATA.y - DATA.z) if finding.verdict == "agrees"}
    assert agreeing >= {"coef", "fitted", "r_squared", "predict"}
    for wrong_target in (DATA.y, DATA.y + DATA.z):
        with pytest.raises(AssertionError, match="sklearn fit fails"):
            check_target(wrong_target)


def test_pytest_traceback_omits_rows(pytester):
    salaries = pd.DataFrame({"y": np.array([70123.5, 81234.5, 92345.5]), "x": [1, 2, 4]})
    salaries.to_csv(pytester.path / "salaries.csv", index=False)
    pytester.makepyfile("""
        import pandas as pd, parity, pytest

        @pytest.fixture
        def salaries():
            return pd.read_csv("salaries.csv")

        @pytest.mark.parametrize("formula", ["y ~ x", "y ~ typo"])
        def test_wrong(salaries, formula):
            parity.assert_matches_r([1.0, 2.0], formula, salaries, against="exact")

        def test_unrelated():
            unrelated_value = 6 * 7
            assert False
    """)
    result = pytester.runpytest_subprocess("--showlocals", "--full-trace")
    result.assert_outcomes(failed=3)
    output = result.stdout.str()
    assert "data=salaries" in output
    assert "unrelated_value = 42" in output
    assert not [salary for salary in salaries.y if str(salary) in output]
