"""The location of conda-forge according to the user's conda configuration."""

import os
from pathlib import Path
from typing import Any

lazy import yaml

from parity.errors import ParityError

CHANNEL_NAME = "conda-forge"


def find_channel_urls() -> list[str]:
    """Return the URLs of conda-forge in the order in which to try them, or its bare name if no mirror is set.

    `mirrored_channels` takes precedence over `custom_channels`, and that over `channel_alias`, which the environment
    variable CONDA_CHANNEL_ALIAS overrides. Raises `ParityError` if a configuration file is invalid.
    """
    settings: dict[str, list[str]] = {}
    for path in _list_configuration_paths():
        settings |= _read_settings(path)
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        settings["channel_alias"] = [alias]
    if "mirrored_channels" in settings:
        return settings["mirrored_channels"]
    base_urls = settings.get("custom_channels") or settings.get("channel_alias", [])
    return [f"{url.rstrip('/')}/{CHANNEL_NAME}" for url in base_urls] or [CHANNEL_NAME]


def _list_configuration_paths() -> list[Path]:
    """Return the existing files on conda's search path, in increasing order of precedence."""

    def get_environment_paths(name: str, *parts: str) -> list[Path]:
        return [Path(value, *parts).expanduser()] if (value := os.environ.get(name)) else []

    def list_directory_candidates(*directories: Path) -> list[Path]:
        return [directory / name for directory in directories for name in (".condarc", "condarc", "condarc.d")]

    home = Path.home()
    candidates = [
        *list_directory_candidates(Path("/etc/conda"), Path("/var/lib/conda"), *get_environment_paths("CONDA_ROOT")),
        *list_directory_candidates(*get_environment_paths("XDG_CONFIG_HOME", "conda")),
        *list_directory_candidates(home / ".config" / "conda", home / ".conda"),
        home / ".condarc",
        home / ".mambarc",
        *list_directory_candidates(*get_environment_paths("CONDA_PREFIX")),
        *get_environment_paths("CONDARC"),
    ]
    paths = []
    for candidate in candidates:
        paths += sorted(candidate.glob("*.y*ml")) if candidate.is_dir() else [candidate]
    return [path for path in paths if path.is_file()]


def _read_settings(path: Path) -> dict[str, list[str]]:
    """Return the URLs that each setting in the file gives for conda-forge."""
    try:
        configuration = yaml.safe_load(path.read_bytes()) or {}
    except OSError, yaml.YAMLError:  # the parser's message quotes the file, which may hold a token
        raise ParityError(f"the conda configuration {path} cannot be read as YAML: correct it") from None

    def require_mapping(value: Any, description: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise ParityError(f"{description} in the conda configuration {path} must be a mapping")
        return value

    values = {"channel_alias": require_mapping(configuration, "the top level").get("channel_alias")}
    for key in ("custom_channels", "mirrored_channels"):
        values[key] = require_mapping(configuration.get(key) or {}, key).get(CHANNEL_NAME)
    settings = {}
    for key, value in values.items():
        if not value:
            continue
        urls = value if isinstance(value, list) else [value]
        if not all(isinstance(url, str) for url in urls):
            raise ParityError(f"{key} in the conda configuration {path} must give a URL, not {type(value).__name__}")
        settings[key] = [os.path.expandvars(url) for url in urls]
    return settings
