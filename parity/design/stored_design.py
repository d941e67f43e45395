"""A case whose arrays are given, so that they do not depend on the formula layer."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.data.arrays import FloatArray, IndexArray
from parity.data.vectors import RType, RValue, Vector
from parity.design.coding import CodedVariable, VariableType
from parity.design.model_frame import ModelFrame
from parity.design.model_matrix import make_column_slices
from parity.design.spec import DesignSpec
from parity.formula.syntax import Literal
from parity.formula.terms import Terms


@dataclass(frozen=True, eq=False)
class StoredDesign:
    """The inputs of a fit as another program built them, with one row for each fitted row.

    Attributes
    ----------
    Y : ndarray
        One column for each response.
    term_widths : tuple of int
        The number of columns of each term other than the intercept.
    droppable_terms : tuple of int
        The indices of the terms that no higher-order term contains.
    input_errors : ndarray
        The absolute difference allowed in a subject's copy of each column of `X`, and then of `Y`.
    excluded_rows : ndarray
        The indices at which `na.exclude` inserts NA into the residuals.
    rows : ndarray or None
        The indices of the fitted rows in the case's data; None for all rows.
    """

    column_names: tuple[str, ...]
    X: FloatArray
    Y: FloatArray
    weights: FloatArray | None
    offset: FloatArray | None
    has_intercept: bool
    term_labels: tuple[str, ...]
    term_widths: tuple[int, ...]
    droppable_terms: tuple[int, ...]
    input_errors: FloatArray
    excluded_rows: IndexArray
    rows: IndexArray | None = None

    @property
    def term_columns(self) -> list[slice]:
        """The columns of each term other than the intercept."""
        return make_column_slices([int(self.has_intercept), *self.term_widths])[1:]


@dataclass(frozen=True, eq=False)
class MatrixCase(Case):
    """A case with the `design` that `source_case` is known to have."""

    design: StoredDesign = field(kw_only=True, repr=False)
    source_case: Case = field(kw_only=True, repr=False)


def attach_design(case: Case, design: StoredDesign) -> MatrixCase:
    """Return a private copy of `case` whose model arrays are `design`."""
    arguments: dict[str, Any] = vars(case) | {"private": True, "design": design, "source_case": case}
    return MatrixCase(**arguments)


def get_stored_design(case: Case) -> StoredDesign | None:
    """Return the design of a `MatrixCase`; None for another case, or for a copy with another model or other data."""
    if not isinstance(case, MatrixCase):
        return None
    source = case.source_case
    has_same_model = all(
        getattr(case, name) == getattr(source, name) for name in ("formula", "weights", "subset", "offset", "na_action")
    )
    return case.design if has_same_model and case.data is source.data and case.contrasts is source.contrasts else None


@dataclass(frozen=True)
class _StoredTerms(Terms):
    """Terms of one opaque variable each, which therefore cannot show which terms contain others."""

    droppable_terms: tuple[int, ...] = ()

    @cached_property
    def droppable(self) -> list[int]:
        return list(self.droppable_terms)


def build_stored_structure(design: StoredDesign, formula: str) -> tuple[ModelFrame, DesignSpec]:
    """Return a model frame of the fitted rows and its specification, with one numeric matrix for each term."""
    nodes = tuple(Literal(None, RType.NULL, label) for label in ("(response)", *design.term_labels))
    variable_indices = range(1, len(nodes))
    terms = _StoredTerms(
        variables=nodes,
        terms=tuple((index,) for index in variable_indices),
        offsets=(),
        intercept=design.has_intercept,
        repeats_response=False,
        text=formula,
        droppable_terms=design.droppable_terms,
    )
    variables: list[RValue] = [Vector(design.Y), *(Vector(design.X[:, columns]) for columns in design.term_columns)]
    row_labels = pd.RangeIndex(len(design.X))
    frame = ModelFrame(
        terms,
        variables,
        design.weights,
        design.offset,
        row_labels,
        rows=None,
        subset_rows=None,
        dropped=np.asarray(design.excluded_rows, np.intp),
    )
    spec = DesignSpec(
        formula,
        terms,
        [[CodedVariable(index, None)] for index in variable_indices],
        list(design.column_names),
        [slice(0, 1)] * design.has_intercept + design.term_columns,
        [VariableType(width, None) for width in (design.Y.shape[1], *design.term_widths)],
        transform_state={},
        offset_option=None,
        training_names={},
    )
    return frame, spec
