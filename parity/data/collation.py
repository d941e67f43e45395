"""The order in which R sorts text in an English locale, which is ICU's root collation.

`collation_table.npz` has the weights of ICU 78.3 (Unicode 17), under the licence in `collation_table.LICENSE`.
`tools/build_collation_table.py` writes it.
"""

import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import takewhile

import numpy as np

from parity.errors import ParityError

_ASCII_ORDER = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"
# A table for `str.translate`. The other control characters map to None, so collation ignores them.
_ASCII_WEIGHTS = dict.fromkeys(range(128)) | {ord(character): rank for rank, character in enumerate(_ASCII_ORDER, 1)}
_IGNORED_ASCII = {code_point: None for code_point in range(128) if chr(code_point).lower() not in _ASCII_ORDER}
# Unassigned and private-use characters sort by code point, after every script.
_UNASSIGNED_PRIMARY_BASE = 0xFE000000
_COMMON_WEIGHT = 0x0500


def sort_collated(labels: Iterable[str]) -> list[str]:
    """Sort `labels` as R does in an English locale: a, b, B, Z. Labels that compare equal keep their order.

    Raises
    ------
    ParityError
        If a label has a sequence of combining marks whose order in R cannot be confirmed.
    """
    labels = list(labels)
    if len(labels) < 2:
        return labels
    if all(map(str.isascii, labels)):  # loading the Unicode table takes longer than most fits
        return sorted(labels, key=_make_ascii_sort_key)
    return sorted(labels, key=_load_collator().make_sort_key)


def _make_ascii_sort_key(label: str) -> tuple[str, str]:
    """Compare case-insensitively first, and break ties with lower case before upper case."""
    if not label.isprintable():
        label = label.translate(_IGNORED_ASCII)
    return label.lower().translate(_ASCII_WEIGHTS), label.swapcase()


class _Collator:
    """The Unicode collation algorithm with ICU's defaults: three levels, significant punctuation, no normalization.

    A *unit* is a character, or a contraction: a sequence of characters that has weights of its own.
    """

    def __init__(self) -> None:
        with files("parity.data").joinpath("collation_table.npz").open("rb") as file, np.load(file) as table:
            self._elements = table["elements"]
            self._offsets = np.insert(np.cumsum(table["element_counts"], dtype=np.int32), 0, 0)
            self._combining_marks = frozenset(table["combining_marks"].tolist())
            contractions = table["contractions"].tolist()
        self._index_by_contraction = {text: index for index, text in enumerate(contractions, sys.maxunicode + 1)}
        self._prefixes = {text[:length] for text in contractions for length in range(1, len(text) + 1)}
        self._weights_by_unit: dict[str, list[list[int]]] = {}

    def make_sort_key(self, label: str) -> list[list[int]]:
        """Return the nonzero weights of `label` at each level: letters, then accents, then case."""
        primary: list[int] = []
        secondary: list[int] = []
        tertiary: list[int] = []
        for unit in self._split_units(label):
            weights = self._weights_by_unit.get(unit) or self._load_weights(unit)
            primary += weights[0]
            secondary += weights[1]
            tertiary += weights[2]
        return [primary, secondary, tertiary]

    def _load_weights(self, unit: str) -> list[list[int]]:
        index = ord(unit) if len(unit) == 1 else self._index_by_contraction[unit]
        elements = self._elements[self._offsets[index] : self._offsets[index + 1]].tolist()
        elements = elements or [[_UNASSIGNED_PRIMARY_BASE + index, _COMMON_WEIGHT, _COMMON_WEIGHT]]
        weights = [[weight for weight in level if weight] for level in zip(*elements, strict=True)]
        self._weights_by_unit[unit] = weights
        return weights

    def _split_units(self, label: str) -> Iterator[str]:
        """Yield the longest unit at each position of `label`."""
        start = 0
        while start < len(label):
            unit = label[start]
            end = start + 1
            while end <= len(label) and (prefix := label[start:end]) in self._prefixes:
                if prefix in self._index_by_contraction:
                    unit = prefix
                self._require_contiguous_contraction(label, prefix, end)
                end += 1
            yield unit
            start += len(unit)

    def _require_contiguous_contraction(self, label: str, prefix: str, end: int) -> None:
        """Refuse `label` if ICU may extend `prefix`, which ends at `end`, by skipping a combining mark."""
        if end == len(label) or prefix + label[end] in self._index_by_contraction:
            return
        following_characters = (label[index] for index in range(end, len(label)))
        marks = list(takewhile(self._combining_marks.__contains__, following_characters))
        if any(prefix + mark in self._prefixes for mark in marks[1:]):
            raise ParityError(
                f"cannot confirm where R sorts the label {label!a}, because of its sequence of combining marks: "
                "pass the column as a categorical, with its categories in the order of the levels"
            )


@cache
def _load_collator() -> _Collator:
    return _Collator()
