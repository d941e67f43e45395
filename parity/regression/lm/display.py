"""Results that show R's text, in a terminal and in a notebook."""

from html import escape
from typing import ClassVar

import pandas as pd

from parity.data.arrays import FloatArray
from parity.formula.parser import parse_formula
from parity.formula.syntax import Formula, Name
from parity.regression.lm.state import LinearModelState
from parity.regression.printing import format_anova
from parity.regression.printing.tables import Headers

_MAX_LISTED_NAMES = 8


class TextDisplay:
    """A base class that shows `str(self)` in a terminal and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"


class AnovaTable(pd.DataFrame):
    """A DataFrame that prints as R's table does. A frame derived from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["_heading", "_columns", "_headers"]
    _heading: str
    _columns: list[str]
    _headers: Headers | None

    @classmethod
    def from_values(
        cls, heading: str, rows: pd.Index, columns: pd.Index, values: FloatArray, headers: Headers | None = None
    ) -> AnovaTable:
        """Create a table that prints under `heading`, with only the columns in `headers` if that is given."""
        table = cls(values, rows, columns, copy=False)
        table._heading, table._columns, table._headers = heading, columns.tolist(), headers
        return table

    def __repr__(self) -> str:
        has_original_columns = self.columns.tolist() == getattr(self, "_columns", None)
        return format_anova(self._heading, self, self._headers) if has_original_columns else super().__repr__()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def format_model(state: LinearModelState) -> str:
    """Return the formula of a fit, or the call of a fit to arrays."""
    return format_call(state) if state.from_arrays else state.spec.formula_terms.text


def format_aliased_names(state: LinearModelState) -> str:
    """List the first few aliased coefficients, for a message."""
    names = state.names.delete(state.solution.kept)
    return ", ".join(map(repr, names[:_MAX_LISTED_NAMES])) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")


def format_call(state: LinearModelState, response_index: int | None = None) -> str:
    """Format the call as R shows it. With `response_index`, format the call that fits only that response."""
    if state.from_arrays:
        return "lm_fit(X, y)"
    formula = parse_formula(state.spec.formula)
    if response_index is not None and state.response.width > 1:
        formula = Formula(Name(state.response.names[response_index]), formula.predictors)
    arguments = [f"formula = {formula.text}"]
    for name in ("subset", "weights", "offset"):  # R's order
        if value := getattr(state.options, name):
            arguments.append(f"{name} = {value}")
    return f"lm({', '.join(arguments)})"
