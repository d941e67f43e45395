"""The check that pandas inputs pair the same rows by label as by position."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from parity.errors import ParityError

if TYPE_CHECKING:
    import pandas as pd


def require_same_index(inputs_by_name: Mapping[str, object]) -> None:
    """Refuse pandas inputs of equal length whose indexes differ.

    Parameters
    ----------
    inputs_by_name : mapping of str to object
        The inputs whose rows are paired, keyed by the names that the error message uses. Values other than a pandas
        Series or DataFrame are ignored. Inputs of unequal length are not compared: the caller reports those.

    Raises
    ------
    ParityError
        If two inputs have different labels at one position.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None:  # no pandas object can exist yet
        return
    first_by_length: dict[int, tuple[str, pd.Index]] = {}
    for name, value in inputs_by_name.items():
        if not isinstance(value, pandas.Series | pandas.DataFrame):
            continue
        index = value.index
        first_name, first_index = first_by_length.setdefault(len(index), (name, index))
        position = _find_first_difference(first_index, index)
        if position is not None:
            raise ParityError(
                f"{first_name} and {name} have different pandas indexes, so pairing their rows by label and by "
                f"position disagree: at position {position}, {first_name} has the index label "
                f"{_format_label(first_index, position)} and {name} has {_format_label(index, position)}. Call "
                f".to_numpy() on {name} to pair rows by position, or .reindex() with the index of {first_name} to "
                "pair them by label (which needs unique labels)"
            )


def _find_first_difference(first: pd.Index, second: pd.Index) -> int | None:
    """Return the first position at which two indexes of equal length differ. Missing labels equal each other."""
    if first is second or len(first) == 0:
        return None
    # `equals` converts between types, so that the text "2024-01-01" equals that date; it is used for one type only.
    if first.dtype == second.dtype and first.nlevels == second.nlevels and first.equals(second):
        return None
    if first.nlevels == second.nlevels:
        level_pairs = [
            (first.get_level_values(level), second.get_level_values(level)) for level in range(first.nlevels)
        ]
    else:
        level_pairs = [(first.to_flat_index(), second.to_flat_index())]
    differs = np.zeros(len(first), dtype=bool)
    for first_level, second_level in level_pairs:
        first_labels, second_labels = first_level.to_numpy(dtype=object), second_level.to_numpy(dtype=object)
        first_missing, second_missing = np.asarray(first_level.isna()), np.asarray(second_level.isna())
        present = ~(first_missing | second_missing)
        differs |= first_missing != second_missing
        differs[present] |= first_labels[present] != second_labels[present]
    return int(differs.argmax()) if differs.any() else None


def _format_label(index: pd.Index, position: int) -> str:
    return repr(index[position : position + 1].tolist()[0])
