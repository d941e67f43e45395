"""statsmodels' hypothesis tests and diagnostics."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from statsmodels.stats import diagnostic
lazy from statsmodels.stats.outliers_influence import variance_inflation_factor

from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.design.model_arrays import build_model_arrays
from parity.subjects.conversion import collect_hypothesis_test, collect_quantities, collect_test


def compute_hypothesis_test(results: Any, case: Case, names: Sequence[str]) -> QuantityValues:
    """Return the result of `f_test` for the case's hypothesis. `names` are R's labels of the fit's columns."""

    def run_test(matrix: Any, rhs: Any) -> Sequence[Any]:
        test = results.f_test((matrix, rhs))
        return test.fvalue, test.pvalue, test.df_num

    return collect_hypothesis_test(case, names, run_test)


def compute_residual_tests(results: Any, case: Case, *, has_r_settings: bool) -> QuantityValues:
    """Return the residual tests among the case's diagnostics.

    If `has_r_settings` is false, statsmodels' defaults apply: up to 10 lags for Breusch-Godfrey, where R has 1, and
    a chi-squared RESET, where R has an F test.
    """

    def run_reset() -> Sequence[Any]:
        test = diagnostic.linear_reset(results, use_f=has_r_settings)
        return np.squeeze(test.statistic), test.pvalue

    tests = {
        "breusch_pagan": lambda: diagnostic.het_breuschpagan(results.resid, results.model.exog)[:2],
        "breusch_godfrey": lambda: diagnostic.acorr_breusch_godfrey(results, 1 if has_r_settings else None)[:2],
        "reset": run_reset,
    }
    values: QuantityValues = {}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about a change of the result type
        for name in case.diagnostics:
            if name in tests:
                values |= collect_test(name, tests[name])
    return values


def compute_vif(results: Any, case: Case, names: Sequence[str]) -> QuantityValues:
    """Return `variance_inflation_factor` in the order of R's terms, if each term is one of the columns `names`."""
    arrays = build_model_arrays(case)
    r_names = arrays.matrix.names[arrays.intercept :]
    if len(r_names) != len(arrays.term_columns) or not set(r_names) <= set(names):
        return {}  # statsmodels has no generalized VIF
    indices = [names.index(name) for name in r_names]
    return collect_quantities(
        {"vif_gvif": lambda: [variance_inflation_factor(results.model.exog, index) for index in indices]}
    )
