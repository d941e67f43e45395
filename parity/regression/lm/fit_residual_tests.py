"""The part of a fit that tests the residuals."""

import numpy as np

from parity.regression.lm.fit_influence import FitInfluence
from parity.regression.lm.residual_tests import (
    ResidualTest,
    compute_breusch_godfrey,
    compute_breusch_pagan,
    compute_reset,
)


class FitResidualTests(FitInfluence):
    """The part of `Fit` that tests the residuals."""

    @np.errstate(all="ignore")
    def test_breusch_pagan(self) -> ResidualTest:
        """Test whether the variance depends on the regressors, as `lmtest::bptest` does.

        Returns
        -------
        ResidualTest
            Koenker's studentized statistic, with `rank - 1` degrees of freedom.

        Raises
        ------
        ParityError
            If the model has several responses, fewer than two coefficients, too few rows or a perfect fit.

        Warns
        -----
        ParityWarning
            If the model has weights, because lmtest's statistic then depends on their scale.

        Examples
        --------
        >>> import parity
        >>> result = parity.lm("dist ~ speed", parity.dataset("cars")).test_breusch_pagan()
        >>> round(result.statistic, 4), result.df, round(result.p_value, 5)
        (3.2149, 1, 0.07297)
        """
        return compute_breusch_pagan(self._require_one_response("test_breusch_pagan"))

    @np.errstate(all="ignore")
    def test_breusch_godfrey(self, order: int = 1) -> ResidualTest:
        """Test for serial correlation of the residuals in row order, as `lmtest::bgtest` does.

        Parameters
        ----------
        order : int
            The number of lags.

        Returns
        -------
        ResidualTest
            The Lagrange multiplier statistic, with `order` degrees of freedom.

        Raises
        ------
        ParityError
            If `order` is not a positive integer, or if the model has several responses, unequal weights, too few
            rows or a perfect fit.

        Examples
        --------
        >>> import parity
        >>> result = parity.lm("dist ~ speed", parity.dataset("cars")).test_breusch_godfrey()
        >>> round(result.statistic, 4), result.df, round(result.p_value, 4)
        (1.2908, 1, 0.2559)
        """
        return compute_breusch_godfrey(self._require_one_response("test_breusch_godfrey"), order)

    @np.errstate(all="ignore")
    def test_reset(self) -> ResidualTest:
        """Test the functional form with the squares and cubes of the fitted values, as `lmtest::resettest` does.

        Returns
        -------
        ResidualTest
            The F statistic, with `df` as (numerator, denominator). An aliased power is not counted.

        Raises
        ------
        ParityError
            If both powers are aliased, or if the model has several responses, unequal weights, too few rows or a
            perfect fit.

        Examples
        --------
        >>> import parity
        >>> result = parity.lm("dist ~ speed", parity.dataset("cars")).test_reset()
        >>> round(result.statistic, 4), result.df, round(result.p_value, 3)
        (1.5554, (2, 46), 0.222)
        """
        return compute_reset(self._require_one_response("test_reset"))
