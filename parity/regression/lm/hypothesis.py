"""The F test of linear restrictions on the coefficients, as in `car::linearHypothesis`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from parity.core.covariance import Covariance
from parity.core.options import DEFAULT_TOL
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.formula.hypothesis import parse_hypothesis
from parity.regression.inference.distributions import compute_f_p_value
from parity.regression.inference.wald import compute_restriction_f, orthogonalise_restrictions
from parity.regression.lm.anova import make_anova_table
from parity.regression.lm.display import AnovaTable, TextDisplay, format_aliased_names, format_model
from parity.regression.lm.error_model import estimate_error_model
from parity.regression.lm.state import LinearModelState
from parity.regression.printing.hypotheses import format_hypothesis_heading
from parity.regression.printing.tables import NESTED_WALD_HEADERS

type HypothesisLike = str | Sequence[str] | ArrayLike


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest(TextDisplay):
    """The result of `Fit.test_hypothesis`. It prints as R's `car::linearHypothesis` does.

    Attributes
    ----------
    statistic : float
        The F statistic.
    df : tuple of int
        The number of restrictions, and the residual degrees of freedom.
    p_value : float
        The upper tail probability of `statistic`.
    table : DataFrame
        The comparison of the restricted model with the fitted one, with the columns of `Fit.anova` for nested models.

    Examples
    --------
    >>> import parity
    >>> parity.lm("dist ~ speed", parity.dataset("cars")).test_hypothesis("speed = 3").df
    (1, 48)
    """

    statistic: float
    df: tuple[int, int]
    p_value: float
    table: AnovaTable = field(kw_only=True)

    def __str__(self) -> str:
        return repr(self.table)


def compute_hypothesis_test(
    state: LinearModelState,
    hypothesis: HypothesisLike,
    rhs: ArrayLike | None,
    covariance: Covariance | None,
    *,
    singular_ok: bool,
) -> HypothesisTest:
    """Test `hypothesis`, with the arguments of `Fit.test_hypothesis`."""
    names, kept = list(state.matrix.names), state.solution.kept
    matrix, constants = _build_restrictions(hypothesis, rhs, names)
    if state.rank < len(names):
        _check_estimable(state, matrix)
        if not singular_ok:
            raise ParityError(
                f"the model has aliased coefficients ({format_aliased_names(state)}): remove them, or pass "
                "singular_ok=True, since this hypothesis can be estimated"
            )
    _check_independent(matrix[:, kept])
    error_model = estimate_error_model(state, covariance, "test_hypothesis")
    restrictions = orthogonalise_restrictions(state.solution, matrix[:, kept], constants)
    count, df_residual = len(matrix), state.df_residual
    statistic = compute_restriction_f(
        restrictions, count, error_model.sigma, error_model.relative_covariance, "the hypothesis"
    )
    p_value = float(compute_f_p_value(statistic, count, df_residual))

    is_classical = covariance is None
    rss = state.solution.residual_norms[0] ** 2
    sum_sq = restrictions.discrepancies @ restrictions.discrepancies if is_classical else np.nan
    table = make_anova_table(
        format_hypothesis_heading(matrix, constants, names, format_model(state), is_classical=is_classical),
        pd.RangeIndex(1, 3),
        None if is_classical else NESTED_WALD_HEADERS,
        res_df=np.array([df_residual + count, df_residual], float),
        rss=np.array([rss + sum_sq, rss]),
        df=np.array([np.nan, count]),
        sum_sq=np.array([np.nan, sum_sq]),
        f_value=np.array([np.nan, statistic]),
        p_value=np.array([np.nan, p_value]),
    )
    return HypothesisTest(statistic, (count, df_residual), p_value, table=table)


def _build_restrictions(
    hypothesis: HypothesisLike, rhs: ArrayLike | None, names: list[str]
) -> tuple[FloatArray, FloatArray]:
    """Return the matrix and the right-hand side of a hypothesis in either form."""
    try:
        items = np.asarray(hypothesis, object).ravel().tolist()
    except ValueError:
        raise ParityError("the hypothesis matrix must be a rectangular array of numbers") from None
    if not items or any(isinstance(item, str) for item in items):
        if rhs is not None:
            raise ParityError('rhs applies only to a matrix: write the constant in the text, as in "a = 1"')
        return parse_hypothesis(items, names)

    matrix = np.atleast_2d(_convert_to_finite_array(hypothesis, "the hypothesis matrix"))
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise ParityError(
            f"the hypothesis matrix needs one column for each of the {len(names)} coefficients, "
            f"but its shape is {matrix.shape}"
        )
    if isinstance(hypothesis, pd.Series | pd.DataFrame):
        labels = hypothesis.axes[-1].tolist()
        if labels != names and any(isinstance(label, str) for label in labels):
            raise ParityError(f"the hypothesis matrix is labelled {labels}, but the coefficients are {names}")
    if rhs is None:
        return matrix, np.zeros(len(matrix))
    constants = _convert_to_finite_array(rhs, "rhs").ravel()
    if len(constants) not in (1, len(matrix)):
        raise ParityError(f"rhs has {len(constants)} values, but the hypothesis matrix has {len(matrix)} row(s)")
    return matrix, np.broadcast_to(constants, len(matrix))


def _convert_to_finite_array(values: object, description: str) -> FloatArray:
    try:
        is_real = not np.iscomplexobj(np.asarray(values))
        array = np.asarray(values, float) if is_real else np.array(np.nan)
    except TypeError, ValueError, OverflowError:
        raise ParityError(f"{description} must be a rectangular array of numbers") from None
    if not np.isfinite(array).all():
        raise ParityError(f"{description} must hold only finite real numbers")
    return array


def _check_independent(matrix: FloatArray) -> None:
    if len(zero_rows := np.flatnonzero(~matrix.any(axis=1))):
        raise ParityError(f"restriction {zero_rows[0] + 1} has only zero multipliers, so there is nothing to test")
    # Equilibration makes the rank independent of the units of the coefficients and of the restrictions.
    scaled = matrix[:, matrix.any(axis=0)]
    scaled = scaled / np.abs(scaled).max(axis=0)
    rank = np.linalg.matrix_rank(scaled / np.abs(scaled).max(axis=1, keepdims=True))
    if rank < len(matrix):
        raise ParityError(
            f"the {len(matrix)} restrictions are linearly dependent (their rank is {rank}): "
            "remove those that repeat or contradict the others"
        )


def _check_estimable(state: LinearModelState, matrix: FloatArray) -> None:
    """Raise `ParityError` unless each row of `matrix` is a linear combination of the rows of X."""
    solution, design = state.solution, state.positive_weight_matrix
    aliased = np.delete(np.arange(design.width), solution.kept)
    aliased_effects = solution.aliased_effects
    assert aliased_effects is not None
    effect_multipliers = matrix[:, solution.kept] @ solution.root_covariance
    mismatches = np.abs(matrix[:, aliased] - effect_multipliers @ aliased_effects)
    magnitudes = np.outer(np.linalg.norm(effect_multipliers, axis=1), np.linalg.norm(aliased_effects, axis=0))
    # A multiplier that should be zero is computed as rounding error of `magnitudes`.
    tolerances = DEFAULT_TOL * np.abs(matrix[:, aliased]) + 1e-12 * magnitudes
    if len(failures := np.argwhere(mismatches > tolerances)):
        row_index, aliased_index = failures[0]
        raise ParityError(
            f"restriction {row_index + 1} cannot be estimated: its value depends on the aliased coefficient "
            f"{design.names[int(aliased[aliased_index])]!r}, which the data do not determine"
        )
