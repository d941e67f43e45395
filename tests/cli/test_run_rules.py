"""The rules that apply to a whole run, in `parity check` and in `suite`: verified coefficients, and baselines."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import parity
from parity.cli import main
from parity.core.subject import UnsupportedError
from parity.references import get_reference
from parity.report.run import Run

SOLVERS = """
from pathlib import Path

import numpy as np
import parity

def fit(X, y):
    mode = Path("mode.txt").read_text()
    if mode == "raises":
        raise ValueError("no fit")
    if mode == "constant":
        return np.full(X.shape[1], 42.5)
    if mode == "qr":
        q, r = np.linalg.qr(X)
        return np.linalg.solve(r, q.T @ y)
    result = parity.lm_fit(X, y)
    return result.coef.to_numpy() if mode == "coef" else {"coef": result.coef.to_numpy(), "rank": X.shape[1]}
"""
SUBJECT_NAME = "run_rule_solvers:fit"
DECLARE_ALL = '[[tool.parity.declared]]\nreason = "known"\nquantities = ["*"]\n'


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("run_rule_solvers.py").write_text(SOLVERS)
    Path("pyproject.toml").write_text("")


@pytest.fixture
def run_check(capsys):
    def run_check(mode, pattern, *arguments):
        Path("mode.txt").write_text(mode)
        status = main(["check", "--subject", SUBJECT_NAME, "-k", pattern, *arguments])
        return status, "".join(capsys.readouterr())

    return run_check


def run_suite_item(test_function, item_id):
    (item,) = [item for item in test_function.pytestmark[0].args[1] if item.id == item_id]
    test_function(*item.values)


def read_report(name="before.json"):
    return json.loads(Path(name).read_text())


@pytest.mark.parametrize("mode", ["constant", "raises"])
def test_check_fails_when_every_coefficient_is_declared(run_check, mode):
    Path("pyproject.toml").write_text(DECLARE_ALL)
    status, output = run_check(mode, "galton", "--json", "report.json")
    assert status == read_report("report.json")["exit_status"] == 1
    assert "no coefficient is verified" in output


def test_check_fails_when_target_leaves_no_coefficient(run_check):
    status, output = run_check("accurate", "cars-line", "--rtol", "100")
    assert status == 1
    assert "no coefficient is verified" in output


def test_assertion_fails_when_coefficients_are_declared():
    with pytest.raises(AssertionError, match="no coefficient is verified"):
        parity.assert_matches_r(
            {"coef": [1.0, 2.0], "rank": 2},
            "dist ~ speed",
            parity.dataset("cars"),
            against="exact",
            declared={"coef": "known"},
        )


@pytest.mark.parametrize("item_id", ["cars-line", "suite-as-a-whole"])
def test_zero_coefficients_and_refusals_do_not_verify_suite(item_id):
    def return_zeros(case):
        if case.name == refused_case.name:
            raise ValueError("no fit")
        return {"coef": np.zeros(2)}

    refused_case = next(case for case in parity.cases("level") if "refusal" in get_reference("exact")(case, []).values)
    zero_case = parity.Case("zero", "dist ~ speed", parity.dataset("cars").assign(dist=0.0))
    cases = [*(case for case in parity.cases("cars") if case.name == "cars-line"), zero_case, refused_case]
    subject = parity.Subject("zeros", return_zeros)
    test_function = parity.suite(subject, cases, against="exact", laws=False, declared={"cars-line:coef": "known"})
    run_suite_item(test_function, "zero")
    run_suite_item(test_function, refused_case.name)
    with pytest.raises(pytest.fail.Exception, match="no coefficient is verified"):
        run_suite_item(test_function, item_id)


def test_declared_case_passes_alone_when_another_case_is_verified():
    def fit_model(X, y):
        return np.linalg.lstsq(X, y)[0] + (len(y) == 50)

    cases = [*parity.cases("cars-line"), *parity.cases("galton-line")]
    test_function = parity.suite(fit_model, cases, laws=False, declared={"cars-line:coef": "known"})
    run_suite_item(test_function, "cars-line")


def test_suite_with_every_coefficient_declared_fails_under_pytest():
    Path("mode.txt").write_text("constant")
    Path("test_model.py").write_text(
        f"import parity\ntest_fit = parity.suite({SUBJECT_NAME!r}, 'galton', laws=False, declared={{'coef': 'x'}})\n"
    )
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-k", "galton-line"], capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    assert "no coefficient is verified" in result.stdout


def test_baseline_detects_lost_digits(run_check):
    assert run_check("coef", "wampler", "--json", "before.json")[0] == 0
    assert run_check("coef", "wampler", "--baseline", "before.json")[0] == 0
    assert run_check("coef", "wampler1", "--baseline", "before.json")[0] == 0
    assert run_check("qr", "wampler")[0] == 0
    status, output = run_check("qr", "wampler", "--baseline", "before.json")
    assert status == 1
    assert "correct digits, down from 15.0 in before.json" in output

    test_function = parity.suite(SUBJECT_NAME, "wampler", laws=False, baseline=Path("before.json").resolve())
    with pytest.raises(pytest.fail.Exception, match=r"down from 15\.0"):
        run_suite_item(test_function, "nist-wampler5")
    Path("mode.txt").write_text("coef")
    run_suite_item(test_function, "nist-wampler5")


def test_declaration_does_not_excuse_lost_digits(run_check):
    run_check("coef", "cars-line", "--json", "before.json")
    Path("pyproject.toml").write_text(DECLARE_ALL)
    assert "0.0 correct digits, down from" in run_check("constant", "cars-line", "--baseline", "before.json")[1]
    assert "but now refused" in run_check("raises", "cars-line", "--baseline", "before.json")[1]


def test_baseline_detects_lost_quantity(run_check):
    run_check("accurate", "cars-line", "--json", "before.json")
    status, output = run_check("coef", "cars-line", "--baseline", "before.json")
    assert status == 1
    assert "rank: compared in before.json, but now unsupported" in output
    assert "but now inconclusive" in run_check("accurate", "cars-line", "--baseline", "before.json", "--rtol", "9")[1]


def test_baseline_detects_unsupported_and_absent_cases(run_check):
    def decline_case(case):
        raise UnsupportedError("too large")

    run_check("coef", "cars-line", "--json", "before.json")
    report = read_report()
    report["findings"].append({"subject": SUBJECT_NAME, "case": "removed", "quantity": "coef", "verdict": "agrees"})
    Path("before.json").write_text(json.dumps(report))
    assert run_check("coef", "cars-line", "--baseline", "before.json")[0] == 0
    baseline = Path("before.json").resolve()
    with pytest.raises(pytest.fail.Exception, match="now unsupported: too large"):
        run_suite_item(parity.suite(parity.Subject(SUBJECT_NAME, decline_case), baseline=baseline), "cars-line")
    with pytest.raises(pytest.fail.Exception, match=r"removed: coef: .* not part of this run"):
        run_suite_item(parity.suite(SUBJECT_NAME, baseline=baseline), "suite-as-a-whole")


def test_baseline_without_correct_digits_uses_certified_digits(run_check):
    run_check("coef", "wampler5", "--json", "before.json")
    report = read_report()
    del report["correct_digits"], report["target"]
    Path("before.json").write_text(json.dumps(report))
    assert run_check("coef", "wampler5", "--baseline", "before.json")[0] == 0
    assert run_check("qr", "wampler5", "--baseline", "before.json")[0] == 1


def test_failed_check_keeps_baseline(run_check):
    run_check("coef", "wampler", "--json", "before.json")
    content = Path("before.json").read_bytes()
    options = ("--json", "./before.json", "--baseline", "before.json")
    assert run_check("qr", "wampler", *options)[0] == 1
    assert run_check("coef", "wampler1", *options)[0] == 2
    assert run_check("coef", "wampler", "--html", "before.json", "--baseline", "before.json")[0] == 2
    assert Path("before.json").read_bytes() == content
    assert run_check("accurate", "wampler", *options)[0] == 0
    assert Path("before.json").read_bytes() != content


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "has format 2"),
        ({"subjects": ["numpy"]}, "is a report on numpy"),
        ({"findings": []}, "none of the cases"),
        ({"findings": [{"case": "cars-line"}]}, "is damaged"),
        ({"correct_digits": [{"case": "cars-line", "subject": SUBJECT_NAME, "min_digits": None}]}, "is damaged"),
        (b"{", "is damaged"),
        (b"[]", "is damaged"),
        (b"\xff", "is damaged"),
        (None, "cannot read the baseline"),
    ],
    ids=str,
)
def test_unusable_baseline_is_an_error(run_check, changes, message):
    if isinstance(changes, dict):
        run_check("coef", "cars-line", "--json", "before.json")
        Path("before.json").write_text(json.dumps(read_report() | changes))
    elif changes:
        Path("before.json").write_bytes(changes)
    status, output = run_check("coef", "cars-line", "--baseline", "before.json")
    assert status == 2
    assert message in output


@pytest.mark.parametrize(("options", "text"), [((), "derived from the data"), (("--rtol", "1e-6"), "rtol=1e-06")])
def test_every_report_names_target(run_check, options, text):
    outputs = ("--json", "r.json", "--junit", "r.xml", "--html", "r.html")
    assert text in run_check("coef", "cars-line", *outputs, *options)[1]
    for name in outputs[1::2]:
        assert text in Path(name).read_text("utf-8")
    finding = next(finding for finding in read_report("r.json")["findings"] if finding["verdict"] == "agrees")
    assert finding["error"] <= finding["tolerance"]


def test_summary_names_parameter_that_enables_skipped_cases():
    note = "the subject has no weights: add a `weights` or `sample_weight` parameter"
    findings = [parity.Finding(name, "coef", "unsupported", "fit", "", note) for name in "ab"]
    assert Run((), (), findings).count_skip_reasons() == [(note, 2)]


def test_fuzz_applies_target(capsys):
    Path("scaled_solver.py").write_text(
        "import parity\ndef fit(x, y):\n    return parity.lm('y ~ x', {'x': x, 'y': y}).coef.to_numpy() * (1 + 1e-7)\n"
    )
    assert (
        main(
            [
                "fuzz",
                "--subject",
                "scaled_solver:fit",
                "--against",
                "exact",
                "--examples",
                "15",
                "--seed",
                "1",
                "--rtol",
                "1e-6",
            ]
        )
        == 0
    )
    assert "rtol=1e-06" in capsys.readouterr().out
