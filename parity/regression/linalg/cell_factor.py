"""The rank-revealing Cholesky factor of the cell features. The first slot is diagonal, so it is eliminated first."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import lapack

from parity.data.arrays import FloatArray, IndexArray
from parity.regression.linalg.features import FeatureGram
from parity.regression.linalg.triangular import solve_upper_triangle

_MAX_CORRECTED_ROWS = 64


@dataclass(frozen=True, eq=False)
class CellFactor:
    """A matrix with one row for each independent feature, whose Gram matrix is that of all cell features.

    Its leading rows are those of the `occupied` cells. In the first slot, such a row has only that cell's norm. The
    other columns are `coupling` above `remainder`.
    """

    norms: FloatArray  # of all cell features
    occupied: IndexArray  # the cells of the first slot that have rows
    coupling: FloatArray
    remainder: FloatArray  # an upper triangle in the columns `independent`
    independent: IndexArray  # counted from the end of the first slot

    @classmethod
    def from_gram(cls, gram: FeatureGram, min_norms: FloatArray, min_pivot: float) -> Self:
        """Factorise `gram`. A feature is dependent if its pivot is below `min_pivot` of its square norm.

        A norm counts as at least its entry of `min_norms`, so that a feature that is rounding error is dependent.
        """
        first_count = len(gram.first_slot)
        upper = gram.cells[first_count:]
        norms = np.sqrt(np.append(gram.first_slot, upper.diagonal()))
        # Householder QR is more accurate with the heaviest rows first (Cox and Higham, 1998).
        occupied = np.argsort(-gram.first_slot, stable=True)[: np.count_nonzero(gram.first_slot)]
        coupling = gram.cells[occupied] / norms[occupied, None]
        if not len(upper):
            return cls(norms, occupied, coupling, upper, occupied[:0])
        sizes = np.maximum(norms, min_norms)[first_count:]
        sizes[sizes == 0] = 1
        schur_complement = (upper - coupling.T @ coupling) / sizes / sizes[:, None]
        factor, pivots, rank, _ = lapack.dpstrf(schur_complement, tol=min_pivot)
        if schur_complement.diagonal().max() <= min_pivot:  # LAPACK does not test the first pivot
            rank = 0
        remainder = np.empty((rank, len(upper)))
        remainder[:, pivots - 1] = np.triu(factor[:rank])
        return cls(norms, occupied, coupling, remainder * sizes, pivots[:rank] - 1)

    @property
    def _first_count(self) -> int:
        return len(self.norms) - int(self.coupling.shape[1])

    def list_dependent_features(self) -> IndexArray:
        """Return the features that are taken for combinations of the others, without those that are zero."""
        is_dependent = self.norms[self._first_count :] > 0
        is_dependent[self.independent] = False
        return self._first_count + np.flatnonzero(is_dependent)

    def find_weak_combinations(self, max_amplification: float) -> FloatArray:
        """Return the orthonormal combinations of the last rows, from the first whose cancellation exceeds the limit."""
        count = min(len(self.independent), _MAX_CORRECTED_ROWS)
        row_count = len(self.occupied) + len(self.independent)
        combinations = self.solve(np.eye(row_count, count, count - row_count))
        is_weak = np.square(self.norms) @ np.square(combinations) > max_amplification**2
        return combinations[:, np.logical_or.accumulate(is_weak)]

    def correct_last_rows(self, products: FloatArray, dependent: IndexArray) -> Self:
        """Return the factor that agrees with `products`, which are measured on the rows.

        They are those of `find_weak_combinations` with themselves, and then with the residuals of `dependent`.
        """
        remainder, rows = self.remainder.copy(), slice(len(self.remainder) - len(products), None)
        remainder[rows, dependent - self._first_count] += products[:, len(products) :]
        remainder[rows] = np.linalg.cholesky(products[:, : len(products)], upper=True) @ remainder[rows]
        return replace(self, remainder=remainder)

    def multiply(self, coefficients: FloatArray) -> FloatArray:
        """Return the orthonormal coordinates of the combinations of features in the columns of `coefficients`."""
        first_rows, later = coefficients[self.occupied], coefficients[self._first_count :]
        first_rows *= self.norms[self.occupied, None]
        if not len(later):
            return first_rows
        first_rows += self.coupling @ later
        return np.vstack([first_rows, self.remainder @ later])

    def project(self, products: FloatArray) -> FloatArray:
        """Return the orthonormal coordinates of the columns whose products with the features are `products`."""
        first_rows = products[self.occupied] / self.norms[self.occupied, None]
        later = (products[self._first_count :] - self.coupling.T @ first_rows)[self.independent]
        return np.vstack(
            [first_rows, solve_upper_triangle(self.remainder[:, self.independent], later, transposed=True)]
        )

    def solve(self, coordinates: FloatArray) -> FloatArray:
        """Invert `multiply`, with coefficients of zero for the dependent features."""
        first_rows, later_rows = coordinates[: len(self.occupied)], coordinates[len(self.occupied) :]
        coefficients = np.zeros((len(self.norms), coordinates.shape[1]))
        later = coefficients[self._first_count :]
        later[self.independent] = solve_upper_triangle(self.remainder[:, self.independent], later_rows)
        coefficients[self.occupied] = (first_rows - self.coupling @ later) / self.norms[self.occupied, None]
        return coefficients
