"""From an evaluated formula and its model matrix to the state of a fit."""

import warnings
from numbers import Real

import pandas as pd

from parity.design.model_frame import FormulaEvaluation
from parity.design.model_matrix import ModelMatrix
from parity.design.response import build_response
from parity.design.spec import DesignSpec
from parity.design.weights import drop_zero_weight_rows, validate_weights
from parity.errors import ParityError, ParityWarning
from parity.regression.linalg.solution import Solution
from parity.regression.linalg.solver import solve_least_squares
from parity.regression.lm.state import LinearModelState

_MAX_LISTED_NAMES = 8


def solve_model(
    evaluation: FormulaEvaluation,
    spec: DesignSpec,
    matrix: ModelMatrix,
    intercept_index: int | None,
    *,
    from_arrays: bool = False,
) -> LinearModelState:
    """Solve the model, and warn of aliased columns. `intercept_index` is the constant column of `matrix`."""
    response, tol = build_response(evaluation.frame), validate_tol(evaluation.options.tol)
    validate_weights(response)
    positive_weight_matrix, positive_weight_response = drop_zero_weight_rows(matrix, response)
    solution = solve_least_squares(positive_weight_matrix, positive_weight_response, tol)
    if len(solution.kept) < matrix.width:
        warn_of_aliasing(pd.Index(matrix.names), solution)
    return LinearModelState(
        evaluation.source,
        evaluation.options,
        evaluation.frame,
        spec,
        matrix,
        response,
        positive_weight_matrix,
        positive_weight_response,
        solution,
        intercept_index,
        from_arrays,
    )


def validate_tol(tol: object) -> float:
    """Return the threshold for aliasing as a float, or raise `ParityError`."""
    if not (isinstance(tol, (float, Real)) and 0 <= float(tol) < 1):
        raise ParityError(f"tol must be at least 0 and less than 1, not {tol!r}")
    return float(tol)


def warn_of_aliasing(names: pd.Index, solution: Solution) -> None:
    """Warn of the columns, among `names`, that `solution` drops."""
    message = f"dropped as aliased, as in R: {_format_names(names.delete(solution.kept))}"
    if solution.dropped_for_scale:
        listed_names = _format_names(names[list(solution.dropped_for_scale)])
        message += f". For {listed_names} the cause is scale: centring or a lower tol would keep it"
    warnings.warn(message, ParityWarning, stacklevel=5)


def _format_names(names: pd.Index) -> str:
    text = ", ".join(map(repr, names[:_MAX_LISTED_NAMES]))
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
