"""Reading of the data file that a subcommand is given, and the notice of differences from R's `read.csv`."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from parity.data.names import resolve_column_name
from parity.files import read_table
from parity.files.read_csv.comparison import compare_with_read_csv
from parity.files.read_csv.differences import ReadCsvNotice
from parity.files.read_csv.usage import ColumnUsage, find_column_usage


@dataclass(frozen=True, eq=False)
class DataFile:
    """A table, with the arguments of `read_table` that give it."""

    path: Path
    columns: list[str] | None
    options: dict[str, Any]
    data: pd.DataFrame

    def format_loader(self) -> str:
        """Return the Python expression that reads the table again."""
        arguments = [f"pathlib.Path({str(self.path.resolve())!r})", repr(self.columns)]
        arguments += [f"{name}={value!r}" for name, value in self.options.items()]
        return f"parity.read_table({', '.join(arguments)})"


def get_reading_options(arguments: Namespace) -> dict[str, Any]:
    """Return the arguments of `read_table` that are not at their defaults."""
    defaults = {"decimal": None, "encoding": "utf-8", "table": None, "na_values": None, "keep_last_row": False}
    return {name: value for name, default in defaults.items() if (value := getattr(arguments, name)) != default}


def read_data_file(path: Path, names: Collection[str] | None, options: dict[str, Any]) -> DataFile:
    """Read `path`. The columns `names`, which may be spelled as `make.names` does, must parse; if None, all must."""
    columns = None if names is None else sorted(names)
    data = read_table(path, columns, **options)
    if columns is None:
        return DataFile(path, columns, options, data)
    resolved_columns = sorted({resolve_column_name(name, data.columns) or name for name in columns})
    # The reader returns a malformed column that it was not asked for as text, and numbers the copies of a name.
    respelled_names = set(resolved_columns).difference(columns)
    if path.is_file() and any(data[name].dtype == "str" or f"{name}.1" in data for name in respelled_names):
        data = read_table(path, resolved_columns, **options)
    return DataFile(path, resolved_columns, options, data)


def read_model_file(arguments: Namespace) -> DataFile:
    """Read the file of `parity fit` or `parity check`."""
    return read_data_file(arguments.file, find_model_columns(arguments), get_reading_options(arguments))


def find_model_columns(arguments: Namespace) -> list[str] | None:
    """Return the names of the columns that must parse without error, or None for all.

    A column that is used only as labels is left out, since it may mix numbers and text.
    """
    usage = _find_usage(arguments)
    return None if usage.has_dot else sorted(usage.value_names)


def find_read_csv_notice(arguments: Namespace, data: pd.DataFrame) -> ReadCsvNotice | None:
    """Return how `read.csv` differs on the columns of `data` that the model uses, or None if it does not."""
    return compare_with_read_csv(arguments.file, data, _find_usage(arguments), arguments.encoding)


def parse_cluster_option(text: str) -> tuple[str, bool]:
    """Return the column of a `--cluster` option, and whether `factor(column)` permits it to mix numbers and text."""
    is_label = text.startswith("factor(") and text.endswith(")")
    return (text.removeprefix("factor(").removesuffix(")").strip("` ") if is_label else text), is_label


def _find_usage(arguments: Namespace) -> ColumnUsage:
    usage = find_column_usage(arguments.formula, arguments.weights, arguments.subset)
    clusters = [parse_cluster_option(text) for text in getattr(arguments, "cluster", None) or ()]
    return replace(
        usage,
        names=usage.names.union(name for name, _ in clusters),
        value_names=usage.value_names.union(name for name, is_label in clusters if not is_label),
    )
