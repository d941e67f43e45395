"""A case as dense arrays: the input of subjects that take a matrix, of the exact oracle and of the tolerances.

The arrays come from parity's formula layer, which is why R's own model matrix is one of the compared quantities.
Only a `MatrixCase` brings its own.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from parity.core.allocator import release_free_memory
from parity.core.blocks import BLOCK_ENTRY_COUNT, is_all_true, map_rows, stack_row_blocks, store_array
from parity.core.case import Case
from parity.core.limits import CHECK_LIMIT, CaseTooLargeError, SizeLimit
from parity.core.result import QuantityValues
from parity.data.arrays import FloatArray, IndexArray
from parity.data.vectors import Factor, Vector
from parity.design.model_frame import ModelFrame, ModelOptions, NaAction, evaluate_formula, parse_na_action
from parity.design.model_matrix import ModelMatrix
from parity.design.response import AugmentedMatrix, build_response
from parity.design.spec import DesignSpec, build_design_spec
from parity.design.stored_design import build_stored_structure, get_stored_design
from parity.design.weights import validate_weights
from parity.errors import FormulaError, ParityError, ParityWarning


@contextmanager
def suppress_numeric_warnings() -> Iterator[None]:
    """Suppress numpy's floating-point warnings and `ParityWarning`, which degenerate cases raise by design."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ParityWarning)
        yield


@dataclass(frozen=True, eq=False)
class PredictionArrays:
    """The model matrix and the offset of the rows to predict."""

    X: FloatArray
    offset: FloatArray | None


@dataclass(frozen=True, eq=False)
class ModelArrays:
    """The arrays of the rows that R fits: the complete rows of the subset, including those of zero weight."""

    case: Case
    frame: ModelFrame
    spec: DesignSpec
    matrix: ModelMatrix
    X: FloatArray
    Y: FloatArray  # one column for each response
    offset: FloatArray | None
    weights: FloatArray | None
    input_errors: FloatArray | None = None  # of a stored design; otherwise they follow from the formula

    @property
    def intercept(self) -> bool:
        """Whether the formula has an intercept."""
        return self.frame.terms.intercept

    @property
    def row_indices(self) -> IndexArray:
        """The indices of these rows in the case's data."""
        return np.arange(len(self.X)) if self.frame.rows is None else self.frame.rows

    @property
    def term_columns(self) -> list[slice]:
        """The columns of each term other than the intercept."""
        return self.spec.term_slices[self.intercept :]

    @property
    def is_line(self) -> bool:
        """Whether the model is an intercept and one numeric column."""
        terms = self.frame.terms.terms
        is_numeric = all(isinstance(self.frame.variables[index], Vector) for term in terms for index in term)
        return self.intercept and self.X.shape[1] == 2 and is_numeric

    @cached_property
    def targets(self) -> FloatArray:
        """The responses minus the offset."""
        return self.Y if self.offset is None else map_rows(np.subtract, self.Y, self.offset[:, None])

    @cached_property
    def positive_weight_rows(self) -> IndexArray | slice:
        """The rows whose weight is not zero."""
        return slice(None) if self.weights is None or self.weights.all() else np.flatnonzero(self.weights)

    @cached_property
    def positive_weights(self) -> FloatArray:
        """The weights that are not zero, or read-only ones if the fit is unweighted."""
        return np.broadcast_to(1.0, len(self.X)) if self.weights is None else self.select_positive_rows(self.weights)

    def select_positive_rows(self, values: FloatArray) -> FloatArray:
        """Return the rows of `values` whose weight is not zero, without a copy if that is all of them."""
        rows = self.positive_weight_rows
        if isinstance(rows, slice):
            return values
        return stack_row_blocks(lambda block: [values[rows[block]]], len(rows), values.size // len(values))[0]

    def build_weighted_matrix(self, responses: slice = slice(None)) -> FloatArray:
        """Return a new array √W·[X, Y − offset] on the rows of positive weight, with these `responses`."""
        if self.weights is None:
            return map_rows(lambda *blocks: np.column_stack(blocks), self.X, self.targets[:, responses])
        return map_rows(
            lambda X, targets, weights: np.column_stack([X, targets]) * np.sqrt(weights)[:, None],
            *map(self.select_positive_rows, (self.X, self.targets[:, responses], self.weights)),
        )

    @cached_property
    def cluster_codes(self) -> IndexArray | None:
        """The result of `encode_clusters` for the case's cluster columns, or None if it has none."""
        return self.encode_clusters(self.case.cluster_columns) if self.case.cluster_columns else None

    def encode_clusters(self, groups: Sequence[object]) -> IndexArray:
        """Number the labels of the rows of positive weight from 0 in order of appearance, with -1 for a missing one.

        Each of `groups` is the name of a column or has a label for each row of the data, and gives one column.
        """
        data: Any = self.case.data
        key_by_name = {str(key): key for key in (data.dtype.names if isinstance(data, np.ndarray) else data)}
        rows = self.row_indices[self.positive_weight_rows]
        columns = []
        for group in groups:
            if isinstance(group, str) and group not in key_by_name:
                raise ParityError(f"the cluster column {group!r} is not in the data")
            labels: Any = data[key_by_name[group]] if isinstance(group, str) else group
            columns.append(pd.factorize(pd.Series(labels).iloc[rows])[0])
        return np.column_stack(columns)

    @cached_property
    def new(self) -> PredictionArrays | None:
        """The rows to predict; None if there are none, or if they are invalid for the model."""
        if self.case.new is None:
            return None
        try:
            with suppress_numeric_warnings():
                frame = self.spec.build_prediction_frame(self.case.new)
                offset = None if frame.offset is None else frame.offset[:]
                return PredictionArrays(self.spec.build_matrix(frame).to_array(), offset)
        except FormulaError:
            raise
        except ParityError:
            return None

    @cached_property
    def nested(self) -> ModelArrays | None:
        """The arrays of the nested model, if there is one and it has the same rows."""
        if not self.case.nested:
            return None
        nested = build_model_arrays(replace(self.case, formula=self.case.nested, nested=None))
        return nested if np.array_equal(nested.row_indices, self.row_indices) else None

    @cached_property
    def _row_numbers(self) -> FloatArray:
        return store_array(self.row_indices.astype(float))

    def get_input_values(self) -> QuantityValues:
        """Return the quantities that do not depend on the solution."""
        return {
            "rows": self._row_numbers,
            "names": tuple(self.matrix.names),
            "design": self.X,
            "response": self.Y[:, 0] if self.Y.shape[1] == 1 else self.Y,
        }

    def insert_excluded_rows(self, values: FloatArray, fill: float = np.nan) -> FloatArray:
        """Insert `fill` into per-row `values` at each incomplete row, if the case's `na_action` is "exclude"."""
        if parse_na_action(self.case.na_action) is not NaAction.EXCLUDE:
            return values
        dropped = self.frame.dropped
        return store_array(np.insert(values, dropped - np.arange(len(dropped)), fill, axis=0))


@lru_cache(maxsize=2)
def _evaluate_design(case: Case) -> tuple[ModelFrame, DesignSpec, ModelMatrix]:
    options = ModelOptions(case.weights, case.subset, case.offset, parse_na_action(case.na_action), case.contrasts)
    with suppress_numeric_warnings():
        evaluation = evaluate_formula(case.formula, case.data, options)
        try:
            spec = build_design_spec(evaluation)
        except FormulaError:  # the formula layer has a higher limit of its own, which other subjects and R lack
            if not case.contrasts:
                frame = evaluation.frame
                row_count = frame.length if frame.rows is None else len(frame.rows)
                CHECK_LIMIT.require(case.name, row_count, _count_min_columns(frame))
            raise
        return evaluation.frame, spec, spec.build_matrix(evaluation.frame)


def _count_min_columns(frame: ModelFrame) -> int:
    """Return the number of columns if every factor is coded by contrasts."""
    widths = [
        ((value.contrast and value.contrast.how_many) or len(value.levels) - 1)
        if isinstance(value, Factor)
        else value.width
        for value in frame.variables
    ]
    return frame.terms.intercept + sum(math.prod(widths[index] for index in term) for term in frame.terms.terms)


def find_design_shape(case: Case) -> tuple[int, int] | None:
    """Return the shape of the model matrix without building it, or None if the formula cannot be evaluated."""
    if (design := get_stored_design(case)) is not None:
        return len(design.X), design.X.shape[1]
    try:
        _, _, matrix = _evaluate_design(case)
    except CaseTooLargeError:
        raise
    except ParityError:
        return None
    return len(matrix), matrix.width


def require_case_size(case: Case, limit: SizeLimit = CHECK_LIMIT) -> None:
    """Raise `CaseTooLargeError` if the model matrix would exceed `limit`, or that of any check."""
    if (limit is CHECK_LIMIT and get_stored_design(case) is not None) or not (shape := find_design_shape(case)):
        return  # R has already fitted a stored design
    CHECK_LIMIT.require(case.name, *shape)
    limit.require(case.name, *shape)


@lru_cache(maxsize=2)
def build_model_arrays(case: Case) -> ModelArrays:
    """Evaluate the formula of `case` to dense arrays.

    Raises
    ------
    FormulaError
        If the case uses a feature that parity does not support, or exceeds `CHECK_LIMIT`.
    ParityError
        If the case cannot be fitted.
    """
    if (design := get_stored_design(case)) is not None:
        frame, spec = build_stored_structure(design, case.formula)
        matrix, frame = spec.build_matrix(frame), replace(frame, rows=design.rows)
        return ModelArrays(
            case, frame, spec, matrix, design.X, design.Y, design.offset, design.weights, design.input_errors
        )
    frame, spec, matrix = _evaluate_design(case)
    CHECK_LIMIT.require(case.name, len(matrix), matrix.width)
    if len(matrix) * matrix.width > BLOCK_ENTRY_COUNT:
        release_free_memory()
    with suppress_numeric_warnings():
        response = build_response(frame)
        validate_weights(response)
        augmented = AugmentedMatrix(matrix, replace(response, offset=None))
        (columns,) = stack_row_blocks(lambda rows: [augmented.build_block(rows).T], len(matrix), augmented.width)
        X, Y = columns[:, : matrix.width], columns[:, matrix.width :]
        arrays = ModelArrays(case, frame, spec, matrix, X, Y, response.select_offset(), response.select_weights())
        fitted_columns = map(arrays.select_positive_rows, (arrays.X, arrays.targets))
        is_finite = all(is_all_true(np.isfinite, values) for values in fitted_columns)
    if not is_finite:
        raise ParityError("the model's columns hold a value that is infinite or undefined")
    return arrays
