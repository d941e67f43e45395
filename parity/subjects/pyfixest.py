"""pyfixest's feols, with the case's covariance estimator."""

import copy
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

lazy from formulaic.transforms import C
lazy from pyfixest import feols

from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.subjects.conversion import (
    collect_hypothesis_test,
    collect_predictions,
    collect_quantities,
    copy_for_subject,
    evaluate_option_column,
    list_library_options,
    require_options,
    resolve_covariance,
)
from parity.subjects.estimators import build_pyfixest_arguments
from parity.subjects.formula_translation import NAMESPACE, translate_names_to_r
from parity.subjects.pyfixest_state import read_feols_state


def run_formula(case: Case) -> QuantityValues:
    """Fit the case with `pyfixest.feols`."""
    require_options(case, list_library_options(case, "weights", "covariance", "hypothesis"))
    data, weights_column = copy_for_subject(case.data), case.weights and "parity_weights"
    if weights_column:
        data[weights_column] = evaluate_option_column(case, "weights")
    arguments = build_pyfixest_arguments(resolve_covariance(case), data)
    fit = feols(case.formula, weights=weights_column, context=NAMESPACE | {"factor": C}, **arguments)
    return extract_values(fit, case)


def extract_values(fit: Any, case: Case) -> QuantityValues:
    """Return the quantities of a fitted pyfixest model."""
    state = read_feols_state(fit)
    getters = {"coef": fit.coef, "std_error": fit.se, "t_value": fit.tstat, "p_value": fit.pvalue}
    getters |= {"residuals": fit.resid, "confint": fit.confint}
    getters["names"] = lambda: translate_names_to_r(fit.coef().index, case.data, state.context, case.formula)
    getters |= {"r_squared": lambda: state.r_squared, "adj_r_squared": lambda: state.adj_r_squared}
    values = collect_quantities(getters)
    if case.hypothesis is not None and isinstance(values["names"], tuple):
        values |= collect_hypothesis_test(case, values["names"], partial(_run_wald_test, fit))
    if (new := case.new) is None:
        return values
    return values | collect_predictions(lambda: fit.predict(copy_for_subject(new)))


def _run_wald_test(fit: Any, matrix: Any, rhs: Any) -> Sequence[Any]:
    # wald_test() stores its result in the fit, and warns that it uses chi-squared for most hypotheses.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        test = copy.copy(fit).wald_test(matrix, rhs)
    return test.stat, test.pvalue
