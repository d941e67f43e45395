"""The Rscript process that runs a user's script, and the pipes through which it answers requests."""

import os
import selectors
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from parity.core.storage_errors import explain_storage_failure
from parity.errors import ParityError
from parity.references.r.installation import find_r_home, get_private_r_home
from parity.references.r.live import describe_return_code
from parity.references.r.serialization import Entry, Message, decode_message, encode_message

_SIZE = struct.Struct("d")
_POLL_SECONDS = 0.2
_EXIT_TIMEOUT_SECONDS = 5
_CHUNK_BYTES = 1 << 20
_TAIL_BYTES = 4000
_TAIL_LINE_COUNT = 15


class ScriptProcess:
    """Rscript with `r_scripts/capture.R` loaded, in its own process group and in the script's directory.

    Parameters
    ----------
    path : Path or None
        The absolute path of the script. None runs an empty script in the current directory.
    max_model_count : int
        The number of fits to capture.
    stops_at_limit : bool
        Whether one more fit ends the script.
    """

    def __init__(self, path: Path | None, max_model_count: int, stops_at_limit: bool) -> None:
        r_home = find_r_home()
        self.is_private_r = r_home.resolve() == get_private_r_home().resolve()
        self._owner_pid = os.getpid()
        with explain_storage_failure("R's temporary files"):
            self._directory = tempfile.TemporaryDirectory(prefix="parity-r-", ignore_cleanup_errors=True)
            self._log_file = tempfile.TemporaryFile()  # noqa: SIM115 - close() closes it
        script_path = path or Path(self._directory.name, "empty.R")
        if path is None:
            script_path.touch()
        request_reader, self._request_writer = os.pipe()
        self._response_reader, response_writer = os.pipe()
        os.set_blocking(self._request_writer, False)
        source_directory = Path(str(files("parity_r_scripts") / "capture.R")).parent
        environment = _build_environment(self.is_private_r, path.parent if path else Path.cwd()) | {
            "TMPDIR": self._directory.name,
            "R_TESTS": str(source_directory / "capture.R"),
            "PARITY_CAPTURE_SOURCES": str(source_directory),
            "PARITY_CAPTURE_SCRIPT": str(script_path),
            "PARITY_CAPTURE_PIPES": f"{request_reader} {response_writer}",
            "PARITY_CAPTURE_LIMIT": str(max_model_count),
            "PARITY_CAPTURE_STOPS": "1" if stops_at_limit else "",
        }
        executable = r_home / "bin" / "Rscript"
        script_argument = path.name if path and not path.name.startswith("-") else str(script_path)
        try:
            self._process = subprocess.Popen(
                [executable, script_argument],
                env=environment,
                cwd=path.parent if path else None,
                stdin=subprocess.DEVNULL,
                stdout=self._log_file,
                stderr=self._log_file,
                pass_fds=[request_reader, response_writer],
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._request_writer)
            self._release_files()
            raise ParityError(f"{executable} does not run ({error.strerror}): use `parity install-r`") from None
        finally:
            os.close(request_reader)
            os.close(response_writer)

    def send_request(self, entries: Iterable[Entry], timeout: float) -> list[Message]:
        """Return R's response. R reads the first request when the script has ended.

        Raises
        ------
        TimeoutError
            If R does not respond within `timeout` seconds.
        EOFError
            If R exits without a response.
        """
        deadline = time.monotonic() + timeout
        request = encode_message(entries)
        pending = memoryview(_SIZE.pack(len(request)) + request)
        while pending:
            self._wait_until_ready(self._request_writer, selectors.EVENT_WRITE, deadline)
            try:
                pending = pending[os.write(self._request_writer, pending) :]
            except BrokenPipeError:
                raise EOFError from None
        message_count = self._read_size(deadline)
        return [decode_message(self._read_bytes(self._read_size(deadline), deadline)) for _ in range(message_count)]

    def read_output(self, byte_count: int | None = None) -> str:
        """Return what R has written to its standard output and error, or the last `byte_count` bytes of it."""
        size = os.fstat(self._log_file.fileno()).st_size
        start = 0 if byte_count is None else max(0, size - byte_count)
        return os.pread(self._log_file.fileno(), size - start, start).decode(errors="replace")

    def format_output_tail(self) -> str:
        """Return the last lines of R's output as a suffix for an error message, without control characters."""
        lines = self.read_output(_TAIL_BYTES).rstrip().splitlines()[-_TAIL_LINE_COUNT:]
        printable_lines = ["".join(filter(str.isprintable, line.expandtabs())) for line in lines]
        return "\n  ".join(["\nR's output ends with:", *printable_lines]) if lines else ""

    def describe_exit(self) -> str:
        """Describe how R exited, after `send_request` has raised EOFError."""
        try:
            return describe_return_code(self._process.wait(_EXIT_TIMEOUT_SECONDS))
        except subprocess.TimeoutExpired:
            return "closed its connection"

    def close(self, *, is_idle: bool) -> None:
        """End R and its children, and delete its temporary files. An idle R first closes the script's own files."""
        if self._owner_pid != os.getpid():
            return
        os.close(self._request_writer)
        try:
            if is_idle:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_EXIT_TIMEOUT_SECONDS)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._release_files()

    def _release_files(self) -> None:
        os.close(self._response_reader)
        self._log_file.close()
        self._directory.cleanup()

    def _read_size(self, deadline: float) -> int:
        return int(_SIZE.unpack(self._read_bytes(_SIZE.size, deadline))[0])

    def _read_bytes(self, size: int, deadline: float) -> bytes:
        chunks = []
        while size:
            self._wait_until_ready(self._response_reader, selectors.EVENT_READ, deadline)
            if not (chunk := os.read(self._response_reader, min(size, _CHUNK_BYTES))):
                raise EOFError
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def _wait_until_ready(self, descriptor: int, event: int, deadline: float) -> None:
        with selectors.PollSelector() as selector:
            selector.register(descriptor, event)
            while not selector.select(min(_POLL_SECONDS, deadline - time.monotonic())):
                if self._process.poll() is not None:  # a child of R may still hold the pipe open
                    raise EOFError
                if time.monotonic() >= deadline:
                    raise TimeoutError


def _build_environment(is_private_r: bool, directory: Path) -> dict[str, str]:
    """Return the user's environment. The private R ignores settings that select the libraries of another R."""
    if not is_private_r:
        return _find_renv_settings(directory) | dict(os.environ)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("R_")}
    return environment | {"R_PROFILE_USER": os.devnull, "R_ENVIRON_USER": os.devnull, "R_LIBS_USER": "NULL"}


def _find_renv_settings(directory: Path) -> dict[str, str]:
    """Return the variables that activate an renv project above `directory`, where R itself would not look."""
    if not (directory / ".Rprofile").exists():
        for project in directory.parents:
            if (activation_path := project / "renv" / "activate.R").is_file():
                return {"RENV_PROJECT": str(project), "R_PROFILE_USER": str(activation_path)}
    return {}
