"""R's functions that build vectors and matrices, and subscripts."""

from dataclasses import replace
from functools import partial

import numpy as np

from parity.data.arrays import FloatArray, IndexArray, map_rowwise
from parity.data.vectors import (
    CALENDAR_KINDS,
    Factor,
    RValue,
    StatefulTransform,
    Vector,
    check_column_count,
    convert_to_text,
    get_labels,
    make_factor,
    make_scalar,
    require_column,
    require_flag,
    require_number,
    require_numeric,
)
from parity.errors import FormulaError, ParityError
from parity.formula.functions.conversions import evaluate_as_numeric
from parity.formula.functions.operators import count_sequence_elements, evaluate_colon, validate_generated_length

_KINDS_BY_PRECEDENCE = (*CALENDAR_KINDS, "double", "integer", "logical")


def concatenate_values(dots: list[RValue]) -> RValue:
    """Evaluate R's c(). The result is text if any argument is text."""
    kinds = {value.kind for value in dots}
    has_factor = not kinds.isdisjoint(("factor", "ordered"))
    mixes_calendar_kinds = len(kinds) > 1 and not kinds.isdisjoint(CALENDAR_KINDS)
    if has_factor or mixes_calendar_kinds:
        raise FormulaError("concatenating factors, or dates with other values, is not supported")
    if "text" not in kinds:
        result_kind = next(kind for kind in _KINDS_BY_PRECEDENCE if kind in kinds)
        arrays = [require_numeric(value, calendar=True).data[:].ravel("F") for value in dots]
        return Vector(np.concatenate(arrays), result_kind)
    labels: list[str] = []
    code_arrays = []
    for text in map(convert_to_text, dots):
        code_arrays.append(np.where(text.is_missing(), -1, text.codes.astype(int) + len(labels)))
        labels += text.levels
    return make_factor(np.concatenate(code_arrays), labels, "text")


def evaluate_cbind(fit_state: StatefulTransform, dots: list[RValue], dot_names: list[str]) -> Vector:
    """Evaluate R's cbind(). `dot_names` has the column name of each argument, or "" where it has none."""
    if any(value.kind == "text" for value in dots):
        raise ParityError("the arguments must be numeric, but one is text")
    vectors = [evaluate_as_numeric(fit_state, value) if isinstance(value, Factor) else value for value in dots]
    column_names: list[str] = []
    for vector, tag in zip(vectors, dot_names, strict=True):
        if vector.data.ndim == 1:
            column_names.append(tag)
        else:
            column_names += vector.names or [""] * vector.width
    check_column_count(len(column_names))
    data = map_rowwise(stack_columns, *(vector.data for vector in vectors))
    return Vector(data, names=tuple(column_names) if any(column_names) else None)


def stack_columns(*arrays: FloatArray) -> FloatArray:
    """Join vectors and matrices as columns, broadcasting those that have one row."""
    lengths = [len(array) for array in arrays]
    row_count = max(lengths) if all(lengths) else 0
    return np.column_stack([np.broadcast_to(array, (row_count, *array.shape[1:])) for array in arrays])


def evaluate_matrix(
    data: RValue, nrow: RValue | None = None, ncol: RValue | None = None, byrow: RValue | None = None
) -> Vector:
    """Evaluate R's matrix(), without recycling."""
    elements = require_column(data)[:]
    default_row_count = len(elements) / max(require_number(ncol, 1), 1)
    row_count = int(require_number(nrow, default_row_count))
    column_count = int(require_number(ncol, len(elements) / max(row_count, 1)))
    if row_count * column_count != len(elements) or min(row_count, column_count) < 1:
        raise FormulaError(
            f"`data` that does not fill the matrix exactly is not supported: "
            f"it has {len(elements)} elements for {row_count} rows and {column_count} columns"
        )
    return Vector(elements.reshape((row_count, column_count), order="C" if require_flag(byrow) else "F"))


def evaluate_seq(
    from_: RValue | None = None, to: RValue | None = None, by: RValue | None = None, length_out: RValue | None = None
) -> RValue:
    """Evaluate R's seq()."""
    start = require_number(from_, 1)
    if to is not None and length_out is None:
        if by is None:
            return evaluate_colon(make_scalar(start), to)
        return _build_stepped_sequence(start, require_number(to), require_number(by))
    if length_out is None or (to is not None and (by is not None or from_ is None)):
        raise FormulaError("seq() is supported with `from` and one or two of `to`, `by` and `length.out`")
    length = validate_generated_length(np.ceil(require_number(length_out)))
    if to is None:
        return Vector(start + require_number(by, 1) * np.arange(length))
    return Vector(np.linspace(start, require_number(to), length))


def _build_stepped_sequence(start: float, stop: float, step: float) -> Vector:
    """Build seq(start, stop, by = step). The last element is clipped, since rounding can take it past `stop`."""
    if step == 0 or (stop - start) / step < 0:
        raise ParityError(f"`by` = {step:g} does not lead from {start:g} to {stop:g}")
    elements = start + step * np.arange(count_sequence_elements((stop - start) / step))
    return Vector(np.minimum(elements, stop) if step > 0 else np.maximum(elements, stop))


def count_elements(x: RValue) -> int:
    """Return the length of a vector, or the number of elements of a matrix."""
    return len(x) * (x.width if isinstance(x, Vector) else 1)


def evaluate_seq_along(along_with: RValue) -> Vector:
    """Evaluate R's seq_along()."""
    return Vector(np.arange(1.0, count_elements(along_with) + 1), "integer")


def evaluate_rep(x: RValue, times: RValue | None = None, each: RValue | None = None) -> RValue:
    """Evaluate R's rep(). `each` applies first; `times` then repeats the whole vector, or each element."""
    x = replace(x, contrast=None) if isinstance(x, Factor) else _drop_dimensions(x)
    repeat_counts = np.ones(1) if times is None else require_column(times)[:]
    each_count = validate_generated_length(require_number(each, 1))
    expanded_length = validate_generated_length(len(x) * each_count)
    if len(repeat_counts) not in (1, expanded_length) or not (repeat_counts >= 0).all():
        raise ParityError("`times` must be one non-negative count, or one for each element")
    repeats_whole_vector = len(repeat_counts) == 1
    validate_generated_length(repeat_counts.sum() * (expanded_length if repeats_whole_vector else 1))
    indices = np.arange(len(x)).repeat(each_count)
    if repeats_whole_vector:
        return x.take(np.tile(indices, int(repeat_counts[0])))
    return x.take(indices.repeat(repeat_counts.astype(int)))


def apply_subscript(x: RValue, index: RValue) -> RValue:
    """Evaluate x[index] for a logical mask, 1-based indices, or negative indices that exclude elements."""
    x = _drop_dimensions(x)
    return x.take(_resolve_subscript(index, len(x)))


def apply_matrix_subscript(
    fit_state: StatefulTransform, x: RValue, rows: RValue | None, columns: RValue | None, drop: RValue | None
) -> Vector:
    """Evaluate x[rows, columns, drop = drop]. A subscript that is None selects everything."""
    if isinstance(x, Factor) or x.data.ndim != 2:
        raise ParityError("two subscripts need a matrix, but this is a vector")
    matrix = x if rows is None else x.take(_resolve_subscript(rows, len(x)))
    column_indices = _resolve_column_subscript(columns, matrix)
    if not len(column_indices):
        raise FormulaError("a subscript that selects no column is not supported")
    check_column_count(len(column_indices))
    drops_dimensions = require_flag(drop, True)
    if drops_dimensions and len(column_indices) == 1:
        return Vector(map_rowwise(partial(np.take, indices=column_indices[0], axis=1), matrix.data), x.kind)
    data = map_rowwise(partial(np.take, indices=column_indices, axis=1), matrix.data)
    # Decided on the training rows, so that the prediction of a single row keeps its columns.
    if drops_dimensions and fit_state(lambda: len(matrix) == 1):
        return Vector(data[:].ravel(), x.kind)
    return Vector(data, x.kind, tuple(x.names[index] for index in column_indices) if x.names else None)


def _resolve_column_subscript(columns: RValue | None, matrix: Vector) -> IndexArray:
    """Return the 0-based indices of `columns`, which may also be column names."""
    if columns is None:
        return np.arange(matrix.width)
    if columns.kind != "text" or columns.is_missing().any():
        return _resolve_subscript(columns, matrix.width)
    column_names, requested_names = matrix.names or (), get_labels(columns)
    for name in requested_names:
        if not name or name not in column_names:
            raise ParityError(f"the matrix has no column named {name!r}")
    return np.array([column_names.index(name) for name in requested_names], np.intp)


def _resolve_subscript(index: RValue, length: int) -> IndexArray:
    """Return the 0-based indices that the subscript `index` selects from `length` elements."""
    subscripts = np.trunc(require_column(index)[:])
    if index.kind == "logical":
        if len(subscripts) == length and not np.isnan(subscripts).any():
            return np.flatnonzero(subscripts)
    elif ((subscripts >= 1) & (subscripts <= length)).all():
        return np.asarray(subscripts - 1, np.intp)
    elif ((subscripts <= -1) & (subscripts >= -length)).all():
        return np.delete(np.arange(length), -subscripts.astype(int) - 1)
    raise FormulaError("a subscript that is missing, zero, out of range or of another length is not supported")


def _drop_dimensions(x: RValue) -> RValue:
    """Convert a one-column matrix to a vector."""
    return x if isinstance(x, Factor) else replace(x, data=require_column(x, calendar=True), names=None)
