"""Time and peak memory of a fit to Parquet files through Dask, against one Dask pass over the same files."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.processes import PEAK_MEMORY_CODE
from benchmarks.section import Row, Section, format_duration, format_ratio

_ROW_COUNT = 40_000_000
_FILE_COUNT = 40
_PREDICTORS = ("a", "b", "c", "d", "e")
_RUN_COUNT = 3
_BASELINE_STATEMENT = "frame.count().compute()"
_COMMAND_STATEMENT = "from parity.cli import main; assert not main(['fit', sys.argv[1], 'y ~ .'])"
_SCRIPT = """
import json, sys, time
import dask.dataframe
from parity import lm
start = time.perf_counter()
frame = dask.dataframe.read_parquet(sys.argv[1])
{statement}
print(json.dumps([time.perf_counter() - start, get_peak_bytes()]))
"""


@dataclass(frozen=True)
class OutOfCoreWorkload:
    """A fit of y on six columns, of which the last is numeric or is text with `level_count` levels."""

    name: str
    level_count: int = 0
    covariance: str | None = None
    uses_command: bool = False


WORKLOADS = [
    OutOfCoreWorkload("6 numbers"),
    OutOfCoreWorkload("6 numbers, HC1", covariance="HC1"),
    OutOfCoreWorkload("5 numbers and text of 50 levels", level_count=50),
    OutOfCoreWorkload("6 numbers, printed by `parity fit`", uses_command=True),
]


def measure_out_of_core(workload: OutOfCoreWorkload, scale: float) -> Row:
    """Run the fit and the baseline alternately, each in a new process, on files in a temporary directory."""
    rows_per_file = max(round(_ROW_COUNT * scale / _FILE_COUNT), 100)
    fit_statement = f"lm('y ~ .', frame).summary({workload.covariance!r}).coefficients"
    if workload.uses_command:
        fit_statement = _COMMAND_STATEMENT
    with tempfile.TemporaryDirectory() as directory:
        _write_files(Path(directory), rows_per_file, workload.level_count)
        runs = [
            [_run_statement(statement, directory) for statement in (fit_statement, _BASELINE_STATEMENT)]
            for _ in range(_RUN_COUNT)
        ]
    fit_seconds, baseline_seconds = np.min(runs, axis=0)[:, 0]
    fit_bytes, baseline_bytes = np.max(runs, axis=0)[:, 1]
    return {
        "workload": workload.name,
        "rows": f"{rows_per_file * _FILE_COUNT:,}",
        "fit": format_duration(fit_seconds),
        "one pass": format_duration(baseline_seconds),
        "fit / pass": format_ratio(fit_seconds / baseline_seconds),
        "peak": f"{fit_bytes / 1e6:,.0f} MB",
        "peak of the pass": f"{baseline_bytes / 1e6:,.0f} MB",
    }


def _write_files(directory: Path, rows_per_file: int, level_count: int) -> None:
    generator = np.random.default_rng(0)
    for index in range(_FILE_COUNT):
        frame = pd.DataFrame({name: generator.normal(size=rows_per_file) for name in (*_PREDICTORS, "g")})
        frame["y"] = frame.sum(axis=1) + generator.normal(size=rows_per_file)
        if level_count:
            labels = pd.array([f"level {number}" for number in range(level_count)], "str")
            frame["g"] = labels.take(generator.integers(level_count, size=rows_per_file))
        frame.to_parquet(directory / f"{index:02}.parquet")


def _run_statement(statement: str, directory: str) -> tuple[float, float]:
    """Return the seconds that `statement` takes, and the peak resident bytes of its process."""
    command = [sys.executable, "-c", PEAK_MEMORY_CODE + _SCRIPT.format(statement=statement), directory]
    seconds, peak_bytes = json.loads(
        subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]
    )
    return seconds, peak_bytes


SECTION = Section(
    "out of core",
    f"`parity.lm(formula, dask_frame).summary().coefficients` on {_FILE_COUNT} Parquet files of 7 columns, on Dask's "
    f"threaded scheduler, against `{_BASELINE_STATEMENT}`. Times are the best of {_RUN_COUNT} runs, without the "
    "import of Dask. The peak is the resident memory of the whole process.",
    WORKLOADS,
    measure_out_of_core,
)
