"""The data of a fit, for the evaluation of another formula."""

from typing import Any

import pandas as pd
from numpy.typing import NDArray

from parity.data.columns import ColumnSource
from parity.data.unread_columns import ColumnNotKeptError
from parity.errors import ParityError


class ReopenedSource(ColumnSource):
    """The columns of the released source `origin`, as they were when its model was fitted."""

    def __init__(self, origin: ColumnSource) -> None:
        super().__init__({}, origin._description)
        self.index, self.names = origin.index, origin.names
        self._key_by_name, self._attrs, self._is_lazy = origin._key_by_name, origin._attrs, origin._is_lazy
        self._origin_tables = origin.tables
        assert origin._unread_columns is not None
        read_columns = {origin._get_key(name): origin.sources[name] for name in origin.values}
        self._kept_columns = self._unread_columns = origin._unread_columns.add_columns(read_columns)

    def get_nested_source(self, name: str) -> ColumnSource:
        """Return the entry `name`, which the original formula must have used, as a table of its own."""
        if name not in self.tables:
            self.tables[name] = ReopenedSource(self._origin_tables[name])
        return self.tables[name]

    def get_object(self, name: str) -> object:
        """Return None for a nested table. A fit keeps no other entry that is not a column."""
        if name not in self._origin_tables:
            raise _make_not_kept_error(name)
        return None

    def count_rows(self) -> int:
        """Return the length of the index, or of a column if there is none."""
        if self.index is None and self.values:
            return len(next(iter(self.values.values())))
        return super().count_rows()

    def release(self) -> None:
        """Drop the references to the original source, and keep its columns for later refits."""
        self._origin_tables = {}
        for table in self.tables.values():
            table.release()

    def _read_column(self, key: Any, name: str) -> pd.Series | pd.DataFrame | NDArray[Any]:
        try:
            column: pd.Series | pd.DataFrame | NDArray[Any] = self._kept_columns.get_column(key)
        except ColumnNotKeptError:
            raise _make_not_kept_error(name) from None
        if self._is_lazy:  # every kept column comes from one execution
            return column
        return self.read_raw_argument(column, f"column {name!r}")


def _make_not_kept_error(name: str) -> ParityError:
    return ParityError(
        f"the fit did not keep {name!r}, as happens with a lazy frame, a pickled fit, or entries of the data that "
        "could be modified after the fit: call lm with the data and the new formula"
    )
