"""One copy of all columns of a small float64 frame, which is faster than constructing a Series for each."""

from dataclasses import dataclass
from enum import StrEnum, auto
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from parity.data.arrays import FloatArray
from parity.data.conversion import DOUBLE_DTYPE

_MAX_COPIED_CELLS = 50_000


class _Layout(StrEnum):
    ONE_ARRAY = auto()  # of float64
    SEVERAL_ARRAYS = auto()  # all of float64
    OTHER_DTYPES = auto()


@dataclass
class _LayoutHint:
    """The layout of an earlier frame with the same column names. A wrong hint costs only time."""

    layout: _Layout | None = None


def list_column_keys(frame: pd.DataFrame) -> list[Any]:
    """Return the column labels of `frame`."""
    labels: Any = frame.columns.values
    if isinstance(labels, pd.arrays.ArrowStringArray):  # pandas' own conversion takes five times as long
        keys: list[Any] = labels.__arrow_array__().to_pylist()
        if None not in keys:
            return keys
    return np.asarray(frame.columns).tolist()  # type: ignore[no-any-return]


def copy_small_float_frame(frame: pd.DataFrame, keys: list[Any]) -> dict[Any, FloatArray]:
    """Return a copy of each column of `frame` by its key, or an empty dict if the caller must read each Series."""
    # The array of a single column does not show its dtype, which can be a categorical of floats.
    if len(keys) < 2 or not 0 < len(frame.index) * len(keys) <= _MAX_COPIED_CELLS or len(set(keys)) != len(keys):
        return {}
    # `dtypes` takes a tenth of a small fit, and `values` takes longer if it must box the entries of a mixed frame.
    hint = _get_layout_hint(tuple(keys))
    if hint.layout is _Layout.OTHER_DTYPES:
        return {}
    # pandas returns a read-only view if the frame is one array, and otherwise a copy in the columns' common dtype.
    values = frame.values if hint.layout is _Layout.ONE_ARRAY else None
    if values is None or values.flags.writeable or values.dtype != DOUBLE_DTYPE:
        if not all(dtype is DOUBLE_DTYPE for dtype in frame.dtypes.values):
            hint.layout = _Layout.OTHER_DTYPES
            return {}
        values = frame.values
        hint.layout = _Layout.SEVERAL_ARRAYS if values.flags.writeable else _Layout.ONE_ARRAY
    return dict(zip(keys, np.array(values.T, order="C"), strict=True))


@lru_cache(maxsize=64)
def _get_layout_hint(keys: tuple[Any, ...]) -> _LayoutHint:
    return _LayoutHint()
