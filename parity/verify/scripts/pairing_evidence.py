"""The keys and summaries by which two models are recognized as counterparts. None depends on a coefficient."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from parity.core.script import ModelData
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.formula.syntax import Call, Chain, Literal, Name, Node, Unary
from parity.formula.terms import expand_terms

# The moments are of columns scaled to a root mean square of 1. This only selects a pair: it passes no value.
_MOMENT_TOLERANCE = 1e-9
_CODING_FUNCTIONS = frozenset({"C", "factor", "as.factor", "ordered", "as.ordered", "relevel", "as.numeric", "I"})


@dataclass(frozen=True)
class FormulaKey:
    """A formula without its spelling. Each of `terms` is the sorted tuple of its variables."""

    response: str
    terms: tuple[tuple[str, ...], ...]
    has_intercept: bool


@dataclass(frozen=True, eq=False)
class DataSummary:
    """The moments of a model's data, which do not depend on the order of the rows.

    `response`, `columns` and `weights` have one row of moments for each column. `products` has the mean product of
    each column with the response, which depends on how their rows are aligned.
    """

    response: FloatArray
    columns: FloatArray
    weights: FloatArray
    products: FloatArray

    def flatten(self, *, sort_columns: bool) -> FloatArray:
        """Return all moments as one vector. With `sort_columns` it does not depend on the order of the columns."""
        columns = np.column_stack([self.columns, self.products])
        columns = np.sort(columns, axis=0) if sort_columns else columns
        return np.concatenate([self.response.ravel(), self.weights.ravel(), columns.ravel()])


def normalize_name(name: str) -> str:
    """Return a key that `by.town`, `by_town` and `byTown` share, as do `fits$a` and `fits["a"]`.

    All integer subscripts have one key: a position in a list is only an order, and R counts it from 1.
    """
    parts = re.split(r"[$@\[\]]+", re.sub(r"""["'`]""", "", name))
    return "".join("[]" if part.isdecimal() else _normalize_identifier(part) for part in parts)


def normalize_formula(formula: str | None) -> FormulaKey | None:
    """Return the key of an R formula, or None if there is no formula."""
    if formula is None:
        return None
    try:
        terms = expand_terms(formula, ())
    except ParityError:
        response, _, predictors = re.sub(r"[\s._`]", "", formula).casefold().partition("~")
        return FormulaKey(response, ((predictors,),), has_intercept=True)
    variables = [_normalize_variable(node) for node in terms.variables]
    index_groups = [*terms.terms, *((index,) for index in terms.offsets)]
    labels = tuple(tuple(sorted(variables[index] for index in group)) for group in index_groups)
    return FormulaKey(variables[0], labels, terms.intercept)


def summarize_data(data: ModelData) -> DataSummary:
    """Return the moments of `data`. The offset is subtracted from the response, as in a library that has none."""
    weights = np.ones(len(data.design)) if data.weights is None else data.weights
    with np.errstate(all="ignore"):
        response, response_moments = _compute_moments(_get_target(data))
        design, column_moments = _compute_moments(data.design)
        _, weight_moments = _compute_moments(weights[:, None])
        products = design.T @ response.sum(axis=1) / len(design)
        weight_moments = np.append(weight_moments, weights @ response.sum(axis=1) / np.abs(weights).sum())
    return DataSummary(response_moments, column_moments, np.nan_to_num(weight_moments), np.nan_to_num(products))


def match_vectors(left: Sequence[FloatArray], right: Sequence[FloatArray]) -> NDArray[np.bool_]:
    """Return whether each vector of moments in `left` equals each in `right`, up to rounding."""
    indices_by_size = defaultdict(list)
    for index, vector in enumerate(right):
        indices_by_size[vector.size].append(index)
    stacked_by_size = {
        size: np.array([right[index].ravel() for index in indices]) for size, indices in indices_by_size.items()
    }
    matches = np.zeros((len(left), len(right)), bool)
    for index, vector in enumerate(left):
        if vector.size in stacked_by_size:
            differences = np.abs(stacked_by_size[vector.size] - vector.ravel())
            matches[index, indices_by_size[vector.size]] = (differences <= _MOMENT_TOLERANCE).all(axis=1)
    return matches


def measure_column_overlap(left: DataSummary, right: DataSummary) -> float:
    """Return the fraction of the non-constant columns of two models that they share."""
    left_columns, right_columns = (
        [moments for moments in summary.columns if moments[-1] > _MOMENT_TOLERANCE] for summary in (left, right)
    )
    matches = match_vectors(left_columns, right_columns)
    shared_count = int(min(matches.any(axis=0).sum(), matches.any(axis=1).sum()))
    return shared_count / max(len(left_columns) + len(right_columns) - shared_count, 1)


def count_response_values(data: ModelData) -> Counter[float]:
    """Return the frequency of each value of the response, in single precision so that rounding rarely matters."""
    with np.errstate(all="ignore"):
        return Counter(_get_target(data).astype(np.float32).ravel().tolist())


def _get_target(data: ModelData) -> FloatArray:
    response = data.response.reshape(len(data.design), -1)
    return response if data.offset is None else response - data.offset.reshape(len(response), -1)


def _compute_moments(columns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the scaled columns, and the row count, log scale, mean, third moment and deviation of each."""
    largest = np.abs(columns).max(axis=0, initial=np.finfo(float).tiny)
    scaled = columns / largest
    scale = np.sqrt((scaled * scaled).mean(axis=0))
    scale[scale == 0] = 1
    scaled /= scale
    row_counts = np.full(len(scale), len(columns))
    moments = [row_counts, np.log(largest * scale), scaled.mean(axis=0), (scaled * scaled * scaled).mean(axis=0)]
    return scaled, np.nan_to_num(np.column_stack([*moments, scaled.std(axis=0)]))


def _normalize_variable(node: Node) -> str:
    match node:
        case Name(name):
            return _normalize_identifier(name)
        case Literal(float(value)):
            return repr(value)
        case Call(function, arguments) if function in _CODING_FUNCTIONS and arguments:
            return _normalize_variable(arguments[0][1])
        case Call(function, arguments):
            return f"{function}({','.join(_normalize_variable(argument) for _, argument in arguments)})"
        case Unary(operator, operand):
            return operator.strip("(") + _normalize_variable(operand)
        case Chain(first, rest):
            operations = "".join(operator + _normalize_variable(operand) for operator, operand in rest)
            return f"({_normalize_variable(first)}{operations})"
    column_name = getattr(node, "name", None)  # `d$x` is the column x
    return node.text if column_name is None else _normalize_identifier(column_name)


def _normalize_identifier(name: str) -> str:
    # A separator between digits is significant: m1.12 is not m11.2.
    return re.sub(r"(?<!\d)[._ ]|[._ ](?!\d)", "", name).replace("_", ".").casefold()
