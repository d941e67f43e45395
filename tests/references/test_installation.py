"""Finding R, and installing a mock R from a conda channel on 127.0.0.1."""

import asyncio
import base64
import hashlib
import io
import json
import os
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from parity.errors import ParityError
from parity.references.r import installation
from parity.references.r.conda_channel import find_channel_urls
from parity.references.r.installation import (
    R_VERSION,
    NoRError,
    ensure_r_packages,
    find_r_home,
    get_private_r_home,
    install_private_r,
    install_r_packages,
)
from parity.references.r.live import LiveR
from parity.references.r.private_rpy2 import get_private_rpy2_path

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
LIBRARY_CONTENT = "the shared library"


def write_conda_package(directory, name, version, contents, depends=()):
    """Write an archive, and return its entry in repodata.json."""
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "noarch", "depends": depends}
    paths = [
        {"_path": path, "path_type": "hardlink", "sha256": hashlib.sha256(text.encode()).hexdigest()}
        | {"size_in_bytes": len(text)}
        | ({"prefix_placeholder": PLACEHOLDER, "file_mode": "text"} if PLACEHOLDER in text else {})
        for path, text in contents.items()
    ]
    metadata = {
        "info/index.json": json.dumps(index),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}),
    }
    archive_path = directory / f"{name}-{version}-0.tar.bz2"
    with tarfile.open(archive_path, "w:bz2") as archive:
        for path, text in (contents | metadata).items():
            member = tarfile.TarInfo(path)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return {archive_path.name: index | {"sha256": hashlib.sha256(archive_path.read_bytes()).hexdigest()}}


@pytest.fixture(scope="module")
def mirror_url(tmp_path_factory):
    root = tmp_path_factory.mktemp("mirror")
    directory = root / "conda-forge" / "noarch"
    directory.mkdir(parents=True)
    r_files = {"lib/R/library/base/DESCRIPTION": f"Version: {R_VERSION}", "bin/R": f"R_HOME={PLACEHOLDER}/lib/R"}
    packages = write_conda_package(directory, "r-base", R_VERSION, r_files, ["libmock >=1"])
    packages |= write_conda_package(directory, "libmock", "1", {"lib/libmock.so": LIBRARY_CONTENT})
    for name in ("sandwich", "MASS"):
        packages |= write_conda_package(directory, f"r-{name.lower()}", "1", {f"lib/R/library/{name}/DESCRIPTION": "x"})
    (directory / "repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": packages}))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write_mock_rpy2(directory):
    for name in ("rpy2_rinterface", "cffi", "pycparser"):
        (directory / f"{name}-1.dist-info").mkdir(parents=True)
        (directory / f"{name}.py").write_text("pass")
        digest = base64.urlsafe_b64encode(hashlib.sha256(b"pass").digest()).decode().rstrip("=")
        (directory / f"{name}-1.dist-info" / "RECORD").write_text(f"{name}.py,sha256={digest},4\n")


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch, mirror_url):
    for name in [name for name in os.environ if name.startswith(("CONDA", "RATTLER", "XDG_", "PARITY_R", "R_HOME"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CACHE_HOME", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / ".condarc").write_text(f"mirrored_channels: {{conda-forge: [{mirror_url}/conda-forge]}}")
    monkeypatch.setattr(installation, "find_spec", lambda name: None)
    monkeypatch.setattr(installation, "install_rpy2", write_mock_rpy2)


@pytest.fixture
def make_user_r(tmp_path, monkeypatch):
    def make_r_home(version, packages_in_other_libraries=""):
        r_home = tmp_path / "user-r"
        (r_home / "library" / "base").mkdir(parents=True)
        (r_home / "library" / "base" / "DESCRIPTION").write_text(f"Package: base\nVersion: {version}\n")
        (r_home / "bin").mkdir()
        (r_home / "bin" / "Rscript").write_text(f"#!/bin/sh\necho {packages_in_other_libraries}\n")
        (r_home / "bin" / "Rscript").chmod(0o755)
        monkeypatch.setenv("R_HOME", str(r_home))
        return r_home

    return make_r_home


def read_files(directory):
    """Return the content of each file. The order of a conda record's entries is arbitrary, so its bytes are sorted."""
    contents = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    return {
        path: sorted(content) if path.suffix == ".json" else content
        for path, content in contents.items()
        if path.name != "history"
    }


def test_old_r_is_named_by_version(make_user_r):
    make_user_r("4.2.2")
    with pytest.raises(NoRError, match=r"version 4\.2\.2, but parity needs 4\.5 or later"):
        find_r_home()


def test_private_r_replaces_old_r_with_one_notice(make_user_r, caplog):
    install_private_r()
    make_user_r("4.4.3")
    assert find_r_home() == find_r_home() == get_private_r_home()
    assert caplog.text.count("version 4.4.3") == 1


@pytest.mark.parametrize("version", ["4.5.0", "4.10.1", "5.0.0"])
def test_supported_r_takes_precedence(make_user_r, version):
    install_private_r()
    assert make_user_r(version) == find_r_home()


def test_files_refer_to_final_prefix():
    prefix = install_private_r()
    assert (prefix / "bin" / "R").read_text() == f"R_HOME={prefix}/lib/R"


DAMAGES = {
    "missing-file": lambda prefix: (prefix / "lib" / "libmock.so").unlink(),
    "truncated-hard-link": lambda prefix: os.truncate(prefix / "lib" / "libmock.so", 3),
    "overwritten-file": lambda prefix: (prefix / "lib" / "libmock.so").write_text(LIBRARY_CONTENT.upper()),
    "missing-library": lambda prefix: shutil.rmtree(prefix / "lib"),
    "missing-prefix": shutil.rmtree,
    "truncated-record": lambda prefix: os.truncate(prefix / "conda-meta" / "libmock-1-0.json", 9),
    "missing-dependency": lambda prefix: [path.unlink() for path in prefix.glob("*/libmock*")],
    "killed-during-replacement": lambda prefix: prefix.rename(f"{prefix}.previous"),
    "truncated-rpy2": lambda prefix: os.truncate(get_private_rpy2_path() / "cffi.py", 1),
    "missing-rpy2-record": lambda prefix: shutil.rmtree(get_private_rpy2_path() / "cffi-1.dist-info"),
}


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_damage_is_repaired_and_added_packages_survive(damage):
    prefix = install_r_packages(["sandwich"])
    expected_files = read_files(prefix.parent)
    damage(prefix)
    assert read_files(prefix.parent) != expected_files
    install_private_r()
    assert read_files(prefix.parent) == expected_files


def test_intact_installation_needs_no_channel(tmp_path):
    install_r_packages(["MASS"])
    (tmp_path / ".condarc").write_text("[invalid")
    install_r_packages(["MASS", "base"])
    ensure_r_packages(["MASS"])


def test_missing_package_is_added_inside_running_event_loop():
    async def ensure_package():
        ensure_r_packages(["MASS"])

    install_r_packages(["sandwich"])
    asyncio.run(ensure_package())
    assert {path.name for path in get_private_r_home().glob("library/*")} == {"base", "sandwich", "MASS"}


def test_failed_installation_changes_nothing():
    prefix = install_private_r()
    expected_files = read_files(prefix.parent)
    with pytest.raises(ParityError, match="r-absent"):
        install_r_packages(["sandwich", "absent"])
    assert read_files(prefix.parent) == expected_files


def test_interrupted_replacement_restores_installation(monkeypatch):
    prefix = install_private_r()
    expected_files = read_files(prefix)

    def interrupt_rename(path, target):
        if path.suffix == ".partial":
            raise KeyboardInterrupt
        path.replace(target)

    monkeypatch.setattr(Path, "rename", interrupt_rename)
    with pytest.raises(KeyboardInterrupt):
        install_r_packages(["sandwich"])
    assert read_files(prefix) == expected_files


def test_user_r_is_never_modified(make_user_r):
    make_user_r("4.5.1", packages_in_other_libraries="lmtest")
    ensure_r_packages(["base", "lmtest"])
    with pytest.raises(NoRError, match=r'lacks car: run install.packages\(c\("car"\)\)'):
        ensure_r_packages(["lmtest", "car"])


@pytest.mark.parametrize("name", ["", "r-car", "../car", "car >=3", "other::car", "car\n"])
def test_invalid_package_name_is_rejected(name):
    with pytest.raises(ParityError, match="not the name of an R package"):
        install_r_packages([name])


def test_next_mirror_is_tried_after_failure(tmp_path, mirror_url):
    urls = f"{mirror_url}/absent, {mirror_url}/conda-forge"
    (tmp_path / ".condarc").write_text(f"mirrored_channels: {{conda-forge: [{urls}]}}")
    assert (install_private_r() / "bin" / "R").exists()


def test_error_omits_mirror_credentials(tmp_path, mirror_url):
    url = mirror_url.replace("://", "://user:secret@") + "/t/secret/absent"
    (tmp_path / ".condarc").write_text(f"mirrored_channels: {{conda-forge: [{url}]}}")
    with pytest.raises(ParityError, match="conda mirror") as error:
        install_private_r()
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("configuration", "environment", "expected_url"),
    [
        ("", {}, "conda-forge"),
        ("channel_alias: file:///alias/", {}, "file:///alias/conda-forge"),
        ("channel_alias: file:///alias", {"CONDA_CHANNEL_ALIAS": "file:///variable"}, "file:///variable/conda-forge"),
        ("channel_alias: file:///alias", {"CONDARC": "~/other.yaml"}, "file:///other/conda-forge"),
        ("channel_alias: file:///$SITE", {"SITE": "expanded"}, "file:///expanded/conda-forge"),
        ("channel_alias: file:///a\ncustom_channels: {conda-forge: 'file:///b'}", {}, "file:///b/conda-forge"),
        ("custom_channels: {other: 'file:///b'}", {}, "conda-forge"),
        ("mirrored_channels: {conda-forge: ['file:///m']}", {"CONDA_CHANNEL_ALIAS": "file:///a"}, "file:///m"),
    ],
)
def test_channel_follows_conda_configuration(tmp_path, monkeypatch, configuration, environment, expected_url):
    (tmp_path / ".condarc").write_text(configuration)
    (tmp_path / "other.yaml").write_text("channel_alias: file:///other")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert find_channel_urls() == [expected_url]


@pytest.mark.parametrize("configuration", ["[invalid", "- list", "custom_channels: text", "channel_alias: 1"])
def test_invalid_conda_configuration_is_named(tmp_path, configuration):
    (tmp_path / ".condarc").write_text(configuration)
    with pytest.raises(ParityError, match=r"\.condarc"):
        find_channel_urls()


def test_worker_exit_status_is_reported(make_user_r, tmp_path):
    make_user_r("4.5.1")
    get_private_rpy2_path().mkdir(parents=True)
    (tmp_path / "rpy2.py").write_text("import os; os._exit(7)")
    with pytest.raises(NoRError, match="died with exit status 7"):
        LiveR({"PYTHONPATH": str(tmp_path)}).send_request([])
