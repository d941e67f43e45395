"""The binary format of messages to and from R. `r_scripts/serialization.R` is the other end.

Columns are sent as typed bytes, because rpy2's converters lose data silently.
"""

import io
import struct
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from parity.core.blocks import allocate_array, iterate_blocks
from parity.errors import ParityError

type Doubles = NDArray[np.float64]
type Message = dict[str, dict[str, Any]]
"""By section and name: an array of doubles, or a tuple of strings."""

_NO_NUMBERS = np.zeros(0)
_NOT_A_MATRIX = (-1, -1)
_ENTRY_COUNT = struct.Struct("i")
_ENTRY_SIZES = struct.Struct("4i")


class RType(StrEnum):
    """The type of the R vector that an entry becomes."""

    STRINGS = "strings"
    DOUBLE = "double"
    INTEGER = "integer"
    LOGICAL = "logical"
    TEXT = "text"
    FACTOR = "factor"
    ORDERED = "ordered"
    DATE = "date"
    TIME = "time"
    DURATION = "duration"


class Entry(NamedTuple):
    """One named R vector in a message.

    Attributes
    ----------
    section, name : str
        R receives the vector as `message[[section]][[name]]`.
    r_type : RType
        The type of the vector.
    numbers : ndarray
        The values, with NaN for NA. For text and factors, 1-based indices into the labels.
    strings : tuple of str
        The values of a STRINGS entry, the labels of text or a factor, or the column names of a matrix.
    numeric_levels : Entry, optional
        The levels of a factor of numbers or booleans, in place of `strings`. R converts them to labels.
    """

    section: str
    name: str
    r_type: RType
    numbers: Doubles = _NO_NUMBERS
    strings: tuple[str, ...] = ()
    numeric_levels: Entry | None = None


def make_setting(name: str, *strings: str) -> Entry:
    """Return the entry that R receives as the character vector `case[[name]]`."""
    return Entry("case", name, RType.STRINGS, strings=strings)


def encode_message(entries: Iterable[Entry]) -> bytes:
    """Return the concatenation of `encode_parts`."""
    return b"".join(encode_parts(entries))


def encode_parts(entries: Iterable[Entry]) -> list[memoryview]:
    """Encode the entry count, four sizes for each entry, all strings (NUL-terminated), then all doubles by column.

    The numeric levels of a factor are encoded as a separate entry, directly before the factor.
    """
    flattened = [part for entry in entries for part in (entry.numeric_levels, entry) if part is not None]
    header = [_ENTRY_COUNT.pack(len(flattened))]
    strings: list[str] = []
    for entry in flattened:
        shape = entry.numbers.shape if entry.numbers.ndim == 2 else _NOT_A_MATRIX
        header.append(_ENTRY_SIZES.pack(entry.numbers.size, len(entry.strings), *shape))
        strings += [entry.section, entry.name, entry.r_type, *entry.strings]
    text = "\0".join([*strings, ""])
    if text.count("\0") != len(strings):
        raise ParityError("R cannot hold text that has a NUL character: remove it from the data and the formula")
    doubles = [entry.numbers.ravel("F").view(np.uint8).data for entry in flattened]
    return [memoryview(b"".join([*header, text.encode(errors="backslashreplace")])), *doubles]


def decode_message(payload: bytes) -> Message:
    """Decode a response from R, whose entries are all doubles or strings."""
    return read_message(io.BytesIO(payload), len(payload))


def read_message(stream: io.Reader[bytes], byte_count: int) -> Message:
    """Decode a response of `byte_count` bytes as it arrives, or raise `ConnectionError` if `stream` ends early."""

    def read_bytes(size: int) -> bytes:
        if len(content := stream.read(size)) < size:
            raise ConnectionError
        return content

    (entry_count,) = _ENTRY_COUNT.unpack(read_bytes(_ENTRY_COUNT.size))
    entry_sizes = list(_ENTRY_SIZES.iter_unpack(read_bytes(_ENTRY_SIZES.size * entry_count)))
    number_bytes = 8 * sum(sizes[0] for sizes in entry_sizes)
    text = read_bytes(byte_count - _ENTRY_COUNT.size - _ENTRY_SIZES.size * entry_count - number_bytes)
    strings = iter(text.decode(errors="replace").split("\0"))

    message: Message = defaultdict(dict)
    for number_count, string_count, row_count, column_count in entry_sizes:
        section, name, r_type, *labels = islice(strings, 3 + string_count)
        array = allocate_array((number_count,)) if number_count else _NO_NUMBERS
        for block in iterate_blocks(number_count) if number_count else ():
            numbers = np.frombuffer(read_bytes(8 * (block.stop - block.start)))
            array[block] = np.where(np.isnan(numbers), np.nan, numbers)  # R's NA is a signalling NaN
        if column_count >= 0:
            array = array.reshape((row_count, column_count), order="F")
        message[section][name] = tuple(labels) if r_type == RType.STRINGS else array
    return message
