"""Planted faults in robust covariances, tests and tables, most of them statsmodels' or pyfixest's own results."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import parity
from parity import ClusterCovariance, NeweyWestCovariance


def make_panel(row_count=60):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "z": rng.normal(size=row_count)})
    data["g"], data["firm"] = rng.choice(list("abc"), row_count), rng.integers(8, size=row_count)
    data["time"], data["year"] = np.arange(row_count), np.arange(row_count) % 6
    data["w"] = rng.uniform(0.5, 2, row_count)
    noise = rng.normal(size=row_count) * (1 + abs(data.x))
    return data.assign(y=1 + data.x + noise + data.year / 3 + data.firm % 3)


PANEL = make_panel()
MODEL = smf.ols("y ~ x + z", PANEL)
BY_FIRM = {"cov_type": "cluster", "cov_kwds": {"groups": PANEL.firm}}


def plant(values, cause, formula="y ~ x + z", **options):
    subject = parity.Subject("planted", lambda case: {name: np.asarray(value) for name, value in values.items()})
    return subject, parity.Case("planted", formula, PANEL, **options), cause


def plant_std_errors(covariance, cause, factor=1, **fit_arguments):
    return plant({"std_error": MODEL.fit(**fit_arguments).bse * factor}, cause, covariance=covariance)


def plant_lag(covariance, cause, lag):
    return plant_std_errors(covariance, cause, cov_type="HAC", cov_kwds={"maxlags": lag})


def plant_unweighted_scores(covariance, sum_scores):
    fit = smf.wls("y ~ x + z", PANEL, weights=PANEL.w).fit()
    influence = fit.model.exog * fit.resid.to_numpy()[:, None] @ fit.normalized_cov_params.to_numpy()
    return plant({"std_error": np.sqrt(sum_scores(influence))}, "left out of", covariance=covariance, weights="w")


def plant_table(ss_type, fitted_type):
    table = anova_lm(smf.ols("y ~ g * x", PANEL).fit(), typ=fitted_type)
    values = {"anova_sum_sq": table["sum_sq"], "anova_f_value": table["F"]}
    return plant(values, "another type", "y ~ g * x", ss_type=ss_type)


def compute_smaller_count_errors():
    """Return two-way errors in which each term has the factor of the 6 years."""
    settings = {"groups": PANEL[["firm", "year"]].to_numpy(), "use_correction": False}
    return MODEL.fit(cov_type="cluster", cov_kwds=settings).bse * np.sqrt(6 / 5 * 59 / 57)


def compute_jackknife_errors():
    """Return the errors from refitting the weighted model without each firm."""
    subsets = [PANEL, *(PANEL[PANEL.firm != firm] for firm in PANEL.firm.unique())]
    coef, *refitted = (smf.wls("y ~ x + z", rows, weights=rows.w).fit().params for rows in subsets)
    return np.sqrt(sum((other - coef) ** 2 for other in refitted))


COVARIANCE_FAULTS = {
    "classical for HC3": plant_std_errors("HC3", "are classical"),
    "classical for clusters": plant_std_errors(ClusterCovariance("firm"), "are classical"),
    "HC1 for HC3": plant_std_errors("HC3", "another HC type", cov_type="HC1"),
    "HC0 for HC1": plant_std_errors("HC1", "another HC type", cov_type="HC0"),
    "HC2 for HC3, as vcov": plant({"vcov": MODEL.fit().cov_HC2}, "another HC type", covariance="HC3"),
    "clustered HC1 for HC3": plant_std_errors(ClusterCovariance("firm", hc_type="HC3"), "another HC type", **BY_FIRM),
    "one-way for two-way": plant_std_errors(ClusterCovariance("firm", "year"), "dimension is ignored", **BY_FIRM),
    "HC1 for clusters": plant_std_errors(ClusterCovariance("firm"), "dimension is ignored", cov_type="HC1"),
    "other clusters": plant_std_errors(ClusterCovariance("year"), None, **BY_FIRM),
    "scaled HC3": plant_std_errors("HC3", "small-sample factor", np.sqrt(60 / 57), cov_type="HC3"),
    "clusters without G / (G - 1)": plant_std_errors(
        ClusterCovariance("firm"), "small-sample factor", np.sqrt(7 / 8), **BY_FIRM
    ),
    "smaller cluster count": plant(
        {"std_error": compute_smaller_count_errors()},
        "small-sample factor",
        covariance=ClusterCovariance("firm", "year"),
    ),
    "weighted jackknife": plant(
        {"std_error": compute_jackknife_errors()},
        "cluster jackknife",
        covariance=ClusterCovariance("firm", hc_type="HC3"),
        weights="w",
    ),
    "clustered errors 12% too small": plant_std_errors(ClusterCovariance("firm"), None, 0.88, **BY_FIRM),
    "no prewhitening": plant_lag(NeweyWestCovariance(3), "not prewhitened", 3),
    "no prewhitening, fixed lag": plant_lag(NeweyWestCovariance(), "not prewhitened", 2),
    "bandwidth as lag": plant_lag(NeweyWestCovariance(3, prewhite=False), "another lag", 4),
    "unweighted HC0 scores": plant_unweighted_scores("HC0", lambda influence: (influence**2).sum(axis=0)),
    "unweighted cluster scores": plant_unweighted_scores(
        ClusterCovariance("firm", hc_type="HC0"),
        lambda influence: 8 / 7 * (pd.DataFrame(influence).groupby(PANEL.firm).sum() ** 2).sum(),
    ),
    "normal intervals": plant({"confint": MODEL.fit(cov_type="HC1").conf_int()}, "intervals come", covariance="HC1"),
    "cluster df": plant(
        {"p_value": MODEL.fit(use_t=True, **BY_FIRM).pvalues}, "G − 1", covariance=ClusterCovariance("firm")
    ),
    "chi-squared test": plant(
        {"hypothesis_statistic": MODEL.fit().wald_test("x = 1, z = 0", use_f=False, scalar=True).statistic},
        "chi-squared",
        hypothesis=("x = 1", "z = 0"),
    ),
    "type I for II": plant_table(2, 1),
    "type II for I": plant_table(None, 2),
    "type III for II": plant_table(2, 3),
}
