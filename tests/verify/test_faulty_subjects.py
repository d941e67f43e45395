"""Correct subjects pass within the tolerances, and faulty subjects fail with the right diagnosis."""

import platform

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import parity
from parity.core.finding import get_exit_status
from parity.references.r.live import LiveR
from parity.verify import comparison
from tests.householder import least_squares


def list_failures(findings):
    return [
        (finding.case, finding.quantity, finding.got, finding.expected, finding.tolerance, finding.note)
        for finding in findings
        if finding.fails
    ]


def test_householder_qr_passes_catalog():
    findings = parity.check(least_squares)
    assert list_failures(findings) == []
    compared_cases = {
        finding.case for finding in findings if finding.quantity == "coef" and finding.verdict in ("agrees", "closer")
    }
    plain_cases = [case for case in parity.cases() if not (case.covariance or case.hypothesis or case.ss_type)]
    assert len(compared_cases) > 0.9 * len(plain_cases)


@pytest.mark.live_r
def test_r_with_other_blas_kernels_passes_catalog():
    cases, results_by_kernel = parity.cases(), []
    for kernel in (
        ("ARMV8", "NEOVERSEN1") if platform.machine() in ("aarch64", "arm64") else ("Prescott", "Sandybridge")
    ):
        live_r = LiveR({"OPENBLAS_CORETYPE": kernel})
        results_by_kernel.append({case: live_r.compute_result(case).values for case in cases})
        live_r.close()
        findings = parity.check(parity.Subject(kernel, results_by_kernel[-1].get), cases)
        assert list_failures(findings) == []
        assert get_exit_status(findings) == 0
    first, second = ([values.get("coef", 0) for values in results.values()] for results in results_by_kernel)
    differing_count = sum(not np.array_equal(*pair, equal_nan=True) for pair in zip(first, second, strict=True))
    assert differing_count > 10, "the kernels gave identical results: this test needs an R built on OpenBLAS"


def replace_quantity(quantity, compute_value):
    """Return the correct subject with `quantity` replaced by `compute_value(values, X, y)`."""

    def subject(X, y, weights=None, new=None):
        values = least_squares(X, y, weights, new=new)
        return values | {quantity: compute_value(values, X, y)}

    return subject


def wrap_lm(transform_formula=str, transform_data=lambda data: data, **options):
    """Return a subject that calls `parity.lm` on a transformed formula or transformed data."""
    return lambda formula, data: parity.lm(transform_formula(formula), transform_data(data), **options)


def compute_coef(X, y):
    return least_squares(X, y)["coef"]


def solve_in_float32(X, y):
    return np.linalg.lstsq(X.astype(np.float32), y.astype(np.float32))[0]


def solve_normal_equations(X, y):
    return np.linalg.solve(X.T @ X, X.T @ y)


def fit_counting_zero_weights(X, y, weights):
    return least_squares(X * np.sqrt(weights)[:, None], y * np.sqrt(weights))


def compute_robust_std_errors(values, X, y):
    return np.sqrt(np.linalg.pinv(X) ** 2 @ values["residuals"] ** 2)


def compute_centred_r_squared(values, X, y):
    return 1 - (values["residuals"] ** 2).sum() / ((y - y.mean()) ** 2).sum()


def sort_levels_by_code_point(data):
    return data.assign(fruit=pd.Categorical(data["fruit"], sorted(set(data["fruit"]))))


def fit_with_xor(formula, data):
    return compute_coef(
        np.column_stack([np.ones(len(data)), data["speed"], data["speed"] ^ 2]), data["dist"].to_numpy(float)
    )


def fit_line_in_one_pass(x, y):
    slope = ((x * y).mean() - x.mean() * y.mean()) / ((x * x).mean() - x.mean() ** 2)
    return y.mean() - slope * x.mean(), slope


def fit_with_mixed_divisors(x, y):
    slope = np.cov(x, y)[0, 1] / np.var(x)
    return y.mean() - slope * x.mean(), slope


def fit_without_converging(X, y):
    coef, scales = np.zeros(X.shape[1]), np.linalg.norm(X, axis=0)
    for _ in range(300):
        coef += X.T @ (y - X @ coef) / scales**2 / len(coef)
    return coef


# Each entry: the subject, a case that exposes its fault, the first differing quantity, and a substring of the cause.
FAULTS = {
    "relative error of 1e-9": (lambda X, y: compute_coef(X, y) * (1 + 1e-9), "cars-line", "coef", None),
    "1e-9 in the slope alone": (lambda X, y: compute_coef(X, y) * [1, 1 + 1e-9], "galton-line", "coef", None),
    "1e-9 in sigma": (
        replace_quantity("sigma", lambda values, *_: values["sigma"] * (1 + 1e-9)),
        "cars-line",
        "sigma",
        None,
    ),
    "float32": (solve_in_float32, "cars-line", "coef", "single precision"),
    "rounded": (lambda X, y: compute_coef(X, y).round(6), "cars-line", "coef", "rounded"),
    "normal equations": (solve_normal_equations, "nist-longley", "coef", "conditioning"),
    "one-pass sums": (fit_line_in_one_pass, "predictor-far-from-zero", "coef", "conditioning"),
    "ridge": (lambda X, y: np.linalg.solve(X.T @ X + 1e-6 * np.eye(2), X.T @ y), "cars-line", "coef", None),
    "too few iterations": (fit_without_converging, "cars-line", "coef", "stopped early"),
    "n for n − 1 in the slope": (fit_with_mixed_divisors, "galton-line", "coef", None),
    "n for n − 1 in sigma": (
        replace_quantity("sigma", lambda values, X, y: y.std()),
        "galton-mean",
        "sigma",
        "divisor",
    ),
    "n − 1 for n − p": (
        replace_quantity("sigma", lambda values, *_: values["residuals"].std(ddof=1)),
        "cars-line",
        "sigma",
        "divisor",
    ),
    "pseudo-inverse": (lambda X, y: np.linalg.pinv(X) @ y, "complementary-indicators", "coef", "pseudo-inverse"),
    "zero for NA": (lambda X, y: np.nan_to_num(compute_coef(X, y)), "sum-of-columns", "coef", "is 0 where"),
    "NA left out": (
        lambda X, y: pd.Series(compute_coef(X, y)).dropna(),
        "sum-of-columns",
        "coef",
        "aliased coefficient is left",
    ),
    "no test for aliasing": (lambda X, y: least_squares(X, y, tol=0), "nearly-collinear-dropped", "coef", "is kept"),
    "aliasing threshold too large": (
        lambda X, y: least_squares(X, y, tol=1e-2),
        "nearly-collinear-kept",
        "coef",
        "is dropped",
    ),
    "unscaled SVD": (lambda X, y: np.linalg.lstsq(X, y), "unix-timestamp-predictor", "coef", "singular value"),
    "no intercept": (lambda X, y: compute_coef(X[:, 1:], y), "cars-line", "coef", "intercept is left out"),
    "slope first": (lambda x, y: np.polyfit(x, y, 1), "cars-line", "coef", "terms are in another order"),
    "x and y swapped": (lambda x, y: np.polyfit(y, x, 1)[::-1], "cars-line", "coef", None),
    "last row dropped": (lambda X, y: compute_coef(X[:-1], y[:-1]), "galton-line", "coef", None),
    "ignored weights": (lambda X, y, weights: compute_coef(X, y), "weighted-r-squared", "coef", "weights are ignored"),
    "squared weights": (lambda X, y, weights: least_squares(X, y, weights**2), "weighted-r-squared", "coef", "squared"),
    "zero weights counted": (
        lambda X, y, weights: {
            name: fit_counting_zero_weights(X, y, weights)[name] for name in ("coef", "df_residual", "sigma")
        },
        "zero-weights",
        "df_residual",
        "zero weight",
    ),
    "ignored offset": (lambda X, y, offset: compute_coef(X, y), "offset-term", "coef", "offset is ignored"),
    "Python's reference level": (
        wrap_lm(transform_data=sort_levels_by_code_point),
        "mixed-case-labels",
        "names",
        "reference level",
    ),
    "last level as reference": (
        lambda formula, data: parity.lm(formula, data, contrasts={"group": "contr.SAS"}).coef.to_numpy(),
        "plantgrowth-one-way",
        "coef",
        "reference level",
    ),
    "^ as XOR": (fit_with_xor, "cars-quadratic", "coef", "XOR"),
    "missing values filled": (
        wrap_lm(transform_data=lambda data: data.fillna(0)),
        "airquality-ozone",
        "rows",
        "other rows",
    ),
    "R² about the mean": (
        replace_quantity("r_squared", compute_centred_r_squared),
        "through-the-origin",
        "r_squared",
        "baseline",
    ),
    "AIC without sigma": (
        replace_quantity("aic", lambda values, *_: values["aic"] - 2),
        "cars-line",
        "aic",
        "variance parameter",
    ),
    "AIC off by 3": (replace_quantity("aic", lambda values, *_: values["aic"] - 3), "cars-line", "aic", None),
    "robust errors": (replace_quantity("std_error", compute_robust_std_errors), "cars-line", "std_error", "robust"),
    "p-values underflow": (
        replace_quantity(
            "p_value", lambda values, *_: 2 * (1 - stats.t.cdf(abs(values["t_value"]), values["df_residual"]))
        ),
        "tiny-p-value",
        "p_value",
        "underflow",
    ),
    "tiny p-values tripled": (
        replace_quantity("p_value", lambda values, *_: 3 * values["p_value"]),
        "galton-line",
        "p_value",
        None,
    ),
    "one-sided": (
        replace_quantity("p_value", lambda values, *_: values["p_value"] / 2),
        "cars-line",
        "p_value",
        "one-sided",
    ),
    "z for t": (
        replace_quantity("p_value", lambda values, *_: 2 * stats.norm.sf(abs(values["t_value"]))),
        "cars-line",
        "p_value",
        "normal",
    ),
    "residuals negated": (
        replace_quantity("residuals", lambda values, *_: -values["residuals"]),
        "cars-line",
        "residuals",
        "opposite sign",
    ),
    "fitted values sorted": (
        replace_quantity("fitted", lambda values, *_: np.sort(values["fitted"])),
        "mtcars-line",
        "fitted",
        None,
    ),
    "incomplete new rows dropped": (
        replace_quantity("predict", lambda values, *_: values["predict"][~np.isnan(values["predict"])]),
        "missing-rows-in-newdata",
        "predict",
        "missing value are dropped",
    ),
    "NaN everywhere": (
        lambda X, y: {name: np.nan * values for name, values in least_squares(X, y).items()},
        "cars-line",
        "coef",
        None,
    ),
    "NaN on a perfect fit": (lambda X, y: [np.nan, np.nan], "exact-line", "coef", None),
    "infinities": (lambda X, y: [np.inf, -np.inf], "cars-line", "coef", None),
    "zeros on a singular fit": (lambda X, y: np.zeros(X.shape[1]), "sum-of-columns", "coef", None),
    "one coefficient too many": (lambda X, y: [*compute_coef(X, y), 0], "cars-line", "coef", None),
    "scalar result": (lambda X, y: 1.0, "nist-wampler1", "coef", None),
    "no coefficients": (lambda X, y: [], "cars-line", "coef", None),
    "fits a model that R refuses": (lambda formula, data: [0.0], "one-level-factor", "refusal", None),
}


@pytest.mark.parametrize(("subject", "case", "quantity", "cause"), FAULTS.values(), ids=FAULTS)
def test_fault_is_reported_at_first_differing_quantity(subject, case, quantity, cause):
    findings = parity.check(subject, parity.cases(case)[:1])
    assert get_exit_status(findings) == 1
    assert "error" not in {finding.verdict for finding in findings}
    first = next(finding for finding in findings if finding.fails)
    assert (first.verdict, first.quantity, first.follows_from) == ("differs", quantity, None)
    assert cause in first.cause.name if cause else first.cause is None


def test_downstream_differences_link_to_root_difference():
    findings = parity.check(lambda X, y, weights: least_squares(X, y), parity.cases("weighted-r-squared"))
    root_by_quantity = {finding.quantity: finding.follows_from for finding in findings if finding.fails}
    assert root_by_quantity.pop("coef") is None
    assert {"sigma", "p_value", "aic"} <= root_by_quantity.keys()
    assert set(root_by_quantity.values()) == {"coef"}


@pytest.mark.parametrize(
    "quantity", ["fitted", "residuals", "sigma", "std_error", "t_value", "p_value", "r_squared", "aic", "hat_values"]
)
def test_second_fault_does_not_inherit_cause_of_first(quantity):
    def subject(X, y, weights):
        values = least_squares(X, y)
        return values | {quantity: 1.01 * values[quantity]}

    findings = parity.check(subject, parity.cases("weighted-r-squared"))
    failures = {finding.quantity: finding for finding in findings if finding.fails}
    assert failures["coef"].cause.name == "the weights are ignored"
    assert (failures[quantity].follows_from, failures[quantity].cause) == (None, None)


def test_tiny_coefficient_error_does_not_explain_large_later_error():
    def subject(formula, data):
        fit = parity.lm(formula, data)
        return {"coef": fit.coef.round(9), "anova_sum_sq": [1.0, 2.0]}

    findings = parity.check(subject, parity.cases("cars-line")[:1])
    failures = {finding.quantity: finding for finding in findings if finding.fails}
    assert failures["coef"].cause.name == "the coefficients are rounded"
    assert (failures["anova_sum_sq"].follows_from, failures["anova_sum_sq"].cause) == (None, None)


def test_permuted_coefficients_do_not_explain_wrong_sigma():
    def subject(formula, data):
        fit = parity.lm(formula, data)
        return {"coef": fit.coef[::-1], "sigma": 2 * fit.summary().sigma}

    findings = parity.check(subject, parity.cases("galton-line"))
    assert [(finding.quantity, finding.follows_from) for finding in findings if finding.fails] == [
        ("names", None),
        ("sigma", None),
    ]


@pytest.mark.parametrize("return_value", [None, {}, "coefficients", object(), {"coef": None}, {"coef": ["a", "b"]}])
def test_non_numeric_result_fails(return_value):
    assert get_exit_status(parity.check(lambda X, y: return_value, parity.cases("cars-line"))) == 1


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit])
def test_subject_exception_fails_only_its_case(error):
    def subject(X, y):
        if len(y) == 50:
            raise error
        return compute_coef(X, y)

    findings = parity.check(subject, [*parity.cases("cars-line")[:1], *parity.cases("galton-line")])
    assert {finding.case: finding.verdict for finding in findings if finding.verdict != "unsupported"} == {
        "cars-line": "error",
        "galton-line": "agrees",
    }


def test_subject_without_quantities_does_not_pass():
    assert get_exit_status(parity.check(parity.Subject("silent", lambda case: {}), parity.cases("galton"))) == 2


def test_mutating_inputs_does_not_affect_later_checks():
    def overwrite_inputs(X, y):
        coef = compute_coef(X, y)
        X[:], y[:] = 0, 0
        return coef

    assert get_exit_status(parity.check(overwrite_inputs, parity.cases("cars-line")[:1] * 2)) == 0


def test_missing_tolerance_is_an_error(monkeypatch):
    compute_tolerances = comparison.compute_tolerances

    def omit_sigma_tolerance(*arguments):
        return {name: value for name, value in compute_tolerances(*arguments).items() if name != "sigma"}

    monkeypatch.setattr(comparison, "compute_tolerances", omit_sigma_tolerance)
    with pytest.raises(parity.ParityError, match="no tolerance was derived for sigma"):
        parity.check(least_squares, parity.cases("galton-line"))
