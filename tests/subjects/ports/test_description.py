"""`describe_fit` gives each library's own data and results."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, LogisticRegression

import parity
from parity.errors import ParityError
from parity.subjects.ports.description import describe_fit

# y is exactly 1 + 2 x + 3 (g == "a") on the complete rows.
DATA = pd.DataFrame(
    {
        "x": [1.0, 2, np.nan, 4, 5, 7],
        "g": pd.Categorical(list("babaab"), ["b", "a"]),
        "y": [3.0, 8, 0, 12, 14, 15],
        "w": [1.0, 2, 3, 4, 5, 6],
    },
    index=list("pqrstu"),
)
COMPLETE = DATA.dropna()
FEATURES = pd.DataFrame({"ga": (COMPLETE.g == "a").astype(float), "x": COMPLETE.x})


def fit_pyfixest(formula="y ~ g + x", data=DATA, **options):
    import pyfixest

    return pyfixest.feols(formula, data, weights="w", **options)


FIT_FUNCTIONS = {
    "parity": lambda: describe_fit(parity.lm("y ~ g + x", DATA, weights="w")),
    "parity-exclude": lambda: describe_fit(parity.lm("y ~ g + x", DATA, weights="w", na_action="exclude")),
    "parity-arrays": lambda: describe_fit(parity.lm_fit(sm.add_constant(FEATURES), COMPLETE.y, COMPLETE.w)),
    "statsmodels": lambda: describe_fit(smf.wls("y ~ g + x", DATA, weights=DATA.w).fit()),
    "statsmodels-arrays": lambda: describe_fit(sm.WLS(COMPLETE.y, sm.add_constant(FEATURES), COMPLETE.w).fit()),
    "pyfixest": lambda: describe_fit(fit_pyfixest()),
    "pyfixest-data": lambda: describe_fit(fit_pyfixest(store_data=False), data=DATA),
    "sklearn": lambda: describe_fit(
        LinearRegression().fit(FEATURES, COMPLETE[["y"]], COMPLETE.w),
        data=COMPLETE.assign(ga=FEATURES.ga),
        response="y",
        weights="w",
    ),
}


@pytest.mark.parametrize("name", FIT_FUNCTIONS)
def test_every_library_gives_its_fitted_rows_with_r_labels(name):
    model = FIT_FUNCTIONS[name]()
    assert model.library == name.partition("-")[0]
    assert model.data.column_names == ("(Intercept)", "ga", "x")
    np.testing.assert_array_equal(model.data.design, [[1, 0, 1], [1, 1, 2], [1, 1, 4], [1, 1, 5], [1, 0, 7]])
    np.testing.assert_array_equal(model.data.response, [[3], [8], [12], [14], [15]])
    np.testing.assert_array_equal(model.data.weights, [1, 2, 4, 5, 6])
    np.testing.assert_allclose(model.values["coef"], [1, 3, 2])
    assert model.data.row_labels == (None if "pyfixest" in name else tuple("pqstu"))
    if "arrays" in name or name == "sklearn":
        assert model.formula is None
    else:
        assert model.formula == "y ~ g + x"
        assert model.data.variables.x.tolist() == [1, 2, 4, 5, 7]
        assert model.data.variables.g.cat.categories.tolist() == ["b", "a"]


def test_untranslatable_formula_keeps_data_and_variables():
    def double_values(values):
        return 2 * values

    model = describe_fit(smf.ols("y ~ double_values(x)", DATA).fit())
    assert model.formula is None
    assert model.data.design[:, 1].tolist() == [2, 4, 8, 10, 14]
    assert sorted(model.data.variables) == ["x", "y"]


def test_column_that_pyfixest_drops_is_aliased():
    with pytest.warns(UserWarning, match="collinear"):
        fit = fit_pyfixest("y ~ x + twice + g", DATA.assign(twice=2 * DATA.x))
    model = describe_fit(fit)
    assert model.data.column_names == ("(Intercept)", "x", "twice", "ga")
    assert model.data.design[:, 2].tolist() == [2, 4, 8, 10, 14]
    np.testing.assert_allclose(model.values["coef"], [1, 2, np.nan, 3])


def test_missing_intercept_is_not_added():
    model = describe_fit(sm.OLS(COMPLETE.y, FEATURES).fit())
    assert model.data.column_names == ("ga", "x")


@pytest.mark.parametrize(
    ("make_fit", "arguments", "message"),
    [
        (lambda: LinearRegression().fit(FEATURES, COMPLETE.y), {}, "stores no data"),
        (lambda: LinearRegression().fit(FEATURES, COMPLETE.y), {"data": COMPLETE, "response": "y"}, "no column 'ga'"),
        (lambda: LinearRegression().fit(FEATURES, COMPLETE.y), {"data": FEATURES, "response": [1]}, "has 1 rows"),
        (lambda: LogisticRegression().fit(FEATURES, FEATURES.ga), {"data": FEATURES, "response": "ga"}, "classifier"),
        (lambda: smf.glm("w ~ x", DATA).fit(), {}, "not to GLM"),
        (lambda: [1.0, 2.0], {}, "not list"),
    ],
)
def test_fit_without_description_is_refused(make_fit, arguments, message):
    with pytest.raises(ParityError, match=message):
        describe_fit(make_fit(), **arguments)
