"""The influence measures of a fit, with pandas labels."""

from functools import cached_property, partial

import numpy as np
import pandas as pd

from parity.data.arrays import FloatArray
from parity.regression.lm.fit_attributes import FitAttributes, pad_rows
from parity.regression.lm.influence import Influence
from parity.regression.lm.row_frame import build_row_frame


class FitInfluence(FitAttributes):
    """The base class of `Fit` that provides R's influence measures. They omit rows of zero weight."""

    @np.errstate(all="ignore")
    def hatvalues(self) -> pd.Series:
        """Compute the leverages: the diagonal of the hat matrix.

        Returns
        -------
        Series
            One value for each row of positive weight.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> print(fit.hatvalues()[0].round(4))
        0.1149
        """
        values, labels = self._label_rows(self._influence.leverage[None], self.state.positive_weight_matrix, fill=0)
        return pd.Series(values[0], labels, copy=True)

    @np.errstate(all="ignore")
    def rstandard(self) -> pd.Series | pd.DataFrame:
        """Compute the residuals divided by their standard errors.

        Returns
        -------
        Series or DataFrame
            One value for each row of positive weight; NaN where the leverage is 1.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> print(fit.rstandard()[48].round(2))
        2.92
        """
        return self._label_measure(self._influence.rstandard.copy())

    @np.errstate(all="ignore")
    def rstudent(self) -> pd.Series | pd.DataFrame:
        """Compute the residuals divided by standard errors that are estimated without their own row.

        Returns
        -------
        Series or DataFrame
            One value for each row of positive weight; NaN where the leverage is 1.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> print(fit.rstudent()[48].round(2))
        3.18
        """
        return self._label_measure(self._influence.rstudent.copy())

    @np.errstate(all="ignore")
    def cooks_distance(self) -> pd.Series | pd.DataFrame:
        """Compute Cook's distance: the scaled change in all fitted values when a row is left out.

        Returns
        -------
        Series or DataFrame
            One value for each row of positive weight; NaN where the leverage is 1.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> print(fit.cooks_distance()[48].round(2))
        0.34
        """
        return self._label_measure(self._influence.compute_cooks_distance())

    @np.errstate(all="ignore")
    def dffits(self) -> pd.Series | pd.DataFrame:
        """Compute the change in a row's fitted value, in standard errors, when that row is left out.

        Returns
        -------
        Series or DataFrame
            One value for each row of positive weight; NaN where the leverage is 1.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> print(fit.dffits()[48].round(2))
        0.9
        """
        return self._label_measure(self._influence.compute_dffits())

    @np.errstate(all="ignore")
    def dfbetas(self) -> pd.DataFrame:
        """Compute the change in each coefficient, in standard errors, when a row is left out.

        Returns
        -------
        DataFrame
            One row for each row of positive weight, and one column for each coefficient that is not aliased.

        Raises
        ------
        FormulaError
            If the model has several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> fit.dfbetas().shape
        (50, 2)
        """
        state = self._require_one_response("dfbetas")
        values, labels = self._label_rows(self._influence.compute_dfbetas(), state.positive_weight_matrix, fill=0)
        return pd.DataFrame(values.T, labels, state.kept_names, copy=False)

    @np.errstate(all="ignore")
    def to_frame(self) -> pd.DataFrame:
        """Build a table of the model's variables with the fitted values, residuals and influence of each row.

        Returns
        -------
        DataFrame
            The rows of `fitted`. The variables are followed by the columns fitted, residuals, hatvalues, rstandard,
            rstudent, cooks_distance and dffits, which for several responses end in "." and the response's name.
            A variable that has one of these names gets the suffix ".1". A row of zero weight has a leverage of 0,
            and NaN for the other measures of influence.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> fit.to_frame().loc[48, ["speed", "fitted", "cooks_distance"]].round(2).to_dict()
        {'speed': 24.0, 'fitted': 76.8, 'cooks_distance': 0.34}
        """
        state, influence = self.state, self._influence
        output_rows = self._select_output_rows(state.matrix)
        if output_rows is None:
            output_rows = np.arange(state.frame.length)
        pad_fitted = partial(pad_rows, rows=state.matrix.rows, output_rows=output_rows)
        pad_influence = partial(pad_rows, rows=state.positive_weight_matrix.rows, output_rows=output_rows)
        results = {
            "fitted": pad_fitted(state.compute_predictions(state.matrix, state.response.select_offset())),
            "residuals": pad_fitted(state.compute_residuals(state.matrix, state.response)),
            "hatvalues": pad_influence(influence.leverage[None], fill=0),
            "rstandard": pad_influence(influence.rstandard),
            "rstudent": pad_influence(influence.rstudent),
            "cooks_distance": pad_influence(influence.compute_cooks_distance()),
            "dffits": pad_influence(influence.compute_dffits()),
        }
        columns: list[tuple[str, FloatArray]] = []
        for name, values in results.items():
            names = [name] if len(values) == 1 else [f"{name}.{response}" for response in state.response.names]
            columns += zip(names, values, strict=True)
        return build_row_frame(state, output_rows, columns)

    @cached_property
    def _influence(self) -> Influence:
        return Influence(self.state)

    def _label_measure(self, values: FloatArray) -> pd.Series | pd.DataFrame:
        return self._label_responses(*self._label_rows(values, self.state.positive_weight_matrix))
