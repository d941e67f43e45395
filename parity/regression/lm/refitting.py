"""The model that a template makes of a fitted one, on the same data and with the same options."""

from dataclasses import dataclass, replace

from parity.core.options import ROW_OPTIONS
from parity.data.reopened_source import ReopenedSource
from parity.design.model_frame import FormulaEvaluation, evaluate_formula
from parity.design.model_matrix import ModelMatrix
from parity.design.response import Response, build_response
from parity.design.spec import DesignSpec, build_design_spec
from parity.design.weights import drop_zero_weight_rows
from parity.formula.update import apply_formula_template
from parity.regression.lm.solving import solve_model
from parity.regression.lm.state import LinearModelState


@dataclass(frozen=True, eq=False)
class RefitDesign:
    """A model that has not been solved."""

    spec: DesignSpec
    matrix: ModelMatrix
    positive_weight_matrix: ModelMatrix
    positive_weight_response: Response


def refit_model(state: LinearModelState, template: str) -> LinearModelState:
    """Fit the model that `template`, such as ". ~ . + z", makes of `state`."""
    evaluation = _evaluate_template(state, template)
    spec = build_design_spec(evaluation)
    intercept_index = 0 if spec.formula_terms.intercept else None
    return solve_model(evaluation, spec, spec.build_matrix(evaluation.frame), intercept_index)


def build_refit_design(state: LinearModelState, template: str) -> RefitDesign:
    """Build the model that `template` makes of `state`, without solving it."""
    evaluation = _evaluate_template(state, template)
    spec = build_design_spec(evaluation)
    matrix = spec.build_matrix(evaluation.frame)
    return RefitDesign(spec, matrix, *drop_zero_weight_rows(matrix, build_response(evaluation.frame)))


def _evaluate_template(state: LinearModelState, template: str) -> FormulaEvaluation:
    sources = state.source.sources
    arrays = {name: sources[f"({name})"] for name in ROW_OPTIONS if f"({name})" in sources}
    formula = apply_formula_template(state.spec.formula_terms.text, template)
    return evaluate_formula(formula, ReopenedSource(state.source), replace(state.options, **arrays))
