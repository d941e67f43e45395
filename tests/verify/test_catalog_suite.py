"""parity's own implementations, checked through `parity.suite` as a user's would be."""

import pytest

import parity
from parity.subjects.closed_forms import has_closed_form

test_lm = parity.suite("parity")
test_lm_fit = parity.suite("parity-arrays")
test_closed_forms = parity.suite("closed-forms", filter(has_closed_form, parity.cases()), laws=False)

# Where lm returns NA for the slope, fit_line either raises an error or estimates it.
test_fit_line = parity.suite(
    "parity-line",
    declared={
        "single-row:refusal": "one row has no slope",
        "constant-predictor:refusal": "a constant x has no slope",
        "predictor-too-far-from-zero:coef": "it centres x, and so keeps the slope that R drops",
        "predictor-too-far-from-zero:fitted": "as above",
        "predictor-too-far-from-zero:residuals": "as above",
    },
)

test_lm_against_live_r = pytest.mark.live_r(parity.suite("parity", against="r", laws=False))

PREDICTION_QUANTITIES = "predict predict_se confidence_interval prediction_interval"
COVARIANCE_QUANTITIES = "std_error t_value p_value vcov confint f_statistic"

# `closer` does not fail a check, so a fault that made the oracle side with parity against R would pass unnoticed.
# Each of these cases triggers a known fault of R. Add an entry only after confirming that R is wrong.
EXPECTED_CLOSER_QUANTITIES = {
    "diamond-centred": PREDICTION_QUANTITIES,
    "predict-share-of-max": PREDICTION_QUANTITIES,
    "predict-in-sd-units": PREDICTION_QUANTITIES,
    "predict-cut-in-three": PREDICTION_QUANTITIES,
    "offset-with-last-term-dropped": "drop1_rss drop1_aic drop1_p_value",
    "two-offsets-and-two-responses": "predict",
    # sandwich's result changes when rows of zero weight, which take no part in the fit, are removed.
    "hc1-wls-zeros": COVARIANCE_QUANTITIES,
    "cluster-wls-zeros": COVARIANCE_QUANTITIES,
    "newey-west-wls-zeros": COVARIANCE_QUANTITIES,
    "integer-product-overflows": (
        "rows design response coef fitted residuals df_residual sigma std_error t_value p_value vcov confint r_squared "
        "adj_r_squared f_statistic log_lik aic bic anova_df anova_sum_sq anova_f_value anova_p_value drop1_rss "
        "drop1_aic drop1_p_value hat_values rstandard rstudent cooks_distance dffits dfbetas"
    ),
}


def find_closer_findings(findings):
    """A case on the real rows, which is present only with PARITY_DATA, counts as its synthetic counterpart."""
    return {
        (finding.case.removesuffix("-rows"), finding.quantity) for finding in findings if finding.verdict == "closer"
    }


def test_catalog_has_exactly_the_expected_closer_findings():
    actual = find_closer_findings(parity.check("parity"))
    expected = {(case, name) for case, names in EXPECTED_CLOSER_QUANTITIES.items() for name in names.split()}
    assert actual == expected


def test_closed_forms_have_exactly_the_expected_closer_findings():
    findings = parity.check("closed-forms", filter(has_closed_form, parity.cases()))
    actual = find_closer_findings(findings)
    assert actual == {("diamond-centred", "predict")}


def test_published_prediction_is_unsupported_for_subject_without_predictions():
    findings = parity.check("numpy", parity.cases("diamond-line")[:1], against="exact")
    assert {finding.verdict for finding in findings if finding.printed and finding.quantity == "predict"} == {
        "unsupported"
    }
