"""The covariance estimators against sandwich and lmtest."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import parity
from parity import ClusterCovariance, NeweyWestCovariance
from parity.references.r.installation import ensure_r_packages, find_r_home

pytestmark = [pytest.mark.live_r, pytest.mark.filterwarnings("ignore::parity.errors.ParityWarning")]

CLUSTER_GROUPS = [("firm",), ("pair",), ("firm", "year"), ("firm", "year", "pair")]
ESTIMATORS = {f'vcovHC(fit, "HC{number}")': f"HC{number}" for number in range(5)}
ESTIMATORS |= {
    f'vcovCL(fit, used[c({", ".join(map(repr, groups))})], type = "{hc_type}")': ClusterCovariance(
        *groups, hc_type=hc_type
    )
    for groups in CLUSTER_GROUPS
    for hc_type in ("HC0", "HC1", "HC2", "HC3")
}
ESTIMATORS |= {
    "NeweyWest(fit)": NeweyWestCovariance(),
    "NeweyWest(fit, prewhite = FALSE)": NeweyWestCovariance(prewhite=False),
    "NeweyWest(fit, lag = 0)": NeweyWestCovariance(lag=0),
    "NeweyWest(fit, lag = 4, adjust = TRUE)": NeweyWestCovariance(lag=4, adjust=True),
    "NeweyWest(fit, lag = 100, prewhite = FALSE)": NeweyWestCovariance(lag=100, prewhite=False),
}
MODELS = [
    ("y ~ x + z", {}),
    ("y ~ 1", {}),
    ("y ~ 0 + x + z", {}),
    ("y ~ 0 + x + one + z", {"weights": "w"}),
    ("y ~ 0 + I(2 * one) + x + z", {}),
    ("y ~ x * g + z", {"weights": "w"}),
    ("y ~ x + z", {"weights": "zero_w", "subset": "z > 1.5"}),
    ("y ~ incomplete + offset(z)", {"na_action": "exclude", "weights": "zero_w"}),
    ("y ~ x + I(2 * x) + z", {}),
    ("y ~ g * h", {}),
]
PRINTED_FORMULAS = ["y ~ x * g", "I(1e4 * y) ~ I(1e7 * x)", "y ~ x + I(2 * x) + z"]


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(1), np.arange(180)
    x, w = rng.normal(size=180), rng.uniform(0.5, 3, 180)
    g = rng.choice(list("abc"), 180)
    return pd.DataFrame(
        {
            "y": x + rng.normal(size=180) * (1 + abs(x)) + np.sin(rows / 4) * 2,
            "x": x,
            "z": 3 + np.cos(rows / 9) + rng.normal(size=180),
            "one": 1.0,
            "incomplete": np.where(rows % 11, x, np.nan),
            "w": w,
            "zero_w": np.where(rows % 7, w, 0),
            "g": g,
            "h": np.where(g == "c", "u", rng.choice(list("uv"), 180)),
            "firm": rng.choice([f"firm{index}" for index in range(14)], 180),
            "year": rows // 12,
            "pair": rows // 2,
        }
    )


@pytest.fixture(scope="module")
def r_output(data, tmp_path_factory):
    """R's output by key. R fits only the rows of positive weight, because sandwich miscounts the others."""
    ensure_r_packages(["sandwich", "lmtest"])
    directory = tmp_path_factory.mktemp("covariance")
    data.to_csv(directory / "data.csv", index=False)
    lines = ["library(sandwich); library(lmtest); data <- read.csv('data.csv')"]
    lines.append("emit <- function(key, values) cat('@', key, '@', sprintf('%.17g', values), '\\n')")
    for index, (formula, options) in enumerate(MODELS):
        weights, subset = options.get("weights", "NULL"), options.get("subset", "TRUE")
        lines += [
            f"used <- subset(data, {subset} & {options.get('weights', 1)} > 0)",
            f"fit <- lm({formula}, used, weights = {weights}); used <- used[names(resid(fit)), ]",
            *(f"emit('{index} {number}', {call})" for number, call in enumerate(ESTIMATORS)),
        ]
    lines += [
        "fit <- lm(y ~ x * g + z, data, weights = w); V <- vcovCL(fit, ~ firm)",
        "wald <- unlist(waldtest(fit, vcov = V)[2, 3:4])",
        "emit('tests', c(coeftest(fit, V), coefci(fit, level = 0.9, vcov. = V), wald))",
    ]
    for formula in PRINTED_FORMULAS:
        lines.append(f"fit <- lm({formula}, data); cat('@ {formula} @'); print(coeftest(fit, vcovHC(fit)))")
    (directory / "script.R").write_text("\n".join(lines))
    command = ["env", "LC_ALL=C.UTF-8", find_r_home() / "bin" / "Rscript", "--vanilla", "script.R"]
    parts = subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8", check=True).stdout.split("@")
    return dict(zip(map(str.strip, parts[1::2]), parts[2::2], strict=True))


@pytest.mark.parametrize("index", range(len(MODELS)), ids=[formula for formula, _ in MODELS])
def test_covariance_matches_sandwich(data, r_output, index):
    formula, options = MODELS[index]
    fit = parity.lm(formula, data, **options)
    is_kept = fit.coef.notna()
    for number, (call, covariance) in enumerate(ESTIMATORS.items()):
        expected = np.array(r_output[f"{index} {number}"].split(), float).reshape(fit.rank, fit.rank)
        atol, is_negative = 1e-11 * abs(expected).max(), expected.diagonal() < 0
        expected[is_negative] = expected[:, is_negative] = np.nan
        actual = fit.vcov(covariance)
        assert_allclose(actual.loc[is_kept, is_kept], expected, 1e-9, atol, err_msg=call)
        assert actual.loc[~is_kept].isna().all(axis=None)


def test_summary_and_intervals_match_lmtest(data, r_output):
    fit, covariance = parity.lm("y ~ x * g + z", data, weights="w"), ClusterCovariance("firm")
    summary, intervals = fit.summary(covariance), fit.confint(0.9, covariance=covariance)
    actual = [*summary.coefficients.to_numpy().T.flat, *intervals.to_numpy().T.flat]
    actual += [summary.f_statistic.value, summary.f_statistic.p_value]
    assert_allclose(actual, np.array(r_output["tests"].split(), float), 1e-9)


@pytest.mark.parametrize("formula", PRINTED_FORMULAS)
def test_summary_prints_as_coeftest(data, r_output, formula):
    assert str(parity.lm(formula, data).summary("HC3")).startswith(r_output[formula] + "Covariance: HC3\n")
