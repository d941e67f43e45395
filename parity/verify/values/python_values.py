"""Python's containers as labelled arrays and as named fields, with missing values kept distinct from NaN."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy import narwhals as nw
lazy import pyarrow as pa

from parity.core.frames import convert_to_pandas

_MISSING = np.array(None)


@dataclass(frozen=True, eq=False)
class LabelledArray:
    """A Python value that is compared with an R vector, matrix or array.

    Attributes
    ----------
    elements : ndarray
        Numbers, booleans or objects. A scalar has the shape (1,).
    indexes : tuple
        The labels along each axis, or None for an axis that has none.
    has_ambiguous_nan : bool
        Whether the container has no other way than NaN to mark a missing value.
    categorical_dtype : CategoricalDtype or None
        The levels of a categorical.
    """

    elements: NDArray[Any]
    indexes: tuple[pd.Index | None, ...]
    has_ambiguous_nan: bool = False
    categorical_dtype: pd.CategoricalDtype | None = None


def convert_container(value: Any) -> Any:
    """Convert another library's frame or series to pandas, and return any other `value` unchanged."""
    package = type(value).__module__.partition(".")[0]
    if package in ("builtins", "numpy", "pandas", "datetime") or get_fields(value) is not None:
        return value
    native = pa.chunked_array([value]) if isinstance(value, pa.Array) else value
    wrapped = nw.from_native(native, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        return pd.DataFrame({column.name: convert_container(column.to_native()) for column in wrapped.iter_columns()})
    if isinstance(wrapped, nw.Series) and wrapped.dtype.is_numeric():
        return pd.Series(wrapped.to_list(), dtype=object)  # a float64 Series would merge null and NaN
    return convert_to_pandas(value)


def get_fields(value: Any) -> dict[Any, Any] | None:
    """Return the entries of a mapping, a named tuple or a dataclass, and None for any other `value`."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=False))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def is_sequence(value: Any) -> bool:
    """Return whether `value` is a list, a tuple or another sequence that is not text."""
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def build_labelled_array(value: Any) -> LabelledArray:
    """Return the elements and labels of `value`. An object that is not a container becomes the only element."""
    value = convert_container(value)
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        value = pd.Series(value)
    if isinstance(value, pd.Series):
        is_numpy = isinstance(value.dtype, np.dtype) and value.dtype.kind in "biufc"
        elements = value.to_numpy() if is_numpy else value.astype(object).to_numpy()
        if value.dtype != object and value.dtype.kind not in "fc" and value.hasnans:
            elements = np.where(value.isna(), _MISSING, elements)
        categorical_dtype = value.dtype if isinstance(value.dtype, pd.CategoricalDtype) else None
        return LabelledArray(elements, (value.index,), is_numpy, categorical_dtype)
    if isinstance(value, pd.DataFrame):
        columns = [column for _, column in value.items()]
        stacked = _stack_arrays(columns, value.columns, axis=1)
        return stacked or LabelledArray(np.zeros(value.shape), (value.index, value.columns))
    if (fields := get_fields(value)) is not None:
        return _convert_items(list(fields.values()), make_index(list(fields)))
    if is_sequence(value):
        return _convert_items(list(value), None)
    if isinstance(value, np.ma.MaskedArray):
        elements = np.atleast_1d(np.where(np.ma.getmaskarray(value), _MISSING, value.data.astype(object)))
        return LabelledArray(elements, (None,) * elements.ndim)
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        elements = np.atleast_1d(np.asarray(value))
        return LabelledArray(elements, (None,) * elements.ndim, elements.dtype.kind in "fc")
    return _make_object_array([value], None)


def make_index(keys: list[Any]) -> pd.Index:
    """Return the keys of a mapping as an index whose integers are labels, never row positions."""
    return pd.Index(keys, dtype=object, tupleize_cols=False)


def _convert_items(items: list[Any], index: pd.Index | None) -> LabelledArray:
    """Convert scalars to a vector, the lists of a list to rows, and those of a mapping to columns."""
    if items and all(map(_is_container, items)):
        stacked = _stack_arrays(items, index, axis=0 if index is None else -1)
        if stacked is not None:
            return stacked
    return _make_object_array(items, index)


def _is_container(value: Any) -> bool:
    return is_sequence(value) or isinstance(value, Mapping) or bool(getattr(value, "shape", ()))


def _make_object_array(items: list[Any], index: pd.Index | None) -> LabelledArray:
    return LabelledArray(np.fromiter(items, object, len(items)), (index,))


def _stack_arrays(items: list[Any], index: pd.Index | None, axis: int) -> LabelledArray | None:
    """Join `items` along a new first or last axis, or return None unless they have the same shape and labels."""
    arrays = [build_labelled_array(item) for item in items]
    if not arrays or not all(_has_same_axes(array, arrays[0]) for array in arrays):
        return None
    has_one_dtype = len({array.elements.dtype for array in arrays}) == 1
    elements = np.stack([array.elements if has_one_dtype else array.elements.astype(object) for array in arrays], axis)
    indexes = (index, *arrays[0].indexes) if axis == 0 else (*arrays[0].indexes, index)
    return LabelledArray(elements, indexes, any(array.has_ambiguous_nan for array in arrays))


def _has_same_axes(first: LabelledArray, second: LabelledArray) -> bool:
    return first.elements.shape == second.elements.shape and all(
        left is right or (left is not None and left.equals(right))
        for left, right in zip(first.indexes, second.indexes, strict=True)
    )
