"""The copy of rpy2 that is installed for a Python that lacks it."""

import base64
import csv
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from parity.errors import ParityError
from parity.references.r.conda_prefix import find_file_damage

_DISTRIBUTION_NAMES = ("rpy2_rinterface", "cffi", "pycparser")


def get_private_rpy2_path() -> Path:
    """Return the directory of the private rpy2 for this Python."""
    return user_cache_path("lm-parity") / f"rpy2-{sys.implementation.cache_tag}"


def has_rpy2() -> bool:
    """Return whether the worker process can import rpy2."""
    return find_spec("rpy2") is not None or get_private_rpy2_path().is_dir()


def find_rpy2_damage(directory: Path) -> str | None:
    """Describe the first file in `directory` that does not match the installer's RECORD, if any."""
    for name in _DISTRIBUTION_NAMES:
        record_path = next(directory.glob(f"{name}-*.dist-info/RECORD"), None)
        if record_path is None:
            return f"{name} is missing from {directory}"
        try:
            digests = {
                path: base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=").hex()
                for path, digest, _ in csv.reader(record_path.read_text(encoding="utf-8").splitlines())
                if digest and not path.startswith("..")  # scripts are recorded outside the directory
            }
        except OSError, ValueError, csv.Error:
            digests = {}
        if not digests:
            return f"{record_path} is unreadable"
        for path, digest in digests.items():
            if damage := find_file_damage(directory / path, digest):
                return damage
    return None


def install_rpy2(directory: Path) -> None:
    """Install rpy2's low-level interface and its dependencies into `directory`."""
    installer = (
        [sys.executable, "-m", "pip", "install"]
        if find_spec("pip")
        else ["uv", "pip", "install", "--python", sys.executable]
    )
    # rpy2 builds without R only in ABI mode, and pip's cache may hold a build from another mode.
    command = [*installer, "--no-cache-dir", "--target", str(directory), "rpy2-rinterface>=3.6,<3.7"]
    try:
        subprocess.run(command, env=os.environ | {"RPY2_CFFI_MODE": "ABI"}, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        last_error_line = (getattr(error, "stderr", "") or str(error)).strip().splitlines()[-1]
        message = f"rpy2 could not be installed ({last_error_line}): install it with RPY2_CFFI_MODE=ABI set"
        raise ParityError(message) from None
