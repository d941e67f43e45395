"""Multithreaded processing of rows in blocks that fit the CPU cache."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
lazy from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

_PARTITION_COUNT = 4  # independent of the CPU count, so that the order of summation is the same on every machine
_MIN_PARALLEL_ELEMENTS = 400_000
_TARGET_BLOCK_ELEMENTS = 2**19
_MAX_BLOCK_ELEMENTS = 2**21
_MIN_BLOCK_ROWS = 2**8
_MIN_EFFICIENT_BLOCK_ROWS = 2**13
_MAX_BLOCK_ROWS = 2**16
_IS_SERIAL = ContextVar("is_serial", default=False)

type TaskRunner = Callable[[Callable[[slice], Any], list[slice]], Iterator[Any]]


def make_row_slices(row_count: int, block_size: int, start: int = 0) -> list[slice]:
    """Split the rows from `start` to `row_count` into consecutive slices of at most `block_size` rows."""
    return [slice(offset, min(offset + block_size, row_count)) for offset in range(start, row_count, block_size)]


def choose_block_size(column_count: int) -> int:
    """Return a number of rows that amortizes numpy's call overhead per column and still fits the cache."""
    column_count = max(column_count, 1)
    preferred_rows = max(_TARGET_BLOCK_ELEMENTS // column_count, _MIN_EFFICIENT_BLOCK_ROWS)
    memory_limit_rows = max(_MAX_BLOCK_ELEMENTS // column_count, _MIN_BLOCK_ROWS)
    row_count = min(preferred_rows, memory_limit_rows, _MAX_BLOCK_ROWS)
    return row_count // 64 * 64 + 8  # a column stride that is a power of two causes cache conflict misses


def map_blocks_parallel[Result](
    process_blocks: Callable[[list[slice]], Result], row_count: int, column_count: int, block_size: int
) -> list[Result]:
    """Group the blocks of rows into partitions, and process the partitions on a thread pool.

    Parameters
    ----------
    process_blocks : callable
        Called once per partition, with the partition's consecutive row slices.
    row_count, column_count : int
        The shape of the input. A small input is one partition, processed on the calling thread.
    block_size : int
        The maximum number of rows in a slice.

    Returns
    -------
    list
        One result per partition, in row order. The partitions do not depend on the number of CPUs.
    """
    blocks = make_row_slices(row_count, block_size)
    if row_count * column_count < _MIN_PARALLEL_ELEMENTS or len(blocks) < 2:
        return [process_blocks(blocks)]

    def process_partition(partition: slice) -> Result:
        with np.errstate(all="ignore"):  # worker threads do not inherit the caller's error state
            return process_blocks(blocks[partition])

    with open_task_runner() as run_tasks:
        return list(run_tasks(process_partition, split_into_partitions(len(blocks))))


def split_into_partitions(stop: int, start: int = 0, min_size: int = 1) -> list[slice]:
    """Split the indices from `start` to `stop` into the same few slices on any machine."""
    return make_row_slices(stop, max(math.ceil((stop - start) / _PARTITION_COUNT), min_size), start)


@contextmanager
def open_task_runner(*, is_parallel: bool = True) -> Iterator[TaskRunner]:
    """Yield the `map` of a thread pool, or the built-in one."""
    if not is_parallel or _IS_SERIAL.get():
        yield map
        return
    thread_count = min(os.process_cpu_count() or 1, _PARTITION_COUNT)
    with limit_blas_to_one_thread(), ThreadPoolExecutor(thread_count) as pool:
        yield pool.map


@contextmanager
def run_blocks_serially() -> Iterator[None]:
    """Use only the calling thread, for a task whose scheduler already occupies every CPU."""
    token = _IS_SERIAL.set(True)
    try:
        with limit_blas_to_one_thread(), np.errstate(all="ignore"):
            yield
    finally:
        _IS_SERIAL.reset(token)


class _BlasLimit:
    """A reference-counted limit. The setting is process-wide, and a holder may wait for threads that also hold it.

    threadpoolctl's own context manager must be exited by the thread that entered it, and takes five times as long.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder_count = 0
        self._original_counts: list[tuple[LibController, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holder_count:
                counts = [(library, library.get_num_threads()) for library in _find_blas_libraries()]
                self._original_counts = [(library, count) for library, count in counts if count and count > 1]
                _set_thread_counts([(library, 1) for library, _ in self._original_counts])
            self._holder_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                _set_thread_counts(self._original_counts)


_BLAS_LIMIT = _BlasLimit()


def limit_blas_to_one_thread() -> AbstractContextManager[None]:
    """Run BLAS on one thread, so that it neither competes with the pool nor rounds differently by thread count."""
    return _BLAS_LIMIT


def _set_thread_counts(counts: list[tuple[LibController, int]]) -> None:
    for library, count in counts:
        library.set_num_threads(count)
    if counts:  # until then, threadpoolctl ignores the calls of any other thread
        OpenBLASController.clear_controlling_thread()


@cache
def _find_blas_libraries() -> list[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
