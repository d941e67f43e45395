"""The formula, data and options that a fitted object carries, as the arguments of a `Case`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.options import LM_OPTION_DEFAULTS
from parity.data.arrays import IndexArray
from parity.design.model_arrays import build_model_arrays
from parity.errors import ParityError
from parity.formula.parser import parse_formula
from parity.formula.syntax import find_names
from parity.regression.lm.fit import Fit
from parity.subjects.conversion import convert_day_array
from parity.subjects.formula_translation import translate_formula_arguments
from parity.subjects.pyfixest_state import read_feols_state
from parity.subjects.results import detect_library
from parity.subjects.statsmodels import get_formula_arguments, get_linear_model

type Arguments = dict[str, Any]
_REMEDY = "pass formula= and data= to say what R should fit"


@dataclass(frozen=True, eq=False)
class RowSelection:
    """The `indices` of the rows that a library fitted, among the `input_count` rows that it received."""

    indices: IndexArray
    input_count: int


def extract_model_arguments(result: Any, *, formula: str | None = None, data: pd.DataFrame | None = None) -> Arguments:
    """Return the arguments that `result` stores. Plain coefficients and scikit-learn's models store none.

    Parameters
    ----------
    result : object
        A fitted model, or any other result of a subject.
    formula : str, optional
        The caller's own formula, so that `result` need not supply one.
    data : DataFrame, optional
        The caller's own table, so that `result` need not supply one. The key "added_columns" may then hold a frame
        of the arrays that the formula uses and that were not in the fitted table.

    Raises
    ------
    ParityError
        If `result` is not a least squares fit, or cannot supply an argument that the caller lacks.
    """
    library = detect_library(result)
    if library == "statsmodels":
        return _extract_from_statsmodels(result, formula=formula, data=data)
    if library == "pyfixest":
        return _extract_from_pyfixest(result, formula=formula, data=data)
    if not isinstance(result, Fit):
        return {}
    try:
        return _extract_from_parity(result)
    except ParityError:
        if formula is not None and data is not None:
            return {}
        raise


def find_row_selection(result: Any) -> RowSelection | None:
    """Return the rows that a statsmodels or pyfixest fit used, or None for any other result."""
    match detect_library(result):
        case "statsmodels":
            model = get_linear_model(result)
            fitted_count, dropped_indices = len(model.endog), list(getattr(model.data, "missing_row_idx", []))
        case "pyfixest":
            state = read_feols_state(result)
            fitted_count, dropped_indices = state.row_count, list(state.dropped_rows)
        case _:
            return None
    input_count = fitted_count + len(dropped_indices)
    return RowSelection(np.setdiff1d(np.arange(input_count), dropped_indices), input_count)


def _extract_from_parity(fit: Fit) -> Arguments:
    state, response = fit.state, fit.state.response
    if state.from_arrays:
        X = fit.model_matrix().values
        return _build_from_arrays(X, response.select_y(), fit.weights, response.select_offset()) | {
            "tol": state.options.tol
        }
    tables = [state.source, *state.source.tables.values()]
    sources = [(name, source) for table in tables for name, source in table.sources.items()]
    shapes = {np.shape(source) for _, source in sources}  # diff(y) ~ diff(x) has fewer rows than its columns
    if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes) or len(dict(sources)) < len(sources):
        raise ParityError(f"this fit's data is not one table of columns: {_REMEDY}")
    data = pd.DataFrame({name: _convert_to_series(source) for name, source in sources})
    if stored_contrasts := {name: entry for table in tables for name, entry in table.stored_contrasts.items()}:
        data.attrs["contrasts"] = dict.fromkeys(data) | stored_contrasts
    has_dot = "." in find_names(parse_formula(state.spec.formula))
    options = {name: getattr(state.options, name) for name in LM_OPTION_DEFAULTS}
    options["na_action"] = state.options.na_action.value
    return {"formula": fit.formula if has_dot else state.spec.formula, "data": data, **options}


def _convert_to_series(source: Any) -> pd.Series:
    if isinstance(source, pd.Series):
        return source.reset_index(drop=True)
    return pd.Series(convert_day_array(source))


def _extract_from_statsmodels(results: Any, *, formula: str | None, data: pd.DataFrame | None) -> Arguments:
    model = get_linear_model(results)
    if model.endog is None:
        raise ParityError("remove_data() has deleted this fit's rows and residuals: check the fit before that call")
    selection = find_row_selection(results)
    assert selection is not None
    dropped_count = selection.input_count - len(selection.indices)
    weights = None if (model.weights == 1).all() else model.weights
    if getattr(model, "formula", None):
        arguments = get_formula_arguments(model, formula)
        if data is not None:
            frame = model.data.frame
            arguments |= _find_added_columns(arguments["data"], getattr(frame, "columns", frame))
    elif formula is not None and data is not None:
        arguments = {}
    elif formula is not None and dropped_count:
        raise _make_filtered_rows_error("statsmodels", dropped_count)
    else:
        # missing="drop" removes only the rows that R also omits, and this formula has no transform that they affect.
        return _build_from_arrays(model.exog, model.endog, weights)
    if weights is None:
        return arguments
    if data is not None and len(data) == len(weights):
        return arguments | {"data": data.assign(**{"(weights)": weights}), "weights": "(weights)"}
    if len(arguments.get("data", ())) != selection.input_count:
        if data is None:
            raise ParityError(f"this fit's data has gained or lost rows since it was fitted: {_REMEDY}")
        arguments["data"] = pd.DataFrame(index=range(selection.input_count))
    column = np.full(selection.input_count, np.nan)
    column[selection.indices] = weights
    return arguments | {"data": arguments["data"].assign(**{"(weights)": column}), "weights": "(weights)"}


def _extract_from_pyfixest(fit: Any, *, formula: str | None, data: pd.DataFrame | None) -> Arguments:
    state = read_feols_state(fit)
    table = state.data if data is None else data
    if table is None:
        raise ParityError("this fit has not kept its data, because of store_data=False: pass data=")
    if data is None and state.dropped_rows:
        raise _make_filtered_rows_error("pyfixest", len(state.dropped_rows))
    if data is None and state.split_column is not None:
        raise ParityError(
            f"this fit has only one group of split={state.split_column!r}: pass that group's rows as data="
        )
    arguments: Arguments = {"weights": state.weights_column} | ({} if state.data is None else {"data": state.data})
    if formula is not None:
        return arguments
    translated = translate_formula_arguments(state.formula, table, state.context)
    if state.omits_reference_levels:
        _require_column_count(Case("the fit", **translated), state.column_count)
    if data is None:
        return arguments | translated
    # The stored table supplies the weights if `data` lacks their column.
    return arguments | {"formula": translated["formula"]} | _find_added_columns(translated["data"], data.columns)


def _require_column_count(case: Case, fitted_count: int) -> None:
    """Raise `ParityError` if R's formula has a column for a reference level that the pyfixest fit omits."""
    if (r_count := len(build_model_arrays(case).matrix.names)) > fitted_count:
        raise ParityError(
            f"drop_intercept=True or i(ref=) omits a reference level that R keeps, so {case.formula!r} has {r_count} "
            f"columns in R and {fitted_count} in this fit: fit the model on an indicator column for each level instead"
        )


def _find_added_columns(translated_data: pd.DataFrame, original_names: Iterable[Any]) -> Arguments:
    """Return the columns that the formula translator has added from the caller's arrays."""
    return {"added_columns": translated_data.drop(columns=list(original_names), errors="ignore")}


def _make_filtered_rows_error(library: str, dropped_count: int) -> ParityError:
    return ParityError(
        f"{library} has dropped {dropped_count:,} of this fit's rows, and R must select the rows itself: "
        "pass the unfiltered table as data="
    )


def _build_from_arrays(X: Any, y: Any, weights: Any = None, offset: Any = None) -> Arguments:
    """Build a formula and a data frame from arrays. A leading column of ones becomes R's intercept."""
    X, Y = np.asarray(X, float), np.asarray(y, float).reshape(len(X), -1)
    has_intercept = bool((X[:, :1] == 1).all())
    if not has_intercept and ((np.ptp(X, axis=0) == 0) & (X[0] != 0)).any():
        raise ParityError(f"R puts the intercept first, as a column of ones: do so in X, or {_REMEDY}")
    predictors = {
        f"x{index + 1 - has_intercept}": column for index, column in enumerate(X.T) if index or not has_intercept
    }
    responses = {f"y{index + 1}": column for index, column in enumerate(Y.T)}
    row_options = {"weights": weights, "offset": offset}
    options = {name: np.asarray(value, float) for name, value in row_options.items() if value is not None}
    response_text = "y1" if len(responses) == 1 else f"cbind({', '.join(responses)})"
    formula = f"{response_text} ~ {' + '.join([str(int(has_intercept)), *predictors])}"
    return {
        "formula": formula,
        "data": pd.DataFrame(predictors | responses | options),
        **{name: name for name in options},
    }
