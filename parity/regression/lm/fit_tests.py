"""The methods of a fit that test its terms and coefficients."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from parity.core.covariance import CovarianceLike, parse_covariance
from parity.errors import ParityError
from parity.regression.lm.anova import (
    compare_nested_models,
    compute_nested_wald_tests,
    compute_sequential_anova,
    compute_single_term_deletions,
)
from parity.regression.lm.collinearity import compute_variance_inflation
from parity.regression.lm.display import AnovaTable
from parity.regression.lm.fit_influence import FitInfluence
from parity.regression.lm.hypothesis import HypothesisLike, HypothesisTest, compute_hypothesis_test
from parity.regression.lm.marginal_anova import compute_marginal_anova


class FitTests(FitInfluence):
    """The part of `Fit` that tests terms and coefficients."""

    @np.errstate(all="ignore")
    def anova(self, *others: FitTests, ss_type: int = 1, covariance: CovarianceLike = None) -> AnovaTable:
        """Compute an analysis of variance, or F tests between nested models.

        Parameters
        ----------
        *others : Fit
            Models to compare with this one, in order.
        ss_type : {1, 2, 3}
            Type 1 tests each term after those before it, as R's `anova` does. As in `car::Anova`, type 2 tests it
            after all terms that do not contain it, and type 3 after all others.
        covariance : str, ClusterCovariance or NeweyWestCovariance, optional
            The estimator for Wald F tests, with `ss_type` 2 or 3, or between models as in `lmtest::waldtest`.

        Returns
        -------
        AnovaTable
            A DataFrame with one row for each term and one for the residuals, or with one row for each model.

        Raises
        ------
        ParityError
            If a model has several responses, or the models differ in their rows, response or weights. Also if
            `covariance` is given for a sequential table, or a test of type 2 or 3 or a Wald test is undefined.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> print(fit.anova().loc["speed", "f_value"].round(2))
        89.57
        >>> print(fit.anova(ss_type=3).loc["(Intercept)", "f_value"].round(2))
        6.77
        """
        if not all(isinstance(other, FitTests) for other in others):
            raise ParityError("anova compares fits that parity.lm returned; ss_type and covariance are keywords")
        if isinstance(ss_type, bool) or not isinstance(ss_type, int | np.integer) or ss_type not in (1, 2, 3):
            raise ParityError(f"ss_type must be 1, 2 or 3, not {ss_type!r}")
        estimator = parse_covariance(covariance)
        states = [fit._require_one_response("anova") for fit in (self, *others)]
        if others:
            if ss_type != 1:
                raise ParityError("ss_type applies to the terms of one model, not to a comparison of models")
            return compare_nested_models(states) if estimator is None else compute_nested_wald_tests(states, estimator)
        if ss_type != 1:
            return compute_marginal_anova(self.state, int(ss_type), estimator)
        if estimator is not None:
            raise ParityError("a sequential table takes no covariance: pass ss_type=2 or ss_type=3, or a second model")
        return compute_sequential_anova(self.state)

    @np.errstate(all="ignore")
    def test_hypothesis(
        self,
        hypothesis: HypothesisLike,
        rhs: ArrayLike | None = None,
        *,
        covariance: CovarianceLike = None,
        singular_ok: bool = False,
    ) -> HypothesisTest:
        """Test linear restrictions on the coefficients jointly, as `car::linearHypothesis` does.

        Parameters
        ----------
        hypothesis : str, sequence of str, or array_like
            Equations in the names of the coefficients, such as "a = 2 * b". Or a matrix with one row for each
            restriction and one column for each coefficient, or one such row.
        rhs : array_like, optional
            The value of each row of the matrix under the hypothesis. The default is zero.
        covariance : str, ClusterCovariance or NeweyWestCovariance, optional
            The estimator of the covariance of the coefficients. The default is the classical one.
        singular_ok : bool
            Whether to accept a model with aliased coefficients. The hypothesis must still be estimable.

        Returns
        -------
        HypothesisTest
            The F test, with `statistic`, `df` and `p_value`.

        Raises
        ------
        FormulaError
            If an equation is not linear, or names an unknown coefficient, or the model has several responses.
        ParityError
            If the restrictions are dependent, cannot be estimated or have a singular covariance, if the fit is
            perfect, or if it has aliased coefficients and `singular_ok` is false.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> round(fit.test_hypothesis("speed = 3").statistic, 3)
        5.036
        """
        state = self._require_one_response("test_hypothesis")
        return compute_hypothesis_test(state, hypothesis, rhs, parse_covariance(covariance), singular_ok=singular_ok)

    @np.errstate(all="ignore")
    def compute_vif(self) -> pd.DataFrame:
        """Compute the generalised variance inflation factor of each term, as `car::vif` does.

        Returns
        -------
        DataFrame
            The columns `gvif` and `df`. For a term of one column, `gvif` is the ordinary variance inflation factor.

        Raises
        ------
        ParityError
            If the model has aliased coefficients, fewer than two terms, or several responses.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("mpg ~ wt + hp", parity.dataset("mtcars"))
        >>> fit.compute_vif()["gvif"].round(3).to_dict()
        {'wt': 1.767, 'hp': 1.767}
        """
        return compute_variance_inflation(self._require_one_response("compute_vif"))

    @np.errstate(all="ignore")
    def drop1(self) -> AnovaTable:
        """Test the removal of each term, as R's `drop1(fit, test = "F")` does.

        Returns
        -------
        AnovaTable
            A DataFrame with the row "<none>", and one row for each term that no higher-order term contains.

        Raises
        ------
        ParityError
            If the model has several responses, or comes from `lm_fit`.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> fit.drop1()["rss"].round().to_dict()
        {'<none>': 11354.0, 'speed': 32539.0}
        """
        return compute_single_term_deletions(self._require_one_response("drop1"))
