"""The validation of weights, and the removal of rows whose weight is zero."""

import math
from dataclasses import replace

import numpy as np

from parity.design.model_matrix import ModelMatrix
from parity.design.response import Response
from parity.errors import FormulaError, ParityError


def validate_weights(response: Response) -> None:
    """Raise `ParityError` unless the weights are finite, not negative, and not all zero."""
    weights = response.select_weights()
    if weights is None:
        return
    min_weight, max_weight = weights.min(), weights.max()
    if min_weight < 0 or math.isinf(max_weight):
        index = int(weights.argmin() if min_weight < 0 else weights.argmax())
        row = index if response.rows is None else response.rows[index]
        raise ParityError(f"weights must be finite and not negative, but row {row + 1} has {weights[index]:g}")
    if max_weight == 0:
        raise FormulaError("no rows are left to fit: every weight is zero")


def drop_zero_weight_rows(matrix: ModelMatrix, response: Response) -> tuple[ModelMatrix, Response]:
    """Restrict `matrix` and `response` to the rows whose weight is positive."""
    weights = response.select_weights()
    if weights is None or weights.min() > 0:
        return matrix, response
    rows = np.flatnonzero(weights) if response.rows is None else response.rows[weights > 0]
    return replace(matrix, rows=rows), replace(response, rows=rows)
