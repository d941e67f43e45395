"""One dtype for each column, whose partitions may disagree with each other and with the frame's metadata."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from parity.data.conversion import convert_to_r_value
from parity.data.vectors import RType, Vector
from parity.errors import ParityError

_UNKNOWN_CATEGORY = "__UNKNOWN_CATEGORIES__"  # Dask's placeholder
_DTYPE_BY_KINDS: dict[frozenset[str], Any] = {
    frozenset(): np.dtype(float),
    frozenset({RType.DOUBLE}): np.dtype(float),
    frozenset({RType.DOUBLE, RType.INTEGER}): np.dtype(float),
    frozenset({RType.INTEGER}): pd.Int64Dtype(),
    frozenset({RType.LOGICAL}): pd.BooleanDtype(),
    frozenset({RType.TEXT}): pd.StringDtype(),
    frozenset({RType.TEXT, RType.FACTOR}): pd.StringDtype(),
    frozenset({RType.DATE}): pd.ArrowDtype(pa.date32()),
    frozenset({RType.TIME}): pd.DatetimeTZDtype("us", "UTC"),
    frozenset({RType.DURATION}): np.dtype("timedelta64[us]"),
}


class DtypeMismatchError(ParityError):
    """A partition has a dtype that was not expected. During a fit, the dtypes are then found by a pass."""


@dataclass(frozen=True)
class ColumnSchema:
    """The `dtype` to which a column is converted, and the names of the other dtypes that its partitions may have."""

    dtype: Any
    source_dtype_names: frozenset[str] = frozenset()

    def conform(self, column: pd.Series) -> pd.Series:
        """Convert a partition's `column` to `dtype`."""
        if _is_same_dtype(column.dtype, self.dtype):
            return column
        if not len(column):
            return pd.Series([], column.index, self.dtype)
        if str(column.dtype) in self.source_dtype_names:
            converted = _convert_column(_decode_dictionary(column), self.dtype)
            if converted.count() == column.count():
                return converted
        raise DtypeMismatchError(
            f"the data has changed since it was first read: column {column.name!r} has another dtype or other "
            f"categories ({column.dtype}). Fit the model again"
        )


@dataclass(frozen=True)
class DtypeSurvey:
    """The types that a column has in some partitions."""

    partition_by_kind: dict[str, int]  # the first partition of each R type, among those that have a value
    dtype_names: frozenset[str]
    categories: tuple[pd.Index, ...]  # the distinct lists, in partition order
    has_float_nulls: bool  # whether a partition of floats has only NaN

    @classmethod
    def from_column(cls, column: pd.Series, partition_index: int) -> Self:
        """Describe the `column` of a partition that has rows."""
        dtype_names, column = frozenset({str(column.dtype)}), _decode_dictionary(column)
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        categories = (column.cat.categories,) if is_categorical and len(column.cat.categories) else ()
        if not categories and not column.count():
            return cls({}, dtype_names, (), column.dtype.kind == "f")
        kind = convert_to_r_value(column, f"column {column.name!r}").kind
        return cls({kind: partition_index}, dtype_names, categories, has_float_nulls=False)

    def __add__(self, other: Self) -> Self:
        new_categories = [index for index in other.categories if not any(map(index.equals, self.categories))]
        return type(self)(
            self.partition_by_kind | other.partition_by_kind | self.partition_by_kind,
            self.dtype_names | other.dtype_names,
            (*self.categories, *new_categories),
            self.has_float_nulls or other.has_float_nulls,
        )

    def resolve_schema(self, name: str) -> ColumnSchema:
        """Return the schema that the concatenated partitions of the column `name` would have."""
        kinds = frozenset(self.partition_by_kind)
        if kinds in ({RType.FACTOR}, {RType.ORDERED}):
            is_ordered = RType.ORDERED in kinds
            categories = _merge_categories(self.categories, name, is_ordered=is_ordered)
            return ColumnSchema(pd.CategoricalDtype(categories, is_ordered), self.dtype_names)
        if kinds == {RType.INTEGER} and self.has_float_nulls:
            kinds |= {RType.DOUBLE}
        if kinds not in _DTYPE_BY_KINDS:
            types = " and ".join(f"{kind} in partition {index}" for kind, index in self.partition_by_kind.items())
            raise ParityError(f"column {name!r} is {types}: convert it to one type with astype")
        return ColumnSchema(_DTYPE_BY_KINDS[kinds], self.dtype_names)


def is_dtype_conclusive(dtype: Any) -> bool:
    """Return whether `dtype` determines the R type, and the levels of a factor, without the values."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _UNKNOWN_CATEGORY not in dtype.categories.tolist()
    return isinstance(dtype, pd.StringDtype) or dtype.kind in "fiubMm"


def _is_same_dtype(actual: Any, expected: Any) -> bool:
    if isinstance(actual, pd.CategoricalDtype) and isinstance(expected, pd.CategoricalDtype):
        # The equality of unordered dtypes ignores the order of the categories.
        return actual.ordered == expected.ordered and actual.categories.equals(expected.categories)
    return bool(actual == expected) or (isinstance(actual, pd.StringDtype) and isinstance(expected, pd.StringDtype))


def _decode_dictionary(column: pd.Series) -> pd.Series:
    if not (isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_dictionary(column.dtype.pyarrow_dtype)):
        return column
    return pd.Series(pa.array(column).to_pandas().array, column.index, name=column.name)


def _convert_column(column: pd.Series, dtype: Any) -> pd.Series:
    if not column.count():
        return pd.Series(None, column.index, dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        return column.astype("category").cat.set_categories(dtype.categories, ordered=dtype.ordered)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.to_datetime(column, utc=True).astype(dtype)
    if dtype.kind == "f" and isinstance(value := convert_to_r_value(column, f"column {column.name!r}"), Vector):
        return pd.Series(value.data[:], column.index)  # Arrow's cast of a decimal is not correctly rounded
    converted: pd.Series = column.astype(dtype)
    return converted


def _merge_categories(category_lists: tuple[pd.Index, ...], name: str, *, is_ordered: bool) -> pd.Index:
    """Return the categories of the whole column, in an order that depends on the partitions only if it must."""
    longest = max(category_lists, key=len)
    if all(longest[longest.isin(categories)].equals(categories) for categories in category_lists):
        return longest
    union = category_lists[0].append(list(category_lists[1:])).unique()
    if all(categories.is_monotonic_increasing for categories in category_lists):
        return union.sort_values()  # as astype("category") of the whole column gives
    if is_ordered:
        raise ParityError(
            f"the partitions of the ordered column {name!r} have different categories: set them with cat.set_categories"
        )
    return union
