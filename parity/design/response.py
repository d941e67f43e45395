"""The response with its offset and weights, and its combination with the model matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parity.data.arrays import FloatArray, IndexArray, NumericArray, RowSelector
from parity.data.vectors import CALENDAR_KINDS, Factor, Vector
from parity.design.model_frame import ModelFrame
from parity.design.model_matrix import BlockFunction, ModelMatrix, allocate_block, map_row_blocks, map_to_data_rows
from parity.errors import FormulaError, ParityError
from parity.formula.syntax import Call, Name, Node


@dataclass(frozen=True, eq=False)
class Response:
    """One or more response columns, the offset and the weights. The arrays cover all rows of the data."""

    y: NumericArray
    names: Sequence[str]
    offset: NumericArray | None
    weights: NumericArray | None
    rows: IndexArray | None  # the selected rows; None for all

    def __len__(self) -> int:
        return len(self.y if self.rows is None else self.rows)

    @property
    def width(self) -> int:
        """The number of response columns."""
        return len(self.names)

    def select_y(self) -> FloatArray:
        """Return the response on the selected rows."""
        return self._select_rows(self.y)

    def select_offset(self) -> FloatArray | None:
        """Return the offset on the selected rows, or None if there is none."""
        return None if self.offset is None else self._select_rows(self.offset)

    def select_weights(self) -> FloatArray | None:
        """Return the weights on the selected rows, or None if there are none."""
        return None if self.weights is None else self._select_rows(self.weights)

    def compute_sqrt_weights(self, rows: RowSelector) -> FloatArray | None:
        """Return the square roots of the weights of `rows`, which index the selected rows."""
        return None if self.weights is None else np.sqrt(self.weights[map_to_data_rows(self.rows, rows)])

    def fill(self, data_rows: RowSelector, out: FloatArray) -> None:
        """Write the transpose of y − offset for `data_rows`, which index the data, into `out`."""
        out[:] = self.y[data_rows].T
        if self.offset is not None:
            out -= self.offset[data_rows]

    def _select_rows(self, values: NumericArray) -> FloatArray:
        return values[map_to_data_rows(self.rows, slice(0, len(self)))]


class AugmentedMatrix:
    """The unweighted matrix [X, y − offset]. `matrix` and `response` must select the same rows."""

    def __init__(self, matrix: ModelMatrix, response: Response) -> None:
        self.matrix = matrix
        self.response = response
        self.row_count = len(matrix)
        self.width = matrix.width + response.width

    def build_block(self, rows: RowSelector, buffer: FloatArray | None = None) -> FloatArray:
        """Build the transposed block for `rows`, in `buffer` if one is given."""
        data_rows = map_to_data_rows(self.matrix.rows, rows)
        block = allocate_block(self.width, data_rows, buffer)
        self.matrix.fill(data_rows, block)
        self.response.fill(data_rows, block[self.matrix.width :])
        return block

    def map_rows(self, function: BlockFunction, result_width: int) -> FloatArray:
        """Apply `function`, which maps a block to `result_width` values for each row, to all blocks."""
        return map_row_blocks(self.build_block, self.row_count, self.width, function, result_width)


def build_response(frame: ModelFrame) -> Response:
    """Extract the response from `frame`, and check that it is numeric."""
    node, value = frame.terms.variables[0], frame.variables[0]
    if isinstance(value, Factor):
        error_type, kind = (ParityError, "text") if value.kind == "text" else (FormulaError, "a factor")
        raise error_type(
            f"the response {node.text} must be numeric, but it is {kind} with values such as {value.levels[-1]!r}"
        )
    if value.kind in CALENDAR_KINDS:
        raise FormulaError(f"a {value.kind} as the response is not supported: write as.numeric({node.text})")
    if value.width > 1 and not (frame.terms.terms or frame.terms.intercept):
        raise FormulaError("several responses with neither a term nor an intercept are not supported")
    return Response(value.data, _make_response_names(node, value), frame.offset, frame.weights, frame.rows)


def _make_response_names(node: Node, value: Vector) -> list[str]:
    if value.width == 1:
        return [node.name if isinstance(node, Name) else node.text]
    if value.names is None and isinstance(node, Call) and len(node.arguments) == value.width:
        return [argument.text for _, argument in node.arguments]
    return [name or f"Y{number}" for number, name in enumerate(value.names or [""] * value.width, 1)]
