"""How far two correct evaluations of a term may differ, estimated from R's values without parsing the formula."""

import re
from functools import cache, partial

import numpy as np
import pandas as pd

from parity.core.script import ScriptModel
from parity.data.arrays import FloatArray
from parity.verify.tolerances.bounds import EVALUATION_ERROR, UNIT_ROUNDOFF
from parity.verify.tolerances.error_amplification import estimate_polynomial_amplification, find_max_finite

_NAME = re.compile(r"`([^`]+)`|([\w.]+)(\()?")
_CANCELLATION_FREE_FUNCTIONS = frozenset(
    {"I", "c", "cbind", "abs", "sqrt", "log", "log2", "log10", "log1p", "exp", "factor", "as.numeric", "ifelse"}
)
_ILL_CONDITIONED_FUNCTIONS = frozenset({"exp", "expm1", "sin", "cos", "tan", "sinh", "cosh"})
_PREPARATION_AMPLIFICATION = 16  # for parsing a number, and for a few operations before the formula's own
_MIN_CALL_AMPLIFICATION = 16  # for a function that may take many operations, such as a spline basis
_MAX_RELATIVE_SPACING = 2.0**-36  # coarser values, such as integers or float32, are not the result of cancellation
_MAX_RATIO_TO_MEDIAN = 64
_MAX_POLYNOMIAL_DEGREE = 30


def estimate_term_errors(
    model: ScriptModel, label: str, columns: FloatArray, *, has_same_variables: bool
) -> FloatArray:
    """Return the absolute difference allowed in each of `columns`, R's values of the term or response `label`."""
    tokens = _NAME.findall(label)
    functions = {name for _, name, parenthesis in tokens if parenthesis}
    is_indicator = ((columns == 0) | (abs(columns) == 1)).all(axis=0)
    if is_indicator.all():
        return np.zeros(np.shape(is_indicator))
    names = {quoted or name for quoted, name, parenthesis in tokens if not parenthesis}
    get_variables = cache(partial(_select_variables, model, names))  # a plain column does not need them
    maxima = find_max_finite(columns)

    amplification = 0.0
    if functions or "^" in label:  # A power multiplies the relative error of its base.
        exponents = [float(exponent) for exponent in re.findall(r"\^\(?-?(\d+)", label)]
        amplification = (
            max(len(functions), 1)
            * max([1, *exponents])
            * _estimate_call_amplification(label, functions, get_variables())
        )
    if functions & {"poly", "polym"} and "raw" not in label:
        amplification += _estimate_orthogonal_amplification(get_variables(), columns.shape[1])
    amplification += label.count(":") > 1  # a longer product depends on the order of its operands
    if contrast_amplification := _estimate_contrast_amplification(model, label, columns):
        # An entry of a polynomial contrast that should be zero has the absolute error of the other entries.
        amplification += contrast_amplification
        maxima = np.maximum(maxima, _estimate_product_magnitude(get_variables(), columns))
    if has_same_variables:
        return np.where(is_indicator, 0, amplification * EVALUATION_ERROR * UNIT_ROUNDOFF * maxima)
    if any(name.startswith("log") for name in functions):
        maxima = np.maximum(maxima, 1)  # the relative error of an argument is the absolute error of its logarithm
    errors = (amplification + _PREPARATION_AMPLIFICATION) * UNIT_ROUNDOFF * maxima + _measure_spacing(columns)
    return np.where(is_indicator, 0, EVALUATION_ERROR * errors)


def _select_variables(model: ScriptModel, names: set[str]) -> list[FloatArray]:
    """Return the finite values of each numeric variable in `names` that is not constant."""
    variables = pd.DataFrame() if model.data.variables is None else model.data.variables
    columns = [
        column.to_numpy(float, na_value=np.nan)
        for name, column in variables.items()
        if column.dtype.kind in "iuf" and (name in names or str(name).rpartition("$")[2] in names)
    ]
    finite_columns = [column[np.isfinite(column)] for column in columns]
    return [column for column in finite_columns if len(column) and np.ptp(column)]


def _estimate_call_amplification(label: str, functions: set[str], variables: list[FloatArray]) -> float:
    """Return the growth of rounding error in calls that may centre `variables`, or are sensitive to them."""
    amplification = 1.0
    if "-" in label or not functions <= _CANCELLATION_FREE_FUNCTIONS:
        ratios = [1 / (variable / np.abs(variable).max()).std() for variable in variables]
        amplification = max([_MIN_CALL_AMPLIFICATION, *(4 * ratio for ratio in ratios)])
    if functions & _ILL_CONDITIONED_FUNCTIONS and (len(functions) > 1 or re.search(r"[-+*/^]", label)):
        amplification *= max([1, *(min(np.abs(variable).max(), 1e3) for variable in variables)])
    return amplification


def _estimate_orthogonal_amplification(variables: list[FloatArray], column_count: int) -> float:
    """Return the amplification of orthogonal polynomials in `variables` that have at most `column_count` columns."""
    degree = min(column_count, _MAX_POLYNOMIAL_DEGREE)
    return sum(
        estimate_polynomial_amplification(variable, min(degree, len(np.unique(variable)) - 1)) for variable in variables
    )


def _estimate_contrast_amplification(model: ScriptModel, label: str, columns: FloatArray) -> float:
    """Return the amplification of the contrasts in a term. They are taken for polynomial unless they are integers."""
    if (columns == np.rint(columns)).all():
        return 0
    amplification = 0.0
    for index, name in enumerate(model.model_frame.columns):
        is_in_term = any(f":{spelling}:" in f":{label}:" for spelling in (name, f"`{name}`"))
        if is_in_term and (column := model.model_frame.iloc[:, index]).dtype.kind not in "iufmM":
            level_count = min(max(column.nunique(), 2), _MAX_POLYNOMIAL_DEGREE)
            is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
            if is_ordered or any(column_name.startswith(f"{name}.L") for column_name in model.data.column_names):
                amplification += estimate_polynomial_amplification(np.arange(level_count, dtype=float), level_count - 1)
    return amplification


def _estimate_product_magnitude(variables: list[FloatArray], columns: FloatArray) -> float:
    """Return the magnitude of a term's largest column, or at least of a contrast if the term has no numeric part."""
    return float(max(find_max_finite(np.ravel(columns)), 0 if variables else 1))


def _measure_spacing(columns: FloatArray) -> FloatArray:
    """Return the largest power of two that divides each column, where that is small enough to come from cancellation.

    A difference such as `x - mean(x)` is a multiple of the spacing of doubles at `x`, and its error is of that size.
    """
    is_usable = np.isfinite(columns) & (columns != 0)
    fractions, exponents = np.frexp(np.where(is_usable, columns, 1))
    significands = np.ldexp(fractions, 53).astype(np.int64)
    lowest_bits = np.ldexp((significands & -significands).astype(float), exponents - 53)
    spacings = lowest_bits.min(axis=0, initial=np.inf, where=is_usable)
    is_fractional = spacings < 1
    # Without the limit, one outlier would make a column of halves look like the result of cancellation.
    medians = np.median(np.where(is_usable, np.abs(columns), 0), axis=0)
    typical_magnitudes = np.minimum(find_max_finite(columns), _MAX_RATIO_TO_MEDIAN * medians)
    return np.where(is_fractional & (spacings < _MAX_RELATIVE_SPACING * typical_magnitudes), spacings, 0)
