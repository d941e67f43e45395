"""The causes for which a port codes a factor otherwise than R."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from parity.core.script import ModelData, ScriptModel
from parity.data.arrays import FloatArray, IndexArray
from parity.verify.scripts import causes
from parity.verify.scripts.causes import Explanation, format_names
from parity.verify.scripts.column_matching import Column, is_constant, normalize_label
from parity.verify.scripts.data_alignment import DataAlignment

_INTERVAL = re.compile(r"[(\[][^,]+,[^,]+[)\]]")


@dataclass(frozen=True, eq=False)
class FactorColumn:
    """A categorical variable. `codes` indexes `levels`, each of which occurs in some fitted row."""

    name: str
    levels: tuple[str, ...]
    codes: IndexArray

    @property
    def closed_side(self) -> str | None:
        """The side on which the bins are closed, "left" or "right", or None unless the levels are intervals."""
        if not self.levels or not all(map(_INTERVAL.fullmatch, self.levels)):
            return None
        # include.lowest closes the first or the last bin on both sides.
        return "left" if self.levels[0].endswith(")") else "right"


def list_factors(frame: pd.DataFrame | None, rows: IndexArray | slice = slice(None)) -> list[FactorColumn]:
    """Return the categorical, text and logical columns of `frame`, restricted to `rows`."""
    factors = []
    for name, values in () if frame is None else frame.items():
        if values.dtype.kind in "ObU":
            categorical = pd.Categorical(values).remove_unused_categories()
            labels = [
                str(level).upper() if values.dtype.kind == "b" else str(level) for level in categorical.categories
            ]
            factors.append(FactorColumn(str(name), tuple(labels), categorical.codes.astype(np.intp)[rows]))
    return factors


def list_numbers(frame: pd.DataFrame | None, rows: IndexArray | slice = slice(None)) -> dict[str, FloatArray]:
    """Return the numeric columns of `frame` by name, restricted to `rows`."""
    items = () if frame is None else frame.items()
    numeric_items = ((name, values) for name, values in items if values.dtype.kind in "iuf")
    return {str(name): values.to_numpy(float, na_value=np.nan)[rows] for name, values in numeric_items}


def get_input_frame(model: ScriptModel) -> pd.DataFrame:
    """Return all known columns of R's data, in the fitted rows."""
    frames = [model.data.variables, model.model_frame, model.unused_columns]
    if model.case is not None and model.case_rows is not None:
        frames.insert(0, model.case.data.iloc[model.case_rows])
    frame = pd.concat([frame.reset_index(drop=True) for frame in frames if frame is not None], axis=1)
    return frame.loc[:, ~frame.columns.duplicated()]


def is_binned(codes: IndexArray, values: FloatArray) -> bool:
    """Return whether `codes` never decreases as `values` increases, and merges some distinct values."""
    order = np.lexsort([-codes, values])
    return bool((np.diff(codes[order]) >= 0).all()) and 1 < len(np.unique(codes)) < len(np.unique(values))


def find_port_factor(port_data: ModelData, factor: FactorColumn) -> FactorColumn | None:
    """Return the port's variable of the same name as `factor`, or else its only variable of intervals."""
    port_factors = list_factors(port_data.variables)
    named = [other for other in port_factors if normalize_label(other.name) == normalize_label(factor.name)]
    candidates = named or [other for other in port_factors if other.closed_side and factor.closed_side]
    return candidates[0] if len(candidates) == 1 else None


def explain_factors(model: ScriptModel, port_data: ModelData, alignment: DataAlignment) -> Explanation | None:
    """Return the first cause that concerns a factor of either side."""
    rows = alignment.rows.r_rows
    for factor in list_factors(model.model_frame, rows):
        r_indices = [index for index, name in enumerate(model.data.column_names) if _is_column_of(factor, name)]
        r_indices = [index for index in r_indices if _tabulate(factor.codes, alignment.r.design[index]) is not None]
        if all(index in alignment.column_matches for index in r_indices):
            continue
        matches = alignment.column_matches
        matched_columns = [alignment.port.design[matches[index]] for index in r_indices if index in matches]
        port_columns = [*matched_columns, *alignment.unmatched_port_columns]
        port_columns = [column for column in port_columns if not is_constant(column.values)]
        r_columns = [alignment.r.design[index] for index in r_indices]
        if explanation := _explain_coding(factor, r_columns, port_columns):
            return explanation
        numbers = [
            *list_numbers(get_input_frame(model), rows).values(),
            *list_numbers(port_data.variables, alignment.rows.port_rows).values(),
        ]
        if explanation := _explain_bins(factor, find_port_factor(port_data, factor), port_columns, numbers):
            return explanation
    return _explain_number_as_factor(alignment)


def find_mislabelled_columns(model: ScriptModel, alignment: DataAlignment) -> list[str]:
    """Return the port's labels that R gives to other values than the port's: another column's, or another level's."""
    r_columns = {column.name: column for column in alignment.r.design}
    indicators = {
        f"{factor.name}{level}": (factor, code)
        for factor in list_factors(model.model_frame, alignment.rows.r_rows)
        for code, level in enumerate(factor.levels)
    }

    def is_indicator(label: str, values: FloatArray) -> bool:
        factor, code = indicators[label]
        return np.array_equal(factor.codes == code, values)

    labels = []
    for r_index, port_index in alignment.column_matches.items():
        r_column, port_column = alignment.r.design[r_index], alignment.port.design[port_index]
        label = port_column.name
        if label in r_columns and label != r_column.name:
            is_mislabelled = not r_columns[label].matches(port_column.values)
        else:
            has_level_labels = label in indicators and r_column.name in indicators
            is_mislabelled = (
                has_level_labels
                and is_indicator(r_column.name, r_column.values)
                and not is_indicator(label, port_column.values)
            )
        if is_mislabelled:
            labels.append(label)
    return labels


def _is_column_of(factor: FactorColumn, label: str) -> bool:
    return label.removeprefix("`").startswith(factor.name)


def _tabulate(codes: IndexArray, column: Column) -> FloatArray | None:
    """Return the value of `column` at each code that occurs, or None unless the code determines it."""
    table = np.full(codes.max(initial=0) + 1, np.nan)
    table[codes] = column.values
    return table[~np.isnan(table)] if column.matches(table[codes]) else None


def _tabulate_all(codes: IndexArray, columns: Sequence[Column]) -> FloatArray | None:
    """Return a row for each level and a column for each of `columns` that `codes` determines, or None if none does."""
    tables = [table for column in columns if (table := _tabulate(codes, column)) is not None]
    return np.column_stack(tables) if tables else None


def _spans_levels(table: FloatArray) -> bool:
    return bool(np.linalg.matrix_rank(np.column_stack([np.ones(len(table)), table])) == len(table))


def _is_indicator_coding(table: FloatArray) -> bool:
    return bool(np.isin(table, (0, 1)).all() and (table.sum(axis=0) == 1).all())


def _is_polynomial_coding(table: FloatArray) -> bool:
    """Return whether `table` is contr.poly in any level order: orthonormal and centred, with one linear column."""
    is_orthonormal = np.allclose(table.T @ table, np.eye(table.shape[1])) and np.allclose(table.sum(axis=0), 0)
    steps = np.diff(np.sort(table, axis=0), axis=0)
    return is_orthonormal and bool((np.ptp(steps, axis=0) < 1e-9).any())


def _explain_coding(
    factor: FactorColumn, r_columns: Sequence[Column], port_columns: Sequence[Column]
) -> Explanation | None:
    r_table, table = _tabulate_all(factor.codes, r_columns), _tabulate_all(factor.codes, port_columns)
    if r_table is None or table is None:
        return None
    name, levels = factor.name, [factor.levels[code] for code in np.unique(factor.codes)]
    is_indicator, is_polynomial = _is_indicator_coding(table), _is_polynomial_coding(table)
    if table.shape[1] == 1 and not is_indicator and len(np.unique(table)) == len(levels):
        is_numbered = [f"{value:g}" for value in table[:, 0]] == levels or (np.abs(np.diff(table[:, 0])) == 1).all()
        if len(levels) > 2 or (is_numbered and table.sum()):
            return Explanation(causes.FACTOR_AS_NUMBER, f"`{name}` has {len(levels)} levels in R, and one slope here")
    if table.shape != r_table.shape or not _spans_levels(table):
        return None
    if is_polynomial != _is_polynomial_coding(r_table) and (is_indicator or _is_indicator_coding(r_table)):
        return Explanation(causes.ORDERED_FACTOR, f"`{name}` is ordered only in {'the port' if is_polynomial else 'R'}")
    if is_indicator and _is_indicator_coding(r_table):
        reference, r_reference = (levels[coding.sum(axis=1).argmin()] for coding in (table, r_table))
        detail = f"the reference level of `{name}` is `{reference}` in the port and `{r_reference}` in R"
        return Explanation(causes.REFERENCE_LEVEL, detail) if reference != r_reference else None
    if sorted(np.sort(table.round(9)).tolist()) == sorted(np.sort(r_table.round(9)).tolist()):
        return Explanation(causes.LEVEL_ORDER, f"R's levels of `{name}` are {format_names(levels)}")
    return Explanation(causes.CONTRASTS, f"`{name}` has the same groups under another coding")


def _explain_bins(
    factor: FactorColumn,
    port_factor: FactorColumn | None,
    port_columns: Sequence[Column],
    numbers: Sequence[FloatArray],
) -> Explanation | None:
    """Confirm that exactly the rows on the edges of R's bins are in the neighbouring bin."""
    level_count = len(factor.levels)
    columns = [column for column in port_columns if len(np.unique(column.values.round(12))) <= level_count]
    columns = [column for column in columns if ":" not in column.name] or columns
    if not columns:
        return None
    groups = np.unique(np.column_stack([column.values for column in columns]).round(12), axis=0, return_inverse=True)[1]
    groups = groups.ravel()
    if groups.max() + 1 != level_count:
        return None
    mean_codes = np.bincount(groups, factor.codes) / np.bincount(groups)
    moves = np.argsort(np.argsort(mean_codes))[groups] - factor.codes
    is_moved = moves != 0
    if set(np.unique(moves[is_moved])) not in ({1}, {-1}):
        return None
    binned_variables = [values for values in numbers if is_binned(factor.codes, values)]
    if binned_variables:
        is_confirmed = any(_are_edge_rows(factor.codes, values, moves) for values in binned_variables)
    else:
        expected_sides = ("right", "left") if moves.max() == 1 else ("left", "right")
        is_confirmed = port_factor is not None and (factor.closed_side, port_factor.closed_side) == expected_sides
    detail = f"{is_moved.sum()} rows on the edges of `{factor.name}` are in the neighbouring bin"
    return Explanation(causes.BINS_CLOSED, detail) if is_confirmed else None


def _are_edge_rows(codes: IndexArray, values: FloatArray, moves: IndexArray) -> bool:
    for code in np.unique(codes[moves != 0]):
        bin_values = values[codes == code]
        edge = bin_values.max() if moves.max() == 1 else bin_values.min()
        if not np.array_equal(bin_values == edge, moves[codes == code] != 0):
            return False
    return True


def _generate_value_codes(alignment: DataAlignment) -> Iterator[tuple[str, IndexArray]]:
    max_level_count = len(alignment.unmatched_port_columns) + 1
    for column in alignment.unmatched_r_columns:
        distinct_values, codes = np.unique(column.values, return_inverse=True)
        if 2 <= len(distinct_values) <= max_level_count and distinct_values.tolist() != [0, 1]:
            yield column.name, codes


def _explain_number_as_factor(alignment: DataAlignment) -> Explanation | None:
    for name, codes in _generate_value_codes(alignment):
        table = _tabulate_all(codes, alignment.unmatched_port_columns)
        if table is not None and _spans_levels(table) and (_is_indicator_coding(table) or _is_polynomial_coding(table)):
            return Explanation(causes.NUMBER_AS_FACTOR, f"`{name}` has one slope in R, and {len(table)} levels here")
    return None
