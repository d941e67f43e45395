"""R's summary of a fit."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from parity.core.covariance import CovarianceLike
from parity.data.arrays import FloatArray
from parity.regression.inference.covariance import compute_wald_f, estimate_covariance
from parity.regression.inference.distributions import compute_f_p_value, compute_t_p_value
from parity.regression.lm.display import TextDisplay, format_call
from parity.regression.lm.state import LinearModelState, make_name_index
from parity.regression.printing import format_summary
from parity.regression.printing.coefficient_test import format_coefficient_test
from parity.regression.printing.layout import escape_unprintable

_COEFFICIENT_COLUMNS = ("estimate", "std_error", "t_value", "p_value")


class FStatistic(NamedTuple):
    """The overall F statistic, with its numerator and denominator degrees of freedom."""

    value: float
    numdf: int
    dendf: int

    @property
    def p_value(self) -> float:
        """The upper tail probability of `value`."""
        return float(compute_f_p_value(*self))


@dataclass(frozen=True, eq=False, repr=False)
class Summary(TextDisplay):
    """The result of `Fit.summary`. It prints as in R.

    Attributes
    ----------
    coefficients : DataFrame
        The columns estimate, std_error, t_value and p_value. As in R, aliased coefficients are omitted.
    sigma : float
        The residual standard error.
    r_squared, adj_r_squared : float
        R², and R² adjusted for the degrees of freedom. Without an intercept they are relative to zero, not the mean.
    f_statistic : FStatistic or None
        The test of all terms other than the intercept, or None if there are none. With `covariance`, it is a Wald test.
    df_residual : int
        The residual degrees of freedom.
    covariance_description : str or None
        The estimator, with its numbers of clusters or its lag, or None for the classical one.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
    >>> round(fit.summary().r_squared, 4)
    0.6511
    """

    coefficients: pd.DataFrame
    sigma: float
    r_squared: float
    adj_r_squared: float
    f_statistic: FStatistic | None
    df_residual: int
    _state: LinearModelState = field(repr=False)
    _response_index: int = 0
    covariance_description: str | None = None

    @property
    def aliased(self) -> pd.Series:
        """Whether each coefficient is aliased, by name."""
        return pd.Series(np.isnan(self._state.expand_to_all_columns(np.zeros(self._state.rank))), self._state.names)

    def __str__(self) -> str:
        f_p_value = self.f_statistic.p_value if self.f_statistic else math.nan
        if self.covariance_description is not None:
            return format_coefficient_test(self.coefficients, self.covariance_description, self.f_statistic, f_p_value)
        state = self._state
        residuals, is_weighted = state.compute_summary_residuals(self._response_index)
        return format_summary(
            format_call(state, self._response_index),
            residuals=residuals,
            weighted=is_weighted,
            coefficients=self.coefficients,
            aliased=self.aliased,
            sigma=self.sigma,
            df_residual=self.df_residual,
            r_squared=self.r_squared,
            adj_r_squared=self.adj_r_squared,
            f_statistic=self.f_statistic,
            f_p_value=f_p_value,
            dropped=state.dropped_count,
        )


class Summaries(TextDisplay, dict[str, Summary]):
    """The summaries of several responses, by name."""

    def __str__(self) -> str:
        return "\n".join(f"Response {escape_unprintable(str(name))} :\n{summary}\n" for name, summary in self.items())


def compute_summary(state: LinearModelState, response_index: int, std_errors: FloatArray | None = None) -> Summary:
    """Compute the summary of one response. `std_errors` replace the classical ones in the table of coefficients."""
    solution, df, sigma = state.solution, state.df_residual, state.sigmas[response_index]
    if std_errors is None:
        std_errors = sigma * state.solution.unscaled_std_errors
    coefficients = _tabulate_coefficients(state, response_index, std_errors)
    model_df = state.rank - (state.intercept_index is not None)
    if not model_df:
        return Summary(coefficients, float(sigma), 0.0, 0.0, None, df, state, response_index)
    explained_norm = _compute_explained_norm(state, solution.effects[:, response_index])
    residual_norm = solution.residual_norms[response_index]
    total_norm = np.float64(math.hypot(explained_norm, residual_norm))
    variance_ratio = (residual_norm / total_norm) ** 2 * (df + model_df) / (df or np.nan)
    statistic = FStatistic(float((explained_norm / sigma) ** 2 / model_df), model_df, df)
    # The smaller of the two ratios is the more accurate.
    r_squared = (
        float((explained_norm / total_norm) ** 2)
        if explained_norm < residual_norm
        else float(1 - (residual_norm / total_norm) ** 2)
    )
    return Summary(
        coefficients, float(sigma), r_squared, float(1 - variance_ratio), statistic, df, state, response_index
    )


def compute_robust_summary(state: LinearModelState, covariance: CovarianceLike) -> Summary:
    """Compute the summary of the only response, with the tests that `covariance` gives."""
    estimate = estimate_covariance(state, covariance)
    summary = compute_summary(state, 0, estimate.std_errors)
    statistic = summary.f_statistic
    if statistic is not None:
        scaled_effects = state.solution.effects[:, 0] / state.sigmas[0]
        constant = None if state.intercept_index is None else state.solution.upper @ _solve_for_constant_column(state)
        statistic = statistic._replace(value=compute_wald_f(estimate, constant, scaled_effects))
    return replace(summary, f_statistic=statistic, covariance_description=estimate.description)


def _tabulate_coefficients(state: LinearModelState, response_index: int, std_errors: FloatArray) -> pd.DataFrame:
    table = np.empty((len(_COEFFICIENT_COLUMNS), len(std_errors)))
    table[0] = state.solution.coef[:, response_index]
    table[1] = std_errors
    table[3] = compute_t_p_value(np.divide(table[0], std_errors, table[2]), state.df_residual)
    # This skips the constructor's type inference, which takes longer than the statistics.
    blocks = [(table, np.arange(len(table)))]
    columns = make_name_index(_COEFFICIENT_COLUMNS)
    coefficients: pd.DataFrame = create_dataframe_from_blocks(blocks, state.kept_names, columns)
    return coefficients


def _compute_explained_norm(state: LinearModelState, effects: FloatArray) -> np.float64:
    """Return the norm of the fitted values, about their mean if the model has an intercept."""
    if state.intercept_index == 0:
        effects = effects[1:]
    elif state.intercept_index is not None:
        constant_effects = state.solution.upper @ _solve_for_constant_column(state)
        effects = effects - constant_effects * (constant_effects @ effects / (constant_effects @ constant_effects))
    return np.float64(math.hypot(*effects.tolist()))


def _solve_for_constant_column(state: LinearModelState) -> FloatArray:
    """Return the coefficients that express the constant column, which may be aliased, in the kept columns."""
    if state.intercept_index in state.solution.kept:
        return np.asarray(state.solution.kept == state.intercept_index, float)
    matrix = state.positive_weight_matrix
    all_rows = slice(0, len(matrix))
    sqrt_weights = state.positive_weight_response.compute_sqrt_weights(all_rows)
    weights = np.ones(len(matrix)) if sqrt_weights is None else sqrt_weights**2
    sums = state.solution.centre_block(matrix.build_block(all_rows)) @ weights
    return np.asarray(state.solution.inverse @ (state.solution.inverse.T @ sums))
