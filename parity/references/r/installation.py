"""Finding the user's R, and installing a private one and its packages."""

import logging
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path
lazy from filelock import FileLock

from parity.errors import ParityError
from parity.references.r.conda_prefix import build_prefix, find_prefix_damage
from parity.references.r.private_rpy2 import find_rpy2_damage, get_private_rpy2_path, install_rpy2

R_VERSION = "4.5.3"
_MIN_R_VERSION = (4, 5)  # rpy2 calls functions that older versions lack
_MARKER_NAME = "installed-by-parity"  # written last, so an incomplete prefix lacks it
_PACKAGE_NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9.]*[A-Za-z0-9]")
_BASE_PACKAGES = (  # part of r-base
    *("base", "compiler", "datasets", "graphics", "grDevices", "grid", "methods", "parallel", "splines", "stats"),
    *("stats4", "tcltk", "tools", "utils"),
)
_R_TIMEOUT_SECONDS = 30
_logger = logging.getLogger("parity")


class NoRError(ParityError):
    """Live R was requested, but no usable R is installed."""


def _get_install_prefix() -> Path:
    return user_cache_path("lm-parity") / f"r-{R_VERSION}"


def get_private_r_home() -> Path:
    """Return the home directory of the private R, whether or not it is installed."""
    return _get_install_prefix() / "lib" / "R"


def find_r_home() -> Path:
    """Return the home directory of the user's R, or else of the private R. PARITY_R=private skips the user's.

    If the user's R is too old and the private R is installed, the private R is used, and this is logged once.

    Raises
    ------
    NoRError
        If there is no R of a supported version, or if the user's R is broken.
    """
    has_private_r = (_get_install_prefix() / _MARKER_NAME).exists()
    user_r_home = None if os.environ.get("PARITY_R") == "private" else _find_user_r_home()
    if user_r_home is not None:
        version = _read_r_version(user_r_home)
        if version is None or version >= _MIN_R_VERSION:
            return user_r_home
        problem = (
            f"the R in {user_r_home} is version {_format_version(version)}, "
            f"but parity needs {_format_version(_MIN_R_VERSION)} or later"
        )
        if not has_private_r:
            raise NoRError(f"{problem}: upgrade it, or run `parity install-r` to install a private one, without root")
        _log_once(f"{problem}: using the private R {R_VERSION}")
    if not has_private_r:
        raise NoRError("R was not found: `parity install-r` installs a private one, without root")
    return get_private_r_home()


def _find_user_r_home() -> Path | None:
    if r_home := os.environ.get("R_HOME"):
        if not Path(r_home, "library", "base").is_dir():
            raise NoRError(
                f"R_HOME is {r_home}, where there is no R: correct it, or unset it and run `parity install-r`"
            )
        return Path(r_home)
    if executable := shutil.which("R"):
        try:
            output = subprocess.check_output(
                [executable, "RHOME"], stderr=subprocess.DEVNULL, text=True, timeout=_R_TIMEOUT_SECONDS
            )
            return Path(output.strip().splitlines()[-1])
        except OSError, subprocess.SubprocessError, IndexError:
            raise NoRError(f"{executable} does not run: use `parity install-r` and set PARITY_R=private") from None
    return None


def _read_r_version(r_home: Path) -> tuple[int, ...] | None:
    """Return the version of R's base package, which is R's own, or None if it cannot be read."""
    try:
        description = (r_home / "library" / "base" / "DESCRIPTION").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    match = re.search(r"^Version:\s*(\d+(?:\.\d+)+)", description, re.MULTILINE)
    return tuple(map(int, match[1].split("."))) if match else None


def _format_version(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


@cache
def _log_once(message: str) -> None:
    _logger.warning(message)


def install_private_r() -> Path:
    """Install or repair R in the user's cache, with rpy2 if this Python lacks it, and return its prefix."""
    return install_r_packages(())


def install_r_packages(names: Iterable[str]) -> Path:
    """Add R packages from conda-forge to the private R, which is installed or repaired as needed.

    A new prefix is built beside the existing one and then replaces it, so a failure leaves the existing one working.

    Parameters
    ----------
    names : iterable of str
        Names of R packages, such as "sandwich".

    Returns
    -------
    Path
        The prefix of the private R.

    Raises
    ------
    ParityError
        If a name is invalid, or if the installation fails.
    """
    requested_names = _validate_package_names(names)
    prefix = _get_install_prefix()
    if re.search(r"\s", str(prefix)):
        raise ParityError(
            f"R cannot run from {prefix}, which has a space in it: set XDG_CACHE_HOME to a path without one"
        )
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(prefix.parent / "install.lock"):
            _update_prefix(prefix, requested_names)
            if find_spec("rpy2") is None:
                _update_rpy2(get_private_rpy2_path())
    except OSError as error:
        raise ParityError(f"R could not be installed in {prefix.parent}: {error}") from None
    return prefix


def ensure_r_packages(names: Iterable[str]) -> None:
    """Make R packages available to the R that `find_r_home` selects. Only the private R is ever modified.

    Raises
    ------
    NoRError
        If there is no R, or if the user's own R lacks one of the packages.
    ParityError
        If a name is invalid, or if the installation fails.
    """
    requested_names = _validate_package_names(names)
    if not requested_names:
        return
    r_home = find_r_home()
    missing_names = _find_missing_packages(r_home, requested_names)
    if not missing_names:
        return
    if r_home.resolve() == get_private_r_home().resolve():
        _logger.warning("installing %s from conda-forge into the private R", ", ".join(missing_names))
        install_r_packages(missing_names)
    elif missing_names := _query_missing_packages(r_home, missing_names):
        quoted_names = ", ".join(f'"{name}"' for name in missing_names)
        options = " ".join(f"--package {name}" for name in missing_names)
        raise NoRError(
            f"the R in {r_home} lacks {', '.join(missing_names)}: run install.packages(c({quoted_names})) in "
            f"`R --vanilla`, or run `parity install-r {options}` and set PARITY_R=private"
        )


def _validate_package_names(names: Iterable[str]) -> list[str]:
    unique_names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in unique_names:
        if not _PACKAGE_NAME_PATTERN.fullmatch(name):
            raise ParityError(f"{name!r} is not the name of an R package: use R's own name, such as 'sandwich'")
    return unique_names


def _find_missing_packages(r_home: Path, names: Iterable[str]) -> list[str]:
    """Return the `names` that R's main library lacks. As in conda's names, case is ignored."""
    installed_names = {path.parent.name.lower() for path in r_home.glob("library/*/DESCRIPTION")}
    return [name for name in names if name.lower() not in installed_names]


def _query_missing_packages(r_home: Path, names: list[str]) -> list[str]:
    """Return the `names` that R finds in no library when it ignores the user's settings, as the worker does."""
    program = "cat(basename(find.package(commandArgs(TRUE), quiet = TRUE)))"
    command = [str(r_home / "bin" / "Rscript"), "--vanilla", "-e", program, *names]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("R_")}
    try:
        output = subprocess.check_output(
            command, env=environment, stderr=subprocess.DEVNULL, text=True, timeout=_R_TIMEOUT_SECONDS
        )
    except OSError, subprocess.SubprocessError:
        raise NoRError(f"{command[0]} does not run: use `parity install-r` and set PARITY_R=private") from None
    return [name for name in names if name not in output.split()]


def _update_prefix(prefix: Path, requested_names: list[str]) -> None:
    """Rebuild `prefix` unless it is intact and has the requested packages and those that were added earlier."""
    # The list is outside the prefix so that it survives any damage to the prefix.
    list_directory = prefix.with_name(f"{prefix.name}.packages")
    added_names = [path.name for path in list_directory.glob("*") if _PACKAGE_NAME_PATTERN.fullmatch(path.name)]
    r_home = get_private_r_home()
    names = sorted({*added_names, *requested_names}.difference(_BASE_PACKAGES))
    is_installed = (prefix / _MARKER_NAME).exists()
    if is_installed and (damage := find_prefix_damage(prefix, "r-base")):
        _logger.warning("repairing the private R: %s", damage)
    elif is_installed and not _find_missing_packages(r_home, names):
        return
    with _stage_directory(prefix) as staging_directory:
        conda_names = [f"r-{name.lower()}" for name in names]
        build_prefix([f"r-base =={R_VERSION}", *conda_names], staging_directory, prefix)
        if missing_names := _find_missing_packages(staging_directory / r_home.relative_to(prefix), names):
            raise ParityError(f"conda-forge's r-{missing_names[0].lower()} has no R package named {missing_names[0]}")
        (staging_directory / _MARKER_NAME).touch()
        list_directory.mkdir(exist_ok=True)
        for name in names:
            (list_directory / name).touch()


def _update_rpy2(directory: Path) -> None:
    if directory.exists():
        if not (damage := find_rpy2_damage(directory)):
            return
        _logger.warning("repairing the private rpy2: %s", damage)
    with _stage_directory(directory) as staging_directory:
        install_rpy2(staging_directory)


@contextmanager
def _stage_directory(directory: Path) -> Iterator[Path]:
    """Yield a path that replaces `directory` if the block succeeds. The caller must hold the installation lock."""
    staging_directory = directory.with_name(f"{directory.name}.partial")
    previous_directory = directory.with_name(f"{directory.name}.previous")

    def restore_and_clean() -> None:
        if previous_directory.exists() and not directory.exists():
            previous_directory.rename(directory)
        for path in (staging_directory, previous_directory):
            if path.is_symlink() or path.is_file():
                path.unlink()
            shutil.rmtree(path, ignore_errors=True)

    restore_and_clean()  # after a process that was killed
    try:
        yield staging_directory
        if directory.exists():
            directory.rename(previous_directory)
        staging_directory.rename(directory)
    finally:
        restore_and_clean()
