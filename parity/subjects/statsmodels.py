"""statsmodels, by its formula interface and by its array interface.

A user's fit is compared only on the attributes of its results object. The built-in subjects also call `get_influence`
and `anova_lm`, which a user's own code may never use. Tests, tables and diagnostics are computed if the case has them.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
lazy import statsmodels.formula.api as smf
lazy from patsy import EvalEnvironment
lazy from patsy.builtins import C
lazy from statsmodels.regression.linear_model import OLS, WLS
lazy from statsmodels.stats.anova import anova_lm

from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.design.model_arrays import build_model_arrays
from parity.errors import ParityError
from parity.subjects.conversion import (
    INFERENCE_OPTIONS,
    collect_predictions,
    collect_quantities,
    convert_to_frame,
    copy_for_subject,
    evaluate_option_column,
    fit_each_response,
    get_subject_arrays,
    list_library_options,
    require_options,
    resolve_covariance,
)
from parity.subjects.estimators import build_statsmodels_arguments
from parity.subjects.formula_translation import (
    NAMESPACE,
    FormulaContext,
    read_formula_context,
    translate_formula_arguments,
    translate_names_to_r,
    translate_to_python,
)
from parity.subjects.statsmodels_inference import compute_hypothesis_test, compute_residual_tests, compute_vif

_MAX_REFIT_ROWS = 1_000  # statsmodels refits once for each row to compute the leave-one-out measures
_ATTRIBUTES = {
    "coef": "params",
    "fitted": "fittedvalues",
    "residuals": "resid",
    "df_residual": "df_resid",
    "std_error": "bse",
    "t_value": "tvalues",
    "p_value": "pvalues",
    "r_squared": "rsquared",
    "adj_r_squared": "rsquared_adj",
    "f_statistic": "fvalue",
    "log_lik": "llf",
    "aic": "aic",
    "bic": "bic",
}


def run_formula(case: Case) -> QuantityValues:
    """Fit the case with `statsmodels.formula.api.ols` or `wls`."""
    require_options(case, list_library_options(case, "weights", *INFERENCE_OPTIONS))
    data, namespace = copy_for_subject(case.data), EvalEnvironment([NAMESPACE | {"factor": C}])
    arguments = {"formula": translate_to_python(case.formula, data), "data": data, "eval_env": namespace}
    model = (
        smf.wls(weights=evaluate_option_column(case, "weights"), **arguments) if case.weights else smf.ols(**arguments)
    )
    results = model.fit(**build_statsmodels_arguments(resolve_covariance(case, find_fitted_rows(model))))
    values = extract_values(results, case, has_r_settings=False) | _compute_influence(results)
    return values if case.ss_type else values | _compute_anova(results, case)


def run_arrays(case: Case) -> QuantityValues:
    """Fit the case with `statsmodels.api.OLS` or `WLS`."""
    arrays = get_subject_arrays(case, list_library_options(case, "weights", "covariance", "hypothesis"))
    fit_arguments = build_statsmodels_arguments(resolve_covariance(case, arrays.row_indices))

    def fit_response(y: Any) -> QuantityValues:
        model = OLS(y, arrays.X) if arrays.weights is None else WLS(y, arrays.X, arrays.weights)
        results = model.fit(**fit_arguments)
        return (
            extract_stored_values(results)
            | _compute_tests(results, case, has_r_settings=False)
            | _compute_influence(results)
            | (_compute_predictions(results, arrays.new.X) if arrays.new else {})
        )

    return fit_each_response(arrays, fit_response)


def extract_values(results: Any, case: Case, *, has_r_settings: bool = True) -> QuantityValues:
    """Return the quantities of a statsmodels results object. See `compute_residual_tests` for `has_r_settings`."""
    model = get_linear_model(results)
    values = extract_stored_values(results) | _compute_tests(results, case, has_r_settings=has_r_settings)
    if not getattr(model, "formula", None):
        new = None if case.new is None else get_subject_arrays(case, (*case.options, *INFERENCE_OPTIONS)).new
        return values | (_compute_predictions(results, new.X) if new else {})
    getters: dict[str, Callable[[], Any]] = {"design": lambda: model.exog, "response": lambda: model.endog}
    getters["names"] = lambda: _translate_labels(model.exog_names, model, case)
    if len(model.data.frame) == len(case.data):  # otherwise its row indices refer to another frame
        getters["rows"] = lambda: find_fitted_rows(model)
    return (
        values
        | collect_quantities(getters)
        | (_compute_anova(results, case) if case.ss_type else {})
        | ({} if case.new is None else _compute_predictions(results, copy_for_subject(case.new)))
    )


def get_linear_model(results: Any) -> Any:
    """Return the OLS or WLS model of `results`, or raise `ParityError` if it has another kind."""
    model = getattr(results, "model", None)
    if model is None:
        raise ParityError("this statsmodels model is not fitted: pass what its fit() returns")
    if not any(base.__name__ == "WLS" for base in type(model).__mro__):  # OLS derives from WLS
        raise ParityError(f"R's lm corresponds to statsmodels' OLS and WLS, not to {type(model).__name__}")
    if model.exog is None:
        raise ParityError(
            "this fit has no rows or residuals, as after remove_data() or save(remove_data=True): "
            "check it before removing its data"
        )
    return model


def get_formula_arguments(model: Any, formula: str | None = None) -> dict[str, Any]:
    """Return the `formula` in R's syntax and the `data` of a model that was built from a formula.

    Parameters
    ----------
    model : statsmodels.regression.linear_model.WLS
    formula : str, optional
        The user's R formula. If it is given, the model's own formula is not translated.

    Raises
    ------
    FormulaError
        If the model's formula has no translation.
    """
    data = convert_to_frame(model.data.frame)
    if formula is not None:
        return {"formula": formula, "data": data}
    if not isinstance(model.formula, str):
        raise ParityError(f"this fit's formula is a {type(model.formula).__name__}, not text: pass formula=")
    return translate_formula_arguments(model.formula, data, read_context(model))


def find_fitted_rows(model: Any) -> Any:
    """Return the indices of the fitted rows in the model's input frame, whose labels may repeat."""
    return np.setdiff1d(np.arange(len(model.data.frame)), getattr(model.data, "missing_row_idx", []))


def read_context(model: Any, variables: Mapping[str, Any] | None = None) -> FormulaContext:
    """Return the context of the model's formula. `variables` defaults to those of parity's caller."""
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)  # renamed in 0.15
    return read_formula_context(spec, variables)


def _translate_labels(labels: Iterable[str], model: Any, case: Case) -> list[str]:
    return translate_names_to_r(labels, case.data, read_context(model), case.formula)


def extract_stored_values(results: Any) -> QuantityValues:
    """Return the quantities that are attributes of `results`."""
    getters: dict[str, Callable[[], Any]] = {
        name: partial(getattr, results, attribute) for name, attribute in _ATTRIBUTES.items()
    }
    getters["sigma"] = lambda: np.sqrt(results.scale)
    return collect_quantities(getters | {"vcov": lambda: results.cov_params(), "confint": lambda: results.conf_int()})


def _compute_tests(results: Any, case: Case, *, has_r_settings: bool) -> QuantityValues:
    """Return the hypothesis test and the diagnostics that the case has."""
    if case.hypothesis is None and not case.diagnostics:
        return {}
    model = results.model
    if getattr(model, "formula", None):
        names = _translate_labels(model.exog_names, model, case)
    else:
        names = list(build_model_arrays(case).matrix.names)
    values = compute_residual_tests(results, case, has_r_settings=has_r_settings)
    if case.hypothesis is not None:
        values |= compute_hypothesis_test(results, case, names)
    return values | (compute_vif(results, case, names) if "vif" in case.diagnostics else {})


def _compute_influence(results: Any) -> QuantityValues:
    if not hasattr(results, "get_influence"):  # only OLS has it
        return {}
    get_influence = cache(results.get_influence)
    getters = {
        "hat_values": lambda: get_influence().hat_matrix_diag,
        "rstandard": lambda: get_influence().resid_studentized_internal,
        "cooks_distance": lambda: get_influence().cooks_distance[0],
    }
    if results.nobs <= _MAX_REFIT_ROWS:
        getters["rstudent"] = lambda: get_influence().resid_studentized_external
        getters["dffits"] = lambda: get_influence().dffits[0]
        getters["dfbetas"] = lambda: get_influence().dfbetas
    return collect_quantities(getters)


def _compute_anova(results: Any, case: Case) -> QuantityValues:
    get_table = cache(lambda: anova_lm(results, typ=case.ss_type or 1))
    columns = {"anova_df": "df", "anova_sum_sq": "sum_sq", "anova_f_value": "F", "anova_p_value": "PR(>F)"}
    if case.ss_type and case.covariance is not None:
        del columns["anova_sum_sq"]  # car's table of Wald tests has no such column
    getters = {name: partial(lambda column: get_table()[column], column) for name, column in columns.items()}
    return collect_quantities(
        {"anova_terms": lambda: _translate_labels(get_table().index, results.model, case), **getters}
    )


def _compute_predictions(results: Any, new: Any) -> QuantityValues:
    values = collect_predictions(lambda: results.predict(new))
    if "predict" not in values:
        return values
    get_prediction = cache(lambda: results.get_prediction(new))
    getters = {
        "predict_se": lambda: get_prediction().se_mean,
        "confidence_interval": lambda: get_prediction().conf_int(),
    }
    return values | collect_quantities(getters | {"prediction_interval": lambda: get_prediction().conf_int(obs=True)})
