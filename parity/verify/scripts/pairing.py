"""The pairing of an R script's models with its port's fits: by name, then by formula, then by data.

Neither the order of the fits nor their agreement with R is evidence, because either could hide a mistake.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from enum import IntFlag, StrEnum, auto
from functools import cache

import numpy as np
from numpy.typing import NDArray

from parity.core.script import PortModel, ScriptModel
from parity.verify.scripts.pairing_evidence import (
    FormulaKey,
    count_response_values,
    match_vectors,
    measure_column_overlap,
    normalize_formula,
    normalize_name,
    summarize_data,
)

_MIN_OVERLAP_MARGIN = 0.2  # by which a pair's overlap must exceed that of every alternative
_MAX_OVERLAP_PAIRS = 2_500


class PairingRule(StrEnum):
    """The first rule that two models satisfy. `RESPONSE` means that they share only their response."""

    NAME = auto()
    FORMULA = auto()
    DATA = auto()
    RESPONSE = auto()


@dataclass(frozen=True, eq=False)
class ModelPair:
    """An R model, its counterpart in the port, and the `rule` that matched them."""

    script_model: ScriptModel
    port_model: PortModel
    rule: PairingRule


@dataclass(frozen=True, eq=False)
class AmbiguousGroup:
    """Models that `rule` matches in several ways, between which no later rule decides."""

    script_models: tuple[ScriptModel, ...]
    port_models: tuple[PortModel, ...]
    rule: PairingRule


@dataclass(frozen=True, eq=False)
class Pairing:
    """The outcome of pairing. Each R model is in exactly one of `pairs`, `unmatched` and `ambiguous`.

    Attributes
    ----------
    pairs : tuple of ModelPair
        In the order of the script. R models that are duplicates of each other may share one port fit.
    unmatched : tuple of ScriptModel
        The R models without a counterpart.
    extra : tuple of PortModel
        The port's fits that are in no pair and no ambiguous group.
    ambiguous : tuple of AmbiguousGroup
    """

    pairs: tuple[ModelPair, ...]
    unmatched: tuple[ScriptModel, ...]
    extra: tuple[PortModel, ...]
    ambiguous: tuple[AmbiguousGroup, ...]


class _Evidence(IntFlag):
    """What two models share. Each flag outweighs all earlier ones together, which therefore only break its ties."""

    COLUMN_ORDER = auto()
    TERM_ORDER = auto()
    RESPONSE_NAME = auto()
    RESPONSE_VALUES = auto()
    FORMULA = auto()
    NAME = auto()
    DATA = auto()
    UNIQUE_FORMULA = auto()
    UNIQUE_NAME = auto()


def pair_models(script_models: Sequence[ScriptModel], port_models: Sequence[PortModel]) -> Pairing:
    """Pair each model of an R script with the fit of the port that corresponds to it.

    A name or a formula that identifies one model on each side decides, whatever the data. Among models that share
    one, equal data decides, and then the overlap of their rows and columns. The last model with a given response on
    each side is also a pair, so that a mistake in it is diagnosed.
    """
    if not script_models or not port_models:
        return Pairing((), tuple(script_models), tuple(port_models), ())
    return _Matcher(script_models, port_models).build_pairing()


class _Matcher:
    """Assigns pairs in decreasing order of evidence. A row is an R model, and a column is a port fit."""

    def __init__(self, script_models: Sequence[ScriptModel], port_models: Sequence[PortModel]) -> None:
        self._script_models, self._port_models = script_models, port_models
        self._script_summaries = [summarize_data(model.data) for model in script_models]
        self._port_summaries = [summarize_data(model.data) for model in port_models]
        self._count_values = cache(count_response_values)
        moments = [summary.flatten(sort_columns=False) for summary in self._script_summaries]
        # Duplicates have the same class: the index of the first of them.
        self._script_classes: list[int] = match_vectors(moments, moments).argmax(axis=1).tolist()
        first_indices: dict[Hashable, int] = {}
        self._port_classes = [
            first_indices.setdefault(_make_duplicate_key(model), index) for index, model in enumerate(port_models)
        ]
        self._evidence = self._collect_evidence()
        self._open_evidence = np.where(self._evidence >= _Evidence.RESPONSE_NAME, self._evidence, 0)
        self._column_by_row: dict[int, int] = {}
        self._rule_by_row: dict[int, PairingRule] = {}
        self._groups: list[tuple[list[int], list[int], PairingRule]] = []

    def build_pairing(self) -> Pairing:
        while level := int(self._open_evidence.max()):
            if level < _Evidence.UNIQUE_NAME and self._pair_duplicates():
                continue
            for rows, columns in _find_components(self._open_evidence == level):
                self._resolve_component(rows, columns, _get_rule(level))
        self._pair_duplicates()
        script_models, port_models = self._script_models, self._port_models
        used_rows = {*self._column_by_row, *(row for rows, _, _ in self._groups for row in rows)}
        used_columns = {*self._column_by_row.values(), *(index for _, columns, _ in self._groups for index in columns)}
        return Pairing(
            pairs=tuple(
                ModelPair(script_models[row], port_models[column], self._rule_by_row[row])
                for row, column in sorted(self._column_by_row.items())
            ),
            unmatched=tuple(model for row, model in enumerate(script_models) if row not in used_rows),
            extra=tuple(model for column, model in enumerate(port_models) if column not in used_columns),
            ambiguous=tuple(
                AmbiguousGroup(
                    tuple(script_models[row] for row in rows), tuple(port_models[column] for column in columns), rule
                )
                for rows, columns, rule in self._groups
            ),
        )

    def _collect_evidence(self) -> NDArray[np.int16]:
        models: list[ScriptModel | PortModel] = [*self._script_models, *self._port_models]
        formulas = [[key] if (key := normalize_formula(model.formula)) else [] for model in models]
        names = [{normalize_name(name) for name in model.variable_names} for model in models]
        evidence = np.zeros((len(self._script_models), len(self._port_models)), np.int16)
        self._mark_shared_keys(evidence, names, _Evidence.NAME, _Evidence.UNIQUE_NAME)
        unordered_formulas = [[_sort_terms(key) for key in keys] for keys in formulas]
        self._mark_shared_keys(evidence, unordered_formulas, _Evidence.FORMULA, _Evidence.UNIQUE_FORMULA)
        self._mark_shared_keys(evidence, formulas, _Evidence.TERM_ORDER)
        self._mark_shared_keys(evidence, [[key.response for key in keys] for keys in formulas], _Evidence.RESPONSE_NAME)
        summaries = [*self._script_summaries, *self._port_summaries]
        vectors_by_flag = {
            _Evidence.DATA: [summary.flatten(sort_columns=True) for summary in summaries],
            _Evidence.COLUMN_ORDER: [summary.flatten(sort_columns=False) for summary in summaries],
            _Evidence.RESPONSE_VALUES: [summary.response for summary in summaries],
        }
        for flag, vectors in vectors_by_flag.items():
            evidence[match_vectors(vectors[: len(evidence)], vectors[len(evidence) :])] |= flag.value
        return evidence

    def _mark_shared_keys(
        self,
        evidence: NDArray[np.int16],
        keys_by_model: Sequence[Collection[Hashable]],
        flag: _Evidence,
        unique_flag: int = 0,
    ) -> None:
        """Set `flag` where two models share a key, and `unique_flag` if only their duplicates have it too."""
        row_count = len(evidence)
        indices_by_key = defaultdict(list)
        for index, keys in enumerate(keys_by_model):
            for key in keys:
                indices_by_key[key].append(index)
        for indices in indices_by_key.values():
            rows = [index for index in indices if index < row_count]
            columns = [index - row_count for index in indices if index >= row_count]
            if rows and columns:
                evidence[np.ix_(rows, columns)] |= int(flag | unique_flag if self._is_unique(rows, columns) else flag)

    def _is_unique(self, rows: list[int], columns: list[int]) -> bool:
        script_classes = {self._script_classes[row] for row in rows}
        return len(script_classes) == len({self._port_classes[column] for column in columns}) == 1

    def _resolve_component(self, rows: list[int], columns: list[int], rule: PairingRule) -> None:
        """Make at least one pair among `rows` and `columns`, or declare them ambiguous."""
        if self._is_unique(rows, columns):
            pairs = list(zip(rows, columns, strict=False))
        else:
            pairs = self._select_by_overlap(rows, columns)
        for row, column in pairs:
            self._add_pair(row, column, rule)
        if not pairs:
            self._groups.append((rows, columns, rule))
            self._open_evidence[rows] = 0
            self._open_evidence[:, columns] = 0

    def _select_by_overlap(self, rows: list[int], columns: list[int]) -> list[tuple[int, int]]:
        """Return the pairs whose data overlaps clearly more than that of any alternative for either model."""
        # One model represents each class of duplicates.
        rows = list({self._script_classes[row]: row for row in reversed(rows)}.values())
        columns = list({self._port_classes[column]: column for column in reversed(columns)}.values())
        if len(rows) * len(columns) > _MAX_OVERLAP_PAIRS:
            return []
        overlaps = np.array([[self._measure_overlap(row, column) for column in columns] for row in rows])
        pairs = []
        for row_index, column_index in enumerate(overlaps.argmax(axis=1)):
            candidates = np.concatenate([overlaps[row_index], np.delete(overlaps[:, column_index], row_index)])
            row, column = rows[row_index], columns[column_index]
            is_clear = (candidates > overlaps[row_index, column_index] - _MIN_OVERLAP_MARGIN).sum() == 1
            if is_clear and self._open_evidence[row, column]:
                pairs.append((row, column))
        return pairs

    def _measure_overlap(self, row: int, column: int) -> float:
        script_counts = self._count_values(self._script_models[row].data)
        port_counts = self._count_values(self._port_models[column].data)
        row_overlap = (script_counts & port_counts).total() / max((script_counts | port_counts).total(), 1)
        return row_overlap + measure_column_overlap(self._script_summaries[row], self._port_summaries[column])

    def _pair_duplicates(self) -> bool:
        """Give each R model the counterpart of its paired duplicate, and return whether there was one."""
        paired_row_by_class = {self._script_classes[row]: row for row in self._column_by_row}
        closed_rows = {*self._column_by_row, *(row for rows, _, _ in self._groups for row in rows)}
        pair_count = len(self._column_by_row)
        for row, script_class in enumerate(self._script_classes):
            if row in closed_rows or script_class not in paired_row_by_class:
                continue
            paired_row = paired_row_by_class[script_class]
            column = self._column_by_row[paired_row]
            # An unpaired fit that is as good a match must be checked too, rather than be listed as extra.
            best_column = int(self._open_evidence[row].argmax())
            if self._open_evidence[row, best_column] >= max(self._evidence[row, column], _Evidence.DATA):
                column = best_column
            level = int(self._evidence[row, column])
            self._add_pair(row, column, _get_rule(level) if level else self._rule_by_row[paired_row])
        return len(self._column_by_row) > pair_count

    def _add_pair(self, row: int, column: int, rule: PairingRule) -> None:
        self._column_by_row[row], self._rule_by_row[row] = column, rule
        self._open_evidence[row] = 0
        self._open_evidence[:, column] = 0


def _get_rule(evidence: int) -> PairingRule:
    if evidence & _Evidence.NAME:
        return PairingRule.NAME
    if evidence & _Evidence.FORMULA:
        return PairingRule.FORMULA
    return PairingRule.DATA if evidence & _Evidence.DATA else PairingRule.RESPONSE


def _sort_terms(key: FormulaKey) -> FormulaKey:
    return FormulaKey(key.response, tuple(sorted(key.terms)), key.has_intercept)


def _make_duplicate_key(model: PortModel) -> Hashable:
    """Return a key that two fits share if they have the same library, data and results."""
    data = model.data
    arrays = [data.design, data.response, data.weights, data.offset, *model.values.values()]
    return model.library, tuple(hash(array.tobytes()) if isinstance(array, np.ndarray) else None for array in arrays)


def _find_components(edges: NDArray[np.bool_]) -> list[tuple[list[int], list[int]]]:
    """Return the rows and the columns of each connected component of the bipartite graph `edges`."""
    components = []
    is_unvisited = edges.any(axis=1)
    while is_unvisited.any():
        rows = np.flatnonzero(is_unvisited)[:1]
        while True:
            columns = np.flatnonzero(edges[rows].any(axis=0))
            connected_rows = np.flatnonzero(edges[:, columns].any(axis=1))
            if len(connected_rows) == len(rows):
                break
            rows = connected_rows
        is_unvisited[rows] = False
        components.append((rows.tolist(), columns.tolist()))
    return components
