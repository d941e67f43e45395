"""The R code that reads the columns of a model as `read_table` does."""

import codecs
import re
from collections.abc import Sequence
from pathlib import Path

from parity.data.names import make_r_name
from parity.files.read_csv.grid import Grid
from parity.files.read_csv.r_syntax import format_string, format_vector
from parity.files.read_csv.values import ModelColumn, format_conversion

_ICONV_NAMES = {"utf-8-sig": "UTF-8-BOM", "mac-roman": "MACINTOSH", "shift_jis": "SHIFT_JIS"}


def make_r_names(grid: Grid) -> list[str]:
    """Return the name that `read.csv` gives each column, as `make.names(unique = TRUE)` does."""
    header = grid.header.cells
    base_names = [make_r_name(name) for name in header]
    r_names, reserved_names = base_names.copy(), set(base_names)
    assigned_names: set[str] = set()
    # A name that is already valid takes precedence over one that is respelled.
    for index in sorted(range(len(header)), key=lambda index: header[index] != base_names[index]):
        suffix = 0
        while r_names[index] in (reserved_names if suffix else assigned_names):
            suffix += 1
            r_names[index] = f"{base_names[index]}.{suffix}"
        reserved_names.add(r_names[index])
        assigned_names.add(r_names[index])
    return [""] * grid.has_row_names + r_names


def format_r_code(path: Path, encoding: str, grid: Grid, columns: Sequence[ModelColumn], *, has_dot: bool) -> str:
    """Return R statements that assign the file to `data`, with `columns` named as the model spells them.

    With `has_dot`, the columns that `read_table` leaves out are removed too.
    """
    name_arguments, reads_header = _format_name_arguments(grid, columns)
    header = grid.header
    skipped_line_count = len(header.preceding_lines) + (0 if reads_header else len(header.lines))
    statements, arguments = _format_input(path, encoding, grid, skipped_line_count)
    if header.separator != ",":
        arguments.append(f"sep = {format_string(header.separator.strip(' '))}")
    arguments += name_arguments

    markers = dict.fromkeys(["NA", *(marker for column in columns for marker in column.missing_markers)])
    na_strings = [marker for marker in markers if not any(column.has_value(marker) for column in columns)]
    if na_strings != ["NA"]:
        arguments.append(f"na.strings = {format_vector(map(format_string, na_strings))}")
    unmatched_columns = [column for column in columns if not column.matches_r(na_strings)]
    if any(column.matches_r(na_strings, ",") for column in unmatched_columns):
        arguments.append('dec = ","')
        unmatched_columns = [column for column in columns if not column.matches_r(na_strings, ",")]
    if unmatched_columns:
        classes = ", ".join(f'{format_string(column.spelling)} = "character"' for column in unmatched_columns)
        arguments.append(f"colClasses = c({classes})")
    statements.append(f"data <- read.csv({', '.join(arguments)})")

    first_index = int(grid.has_row_names and reads_header)  # read.csv makes no column of the row names.
    kept_indices = set(grid.indices.values())
    dropped_indices = [index for index in range(first_index, grid.width) if index not in kept_indices]
    if has_dot and dropped_indices:
        statements.append(f"data <- data[-{format_vector(str(index - first_index + 1) for index in dropped_indices)}]")
    conversions = (statement for column in unmatched_columns for statement in format_conversion(column, na_strings))
    return "\n".join([*statements, *dict.fromkeys(conversions)])


def _format_name_arguments(grid: Grid, columns: Sequence[ModelColumn]) -> tuple[list[str], bool]:
    """Return the arguments that give `columns` their spellings, and whether `read.csv` then reads the header."""
    spellings = {grid.indices[column.name]: column.spelling for column in columns}
    if grid.width == len(grid.names):
        if all(r_name == spellings.get(index, r_name) for index, r_name in enumerate(make_r_names(grid))):
            return [], True
        # lm fails on a data frame that has an empty name.
        if all(grid.header.cells) and all(grid.names[index] == spelling for index, spelling in spellings.items()):
            return ["check.names = FALSE"], True
    names = {index: name for name, index in grid.indices.items()} | spellings
    quoted_names = (format_string(names.get(index, f"(unnamed {index + 1})")) for index in range(grid.width))
    return ["header = FALSE", f"col.names = {format_vector(quoted_names)}", "check.names = FALSE"], False


def _format_input(path: Path, encoding: str, grid: Grid, skipped_line_count: int) -> tuple[list[str], list[str]]:
    """Return the statements that prepare the input of `read.csv`, and the arguments that name it."""
    # The path is absolute, because R gives a special meaning to names such as "stdin" and "~".
    file_name = format_string(str(path.absolute()))
    r_encoding = _get_iconv_name(encoding)
    if not (grid.has_empty_rows or grid.stray_quote_cells):
        arguments = [file_name]
        if r_encoding != "UTF-8":
            arguments.append(f"fileEncoding = {format_string(r_encoding)}")
        return [], arguments + [f"skip = {skipped_line_count}"] * (skipped_line_count > 0)

    separator = grid.header.separator
    statements = [
        f"connection <- file({file_name}, encoding = {format_string(r_encoding)})",
        "lines <- readLines(connection, warn = FALSE)",
        "close(connection)",
    ]
    if skipped_line_count:
        statements.append(f"lines <- tail(lines, -{skipped_line_count})")
    if grid.has_empty_rows:
        empty_cell = r'\h*("\h*"\h*)?'
        pattern = f"^(?>{empty_cell}[{separator}])*{empty_cell}$"
        statements.append(f"lines <- lines[!grepl({format_string(pattern)}, lines, perl = TRUE)]")
    if grid.stray_quote_cells:  # Outside a quoted cell, R reads """" as one quote.
        pattern = rf'(?<![^{separator}\n]) *"(?:[^"]|"")*+"(*SKIP)(*FAIL)|("+)'
        replacement = format_string(r'"\1\1"')
        text = r'paste(lines, collapse = "\n")'
        statements.append(f"lines <- gsub({format_string(pattern)}, {replacement}, {text}, perl = TRUE)")
    return statements, ["text = lines"]


def _get_iconv_name(encoding: str) -> str:
    name = codecs.lookup(encoding).name
    iconv_name = re.sub(r"-([LB]E)$", r"\1", name.upper().replace("_", "-")).replace("ISO8859", "ISO-8859")
    return _ICONV_NAMES.get(name, iconv_name)
