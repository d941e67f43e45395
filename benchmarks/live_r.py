"""Latency of a small case through live R, compared with rpy2's pandas2ri conversion."""

import json
import sys
from dataclasses import dataclass

from benchmarks.processes import build_r_environment, run_command
from benchmarks.section import Row, Section, format_duration, format_ratio
from benchmarks.timing import Timing, are_results_close, time_call, time_interleaved
from benchmarks.workloads import LIVE_R_WORKLOAD
from parity import Case
from parity.core.result import ReferenceResult
from parity.references.r.live import get_live_r

_SUMMARY_QUANTITIES = ("coef", "std_error", "t_value", "p_value", "sigma", "r_squared", "adj_r_squared", "f_statistic")


@dataclass(frozen=True)
class Request:
    """The quantities to request from R. None requests all of them."""

    name: str
    quantities: tuple[str, ...] | None


def measure_request(request: Request, scale: float) -> Row:
    """Time `request` through parity's R worker and through pandas2ri."""
    frame, formula = LIVE_R_WORKLOAD.generate_frame(scale), LIVE_R_WORKLOAD.formula

    def query_worker() -> ReferenceResult:
        return get_live_r().compute_result(Case(LIVE_R_WORKLOAD.name, formula, frame), request.quantities)

    def time_pandas2ri() -> Timing:
        command = [sys.executable, "-m", "benchmarks.rpy2_peer", "summary" if request.quantities else "all"]
        environment = build_r_environment() | {"OPENBLAS_NUM_THREADS": "1"}  # The same as in parity's R worker.
        last_line = run_command(command, env=environment).splitlines()[-1]
        return Timing(*json.loads(last_line))

    timings = time_interleaved({"parity": lambda: time_call(query_worker), "pandas2ri": time_pandas2ri})
    parity_timing, peer_timing = timings.values()
    results_match = are_results_close(parity_timing.result.values["coef"], peer_timing.result)
    return {
        "workload": request.name,
        "rows": f"{len(frame):,}",
        "parity": format_duration(parity_timing.seconds),
        "pandas2ri": format_duration(peer_timing.seconds),
        "ratio": format_ratio(peer_timing.seconds / parity_timing.seconds, results_match=results_match),
    }


SECTION = Section(
    "live",
    "`get_live_r().compute_result(case, quantities)` on a new case, compared with rpy2's pandas2ri in a separate "
    "process, with one call per result. Both convert a pandas frame to NumPy results, with R already running.",
    [Request("lm and summary", _SUMMARY_QUANTITIES), Request("all quantities", None)],
    measure_request,
)
