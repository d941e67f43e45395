"""The file format that every kind of recording shares: JSON with one entry per line, and a checksum."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parity.atomic import replace_file
from parity.errors import ParityError

FORMAT_VERSION = 2
MAX_RECORDING_BYTES = 10_000_000

type JsonObject = dict[str, Any]

_HEADER_FIELDS = ("kind", "request", "data_digest", "r_version", "r_packages")
_MARKER_KEYS = ({"format", "case_hash", "answer_hash"}, {"format", "checksum", *_HEADER_FIELDS})
_DECODING_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class RecordingError(ParityError):
    """A recording is missing, stale or damaged, or cannot be made."""


class UnusableRecordingError(RecordingError):
    """A recording cannot be replayed. The message completes the sentence "the recording ..."."""

    def __init__(self, problem: str, path: Path | None = None) -> None:
        super().__init__(problem)
        self.path = path


class MissingRecordingError(UnusableRecordingError):
    """No recording exists for a request."""

    def __init__(self, path: Path | None = None) -> None:
        super().__init__("is missing", path)


class StaleRecordingError(UnusableRecordingError):
    """A recording is intact, but does not apply to the inputs at hand."""

    def __init__(self, change: str, path: Path | None = None) -> None:
        super().__init__(f"is stale: {change}", path)


@dataclass(frozen=True)
class Recording:
    """One result of R.

    Attributes
    ----------
    kind : str
        The type of the request, which determines the keys of `content`.
    request : dict
        What was asked of R, without the data. Together with `kind` it is the lookup key.
    data_digest : str
        The SHA-256 digest of the data, which distinguishes the recordings of one key.
    r_version : str
        R's version, such as "4.5.3".
    r_packages : dict of str to str
        The version of each further R package that was used.
    content : dict
        The result, as JSON values.
    """

    kind: str
    request: JsonObject
    data_digest: str
    r_version: str
    r_packages: dict[str, str]
    content: JsonObject

    @property
    def source(self) -> str:
        """The name of the reference in reports."""
        return f"R {self.r_version}, recorded"


def compute_json_digest(value: object) -> str:
    """Return the SHA-256 digest of a JSON value, which depends on neither its layout nor the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def require_recordable_size(byte_count: int) -> None:
    """Raise `RecordingError` if a recording of at least `byte_count` bytes exceeds the limit."""
    if byte_count > MAX_RECORDING_BYTES:
        raise RecordingError(
            f"R's result is too large to record: it takes at least {byte_count:,} bytes, and a recording holds at most "
            f'{MAX_RECORDING_BYTES // 10**6} MB. Ask for a part or a summary of it, or use against="r"'
        )


def write_recording(path: Path, recording: Recording) -> None:
    """Atomically replace the file at `path` with `recording`, or raise `RecordingError` if it is too large."""
    header = {name: getattr(recording, name) for name in _HEADER_FIELDS}
    document = {"format": FORMAT_VERSION, **header, **recording.content}
    document["checksum"] = compute_json_digest(document)
    members = [f" {json.dumps(key)}: {_format_member(value)}" for key, value in document.items()]
    content = ("{\n" + ",\n".join(members) + "\n}\n").encode()
    require_recordable_size(len(content))
    replace_file(path, content)


def read_recording(path: Path) -> Recording:
    """Read a recording, or raise `UnusableRecordingError` if it is missing, damaged or edited."""
    with detect_damage(path):
        return parse_recording(path.read_bytes(), path)


def parse_recording(content: bytes, path: Path) -> Recording:
    """Parse the `content` of the file at `path`, or raise `UnusableRecordingError` if it is damaged or edited."""
    with detect_damage(path):
        document = json.loads(content)
        if document["format"] > FORMAT_VERSION:
            raise RecordingError(f"{path} is in format {document['format']}, which this parity cannot read: upgrade it")
        checksum = document.pop("checksum")
        if checksum != compute_json_digest(document):  # the oracle would attribute an edited value to an error of R
            raise UnusableRecordingError("has been edited", path)
        del document["format"]
        header = {name: document.pop(name) for name in _HEADER_FIELDS}
        return Recording(**header, content=document)


def is_recording(path: Path) -> bool:
    """Return whether `path` is a file that parity wrote, in any format."""
    try:
        keys = json.loads(path.read_bytes()).keys()
    except _DECODING_ERRORS:
        return False
    return any(marker_keys <= keys for marker_keys in _MARKER_KEYS)


@contextmanager
def detect_damage(path: Path) -> Iterator[None]:
    """Convert an error in reading or decoding `path` to `UnusableRecordingError`."""
    try:
        yield
    except ParityError:
        raise
    except FileNotFoundError:
        raise MissingRecordingError(path) from None
    except _DECODING_ERRORS:
        raise UnusableRecordingError("is damaged", path) from None


@contextmanager
def explain_unusable_recording(name: str, default_path: Path, record_command: str) -> Iterator[None]:
    """Complete an `UnusableRecordingError` with the case's `name`, the path, and the command that records again."""
    try:
        yield
    except UnusableRecordingError as error:
        path = error.path or default_path
        message = f"the recording of R's answer for {name} {error} ({path}): run `{record_command}`"
        raise RecordingError(message) from None


def _format_member(value: object) -> str:
    if not isinstance(value, dict) or not value:
        return json.dumps(value)
    lines = [f"  {json.dumps(key)}: {json.dumps(entry, separators=(',', ':'))}" for key, entry in value.items()]
    return "{\n" + ",\n".join(lines) + "\n }"
