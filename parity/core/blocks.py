"""Work on large arrays in bounded memory.

A check holds several arrays of the size of the model matrix: the subject's, the reference's and the tolerances. Each
large one is an ordinary ndarray that is backed by an unnamed temporary file, and is processed in blocks. After each
block its pages are unmapped from the process, so only one block is resident. A small array is one block in memory.
"""

import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg import qr_delete
lazy from scipy.linalg.lapack import dtpqrt

from parity.core.storage_errors import explain_storage_failure

type Doubles = NDArray[np.float64]

BLOCK_ENTRY_COUNT = 2**18
_MIN_UPDATED_COLUMNS = 64  # from here on, updating a decomposition is faster than repeating it
_MAX_BLOCK_WIDTH = 1024  # beyond this, a block keeps its number of rows
_MAX_MAPPED_COLUMNS = 128  # reading one entry maps at least 64 KB of its column
_MIN_PRODUCT_ROWS = 512  # fewer rows make a matrix product slow
_HOUSEHOLDER_BLOCK_SIZE = 32
_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_mappings_lock = threading.Lock()


def allocate_array(shape: tuple[int, ...]) -> Doubles:
    """Return an uninitialised column-major array, which is backed by a temporary file if it exceeds one block."""
    if math.prod(shape) <= BLOCK_ENTRY_COUNT:
        return np.empty(shape, order="F")
    release_pages()
    byte_count = 8 * math.prod(shape)
    with explain_storage_failure(f"a temporary file of {byte_count / 1e6:,.0f} MB"), tempfile.TemporaryFile() as file:
        file.truncate(byte_count)
        if hasattr(os, "posix_fallocate"):  # a write to a mapping on a full disk would be a SIGBUS
            os.posix_fallocate(file.fileno(), 0, byte_count)
        mapping = mmap.mmap(file.fileno(), byte_count, trackfd=False)
    with _mappings_lock:
        _mappings.add(mapping)
    return np.ndarray(shape, float, mapping, order="F")


def release_pages() -> None:
    """Remove the pages of all file-backed arrays from the resident set. Their contents are unaffected."""
    with _mappings_lock:
        mappings = list(_mappings)
    for mapping in mappings:
        mapping.madvise(mmap.MADV_DONTNEED)


def is_file_backed(value: object) -> bool:
    """Return whether `value` is an array, or a view of one, in a temporary file."""
    owner = value
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap)


def read_rows[Array](array: Array, rows: Any) -> Array:
    """Return `array[rows]` for a slice. The rows of a wide file-backed matrix are copied, a few columns at a time.

    A view of them would map pages of every column, which can be the whole file.
    """
    block = array[rows]  # type: ignore[index]
    if np.ndim(block) != 2 or block.shape[1] <= _MAX_MAPPED_COLUMNS or not is_file_backed(block):
        return block  # type: ignore[no-any-return]
    copy = np.empty(block.shape, order="F")
    for start in range(0, block.shape[1], _MAX_MAPPED_COLUMNS):
        columns = slice(start, start + _MAX_MAPPED_COLUMNS)
        copy[:, columns] = block[:, columns]
        release_pages()
    return copy  # type: ignore[return-value]


def iterate_blocks(length: int, width: int = 1, min_block_length: int = 1) -> Iterator[slice]:
    """Yield at least one slice that together cover `length` items of `width` entries each."""
    block_length = max(BLOCK_ENTRY_COUNT // max(width, 1), min_block_length)
    if length <= block_length:
        yield slice(0, length)
        return
    for start in range(0, length, block_length):
        release_pages()
        yield slice(start, min(start + block_length, length))
    release_pages()


def _iterate_row_blocks(row_count: int, width: int) -> Iterator[slice]:
    """Yield blocks of rows, which are larger for a wide matrix because each block costs a page fault per column."""
    return iterate_blocks(row_count, width, min_block_length=max(BLOCK_ENTRY_COUNT // _MAX_BLOCK_WIDTH, 1))


def iterate_indices(shape: tuple[int, ...]) -> Iterator[Any]:
    """Yield the index of each block of rows of an array of `shape`, which may have no axes."""
    if math.prod(shape) <= BLOCK_ENTRY_COUNT:
        return iter((...,))
    return _iterate_row_blocks(shape[0], math.prod(shape[1:]))


def stack_row_blocks(function: Callable[[slice], Sequence[Any]], row_count: int, width: int) -> list[Doubles]:
    """Concatenate each of the arrays that `function` returns for the blocks of `row_count` rows of `width` entries."""
    if row_count * width <= BLOCK_ENTRY_COUNT:
        return list(function(slice(0, row_count)))
    outputs: list[Doubles] = []
    for rows in _iterate_row_blocks(row_count, width):
        blocks = function(rows)
        outputs = outputs or [allocate_array((row_count, *np.shape(block)[1:])) for block in blocks]
        for output, block in zip(outputs, blocks, strict=True):
            output[rows] = block
    return outputs


def _require_same_length(arrays: Sequence[Any]) -> None:
    """Raise the `ValueError` that NumPy would raise for whole arrays, and that slices of them could escape."""
    if len(lengths := set(map(len, arrays))) > 1:
        raise ValueError(f"the arrays have different numbers of rows: {sorted(lengths)}")


def map_rows(function: Callable[..., Any], *arrays: Any) -> Doubles:
    """Return `function(*arrays)`, where each row of the result depends only on that row of each array."""
    size = max(map(np.size, arrays))
    if size <= BLOCK_ENTRY_COUNT:
        return np.asarray(function(*arrays))
    _require_same_length(arrays)
    row_count = len(arrays[0])

    def compute_block(rows: slice) -> list[Any]:
        return [function(*(read_rows(array, rows) for array in arrays))]

    return stack_row_blocks(compute_block, row_count, size // row_count)[0]


def map_columns(function: Callable[[Doubles], Any], matrix: Doubles) -> Doubles:
    """Return `function(matrix)`, where each index of the result's last axis depends only on that column."""
    if matrix.size <= BLOCK_ENTRY_COUNT:
        return np.asarray(function(matrix))
    output = np.empty(0)
    for columns in iterate_blocks(matrix.shape[1], len(matrix)):
        block = function(matrix[:, columns])
        if not columns.start:
            output = allocate_array((*block.shape[:-1], matrix.shape[1]))
        output[..., columns] = block
    release_pages()
    return output


def store_array[Value](value: Value) -> Value:
    """Return a file-backed copy of a large array of doubles. Any other value is returned unchanged."""
    if not isinstance(value, np.ndarray) or value.size <= BLOCK_ENTRY_COUNT or value.dtype != np.float64:
        return value
    return value if is_file_backed(value) else map_rows(np.asarray, value)  # type: ignore[return-value]


def is_all_true(predicate: Callable[..., Any], *arrays: Any) -> bool:
    """Return whether the elementwise `predicate` holds everywhere. `arrays` broadcast to the shape of the first."""
    if np.size(arrays[0]) <= BLOCK_ENTRY_COUNT:
        return bool(predicate(*arrays).all())
    operands = np.broadcast_arrays(*arrays)
    indices = iterate_indices(operands[0].shape)
    return all(predicate(*(read_rows(operand, index) for operand in operands)).all() for index in indices)


def multiply_transposed(left: Doubles, right: Doubles) -> Doubles:
    """Return `left`ᵀ·`right` for a tall matrix, and a matrix or a vector with the same rows."""
    _require_same_length([left, right])
    blocks = iterate_blocks(len(left), left.shape[1], min_block_length=_MIN_PRODUCT_ROWS)
    return np.asarray(sum(read_rows(left, rows).T @ read_rows(right, rows) for rows in blocks))


def is_large_square(size: int) -> bool:
    """Return whether a square matrix with `size` rows exceeds one block."""
    return size * size > BLOCK_ENTRY_COUNT


def _accumulate_r_factor(matrix: Doubles, columns: list[int] | slice, column_count: int) -> Doubles:
    """Update R in place with each block of rows. Stacking R on a block would take a dozen matrices of R's size."""
    r_factor = np.zeros((column_count, column_count), order="F")
    for rows in iterate_blocks(len(matrix), matrix.shape[1], min_block_length=_MIN_PRODUCT_ROWS):
        block = read_rows(matrix, rows)[:, columns]
        r_factor = dtpqrt(0, min(_HOUSEHOLDER_BLOCK_SIZE, column_count), r_factor, block, overwrite_a=True)[0]
    return r_factor


def compute_r_factor(matrix: Doubles, columns: list[int] | slice = slice(None)) -> Doubles:
    """Return R of the QR decomposition of some `columns` of `matrix`, with at most as many rows as columns."""
    column_count = len(np.arange(matrix.shape[1])[columns])
    if is_large_square(column_count) and len(matrix) >= column_count:
        return _accumulate_r_factor(matrix, columns, column_count)
    r_factor = None
    for rows in iterate_blocks(len(matrix), matrix.shape[1], min_block_length=2 * matrix.shape[1]):
        block = read_rows(matrix, rows)[:, columns]
        r_factor = np.linalg.qr(block if r_factor is None else np.vstack([r_factor, block]), "r")
    return np.asarray(r_factor)


def delete_r_columns(r_factor: Doubles, columns: slice) -> Doubles:
    """Return the square R factor of a matrix without a range of `columns`, given that of the whole matrix."""
    count = columns.stop - columns.start
    if not count:
        return r_factor
    size = len(r_factor) - count
    if size < _MIN_UPDATED_COLUMNS or count > size // 8:
        return np.asarray(
            np.linalg.qr(np.concatenate([r_factor[:, : columns.start], r_factor[:, columns.stop :]], 1), "r")
        )
    identity = np.eye(len(r_factor), order="F")
    copy = np.array(r_factor, order="F")
    _, updated = qr_delete(identity, copy, columns.start, count, "col", overwrite_qr=True, check_finite=False)
    return np.asarray(updated[:size])


def compute_q_factor(matrix: Doubles) -> Doubles:
    """Return an orthonormal basis of the columns of `matrix`, which must be independent."""
    if matrix.size <= BLOCK_ENTRY_COUNT:
        return np.asarray(np.linalg.qr(matrix).Q)
    for _ in range(2):  # the first pass leaves an error in orthogonality that grows with the condition number
        matrix = multiply_rows(matrix, np.linalg.inv(compute_r_factor(matrix)))
    return matrix


def multiply_rows(matrix: Doubles, factor: Doubles) -> Doubles:
    """Return `matrix`·`factor` for a tall `matrix`."""
    return map_rows(lambda block: block @ factor, matrix)
