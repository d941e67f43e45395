"""The programs in examples/ work, and the manual shows their real output."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from parity.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def examples_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "fixtures/data").mkdir(parents=True)
    shutil.copy(ROOT / "fixtures/data/galton.csv", tmp_path / "fixtures/data")
    monkeypatch.chdir(tmp_path / "examples")


def remove_port_filter():
    port_path = Path("port.py")
    port_path.write_text(port_path.read_text().replace('", closed)', '", galton)'))


def run_pytest(*options):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "no:cacheprovider", *options]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def assert_manual_shows(block_index, output):
    blocks = re.findall(r"```text\n(.*?)```", (ROOT / "docs/scripts.md").read_text("utf-8"), re.DOTALL)
    output_lines = re.sub(r"R \d+\.\d+\.\d+", "R 4.5.3", output).splitlines()
    assert [
        line for line in blocks[block_index].splitlines() if line.strip() != "..." and line not in output_lines
    ] == []


def test_recordings_replay():
    assert "6 passed" in run_pytest()


def test_recordings_detect_porting_mistake():
    remove_port_filter()
    output = run_pytest()
    assert "1 failed, 5 passed" in output
    assert "FAILED test_port.py::test_model_matches_r[trimmed]" in output


@pytest.mark.live_r
def test_recordings_can_be_made_again():
    for path in Path().rglob("*.json*"):
        path.unlink()
    assert "6 passed" in run_pytest("--record-r")


@pytest.mark.live_r
def test_port_agrees_with_script(capsys):
    assert main(["check", "analysis.R", "port.py"]) == 0
    assert_manual_shows(0, capsys.readouterr().out)


@pytest.mark.live_r
def test_porting_mistake_is_reported(capsys):
    remove_port_filter()
    assert main(["check", "analysis.R", "port.py"]) == 1
    assert_manual_shows(1, capsys.readouterr().out)
