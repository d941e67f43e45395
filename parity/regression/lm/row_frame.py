"""The rows of a fit as a DataFrame: the model's variables, followed by per-row results."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import pandas as pd

from parity.data.arrays import IndexArray
from parity.data.vectors import Factor, RType, RValue
from parity.formula.syntax import Name
from parity.regression.lm.state import LinearModelState

type _Column = tuple[str, Any]  # the name, and a numpy or pandas array


def build_row_frame(state: LinearModelState, indices: IndexArray, results: Sequence[_Column]) -> pd.DataFrame:
    """Build the frame of the data rows `indices`. A variable that is named like one of `results` gets a suffix."""
    variables = list(_select_variables(state, indices))
    all_names = {name for name, _ in (*variables, *results)}
    used_names: set[str] = set()

    def reserve_name(name: str) -> str:
        if name in used_names:
            candidates = (f"{name}.{number}" for number in count(1))
            name = next(candidate for candidate in candidates if candidate not in all_names)
            all_names.add(name)
        used_names.add(name)
        return name

    result_columns = {reserve_name(name): values for name, values in results}
    variable_columns = {reserve_name(name): values for name, values in variables}
    return pd.DataFrame(variable_columns | result_columns).set_axis(state.frame.get_row_labels(indices))


def _select_variables(state: LinearModelState, indices: IndexArray) -> Iterator[_Column]:
    """Yield the columns of R's model frame, with a matrix split into its columns."""
    frame = state.frame
    for variable_index, (node, value) in enumerate(zip(frame.terms.variables, frame.variables, strict=True)):
        label = node.name if isinstance(node, Name) else node.text
        if state.from_arrays and variable_index:
            names = list(state.matrix.names)
        elif not variable_index:
            names = list(state.response.names)
        elif isinstance(value, Factor) or value.width == 1:
            names = [label]
        else:
            names = [f"{label}{suffix}" for suffix in value.names or range(1, value.width + 1)]
        # The data's own column has its dtype, and the labels that occur only in dropped rows.
        source = state.source.sources.get(label) if isinstance(node, Name) else None
        if source is not None and source.ndim == 1:
            yield names[0], (source.array if isinstance(source, pd.Series) else source).take(indices)
        else:
            yield from zip(names, _convert_to_arrays(value.take(indices)), strict=True)
    if frame.weights is not None:
        yield "(weights)", frame.weights[indices]
    if frame.offset is not None and state.options.offset is not None:
        yield "(offset)", frame.offset[indices]


def _convert_to_arrays(value: RValue) -> list[Any]:
    if isinstance(value, Factor):
        return [pd.Categorical.from_codes(value.codes, pd.Index(value.levels), ordered=value.kind == RType.ORDERED)]
    columns = value.data[:].reshape(len(value), value.width).T
    return [pd.Series(column, dtype="boolean").array if value.kind == RType.LOGICAL else column for column in columns]
