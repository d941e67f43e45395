"""The worker process that imports and calls a user's function. `parity.subjects.isolation` is its client.

The first response is an empty mapping once the import has succeeded. Each request is then a `Case`. A response holds
no instance of the user's classes, so the client never imports the user's code to unpickle it.
"""

import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self

lazy import numpy as np

from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.core.subject import InvalidResultError, Subject, SubjectProcessError, UnsupportedError
from parity.errors import FormulaError, ParityError
from parity.subjects import resolve_subject

_PRESERVED_TYPES = (UnsupportedError, SubjectProcessError, InvalidResultError, FormulaError, ParityError, Exception)


@dataclass(frozen=True)
class SerializedError:
    """The picklable form of any exception. `base_type` is its nearest base class that the verifier distinguishes."""

    base_type: type[Exception]
    type_name: str
    message: str

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        """Serialize `error`. One that would end the interpreter, such as `KeyboardInterrupt`, is not a refusal."""
        type_name = type(error).__name__
        if not isinstance(error, Exception):
            return cls(SubjectProcessError, SubjectProcessError.__name__, f"the subject raised {type_name}")
        try:
            message = f"{error}"
        except Exception:
            message = ""
        return cls(next(base for base in _PRESERVED_TYPES if isinstance(error, base)), type_name, message)

    def build_exception(self) -> Exception:
        """Return an exception that has the original's type name and message."""
        error: Exception = type(self.type_name, (self.base_type,), {})(self.message)
        return error


type Response = QuantityValues | SerializedError


def serve_requests(connection: Connection, import_path: str) -> None:
    """Import the function `import_path`, and run it on each case until the client closes `connection`."""
    _configure_process()
    worker_pid = os.getpid()
    with suppress(EOFError, ConnectionError):
        try:
            subject = resolve_subject(import_path)
        except ParityError as error:
            connection.send(SerializedError.from_exception(error))
            return
        response: Response = {}
        while os.getpid() == worker_pid:  # a child that the subject forked must not respond too
            for stream in (sys.stdout, sys.stderr):
                with suppress(Exception):  # the subject may have closed or replaced the stream
                    stream.flush()
            connection.send(response)
            response = _run_case(subject, connection.recv())
    gc.freeze()  # the final garbage collection would delay the client's exit


def kill_process_group(leader_pid: int) -> None:
    """Kill the worker `leader_pid` and the processes that its subject started, on platforms with process groups."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader_pid, signal.SIGKILL)


def _run_case(subject: Subject, case: Case) -> Response:
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            values = subject.answer(case)
    except BaseException as error:
        return SerializedError.from_exception(error)
    return {
        name: SerializedError.from_exception(value) if isinstance(value, Exception) else value
        for name, value in values.items()
    }


def _configure_process() -> None:
    """Detach the process from the terminal and from standard input, and make it exit when the client does."""
    if sys.platform != "win32":
        import resource

        os.setsid()  # only the client receives Ctrl-C, and it then kills this process group
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold the user's rows
    with Path(os.devnull).open() as null_device:
        os.dup2(null_device.fileno(), 0)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)  # a crash would lose buffered output
    _exit_with_parent()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    if sys.platform == "linux":
        import fcntl

        # The kernel sends the signal when the parent's end of the pipe closes, even if native code holds the GIL.
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)
        return

    def wait_for_parent() -> None:
        parent.join()
        kill_process_group(os.getpid())
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
