"""Fit times of parity and of each peer library that supports the workload."""

import math
import sys
import warnings
from functools import partial
from importlib.util import find_spec

import pandas as pd

from benchmarks import peers
from benchmarks.fixest_peer import FIXEST_COVARIANCES
from benchmarks.section import Row, Section, format_duration, format_ratio
from benchmarks.timing import METHOD_DESCRIPTION, Timing, are_results_close, time_call, time_interleaved
from benchmarks.workloads import FEATURE_WORKLOADS, FEREG, INFERENCE_WORKLOADS, PEERS, SPEED_WORKLOADS, R, Workload

# An infinite time means that there is no measurement. The result is then the text of the table cell.
_FAILED = Timing(math.inf, "fails")
_UNAVAILABLE = Timing(math.inf, "")


def measure_fit(workload: Workload, scale: float) -> Row:
    """Time `workload` in parity and its peers, and check that their results match."""
    frame = workload.generate_frame(scale)
    timers = {"parity": partial(time_call, peers.build_parity_tasks(workload, frame)[workload.task])}
    for peer in workload.peers:
        if peer not in workload.skipped_peers:
            timers[peer] = partial(_time_peer, peer, workload, frame)
    timings = time_interleaved(timers)
    parity_timing = timings.pop("parity")
    row = {"workload": workload.name, "rows": f"{len(frame):,}", "parity": format_duration(parity_timing.seconds)}
    row |= dict.fromkeys(PEERS, "")
    for peer, timing in timings.items():
        if math.isinf(timing.seconds):
            row[peer] = timing.result
        else:
            results_match = are_results_close(parity_timing.result, timing.result, workload.compared_rows)
            row[peer] = format_ratio(timing.seconds / parity_timing.seconds, results_match=results_match)
    return row


def _time_peer(peer: str, workload: Workload, frame: pd.DataFrame) -> Timing:
    try:
        if peer == R:
            return peers.time_r(workload, frame)
        if peer == FEREG:
            is_supported = workload.task in FIXEST_COVARIANCES and peers.find_fereg_version()
            return peers.time_fereg(workload, frame) if is_supported else _UNAVAILABLE
        module_name, build_tasks = peers.PYTHON_PEERS[peer]
        if not find_spec(module_name):
            return _UNAVAILABLE
        with warnings.catch_warnings(action="ignore"):
            task = build_tasks(workload, frame).get(workload.task)
            return time_call(task) if task else _UNAVAILABLE
    except Exception as error:  # One peer's failure must not abort the remaining benchmarks.
        print(f"{peer} fails on {workload.name}: {type(error).__name__}: {error}", file=sys.stderr)
        return _FAILED


SPEED_SECTION = Section(
    "speed",
    "`parity.lm(formula, frame).summary().coefficients`. A ratio is the peer's time divided by parity's, so above 1 "
    f"parity is faster. {METHOD_DESCRIPTION} Each peer starts from the same data in its native data frame, and R and "
    'fereg are timed inside their own processes. "Differs" marks estimates or standard errors that do not match '
    "parity's to five digits. scikit-learn computes no standard errors. It and polars-ds take no formula, so they are "
    "omitted where columns must be constructed. pyfixest estimates every level of a factor, as the others do, instead "
    "of absorbing it. fereg absorbs the factor and gives none of its coefficients, so only the slopes are compared.",
    SPEED_WORKLOADS,
    measure_fit,
)
INFERENCE_SECTION = Section(
    "inference",
    "A ratio is the peer's time divided by parity's, measured as in the speed table. Every time includes the fit. R "
    "uses sandwich, lmtest and car. Newey-West has 8 lags and no prewhitening, and a cluster has 20 rows.",
    INFERENCE_WORKLOADS,
    measure_fit,
)
FEATURE_SECTION = Section(
    "features",
    "A ratio is the peer's time divided by parity's, measured as in the speed table. Every time includes the fit. "
    "scikit-learn computes no standard errors. R's closed forms are `cov`, `var`, `crossprod` and `cor`; the "
    "correlation under polars-ds is computed by polars. For `poly` and `ns`, statsmodels fits the same curve in "
    "another basis (raw powers; `cr`), so there and in the aliased fit only the last predictor is compared. "
    "statsmodels refits once per row for dfbetas, so it is skipped on the large data.",
    FEATURE_WORKLOADS,
    measure_fit,
)
