"""The display, on standard error, of the progress of a long command."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy from dask.callbacks import Callback
lazy from tqdm import tqdm

from parity.core.progress import current_progress

_REFRESH_SECONDS = 0.25
_TERMINAL_DELAY_SECONDS = 1
_LOG_INTERVAL_SECONDS = 30
_DISPLAY_LOCK = threading.RLock()


@contextmanager
def show_display(
    get_count: Callable[[], int] = lambda: 0, *, is_delayed: bool = True, **options: Any
) -> Iterator[None]:
    """On a terminal, show tqdm with `options`. A thread refreshes it, so that it advances during one long step too.

    The current step is the postfix of a bar that has a `total`, and otherwise the default for `desc`.
    """
    if not sys.stderr.isatty():
        yield
        return
    tqdm.set_lock(_DISPLAY_LOCK)  # the default, a multiprocessing lock, starts a resource tracker process
    if not _has_terminal_size():  # tqdm would show nothing
        options |= {"ncols": 80, "nrows": 24}
    delay = _TERMINAL_DELAY_SECONDS if is_delayed else 0
    with tqdm(leave=False, miniters=0, smoothing=0, delay=delay, **options) as display:

        def refresh_display() -> None:
            if "total" in options:
                display.set_postfix_str(current_progress.format_step(), refresh=False)
            elif "desc" not in options:
                display.set_description_str(current_progress.format_step(), refresh=False)
            display.update(get_count() - display.n)

        with _call_periodically(refresh_display, _REFRESH_SECONDS):
            yield


@contextmanager
def show_steps() -> Iterator[None]:
    """Show the current step and the elapsed time: in place on a terminal, and otherwise as an occasional line."""
    start_time = time.monotonic()

    def log_step() -> None:
        minutes, seconds = divmod(int(time.monotonic() - start_time), 60)
        print(f"parity: {current_progress.format_step()} [{minutes:02}:{seconds:02}]", file=sys.stderr, flush=True)

    if sys.stderr.isatty():
        display = show_display(bar_format="{desc} [{elapsed}]")
    else:
        display = _call_periodically(log_step, _LOG_INTERVAL_SECONDS)
    try:
        with display:
            yield
    finally:
        current_progress.start_step("")


def track_passes() -> Any:
    """Return a context in which the passes of Dask's threaded scheduler are part of the current step."""

    def count_finished_tasks(key: object, result: object, graph: object, state: Any, worker: object) -> None:
        task_count = sum(len(state[status]) for status in ("finished", "running", "ready", "waiting"))
        current_progress.pass_fraction = len(state["finished"]) / task_count

    return Callback(start=lambda graph: current_progress.start_pass(), posttask=count_finished_tasks)


def _has_terminal_size() -> bool:
    try:
        return all(os.get_terminal_size(sys.stderr.fileno()))
    except OSError:  # a stream such as IDLE's is interactive, but is not a terminal device
        return False


@contextmanager
def _call_periodically(function: Callable[[], None], interval_seconds: float) -> Iterator[None]:
    is_finished = threading.Event()

    def call_until_finished() -> None:
        while not is_finished.wait(interval_seconds):
            function()

    thread = threading.Thread(target=call_until_finished, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_finished.set()
        thread.join()
