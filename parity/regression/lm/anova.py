"""Analysis of variance: of one model's terms in order, between nested models, and for each term dropped."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from parity.core.covariance import Covariance
from parity.core.options import DEFAULT_TOL
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.regression.inference.distributions import compute_f_p_value
from parity.regression.inference.wald import compute_restriction_f, make_zero_restrictions
from parity.regression.lm.display import AnovaTable, format_model
from parity.regression.lm.error_model import estimate_error_model
from parity.regression.lm.state import LinearModelState, RowProperty, make_name_index
from parity.regression.printing.hypotheses import wrap_formula
from parity.regression.printing.tables import NESTED_WALD_HEADERS, Headers

_TITLE = "Analysis of Variance Table\n\n"


def make_anova_table(
    heading: str, rows: pd.Index, headers: Headers | None = None, /, **columns: FloatArray
) -> AnovaTable:
    """Create a table of `columns` that prints under `heading`."""
    return AnovaTable.from_values(
        heading, rows, make_name_index(tuple(columns)), np.array(list(columns.values()), float).T, headers
    )


def _get_rss(state: LinearModelState) -> float:
    return float(state.solution.residual_norms[0] ** 2)


def compute_sequential_anova(state: LinearModelState) -> AnovaTable:
    """Return the sum of squares that each term adds to the terms before it, with its F test."""
    kept, squared_effects = state.solution.kept, state.solution.effects[:, 0] ** 2
    effects_by_term = []
    for label, columns in _list_terms(state):
        start, stop = kept.searchsorted([columns.start, columns.stop])
        if stop > start:  # R omits a term whose columns are all aliased
            effects_by_term.append((label, squared_effects[start:stop]))
    df = np.array([*(len(squares) for _, squares in effects_by_term), state.df_residual], float)
    sum_sq = np.array([*(squares.sum() for _, squares in effects_by_term), _get_rss(state)])
    mean_sq = sum_sq / df
    f_value = np.append(mean_sq[:-1] / mean_sq[-1], np.nan)
    return make_anova_table(
        f"{_TITLE}Response: {state.response.names[0]}",
        make_name_index((*(label for label, _ in effects_by_term), "Residuals")),
        df=df,
        sum_sq=sum_sq,
        mean_sq=mean_sq,
        f_value=f_value,
        p_value=compute_f_p_value(f_value, df, df[-1]),
    )


def _list_terms(state: LinearModelState) -> list[tuple[str, slice]]:
    """Return the label and the columns of each term after the intercept. For `lm_fit`, each column is a term."""
    if state.from_arrays:
        columns = [(name, slice(index, index + 1)) for index, name in enumerate(state.matrix.names)]
        return columns[1:] if state.intercept_index == 0 else columns
    terms = state.spec.formula_terms
    return list(zip(terms.labels, state.spec.term_slices[terms.intercept :], strict=True))


def list_predictor_terms(state: LinearModelState) -> list[tuple[str, slice]]:
    """Return the label and the columns of each term except the intercept, which `lm_fit` allows in any column."""
    return [(label, columns) for label, columns in _list_terms(state) if columns.start != state.intercept_index]


def compare_nested_models(models: Sequence[LinearModelState]) -> AnovaTable:
    """Test each model against the one before it, with the residual variance of the largest model."""
    for number, model in enumerate(models[1:], 2):
        _check_comparable(models[0], model, number)
    res_df = np.array([model.df_residual for model in models], float)
    rss = np.array([_get_rss(model) for model in models])
    df, sum_sq = np.append(np.nan, res_df[:-1] - res_df[1:]), np.append(np.nan, rss[:-1] - rss[1:])
    largest_index = res_df.argmin()
    f_value = sum_sq / df / (rss[largest_index] / res_df[largest_index])
    f_value[(df == 0) | (f_value < 0)] = np.nan
    return make_anova_table(
        _TITLE + _format_model_list([model.spec.formula_terms.text for model in models]),
        pd.RangeIndex(1, len(models) + 1),
        res_df=res_df,
        rss=rss,
        df=df,
        sum_sq=sum_sq,
        f_value=f_value,
        p_value=compute_f_p_value(f_value, np.abs(df), res_df[largest_index]),
    )


def compute_nested_wald_tests(models: Sequence[LinearModelState], covariance: Covariance) -> AnovaTable:
    """Test each model against the one before it, with the covariance of the larger, as `lmtest::waldtest` does."""
    table = compare_nested_models(models)
    f_values, p_values = np.full((2, len(models)), np.nan)
    for index in range(1, len(models)):
        smaller, larger = sorted(models[index - 1 : index + 1], key=lambda model: model.rank)
        description = f"models {index} and {index + 1}"
        added_indices = _find_added_coefficients(smaller, larger, description)
        error_model = estimate_error_model(larger, covariance, "a Wald test")
        f_values[index] = compute_restriction_f(
            make_zero_restrictions(larger.solution, added_indices[::-1]),
            len(added_indices),
            error_model.sigma,
            error_model.relative_covariance,
            f"the difference between {description}",
        )
        p_values[index] = compute_f_p_value(f_values[index], len(added_indices), larger.df_residual)
    return make_anova_table(
        "Wald test\n\n" + _format_model_list([wrap_formula(format_model(model)) for model in models]),
        table.index,
        NESTED_WALD_HEADERS,
        **{name: table[name].to_numpy() for name in table.columns} | {"f_value": f_values, "p_value": p_values},
    )


def _format_model_list(formulas: Sequence[str]) -> str:
    number_width = len(str(len(formulas)))
    return "\n".join(f"Model {number:>{number_width}}: {formula}" for number, formula in enumerate(formulas, 1))


def _find_added_coefficients(smaller: LinearModelState, larger: LinearModelState, description: str) -> list[int]:
    """Return the indices, among the kept columns of `larger`, of the coefficients that `smaller` lacks."""
    smaller_names, larger_names = (model.names[model.solution.kept] for model in (smaller, larger))
    added_indices = np.flatnonzero(~larger_names.isin(smaller_names))
    if not len(added_indices) or len(added_indices) != larger.rank - smaller.rank:
        raise ParityError(
            f"{description} are not nested by name: a Wald test needs one model to have all the coefficients of the "
            "other, and more. Use test_hypothesis on the larger model"
        )
    if not smaller.has_same(RowProperty.OFFSET, larger):
        raise ParityError(f"{description} have different offsets: use test_hypothesis on the larger model")
    return [int(index) for index in added_indices]


def _check_comparable(first: LinearModelState, other: LinearModelState, number: int) -> None:
    if not first.has_same(RowProperty.LABELS, other):
        first_count, other_count = len(first.matrix), len(other.matrix)
        counts = f"{first_count} each" if first_count == other_count else f"{first_count} and {other_count}"
        raise ParityError(f"models 1 and {number} were fitted to different rows ({counts}): fit both to the same")
    if not first.has_same(RowProperty.RESPONSE, other):
        raise ParityError(f"models 1 and {number} have different responses, so their rows cannot be compared")
    if not first.has_same(RowProperty.WEIGHTS, other):
        raise ParityError(f"models 1 and {number} have different weights")


def _delete_term(state: LinearModelState, term_index: int) -> tuple[int, float]:
    """Return the rank and the residual norm without a term. An exact fit is refitted, so that it stays exact."""
    matrix = state.positive_weight_matrix
    if not (state.solution.is_exact or state.can_deletion_change_aliasing):
        columns = matrix.term_slices[term_index]
        return state.rank - (columns.stop - columns.start), state.solution.compute_deletion_norm(columns)
    # R's drop1 refits with the default tol, whatever the model's was.
    solution = state.solve_submodel(matrix.drop_term(term_index), DEFAULT_TOL)
    return len(solution.kept), solution.residual_norms[0]


def compute_single_term_deletions(state: LinearModelState) -> AnovaTable:
    """Refit without each term that no higher-order term contains, and test the difference."""
    if state.from_arrays:
        raise ParityError("drop1 needs a model with terms: fit it with lm")
    terms = state.spec.formula_terms
    deletions = [_delete_term(state, index + terms.intercept) for index in terms.droppable]
    ranks, residual_norms = np.array([(state.rank, state.solution.residual_norms[0]), *deletions], float).T
    rss = residual_norms**2
    df, sum_sq = np.append(np.nan, ranks[0] - ranks[1:]), np.append(np.nan, rss[1:] - rss[0])
    f_value = np.where(df > 0, sum_sq / df / (rss[0] / state.df_residual), np.nan)
    n = len(state.matrix)
    return make_anova_table(
        f"Single term deletions\n\nModel:\n{terms.text}",
        make_name_index(("<none>", *(terms.labels[index] for index in terms.droppable))),
        df=df,
        sum_sq=sum_sq,
        rss=rss,
        aic=n * np.log(rss / n) + 2 * ranks,
        f_value=f_value,
        p_value=compute_f_p_value(f_value, df, state.df_residual),
    )
