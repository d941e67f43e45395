"""The meat of the Newey-West estimator (Newey and West, 1987 and 1994; Andrews and Monahan, 1992)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from parity.core.covariance import NeweyWestCovariance
from parity.data.arrays import FloatArray
from parity.data.blocks import choose_block_size, map_blocks_parallel
from parity.design.response import AugmentedMatrix
from parity.regression.inference.scores import ScoreSource, UndefinedCovarianceError, compute_leverage_tolerance

_BARTLETT_BANDWIDTH_CONSTANT = 1.1447
_MAX_CONDITION_NUMBER = 1e13
_MAX_STORED_SCORES = 2**25
_SINGULAR_AUTOREGRESSION_MESSAGE = (
    "the autoregression for prewhitening is singular, because there are too few rows or the scores are collinear, as "
    "when a row has a leverage of 1. Pass prewhite=False"
)


@dataclass(frozen=True)
class _Series:
    """A series of `length` vectors of size `rank`. `read_rows` returns some of them, as columns."""

    read_rows: Callable[[slice], FloatArray]
    length: int
    rank: int

    def sum_blocks(self, compute_term: Callable[[slice], FloatArray], lag: int = 0) -> FloatArray:
        """Return the sum of `compute_term` over consecutive blocks that cover `length` + `lag` rows."""

        def sum_partition(blocks: list[slice]) -> FloatArray:
            return reduce(np.add, map(compute_term, blocks))

        block_size = max(choose_block_size(4 * self.rank), lag)
        return reduce(np.add, map_blocks_parallel(sum_partition, self.length + lag, self.rank, block_size))

    def collect_rows(self, weights: FloatArray | None = None) -> FloatArray:
        """Return the whole series, or the combination of its elements that `weights` gives."""
        values = np.empty((self.rank, self.length) if weights is None else self.length)

        def fill_partition(blocks: list[slice]) -> None:
            for rows in blocks:
                values[..., rows] = self.read_rows(rows) if weights is None else weights @ self.read_rows(rows)

        map_blocks_parallel(fill_partition, self.length, self.rank, choose_block_size(4 * self.rank))
        return values


def compute_newey_west_meat(
    source: ScoreSource, augmented: AugmentedMatrix, covariance: NeweyWestCovariance, bandwidth_weights: FloatArray
) -> tuple[FloatArray, int]:
    """Return the meat of `sandwich::NeweyWest`, and the lag that it uses.

    `bandwidth_weights` combines the scores of the kept columns of X into the series that selects the lag.
    """
    row_count, rank = source.row_count, source.rank
    max_leverage = 1 - compute_leverage_tolerance(source.basis.solution)
    source.basis.prepare_for_partitions()

    def compute_scores(rows: slice) -> FloatArray:
        [(_, block)] = source.iterate_blocks(augmented, [rows])
        whitened = source.basis.whiten_features(block.features)
        # In a nearly perfect fit, the rounding error of such a row's residual would hide the loss of rank.
        if covariance.prewhite and np.einsum("ij,ij->j", whitened, whitened).max() > max_leverage:
            raise UndefinedCovarianceError(_SINGULAR_AUTOREGRESSION_MESSAGE)
        return np.multiply(whitened, block.residuals, out=whitened)

    scores, recolouring = _Series(compute_scores, row_count, rank), np.eye(rank)
    if row_count * rank <= _MAX_STORED_SCORES:  # a longer series is computed again for each pass
        stored_scores = scores.collect_rows()
        scores = replace(scores, read_rows=lambda rows: stored_scores[:, rows])
    if covariance.prewhite:
        scores, recolouring = _prewhiten(scores)
    lag = covariance.lag
    if lag is None:
        series = scores.collect_rows(_whiten_weights(source, bandwidth_weights))
        lag = _select_lag(series, row_count, is_prewhitened=covariance.prewhite)
    meat = recolouring @ _sum_bartlett_products(scores, int(lag)) @ recolouring.T
    return meat * (row_count / (row_count - rank)) if covariance.adjust else meat, int(lag)


def _prewhiten(scores: _Series) -> tuple[_Series, FloatArray]:
    """Return the residuals of the first-order autoregression A of `scores`, and (I − A)⁻¹."""
    pairs = _Series(lambda rows: scores.read_rows(slice(rows.start, rows.stop + 1)), scores.length - 1, scores.rank)

    def compute_products(rows: slice) -> FloatArray:
        values = pairs.read_rows(rows)
        previous, current = values[:, :-1], values[:, 1:]
        return np.array([previous @ previous.T, previous @ current.T])

    gram, cross_products = pairs.sum_blocks(compute_products)
    if pairs.length <= scores.rank or _is_singular(gram):
        raise UndefinedCovarianceError(_SINGULAR_AUTOREGRESSION_MESSAGE)
    transition = np.linalg.solve(gram, cross_products).T
    if _is_singular(np.eye(scores.rank) - transition):
        raise UndefinedCovarianceError("the autoregression for prewhitening has a unit root. Pass prewhite=False")

    def compute_innovations(rows: slice) -> FloatArray:
        values = pairs.read_rows(rows)
        return np.asarray(values[:, 1:] - transition @ values[:, :-1])

    return replace(pairs, read_rows=compute_innovations), np.linalg.inv(np.eye(scores.rank) - transition)


def _is_singular(matrix: FloatArray) -> bool:
    singular_values = np.linalg.svd(matrix, compute_uv=False)
    return not singular_values[-1] * _MAX_CONDITION_NUMBER > max(singular_values[0], 1)


def _whiten_weights(source: ScoreSource, weights: FloatArray) -> FloatArray:
    """Return a multiple of the vector v for which Q·v = √W·X·weights."""
    solution = source.basis.solution
    centred_weights = weights.copy()
    centred_weights[0] += solution.centre @ weights
    if solution.scales is not None:
        centred_weights /= solution.scales
    whitened_weights = solution.upper @ centred_weights
    return np.asarray(whitened_weights / np.abs(whitened_weights).max())


def _select_lag(series: FloatArray, row_count: int, *, is_prewhitened: bool) -> int:
    """Return the integer part of the bandwidth of Newey and West (1994) for the Bartlett kernel."""
    pilot_lag = min(math.floor((3 if is_prewhitened else 4) * (row_count / 100) ** (2 / 9)), len(series) - 1)
    lags = np.arange(pilot_lag + 1)
    autocovariances = np.array([series[lag:] @ series[: len(series) - lag] for lag in lags])
    ratio = 2 * (lags @ autocovariances) / (2 * autocovariances.sum() - autocovariances[0])
    bandwidth = _BARTLETT_BANDWIDTH_CONSTANT * (ratio**2 * row_count) ** (1 / 3)
    if not math.isfinite(bandwidth):
        raise UndefinedCovarianceError("the scores have a long-run variance of zero, so no lag is selected. Pass lag=")
    return math.floor(float(bandwidth))


def _sum_bartlett_products(scores: _Series, lag: int) -> FloatArray:
    """Return the sum of (1 − |s − t| / (lag + 1))·uₛ·uₜᵀ over the pairs of scores that are at most `lag` apart.

    Such a pair shares lag + 1 − |s − t| windows of lag + 1 rows. The result is therefore the Gram matrix of the moving
    sums, whose cost does not depend on `lag`.
    """
    rank, length = scores.rank, scores.length
    if lag >= length:  # Every pair is within the lag, and its weight is linear in the one for the longest lag.
        share, total = length / (lag + 1), scores.sum_blocks(lambda rows: scores.read_rows(rows).sum(axis=1))
        return np.asarray(share * _sum_bartlett_products(scores, length - 1) + (1 - share) * np.outer(total, total))

    def compute_window_gram(window_ends: slice) -> FloatArray:
        origin = window_ends.start - lag - 1
        first, stop = max(origin + 1, 0), min(window_ends.stop, length)
        totals = np.zeros((rank, window_ends.stop - origin))
        np.cumsum(scores.read_rows(slice(first, stop)), axis=1, out=totals[:, first - origin : stop - origin])
        totals[:, stop - origin :] = totals[:, stop - origin - 1, None]
        window_sums = totals[:, lag + 1 :] - totals[:, : -lag - 1]
        return np.asarray(window_sums @ window_sums.T)

    return scores.sum_blocks(compute_window_gram, lag) / (lag + 1)
