"""Snapshots of pandas objects that the caller cannot modify.

Copy-on-write protects a view from edits through pandas, but not from edits to a numpy array that a frame was built on
with `copy=False`. A copy of large data costs more than the fit, so it is made only if something other than pandas
refers to the memory.
"""

import sys
from collections import Counter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import pyarrow as pa

from parity.data.arrays import MAX_EAGER_ROWS

# pandas exposes its arrays as read-only views, so an array that only pandas refers to stays protected. The result is
# cached because a fit's own views would count as outside references in the next fit.
_PROTECTED_ARRAYS: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()


def snapshot_pandas[Pandas: (pd.Series, pd.DataFrame)](source: Pandas) -> Pandas:
    """Return a copy-on-write view of `source` if only pandas can write to its memory, and a copy otherwise."""
    if source.size > MAX_EAGER_ROWS and _is_protected(source):
        return source.copy(deep=False)
    if isinstance(source, pd.Series) and isinstance(source.dtype, pd.ArrowDtype):
        # pandas never copies Arrow buffers, although they can be those of a numpy array.
        chunks = pa.chunked_array(pa.array(source))
        copied_chunks = pa.chunked_array([pa.concat_arrays([chunk]) for chunk in chunks.chunks], chunks.type)
        return pd.Series(pd.arrays.ArrowExtensionArray(copied_chunks), source.index, name=source.name)
    return source.copy()


def _is_protected(source: Any) -> bool:
    try:
        return all(_is_block_protected(block) for block in source._mgr.blocks)
    except AttributeError:  # pandas has changed its internals; a copy is always safe
        return False


def _is_block_protected(block: Any) -> bool:
    """Return whether pandas' blocks account for every reference to the memory of `block`."""
    if type(block.values) is not np.ndarray:
        return False
    if id(_get_owner(block.values)) in _PROTECTED_ARRAYS:
        return True
    if not _get_owner(block.values).flags.owndata:
        return False
    if _is_allocated_by_pandas(block):
        return True
    arrays, known_counts = _count_pandas_references(block)
    arrays.append(np.empty(0))  # has no other reference, so it measures those that the count itself adds
    outside_counts = {sys.getrefcount(array) - known_counts[id(array)] for array in arrays}
    if len(outside_counts) > 1:
        return False
    owner = _get_owner(block.values)
    _PROTECTED_ARRAYS[id(owner)] = owner
    return True


def _is_allocated_by_pandas(block: Any) -> bool:
    """Return whether a frame's block is the owner of the memory. It holds a caller's array only as a transposed view.

    Other references to that memory, as from `to_numpy()` or from polars, are then read-only.
    """
    owner = _get_owner(block.values)
    referents = (reference() for reference in block.refs.referenced_blocks)
    return owner.ndim == 2 and any(other is not None and getattr(other, "values", None) is owner for other in referents)


def _get_owner(array: NDArray[Any]) -> NDArray[Any]:
    return array.base if isinstance(array.base, np.ndarray) else array


def _count_pandas_references(block: Any) -> tuple[list[NDArray[Any]], Counter[int]]:
    """Return the arrays that share memory with `block`, and the number of references from pandas to each by `id`."""
    owner = _get_owner(block.values)
    referents = (reference() for reference in block.refs.referenced_blocks)
    blocks = {id(other): other for other in (block, *referents) if type(other) is type(block)}
    held_arrays = [other.values for other in blocks.values() if _get_owner(other.values) is owner]
    arrays = {id(array): array for array in (owner, *held_arrays)}
    counts = Counter(map(id, held_arrays))
    counts[id(owner)] += len(arrays) - 1  # the `base` of each view
    return list(arrays.values()), counts
