"""The findings on a Python value: one for each vector, matrix or column in R's value."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.core.finding import NOT_GIVEN, Finding, Verdict
from parity.errors import ParityError
from parity.references.scripts.values import RKind, RObject, explain_incomparable
from parity.verify.declarations import Declared, apply_declarations
from parity.verify.values.alignment import Aligner, StructureMismatchError, require_same_levels
from parity.verify.values.elements import (
    FACTOR_KINDS,
    ElementErrors,
    compute_element_errors,
    describe_python_element,
    describe_r_element,
)
from parity.verify.values.labels import format_label, format_labels, match_labels, normalize_spelling
from parity.verify.values.python_values import (
    LabelledArray,
    build_labelled_array,
    convert_container,
    get_fields,
    is_sequence,
    make_index,
)
from parity.verify.values.tolerance import ValueTolerance

SUBJECT_NAME = "the value"
_ROOT_NAME = "value"
_NO_VALUES = "it is empty or all missing"


def require_comparable_elements(value: RObject) -> None:
    """Raise `ParityError` if R's `value` is NULL, empty or all missing, since a mistake often gives that too."""
    if not _has_comparable_element(value):
        problem = "NULL" if value.kind is RKind.NULL else "empty, or has only missing values"
        raise ParityError(f"nothing was compared: the result of r_code is {problem}")


def _has_comparable_element(value: RObject) -> bool:
    if value.is_container:
        return any(map(_has_comparable_element, value.children))
    # NaN is the only value that differs from itself.
    return bool((~value.is_na & (value.elements == value.elements)).any())


@dataclass(frozen=True)
class ValueComparison:
    """The settings for comparing a Python value with an R value.

    Attributes
    ----------
    case_name, reference_name : str
        The `case` and the `reference` of the findings.
    declarations : sequence of Declared
        Their `quantities` are the names of elements. A declared element of a vector gets a finding of its own.
    """

    case_name: str
    reference_name: str
    tolerance: ValueTolerance
    declarations: Sequence[Declared] = ()
    aligner: Aligner = Aligner()  # noqa: RUF009 (it is immutable)

    def compare(self, actual: Any, expected: RObject) -> list[Finding]:
        """Return the findings, with the declarations applied."""
        findings = list(self._compare_value(actual, expected, ""))
        names = [finding.quantity for finding in findings]
        declarations = []
        for declaration in self.declarations:
            matches = match_labels(declaration.quantities, names, ignore_case=True)
            patterns = [
                pattern if match is None or "*" in pattern else names[match]
                for pattern, match in zip(declaration.quantities, matches, strict=True)
            ]
            declarations.append(replace(declaration, case=self.case_name, quantities=patterns))
        return apply_declarations(findings, declarations, is_full_run=True)

    def _make_finding(self, path: str, verdict: Verdict, note: str = "", **fields: Any) -> Finding:
        return Finding(self.case_name, path or _ROOT_NAME, verdict, SUBJECT_NAME, self.reference_name, note, **fields)

    def _compare_value(self, actual: Any, expected: RObject, path: str) -> Iterator[Finding]:
        try:
            if expected.kind is RKind.DATA_FRAME:
                yield from self._compare_frame(convert_container(actual), expected, path)
            elif expected.kind is RKind.LIST:
                yield from self._compare_list(convert_container(actual), expected, path)
            elif expected.is_atomic:
                yield from self._compare_array(build_labelled_array(actual), expected, path)
            elif expected.kind is not RKind.NULL:
                raise StructureMismatchError(f"R's element {explain_incomparable(expected)}")
            elif actual is None:
                yield self._make_finding(path, Verdict.INCONCLUSIVE, _NO_VALUES)
            else:
                raise StructureMismatchError("R's element is NULL")
        except StructureMismatchError as mismatch:
            yield self._make_finding(path, Verdict.DIFFERS, str(mismatch))

    def _compare_list(self, actual: Any, expected: RObject, path: str) -> Iterator[Finding]:
        names, child_paths = expected.labels[0], _list_child_paths(expected, path)
        if isinstance(actual, pd.Series) and isinstance(actual.index, pd.RangeIndex):
            actual = list(actual)
        entries = _list_entries(actual)
        if entries is None or names is None:
            if entries is None and not (is_sequence(actual) or np.ndim(actual)):
                advice = f"pass a mapping with some of {format_labels(names)}" if names else "pass a list"
                raise StructureMismatchError(f"R gives a list, not a {type(actual).__name__}: {advice}")
            items = list(actual) if entries is None else [item for _, item in entries]
            if len(items) != len(child_paths):
                raise StructureMismatchError(f"the length is {len(items)}, expected {len(child_paths)}")
            items_by_index = dict(enumerate(items))
        else:
            items_by_index = {}
            keys = [format_label(key) for key, _ in entries]
            matches = match_labels(keys, names, ignore_case=True)
            for key, (_, item), match in zip(keys, entries, matches, strict=True):
                if match is None:
                    note = f"R's list has no such element: it has {', '.join(map(repr, names))}"
                    yield self._make_finding(_join_path(path, key), Verdict.DIFFERS, note)
                else:
                    items_by_index[match] = item
        for index, (child, child_path) in enumerate(zip(expected.children, child_paths, strict=True)):
            if index in items_by_index:
                yield from self._compare_value(items_by_index[index], child, child_path)
            else:
                yield self._make_finding(child_path, Verdict.UNSUPPORTED, NOT_GIVEN)

    def _compare_frame(self, actual: Any, expected: RObject, path: str) -> Iterator[Finding]:
        row_names, column_names = expected.labels
        column_index, columns = _split_columns(actual, column_names or ())
        order = self.aligner.find_order(column_index, column_names, are_fields=True)
        if order is not None:
            columns = [columns[position] for position in order]
        if len(columns) != expected.shape[1]:
            raise StructureMismatchError(f"there are {len(columns)} columns, expected {expected.shape[1]}")
        if isinstance(actual, pd.DataFrame) and columns:  # one finding for the rows, rather than one for each column
            self.aligner.find_order(columns[0].index, row_names)
            if len(actual) != expected.shape[0]:
                raise StructureMismatchError(f"the shape is {(len(actual), len(columns))}, expected {expected.shape}")
        for column, child, child_path in zip(
            columns, expected.children, _list_child_paths(expected, path), strict=True
        ):
            if child.is_atomic:
                child = replace(child, labels=(row_names, *child.labels[1:]))
            yield from self._compare_value(column, child, child_path)

    def _compare_array(self, actual: LabelledArray, expected: RObject, path: str) -> Iterator[Finding]:
        actual = self.aligner.align_array(actual, expected)
        if expected.kind in FACTOR_KINDS:
            require_same_levels(actual, expected)
        if actual.categorical_dtype is not None and expected.kind in FACTOR_KINDS:
            labels = [None if element is None else format_label(element) for element in actual.elements]
            actual = replace(actual, elements=np.array(labels, object))
        errors = compute_element_errors(actual, expected, self.tolerance)
        is_remaining = np.ones(expected.shape, bool)
        for name, is_selected in self._select_declared_elements(expected, path):
            yield self._summarize_errors(name, actual, expected, errors, is_selected)
            is_remaining &= ~is_selected
        if is_remaining.any() or not is_remaining.size:
            yield self._summarize_errors(path, actual, expected, errors, is_remaining)

    def _select_declared_elements(self, expected: RObject, path: str) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Yield the name and the mask of each labelled element, row or column that a declaration names."""
        declarations = [item for item in self.declarations if not item.matches_quantity(path or _ROOT_NAME)]
        if not declarations:
            return
        spellings = {normalize_spelling(pattern) for item in declarations for pattern in item.quantities}
        for axis, labels in enumerate(expected.labels):
            for position, label in enumerate(labels or ()):
                name = f"{path}[{label}]" if path else label
                if normalize_spelling(name) in spellings or any(item.matches_quantity(name) for item in declarations):
                    is_selected = np.zeros(expected.shape, bool)
                    np.moveaxis(is_selected, axis, 0)[position] = True
                    yield name, is_selected

    def _summarize_errors(
        self, path: str, actual: LabelledArray, expected: RObject, errors: ElementErrors, is_selected: NDArray[np.bool_]
    ) -> Finding:
        """Return the finding on the selected elements, which names the one with the largest error for its tolerance."""
        differs = is_selected & (errors.errors > errors.tolerances)
        candidates = differs if differs.any() else is_selected & ~errors.is_missing
        if not candidates.any():
            return self._make_finding(path, Verdict.INCONCLUSIVE, _NO_VALUES)
        with np.errstate(all="ignore"):
            ratios = np.where(errors.errors == 0, 0, errors.errors / errors.tolerances)
        position = tuple(map(int, np.unravel_index(np.where(candidates, ratios, -1).argmax(), expected.shape)))
        error = float(errors.errors[position])
        finding = self._make_finding(
            path,
            Verdict.AGREES,
            where=_format_position(expected, position),
            got=describe_python_element(actual.elements[position]),
            expected=describe_r_element(expected, position),
            tolerance=float(errors.tolerances[position]) if math.isfinite(error) else None,
            error=error,
        )
        if not differs.any():
            return finding
        differing_count, count = int(differs.sum()), int(is_selected.sum())
        note = f"{differing_count:,} of {count:,} elements {'differs' if differing_count == 1 else 'differ'}"
        relative_error = None
        if math.isfinite(error):
            magnitudes = np.abs(expected.elements[is_selected])
            scale = magnitudes.max(initial=0, where=np.isfinite(magnitudes))
            relative_error = float(errors.errors[is_selected].max() / scale) if scale else None
        return replace(finding, verdict=Verdict.DIFFERS, note=note if count > 1 else "", relative_error=relative_error)


def _list_entries(value: Any) -> list[tuple[Any, Any]] | None:
    """Return the keys and items of a value that has keys, and None for any other."""
    fields = value if isinstance(value, pd.Series | pd.DataFrame) else get_fields(value)
    return None if fields is None else list(fields.items())


def _split_columns(value: Any, r_names: Sequence[str]) -> tuple[pd.Index | None, list[Any]]:
    """Return the labels and the columns of a value that is compared with a data frame."""
    if isinstance(value, pd.DataFrame):
        # R's aggregate() has the groups in columns, where pandas' groupby() has them in the index.
        index_names = [name for name in value.index.names if name is not None and name not in value.columns]
        if len(index_names) == value.index.nlevels and len(index_names) + value.shape[1] == len(r_names):
            value = value.reset_index()
        return value.columns, [column for _, column in value.items()]
    if isinstance(value, np.ndarray) and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    if (fields := get_fields(value)) is not None:
        return make_index(list(fields)), list(fields.values())
    array = build_labelled_array(value)
    if array.elements.ndim != 2:
        raise StructureMismatchError(
            f"R gives a data frame, not a {type(value).__name__} of shape {array.elements.shape}"
        )
    is_plain = array.has_ambiguous_nan or array.elements.dtype != object
    return array.indexes[1], [column if is_plain else list(column) for column in array.elements.T]


def _list_child_paths(value: RObject, path: str) -> list[str]:
    names = value.labels[-1] or ("",) * len(value.children)
    return [_join_path(path, name) if name else f"{path}[[{number}]]" for number, name in enumerate(names, 1)]


def _join_path(path: str, name: str) -> str:
    return f"{path}${name}" if path else name


def _format_position(value: RObject, position: tuple[int, ...]) -> str:
    """Name an element by its labels, or by R's indices, which count from 1."""
    if value.shape == (1,) and value.labels == (None,):
        return ""
    labelled_indices = zip(value.labels, position, strict=True)
    return ", ".join((labels and labels[index]) or str(index + 1) for labels, index in labelled_indices)
