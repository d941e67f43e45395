"""Conversion of a grid of text cells, from a text file or a workbook, to typed columns."""

from collections.abc import Sequence

import pyarrow as pa

from parity.files.columns import Column, infer_columns
from parity.files.layout import HEADER_SEARCH_ROWS, drop_row_names, find_header, trim_table
from parity.files.missing import mark_missing_cells, mask_missing_codes
from parity.files.numbers import DecimalContext
from parity.files.options import TextOptions
from parity.files.totals import reject_total_row


def parse_rows(rows: Sequence[Sequence[str]], options: TextOptions) -> list[Column]:
    """Locate the header in `rows`, which all have the same length, and parse the columns below it."""
    header_index = find_header(rows[:HEADER_SEARCH_ROWS], options.requested_names)
    columns = [pa.chunked_array([cells[1:]], pa.string()) for cells in zip(*rows[header_index:], strict=True)]
    return parse_columns(rows[header_index], columns, options)


def parse_columns(
    names: Sequence[str],
    columns: Sequence[pa.ChunkedArray],
    options: TextOptions,
    separator: str | None = None,
    float_decimal_mark: str | None = None,
) -> list[Column]:
    """Apply `options` to the cells below the header, and infer the type of each column.

    Parameters
    ----------
    names : sequence of str
        The cells of the header.
    columns : sequence of pyarrow.ChunkedArray
        Text columns, and any float64 columns that the CSV parser has already converted.
    options : TextOptions
        The user's options.
    separator : str, optional
        The separator of a text file.
    float_decimal_mark : str, optional
        The decimal mark with which the float64 columns were written, if there are any.
    """
    labelled_table = trim_table(names, columns)
    table = mark_missing_cells(drop_row_names(labelled_table), options.na_values)
    context = DecimalContext(options.decimal, table.columns, separator, float_decimal_mark)
    parsed_columns = mask_missing_codes(infer_columns(table, context), options.na_values)
    if table.num_rows and not options.keep_last_row:
        reject_total_row(labelled_table, parsed_columns, context)
    return parsed_columns
