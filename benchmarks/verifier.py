"""Time and peak resident memory of `parity check` on a large data file."""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import data
from benchmarks.processes import PEAK_MEMORY_CODE, run_command
from benchmarks.section import Row, Section, format_duration
from benchmarks.timing import wait_for_idle
from benchmarks.workloads import Workload

_BYTES_PER_MEGABYTE = 1e6
_MEASURING_SCRIPT = f"""{PEAK_MEMORY_CODE}
from parity.cli import main
status = main()
print(get_peak_bytes())
sys.exit(status)
"""


@dataclass(frozen=True)
class Check:
    """A model, and the reference that it is checked against."""

    workload: Workload
    against: str = "r"

    @property
    def name(self) -> str:
        """The model and the reference."""
        return f"{self.workload.name}, against {self.against}"


CHECKS = [
    Check(Workload("8 predictors", 1_000_000, 8)),
    Check(Workload("8 predictors", 1_000_000, 8), "exact"),
    Check(Workload("80 predictors", 100_000, 80)),
    Check(Workload("50-level factor", 200_000, 1, data.make_factor_transform(50), "x1 + g")),
]


def measure_check(check: Check, scale: float) -> Row:
    """Run the check once in a new process."""
    frame = check.workload.generate_frame(scale)
    data_megabytes = frame.memory_usage(index=False, deep=True).sum() / _BYTES_PER_MEGABYTE
    with tempfile.TemporaryDirectory() as directory:
        frame.to_parquet(Path(directory) / "rows.parquet")
        arguments = ["check", "rows.parquet", check.workload.formula, "--against", check.against]
        wait_for_idle()
        start = time.perf_counter()
        output = run_command([sys.executable, "-c", _MEASURING_SCRIPT, *arguments], cwd=directory)
        seconds = time.perf_counter() - start
    return {
        "workload": check.name,
        "rows": f"{len(frame):,}",
        "data": f"{data_megabytes:,.0f} MB",
        "peak": f"{int(output.splitlines()[-1]) / _BYTES_PER_MEGABYTE:,.0f} MB",
        "4 × data + 500 MB": f"{4 * data_megabytes + 500:,.0f} MB",
        "time": format_duration(seconds),
    }


SECTION = Section(
    "verifier",
    "One run of `parity check rows.parquet FORMULA`, which compares every quantity. The peak is the resident memory "
    "of the Python process, with its libraries and parity's own fit. R's worker is another process, whose time is "
    "included and whose memory is not.",
    CHECKS,
    measure_check,
)
