"""`assert_matches_r` on fits with a robust covariance, and with tests, tables and diagnostics."""

import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import parity
from parity import ClusterCovariance, NeweyWestCovariance
from parity.subjects.ports.description import describe_fit
from tests.verify.covariance_faults import BY_FIRM, MODEL, PANEL

INCOMPLETE = PANEL.assign(x=PANEL.x.mask(PANEL.time % 9 == 2)).set_axis(PANEL.time[::-1] // 2)
COMPLETE = INCOMPLETE.dropna()
NORMAL = "p-values come from the normal distribution"
CLUSTER_DF = "tests have G − 1 degrees of freedom"


@pytest.fixture(params=["exact", pytest.param("r", marks=pytest.mark.live_r)])
def against(request):
    return request.param


@pytest.fixture
def pf():
    return pytest.importorskip("pyfixest")


def check_fit(fit, *arguments, against="exact", **options):
    """Return the verdict of each quantity, or the name of its convention."""
    findings = parity.assert_matches_r(fit, *arguments, against=against, **options)
    return {finding.quantity: finding.note if finding.is_convention else finding.verdict for finding in findings}


def get_failure(fit, *arguments, **options):
    with pytest.raises(AssertionError) as failure:
        check_fit(fit, *arguments, **options)
    return str(failure.value)


def fit_clusters(model, groups, **settings):
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups, **settings})


STATSMODELS_FITS = {
    **{name: lambda name=name: MODEL.fit(cov_type=name) for name in ("HC0", "hc1", "HC2", "HC3")},
    "weights": lambda: smf.wls("y ~ x * g", PANEL, weights=PANEL.w).fit(cov_type="HC3"),
    "text labels": lambda: fit_clusters(MODEL, PANEL.firm.map("firm {}".format)),
    "two-way": lambda: fit_clusters(MODEL, PANEL[["firm", "year"]].to_numpy()),
    "two-way list": lambda: fit_clusters(MODEL, [PANEL.firm, PANEL.year]),
    "dropped rows": lambda: fit_clusters(smf.ols("y ~ x", INCOMPLETE), COMPLETE.firm),
    "arrays": lambda: fit_clusters(sm.OLS(INCOMPLETE.y, sm.add_constant(INCOMPLETE.x), "drop"), COMPLETE.firm),
    "HAC": lambda: MODEL.fit(cov_type="HAC", cov_kwds={"maxlags": 3}),
    "HAC, default lag": lambda: MODEL.fit(cov_type="HAC", cov_kwds={"maxlags": None, "use_correction": True}),
}


@pytest.mark.parametrize("name", STATSMODELS_FITS)
def test_statsmodels_estimator_is_read_from_fit(name, against):
    verdicts = check_fit(STATSMODELS_FITS[name](), against=against)
    assert [verdicts[name] for name in ("std_error", "vcov", "f_statistic")] == ["agrees"] * 3
    assert verdicts["p_value"] == NORMAL


def test_cluster_df_applies_to_every_test(against):
    fit = smf.ols("y ~ x * g", PANEL).fit().get_robustcov_results("cluster", groups=PANEL.firm)
    verdicts = check_fit(fit, hypothesis=["x = 1", "gb = gc"], ss_type=2, against=against)
    assert verdicts["std_error"] == verdicts["hypothesis_statistic"] == "agrees"
    assert {verdicts[name] for name in ("p_value", "confint", "hypothesis_p_value", "anova_p_value")} == {CLUSTER_DF}


@pytest.mark.parametrize("formula", ["y ~ 0 + g + x", "y ~ 0 + x + one"])
def test_wald_f_excludes_implicit_intercept(formula):
    fit = smf.ols(formula, PANEL.assign(one=1.0)).fit(cov_type="HC3")
    assert check_fit(fit)["f_statistic"] == "R² is about another baseline"
    fit._results._cache["fvalue"] = 3.0
    assert "f_statistic differs" in get_failure(fit)


@pytest.mark.parametrize("use_t", [False, True])
def test_convention_does_not_excuse_another_error(use_t):
    fit = MODEL.fit(use_t=use_t, **BY_FIRM)
    fit._results._cache["pvalues"] = fit._results.pvalues * (1 + 1e-8)
    assert "p_value [" in get_failure(fit)


def test_normal_distribution_is_no_convention_for_classical_errors():
    assert NORMAL in get_failure(MODEL.fit(use_t=False))


def test_labels_follow_rows_of_given_data():
    fit = fit_clusters(smf.ols("y ~ x", INCOMPLETE), COMPLETE.firm)
    assert check_fit(fit, "y ~ x", INCOMPLETE[["y", "x"]])["std_error"] == "agrees"
    fit = fit_clusters(smf.ols("y ~ x", PANEL, subset=PANEL.z > 0), PANEL.firm[PANEL.z > 0])
    assert check_fit(fit, "y ~ x", PANEL, subset="z > 0")["std_error"] == "agrees"


@pytest.mark.parametrize(
    ("settings", "covariance", "cause"),
    [
        ({"cov_type": "HC1"}, "HC3", "another HC type"),
        ({"cov_type": "HC1"}, None, "are robust"),
        ({}, ClusterCovariance(PANEL.firm), "are classical"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}, NeweyWestCovariance(), "not prewhitened"),
    ],
)
def test_covariance_argument_overrides_estimator_of_fit(settings, covariance, cause):
    message = get_failure(MODEL.fit(**settings), covariance=covariance)
    assert cause in message
    assert "no known cause" not in message


def test_zero_weights_are_diagnosed_under_hc1():
    fit = smf.wls("y ~ x", PANEL, weights=PANEL.w * (PANEL.time > 4)).fit(cov_type="HC1")
    message = get_failure(fit)
    assert "zero weight are counted" in message
    assert "no known cause" not in message


@pytest.mark.parametrize("group", ["firm", INCOMPLETE.firm, INCOMPLETE.firm.tolist()])
def test_bare_values_take_covariance(group):
    values = {"coef": (fit := fit_clusters(smf.ols("y ~ x", COMPLETE), COMPLETE.firm)).params, "std_error": fit.bse}
    values["coef"] = values["coef"].to_numpy()
    assert check_fit(values, "y ~ x", INCOMPLETE, covariance=ClusterCovariance(group))["std_error"] == "agrees"


@pytest.mark.parametrize(
    "group",
    ["year", INCOMPLETE.year],
)
def test_parity_fit_supplies_its_cluster_column(group):
    verdicts = check_fit(parity.lm("y ~ x", INCOMPLETE), covariance=ClusterCovariance("firm", group))
    assert verdicts["std_error"] == verdicts["p_value"] == "agrees"


def test_tables_and_diagnostics_of_statsmodels_fit(against):
    diagnostics = ["vif", "breusch_pagan", "breusch_godfrey", "reset"]
    fit = smf.ols("y ~ x + z + w", PANEL).fit()
    verdicts = check_fit(fit, ss_type=3, hypothesis="x = 2 * z", diagnostics=diagnostics, against=against)
    prefixes = ["anova", "hypothesis", *diagnostics[1:]]
    assert {verdicts[name] for name in ["vif_gvif", *(f"{prefix}_p_value" for prefix in prefixes)]} == {"agrees"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cov_type": "hac-groupsum", "cov_kwds": {"time": PANEL.year.to_numpy(), "maxlags": 1}}, "'hac-groupsum'"),
        ({"cov_type": "HAC", "cov_kwds": {"maxlags": 2, "kernel": "uniform"}}, "kernel weights_uniform"),
        ({"cov_type": "fixed scale"}, "'fixed scale'"),
    ],
)
def test_estimator_without_counterpart_is_refused(settings, message):
    with pytest.raises(parity.ParityError, match=message):
        check_fit(MODEL.fit(**settings))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "HC9"}, "covariance must be"),
        ({"covariance": ClusterCovariance("town")}, "'town' is not in the data"),
        ({"covariance": ClusterCovariance([1, 2])}, "each of the data's 60 rows"),
        ({"covariance": ClusterCovariance(PANEL.firm[::-1])}, "index"),
        ({"covariance": "HC1"}, "no quantity that depends on covariance="),
        ({"hypothesis": "x = 1"}, "no quantity that depends on hypothesis="),
        ({"hypothesis": "town = 1"}, "town"),
        ({"ss_type": 2}, "no quantity that depends on ss_type="),
        ({"diagnostics": ["vif"]}, "no quantity that depends on diagnostics='vif'"),
    ],
)
def test_invalid_option_is_refused(options, message):
    with pytest.raises(parity.ParityError, match=message):
        check_fit(MODEL.fit().params.to_numpy(), "y ~ x + z", PANEL, **options)


@pytest.mark.parametrize(
    ("settings", "ssc", "p_value_verdicts"),
    [
        ({"vcov": "hetero"}, {}, {"agrees", "small p-values underflow"}),
        ({"vcov": "HC1"}, {"k_adj": False}, {"agrees", "small p-values underflow"}),
        ({"vcov": "HC3", "weights": "w"}, {"k_adj": False}, {"agrees", "small p-values underflow"}),
        ({"vcov": {"CRV1": "firm"}}, {}, {CLUSTER_DF}),
        ({"vcov": {"CRV1": "firm + year"}}, {"G_df": "conventional"}, {CLUSTER_DF}),
        ({"vcov": {"CRV1": "firm + year + g"}}, {"G_df": "conventional"}, {CLUSTER_DF}),
        ({"vcov": {"CRV3": "firm"}}, {"k_adj": False, "G_adj": False}, {CLUSTER_DF}),
        ({"vcov": "NW", "vcov_kwargs": {"lag": 3, "time_id": "time"}}, {}, {CLUSTER_DF}),
    ],
)
def test_pyfixest_estimator_is_read_from_fit(pf, settings, ssc, p_value_verdicts, against):
    fit = pf.feols("y ~ x + z", INCOMPLETE.reset_index(drop=True), ssc=pf.ssc(**ssc), **settings)
    verdicts = check_fit(fit, data=INCOMPLETE.drop(columns="year"), hypothesis=["x = 1", "z = 0"], against=against)
    assert verdicts["std_error"] == "agrees"
    assert verdicts["p_value"] in p_value_verdicts
    assert verdicts["hypothesis_statistic"] == "the Wald statistic is chi-squared"


@pytest.mark.parametrize("vcov", ["HC2", "HC3", {"CRV1": "firm + year"}, {"CRV1": "firm + year + g"}, {"CRV3": "firm"}])
def test_pyfixest_small_sample_factor_is_diagnosed(pf, vcov, against):
    message = get_failure(pf.feols("y ~ x + z", PANEL, vcov=vcov), against=against)
    assert "another small-sample factor" in message
    assert "no known cause" not in message


@pytest.mark.parametrize(
    ("vcov", "settings", "message"),
    [
        ("DK", {"time_id": "time", "panel_id": "firm"}, "vcov='DK'"),
        ("NW", {"time_id": "time", "panel_id": "firm"}, "with a panel_id"),
        ("NW", {"time_id": "w"}, "sort them by 'w'"),
    ],
)
def test_pyfixest_estimator_without_counterpart_is_refused(pf, vcov, settings, message):
    with pytest.raises(parity.ParityError, match=message):
        check_fit(pf.feols("y ~ x", PANEL, vcov=vcov, vcov_kwargs={"lag": 2, **settings}))


def test_failure_report_has_estimator_and_no_labels():
    labels = PANEL.firm.map("confidential {}".format).tolist()
    message = get_failure(MODEL.fit(), covariance=ClusterCovariance(labels))
    assert "sandwich::vcovCL" in message
    assert "confidential" not in message


def test_robust_fit_of_port_has_only_comparable_quantities():
    names = describe_fit(MODEL.fit(**BY_FIRM)).values.keys()
    assert {"coef", "sigma", "r_squared"} <= names
    assert not {"std_error", "p_value", "f_statistic"} & names
