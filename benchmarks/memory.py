"""Peak memory of large fits, and how memory and time scale with the row count."""

import tracemalloc
from dataclasses import dataclass

from benchmarks import peers
from benchmarks.section import Row, Section, format_duration
from benchmarks.timing import time_call
from benchmarks.workloads import MEMORY_WORKLOADS, Workload

_BYTES_PER_MEGABYTE = 1e6
_MAX_DATA_BYTES = 10_000 * _BYTES_PER_MEGABYTE


@dataclass(frozen=True)
class ResourceUsage:
    """The input size, peak allocation and time of one fit."""

    row_count: int
    data_bytes: int
    peak_bytes: int
    seconds: float


def measure_memory(workload: Workload, scale: float) -> Row:
    """Measure `workload` at `scale`, and at 10 times that if the data fits in `_MAX_DATA_BYTES`."""
    usage = _measure_usage(workload, scale)
    tenfold_usage = _measure_usage(workload, 10 * scale) if 10 * usage.data_bytes <= _MAX_DATA_BYTES else None
    return {
        "workload": workload.name,
        "rows": f"{usage.row_count:,}",
        "columns used": _format_megabytes(usage.data_bytes),
        "peak": _format_megabytes(usage.peak_bytes),
        "peak at 10×": _format_megabytes(tenfold_usage.peak_bytes) if tenfold_usage else "",
        "per row": format_duration(usage.seconds / usage.row_count),
        "per row at 10×": format_duration(tenfold_usage.seconds / tenfold_usage.row_count) if tenfold_usage else "",
    }


def _measure_usage(workload: Workload, scale: float) -> ResourceUsage:
    frame = workload.generate_frame(scale)
    task = peers.build_parity_tasks(workload, frame)[workload.task]
    seconds = time_call(task).seconds
    tracemalloc.start()
    try:
        task()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return ResourceUsage(len(frame), int(frame.memory_usage(index=False, deep=True).sum()), peak_bytes, seconds)


def _format_megabytes(byte_count: float) -> str:
    return f"{byte_count / _BYTES_PER_MEGABYTE:,.1f}".removesuffix(".0") + " MB"


SECTION = Section(
    "memory",
    "Peak additional memory of `parity.lm(formula, frame).summary().coefficients` according to tracemalloc, which "
    "tracks the allocations of Python and NumPy but not those of Arrow or BLAS. Times are from untraced runs.",
    MEMORY_WORKLOADS,
    measure_memory,
)
