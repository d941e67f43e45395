"""The lookup, migration and pruning of recordings in a user's project."""

import json
import os
import shutil
import sys
import textwrap

import pytest

from parity.references.r import live
from tests.references.test_recording_format import RECORDINGS

pytest_plugins = ["pytester"]

SAMPLE_CHECK = """
import parity, pytest
from parity.testing.recording_paths import get_test_reference
from tests.references.test_recording_format import CASE

def check_sample():
    assert get_test_reference()(CASE, ["coef"]).source == "R 4.5.3, recorded"
"""
SHARED_FIXTURE = """
import parity, pytest

@pytest.fixture(scope="session")
def cars():
    data = parity.dataset("cars")
    parity.assert_matches_r(parity.lm("dist ~ speed", data))
    return data
"""
MODEL_TEST = """
import parity

def test_model(cars):
    # insertion point
    parity.assert_matches_r(parity.lm("dist ~ {term}", cars))
"""


def unload_modules(directory):
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        if str(directory) in f"{attributes.get('__file__')}{attributes.get('__spec__')}":
            del sys.modules[name]


@pytest.fixture
def run_pytest(pytester, monkeypatch):
    """Return a function that runs pytest in this process, in which R is available only with --record-r."""
    # pytester unloads the modules that a run imports, and extension modules cannot be loaded twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda _: unload_modules(pytester.path))

    def run(*arguments):
        with monkeypatch.context() as patch:
            if "--record-r" not in arguments:
                patch.setattr(live.LiveR, "_ensure_started", lambda _: pytest.fail("R was started"))
            return pytester.runpytest_inprocess("-p", "no:xdist", "--import-mode=importlib", *arguments)

    return run


def list_recordings(pytester):
    return sorted(path.relative_to(pytester.path) for path in pytester.path.glob("**/r_answers/*/*"))


@pytest.fixture
def unused_path(pytester):
    """Make a project with one test, its recording, an unused recording and a file of the user's own."""
    pytester.makepyfile(test_model=SAMPLE_CHECK + "def test_sample(): check_sample()")
    directory = pytester.path / "r_answers" / "test_model"
    shutil.copytree(RECORDINGS / "format-2", directory)
    (directory / "notes.json").write_text('{"format": 2}')
    shutil.copy(RECORDINGS / "format-1.json", directory / "test_removed.json")
    return directory / "test_removed.json"


@pytest.mark.live_r
def test_recordings_survive_renaming_insertion_and_selection(pytester, run_pytest):
    pytester.makeconftest(SHARED_FIXTURE)
    pytester.makepyfile(**{"a/test_a": MODEL_TEST.format(term="log(speed)"), "b/test_b": MODEL_TEST.format(term="1")})
    assert "run `pytest --record-r a/test_a.py::test_model`" in run_pytest().stdout.str()
    run_pytest("--record-r").assert_outcomes(passed=2)
    directories = [str(path.parent) for path in list_recordings(pytester)]
    assert directories == ["a/r_answers/test_a", "b/r_answers/test_b", "r_answers/conftest"]

    old_path = pytester.path / "b" / "test_b.py"
    source = old_path.read_text().replace("test_model", "test_renamed")
    old_path.unlink()
    insertion = 'parity.assert_matches_r(parity.lm("dist ~ 1", cars).coef, "dist ~ 1", cars)'
    old_path.with_name("test_moved.py").write_text(source.replace("# insertion point", insertion))
    run_pytest("-k", "renamed").assert_outcomes(passed=1)
    result = run_pytest()
    result.assert_outcomes(passed=2)
    assert "unused recordings" not in result.stdout.str()


@pytest.mark.live_r
def test_format_1_replays_under_any_name_and_is_rewritten(pytester, run_pytest):
    pytester.makepyfile(test_model=SAMPLE_CHECK + "def test_sample(): check_sample()")
    (directory := pytester.path / "r_answers" / "test_model").mkdir(parents=True)
    for name in ("test_old_name.json", "test_old_name.2.json"):
        shutil.copy(RECORDINGS / "format-1.json", directory / name)
    run_pytest("--prune-recordings").assert_outcomes(passed=1)
    assert len(list_recordings(pytester)) == 2
    run_pytest("--record-r").assert_outcomes(passed=1)
    (path,) = directory.iterdir()
    assert json.loads(path.read_text())["format"] == 2
    run_pytest().assert_outcomes(passed=1)


def test_unused_recording_is_reported_and_deleted_only_on_request(pytester, run_pytest, unused_path):
    unsupported_suite = """
        import parity
        def fit(X, y):
            if X.shape[1] > 2:
                raise parity.UnsupportedError("lines only")
            return parity.lm_fit(X, y).coef.to_numpy()
        test_fit = parity.suite(fit, [*parity.cases("galton-line"), *parity.cases("sum-of-columns")], laws=False)
    """
    pytester.makepyfile(test_suite=unsupported_suite)
    result = run_pytest()
    result.assert_outcomes(passed=3, skipped=1)
    result.stdout.fnmatch_lines(["*unused recordings*", "r_answers/test_model/test_removed.json", "*--prune-rec*"])
    paths = list_recordings(pytester)
    assert len(paths) == 3
    run_pytest("--prune-recordings")
    assert set(paths) - set(list_recordings(pytester)) == {unused_path.relative_to(pytester.path)}


@pytest.mark.parametrize(
    ("arguments", "other_source"),
    [
        (["-k", "sample"], ""),
        (["test_model.py"], ""),
        (["test_model.py::test_sample"], ""),
        (["--lf"], ""),
        (["--collect-only"], ""),
        (["--setup-only"], ""),
        (["--ignore=test_other.py"], ""),
        ([], "def test_other(): assert False"),
        ([], "def test_other(no_such_fixture): pass"),
        ([], "def test_other(): pytest.skip()"),
        ([], "def test_other(): pytest.xfail()"),
        ([], "pytest.importorskip('no_such_module')"),
    ],
)
def test_partial_run_deletes_nothing(pytester, run_pytest, unused_path, arguments, other_source):
    pytester.makepyfile(test_other=f"import pytest\n{other_source}")
    output = run_pytest("--prune-recordings", *arguments).stdout.str()
    assert "deleted nothing" in output
    assert "unused recordings" not in output
    assert unused_path.exists()


def test_file_that_the_project_ignores_keeps_its_recordings(pytester, run_pytest, unused_path):
    pytester.makepyfile(test_other="", conftest="collect_ignore = ['test_other.py']")
    run_pytest("--prune-recordings").assert_outcomes(passed=1)
    assert unused_path.exists()


def test_unittest_replays_under_both_runners(pytester, run_pytest, unused_path, monkeypatch):
    test_class = """
        import unittest

        def setUpModule(): check_sample()

        class TestModel(unittest.TestCase):
            @classmethod
            def setUpClass(cls): check_sample()
            def test_sample(self): check_sample()
    """
    pytester.makepyfile(test_model=SAMPLE_CHECK + textwrap.dedent(test_class))
    run_pytest().assert_outcomes(passed=1)
    monkeypatch.setenv("PYTHONPATH", str(RECORDINGS.parents[2]), prepend=os.pathsep)
    assert pytester.run(sys.executable, "-m", "unittest").ret == 0
