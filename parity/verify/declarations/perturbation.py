"""Equivalent forms of a case, on which a subject makes other rounding errors, as it would on another CPU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.data.arrays import FloatArray, IndexArray
from parity.design.model_arrays import ModelArrays, build_model_arrays, suppress_numeric_warnings
from parity.errors import ParityError
from parity.formula.parser import parse_formula
from parity.formula.syntax import Call, Name, walk
from parity.quantities import QUANTITIES

_EPSILON = np.finfo(float).eps
_MAX_SCALE_STEPS = 4
_MAX_RELATIVE_CHANGE = 24 * _EPSILON  # of a column of the design, relative to its largest value
_MAX_EXACT_INTEGER = 2**53
_LABEL_FUNCTIONS = ("factor", "as.factor", "ordered", "as.character", "interaction", "cut")


def perturb_columns(data: pd.DataFrame, column_names: Sequence[str], rng: np.random.Generator) -> pd.DataFrame:
    """Return a copy in which the values of these columns move by a few units in the last place.

    All values are scaled by one factor near 1, because independent steps cancel in a sum and would leave the
    cross-products of integers unchanged. A further step depends only on the significand, so ties, duplicated columns
    and zeros are preserved: a subject may rightly test for them with equality.
    """
    if not column_names:
        return data
    scale = 1 + rng.integers(-_MAX_SCALE_STEPS, _MAX_SCALE_STEPS + 1) * _EPSILON
    values = data[list(column_names)].to_numpy(float) * scale
    significands, inverse = np.unique(np.abs(np.frexp(values)[0]), return_inverse=True)
    steps = rng.integers(-1, 2, len(significands))[inverse.reshape(values.shape)]
    is_movable = np.isfinite(values) & (values != 0)
    perturbed = np.where(is_movable, values + steps * np.spacing(np.where(is_movable, values, 0)), values)
    result = data.copy()
    for name, column in zip(column_names, perturbed.T, strict=True):
        result[name] = column
    return result


def list_numeric_columns(data: pd.DataFrame) -> list[str]:
    """Return the names of the columns that are not constant and that hold doubles or exactly convertible integers."""
    names = []
    for name in data.columns[~data.columns.duplicated(keep=False)]:
        column = data[name]
        if not isinstance(column.dtype, np.dtype):
            continue
        is_integer = column.dtype.kind in "iu" and (column.abs() < _MAX_EXACT_INTEGER).all()
        if (is_integer or column.dtype == np.float64) and column.nunique() > 1:
            names.append(name)
    return names


@dataclass(frozen=True)
class Variant:
    """A case whose row `index` is row `order[index]` of the original, and whose `fitted_rows` are the original's."""

    case: Case
    order: IndexArray
    fitted_rows: IndexArray
    weighted_rows: IndexArray

    def restore_row_order(self, values: QuantityValues) -> QuantityValues:
        """Return `values` in the original's row order, without any per-row quantity whose rows are unknown."""
        row_sets = (np.arange(len(self.order)), self.fitted_rows, self.weighted_rows)
        inverse_by_length = {len(rows): np.argsort(self.order[rows]) for rows in row_sets}
        restored = {}
        for name, value in values.items():
            if not (name in QUANTITIES and QUANTITIES[name].per_row and isinstance(value, np.ndarray) and value.ndim):
                restored[name] = value
            elif len(value) in inverse_by_length:
                restored[name] = value[inverse_by_length[len(value)]]
        return restored


@dataclass(frozen=True)
class VariantGenerator:
    """The source of a case's variants. Each has the original's solution, within a small part of its tolerance."""

    arrays: ModelArrays
    column_names: Sequence[str]
    permutes_rows: bool

    @classmethod
    def from_case(cls, case: Case) -> Self | None:
        """Find the changes that preserve the model, or return None if the case has no model matrix.

        A formula can depend on the last bit of a column, as in `factor(x)` or `x > 5`, or on the order of the rows.
        """
        try:
            arrays = build_model_arrays(case)
        except ParityError:
            return None
        rng = np.random.default_rng(0)
        can_permute = cls(arrays, (), True).generate(rng) is not None
        candidates = _select_model_columns(case)
        if cls(arrays, candidates, False).generate(rng) is None:
            candidates = [name for name in candidates if cls(arrays, [name], False).generate(rng)]
        return cls(arrays, candidates, can_permute)

    def generate(self, rng: np.random.Generator) -> Variant | None:
        """Return a random variant, or None if this one does not have the original's model."""
        case, fitted_rows, weights = self.arrays.case, self.arrays.row_indices, self.arrays.weights
        weighted_rows = fitted_rows if weights is None else fitted_rows[weights != 0]
        order = np.arange(len(case.data))
        if self.permutes_rows:
            order[weighted_rows] = rng.permutation(weighted_rows)
        with suppress_numeric_warnings():
            data = perturb_columns(case.data, self.column_names, rng).iloc[order].set_axis(case.data.index)
            variant = Variant(
                replace(case, data=data, catalogued=False, loader=None), order, fitted_rows, weighted_rows
            )
            return variant if self._has_original_model(variant) else None

    def _has_original_model(self, variant: Variant) -> bool:
        original = self.arrays
        try:
            arrays = build_model_arrays(variant.case)
        except ParityError:
            return False
        if arrays.matrix.names != original.matrix.names or not np.array_equal(arrays.row_indices, original.row_indices):
            return False
        inverse = np.argsort(variant.order[variant.fitted_rows])
        pairs = [(getattr(arrays, name), getattr(original, name)) for name in ("X", "Y", "weights", "offset")]
        return all(expected is None or _is_rounding(actual[inverse], expected) for actual, expected in pairs)


def _select_model_columns(case: Case) -> list[str]:
    """Return the numeric columns that the formula uses, except those that a library would turn into labels."""
    nodes = list(walk(parse_formula(case.formula)))
    used_names = {node.name for node in nodes if isinstance(node, Name)} | {case.weights, case.offset}
    label_calls = [node for node in nodes if isinstance(node, Call) and node.function in _LABEL_FUNCTIONS]
    label_names = {node.name for call in label_calls for node in walk(call) if isinstance(node, Name)}
    return [
        name
        for name in list_numeric_columns(case.data)
        if (name in used_names or "." in used_names) and name not in label_names
    ]


def _is_rounding(actual: FloatArray, expected: FloatArray) -> bool:
    return bool((np.abs(actual - expected) <= _MAX_RELATIVE_CHANGE * np.abs(expected).max(axis=0, initial=0)).all())
