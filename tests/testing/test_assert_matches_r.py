"""Users' fitted models. The reference here is exact arithmetic; test_plugin.py covers recordings."""

import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, Ridge

import parity

COEF = [-17.579094890510949, 3.9324087591240876]  # of dist ~ speed on R's cars
CARS = parity.dataset("cars")


def assert_coef_agrees(*arguments, against="exact", **options):
    findings = parity.assert_matches_r(*arguments, against=against, **options)
    assert ("coef", "agrees") in {(finding.quantity, finding.verdict) for finding in findings}
    return findings


@pytest.fixture
def data():
    """A frame with missing values and duplicate index labels."""
    rows = parity.dataset("mtcars")[["mpg", "wt", "hp", "cyl", "qsec"]].astype(float).rename(columns={"qsec": "w"})
    rows.loc[[2, 11], "wt"] = rows.loc[[5], "w"] = np.nan
    return rows.assign(kind=list("ab" * 16)).set_axis(list("pqrs" * 8))


FITS = {
    "dropped rows": lambda d: smf.ols("mpg ~ wt + hp", d).fit(),
    "weights": lambda d: smf.wls("mpg ~ wt", d, weights=d["w"].to_numpy()).fit(),
    "subset": lambda d: smf.ols("mpg ~ wt", d, subset=d["hp"] > 90).fit(),
    "Python's spelling": lambda d: smf.ols("np.log(mpg) ~ C(cyl) + I(wt**2) + Q('hp')", d).fit(),
    "a reference level": lambda d: smf.ols("mpg ~ C(kind, Treatment('b')) * wt", d).fit(),
    "a mapping": lambda d: smf.ols("mpg ~ hp", {"mpg": d["mpg"].to_numpy(), "hp": d["hp"].to_numpy()}).fit(),
    "QR": lambda d: smf.ols("mpg ~ wt", d).fit(method="qr"),
    "arrays": lambda d: sm.WLS(d["mpg"], sm.add_constant(d[["wt", "hp"]]), d["hp"], missing="drop").fit(),
    "parity": lambda d: parity.lm("mpg ~ wt * kind", d, weights="w", subset="hp > 90", na_action="exclude"),
    "parity with arrays": lambda d: parity.lm("mpg ~ .", d, weights=d["hp"].to_numpy(), subset=d["hp"] > 90),
    "parity from arrays": lambda d: parity.lm_fit(np.vander(d["hp"], 3, increasing=True), d["mpg"].to_numpy()),
    "parity on polars": lambda d: parity.lm("mpg ~ hp + kind", pl.from_pandas(d)),
}


@pytest.mark.parametrize("against", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_fit_supplies_its_formula_and_data(fit, data, against):
    assert_coef_agrees(fit(data), against=against)


def test_pyfixest_fit_supplies_its_formula_and_data(data):
    import pyfixest

    assert_coef_agrees(
        pyfixest.feols("z ~ wt", data.dropna().assign(z=lambda rows: rows["w"] - 18), weights="cyl", vcov="iid")
    )


def test_statsmodels_fit_of_galton_passes():
    assert_coef_agrees(smf.ols("child ~ parent", parity.dataset("galton")).fit())


def test_sklearn_model_is_matched_by_feature_name_and_not_modified(data):
    rows = data.dropna()
    for formula, intercept in (("mpg ~ wt + hp", True), ("mpg ~ wt + hp - 1", False)):
        model = LinearRegression(fit_intercept=intercept).fit(rows[["hp", "wt"]], rows["mpg"], rows["w"])
        before = model.coef_.copy()
        assert_coef_agrees(
            model, formula, data, weights=data["w"], declared={} if intercept else {"r_squared": "centred"}
        )
        assert (model.coef_ == before).all()


@pytest.mark.parametrize(
    "fit", [smf.ols("dist ~ speed", CARS).fit(), sm.OLS(CARS.dist, sm.add_constant(CARS.speed)).fit()]
)
def test_predictions_are_compared_given_new_rows(fit):
    findings = assert_coef_agrees(fit, "dist ~ speed", CARS, new={"speed": [3, 40]})
    assert [finding.verdict for finding in findings if finding.quantity == "prediction_interval"] == ["agrees"]


def test_options_may_be_arrays(data):
    fit = parity.lm("mpg ~ wt", data, weights="w", offset="hp", subset="cyl > 4")
    options = {"weights": data["w"], "offset": data["hp"].tolist(), "subset": data["cyl"] > 4}
    assert_coef_agrees(
        fit.coef.tolist(), "mpg ~ wt", pl.from_pandas(data), **{k: np.asarray(v) for k, v in options.items()}
    )
    assert_coef_agrees(fit.coef.tolist(), "mpg ~ wt", data, **options)


@pytest.mark.parametrize(
    ("fit", "report"),
    [
        (
            lambda d: smf.ols("mpg ~ wt", d).fit(
                cov_type="cluster", cov_kwds={"groups": d.dropna(subset=["mpg", "wt"])["cyl"], "use_correction": False}
            ),
            "another small-sample factor",
        ),
        (lambda d: smf.ols("mpg ~ I(hp^2)", d.astype({"hp": int})).fit(), "XOR"),
        (lambda d: smf.wls("mpg ~ wt", d, weights=d["cyl"] - 4).fit(), "zero weight"),
        (lambda d: smf.ols("mpg ~ wt", d).fit_regularized(alpha=0.1), "coef"),
    ],
)
def test_fit_that_differs_from_r_fails(fit, report, data):
    with pytest.raises(AssertionError, match=report):
        assert_coef_agrees(fit(data))


@pytest.mark.parametrize(
    ("fit", "formula"),
    [
        ([np.nan, np.nan], "dist ~ speed"),
        ([], "dist ~ speed"),
        ({"coef": COEF, "sigma": np.nan}, "dist ~ speed"),
        (Ridge(1e-3).fit(CARS[["speed"]], CARS["dist"]), "dist ~ speed"),
        (parity.lm("dist ~ speed", CARS[1:]), "dist ~ speed"),
        (smf.ols("dist ~ speed", CARS).fit(), "dist ~ log(speed)"),
    ],
)
def test_explicit_formula_and_data_override_those_of_the_fit(fit, formula):
    with pytest.raises(AssertionError, match="fails against"):
        assert_coef_agrees(fit, formula, CARS)


@pytest.mark.parametrize("column", ["mpg", "hp"])
def test_data_edited_after_fitting_is_detected(data, column):
    statsmodels_fit, parity_fit = smf.ols("mpg ~ hp", data).fit(), parity.lm("mpg ~ hp", data)
    data.iloc[0, data.columns.get_loc(column)] = 1.0
    assert_coef_agrees(parity_fit)  # it keeps the rows that it was fitted on
    with pytest.raises(AssertionError, match="made from other data"):
        assert_coef_agrees(statsmodels_fit)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((COEF, "dist ~ sped", CARS), {}, "no column 'sped'"),
        ((COEF, "dist ~ speed", CARS[:0]), {}, "no rows"),
        ((COEF,), {}, "does not carry its formula or data"),
        ((COEF, CARS, "dist ~ speed"), {}, "data must be one table"),
        ((None, "dist ~ speed", CARS), {}, "not NoneType"),
        (({"predict": [1.0]}, "dist ~ speed", CARS), {}, "nothing was compared"),
        ((COEF, "dist ~ speed", CARS), {"weight": "speed"}, "no option 'weight'"),
        ((COEF, "dist ~ speed", CARS), {"weights": [1, 2]}, "each of the data's 50 rows"),
        ((COEF, "dist ~ speed", CARS), {"against": "R!"}, "no reference"),
        ((COEF, "dist ~ speed", CARS), {"declared": {"coef": ""}}, "needs a reason"),
        ((smf.ols("dist ~ speed", CARS),), {}, "not fitted"),
        ((smf.glm("dist ~ speed", CARS).fit(),), {}, "not to GLM"),
        ((LinearRegression(), "dist ~ speed", CARS), {}, "no coef_"),
        ((smf.wls("dist ~ speed", CARS, weights=CARS.speed).fit(), None, CARS[1:]), {}, "pass weights= too"),
    ],
)
def test_check_that_cannot_be_made_is_an_error(arguments, options, message):
    with pytest.raises(parity.ParityError, match=message):
        assert_coef_agrees(*arguments, **options)


def test_unknown_quantity_is_an_error():
    with pytest.raises(parity.ParityError, match=r"stderr.*std_error"):
        assert_coef_agrees({"coef": COEF, "stderr": [1, 2]}, "dist ~ speed", CARS)


def test_quantity_that_reference_cannot_give_is_an_error():
    with pytest.raises(parity.ParityError, match=r"does not give .*\(predict\).*new="):
        assert_coef_agrees({"coef": COEF, "predict": [0.0]}, "dist ~ speed", CARS)


def test_declaration_covers_only_its_quantities_and_fails_when_obsolete():
    # The diagonal of the inverse of X'X, from n = 50, sum(speed) = 770 and sum(speed^2) = 13228.
    wrong = {"coef": COEF, "sigma": 1.0, "std_error": [(13_228 / 68_500) ** 0.5, (50 / 68_500) ** 0.5]}
    assert_coef_agrees(wrong, "dist ~ speed", CARS, declared={"sigma": "unit", "std_error": "unit"})
    with pytest.raises(AssertionError, match=r"std_error .* follows from sigma, but is not declared"):
        assert_coef_agrees(wrong, "dist ~ speed", CARS, declared={"sigma": "unit"})
    with pytest.raises(AssertionError, match="sigma differs"):
        assert_coef_agrees(wrong, "dist ~ speed", CARS, declared={"another_test:*": "not this one"})
    with pytest.raises(AssertionError, match="no longer does"):
        assert_coef_agrees(COEF, "dist ~ speed", CARS, declared={"coef": "it once did"})


def test_declared_cause_covers_no_other_difference():
    aic = parity.lm("dist ~ speed", CARS).aic()
    declared = [parity.Declared("by convention", quantities=["aic"], cause="*variance parameter")]
    assert_coef_agrees({"coef": COEF, "aic": aic - 2}, "dist ~ speed", CARS, declared=declared)
    with pytest.raises(AssertionError, match="aic differs"):
        assert_coef_agrees({"coef": COEF, "aic": aic - 200}, "dist ~ speed", CARS, declared=declared)


def test_rows_are_absent_from_failure_report_and_from_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    secret = pd.DataFrame({"y": [70123.5, 81234.5, 92345.5, 63456.5], "x": [51717, 52727, 53737, 54747]})
    assert_coef_agrees(smf.ols("y ~ I(x - 53000)", secret).fit())
    assert not list(tmp_path.iterdir())
    with pytest.raises(AssertionError) as failure:
        assert_coef_agrees(smf.ols("y ~ I(x^1)", secret).fit(), new={"x": [55757]})
    report = str(failure.value)
    assert not [cell for cell in (*secret["y"], *secret["x"], 55757) if str(cell) in report]
    assert not list(tmp_path.iterdir())
