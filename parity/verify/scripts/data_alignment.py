"""The correspondence between the data of a port's model and that of R's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from parity.core.script import ModelData, ScriptModel
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.data.arrays import FloatArray, IndexArray
from parity.verify.scripts.column_matching import Column, build_column, is_constant, match_columns, normalize_label
from parity.verify.scripts.row_matching import ColumnPair, RowMatch, join_rows, permute_rows


@dataclass(frozen=True, eq=False)
class ModelColumns:
    """One side's data as columns. Absent weights are ones, and an absent offset is zeros."""

    design: tuple[Column, ...]
    responses: tuple[Column, ...]
    weights: Column
    offset: Column

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.weights.values)

    @cached_property
    def targets(self) -> tuple[Column, ...]:
        """The responses minus the offset."""
        return tuple(
            Column(column.name, column.values - self.offset.values, column.tolerance + self.offset.tolerance)
            for column in self.responses
        )

    def select_rows(self, rows: IndexArray) -> ModelColumns:
        """Return the data of `rows`, in their order."""
        return ModelColumns(
            tuple(column.select_rows(rows) for column in self.design),
            tuple(column.select_rows(rows) for column in self.responses),
            self.weights.select_rows(rows),
            self.offset.select_rows(rows),
        )


@dataclass(frozen=True, eq=False)
class DataAlignment:
    """Which rows and columns of a port's model are which of R's.

    Attributes
    ----------
    all_r, all_port : ModelColumns
        All rows of each side, in its own order.
    rows : RowMatch
        The rows that both sides have.
    """

    all_r: ModelColumns
    all_port: ModelColumns
    rows: RowMatch

    @cached_property
    def r(self) -> ModelColumns:
        """R's data in the shared rows."""
        return self.all_r.select_rows(self.rows.r_rows)

    @cached_property
    def port(self) -> ModelColumns:
        """The port's data in the shared rows, in R's order."""
        return self.all_port.select_rows(self.rows.port_rows)

    @cached_property
    def lost_rows(self) -> IndexArray:
        """The indices of R's rows that the port lacks."""
        return np.asarray(np.setdiff1d(np.arange(self.all_r.row_count), self.rows.r_rows), np.intp)

    @cached_property
    def extra_rows(self) -> IndexArray:
        """The indices of the port's rows that R lacks."""
        return np.asarray(np.setdiff1d(np.arange(self.all_port.row_count), self.rows.port_rows), np.intp)

    @cached_property
    def column_matches(self) -> dict[int, int]:
        """The index of the port's column with the same values, by the index of each R column that has one."""
        return match_columns(self.r.design, self.port.design)

    @property
    def row_order(self) -> IndexArray | None:
        """The index in the port's data of each of R's rows, or None unless both sides have the same rows."""
        return None if len(self.lost_rows) or len(self.extra_rows) else self.rows.port_rows

    @property
    def column_order(self) -> tuple[int | None, ...]:
        """The index in the port's model matrix of each of R's columns, or None for one that the port lacks."""
        return tuple(self.column_matches.get(index) for index in range(len(self.r.design)))

    @property
    def unmatched_r_columns(self) -> list[Column]:
        """R's columns that the port lacks, in the shared rows."""
        return [column for index, column in enumerate(self.r.design) if index not in self.column_matches]

    @property
    def unmatched_port_columns(self) -> list[Column]:
        """The port's columns that R lacks, in the shared rows."""
        matched_indices = set(self.column_matches.values())
        return [column for index, column in enumerate(self.port.design) if index not in matched_indices]

    @cached_property
    def has_same_responses(self) -> bool:
        """Whether the responses are equal, before any offset is subtracted."""
        return _match_all(self.r.responses, self.port.responses)

    @cached_property
    def has_same_targets(self) -> bool:
        """Whether the responses are equal after each side's offset is subtracted."""
        return _match_all(self.r.targets, self.port.targets)

    def count_matching_columns(self) -> int:
        """Count the responses, weights and model matrix columns that are equal and not constant."""
        columns = [self.r.design[index] for index in self.column_matches]
        if self.r.weights.matches(self.port.weights.values):
            columns.append(self.r.weights)
        has_same_response = self.has_same_responses or self.has_same_targets
        return has_same_response + sum(not is_constant(column.values) for column in columns)

    def is_identical(self) -> bool:
        """Return whether every column, the weights and the responses minus the offset are equal in the shared rows."""
        has_same_design = len(self.column_matches) == len(self.r.design) == len(self.port.design)
        return has_same_design and self.has_same_targets and self.r.weights.matches(self.port.weights.values)


def align_data(
    model: ScriptModel,
    port_data: ModelData,
    target: AccuracyTarget = DEFAULT_TARGET,
    evaluation_errors: FloatArray | None = None,
) -> DataAlignment:
    """Find the rows and columns of `port_data` that are those of R's model, in time that grows as n log n.

    Parameters
    ----------
    model : ScriptModel
    port_data : ModelData
    target : AccuracyTarget
        Widens the tolerance within which two values are the same.
    evaluation_errors : ndarray, optional
        A lower limit on the absolute tolerance of each column of R's model matrix, and then of the response.
    """
    with np.errstate(all="ignore"):
        response_name = model.formula.partition("~")[0].strip()
        r = _build_model_columns(model.data, response_name, target, evaluation_errors)
        port = _build_model_columns(port_data, response_name, target, None)
        candidates = []
        if r.row_count == port.row_count:
            rows = np.arange(r.row_count)
            candidates.append(DataAlignment(r, port, RowMatch(rows, rows, np.ones(len(rows), bool))))
            if candidates[0].is_identical():
                return candidates[0]
        known_pairs = [*zip(r.targets, port.targets, strict=False), (r.weights, port.weights)]
        if r.offset.values.any() or port.offset.values.any():
            known_pairs += zip(r.responses, port.responses, strict=False)
        known_pairs += _pair_variables(model.data, port_data)
        joined = DataAlignment(r, port, join_rows(known_pairs, r.design, port.design, _pair_labels(model, port_data)))
        if not candidates:
            return joined
        best = max([*candidates, _pair_remaining_rows(joined)], key=DataAlignment.count_matching_columns)
        if not best.is_identical() and (permuted := _align_by_permutation(r, port)):
            return permuted
        # Rows that differ in every column are other rows, not changed values.
        has_other_rows = (
            not best.count_matching_columns() and len(joined.rows.r_rows) and joined.count_matching_columns()
        )
        return joined if has_other_rows else best


def parse_row_numbers(labels: Sequence[str] | None) -> IndexArray | None:
    """Return row labels as integers, or None unless all of them are."""
    if labels is None:
        return None
    try:
        return np.array([int(label) for label in labels], np.intp)
    except ValueError, OverflowError:
        return None


def _match_all(r_columns: Sequence[Column], port_columns: Sequence[Column]) -> bool:
    return len(r_columns) == len(port_columns) and all(
        r_column.matches(port_column.values) for r_column, port_column in zip(r_columns, port_columns, strict=True)
    )


def _build_model_columns(
    data: ModelData, response_name: str, target: AccuracyTarget, evaluation_errors: FloatArray | None
) -> ModelColumns:
    row_count = len(data.design)
    errors = np.zeros(len(data.column_names) + 1) if evaluation_errors is None else evaluation_errors
    design = zip(data.column_names, data.design.T, errors[:-1], strict=True)
    weights = build_column("(weights)", np.ones(row_count) if data.weights is None else data.weights, target)
    return ModelColumns(
        tuple(build_column(name, values, target, error) for name, values, error in design),
        tuple(build_column(response_name, values, target, errors[-1]) for values in np.atleast_2d(data.response.T)),
        # A zero weight removes its row, so no other weight equals it.
        replace(weights, tolerance=np.minimum(weights.tolerance, np.abs(weights.values) / 2)),
        build_column("(offset)", np.zeros(row_count) if data.offset is None else data.offset, target),
    )


def _align_by_permutation(r: ModelColumns, port: ModelColumns) -> DataAlignment | None:
    """Return an alignment under which all data are equal. The join can miss it by pairing the wrong indicators."""
    if (len(r.design), len(r.responses)) != (len(port.design), len(port.responses)):
        return None
    r_columns, port_columns = ([*side.targets, side.weights, *side.design] for side in (r, port))
    if rows := permute_rows(r_columns, port_columns, len(r.responses) + 1):
        alignment = DataAlignment(r, port, rows)
        return alignment if alignment.is_identical() else None
    return None


def _pair_remaining_rows(alignment: DataAlignment) -> DataAlignment:
    """Pair the rows that the join left over, in order. Both sides must have the same number of rows."""
    port_rows = np.empty(alignment.all_r.row_count, np.intp)
    port_rows[alignment.rows.r_rows] = alignment.rows.port_rows
    port_rows[alignment.lost_rows] = alignment.extra_rows
    return replace(alignment, rows=replace(alignment.rows, r_rows=np.arange(len(port_rows)), port_rows=port_rows))


def _build_key_pair(r_values: FloatArray, port_values: FloatArray) -> ColumnPair:
    return build_column("", r_values, DEFAULT_TARGET), build_column("", port_values, DEFAULT_TARGET)


def _encode_text_pair(r_values: Sequence[str] | pd.Series, port_values: Sequence[str] | pd.Series) -> ColumnPair:
    codes = pd.factorize(np.array([*map(str, r_values), *map(str, port_values)], object))[0].astype(float)
    return _build_key_pair(codes[: len(r_values)], codes[len(r_values) :])


def _pair_variables(r_data: ModelData, port_data: ModelData) -> list[ColumnPair]:
    """Pair the untransformed variables by name. They identify rows whose transformed values are wrong."""
    if r_data.variables is None or port_data.variables is None:
        return []
    port_variables = {normalize_label(str(name)): values for name, values in port_data.variables.items()}
    pairs = []
    for name, r_values in r_data.variables.items():
        if (port_values := port_variables.get(normalize_label(str(name)))) is None:
            continue
        if r_values.dtype.kind in "iuf" and port_values.dtype.kind in "iuf":
            numbers = (values.to_numpy(float, na_value=np.nan) for values in (r_values, port_values))
            pairs.append(_build_key_pair(*numbers))
        else:
            pairs.append(_encode_text_pair(r_values, port_values))
    return pairs


def _pair_labels(model: ScriptModel, port_data: ModelData) -> list[ColumnPair]:
    r_labels, port_labels = model.data.row_labels, port_data.row_labels
    if r_labels is None or port_labels is None:
        return []
    r_numbers, port_numbers = parse_row_numbers(r_labels), parse_row_numbers(port_labels)
    if r_numbers is None or port_numbers is None:
        return [_encode_text_pair(r_labels, port_labels)]
    return [_build_key_pair(r_numbers - 1.0, port_numbers.astype(float))]  # R numbers rows from 1
