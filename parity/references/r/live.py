"""Live R, through rpy2 in one worker process.

A worker that dies or times out raises an error, and the next request starts a new one.
"""

import atexit
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from parity.core.case import Case
from parity.core.processes import get_signal_name
from parity.core.result import QuantityValues, ReferenceResult
from parity.core.storage_errors import explain_storage_failure
from parity.design.model_arrays import find_design_shape
from parity.errors import ParityError
from parity.formula.functions.operators import BINARY_OPERATORS, UNARY_OPERATORS
from parity.formula.functions.registry import CONSTANTS, FUNCTIONS
from parity.quantities import QUANTITIES, get_r_definitions, list_r_packages
from parity.references.r.installation import NoRError, ensure_r_packages, find_r_home, get_private_r_home
from parity.references.r.private_rpy2 import get_private_rpy2_path, has_rpy2
from parity.references.r.request import build_request
from parity.references.r.serialization import Entry, Message, encode_parts, make_setting, read_message

EXPECTED_COLLATION = "a b B Z"
_R_SCRIPTS = ("lm.R", "corrections.R", "inference.R", "serialization.R", "worker.R")
_IMPLICIT_FUNCTIONS = ("list", "range.default", "$", "[", "[[")  # model.frame() calls list(), and range() its method
_BASE_TIMEOUT_SECONDS = 120
_REQUEST_BYTES_PER_EXTRA_SECOND = 100_000
_OPERATIONS_PER_EXTRA_SECOND = 10_000_000  # a factor makes the model matrix much larger than the request
_EXIT_TIMEOUT_SECONDS = 5
_LENGTH_PREFIX_BYTES = 8


class LiveR:
    """A client of one R worker process, which starts on first use. It is safe to share between threads.

    Parameters
    ----------
    environment : mapping, optional
        Additional environment variables for the worker.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._extra_environment = dict(environment or {})
        self._lock = threading.RLock()
        self.process: subprocess.Popen[bytes] | None = None
        self._owner_pid = os.getpid()  # a forked child must not use or kill its parent's worker
        self._version = ""
        atexit.register(self.close)

    @property
    def version(self) -> str:
        """R's version, such as "4.5.3"."""
        with self._lock:
            self._ensure_started()
            return self._version

    def compute_result(self, case: Case, requested_quantities: Collection[str] | None = None) -> ReferenceResult:
        """Return R's result for `case`. R may omit quantities that are not in `requested_quantities`, if given."""
        settings = [make_setting("task", "lm")]
        if requested_quantities is not None:
            settings.append(make_setting("requested_quantities", *requested_quantities))
        request = build_request(case)
        ensure_r_packages(list_r_packages(case, requested_quantities))
        row_count, column_count = find_design_shape(case) or (0, 0)
        response = self.send_request([*settings, *request], row_count * (column_count + 10) ** 2)
        return ReferenceResult(
            values=drop_single_response_axis(response["values"]),
            source=f"R {self._version}, live",
            fault="; ".join(response["about"]["fault"]),
            uncorrected=drop_single_response_axis(response["uncorrected"]),
            inputs=response["inputs"],
            r_packages={name: version for name, (version,) in response["packages"].items()},
        )

    def send_request(self, entries: Iterable[Entry], operation_count: int = 0) -> Message:
        """Send one message to the worker and return its response. The setting `task` selects the handler.

        `operation_count` estimates the arithmetic that the request needs, and extends the timeout.
        """
        with self._lock:
            self._ensure_started()
            return self._exchange_messages(entries, operation_count)

    def close(self) -> None:
        """Kill the worker and delete its temporary files."""
        if self.process is not None and self._owner_pid == os.getpid():
            self.process.kill()
            self.process.wait()
            for stream in (self._reader, self._socket, self._log_file):
                stream.close()
            self._working_directory.cleanup()
        self.process = None

    def _ensure_started(self) -> None:
        if self.process is not None and self._owner_pid == os.getpid():
            return
        r_home = find_r_home()
        if not has_rpy2():
            raise NoRError("rpy2 is not installed: `parity install-r` installs it")
        self._spawn_worker(r_home)
        try:
            worker_info = self._exchange_messages(_build_start_request())["about"]
            (collation,) = worker_info["collation"]
            if collation != EXPECTED_COLLATION:
                raise ParityError(f"it sorts text as {collation}, not {EXPECTED_COLLATION}")
        except ParityError as error:
            self.close()
            advice = "Run `parity install-r` and set PARITY_R=private to use a private R"
            if r_home == get_private_r_home():
                advice = "Run `parity install-r` to repair it"
            raise NoRError(f"the R in {r_home} cannot be used: {error}. {advice}") from None
        (self._version,) = worker_info["version"]

    def _spawn_worker(self, r_home: Path) -> None:
        self._owner_pid = os.getpid()
        with explain_storage_failure("R's temporary files"):
            self._working_directory = tempfile.TemporaryDirectory(prefix="parity-r-")
            self._log_file = tempfile.TemporaryFile()  # noqa: SIM115 - close() closes it
        self._socket, worker_socket = socket.socketpair()
        self._reader = self._socket.makefile("rb")
        worker_path = Path(__file__).with_name("worker.py")
        script_paths = [str(files("parity_r_scripts") / name) for name in _R_SCRIPTS]
        environment = _build_worker_environment(r_home) | {"TMPDIR": self._working_directory.name}
        with worker_socket:
            self.process = subprocess.Popen(
                [sys.executable, "-P", str(worker_path), str(worker_socket.fileno()), *script_paths],
                env=environment | self._extra_environment,
                cwd=self._working_directory.name,
                stdin=subprocess.DEVNULL,
                stdout=self._log_file,
                stderr=self._log_file,
                pass_fds=[worker_socket.fileno()],
                start_new_session=True,  # R would ignore Ctrl-C, so only this process receives it
            )

    def _exchange_messages(self, entries: Iterable[Entry], operation_count: int = 0) -> Message:
        parts = encode_parts(entries)
        request_size = sum(map(len, parts))
        timeout = _get_timeout_seconds(request_size, operation_count)
        try:
            self._socket.settimeout(timeout)
            for part in (memoryview(request_size.to_bytes(_LENGTH_PREFIX_BYTES)), *parts):
                self._socket.sendall(part)
            response = read_message(self._reader, int.from_bytes(self._reader.read(_LENGTH_PREFIX_BYTES)))
        except TimeoutError:
            self.close()
            raise ParityError(f"R did not respond in {timeout:g} seconds; PARITY_R_TIMEOUT sets the timeout") from None
        except OSError:
            try:
                message = self._describe_worker_exit()
            finally:
                self.close()
            raise ParityError(message) from None
        except BaseException:  # the pending response would be read as the response to the next request
            self.close()
            raise
        if "failure" in response["about"]:
            raise ParityError(f"R failed: {response['about']['failure'][0]}")
        return response

    def _describe_worker_exit(self) -> str:
        """Return the error message for a worker that has closed its socket."""
        assert self.process is not None
        try:
            cause = describe_return_code(self.process.wait(_EXIT_TIMEOUT_SECONDS))
        except subprocess.TimeoutExpired:
            cause = "closed its connection"
        self._log_file.seek(0)
        last_log_line = self._log_file.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"R's process {cause}: {last_log_line}" if last_log_line else f"R's process {cause}"


def describe_return_code(return_code: int) -> str:
    """Describe the exit status or the signal with which a process ended."""
    if return_code >= 0:
        return f"died with exit status {return_code}"
    number = -return_code
    hint = " (the system may have run out of memory)" if number == signal.SIGKILL else ""
    return f"died from signal {get_signal_name(number)}{hint}"


@cache
def get_live_r() -> LiveR:
    """Return the client that this process shares."""
    return LiveR()


def _build_start_request() -> list[Entry]:
    """List the functions that a formula may call, and the definitions of the quantities."""
    package_by_name = dict.fromkeys((*_IMPLICIT_FUNCTIONS, *UNARY_OPERATORS, *BINARY_OPERATORS, *CONSTANTS), "base")
    package_by_name |= {name: function.package for name, function in FUNCTIONS.items()}
    summary_functions = [name for name, function in FUNCTIONS.items() if function.is_summary]
    return [
        make_setting("task", "start"),
        make_setting("names", *package_by_name),
        make_setting("packages", *package_by_name.values()),
        make_setting("summary_functions", *summary_functions),
        make_setting("definitions", *get_r_definitions()),
    ]


def _get_timeout_seconds(request_size: int, operation_count: int) -> float:
    extra_seconds = request_size // _REQUEST_BYTES_PER_EXTRA_SECOND + operation_count // _OPERATIONS_PER_EXTRA_SECOND
    return get_timeout_setting() or _BASE_TIMEOUT_SECONDS + extra_seconds


def get_timeout_setting() -> float | None:
    """Return the seconds in PARITY_R_TIMEOUT, or None if it is not set."""
    setting = os.environ.get("PARITY_R_TIMEOUT")
    if not setting:
        return None
    try:
        seconds = float(setting)
    except ValueError:
        seconds = 0
    if not 0 < seconds < 1e9:
        raise ParityError(f"PARITY_R_TIMEOUT must be a positive number of seconds, not {setting!r}")
    return seconds


def _build_worker_environment(r_home: Path) -> dict[str, str]:
    """Return the user's environment without the variables that could change R's result."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("R_", "LC_", "LANG"))}
    search_paths = {"LD_LIBRARY_PATH": [r_home / "lib", r_home.parent]}
    if find_spec("rpy2") is None:
        search_paths["PYTHONPATH"] = [get_private_rpy2_path()]
    for name, directories in search_paths.items():
        inherited = [environment[name]] if environment.get(name) else []
        environment[name] = os.pathsep.join([*map(str, directories), *inherited])
    return environment | {
        "R_HOME": str(r_home),
        "R_PROFILE_USER": "",
        "R_ENVIRON_USER": "",
        "R_DEFAULT_PACKAGES": "stats,utils",
        "LC_ALL": "C.UTF-8",
        "TZ": "UTC",
        "R_NSIZE": "1500k",  # a heap large enough that small cases seldom trigger garbage collection
        "R_VSIZE": "128M",
        "OPENBLAS_NUM_THREADS": "1",
    }


def drop_single_response_axis(values: QuantityValues) -> QuantityValues:
    """Remove an extra last axis of length 1: R has no scalars, and keeps a one-column response as a matrix."""
    reshaped = dict(values)
    for name, value in values.items():
        if not isinstance(value, tuple) and value.ndim > len(QUANTITIES[name].axes) and value.shape[-1] == 1:
            reshaped[name] = value[..., 0]
    return reshaped
