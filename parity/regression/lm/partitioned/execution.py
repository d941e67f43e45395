"""Waiting for the active Dask scheduler, whose failures become `ParityError`."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
from dask.base import get_scheduler
from dask.utils import parse_timedelta

from parity.errors import ParityError

_TIMEOUT_SETTING = "distributed.scheduler.no-workers-timeout"
_DEFAULT_TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.5


@contextmanager
def translate_dask_errors() -> Iterator[None]:
    """Raise `ParityError` for a failure of the user's tasks, of a file reader or of the cluster."""
    try:
        yield
    except ParityError, MemoryError:
        raise
    except Exception as error:
        raise ParityError(f"the Dask computation failed with {type(error).__name__}: {error}") from error


@dataclass
class WorkerMonitor:
    """Computes the passes over one frame, and stops waiting for a cluster that had workers and has none left.

    The scheduler's own timeout is not set instead: it would also fail the tasks of its other clients, and those of a
    cluster that is still starting.
    """

    _scheduler_with_workers: str | None = None

    def compute(self, task: Any) -> Any:
        """Return the value of the delayed `task`."""
        with translate_dask_errors():
            if (client := _find_client()) is None:
                return task.compute()
            future = client.compute(task)
            try:
                self._wait_for_future(client, future)
                self._scheduler_with_workers = client.scheduler.address
                return future.result()
            finally:
                future.release()  # a traceback refers to the future, and would keep its tasks on the scheduler

    def _wait_for_future(self, client: Any, future: Any) -> None:
        timeout_seconds = parse_timedelta(dask.config.get(_TIMEOUT_SETTING, None)) or _DEFAULT_TIMEOUT_SECONDS
        deadline = math.inf
        while not future.done():
            if client.nthreads():
                self._scheduler_with_workers, deadline = client.scheduler.address, math.inf
            elif self._scheduler_with_workers == client.scheduler.address and not _is_adaptive(client.cluster):
                deadline = min(deadline, time.monotonic() + timeout_seconds)
                if time.monotonic() >= deadline:
                    raise ParityError(
                        f"the Dask cluster at {client.scheduler.address} has lost all of its workers, and none has "
                        f"joined in {timeout_seconds:g} seconds: start a worker and try again, or increase the Dask "
                        f"setting {_TIMEOUT_SETTING}"
                    )
            with suppress(TimeoutError):
                future.exception(_POLL_SECONDS)  # waits without fetching the result


def _find_client() -> Any:
    """Return the `distributed.Client` that `compute` would use, or None for a local scheduler and inside a task."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    with suppress(ValueError):
        distributed.get_worker()
        return None  # here `compute` releases the worker's thread while it waits
    client = getattr(get_scheduler(), "__self__", None)
    return client if isinstance(client, distributed.Client) else None


def _is_adaptive(cluster: Any) -> bool:
    """Return whether `cluster` starts workers on demand. It is None for a client that was given an address."""
    return getattr(getattr(cluster, "_adaptive", None), "state", None) in ("starting", "running")
