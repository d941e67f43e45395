"""The execution of a user's Python port in its own process."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from parity.core.processes import get_signal_name
from parity.core.script import PortModel, SourceLocation
from parity.errors import ParityError
from parity.subjects.ports.process import PortReport
from parity.subjects.ports.snapshots import load_model
from parity.subjects.worker import kill_process_group

DEFAULT_TIMEOUT_SECONDS = 600.0

_POLL_INTERVAL_SECONDS = 0.05
_DRAIN_TIMEOUT_SECONDS = 5.0
_CHUNK_BYTES = 65_536
_MAX_OUTPUT_CHUNKS = 256
# The process must import this copy of parity, without changing the search path that the port sees.
_BOOTSTRAP_CODE = (
    "import sys; sys.path.insert(0, sys.argv.pop()); import parity; del sys.path[0]; "
    "from parity.subjects.ports.process import run_main; run_main()"
)


@dataclass(frozen=True)
class OtherFit:
    """A fit that cannot be compared with `lm`, such as a GLM or a model with absorbed effects, and the `reason`."""

    variable_names: tuple[str, ...]
    location: SourceLocation
    reason: str


@dataclass(frozen=True, eq=False)
class PortRun:
    """The outcome of running a port.

    Attributes
    ----------
    models : tuple of PortModel
        The least squares fits, in the order in which they were made.
    other_fits : tuple of OtherFit
    output : str
        The end of what the port wrote to standard output and standard error.
    """

    path: Path
    models: tuple[PortModel, ...]
    other_fits: tuple[OtherFit, ...] = ()
    output: str = ""


def run_port(
    path: str | os.PathLike[str], *, timeout: float | None = None, cancel_event: threading.Event | None = None
) -> PortRun:
    """Run a Python program in its own directory, and return the models that its own code fits.

    Fits that a library makes for its own purposes, or that other processes make, are not collected. Any thread may
    call this function.

    Parameters
    ----------
    path : path-like
    timeout : float, optional
        The limit in seconds, 600 by default. The program and its child processes are then killed.
    cancel_event : threading.Event, optional
        Setting it kills the program. Ctrl-C does not reach a call outside the main thread.

    Raises
    ------
    ParityError
        If the program is missing, raises an exception, exits with a status other than 0 or through `os._exit`,
        crashes, exceeds `timeout`, or fits more than 1,000 models.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100, as a symbolic link keeps its own directory
    timeout = DEFAULT_TIMEOUT_SECONDS if timeout is None else timeout
    if not timeout > 0:
        raise ParityError(f"timeout must be a positive number of seconds, not {timeout!r}")
    if not path.is_file():
        raise ParityError(f"cannot run the port {path}: {'it is not a file' if path.exists() else 'no such file'}")
    report_chunks: deque[bytes] = deque()
    output_chunks: deque[bytes] = deque(maxlen=_MAX_OUTPUT_CHUNKS)
    process = _start_process(path)
    assert process.stdin is not None
    readers = [_start_reader(process.stdout, report_chunks), _start_reader(process.stderr, output_chunks)]
    try:
        _wait_for_exit(process, path, timeout, cancel_event or threading.Event())
    finally:
        kill_process_group(process.pid)
        process.kill()
        process.wait()
        process.stdin.close()
    for reader in readers:
        reader.join(_DRAIN_TIMEOUT_SECONDS)  # a descendant in another session may keep the pipe open
    output = b"".join(output_chunks.copy()).decode(errors="replace")
    report = None
    with suppress(EOFError, pickle.UnpicklingError):
        report = pickle.loads(b"".join(report_chunks.copy()))
    if report is not None and report.error is not None:
        raise ParityError(report.error)
    if report is None or process.returncode:
        raise ParityError(f"{path}: {_describe_exit(process.returncode)}")
    return _build_run(path, report, output)


def _start_process(path: Path) -> subprocess.Popen[bytes]:
    environment = os.environ | {"MPLBACKEND": "agg"}
    if search_path := environment.get("PYTHONPATH"):  # a relative entry refers to the caller's working directory
        environment["PYTHONPATH"] = os.pathsep.join(
            str(Path(entry).absolute()) for entry in search_path.split(os.pathsep)
        )
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP_CODE, str(path), str(Path(__file__).parents[3])],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=path.parent,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise ParityError(f"cannot run the port {path}: {error}") from None


def _start_reader(stream: IO[bytes] | None, chunks: deque[bytes]) -> threading.Thread:
    def read_chunks() -> None:
        assert stream is not None
        with stream:
            while chunk := stream.read(_CHUNK_BYTES):
                chunks.append(chunk)

    reader = threading.Thread(target=read_chunks, daemon=True)
    reader.start()
    return reader


def _wait_for_exit(process: subprocess.Popen[bytes], path: Path, timeout: float, cancel_event: threading.Event) -> None:
    deadline = time.monotonic() + timeout
    while process.poll() is None:
        if time.monotonic() >= deadline:
            raise ParityError(f"{path}: the port exceeded the timeout of {timeout:g} s")
        if cancel_event.wait(_POLL_INTERVAL_SECONDS):
            raise ParityError(f"{path}: the port was cancelled")


def _describe_exit(exit_code: int) -> str:
    if exit_code > 0:
        return f"the port exited with status {exit_code}"
    if exit_code == 0:
        return "the port exited with status 0 before its models were collected: use sys.exit instead of os._exit"
    return f"the port was killed by signal {get_signal_name(-exit_code)}"


def _build_run(path: Path, report: PortReport, output: str) -> PortRun:
    models, other_fits = [], []
    for fit in report.fits:
        if fit.serialized_model is None:
            other_fits.append(OtherFit(fit.variable_names, fit.location, fit.reason))
        else:
            model = load_model(fit.serialized_model)
            models.append(replace(model, variable_names=fit.variable_names, location=fit.location))
    return PortRun(path, tuple(models), tuple(other_fits), output)
