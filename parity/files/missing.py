"""Application of the missing value markers that the user names with `na_values`."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from parity.files.columns import Column
from parity.files.numbers import parse_unambiguous_numbers


def mark_missing_cells(table: pa.Table, markers: Sequence[str]) -> pa.Table:
    """Replace with "NA" each text cell that equals one of `markers`, as text or as a number."""
    if not markers:
        return table
    codes = _parse_codes(markers)
    columns = []
    for cells in table.columns:
        if cells.type != pa.string():
            columns.append(cells)
            continue
        is_missing = pc.is_in(cells, pa.array(markers, pa.string()))
        if codes:
            is_missing = pc.or_(is_missing, pc.is_in(parse_unambiguous_numbers(cells), pa.array(codes)))
        columns.append(pc.if_else(is_missing, "NA", cells))
    return pa.table(columns, table.column_names)


def mask_missing_codes(columns: list[Column], markers: Sequence[str]) -> list[Column]:
    """Mask the numeric `markers` in parsed columns. The value of a cell such as 9.999 is known only after parsing."""
    codes = _parse_codes(markers) if markers else []
    if not codes:
        return columns
    masked_columns = []
    for column in columns:
        values = pd.Series(column.values, copy=False)
        if values.dtype.kind in "if" and (is_missing := values.isin(codes)).any():
            nullable_values = values.astype("Int64") if values.dtype.kind == "i" else values
            masked_columns.append(replace(column, values=nullable_values.mask(is_missing).array))
        else:
            masked_columns.append(column)
    return masked_columns


def _parse_codes(markers: Sequence[str]) -> list[float]:
    """Return the values of the `markers` that are numbers. A point in a marker is always a decimal mark."""
    # An exponent resolves the ambiguity of a marker such as 9.999.
    spellings = [*markers, *(f"{marker}e0" for marker in markers if "." in marker)]
    codes: list[float] = parse_unambiguous_numbers(pa.chunked_array([spellings], pa.string())).drop_null().to_pylist()
    return codes
