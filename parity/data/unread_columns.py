"""The columns that a formula did not use, as they were when the model was fitted.

A fit keeps them so that a cluster column can be named later. pandas and polars share large ones with the caller by
copy-on-write. They are left out of a pickle, which should neither disclose nor depend on data that the model omits.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from parity.data.frames import ExternalFrame
from parity.data.snapshots import _get_owner, _is_block_protected
from parity.errors import ParityError

_MAX_COPIED_CELLS = 50_000
_MAX_COPIED_COLUMNS = 4
_MUTABLE_TYPES = (np.ndarray, list, pd.api.extensions.ExtensionArray)
_IMMUTABLE_TYPES = (tuple, range, pd.Index)
_MUTABLE_REASON = "it can be modified in place, and the fit copies only a few such columns: pass its values instead"
_PICKLED_REASON = "a pickled fit holds only the columns that its model uses: pass its values instead"


class ColumnNotKeptError(ParityError):
    """A column of the data is not available after the fit."""


class UnreadColumns:
    """A table whose columns do not change. `reason` completes the error message for a column that it lacks."""

    def __init__(self, table: Any = None, reason: str = _MUTABLE_REASON, copies: dict[Any, Any] | None = None) -> None:
        self._table = table
        self._reason = reason
        self._copies = copies or {}  # these replace the table's columns; None marks one that is not kept

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return UnreadColumns, (None, _PICKLED_REASON)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def add_columns(self, columns: dict[Any, Any]) -> UnreadColumns:
        """Return a table that also has `columns`, which must not change."""
        return UnreadColumns(self._table, self._reason, self._copies | columns)

    def get_column(self, key: Any) -> Any:
        """Return the column `key`, or raise `ParityError` if it was not kept."""
        column = self._copies.get(key) if key in self._copies or self._table is None else self._table[key]
        if column is None:
            raise ColumnNotKeptError(f"the fit did not keep the column {key!r}, because {self._reason}")
        if isinstance(column, pd.DataFrame) and key not in self._copies:
            raise ParityError(f"the data has more than one column named {key!r}")
        return column


class _CopiedBlocks:
    """Copies of a frame's arrays. `DataFrame.copy` would add a fifth to the time of a small fit."""

    def __init__(self, frame: Any) -> None:
        self._names = frame.columns
        self._blocks = [(block.mgr_locs, block.values.copy()) for block in frame._mgr.blocks]

    def __getitem__(self, key: Any) -> Any:
        columns = [
            values if values.ndim == 1 else values[index]
            for positions, values in self._blocks
            for index, position in enumerate(positions)
            if self._names[position] == key
        ]
        if len(columns) > 1:
            raise ParityError(f"the data has more than one column named {key!r}")
        return columns[0]


def keep_unread_columns(data: Any, keys: Collection[Any]) -> UnreadColumns:
    """Keep the columns `keys` of `data`, which is a pandas frame, an `ExternalFrame` or a mapping."""
    if isinstance(data, pd.DataFrame):
        try:
            if len(data.index) * len(data.columns) <= _MAX_COPIED_CELLS:
                return UnreadColumns(_CopiedBlocks(data))
            exposed_columns = {key: data[key] for key in _find_exposed_keys(data).intersection(keys)}
        except AttributeError:  # pandas has changed its internals; a copy is always safe
            return UnreadColumns(data.copy())
        return UnreadColumns(data.copy(deep=False), copies=_copy_few_columns(exposed_columns))
    if isinstance(data, ExternalFrame):
        if data.is_lazy:
            return UnreadColumns(reason="a lazy frame is executed only for the model's columns: collect it first")
        return UnreadColumns(ExternalFrame(data._frame.clone()))
    if not isinstance(data, dict):  # another mapping may compute or load an entry on access
        return UnreadColumns(reason="the data is a mapping other than a dict: pass its values instead")
    shared_columns: dict[Any, Any] = {}
    mutable_columns = {}
    for key in keys:
        column = data[key]
        if isinstance(column, _MUTABLE_TYPES):
            mutable_columns[key] = column
        elif isinstance(column, pd.Series):
            shared_columns[key] = column.copy(deep=len(column) <= _MAX_COPIED_CELLS)
        elif isinstance(column, _IMMUTABLE_TYPES):
            shared_columns[key] = column
    return UnreadColumns(copies=shared_columns | _copy_few_columns(mutable_columns))


def _find_exposed_keys(frame: Any) -> set[Any]:
    """Return the columns in a numpy array that something other than pandas refers to, and can therefore modify."""
    keys = set()
    for block in frame._mgr.blocks:
        is_numpy_memory = type(block.values) is np.ndarray and _get_owner(block.values).flags.owndata
        if is_numpy_memory and not _is_block_protected(block):
            keys.update(frame.columns[block.mgr_locs.indexer])
    return keys


def _copy_few_columns(columns: Mapping[Any, Any]) -> dict[Any, Any]:
    """Copy `columns` if that adds little to the time of a fit, and map each to None otherwise."""
    sizes = (len(column) if isinstance(column, list) else column.size for column in columns.values())
    if len(columns) > _MAX_COPIED_COLUMNS and sum(sizes) > _MAX_COPIED_CELLS:
        return dict.fromkeys(columns)
    return {key: column.copy() for key, column in columns.items()}
