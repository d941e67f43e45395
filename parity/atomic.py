"""Atomic file replacement: a failed write leaves the existing file intact."""

import os
import shutil
from pathlib import Path

from parity.errors import ParityError


def replace_file(path: Path, content: str | bytes) -> None:
    """Atomically replace the file at `path`, preserving its permissions and creating missing parent directories.

    Parameters
    ----------
    path : Path
        The file to write. A symbolic link is followed.
    content : str or bytes
        The new content. Text is encoded as UTF-8.

    Raises
    ------
    ParityError
        If the file cannot be written.
    """
    payload = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # A pipe or device cannot be replaced by a rename.
            path.write_bytes(payload)
            return
        target_path = path.resolve()
        target_path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = target_path.with_name(f".{os.getpid()}.{os.urandom(4).hex()}.tmp")
        try:
            temporary_path.write_bytes(payload)
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise ParityError(f"cannot write {path}: {error.strerror}") from None
