"""The laws of inference: correct subjects satisfy them, faulty subjects violate them, and others skip them."""

import re
from dataclasses import replace

import numpy as np
import pytest

import parity
from parity.verify.laws import INFERENCE_LAWS, LAWS, check_law
from parity.verify.lines import Sample

FOR_EACH_LAW = pytest.mark.parametrize("law", INFERENCE_LAWS, ids=lambda law: law.name)
SAMPLE = Sample([1, 2, 4, 7, 7], [3, 1, 6, 8, 11])


def fit_robust_line(x, y, covariance=None):
    """Compute HC1 and clustered standard errors from the textbook formulas."""
    if covariance is None:
        raise parity.UnsupportedError("only robust errors")
    q, r = np.linalg.qr(np.column_stack([np.ones(len(x)), x]))
    scores = q * (y - q @ (q.T @ y))[:, None]
    factor = len(y) / (len(y) - 2)
    if isinstance(covariance, parity.ClusterCovariance):
        (labels,) = covariance.groups
        scores = np.array([scores[labels == label].sum(axis=0) for label in set(labels)])
        factor = len(scores) / (len(scores) - 1) * (len(y) - 1) / (len(y) - 2)
    return {"std_error": np.linalg.norm(np.linalg.solve(r, scores.T), axis=1) * np.sqrt(factor)}


def make_faulty_subject(quantity, compute_value):
    """Return parity's `lm` with `quantity` replaced by `compute_value(case, values)`."""

    def compute_values(case):
        values = parity.ask("parity", case)
        return values | {quantity: compute_value(case, values)}

    return parity.Subject("faulty", compute_values)


def omit_cluster_factor(case, values):
    return values["std_error"] * np.sqrt(1 - bool(case.cluster_columns) / len(case.data))


def use_maximum_likelihood_variance(case, values):
    return values["hypothesis_statistic"] * len(case.data) / values["df_residual"]


def ignore_contrasts(case, values):
    return parity.ask("parity", replace(case, contrasts=None))["anova_sum_sq"]


def report_type_iii(case, values):
    return parity.ask("parity", replace(case, ss_type=3))["anova_sum_sq"][1:]


FAULTS = {
    "clusters-of-one-row": ("std_error", omit_cluster_factor),
    "f-is-t-squared": ("hypothesis_statistic", use_maximum_likelihood_variance),
    "balanced-types-agree": ("anova_sum_sq", ignore_contrasts),
    "type-ii-ignores-contrasts": ("anova_sum_sq", report_type_iii),
}


@FOR_EACH_LAW
def test_parity_satisfies_law(law):
    finding = check_law(law, "parity")
    assert finding.verdict == "agrees", finding.note


def test_textbook_formulas_satisfy_cluster_law():
    finding = check_law(LAWS["clusters-of-one-row"], fit_robust_line, examples=100)
    assert finding.verdict == "agrees", finding.note


@FOR_EACH_LAW
def test_law_detects_fault(law):
    finding = law.finding(make_faulty_subject(*FAULTS[law.name]), SAMPLE)
    assert finding.verdict == "differs", finding.note
    actual, expected = map(float, re.search(r" is (\S+), not (\S+), for x = ", finding.note).groups())
    assert abs(actual - expected) > finding.tolerance


@FOR_EACH_LAW
@pytest.mark.parametrize(("rtol", "verdict"), [(0, "differs"), (1e-6, "agrees")])
def test_error_in_ninth_digit_needs_stated_target(law, rtol, verdict):
    quantity = FAULTS[law.name][0]

    def perturb_one_side(case, values):
        is_perturbed = case.cluster_columns or case.hypothesis or (case.ss_type and case.contrasts)
        return values[quantity] * (1 + 1e-9 * bool(is_perturbed))

    assert law.finding(make_faulty_subject(quantity, perturb_one_side), SAMPLE, rtol=rtol).verdict == verdict


@FOR_EACH_LAW
@pytest.mark.parametrize("subject", ["numpy", lambda formula, data: 1 / 0], ids=["arrays", "formula"])
def test_subject_without_parameter_is_unsupported(law, subject):
    assert check_law(law, subject).verdict == "unsupported"


@pytest.mark.parametrize("name", ["clusters-of-one-row", "f-is-t-squared"])
@pytest.mark.parametrize("sample", [Sample([1, 2], [3, 7]), Sample([1, 2, 4], [2, 4, 8]), Sample([1, 1, 1], [2, 4, 8])])
def test_perfect_fit_or_constant_predictor_is_inconclusive(name, sample):
    assert LAWS[name].finding("parity", sample).verdict == "inconclusive"
