"""The result of a comparison with `read.csv`."""

from dataclasses import dataclass
from enum import StrEnum


class DifferenceKind(StrEnum):
    """A way in which `read_table` and `read.csv` read a file differently."""

    ENCODING = "encoding"
    BYTE_ORDER_MARK = "byte_order_mark"
    SEPARATOR = "separator"
    TITLE_ROWS = "title_rows"
    EMPTY_ROWS = "empty_rows"
    TRAILING_SEPARATOR = "trailing_separator"
    STRAY_QUOTE = "stray_quote"
    UNNAMED_COLUMN = "unnamed_column"
    NAME = "name"
    BLANK_LABEL = "blank_label"
    MISSING_MARKER = "missing_marker"
    PADDING = "padding"
    NUMBER_FORMAT = "number_format"
    LOGICAL = "logical"
    DATE = "date"
    LABELS = "labels"


@dataclass(frozen=True)
class Difference:
    """One difference, the columns that it affects, and a clause that describes it without quoting any row."""

    kind: DifferenceKind
    columns: tuple[str, ...]
    description: str


@dataclass(frozen=True)
class ReadCsvNotice:
    """The differences from `read.csv(file)`, and R code that assigns the columns as parity reads them to `data`."""

    differences: list[Difference]
    r_code: str
