"""A fitted model: R's generic functions as methods, with pandas labels.

Degenerate fits give NaN and infinities, as in R, so the methods suppress numpy's floating-point warnings.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.core.covariance import CovarianceLike
from parity.errors import ParityError
from parity.regression.inference.covariance import compute_covariance, estimate_covariance
from parity.regression.inference.distributions import compute_t_quantile
from parity.regression.lm.display import format_call
from parity.regression.lm.fit_residual_tests import FitResidualTests
from parity.regression.lm.fit_selection import FitSelection
from parity.regression.lm.fit_tests import FitTests
from parity.regression.lm.prediction import (
    IntervalType,
    build_prediction_rows,
    compute_prediction_columns,
    parse_interval_type,
    resolve_prediction_weights,
)
from parity.regression.lm.state import make_name_index
from parity.regression.lm.summary import Summaries, Summary, compute_robust_summary, compute_summary
from parity.regression.printing import format_fit
lazy from parity.drawing.diagnostics import diagnostics


class Fit(FitTests, FitResidualTests, FitSelection):
    """The result of `lm` or `lm_fit`. It prints as in R.

    With several responses, a result that is otherwise a Series is a DataFrame with one column for each response.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
    >>> fit.formula, fit.nobs, fit.rank, fit.df_residual
    ('dist ~ speed', 50, 2, 48)
    """

    @np.errstate(all="ignore")
    def summary(self, covariance: CovarianceLike = None) -> Summary | Summaries:
        """Compute the coefficient table and the statistics of R's `summary`.

        With `covariance`, the table is that of `lmtest::coeftest`, and the F statistic that of `lmtest::waldtest`.

        Parameters
        ----------
        covariance : str, ClusterCovariance or NeweyWestCovariance, optional
            The estimator: "HC0" to "HC4", or a specification. The default is the classical one.

        Returns
        -------
        Summary or dict of Summary
            With several responses, a summary for each, by name.

        Raises
        ------
        ParityError
            If `covariance` is invalid, does not suit the rows, or is given for several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> round(fit.summary().sigma, 2)
        15.38
        """
        if covariance is not None:
            return compute_robust_summary(self.state, covariance)
        names = self.state.response.names
        summaries = [compute_summary(self.state, index) for index in range(len(names))]
        return summaries[0] if len(names) == 1 else Summaries(zip(names, summaries, strict=True))

    @np.errstate(all="ignore")
    def vcov(self, covariance: CovarianceLike = None) -> pd.DataFrame:
        """Compute the covariance matrix of the coefficients.

        Parameters
        ----------
        covariance : str, ClusterCovariance or NeweyWestCovariance, optional
            The estimator: "HC0" to "HC4", or a specification. The default is the classical one.

        Returns
        -------
        DataFrame
            NaN for an aliased coefficient. With several responses, the labels are "response:coefficient".

        Raises
        ------
        ParityError
            If `covariance` is invalid, does not suit the rows, or is given for several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> print(fit.vcov().loc["speed", "speed"].round(4))
        0.1727
        """
        state = self.state
        if covariance is not None:
            kept_columns = state.expand_to_all_columns(compute_covariance(state, covariance))
            return pd.DataFrame(state.expand_to_all_columns(kept_columns.T), state.names, state.names)
        root_correlation = state.expand_to_all_columns(state.root_correlation)
        std_errors = np.kron(state.sigmas, state.expand_to_all_columns(state.solution.unscaled_std_errors))
        response_correlation = state.solution.residual_cosines if len(state.sigmas) > 1 else 1
        correlation = np.kron(response_correlation, root_correlation @ root_correlation.T)
        matrix = correlation * std_errors[:, None] * std_errors  # scaled last, because the scale may overflow
        return pd.DataFrame(matrix, self._make_coef_labels(), self._make_coef_labels(), copy=False)

    @np.errstate(all="ignore")
    def confint(
        self, level: float = 0.95, parm: str | Iterable[str] | None = None, covariance: CovarianceLike = None
    ) -> pd.DataFrame:
        """Compute confidence intervals for the coefficients, as R's `confint` and `lmtest::coefci` do.

        Parameters
        ----------
        level : float
            The confidence level.
        parm : str or iterable of str, optional
            The names of the coefficients. The default is all of them.
        covariance : str, ClusterCovariance or NeweyWestCovariance, optional
            The estimator: "HC0" to "HC4", or a specification. The default is the classical one.

        Returns
        -------
        DataFrame
            The lower and upper limits, in columns named as in R, such as "2.5 %" and "97.5 %".

        Raises
        ------
        ParityError
            If `level` is not between 0 and 1, if `parm` has an unknown name, or if `covariance` is invalid, does not
            suit the rows, or is given for several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> fit.confint().loc["speed"].round(3).to_dict()
        {'2.5 %': 3.097, '97.5 %': 4.768}
        """
        state = self.state
        quantile = compute_t_quantile(level, state.df_residual)
        if covariance is None:
            half_width = np.outer(state.solution.unscaled_std_errors, state.sigmas) * quantile
        else:
            half_width = estimate_covariance(state, covariance).std_errors[:, None] * quantile
        limits = [state.expand_to_all_columns(state.solution.coef + sign * half_width).ravel("F") for sign in (-1, 1)]
        table = pd.DataFrame(np.transpose(limits), self._make_coef_labels(), _make_limit_labels(level), copy=False)
        return table if parm is None else _select_coefficients(table, parm)

    @np.errstate(all="ignore")
    def log_lik(self) -> float:
        """Compute the Gaussian log-likelihood, as R's `logLik` does.

        Returns
        -------
        float
            The maximized log-likelihood.

        Raises
        ------
        FormulaError
            If the model has several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> round(fit.log_lik(), 2)
        -206.58
        """
        state, n = self._require_one_response("log_lik"), self.nobs
        log_weight_sum = state.compute_log_weight_sum()
        log_residual_norm = np.log(state.solution.residual_norms[0])
        return float(log_weight_sum / 2 - n * (log_residual_norm + math.log(math.tau * math.e / n) / 2))

    def aic(self, k: float = 2) -> float:
        """Compute Akaike's information criterion. As in R, the variance counts as a parameter.

        Parameters
        ----------
        k : float
            The penalty for each parameter.

        Returns
        -------
        float
            `-2 * log_lik() + k * (rank + 1)`.

        Raises
        ------
        FormulaError
            If the model has several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> round(fit.aic(), 2)
        419.16
        """
        return -2 * self.log_lik() + k * (self.rank + 1)

    def bic(self) -> float:
        """Compute the Bayesian information criterion.

        Returns
        -------
        float
            `aic(k=log(nobs))`.

        Raises
        ------
        FormulaError
            If the model has several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> round(fit.bic(), 2)
        424.89
        """
        return self.aic(math.log(self.nobs))

    @np.errstate(all="ignore")
    def predict(
        self,
        new: Any = None,
        interval: str | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        weights: Any = None,
        offset: Any = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict the response. A row with a missing value gives NaN.

        Parameters
        ----------
        new : DataFrame or mapping, optional
            The rows to predict, or a matrix for a model from `lm_fit`. The default is the fitted rows.
        interval : {"confidence", "prediction"}, optional
            The interval to compute: for the mean, or for a new observation.
        level : float
            The confidence level of the interval.
        se_fit : bool
            Whether to include the standard error of the mean.
        weights : str, float or array_like, optional
            The weights for a prediction interval. The default is 1 for new rows, and otherwise the model's weights.
        offset : str or array_like, optional
            The offset of the new rows. It is required if the model's offset was an array.

        Returns
        -------
        Series or DataFrame
            With `interval` or `se_fit`, a DataFrame with the applicable columns of fit, lwr, upr and se_fit.

        Raises
        ------
        ParityError
            If `new` lacks a column, or has a column of another type or a new level; if an option is invalid; or
            if `interval` or `se_fit` is requested for several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> fit.predict({"speed": [21]}, interval="confidence").round(1).to_dict("records")
        [{'fit': 65.0, 'lwr': 58.6, 'upr': 71.4}]
        """
        state, interval_type = self.state, parse_interval_type(interval)
        is_point_prediction = interval_type is IntervalType.NONE and not se_fit
        if is_point_prediction and new is None:
            return self.fitted
        rows = build_prediction_rows(state, new, offset)
        if is_point_prediction:
            assert rows.labels is not None
            return self._label_responses(state.compute_predictions(rows.matrix, rows.offset), rows.labels)
        self._require_one_response("an interval or a standard error")
        row_weights = resolve_prediction_weights(state, new, weights, len(rows.matrix))
        columns = compute_prediction_columns(state, rows, interval_type, level, row_weights, se_fit=se_fit)
        values, labels = np.array(list(columns.values())), rows.labels
        if labels is None:
            values, labels = self._label_rows(values, rows.matrix)
        return pd.DataFrame(values.T, labels, make_name_index(tuple(columns)), copy=False)

    def plot(self, axes: Any = None) -> NDArray[Any]:
        """Draw R's four diagnostic plots. This requires matplotlib.

        Parameters
        ----------
        axes : sequence of matplotlib Axes, optional
            Four axes to draw on. The default is a new figure.

        Returns
        -------
        ndarray of Axes
            The four axes, as a flat array.

        Raises
        ------
        FormulaError
            If the model has several responses.
        """
        self._require_one_response("plot")
        return diagnostics(self, axes)

    def __str__(self) -> str:
        return format_fit(format_call(self.state), self.coef)

    def _make_coef_labels(self) -> pd.Index:
        state = self.state
        if state.response.width == 1:
            return state.names
        return pd.Index([f"{response}:{name}" for response in state.response.names for name in state.matrix.names])


def _select_coefficients(table: pd.DataFrame, parm: str | Iterable[str]) -> pd.DataFrame:
    names = list(parm) if isinstance(parm, Iterable) and not isinstance(parm, str) else [parm]
    for name in names:
        if not isinstance(name, str) or name not in table.index:
            raise ParityError(f"parm has {name!r}, which is not the name of a coefficient: see fit.coef.index")
    return table.loc[names]


def _make_limit_labels(level: float) -> pd.Index:
    """Format the two tail percentages as R does: to three significant digits, with equal numbers of decimals."""
    percentages = round(50 * (1 - level), 10), round(50 * (1 + level), 10)
    texts = [np.format_float_positional(percentage, 3, fractional=False, trim=".") for percentage in percentages]
    decimals = max(len(text.partition(".")[2]) for text in texts)
    return make_name_index(tuple(f"{percentage:.{decimals}f} %" for percentage in percentages))
