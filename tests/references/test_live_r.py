"""Live R: data arrives without loss, a broken worker raises an error, and `lm` matches R."""

import datetime
import os
import re
import signal
import subprocess
import tempfile
import threading
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import parity
from parity.core.subject import Subject
from parity.references.r.columns import TableSerializer
from parity.references.r.installation import find_r_home
from parity.references.r.live import LiveR, get_live_r
from parity.references.r.request import build_request
from parity.references.r.serialization import make_setting
from parity.report.run import Run
from parity.report.terminal import render_failure_report
from parity.subjects import resolve_subject
from parity.verify.fuzzing import run_fuzzer

pytestmark = [pytest.mark.live_r, pytest.mark.filterwarnings("ignore::parity.ParityWarning")]

LINE_CASE = parity.Case("line", "y ~ x", pd.DataFrame({"x": [1, 2, 3, 4], "y": [1.0, 3, 2, 6]}))


def run_rscript(*arguments):
    command = [find_r_home() / "bin" / "Rscript", "--vanilla", *arguments]
    process = subprocess.run(
        command, env=os.environ | {"LC_ALL": "C.UTF-8"}, capture_output=True, encoding="utf-8", check=False
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture
def worker():
    worker = LiveR()
    assert worker.version
    yield worker
    worker.close()


@pytest.mark.parametrize(
    ("column", "r_class", "expected"),
    [
        ([0.1, np.nan, -0.0, 5e-324, np.inf, 1 / 3], "numeric", [0.1, np.nan, -0.0, 5e-324, np.inf, 1 / 3]),
        (np.float32([0.1]), "numeric", [0.10000000149011612]),
        (pd.array([0.1, None], "float64[pyarrow]"), "numeric", [0.1, np.nan]),
        (pd.array([2**31 - 1, None], "Int64"), "integer", [2**31 - 1, np.nan]),
        ([-(2**31), 2**53], "numeric", [-(2**31), 2**53]),
        ([True, np.nan, False], "logical", [1, np.nan, 0]),
        ([datetime.date(1970, 1, 3), None], "Date", [2, np.nan]),
        (["NA", None, "", 'é\n"`\\', "雪"], "character", ("NA", "", 'é\n"`\\', "雪")),
        (pd.Categorical([10, 9, None], ordered=True), "ordered", ("10", "9")),
    ],
)
def test_columns_reach_r_bit_for_bit(column, r_class, expected):
    entry = TableSerializer("data", {"v": column}).serialize_column("v")
    response = get_live_r().send_request([make_setting("task", "echo"), entry])
    assert response["classes"]["v"] == (r_class,)
    assert response["missing"]["v"].tolist() == pd.isna(pd.Series(column)).tolist()
    actual = response["values"]["v"]
    if isinstance(expected, tuple):
        assert actual == expected
    else:
        assert actual.tobytes() == np.array(expected, float).tobytes()


def test_r_can_call_only_allowed_functions():
    entries = [
        entry._replace(strings=("y ~ nchar(x)",)) if entry.name == "formula" else entry
        for entry in build_request(LINE_CASE)
    ]
    assert (
        'could not find function "nchar"'
        in get_live_r().send_request([make_setting("task", "lm"), *entries])["values"]["refusal"][0]
    )


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGTERM", "SIGSEGV"])
def test_dead_worker_raises_and_is_restarted(worker, signal_name):
    worker.process.send_signal(signal.Signals[signal_name])
    worker.process.wait(30)
    with pytest.raises(parity.ParityError, match=f"died from signal {signal_name}"):
        worker.compute_result(LINE_CASE)
    assert worker.compute_result(LINE_CASE).values["coef"] == pytest.approx([-0.5, 1.4])


def test_unresponsive_worker_times_out(worker, monkeypatch):
    process = worker.process
    process.send_signal(signal.SIGSTOP)
    monkeypatch.setenv("PARITY_R_TIMEOUT", "0.2")
    with pytest.raises(parity.ParityError, match=r"did not respond in 0\.2 seconds"):
        worker.compute_result(LINE_CASE)
    assert process.poll() is not None


def test_ctrl_c_interrupts_a_wait_for_r(worker):
    process = worker.process
    process.send_signal(signal.SIGSTOP)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            worker.compute_result(LINE_CASE)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert process.poll() is not None


def test_user_profile_and_locale_do_not_affect_r(tmp_path, monkeypatch):
    (tmp_path / ".Rprofile").write_text('options(contrasts = c("contr.sum", "contr.sum"))')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("R_PROFILE_USER", str(tmp_path / ".Rprofile"))
    monkeypatch.setenv("LC_COLLATE", "C")
    case = parity.Case("labels", "y ~ g", LINE_CASE.data.assign(g=["Z", "B", "b", "a"]))
    assert LiveR().compute_result(case).values["names"] == ("(Intercept)", "gb", "gB", "gZ")


def test_text_sorts_as_in_r():
    rng = np.random.default_rng(3)
    for alphabet in ([chr(code) for code in range(32, 127)], list("aAbBeEéÉèñnoöøßzZ -_1βЖж雪")):
        labels = sorted({"".join(rng.choice(alphabet, rng.integers(1, 4))) for _ in range(120)})
        case = parity.Case("labels", "y ~ 0 + g", pd.DataFrame({"y": 1.0, "g": labels}))
        assert (
            tuple(parity.lm(case.formula, case.data).coef.index)
            == get_live_r().compute_result(case, ["names"]).values["names"]
        )


def test_generated_models_agree_with_r():
    result = run_fuzzer(resolve_subject("parity"), get_live_r().compute_result, examples=400, random_seed=1886)
    assert result.case is None, render_failure_report(Run((), (), result.findings))
    assert result.outcomes["agree"] > 250


PRINTED_MODELS = [
    ("y ~ x * g", ""),
    ("log(y) ~ poly(x, 2) + g + I(x > 20)", "weights = w"),
    ("y ~ . - w", ""),
    ("y ~ 0 + g + partial + I(2 * partial)", ""),
    ("`unit price` ~ 1", "subset = x < 5"),
    ("cbind(y, partial) ~ x", ""),
]


@pytest.mark.parametrize(("formula", "option"), PRINTED_MODELS)
def test_printed_output_matches_r(formula, option):
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.uniform(1, 9, (40, 4)).round(2), columns=["y", "w", "partial", "unit price"])
    data = data.assign(x=range(40), g=rng.choice(["b", "A", "c"], 40), partial=data.partial.mask(data.partial > 8))
    options = dict([option.split(" = ")]) if option else {}
    fit = parity.lm(formula, data, **options)
    has_single_response = "cbind" not in formula
    result_by_r_code = {"fit": fit, "summary(fit)": fit.summary()}
    if has_single_response:
        result_by_r_code |= {"anova(fit)": fit.anova(), 'drop1(fit, test = "F")': fit.drop1()}
    if has_single_response and not option and "partial" not in fit.formula:
        result_by_r_code["anova(lm(y ~ x, d), fit)"] = parity.lm("y ~ x", data).anova(fit)
    program = f"d <- {parity.r_frame(data)}\nfit <- lm({formula}, d, {option})\n" + "\n".join(
        f"print({code})" for code in result_by_r_code
    )

    def strip_calls(text):
        return re.sub(r"Call:\n.*?\n\n", "", text, flags=re.DOTALL)

    with tempfile.NamedTemporaryFile("w", suffix=".R", encoding="utf-8") as script:
        print(program, file=script, flush=True)
        assert strip_calls("".join(f"{result}\n" for result in result_by_r_code.values())) == strip_calls(
            run_rscript(script.name)
        )


@pytest.mark.parametrize(
    ("script", "expected_output"),
    [("lm.R", "0.6462905819936"), ("corrections.R", "right"), ("serialization.R", '"a" "B"')],
)
def test_script_runs_standalone(script, expected_output):
    galton = files("parity_fixtures") / "data" / "galton.csv"
    assert expected_output in run_rscript(files("parity_r_scripts") / script, galton, "child ~ parent")


@pytest.mark.parametrize(
    ("formula", "data", "quantity", "verdict"),
    [
        ("y ~ 1", {"y": [-1, 1 + 1e-9]}, "p_value", "agrees"),  # one degree of freedom and a t near zero
        ("y ~ x", {"y": [1, 3, 2, 6], "x": np.arange(4) * 1e-200}, "std_error", "closer"),  # R's overflows
        ("y ~ 0 + x - x", {"y": [np.nan], "x": [1.0]}, "refusal", "agrees"),  # no columns and no rows
        ("y ~ x", {"y": [1e9, 3e9, 2e9, 6e9], "x": np.arange(4) * 1e-301}, "fitted", "agrees"),  # the slope overflows
        ("y ~ bs(x, df = 4)", {"y": [2.0, 1, 3, 0], "x": [-0.13, -2.25, -2.25, -0.29]}, "design", "agrees"),
        ("y ~ f:poly(z, 2)", {"y": [2.0, 1, 3], "f": list("bab"), "z": [-0.71, 0.67, -0.72]}, "design", "agrees"),
        ("log(y) ~ 0", {"y": [0.0, 1, 2]}, "refusal", "agrees"),
    ],
)
def test_edge_cases_have_expected_verdict(formula, data, quantity, verdict):
    findings = parity.check("parity", [parity.Case("edge case", formula, pd.DataFrame(data))], "r")
    assert {finding.quantity: finding.verdict for finding in findings}[quantity] == verdict
    assert [finding for finding in findings if finding.fails] == []


def test_quantities_that_r_fails_to_compute_are_unsupported():
    data = pd.DataFrame({"y": [1.0, 3, 2, 5, 4, 7], "x": [0.0, 1, 2, 3, 4, 5], "w": [0, 1, 1, 2, 1, 1]})
    findings = parity.check("parity", [parity.Case("edge case", "y ~ log(x)", data, weights="w")], "r")
    verdicts = {finding.quantity: finding.verdict for finding in findings}
    assert [verdicts[name] for name in ("coef", "sigma", "anova_sum_sq")] == ["agrees", "closer", "unsupported"]
    assert [finding for finding in findings if finding.fails] == []


def test_columns_near_underflow_do_not_fail():
    data = pd.DataFrame({"y": [1.0, 3, 2, 6], "z": [1001.25, 1001.13, 998.38, 1001.64], "k": [1, 3, 3, 1]})
    findings = parity.check("parity", [parity.Case("edge case", "y ~ I(2^-z):ns(k, 2)", data, new=data)], "r")
    assert {finding.quantity: finding.verdict for finding in findings}["coef"] == "agrees"
    assert [finding for finding in findings if finding.fails] == []


def test_nested_model_without_offset_has_separate_tolerance():
    case = parity.Case("edge case", "dist ~ speed + offset(9 * speed)", parity.dataset("cars"), nested="dist ~ 1")
    correct_values = parity.ask("parity", case)
    for error, verdict in ((1e-12, "agrees"), (1e-8, "differs")):
        perturbed = Subject(
            "perturbed", lambda _, error=error: {"nested_p_value": correct_values["nested_p_value"] * (1 + error)}
        )
        findings = parity.check(perturbed, [case], "r")
        assert {finding.quantity: finding.verdict for finding in findings}["nested_p_value"] == verdict
