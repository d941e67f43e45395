"""The adapters for parity's own `lm`, `lm_fit` and `fit_line`."""

from typing import Any

import numpy as np
import pandas as pd

from parity.core.blocks import map_rows, stack_row_blocks, store_array
from parity.core.case import Case
from parity.core.covariance import CovarianceLike
from parity.core.result import QuantityValues
from parity.core.subject import UnsupportedError
from parity.data.arrays import FloatArray
from parity.design.model_arrays import build_model_arrays
from parity.errors import FormulaError, ParityError
from parity.quantities import QUANTITIES, drop1
from parity.regression.lm.fit import Fit
from parity.regression.lm.fitting import lm, lm_fit
from parity.regression.lm.influence import Influence
from parity.regression.lm.summary import Summary
from parity.subjects.conversion import fit_each_response, get_subject_arrays, resolve_covariance
from parity.subjects.parity_inference import collect_inference_values
lazy from parity.regression.simple.closed_forms import fit_line

_MAX_FRAME_ENTRIES = 2**23  # `model_matrix` and `dfbetas` return frames in memory, so larger ones are built in blocks


def run_formula(case: Case) -> QuantityValues:
    """Fit `case` with `lm`."""
    fit = lm(case.formula, case.data, **case.options)
    values = extract_values(fit, case) | collect_inference_values(fit, case)
    if case.nested and fit.coef.ndim == 1 and build_model_arrays(case).nested:
        table = lm(case.nested, case.data, **case.options).anova(fit)
        values |= {f"nested_{column}": np.array(table[column].iloc[1]) for column in ("f_value", "p_value")}
    return values


def run_arrays(case: Case) -> QuantityValues:
    """Fit the model matrix of `case` with `lm_fit`."""
    arrays = get_subject_arrays(case, ("weights", "offset", "tol", "covariance"))
    if not arrays.intercept and (np.ptp(arrays.X, axis=0) == 0)[arrays.X[0] != 0].any():
        raise UnsupportedError("a constant column is an intercept to lm_fit, though not to the formula")
    fit = lm_fit(arrays.X, arrays.Y, arrays.weights, arrays.offset, case.tol)
    covariance = resolve_covariance(case, arrays.row_indices)
    values = _apply_covariance(_extract_classical_values(fit, case), fit, covariance)
    return values | (_extract_predictions(fit, arrays.new.X, arrays.new.offset) if arrays.new else {})


def run_line(case: Case) -> QuantityValues:
    """Fit `case`, which must be a straight line, with `fit_line`."""
    arrays = get_subject_arrays(case, (), line=True)

    def fit_response(y: Any) -> QuantityValues:
        line = fit_line(arrays.X[:, 1], y)
        values = {"coef": np.array([line.intercept, line.slope]), "fitted": line.fitted, "residuals": line.residuals}
        if arrays.new is not None and np.isfinite(arrays.new.X).all():
            values["predict"] = line.predict(arrays.new.X[:, 1])
        return values

    return fit_each_response(arrays, fit_response)


def extract_values(fit: Fit, case: Case) -> QuantityValues:
    """Return all quantities of `fit`, with predictions for the new rows of `case`."""
    fit.state.require_rows_in_memory("a comparison with R")
    return _apply_covariance(_extract_classical_values(fit, case), fit, resolve_covariance(case))


def _apply_covariance(values: QuantityValues, fit: Fit, covariance: CovarianceLike) -> QuantityValues:
    """Replace the quantities that depend on the estimator. They are NaN if parity rejects it for these rows."""
    if covariance is None:
        return values
    names = [name for name in values if QUANTITIES[name].r_robust_code]
    if fit.coef.ndim > 1:
        return {name: value for name, value in values.items() if name not in names}
    try:
        summary = fit.summary(covariance=covariance)
    except FormulaError:
        raise
    except ParityError:
        return values | {name: np.full(values[name].shape, np.nan) for name in names}
    assert isinstance(summary, Summary)
    table = fit.state.expand_to_all_columns(summary.coefficients.values)
    robust_values = {
        "std_error": table[:, 1],
        "t_value": table[:, 2],
        "p_value": table[:, 3],
        "f_statistic": np.array(summary.f_statistic.value if summary.f_statistic else np.nan),
        "vcov": fit.vcov(covariance=covariance).values,
        "confint": fit.confint(covariance=covariance).values,
    }
    return values | {name: robust_values[name] for name in names}


def _extract_classical_values(fit: Fit, case: Case) -> QuantityValues:
    state, coef = fit.state, fit.coef
    has_one_response = coef.ndim == 1
    result = fit.summary()
    summaries = [result] if isinstance(result, Summary) else list(result.values())
    tables = state.expand_to_all_columns(np.stack([summary.coefficients.values for summary in summaries], axis=-1))
    by_response = {
        "std_error": tables[:, 1],
        "t_value": tables[:, 2],
        "p_value": tables[:, 3],
        "f_statistic": np.array(
            [summary.f_statistic.value if summary.f_statistic else np.nan for summary in summaries]
        ),
    }
    by_response |= {
        name: np.array([getattr(summary, name) for summary in summaries])
        for name in ("sigma", "r_squared", "adj_r_squared")
    }
    values: QuantityValues = {name: value[..., 0] if has_one_response else value for name, value in by_response.items()}
    values |= {
        "coef": coef.values,
        "fitted": store_array(fit.fitted.values),
        "residuals": store_array(fit.residuals.values),
    }
    values |= {"rank": np.array(fit.rank, float), "df_residual": np.array(fit.df_residual, float)}
    if has_one_response:
        values |= _extract_inference(fit)
    if state.from_arrays:
        return values
    matrix = state.matrix
    values["rows"] = store_array(
        np.arange(len(matrix), dtype=float) if matrix.rows is None else matrix.rows.astype(float)
    )
    values |= {"names": tuple(coef.index), "design": _extract_design(fit)}
    values["response"] = state.response.select_y()
    if has_one_response:
        values |= _extract_table("anova", fit.anova(), "df", "sum_sq", "f_value", "p_value")
    if has_one_response and not drop1.exceeds_limit(len(state.spec.formula_terms.droppable), len(matrix), matrix.width):
        values |= _extract_table("drop1", fit.drop1(), "df", "rss", "aic", "p_value")
    return values | ({} if case.new is None else _extract_predictions(fit, case.new, None))


def _extract_inference(fit: Fit) -> QuantityValues:
    values: QuantityValues = {"log_lik": np.array(fit.log_lik()), "aic": np.array(fit.aic())}
    values["bic"] = np.array(fit.bic())
    if not fit.rank:
        return values
    # These come first, because the influence measures cache several matrices of the same size in the fit.
    values |= {"vcov": store_array(fit.vcov().values), "confint": fit.confint().values}
    leverage = fit.hatvalues()
    weights = fit.weights if len(leverage) > fit.nobs else None
    if len(leverage) == fit.nobs:
        fitted_rows: Any = slice(None)
    else:  # the rows that na_action="exclude" put back are not compared
        fitted_rows = fit.residuals.notna().values[slice(None) if weights is None else weights.values != 0]
    values["hat_values"] = store_array(leverage.values[fitted_rows])
    for name in ("rstandard", "rstudent", "cooks_distance", "dffits"):
        values[name] = store_array(getattr(fit, name)().values[fitted_rows])
    return values | {"dfbetas": _extract_dfbetas(fit, fitted_rows)}


def _extract_design(fit: Fit) -> FloatArray:
    matrix = fit.state.matrix
    if len(matrix) * matrix.width <= _MAX_FRAME_ENTRIES:
        return store_array(fit.model_matrix().values)
    return stack_row_blocks(lambda rows: [matrix.build_block(rows).T], len(matrix), matrix.width)[0]


def _extract_dfbetas(fit: Fit, fitted_rows: Any) -> FloatArray:
    expand_columns, width = fit.state.expand_to_all_columns, fit.state.matrix.width
    if fit.nobs * width <= _MAX_FRAME_ENTRIES:
        return map_rows(lambda rows: expand_columns(rows.T).T, fit.dfbetas().values[fitted_rows])
    influence = Influence(fit.state)
    with np.errstate(all="ignore"):
        return stack_row_blocks(lambda rows: [expand_columns(influence.compute_dfbetas(rows)).T], fit.nobs, width)[0]


def _extract_table(prefix: str, table: pd.DataFrame, *columns: str) -> QuantityValues:
    by_name = dict(zip(table.columns, table.values.T, strict=True))
    return {f"{prefix}_terms": tuple(table.index)} | {f"{prefix}_{name}": by_name[name] for name in columns}


def _extract_predictions(fit: Fit, new: Any, offset: Any) -> QuantityValues:
    try:
        if fit.state.response.width > 1 or not fit.rank:
            return {"predict": fit.predict(new, offset=offset).to_numpy()}
        intervals = fit.predict(new, "confidence", se_fit=True, offset=offset).to_numpy()
    except FormulaError:
        raise
    except ParityError as error:
        return {"predict_refusal": (str(error),)}
    values = {"predict": intervals[:, 0], "confidence_interval": intervals[:, 1:3], "predict_se": intervals[:, 3]}
    return values | {"prediction_interval": fit.predict(new, "prediction", offset=offset).to_numpy()[:, 1:]}
