"""`lm` and `lm_fit`: from the user's arguments to a fit."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from parity.core.options import DEFAULT_TOL
from parity.data.frames import is_dask_frame, wrap_external_frame
from parity.data.vectors import Vector, check_column_count
from parity.design.coding import CodedVariable, DesignPlan, VariableType
from parity.design.model_frame import FormulaEvaluation, ModelOptions, NaAction, evaluate_formula, parse_na_action
from parity.design.model_matrix import ModelMatrix
from parity.design.spec import DesignSpec, build_design_spec
from parity.errors import ParityError
from parity.regression.lm.fit import Fit
from parity.regression.lm.solving import solve_model
lazy from parity.regression.lm.partitioned.fitting import fit_dask_frame


def lm(
    formula: str,
    data: Any,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    na_action: str = "omit",
    contrasts: Mapping[str, Any] | None = None,
    tol: float = DEFAULT_TOL,
) -> Fit:
    """Fit a linear model as R's `lm` does.

    Parameters
    ----------
    formula : str
        The model, in R's syntax.
    data : DataFrame or mapping
        A pandas, polars or Arrow frame, a DuckDB relation, any other frame that narwhals reads, or a mapping of
        columns. A lazy frame is executed once, for the columns that the model uses. A Dask frame is read by
        partition, in several passes, and its per-row results are lazy.
    weights, subset, offset : str or array_like, optional
        Each is a column name, an R expression in the columns, or an array with one value for each row.
    na_action : {"omit", "exclude", "fail"}
        "omit" drops rows with a missing value. "exclude" also pads per-row results to include them.
    contrasts : mapping, optional
        For each factor, a name such as "contr.sum", or a matrix with one row for each level.
    tol : float
        A column is aliased, and its coefficient is NaN, if less than `tol` of its norm is orthogonal to the
        columns before it.

    Returns
    -------
    Fit
        The fitted model.

    Raises
    ------
    FormulaError
        If the formula is invalid, or uses a feature that is not supported.
    ParityError
        If the data or an option is invalid, if pandas inputs have different indexes, or if no rows are left to fit.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
    >>> fit.coef.round(4).to_dict()
    {'(Intercept)': -17.5791, 'speed': 3.9324}
    """
    options = ModelOptions(weights, subset, offset, parse_na_action(na_action), contrasts, tol)
    if is_dask_frame(data):
        return fit_dask_frame(formula, data, options)
    data = wrap_external_frame(data)  # a second evaluation must not execute a query or read a stream again
    with np.errstate(all="ignore"):
        # The scan for missing values would take a sixth of a long fit, so it is deferred until the fit fails.
        evaluation = evaluate_formula(formula, data, options, skip_na_scan=True)
        while True:
            try:
                spec = build_design_spec(evaluation)
                intercept_index = 0 if spec.formula_terms.intercept else None
                return _fit_model(evaluation, spec, spec.build_matrix(evaluation.frame), intercept_index)
            except ParityError:
                if not evaluation.skipped_na_scan:
                    raise
            evaluation = evaluate_formula(formula, data, options)


def lm_fit(X: Any, y: Any, weights: Any = None, offset: Any = None, tol: float = DEFAULT_TOL) -> Fit:
    """Fit a linear model to arrays, as R's `lm.fit` and `lm.wfit` do.

    A numpy array is copied, so that later changes to it do not affect the fit.

    Parameters
    ----------
    X : array_like or DataFrame
        The model matrix. No intercept is added: a constant column is the intercept.
    y : array_like
        The response, or a matrix with one column for each response.
    weights, offset : array_like, optional
        One value for each row.
    tol : float
        The threshold for aliasing, as for `lm`.

    Returns
    -------
    Fit
        The fitted model. Coefficients are named by the columns of a DataFrame, and otherwise x1, x2, and so on.

    Raises
    ------
    ParityError
        If a value is missing, infinite or not a number, or the lengths or the pandas indexes differ.

    Examples
    --------
    >>> import parity
    >>> parity.lm_fit([[1, 0], [1, 1], [1, 2]], [1, 3, 5]).coef.to_dict()
    {'x1': 1.0, 'x2': 2.0}
    """
    options = ModelOptions(weights=weights, offset=offset, na_action=NaAction.FAIL, tol=tol)
    with np.errstate(all="ignore"):
        evaluation = evaluate_formula("y ~ 0 + X", {"y": y, "X": X}, options)
        response, predictors = evaluation.frame.variables
        if not isinstance(predictors, Vector):
            raise ParityError("X must hold numbers, not text or a factor")
        response_width = response.width if isinstance(response, Vector) else 1
        spec = build_design_spec(evaluation, _plan_matrix_design(response_width, predictors.width, predictors.names))
        intercept_index = _find_constant_column(predictors)
        has_leading_ones = intercept_index == 0 and predictors.data[:1].item(0) == 1
        matrix = spec.build_matrix(evaluation.frame, has_leading_ones=has_leading_ones)
        return _fit_model(evaluation, spec, matrix, intercept_index, from_arrays=True)


@lru_cache(maxsize=64)
def _plan_matrix_design(response_width: int, width: int, names: tuple[str, ...] | None) -> DesignPlan:
    """Return the plan of a model whose only term is a matrix of `width` columns."""
    check_column_count(width)
    variable_types = [VariableType(response_width, None), VariableType(width, None)]
    column_names = list(names or (f"x{index + 1}" for index in range(width)))
    return DesignPlan([[CodedVariable(1, None)]], column_names, [slice(0, width)], variable_types)


def _find_constant_column(predictors: Vector) -> int | None:
    """Return the index of the first column whose values are equal and not zero, or None."""
    X = predictors.data[:].reshape(len(predictors), -1)
    for index, (first, last) in enumerate(zip(X[0].tolist(), X[-1].tolist(), strict=True)):
        if first == last != 0 and not np.count_nonzero(X[:, index] != first):
            return index
    return None


def _fit_model(
    evaluation: FormulaEvaluation,
    spec: DesignSpec,
    matrix: ModelMatrix,
    intercept_index: int | None,
    *,
    from_arrays: bool = False,
) -> Fit:
    return Fit(solve_model(evaluation, spec, matrix, intercept_index, from_arrays=from_arrays))
