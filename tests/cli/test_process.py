"""The use of two cores by `parity check`, and its progress display."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import parity

PREPARE = """
import argparse, json, os, sys
from parity.cli.process import map_on_two_cores, prepare_process
prepare_process(argparse.Namespace(module="check", file=None, subject=None))
os.process_cpu_count = lambda: 2
parent_pid = os.getpid()
"""
SLOW_SUBJECT = """
import time, numpy as np

def fit(X, y):
    time.sleep(1.6)
    return np.linalg.lstsq(X, y)[0]
"""
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")


def run_prepared(code):
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    command = [sys.executable, "-W", "error", "-c", PREPARE + code]
    return json.loads(subprocess.run(command, capture_output=True, check=True, env=environment).stdout)


@requires_linux
@pytest.mark.parametrize(
    ("statement", "first_child_item"),
    [("pass", 1), ("os.kill(os.getpid(), 9)", 15), ("raise ValueError", 15), ("return lambda: None", 15)],
    ids=["two processes", "killed child", "exception in child", "result that cannot be pickled"],
)
def test_results_are_complete_and_in_order(statement, first_child_item):
    results = run_prepared(f"""
def compute(item):
    is_child = os.getpid() != parent_pid
    if is_child and item == 14:
        {statement}
    if is_child and item == 0:
        os._exit(0)
    if item == 0:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)  # makes the division of the items deterministic
    return item, is_child
with map_on_two_cores(compute, range(20)) as results:
    print(json.dumps(list(results)))
""")
    assert results == [[item, item >= first_child_item] for item in range(20)]


@requires_linux
def test_parent_does_not_wait_for_a_blocked_child():
    results = run_prepared("""
import signal
with map_on_two_cores(lambda item: item if os.getpid() == parent_pid else signal.pause(), range(20)) as results:
    print(json.dumps(list(results)))
""")
    assert results == list(range(20))


@pytest.mark.parametrize(
    ("setup", "is_enabled"),
    [
        ("import threading, time; threading.Thread(target=time.sleep, args=[60], daemon=True).start()", True),
        ("", False),
    ],
    ids=["another thread", "disabled"],
)
def test_process_is_not_forked(setup, is_enabled):
    fork_count, results = run_prepared(f"""
{setup}
forks = []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
with map_on_two_cores(abs, range(20), is_enabled={is_enabled}) as results:
    print(json.dumps([len(forks), list(results)]))
""")
    assert (fork_count, results) == (0, list(range(20)))


@requires_linux
def test_catalog_has_the_same_findings_on_two_cores():
    fork_count, has_pytest, verdicts = run_prepared("""
from parity.cli.check import run_check
from parity import cases
forks = []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
arguments = argparse.Namespace(subject=None, timeout=None, rtol=0, atol=0, precision="float64", laws=False)
findings = run_check(cases()[-30:], arguments, "recorded", is_full_run=False).findings
import numpy as np
has_pytest = "pytest" in sys.modules
np.testing.assert_equal(1, 1)
verdicts = [(item.case, item.quantity, item.verdict) for item in findings if item.subject == "parity"]
print(json.dumps([len(forks), has_pytest, verdicts]))
""")
    assert (fork_count, has_pytest) == (1, False)
    assert verdicts == [
        [item.case, item.quantity, item.verdict] for item in parity.check("parity", parity.cases()[-30:])
    ]


def test_terminal_shows_the_step_of_one_slow_case(tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_SUBJECT)
    parity.dataset("cars").to_csv(tmp_path / "cars.csv", index=False)
    controller, terminal = pty.openpty()
    arguments = ["check", "cars.csv", "dist ~ speed", "--against", "exact", "--subject", "slow:fit"]
    command = [sys.executable, "-m", "parity", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, cwd=tmp_path) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux raises EIO once the process has closed the terminal.
            while chunk := os.read(controller, 4096):
                shown += chunk
        output = process.stdout.read()
    os.close(controller)
    assert b"0/1 [00:01" in shown
    assert b"running the subject" in shown
    assert b"PASSED" in output
    assert b"running" not in output
