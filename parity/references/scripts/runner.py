"""Running a user's R script, capturing its models, and evaluating expressions after it."""

import atexit
import os
import re
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np

from parity.core.script import ScriptModel, ScriptRun, SourceLocation
from parity.errors import ParityError
from parity.quantities import get_r_definitions
from parity.references.r.columns import TableSerializer
from parity.references.r.live import get_timeout_setting
from parity.references.r.serialization import Entry, Message, RType, make_setting
from parity.references.scripts.models import decode_location, decode_model, decode_models
from parity.references.scripts.process import ScriptProcess
from parity.references.scripts.values import RObject, decode_value

DEFAULT_TIMEOUT_SECONDS = 600
DEFAULT_MAX_MODEL_COUNT = 500
_MAX_PROCESS_COUNT = 8
_SYNTAX_ERROR_PATTERN = re.compile(r"(?P<path>[^\n]+?):(?P<line>\d+):\d+: (?P<problem>.*)", re.DOTALL)


def run_r_script(path: str | os.PathLike[str], *, timeout: float | None = None) -> ScriptRun:
    """Run an R script with Rscript, in its own directory, and return every `lm` that its own code fits.

    Parameters
    ----------
    path : path-like
        The script.
    timeout : float, optional
        In seconds. The default is PARITY_R_TIMEOUT, or else 600.

    Raises
    ------
    ParityError
        If the script fails or times out, or fits more models than PARITY_MAX_MODELS (by default 500).
    """
    with RScriptSession(path, timeout=timeout, stops_at_limit=True) as session:
        return session.run


class RScriptSession:
    """An R process that has run a script, and that evaluates expressions in the state in which the script left it.

    The script runs on entry to the context, or on first use. It runs again only if a timeout has killed R.

    Parameters
    ----------
    path : path-like or None
        The script. None gives a fresh R in the current directory.
    timeout : float, optional
        In seconds, for the script and for each expression. The default is PARITY_R_TIMEOUT, or else 600.
    stops_at_limit : bool
        Whether to stop the script as soon as it has fitted too many models. If false, only `run` refuses such a script.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None, timeout: float | None = None, *, stops_at_limit: bool = False
    ) -> None:
        self._path = None if path is None else Path(path).resolve()
        self._label = "R" if path is None else os.fspath(path)
        self._timeout = (get_timeout_setting() or DEFAULT_TIMEOUT_SECONDS) if timeout is None else timeout
        if not self._timeout > 0:
            raise ParityError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self._max_model_count = _get_max_model_count()
        self._stops_at_limit = stops_at_limit
        self._lock = threading.RLock()
        self._process: ScriptProcess | None = None
        self._outcome: Message | None = None
        self._dependencies: Message | None = None  # of the latest evaluation
        self._models: tuple[ScriptModel, ...] | None = None

    def __enter__(self) -> Self:
        self._ensure_started()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def r_version(self) -> str:
        """R's version, such as "4.5.3"."""
        return str(self._get_outcome()["about"]["version"][0])

    @property
    def files_read(self) -> tuple[Path, ...]:
        """The files that the script and the latest evaluation read. Earlier evaluations do not count."""
        return tuple(sorted(map(Path, (self._dependencies or self._get_outcome())["files"]["paths"])))

    @property
    def package_versions(self) -> dict[str, str]:
        """The version of each package that the script and the latest evaluation loaded."""
        packages = (self._dependencies or self._get_outcome())["packages"]
        return {name: version for name, (version,) in sorted(packages.items())}

    @property
    def output(self) -> str:
        """What R has written to its standard output and standard error."""
        return self._ensure_started().read_output()

    @property
    def run(self) -> ScriptRun:
        """The script's models, with `files_read` and `package_versions`. The models are computed on first use."""
        path = self._path or Path()
        with self._lock:
            if self._models is None:
                self._require_model_count_within_limit(self._get_outcome())
                self._ensure_started()
                process_count = min(os.process_cpu_count() or 1, _MAX_PROCESS_COUNT)
                request = [make_setting("task", "models"), make_setting("process_count", str(process_count))]
                messages = self._send_request(request, self._label)
                for message in messages:
                    self._raise_failure(message, f"a model of {self._label} could not be captured")
                self._models = decode_models(messages, path, self.r_version)
            return ScriptRun(path, self.r_version, self._models, self.files_read, self.package_versions)

    def evaluate(self, code: str, data: Any = None) -> ScriptModel | RObject:
        """Evaluate R code in a child of the script's global environment. It cannot affect a later evaluation.

        Parameters
        ----------
        code : str
            One or more R expressions. The value of the last is returned.
        data : DataFrame, optional
            A table that the code sees as `data`. It is sent as typed values.

        Returns
        -------
        ScriptModel or RObject
            A model if the value is a fit of `lm` or `aov`.

        Raises
        ------
        ParityError
            If the script or the code fails or times out.
        """
        entries = [make_setting("task", "evaluate"), make_setting("code", code)]
        if data is not None:
            table = TableSerializer("data", data)
            entries.append(Entry("case", "rows", RType.DOUBLE, np.array([table.count_rows()], float)))
            entries += map(table.serialize_column, table.column_names)
        label = f"the R code {code!r}"
        with self._lock:
            self._ensure_started()
            self._dependencies = None
            header, *results = self._send_request(entries, label)
            self._raise_failure(header, f"{label} failed")
            self._dependencies = header
        (result,) = results
        if header["about"]["kind"] == ("model",):
            location = decode_location(result) or SourceLocation(self._path or Path("<r_code>"), 0)
            return decode_model(result, code.strip(), location, self.r_version)
        return decode_value(result)

    def close(self) -> None:
        """End R and its children, and delete its temporary files."""
        self._end_process(is_idle=True)

    def _end_process(self, *, is_idle: bool) -> None:
        process, self._process = self._process, None
        if process is not None:
            atexit.unregister(self.close)
            process.close(is_idle=is_idle)

    def _get_outcome(self) -> Message:
        if self._outcome is None:
            self._ensure_started()
        assert self._outcome is not None
        return self._outcome

    def _ensure_started(self) -> ScriptProcess:
        with self._lock:
            if self._process is None:
                self._run_script()
            assert self._process is not None
            return self._process

    def _run_script(self) -> None:
        if self._path is not None and not self._path.is_file():
            problem = "is not a file" if self._path.exists() else "does not exist"
            raise ParityError(f"the R script {self._label} {problem}")
        process = self._process = ScriptProcess(self._path, self._max_model_count, self._stops_at_limit)
        atexit.register(self.close)
        request = [make_setting("task", "outcome"), make_setting("definitions", *get_r_definitions())]
        (outcome,) = self._send_request(request, self._label)
        try:
            self._raise_failure(outcome, self._label, shows_output=True)
            if self._stops_at_limit:
                self._require_model_count_within_limit(outcome)
            if status := int(outcome["about"]["status"][0]):
                raise ParityError(f"{self._label} called quit() with status {status}{process.format_output_tail()}")
        except BaseException:
            self.close()
            raise
        self._outcome = outcome

    def _send_request(self, entries: Iterable[Entry], label: str) -> list[Message]:
        process = self._process
        assert process is not None
        try:
            try:
                return process.send_request(entries, self._timeout)
            except TimeoutError:
                problem = (
                    f"{label} did not finish in {self._timeout:g} seconds; --timeout or PARITY_R_TIMEOUT sets the limit"
                )
            except EOFError:
                problem = f"R's process {process.describe_exit()} while it ran {label}"
            raise ParityError(problem + process.format_output_tail())
        except BaseException:  # a pending response would be read as the response to the next request
            self._end_process(is_idle=False)
            raise

    def _raise_failure(self, message: Message, context: str, *, shows_output: bool = False) -> None:
        """Raise the R error in `message`, if it has one, prefixed with its location or else with `context`."""
        if "failure" not in message["about"]:
            return
        assert self._process is not None
        (problem,) = message["about"]["failure"]
        location = decode_location(message)
        syntax_error = _SYNTAX_ERROR_PATTERN.fullmatch(problem)
        if syntax_error and Path(syntax_error["path"]).suffix.lower() == ".r" and self._path is not None:
            location = SourceLocation(self._path.parent / syntax_error["path"], int(syntax_error["line"]))
            problem = f"syntax error: {syntax_error['problem']}"
        if location is not None:
            context = self._format_location(location)
        for package in message["about"]["missing_package"][:1]:
            if self._process.is_private_r:
                problem += f": run `parity install-r --package {package}`"
            else:
                problem += f': run install.packages("{package}") in R'
        raise ParityError(f"{context}: {problem}{self._process.format_output_tail() if shows_output else ''}")

    def _require_model_count_within_limit(self, outcome: Message) -> None:
        if outcome["about"]["fit_count"][0] > self._max_model_count:
            location = decode_location(outcome)
            raise ParityError(
                f"{self._format_location(location) if location else self._label}: the script fits more than "
                f"{self._max_model_count} models, which is the limit: shorten the loop, or set PARITY_MAX_MODELS"
            )

    def _format_location(self, location: SourceLocation) -> str:
        return f"{self._label if location.path == self._path else location.path}, line {location.line}"


def _get_max_model_count() -> int:
    setting = os.environ.get("PARITY_MAX_MODELS") or str(DEFAULT_MAX_MODEL_COUNT)
    if not setting.isdecimal() or int(setting) < 1:
        raise ParityError(f"PARITY_MAX_MODELS must be a positive integer, not {setting!r}")
    return int(setting)
