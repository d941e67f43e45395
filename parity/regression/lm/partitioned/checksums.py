"""Checksums that detect a change of the data between passes. They are sums, so they ignore the order of the rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.data.blocks import make_row_slices
from parity.data.vectors import Factor, RValue

CHECKSUM_MODULUS = 2**64
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF_WORD_BITS = np.uint64(32)
_BLOCK_ROWS = 2**15

type Words = NDArray[np.uint64]
type Checksums = dict[tuple[str, ...], int]  # of each column, and of the rows of all columns that were read

ROW_COUNT_KEY = ()  # no column has this key, so `Checksums` can count the rows too


class KnownPartitions:
    """The row counts and the checksums of partitions that a pass has read."""

    def __init__(self, partitions: Iterable[tuple[int, int]]) -> None:
        self._partitions = frozenset(partitions)
        self._row_counts = sorted({row_count for row_count, _ in self._partitions if row_count})

    def __dask_tokenize__(self) -> list[tuple[int, int]]:
        return sorted(self._partitions)

    def match_rows(self, frame: pd.DataFrame, values: Mapping[str, RValue]) -> bool:
        """Return whether the rows are those of a known partition, or a concatenation of several in any order."""
        columns = [_convert_to_words(frame[name], value) for name, value in values.items()]
        if (len(frame), sum_row_hashes(columns)) in self._partitions:
            return True
        hashes = np.concatenate([np.zeros(1, np.uint64), *_iterate_row_hashes(columns)])
        running_sums, start = np.cumsum(hashes, out=hashes), 0
        while row_count := self._find_partition_length(running_sums[start:]):
            start += row_count
        return 0 < start == len(frame)

    def _find_partition_length(self, running_sums: Words) -> int:
        """Return the row count of the known partition with which the rows start, or 0."""
        for row_count in self._row_counts:
            if row_count >= len(running_sums):
                break
            checksum = (int(running_sums[row_count]) - int(running_sums[0])) % CHECKSUM_MODULUS
            if (row_count, checksum) in self._partitions:
                return row_count
        return 0


def compute_checksums(frame: pd.DataFrame, values: Mapping[str, RValue]) -> Checksums:
    """Return the checksums of the columns of `frame` whose R `values` are given."""
    columns = {name: _convert_to_words(frame[name], value) for name, value in values.items()}
    checksums = {(name,): int(words.sum()) for name, words in columns.items()}
    return checksums | {make_row_key(list(values)): sum_row_hashes(list(columns.values())), ROW_COUNT_KEY: len(frame)}


def make_row_key(names: Sequence[str]) -> tuple[str, ...]:
    """Return the key in `Checksums` of the rows of the columns `names`."""
    return ("(rows)", *names)


def add_checksums(first: Checksums, second: Checksums) -> Checksums:
    """Return the checksums of the rows of both."""
    return {key: (first.get(key, 0) + second.get(key, 0)) % CHECKSUM_MODULUS for key in first | second}


def sum_row_hashes(columns: Sequence[Words]) -> int:
    """Return the sum of a hash of each row of `columns`."""
    return sum(int(hashes.sum()) for hashes in _iterate_row_hashes(columns)) % CHECKSUM_MODULUS


def _iterate_row_hashes(columns: Sequence[Words]) -> Iterator[Words]:
    for rows in make_row_slices(len(columns[0]) if columns else 0, _BLOCK_ROWS):
        hashes, high_bits = np.zeros((2, rows.stop - rows.start), np.uint64)
        for words in columns:
            hashes += words[rows]
            hashes *= _MULTIPLIER
            hashes ^= np.right_shift(hashes, _HALF_WORD_BITS, out=high_bits)
        yield hashes


def _convert_to_words(column: pd.Series, value: RValue) -> Words:
    if isinstance(value, Factor):
        level_hashes = pd.util.hash_array(np.array(value.levels, object), categorize=False)
        return np.append(level_hashes, np.uint64(0))[value.codes]
    is_word_sized = isinstance(column.dtype, np.dtype) and column.dtype.itemsize == 8
    array: NDArray[Any] = column.to_numpy() if is_word_sized else value.data[:]
    return array.view(np.uint64)
