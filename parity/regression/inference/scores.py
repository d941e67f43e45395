"""The per-row scores and the bread of a least-squares fit, against which every covariance estimator is written.

A meat is in the basis in which XᵀWX is the identity, so an ill-conditioned design keeps its digits, and in units of
sigma, so squares do not overflow. A covariance matrix is `bread @ meat @ bread.T`, and the classical meat is the
identity. Sums are accumulated in the features of a `Basis`, which are sparse for a large factor, and whitened once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from parity.data.arrays import FloatArray, RowSelector
from parity.data.blocks import choose_block_size
from parity.design.response import AugmentedMatrix
from parity.regression.linalg.basis import Basis
from parity.regression.linalg.features import FeatureBlock
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.triangular import compute_column_norms


class UndefinedCovarianceError(ArithmeticError):
    """An estimator has no value for these rows. The message names the cause."""


@dataclass(frozen=True, eq=False)
class ScoreBlock:
    """Some rows of a fit. The score of a row is its features times its residual."""

    features: FeatureBlock  # of √W·X
    residuals: FloatArray  # √W·(y − Xβ) / sigma

    def convert_to_scores(self) -> FeatureBlock:
        """Overwrite `features` with the scores, and return it."""
        self.features.scale_rows(self.residuals)
        return self.features


@dataclass(frozen=True, eq=False)
class ScoreSource:
    """The scores of a fit with one response on `row_count` rows of positive weight. It holds none of those rows."""

    basis: Basis
    sigma: float
    row_count: int

    @property
    def rank(self) -> int:
        """The length of a whitened score."""
        return len(self.basis.solution.kept)

    @property
    def block_size(self) -> int:
        """The number of rows in a block. It is sized for the features and a copy."""
        return min(choose_block_size(2 * self.basis.block_width), self.row_count)

    @property
    def whitened_block_size(self) -> int:
        """The number of rows in a block that is whitened."""
        return min(choose_block_size(4 * self.rank), self.block_size)

    def iterate_blocks[Rows: RowSelector](
        self, augmented: AugmentedMatrix, blocks: Sequence[Rows]
    ) -> Iterator[tuple[Rows, ScoreBlock]]:
        """Yield each of `blocks`, of which the first is the longest, with its scores, which the next overwrites."""
        for rows, (features, (residuals,)) in zip(blocks, self.basis.iterate_features(augmented, blocks), strict=True):
            if (sqrt_weights := augmented.response.compute_sqrt_weights(rows)) is not None:
                features.scale_rows(sqrt_weights)
                residuals *= sqrt_weights
            yield rows, ScoreBlock(features, residuals / (self.sigma or 1.0))

    def whiten_gram(self, gram: FloatArray) -> FloatArray:
        """Transform a sum of products of features to a meat."""
        whitening = self.basis.whitening
        return gram if whitening is None else np.asarray(whitening.T @ gram @ whitening)


def compute_leverage_tolerance(solution: Solution) -> float:
    """Return the rounding error of a leverage of 1, which grows with the condition number."""
    condition_number = compute_column_norms(solution.upper) @ compute_column_norms(solution.inverse.T)
    return float(2**-52 * (10 + 2 * min(condition_number, 1e10)))
