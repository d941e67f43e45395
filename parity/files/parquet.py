"""Reader for Parquet files."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
lazy from pyarrow.parquet import ParquetFile, read_metadata

from parity.errors import ParityError
from parity.files.columns import Column, convert_to_pandas, make_nested_column, make_typed_column
from parity.files.source import check_byte_count, check_cell_count, translate_decoder_errors

MAGIC = rb"PAR1\x15"
_INDEX_PREFIX = "__index_level_"


def read_columns(content: bytes) -> list[Column]:
    """Read the columns of a Parquet file with their stored types, omitting an unnamed pandas index."""
    with translate_decoder_errors("Parquet"):
        file = ParquetFile(pa.BufferReader(content))
        _check_size(file.metadata)
        table = file.read()
        table.validate(full=True)
        return convert_table(table, checks_text=True)


def exceeds_limits(path: Path) -> bool:
    """Return whether `read_table` would refuse the Parquet file `path` for its size."""
    try:
        check_byte_count(path.stat().st_size)
        _check_size(read_metadata(path))
    except ParityError:
        return True
    except OSError, pa.ArrowException:  # the reader reports a corrupt file
        return False
    return False


def list_column_names(schema: pa.Schema) -> list[str]:
    """Return the distinct names of the columns, omitting an unnamed pandas index."""
    return [name for name in dict.fromkeys(schema.names) if not name.startswith(_INDEX_PREFIX)]


def convert_table(table: pa.Table, *, checks_text: bool) -> list[Column]:
    """Convert the columns of `table`. With `checks_text`, numbers that are stored as text are a parse error."""
    pandas_columns = (table.schema.pandas_metadata or {}).get("columns", ())
    factor_names = {column["field_name"] for column in pandas_columns if column["pandas_type"] == "categorical"}
    return [
        _convert_column(name, values, is_factor=name in factor_names, checks_text=checks_text)
        for name, values in zip(table.column_names, table.columns, strict=True)
        if not name.startswith(_INDEX_PREFIX)
    ]


def _check_size(metadata: Any) -> None:
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    check_byte_count(sum(group.total_byte_size for group in row_groups))
    column_chunks = (group.column(index) for group in row_groups for index in range(group.num_columns))
    check_cell_count(sum(chunk.num_values for chunk in column_chunks))


def _convert_column(name: str, values: pa.ChunkedArray, *, is_factor: bool, checks_text: bool) -> Column:
    if pa.types.is_nested(values.type):
        return make_nested_column(name, len(values))
    if is_factor and not pa.types.is_dictionary(values.type):  # Parquet preserves only text categoricals.
        return Column(name, pd.Categorical(values.to_pylist()))
    if pa.types.is_decimal(values.type):  # A direct cast to float64 is not correctly rounded.
        values = values.cast(pa.string()).cast(pa.float64())
    return make_typed_column(name, values) if checks_text else Column(name, convert_to_pandas(values))
