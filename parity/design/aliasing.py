"""The padding of per-column results where the solver dropped aliased columns."""

from collections.abc import Sequence

import numpy as np

from parity.data.arrays import FloatArray, IndexArray


def insert_aliased_nan(
    values: FloatArray, kept: IndexArray | Sequence[int], column_count: int, axis: int = 0, fill: float = np.nan
) -> FloatArray:
    """Expand values of the kept columns to all columns of the model matrix.

    Parameters
    ----------
    values : ndarray
        One entry along `axis` for each kept column.
    kept : array of int
        The indices of the kept columns.
    column_count : int
        The number of columns, aliased ones included.
    axis : int
        The axis of `values` that corresponds to the columns.
    fill : float
        The value for an aliased column.

    Returns
    -------
    ndarray
        A new array with `column_count` entries along `axis`.
    """
    shape = list(np.shape(values))
    shape[axis] = column_count
    padded = np.full(shape, fill, dtype=float)
    padded.swapaxes(0, axis)[kept,] = np.asarray(values).swapaxes(0, axis)
    return padded
