"""File format detection, and assembly of the parsed columns into a data frame."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import pandas as pd
from pandas.api.extensions import ExtensionArray

from parity.errors import ParityError
from parity.files import delimited, excel, parquet, r_data, statistical
from parity.files.columns import Column
from parity.files.options import NaValues, TextOptions, normalize_na_values
from parity.files.source import read_content


def read_table(
    path: str | Path,
    columns: Collection[str] | None = None,
    *,
    decimal: str | None = None,
    encoding: str = "utf-8",
    table: str | int | None = None,
    na_values: NaValues = None,
    keep_last_row: bool = False,
) -> pd.DataFrame:
    r"""Read a text, Parquet, spreadsheet, R, Stata, SPSS or SAS file, detecting the format from its content.

    Parameters
    ----------
    path : str or Path
        The file, optionally compressed with gzip, bzip2, xz or zstd.
    columns : collection of str, optional
        The columns that must parse; by default, all. Names that the file lacks are ignored. Any other column that
        fails to parse is returned as text.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only for ambiguous numbers such as ``1,234``.
    encoding : str, default "utf-8"
        The encoding of a text file, or of an R, Stata, SPSS or SAS file that declares none.
    table : str or int, optional
        The sheet or R object to read, if the file has several. ``3`` or ``"3"`` selects the third sheet, unless a
        sheet has that name.
    na_values : str, number or iterable of them, optional
        Additional missing value markers for every column of a text file or a workbook. A number matches by value,
        so ``-999`` also matches ``-999.0``. It is an error for other formats, which store their own missing values.
    keep_last_row : bool, default False
        Read the last row of a text file or a workbook as an observation, even if it looks like a row of totals.

    Returns
    -------
    pandas.DataFrame
        Every column of the table, including those not listed in `columns`. The contrasts that an R file stores with
        its factors are in ``attrs["contrasts"]``, where `lm` and live R find them.

    Raises
    ------
    ParityError
        If the file is unreadable, malformed or too large, or one of `columns` cannot be parsed.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory, "rings.csv")
    ...     _ = path.write_text("carat;price\n0,17;355\n0,25;642\n")
    ...     read_table(path)
       carat  price
    0   0.17    355
    1   0.25    642
    """
    if decimal not in (None, ".", ","):
        raise ParityError(f"`decimal` must be '.' or ',', not {decimal!r}")
    options = TextOptions(columns or (), decimal, normalize_na_values(na_values), keep_last_row)
    table = None if table is None else str(table)
    try:
        content = read_content(Path(path))
        if re.match(excel.MAGIC, content):
            file_columns = excel.read_columns(content, table, options)
        elif re.match(r_data.MAGIC, content):
            options.reject_na_values("an R data file")
            file_columns = r_data.read_columns(content, table, encoding)
        elif table is not None:
            raise ParityError(f"`table` is {table!r}, but only an Excel workbook or an .rda file has named tables")
        elif re.match(parquet.MAGIC, content):
            options.reject_na_values("a Parquet file")
            file_columns = parquet.read_columns(content)
        elif file_format := statistical.detect_format(content):
            options.reject_na_values(file_format.name)
            file_columns = statistical.read_columns(content, file_format, encoding)
        else:
            file_columns = delimited.read_columns(content, encoding, options)
        return _build_frame(file_columns, columns)
    except ParityError as error:
        raise ParityError(f"{path}: {error}") from None


def _build_frame(columns: list[Column], requested_names: Collection[str] | None) -> pd.DataFrame:
    """Build the data frame, raising if a requested column has a duplicate name or failed to parse."""
    if not columns or not len(columns[0].values):
        raise ParityError("the table has no rows of data")
    name_counts = Counter(column.name for column in columns)
    values_by_name: dict[str, ExtensionArray] = {}
    for column in columns:
        base_name = column.name or "X"  # Unnamed columns become X, X.1, ..., as in R's read.csv.
        if requested_names is None or column.name in requested_names:
            if column.name and (name_count := name_counts[column.name]) > 1:
                raise ParityError(f"the header has {column.name!r} {name_count} times: rename all but one")
            if column.parse_error:
                raise ParityError(f"column {base_name!r} {column.parse_error}")
        unique_name, suffix = base_name, 0
        while unique_name in values_by_name or (unique_name != column.name and unique_name in name_counts):
            suffix += 1
            unique_name = f"{base_name}.{suffix}"
        values_by_name[unique_name] = column.values
    frame = pd.DataFrame(values_by_name, copy=False)
    frame.attrs.update(r_data.build_frame_attrs(columns, values_by_name))
    return frame
