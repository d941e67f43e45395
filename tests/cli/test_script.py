"""`parity check` and `parity declare` on an R script."""

import json
import os
import pty
import subprocess
import sys
import termios
import textwrap
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

import parity
from parity.cli import main

SCRIPT = """\
write.csv(cars, "cars.csv", row.names = FALSE)
line <- lm(dist ~ speed, cars)
log.line <- lm(log(dist) ~ speed, cars)
"""
PORT = """\
import pandas as pd, parity
cars = pd.read_csv("cars.csv")
line = parity.lm("dist ~ speed", cars)
"""
LOG_FIT = 'log_line = parity.lm("log(dist) ~ speed", cars)\n'


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("analysis.R").write_text(SCRIPT)
    Path("port.py").write_text(PORT + LOG_FIT)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(arguments)
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.R"], "absent.R"),
        (["check", "analysis.R", "absent.py"], "absent.py"),
        (["check", "analysis.R", "y ~ x"], "must be its Python port"),
        (["check", "port.py", "analysis.R"], "parity check analysis.R port.py"),
        (["check", "analysis.R", "port.py", "--subject", "numpy"], "--subject"),
        (["check", "analysis.R", "--subject", "absent"], "absent"),
        (["check", "analysis.R", "--against", "exact"], "--against"),
        (["check", "analysis.R", "--timeout", "0"], "positive"),
        (["check", "analysis.R", "--rtol", "-1"], "rtol"),
        (["check", "analysis.R", "--json", "./analysis.R"], "named twice"),
        (["check", "analysis.R", "port.py", "--html", "port.py"], "named twice"),
        (["declare", "analysis.R"], "port"),
        (["declare", "cars.csv"], "not an R script"),
        *(
            (["check", "analysis.R", *option], f"{option[0]} does not apply")
            for option in [
                ["-k", "line"],
                ["--laws"],
                ["--baseline", "before.json"],
                ["--weights", "w"],
                ["--subset", "x > 0"],
                ["--decimal", ","],
                ["--encoding", "latin-1"],
                ["--table", "1"],
                ["--na-values", "?"],
                ["--keep-last-row"],
            ]
        ),
    ],
)
def test_bad_arguments_are_refused_before_script_runs(run, arguments, message):
    status, output = run(*arguments)
    assert status == 2
    assert message in output
    assert "Traceback" not in output
    assert not Path("cars.csv").exists()


@pytest.mark.parametrize("script", ["3", '"port.py"'])
def test_invalid_script_key_is_refused(run, script):
    Path("pyproject.toml").write_text(f'[[tool.parity.declared]]\nscript = {script}\nreason = "r"\n')
    status, output = run("check", "analysis.R")
    assert status == 2
    assert "must be the path of an R script" in output


def test_catalog_ignores_declarations_of_script(run):
    Path("pyproject.toml").write_text('[[tool.parity.declared]]\nscript = "analysis.R"\nreason = "r"\n')
    assert run("check", "--subject", "numpy", "-k", "galton-line")[0] == 0
    Path("pyproject.toml").write_text('[[tool.parity.declared]]\ncase = "galton-line"\nreason = "r"\n')
    assert run("check", "--subject", "numpy", "-k", "galton-line")[0] == 1
    Path("pyproject.toml").write_text(Path("pyproject.toml").read_text() + 'script = "analysis.R"\n')
    assert run("check", "--subject", "numpy", "-k", "galton-line")[0] == 0


@pytest.mark.live_r
def test_port_reads_file_that_script_writes(run):
    status, output = run("check", "analysis.R", "port.py")
    assert status == 0, output
    assert "2 of 2 models agree\nPASSED" in output
    assert ["log.line", "3", "4", "name", "agrees"] in [line.split() for line in output.splitlines()]


@pytest.mark.live_r
def test_missing_counterpart_fails_until_declared(run):
    Path("port.py").write_text(PORT)
    status, output = run("check", "analysis.R", "port.py", "--json", "r.json", "--junit", "r.xml")
    assert status == 1
    assert "1 of 2 models agree; line 3 has no counterpart" in output
    models = json.loads(Path("r.json").read_text())["coverage"]["models"]
    assert [(model["name"], model["status"]) for model in models] == [
        ("line", "agrees"),
        ("log.line", "no counterpart"),
    ]
    assert ElementTree.parse("r.xml").find("testsuite").get("failures") == "1"

    assert run("declare", "analysis.R", "port.py")[0] == 0
    assert textwrap.indent(Path("pyproject.toml").read_text().strip(), "  ") in output
    status, output = run("check", "analysis.R", "port.py")
    assert status == 0
    assert "1 of 2 models agree; line 3 is declared" in output

    Path("other.R").write_text(SCRIPT)
    assert run("check", "other.R", "port.py")[0] == 1
    Path("port.py").write_text(PORT + LOG_FIT)
    status, output = run("check", "analysis.R", "port.py")
    assert status == 1
    assert "remove the declaration" in output


@pytest.mark.live_r
def test_declaring_every_model_does_not_pass(run):
    Path("port.py").write_text("")
    Path("pyproject.toml").write_text('[[tool.parity.declared]]\nreason = "nothing is ported"\n')
    status, output = run("check", "analysis.R", "port.py")
    assert status == 1
    assert "no coefficient is verified" in output


@pytest.mark.live_r
def test_reports_hold_no_rows(run):
    Path("analysis.R").write_text('fit <- lm(y ~ x, read.csv("rows.csv"))\n')
    Path("rows.csv").write_text("x,y\n" + "".join(f"{index}.1357,{index**2}.2468\n" for index in range(11, 30)))
    Path("port.py").write_text(
        'import pandas as pd, parity\nrows = pd.read_csv("rows.csv")\nrows.loc[3, "y"] += 1\n'
        'fit = parity.lm("y ~ x", rows)\n'
    )
    status, output = run("check", "analysis.R", "port.py", "-v", "--json", "j", "--junit", "x", "--html", "h")
    assert status == 1
    assert "0 of 1 model agrees; line 1 differs" in output
    for report in (output, *(Path(name).read_text() for name in "jxh")):
        assert "14.1357" not in report
        assert "196.2468" not in report
        assert "197.2468" not in report


@pytest.mark.live_r
def test_subject_is_checked_from_matrix_where_formula_is_unsupported(run):
    Path("pyproject.toml").write_text('[[tool.parity.declared]]\nsubject = "parity"\nreason = "for the catalog"\n')
    Path("lower.r").write_text(
        "line <- lm(dist ~ speed, cars)\nf <- function(x) x^1.5\nown <- lm(dist ~ f(speed), cars)"
    )
    status, output = run("check", "lower.r")
    assert status == 0, output
    assert "2 of 2 models agree; 1 checked only from R's model matrix" in output


@pytest.mark.live_r
def test_stated_target_applies(run):
    source = "import numpy as np\ndef fit(X, y):\n    return np.linalg.lstsq(X, y)[0] * (1 + 1e-7)\n"
    Path("inexact_solver.py").write_text(source)
    arguments = ("check", "analysis.R", "--subject", "inexact_solver:fit")
    assert run(*arguments)[0] == 1
    assert run(*arguments, "--rtol", "1e-6")[0] == 0


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("script", "port", "options", "message"),
    [
        ("x <- 1", PORT, [], "fits no model"),
        (SCRIPT + 'stop("no such town")', PORT, [], "no such town"),
        (SCRIPT, PORT + 'raise KeyError("no such town")', [], "no such town"),
        ("Sys.sleep(600)", PORT, ["--timeout", "1"], "analysis.R"),
        ('line <- lm(dist ~ speed, read.csv("rows.csv"))', PORT, ["--json", "rows.csv"], "would lose data"),
    ],
)
def test_failed_program_is_not_a_difference(run, script, port, options, message):
    parity.dataset("cars").to_csv("rows.csv")
    Path("analysis.R").write_text(script)
    Path("port.py").write_text(port)
    status, output = run("check", "analysis.R", "port.py", *options)
    assert status == 2
    assert message in output
    assert "parity/cli" not in output


@pytest.mark.live_r
def test_terminal_shows_progress():
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "parity", "check", "analysis.R"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux raises EIO once the process has closed the terminal.
            while chunk := os.read(controller, 4096):
                shown += chunk
    os.close(controller)
    assert process.returncode == 0
    assert b"running analysis.R [00:00]" in shown
