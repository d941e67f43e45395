"""Column type inference (numeric, logical, date or text) and conversion from Arrow to pandas."""

from dataclasses import dataclass
from typing import cast

import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from parity.files import dates, numbers
from parity.files.cells import (
    ALL_MISSING_MARKERS,
    MISSING_MARKERS,
    ColumnParseError,
    all_match,
    match_cells,
    replace_with_null,
)

_TRUE_PATTERN = "(?i:true)|T"
_FALSE_PATTERN = "(?i:false)|F"


@dataclass(frozen=True)
class Column:
    """A column read from a file.

    Attributes
    ----------
    name : str
        The header cell, which may be empty.
    values : ExtensionArray
        The parsed values, or the original text if parsing failed.
    parse_error : str
        Why parsing failed, or "". It is raised only if the caller requested this column.
    """

    name: str
    values: ExtensionArray
    parse_error: str = ""


def infer_columns(table: pa.Table, context: numbers.DecimalContext) -> list[Column]:
    """Infer the type of each text column of `table` and convert it. Columns of other types are already parsed."""
    columns = []
    for name, cells in zip(table.column_names, table.columns, strict=True):
        try:
            values = _parse_cells(cells, context)
            columns.append(Column(name, convert_to_pandas(values)))
        except ColumnParseError as error:
            text = replace_with_null(cells, MISSING_MARKERS)
            columns.append(Column(name, convert_to_pandas(text), str(error)))
    return columns


def make_typed_column(name: str, values: pa.ChunkedArray) -> Column:
    """Build a column from a file format that stores its type."""
    try:
        if values.type in (pa.string(), pa.large_string()):
            numbers.reject_numbers_stored_as_text(values)
    except ColumnParseError as error:
        return Column(name, convert_to_pandas(values), str(error))
    return Column(name, convert_to_pandas(values))


def make_nested_column(name: str, row_count: int) -> Column:
    """Build a placeholder for a column of non-scalar values, such as lists, which no formula can use."""
    return Column(name, pd.array([None] * row_count, "str"), "does not hold one number, date or label in each row")


def _parse_cells(cells: pa.ChunkedArray, context: numbers.DecimalContext) -> pa.ChunkedArray:
    """Convert `cells` to the first of logical, numeric, date and text that represents them all."""
    if cells.type != pa.string():
        return cells
    values = replace_with_null(cells, ALL_MISSING_MARKERS)
    if values.null_count == len(values):
        return values.cast(pa.float64())
    if all_match(values, f"{_TRUE_PATTERN}|{_FALSE_PATTERN}"):
        return match_cells(values, _TRUE_PATTERN)
    if (parsed_numbers := numbers.parse_numbers(values, context)) is not None:
        return parsed_numbers
    if (parsed_dates := dates.parse_dates(values)) is not None:
        return parsed_dates
    numbers.reject_malformed_numbers(values)
    return replace_with_null(cells, MISSING_MARKERS)


def convert_to_pandas(values: pa.ChunkedArray) -> ExtensionArray:
    """Convert an Arrow column of scalars, keeping its dates, and its integers and logicals with nulls."""
    if pa.types.is_date(values.type):
        return pd.arrays.ArrowExtensionArray(values.cast(pa.date32()))
    if pa.types.is_timestamp(values.type):  # Dropping the time zone leaves the time in UTC.
        values = values.cast(pa.timestamp(values.type.unit))
    if values.null_count and (pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)):
        nullable_dtype = pd.BooleanDtype() if pa.types.is_boolean(values.type) else pd.Int64Dtype()
        return cast(ExtensionArray, values.to_pandas(types_mapper=lambda _: nullable_dtype).array)
    return cast(ExtensionArray, values.to_pandas().array.copy())  # Arrow's buffers are read-only.
