"""The content of a table of fits, independent of the output format."""

import math
from dataclasses import dataclass

from parity.data.number_format import format_non_finite

_MIN_FIXED_MAGNITUDE = 1e-4
_MAX_FIXED_MAGNITUDE = 1e9
_MIN_SIGNIFICANT_DIGITS = 2


@dataclass(frozen=True)
class NumberCell:
    """A rounded number. `exponent` is None in fixed notation."""

    mantissa: str
    exponent: int | None = None
    star_count: int = 0
    is_parenthesized: bool = False

    def split_mantissa(self) -> tuple[str, str]:
        """Split `mantissa` before its decimal point, on which a column is aligned."""
        integer_part, point, decimals = self.mantissa.partition(".")
        return integer_part, point + decimals


type Cell = NumberCell | str  # a string is unescaped text


@dataclass(frozen=True)
class Row:
    """An unescaped label, with one cell for each model."""

    label: str
    cells: tuple[Cell, ...]


@dataclass(frozen=True)
class TableContent:
    """The sections of a table, and the p-value thresholds for one star, two stars, and so on."""

    header: tuple[Row, ...]
    coefficients: tuple[Row, ...]
    statistics: tuple[Row, ...]
    significance_levels: tuple[float, ...]

    @property
    def sections(self) -> list[tuple[Row, ...]]:
        """The sections that have rows, from top to bottom."""
        return [section for section in (self.header, self.coefficients, self.statistics) if section]

    @property
    def rows(self) -> list[Row]:
        """The rows of all sections."""
        return [*self.header, *self.coefficients, *self.statistics]

    @property
    def columns(self) -> list[tuple[Cell, ...]]:
        """The cells of each model."""
        return list(zip(*(row.cells for row in self.rows), strict=True))


def round_number(value: float, digits: int) -> NumberCell:
    """Round `value` to `digits` decimals, or to more if that is needed to show two significant digits."""
    if not math.isfinite(value):
        return NumberCell(format_non_finite(value, "NaN"))
    if value == 0:
        return NumberCell(f"{0:.{digits}f}")
    if not _MIN_FIXED_MAGNITUDE <= abs(value) < _MAX_FIXED_MAGNITUDE:
        mantissa, exponent = f"{value:.{max(digits, _MIN_SIGNIFICANT_DIGITS) - 1}e}".split("e")
        return NumberCell(mantissa, int(exponent))
    rounded_exponent = int(f"{value:.{_MIN_SIGNIFICANT_DIGITS - 1}e}".partition("e")[2])
    decimal_count = max(digits, _MIN_SIGNIFICANT_DIGITS - 1 - rounded_exponent)
    return NumberCell(f"{value:.{decimal_count}f}")
