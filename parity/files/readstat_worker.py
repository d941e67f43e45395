"""The child process that decodes a Stata, SPSS or SAS file, because ReadStat crashes on some corrupt files.

It reads the file from standard input and writes a pickled dict to standard output. It runs as a script and imports
nothing from parity, to start quickly. Its arguments are the name of pyreadstat's function, the limits on cells and
on bytes, and optionally an encoding.
"""

import io
import pickle
import sys
import warnings
from typing import Any

import numpy as np


def decode_file(
    content: bytes, reader_name: str, max_cells: int, max_bytes: int, encoding: str | None
) -> dict[str, Any]:
    """Return the table's `row_count`, `row_bytes` and `formats`, and its `columns` unless it exceeds a limit."""
    import pyreadstat

    read = getattr(pyreadstat, reader_name)
    options: dict[str, Any] = {"output_format": "dict", "disable_datetime_conversion": True}
    if encoding:
        options["encoding"] = encoding
    _, metadata = read(io.BytesIO(content), metadataonly=True, **options)
    row_bytes = sum(metadata.variable_storage_width.values())
    max_rows = min(max_cells // max(metadata.number_columns, 1), max_bytes // max(row_bytes, 1))
    row_count = metadata.number_rows or 0  # Not every file states it.
    columns = {}
    if row_count <= max_rows:
        # Without `user_missing`, pyreadstat returns None for every declared missing value.
        cells_by_name, metadata = read(io.BytesIO(content), row_limit=max_rows + 1, **options)
        for name, cells in cells_by_name.items():
            is_text = metadata.readstat_variable_types[name] == "string"
            columns[name] = cells if is_text else np.array(cells, float)
            row_count = len(cells)
    formats = metadata.original_variable_types
    return {"row_count": row_count, "row_bytes": row_bytes, "formats": formats, "columns": columns}


def main() -> None:
    """Decode standard input, and exit with the message of any error."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would be a copy of the user's data.
    # pyreadstat only warns when it renames a duplicate column.
    warnings.filterwarnings("error", ".* is duplicated", UserWarning)
    reader_name, max_cells, max_bytes, encoding = sys.argv[1:]
    try:
        result = decode_file(sys.stdin.buffer.read(), reader_name, int(max_cells), int(max_bytes), encoding)
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    main()
