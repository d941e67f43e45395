"""The quantities of hypothesis tests, type II and III tables and diagnostics, against car, lmtest and stats."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import parity
from parity.core.case import DIAGNOSTICS
from parity.core.subject import Subject
from parity.design.model_arrays import build_model_arrays, suppress_numeric_warnings
from parity.formula import hypothesis as hypothesis_parser
from parity.quantities import QUANTITIES, Kind
from parity.references import get_reference
from parity.references.exact.oracle import compute_exact_result
from parity.references.qr import compute_qr_result
from parity.verify.comparison import Comparison
from parity.verify.input_check import has_reference_inputs

PREFIXES = ("hypothesis", "anova", *DIAGNOSTICS)
NAMES = [name for name in QUANTITIES if name.startswith(PREFIXES)]
REAL_NAMES = [name for name in NAMES if QUANTITIES[name].kind == Kind.REAL]


def make_data(row_count=48):
    generator = np.random.default_rng(7)
    indices = np.arange(row_count)
    data = pd.DataFrame(generator.normal(size=(row_count, 4)), columns=["x", "z", "o", "y"])
    data["a"] = generator.choice(["p", "q"], row_count)
    data["b"] = np.array(["r", "s", "t"])[indices % 3]
    data["y"] += data.x + 0.3 * data.x**2 + (data.b == "s")
    return data.assign(
        w=generator.uniform(0.5, 2, row_count),
        w0=(indices % 7 > 0) * 2.0,
        firm=indices % 11,
        year=indices // 7,
        double_x=2 * data.x,
        near_x=data.x + 1e-5 * data.z,
        shifted=data.x + 1e3,
        gappy=data.x.mask(indices % 9 == 0),
        gappy_noise=data.o.mask(indices % 9 == 0),
        spike=(indices == 3) * 1.0,
    )


DATA = make_data()
MODELS = {
    "plain": ("y ~ x + z + a * b", {}),
    "weights": ("y ~ x + z + a * b", {"weights": "w"}),
    "zero-weights": ("y ~ x + z + b", {"weights": "w0"}),
    "offsets": ("y ~ x + z + b + offset(o)", {"offset": "w"}),
    "missing-rows": ("y ~ gappy + z + b", {"na_action": "exclude", "subset": "year > 0"}),
    "rows-change": ("y ~ x + z + gappy_noise", {}),
    "no-intercept": ("y ~ 0 + a + b + x + z", {}),
    "sum-contrasts": ("y ~ z + a * b * x", {"contrasts": {"a": "contr.sum", "b": "contr.sum"}}),
    "aliased": ("y ~ x + double_x + z + b", {}),
    "empty-cell": ("y ~ z + a * b", {"subset": "a == 'p' | b != 's'"}),
    "collinear": ("y ~ x + near_x + z:a + z", {}),
    "uncentred": ("y ~ shifted + I(shifted^2) + z", {}),
    "small-response": ("I(y / 1e9) ~ x + z + b", {}),
    "small-aliased": ("I(y / 1e9) ~ x + double_x + z", {}),
    "aliased-options": (
        "exp(y / 4) ~ gappy + I(2 * gappy) + poly(z, 2) + z:a + offset(o / 9)",
        {"weights": "w * w0", "subset": "year > 0", "offset": "w", "na_action": "exclude"},
    ),
    "aliased-contrasts": ("I(y) ~ z + a * b", {"subset": "a == 'p' | b != 's'", "contrasts": {"b": "contr.sum"}}),
    "leverage-one": ("y ~ x + z + spike", {}),
    "one-term": ("y ~ z", {}),
    "group-means": ("y ~ b", {}),
    "intercept-only": ("y ~ 1", {}),
    "no-columns": ("y ~ 0", {}),
    "saturated": ("y ~ x + z", {"subset": "year == 0 & firm < 3"}),
}
COVARIANCES = {
    "HC3": "HC3",
    "cluster": parity.ClusterCovariance("firm"),
    "two-way": parity.ClusterCovariance("firm", "year"),
    "newey-west": parity.NeweyWestCovariance(lag=2),
}


def make_case(model_name, **fields):
    formula, options = MODELS[model_name]
    fields = {"hypothesis": ("z = 0.25",), "ss_type": 2, "diagnostics": DIAGNOSTICS} | fields
    return parity.Case(model_name, formula, DATA, **options, **fields)


def check_values(values, case, against="r"):
    subject = Subject("values", lambda _: values)
    return {finding.quantity: finding for finding in parity.check(subject, [case], against)}


def assert_solvers_match_r(case, *, may_be_undefined=False):
    """Check parity and both oracles. With `may_be_undefined`, NaN may overrule a number that R computes from noise."""
    reference = get_reference("r")(case, (*NAMES, "design"))
    values_by_solver = {
        "exact": compute_exact_result(case, NAMES).values,
        "qr": compute_qr_result(build_model_arrays(case), NAMES).values,
        "parity": parity.ask("parity", case),
    }
    failures = []
    for solver, values in values_by_solver.items():
        assert {name for name in NAMES if name in reference.values} <= values.keys()
        compared_values = {name: values[name] for name in NAMES if name in values}
        with suppress_numeric_warnings():
            findings = list(Comparison(case, solver, compared_values, reference).compare_quantities())
        for finding in findings:
            overrules_r = finding.verdict == "closer" and not finding.note
            if finding.fails or (overrules_r and not (may_be_undefined and np.isnan(finding.got))):
                failures.append((solver, finding.quantity, finding.got, finding.expected, finding.tolerance))
    assert not failures


@pytest.mark.live_r
@pytest.mark.parametrize("model_name", MODELS)
def test_classical_quantities_match_r(model_name):
    assert_solvers_match_r(make_case(model_name))
    assert_solvers_match_r(make_case(model_name, ss_type=3, diagnostics=(), hypothesis=("z = 1", "(Intercept) = 2*z")))


@pytest.mark.live_r
@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize(
    ("model_name", "ss_type"),
    [
        ("weights", 2),
        ("zero-weights", 3),
        ("missing-rows", 2),
        ("aliased", 2),
        ("uncentred", 3),
        ("small-response", 2),
        ("leverage-one", 3),
    ],
)
def test_robust_quantities_match_r(model_name, ss_type, covariance):
    case = make_case(model_name, ss_type=ss_type, diagnostics=(), covariance=COVARIANCES[covariance])
    assert_solvers_match_r(case, may_be_undefined=model_name == "leverage-one" or covariance == "two-way")


@pytest.mark.live_r
@pytest.mark.parametrize(("covariance", "ss_type"), [(None, 2), (None, 3), ("HC1", 2)])
def test_relative_error_of_1e_9_differs(covariance, ss_type):
    case = make_case("plain", covariance=covariance, ss_type=ss_type)
    values = parity.ask("parity", case)
    findings = check_values(values, case)
    assert {str(findings[name].verdict) for name in NAMES} == {"agrees"}
    names = [name for name in REAL_NAMES if not (covariance and name == "anova_sum_sq")]
    findings = check_values(values | {name: values[name] * (1 + 1e-9) for name in names}, case)
    assert [name for name in names if findings[name].verdict != "differs"] == []


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("model_name", "prefix"),
    [
        ("aliased", "hypothesis"),
        ("aliased", "vif"),
        ("empty-cell", "anova"),
        ("weights", "reset"),
        ("weights", "breusch_godfrey"),
        ("intercept-only", "breusch_pagan"),
        ("rows-change", "step_aic"),
    ],
)
def test_where_r_stops_refusal_agrees_and_number_differs(model_name, prefix):
    case = make_case(model_name, ss_type=3)
    names = [name for name in NAMES if name.startswith(prefix)]
    values, numbers = parity.ask("parity", case), parity.ask("parity", make_case("plain"))
    for replaced_names, verdict in (([], "agrees"), (names, "differs")):
        findings = check_values(values | {name: numbers[name] for name in replaced_names}, case)
        assert {str(findings[name].verdict) for name in names} == {verdict}


@pytest.mark.live_r
def test_refusal_differs_where_r_has_a_result():
    case = make_case("plain")
    refusals = parity.ask("parity", make_case("aliased", ss_type=3))
    names = ["hypothesis_statistic", "vif_gvif", "anova_f_value"]
    findings = check_values(parity.ask("parity", case) | {name: refusals[name] for name in names}, case)
    assert {str(findings[name].verdict) for name in names} == {"differs"}


@pytest.mark.parametrize("against", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
def test_either_outcome_of_a_tie_in_aic_passes(against):
    # Exchanging u and v leaves the rows as they are, and either column makes the other redundant.
    half = DATA.assign(u=DATA.x + 0.01 * DATA.z, v=DATA.x + 0.01 * DATA.o)
    data = pd.concat([half, half.assign(u=half.v, v=half.u)], ignore_index=True)
    case = parity.Case("tie", "y ~ u + v", data, diagnostics=("step",))
    values = parity.ask("parity", case)
    assert len(values["step_terms"]) == 1
    for term in ("u", "v"):
        findings = check_values(values | {"step_terms": (term,)}, case, against)
        assert not findings["step_terms"].fails
        assert findings["step_aic"].verdict == "agrees"
    full_aic = np.array(parity.lm(case.formula, data).aic())
    assert check_values(values | {"step_aic": full_aic}, case, against)["step_aic"].verdict == "differs"


def test_case_without_the_fields_has_no_further_quantities():
    case = replace(make_case("plain"), hypothesis=None, ss_type=None, diagnostics=())
    for values in (compute_exact_result(case).values, parity.ask("parity", case)):
        assert [name for name in NAMES if name in values and not name.startswith("anova")] == []


@pytest.mark.live_r
@pytest.mark.parametrize("hypothesis", ["x = 2*z + 0.1", ("x = z", "z = 1")])
def test_oracle_cannot_confirm_a_fault_in_the_hypothesis_parser(hypothesis, monkeypatch):
    case = make_case("plain", hypothesis=hypothesis, ss_type=None, diagnostics=())
    assert has_reference_inputs(build_model_arrays(case), get_reference("r")(case, ("design", "hypothesis_df")))
    parse_restriction = hypothesis_parser._parse_restriction
    monkeypatch.setattr(hypothesis_parser, "_parse_restriction", lambda *arguments: abs(parse_restriction(*arguments)))
    assert check_values(parity.ask("parity", case), case)["hypothesis_statistic"].verdict == "differs"
