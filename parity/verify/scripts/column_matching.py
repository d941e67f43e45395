"""The identification of a port's columns with R's by their values, whatever their labels and their order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from parity.core.target import AccuracyTarget
from parity.data.arrays import FloatArray, IndexArray
from parity.verify.elementwise import compute_absolute_error
from parity.verify.tolerances.stated import compute_stated_tolerance

# The two programs parse and transform their data by steps that are not visible here, so the bound is not derived.
_EVALUATION_RTOL = 2.0**-44
_CENTRED_RTOL = 2.0**-40  # the error of a subtracted mean is relative to that mean, which is unknown
_FLOAT32_RTOL = 2.0**-21
_MAX_EXACT_INTEGER = 2.0**53
_SCREENED_ROW_COUNT = 64


@dataclass(frozen=True, eq=False)
class Column:
    """A labelled numeric column. For one of R's, `tolerance` bounds the evaluation error of each element."""

    name: str
    values: FloatArray
    tolerance: FloatArray

    def select_rows(self, rows: IndexArray) -> Column:
        """Return the column with only `rows`, in their order."""
        return Column(self.name, self.values[rows], self.tolerance[rows])

    def find_differences(self, values: FloatArray) -> NDArray[np.bool_]:
        """Return whether each element of `values` differs from this column's by more than the tolerance."""
        error = compute_absolute_error(values, self.values)
        is_exact = (values == np.rint(values)) & self._is_integer
        return np.asarray(error > np.where(is_exact, 0, self.tolerance))

    def matches(self, values: FloatArray) -> bool:
        """Return whether `values` equals this column within the tolerance."""
        if values.shape != self.values.shape:
            return False
        sample = slice(None, None, len(values) // _SCREENED_ROW_COUNT + 1)
        if (np.abs(values[sample] - self.values[sample]) > self.tolerance[sample]).any():
            return False
        return not self.find_differences(values).any()

    @cached_property
    def _is_integer(self) -> NDArray[np.bool_]:
        return np.asarray((self.values == np.rint(self.values)) & (np.abs(self.values) < _MAX_EXACT_INTEGER))


def build_column(name: str, values: FloatArray, target: AccuracyTarget, min_tolerance: float = 0) -> Column:
    """Return a column with the tolerance of two correct evaluations, or of `target` if that is larger."""
    values = np.ascontiguousarray(values, float)
    magnitudes = np.where(np.isfinite(values), np.abs(values), 0)
    # The median, unlike the maximum, does not let one outlier hide a change in every other row.
    typical_magnitude = float(np.median(magnitudes[magnitudes > 0])) if magnitudes.any() else 0.0
    is_centred = abs(values.sum()) < 2.0**-30 * magnitudes.sum()
    rtol = _CENTRED_RTOL if is_centred else _EVALUATION_RTOL
    if target.is_single_precision:
        rtol = _FLOAT32_RTOL
    tolerance = np.maximum(rtol * (magnitudes + typical_magnitude), min_tolerance)
    return Column(name, values, np.maximum(tolerance, compute_stated_tolerance(target, values)))


def normalize_label(label: str) -> str:
    """Return a key that R's and Python's spellings of a label usually share, as do `log(a.b)` and `log_a_b`."""
    label = re.sub(r"\b(?:as\.factor|factor|ordered|np|C|I|Q)[(.]|\[T\.", "", label)
    return ":".join(sorted(re.sub(r"[\W_]", "", part).lower() for part in label.split(":")))


def match_columns(r_columns: Sequence[Column], port_columns: Sequence[Column]) -> dict[int, int]:
    """Return the index of a distinct port column with the same values, by the index of each R column that has one.

    Labels decide only among columns with equal values.
    """
    r_keys = [normalize_label(column.name) for column in r_columns]
    port_keys = [normalize_label(column.name) for column in port_columns]
    matches: dict[int, int] = {}
    unmatched = list(range(len(port_columns)))
    for requires_label in (True, False):
        for r_index, r_column in enumerate(r_columns):
            if r_index in matches:
                continue
            for port_index in unmatched:
                if requires_label and port_keys[port_index] != r_keys[r_index]:
                    continue
                if r_column.matches(port_columns[port_index].values):
                    matches[r_index] = port_index
                    unmatched.remove(port_index)
                    break
    return matches


def is_constant(values: FloatArray) -> bool:
    """Return whether all elements of `values` are equal."""
    return bool((values == values[:1]).all())
