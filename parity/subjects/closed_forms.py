"""The closed forms on the catalog's models with published values: from the rows, or from summary statistics."""

from collections.abc import Callable

import numpy as np

from parity.catalog import load_summary_statistics
from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.core.subject import UnsupportedError
from parity.data.arrays import FloatArray
from parity.regression.simple import closed_forms as forms
from parity.regression.simple.moments import Line, Moments


def _get_coefficients(line: Line) -> list[float]:
    return [line.intercept, line.slope]


# By case, the coefficients as a function of the parents' heights x and the children's heights y.
_GALTON_MODELS: dict[str, Callable[[FloatArray, FloatArray], list[float]]] = {
    "galton-origin": lambda x, y: [forms.slope_through_origin(forms.centre(x), forms.centre(y))],
    "galton-line": lambda x, y: _get_coefficients(forms.fit_line(x, y)),
    "galton-reversed": lambda x, y: _get_coefficients(forms.fit_line(x, y).reversed()),
    "galton-normalised": lambda x, y: _get_coefficients(forms.fit_line(forms.normalise(x), forms.normalise(y))),
    "galton-normalised-reversed": lambda x, y: [0, forms.correlation(y, x)],
    "galton-mean": lambda x, y: [forms.mean(y)],
    "galton-near-65": lambda x, y: [forms.conditional_mean(x, y, 65)],
    "galton-near-71": lambda x, y: [forms.conditional_mean(x, y, 71)],
}
_SUMMARISED_MODELS: dict[str, tuple[str, Callable[[Moments], list[float]]]] = {
    "diamond-centred": ("diamond", lambda moments: _get_coefficients(moments.line().centred())),
    "diamond-line": ("diamond", lambda moments: _get_coefficients(moments.line())),
    "diamond-mean-carat": ("diamond", lambda moments: [moments.mean_x]),
    "oasis-origin": ("oasis", lambda moments: [moments.line().slope]),
    "father-son-normalised": ("father.son", lambda moments: [0, moments.correlation]),
}


def has_closed_form(case: Case) -> bool:
    """Return whether `run_closed_form` supports the case."""
    return case.catalogued and case.name.removesuffix("-rows") in _GALTON_MODELS | _SUMMARISED_MODELS


def run_closed_form(case: Case) -> QuantityValues:
    """Compute the case's coefficients and predictions with the closed forms."""
    if not has_closed_form(case):
        raise UnsupportedError("the closed forms are checked only on the catalog's models with published values")
    if case.name in _GALTON_MODELS:
        return {
            "coef": np.array(_GALTON_MODELS[case.name](case.data["parent"].to_numpy(), case.data["child"].to_numpy()))
        }
    dataset_name, compute_coefficients = _SUMMARISED_MODELS[case.name.removesuffix("-rows")]
    statistics = load_summary_statistics()[dataset_name]
    if case.origin == "rows":
        moments = Moments.of(case.data[statistics.x], case.data[statistics.y])
    else:
        moments = Moments(
            statistics.n, statistics.mean_x, statistics.mean_y, statistics.sxx, statistics.sxy, statistics.syy
        )
    predictions = {} if case.new is None else {"predict": moments.line().predict(case.new[statistics.x])}
    return {"coef": np.array(compute_coefficients(moments))} | predictions
