"""The Breusch-Pagan, Breusch-Godfrey and RESET tests.

Each is an auxiliary regression on the model's columns, in which aliased columns take no part. Rows of zero weight are
left out, and the offset is subtracted from the response.
"""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from parity.data.arrays import FloatArray
from parity.design.model_matrix import NumericColumns, make_column_slices, map_to_data_rows
from parity.errors import FormulaError, ParityError, ParityWarning
from parity.regression.inference.distributions import compute_chi_squared_p_value, compute_f_p_value
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.solver import solve_least_squares
from parity.regression.linalg.triangular import compute_column_norms
from parity.regression.lm.display import TextDisplay
from parity.regression.lm.state import LinearModelState
from parity.regression.printing.residual_tests import format_htest

_RELATIVE_ROUNDING_ERROR = 1e-15  # the threshold at which R's summary warns of a perfect fit
_RELATIVE_ZERO = 1e-12  # for values that have accumulated the rounding errors of a fit
_RESET_POWER_COUNT = 2


@dataclass(frozen=True, repr=False)
class ResidualTest(TextDisplay):
    """The result of a test of the residuals. It prints as R's `htest` does.

    Attributes
    ----------
    statistic : float
        The test statistic.
    df : int or tuple of int
        The degrees of freedom of the chi-squared distribution, or the numerator's and the denominator's of F.
    p_value : float
        The upper tail probability of `statistic`.
    method, statistic_name, data_name : str
        The title of the test, the label of `statistic`, and the model's formula.
    """

    statistic: float
    df: int | tuple[int, int]
    p_value: float
    method: str
    statistic_name: str
    data_name: str

    def __str__(self) -> str:
        parameters = {"df1": self.df[0], "df2": self.df[1]} if isinstance(self.df, tuple) else {"df": self.df}
        statistic = (self.statistic_name, self.statistic)
        return format_htest(self.method, self.data_name, statistic, parameters, self.p_value)


def compute_breusch_pagan(state: LinearModelState) -> ResidualTest:
    """Regress the centred squared residuals on the model's columns: Koenker's studentized test."""
    test_name = "the Breusch-Pagan test"
    if state.rank < 2:
        raise ParityError(
            f"{test_name} needs an intercept and a regressor, but the model has {state.rank} estimable coefficient(s)"
        )
    squares = _compute_scaled_residuals(state, test_name, min_df_residual=2) ** 2
    weights = state.positive_weight_response.select_weights()
    deviations = squares - np.mean(squares if weights is None else weights * squares)
    total_norm = compute_column_norms(deviations)
    if total_norm <= _RELATIVE_ZERO * compute_column_norms(squares):
        raise ParityError(f"{test_name} is undefined: all residuals have the same magnitude")
    if weights is not None and (weights != 1).any():
        warnings.warn(
            "with weights, the Breusch-Pagan statistic of lmtest::bptest, which this reproduces, changes with the "
            "scale of the weights, so its p-value is not reliable. To test the weighted residuals, multiply the "
            "response and every column by sqrt(weights), and fit without weights",
            ParityWarning,
            stacklevel=4,
        )
    explained_norm = compute_column_norms(_fit_auxiliary_model(state, [], deviations, is_weighted=True).effects[:, 0])
    statistic = len(squares) * float(explained_norm / total_norm) ** 2
    df = state.rank - 1
    p_value = float(compute_chi_squared_p_value(statistic, df))
    return ResidualTest(statistic, df, p_value, "studentized Breusch-Pagan test", "BP", _get_data_name(state))


def compute_breusch_godfrey(state: LinearModelState, order: int) -> ResidualTest:
    """Regress the residuals on the model's columns and on `order` lags, which are zero before the first row."""
    test_name = "the Breusch-Godfrey test"
    if isinstance(order, bool) or not isinstance(order, Integral) or order < 1:
        raise ParityError(f"order must be an integer of at least 1, not {order!r}")
    order = int(order)
    _require_constant_weights(state, test_name)
    residuals = _compute_scaled_residuals(state, f"{test_name} of order {order}", min_df_residual=order + 1)
    padded_residuals = np.concatenate([np.zeros(order), residuals])
    lags = [padded_residuals[order - lag : -lag] for lag in range(1, order + 1)]
    auxiliary_fit = _fit_auxiliary_model(state, lags, residuals)
    if len(auxiliary_fit.kept) < state.rank + order:
        raise ParityError(f"{test_name} of order {order} is undefined: a lag of the residuals is aliased")
    statistic = (
        len(residuals) * float(compute_column_norms(auxiliary_fit.effects[:, 0]) / compute_column_norms(residuals)) ** 2
    )
    p_value = float(compute_chi_squared_p_value(statistic, order))
    method = f"Breusch-Godfrey test for serial correlation of order up to {order}"
    return ResidualTest(statistic, order, p_value, method, "LM test", _get_data_name(state))


def compute_reset(state: LinearModelState) -> ResidualTest:
    """Test the addition of the squares and the cubes of the fitted values: Ramsey's RESET."""
    test_name = "the RESET test"
    _require_constant_weights(state, test_name)
    residuals = _compute_scaled_residuals(state, test_name, min_df_residual=_RESET_POWER_COUNT + 1)
    auxiliary_fit = _fit_auxiliary_model(state, _compute_fitted_powers(state), residuals)
    added_effects = auxiliary_fit.effects[state.rank :, 0]
    if not len(added_effects):
        raise ParityError(
            f"{test_name} is undefined: the powers of the fitted values are aliased with the model's columns, "
            "as they are when the model fits a separate mean to each group"
        )
    df = len(added_effects), state.df_residual - len(added_effects)
    statistic = float((compute_column_norms(added_effects) / auxiliary_fit.residual_norms[0]) ** 2) * df[1] / df[0]
    p_value = float(compute_f_p_value(statistic, *df))
    return ResidualTest(statistic, df, p_value, "RESET test", "RESET", _get_data_name(state))


def _compute_fitted_powers(state: LinearModelState) -> list[FloatArray]:
    """Return two well-conditioned columns that, with the model's, span the squares and cubes of the fitted values."""
    matrix, effects = state.positive_weight_matrix, state.solution.effects[:, 0].copy()
    if matrix.has_leading_ones:
        effects[0] = 0  # subtracts the mean without cancellation
    effects_norm = compute_column_norms(effects)
    fitted = state.basis.compute_predictions(matrix, state.solution.inverse @ (effects / effects_norm)[:, None])[0]
    centred = fitted - fitted.mean()
    is_zero = effects_norm <= _RELATIVE_ROUNDING_ERROR * state.solution.residual_norms[0]
    if is_zero or compute_column_norms(centred) <= _RELATIVE_ROUNDING_ERROR * compute_column_norms(fitted):
        raise ParityError("the RESET test is undefined: the fitted values are constant")
    centred /= np.abs(centred).max()
    # The fitted values f are in the model's span, so f·c and f·c² can replace f² and f³ for any c = a·f + b.
    multiplier = centred if _spans_constant(state) else fitted / np.abs(fitted).max()
    return [multiplier * centred, multiplier * centred**2]


def _spans_constant(state: LinearModelState) -> bool:
    """Return whether a combination of the model's columns is constant, as with `y ~ 0 + group + x`."""
    if state.intercept_index is not None:
        return True
    ones = np.ones(len(state.positive_weight_matrix))
    return bool(_fit_auxiliary_model(state, [], ones).residual_norms[0] <= _RELATIVE_ZERO * compute_column_norms(ones))


def _fit_auxiliary_model(
    state: LinearModelState, added_columns: list[FloatArray], target: FloatArray, *, is_weighted: bool = False
) -> Solution:
    """Regress `target` on the model's columns, followed by `added_columns`. Both cover the rows of positive weight."""
    matrix = state.positive_weight_matrix
    values = np.zeros((len(added_columns) + 1, matrix.data_length))
    values[:, map_to_data_rows(matrix.rows, slice(None))] = [*added_columns, target]
    # No variable of the formula has a negative index.
    terms = [*matrix.terms, *(NumericColumns(column, 1, variable_index=-1) for column in values[:-1])]
    names = [*matrix.names, *["an auxiliary column"] * len(added_columns)]
    extended = replace(matrix, terms=terms, names=names, term_slices=make_column_slices(term.width for term in terms))
    response = replace(state.positive_weight_response, y=values[-1], offset=None)
    return solve_least_squares(
        extended, response if is_weighted else replace(response, weights=None), state.options.tol
    )


def _compute_scaled_residuals(state: LinearModelState, test_name: str, min_df_residual: int) -> FloatArray:
    """Return the unweighted residuals divided by their largest magnitude, or raise if they cannot be tested."""
    if state.df_residual < min_df_residual:
        raise ParityError(
            f"too few rows: {test_name} needs at least {min_df_residual} residual degrees of freedom, "
            f"but the model has {state.df_residual}"
        )
    response = state.positive_weight_response
    y, weights = response.select_y().ravel(), response.select_weights()
    response_norm = compute_column_norms(y if weights is None else y * np.sqrt(weights))
    fitted_norm = compute_column_norms(state.solution.effects[:, 0])  # the larger of the two if an offset dominates
    if state.solution.residual_norms[0] <= _RELATIVE_ROUNDING_ERROR * max(float(response_norm), float(fitted_norm)):
        raise ParityError(f"{test_name} is undefined for a perfect fit: the residuals are zero or rounding error")
    residuals = state.compute_residuals(state.positive_weight_matrix, response)[0]
    return np.asarray(residuals / np.abs(residuals).max())


def _require_constant_weights(state: LinearModelState, test_name: str) -> None:
    weights = state.positive_weight_response.select_weights()
    if weights is not None and weights.min() != weights.max():
        raise FormulaError(
            f"{test_name} is not supported with unequal weights, which lmtest ignores: fit the model without weights"
        )


def _get_data_name(state: LinearModelState) -> str:
    return "lm_fit(X, y)" if state.from_arrays else state.spec.formula_terms.text
