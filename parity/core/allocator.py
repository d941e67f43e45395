"""The memory that Arrow's and glibc's allocators keep after it is freed."""

import ctypes
import sys
from functools import cache

_MAX_HEAP_ALLOCATION_BYTES = 16_000_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # the parameters of mallopt(3)


def release_free_memory() -> None:
    """Return to the system the memory that Arrow and glibc keep after it is freed, which can be hundreds of MB."""
    if (pyarrow := sys.modules.get("pyarrow")) is not None:
        pyarrow.default_memory_pool().release_unused()
    if (glibc := _load_glibc()) is not None:
        glibc.malloc_trim(ctypes.c_size_t(0))


def limit_heap_allocation_size() -> None:
    """Make glibc map each allocation of 16 MB or more separately, so that freeing it returns it to the system.

    By default the heap takes up to 32 MiB, and fragments. The setting lasts, so only the command line may apply it.
    """
    if (glibc := _load_glibc()) is not None:
        glibc.mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_ALLOCATION_BYTES)
        glibc.mallopt(_M_TRIM_THRESHOLD, 2 * _MAX_HEAP_ALLOCATION_BYTES)


@cache
def _load_glibc() -> ctypes.CDLL | None:
    """Return the process's C library, or None if it is not glibc."""
    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    return library if hasattr(library, "gnu_get_libc_version") else None
