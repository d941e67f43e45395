"""Subjects on cases with a covariance, a hypothesis or a type of sums of squares."""

import subprocess

import numpy as np
import pytest
import statsmodels.api as sm

import parity
from parity import ClusterCovariance, NeweyWestCovariance
from parity.references import get_reference
from parity.references.r.installation import find_r_home
from tests.verify.covariance_faults import PANEL

DATA = PANEL.assign(x=PANEL.x.mask(PANEL.time % 9 == 2), firm=PANEL.firm.map("firm {}".format))


def make_case(formula="y ~ x + z", **options):
    return parity.Case("panel", formula, DATA, **options)


def check_case(subject, **options):
    return {finding.quantity: finding for finding in parity.check(subject, [make_case(**options)], "exact")}


@pytest.mark.parametrize(("name", "value"), [("covariance", "HC1"), ("hypothesis", "x = 1"), ("ss_type", 2)])
def test_function_without_parameter_is_unsupported(name, value):
    (finding,) = check_case(lambda formula, data: parity.lm(formula, data), **{name: value}).values()
    assert finding.verdict == "unsupported"
    assert f"add a `{name}` parameter" in finding.note


def test_array_function_receives_labels_of_its_rows():
    def fit_clusters(X, y, covariance):
        return sm.OLS(y, X).fit(cov_type="cluster", cov_kwds={"groups": covariance.groups[0]})

    findings = check_case(fit_clusters, covariance=ClusterCovariance("firm"), subset="time > 5")
    assert findings["std_error"].verdict == "agrees"


def test_formula_function_receives_all_options():
    def fit_model(formula, data, covariance, hypothesis, ss_type):
        fit = parity.lm(formula, data)
        return {
            "hypothesis_statistic": fit.test_hypothesis(hypothesis, covariance=covariance).statistic,
            "anova_f_value": fit.anova(ss_type=ss_type, covariance=covariance)["f_value"],
        }

    findings = check_case(fit_model, covariance=ClusterCovariance("firm"), hypothesis="x = 1", ss_type=3)
    assert findings["hypothesis_statistic"].verdict == findings["anova_f_value"].verdict == "agrees"


@pytest.mark.parametrize("subject", ["statsmodels", "statsmodels-arrays", "pyfixest"])
@pytest.mark.parametrize(
    "covariance",
    ["HC0", "HC1", ClusterCovariance("firm"), NeweyWestCovariance(2, False), NeweyWestCovariance(2, False, True)],
)
def test_library_fits_requested_estimator(subject, covariance):
    pytest.importorskip(subject.partition("-")[0])
    findings = check_case(subject, covariance=covariance, hypothesis="x = z", weights="w")
    assert findings["std_error"].verdict == findings["hypothesis_statistic"].verdict == "agrees"


@pytest.mark.parametrize("subject", ["statsmodels", "pyfixest", "numpy"])
@pytest.mark.parametrize("covariance", ["HC4", NeweyWestCovariance(2), ClusterCovariance("firm", hc_type="HC2")])
def test_library_without_estimator_is_unsupported(subject, covariance):
    pytest.importorskip(subject)
    assert {finding.verdict for finding in check_case(subject, covariance=covariance).values()} == {"unsupported"}


def test_only_pyfixest_clusters_in_three_dimensions():
    covariance = ClusterCovariance("firm", "x", "z")
    assert {finding.verdict for finding in check_case("statsmodels", covariance=covariance).values()} == {"unsupported"}
    assert check_case("pyfixest", covariance=covariance)["coef"].verdict == "agrees"


def test_statsmodels_subject_uses_its_own_defaults():
    findings = check_case("statsmodels", ss_type=2, diagnostics=("breusch_pagan", "breusch_godfrey"))
    assert findings["anova_sum_sq"].verdict == findings["breusch_pagan_statistic"].verdict == "agrees"
    assert findings["breusch_godfrey_statistic"].verdict == "differs"


@pytest.mark.live_r
@pytest.mark.parametrize(
    "options",
    [
        {"covariance": ClusterCovariance("firm", "year"), "weights": "w * (time > 3)", "na_action": "exclude"},
        {"covariance": NeweyWestCovariance(2)},
        {"covariance": "HC3", "subset": "time > 3"},
        {},
    ],
)
def test_snippets_print_reference_values(options, tmp_path):
    case = make_case(hypothesis=("x = 1", "z = 0"), ss_type=2, **options)
    names = ["std_error", "f_statistic", "hypothesis_statistic", "anova_f_value"]
    subject = parity.Subject("wrong", lambda case: dict.fromkeys(names, np.array(1.0)))
    findings = [finding for finding in parity.check(subject, [case], "r") if finding.fails]
    expected = get_reference("r")(case, names).values
    program = "print <- function(value, ...) cat(sprintf('%.17g', value), '\\n')\n"
    (tmp_path / "snippets.R").write_text(program + "\n".join(finding.r_snippet for finding in findings))
    command = [find_r_home() / "bin" / "Rscript", tmp_path / "snippets.R"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert len(findings) == len(names)
    for finding, line in zip(findings, output.splitlines(), strict=True):
        printed_values = np.array(line.replace("NA", "nan").split(), float)
        np.testing.assert_allclose(printed_values, expected[finding.quantity], rtol=1e-9)
    namespace = {}
    exec(findings[0].python_snippet, namespace)
    assert repr(namespace["case"].covariance) == repr(case.covariance)
    assert (namespace["case"].hypothesis, namespace["case"].ss_type) == (case.hypothesis, 2)
