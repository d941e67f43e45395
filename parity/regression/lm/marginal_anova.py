"""Type II and type III tests of the terms of a model, as in `car::Anova`."""

import warnings
from dataclasses import replace

import numpy as np

from parity.core.covariance import Covariance
from parity.core.options import DEFAULT_TOL
from parity.design.model_matrix import ModelMatrix, NumericColumns, make_column_slices
from parity.errors import ParityError, ParityWarning
from parity.regression.inference.covariance import compute_max_rank, warn_of_undefined_result
from parity.regression.inference.distributions import compute_f_p_value
from parity.regression.inference.wald import (
    SingularRestrictionsError,
    compute_restriction_f,
    make_zero_restrictions,
)
from parity.regression.lm.anova import list_predictor_terms, make_anova_table
from parity.regression.lm.display import AnovaTable, format_aliased_names
from parity.regression.lm.error_model import estimate_error_model
from parity.regression.lm.state import LinearModelState, make_name_index
from parity.regression.printing.tables import MARGINAL_HEADERS, MARGINAL_WALD_HEADERS

_WARNING_STACK_LEVEL = 4


def compute_marginal_anova(state: LinearModelState, ss_type: int, covariance: Covariance | None) -> AnovaTable:
    """Test each term after all others (type 3), or after those that do not contain it (type 2)."""
    terms = list_predictor_terms(state)
    has_aliased_columns = state.rank < state.matrix.width
    if not state.matrix.width:
        raise ParityError("the model has no terms to test")
    if ss_type == 2 and not terms:
        message = "the model has only an intercept, so the type III test is substituted, as in R"
        warnings.warn(message, ParityWarning, stacklevel=_WARNING_STACK_LEVEL)
        ss_type = 3
    if has_aliased_columns and (ss_type == 3 or covariance is not None):
        raise ParityError(
            f"{'type III' if ss_type == 3 else 'Wald'} tests are undefined with aliased coefficients "
            f"({format_aliased_names(state)}): remove them, or use ss_type=2 without covariance"
        )
    if has_aliased_columns and state.options.tol != DEFAULT_TOL:  # car refits such a model with the default tol
        solution = state.solve_submodel(state.positive_weight_matrix, DEFAULT_TOL)
        state = replace(state, solution=solution)
    error_model = estimate_error_model(state, covariance, f"anova(ss_type={ss_type})")
    if ss_type == 3:
        _warn_of_uncentred_contrasts(state)
        if (index := state.intercept_index) is not None:
            terms.insert(0, (state.matrix.names[index], slice(index, index + 1)))

    all_columns = list(range(state.matrix.width))
    rows = []
    for term_index, (label, columns) in enumerate(terms):
        containing_terms = [terms[index][1] for index in _find_containing_terms(state, term_index, ss_type)]
        if has_aliased_columns:
            df, norm = _refit_with_term_last(state, columns, containing_terms)
            f_value = (norm / error_model.sigma) ** 2 / df if df else np.nan
        else:
            # From last to first, the restrictions on trailing columns are already triangular.
            indices = [index for term in (*containing_terms[::-1], columns) for index in all_columns[term][::-1]]
            restrictions = make_zero_restrictions(state.solution, indices)
            df = columns.stop - columns.start
            norm = float(np.hypot.reduce(restrictions.discrepancies[-df:])) if covariance is None else np.nan
            try:
                f_value = compute_restriction_f(
                    restrictions, df, error_model.sigma, error_model.relative_covariance, f"the term {label!r}"
                )
            except SingularRestrictionsError as error:
                if df > compute_max_rank(state, covariance):  # car stops too
                    raise
                warn_of_undefined_result(f"{error}. Its F statistic is NaN")
                f_value = np.nan
        rows.append((df, norm, f_value))
    rows.append((state.df_residual, state.solution.residual_norms[0] if covariance is None else np.nan, np.nan))

    dfs, norms, f_values = np.array(rows, float).T
    title = "Anova Table" if covariance is None else "Analysis of Deviance Table"
    return make_anova_table(
        f"{title} (Type {'I' * ss_type} tests)\n\nResponse: {state.response.names[0]}",
        make_name_index((*(label for label, _ in terms), "Residuals")),
        MARGINAL_HEADERS if covariance is None else MARGINAL_WALD_HEADERS,
        df=dfs,
        sum_sq=norms**2,
        mean_sq=norms**2 / dfs,
        f_value=f_values,
        p_value=compute_f_p_value(f_values, dfs, state.df_residual),
    )


def _find_containing_terms(state: LinearModelState, term_index: int, ss_type: int) -> list[int]:
    """Return the indices of the terms that the test of a term assumes to be zero."""
    if ss_type == 3 or state.from_arrays:
        return []
    terms = state.spec.formula_terms.terms
    variables = set(terms[term_index])
    return [index for index in range(term_index + 1, len(terms)) if variables.issubset(terms[index])]


def _refit_with_term_last(state: LinearModelState, columns: slice, omitted_terms: list[slice]) -> tuple[int, float]:
    """Return the rank and the norm of the effects that `columns` add to all others except `omitted_terms`.

    The factorisation of the fit cannot supply these: an aliased column may be needed once another is removed.
    """
    matrix = state.positive_weight_matrix
    if state.from_arrays:
        matrix = _split_into_single_columns(matrix)
    formula_indices = [index for index, term in enumerate(matrix.term_slices) if term not in omitted_terms]
    tested_index = matrix.term_slices.index(columns)
    reordered = matrix.select_terms([*(index for index in formula_indices if index != tested_index), tested_index])
    solution = state.solve_submodel(reordered, DEFAULT_TOL)
    effects = solution.effects[solution.kept >= reordered.term_slices[-1].start, 0]
    norm = float(np.hypot.reduce(effects, initial=0))

    # Whether a nearly aliased column is kept depends on the column order, and R uses that of the formula.
    formula_solution = state.solution
    if omitted_terms:
        formula_solution = state.solve_submodel(matrix.select_terms(formula_indices), DEFAULT_TOL)
    rank_change = len(formula_solution.kept) - len(solution.kept)
    if rank_change:
        sum_sq = norm**2 + solution.residual_norms[0] ** 2 - formula_solution.residual_norms[0] ** 2
        norm = float(np.sqrt(abs(sum_sq)))
    df = max(len(effects) + rank_change, 0)
    return df, norm if df else np.nan


def _split_into_single_columns(matrix: ModelMatrix) -> ModelMatrix:
    """Return the matrix of a fit to arrays with each column as a term of its own."""
    [columns] = matrix.terms
    assert isinstance(columns, NumericColumns)
    values = columns.data[:].reshape(matrix.data_length, -1)
    terms = [NumericColumns(column, 1) for column in values.T]
    return replace(matrix, terms=terms, term_slices=make_column_slices([1] * matrix.width))


def _warn_of_uncentred_contrasts(state: LinearModelState) -> None:
    """Warn if a factor in an interaction has contrasts that do not sum to zero."""
    variables = state.spec.formula_terms.variables
    factor_names = dict.fromkeys(
        variables[index].text
        for term in state.spec.terms
        for index, coding in term
        if len(term) > 1
        and coding is not None
        and coding.shape[1] < len(coding)
        and (np.abs(coding.sum(axis=0)) > DEFAULT_TOL * np.abs(coding).sum(axis=0)).any()
    )
    if factor_names:
        warnings.warn(
            f"type III tests depend on the contrasts, and those of {', '.join(factor_names)} do not sum to zero: under "
            "treatment contrasts a term inside an interaction is tested at the reference level only. "
            f"Fit with contrasts={dict.fromkeys(factor_names, 'contr.sum')}, or use ss_type=2",
            ParityWarning,
            stacklevel=_WARNING_STACK_LEVEL + 1,
        )
