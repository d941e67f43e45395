"""Adapters for libraries that take arrays: scikit-learn, numpy and scipy."""

from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.stats import linregress
lazy from sklearn.linear_model import LinearRegression

from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.data.arrays import FloatArray
from parity.design.model_arrays import ModelArrays, build_model_arrays
from parity.errors import ParityError
from parity.formula.deparse import deparse_name
from parity.subjects.conversion import collect_quantities, fit_each_response, get_subject_arrays, list_library_options

_NON_LEAST_SQUARES_CLASSES = {
    "ClassifierMixin": "classifier",
    "_GeneralizedLinearRegressor": "generalized linear model",
    "QuantileRegressor": "quantile regression",
    "HuberRegressor": "robust regression",
    "RANSACRegressor": "robust regression",
    "TheilSenRegressor": "robust regression",
}


def run_sklearn(case: Case) -> QuantityValues:
    """Fit the case with `sklearn.linear_model.LinearRegression`."""
    arrays = get_subject_arrays(case, list_library_options(case, "weights"))
    fit_intercept = arrays.intercept and arrays.X.shape[1] > 1  # scikit-learn requires at least one feature

    def fit_response(y: FloatArray) -> QuantityValues:
        model = LinearRegression(fit_intercept=fit_intercept).fit(arrays.X[:, fit_intercept:], y, arrays.weights)
        return _evaluate_sklearn_model(model, arrays, y)

    return fit_each_response(arrays, fit_response)


def extract_sklearn_values(model: Any, case: Case) -> QuantityValues:
    """Return the quantities of a fitted scikit-learn linear model."""
    require_sklearn_regression(model)
    arrays = build_model_arrays(case)
    return _evaluate_sklearn_model(model, arrays, np.squeeze(arrays.targets))


def require_sklearn_regression(model: Any) -> None:
    """Raise `ParityError` unless `model` is a fitted linear model with a squared-error loss."""
    is_gaussian_glm = getattr(model, "power", None) == 0 and getattr(model, "link", None) in ("auto", "identity")
    for base in type(model).__mro__:
        if base.__name__ in _NON_LEAST_SQUARES_CLASSES and not is_gaussian_glm:
            description = _NON_LEAST_SQUARES_CLASSES[base.__name__]
            raise ParityError(f"R's lm corresponds to least squares, not to the {description} {type(model).__name__}")
    if not hasattr(model, "coef_"):
        raise ParityError(f"this {type(model).__name__} has no coef_: pass a fitted linear model")


def _evaluate_sklearn_model(model: Any, arrays: ModelArrays, y: FloatArray) -> QuantityValues:
    slopes = np.asarray(model.coef_, float).T
    intercept_count = int(getattr(model, "fit_intercept", True))
    coef = np.concatenate([np.broadcast_to(model.intercept_, (intercept_count, *slopes.shape[1:])), slopes])
    if len(coef) != arrays.X.shape[1]:
        return {"coef": coef}
    feature_names = getattr(model, "feature_names_in_", None)
    feature_order = _match_features(feature_names, list(arrays.matrix.names[intercept_count:]))
    coef[intercept_count:][feature_order] = slopes

    def select_features(X: FloatArray) -> FloatArray | pd.DataFrame:
        features = X[:, intercept_count:][:, feature_order]
        return features if feature_names is None else pd.DataFrame(features, columns=feature_names)

    def predict_response(X: FloatArray, offset: FloatArray | None) -> Any:
        # scikit-learn has no offset, so its target is the response minus the offset. R predicts the response.
        predictions = model.predict(select_features(X))
        return predictions if offset is None else (predictions.T + offset).T

    getters = {"fitted": lambda: predict_response(arrays.X, arrays.offset)}
    if y.ndim == 1:
        getters["r_squared"] = lambda: model.score(select_features(arrays.X), y, arrays.weights)
    if (new := arrays.new) is not None:
        getters["predict"] = lambda: predict_response(new.X, new.offset)
    return {"coef": coef} | collect_quantities(getters)


def _match_features(feature_names: Any, column_names: list[str]) -> list[int]:
    """Return the design column of each feature: by name where the names are the same set, otherwise by position."""
    r_names = [] if feature_names is None else [deparse_name(name) for name in feature_names]
    if sorted(r_names) == sorted(column_names):
        return [column_names.index(name) for name in r_names]
    return list(range(len(column_names)))


def run_lstsq(case: Case) -> QuantityValues:
    """Fit the case with `numpy.linalg.lstsq`."""
    arrays = get_subject_arrays(case, list_library_options(case))
    return fit_each_response(arrays, lambda y: extract_lstsq_values(np.linalg.lstsq(arrays.X, y)))


def extract_lstsq_values(result: tuple[Any, ...]) -> QuantityValues:
    """Return the quantities in the result of numpy's or scipy's `lstsq`."""
    return {"coef": np.array(result[0], float), "rank": np.array(result[2], float)}


def run_linregress(case: Case) -> QuantityValues:
    """Fit the case with `scipy.stats.linregress`."""
    arrays = get_subject_arrays(case, list_library_options(case), line=True)
    return fit_each_response(arrays, lambda y: extract_linregress_values(linregress(arrays.X[:, 1], y)))


def extract_linregress_values(result: Any) -> QuantityValues:
    """Return the quantities in the result of `scipy.stats.linregress`."""
    return {
        "coef": np.array([result.intercept, result.slope]),
        "std_error": np.array([result.intercept_stderr, result.stderr]),
        "r_squared": np.array(result.rvalue**2),
        "anova_p_value": np.array([result.pvalue, np.nan]),  # it tests the slope, but not the intercept
    }
