"""The causes for which a port fits other rows than R."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.core.script import ModelData, ScriptModel
from parity.data.arrays import FloatArray, IndexArray
from parity.verify.scripts import causes
from parity.verify.scripts.causes import Explanation, format_names
from parity.verify.scripts.column_matching import is_constant, normalize_label
from parity.verify.scripts.data_alignment import DataAlignment, parse_row_numbers
from parity.verify.scripts.factor_causes import find_port_factor, get_input_frame, is_binned, list_factors, list_numbers
from parity.verify.scripts.value_causes import find_shift, identify_fill, is_missing_code

type RowMask = NDArray[np.bool_]

_PANDAS_NA_LABELS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "None", "NULL", "null", "NaN", "nan", "-NaN", "-nan"}
)
_MIN_ROWS_FOR_SINGLE_EXTREME = 10  # among fewer rows, any one is likely to be the extreme of some column


@dataclass(frozen=True)
class _Separation:
    """A column whose values tell some rows from the others. `is_boundary` if those rows share one extreme value."""

    name: str
    levels: tuple[str, ...] = ()
    is_boundary: bool = False
    key_count: int = 0

    def describe(self) -> str:
        if self.key_count:
            return f"they are all the rows of {self.key_count} values of `{self.name}`"
        if self.levels:
            return f"they are the rows where `{self.name}` is {format_names(self.levels)}"
        return f"they are {'at the extreme value of' if self.is_boundary else 'beyond a threshold of'} `{self.name}`"


def explain_rows(model: ScriptModel, port_data: ModelData, alignment: DataAlignment) -> Explanation | None:
    """Return the cause for which the port lacks some of R's rows, or has others."""
    if explanation := explain_lag(alignment):
        return explanation
    if not len(alignment.rows.r_rows):
        return None
    is_lost = np.isin(np.arange(alignment.all_r.row_count), alignment.lost_rows)
    is_extra = np.isin(np.arange(alignment.all_port.row_count), alignment.extra_rows)
    if explanation := _explain_bin_edges(model, port_data, is_lost, is_extra):
        return explanation
    if is_lost.any() and is_extra.any():
        return None
    if is_lost.any():
        return _explain_lost_rows(model, port_data, alignment, is_lost)
    return _explain_extra_rows(model, port_data, alignment, is_extra)


def explain_lag(alignment: DataAlignment) -> Explanation | None:
    """Confirm that the port's response and one of its columns are R's, shifted by different numbers of rows."""
    r, port = alignment.all_r, alignment.all_port
    response_shift = find_shift(r.responses[0], port.responses[0].values)
    if not response_shift:
        return None
    port_by_label = {normalize_label(column.name): column for column in port.design}
    for index, r_column in enumerate(r.design):
        namesake = port_by_label.get(normalize_label(r_column.name))
        for port_column in [namesake] if namesake else port.design[max(index - 2, 0) : index + 3]:
            shift = find_shift(r_column, port_column.values)
            if shift == -response_shift and r.row_count == port.row_count:
                return Explanation(causes.LAG_DIRECTION, f"`{r_column.name}` is a lag on one side, a lead on the other")
            if shift is not None and shift != response_shift:
                detail = f"`{r_column.name}` is shifted by {abs(shift - response_shift)} rows from R's"
                return Explanation(causes.LAG_LENGTH, detail)
    return None


def _explain_bin_edges(
    model: ScriptModel, port_data: ModelData, is_lost: RowMask, is_extra: RowMask
) -> Explanation | None:
    """Confirm that the rows that only one side has lie on an outer edge of the bins."""
    numbers = list_numbers(get_input_frame(model)).values()
    for factor in list_factors(model.model_frame):
        port_factor = find_port_factor(port_data, factor)
        port_side = port_factor.closed_side if port_factor else None
        lost_codes = set(factor.codes[is_lost].tolist())
        is_on_outer_edge = lost_codes <= {0, len(factor.levels) - 1}
        if port_factor and port_side and factor.closed_side not in (None, port_side):
            extra_codes = set(port_factor.codes[is_extra].tolist())
            if is_on_outer_edge and extra_codes <= {0, len(port_factor.levels) - 1}:
                detail = f"`{factor.name}` is closed on the {port_side} in the port, on the {factor.closed_side} in R"
                return Explanation(causes.BINS_CLOSED, detail)
        if is_extra.any() or lost_codes != {0}:
            continue
        binned_variables = [values for values in numbers if is_binned(factor.codes, values)]
        if binned_variables:
            is_lowest = any(np.array_equal(values == values.min(), is_lost) for values in binned_variables)
            is_lowest &= factor.closed_side is None or factor.levels[0].startswith("[")
        else:
            is_lowest = factor.closed_side == port_side == "right" and factor.levels[0].startswith("[")
        if is_lowest:
            return Explanation(causes.BINS_LOWEST, f"they are on the lowest edge of `{factor.name}`")
    return None


def _explain_lost_rows(
    model: ScriptModel, port_data: ModelData, alignment: DataAlignment, is_lost: RowMask
) -> Explanation:
    frame = get_input_frame(model)
    for factor in list_factors(frame):
        codes = [code for code, level in enumerate(factor.levels) if level in _PANDAS_NA_LABELS]
        if np.array_equal(np.isin(factor.codes, codes), is_lost):
            labels = format_names(factor.levels[code] for code in codes)
            return Explanation(causes.LABEL_READ_AS_MISSING, f"they are the rows where `{factor.name}` is {labels}")
    is_missing = frame.isna() | frame.isin(_PANDAS_NA_LABELS)
    names = [name for name, values in is_missing.items() if values.any() and is_lost[values.to_numpy()].all()]
    if np.array_equal(is_missing[names].any(axis=1), is_lost):
        return Explanation(causes.DROPNA_ALL_COLUMNS, f"they are the rows with NA in {format_names(names)}")
    separation = _find_separation(frame, is_lost)
    # A merge numbers its rows anew, whereas a filter keeps the index.
    row_numbers = parse_row_numbers(port_data.row_labels)
    is_renumbered = row_numbers is not None and np.array_equal(row_numbers, np.arange(alignment.all_port.row_count))
    is_renumbered &= not np.array_equal(alignment.rows.r_rows, alignment.rows.port_rows)
    if separation is None:
        return Explanation(causes.FEWER_ROWS, "no known column separates them from the others")
    if (separation.levels or separation.key_count) and is_renumbered:
        return Explanation(causes.MERGE_LOST_ROWS, separation.describe())
    return Explanation(causes.FILTER_BOUNDARY if separation.is_boundary else causes.FILTER_ADDED, separation.describe())


def _explain_extra_rows(
    model: ScriptModel, port_data: ModelData, alignment: DataAlignment, is_extra: RowMask
) -> Explanation:
    port = alignment.all_port
    numbers = list_numbers(port_data.variables)
    numbers |= {column.name: column.values for column in (*port.responses, *port.design) if column.name not in numbers}
    source_frame = _find_source_rows(model, port_data, alignment)
    if explanation := _explain_filled_rows(model, numbers, is_extra, source_frame):
        return explanation
    frames = [source_frame, port_data.variables, pd.DataFrame(numbers)]
    separations = (_find_separation(frame, is_extra) for frame in frames if frame is not None)
    separation = next(filter(None, separations), None)
    subset = model.case.subset if model.case else None
    if separation and separation.is_boundary:
        return Explanation(causes.FILTER_BOUNDARY, separation.describe())
    if separation and separation.levels and set(separation.levels) <= _PANDAS_NA_LABELS | {"?", ".", "-"}:
        return Explanation(causes.MISSING_CODE_KEPT, separation.describe())
    if separation:
        return Explanation(causes.FILTER_OMITTED, separation.describe())
    if subset and model.case is not None and len(model.case.data) == port.row_count:
        return Explanation(causes.FILTER_OMITTED, "the port has as many rows as R has before its `subset`")
    if _has_same_row_numbers(model, port_data, alignment):
        return Explanation(causes.FILTER_OMITTED, "R's row names skip exactly these rows")
    if alignment.rows.is_repeated[is_extra].all():
        return Explanation(causes.MERGE_DUPLICATED_ROWS, "each of them repeats one of R's rows")
    return Explanation(causes.MORE_ROWS, "no variable of the model separates them from the others")


def _get_shared_row_numbers(port_data: ModelData, alignment: DataAlignment) -> IndexArray | None:
    row_numbers = parse_row_numbers(port_data.row_labels)
    return None if row_numbers is None else row_numbers[alignment.rows.port_rows]


def _has_same_row_numbers(model: ScriptModel, port_data: ModelData, alignment: DataAlignment) -> bool:
    """Return whether R's row names are the port's index, counted from 1, with gaps for the port's other rows."""
    r_numbers, port_numbers = parse_row_numbers(model.data.row_labels), _get_shared_row_numbers(port_data, alignment)
    if r_numbers is None or port_numbers is None or len(set(port_data.row_labels or ())) < len(port_data.design):
        return False
    return bool(np.array_equal(r_numbers - 1, port_numbers) and r_numbers.max() > len(r_numbers))


def _find_source_rows(model: ScriptModel, port_data: ModelData, alignment: DataAlignment) -> pd.DataFrame | None:
    """Return the rows of R's input that the port's index selects, if that index is right for all shared rows."""
    row_numbers, shared_numbers = parse_row_numbers(port_data.row_labels), _get_shared_row_numbers(port_data, alignment)
    if model.case is None or model.case_rows is None or row_numbers is None or shared_numbers is None:
        return None
    is_in_range = row_numbers.min() >= 0 and row_numbers.max() < len(model.case.data)
    if not (is_in_range and np.array_equal(shared_numbers, model.case_rows)):
        return None
    return model.case.data.iloc[row_numbers].reset_index(drop=True)


def _explain_filled_rows(
    model: ScriptModel, numbers: dict[str, FloatArray], is_extra: RowMask, source_frame: pd.DataFrame | None
) -> Explanation | None:
    """Confirm that each extra row has a replacement for a missing value in some column."""
    r_input = None if model.case is None else model.case.data
    has_missing = {} if r_input is None else {normalize_label(str(name)): n for name, n in r_input.isna().any().items()}
    is_explained, details, is_code = np.zeros(len(is_extra), bool), [], False
    for name, values in numbers.items():
        candidates, counts = np.unique(values[is_extra], return_counts=True)
        for value in candidates[np.argsort(-counts)[:3]]:
            is_filled = is_extra & (values == value)
            other_values = values[~is_filled]
            if len(np.unique(other_values)) <= 2:
                continue
            fill = "a code" if is_missing_code(value, other_values) else identify_fill(value, other_values)
            # Zero and the median also occur as data, so R must have seen missing values in the column.
            is_distinctive = fill in ("a code", "the mean") and value not in other_values
            if fill and (is_distinctive or has_missing.get(normalize_label(name))):
                is_explained |= is_filled
                is_code |= fill == "a code"
                details.append(f"{fill} in `{name}`")
                break
        if np.array_equal(is_explained, is_extra):
            return Explanation(
                causes.MISSING_CODE_KEPT if is_code else causes.MISSING_FILLED, f"they have {', or '.join(details)}"
            )
    if source_frame is None or model.data.variables is None:
        return None
    is_missing = source_frame.filter(items=list(model.data.variables)).isna()
    if not np.array_equal(is_missing.any(axis=1), is_extra):
        return None
    return Explanation(causes.MISSING_FILLED, f"R has NA in {format_names(is_missing.columns[is_missing.any()])}")


def _find_separation(frame: pd.DataFrame, is_selected: RowMask) -> _Separation | None:
    """Return a column that separates the selected rows from the others, unless it could do so by chance."""
    row_count, selected_count = len(is_selected), int(is_selected.sum())
    max_level_count = row_count // 2  # A column of identifiers separates any rows.
    separations = []
    for factor in list_factors(frame):
        selected_codes = np.unique(factor.codes[is_selected])
        is_separating = selected_codes.min() >= 0 and not np.isin(factor.codes[~is_selected], selected_codes).any()
        if is_separating and len(factor.levels) <= max_level_count and selected_count > 1:
            separations.append(_Separation(factor.name, tuple(factor.levels[code] for code in selected_codes)))
    numbers = list_numbers(frame)
    for name, values in numbers.items():
        selected, others = values[is_selected], values[~is_selected]
        is_below, is_above = selected < others.min(), selected > others.max()
        is_coincidence = selected_count == 1 and row_count < _MIN_ROWS_FOR_SINGLE_EXTREME
        if (is_below | is_above).all() and not is_coincidence:
            # With few distinct values, such as those of a flag, leaving out one is a filter like any other.
            is_boundary = is_constant(selected) and len(np.unique(others)) > 2 and _is_round(selected[0])
            separations.append(_Separation(name, is_boundary=is_boundary))
    if separations:
        return separations[0]
    for name, values in numbers.items():
        keys = np.unique(values)
        is_key = (keys == np.rint(keys)).all() and len(keys) <= max_level_count and selected_count > 2
        if is_key and not np.isin(values[~is_selected], values[is_selected]).any():
            return _Separation(name, key_count=len(np.unique(values[is_selected])))
    return None


def _is_round(value: float) -> bool:
    """Return whether `value` could be a threshold that was typed into a program."""
    return float(f"{value:.4g}") == value or value == round(value)
