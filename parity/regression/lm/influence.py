"""Leverage and leave-one-out influence measures, for the rows of positive weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parity.data.arrays import FloatArray
from parity.regression.inference.scores import compute_leverage_tolerance
from parity.regression.lm.state import LinearModelState


@dataclass(frozen=True, eq=False)
class Influence:
    """The measures of one fit. They have one row for each response, and are NaN where the leverage is 1."""

    state: LinearModelState

    @cached_property
    def _sqrt_weights(self) -> FloatArray | float:
        weights = self.state.positive_weight_response.select_weights()
        return 1.0 if weights is None else np.sqrt(weights)

    @cached_property
    def leverage(self) -> FloatArray:
        """The diagonal of the hat matrix."""
        state = self.state
        leverage = state.basis.compute_unscaled_variances(state.positive_weight_matrix) * np.square(self._sqrt_weights)
        leverage[leverage > 1 - compute_leverage_tolerance(state.solution)] = 1
        return leverage

    @cached_property
    def _one_minus_leverage(self) -> FloatArray:
        return np.where(self.leverage < 1, 1 - self.leverage, np.nan)

    @cached_property
    def rstandard(self) -> FloatArray:
        """The internally studentized residuals."""
        state = self.state
        residuals = state.compute_residuals(state.positive_weight_matrix, state.positive_weight_response)
        std_errors = state.sigmas[:, None] * np.sqrt(self._one_minus_leverage)
        return np.asarray(residuals * self._sqrt_weights / std_errors)

    @cached_property
    def rstudent(self) -> FloatArray:
        """The externally studentized residuals."""
        df = self.state.df_residual
        leave_one_out_df = df - 1 if df > 1 else np.nan
        values = self.rstandard * np.sqrt(leave_one_out_df / (df - self.rstandard**2))
        return np.where(np.isinf(values), np.nan, values)

    def compute_cooks_distance(self) -> FloatArray:
        """Return Cook's distance of each row."""
        return self.rstandard**2 * self.leverage / (self._one_minus_leverage * self.state.rank)

    def compute_dffits(self) -> FloatArray:
        """Return the scaled change in each row's fitted value when that row is left out."""
        return self.rstudent * np.sqrt(self.leverage / self._one_minus_leverage)

    def compute_dfbetas(self, rows: slice | None = None) -> FloatArray:
        """Return the scaled changes in the first response's coefficients, with one row for each kept column.

        The result has a column for each of `rows`, or by default for each row of positive weight.
        """
        state = self.state
        matrix = state.positive_weight_matrix
        if rows is None:
            changes, rows = matrix.map_rows(self._compute_directions, state.rank), slice(None)
        else:
            changes = self._compute_directions(matrix.build_block(rows))
        sqrt_weights = np.broadcast_to(self._sqrt_weights, len(matrix))[rows]
        changes *= self.rstudent[0, rows] * sqrt_weights / np.sqrt(self._one_minus_leverage[rows])
        changes[:, self.leverage[rows] == 1] = 0 if state.df_residual > 1 else np.nan  # R's convention
        return changes

    def _compute_directions(self, block: FloatArray) -> FloatArray:
        return np.asarray(self.state.root_correlation @ self.state.solution.whiten_block(block))
