"""The part of a fit that refits the model with other terms."""

from typing import Self

import numpy as np

from parity.errors import ParityError
from parity.regression.lm.fit_influence import FitInfluence
from parity.regression.lm.refitting import refit_model
from parity.regression.lm.selection import Scope, select_model


class FitSelection(FitInfluence):
    """The part of `Fit` that refits the model with other terms."""

    def update_formula(self, formula: str) -> Self:
        """Refit with a changed formula, and the same data and options, as R's `update` does.

        The rows with a missing value are determined again, for the new variables.

        Parameters
        ----------
        formula : str
            A template in which a dot stands for the same side of the current formula. The left side may be omitted.

        Returns
        -------
        Fit
            The new model, whose formula is simplified to a sum of terms.

        Raises
        ------
        ParityError
            If the model comes from `lm_fit`, or if `lm` would refuse the new formula.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
        >>> fit.update_formula("log(.) ~ . + I(speed^2)").formula
        'log(dist) ~ speed + I(speed^2)'
        """
        self._require_formula("update_formula")
        with np.errstate(all="ignore"):
            return type(self)(refit_model(self.state, formula))

    def select_terms(self, scope: Scope = None, direction: str | None = None, k: float = 2) -> Self:
        """Add or remove one term at a time while that lowers the AIC, as R's `step(fit, trace = 0)` does.

        Parameters
        ----------
        scope : str or mapping, optional
            The largest model, or a mapping with the smallest as "lower" and the largest as "upper". Each is a
            template as for `update_formula`. The default is from no terms to those of this model.
        direction : {"both", "backward", "forward"}, optional
            The default is "backward" without a `scope`, and "both" with one.
        k : float
            The penalty for each coefficient: 2 gives the AIC, and `log(nobs)` the BIC.

        Returns
        -------
        Fit
            The selected model.

        Raises
        ------
        ParityError
            If the model is outside `scope`, fits perfectly, has several responses or comes from `lm_fit`, or if
            missing values make a step change the number of rows.

        Examples
        --------
        >>> import parity
        >>> fit = parity.lm("dist ~ 1", parity.dataset("cars"))
        >>> fit.select_terms("~ speed + log(speed)").formula
        'dist ~ speed'
        """
        self._require_formula("select_terms")
        with np.errstate(all="ignore"):
            return type(self)(select_model(self._require_one_response("select_terms"), scope, direction, k))

    def _require_formula(self, feature: str) -> None:
        if self.state.from_arrays:
            raise ParityError(f"{feature} needs a model with a formula: fit it with lm, not lm_fit")
