"""Least squares on subsets of a model's columns, from one reduction of its rows."""

from collections.abc import Sequence

import numpy as np

from parity.core.options import DEFAULT_TOL
from parity.data.blocks import limit_blas_to_one_thread
from parity.design.model_matrix import ModelMatrix
from parity.design.response import AugmentedMatrix, Response
from parity.errors import ParityError
from parity.regression.linalg.householder import triangularize
from parity.regression.linalg.partitions import MemoryPartitions
from parity.regression.linalg.solver import reduce_problem
from parity.regression.linalg.triangular import compute_column_norms


class SubsetSolver:
    """The fits of one `response` to subsets of the columns of `matrix`. A subset must include any intercept."""

    def __init__(self, matrix: ModelMatrix, response: Response) -> None:
        augmented = AugmentedMatrix(matrix, response)
        with limit_blas_to_one_thread():
            problem = reduce_problem(MemoryPartitions(augmented), augmented.width, DEFAULT_TOL)
        if problem is None:
            raise ParityError("the candidate models cannot be fitted: their values are too near the limits of float64")
        self._problem, self._row_count = problem, len(matrix)
        self._min_pivots = DEFAULT_TOL * problem.compute_uncentred_norms(matrix.width)

    def fit_columns(self, columns: Sequence[int]) -> tuple[int, float]:
        """Return the rank and the residual norm of the fit to `columns`, with `lm`'s default rule for aliasing."""
        matrix, scales = self._problem.matrix[:, [*columns, -1]], self._problem.scales
        rank = len(triangularize(matrix, self._min_pivots[np.array(columns, np.intp)], self._row_count)[0])
        residual_norm = float(compute_column_norms(matrix[rank:, -1])) if rank < self._row_count else 0.0
        return rank, residual_norm if scales is None else residual_norm / scales[-1]
