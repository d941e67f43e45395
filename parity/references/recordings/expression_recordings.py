"""The recordings of R expressions and scripts: their key, the inputs that they depend on, and their lookup."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

lazy from filelock import FileLock

from parity.core.script import ScriptRun
from parity.references.recordings.envelope import (
    JsonObject,
    MissingRecordingError,
    Recording,
    RecordingError,
    StaleRecordingError,
    UnusableRecordingError,
    compute_json_digest,
    explain_unusable_recording,
    read_recording,
)
from parity.references.recordings.expression_inputs import (
    DataFingerprint,
    compute_file_digest,
    compute_file_digests,
    find_changed_files,
    format_relative_path,
)
from parity.references.recordings.store import RecordingKey, RecordingStore

_MAX_NAME_LENGTH = 80


@dataclass(frozen=True)
class ExpressionRequest:
    """What an assertion asks of R.

    Attributes
    ----------
    directory : Path
        The test's directory. Recorded paths are relative to it, so that the project can move.
    script_path : Path or None
        The script that runs first.
    code : str or None
        The expression, or None for the script's only model.
    """

    directory: Path
    script_path: Path | None
    code: str | None
    data: DataFingerprint

    @property
    def script_name(self) -> str | None:
        """The script's relative path."""
        return format_relative_path(self.script_path, self.directory) if self.script_path else None

    @property
    def name(self) -> str:
        """The request on one line, for messages."""
        code = " ".join((self.code or "").split())
        if len(code) > _MAX_NAME_LENGTH:
            code = f"{code[:_MAX_NAME_LENGTH]}..."
        return " in ".join(filter(None, [code and f"`{code}`", self.script_name]))

    @property
    def key(self) -> RecordingKey:
        """The key of the request's recordings. The script's content is not part of it, so an edit is detected."""
        request = {"r_script": self.script_name, "r_code": self.code, "data": self.data.column_types}
        label = f"{self.script_path.stem if self.script_path else ''} {self.code or ''}"
        kind = "script" if self.script_path else "expression"
        return RecordingKey(kind, {name: value for name, value in request.items() if value}, label)

    def build_recording(self, run: ScriptRun, result: JsonObject) -> Recording:
        """Return the recording of `result`, which depends on the files and packages that `run` lists."""
        inputs = {
            "script_digest": self.script_path and compute_file_digest(self.script_path),
            "file_digests": compute_file_digests(run.files_read, self.directory),
            "rounded_data_digests": self.data.compute_rounded_digests() if self.data.columns else [],
        }
        key, packages = self.key, dict(run.package_versions)
        content = {"inputs": inputs, **result}
        return Recording(key.kind, key.request, self.data.exact_digest, run.r_version, packages, content)

    def save_merged(
        self, store: RecordingStore, recording: Recording, merge: Callable[[JsonObject, JsonObject], JsonObject]
    ) -> None:
        """Save `recording`, after `merge(old, new)` has combined its content with that of one of the same inputs."""
        path = store.directories[0] / self.key.get_file_name(recording.data_digest)
        # xdist workers can merge into one file. The lock is outside the project, where it would be committed.
        with FileLock(Path(tempfile.gettempdir()) / f"lm-parity-{compute_json_digest(str(path))[:16]}.lock"):
            with suppress(RecordingError):  # a file that cannot be used is replaced
                old = read_recording(path)
                has_same_header = replace(old, content={}) == replace(recording, content={})
                has_same_fields = old.content.keys() == recording.content.keys()
                if has_same_header and has_same_fields and old.content["inputs"] == recording.content["inputs"]:
                    recording = replace(recording, content=merge(old.content, recording.content))
            store.save(self.key, recording)

    def replay[Result](self, store: RecordingStore, apply: Callable[[Recording], Result]) -> Result:
        """Apply the request's recording, or raise `RecordingError` if it is missing or stale."""

        def apply_if_current(recording: Recording) -> Result:
            self._require_same_inputs(recording)
            return apply(recording)

        with explain_unusable_recording(self.name, store.directories[0], store.record_command):
            try:
                return store.replay(self.key, self.data.exact_digest, apply_if_current)
            except MissingRecordingError:
                raise UnusableRecordingError("is missing, or is stale because r_code or r_script changed") from None

    def _require_same_inputs(self, recording: Recording) -> None:
        inputs = recording.content["inputs"]
        if self.script_path and compute_file_digest(self.script_path) != inputs["script_digest"]:
            raise StaleRecordingError(f"{self.script_name} has been edited")
        if changed_names := find_changed_files(inputs["file_digests"], self.directory):
            raise StaleRecordingError(f"R read {', '.join(changed_names)}, whose content has changed")
        is_same_data = recording.data_digest == self.data.exact_digest
        if not is_same_data and set(inputs["rounded_data_digests"]).isdisjoint(self.data.compute_rounded_digests()):
            raise StaleRecordingError("`data` has changed by more than rounding")
