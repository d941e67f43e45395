"""The few rows of a frame on which a function gives the same levels, extremes and errors as on all rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from parity.data.arrays import IndexArray
from parity.data.vectors import Factor, RValue
from parity.errors import FormulaError
from parity.formula.functions.bases import split_columns

_MAX_LEVELS = 1_000_000
_MAX_DISTINCT_NUMBERS = 128  # poly() needs more distinct values than its degree
_LEADING_ROWS = 4_096


def select_distinct_rows(values: Sequence[RValue], description: str) -> IndexArray:
    """Return the first row of each combination of `values`."""
    columns = [
        column[:]
        for value in values
        for column in ([value.codes] if isinstance(value, Factor) else split_columns(value))
    ]
    rows = np.flatnonzero(~pd.DataFrame(dict(enumerate(columns)), copy=False).duplicated())
    if len(rows) > _MAX_LEVELS:
        raise FormulaError(f"{description} has more than {_MAX_LEVELS:,} levels, which is the limit for a Dask frame")
    return rows


def select_extreme_rows(values: Sequence[RValue], *, needs_distinct: bool = False) -> IndexArray:
    """Return the rows with the minimum, the maximum and the first missing value of each column of `values`."""
    rows = [0]
    for value in values:
        for column in () if isinstance(value, Factor) else split_columns(value):
            numbers = column[:]
            extremes = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
            rows += [int(np.isnan(numbers).argmax()), *(int((numbers == extreme).argmax()) for extreme in extremes)]
            if needs_distinct:
                is_first = ~pd.Series(numbers[:_LEADING_ROWS]).duplicated()
                if is_first.sum() < _MAX_DISTINCT_NUMBERS:
                    is_first = ~pd.Series(numbers).duplicated()
                rows += np.flatnonzero(is_first)[:_MAX_DISTINCT_NUMBERS].tolist()
    return np.unique(rows)
