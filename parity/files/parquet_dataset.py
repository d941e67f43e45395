"""Parquet data of any size, as a Dask frame: a directory, a glob, or one file that is too large to read whole."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
lazy import dask.dataframe as dd
lazy from dask.dataframe.utils import clear_known_categories
lazy from pyarrow.parquet import ParquetFile

from parity.errors import ParityError
from parity.files import parquet
from parity.files.source import translate_decoder_errors

_SUFFIXES = (".parquet", ".parq", ".pq")
_SIGNATURE = b"PAR1"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TARGET_PARTITION_ROWS = 2**20
_MAX_PARTITION_ROWS = 2**21  # a larger row group is divided, and each part must decode the rows before it
_BATCH_ROWS = 2**16
_BUFFER_BYTES = 2**20

type HiveValue = str | float | None


@dataclass(frozen=True)
class _FilePart:
    """The `row_count` rows of `row_groups` from the row `start`."""

    path: Path
    row_groups: tuple[int, ...]
    start: int
    row_count: int
    first_label: int = 1
    hive_values: tuple[tuple[str, HiveValue], ...] = ()


def is_parquet_dataset(path: Path) -> bool:
    """Return whether `path` is a directory, a glob, or a Parquet file beyond the limits of `read_table`."""
    if path.is_file():
        return _has_signature(path) and parquet.exceeds_limits(path)
    return path.is_dir() or (not path.exists() and glob.has_magic(str(path)))


def list_parquet_files(path: Path) -> list[Path]:
    """Return the Parquet files that `path` names, sorted. Like Spark, omit names that start with "_" or "."."""
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    base_directory = _get_base_directory(path)
    files = {
        file
        for match in matches
        for file in (match.rglob("*", recurse_symlinks=True) if match.is_dir() else [match])
        if file.is_file()
        and (file == path or not any(map(_is_hidden, file.relative_to(base_directory).parts)))
        and (file.suffix.lower() in _SUFFIXES or _has_signature(file))
    }
    if not files:
        raise ParityError(f"{path}: no Parquet file was found. A directory, a glob and --scheduler need Parquet")
    return sorted(files)


def open_parquet_dataset(path: Path) -> Any:
    """Return the lazy Dask frame of `path`, whose rows are numbered from 1.

    Columns have the types that `read_table` gives them. A directory named `key=value` adds the column `key`.
    """
    files = list_parquet_files(path)
    parts: list[_FilePart] = []
    meta_columns: dict[str, pd.Series] = {}
    for file, hive_values in zip(files, _parse_hive_values(files, _get_base_directory(path)), strict=True):
        try:
            with translate_decoder_errors("Parquet"):
                file_parts, schema = _divide_file(file.resolve())
                new_names = [name for name in parquet.list_column_names(schema) if name not in meta_columns]
                columns = parquet.convert_table(schema.empty_table().select(new_names), checks_text=False)
        except ParityError as error:
            raise ParityError(f"{file}: {error}") from None
        meta_columns |= {column.name: pd.Series(column.values) for column in columns}
        meta_columns |= {key: _repeat_value(value, 0) for key, value in hive_values if key not in meta_columns}
        for part in file_parts:
            first_label = parts[-1].first_label + parts[-1].row_count if parts else 1
            parts.append(replace(part, first_label=first_label, hive_values=hive_values))
    if not parts:
        raise ParityError(f"{path}: the table has no rows of data")
    meta = clear_known_categories(pd.DataFrame(meta_columns))
    return dd.from_map(_read_part, parts, meta=meta, enforce_metadata=False, columns=list(meta.columns))


def _has_signature(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_SIGNATURE)) == _SIGNATURE
    except OSError as error:
        raise ParityError(f"{path}: cannot be read: {error.strerror}") from None


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) and "=" not in name


def _get_base_directory(path: Path) -> Path:
    """Return the directory below which names may be hidden or hold partition keys."""
    return next(directory for directory in (path, *path.parents) if directory.is_dir() or directory == directory.parent)


def _parse_hive_values(files: list[Path], base_directory: Path) -> list[tuple[tuple[str, HiveValue], ...]]:
    """Return the keys in each file's directories. As in Arrow, a key is a number if it is an integer in all."""
    texts_by_file = [
        {
            unquote(key): None if text == _HIVE_NULL else unquote(text)
            for key, separator, text in (name.partition("=") for name in file.parent.relative_to(base_directory).parts)
            if separator
        }
        for file in files
    ]
    pairs = [pair for texts in texts_by_file for pair in texts.items()]
    text_keys = {key for key, text in pairs if text is not None and not text.removeprefix("-").isdecimal()}
    return [
        tuple((key, text if text is None or key in text_keys else int(text)) for key, text in texts.items())
        for texts in texts_by_file
    ]


def _repeat_value(value: HiveValue, row_count: int) -> pd.Series:
    return pd.Series(value, pd.RangeIndex(row_count), "Int64" if isinstance(value, int) else "str")


def _divide_file(path: Path) -> tuple[list[_FilePart], pa.Schema]:
    """Group the row groups of a file into partitions."""
    parts: list[_FilePart] = []
    with ParquetFile(path) as file:
        for index in range(file.num_row_groups):
            row_count = file.metadata.row_group(index).num_rows
            if parts and parts[-1].row_count + row_count <= _TARGET_PARTITION_ROWS and not parts[-1].start:
                parts[-1] = _FilePart(path, (*parts[-1].row_groups, index), 0, parts[-1].row_count + row_count)
                continue
            for start in range(0, row_count, _MAX_PARTITION_ROWS):
                parts.append(_FilePart(path, (index,), start, min(row_count - start, _MAX_PARTITION_ROWS)))
        return parts, file.schema_arrow


def _read_part(part: _FilePart, columns: Sequence[str] = ()) -> pd.DataFrame:
    try:
        with (
            translate_decoder_errors("Parquet"),
            ParquetFile(part.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file,
        ):
            stored_names = [name for name in columns if name in file.schema_arrow.names]
            for name in stored_names:
                if file.schema_arrow.names.count(name) > 1:
                    raise ParityError(f"the file has more than one column named {name!r}")
            schema = file.schema_arrow.empty_table().select(stored_names).schema
            table = pa.Table.from_batches(_iterate_batches(file, part, stored_names), schema)
            table.validate(full=True)
            file_columns = parquet.convert_table(table, checks_text=False)
        values = {key: _repeat_value(value, part.row_count).array for key, value in part.hive_values if key in columns}
        for column in file_columns:
            if column.parse_error:
                raise ParityError(f"column {column.name!r} {column.parse_error}")
            values[column.name] = column.values
        if absent_names := [name for name in columns if name not in values]:
            raise ParityError(f"there is no column {absent_names[0]!r}, although other files have it")
    except ParityError as error:
        raise ParityError(f"{part.path}: {error}") from None
    labels = pd.RangeIndex(part.first_label, part.first_label + part.row_count)
    return pd.DataFrame({name: values[name] for name in columns}, labels, copy=False)


def _iterate_batches(file: Any, part: _FilePart, names: list[str]) -> Iterator[pa.RecordBatch]:
    position, stop = 0, part.start + part.row_count
    for batch in file.iter_batches(_BATCH_ROWS, part.row_groups, names, use_threads=False):
        if position + len(batch) > part.start:
            yield batch[max(part.start - position, 0) : stop - position]
        position += len(batch)
        if position >= stop:
            return
