"""A user's recordings, of any kind, found by what was asked of R."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from parity.errors import ParityError
from parity.references.recordings.envelope import (
    JsonObject,
    MissingRecordingError,
    Recording,
    StaleRecordingError,
    UnusableRecordingError,
    compute_json_digest,
    read_recording,
    write_recording,
)

_DIGEST_LENGTH = 12
_MAX_LABEL_LENGTH = 40
_FILE_NAME = re.compile(rf".*-[0-9a-f]{{{_DIGEST_LENGTH}}}-[0-9a-f]{{{_DIGEST_LENGTH}}}\.json")


@dataclass(frozen=True)
class RecordingKey:
    """What was asked of R.

    Attributes
    ----------
    kind, request
        As in `Recording`.
    label : str
        The part of the request that a reader recognizes, such as its formula. File names start with it.
    """

    kind: str
    request: JsonObject
    label: str

    @property
    def label_slug(self) -> str:
        """The label, in characters that every file system accepts."""
        return re.sub(r"[^a-z0-9]+", "_", self.label.lower())[:_MAX_LABEL_LENGTH].strip("_") or "r"

    @property
    def file_prefix(self) -> str:
        """The start of the name of each recording of this key."""
        return f"{self.label_slug}-{compute_json_digest([self.kind, self.request])[:_DIGEST_LENGTH]}-"

    def get_file_name(self, data_digest: str) -> str:
        """Return the name of this key's recording for the data with `data_digest`."""
        return f"{self.file_prefix}{data_digest[:_DIGEST_LENGTH]}.json"


@dataclass(frozen=True)
class RecordingStore:
    """The recordings that one test can use. Each is a file of its own, so concurrent writers need no lock.

    Attributes
    ----------
    directories : tuple of Path
        New recordings go to the first. Each is searched along with its siblings, so a test file can be renamed.
    record_command : str
        The command that errors tell the user to run.
    is_recording : bool
        Whether the user has asked to run R and store its results.
    used_paths : set of Path
        Receives each file that is written or replayed.
    """

    directories: tuple[Path, ...]
    record_command: str
    is_recording: bool = False
    used_paths: set[Path] = field(default_factory=set)

    def save(self, key: RecordingKey, recording: Recording) -> None:
        """Write `recording`, replacing one of the same key and data."""
        path = self.directories[0] / key.get_file_name(recording.data_digest)
        write_recording(path, recording)
        self.used_paths.add(path)

    def find_exact_path(self, key: RecordingKey, data_digest: str) -> Path | None:
        """Return the nearest file that is named for `key` and `data_digest`."""
        paths = (directory / key.get_file_name(data_digest) for directory in self._iterate_directories())
        return next((path for path in paths if path.exists()), None)

    def replay[Result](self, key: RecordingKey, data_digest: str, apply: Callable[[Recording], Result]) -> Result:
        """Apply the recording of `key` with `data_digest`, or without one the first that `apply` accepts.

        `apply` rejects a recording by raising `StaleRecordingError`. If none applies, or a candidate is damaged,
        `UnusableRecordingError` is raised.
        """
        exact_path = self.find_exact_path(key, data_digest)
        first_error = None
        for path in [exact_path] if exact_path else self._find_paths(f"{key.file_prefix}*.json"):
            recording = read_recording(path)
            if (recording.kind, recording.request) != (key.kind, key.request):
                raise UnusableRecordingError("has been replaced by that of another request", path)
            try:
                result = apply(recording)
            except StaleRecordingError as error:
                error.path = path
                first_error = first_error or error
            else:
                self.used_paths.add(path)
                return result
        raise first_error or self._explain_absence(key)

    def find_format_1_paths(self) -> list[Path]:
        """List the files that are not named for a key. Format 1 names each file for its test."""
        return [path for path in self._find_paths("*.json") if not _FILE_NAME.fullmatch(path.name)]

    def _iterate_directories(self) -> Iterator[Path]:
        yield from self.directories
        for root in dict.fromkeys(directory.parent for directory in self.directories):
            yield from (sibling for sibling in sorted(root.glob("*/")) if sibling not in self.directories)

    def _find_paths(self, pattern: str) -> list[Path]:
        return [path for directory in self._iterate_directories() for path in sorted(directory.glob(pattern))]

    def _explain_absence(self, key: RecordingKey) -> UnusableRecordingError:
        """Say how the request differs from a recorded one with the same label, if there is one."""
        for path in self._find_paths(f"{key.label_slug}-*.json"):
            try:
                recording = read_recording(path)
            except ParityError:
                continue
            if recording.kind == key.kind and (changes := list(_describe_changes(recording.request, key.request))):
                return StaleRecordingError("; ".join(changes), path)
        return MissingRecordingError()


def _describe_changes(recorded: JsonObject, current: JsonObject, prefix: str = "") -> Iterator[str]:
    for name in recorded | current:
        old, new = recorded.get(name), current.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _describe_changes(old, new, f"{prefix}{name}.")
        elif old != new:
            old_text, new_text = ("absent" if value is None else json.dumps(value) for value in (old, new))
            yield f"{prefix}{name} was {old_text} and is now {new_text}"
