"""The reordering of a Python value to the labels and levels of R's."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from parity.data.collation import sort_collated
from parity.references.scripts.values import Labels, RKind, RObject
from parity.verify.values.labels import format_label, format_labels, match_labels
from parity.verify.values.python_values import LabelledArray


class StructureMismatchError(Exception):
    """Two values differ in shape, labels or levels, so that their elements cannot be paired."""


@dataclass(frozen=True, eq=False)
class Aligner:
    """Pairs elements by label where both sides have labels, and by position otherwise.

    Attributes
    ----------
    data_index : Index or None
        The index of the frame that R received as `data`. R numbers those rows from 1.
    """

    data_index: pd.Index | None = None

    def align_array(self, actual: LabelledArray, expected: RObject) -> LabelledArray:
        """Return `actual` in R's order, or raise `StructureMismatchError`."""
        elements = actual.elements
        shape_error = StructureMismatchError(f"the shape is {elements.shape}, expected {expected.shape}")
        if elements.ndim != len(expected.shape):
            raise shape_error
        is_table = "table" in expected.r_class
        for axis, (index, labels) in enumerate(zip(actual.indexes, expected.labels, strict=True)):
            order = self.find_order(index, labels, are_fields=axis == 1 and not is_table, is_table=is_table)
            if order is not None:
                elements = elements.take(order, axis)
        if elements.shape != expected.shape:
            raise shape_error
        return replace(actual, elements=elements)

    def find_order(
        self, index: pd.Index | None, labels: Labels | None, *, are_fields: bool = False, is_table: bool = False
    ) -> list[int] | None:
        """Return the position in `index` of each of R's `labels`, or None if either side has no labels.

        Parameters
        ----------
        are_fields : bool
            Whether the labels name columns, so that their case may differ.
        is_table : bool
            Whether the labels are the values that R counted, and so are not row numbers.
        """
        if index is None or labels is None or _is_default_index(index, is_table):
            return None
        actual_labels = [format_label(label) for label in index]
        matches = match_labels(actual_labels, labels, ignore_case=are_fields)
        if not is_table and (row_numbers := self._find_row_numbers(index)) is not None:
            row_matches = match_labels(row_numbers, labels)
            matches = matches if None in row_matches else row_matches
        positions = {match: position for position, match in enumerate(matches) if match is not None}
        extra = [label for label, match in zip(actual_labels, matches, strict=True) if match is None]
        absent = [label for position, label in enumerate(labels) if position not in positions]
        if extra or absent:
            sides = [
                f"only {side} has {format_labels(names)}" for side, names in (("Python", extra), ("R", absent)) if names
            ]
            raise StructureMismatchError(f"the labels differ: {'; '.join(sides)}")
        return [positions[position] for position in range(len(labels))]

    def _find_row_numbers(self, index: pd.Index) -> list[str] | None:
        """Return R's names for the rows that `index` selects, or None if its labels are not those of rows."""
        if self.data_index is not None and self.data_index.is_unique and self.data_index.names == index.names:
            positions = self.data_index.get_indexer(index)
            if (positions >= 0).all():
                return [str(position + 1) for position in positions]
        return [str(position + 1) for position in index] if _holds_positions(index) else None


def require_same_levels(actual: LabelledArray, expected: RObject) -> None:
    """Raise `StructureMismatchError` unless `actual` has the levels of the factor `expected`, in the same order.

    Text has the levels that `factor()` would give it.
    """
    if (dtype := actual.categorical_dtype) is not None:
        levels, is_ordered, advice = [format_label(level) for level in dtype.categories], bool(dtype.ordered), ""
    else:
        texts = {str(element) for element in actual.elements.flat if isinstance(element, str)}
        levels, is_ordered = sort_collated(texts), False
        advice = ": pass a pandas Categorical, or apply as.character() in R"
    if tuple(levels) != expected.levels:
        raise StructureMismatchError(
            f"the levels are [{format_labels(levels)}], expected [{format_labels(expected.levels)}]{advice}"
        )
    if is_ordered != (expected.kind is RKind.ORDERED):
        ordered_side, unordered_side = ("Python", "R") if is_ordered else ("R", "Python")
        raise StructureMismatchError(f"the levels are ordered in {ordered_side}, but not in {unordered_side}{advice}")


def _holds_positions(index: pd.Index) -> bool:
    return index.name is None and index.dtype.kind in "iu"


def _is_default_index(index: pd.Index, is_table: bool) -> bool:
    if is_table and not isinstance(index, pd.RangeIndex):
        return False
    return _holds_positions(index) and np.array_equal(index, np.arange(len(index)))
