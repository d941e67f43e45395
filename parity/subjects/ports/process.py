"""The process that runs a port. `parity.subjects.ports.runner` is its client.

The client reads one pickled `PortReport` from standard output, and the port's own output from standard error.
"""

import _thread
import builtins
import os
import pickle
import signal
import sys
import traceback
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from parity.core.script import SourceLocation
from parity.subjects.ports.monitor import MAX_FITS, FitMonitor, ObservedFit, format_reason, is_port_file


@dataclass(frozen=True)
class ReportedFit:
    """A fit, with either its pickled `PortModel` or the `reason` why it has none."""

    variable_names: tuple[str, ...]
    location: SourceLocation
    serialized_model: bytes | None
    reason: str


@dataclass(frozen=True)
class PortReport:
    """The fits of a port, or the message of the `error` that ended it."""

    fits: tuple[ReportedFit, ...] = ()
    error: str | None = None


def run_main() -> None:
    """Run the file `sys.argv[1]` as `__main__`, and write its report."""
    path = Path(sys.argv[1])
    report_descriptor = _configure_process()
    process_id = os.getpid()
    report = _execute_port(path)
    if os.getpid() == process_id:  # a child that the port forked must not report too
        with os.fdopen(report_descriptor, "wb") as report_stream:
            pickle.dump(report, report_stream)


def _execute_port(path: Path) -> PortReport:
    module = ModuleType("__main__")
    loader = SourceFileLoader("__main__", str(path))
    vars(module).update(__file__=str(path), __builtins__=builtins, __loader__=loader, __cached__=None)
    sys.modules["__main__"] = module
    sys.argv = [path.name]
    sys.path.insert(0, str(path.resolve().parent))
    monitor = FitMonitor(path)
    try:
        code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
        monitor.start()
        exec(code, vars(module))
    except SystemExit as error:
        if error.code is not None and not (isinstance(error.code, int) and error.code == 0):
            status = int(error.code) if isinstance(error.code, int) else f"1: {error.code}"
            return PortReport(error=f"{_locate_error(error, path)}: the port exited with status {status}")
    except BaseException as error:
        return PortReport(error=f"{_locate_error(error, path)}: {_format_error(error)}")
    monitor.stop(vars(module), code)
    if location := monitor.excess_location:
        return PortReport(
            error=f"{location.path}, line {location.line}: the port fits more than {MAX_FITS:,} models, "
            "which is the limit: check a version with fewer repetitions"
        )
    return PortReport(tuple(map(_report_fit, monitor.fits)))


def _report_fit(fit: ObservedFit) -> ReportedFit:
    serialized_model, reason = None, fit.reason
    try:
        serialized_model = fit.snapshot() if fit.snapshot else None
    except Exception as error:
        reason = format_reason(error)
    return ReportedFit(tuple(fit.variable_names), fit.location, serialized_model, reason)


def _locate_error(error: BaseException, path: Path) -> str:
    """Return the innermost file and line of the port's own code at which `error` was raised."""
    positions = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        positions.append((error.filename, error.lineno))
    port_positions = [f"{filename}, line {line}" for filename, line in positions if is_port_file(filename, path)]
    return port_positions[-1] if port_positions else str(path)


def _format_error(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{type(error).__name__}: {error.msg}"
    return "".join(traceback.format_exception_only(error)).strip()


def _configure_process() -> int:
    """Take standard input and output from the port, and return the descriptor for the report."""
    client_descriptor, report_descriptor = os.dup(0), os.dup(1)
    with Path(os.devnull).open() as null_device:
        os.dup2(null_device.fileno(), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the user's rows
    _thread.start_new_thread(_exit_with_client, (client_descriptor,))  # `threading` would show it to the port
    return report_descriptor


def _exit_with_client(client_descriptor: int) -> None:
    os.read(client_descriptor, 1)  # the client never writes, so this returns when it has ended
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
