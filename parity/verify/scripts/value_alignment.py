"""A port's quantities in the order of R's rows, columns and terms."""

import numpy as np

from parity.core.result import LIBRARY_KEY, QuantityValues
from parity.core.script import PortModel, ScriptModel
from parity.data.arrays import FloatArray, IndexArray
from parity.design.aliasing import insert_aliased_nan
from parity.quantities import QUANTITIES, Axis
from parity.verify.comparison import find_kept_columns
from parity.verify.scripts.data_alignment import DataAlignment
from parity.verify.scripts.data_check import lacks_only_aliased_columns

_UNALIGNED_KEYS = (LIBRARY_KEY, "rows", "design", "response")


def align_values(model: ScriptModel, port: PortModel, alignment: DataAlignment) -> tuple[QuantityValues, set[str]]:
    """Return the port's quantities under R's labels and in R's order, and the names of those that have no counterpart.

    A table by term has none if the port groups the same columns into other terms, as with hand-made indicators.
    """
    values = {name: value for name, value in port.values.items() if name not in _UNALIGNED_KEYS}
    _remove_padding(values, len(port.data.design))
    r_index_by_port_index = _pair_all_columns(alignment)
    port_order = sorted(range(len(port.data.column_names)), key=lambda index: r_index_by_port_index.get(index, np.inf))
    incomparable_quantities = _align_terms(model, values, r_index_by_port_index)
    kept_columns = find_kept_columns(values) if isinstance(values.get("coef"), np.ndarray) else port_order
    orders = {Axis.COEFFICIENT: [np.array(port_order, np.intp), _restrict_order(port_order, kept_columns)]}
    if (row_order := alignment.row_order) is not None:
        weighted_rows = np.flatnonzero(alignment.all_port.weights.values)
        orders[Axis.ROW] = [row_order]
        orders[Axis.WEIGHTED_ROW] = [row_order, _restrict_order(row_order, weighted_rows)]
    for name, value in values.items():
        if name in QUANTITIES and isinstance(value, np.ndarray):
            for axis, axis_name in enumerate(QUANTITIES[name].axes[: value.ndim]):
                order = next((order for order in orders.get(axis_name, ()) if len(order) == value.shape[axis]), None)
                values[name] = values[name] if order is None else values[name].take(order, axis)
    values["names"] = tuple(
        model.data.column_names[r_index_by_port_index[index]]
        if index in r_index_by_port_index
        else port.data.column_names[index]
        for index in port_order
    )
    if alignment.unmatched_r_columns and lacks_only_aliased_columns(model, alignment):
        values["names"] = model.data.column_names
        if isinstance(values.get("coef"), np.ndarray):  # The comparison pads the other quantities as `coef` is padded.
            r_indices = sorted(alignment.column_matches)
            values["coef"] = insert_aliased_nan(values["coef"], r_indices, len(model.data.column_names), 0)
    if row_order is not None and alignment.has_same_targets and not alignment.has_same_responses:
        _restore_offset(values, alignment.r.offset.values - alignment.port.offset.values)
    return values, incomparable_quantities


def _remove_padding(values: QuantityValues, row_count: int) -> None:
    """Remove from `values` the NaN that `na_action="exclude"` inserts for each incomplete row."""
    residuals = values.get("residuals")
    if not isinstance(residuals, np.ndarray) or not residuals.ndim or len(residuals) <= row_count:
        return
    is_fitted = ~np.isnan(residuals.reshape(len(residuals), -1)).all(axis=1)
    for name, value in values.items():
        if name in QUANTITIES and QUANTITIES[name].per_row and np.shape(value)[:1] == is_fitted.shape:
            values[name] = value[is_fitted]


def _pair_all_columns(alignment: DataAlignment) -> dict[int, int]:
    """Return R's index by the port's: for equal columns, and in order for the rest if they are equally many."""
    pairs = {port_index: r_index for r_index, port_index in alignment.column_matches.items()}
    r_indices = [index for index in range(len(alignment.r.design)) if index not in alignment.column_matches]
    port_indices = [index for index in range(len(alignment.port.design)) if index not in pairs]
    return pairs | dict(zip(port_indices, r_indices, strict=True)) if len(r_indices) == len(port_indices) else pairs


def _restrict_order(order: IndexArray | list[int], indices: IndexArray | list[int]) -> IndexArray:
    """Return `order` for an array that has only the elements at the sorted `indices`."""
    full_order = np.asarray(order, np.intp)
    return np.asarray(np.searchsorted(indices, full_order[np.isin(full_order, indices)]))


def _restore_offset(values: QuantityValues, offset: FloatArray) -> None:
    """Add to the fitted values the `offset` that the port subtracted from its response."""
    fitted = values.get("fitted")
    if isinstance(fitted, np.ndarray) and fitted.shape[:1] == offset.shape:
        values["fitted"] = (fitted.T + offset).T


def _list_term_columns(values: QuantityValues) -> dict[str, list[int]]:
    """Return the columns of each term in the analysis of variance, from its degrees of freedom."""
    is_available = isinstance(values.get("anova_terms"), tuple) and isinstance(values.get("anova_df"), np.ndarray)
    if not (is_available and isinstance(values.get("coef"), np.ndarray)):
        return {}
    kept_columns = find_kept_columns(values)
    term_df = values["anova_df"].reshape(len(values["anova_df"]), -1)[:-1, 0].astype(int)
    ends = len(kept_columns) - term_df.sum() + np.cumsum(term_df)
    rows = zip(values["anova_terms"], ends, term_df, strict=False)
    return {label: kept_columns[max(end - df, 0) : end] for label, end, df in rows}


def _align_terms(model: ScriptModel, values: QuantityValues, r_index_by_port_index: dict[int, int]) -> set[str]:
    """Give the terms in `values` R's labels. Remove the tables whose terms are not R's, and return their names."""
    expected = model.result.values
    r_label_by_columns = {frozenset(columns): label for label, columns in _list_term_columns(expected).items()}
    r_labels = {
        label: r_label_by_columns.get(frozenset(r_index_by_port_index.get(index, -1) for index in columns), label)
        for label, columns in _list_term_columns(values).items()
    }
    removed_names = set()
    for labels_name, axis in (("anova_terms", Axis.TERM), ("drop1_terms", Axis.DROPPABLE)):
        if not isinstance(values.get(labels_name), tuple) or labels_name not in expected:
            continue
        labels = tuple(r_labels.get(label, label) for label in values[labels_name])
        names = [name for name in values if name in QUANTITIES and axis in QUANTITIES[name].axes]
        expected_labels = expected[labels_name]
        values[labels_name] = labels
        if labels == expected_labels:
            continue
        # Unlike sequential sums of squares, the deletion of single terms does not depend on their order.
        if axis is Axis.DROPPABLE and sorted(labels) == sorted(expected_labels):
            order = [labels.index(label) for label in expected_labels]
            values |= {name: values[name][order] for name in names if isinstance(values[name], np.ndarray)}
            values[labels_name] = expected_labels
            continue
        removed_names.update(names)
        for name in names:
            del values[name]
    return removed_names
