"""The pytest plugin. It tracks the running test and the recordings used; the rest of parity loads on first use."""

import inspect
import os
import sys
from collections.abc import Generator, Sequence
from fnmatch import fnmatch
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from parity.testing import current_test
from parity.testing.recording_usage import RecordingUsage

_USAGE_KEY = pytest.StashKey[RecordingUsage]()
_WORKER_OUTPUT_KEY = "parity_recording_usage"
_SELECTION_OPTIONS = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")


class _SubmoduleFinder:
    """An import hook that finds parity's submodules as Python does, before pytest's hook can claim them."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return the specification of a submodule of parity, or None for any other module."""
        return PathFinder.find_spec(name, path, target) if name.startswith("parity.") else None


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Exempt parity from assertion rewriting, which pytest applies to the whole distribution of a plugin.

    Rewriting ignores the installed bytecode, so in a new or read-only environment it would compile every module again.
    """
    finder = _SubmoduleFinder()
    sys.meta_path.insert(0, finder)

    def remove_finder() -> None:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)

    early_config.add_cleanup(remove_finder)


def pytest_addoption(parser: pytest.Parser) -> None:
    """Register `--record-r` and `--prune-recordings`."""
    group = parser.getgroup("lm-parity")
    group.addoption(
        "--record-r", action="store_true", help="run live R, and store its results next to the tests that need them"
    )
    group.addoption(
        "--prune-recordings", action="store_true", help="after a full run, delete the recordings of R that no test used"
    )


def pytest_configure(config: pytest.Config) -> None:
    """Start tracking the session's recordings."""
    config.stash[_USAGE_KEY] = RecordingUsage()


@pytest.hookimpl(wrapper=True)
def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> Generator[None, bool | None, bool | None]:
    """Note the source files and directories that the project's configuration leaves out of this run."""
    is_ignored = yield
    if is_ignored and _may_contain_tests(collection_path, config):
        config.stash[_USAGE_KEY].incomplete_paths.add(collection_path)
    return is_ignored


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Note a module that is skipped, or that fails to import."""
    report = yield
    if not report.passed:
        collector.config.stash[_USAGE_KEY].incomplete_paths.add(collector.path)
    return report


def pytest_itemcollected(item: pytest.Item) -> None:
    """Note a test before any plugin can deselect it."""
    item.config.stash[_USAGE_KEY].path_by_test_id[item.nodeid] = item.path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Expose `item` as the running test, from its setup to its teardown."""
    outer_test = current_test.running_test
    current_test.running_test = current_test.RunningTest(item, item.config.stash[_USAGE_KEY].used_paths)
    try:
        return (yield)
    finally:
        current_test.running_test = outer_test


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
    """Keep the recordings of a fixture that outlives a module beside its own file, whichever test triggers it."""
    test = current_test.running_test
    if test is None or fixturedef.scope not in ("package", "session"):
        return (yield)
    outer_path = test.fixture_path
    path = Path(getattr(inspect.getmodule(fixturedef.func), "__file__", None) or "")
    if path.is_relative_to(test.item.config.rootpath) and "site-packages" not in path.parts:
        test.fixture_path = path
    try:
        return (yield)
    finally:
        test.fixture_path = outer_path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Note whether the test got far enough to ask for all its recordings."""
    report = yield
    usage = item.config.stash[_USAGE_KEY]
    if not report.passed and not _is_skipped_by_suite(call):
        usage.incomplete_paths.add(item.path)
    elif call.when == "call":
        usage.finished_test_ids.add(item.nodeid)
    return report


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Merge the usage of an xdist worker."""
    if worker_usage := getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT_KEY):
        node.config.stash[_USAGE_KEY].merge(worker_usage)


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Send an xdist worker's usage to the controller."""
    if (worker_output := getattr(session.config, "workeroutput", None)) is not None:
        worker_output[_WORKER_OUTPUT_KEY] = session.config.stash[_USAGE_KEY].serialize()


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, exitstatus: int, config: pytest.Config) -> None:
    """List the unused recordings after a full run, and delete them if `--prune-recordings` is given."""
    if hasattr(config, "workeroutput"):
        return
    usage, should_prune = config.stash[_USAGE_KEY], config.getoption("prune_recordings")
    is_full_run = exitstatus == pytest.ExitCode.OK and not any(
        config.getoption(name, None) for name in _SELECTION_OPTIONS
    )
    argument_paths = [Path(os.path.normpath(config.invocation_params.dir / argument)) for argument in config.args]
    roots = usage.find_complete_roots(argument_paths) if is_full_run else []
    if should_prune and not roots:
        terminalreporter.write_line(
            "--prune-recordings deleted nothing: every test beside and below an r_answers directory must run and pass"
        )
    if not (unused_paths := usage.find_unused_paths(roots)):
        return
    terminalreporter.section("unused recordings of R")
    for path in unused_paths:
        line = os.path.relpath(path, config.invocation_params.dir)
        terminalreporter.write_line(f"{line}: {_delete_recording(path)}" if should_prune else line)
    if not should_prune:
        terminalreporter.write_line("`pytest --prune-recordings` deletes them")


def _delete_recording(path: Path) -> str:
    """Delete the file, and its directory if that is then empty. Return a description of the outcome."""
    try:
        path.unlink()
        if not any(path.parent.iterdir()):
            path.parent.rmdir()
    except OSError as error:
        return f"cannot delete {error.filename}: {error.strerror}"
    return "deleted"


def _may_contain_tests(path: Path, config: pytest.Config) -> bool:
    if not path.is_dir():
        return path.suffix == ".py"
    patterns = ("__pycache__", current_test.RECORDINGS_DIRECTORY, *config.getini("norecursedirs"))
    return not any(fnmatch(path.name, pattern) for pattern in patterns) and not (path / "pyvenv.cfg").exists()


def _is_skipped_by_suite(call: pytest.CallInfo[None]) -> bool:
    """Return whether `parity.suite` skipped a case that needs no recording, or whose recording it has read."""
    test = current_test.running_test
    if test is None or test.has_pending_request or call.excinfo is None:
        return False
    module_names = (entry.frame.f_globals.get("__name__") for entry in call.excinfo.traceback)
    return call.excinfo.errisinstance(pytest.skip.Exception) and "parity.testing.suite" in module_names
