"""`assert_matches_r` on the options and the stored state of pyfixest fits."""

from dataclasses import replace

import pyfixest as pf
import pytest

import parity
from parity.testing.fitted_model import inspect_fit
from tests.testing.test_robust_fits import check_fit, get_failure
from tests.verify.covariance_faults import PANEL

pytestmark = pytest.mark.filterwarnings("ignore:Dropped .* zero weight")
AGAINST = pytest.mark.parametrize("against", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
ZERO_WEIGHTED = PANEL.assign(w=PANEL.w * (PANEL.time % 7 > 0), x=PANEL.x.mask(PANEL.time % 9 == 2))


@pytest.mark.parametrize(
    ("formula", "expected_formulas"),
    [
        ("y~x*g", ["y~x*g"]),
        ("y ~ x+z -1", ["y ~ x+z -1"]),
        ("y ~ x - (z + 1)", ["y ~ x - (z + 1)"]),
        ("y ~ I((x) + z)", ["y ~ I((x) + z)"]),
        ("y ~ csw(x, z)+g", ["y ~ x+g", "y ~ x + z+g"]),
        ("y ~ csw(x, z):g", ["y ~ (x):g", "y ~ (x + z):g"]),
        ("sw(y, z) ~ x", ["y ~ x", "z ~ x"]),
        ("y ~ x | 0", ["y ~ 1 + x"]),
    ],
)
def test_formula_keeps_the_spelling_that_identifies_its_recording(formula, expected_formulas):
    result = pf.feols(formula, PANEL)
    fits = result.to_list() if len(expected_formulas) > 1 else [result]
    assert [inspect_fit(fit)[0].formula for fit in fits] == expected_formulas


@pytest.mark.parametrize(
    "name",
    [
        "model",
        "options",
        "sample_info",
        "collinearity",
        "variance_covariance",
        "fitstat",
        "within_data",
        "_data",
    ],
)
def test_missing_attribute_is_named(name):
    fit = pf.feols("y ~ x", PANEL)
    del vars(fit)[name]
    with pytest.raises(parity.ParityError, match=rf"no attribute '{name}.*pyfixest 0\.70\.1"):
        check_fit(fit, "y ~ x", PANEL)


def test_unreadable_fit_does_not_agree_with_refusal(monkeypatch):
    fit = pf.feols("y ~ x", PANEL)
    del vars(fit)["model"]
    monkeypatch.setattr("parity.subjects.pyfixest.feols", lambda *_, **__: fit)
    assert [finding.verdict for finding in parity.check("pyfixest", parity.cases("one-level-factor"))] == ["error"]


def test_did2s_is_refused_by_name():
    data = PANEL.assign(treated=(PANEL.year > 3) & (PANEL.firm > 3))
    with pytest.raises(parity.ParityError, match="did2s"):
        check_fit(pf.did2s(data, "y", "~ 0 | firm + year", "~ treated", "treated", "firm"))


@AGAINST
@pytest.mark.parametrize("na_action", ["omit", "exclude"])
def test_omitted_zero_weight_rows_are_a_convention(against, na_action):
    fit = pf.feols("y ~ x", ZERO_WEIGHTED, weights="w")
    verdicts = check_fit(fit, data=ZERO_WEIGHTED, na_action=na_action, against=against)
    assert verdicts["rows"] == verdicts["residuals"] == "rows of zero weight are left out"
    assert verdicts["coef"] == verdicts["std_error"] == "agrees"


def test_wrong_residual_next_to_zero_weight_rows_fails(monkeypatch):
    fit = pf.feols("y ~ x", ZERO_WEIGHTED, weights="w")
    residuals = fit.resid() * (1 + 1e-9)
    monkeypatch.setattr(fit, "resid", lambda: residuals)
    assert "residuals" in get_failure(fit, data=ZERO_WEIGHTED)


def test_omitted_rows_of_positive_weight_fail():
    fit = pf.feols("y ~ x", ZERO_WEIGHTED.assign(w=ZERO_WEIGHTED.w * (PANEL.time != 1)), weights="w")
    assert "other rows are used" in get_failure(fit, data=ZERO_WEIGHTED)


@AGAINST
def test_adjusted_r_squared_of_drop_intercept_is_a_convention(against):
    fit = pf.feols("y ~ x + z", PANEL, weights="w", drop_intercept=True)
    assert check_fit(fit, against=against)["adj_r_squared"] == "R² is about another baseline"


def test_adjusted_r_squared_that_ignores_the_intercept_fails():
    fit = pf.feols("y ~ x", PANEL)
    fit.fitstat = replace(fit.fitstat, adj_r2=1 - (1 - fit.fitstat.r2) * 60 / 58)
    assert "adj_r_squared" in get_failure(fit)


@pytest.mark.parametrize(("formula", "options"), [("y ~ g", {"drop_intercept": True}), ("y ~ i(g, ref='a') - 1", {})])
def test_reference_level_that_r_keeps_is_refused(formula, options):
    fit = pf.feols(formula, PANEL, **options)
    with pytest.raises(parity.ParityError, match="3 columns in R and 2 in this fit"):
        check_fit(fit)


@AGAINST
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights_type": "fweights"}, "read as frequencies"),
        ({"vcov": {"CRV3": "firm"}}, "weighted cluster jackknife"),
        ({"vcov": {"CRV3": "firm + year"}}, "weighted cluster jackknife"),
    ],
)
def test_other_use_of_weights_is_diagnosed(options, cause, against):
    fit = pf.feols("y ~ x", PANEL.assign(w=1 + PANEL.time % 4), weights="w", **options)
    message = get_failure(fit, against=against)
    assert cause in message
    assert "no known cause" not in message


def test_time_order_is_checked_without_stored_data():
    fit = pf.feols("y ~ x", PANEL, vcov="NW", vcov_kwargs={"lag": 2, "time_id": "w"}, store_data=False)
    with pytest.raises(parity.ParityError, match="sort them by 'w'"):
        check_fit(fit, data=PANEL)


def test_stored_rows_supply_weights_that_data_lacks():
    assert check_fit(pf.feols("y ~ x", PANEL, weights="w"), data=PANEL[["x", "y"]])["coef"] == "agrees"
