"""Settings for a process that the `parity` command owns, and the use of a second core by a forked process."""

import gc
import importlib.util
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

# SciPy reads every attribute of NumPy, which imports these packages, and numpy.testing imports pytest.
_UNUSED_NUMPY_PACKAGES = ("f2py", "testing")
_SINGLE_THREAD_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "JE_ARROW_MALLOC_CONF": "background_thread:false"}
_MIN_SHARED_ITEMS = 8
_CATALOG_GC_THRESHOLD = 1_000_000  # more objects than the imports and the whole catalog leave allocated


def prepare_process(arguments: Namespace) -> None:
    """Shorten the start-up of `parity check`. It must be called before NumPy is imported."""
    if arguments.module != "check" or "numpy" in sys.modules:
        return
    if arguments.file is None and arguments.subject is None:
        # The catalog's matrices are too small for a thread pool, and an idle pool would rule out `map_on_two_cores`.
        for name, value in _SINGLE_THREAD_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        gc.set_threshold(_CATALOG_GC_THRESHOLD)
    import numpy as np

    for name in _UNUSED_NUMPY_PACKAGES:
        spec = None if name in vars(np) else importlib.util.find_spec(f"numpy.{name}")
        if spec is None or spec.loader is None:
            continue
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(np, name, module)


def _can_fork() -> bool:
    """Return whether there is a second core, and the process is known to have no other thread."""
    try:
        thread_count = len(list(Path("/proc/self/task").iterdir()))
    except OSError:
        return False
    return thread_count == 1 and (os.process_cpu_count() or 1) > 1


@contextmanager
def map_on_two_cores[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], *, is_enabled: bool = True
) -> Iterator[Iterator[Result]]:
    """Provide `map(function, items)`, where `function` has no side effects and its results can be pickled.

    If `is_enabled` and the process can fork safely, a child works backwards from the last item until the two meet.
    That balances their load, and keeps adjacent items, which share cached inputs, in one process. Should the child
    fail in any way, this process computes the remaining results, so every exception is raised here and in order.
    """
    if not is_enabled or len(items) < _MIN_SHARED_ITEMS or not _can_fork():
        yield map(function, items)
        return
    from multiprocessing import Pipe

    receiver, sender = Pipe()  # a socket, whose buffer lets the child run further ahead than a pipe's
    child_pid = None
    with suppress(OSError):
        child_pid = os.fork()
    if child_pid == 0:
        try:
            receiver.close()
            for index in reversed(range(len(items))):
                sender.send((index, function(items[index])))
        finally:
            os._exit(0)
    sender.close()
    child_results: dict[int, Result] = {}

    def get_result(index: int, item: Item) -> Result:
        with suppress(EOFError, OSError):
            while index not in child_results and receiver.poll():
                child_index, result = receiver.recv()
                child_results[child_index] = result
        return child_results[index] if index in child_results else function(item)

    try:
        yield (get_result(index, item) for index, item in enumerate(items))
    finally:
        receiver.close()
        if child_pid:
            with suppress(ProcessLookupError, ChildProcessError):  # it is already reaped if SIGCHLD is ignored
                os.kill(child_pid, signal.SIGKILL)
                os.waitpid(child_pid, 0)
