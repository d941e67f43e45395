"""A user's function in a worker process, so that its exit, crash or timeout is a finding and not the end of the run."""

import atexit
import math
import multiprocessing
import sys
import time
import weakref
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from types import ModuleType

from parity.core.case import Case
from parity.core.processes import get_signal_name
from parity.core.result import QuantityValues
from parity.core.subject import Subject, SubjectProcessError
from parity.errors import ParityError
from parity.subjects.worker import Response, SerializedError, kill_process_group, serve_requests

# A subject is not called again once consecutive failures of its process reach both limits.
_FAILURE_COUNT_LIMIT = 3
_FAILURE_SECONDS_LIMIT = 15.0
_MIN_IMPORT_TIMEOUT_SECONDS = 60.0
_SHUTDOWN_TIMEOUT_SECONDS = 2.0
_POLL_INTERVAL_SECONDS = 0.1


def start_isolated_subject(import_path: str, timeout: float | None = None) -> Subject:
    """Import a function in a worker process, and return a subject that calls it there.

    Parameters
    ----------
    import_path : str
        The function, as `package.module:function`.
    timeout : float, optional
        The limit in seconds for each case. There is none by default.

    Returns
    -------
    Subject
        Its `answer` raises `SubjectProcessError` if the worker dies or times out, and the next call starts a new one.

    Raises
    ------
    ParityError
        If the function cannot be imported, or has an unsupported signature.
    """
    return Subject(import_path, _IsolatedFunction(import_path, math.inf if timeout is None else timeout).run_case)


class _IsolatedFunction:
    """Restarts the worker after a failure, until consecutive failures reach the limits."""

    def __init__(self, import_path: str, timeout: float) -> None:
        self._import_path = import_path
        self._timeout = timeout
        self._failures: list[tuple[str, float]] = []  # the message and duration of each since the last result
        self._worker = self._start_worker()

    def run_case(self, case: Case) -> QuantityValues:
        failure_seconds = sum(seconds for _, seconds in self._failures)
        if len(self._failures) >= _FAILURE_COUNT_LIMIT and failure_seconds >= _FAILURE_SECONDS_LIMIT:
            last_message, _ = self._failures[-1]
            raise SubjectProcessError(f"not run, after {len(self._failures)} consecutive failures: {last_message}")
        start_time = time.monotonic()
        try:
            if self._worker.is_stopped:
                self._worker = self._start_worker()
            response = self._worker.exchange_messages(case, self._timeout)
        except (SubjectProcessError, ParityError) as error:
            self._failures.append((str(error), time.monotonic() - start_time))
            raise SubjectProcessError(str(error)) from None
        if isinstance(response, SerializedError):
            raise response.build_exception()
        self._failures.clear()
        return {
            name: value.build_exception() if isinstance(value, SerializedError) else value
            for name, value in response.items()
        }

    def _start_worker(self) -> _Worker:
        worker = _Worker(self._import_path)
        try:
            response = worker.exchange_messages(None, max(self._timeout, _MIN_IMPORT_TIMEOUT_SECONDS))
        except SubjectProcessError as error:
            raise ParityError(f"cannot load {self._import_path}: during the import, {error}") from None
        if isinstance(response, SerializedError):
            worker.stop()
            raise ParityError(response.message)
        return worker


class _Worker:
    """One worker process. It is stopped when this object is garbage collected, or when the interpreter exits."""

    def __init__(self, import_path: str) -> None:
        # Forking is unsafe once a library has started threads, and a fork server would put a socket on disk.
        context = multiprocessing.get_context("spawn")
        self._connection, worker_connection = context.Pipe()
        # The process is not a daemon, because a daemon's subject could not use multiprocessing.
        self._process = context.Process(target=serve_requests, args=(worker_connection, import_path))
        main_module = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")  # otherwise the worker would run the caller's script again
        try:
            with worker_connection:
                self._process.start()
        finally:
            sys.modules["__main__"] = main_module
        self.stop = weakref.finalize(self, _stop_process, self._process, self._connection)
        atexit.register(self.stop)  # It must precede multiprocessing's own handler, which waits for the process.

    @property
    def is_stopped(self) -> bool:
        return not self.stop.alive

    def exchange_messages(self, case: Case | None, timeout: float) -> Response:
        """Send `case`, if any, and return the next response. Without one, stop and raise `SubjectProcessError`."""
        try:
            if case is not None:
                self._connection.send(case)
            return self._receive_response(timeout)
        except BaseException as error:  # After Ctrl-C too: a pending response must not answer the next request.
            _kill_process(self._process)
            self.stop()
            if isinstance(error, TimeoutError):
                raise SubjectProcessError(f"the subject exceeded the timeout of {timeout:g} s") from None
            if isinstance(error, EOFError | OSError):
                raise SubjectProcessError(_describe_exit(self._process.exitcode or 0)) from None
            raise

    def _receive_response(self, timeout: float) -> Response:
        deadline = time.monotonic() + timeout
        # The worker's death does not close the pipe if a child of the subject has inherited it.
        while not self._connection.poll(min(_POLL_INTERVAL_SECONDS, max(deadline - time.monotonic(), 0))):
            if not self._process.is_alive() and not self._connection.poll():
                raise EOFError
            if time.monotonic() >= deadline:
                raise TimeoutError
        response: Response = self._connection.recv()
        return response


def _stop_process(process: BaseProcess, connection: Connection) -> None:
    """Let an idle worker run the subject's exit handlers, then kill whatever remains."""
    connection.close()
    try:
        process.join(_SHUTDOWN_TIMEOUT_SECONDS)
    finally:
        _kill_process(process)


def _kill_process(process: BaseProcess) -> None:
    assert process.pid is not None
    kill_process_group(process.pid)
    process.kill()  # it may not have created its process group yet
    process.join()


def _describe_exit(exit_code: int) -> str:
    if exit_code >= 0:
        return f"the subject's process exited with status {exit_code}"
    return f"the subject's process was killed by signal {get_signal_name(-exit_code)}"
