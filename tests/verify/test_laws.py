"""Every law holds for correct subjects and detects at least one fault."""

import re
import subprocess
from dataclasses import replace
from fractions import Fraction
from itertools import count

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parity
from parity.core.finding import LAW
from parity.references.r.installation import find_r_home
from parity.references.r.live import get_live_r
from parity.verify.laws import LAWS, LINE_LAWS, check_law
from parity.verify.lines import Sample, compute_dot_product, samples
from parity.verify.tolerances.bounds import compute_backward_error

SEEDED_SETTINGS = settings(max_examples=100, derandomize=True, database=None, deadline=None)
FOR_EACH_LAW = pytest.mark.parametrize("law", LINE_LAWS, ids=lambda law: law.name)
SAMPLE = Sample([1, 2, 4, 7, 7], [3, 1, 6, 8, 11])


def solve_qr(X, y):
    q, r = np.linalg.qr(X)
    return np.linalg.solve(r, q.T @ y)


def fit_line_by_qr(x, y):
    return solve_qr(np.column_stack([np.ones(len(x)), x]), y)


def fit_closed_forms(formula, data):
    if formula == "y ~ 1":
        return [parity.mean(data.y)]
    if formula == "y ~ x - 1":
        return [parity.slope_through_origin(data.x, data.y)]
    fit = parity.fit_line(data.x, data.y)
    return {"coef": [fit.intercept, fit.slope], "residuals": fit.residuals}


@FOR_EACH_LAW
@pytest.mark.parametrize(
    "subject", ["parity", "parity-arrays", "parity-line", fit_closed_forms, solve_qr, fit_line_by_qr]
)
def test_correct_subject_satisfies_law(subject, law):
    finding = check_law(law, subject)
    assert finding.verdict == "agrees", finding.note
    assert (finding.case, finding.quantity, finding.reference) == (f"law-{law.name}", LAW, "laws")


@FOR_EACH_LAW
def test_statsmodels_satisfies_law_at_moderate_scales(law):
    finding = check_law(law, "statsmodels-arrays", strategy=samples(wide=False), examples=10)
    assert finding.verdict == "agrees", finding.note


# Faulty subjects


def fit_with_perturbed_slope(x, y):
    return fit_line_by_qr(x, y) * [1, 1 + 1e-9]


def fit_with_perturbed_intercept(x, y):
    return fit_line_by_qr(x, y) * [1 + 1e-9, 1]


def fit_with_mixed_divisors(x, y):
    slope = np.cov(x, y)[0, 1] / np.var(x)
    return y.mean() - slope * x.mean(), slope


def fit_through_medians(x, y):
    slope = fit_line_by_qr(x, y)[1]
    return np.median(y) - slope * np.median(x), slope


def fit_with_forced_intercept(X, y):
    return solve_qr(X, y) if X.shape[1] == 2 or np.ptp(X) == 0 else fit_line_by_qr(X[:, 0], y)[:1]


def fit_with_sd_ratio_slope(x, y):
    slope = np.sign(fit_line_by_qr(x, y)[1]) * y.std() / x.std()
    return y.mean() - slope * x.mean(), slope


def fit_median_as_intercept(X, y):
    return [np.median(y)] if (X == 1).all() else solve_qr(X, y)


def fit_ridge(X, y):
    return solve_qr(np.vstack([X, 1e-9 * np.eye(X.shape[1])]), np.append(y, np.zeros(X.shape[1])))


def fit_with_shifted_residuals(x, y):
    return {"coef": fit_line_by_qr(x, y), "residuals": y - fit_line_by_qr(x, y)[1] * x}


def fit_with_null_model_residuals(x, y):
    return {"coef": fit_line_by_qr(x, y), "residuals": y - y.mean()}


def fit_without_last_row(x, y):
    return fit_line_by_qr(x[:-1], y[:-1]) if np.ptp(x[:-1]) else fit_line_by_qr(x, y)


def solve_in_float32(X, y):
    return solve_qr(X, y).astype(np.float32)


def solve_normal_equations(X, y):
    return np.linalg.solve(X.T @ X, X.T @ y)


FAULTS = [
    ("slope-from-correlation", fit_with_perturbed_slope),
    ("slope-from-correlation", fit_with_mixed_divisors),
    ("slope-from-correlation", solve_normal_equations),
    ("through-the-means", fit_with_perturbed_intercept),
    ("through-the-means", fit_through_medians),
    ("centred-through-origin", fit_with_forced_intercept),
    ("centred-through-origin", fit_with_mixed_divisors),
    ("normalised-slope", fit_with_sd_ratio_slope),
    ("slopes-multiply", fit_with_sd_ratio_slope),
    ("mean-minimises", fit_median_as_intercept),
    ("mean-minimises", fit_through_medians),
    ("line-minimises", solve_in_float32),
    ("residuals-sum-to-zero", fit_with_shifted_residuals),
    ("residuals-sum-to-zero", fit_with_perturbed_intercept),
    ("residuals-orthogonal", fit_with_null_model_residuals),
    ("residuals-orthogonal", fit_with_perturbed_slope),
    ("change-of-units", fit_ridge),
    ("row-order", fit_without_last_row),
]


@pytest.mark.parametrize(("name", "subject"), FAULTS)
def test_law_detects_fault(name, subject):
    finding = check_law(LAWS[name], subject, examples=100)
    assert finding.verdict == "differs", finding.note
    actual, expected = map(float, re.search(r" is (\S+), not (\S+), for x = ", finding.note).groups())
    assert abs(actual - expected) > finding.tolerance


def test_every_law_has_a_fault_test():
    assert {name for name, _ in FAULTS} == {law.name for law in LINE_LAWS}


def test_counterexample_is_shrunk_and_reproduced_by_snippet(capsys):
    finding = check_law(LAWS["slope-from-correlation"], fit_with_mixed_divisors)
    assert "\n" not in finding.note
    namespace = {}
    exec(finding.python_snippet, namespace)
    assert capsys.readouterr().out == f"{finding.note}\n"
    assert len(namespace["sample"].x.values) == 2


def test_seed_determines_samples():
    def collect_responses(seed):
        responses = []
        check_law(LAWS["line-minimises"], lambda x, y: responses.append(y.tolist()) or fit_line_by_qr(x, y), seed=seed)
        return responses

    assert collect_responses(1) == collect_responses(1) != collect_responses(2)


def test_nondeterministic_subject_is_reported():
    call_counter = count()
    finding = check_law(LAWS["through-the-means"], lambda x, y: fit_line_by_qr(x, y) + (next(call_counter) == 0))
    assert finding.verdict == "differs"


@pytest.mark.parametrize("coef", [[np.nan, np.nan], [0, np.inf], [1], [1, 2, 3], [1e308, -1e308]])
def test_invalid_coefficients_differ(coef):
    assert LAWS["line-minimises"].finding(lambda x, y: coef, SAMPLE).verdict == "differs"


def test_subject_exception_gives_error_verdict():
    def reject_ties(x, y):
        if len(set(x)) < len(x):
            raise ValueError("tied\nvalues")
        return fit_line_by_qr(x, y)

    finding = check_law(LAWS["row-order"], reject_ties)
    assert finding.verdict == "error"
    assert finding.note.startswith("ValueError: tied values, for x = [")


@pytest.mark.parametrize("subject", ["closed-forms", lambda x, y: {"sigma": 1}])
def test_subject_without_coefficients_is_unsupported(subject):
    assert check_law(LAWS["mean-minimises"], subject, examples=3).verdict == "unsupported"
    with pytest.raises(parity.UnsupportedError):
        LAWS["mean-minimises"](subject, SAMPLE)


@pytest.mark.parametrize(
    "sample",
    [
        Sample([1], [2]),
        Sample([1, 1], [2, 3]),
        Sample([1e9, 1e9 + 1], [2, 3]),
        Sample([1, 2], [5, 5]),
        Sample([1, 2], [1e-200, 3e-200]),
    ],
    ids=["one row", "constant x", "aliased x", "constant y", "underflow"],
)
def test_degenerate_sample_is_inconclusive(sample):
    assert check_law(LAWS["line-minimises"], "parity", strategy=st.just(sample)).verdict == "inconclusive"
    assert not LAWS["line-minimises"]("parity", sample)


def test_coefficients_are_matched_by_name():
    def fit_with_intercept_last(formula, data):
        coef = fit_line_by_qr(data.x, data.y)[::-1]
        return {"names": ["x", "(Intercept)"], "coef": pd.Series(coef, ["x", "(Intercept)"])}

    assert LAWS["line-minimises"](fit_with_intercept_last, SAMPLE)


def test_calling_violated_law_raises_assertion_error():
    with pytest.raises(AssertionError, match=r"through-the-means: the height at mean\(x\) is .*, for x = \[1.0, 2.0"):
        LAWS["through-the-means"](fit_through_medians, SAMPLE)


@SEEDED_SETTINGS
@given(st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), min_size=1, max_size=6))
def test_laws_accept_any_finite_sample(rows):
    for law in LAWS.values():
        law("parity", Sample(*zip(*rows, strict=True)))


@pytest.mark.parametrize(("x", "y"), [([], []), ([1, 2], [1]), ([1, np.nan], [1, 2])])
def test_invalid_sample_is_rejected(x, y):
    with pytest.raises(parity.ParityError):
        Sample(x, y)


# Closed-form statistics, compared with rational arithmetic


def is_within_backward_error(actual, exact, scale, sample):
    return abs(Fraction(actual) - exact) <= compute_backward_error(len(sample.x.values), 1) * scale


@SEEDED_SETTINGS
@given(samples())
def test_centre_and_normalise_match_exact_values(sample):
    x = sample.x
    assert is_within_backward_error(parity.mean(x.values), x.mean, abs(x.mean), sample)
    assert is_within_backward_error(parity.sd(x.values), x.sd, x.sd, sample)
    for centred, normalised, exact in zip(
        parity.centre(x.values), parity.normalise(x.values), x.centred_values, strict=True
    ):
        assert is_within_backward_error(centred, exact, x.sd, sample)
        assert is_within_backward_error(normalised, exact / x.sd, 1, sample)


@SEEDED_SETTINGS
@given(samples().filter(lambda sample: sample.y.sum_of_squares))
def test_centred_and_normalised_slopes_match_exact_values(sample):
    x, y = sample.x.values, sample.y.values
    slope = parity.slope_through_origin(parity.centre(x), parity.centre(y))
    assert is_within_backward_error(slope, sample.slope, sample.y.sd / sample.x.sd, sample)
    for predictor, response in ((x, y), (y, x)):
        normalised_slope = parity.slope_through_origin(parity.normalise(predictor), parity.normalise(response))
        assert is_within_backward_error(normalised_slope, sample.correlation, 1, sample)
        assert is_within_backward_error(parity.correlation(predictor, response), sample.correlation, 1, sample)


@SEEDED_SETTINGS
@given(samples(), st.sampled_from((0, 1, -1, 1e-3, -1e-6)))
def test_mean_squared_errors_match_exact_values(sample, step):
    x, y, row_count, zero = sample.x, sample.y, len(sample.x.values), Fraction(0)
    guess = parity.mean(y.values) + step * float(y.sd)
    mse = y.sum_of_squares / row_count + (Fraction(guess) - y.mean) ** 2
    assert is_within_backward_error(parity.mse_of_guess(y.values, guess), mse, mse, sample)

    fit, slope_perturbation = parity.fit_line(x.values, y.values), step * float(y.sd / x.sd)
    origin_slope = parity.slope_through_origin(x.values, y.values) + slope_perturbation
    mse_by_line = {
        (zero, Fraction(origin_slope)): parity.mse_of_slope(x.values, y.values, origin_slope),
        (Fraction(fit.intercept), Fraction(fit.slope + slope_perturbation)): parity.mse_of_line(
            x.values, y.values, fit.intercept, fit.slope + slope_perturbation
        ),
    }
    for (intercept, slope), actual in mse_by_line.items():
        residuals = sample.compute_residuals(intercept, slope)
        rmse = Fraction(float(compute_dot_product(residuals, residuals) / row_count) ** 0.5)
        # A residual is a difference of terms of the size of y and slope * x, so its rounding error scales with them.
        assert is_within_backward_error(actual**0.5, rmse, rmse + y.sd + abs(slope) * x.sd, sample)


# Live R

R_EQUALITY_ASSERTION = "stopifnot(NROW(sides) > 1, apply(as.matrix(sides), 2, sd) < 1e-10)"


@pytest.mark.live_r
@settings(SEEDED_SETTINGS, max_examples=40)
@given(samples())
def test_generated_lines_agree_with_live_r(sample):
    cases = [sample.case(formula) for formula in ("y ~ x", "y ~ x - 1", "y ~ 1")]
    for subject in ("parity", fit_closed_forms):
        findings = parity.check(subject, cases, against="r")
        assert not [finding for finding in findings if finding.fails]
        assert any(finding.verdict in ("agrees", "closer") for finding in findings)


@pytest.mark.live_r
@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_r_snippet_prints_equal_sides(law, tmp_path):
    get_live_r().compute_result(replace(SAMPLE.case(), covariance="HC1", ss_type=2), None)  # installs R's packages
    failing_subject = parity.Subject("failing", lambda case: 1 / 0)
    script = tmp_path / "law.R"
    script.write_text(f"sides <- {{\n{law.finding(failing_subject, SAMPLE).r_snippet}\n}}\n{R_EQUALITY_ASSERTION}")
    result = subprocess.run([find_r_home() / "bin" / "Rscript", script], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
