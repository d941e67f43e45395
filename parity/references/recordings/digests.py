"""The key of a case's recordings, and the digests of its data and its design.

Each digest covers all columns and rows at once: that of one column, or of a few new rows, could be inverted by trying
every value.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from parity.core.blocks import release_pages
from parity.core.case import Case
from parity.data.arrays import FloatArray
from parity.design.model_arrays import ModelArrays
from parity.quantities import GROUPS
from parity.references.r.request import build_request
from parity.references.recordings.case_hash import compute_case_hash
from parity.references.recordings.envelope import JsonObject

type _Part = tuple[object, ArrayLike | None]  # labels, and numbers with one row for each observation

_ROW_COUNT_SETTINGS = ("rows", "new_rows")
_GRID_STEPS = 2**18  # a change in its last bit moves a value to another step with a probability near 1e-10
_GRID_OFFSET = 1 / np.pi  # keeps round numbers away from the boundaries between steps


def describe_request(case: Case) -> JsonObject:
    """Return what `case` asks of R: its formula, its options, and the names and types of its columns."""
    request: JsonObject = {}
    for entry in build_request(case):
        if entry.section in ("data", "new", "cluster"):
            request.setdefault(entry.section, {})[entry.name] = str(entry.r_type)
        elif entry.section != "case":
            request.setdefault(entry.section, {})[entry.name] = list(entry.strings) or str(entry.numbers.shape)
        elif entry.name not in _ROW_COUNT_SETTINGS and (values := [*entry.strings, *map(str, entry.numbers.tolist())]):
            request[entry.name] = values[0] if len(values) == 1 else values
    return request


def list_applicable_quantities(case: Case) -> list[str]:
    """List the quantities whose parameters `case` has."""
    groups = [group for group in GROUPS if group.applies_to(case)]
    return [quantity.name for group in groups for quantity in group.quantities]


@lru_cache(maxsize=2)
def compute_data_digest(case: Case) -> str:
    """Return a digest of everything that R receives for `case`."""
    return compute_case_hash(build_request(case))


@lru_cache(maxsize=2)
def compute_rounded_data_digest(case: Case) -> str:
    """Return a digest of everything that R receives for `case`, to about five digits of each column's maximum."""
    parts: list[_Part] = []
    for entry in build_request(case):
        parts.append(((entry.section, entry.name, entry.strings), entry.numbers))
        if entry.section == "cluster":  # rounding could merge labels that are large numbers
            parts.append((hashlib.sha256(entry.numbers.tobytes()).hexdigest(), ()))
        if entry.numeric_levels is not None:
            parts.append(("levels", entry.numeric_levels.numbers))
    return _compute_digest(parts, is_rounded=True)


def compute_design_digest(arrays: ModelArrays, *, is_rounded: bool = False) -> str:
    """Return a digest of everything that the oracle takes from parity's formula layer."""
    return _compute_digest(_iterate_design_parts(arrays), is_rounded=is_rounded)


def _iterate_design_parts(arrays: ModelArrays) -> Iterator[_Part]:
    term_limits = [(int(columns.start), int(columns.stop)) for columns in arrays.term_columns]
    yield ([str(name) for name in arrays.matrix.names], bool(arrays.intercept), term_limits), arrays.X
    yield "droppable terms", arrays.frame.terms.droppable
    yield "response", arrays.Y
    yield "rows", arrays.row_indices
    yield "excluded rows", arrays.insert_excluded_rows(np.zeros(len(arrays.X)))
    yield "weights", arrays.weights
    yield "offset", arrays.offset
    if arrays.new is not None:
        yield "new design", arrays.new.X
        yield "new offset", arrays.new.offset
    if arrays.nested is not None:
        yield "nested design", arrays.nested.X
        yield "nested targets", arrays.nested.targets
    yield "clusters", arrays.cluster_codes


def _compute_digest(parts: Iterable[_Part], *, is_rounded: bool) -> str:
    digest = hashlib.sha256()
    for labels, numbers in parts:
        if numbers is None:
            continue
        array = np.asarray(numbers, float)
        digest.update(ascii((labels, array.shape)).encode())
        for column in np.atleast_2d(array.T):
            release_pages()
            canonical = (_round_column(column) if is_rounded else column) + 0.0  # a copy, without negative zeros
            canonical[np.isnan(canonical)] = np.nan
            digest.update(canonical.astype("<f8", copy=False).data)
    return digest.hexdigest()


def _round_column(column: FloatArray) -> FloatArray:
    """Return the logarithm of the column's largest magnitude, then the values relative to it, all on a grid."""
    scale = np.abs(column[np.isfinite(column)]).max(initial=0) or 1.0
    with np.errstate(all="ignore"):
        return np.floor(np.append(np.log2(scale), column / scale) * _GRID_STEPS + _GRID_OFFSET)
