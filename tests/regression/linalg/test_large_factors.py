"""Large factors and wide designs against the exact oracle and R, with their memory use and reproducibility."""

import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import parity
from parity.references.exact.oracle import compute_exact_result

pytestmark = pytest.mark.filterwarnings("ignore::parity.ParityWarning")

WIDE_TERMS = " + ".join(f"m{index}" for index in range(36))
FORMULAS = [
    "y ~ x + g",
    "y ~ 0 + g + x",
    "y ~ g + h + x",
    "y ~ parent + g + x",  # nested factors
    "y ~ constant_in_g + x + g",
    "y ~ g + I(x / 1e6) + I(x / 3e5) + poly(x, 2) + I(x^2) + year",  # several aliased columns
    "y ~ g + mover",  # nearly nested factors
    "y ~ g * year",
    "y ~ x:g + flag",
    "y ~ g * flag + x",
    "y ~ rare * h",  # empty cells
    "y ~ g * poly(year, 2, raw = TRUE)",
    "cbind(y, x) ~ g + year",
    f"y ~ {WIDE_TERMS}",
    f"y ~ {WIDE_TERMS} + I(m0 + m1) + x",
]


def generate_data(row_count, level_count=15):
    generator = np.random.default_rng(row_count)
    shares = 1 / np.arange(level_count, 0, -1) ** 1.5  # the reference level is the rarest
    g = generator.choice(level_count, row_count, p=shares / shares.sum())
    g[: 4 * level_count] = np.arange(4 * level_count) % level_count
    data = pd.DataFrame(generator.normal(50, size=(row_count, 36)), columns=WIDE_TERMS.split(" + "))
    factors = {
        "g": g,
        "h": generator.integers(13, size=row_count),
        "parent": g // 3,
        "mover": np.where(np.arange(row_count) < level_count, g + 1, g) % level_count,
        "rare": (np.arange(row_count) % 40).clip(0, 2),
    }
    return data.assign(
        **{name: pd.Categorical(codes) for name, codes in factors.items()},
        x=generator.normal(size=row_count),
        year=generator.uniform(1990, 2020, row_count),
        constant_in_g=np.sqrt(g + 1),
        flag=generator.random(row_count) < 0.4,
        w=np.exp(generator.normal(size=row_count)) * (np.arange(row_count) % 100 != 99),
        y=lambda data: data.x + g + generator.normal(size=row_count),
    )


def assert_agrees(case, reference):
    verdicts = {finding.quantity: finding.verdict for finding in parity.check("parity", [case], reference)}
    assert {name for name, verdict in verdicts.items() if verdict in ("differs", "error")} == set()
    assert verdicts["coef"] == verdicts["std_error"] == verdicts["residuals"] == "agrees"


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula[:20] + formula[20:][-16:])
@pytest.mark.parametrize("reference", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
def test_fit_agrees_with_reference(formula, reference):
    data = generate_data(500 if reference == "exact" else 2_500)
    new = data[:20].assign(x=data.x[:20].mask(data.index[:20] == 3), g=data.g[:20].mask(data.index[:20] == 5))
    assert_agrees(parity.Case("factors", formula, data, weights="w", new=new), reference)


def test_leverage_keeps_its_digits_with_barely_connected_factors():
    data = generate_data(600)
    data["w"] = np.where(data.index < 15, 1e-6, 1)  # only these rows tell `mover` from `g`
    case = parity.Case("factors", "y ~ g + mover + x", data, weights="w")
    expected = compute_exact_result(case, ["hat_values"]).values["hat_values"]
    np.testing.assert_allclose(parity.lm(case.formula, data, "w").hatvalues(), expected, rtol=2e-12)


def test_prediction_keeps_its_digits_for_rows_that_break_the_relation_of_aliased_columns():
    data = generate_data(300, level_count=40)
    data = data.assign(near=data.x + 1e-8 * data.m0, copy=3 * data.x)
    new = data[:20].assign(near=data.m1[:20], copy=data.m2[:20])
    case = parity.Case("factors", "y ~ g * x + copy + near + year", data, new=new)
    expected = compute_exact_result(case, ["predict", "predict_se"]).values
    actual = parity.lm(case.formula, data).predict(new, se_fit=True)
    np.testing.assert_allclose(actual["fit"], expected["predict"], rtol=1e-11)
    np.testing.assert_allclose(actual["se_fit"], expected["predict_se"], rtol=1e-11)


@pytest.mark.parametrize("contrast", ["contr.sum", "contr.helmert", "contr.poly", "contr.SAS"])
def test_interaction_agrees_with_exact_oracle_under_any_contrast(contrast):
    data = generate_data(400, level_count=17)  # up to 32 columns are solved from dense rows
    assert_agrees(parity.Case("factors", "y ~ g * x", data, contrasts={"g": contrast}), "exact")


@pytest.mark.live_r
@pytest.mark.parametrize(
    "covariance",
    [
        "HC1",
        "HC3",
        parity.ClusterCovariance("g"),
        parity.ClusterCovariance("g", "h"),
        parity.ClusterCovariance("h", hc_type="HC2"),
        parity.NeweyWestCovariance(lag=2, prewhite=False),
    ],
    ids=str,
)
def test_inference_agrees_with_r(covariance):
    options = {"ss_type": 2, "diagnostics": ("vif", "breusch_pagan", "breusch_godfrey", "reset", "step")}
    assert_agrees(
        parity.Case(
            "factors", "y ~ g * x + year", generate_data(2_100, level_count=17), covariance=covariance, **options
        ),
        "r",
    )


@pytest.mark.parametrize("row_count", [34, 60])
def test_design_with_few_rows_agrees_with_exact_oracle(row_count):
    case = parity.Case("short", f"y ~ I(m0 - m1) + {WIDE_TERMS}", generate_data(row_count, level_count=3))
    verdicts = {finding.quantity: finding.verdict for finding in parity.check("parity", [case], "exact")}
    assert verdicts["coef"] == verdicts["rank"] == "agrees"


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ g * x", f"y ~ {WIDE_TERMS} + x"])
@pytest.mark.parametrize("row_count", [200, 2_500])
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_t_values_do_not_depend_on_extreme_units(formula, row_count, scale):
    data = generate_data(row_count)
    scaled_fit = parity.lm(formula, data.assign(x=data.x * scale, y=data.y * scale))
    for covariance in (None, "HC1"):
        expected = parity.lm(formula, data).summary(covariance).coefficients.t_value
        np.testing.assert_allclose(scaled_fit.summary(covariance).coefficients.t_value, expected, rtol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ g:x"])
@pytest.mark.parametrize("column", ["g", "x", "y"])
def test_late_missing_value_is_dropped_and_infinity_is_refused(formula, column):
    data = generate_data(60_000)[["y", "x", "g"]]
    assert list(parity.lm(formula, data.assign(**{column: data[column].mask(data.index == 59_000)})).dropped) == [
        59_000
    ]
    with pytest.raises(parity.ParityError, match="infinite or undefined in row 59001"):
        parity.lm(formula, data.assign(x=data.x.mask(data.index == 59_000, np.inf)))


def test_group_means_of_many_levels_take_little_memory():
    generator, row_count, level_count = np.random.default_rng(0), 200_000, 600
    codes = generator.permutation(row_count) % level_count
    data = pd.DataFrame({"g": pd.Categorical(codes), "y": generator.integers(100, size=row_count)})
    data["cluster"] = generator.integers(50_000, size=row_count)
    tracemalloc.start()
    fit = parity.lm("y ~ 0 + g", data)
    variances = np.diag(fit.vcov(parity.ClusterCovariance("cluster", hc_type="HC0")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # the dense design would take 960 MB
    counts = np.bincount(codes)
    means = np.bincount(codes, data.y) / counts  # the sums are exact
    np.testing.assert_allclose(fit.coef, means, rtol=1e-14)
    np.testing.assert_allclose(fit.hatvalues(), 1 / counts[codes], rtol=1e-14)
    cluster_sums = (data.y - means[codes]).groupby([codes, data.cluster]).sum()
    cluster_count = data.cluster.nunique()
    expected = (cluster_sums**2).groupby(level=0).sum() / counts**2 * cluster_count / (cluster_count - 1)
    np.testing.assert_allclose(variances, expected, rtol=1e-11)


def test_wide_result_is_bit_identical_for_any_thread_count(monkeypatch):
    data = generate_data(60_000, level_count=400)

    def fit_with_threads(thread_count):
        monkeypatch.setattr(os, "process_cpu_count", lambda: thread_count)
        with threadpool_limits(thread_count):
            return parity.lm("y ~ x + g + h", data, "w").summary("HC1").coefficients.to_numpy().tobytes()

    assert len({fit_with_threads(thread_count) for thread_count in (1, 2, 4)}) == 1


def test_newey_west_does_not_depend_on_whether_the_scores_are_stored(monkeypatch):
    fit = parity.lm("y ~ x + g", generate_data(20_000))
    expected = fit.vcov(parity.NeweyWestCovariance())
    monkeypatch.setattr("parity.regression.inference.newey_west._MAX_STORED_SCORES", 0)
    np.testing.assert_allclose(fit.vcov(parity.NeweyWestCovariance()), expected, rtol=1e-9)


@pytest.mark.parametrize("row_count", [100, 3_000])
def test_aliased_model_tests_only_estimable_hypotheses(row_count):
    data = generate_data(row_count)
    fit = parity.lm("y ~ g + x + year + I(x + 2 * year + 5)", data)
    hypothesis = "2 * x = year"  # adding the aliased column changes both sides equally
    expected = parity.lm("y ~ g + x + year", data).test_hypothesis(hypothesis).statistic
    assert fit.test_hypothesis(hypothesis, singular_ok=True).statistic == pytest.approx(expected, rel=1e-10)
    for hypothesis in ("x = year", "(Intercept) = 0"):
        with pytest.raises(parity.ParityError, match="cannot be estimated"):
            fit.test_hypothesis(hypothesis, singular_ok=True)
