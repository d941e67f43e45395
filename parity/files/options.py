"""The options that control how cells of text, from a text file or a workbook, become typed columns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Real

from parity.errors import ParityError

type NaValues = str | float | Iterable[str | float] | None


@dataclass(frozen=True)
class TextOptions:
    """The validated arguments of `read_table` that apply to text files and workbooks.

    Attributes
    ----------
    requested_names : collection of str
        The names of the columns that the caller needs, which help to locate the header.
    decimal : str or None
        The decimal mark, or None to detect it.
    na_values : tuple of str
        Additional missing value markers.
    keep_last_row : bool
        Whether to skip the detection of a row of totals.
    """

    requested_names: Collection[str] = ()
    decimal: str | None = None
    na_values: tuple[str, ...] = ()
    keep_last_row: bool = False

    def reject_na_values(self, format_name: str) -> None:
        """Raise `ParityError` if `na_values` is set, because the format `format_name` stores its own missing values."""
        if self.na_values:
            raise ParityError(
                f"`na_values` applies only to text files and workbooks, and {format_name} stores its own missing "
                "values: omit the option, and recode the values in the file or in the data frame"
            )


def normalize_na_values(na_values: NaValues) -> tuple[str, ...]:
    """Convert the argument `na_values` of `read_table` to a tuple of markers without surrounding whitespace."""
    if na_values is None:
        return ()
    is_collection = isinstance(na_values, Iterable) and not isinstance(na_values, str | bytes)
    markers: list[object] = list(na_values) if is_collection else [na_values]  # type: ignore[arg-type]
    # Iterating over a mapping from columns to markers, which pandas accepts, would yield the column names.
    if hasattr(na_values, "keys") or any(
        isinstance(item, bool) or not isinstance(item, str | Real) for item in markers
    ):
        raise ParityError(f"`na_values` must be a string, a number or a list of them, not {na_values!r}")
    return tuple(str(marker).strip() for marker in markers)
