"""A recording of a script's model gives the verdicts of live R, and discloses no row."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import parity
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.references.scripts.runner import run_r_script
from parity.verify.scripts.model_recording import build_payload, check_live, check_recorded, merge_payloads

pytestmark = [pytest.mark.live_r, pytest.mark.filterwarnings("ignore:dropped as aliased", "ignore:The inplace keyword")]

SCRIPT = """
d <- read.csv("rows.csv")
plain <- lm(y ~ x + log(z) + g, d)
weighted <- lm(y ~ x + z, d, weights = w)
singleton <- lm(y ~ x + site, d)
aliased <- lm(y ~ x + z + I(x + z), d)
shifted <- lm(y ~ x + offset(z), d)
excluded <- lm(y ~ x + m, d, na.action = na.exclude)
curved <- lm(y ~ poly(x, 3) + ordered(g), d)
several <- lm(cbind(y, z) ~ x, d)
disputed <- lm(y ~ 0 + x + offset(z), d)
saturated <- lm(y ~ x, d[1:2, ])
tiny <- lm(y ~ 1, d[1:2, ])
"""
PLAIN = "y ~ x + log(z) + g"
PATSY_PLAIN = "y ~ x + np.log(z) + g"
SINGLETON = "y ~ x + site"


def make_rows():
    generator = np.random.default_rng(3)
    x, z, w, m, noise = generator.uniform(1, 9, (5, 90)).round(5)
    rows = pd.DataFrame({"x": x, "z": z, "w": w, "m": m, "g": [*"abc"] * 30, "site": [*"pq"] * 45})
    rows["y"] = (2 + x - z + noise).round(5)
    rows.loc[7, ["site", "y"]] = "r", 4321.98765
    rows.loc[[3, 11], "m"] = np.nan
    return rows


ROWS = make_rows()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    directory = tmp_path_factory.mktemp("script")
    ROWS.to_csv(directory / "rows.csv", index=False)
    (directory / "analysis.R").write_text(SCRIPT)
    return {model.variable_names[0]: model for model in run_r_script(directory / "analysis.R").models}


def record(model, fit, target=DEFAULT_TARGET):
    return json.loads(json.dumps(build_payload(model, fit, None, target), allow_nan=False))


def replay(payload, fit, target=DEFAULT_TARGET):
    return check_recorded(payload, fit, None, "model", target)


def get_verdicts(findings):
    return {finding.quantity: finding.verdict for finding in findings if finding.verdict != "unsupported"}


def list_failures(findings):
    return [finding.quantity for finding in findings if finding.fails]


def change_value(column, row_index, increment):
    return ROWS.assign(**{column: ROWS[column] + increment * (ROWS.index == row_index)})


def build_array_design(rows):
    return np.column_stack([rows.g == "c", np.log(rows.z), np.ones(len(rows)), rows.x, rows.g == "b"])


def reflect_response(formula):
    """Return rows with the opposite residuals, which give the same printed summary."""
    return ROWS.assign(y=2 * parity.lm(formula, ROWS).fitted - ROWS.y)


def corrupt_residual(fit):
    residuals = fit.resid.to_numpy().copy()
    residuals[5] += 1e-6
    fit._results._cache["resid"] = residuals
    return fit


FORMULAS = {
    "plain": (PLAIN, {}),
    "weighted": ("y ~ x + z", {"weights": "w"}),
    "singleton": (SINGLETON, {}),
    "aliased": ("y ~ x + z + I(x + z)", {}),
    "shifted": ("y ~ x + offset(z)", {}),
    "excluded": ("y ~ x + m", {"na_action": "exclude"}),
    "curved": ("y ~ poly(x, 3) + ordered(g)", {}),
    "several": ("cbind(y, z) ~ x", {}),
}


def fit_parity(name, rows=ROWS):
    formula, options = FORMULAS[name]
    return parity.lm(formula, rows, **options)


SHUFFLED = ROWS.sample(frac=1, random_state=0)
LAST_BIT = ROWS.assign(x=np.nextafter(ROWS.x, 0), y=np.nextafter(ROWS.y, np.inf))
CORRECT_PORTS = {
    **{name: (name, lambda name=name: fit_parity(name)) for name in FORMULAS},
    **{f"{name}-shuffled": (name, lambda name=name: fit_parity(name, SHUFFLED)) for name in FORMULAS},
    **{f"{name}-last-bit": (name, lambda name=name: fit_parity(name, LAST_BIT)) for name in FORMULAS},
    "statsmodels": ("plain", lambda: smf.ols(PATSY_PLAIN, ROWS).fit()),
    "statsmodels-weighted": ("weighted", lambda: smf.wls("y ~ x + z", ROWS, weights=ROWS.w).fit()),
    "statsmodels-singleton": ("singleton", lambda: smf.ols(SINGLETON, SHUFFLED).fit()),
    "unlabelled-columns": ("plain", lambda: sm.OLS(ROWS.y.to_numpy(), build_array_design(ROWS)).fit()),
    "unlabelled-singleton": (
        "singleton",
        lambda: sm.OLS(ROWS.y.to_numpy(), np.c_[ROWS.site == "r", ROWS.x, ROWS.site == "q", np.ones(90)]).fit(),
    ),
    "renamed-columns": ("plain", lambda: parity.lm("y ~ g + u + v", ROWS.assign(u=np.log(ROWS.z), v=ROWS.x))),
    "subtracted-offset": ("shifted", lambda: smf.ols("I(y - z) ~ x", ROWS).fit()),
    "pyfixest": ("weighted", lambda: pytest.importorskip("pyfixest").feols("y ~ x + z", ROWS, "iid", weights="w")),
}
WRONG_PORTS = {
    "changed-response": ("plain", lambda: fit_parity("plain", change_value("y", 2, 1e-5))),
    "changed-predictor": ("plain", lambda: fit_parity("plain", change_value("x", 2, 1e-7))),
    "swapped-labels": ("weighted", lambda: fit_parity("weighted", ROWS.rename(columns={"x": "z", "z": "x"}))),
    "lost-row": ("plain", lambda: fit_parity("plain", ROWS[1:])),
    "duplicated-rows": ("plain", lambda: fit_parity("plain", pd.concat([ROWS, ROWS]))),
    "other-logarithm": ("plain", lambda: parity.lm("y ~ x + log10(z) + g", ROWS)),
    "ordered-factor": ("plain", lambda: parity.lm("y ~ x + log(z) + ordered(g)", ROWS)),
    "omitted-term": ("plain", lambda: parity.lm("y ~ x + g", ROWS)),
    "opposite-residuals": ("plain", lambda: fit_parity("plain", reflect_response(PLAIN))),
    "corrupt-residual": ("plain", lambda: corrupt_residual(smf.ols(PATSY_PLAIN, ROWS).fit())),
    "rescaled-weights": ("weighted", lambda: fit_parity("weighted", ROWS.assign(w=2 * ROWS.w))),
    "omitted-weights": ("weighted", lambda: parity.lm("y ~ x + z", ROWS)),
    "omitted-offset": ("shifted", lambda: parity.lm("y ~ x", ROWS)),
    "changed-singleton": ("singleton", lambda: fit_parity("singleton", change_value("y", 7, 1e-4))),
    "shifted-predictor": ("singleton", lambda: fit_parity("singleton", ROWS.assign(x=ROWS.x + 1))),
}


@pytest.fixture(scope="module")
def payloads(models):
    """Recordings that have verified no port, so that only R's values and digests apply."""
    return {name: record(models[name], fit_parity(name)) | {"ports": []} for name in FORMULAS}


@pytest.mark.parametrize("port_name", CORRECT_PORTS)
def test_correct_port_has_same_verdicts_live_and_replayed(models, payloads, port_name):
    model_name, fit_port = CORRECT_PORTS[port_name]
    fit = fit_port()
    live_findings = check_live(models[model_name], fit)
    assert list_failures(live_findings) == []
    assert get_verdicts(live_findings)["residuals"] == "agrees"
    assert get_verdicts(replay(record(models[model_name], fit), fit)) == get_verdicts(live_findings)
    assert get_verdicts(replay(payloads[model_name], fit)) == get_verdicts(live_findings)


@pytest.mark.parametrize("port_name", WRONG_PORTS)
def test_wrong_port_fails_live_and_replayed_until_corrected(models, payloads, port_name):
    model_name, fit_port = WRONG_PORTS[port_name]
    fit = fit_port()
    live_failures = [
        (finding.quantity, finding.cause) for finding in check_live(models[model_name], fit) if finding.fails
    ]
    assert live_failures
    assert "differs" in get_verdicts(replay(payloads[model_name], fit)).values()
    payload = record(models[model_name], fit)
    assert [(finding.quantity, finding.cause) for finding in replay(payload, fit) if finding.fails] == live_failures
    assert list_failures(replay(payload, fit_parity(model_name))) == []


def test_verified_port_fails_once_its_data_changes(models):
    payload = record(models["plain"], fit_parity("plain"))
    assert list_failures(replay(payload, fit_parity("plain", change_value("y", 2, 1e-6))))[:2] == ["design", "coef"]


def test_stated_target_does_not_verify_data_for_default_target(models):
    fit, target = fit_parity("plain", ROWS.assign(x=ROWS.x.astype("float32").astype(float))), AccuracyTarget(rtol=1e-6)
    payload = record(models["plain"], fit, target)
    assert list_failures(replay(payload, fit, target)) == []
    assert list_failures(replay(payload, fit))
    assert list_failures(replay(payload, fit_parity("plain", ROWS.assign(x=ROWS.x * 1.001)), target))


def test_closer_needs_the_verified_digest(models):
    formula = "y ~ 0 + x + offset(z)"  # R's drop1() loses the offset with the last term
    fit = parity.lm(formula, ROWS)
    payload = record(models["disputed"], fit)
    assert get_verdicts(check_live(models["disputed"], fit))["drop1_rss"] == "closer"
    assert get_verdicts(replay(payload, parity.lm(formula, SHUFFLED)))["drop1_rss"] == "closer"
    findings = replay(payload, parity.lm(formula, LAST_BIT))
    assert list_failures(findings) == []
    assert get_verdicts(findings)["drop1_rss"] == "inconclusive"


def test_merged_payload_keeps_both_ports_in_any_order(models):
    wrong_fit = parity.lm("y ~ x + log10(z) + g", ROWS)
    first, second = record(models["plain"], wrong_fit), record(models["plain"], fit_parity("plain"))
    merged = merge_payloads(first, second)
    assert merged == merge_payloads(second, first) == merge_payloads(merged, first)
    assert len(merged["ports"]) == 2
    assert replay(merged, wrong_fit) == replay(first, wrong_fit)
    other = record(models["weighted"], fit_parity("weighted"))
    assert merge_payloads(merged, other) == other


BARE_VALUES = {
    "list": (True, lambda fit: fit.coef.tolist()),
    "series": (True, lambda fit: fit.coef),
    "by-name": (True, lambda fit: fit.coef.to_dict()),
    "mapping": (True, lambda fit: {"coef": fit.coef.values, "sigma": fit.summary().sigma, "aic": fit.aic()}),
    "sklearn": (True, lambda fit: LinearRegression().fit(fit.model_matrix().iloc[:, :0:-1], ROWS.y)),
    "wrong-digit": (False, lambda fit: fit.coef * (1 + 1e-9)),
    "wrong-length": (False, lambda fit: fit.coef.values[1:]),
    "wrong-labels": (False, lambda fit: fit.coef.set_axis(fit.coef.index[::-1])),
    "wrong-sigma": (False, lambda fit: {"coef": fit.coef, "sigma": fit.residuals.std()}),
}


@pytest.mark.parametrize("values_name", BARE_VALUES)
def test_bare_values_have_same_verdicts_live_and_replayed(models, payloads, values_name):
    is_correct, extract_values = BARE_VALUES[values_name]
    values = extract_values(fit_parity("plain"))
    live_findings = check_live(models["plain"], values)
    assert bool(list_failures(live_findings)) != is_correct
    assert "coef" in get_verdicts(live_findings)
    assert get_verdicts(replay(payloads["plain"], values)) == get_verdicts(live_findings)


@pytest.mark.parametrize("target", [AccuracyTarget(rtol=1e-6), AccuracyTarget(precision="float32")])
def test_target_applies_to_bare_values(payloads, target):
    coef = fit_parity("plain").coef.to_numpy("float32")
    assert get_verdicts(replay(payloads["plain"], coef, target)) == {"coef": "agrees"}
    assert list_failures(replay(payloads["plain"], coef)) == ["coef"]
    assert list_failures(replay(payloads["plain"], coef * 1.1, target)) == ["coef"]


def test_sklearn_fit_with_rows_is_compared_by_row(models):
    fit = LinearRegression().fit(ROWS[["z", "x"]], ROWS.y, ROWS.w)
    payload = build_payload(models["weighted"], fit, ROWS, response="y", weights="w")
    assert get_verdicts(check_recorded(payload, fit, ROWS, "model", response="y", weights="w"))["fitted"] == "agrees"


@pytest.mark.parametrize("quantity", ["residuals", "vcov"])
def test_unstored_quantity_is_an_error_at_record_time_and_at_replay(models, payloads, quantity):
    fit = fit_parity("plain")
    values = {"coef": fit.coef, quantity: fit.residuals if quantity == "residuals" else fit.vcov()}
    assert get_verdicts(check_live(models["plain"], values))[quantity] == "agrees"
    with pytest.raises(parity.ParityError, match=f"cannot check {quantity}"):
        record(models["plain"], values)
    with pytest.raises(parity.ParityError, match=f"cannot check {quantity}"):
        replay(payloads["plain"], values)


def test_row_of_leverage_one_withholds_coefficients_and_tolerances(models, payloads):
    assert payloads["singleton"]["values"].keys() == {"names", "rank", "df_residual", "sigma"}
    assert payloads["singleton"]["tolerances"] == payloads["singleton"]["float32_tolerances"] == {}
    with pytest.raises(parity.ParityError, match="leverage of 1"):
        record(models["singleton"], fit_parity("singleton").coef)


def test_payload_has_no_value_of_a_row(models):
    row_values = ROWS.select_dtypes("number").to_numpy().ravel()
    for name in FORMULAS:
        payload = record(models[name], fit_parity(name, change_value("y", 2, 1)))
        numbers = np.array(re.findall(r"\d+\.\d+(?:e[-+]\d+)?", json.dumps(payload)), float)
        assert not np.isclose(numbers[:, None], row_values, rtol=1e-8, atol=0).any()
        assert not {"vcov", "anova_sum_sq", "residuals"} & payload["values"].keys()
    assert "log_lik" not in record(models["weighted"], fit_parity("weighted"))["values"]


def test_tiny_saturated_model_is_not_recorded(models):
    with pytest.raises(parity.ParityError, match="so few rows"):
        record(models["saturated"], parity.lm("y ~ x", ROWS[:2]))


def test_tiny_model_has_no_digest(models):
    fit = parity.lm("y ~ 1", ROWS[:2])
    payload = record(models["tiny"], fit)
    assert not re.search("[0-9a-f]{64}", json.dumps(payload))
    assert list_failures(replay(payload, fit)) == []
    assert list_failures(replay(payload, parity.lm("y ~ 1", ROWS[1:3])))
