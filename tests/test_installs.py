"""The installed package works without access to the source checkout."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]


def run_command(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_outside_checkout(source, tmp_path):
    if source == "wheel":  # The wheel is built from the sdist, so this tests both.
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
        requirement = f"{next(tmp_path.glob('*.whl'))}[plot]"
    else:
        requirement = f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "env", with_pip=True)
    run_command(tmp_path / "env/bin/pip", "install", "--quiet", requirement)
    environment_without_r = {
        "PATH": os.defpath,
        "XDG_CACHE_HOME": str(tmp_path),
        "HOME": str(tmp_path),
        "PARITY_R": "private",
    }

    def run_parity(*arguments):
        return run_command(tmp_path / "env/bin/parity", *arguments, cwd=tmp_path, env=environment_without_r)

    assert "0.6463" in run_parity("check", "--html", "report.html")
    if source == "wheel":
        (tmp_path / "rows.csv").write_text("x;y\n1;2,5\n2;3\n3;7\n4;8\n")
        assert "Residual standard error" in run_parity("fit", "rows.csv", "y ~ x", "--plot", "fit.png")
        run_parity("explore", "-o", "explore.html")
        assert all((tmp_path / name).stat().st_size for name in ("report.html", "fit.png", "explore.html"))
