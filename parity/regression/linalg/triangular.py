"""LAPACK's routines for upper triangles, with the empty matrices that it rejects, and norms that do not overflow."""

import numpy as np
from scipy.linalg import lapack

from parity.data.arrays import FloatArray

_MIN_SAFE_NORM = 1e-140
_MAX_SAFE_NORM = 1e140
_MAX_HYPOT_SIZE = 1_000


def invert_upper_triangle(upper: FloatArray) -> FloatArray:
    """Return the inverse of `upper`, whose diagonal has no zero and whose lower part is zero."""
    return np.asarray(lapack.dtrtri(upper.T, lower=1)[0].T if len(upper) else upper)


def solve_upper_triangle(upper: FloatArray, right_side: FloatArray, *, transposed: bool = False) -> FloatArray:
    """Solve `upper`·x = `right_side`, or the system with the transpose of `upper`."""
    if not right_side.size:
        return right_side
    return np.asarray(lapack.dtrtrs(upper.T, right_side, lower=1, trans=0 if transposed else 1)[0])


def compute_column_norms(matrix: FloatArray) -> FloatArray:
    """Return the Euclidean norms along the first axis of `matrix`, without overflow or underflow."""
    if matrix.size <= _MAX_HYPOT_SIZE:
        return np.asarray(np.hypot.reduce(matrix, axis=0, initial=0))
    if matrix.ndim == 1:
        return np.asarray(compute_column_norms(matrix[:, None])[0])
    norms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    is_unsafe = ~((norms > _MIN_SAFE_NORM) & (norms < _MAX_SAFE_NORM))
    norms[is_unsafe] = np.hypot.reduce(matrix[:, is_unsafe], axis=0, initial=0)
    return np.asarray(norms)
