"""The covariance matrix of a fit's coefficients, under any estimator."""

import os
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from parity.core.covariance import ClusterCovariance, Covariance, CovarianceLike, HCType, parse_covariance
from parity.data.arrays import FloatArray
from parity.data.blocks import choose_block_size, limit_blas_to_one_thread, make_row_slices
from parity.design.model_matrix import InterceptColumn
from parity.design.response import AugmentedMatrix
from parity.errors import FormulaError, ParityWarning
from parity.regression.inference.fitted_model import FittedModel
from parity.regression.inference.heteroskedastic import compute_hc_meat
from parity.regression.inference.newey_west import compute_newey_west_meat
from parity.regression.inference.scores import ScoreSource, UndefinedCovarianceError

_MIN_THREADED_BLAS_CELLS = 2_000
_ROUNDING_TOLERANCE = 2**-44  # relative to the largest entry of the meat
_MAX_WALD_CONDITION_NUMBER = 1e13
_LIBRARY_PREFIXES = (f"{Path(__file__).parents[2]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}")


@dataclass(frozen=True, eq=False)
class CovarianceEstimate:
    """The covariance of the coefficients of the kept columns.

    Attributes
    ----------
    meat : ndarray
        The covariance of `solution.effects`, divided by sigma². Unlike `matrix`, it is well conditioned when X is not.
    matrix : ndarray
        The covariance of the coefficients.
    std_errors : ndarray
        The square roots of the diagonal of `matrix`, which are finite even where that overflows.
    description : str
        The estimator, with the numbers of clusters or the lag.
    """

    meat: FloatArray
    matrix: FloatArray
    std_errors: FloatArray
    description: str


def compute_covariance(state: FittedModel, covariance: CovarianceLike) -> FloatArray:
    """Return the covariance matrix over the kept columns. See `estimate_covariance`."""
    return estimate_covariance(state, covariance).matrix


@np.errstate(all="ignore")
def estimate_covariance(state: FittedModel, covariance: CovarianceLike) -> CovarianceEstimate:
    """Estimate the covariance of a fit with one response. None selects the classical estimator.

    Where the estimator is undefined for the data, the values are NaN and a `ParityWarning` names the cause.

    Raises
    ------
    ParityError
        If `covariance` is invalid, its clusters or lag do not suit the rows, or there are several responses.
    """
    specification = parse_covariance(covariance)
    if len(state.sigmas) > 1:
        raise FormulaError("covariance= is not supported for several responses: fit them one at a time")
    # BLAS rounds differently by thread count, but limiting it takes longer than a tiny estimate.
    is_tiny = len(state.positive_weight_matrix) * state.rank < _MIN_THREADED_BLAS_CELLS
    with nullcontext() if is_tiny else limit_blas_to_one_thread():
        meat, description = (
            (np.eye(state.rank), "classical") if specification is None else _compute_meat(state, specification)
        )
        relative = state.root_correlation @ meat @ state.root_correlation.T
    relative = (relative + relative.T) / 2
    is_negative = relative.diagonal() < -_ROUNDING_TOLERANCE * np.abs(meat).max(initial=0)
    np.fill_diagonal(relative, np.where(is_negative, relative.diagonal(), np.maximum(relative.diagonal(), 0)))
    if is_negative.any():
        names = ", ".join(map(repr, state.names[state.solution.kept[is_negative]]))
        warn_of_undefined_result(
            f"the covariance ({description}) gives {names} a negative variance, so the standard error is NaN. "
            "Multi-way clustering can do so when a dimension has few clusters"
        )
    scales = state.sigmas[0] * state.solution.unscaled_std_errors  # applied last, because they may overflow
    return CovarianceEstimate(
        meat, relative * scales[:, None] * scales, np.sqrt(relative.diagonal()) * scales, description
    )


def compute_wald_f(estimate: CovarianceEstimate, constant: FloatArray | None, scaled_effects: FloatArray) -> float:
    """Return the Wald F for the hypothesis that the effects are zero, or a multiple of those of a `constant` column.

    `scaled_effects` is `solution.effects` divided by sigma. There is a warning unless the covariance of the
    restrictions is positive definite. The result is NaN if that covariance is singular, or if F would be negative.
    """
    if np.isnan(estimate.meat).any():  # the estimator has already warned
        return np.nan
    meat = estimate.meat
    if constant is not None:
        if constant[1:].any():
            rotation = np.linalg.qr(constant[:, None], mode="complete").Q
            meat, scaled_effects = rotation.T @ meat @ rotation, scaled_effects @ rotation
        meat, scaled_effects = meat[1:, 1:], scaled_effects[1:]
    with limit_blas_to_one_thread():
        variances = np.linalg.eigvalsh(meat)
    if abs(variances).min() * _MAX_WALD_CONDITION_NUMBER <= max(abs(variances).max(), 1):
        warn_of_undefined_result(
            f"the Wald F is undefined, and is reported as NaN: the covariance ({estimate.description}) of its "
            f"{len(variances)} restriction(s) is not positive definite, as with too few clusters or a leverage of 1"
        )
        return np.nan
    if variances[0] < 0:
        warn_of_undefined_result(
            f"the covariance ({estimate.description}) is not positive definite, so the Wald F does not follow an F "
            "distribution, and is NaN if it would be negative"
        )
    with limit_blas_to_one_thread():
        statistic = float(np.mean(scaled_effects * np.linalg.solve(meat, scaled_effects)))
    return statistic if statistic >= 0 else np.nan


def compute_max_rank(state: FittedModel, covariance: Covariance | None) -> int:
    """Return the largest rank that `covariance` can have for any response, which one-way clusters limit."""
    if not isinstance(covariance, ClusterCovariance) or len(covariance.groups) > 1:
        return state.rank
    cluster_count = state.resolve_clusters(covariance.groups).counts[0]
    has_zero_sum = covariance.hc_type in (HCType.HC0, HCType.HC1)  # unadjusted scores sum to zero
    return min(state.rank, cluster_count - has_zero_sum)


def warn_of_undefined_result(message: str) -> None:
    """Issue a `ParityWarning` that is attributed to the first caller outside parity."""
    warnings.warn(message, ParityWarning, skip_file_prefixes=_LIBRARY_PREFIXES)


def _compute_meat(state: FittedModel, covariance: Covariance) -> tuple[FloatArray, str]:
    """Return the meat, which is NaN if it is undefined, and the description of the estimator."""
    augmented = AugmentedMatrix(state.positive_weight_matrix, state.positive_weight_response)
    source = ScoreSource(state.basis, float(state.sigmas[0]), augmented.row_count)
    description = "Newey-West"
    if isinstance(covariance, HCType):
        description = str(covariance)
    elif isinstance(covariance, ClusterCovariance):
        clusters = state.resolve_clusters(covariance.groups)
        dimensions = [
            f"{group if isinstance(group, str) else 'an array'} ({cluster_count} clusters)"
            for group, cluster_count in zip(covariance.groups, clusters.counts, strict=True)
        ]
        description = f"{covariance.hc_type}, clustered by {' and '.join(dimensions)}"
    else:
        state.require_rows_in_memory("the Newey-West covariance")
    if not state.rank:
        return np.zeros((0, 0)), description
    try:
        if not state.df_residual:
            raise UndefinedCovarianceError("there are no residual degrees of freedom, so every leverage is 1")
        if isinstance(covariance, HCType):
            return compute_hc_meat(source, state.partitions, covariance), description
        if isinstance(covariance, ClusterCovariance):
            return clusters.compute_meat(source, HCType(covariance.hc_type)), description
        meat, lag = compute_newey_west_meat(source, augmented, covariance, _make_bandwidth_weights(state))
    except UndefinedCovarianceError as error:
        warn_of_undefined_result(f"the covariance ({description}) is undefined, and is reported as NaN: {error}")
        return np.full((state.rank, state.rank), np.nan), description
    description += f", lag {lag}{', prewhitened' if covariance.prewhite else ''}"
    return meat, description + (", adjusted" if covariance.adjust else "")


def _make_bandwidth_weights(state: FittedModel) -> FloatArray:
    """Weight every kept column by 1, except for an intercept that is not the only column."""
    matrix, is_ones = state.positive_weight_matrix, np.ones(state.rank, bool)
    if isinstance(matrix.terms[0], InterceptColumn):
        is_ones[1:] = False
    else:  # sandwich takes for the intercept a column of ones; if any column is aliased, it tests weight × value
        for rows in make_row_slices(len(matrix), choose_block_size(matrix.width)):
            block = matrix.build_block(rows)
            sqrt_weights = state.positive_weight_response.compute_sqrt_weights(rows)
            if sqrt_weights is not None and state.rank < matrix.width:
                block = block * sqrt_weights**2
            is_ones &= (np.abs(block - 1) <= 4 * np.finfo(float).eps).all(axis=1)[state.solution.kept]
            if not is_ones.any():
                break
    return np.ones(state.rank) if is_ones.all() else np.asarray(~is_ones, float)
