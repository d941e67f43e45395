"""R source for Python values."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from parity.data.columns import ColumnSource
from parity.data.vectors import get_labels
from parity.formula.deparse import quote_r_string
from parity.formula.parser import parse_expression
from parity.formula.syntax import Chain, Unary
from parity.subjects.formula_translation.source import TranslationError


def format_constant(value: Any) -> str:
    """Return the R expression for a number, a boolean, a string or a sequence of them."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return quote_r_string(value)
    if isinstance(value, Integral):
        return str(value)
    if isinstance(value, Real):
        return "NA" if math.isnan(value) else repr(float(value)).replace("inf", "Inf")
    if isinstance(value, list | tuple | range | np.ndarray | pd.Series | pd.Index) and np.ndim(value) == 1:
        return f"c({', '.join(map(format_constant, value))})"
    raise TranslationError(f"a value of type {type(value).__name__}")


def format_levels(levels: Iterable[Any], column: pd.Series | None = None) -> list[str]:
    """Return R's label of each level. The type of `column`, which has those levels, can affect the labels."""
    values = pd.Series(list(levels))
    if isinstance(values.dtype, pd.IntervalDtype):
        return list(map(str, values))
    if column is not None and isinstance(column.dtype, pd.CategoricalDtype):
        values = values.astype("category")
    elif values.dtype.kind == "M":
        values = (pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    elif column is not None and column.dtype.kind == "f" and values.dtype.kind in "iu":
        values = values.astype(float)  # R prints the integer 100000 and the double 1e+05
    return get_labels(ColumnSource({"level": values})["level"])


def is_operation(code: str) -> bool:
    """Return whether the outermost construct of the R expression `code` is an operator."""
    node = parse_expression(code)
    return isinstance(node, Chain) or (isinstance(node, Unary) and node.operator != "(")


def parenthesize(code: str) -> str:
    """Return `code` in a form that can be the operand of any R operator."""
    return f"({code})" if is_operation(code) else code
