"""R's functions that read the values of another fit."""

from typing import Protocol, runtime_checkable

from parity.data.columns import ColumnSource
from parity.data.vectors import RValue
from parity.errors import FormulaError
from parity.formula.syntax import Name, Node


@runtime_checkable
class FittedModel(Protocol):
    """A fit whose values a formula may use, such as the result of `parity.lm`."""

    @property
    def residuals(self) -> object:
        """The unweighted residuals, as a column or a table of columns."""

    @property
    def fitted(self) -> object:
        """The fitted values, as a column or a table of columns."""


def read_fit_values(attribute: str, table: ColumnSource, object: Node) -> RValue:
    """Return `attribute` of the fit that `object` names in `table`. Its rows are paired as those of any column."""
    fit = table.get_object(object.name) if isinstance(object, Name) and object.name in table else None
    if not isinstance(fit, FittedModel):
        raise FormulaError(
            f"{object.text} is not a fit in the data. `lm` takes one in a mapping, as {{'name': fit, ...}}. "
            f"A check takes only columns: add fit.{attribute} to the data as a column, and use that in the formula"
        )
    return table.add_array_argument(getattr(fit, attribute), f"{object.text}.{attribute}")
