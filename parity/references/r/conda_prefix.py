"""Building a conda prefix, and verifying its files."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
lazy import asyncio
lazy from concurrent.futures import ThreadPoolExecutor

from parity.errors import ParityError
from parity.references.r.conda_channel import CHANNEL_NAME, find_channel_urls

# R depends on these only to compile packages, and those from conda-forge are already compiled.
_COMPILER_PACKAGE_PATTERN = re.compile(r"_impl_|^sysroot_|^kernel-headers_|-devel_|^libsanitizer")
_URL_SECRET_PATTERN = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=/t/)[^/\s]+")


def build_prefix(specs: Sequence[str], directory: Path, final_prefix: Path) -> None:
    """Install `specs` from conda-forge into `directory`, so that they work once it is renamed to `final_prefix`."""
    channel_urls = find_channel_urls()
    for channel_url in channel_urls:
        installation = _install_specs(channel_url, specs, directory, final_prefix)
        try:
            if _is_event_loop_running():  # as in a notebook, where asyncio.run() is not allowed
                with ThreadPoolExecutor(1) as executor:
                    return executor.submit(asyncio.run, installation).result()
            return asyncio.run(installation)
        except Exception as error:  # rattler's errors have no common base class
            cause = str(error).strip()
    source = CHANNEL_NAME if channel_urls == [CHANNEL_NAME] else f"the conda mirror {', '.join(channel_urls)}"
    message = f"{', '.join(specs)} could not be installed from {source}: {cause}"
    raise ParityError(_URL_SECRET_PATTERN.sub("***", message))


def _is_event_loop_running() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


async def _install_specs(channel_url: str, specs: Sequence[str], directory: Path, final_prefix: Path) -> None:
    import rattler
    from platformdirs import user_cache_path

    records = await rattler.solve([channel_url], specs, virtual_packages=rattler.VirtualPackage.detect())
    runtime_records = [record for record in records if not _COMPILER_PACKAGE_PATTERN.search(record.name.normalized)]
    # Installed files are hard links into the cache, so the damage to one may be in the cache too.
    cache_directory = Path(os.environ.get("RATTLER_CACHE_DIR") or user_cache_path("rattler") / "cache", "pkgs")
    cache_directory.mkdir(parents=True, exist_ok=True)
    package_cache = rattler.PackageCache.new_layered([cache_directory], validation_mode=rattler.ValidationMode.full())
    await rattler.install(
        runtime_records, directory, alternative_target_prefix=final_prefix, package_cache=package_cache
    )


def find_prefix_damage(prefix: Path, package_name: str) -> str | None:
    """Describe the first missing or altered file of `package_name` or of another package in `prefix`, if any."""
    installed_names, required_names = set(), {package_name}
    for record_path in sorted(prefix.glob("conda-meta/*.json")):
        try:
            record = json.loads(record_path.read_bytes())
            installed_names.add(record["name"])
            required_names |= {re.split(r"[ <>=!~\[]", spec)[0] for spec in record.get("depends", ())}
            digests = {
                prefix / entry["_path"]: entry.get("sha256_in_prefix") or entry.get("sha256")
                for entry in record["paths_data"]["paths"]
            }
        except OSError, ValueError, KeyError, TypeError:
            return f"{record_path} is unreadable"
        for path, digest in digests.items():
            # A link may point to a file of a compiler, which is not installed.
            if not path.is_symlink() and (damage := find_file_damage(path, digest)):
                return damage
    for name in sorted(required_names - installed_names):
        if not name.startswith("__") and not _COMPILER_PACKAGE_PATTERN.search(name):  # "__" marks a virtual package
            return f"the conda package {name} is missing"
    return None


def find_file_damage(path: Path, expected_sha256: str | None) -> str | None:
    """Describe how the file differs from the one with the hexadecimal digest `expected_sha256`, if it does."""
    if not path.exists():
        return f"{path} is missing"
    if expected_sha256 is None:
        return None
    try:
        with path.open("rb") as file:
            is_intact = hashlib.file_digest(file, "sha256").hexdigest() == expected_sha256
    except OSError:
        return f"{path} is unreadable"
    return None if is_intact else f"{path} is truncated or altered"
