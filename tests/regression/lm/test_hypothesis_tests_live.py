"""Hypothesis tests, type II and III tables and variance inflation, against car and lmtest in a live R."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest

import parity
from parity.references.r.installation import ensure_r_packages, find_r_home

pytestmark = [pytest.mark.live_r, pytest.mark.filterwarnings("ignore::parity.ParityWarning")]

LONG_FORMULA = "y ~ x + z + a + b + I(x^2) + I(z^2) + I(x^3) + I(z^3) + log(v) + sqrt(v) + x:z + x:a + z:b + x:v + "
LONG_FORMULA += "z:v + I(x^4) + I(z^4) + poly(firm, 2) + sin(x) + cos(z)"
MODELS = [
    ("y ~ x + z", {}),
    ("y ~ a * b * x", {}),
    ("y ~ C(a, contr.sum) * C(b, contr.sum) + poly(x, 2)", {"weights": "v"}),
    ("y ~ a * x + z", {"weights": "w"}),
    ("y ~ a * x + incomplete + offset(z)", {"subset": "firm > 0"}),
    ("y ~ 0 + a * x + b", {}),
    ("y ~ a / x + z", {}),
    ("y ~ b + a:b + a:x", {}),
    ("y ~ a * nested + x", {}),
    ("y ~ a * nested + x + offset(z)", {"weights": "w"}),
    ("y ~ 0 + a * nested", {}),
    ("y ~ x * a + I(2 * x) + z", {}),
    ("y ~ a:b + x", {}),
    ("y ~ x + a:x + a:z + I(2 * x)", {}),
    ("y ~ b + a:b + a:nested", {}),
    ("y ~ 0 + x + z + I(x + z) + a:x + b:z", {}),
    ("y ~ 1", {}),
    (LONG_FORMULA, {}),
]
# For each result: R's expression, parity's call, and the columns that correspond to those of R's table.
MARGINAL, WALD = ["sum_sq", "df", "f_value", "p_value"], ["df", "f_value", "p_value"]
CLUSTERS = parity.ClusterCovariance("firm")
RESULTS = {
    "type_2": ("Anova(fit)", lambda fit: fit.anova(ss_type=2), MARGINAL),
    "type_3": ("Anova(fit, type = 3)", lambda fit: fit.anova(ss_type=3), MARGINAL),
    "type_2_hc3": ("Anova(fit, vcov. = vcovHC(positive))", lambda fit: fit.anova(ss_type=2, covariance="HC3"), WALD),
    "type_3_cluster": (
        "Anova(fit, type = 3, vcov. = vcovCL(positive, data[names(resid(positive)), 'firm']))",
        lambda fit: fit.anova(ss_type=3, covariance=CLUSTERS),
        WALD,
    ),
    "hypothesis": (
        "linearHypothesis(fit, c('(Intercept) = 1.5', '2 * x - z = -0.25', '-z - 3 x'))",
        lambda fit: fit.test_hypothesis(["(Intercept) = 1.5", "2 * x - z = -0.25", "-z - 3 x"]).table,
        ["res_df", "rss", "df", "sum_sq", "f_value", "p_value"],
    ),
    "hypothesis_hc1": (
        "linearHypothesis(fit, rep(1, fit$rank), 2, vcov. = vcovHC(positive, 'HC1'))",
        lambda fit: fit.test_hypothesis([1] * fit.rank, 2, covariance="HC1").table,
        ["res_df", *WALD],
    ),
    "vif": ("as.matrix(vif(fit))[, 1]", lambda fit: fit.compute_vif(), ["gvif"]),
}
NESTED_FORMULAS = ["y ~ x", "y ~ x + a", "y ~ x * a + z + I(2 * z)", "y ~ z"]
R_PREAMBLE = r"""
suppressMessages({library(car); library(lmtest); library(sandwich)})
data <- read.csv("data.csv")
record <- function(key, expression) {
  result <- tryCatch(suppressMessages(suppressWarnings(expression)), error = function(error) NULL)
  if (is.null(result)) return(invisible())
  writeLines(sprintf("%.17g", unlist(result)), paste0(key, ".values"))
  writeLines(capture.output(print(result)), paste0(key, ".txt"))
}
"""


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(7)
    row_count = 120
    frame = pd.DataFrame(generator.normal(size=(row_count, 3)).round(3), columns=["x", "z", "y"])
    frame["a"], frame["b"] = generator.choice(list("pqr"), row_count), generator.choice(list("st"), row_count)
    frame["nested"] = np.where(frame["a"] == "r", "k", generator.choice(list("klm"), row_count))
    frame["y"] += frame["x"] + (frame["a"] == "q")
    frame["v"], frame["w"] = generator.integers(1, 9, row_count), generator.integers(0, 4, row_count)
    frame["firm"] = np.arange(row_count) % 15
    frame["incomplete"] = frame["z"].abs().mask(frame.index % 11 == 0)
    return frame


@pytest.fixture(scope="module")
def r_directory(data, tmp_path_factory):
    ensure_r_packages(["car", "lmtest", "sandwich"])
    directory = tmp_path_factory.mktemp("car")
    data.to_csv(directory / "data.csv", index=False)
    lines = [R_PREAMBLE]
    for index, (formula, options) in enumerate(MODELS):
        arguments = "".join(f", {name} = {value}" for name, value in options.items())
        lines.append(f"fit <- lm({formula}, data{arguments})")
        # sandwich counts rows of zero weight, so its reference is the fit without them.
        lines.append("positive <- if (any(fit$weights == 0)) update(fit, subset = w > 0) else fit")
        lines += [f"record('{index}-{name}', {expression})" for name, (expression, _, _) in RESULTS.items()]
    nested_fits = ", ".join(f"lm({formula}, data)" for formula in NESTED_FORMULAS)
    lines.append(f"record('nested', waldtest({nested_fits}, vcov = vcovHC))")
    (directory / "script.R").write_text("\n".join(lines))
    command = [find_r_home() / "bin" / "Rscript", "--vanilla", "script.R"]
    subprocess.run(command, cwd=directory, env=os.environ | {"LC_ALL": "C.UTF-8"}, check=True, timeout=300)
    return directory


def assert_matches_record(table, columns, path):
    expected = [float(line.replace("NA", "nan")) for line in path.with_suffix(".values").read_text().split()]
    np.testing.assert_allclose(table[columns].to_numpy().T.ravel(), expected, rtol=1e-7)
    if "gvif" not in columns:
        assert f"{table}\n" == path.with_suffix(".txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("model_index", range(len(MODELS)))
def test_result_matches_r_or_both_stop(model_index, name, data, r_directory):
    formula, options = MODELS[model_index]
    fit = parity.lm(formula, data, **options)
    _, compute_result, columns = RESULTS[name]
    path = r_directory / f"{model_index}-{name}"
    if path.with_suffix(".values").exists():
        assert_matches_record(compute_result(fit), columns, path)
    else:
        with pytest.raises(parity.ParityError):
            compute_result(fit)


def test_nested_wald_tests_match_r(data, r_directory):
    first, *others = [parity.lm(formula, data) for formula in NESTED_FORMULAS]
    assert_matches_record(first.anova(*others, covariance="HC3"), ["res_df", *WALD], r_directory / "nested")
