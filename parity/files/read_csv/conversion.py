"""The type conversion of R's `read.csv`, as R 4.5 performs it in a UTF-8 locale."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from parity.files.cells import all_match, match_cells, replace_with_null, try_cast

_SPACE = r"[\s\v\x{1680}\x{2000}-\x{2006}\x{2008}-\x{200a}\x{205f}\x{3000}]"  # This excludes no-break spaces.
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|0[xX][[:xdigit:]]+|(?i:inf|infinity|nan))"


def convert_like_r(cells: pa.ChunkedArray, na_strings: Collection[str] = ("NA",), dec: str = ".") -> pa.ChunkedArray:
    """Return the logical, float64 or text column that `read.csv` makes of `cells` with these arguments."""
    text = replace_with_null(cells, tuple(na_strings)) if na_strings else cells
    if dec == "." and (numbers := _cast_plain_numbers(text)) is not None:
        return numbers
    values = replace_with_null(text, ("",))
    if dec == ",":
        if pc.any(pc.match_substring(values, ".")).as_py():
            return text
        values = pc.replace_substring(values, ",", ".")
    if (numbers := _cast_plain_numbers(values)) is not None:
        return numbers
    if all_match(values, f"T|F|TRUE|FALSE|{_SPACE}*"):
        return pc.if_else(match_cells(values, f"{_SPACE}*"), None, pc.starts_with(values, "T"))
    if not all_match(values, rf"\s*(?:{_NUMBER})?{_SPACE}*"):
        return text
    # R rejects "NAN" where it is the first cell that is not an integer, and reads it as NaN after a fraction.
    first_index = pc.index(match_cells(values, rf"\s*[-+]?\d+|{_SPACE}*"), False).as_py()
    if first_index >= 0 and values[first_index].as_py().lstrip().startswith("NA"):
        return text
    values = replace_with_null(pc.utf8_trim_whitespace(values), ("",))
    if (numbers := try_cast(values, pa.float64())) is not None:
        return numbers
    return pa.chunked_array([list(map(_parse_number, values.to_pylist()))], pa.float64())


def is_missing_number_in_r(cell: str) -> bool:
    """Return whether `read.csv` reads `cell` as NA or NaN in a numeric column."""
    return are_equal(convert_like_r(pa.chunked_array([[cell]])), pa.chunked_array([[None]], pa.float64()))


def is_numeric(values: pa.ChunkedArray) -> bool:
    """Return whether `values` are integers or floats."""
    return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type))


def are_equal(r_values: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    """Return whether two columns are the same to `lm`, which treats integers as doubles and NaN as missing."""
    if is_numeric(r_values) and is_numeric(values):
        return np.array_equal(r_values.to_numpy(), values.to_numpy(), equal_nan=True)
    return bool(r_values.equals(values))


def _cast_plain_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Cast with Arrow, which is fast, and accepts only what R does apart from the spellings of NaN."""
    numbers = try_cast(cells, pa.float64())
    return None if numbers is None or pc.any(pc.is_nan(numbers)).as_py() else numbers


def _parse_number(cell: str | None) -> float | None:
    if cell is None:
        return None
    return float.fromhex(cell) if "x" in cell.lower() else float(cell)
