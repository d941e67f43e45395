"""The attributes of a fit, and the labelling of its results."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from parity.data.arrays import FloatArray, IndexArray
from parity.design.model_frame import NaAction
from parity.design.model_matrix import ModelMatrix
from parity.errors import FormulaError
from parity.regression.lm.display import TextDisplay
from parity.regression.lm.state import LinearModelState


@dataclass(frozen=True, eq=False, repr=False)
class FitAttributes(TextDisplay):
    """The base class of `Fit` that provides the components of R's `lm` object."""

    state: LinearModelState

    @property
    def formula(self) -> str:
        """The formula as R prints it, with any `.` expanded."""
        return self.state.spec.formula_terms.text

    @property
    def response_name(self) -> str:
        """The name of the response. Several names are separated by commas."""
        return ", ".join(self.state.response.names)

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return self.state.rank

    @property
    def df_residual(self) -> int:
        """The residual degrees of freedom, `nobs - rank`."""
        return self.state.df_residual

    @property
    def nobs(self) -> int:
        """The number of fitted rows whose weight is not zero."""
        return len(self.state.positive_weight_matrix)

    @property
    def deviance(self) -> float | pd.Series:
        """The weighted residual sum of squares. Several responses give a Series by response."""
        with np.errstate(over="ignore"):
            return self._label_statistic(np.square(self.state.solution.residual_norms))

    @property
    def sigma(self) -> float | pd.Series:
        """The residual standard error, or NaN if `df_residual` is 0. Several responses give a Series by response."""
        return self._label_statistic(self.state.sigmas)

    @property
    def dropped(self) -> pd.Index:
        """The labels of the rows that were dropped for a missing value."""
        frame = self.state.frame
        return frame.get_row_labels(frame.subset_rows)[frame.dropped]

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The coefficients under R's names, with NaN for an aliased column."""
        state = self.state
        return self._label_responses(state.expand_to_all_columns(state.solution.coef).T, state.names)

    @property
    def fitted(self) -> pd.Series | pd.DataFrame:
        """The fitted values, including the offset, by row label."""
        state = self.state
        values = state.compute_predictions(state.matrix, state.response.select_offset())
        return self._label_responses(*self._label_rows(values, state.matrix))

    @property
    def residuals(self) -> pd.Series | pd.DataFrame:
        """The response minus the fitted values, unweighted, by row label."""
        state = self.state
        values = state.compute_residuals(state.matrix, state.response)
        return self._label_responses(*self._label_rows(values, state.matrix))

    @property
    def weights(self) -> pd.Series | None:
        """The weights by row label, or None for an unweighted fit."""
        weights = self.state.response.select_weights()
        if weights is None:
            return None
        values, labels = self._label_rows(weights[None], self.state.matrix)
        return pd.Series(values[0], labels, copy=True)

    def model_matrix(self) -> pd.DataFrame:
        """Build the whole model matrix.

        Returns
        -------
        DataFrame
            One row for each fitted row and one column for each coefficient, aliased ones included.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> fit.model_matrix().iloc[0].to_dict()
        {'(Intercept)': 1.0, 'speed': 4.0}
        """
        state, matrix = self.state, self.state.matrix
        columns = matrix.map_rows(lambda block: block, matrix.width)
        return pd.DataFrame(columns.T, state.frame.get_row_labels(matrix.rows), state.names, copy=False)

    def _require_one_response(self, feature: str) -> LinearModelState:
        if self.state.response.width > 1:
            raise FormulaError(f"{feature} is not supported for several responses: fit them one at a time")
        return self.state

    def _label_statistic(self, values: FloatArray) -> float | pd.Series:
        return float(values[0]) if len(values) == 1 else pd.Series(values, list(self.state.response.names), copy=True)

    def _label_responses(self, values: FloatArray, index: pd.Index) -> pd.Series | pd.DataFrame:
        if len(values) == 1:
            return pd.Series(values[0], index, copy=False)
        return pd.DataFrame(values.T, index, list(self.state.response.names), copy=False)

    def _label_rows(self, values: FloatArray, matrix: ModelMatrix, fill: float = np.nan) -> tuple[FloatArray, pd.Index]:
        """Return per-row `values` and their labels. Under na_action="exclude", insert `fill` for dropped rows."""
        rows = self._select_output_rows(matrix)
        return pad_rows(values, matrix.rows, rows, fill), self.state.frame.get_row_labels(rows).view()

    def _select_output_rows(self, matrix: ModelMatrix) -> IndexArray | None:
        """Return the rows of `matrix` (None for all), and under na_action="exclude" the dropped rows too."""
        frame = self.state.frame
        if self.state.options.na_action is not NaAction.EXCLUDE or not len(frame.dropped):
            return matrix.rows
        assert matrix.rows is not None
        return np.union1d(matrix.rows, frame.dropped_rows).astype(np.intp, copy=False)


def pad_rows(
    values: FloatArray, rows: IndexArray | None, output_rows: IndexArray | None, fill: float = np.nan
) -> FloatArray:
    """Expand `values` from `rows` to their sorted superset `output_rows`, inserting `fill`."""
    if rows is None or rows is output_rows:
        return values
    assert output_rows is not None
    padded = np.full((len(values), len(output_rows)), fill, float)
    padded[:, output_rows.searchsorted(rows)] = values
    return padded
