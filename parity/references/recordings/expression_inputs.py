"""The digests by which the recording of an R expression detects a change in its files or its data."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from parity.errors import ParityError
from parity.references.r.columns import TableSerializer
from parity.references.r.serialization import Entry, RType
from parity.references.recordings.envelope import compute_json_digest

_CHUNK_SIZE = 2**20
_IGNORED_BIT_COUNT = 16  # of a double's 52, which leaves 11 significant digits
_GRID_COUNT = 8
_MIN_UNROUNDED_MAGNITUDE = 2.0**32  # rounding larger numbers would merge consecutive identifiers or timestamps


def compute_file_digest(path: Path) -> str | None:
    """Return the SHA-256 digest of a file, or None if it is absent. Text counts as having LF line endings."""
    try:
        if not path.is_file():
            return None
        status = path.stat()
        return _compute_content_digest(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError as error:
        raise ParityError(f"cannot read {path}: {error.strerror}") from None


@lru_cache(maxsize=256)
def _compute_content_digest(path: Path, file_version: tuple[int, ...]) -> str:
    """Hash the file. `file_version` only invalidates the cache."""
    digest, is_text = hashlib.sha256(), True
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK_SIZE):
            if chunk.endswith(b"\r"):
                chunk += stream.read(1)
            is_text = is_text and b"\0" not in chunk
            digest.update(chunk.replace(b"\r\n", b"\n") if is_text else chunk)
    return digest.hexdigest()


def format_relative_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, with forward slashes."""
    try:
        return Path(os.path.relpath(path, directory)).as_posix()
    except ValueError:  # it is on another Windows drive
        return path.as_posix()


def compute_file_digests(paths: Iterable[Path], directory: Path) -> dict[str, str]:
    """Return the digest of each file that exists, by its path relative to `directory`."""
    digests = {format_relative_path(path, directory): compute_file_digest(path) for path in paths}
    return {name: digest for name, digest in sorted(digests.items()) if digest is not None}


def find_changed_files(digests: Mapping[str, str], directory: Path) -> list[str]:
    """List the files in `digests` that are present and have other content."""
    return [name for name, digest in digests.items() if compute_file_digest(directory / name) not in (None, digest)]


@dataclass(frozen=True, eq=False)
class DataFingerprint:
    """The column types and digests of the table that R receives as `data`. Each digest covers the whole table."""

    columns: tuple[Entry, ...] = ()

    @classmethod
    def from_table(cls, table: Any) -> DataFingerprint:
        """Serialize every column of a frame or a mapping. None has no columns."""
        if table is None:
            return cls()
        serializer = TableSerializer("data", table)
        return cls(tuple(map(serializer.serialize_column, serializer.column_names)))

    @property
    def column_types(self) -> dict[str, str]:
        """R's type for each column."""
        return {column.name: str(column.r_type) for column in self.columns}

    @cached_property
    def exact_digest(self) -> str:
        """A digest that changes with any bit."""
        return self._compute_digest(None)

    def compute_rounded_digests(self) -> list[str]:
        """Return the digests of the data rounded to each of several staggered grids.

        A change in the last bits moves a value to another cell of at most one grid. Two tables that share any of
        these digests agree to 11 digits in every value.
        """
        half_step = 2**_IGNORED_BIT_COUNT // (2 * _GRID_COUNT)  # odd multiples keep round numbers off the boundaries
        return [self._compute_digest((2 * index + 1) * half_step) for index in range(_GRID_COUNT)]

    def _compute_digest(self, grid_offset: int | None) -> str:
        parts = []
        for column in self.columns:
            numbers = np.ascontiguousarray(column.numbers, "<f8")
            bits = numbers.view("<u8")
            if grid_offset is not None and column.r_type is RType.DOUBLE:
                cells = ((numbers + 0.0).view("<u8") + grid_offset) >> _IGNORED_BIT_COUNT << _IGNORED_BIT_COUNT
                bits = np.where(np.abs(numbers) < _MIN_UNROUNDED_MAGNITUDE, cells, bits)
            levels = column.numeric_levels and [column.numeric_levels.r_type, column.numeric_levels.numbers.tolist()]
            content_digest = hashlib.sha256(bits.tobytes()).hexdigest()
            parts.append([column.name, column.r_type, numbers.shape, column.strings, levels, content_digest])
        return compute_json_digest(parts)
