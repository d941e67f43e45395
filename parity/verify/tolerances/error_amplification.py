"""How far two correct evaluations of a formula may differ, in units of rounding error, relative to a column's size.

A data column is bit-identical everywhere. A logarithm or a mean is not, and cancellation amplifies the difference.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from parity.core.blocks import BLOCK_ENTRY_COUNT, map_columns, stack_row_blocks
from parity.data.arrays import FloatArray
from parity.data.columns import ColumnSource
from parity.data.vectors import Factor, Vector
from parity.design.coding import CodedVariable
from parity.design.model_arrays import ModelArrays
from parity.formula.evaluation import Evaluator
from parity.formula.functions.registry import FUNCTIONS, bind_arguments
from parity.formula.syntax import Call, Chain, MatrixSubscript, Node, Subscript, Unary

_EXACT_FUNCTIONS = frozenset({"I", "offset", "c", "cbind", "abs", "min", "max", "pmin", "pmax", "ifelse", "as.numeric"})
_SELECTING_FUNCTIONS = ("head", "tail")
_INTEGER_VALUED_FUNCTIONS = ("rank", "seq_along")  # or half-integers, for tied ranks
_ACCUMULATOR_ROUNDOFF = float(np.finfo(np.longdouble).eps / np.finfo(float).eps)  # cumsum() adds in long double
_MAX_AMPLIFICATION = 2.0**53
_ILL_CONDITIONED_FUNCTIONS = frozenset({"exp", "expm1", "sin", "cos", "tan", "sinh", "cosh"})


def compute_error_amplification(arrays: ModelArrays) -> tuple[FloatArray, FloatArray]:
    """Return the amplification of each column of X and then of the response, and the matrix that it is relative to."""
    frame = arrays.frame
    estimator = _AmplificationEstimator(arrays.case.data)
    by_variable = [
        0.0 if isinstance(value, Factor) or value.kind == "logical" else estimator.estimate_node(node)
        for node, value in zip(frame.terms.variables, frame.variables, strict=True)
    ]
    by_column = np.zeros(arrays.X.shape[1] + 1)
    for columns, term in zip(arrays.term_columns, arrays.spec.terms, strict=True):
        operand_error = sum(by_variable[index] + _estimate_coding_amplification(matrix) for index, matrix in term)
        by_column[columns] = operand_error + (len(term) > 2)  # a longer product depends on the order of its operands
    by_column[-1] = by_variable[0] + sum(by_variable[index] for index in frame.terms.offsets)
    return by_column, _build_envelope(arrays, by_variable) if by_column[:-1].any() else arrays.X


def find_max_finite(matrix: FloatArray) -> FloatArray:
    """Return the largest finite magnitude in each column of `matrix`, or 0 if there is none."""
    if np.ndim(matrix) == 2 and matrix.shape[1] > 1 and matrix.size > BLOCK_ENTRY_COUNT:
        return map_columns(_find_block_maxima, matrix)
    return _find_block_maxima(matrix)


def _find_block_maxima(matrix: FloatArray) -> FloatArray:
    return np.asarray(np.abs(matrix).max(axis=0, initial=0, where=np.isfinite(matrix)))


def _build_envelope(arrays: ModelArrays, by_variable: list[float]) -> FloatArray:
    """Build X with each inexact contrast, and each variable with amplified error, at its maximum in every row.

    Their absolute error is no smaller where they are near zero, and an interaction or a subset may keep only such rows.
    """

    def broadcast_maxima(matrix: FloatArray) -> FloatArray:
        return np.broadcast_to(find_max_finite(matrix), matrix.shape)

    variables = [
        replace(value, data=broadcast_maxima(value.data[:]))
        if isinstance(value, Vector) and amplification > 1
        else value
        for value, amplification in zip(arrays.frame.variables, by_variable, strict=True)
    ]
    terms = [
        [
            CodedVariable(index, matrix if matrix is None or _is_integer_valued(matrix) else broadcast_maxima(matrix))
            for index, matrix in term
        ]
        for term in arrays.spec.terms
    ]
    frame = replace(arrays.frame, variables=variables)
    envelope = replace(arrays.spec, terms=terms).build_matrix(frame)
    return stack_row_blocks(lambda rows: [envelope.build_block(rows).T], len(envelope), envelope.width)[0]


def _is_integer_valued(matrix: FloatArray) -> bool:
    return bool((matrix == np.rint(matrix)).all())


def _estimate_coding_amplification(matrix: FloatArray | None) -> float:
    """Return the amplification of a coding matrix. R computes polynomial contrasts as orthogonal polynomials."""
    if matrix is None or _is_integer_valued(matrix):
        return 0
    return estimate_polynomial_amplification(np.arange(len(matrix), dtype=float), len(matrix) - 1)


def estimate_polynomial_amplification(x: FloatArray, degree: int) -> float:
    """Return the amplification of orthogonal polynomials, from the condition number of the powers of `x`."""
    centred = x - x.mean()
    powers = np.vander(centred / np.abs(centred).max(), degree + 1)
    return float(np.linalg.cond(powers / np.linalg.norm(powers, axis=0)) * len(x) ** 0.5)


class _AmplificationEstimator:
    """Propagates rounding error through the syntax tree of a variable."""

    def __init__(self, data: object) -> None:
        self._data = data

    @cached_property
    def evaluator(self) -> Evaluator:
        """An evaluator on the data, which a formula of plain columns does not need."""
        return Evaluator(ColumnSource(self._data))

    def evaluate_finite_columns(self, node: Node) -> list[FloatArray]:
        """Return the finite values in each column of `node`."""
        value = self.evaluator.evaluate(node)
        numbers = value.data[:].reshape(len(value), value.width) if isinstance(value, Vector) else np.zeros((0, 1))
        return [column[np.isfinite(column)] for column in numbers.T]

    def find_max_magnitude(self, node: Node) -> np.float64:
        """Return the largest finite magnitude of `node`."""
        return np.float64(max(np.abs(column).max(initial=0) for column in self.evaluate_finite_columns(node)))

    def estimate_node(self, node: Node) -> float:
        """Return the error of `node`, in units of roundoff of its largest magnitude."""
        match node:
            case Unary():
                return self.estimate_node(node.operand)
            case Subscript():
                return self._estimate_selection(node.vector, node)
            case MatrixSubscript(rows=None):
                return self.estimate_node(node.matrix)
            case MatrixSubscript():
                return self._estimate_selection(replace(node, rows=None), node)
            case Chain():
                return self._estimate_chain(node)
            case Call():
                return self._estimate_call(node)
        return 0

    def _compute_magnitude_ratio(self, operand: Node, result: Node) -> float:
        """Return the greatest ratio of the magnitude of a column of `operand` to that of its column in `result`."""
        operand_maxima, result_maxima = (
            np.array([np.abs(column).max(initial=0) for column in self.evaluate_finite_columns(node)])
            for node in (operand, result)
        )
        if len(operand_maxima) != len(result_maxima):
            operand_maxima = operand_maxima.max(keepdims=True)
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(operand_maxima / result_maxima, posinf=_MAX_AMPLIFICATION).max())

    def _estimate_selection(self, operand: Node, selection: Node) -> float:
        """Return the error of some rows of `operand`. An amplified error is absolute, and small rows have it too."""
        amplification = self.estimate_node(operand)
        return amplification * self._compute_magnitude_ratio(operand, selection) if amplification > 1 else amplification

    def _estimate_diff(self, node: Call, arguments: dict[str, Node]) -> float:
        """Return the error of diff(). Differences of identical values are identical; each pass doubles any error."""
        amplification = self.estimate_node(arguments["x"])
        if not amplification:
            return 0
        order = self.find_max_magnitude(arguments["differences"]) if "differences" in arguments else 1
        growth = 2.0 ** min(order, 53) * self._compute_magnitude_ratio(arguments["x"], node)
        return float((amplification + order - 1) * growth + 1)

    def _estimate_cumsum(self, node: Call, operand: Node) -> float:
        """Return the error of cumsum(): that of every term and every addition, however much the terms cancel."""
        term_count = sum(map(len, self.evaluate_finite_columns(node)))
        term_error = self.estimate_node(operand) * self._compute_magnitude_ratio(operand, node)
        return term_count * (term_error + _ACCUMULATOR_ROUNDOFF) + 1

    def _estimate_chain(self, node: Chain) -> float:
        operands, operator = [node.first, *(operand for _, operand in node.rest)], node.rest[0][0]
        amplifications = [self.estimate_node(operand) for operand in operands]
        if operator == "^":
            return (
                amplifications[0] * self.find_max_magnitude(operands[1]) + amplifications[1] + (operands[1].text != "2")
            )
        if operator in ("+", "-", "%%") and any(amplifications):
            error = sum(
                amplification * self.find_max_magnitude(operand)
                for amplification, operand in zip(amplifications, operands, strict=True)
            )
            return float(np.nan_to_num(error / self.find_max_magnitude(node), posinf=_MAX_AMPLIFICATION)) + 1
        return sum(amplifications) + any(amplifications)

    def _estimate_call(self, node: Call) -> float:
        if node.function == "C" or node.function in _INTEGER_VALUED_FUNCTIONS or FUNCTIONS[node.function].reads_fit:
            return 0
        binding = bind_arguments(node)
        if node.function in _SELECTING_FUNCTIONS:
            return self._estimate_selection(binding.named["x"], node)
        if node.function == "diff":
            return self._estimate_diff(node, binding.named)
        if node.function == "cumsum":
            return self._estimate_cumsum(node, binding.named["x"])
        argument_error = max((self.estimate_node(argument) for _, argument in node.arguments), default=0)
        if node.function in _EXACT_FUNCTIONS:
            return argument_error
        if node.function in _ILL_CONDITIONED_FUNCTIONS and argument_error:
            return argument_error * (1 + self.find_max_magnitude(binding.named["x"])) + 1
        is_raw = "raw" in binding.named and self.find_max_magnitude(binding.named["raw"])
        if node.function not in ("scale", "poly", "polym", "ns", "bs") or is_raw:
            return argument_error * (self.evaluator.evaluate(node).width if is_raw else 1) + 1  # type: ignore[union-attr]
        inputs = [argument for _, argument in binding.dots]
        if "x" in binding.named:
            inputs.append(binding.named["x"])
        columns = [
            column
            for part in inputs
            for column in self.evaluate_finite_columns(part)
            if len(column) > 1 and np.ptp(column)
        ]
        amplification = (argument_error + 1) * max(
            (np.abs(column).max() / column.std() for column in columns), default=1
        )
        if node.function in ("poly", "polym"):
            names = getattr(self.evaluator.evaluate(node), "names", ())
            degree = max(int(part) for name in names for part in name.split("."))
            return amplification * degree + sum(estimate_polynomial_amplification(column, degree) for column in columns)
        return float(
            amplification
            * (1 if FUNCTIONS[node.function].package == "base" else len(self.evaluate_finite_columns(node)))
        )
