"""The R sessions of a pytest run. Each script runs once, and its session serves every assertion that names it."""

from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path

from parity.errors import ParityError
from parity.references.recordings.expression_inputs import compute_file_digest
from parity.references.scripts.runner import RScriptSession
from parity.testing import current_test


@dataclass(frozen=True)
class _ScriptOutcome:
    """A script's session or its error message, and the digests of the script and the files that it read."""

    session: RScriptSession | None
    error_message: str
    digest_by_path: dict[Path, str | None]
    exit_stack: ExitStack

    @property
    def is_current(self) -> bool:
        """Whether no test has changed one of the files since the script ran."""
        return all(compute_file_digest(path) in (None, digest) for path, digest in self.digest_by_path.items())


class SessionCache:
    """The outcome of each script, by its path. A session without a script is kept by its working directory."""

    def __init__(self) -> None:
        self._outcomes: dict[Path, _ScriptOutcome] = {}

    def get_session(self, script_path: Path | None) -> RScriptSession:
        """Return the script's session, or raise the `ParityError` of its one run."""
        key = script_path or Path.cwd()
        outcome = self._outcomes.get(key)
        if outcome is None or not outcome.is_current:
            if outcome is not None:
                outcome.exit_stack.close()
            outcome = self._outcomes[key] = _run_script(script_path)
        if outcome.session is None:
            raise ParityError(outcome.error_message)
        return outcome.session

    def close(self) -> None:
        """End every session."""
        while self._outcomes:
            self._outcomes.popitem()[1].exit_stack.close()


_cache_by_config_id: dict[int, SessionCache] = {}


@contextmanager
def open_session(script_path: Path | None, directory: Path) -> Iterator[RScriptSession]:
    """Yield a session in which the script has run, or without a script one that works in `directory`.

    Under pytest the session stays open until the end of the run.
    """
    with ExitStack() as exit_stack:
        if script_path is None:
            exit_stack.enter_context(chdir(directory))
        if (test := current_test.running_test) is None:
            yield exit_stack.enter_context(RScriptSession(script_path))
            return
        config = test.item.config
        if id(config) not in _cache_by_config_id:
            _cache_by_config_id[id(config)] = SessionCache()
            config.add_cleanup(lambda: _cache_by_config_id.pop(id(config)).close())
        yield _cache_by_config_id[id(config)].get_session(script_path)


def _run_script(script_path: Path | None) -> _ScriptOutcome:
    digest_by_path = {script_path: compute_file_digest(script_path)} if script_path else {}
    exit_stack = ExitStack()
    try:
        session = exit_stack.enter_context(RScriptSession(script_path))
        digest_by_path |= {path: compute_file_digest(path) for path in session.files_read}
    except ParityError as error:
        return _ScriptOutcome(None, str(error), digest_by_path, exit_stack)
    return _ScriptOutcome(session, "", digest_by_path, exit_stack)
