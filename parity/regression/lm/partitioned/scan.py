"""The pass before the solver's: it validates and counts the rows, finds the used levels, and takes a sample."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from parity.data.arrays import FloatArray, IndexArray
from parity.data.vectors import MAX_COLUMNS, Factor, Vector
from parity.design.model_frame import NaAction
from parity.errors import FormulaError, ParityError
from parity.formula.syntax import Member, Name
from parity.regression.linalg.partitions import make_even_sequence
from parity.regression.lm.partitioned.frame import Partition
from parity.regression.lm.partitioned.model import EvaluatedPartition, FrameRecipe, list_rows
from parity.regression.lm.partitioned.transforms import find_column_names

MAX_SAMPLE_ROWS = 4_096
_MAX_LEVELS = MAX_COLUMNS + 1


@dataclass(frozen=True, eq=False)
class RowSample:
    """Rows of positive weight. Those with the lowest `priorities` are spread over the partitions by their sizes."""

    partition: Partition
    priorities: FloatArray

    def __add__(self, other: Self) -> Self:
        priorities = np.append(self.priorities, other.priorities)
        rows = np.sort(np.argsort(priorities, kind="stable")[:MAX_SAMPLE_ROWS])
        return type(self)((self.partition + other.partition).take(rows), priorities[rows])


@dataclass(frozen=True, eq=False)
class RowScan:
    """What a fit needs to know of all rows before it builds a model matrix."""

    fitted_count: int
    positive_weight_count: int
    dropped_count: int
    missing_counts: Counter[str]  # by variable or option
    computed_missing_counts: Counter[str]  # of the rows whose columns are complete
    first_computed_missing_rows: dict[str, str]  # a description of the first of those rows
    used_levels: dict[int, frozenset[str]]  # by the index of the variable
    log_weight_sum: float
    min_weight: float
    max_weight: float
    sample: RowSample

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.fitted_count + other.fitted_count,
            self.positive_weight_count + other.positive_weight_count,
            self.dropped_count + other.dropped_count,
            self.missing_counts + other.missing_counts,
            self.computed_missing_counts + other.computed_missing_counts,
            other.first_computed_missing_rows | self.first_computed_missing_rows,
            {index: _limit_levels(levels | other.used_levels[index]) for index, levels in self.used_levels.items()},
            self.log_weight_sum + other.log_weight_sum,
            min(self.min_weight, other.min_weight),
            max(self.max_weight, other.max_weight),
            self.sample + other.sample,
        )

    def require_rows(self, recipe: FrameRecipe) -> None:
        """Raise `ParityError` if no row is left to fit, or if a term has too many levels."""
        if not self.fitted_count and not self.dropped_count:
            raise ParityError("no rows are left to fit: the subset chooses none")
        if not self.fitted_count:
            [(name, row_count)] = self.missing_counts.most_common(1)
            raise ParityError(f"no rows are left to fit: each has a missing value ({name} in {row_count} rows)")
        if not self.positive_weight_count:
            raise FormulaError("no rows are left to fit: every weight is zero")
        for index in sorted(set().union(*recipe.terms.terms)):
            if len(self.used_levels.get(index, ())) > _MAX_LEVELS:
                name = recipe.terms.variables[index].text
                raise FormulaError(f"{name} has so many levels that it exceeds the limit of {MAX_COLUMNS:,} columns")


def scan_partition(recipe: FrameRecipe, na_action: NaAction, partition: Partition) -> RowScan:
    """Scan the rows of `partition`, and raise `ParityError` for the first one that is invalid."""
    evaluated = recipe.evaluate(partition)
    frame = evaluated.frame
    if na_action is NaAction.FAIL and len(frame.dropped):
        row = frame.dropped_rows[0]
        name = next(name for name, mask in evaluated.missing_masks.items() if mask[row])
        raise ParityError(f'{name} is missing in {partition.describe_row(row)}, and na_action is "fail"')
    selection = slice(None) if frame.rows is None else frame.rows
    rows = positive_rows = list_rows(frame.rows, frame.length)
    weights = np.ones(min(len(rows), 1)) if frame.weights is None else frame.weights[selection]
    if len(invalid := np.flatnonzero((weights < 0) | np.isinf(weights))):
        row_description = partition.describe_row(rows[invalid[0]])
        raise ParityError(f"weights must be finite and not negative, but {row_description} has {weights[invalid[0]]:g}")
    if frame.weights is not None:
        positive_rows = rows[weights > 0]
    _require_finite_values(evaluated, positive_rows, partition)
    computed_missing_rows = _find_computed_missing_rows(evaluated, partition)
    return RowScan(
        fitted_count=len(rows),
        positive_weight_count=len(positive_rows),
        dropped_count=len(frame.dropped),
        missing_counts=Counter({name: int(mask.sum()) for name, mask in evaluated.missing_masks.items()}),
        computed_missing_counts=Counter({name: len(rows) for name, rows in computed_missing_rows.items()}),
        first_computed_missing_rows={
            name: partition.describe_row(rows[0]) for name, rows in computed_missing_rows.items()
        },
        used_levels={
            index: _limit_levels(frozenset(value.find_used_levels(selection)))
            for index, value in enumerate(frame.variables)
            if isinstance(value, Factor)
        },
        log_weight_sum=float(np.log(weights[weights > 0]).sum()),
        min_weight=float(weights.min(initial=math.inf)),
        max_weight=float(weights.max(initial=0)),
        sample=_sample_rows(partition, positive_rows),
    )


def _limit_levels(levels: frozenset[str]) -> frozenset[str]:
    """Keep enough levels to show that there are too many. A variable that no term uses may have any number."""
    return levels if len(levels) <= _MAX_LEVELS else frozenset(sorted(levels)[: _MAX_LEVELS + 1])


def _require_finite_values(evaluated: EvaluatedPartition, rows: IndexArray, partition: Partition) -> None:
    terms = evaluated.frame.terms
    used_names = {"offset", *(terms.variables[index].text for index in {0, *terms.offsets}.union(*terms.terms))}
    for name, value in evaluated.nonfinite_values.items():
        if name in used_names and isinstance(value, Vector):
            infinite_indices = np.nonzero(np.isinf(value.data[rows]))[0]
            if len(infinite_indices):
                raise ParityError(f"{name} is infinite in {partition.describe_row(rows[infinite_indices[0]])}")


def _find_computed_missing_rows(evaluated: EvaluatedPartition, partition: Partition) -> dict[str, IndexArray]:
    rows_by_name: dict[str, IndexArray] = {}
    for node in evaluated.frame.terms.variables:
        if node.text in evaluated.missing_masks and not isinstance(node, Name | Member):
            rows = np.flatnonzero(evaluated.missing_masks[node.text])
            for name in find_column_names(partition.make_source(), [node]):
                rows = rows[~partition.values[name].is_missing(rows)]
            if len(rows):
                rows_by_name[node.text] = rows
    return rows_by_name


def _sample_rows(partition: Partition, rows: IndexArray) -> RowSample:
    if len(rows) <= MAX_SAMPLE_ROWS:  # in their order, because they may be all rows of the frame
        return RowSample(partition.take(rows), make_even_sequence(len(rows)))
    indices = (make_even_sequence(MAX_SAMPLE_ROWS) * len(rows)).astype(np.intp)
    return RowSample(partition.take(rows[indices]), np.arange(MAX_SAMPLE_ROWS) / len(rows))
