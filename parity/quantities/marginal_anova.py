"""The analysis of variance with type II and type III sums of squares, as in `car::Anova`.

The module defines no quantities of its own: for a case with an `ss_type`, its table supplies those of `anova.py`.
"""

from dataclasses import dataclass, replace

import numpy as np

from parity.core.blocks import map_rows
from parity.core.options import DEFAULT_TOL
from parity.quantities.definition import Labels, QuantityGroup
from parity.quantities.interval import Interval, stack_intervals
from parity.quantities.model import ResponseModel, cache_per_model
from parity.quantities.refusals import (
    REFUSED_ARRAY,
    REFUSED_SCALAR,
    catch_r_error,
    format_r_rescaled_fit,
    is_perfect_fit,
)
from parity.quantities.wald import Restrictions, compute_hypothesis_sum_sq, compute_wald_test, is_wald_test_defined

GROUPS: tuple[QuantityGroup, ...] = ()

_R_CLASSICAL_TABLE = catch_r_error("car::Anova(model, type = ss_type)")
_R_ROBUST_TABLE = catch_r_error(
    f"car::Anova({format_r_rescaled_fit('corrected_fit')}, type = ss_type, vcov. = robust_vcov)"
)
# With aliased columns car evaluates the formula again, which the formula's restricted environment does not allow.
# This is the same model, with each variable of the model frame as a column v1, v2, ... of its own data.
_R_FIT_OF_EVALUATED_VARIABLES = (
    'local({ factors <- attr(fit$terms, "factors"); ids <- paste0("v", seq_len(nrow(factors))); '
    "columns <- setNames(fit$model[seq_along(ids)], ids); "
    "columns$v1 <- as.double(columns$v1) - if (is.null(fit$offset)) 0 else c(fit$offset); "
    "columns$w <- if (is.null(fit$weights)) 1 else fit$weights; "
    'terms <- apply(factors > 0, 2, function(is_used) paste(ids[is_used], collapse = ":")); '
    "codings <- if (length(fit$contrasts)) "
    "setNames(fit$contrasts, ids[match(names(fit$contrasts), names(fit$model))]); "
    'formula <- reformulate(terms, "v1", attr(fit$terms, "intercept") == 1); '
    'do.call("lm", list(formula, columns, weights = quote(w), contrasts = codings, tol = case$tol)) })'
)
# A replacement for anova() that returns car's table with the same column names, and no rows if car stops.
R_MARGINAL_ANOVA = (
    'function(fit) { ss_type <- case[["ss_type"]]; '
    'labels <- attr(fit$terms, "term.labels"); is_aliased <- anyNA(coef(fit)) && length(labels) > 0; '
    f"model <- {format_r_rescaled_fit(f'if (is_aliased) {_R_FIT_OF_EVALUATED_VARIABLES} else fit')}; "
    f"table <- if (length(coef(fit))) {_R_CLASSICAL_TABLE}; "
    # car inverts an unscaled matrix, which fails for columns of very different sizes. That is no refusal of the table.
    "if (is.null(table) && fit$rank > 0 && !anyNA(coef(fit)) && deviance(model) > 0) stop(); "
    'if (is_aliased && !is.null(table)) rownames(table) <- c(labels, "Residuals"); '
    "columns <- list(table$Df, table$`Sum Sq` / model$weight_factor, table$`F value`, table$`Pr(>F)`); "
    'if (!is.null(case[["covariance"]]) && !is.null(table)) { '
    f"robust <- {_R_ROBUST_TABLE}; undefined <- NA * table$Df; "
    "columns[2:4] <- list(undefined); "
    'if (!is.null(robust)) columns[3:4] <- list(robust[["F"]], robust$`Pr(>F)`) }; '
    'structure(lapply(columns, as.double), names = c("Df", "Sum Sq", "F value", "Pr(>F)"), '
    'row.names = as.character(rownames(table)), class = "data.frame") }'
)


@dataclass(frozen=True)
class AnovaTable:
    """The columns of an analysis of variance, whose last row is that of the residuals."""

    terms: Labels
    df: Interval
    sum_sq: Interval
    f_value: Interval
    p_value: Interval


@dataclass(frozen=True)
class _TermTest:
    """The test of `columns` in the model without `omitted_columns`."""

    label: str
    columns: list[int]
    omitted_columns: list[int]


_REFUSED = AnovaTable((), REFUSED_ARRAY, REFUSED_ARRAY, REFUSED_ARRAY, REFUSED_ARRAY)

type _Row = tuple[int, Interval, Interval, Interval]  # df, sum of squares, F and p-value


def _list_term_tests(model: ResponseModel, *, is_type_3: bool) -> list[_TermTest]:
    arrays = model.arrays
    terms = arrays.frame.terms
    term_columns = [list(range(columns.start, columns.stop)) for columns in arrays.term_columns]
    tests = [_TermTest("(Intercept)", [0], [])] if is_type_3 and arrays.intercept else []
    for label, term, columns in zip(terms.labels, terms.terms, term_columns, strict=True):
        omitted_columns = [
            index
            for other_term, other_columns in zip(terms.terms, term_columns, strict=True)
            if not is_type_3 and set(term) < set(other_term)
            for index in other_columns
        ]
        tests.append(_TermTest(label, columns, omitted_columns))
    return tests


def _test_by_restrictions(model: ResponseModel, test: _TermTest) -> _Row:
    matrix = np.eye(model.rank)[test.omitted_columns + test.columns]
    restrictions = Restrictions(matrix, np.zeros(len(matrix)), len(test.omitted_columns))
    is_classical = model.arrays.case.covariance is None
    sum_sq = compute_hypothesis_sum_sq(model, restrictions) if is_classical else REFUSED_SCALAR
    return len(test.columns), sum_sq, *compute_wald_test(model, restrictions)


def _refit_without(model: ResponseModel, columns: list[int]) -> tuple[int, Interval]:
    submodel = replace(model.arrays, X=map_rows(lambda rows: np.delete(rows, columns, axis=1), model.arrays.X))
    return model.primitives.refit_model(submodel, slice(0, 0), DEFAULT_TOL)


@cache_per_model
def _get_error_term(model: ResponseModel) -> tuple[int, Interval]:
    """Return the residual degrees of freedom and norm. car refits an aliased model with the default tol."""
    if model.rank == model.arrays.X.shape[1] or model.arrays.case.tol == DEFAULT_TOL:
        return model.df_residual, model.residual_norm
    rank, residual_norm = _refit_without(model, [])
    return model.df_residual + model.rank - rank, residual_norm


def _test_by_refits(model: ResponseModel, test: _TermTest) -> _Row:
    """Compare two fits, since a column that the full model aliases may be needed once another is removed."""
    larger_rank, larger_norm = _refit_without(model, test.omitted_columns)
    smaller_rank, smaller_norm = _refit_without(model, test.omitted_columns + test.columns)
    df = larger_rank - smaller_rank
    if df == 0:
        return 0, REFUSED_SCALAR, REFUSED_SCALAR, REFUSED_SCALAR
    difference = smaller_norm.square() - larger_norm.square()
    sum_sq = Interval(np.maximum(difference.midpoint, 0), difference.radius)
    df_residual, residual_norm = _get_error_term(model)
    return df, sum_sq, *model.compute_f_test(sum_sq / residual_norm.square(), np.array(df), df_residual)


def compute_marginal_table(model: ResponseModel) -> AnovaTable:
    """Return the table for the case's `ss_type` and covariance. It has no rows where car stops."""
    arrays = model.arrays
    is_classical = arrays.case.covariance is None
    is_type_3 = arrays.case.ss_type == 3 or not arrays.term_columns  # car substitutes it for an intercept alone
    has_aliased_columns = model.rank < arrays.X.shape[1]
    is_undefined = not arrays.X.shape[1] or is_perfect_fit(model)
    if is_undefined or (has_aliased_columns and is_type_3):
        return _REFUSED
    tests = _list_term_tests(model, is_type_3=is_type_3)
    rows = [(_test_by_refits if has_aliased_columns else _test_by_restrictions)(model, test) for test in tests]
    max_df = max(len(test.columns) for test in tests)
    if not is_classical and (has_aliased_columns or not is_wald_test_defined(model, max_df)):
        rows = [(df, REFUSED_SCALAR, REFUSED_SCALAR, REFUSED_SCALAR) for df, *_ in rows]
    df_residual, residual_norm = _get_error_term(model)
    rss = residual_norm.square().add_radius(model.rounding_error * residual_norm.midpoint**2)
    rows.append((df_residual, rss if is_classical else REFUSED_SCALAR, REFUSED_SCALAR, REFUSED_SCALAR))
    dfs, sums_sq, f_values, p_values = zip(*rows, strict=True)
    return AnovaTable(
        terms=(*(test.label for test in tests), "Residuals"),
        df=Interval(np.array(dfs)),
        sum_sq=stack_intervals(sums_sq),
        f_value=stack_intervals(f_values),
        p_value=stack_intervals(p_values),
    )
