"""Failures, limits and dependencies of a script, and expressions evaluated after it."""

import os
import tempfile
import time

import pandas as pd
import pytest

from parity.errors import ParityError
from parity.references.scripts import process
from parity.references.scripts.runner import RScriptSession, run_r_script
from tests.references.scripts.test_capture import write_script

pytestmark = pytest.mark.live_r


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [
        ("cat('progress\\n')\nf <- function() {\n  stop('no rows')\n}\nf()", r"(?s)R, line 3: no rows.*progress"),
        ("try(stop('caught'))\nx <- absent", r"analysis.R, line 2: object 'absent' not found"),
        ("x <- 1\ny <- (2 3)", r"analysis.R, line 2: syntax error: unexpected numeric constant"),
        ("source('helper.R')", r"helper.R, line 2: syntax error"),
        ("\nlibrary(absentpackage)", r"line 2: .*(install-r --package |install.packages\(\")absentpackage"),
        ("lm(dist ~ speed, cars)\nquit(status = 3)", r"quit\(\) with status 3"),
        ("f <- function() f()\nf()", r"line [12]: .*(recursion|stack)"),
        ("tools::pskill(Sys.getpid(), tools::SIGKILL)", "died from signal SIGKILL"),
        ("\nrepeat lm(dist ~ speed, cars)", "line 2: the script fits more than 20 models"),
    ],
)
def test_failure_names_its_cause(tmp_path, monkeypatch, code, expected_message):
    monkeypatch.setenv("PARITY_MAX_MODELS", "20")
    write_script(tmp_path, "1\n)", "helper.R")
    with pytest.raises(ParityError, match=expected_message):
        run_r_script(write_script(tmp_path, code))


def test_missing_script_is_refused(tmp_path):
    with pytest.raises(ParityError, match="does not exist"):
        run_r_script(tmp_path / "absent.R")


def test_timeout_kills_children_and_leaves_no_files(tmp_path, monkeypatch):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with RScriptSession(write_script(tmp_path, "x <- 1; saveRDS(cars, tempfile())")) as session:
        session.evaluate("system('exec 3> pipe; echo started >&3; sleep 100 &')")
        assert os.read(reader, 100) == b"started\n"
        session._timeout = 0.3
        with pytest.raises(ParityError, match=r"did not finish in 0\.3 seconds"):
            session.evaluate("Sys.sleep(100)")
        assert not list(temporary_directory.iterdir())
        os.set_blocking(reader, True)
        assert os.read(reader, 1) == b""  # no writer is left
        session._timeout = 600
        assert session.evaluate("x").elements.tolist() == [1]
    os.close(reader)
    assert not list(temporary_directory.iterdir())


def test_records_the_files_that_are_inputs(tmp_path):
    for name in ("rows.csv", "lines.txt", "later.txt", "overwritten.txt", "unused.csv"):
        (tmp_path / name).write_text("x\n1\n")
    write_script(tmp_path, "y <- 1", "helper.R")
    run_r_script(write_script(tmp_path, "saveRDS(1, 'one.rds'); x <- 1; save(x, file = 'x.RData')"))
    for path in tmp_path.iterdir():
        os.utime(path, (time.time() - 10,) * 2)
    code = """\
read.csv("rows.csv"); readLines(file("lines.txt")); readRDS("one.rds"); load("x.RData"); source("helper.R")
write.csv(cars, "output.csv"); read.csv("output.csv"); writeLines("x", file("overwritten.txt"))
library(splines); data(cars)
"""
    expected_names = ["helper.R", "lines.txt", "one.rds", "rows.csv", "x.RData"]
    with RScriptSession(write_script(tmp_path, code)) as session:
        assert session.run.files_read == tuple(tmp_path / name for name in expected_names)
        session.evaluate("readLines('later.txt')")
        assert tmp_path / "later.txt" in session.run.files_read
        session.evaluate("1")
        assert tmp_path / "later.txt" not in session.run.files_read


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    code = "set.seed(1); x <- 1\nfit <- lm(dist ~ speed, cars, model = FALSE)\ncars <- NULL\n"
    with RScriptSession(write_script(tmp_path_factory.mktemp("a directory"), code, "an analysis.R")) as session:
        yield session


def test_evaluation_does_not_affect_a_later_one(session):
    code = "result <- c(x, getOption('digits'), runif(1)); x <<- 2; options(digits = 3); result"
    for _ in range(2):
        assert session.evaluate(code).elements.tolist() == pytest.approx([1, 7, 0.2655087], abs=1e-7)


def test_evaluation_returns_linear_models(session):
    model = session.evaluate("fit")
    assert (model.location.line, model.case.data.shape) == (2, (50, 2))
    assert model.result.values["coef"] == pytest.approx([-17.579095, 3.932409])
    frame = pd.DataFrame({"y": [1.0, 3.0, 4.0, 8.0], "group": ["a", "a", "'); quit('", "'); quit('"]})
    assert session.evaluate("aov(y ~ group, data)", frame).result.values["coef"] == pytest.approx([6, -4])
    assert session.evaluate("glm(y ~ 1, data = data)", frame).r_class == ("glm", "lm")


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [
        ("absent", "object 'absent' not found"),
        ("1 +", "unexpected end of input"),
        ("quit()", r"calls quit\(\)"),
        ("absentpackage::f()", "install.*absentpackage"),
        ("tools::pskill(Sys.getpid(), tools::SIGKILL)", "died"),
    ],
)
def test_failed_evaluation_leaves_the_session_usable(session, code, expected_message):
    with pytest.raises(ParityError, match=expected_message):
        session.evaluate(code)
    assert session.evaluate("x").elements.tolist() == [1]


def test_session_without_script_has_no_models():
    with RScriptSession(None) as session:
        assert session.run.models == ()
        assert session.evaluate("length(ls(globalenv()))").elements.tolist() == [0]


@pytest.mark.parametrize("script_directory", [".", "analysis"])
def test_own_r_uses_the_settings_of_the_project(tmp_path, monkeypatch, script_directory):
    monkeypatch.setattr(process, "get_private_r_home", lambda: tmp_path)
    for name in ("renv", "library", "analysis"):
        (tmp_path / name).mkdir()
    write_script(tmp_path, "source('renv/activate.R')\n", ".Rprofile")
    write_script(tmp_path, ".libPaths(file.path(Sys.getenv('RENV_PROJECT', '.'), 'library'))\n", "renv/activate.R")
    write_script(tmp_path / script_directory, "PROJECT_SETTING=set\n", ".Renviron")
    code = f"stopifnot(.libPaths()[1] == '{tmp_path}/library', Sys.getenv('PROJECT_SETTING') == 'set'); lm(cars)"
    assert len(run_r_script(write_script(tmp_path / script_directory, code)).models) == 1
