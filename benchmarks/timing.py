"""Timing and result comparison. r_scripts/benchmark.R uses the same repetition rule."""

import gc
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

_IDLE_SECONDS = 0.2  # Idle BLAS and polars threads spin for about half of this.
_MIN_RUNS = 4
_MIN_TOTAL_SECONDS = 0.3
_TWO_RUN_SECONDS = 2
_SINGLE_RUN_SECONDS = 8
_ROUND_COUNT = 3
_MAX_REPEATED_SECONDS = 0.5
METHOD_DESCRIPTION = (
    f"A time is the minimum over at least {_MIN_RUNS} runs and {_MIN_TOTAL_SECONDS} s; two runs suffice after "
    f"{_TWO_RUN_SECONDS} s, and one after {_SINGLE_RUN_SECONDS} s. Libraries that take under {_MAX_REPEATED_SECONDS} s "
    f"are measured in {_ROUND_COUNT} interleaved rounds, because the load on a shared machine varies."
)


class Timing(NamedTuple):
    """The minimum time of a call, and its return value."""

    seconds: float
    result: Any


def wait_for_idle() -> None:
    """Collect garbage, and sleep until the worker threads of the previous measurement have stopped spinning."""
    gc.collect()
    time.sleep(_IDLE_SECONDS)


def time_call(function: Callable[[], Any]) -> Timing:
    """Call `function` repeatedly, and return its minimum time and last result."""
    wait_for_idle()
    durations: list[float] = []
    total_seconds = 0.0
    while total_seconds < _MIN_TOTAL_SECONDS or len(durations) < _get_min_run_count(total_seconds):
        result = None  # Free the previous result outside the timed interval.
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
        total_seconds += durations[-1]
    return Timing(min(durations), result)


def _get_min_run_count(total_seconds: float) -> int:
    if total_seconds < _TWO_RUN_SECONDS:
        return _MIN_RUNS
    return 2 if total_seconds < _SINGLE_RUN_SECONDS else 1


def time_interleaved(timers: Mapping[str, Callable[[], Timing]]) -> dict[str, Timing]:
    """Run `timers` in interleaved rounds, and return the fastest round of each."""
    fastest = {name: timer() for name, timer in timers.items()}
    for _ in range(_ROUND_COUNT - 1):
        for name, timer in timers.items():
            if fastest[name].seconds < _MAX_REPEATED_SECONDS:
                fastest[name] = min(fastest[name], timer(), key=lambda timing: timing.seconds)
    return fastest


def are_results_close(parity_result: Any, peer_result: Any, rows: slice = slice(None)) -> bool:
    """Compare `rows` of the first two columns to five digits. They are sorted, as libraries order terms differently."""
    parity_table, peer_table = (
        _stack_columns(result)[rows, :2].astype(float) for result in (parity_result, peer_result)
    )
    return len(parity_table) == len(peer_table) and all(
        np.allclose(np.sort(parity_column), np.sort(peer_column), rtol=1e-5, atol=1e-8 * np.abs(parity_column).max())
        for parity_column, peer_column in zip(parity_table.T, peer_table.T, strict=False)
    )


def _stack_columns(result: Any) -> np.ndarray:
    return np.column_stack(result if isinstance(result, tuple) else [result])
