"""The causes for which a port has other columns or another response than R, in the same rows."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from parity.core.script import ModelData, ScriptModel
from parity.data.arrays import FloatArray
from parity.verify.scripts import causes
from parity.verify.scripts.causes import Explanation
from parity.verify.scripts.column_matching import Column, is_constant, normalize_label
from parity.verify.scripts.data_alignment import DataAlignment
from parity.verify.scripts.factor_causes import explain_factors, get_input_frame, list_numbers
from parity.verify.scripts.row_matching import ColumnPair
from parity.verify.scripts.value_causes import explain_values

_MAX_COLUMN_PAIRS = 25
_MAX_PRODUCTS = 2000
_SPAN_RTOL = 1e-9


def explain_design(model: ScriptModel, port_data: ModelData, alignment: DataAlignment) -> Explanation | None:
    """Return the first cause that reproduces a column that only one side has."""
    r_columns, port_columns = alignment.unmatched_r_columns, alignment.unmatched_port_columns
    if explanation := _explain_swap(alignment) or _explain_intercept(alignment):
        return explanation
    if not port_columns:
        is_interaction = all(_is_product(column, alignment.r.design) for column in r_columns)
        cause = causes.INTERACTION_OMITTED if is_interaction else causes.TERM_OMITTED
        return Explanation(cause, "") if _are_whole_terms(model, alignment) else None
    if not r_columns:
        if not any(column.values.any() for column in port_columns):
            return Explanation(causes.UNUSED_LEVEL, "these columns are zero in every row")
        is_interaction = all(_is_product(column, alignment.port.design) for column in port_columns)
        return Explanation(causes.INTERACTION_ADDED if is_interaction else causes.TERM_ADDED, "")
    if explanation := explain_factors(model, port_data, alignment):
        return explanation
    has_same_span = _has_same_span(alignment.r.design, alignment.port.design)
    is_polynomial = any("poly(" in column.name.lower() for column in (*r_columns, *port_columns))
    if has_same_span and is_polynomial and _is_orthonormal(r_columns) != _is_orthonormal(port_columns):
        return Explanation(causes.POLYNOMIAL, f"only {'R' if _is_orthonormal(r_columns) else 'the port'} is orthogonal")
    r_inputs = _list_inputs(model, alignment)
    for r_column, port_column in islice(_generate_pairs(r_columns, port_columns), _MAX_COLUMN_PAIRS):
        if explanation := explain_values(r_column, port_column.values, r_inputs):
            return explanation
    return Explanation(causes.BASIS, "") if has_same_span else None


def explain_response(model: ScriptModel, alignment: DataAlignment) -> Explanation | None:
    """Return the cause for which the port has another response than R."""
    if explanation := _explain_swap(alignment):
        return explanation
    for r_column, port_column in zip(alignment.r.responses, alignment.port.responses, strict=False):
        if not r_column.matches(port_column.values):
            return explain_values(r_column, port_column.values, _list_inputs(model, alignment))
    return None


def explain_offset(model: ScriptModel, alignment: DataAlignment) -> Explanation | None:
    """Return the cause for which the port has another offset than R."""
    if not alignment.port.offset.values.any():
        return Explanation(causes.OFFSET_OMITTED, "")
    return explain_values(alignment.r.offset, alignment.port.offset.values, _list_inputs(model, alignment))


def _list_inputs(model: ScriptModel, alignment: DataAlignment) -> list[FloatArray]:
    """Return R's numeric variables that are not themselves columns of the model."""
    numbers = list_numbers(get_input_frame(model), alignment.rows.r_rows)
    unmatched_names = {column.name for column in (*alignment.unmatched_r_columns, *alignment.r.responses)}
    return [values for name, values in numbers.items() if name not in unmatched_names]


def _explain_swap(alignment: DataAlignment) -> Explanation | None:
    r_response, port_response = alignment.r.responses[0], alignment.port.responses[0]
    if not any(r_response.matches(column.values) for column in alignment.unmatched_port_columns):
        return None
    for column in alignment.unmatched_r_columns:
        if column.matches(port_response.values):
            return Explanation(causes.SWAPPED_RESPONSE, f"the port regresses `{column.name}` on `{r_response.name}`")
    return None


def _explain_intercept(alignment: DataAlignment) -> Explanation | None:
    """Confirm that one side lacks the intercept, and has at most the indicator of a reference level in its place."""
    sides = (
        (causes.INTERCEPT_OMITTED, alignment.unmatched_r_columns, alignment.unmatched_port_columns),
        (causes.INTERCEPT_ADDED, alignment.unmatched_port_columns, alignment.unmatched_r_columns),
    )
    for cause, columns, other_columns in sides:
        if len(columns) == 1 and (columns[0].values == 1).all():
            if not other_columns:
                return Explanation(cause, "")
            if _has_same_span(alignment.r.design, alignment.port.design):
                return Explanation(cause, "one side has an indicator for every level in its place")
    return None


def _are_whole_terms(model: ScriptModel, alignment: DataAlignment) -> bool:
    column_terms = np.ravel(model.result.inputs["column_terms"])
    is_matched = np.array([index is not None for index in alignment.column_order], bool)
    return not np.isin(column_terms[~is_matched], column_terms[is_matched]).any()


def _is_product(column: Column, columns: Sequence[Column]) -> bool:
    if ":" in column.name:
        return True
    factors = [other.values for other in columns if other is not column and not is_constant(other.values)]
    return any(column.matches(first * second) for first, second in islice(combinations(factors, 2), _MAX_PRODUCTS))


def _generate_pairs(r_columns: Sequence[Column], port_columns: Sequence[Column]) -> Iterator[ColumnPair]:
    """Yield the pairs that could be meant as the same column, beginning with main effects of the same name."""
    port_by_label = {normalize_label(column.name): column for column in port_columns}
    r_labels = {normalize_label(column.name) for column in r_columns}
    unnamed_columns = [column for column in port_columns if normalize_label(column.name) not in r_labels]
    for r_column in r_columns:  # R lists main effects first.
        namesake = port_by_label.get(normalize_label(r_column.name))
        for port_column in [namesake] if namesake else unnamed_columns:
            yield r_column, port_column


def _is_orthonormal(columns: Sequence[Column]) -> bool:
    return any(np.isclose(column.values @ column.values, 1, rtol=1e-9) for column in columns)


def _has_same_span(r_columns: Sequence[Column], port_columns: Sequence[Column]) -> bool:
    matrices = [np.column_stack([column.values for column in columns]) for columns in (r_columns, port_columns)]
    if not all(np.isfinite(matrix).all() for matrix in matrices):
        return False
    first, second = (matrix / np.maximum(np.linalg.norm(matrix, axis=0), np.finfo(float).tiny) for matrix in matrices)
    return all(
        np.linalg.norm(other - basis @ np.linalg.lstsq(basis, other)[0]) < _SPAN_RTOL
        for basis, other in ((first, second), (second, first))
    )
