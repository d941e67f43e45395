"""The design specification: what is needed to build the model matrix for any rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from parity.data.arrays import FloatArray
from parity.data.columns import ColumnSource
from parity.data.vectors import Factor, RValue, Vector
from parity.design.coding import CodedTerm, DesignPlan, VariableType, plan_design, require_factor
from parity.design.model_frame import FormulaEvaluation, ModelFrame, evaluate_option, select_used_columns, sum_offsets
from parity.design.model_matrix import (
    FactorColumns,
    InteractionColumns,
    InterceptColumn,
    ModelMatrix,
    NumericColumns,
    TermColumns,
)
from parity.errors import FormulaError, ParityError
from parity.formula.evaluation import Evaluator, TransformState
from parity.formula.functions.factors import conform_levels
from parity.formula.terms import Terms


@dataclass(frozen=True, eq=False)
class DesignSpec:
    """The structure and the transform state of a design. It refers to no data, and can be pickled."""

    formula: str
    formula_terms: Terms
    terms: list[CodedTerm]  # the coding of each of `formula_terms.terms`
    names: list[str]  # of the columns
    term_slices: list[slice]  # the columns of the intercept, if any, and then of each term
    variable_types: list[VariableType]  # of each of `formula_terms.variables`
    transform_state: TransformState
    offset_option: str | None  # an R expression, a column name, or "(offset)" for an array
    training_names: dict[str, bool]  # see `ColumnSource.get_training_names`

    def build_matrix(self, frame: ModelFrame, *, has_leading_ones: bool = False) -> ModelMatrix:
        """Return the model matrix for the selected rows of `frame`.

        `has_leading_ones` states that the first column is all ones although the formula has no intercept.
        """
        has_intercept = self.formula_terms.intercept
        columns: list[TermColumns] = [InterceptColumn()] if has_intercept else []
        for term in self.terms:
            operands = [_make_columns(frame.variables[index], coding, index) for index, coding in term]
            if len(operands) == 1:
                columns.append(operands[0])
            else:
                columns.append(InteractionColumns(operands, math.prod(operand.width for operand in operands)))
        has_leading_ones |= has_intercept
        return ModelMatrix(columns, self.names, self.term_slices, frame.length, frame.rows, has_leading_ones)

    def build_prediction_frame(self, data: Any, offset: Any = None) -> ModelFrame:
        """Evaluate the predictors on `data` with the stored transform state.

        Rows with a missing value are kept, and the response is a placeholder of zeros. `offset` replaces the
        model's `offset` option.
        """
        terms = self.formula_terms
        if any(0 in term for term in terms.terms):
            raise FormulaError("prediction is not supported where the response is part of a term")
        if offset is None and self.offset_option == "(offset)":
            raise ParityError("the model was fitted with an array as its offset: pass offset= for the new rows too")
        source = ColumnSource(data, "new", self.training_names)
        select_used_columns(source, terms.referenced_names[1:], [self.offset_option if offset is None else offset])
        evaluator = Evaluator(source, dict(self.transform_state))
        predictors = []
        for node, variable_type in zip(terms.variables[1:], self.variable_types[1:], strict=True):
            evaluator.columns_read = []
            value = evaluator.evaluate(node)
            if not evaluator.columns_read:
                raise ParityError(f"{node.text} does not come from a column, so it has no values for new rows")
            predictors.append(_conform_to_type(value, variable_type, node.text))
        offset_value = evaluate_option(evaluator, "offset", self.offset_option if offset is None else offset)
        lengths = {len(value) for value in (*predictors, offset_value) if value is not None}
        if len(lengths) > 1:
            raise ParityError("the columns of the new rows differ in length")
        length = lengths.pop() if lengths else source.count_rows()
        variables = [Vector(np.broadcast_to(0.0, length)), *predictors]
        return ModelFrame(
            terms,
            variables,
            weights=None,
            offset=sum_offsets(terms, variables, offset_value),
            row_labels=source.get_row_labels(length),
            rows=None,
            subset_rows=None,
            dropped=np.zeros(0, np.intp),
        )


def build_design_spec(evaluation: FormulaEvaluation, plan: DesignPlan | None = None) -> DesignSpec:
    """Return the specification of an evaluated formula. The default `plan` has R's coding and column names."""
    return DesignSpec(
        evaluation.formula,
        evaluation.frame.terms,
        *(plan or plan_design(evaluation.frame, evaluation.options.contrasts)),
        evaluation.transform_state,
        evaluation.options.offset,
        evaluation.source.get_training_names(),
    )


def _make_columns(value: RValue, coding: FloatArray | None, index: int) -> NumericColumns | FactorColumns:
    if coding is not None:
        return FactorColumns(require_factor(value).codes, coding, index)
    assert isinstance(value, Vector)
    return NumericColumns(value.data, value.width, index)


def _conform_to_type(value: RValue, expected: VariableType, name: str) -> RValue:
    if isinstance(value, Factor):
        if expected.levels is not None:
            return conform_levels(value, expected.levels, name)
    elif expected.levels is None and value.width == expected.width:
        return value
    raise ParityError(f"{name} is of another type in the new rows than in the fitted ones")
