"""The `case_hash` of format-1 recordings.

Users have committed these hashes, so the computation is frozen: its byte layout, its collation of text and its labels
for numeric categories must never change, even where they differ from R's. For that reason it shares no code with
`parity.data` or with the encoder of live messages. A test pins the hash of every column type.
"""

import hashlib
import math
import re
import struct
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
lazy from pyuca.collator import Collator_10_0_0

from parity.references.r.serialization import Entry, RType

_ASCII_ORDER = "\t\n\v\f\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"
# The other control characters translate to None, so they are ignored.
_ASCII_RANKS = dict.fromkeys(range(128)) | {ord(character): rank for rank, character in enumerate(_ASCII_ORDER, 1)}


def compute_case_hash(request: Iterable[Entry]) -> str:
    """Return the SHA-256 digest of a case's request, which changes whenever an input of R's result does."""
    entries = [_normalize_levels(entry) for entry in request]
    sizes = [len(entries)]
    strings: list[str] = []
    for entry in entries:
        sizes += [entry.numbers.size, len(entry.strings)]
        sizes += entry.numbers.shape if entry.numbers.ndim == 2 else (-1, -1)
        strings += [entry.section, entry.name, entry.r_type, *entry.strings]
    digest = hashlib.sha256(struct.pack(f"<{len(sizes)}i", *sizes))
    digest.update("\0".join([*strings, ""]).encode(errors="backslashreplace"))
    for entry in entries:
        digest.update(entry.numbers.astype("<f8", copy=False).tobytes("F"))
    return digest.hexdigest()


def _normalize_levels(entry: Entry) -> Entry:
    """Give text and factors unique string labels, sorted in the case of text."""
    if entry.r_type not in (RType.TEXT, RType.FACTOR, RType.ORDERED):
        return entry
    labels: Sequence[str] = entry.strings
    if (numeric_levels := entry.numeric_levels) is not None:
        labels = [_format_level(number, numeric_levels.r_type) for number in numeric_levels.numbers.tolist()]
    levels = list(dict.fromkeys(labels))
    if entry.r_type is RType.TEXT:
        levels = _sort_labels(levels)
    index_by_level = {level: index for index, level in enumerate(levels, 1)}
    new_indices = np.array([np.nan, *(index_by_level[label] for label in labels)])
    old_indices = np.where(np.isnan(entry.numbers), 0, entry.numbers).astype(np.intp)
    return Entry(entry.section, entry.name, entry.r_type, new_indices[old_indices], tuple(levels))


def _format_level(number: float, r_type: RType) -> str:
    """Format with up to 15 significant digits, in fixed notation unless scientific notation is shorter."""
    if r_type is RType.LOGICAL:
        return "TRUE" if number else "FALSE"
    if not math.isfinite(number):
        return {math.inf: "Inf", -math.inf: "-Inf"}.get(number, "NaN")
    if r_type is RType.INTEGER or number == 0:
        return str(int(number))
    padded_mantissa, exponent = f"{number:.14e}".split("e")
    mantissa = padded_mantissa.rstrip("0").rstrip(".")
    decimal_count = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    fixed, scientific = f"{number:.{decimal_count}f}", f"{mantissa}e{exponent}"
    return scientific if len(scientific) < len(fixed) else fixed


def _sort_labels(labels: list[str]) -> list[str]:
    if all(label.isascii() for label in labels):
        return sorted(labels, key=lambda label: (label.lower().translate(_ASCII_RANKS), label.swapcase()))
    return sorted(labels, key=_load_unicode_10_collator("".join(sorted(set().union(*labels)))).sort_key)


@lru_cache(maxsize=32)
def _load_unicode_10_collator(characters: str) -> Any:
    """Return a collator for text in `characters`. Parsing the whole table takes ten times as long."""
    first_codes = {f"{ord(character):04X}" for character in unicodedata.normalize("NFD", characters)}

    class PartialCollator(Collator_10_0_0):  # type: ignore[misc]
        def load(self, filename: str) -> None:
            for line in Path(filename).read_text(encoding="utf-8").split("\n"):
                if line.partition(" ")[0] in first_codes:
                    codes, elements = line.partition("#")[0].split(";")
                    weights = [_parse_hexadecimals(element) for element in elements.split("]")[:-1]]
                    self.table.add(_parse_hexadecimals(codes), weights)
                elif line.startswith("@implicitweights"):
                    self.implicit_weights.append(_parse_hexadecimals(line.partition("#")[0]))

    return PartialCollator()


def _parse_hexadecimals(text: str) -> list[int]:
    return [int(digits, 16) for digits in re.findall("[0-9A-F]+", text)]
