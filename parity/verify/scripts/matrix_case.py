"""A model of an R script as a case whose arrays are R's own, whatever the formula."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from parity.core.case import Case
from parity.core.script import ScriptModel
from parity.data.arrays import FloatArray, IndexArray
from parity.design.stored_design import MatrixCase, StoredDesign, attach_design
from parity.errors import ParityError
from parity.quantities import QUANTITIES
from parity.verify.tolerances.input_errors import estimate_term_errors


def build_matrix_case(
    model: ScriptModel, input_errors: ArrayLike | None = None, *, groups_columns: bool = True
) -> MatrixCase:
    """Return a private case whose model arrays are R's model matrix, response, weights, offset and terms.

    Its data holds those columns under generated names, and its formula fits them.

    Parameters
    ----------
    model : ScriptModel
        The case can be compared with `model.result`.
    input_errors : array_like, optional
        The absolute difference allowed between the subject's inputs and R's: one number for each column of the model
        matrix, and then one for each response or one for all. It widens the derived tolerances. The default is zero.
    groups_columns : bool
        Whether the formula joins the columns of a term with `cbind()`. Otherwise it lists each column as a term.
    """
    design = build_stored_design(model, input_errors)
    response_names = [f"y{index}" for index in range(design.Y.shape[1])]
    column_names = _generate_column_names(design)
    columns = dict(zip([*response_names, *column_names], [*design.Y.T, *design.X.T], strict=True))
    options = {name: name for name in ("weights", "offset") if getattr(design, name) is not None}
    columns |= {name: getattr(design, name) for name in options}
    terms = list(_map_generated_terms(design)) if groups_columns else column_names[design.has_intercept :]
    case = Case(
        model.name,
        f"{_format_matrix(response_names)} ~ {' + '.join([str(int(model.has_intercept)), *terms])}",
        pd.DataFrame(columns),
        weights=options.get("weights"),
        offset=options.get("offset"),
        na_action="exclude" if len(design.excluded_rows) else "omit",
        tol=model.tol,
    )
    return attach_design(case, design)


def build_stored_design(model: ScriptModel, input_errors: ArrayLike | None = None) -> StoredDesign:
    """Return R's inputs to the fit of `model`. `input_errors` is as for `build_matrix_case`."""
    data = model.data
    column_count, responses = data.design.shape[1], _get_responses(model)
    errors = np.zeros(column_count + responses.shape[1])
    if input_errors is not None:
        stated_errors = np.asarray(input_errors, float)
        errors[:column_count], errors[column_count:] = stated_errors[:column_count], stated_errors[column_count:]
    term_widths = np.bincount(_get_column_terms(model), minlength=len(model.term_labels) + 1)[1:]
    return StoredDesign(
        column_names=data.column_names,
        X=data.design,
        Y=responses,
        weights=data.weights,
        offset=data.offset,
        has_intercept=model.has_intercept,
        term_labels=model.term_labels,
        term_widths=tuple(term_widths.tolist()),
        droppable_terms=tuple(int(number) - 1 for number in np.ravel(model.result.inputs.get("droppable_terms", ()))),
        input_errors=errors,
        excluded_rows=_find_excluded_rows(model),
    )


def estimate_input_errors(model: ScriptModel, *, has_same_variables: bool = False) -> FloatArray:
    """Return how far two correct evaluations of each column of the model matrix, and of each response, may differ.

    The estimate uses only R's values and labels. With `has_same_variables`, both evaluations start from identical
    data; otherwise each has parsed and prepared its own.
    """
    column_terms = _get_column_terms(model)
    errors = np.zeros(len(column_terms))
    for term_number, label in enumerate(model.term_labels, start=1):
        is_in_term = column_terms == term_number
        columns = model.data.design[:, is_in_term]
        errors[is_in_term] = estimate_term_errors(model, label, columns, has_same_variables=has_same_variables)
    response_label = model.formula.partition("~")[0].strip()
    response_errors = estimate_term_errors(
        model, response_label, _get_responses(model), has_same_variables=has_same_variables
    )
    return np.append(errors, response_errors)


def map_generated_labels(design: StoredDesign, labels: tuple[str, ...], *, are_terms: bool) -> tuple[str, ...]:
    """Return R's label for each column or term of the formula that `build_matrix_case` generates for `design`."""
    r_column_names = dict(zip(_generate_column_names(design), design.column_names, strict=True))
    r_labels = _map_generated_terms(design) if are_terms else r_column_names
    # A column of a matrix is labelled by the call of cbind(), followed by its own name.
    return tuple(r_labels.get(label if are_terms else label.rpartition(")")[2], label) for label in labels)


def remove_excluded_rows(model: ScriptModel) -> ScriptModel:
    """Return `model` without the NA that `na.exclude` inserts into its per-row quantities."""
    excluded_rows = _find_excluded_rows(model)
    if not len(excluded_rows):
        return model
    values = dict(model.result.values)
    padded_length = len(model.data.design) + len(excluded_rows)
    for name, value in model.result.values.items():
        if QUANTITIES[name].per_row and len(value) == padded_length:
            values[name] = np.delete(value, excluded_rows, axis=0)
    return replace(model, result=replace(model.result, values=values))


def _get_responses(model: ScriptModel) -> FloatArray:
    return model.data.response.reshape(len(model.data.response), -1)


def _get_column_terms(model: ScriptModel) -> IndexArray:
    """Return the one-based term of each column of the model matrix, or 0 for the intercept."""
    column_terms = np.ravel(model.result.inputs.get("column_terms", ())).astype(np.intp)
    if len(column_terms) != model.data.design.shape[1]:
        raise ParityError(f"cannot check {model.name}: R did not report the term of each column of its model matrix")
    return column_terms


def _find_excluded_rows(model: ScriptModel) -> IndexArray:
    residuals = np.asarray(model.result.values.get("residuals", ()))
    if len(residuals) <= len(model.data.design):
        return np.zeros(0, np.intp)
    return np.flatnonzero(np.isnan(residuals.reshape(len(residuals), -1)).all(axis=1))


def _generate_column_names(design: StoredDesign) -> list[str]:
    return [f"x{index}" for index in range(design.X.shape[1])]


def _map_generated_terms(design: StoredDesign) -> dict[str, str]:
    """Return R's label of each term that has a column, by the generated term."""
    column_names = _generate_column_names(design)
    terms = zip(design.term_columns, design.term_labels, strict=True)
    return {_format_matrix(column_names[columns]): label for columns, label in terms if column_names[columns]}


def _format_matrix(column_names: list[str]) -> str:
    return column_names[0] if len(column_names) == 1 else f"cbind({', '.join(column_names)})"
