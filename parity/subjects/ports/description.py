"""The description of a fitted model by what its library used and computed. No value is corrected."""

import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.result import LIBRARY_KEY, QuantityValues
from parity.core.script import ModelData, PortModel
from parity.data.arrays import FloatArray
from parity.design.aliasing import insert_aliased_nan
from parity.errors import ParityError
from parity.formula.deparse import deparse_name
from parity.formula.parser import parse_formula
from parity.formula.syntax import find_names
from parity.subjects import pyfixest, statsmodels
from parity.subjects.arrays import require_sklearn_regression
from parity.subjects.conversion import collect_quantities, convert_to_frame
from parity.subjects.estimators import COVARIANCE_QUANTITIES, get_estimator_name
from parity.subjects.formula_translation import (
    FormulaContext,
    translate_formula_arguments,
    translate_names_to_r,
)
from parity.subjects.pyfixest_state import read_feols_arrays, read_feols_state
from parity.subjects.results import detect_library
lazy from parity.subjects.model_introspection import extract_model_arguments
lazy from parity.subjects.parity_lm import extract_values

_INTERCEPT_LABEL = "(Intercept)"
_PER_COEFFICIENT_QUANTITIES = ("coef", "std_error", "t_value", "p_value", "confint")

type _Description = tuple[str | None, ModelData, QuantityValues]


def describe_fit(
    fit: Any,
    *,
    data: Any = None,
    response: Any = None,
    weights: Any = None,
    namespace: Mapping[str, Any] | None = None,
) -> PortModel:
    """Return the data and the quantities of a parity, statsmodels, pyfixest or scikit-learn fit.

    Parameters
    ----------
    fit : object
        The fitted model.
    data : frame or array_like, optional
        For scikit-learn, which stores no data: the fitted rows, as a table that has the features or as the array X.
        For pyfixest with `store_data=False`: the table that it was given. The other fits ignore it.
    response, weights : str or array_like, optional
        For scikit-learn: `y` and `sample_weight`, each as a column name of `data` or as values.
    namespace : mapping, optional
        The variables that a statsmodels formula can refer to. The default is those of parity's caller.

    Returns
    -------
    PortModel
        It has no variable names and no location. Its `values` have no "rows": every array is on the fitted rows.
        A fit with a robust covariance lacks the quantities that depend on it, because those of R's `lm` are classical.

    Raises
    ------
    ParityError
        If `fit` is not a least squares fit, or its data is neither stored nor passed.
    """
    library = detect_library(fit)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if library == "statsmodels":
            formula, model_data, values = _describe_statsmodels(fit, namespace)
        elif library == "pyfixest":
            formula, model_data, values = _describe_pyfixest(fit, data)
        elif library == "sklearn":
            formula, model_data, values = _describe_sklearn(fit, data, response, weights)
        elif library == "parity" and hasattr(fit, "model_matrix"):
            formula, model_data, values = _describe_parity(fit)
        else:
            raise ParityError(
                f"expected a linear model of parity, statsmodels, pyfixest or scikit-learn, not {type(fit).__name__}"
            )
    if estimator := get_estimator_name(fit, library):
        values = {name: value for name, value in values.items() if name not in COVARIANCE_QUANTITIES}
    return PortModel((), None, library, formula, model_data, values | {LIBRARY_KEY: library}, estimator)


def _describe_parity(fit: Any) -> _Description:
    state = fit.state
    values = extract_values(fit, Case("port", "", pd.DataFrame()))
    rows = values.pop("rows", None)
    matrix, response = fit.model_matrix(), state.response
    model_data = _build_model_data(
        matrix.columns, matrix, response.select_y(), response.select_weights(), row_labels=matrix.index
    )
    model_data = replace(model_data, offset=_copy_vector(response.select_offset()))
    if state.from_arrays:
        return None, replace(model_data, column_names=_label_array_columns(matrix.columns, model_data.design)), values
    with suppress(ParityError):  # its columns may not form one table
        frame = extract_model_arguments(fit)["data"]
        if len(frame) == state.frame.length:
            variables = _select_variables(frame, fit.formula).iloc[np.asarray(rows, np.intp)]
            model_data = replace(model_data, variables=variables.reset_index(drop=True))
    return fit.formula, model_data, values


def _describe_statsmodels(results: Any, namespace: Mapping[str, Any] | None) -> _Description:
    model = statsmodels.get_linear_model(results)
    values = statsmodels.extract_stored_values(results)
    is_weighted = all(base.__name__ != "OLS" for base in type(model).__mro__) and (model.weights != 1).any()
    weights = model.weights if is_weighted else None
    model_data = _build_model_data(model.exog_names, model.exog, model.endog, weights, model.data.row_labels)
    if not getattr(model, "formula", None):
        names = _label_array_columns(model.exog_names, model_data.design)
        return None, replace(model_data, column_names=names), values
    frame, fitted_rows = pd.DataFrame(), None
    with suppress(ParityError):  # the formula may take every variable from the caller
        frame = convert_to_frame(model.data.frame)
        fitted_rows = np.setdiff1d(np.arange(len(frame)), getattr(model.data, "missing_row_idx", []))
    context = statsmodels.read_context(model, namespace)
    formula, model_data = _translate_model(model.formula, frame, fitted_rows, context, model_data)
    return formula, model_data, values | {"names": model_data.column_names}


def _describe_pyfixest(fit: Any, data: Any) -> _Description:
    state, arrays = read_feols_state(fit), read_feols_arrays(fit)
    frame = state.data
    if frame is None and data is not None:
        frame = convert_to_frame(data).reset_index(drop=True).drop(index=list(state.dropped_rows), errors="ignore")
    if frame is None or len(frame) != state.row_count:
        raise ParityError("this fit has not kept its data, because of store_data=False: pass its table as data=")
    values = pyfixest.extract_values(fit, Case("port", "", frame))
    names = arrays.design.columns
    # pyfixest deletes an aliased column, where R keeps it with a coefficient of NA.
    kept_indices = names.get_indexer(fit.coef().index)
    for name in _PER_COEFFICIENT_QUANTITIES:
        if isinstance(values[name], np.ndarray):
            values[name] = insert_aliased_nan(values[name], kept_indices, len(names))
    model_data = _build_model_data(names, arrays.design, arrays.response, arrays.weights)
    formula, model_data = _translate_model(state.formula, frame, np.arange(len(frame)), state.context, model_data)
    return formula, model_data, values | {"names": model_data.column_names}


def _describe_sklearn(model: Any, data: Any, response: Any, weights: Any) -> _Description:
    if data is None or response is None:
        raise ParityError(
            "a scikit-learn model stores no data: pass the fitted rows as data=, and its target as response="
        )
    response, weights = (_resolve_column(argument, data) for argument in (response, weights))
    features = data
    if hasattr(model, "feature_names_in_") and hasattr(data, "columns"):
        features = _select_columns(data, list(model.feature_names_in_))
    while hasattr(model, "steps"):  # a pipeline
        features = model[:-1].transform(features) if len(model.steps) > 1 else features
        model = model[-1]
    require_sklearn_regression(model)
    slopes = np.asarray(model.coef_, float).T
    X = _convert_features(features)
    if X.shape[1:] != slopes.shape[:1] or len(response) != len(X):
        raise ParityError(
            f"this model has {len(slopes)} features and its response has {len(response)} rows, "
            f"but data= has shape {X.shape}: pass the X and the y of its fit()"
        )
    names = list(getattr(model, "feature_names_in_", [f"x{index + 1}" for index in range(len(slopes))]))
    design, coef = X, slopes
    if getattr(model, "fit_intercept", True):
        names, design = [_INTERCEPT_LABEL, *names], np.column_stack([np.ones(len(X)), X])
        coef = np.concatenate([np.broadcast_to(model.intercept_, (1, *slopes.shape[1:])), slopes])
    weights = None if weights is None else np.broadcast_to(np.asarray(weights, float), len(X))
    row_labels = features.index if isinstance(features, pd.DataFrame) else None
    model_data = _build_model_data(_label_array_columns(names, design), design, response, weights, row_labels)
    getters = {"coef": lambda: coef, "fitted": lambda: model.predict(features)}
    if model_data.response.shape[1] > 1:
        return None, model_data, collect_quantities(getters)
    # A target of shape (n, 1) gives the results a last axis of length 1.
    getters = {"coef": coef.ravel, "fitted": lambda: np.ravel(model.predict(features))}
    getters["r_squared"] = lambda: model.score(features, response, weights)
    return None, model_data, collect_quantities(getters)


def _convert_features(features: Any) -> FloatArray:
    try:
        return np.array(features.toarray() if hasattr(features, "toarray") else features, float)
    except (TypeError, ValueError) as error:
        raise ParityError(f"data= must hold the model's features as numbers: {error}") from None


def _resolve_column(argument: Any, data: Any) -> Any:
    return np.ravel(_select_columns(data, [argument])) if isinstance(argument, str) else argument


def _select_columns(data: Any, names: list[str]) -> Any:
    if missing_names := [name for name in names if name not in getattr(data, "columns", ())]:
        raise ParityError(f"data= has no column {missing_names[0]!r}, which this model uses")
    return data[names]


def _translate_model(
    python_formula: Any, frame: pd.DataFrame, fitted_rows: Any, context: FormulaContext, model_data: ModelData
) -> tuple[str | None, ModelData]:
    """Return the formula in R's syntax if it has a translation, and `model_data` with R's labels and the variables."""
    formula, names = None, model_data.column_names
    if isinstance(python_formula, str):
        with suppress(ParityError):
            arguments = translate_formula_arguments(python_formula, frame, context)
            parse_formula(arguments["formula"])
            formula, frame = arguments["formula"], arguments["data"]
    with suppress(ParityError):
        names = tuple(translate_names_to_r(names, frame, context, formula))
    variables = None
    if fitted_rows is not None and len(fitted_rows) == len(model_data.design):
        variables = _select_variables(frame, formula or str(python_formula)).iloc[fitted_rows].reset_index(drop=True)
    return formula, replace(model_data, column_names=names, variables=variables)


def _select_variables(frame: pd.DataFrame, formula: str) -> pd.DataFrame:
    """Return the columns of `frame` that `formula` names, whether it is in R's syntax or not."""
    try:
        names = find_names(parse_formula(formula))
    except ParityError:
        names = [str(name) for name in frame if re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", formula)]
    return frame if "." in names else frame[[name for name in dict.fromkeys(names) if name in frame]]


def _build_model_data(names: Iterable[Any], X: Any, y: Any, weights: Any, row_labels: Any = None) -> ModelData:
    design = np.array(X, float)
    return ModelData(
        column_names=tuple(map(str, names)),
        design=design,
        response=np.array(y, float).reshape(len(design), -1),
        weights=_copy_vector(weights),
        row_labels=None if row_labels is None else tuple(map(str, row_labels.tolist())),
    )


def _copy_vector(values: Any) -> FloatArray | None:
    return None if values is None else np.array(values, float).ravel()


def _label_array_columns(names: Iterable[Any], design: FloatArray) -> tuple[str, ...]:
    """Return R's spelling of `names`, in which the first column of ones is the intercept."""
    labels = [deparse_name(str(name)) for name in names]
    for column_index in np.flatnonzero((design == 1).all(axis=0))[:1]:
        labels[column_index] = _INTERCEPT_LABEL
    return tuple(labels)
