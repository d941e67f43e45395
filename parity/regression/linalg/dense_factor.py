"""The Cholesky factor of the dense features: its backward error, and the better preconditioner that it gives."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from parity.data.arrays import FloatArray
from parity.regression.linalg.cell_factor import CellFactor
from parity.regression.linalg.features import FeatureGram
from parity.regression.linalg.preconditioner import Preconditioner
from parity.regression.linalg.triangular import compute_column_norms, invert_upper_triangle, solve_upper_triangle

_UNIT_ROUNDOFF = 2.0**-53
_MIN_RELATIVE_PIVOT = 2.0**-56  # less than a column's own rounding error; it keeps an aliased column's pivot positive
_MIN_RIDGE = 2.0**-23  # its square exceeds the relative rounding error of most Gram matrices
_RIDGES = [_MIN_RIDGE * 8**power for power in range(8)]
_MAX_RIDGED_FEATURE = 2.0**-20  # relative to its column, of which such a ridge is then a negligible part


@dataclass(frozen=True, eq=False)
class DenseFactor:
    """The dense features in orthonormal coordinates: those that the cell features span, and an upper triangle."""

    cell_factor: CellFactor | None
    cell_coordinates: FloatArray
    upper: FloatArray

    def compute_squared_norms(self) -> FloatArray:
        """Return the square norm of each feature."""
        return np.asarray(np.square(self.upper).sum(axis=0) + np.square(self.cell_coordinates).sum(axis=0))

    def compute_amplification(self) -> FloatArray:
        """Return the factor by which the orthogonalisation of each feature multiplies errors in the Gram matrix."""
        inverse = invert_upper_triangle(self.upper)
        amplification = self.compute_squared_norms() @ np.square(inverse)
        if self.cell_factor is not None:
            coefficients = self.cell_factor.solve(self.cell_coordinates @ inverse)
            amplification += np.square(self.cell_factor.norms) @ np.square(coefficients)
        return np.asarray(amplification)

    def orthogonalise(self, is_selected: NDArray[np.bool_]) -> DenseFactor:
        """Return the factor after the selected features are replaced by their parts orthogonal to all earlier ones."""
        upper = np.where(is_selected, np.diag(self.upper.diagonal()), self.upper)
        return DenseFactor(self.cell_factor, self.cell_coordinates * ~is_selected, upper)

    def compute_column_coordinates(self, preconditioner: Preconditioner) -> FloatArray:
        """Return the orthonormal coordinates of the dense columns themselves."""
        cell_coordinates = self.cell_coordinates @ preconditioner.mixing
        if self.cell_factor is not None:
            cell_coordinates += self.cell_factor.multiply(preconditioner.cell_loadings)
        return np.vstack([cell_coordinates, self.upper @ preconditioner.mixing])


def measure_columns(preconditioner: Preconditioner, gram: FloatArray, cell_factor: CellFactor | None) -> FloatArray:
    """Return the norm that each dense column would have if its features were orthogonal."""
    squares = gram.diagonal() @ np.square(preconditioner.mixing)
    if cell_factor is not None:
        squares += np.square(cell_factor.norms) @ np.square(preconditioner.cell_loadings)
    return np.asarray(np.sqrt(squares))


def factorize_accurately(
    preconditioner: Preconditioner, gram: FeatureGram, cell_factor: CellFactor | None, max_amplification: float
) -> DenseFactor | None:
    """Return the factor if the backward error of every column is at most `max_amplification` times that of a sum."""
    sizes, feature_norms = measure_columns(preconditioner, gram.dense, cell_factor), np.sqrt(gram.dense.diagonal())
    min_pivots = _MIN_RELATIVE_PIVOT * sizes
    if (factor := _factorize_gram(gram, cell_factor, min_pivots)) is None:  # aliased columns can leave equal errors
        min_pivots += _MIN_RIDGE * np.where(feature_norms < _MAX_RIDGED_FEATURE * sizes, feature_norms, 0)
        if (factor := _factorize_gram(gram, cell_factor, min_pivots)) is None:
            return None
    pivots = factor.upper.diagonal()
    errors = compute_column_norms((factor.compute_amplification() * pivots)[:, None] * preconditioner.mixing)
    # The least pivot of each feature adds, in quadrature, to the pivots of the columns that contain that feature.
    added_norms = compute_column_norms(min_pivots[:, None] * preconditioner.mixing)
    errors += added_norms * np.minimum(added_norms / pivots, 1) / _UNIT_ROUNDOFF
    column_norms = compute_column_norms(factor.compute_column_coordinates(preconditioner))
    is_accurate = (errors <= max_amplification * column_norms).all()
    return replace(factor, upper=factor.upper * (sizes > 0)) if is_accurate else None


def refine_preconditioner(
    preconditioner: Preconditioner,
    gram: FeatureGram,
    cell_factor: CellFactor | None,
    min_pivot: float,
    max_amplification: float,
) -> Preconditioner:
    """Orthogonalise each dense feature whose amplification exceeds `max_amplification`, and the response.

    A feature that is less than `min_pivot` of its column is hardly used as a regressor.
    """
    min_pivots = min_pivot * measure_columns(preconditioner, gram.dense, cell_factor)
    ridges = (ridge * np.sqrt(gram.dense.diagonal()) for ridge in _RIDGES)
    factor = next(filter(None, (_factorize_gram(gram, cell_factor, min_pivots + ridge) for ridge in ridges)), None)
    if factor is None:
        return preconditioner
    # Collinear features come first, because they inflate the amplification of all later ones.
    is_selected = np.square(factor.upper.diagonal()) * max_amplification < gram.dense.diagonal()
    is_selected |= factor.orthogonalise(is_selected).compute_amplification() > max_amplification
    is_selected[-1] = True
    target = factor.orthogonalise(is_selected)
    mixing = np.eye(len(is_selected))
    mixing[:, is_selected] = solve_upper_triangle(target.upper, factor.upper[:, is_selected])
    np.fill_diagonal(mixing, 1)
    loadings = preconditioner.cell_loadings
    if cell_factor is not None:
        added_loadings = cell_factor.solve(factor.cell_coordinates - target.cell_coordinates @ mixing)
        loadings = loadings + added_loadings @ preconditioner.mixing
    return replace(preconditioner, mixing=mixing @ preconditioner.mixing, cell_loadings=loadings)


def _factorize_gram(gram: FeatureGram, cell_factor: CellFactor | None, min_pivots: FloatArray) -> DenseFactor | None:
    """Return the factor after the squares of `min_pivots` are added to the diagonal, or 1 for a column of zeros."""
    coordinates = np.zeros((0, len(gram.dense))) if cell_factor is None else cell_factor.project(gram.cross.T)
    shifts = np.square(min_pivots) + (min_pivots == 0)
    upper, status = lapack.dpotrf(gram.dense - coordinates.T @ coordinates + np.diag(shifts))
    return None if status else DenseFactor(cell_factor, coordinates, upper)
