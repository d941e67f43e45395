"""Detection of a row of totals at the end of a table, which would otherwise be fitted as an observation."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from parity.errors import ParityError
from parity.files.cells import MISSING_MARKERS, ColumnParseError, match_cells
from parity.files.columns import Column
from parity.files.numbers import DecimalContext, is_number, parse_numeric_cells
from parity.files.sums import SumEvidence, weigh_sum_evidence

# The minimum ratio of the likelihood of a row as totals to its likelihood as an observation.
_MIN_LIKELIHOOD_RATIO = 2000
_UNUSUAL_LABEL_RATIO = 30
_NOT_LAST_ROW_RATIO = 1 / 30
_MAX_FOOTER_ROWS = 100
_MAX_SUMMARY_ROWS = 6  # Rows such as Mean, SD, Min and Max may follow the totals.
_LABEL_SAMPLE_ROWS = 1000

# These labels suffice in the first non-blank cell of the last row, because totals may be stale or cover omitted rows.
_CERTAIN_LABEL = r"(?i:total|totals|grand total|sum):*"
# These labels need one matching sum. They matter only for tables that are too small to be judged by their numbers.
_LIKELY_LABEL = (
    r"(?i:(?:.*\PL)?(?:(?:sub)?tota+l[a-z]?|totaux|sum|summe|summa|somme|somma|soma|suma|gesamt\pL*|insgesamt|overall|"
    r"ensemble|razem|ogółem|celkem|spolu|ukupno|összesen|yhteensä|i ?alt|toplam|jumlah|tổng|итого|всего|всього|разом|"
    r"σύνολο|المجموع|कुल|รวม|합계|총계|合計|合计|総計|總計|总计|計|Σ)(?:\PL.*)?)"
)


def reject_total_row(table: pa.Table, columns: Sequence[Column], context: DecimalContext) -> None:
    """Raise `ParityError` if the last row, disregarding footnotes and other summary rows, holds totals.

    Parameters
    ----------
    table : pyarrow.Table
        The cells before type inference, including any row names.
    columns : sequence of Column
        The parsed columns, which correspond to the last columns of `table`.
    context : DecimalContext
        The evidence for the decimal mark.
    """
    cell_columns = table.columns[table.num_columns - len(columns) :]
    numeric_columns = [
        (column.name, values)
        for column, cells in zip(columns, cell_columns, strict=True)
        if (values := _extract_numbers(column, cells, context)) is not None
    ]
    arrays = [values for _, values in numeric_columns]
    for row_index, is_last in _iterate_candidate_rows(arrays, table.num_rows):
        evidence = weigh_sum_evidence(arrays, row_index)
        summed_names = [numeric_columns[index][0] for index in evidence.summed_indices]
        if is_last and (label := _find_certain_label(table, row_index)):
            description = f"is labelled {label!r}"
        elif summed_names and _is_total_row(table, row_index, is_last, evidence):
            description = f"holds the sum of the rows above it in {', '.join(map(repr, summed_names[:4]))}"
        else:
            continue
        raise ParityError(
            f"row {row_index + 1} ({_format_row(table, row_index)}) {description}, so it looks like a row of totals: "
            "delete it and any notes below it. If it is an observation, give the option `keep_last_row`"
        )


def _extract_numbers(column: Column, cells: pa.ChunkedArray, context: DecimalContext) -> NDArray[np.float64] | None:
    """Return the column as floats, with NaN for a missing value, a label or a note, or None if it is not numeric."""
    if column.values.dtype.kind in "if":
        return np.asarray(column.values.to_numpy(np.float64, na_value=np.nan), np.float64)
    if not column.parse_error:
        return None
    try:
        values = parse_numeric_cells(cells, context)
    except ColumnParseError:
        return None
    return None if values is None else np.asarray(values.cast(pa.float64(), safe=False), np.float64)


def _iterate_candidate_rows(arrays: Sequence[NDArray[np.float64]], row_count: int) -> Iterator[tuple[int, bool]]:
    """Yield from the end the index of each row that may hold totals, and whether only footnotes follow it."""
    start = max(0, row_count - _MAX_FOOTER_ROWS)
    number_counts = np.zeros(row_count - start, np.int64)
    for values in arrays:
        number_counts += np.isfinite(values[start:])
    typical_count = np.median(number_counts)
    is_candidate = number_counts > 0
    is_candidate[-1] = True
    full_row_count = 0
    for offset in np.flatnonzero(is_candidate)[::-1][: 3 * _MAX_SUMMARY_ROWS]:
        yield start + int(offset), full_row_count == 0
        full_row_count += bool(number_counts[offset] > typical_count / 2)
        if full_row_count > _MAX_SUMMARY_ROWS:
            return


def _find_certain_label(table: pa.Table, row_index: int) -> str | None:
    """Return the first non-blank cell of the row if it is a label such as "Total" that no earlier row has."""
    cells = next((cells for cells in table.columns if cells[row_index].as_py() not in ("", None)), None)
    if cells is None or not _is_new_label(cells, row_index, _CERTAIN_LABEL):
        return None
    return str(cells[row_index].as_py())


def _is_new_label(cells: pa.ChunkedArray, row_index: int, pattern: str) -> bool:
    """Return whether the cell at `row_index` is text that matches `pattern` and occurs in no earlier row."""
    if cells.type != pa.string() or not match_cells(cells[row_index : row_index + 1], pattern)[0].as_py():
        return False
    return bool(pc.index(cells, cells[row_index]).as_py() == row_index)


def _is_total_row(table: pa.Table, row_index: int, is_last: bool, evidence: SumEvidence) -> bool:
    """Combine the `evidence` of a row's numbers with that of its label and position."""
    if any(_is_new_label(cells, row_index, _LIKELY_LABEL) for cells in table.columns):
        return True
    log_ratio = evidence.log_likelihood_ratio
    if any(_is_unusual_cell(cells, row_index) for cells in table.columns):
        log_ratio += math.log(_UNUSUAL_LABEL_RATIO)
    if not is_last:
        log_ratio += math.log(_NOT_LAST_ROW_RATIO)
    return log_ratio >= math.log(_MIN_LIKELIHOOD_RATIO)


def _is_unusual_cell(cells: pa.ChunkedArray, row_index: int) -> bool:
    """Return whether the cell is the column's first blank, its first text after numbers, or a new level of a factor."""
    sample = cells[max(0, row_index - _LABEL_SAMPLE_ROWS) : row_index + 1].to_pylist()
    *earlier_cells, cell = ("" if value is None or value in MISSING_MARKERS else str(value) for value in sample)
    if cell in earlier_cells or is_number(cell):
        return False
    return not cell or all(map(is_number, earlier_cells)) or len(set(earlier_cells)) <= len(earlier_cells) / 2


def _format_row(table: pa.Table, row_index: int) -> str:
    """Return the first cells of a row, for use in an error message."""
    values = (cells[row_index].as_py() for cells in table.columns[:5])
    return ", ".join(repr("" if value is None else str(value)[:30]) for value in values)
