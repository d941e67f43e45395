"""The identification of a port's rows with R's, by a join on the columns that the two appear to share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from parity.data.arrays import IndexArray
from parity.verify.scripts.column_matching import Column, is_constant, normalize_label
from parity.verify.scripts.row_refinement import find_row_permutation

type ColumnPair = tuple[Column, Column]
"""One of R's columns, and a column of the port that may be the same."""


@dataclass(frozen=True, eq=False)
class RowMatch:
    """Row `r_rows[i]` of R is row `port_rows[i]` of the port. Both arrays are in R's order.

    `is_repeated` tells for each row of the port whether R has a row with the same values in the joined columns.
    """

    r_rows: IndexArray
    port_rows: IndexArray
    is_repeated: NDArray[np.bool_]


def join_rows(
    known_pairs: Sequence[ColumnPair],
    r_columns: Sequence[Column],
    port_columns: Sequence[Column],
    label_pairs: Sequence[ColumnPair] = (),
) -> RowMatch:
    """Match as many rows as possible. A pair of columns joins the key only if no match is lost by it.

    Parameters
    ----------
    known_pairs : sequence of (Column, Column)
        The columns that have the same role on both sides, beginning with the response.
    r_columns, port_columns : sequence of Column
        The columns of the two model matrices.
    label_pairs : sequence of (Column, Column)
        Row labels, which decide only among rows that are otherwise equal.
    """
    r_count, port_count = (len(column.values) for column in known_pairs[0])
    port_by_label = {normalize_label(column.name): column for column in port_columns}
    named_pairs = [(r, port_by_label[key]) for r in r_columns if (key := normalize_label(r.name)) in port_by_label]
    pairs = [pair for pair in (*known_pairs, *named_pairs) if not is_constant(pair[0].values)]
    join = _Join(r_count, port_count)
    join.add_best_first(pairs)
    if not join.is_unique():
        join.add_best_first(list(_pair_by_distribution(r_columns, port_columns, join.used_columns)))
    codes = join.codes
    is_repeated = np.isin(codes[r_count:], codes[:r_count]) & bool(join.used_columns)
    for pair in label_pairs:
        join.try_key(pair, _encode_values(pair))
    # A column with wrong values usually keeps their order, which then aligns the rows that the key does not separate.
    return RowMatch(*join.pair_rows(pairs), is_repeated)


def permute_rows(r_columns: Sequence[Column], port_columns: Sequence[Column], known_count: int) -> RowMatch | None:
    """Match all rows of two tables of one shape, of which only the first `known_count` columns are in one order."""
    tables = (r_columns, port_columns)
    r_sums, port_sums = (np.sort([column.values.sum() for column in table]) for table in tables)
    if (np.abs(r_sums - port_sums) > 2 * max(column.tolerance.sum() for column in r_columns)).any():
        return None
    r_cells, port_cells = (
        Column(
            "",
            np.concatenate([column.values for column in table]),
            np.concatenate([column.tolerance for column in table]),
        )
        for table in tables
    )
    port_rows = find_row_permutation(_encode_values((r_cells, port_cells)).reshape(2, len(r_columns), -1), known_count)
    if port_rows is None:
        return None
    return RowMatch(np.arange(len(port_rows)), port_rows, np.ones(len(port_rows), bool))


class _Join:
    """A key under construction. `codes` has R's rows and then the port's, and is equal for rows with equal keys."""

    def __init__(self, r_count: int, port_count: int) -> None:
        self.r_count = r_count
        self.codes: IndexArray = np.zeros(r_count + port_count, np.intp)
        self.used_columns: set[Column] = set()
        self.min_match_count = max(min(r_count, port_count) // 2, 1)

    def is_unique(self) -> bool:
        """Return whether the key separates all rows of each side."""
        sides = np.split(self.codes, [self.r_count])
        return bool(self.used_columns) and all(np.bincount(side).max(initial=0) <= 1 for side in sides)

    def add_best_first(self, pairs: Sequence[ColumnPair]) -> None:
        """Try `pairs`, beginning with those that match the most rows and have the most distinct values."""
        encoded = [(pair, _encode_values(pair)) for pair in pairs]
        encoded.sort(key=lambda entry: (-self._count_matches(entry[1]), -entry[1].max(initial=0)))
        for pair, codes in encoded:
            self.try_key(pair, codes)

    def try_key(self, pair: ColumnPair, value_codes: IndexArray) -> None:
        """Add `pair` to the key, unless one of its columns is already in it or fewer rows would match."""
        if self.used_columns.intersection(pair):
            return
        codes = np.unique(self.codes * len(self.codes) + value_codes, return_inverse=True)[1]
        if (match_count := self._count_matches(codes)) >= self.min_match_count:
            self.codes, self.min_match_count = codes, match_count
            self.used_columns.update(pair)

    def pair_rows(self, tie_breakers: Sequence[ColumnPair]) -> tuple[IndexArray, IndexArray]:
        """Return the indices of the matched rows on each side, in R's order."""
        if not self.used_columns:
            return np.zeros(0, np.intp), np.zeros(0, np.intp)
        unused_pairs = [pair for pair in tie_breakers if not self.used_columns.intersection(pair)]
        row_keys = []
        for side, codes in enumerate(np.split(self.codes, [self.r_count])):
            order = np.lexsort([*(pair[side].values for pair in reversed(unused_pairs)), codes])
            occurrences = np.empty(len(codes), np.intp)
            occurrences[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
            row_keys.append(codes * len(self.codes) + occurrences)
        _, r_rows, port_rows = np.intersect1d(row_keys[0], row_keys[1], assume_unique=True, return_indices=True)
        order = np.argsort(r_rows)
        return r_rows[order], port_rows[order]

    def _count_matches(self, codes: IndexArray) -> int:
        r_counts, port_counts = (np.bincount(side, minlength=len(codes)) for side in np.split(codes, [self.r_count]))
        return int(np.minimum(r_counts, port_counts).sum())


def _encode_values(pair: ColumnPair) -> IndexArray:
    """Return a code for each value of both columns, which is shared by values that are equal within the tolerance."""
    values = np.concatenate([column.values for column in pair])
    order = np.argsort(values)
    tolerances = np.concatenate([column.tolerance for column in pair])[order]
    is_new_value = np.diff(values[order]) > np.maximum(tolerances[1:], tolerances[:-1])
    codes = np.zeros(len(values), np.intp)
    codes[order[1:]] = np.cumsum(is_new_value)
    return codes


def _pair_by_distribution(
    r_columns: Sequence[Column], port_columns: Sequence[Column], used_columns: set[Column]
) -> Iterator[ColumnPair]:
    """Yield the pairs of unused columns whose sums could be those of one column, given the numbers of rows."""

    def summarize(columns: Sequence[Column]) -> list[tuple[Column, float, float]]:
        candidates = (column for column in columns if column not in used_columns and not is_constant(column.values))
        return [(column, column.values.sum(), np.abs(column.values).max()) for column in candidates]

    port_summaries = summarize(port_columns)
    for r_column, r_sum, r_max in summarize(r_columns):
        rounding_error = 2 * r_column.tolerance.sum()
        for port_column, port_sum, port_max in port_summaries:
            row_count_difference = abs(len(r_column.values) - len(port_column.values))
            if abs(r_sum - port_sum) <= rounding_error + row_count_difference * max(r_max, port_max):
                yield r_column, port_column
