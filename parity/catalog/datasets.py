"""The bundled data sets: CSV files listed in `fixtures/datasets.toml`."""

import csv
import io
import tomllib
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from parity.errors import ParityError

FIXTURES = files("parity_fixtures")


@cache
def load_fixture_toml(*path: str) -> dict[str, dict[str, Any]]:
    """Parse the TOML file at `path`, relative to the fixtures directory. The result is cached: do not modify it."""
    return tomllib.loads(FIXTURES.joinpath(*path).read_text(encoding="utf-8"))


def dataset(name: str) -> pd.DataFrame:
    """Load a bundled data set.

    Parameters
    ----------
    name : str
        The name of the data set, such as "galton".

    Returns
    -------
    pandas.DataFrame
        A copy of the rows. Modifying it does not affect the catalog.

    Raises
    ------
    ParityError
        If `name` is unknown, or the catalog has only summary statistics for it.

    Examples
    --------
    >>> dataset("galton").shape
    (928, 2)
    """
    return _load_dataset(name).copy(deep=False)


@cache
def _load_dataset(name: str) -> pd.DataFrame:
    declarations_by_name = load_fixture_toml("datasets.toml")
    declaration = declarations_by_name.get(name)
    if declaration is None:
        raise ParityError(f"the catalog has no data set {name!r}: it has {', '.join(declarations_by_name)}")
    if "statistics" in declaration:
        raise ParityError(f"the catalog has only the summary statistics of {name!r}: see `load_summary_statistics()`")
    text = FIXTURES.joinpath("data", f"{name}.csv").read_text(encoding="utf-8")
    return parse_csv(text, declaration.get("factors", {}), declaration.get("dates", ()))


def parse_csv(
    text: str, factors: Mapping[str, Mapping[str, Any]] | None = None, dates: Collection[str] = ()
) -> pd.DataFrame:
    """Parse well-formed CSV in which NA is the only missing-value marker.

    On files this small, the setup cost of `pandas.read_csv` is several times the total cost of this function.

    Parameters
    ----------
    text : str
        The CSV content, including its header.
    factors : mapping, optional
        For each factor column, its ``levels`` and optionally ``ordered``.
    dates : collection of str
        The names of the columns that hold ISO dates.
    """
    header, *rows = csv.reader(io.StringIO(text))
    columns: dict[str, Any] = {}
    for name, raw_cells in zip(header, zip(*rows, strict=True), strict=True):
        cells = [None if cell == "NA" else cell for cell in raw_cells]
        if factors and name in factors:
            columns[name] = _make_factor(cells, **factors[name])
        elif name in dates:
            parsed_dates = [None if cell is None else date.fromisoformat(cell) for cell in cells]
            columns[name] = pd.arrays.ArrowExtensionArray(pa.array(parsed_dates, pa.date32()))
        else:
            columns[name] = _infer_column(cells)
    return pd.DataFrame(columns, copy=False)


def _make_factor(cells: Sequence[str | None], levels: list[str], ordered: bool = False) -> ExtensionArray:
    codes = [-1 if cell is None else levels.index(cell) for cell in cells]
    return pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(levels, ordered))


def _infer_column(cells: Sequence[str | None]) -> np.ndarray | ExtensionArray:
    """Convert to the first of logical, integer, double and text that represents every cell, as in R's `read.csv`."""
    is_complete = None not in cells
    if set(cells) <= {"TRUE", "FALSE", None}:
        logicals = [None if cell is None else cell == "TRUE" for cell in cells]
        return np.array(logicals) if is_complete else pd.array(logicals, "boolean")
    try:
        integers = [None if cell is None else int(cell) for cell in cells]
        return np.array(integers, np.int64) if is_complete else pd.array(integers, "Int64")
    except ValueError:
        pass
    try:
        return np.array([np.nan if cell is None else float(cell) for cell in cells])
    except ValueError:
        return pd.array(cells, "str")
