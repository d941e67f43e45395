"""The accuracy of the solvers against the exact oracle, and the reproducibility and memory use of large fits."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import parity
import parity.data.blocks
from parity.core.accuracy import count_correct_digits
from parity.references.exact.oracle import compute_exact_result

pytestmark = pytest.mark.filterwarnings("ignore::parity.ParityWarning")


@pytest.mark.parametrize(
    "case", [case for case in parity.cases("nist-") if case.published_values], ids=lambda case: case.name
)
def test_nist_is_within_half_a_digit_of_the_limit_of_doubles(case):
    def count_min_digits(values, quantity):
        published_values = [published for published in case.published_values if published.quantity == quantity]
        return min(
            count_correct_digits(float(values[quantity].flat[published.index]), published.printed)
            for published in published_values
        )

    actual, exact = parity.ask("parity", case), compute_exact_result(case).values
    for quantity in ("coef", "std_error", "sigma", "r_squared"):
        assert count_min_digits(actual, quantity) >= count_min_digits(exact, quantity) - 0.5, quantity


def generate_data(row_count, *, spread=1.0, shift=0.0, noise=1.0, order="shuffled"):
    rng = np.random.default_rng(row_count)
    X = rng.normal(size=(row_count, 1)) + spread * rng.normal(size=(row_count, 3)) + shift
    if order == "sorted":
        X = X[X[:, 0].argsort()]
    if order == "outlying first":
        X[:3] *= 1e4
    y = 2 + X @ [1, -2, 0.5] + noise * rng.normal(size=row_count)
    return pd.DataFrame(X, columns=list("abc")).assign(y=y, w=rng.exponential(size=row_count))


def build_weighted_arrays(case):
    sqrt_weights = np.sqrt(case.data.w.to_numpy()) if case.weights else np.ones(len(case.data))
    X = np.column_stack([np.ones(len(case.data)), case.data[list("abc")]])
    return X * sqrt_weights[:, None], case.data.y.to_numpy() * sqrt_weights


def compute_error_ratio(case, coef, std_error):
    """Return the largest error of `coef` and `std_error`, divided by the first-order error bound of Householder QR.

    QR solves a problem in which each column of [X y] is perturbed by a relative amount e (Higham, Accuracy and
    Stability of Numerical Algorithms, theorem 20.3). The probabilistic value of e for sums of n terms is sqrt(n)
    units of roundoff (Higham and Mary, 2019). With C = inv(X'X), residuals r and s = |y| + sum_j |b_j| |x_j|:

        |db_i| <= e (sqrt(C_ii) s + sum_j |C_ij| |x_j| |r|)
        |d se_i| / se_i <= e (sum_j |C_ij| |x_j| / sqrt(C_ii) + s / |r|)
    """
    X, y = build_weighted_arrays(case)
    exact = compute_exact_result(case, ["coef", "std_error", "sigma"]).values
    perturbation = np.sqrt(len(X)) * 2.0**-53
    inverse = np.linalg.inv(np.linalg.qr(X, "r"))
    covariance = inverse @ inverse.T
    unscaled_std_errors = np.sqrt(covariance.diagonal())
    column_norms = np.linalg.norm(X, axis=0)
    residual_norm = exact["sigma"] * np.sqrt(len(X) - X.shape[1])
    size = np.linalg.norm(y) + np.abs(exact["coef"]) @ column_norms
    sensitivity = np.abs(covariance) @ column_norms
    coef_bound = perturbation * (unscaled_std_errors * size + sensitivity * residual_norm)
    std_error_bound = perturbation * (sensitivity / unscaled_std_errors + size / residual_norm)
    coef_ratios = np.abs(coef - exact["coef"]) / coef_bound
    std_error_ratios = np.abs(std_error / exact["std_error"] - 1) / std_error_bound
    return max(coef_ratios.max(), std_error_ratios.max())


@pytest.mark.parametrize("row_count", [2_000, 6_410, 27_000])  # float64 starts above 6,400, or 26,214 unweighted
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "shape",
    [
        {},
        *({"spread": spread} for spread in (0.3, 1e-2, 1e-5)),
        {"shift": 1e5, "order": "sorted"},
        {"order": "outlying first"},
        {"noise": 1e-5, "order": "sorted"},
        {"noise": 1e-12, "shift": 10},
    ],
    ids=str,
)
def test_all_solvers_are_within_qr_error_bound(row_count, weights, shape):
    case = parity.Case("generated", "y ~ a + b + c", generate_data(row_count, **shape), weights=weights)
    table = parity.lm(case.formula, case.data, weights).summary().coefficients
    assert compute_error_ratio(case, table.estimate.to_numpy(), table.std_error.to_numpy()) <= 1


@pytest.mark.parametrize("row_count", [2_010, 20_000])
@pytest.mark.parametrize("shape", [{"spread": 1e-5}, {"shift": 1e5, "order": "sorted"}], ids=str)
def test_normal_equations_exceed_qr_error_bound(row_count, shape):
    case = parity.Case("generated", "y ~ a + b + c", generate_data(row_count, **shape))
    X, y = build_weighted_arrays(case)
    coef = np.linalg.solve(X.T @ X, X.T @ y)
    sigma = np.linalg.norm(y - X @ coef) / np.sqrt(row_count - X.shape[1])
    assert compute_error_ratio(case, coef, sigma * np.sqrt(np.linalg.inv(X.T @ X).diagonal())) > 10


@pytest.mark.parametrize("row_count", [50, 60_000])
@pytest.mark.parametrize(("fraction", "kept"), [(0, False), (0.98e-7, False), (1.02e-7, True), (1e-5, True)])
def test_aliasing_threshold_matches_r_in_small_and_large_fits(row_count, fraction, kept):
    signs = np.resize(
        [1.0, -1.0], row_count
    )  # orthogonal to the intercept, so the orthogonal part of x is `fraction` of its norm
    fit = parity.lm("y ~ x", {"y": np.arange(row_count) % 7, "x": 1 + fraction * signs})
    assert fit.rank == 1 + kept


def test_wide_design_with_aliased_columns_and_lazy_terms():
    rng, row_count = np.random.default_rng(1), 52_000
    group = rng.integers(60, size=row_count)
    frame = pd.DataFrame({"g": group, "half": group // 30, "x": rng.integers(1, 9, row_count)})
    frame["y"] = frame.g % 5 + 3 * frame.x**2
    frame.loc[::1000, "y"] = np.nan
    fit = parity.lm("y ~ factor(g) + factor(half) + I(x^2)", frame)
    np.testing.assert_array_equal(fit.coef, [*np.arange(60) % 5, np.nan, 3])
    assert np.abs(fit.residuals).max() < 1e-12


def test_blockwise_fit_agrees_with_exact_oracle():
    frame = generate_data(51_000).assign(g=np.resize(list("uvwxyz"), 51_000))
    frame.loc[::97, "a"] = np.nan
    frame.loc[::13, "w"] = 0
    case = parity.Case("large", "y ~ a + log(abs(b)) + g + offset(c)", frame, weights="w", new=frame[:9])
    assert {finding.verdict for finding in parity.check("parity", [case], "exact")} == {"agrees"}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        *((formula, {}) for formula in ("y ~ a", "a ~ b", "a ~ 0", "cbind(y, a) ~ b", "y ~ b + offset(a)")),
        *((formula, {}) for formula in ("y ~ b - a", "y ~ I(a > 0)", "y ~ a:w", "y ~ g + a", "y ~ h", "y ~ b:h")),
        ("y ~ a", {"weights": "w"}),
        ("y ~ b", {"offset": "a"}),
        ("y ~ b", {"subset": "a > 0"}),
        ("y ~ g + a", {"contrasts": {"g": [[1], [-1]]}}),
    ],
    ids=str,
)
def test_missing_value_in_last_row_of_long_data_is_detected(formula, options):
    labels = np.resize(["u", "v"], 60_000)
    frame = generate_data(60_000).assign(g=labels, h=labels)
    frame.loc[59_999, ["a", "w", "g", "h"]] = np.nan, 0, "only here", None
    fit = parity.lm(formula, frame, **options)
    assert list(fit.dropped) == [59_999]
    np.testing.assert_allclose(fit.coef, parity.lm(formula, frame[:-1], **options).coef, rtol=1e-12)
    with pytest.raises(parity.ParityError, match="missing in row 60000"):
        parity.lm(formula, frame, na_action="fail", **options)


@pytest.mark.parametrize("scale", [1e-300, 1e-170, 1e170, 1e300])
@pytest.mark.parametrize("row_count", [6, 48_000])
def test_fit_is_accurate_at_extreme_scales(scale, row_count):
    x, y = np.resize([1.0, 2, 3, 4, 5, 6], row_count), np.resize([2.0, 3, 7, 8, 9, 13], row_count)
    fit = parity.lm("y ~ x", {"y": y * scale, "x": x * scale})
    assert fit.coef["x"] == pytest.approx(74 / 35, rel=1e-14)
    assert fit.summary().r_squared == pytest.approx(float(Fraction(37**2) / Fraction(35, 2) / 82), rel=1e-14)


def test_slope_overflow_does_not_affect_other_results():
    x, y = np.arange(1.0, 7), np.array([2.0, 3, 7, 8, 9, 13])
    fit = parity.lm("y ~ x", {"y": y * 1e10, "x": x * 1e-301})
    assert fit.coef["x"] == np.inf
    assert fit.fitted.to_numpy() == pytest.approx((7 + 74 / 35 * (x - 3.5)) * 1e10, rel=1e-14)
    assert np.sign(fit.vcov()).to_numpy().tolist() == [[1, -1], [-1, 1]]


def test_result_is_bit_identical_for_any_thread_count(monkeypatch):
    frame = generate_data(300_000, spread=0.05)
    pool_sizes = set()

    def create_pool(max_workers, **options):
        pool_sizes.add(max_workers)
        return ThreadPoolExecutor(max_workers, **options)

    def fit_with_threads(thread_count):
        monkeypatch.setattr(os, "process_cpu_count", lambda: thread_count)
        with threadpool_limits(thread_count):
            return parity.lm("y ~ (a + b + c)^2", frame).summary().coefficients.to_numpy().tobytes()

    monkeypatch.setattr(parity.data.blocks, "ThreadPoolExecutor", create_pool)
    assert len({fit_with_threads(thread_count) for thread_count in (1, 2, 4, 1)}) == 1
    assert pool_sizes == {1, 2, 4}


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ poly(x, 12) + ns(x, 8):y2", "y ~ g + I(x > 2)"])
def test_large_fit_does_not_materialize_model_matrix(formula):
    rng, row_count = np.random.default_rng(2), 1_000_000
    frame = pd.DataFrame(rng.random((row_count, 3)), columns=["y", "x", "y2"])
    frame["g"] = pd.Categorical(rng.integers(40, size=row_count))
    tracemalloc.start()
    parity.lm(formula, frame).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * row_count + 100e6  # the dense design alone would take 168 MB or more


def test_overlapping_fits_in_several_threads_restore_the_blas_thread_count():
    frame = generate_data(50_000)
    with ThreadPoolExecutor(4) as pool:
        expected = [library["num_threads"] for library in threadpool_info()]
        for _ in range(5):
            list(pool.map(lambda _: parity.lm("y ~ a + b + c", frame).summary("HC3"), range(8)))
            assert [library["num_threads"] for library in threadpool_info()] == expected
