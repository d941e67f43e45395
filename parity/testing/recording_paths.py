"""The files that belong to the running test: its recordings, and its project's declarations."""

import inspect
import os
import shlex
import sys
from collections.abc import Collection
from pathlib import Path

from parity.core.case import Case
from parity.core.result import ReferenceResult
from parity.references import Reference, get_reference
from parity.references.recordings.store import RecordingStore
from parity.testing import current_test
from parity.verify.declarations import Declared, find_nearest_pyproject, read_declarations
from parity.verify.recordings.model_reference import compute_recorded_result


def get_test_reference(case_name: str | None = None) -> Reference:
    """Return the running test's recordings as a reference, or live R outside a test.

    A recording is found by what the case asks of R, so `case_name`, the name of a suite's case, does not select it.
    """
    store = get_test_store()
    if store is None:
        return get_reference("r")
    test = current_test.running_test
    if test is not None:
        test.has_pending_request = True

    def compute_result(case: Case, requested_quantities: Collection[str]) -> ReferenceResult:
        if test is not None:
            test.has_pending_request = False
        return compute_recorded_result(store, case, requested_quantities)

    return compute_result


def get_test_store() -> RecordingStore | None:
    """Return the recordings of the test that pytest or unittest is running, or None outside a test."""
    if (test := current_test.running_test) is not None:
        item = test.item
        source_paths = dict.fromkeys((test.fixture_path or item.path, item.path))
        test_name = item.nodeid.partition("::")[2] or item.name
        selector = f"{os.path.relpath(item.path, item.config.invocation_params.dir)}::{test_name}"
        return RecordingStore(
            tuple(map(_get_recording_directory, source_paths)),
            f"pytest --record-r {shlex.quote(selector)}",
            item.config.getoption("record_r"),
            test.used_paths,
        )
    if (path := _find_unittest_path()) is not None:
        command = f"pytest --record-r {shlex.quote(os.path.relpath(path))}"
        return RecordingStore((_get_recording_directory(path),), command)
    return None


def read_project_declarations() -> list[Declared]:
    """Read the declarations in the `pyproject.toml` nearest to the running test, or to the working directory."""
    test = current_test.running_test
    test_path = test.item.path if test else _find_unittest_path()
    return read_declarations(find_nearest_pyproject(test_path.parent if test_path else Path.cwd()))


def get_test_directory() -> Path:
    """Return the directory of the file that owns the running test's recordings, or else the working directory."""
    store = get_test_store()
    return store.directories[0].parents[1] if store else Path.cwd()


def _get_recording_directory(source_path: Path) -> Path:
    return source_path.parent / current_test.RECORDINGS_DIRECTORY / source_path.stem


def _find_unittest_path() -> Path | None:
    """Return the file of the `unittest` test or fixture on the call stack. Its runner has no hooks to ask."""
    if (unittest := sys.modules.get("unittest")) is None:
        return None
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        owner = frame.f_locals.get("self", frame.f_locals.get("cls"))
        owner_class = owner if issubclass(type(owner), type) else type(owner)
        if frame.f_code.co_name in ("setUpModule", "tearDownModule"):
            module_name = frame.f_globals["__name__"]
        elif unittest.TestCase in getattr(owner_class, "__mro__", ()):
            module_name = owner_class.__module__
        else:
            continue
        file_name = getattr(sys.modules.get(module_name), "__file__", None)
        if file_name and module_name.partition(".")[0] not in sys.stdlib_module_names:
            return Path(file_name).absolute()
    return None
