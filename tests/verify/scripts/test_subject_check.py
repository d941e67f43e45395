"""Subjects on the models of a script. The models are built from R's recorded results for the catalog."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import parity
from parity.core.script import ModelData, ScriptModel, ScriptRun, SourceLocation
from parity.design import model_arrays, model_matrix
from parity.quantities import QUANTITIES
from parity.references import get_reference
from parity.subjects import resolve_subject
from parity.subjects.isolation import start_isolated_subject
from parity.verify.check import check_values
from parity.verify.scripts.matrix_case import build_matrix_case, estimate_input_errors
from parity.verify.scripts.subject_check import check_script_subject

# A script fits plain lm, so the cases with a covariance or a test have no counterpart.
CASES = {case.name: case for case in parity.cases() if not (case.covariance or case.hypothesis or case.ss_type)}
EXCLUDING_CASE = next(name for name, case in CASES.items() if case.na_action == "exclude")
CASE_NAMES = [
    "iris-species",
    "intercept-only",
    "orthogonal-cubic",
    "cell-means-implicit-constant",
    "ordered-middle-level-alone",
    "subset-with-missing-condition",
    "nist-filip-default-tol",
    "offset-argument",
    "factor-nested-in-factor",
    "all-pairwise-interactions",
    "weighted-anova-and-aic",
    EXCLUDING_CASE,
]


def build_model(name):
    case = CASES[name]
    result = get_reference("recorded")(case, list(QUANTITIES))
    values = {
        key: value
        for key, value in result.values.items()
        if QUANTITIES[key].stage != "prediction" and not key.startswith("nested")
    }
    inputs = {key: value for key, value in result.inputs.items() if not key.startswith(("new", "nested"))}
    rows = values["rows"].astype(np.intp)
    variables = case.data.iloc[rows]
    response = values["response"].reshape(len(rows), -1)
    return ScriptModel(
        name="fit",
        variable_names=("fit",),
        location=SourceLocation(Path("analysis.R"), 3),
        formula=case.formula,
        data=ModelData(
            values["names"], values["design"], response, inputs.get("weights"), inputs.get("offset"), variables
        ),
        model_frame=variables,
        term_labels=tuple(model_arrays.build_model_arrays(case).frame.terms.labels),
        has_intercept="(Intercept)" in values["names"],
        tol=case.tol,
        result=replace(result, values=values | {"rows": np.arange(len(rows), dtype=float)}, inputs=inputs),
        case=parity.Case("fit", case.formula, case.data, **case.options),
        case_rows=rows,
    )


def replace_formula(model, formula):
    return replace(model, formula=formula, case=replace(model.case, formula=formula))


def check_model(model, subject="parity"):
    return check_script_subject(ScriptRun(Path("analysis.R"), "4.5.3", (model,)), resolve_subject(subject))


def get_verdicts(findings):
    return {finding.quantity: finding.verdict for finding in findings}


@pytest.mark.parametrize("name", CASE_NAMES)
def test_lm_agrees_from_formula(name):
    check = check_model(build_model(name))
    assert set(get_verdicts(check.findings).values()) == {"agrees"}
    assert check.matrix_only_names == ()


@pytest.mark.parametrize("name", CASE_NAMES)
def test_lm_agrees_from_matrix_without_claiming_the_design(name):
    check = check_model(replace(build_model(name), case=None, case_rows=None))
    other_verdicts = {key: verdict for key, verdict in get_verdicts(check.findings).items() if verdict != "agrees"}
    taken_from_r = ("rows", "names", "design", "response", "anova_terms", "drop1_terms")
    assert other_verdicts == dict.fromkeys(taken_from_r, "unsupported")
    assert "cannot be recovered" in check.matrix_only_reasons["fit"]


def test_unsupported_function_is_checked_from_matrix():
    check = check_model(replace_formula(build_model("galton-line"), "child ~ shrink(parent)"))
    assert get_verdicts(check.findings)["coef"] == "agrees"
    assert "'shrink' is not supported" in check.matrix_only_reasons["fit"]


def test_array_subject_does_not_need_the_formula():
    check = check_model(replace_formula(build_model("galton-line"), "child ~ shrink(parent)"), "numpy")
    assert get_verdicts(check.findings)["coef"] == "agrees"


def test_function_receives_unsupported_formula_and_weights_from_r():
    model = build_model("weighted-anova-and-aic")
    formula = f"{model.formula} + shrink(1)"
    model = replace_formula(model, formula)
    calls = []

    def fit(formula, data, weights):
        calls.append((formula, weights))
        return model.result.values["coef"]

    check = check_model(replace(model, case=replace(model.case, weights="shrink(2)")), fit)
    assert get_verdicts(check.findings)["coef"] == "agrees"
    assert calls[0][0] == formula
    assert np.array_equal(calls[0][1], model.data.weights)


def test_other_error_of_lm_does_not_fall_back_to_matrix():
    check = check_model(replace_formula(build_model("galton-line"), "child ~ absent_column"))
    assert get_verdicts(check.findings) == {"refusal": "error"}
    assert check.matrix_only_names == ()


def test_fault_in_formula_layer_fails_only_parity(monkeypatch):
    model = build_model("iris-species")
    fill = model_matrix.FactorColumns.fill

    def fill_doubled(self, rows, out):
        fill(self, rows, out)
        out *= 2

    monkeypatch.setattr(model_matrix.FactorColumns, "fill", fill_doubled)
    check = check_model(model)
    assert get_verdicts(check.findings)["design"] == get_verdicts(check.findings)["coef"] == "differs"
    assert check.matrix_only_names == ()
    for subject in ("numpy", "statsmodels"):
        findings = check_model(model, subject).findings
        assert get_verdicts(findings)["coef"] == "agrees"
        assert not any(finding.fails for finding in findings)


@pytest.mark.parametrize("has_inputs", [True, False])
def test_library_conventions_apply(has_inputs):
    model = build_model("iris-species")
    findings = check_model(model if has_inputs else replace(model, case=None), "statsmodels").findings
    assert get_verdicts(findings)["aic"] == "declared"
    assert not any(finding.fails for finding in findings)


def test_cause_that_needs_the_formula_is_named():
    def fit(formula, data):
        return parity.lm(formula, data, contrasts={"group": "contr.sum"}).coef.to_numpy()

    findings = check_model(build_model("plantgrowth-one-way"), fit).findings
    (failure,) = (finding for finding in findings if finding.fails)
    assert failure.cause.name.startswith("another reference level or contrast")


def test_findings_withhold_rows():
    def fit(formula, data):
        return parity.lm(formula, data.assign(child=data["child"] + 1))

    findings = check_model(build_model("galton-line"), fit).findings
    response = next(finding for finding in findings if finding.quantity == "response")
    assert (response.verdict, response.got, response.expected, response.r_snippet) == ("differs", None, None, None)


def test_function_in_worker_process_receives_matrix_from_r(tmp_path, monkeypatch):
    (tmp_path / "script_solver.py").write_text("import numpy\ndef fit(X, y): return numpy.linalg.lstsq(X, y)[0]\n")
    monkeypatch.chdir(tmp_path)
    model = replace_formula(build_model("galton-line"), "child ~ shrink(parent)")
    findings = check_model(model, start_isolated_subject("script_solver:fit")).findings
    assert get_verdicts(findings)["coef"] == "agrees"


@pytest.mark.parametrize(
    ("relative_change", "allows_errors", "verdict"),
    [(2.0**-51, False, "differs"), (2.0**-51, True, "agrees"), (1e-11, True, "differs")],
)
def test_input_errors_allow_only_the_last_bits(relative_change, allows_errors, verdict):
    model = build_model("galton-line")
    case = build_matrix_case(model, estimate_input_errors(model) if allows_errors else None)
    values = {"design": model.data.design * [1, 1 + relative_change]}
    assert get_verdicts(check_values(case, "port", values, model.result))["design"] == verdict


def test_input_errors_propagate_to_coefficients():
    model = build_model("galton-line")
    coef = np.linalg.lstsq(model.data.design * [1, 1 + 1e-9], model.data.response[:, 0])[0]
    for input_errors, verdict in ((None, "differs"), ([0, 1e-7, 0], "agrees")):
        findings = check_values(build_matrix_case(model, input_errors), "port", {"coef": coef}, model.result)
        assert get_verdicts(findings)["coef"] == verdict


def test_input_errors_cover_cancellation_before_the_formula():
    model = build_model("galton-line")
    x = 1e5 + np.random.default_rng(0).normal(size=len(model.data.design))
    design = np.column_stack([np.ones(len(x)), x - x.mean()])
    model = replace(model, data=replace(model.data, design=design, variables=pd.DataFrame({"parent": design[:, 1]})))
    assert np.spacing(1e5) <= estimate_input_errors(model)[1] < 20 * np.spacing(1e5)
