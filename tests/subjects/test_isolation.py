"""On the command line, a user's function runs in a worker process that cannot end the run or outlive it."""

import json
import os
import signal
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

import parity
from parity.cli import main
from parity.cli.inputs import load_subject
from parity.subjects import isolation

CARS = parity.dataset("cars")
# The subject runs the statement in `subset`, so that one worker serves many tests.
SOURCE = """
import ctypes, os, signal, sys, threading, time
import parity

class UnpicklableError(Exception):
    def __init__(self):
        super().__init__("holds a lock")
        self.lock = threading.Lock()

class FailingArray:
    def __array__(self, *args, **kwargs):
        raise UnpicklableError

def fit_model(formula, data, subset=None):
    result = {"coef": parity.lm("dist ~ speed", data).coef}
    exec(subset or "", globals() | {"result": result})
    return result
"""


def make_case(statement=None):
    return parity.Case("cars", "dist ~ speed", CARS, subset=statement)


def check_statement(subject, statement):
    (finding,) = parity.check(subject, [make_case(statement)], "exact")
    return finding.verdict, finding.quantity, finding.note


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    (directory / "isolated_model.py").write_text(SOURCE)
    return directory


@pytest.fixture(scope="module")
def subject(project_directory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(project_directory)
        yield load_subject(Namespace(subject="isolated_model:fit_model", timeout=None))


@pytest.fixture
def write_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return (tmp_path / "model.py").write_text


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("os._exit(0)", "exited with status 0"),
        ("sys.exit(3)", "sys.exit(3)"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("ctypes.string_at(0)", "SIGSEGV"),
        ("os.system('sleep 600 &'); os.kill(os.getpid(), signal.SIGKILL)", "SIGKILL"),  # the child holds the pipe
    ],
)
def test_exit_is_an_error_and_the_next_case_runs(subject, statement, message):
    verdict, quantity, note = check_statement(subject, statement)
    assert (verdict, quantity) == ("error", "process")
    assert message in note
    assert parity.ask(subject, make_case())["coef"].round(3).tolist() == [-17.579, 3.932]


def test_one_other_process_imports_the_subject_and_serves_every_case(subject):
    case = make_case("result['rank'] = os.getpid()")
    assert parity.ask(subject, case)["rank"] == parity.ask(subject, case)["rank"] != os.getpid()
    assert "isolated_model" not in sys.modules


def test_exceptions_keep_their_type_names_and_meanings(subject):
    assert check_statement(subject, "raise parity.UnsupportedError('no')") == ("unsupported", "coef", "no")
    assert check_statement(subject, "result['se'] = threading.Lock()")[:2] == ("error", "result")
    with pytest.raises(parity.FormulaError, match="invalid"):
        parity.ask(subject, make_case("raise parity.FormulaError('invalid')"))
    with pytest.raises(Exception, match="holds a lock") as raised:
        parity.ask(subject, make_case("raise UnpicklableError"))
    assert raised.typename == "UnpicklableError"
    assert str(parity.ask(subject, make_case("result['sigma'] = FailingArray()"))["sigma"]) == "holds a lock"


def test_timeout_is_an_error_and_repeated_failures_stop_the_calls(write_model, monkeypatch):
    monkeypatch.setattr(isolation, "_FAILURE_SECONDS_LIMIT", 0)
    write_model("import time\ndef fit_model(formula, data):\n    time.sleep(600)\n")
    subject = load_subject(Namespace(subject="model:fit_model", timeout=0.1))
    refused_case = parity.Case("refused", "dist ~ log(speed - 4)", CARS)
    findings = parity.check(subject, [refused_case] * 5, "exact")
    assert [finding.verdict for finding in findings] == ["error"] * 5
    assert all("timeout of 0.1 s" in finding.note for finding in findings)
    assert [finding.note.startswith("not run") for finding in findings] == [False, False, False, True, True]


def test_command_fails_if_subject_exits(write_model):
    write_model("import os\ndef fit_model(X, y):\n    os._exit(0)\n")
    assert main(["check", "--subject", "model:fit_model", "-k", "galton-line", "--json", "report.json"]) == 1
    assert [finding["verdict"] for finding in json.loads(Path("report.json").read_text())["findings"]] == ["error"]


@pytest.mark.parametrize(("source", "message"), [("os._exit(0)", "exited with status 0"), ("sys.exit()", "SystemExit")])
def test_exit_at_import_is_reported(write_model, capsys, source, message):
    write_model(f"import os, sys\n{source}\n")
    assert main(["check", "--subject", "model:fit_model", "-k", "galton-line"]) == 2
    error_output = capsys.readouterr().err
    assert "cannot load model:fit_model" in error_output
    assert message in error_output


@pytest.mark.parametrize("timeout", ["0", "-1", "nan", "inf"])
def test_invalid_timeout_is_refused(capsys, timeout):
    assert main(["check", "-k", "galton-line", f"--timeout={timeout}"]) == 2
    assert "--timeout must be a positive number" in capsys.readouterr().err


def start_check():
    return subprocess.Popen(
        [sys.executable, "-m", "parity", "check", "--subject", "model:fit_model", "-k", "galton-line"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_subject_may_print_but_does_not_receive_standard_input(write_model):
    write_model(
        "import os, numpy\n"
        "def fit_model(X, y):\n"
        "    print('input:', os.read(0, 100), '\\ud800')\n"
        "    os.write(1, b'x' * 100_000)\n"
        "    return numpy.linalg.lstsq(X, y)\n"
    )
    process = start_check()
    output, _ = process.communicate("for the next command", timeout=120)
    assert process.returncode == 0
    assert "input: b''" in output


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_worker_and_its_children_do_not_outlive_the_command(write_model, signal_number):
    write_model(
        "import ctypes, os\n"
        "def fit_model(X, y):\n"
        "    os.system('sleep 120 & echo started')\n"
        "    ctypes.PyDLL(None).sleep(120)  # holds the GIL\n"
    )
    # A background job ignores SIGINT, and would pass that on to the command.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start_check()
    signal.signal(signal.SIGINT, previous_handler)
    with process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(signal_number)
        output, _ = process.communicate(timeout=60)  # the pipe closes once every process that holds it has ended
    assert "Traceback" not in output
