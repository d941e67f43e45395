"""`rtol`, `atol` and `precision` widen the tolerances of real values, and never turn a wrong result into a pass."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import parity
from parity.verify.laws import LAWS, LINE_LAWS, check_law
from parity.verify.lines import Sample, samples
from tests.householder import decompose_qr

CARS = parity.dataset("cars")
CARS_COEF = np.array([-301042 / 17125, 26937 / 6850])  # from the sums of the integer data


def solve_qr(X, y, dtype=float, tol=1e-7):
    X, y = np.asarray(X, dtype), np.asarray(y, dtype)
    if y.ndim > 1:
        return np.column_stack([solve_qr(X, column, dtype, tol) for column in y.T])
    kept, R, effects = decompose_qr(X, y, tol)
    coef = np.full(X.shape[1], np.nan, dtype)
    coef[kept] = linalg.solve_triangular(R, effects[: len(kept)])
    return coef


def solve_float32(X, y):
    return solve_qr(X, y, np.float32, 1e-6)


def make_scaled_solver(factor):
    return lambda X, y: solve_qr(X, y) * factor


def assert_cars_fit(values, **options):
    return parity.assert_matches_r(values, "dist ~ speed", CARS, against="exact", **options)


def find_coef_finding(findings):
    return next(finding for finding in findings if finding.quantity == "coef" and not finding.printed)


@pytest.mark.parametrize("target", [{"rtol": 1e-6}, {"atol": 1e-5}, {"rtol": np.float32(1e-6)}], ids=repr)
def test_stated_target_is_applied(target):
    assert find_coef_finding(assert_cars_fit(CARS_COEF * (1 + 1e-7), **target)).verdict == "agrees"
    with pytest.raises(AssertionError, match=f"the stated target {next(iter(target))}="):
        assert_cars_fit(CARS_COEF * (1 + 1e-5), **target)


def test_target_below_derived_tolerance_has_no_effect():
    assert find_coef_finding(assert_cars_fit(CARS_COEF * (1 + 1e-15), rtol=1e-20)).verdict == "agrees"


@pytest.mark.parametrize(
    "target", [{"rtol": -1}, {"atol": math.nan}, {"rtol": math.inf}, {"rtol": "1"}, {"precision": "float16"}], ids=repr
)
def test_invalid_target_is_rejected(target):
    for call in (
        parity.check,
        parity.suite,
        lambda subject, **options: check_law(LAWS["row-order"], subject, **options),
    ):
        with pytest.raises(parity.ParityError, match=next(iter(target))):
            call("numpy", **target)


@pytest.mark.parametrize(
    "wrong_values",
    [{"rank": 3}, {"df_residual": 47}, {"names": ("a", "b")}, {"sigma": math.nan}, {"sigma": math.inf}],
    ids=repr,
)
def test_target_does_not_apply_to_counts_labels_or_nan(wrong_values):
    subject = parity.Subject(
        "wrong",
        lambda case: (
            {"coef": CARS_COEF}
            | {name: value if name == "names" else np.array(float(value)) for name, value in wrong_values.items()}
        ),
    )
    findings = parity.check(subject, parity.cases("cars-line"), rtol=1e300, atol=1e300, precision="float32")
    assert {finding.quantity for finding in findings if finding.fails} == wrong_values.keys()


@pytest.mark.parametrize(
    ("coef", "target"),
    [([5.0, 5.0], {"rtol": 10}), ([0.0, 0.0], {"rtol": 1}), ([1.0, 1.0], {"rtol": 1e9}), ([-17.6, 9.0], {"atol": 10})],
)
def test_wide_target_does_not_pass_wrong_coefficients(coef, target):
    with pytest.raises(parity.ParityError, match="the stated target leaves no digit"):
        assert_cars_fit(np.array(coef), **target)
    with pytest.raises(AssertionError, match="no coefficient is verified"):
        assert_cars_fit({"coef": coef, "rank": 2}, **target)


def test_atol_applies_to_zero_coefficient():
    data = pd.DataFrame({"x": [-2.0, -1, 1, 2], "y": [-4.0, -3, 3, 4]})  # the line is 0 + 2.2 x
    findings = parity.assert_matches_r(np.array([1e-9, 2.2]), "y ~ x", data, against="exact", atol=1e-8)
    assert find_coef_finding(findings).verdict == "agrees"


def test_float32_solver_passes_catalog():
    cases = [case for case in parity.cases() if case.name != "nist-filip-default-tol"]  # its rank needs float64
    findings = parity.check(solve_float32, cases, precision="float32")
    assert [finding.case for finding in findings if finding.fails] == []
    assert sum(finding.quantity == "coef" and finding.verdict == "agrees" for finding in findings) > 130


def test_float32_target_rejects_two_percent_error():
    findings = parity.check(make_scaled_solver(1.02), parity.cases("mtcars"), precision="float32")
    assert {finding.verdict for finding in findings if finding.quantity == "coef"} - {"unsupported"} == {"differs"}


def test_float32_overflow_is_inconclusive():
    def solve_finite(X, y):
        return linalg.lstsq(X.astype("f4"), y.astype("f4"))[0]

    (finding,) = parity.check(solve_finite, parity.cases("huge-predictor"), precision="float32")
    assert finding.verdict == "inconclusive"
    assert parity.check(solve_finite, parity.cases("huge-predictor"))[0].verdict == "error"


@pytest.mark.parametrize(("rtol", "verdict"), [(0, "differs"), (1e-6, "agrees"), (10, "inconclusive")])
def test_target_applies_to_published_values(rtol, verdict):
    findings = parity.check(make_scaled_solver(1 + 1e-7), parity.cases("nist-norris"), rtol=rtol)
    assert {finding.verdict for finding in findings if finding.printed and finding.quantity == "coef"} == {verdict}


@pytest.mark.parametrize("law", LINE_LAWS, ids=lambda law: law.name)
def test_target_applies_to_laws(law):
    options = {"examples": 10, "strategy": samples(wide=False)}
    assert check_law(law, make_scaled_solver(1 + 1e-7), rtol=1e-6, **options).verdict == "agrees"
    assert check_law(law, solve_float32, precision="float32", examples=10).verdict == "agrees"


@pytest.mark.parametrize("target", [{"rtol": 1e-6}, {"precision": "float32"}], ids=repr)
def test_law_fails_beyond_target(target):
    finding = LAWS["slope-from-correlation"].finding(make_scaled_solver(1.02), Sample([0, 1, 2], [0, 1, 5]), **target)
    assert finding.verdict == "differs"
    assert finding.error == pytest.approx(0.02 * 2.5)
    assert f"{next(iter(target))}=" in finding.python_snippet


def test_agreeing_finding_has_error_and_tolerance_of_worst_element():
    findings = parity.check(lambda X, y: CARS_COEF * [1 + 3e-7, 1 + 5e-7], parity.cases("cars-line"), rtol=1e-6)
    finding = find_coef_finding(findings)
    assert (finding.error, finding.tolerance) == pytest.approx((5e-7 * CARS_COEF[1], 1e-6 * CARS_COEF[1]), rel=1e-6)


def test_private_case_has_only_rounded_measurements():
    case = replace(parity.cases("cars-line")[0], private=True)
    subject = parity.Subject("zeros", lambda case: {"coef": CARS_COEF, "fitted": np.zeros(50)})
    findings = [finding for finding in parity.check(subject, [case], "exact", rtol=1e-6) if finding.error is not None]
    assert {finding.quantity: finding.error > finding.tolerance for finding in findings} == {
        "coef": False,
        "fitted": True,
    }
    for finding in findings:
        assert {math.frexp(finding.error)[0], math.frexp(finding.tolerance)[0]} <= {0, 0.5}
