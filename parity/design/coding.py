"""The coding of terms: which factors get contrasts, and the names of the resulting columns."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.data.arrays import FloatArray, map_rowwise
from parity.data.conversion import convert_to_r_value
from parity.data.vectors import Contrast, Factor, RValue, Vector, check_column_count
from parity.design.model_frame import ModelFrame
from parity.design.model_matrix import make_column_slices
from parity.errors import FormulaError, ParityError, ParityWarning
from parity.formula.deparse import deparse_name
from parity.formula.functions.contrasts import build_contrast_coding, get_contrast_by_name, get_default_contrast
from parity.formula.syntax import Node
from parity.formula.terms import Terms

_MAX_CACHED_LEVELS = 64


class CodedVariable(NamedTuple):
    """A variable within a term. For a factor, `coding` has one row for each level; otherwise it is None."""

    variable_index: int
    coding: FloatArray | None


type CodedTerm = list[CodedVariable]


class VariableType(NamedTuple):
    """The type of a variable in the fitted rows. `levels` is None unless it is a factor."""

    width: int
    levels: tuple[str, ...] | None


class DesignPlan(NamedTuple):
    """The part of a design that the terms and the variables' types determine. Fits share it, so it is read-only."""

    terms: list[CodedTerm]
    names: list[str]  # of the columns
    term_slices: list[slice]  # the columns of the intercept, if any, and then of each term
    variable_types: list[VariableType]


class _FactorSchema(NamedTuple):
    levels: tuple[str, ...]
    contrast: Contrast
    is_logical: bool


class _NumericSchema(NamedTuple):
    width: int
    names: tuple[str, ...] | None


type _Schema = tuple[_FactorSchema | _NumericSchema, ...]  # all that the plan needs to know of each variable

_PLAIN_COLUMN = _NumericSchema(1, None)


def plan_design(frame: ModelFrame, contrasts: Mapping[str, Any] | None) -> DesignPlan:
    """Return the coding of each term of `frame`, and R's names for all columns, the intercept included."""
    nodes = frame.terms.variables
    schema: list[_FactorSchema | _NumericSchema] = []
    factors = {}
    for index, value in enumerate(frame.variables):
        if isinstance(value, Vector) and value.kind != "logical":
            schema.append(_PLAIN_COLUMN if value.data.ndim == 1 else _NumericSchema(value.width, value.names))
        else:
            factor = factors[index] = require_factor(value)
            contrast = factor.contrast or get_default_contrast(factor)
            schema.append(_FactorSchema(factor.levels, contrast, is_logical=factor is not value))
    for index, factor in factors.items():
        if index and len(factor.levels) < 2:
            # R accepts such a factor in some models that have no columns.
            error_type = ParityError if frame.terms.terms or frame.terms.intercept else FormulaError
            level = factor.levels[0]
            raise error_type(f"{nodes[index].text} has only one level, {level!r}; a factor needs two or more")
    if contrasts is not None:
        for index, contrast in _parse_contrasts_option(contrasts, nodes, factors).items():
            schema[index] = _FactorSchema(factors[index].levels, contrast, factors[index] is not frame.variables[index])
    is_cacheable = not factors or all(_is_cacheable(entry) for entry in schema if isinstance(entry, _FactorSchema))
    return (_plan_cached_schema if is_cacheable else _plan_schema)(frame.terms, tuple(schema))


def _is_cacheable(factor: _FactorSchema) -> bool:
    """Return False for a large coding, for the caller's own matrix, and for polynomial contrasts, which can warn."""
    scheme = factor.contrast.scheme
    return len(factor.levels) <= _MAX_CACHED_LEVELS and isinstance(scheme, str) and scheme != "poly"


@lru_cache(maxsize=64)
def _plan_cached_schema(terms: Terms, schema: _Schema) -> DesignPlan:
    return _plan_schema(terms, schema)


def _plan_schema(terms: Terms, schema: _Schema) -> DesignPlan:
    nodes = terms.variables
    factor_indices = {index for index, variable in enumerate(schema) if isinstance(variable, _FactorSchema)}
    full_rank_pairs = _find_full_rank_pairs(terms, factor_indices)

    def count_columns(term_index: int, index: int) -> int:
        variable = schema[index]
        if isinstance(variable, _NumericSchema):
            return variable.width
        if (term_index, index) in full_rank_pairs:
            return len(variable.levels)
        return variable.contrast.how_many or len(variable.levels) - 1

    def code_variable(term_index: int, index: int) -> tuple[FloatArray | None, list[str]]:
        variable = schema[index]
        if isinstance(variable, _NumericSchema):
            return None, _make_column_suffixes(variable)
        if (term_index, index) in full_rank_pairs:
            coding, suffixes = np.eye(len(variable.levels)), list(variable.levels)
        else:
            try:
                coding, suffixes = build_contrast_coding(variable.contrast, variable.levels)
            except ParityError as error:
                raise type(error)(f"in {nodes[index].text}: {error}") from None
        coding.flags.writeable = False
        return coding, suffixes

    # The limit is checked before any coding matrix is allocated.
    column_count = int(terms.intercept)
    for term_index, term in enumerate(terms.terms):
        column_count += math.prod([count_columns(term_index, index) for index in term])
    check_column_count(column_count)

    coded_terms = []
    names = ["(Intercept)"] if terms.intercept else []
    widths = [1] * len(names)
    for term_index, term in enumerate(terms.terms):
        coded_term, labels = [], []
        for index in term:
            coding, suffixes = code_variable(term_index, index)
            coded_term.append(CodedVariable(index, coding))
            labels.append([nodes[index].text + suffix for suffix in suffixes])
        coded_terms.append(coded_term)
        widths.append(math.prod(map(len, labels)))
        # In R the first variable varies fastest; in `product`, the last.
        names += [":".join(reversed(combination)) for combination in product(*reversed(labels))]
    return DesignPlan(coded_terms, names, make_column_slices(widths), list(map(_get_variable_type, schema)))


def _get_variable_type(variable: _FactorSchema | _NumericSchema) -> VariableType:
    if isinstance(variable, _NumericSchema):
        return VariableType(variable.width, None)
    return VariableType(1, None if variable.is_logical else variable.levels)


def parse_contrast(contrast: Any) -> Contrast:
    """Parse the name of a contrast scheme, or a matrix whose columns are all used."""
    if isinstance(contrast, str):
        return get_contrast_by_name(contrast)
    try:
        numbers = contrast.astype(float) if isinstance(contrast, pd.DataFrame) else np.array(contrast, float)
        matrix = convert_to_r_value(numbers, "contrast")
    except TypeError, ValueError:
        raise ParityError("a contrast must be a name such as contr.sum, or a matrix of numbers") from None
    assert isinstance(matrix, Vector)
    return Contrast(matrix, matrix.width if matrix.data.ndim == 2 else None)


def require_factor(value: RValue) -> Factor:
    """Return a factor as it is, and a logical vector as a factor with the levels FALSE and TRUE."""
    if isinstance(value, Factor):
        return value
    if value.width > 1:
        raise FormulaError("a matrix of TRUE and FALSE is not supported as a term")
    return Factor(map_rowwise(_encode_logical, value.data), ("FALSE", "TRUE"))  # type: ignore[arg-type]


def _encode_logical(values: FloatArray) -> NDArray[np.int8]:
    return np.where(np.isnan(values), -1, values).astype(np.int8).ravel()


def _find_full_rank_pairs(terms: Terms, factor_indices: set[int]) -> set[tuple[int, int]]:
    """Return the (term, variable) pairs that get one column for each level rather than contrasts.

    That holds where no earlier term contains the rest of the term, and, without an intercept, for the first factor.
    """
    pairs: set[tuple[int, int]] = set()
    if not factor_indices:
        return pairs
    earlier_terms: dict[int, set[int]] = defaultdict(set)  # by variable
    for term_index, term in enumerate(terms.terms):
        for index in factor_indices.intersection(term):
            if len(term) > 1 and not set.intersection(*(earlier_terms[other] for other in term if other != index)):
                pairs.add((term_index, index))
        for index in term:
            earlier_terms[index].add(term_index)
    if terms.intercept:
        return pairs
    all_pairs = [(term_index, index) for term_index, term in enumerate(terms.terms) for index in term]
    factor_pairs = [(term_index, index) for term_index, index in all_pairs if index in factor_indices]
    return pairs.union(factor_pairs[:1])


def _parse_contrasts_option(
    contrasts: Mapping[str, Any], nodes: tuple[Node, ...], factors: dict[int, Factor]
) -> dict[int, Contrast]:
    if not isinstance(contrasts, Mapping):
        raise ParityError('contrasts must be a mapping by factor, such as {"group": "contr.sum"}')
    index_by_text = {node.text: index for index, node in enumerate(nodes)}
    parsed = {}
    for name, contrast in contrasts.items():
        index = index_by_text.get(deparse_name(str(name)), index_by_text.get(name))
        if index is None:
            warnings.warn(f"{name!r} is not in the model, so its contrast is ignored", ParityWarning, stacklevel=5)
        elif index not in factors:
            raise ParityError(f"contrasts apply only to factors, and {name!r} is numeric")
        else:
            parsed[index] = parse_contrast(contrast)
    return parsed


def _make_column_suffixes(variable: _NumericSchema) -> list[str]:
    if variable.width == 1:
        return [""]
    return list(variable.names or map(str, range(1, variable.width + 1)))
