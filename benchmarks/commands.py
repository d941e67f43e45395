"""Wall-clock time of whole commands, including interpreter startup."""

import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow
import pyarrow.csv

from benchmarks.processes import run_command
from benchmarks.section import Row, Section, format_duration, format_ratio
from benchmarks.timing import wait_for_idle
from benchmarks.workloads import Workload

_RUN_COUNT = 4
_CSV_WORKLOAD = Workload("rows.csv")
_PANDAS_BASELINE = "import pandas", "-c 'import pandas'"
_PYTEST_ARGUMENTS = "-m pytest -q -p no:cacheprovider"
_STATSMODELS_SCRIPT = f"""
import pandas, statsmodels.formula.api as smf
print(smf.ols("{_CSV_WORKLOAD.formula}", pandas.read_csv("rows.csv")).fit().summary())
"""
_STATSMODELS_HC3_SCRIPT = _STATSMODELS_SCRIPT.replace(".fit()", '.fit(cov_type="HC3")')
_PARITY_TEST = f"""
import pandas, parity, statsmodels.formula.api as smf

def test_fit():
    parity.assert_matches_r(smf.ols("{_CSV_WORKLOAD.formula}", pandas.read_csv("rows.csv")).fit(cov_type="HC1"))
"""
_EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples"


def _write_csv(directory: Path, scale: float) -> None:
    pyarrow.csv.write_csv(pyarrow.table(_CSV_WORKLOAD.generate_frame(scale)), directory / "rows.csv")


def _write_small_csv(directory: Path, _scale: float) -> None:
    _write_csv(directory, 0)


def _record_test(directory: Path, scale: float) -> None:
    """Write a test with its recording, and the same test without the assertion."""
    _write_csv(directory, scale / 10)
    (directory / "test_parity.py").write_text(_PARITY_TEST)
    (directory / "test_plain.py").write_text(_PARITY_TEST.replace("parity.assert_matches_r", "assert "))
    run_command([sys.executable, *shlex.split(_PYTEST_ARGUMENTS), "test_parity.py", "--record-r"], cwd=directory)


def _record_small_test(directory: Path, _scale: float) -> None:
    _record_test(directory, 0)


def _write_empty_test(directory: Path, _scale: float) -> None:
    (directory / "test_empty.py").write_text("def test_empty():\n    pass\n")


@dataclass(frozen=True)
class Command:
    """Two argument strings for the Python interpreter, and a function that writes their input files."""

    name: str
    arguments: str
    baseline_name: str
    baseline_arguments: str
    write_inputs: Callable[[Path, float], None] | None = None
    working_directory: Path | None = None  # by default, the temporary one with those files


COMMANDS = [
    Command("parity check", "-m parity check", *_PANDAS_BASELINE),
    Command("parity check -k galton", "-m parity check -k galton", *_PANDAS_BASELINE),
    Command("parity --help", "-m parity --help", *_PANDAS_BASELINE),
    Command(
        "parity fit",
        f"-m parity fit rows.csv '{_CSV_WORKLOAD.formula}'",
        "read_csv and statsmodels",
        f"-c '{_STATSMODELS_SCRIPT}'",
        _write_csv,
    ),
    *(
        Command(
            f"parity fit --covariance HC3, {size}",
            f"-m parity fit rows.csv '{_CSV_WORKLOAD.formula}' --covariance HC3",
            "read_csv and statsmodels",
            f"-c '{_STATSMODELS_HC3_SCRIPT}'",
            write_inputs,
        )
        for size, write_inputs in (("small", _write_small_csv), ("large", _write_csv))
    ),
    Command(
        "parity check analysis.R port.py",
        "-m parity check analysis.R port.py",
        "port.py alone",
        "port.py",
        working_directory=_EXAMPLE_DIRECTORY,
    ),
    *(
        Command(
            f"pytest, replay of HC1, {size}",
            f"{_PYTEST_ARGUMENTS} test_parity.py",
            "without the assertion",
            f"{_PYTEST_ARGUMENTS} test_plain.py",
            write_inputs,
        )
        for size, write_inputs in (("small", _record_small_test), ("large", _record_test))
    ),
    Command(
        "pytest with the plugin unused",
        _PYTEST_ARGUMENTS,
        "-p no:lm_parity",
        f"{_PYTEST_ARGUMENTS} -p no:lm_parity",
        _write_empty_test,
    ),
]


def measure_command(command: Command, scale: float) -> Row:
    """Time `command` and its baseline alternately in a temporary directory."""
    parity_durations, baseline_durations = [], []
    with tempfile.TemporaryDirectory() as directory:
        if command.write_inputs:
            command.write_inputs(Path(directory), scale)
        wait_for_idle()
        for _ in range(_RUN_COUNT):
            parity_durations.append(_time_process(command.arguments, command.working_directory or Path(directory)))
            baseline_durations.append(
                _time_process(command.baseline_arguments, command.working_directory or Path(directory))
            )
    parity_seconds, baseline_seconds = min(parity_durations), min(baseline_durations)
    return {
        "workload": command.name,
        "parity": format_duration(parity_seconds),
        "baseline": command.baseline_name,
        "baseline time": format_duration(baseline_seconds),
        "parity / baseline": format_ratio(parity_seconds / baseline_seconds),
    }


def _time_process(arguments: str, directory: Path) -> float:
    start = time.perf_counter()
    run_command([sys.executable, *shlex.split(arguments)], cwd=directory)
    return time.perf_counter() - start


SECTION = Section(
    "commands",
    f"Wall-clock time of whole processes: the minimum of {_RUN_COUNT} runs, alternating with the baseline. The ratio "
    "is parity's time divided by the baseline's, so lower is better. At full size, `parity fit` reads a CSV file of "
    f"{_CSV_WORKLOAD.row_count:,} rows and {_CSV_WORKLOAD.predictor_count + 1} columns. The large "
    "replay has a tenth of those rows, and a small input has 1,000.",
    COMMANDS,
    measure_command,
)
