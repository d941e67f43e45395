"""The order of rows where no column can be identified on its own, as in a balanced design without labels.

This is colour refinement. A row's hash summarizes its values with the hashes of their columns, and conversely, so no
hash depends on the order of the rows or of the columns.
"""

import numpy as np
from numpy.typing import NDArray

from parity.data.arrays import IndexArray

type Hashes = NDArray[np.uint64]

_REFINEMENT_COUNT = 3
_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)


def find_row_permutation(codes: IndexArray, known_column_count: int) -> IndexArray | None:
    """Return an order of the port's rows under which its columns are probably a permutation of R's, or None.

    Parameters
    ----------
    codes : ndarray
        Of shape (2, columns, rows), for R and then the port. Equal values have equal codes.
    known_column_count : int
        The number of leading columns that correspond by position.
    """
    cells = _mix(codes.astype(np.uint64) + np.uint64(1))
    column_hashes = np.zeros(codes.shape[:2], np.uint64)
    column_hashes[:, :known_column_count] = np.arange(1, known_column_count + 1)
    refined = _refine(cells, column_hashes)
    for _ in range(codes.shape[1]):
        if refined is None:
            return None
        column_hashes, row_hashes = refined
        hashes, counts = np.unique(column_hashes[0], return_counts=True)
        if counts.max() == 1:
            port_rows = np.empty(codes.shape[2], np.intp)
            port_rows[np.argsort(row_hashes[0], kind="stable")] = np.argsort(row_hashes[1], kind="stable")
            return port_rows
        refined = _break_tie(cells, column_hashes, hashes[counts.argmax()])
    return None


def _mix(values: Hashes) -> Hashes:
    for shift in (30, 27):
        values = (values ^ (values >> np.uint64(shift))) * _MULTIPLIER
    return values ^ (values >> np.uint64(31))


def _refine(cells: Hashes, column_hashes: Hashes) -> tuple[Hashes, Hashes] | None:
    """Return the refined hashes of the columns and of the rows, or None if the two sides have different ones."""
    for _ in range(_REFINEMENT_COUNT):
        row_hashes = _mix(cells + column_hashes[:, :, None]).sum(axis=1)
        column_hashes = _mix(column_hashes + _mix(cells + row_hashes[:, None, :]).sum(axis=2))
        if not np.array_equal(*np.sort(column_hashes)):
            return None
    return column_hashes, np.asarray(_mix(cells + column_hashes[:, :, None]).sum(axis=1), np.uint64)


def _break_tie(cells: Hashes, column_hashes: Hashes, tied_hash: np.uint64) -> tuple[Hashes, Hashes] | None:
    """Pair the first of R's columns that have `tied_hash` with the first of the port's that leaves the sides equal."""
    r_indices, port_indices = (np.flatnonzero(side == tied_hash) for side in column_hashes)
    for port_index in port_indices:
        marked_hashes = column_hashes.copy()
        marked_hashes[[0, 1], [r_indices[0], port_index]] ^= _MULTIPLIER
        if refined := _refine(cells, marked_hashes):
            return refined
    return None
