"""Reader for a data frame in an .rds or .rda file, preserving factors, contrasts, dates and missing values.

The `rdata` package parses the file. Its own conversion merges columns that have the same name, loses dates, and fails
on a model saved in the same file, so this module converts only the selected data frame, column by column.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from rdata.conversion import convert_char
lazy from rdata.parser import DEFAULT_ALTREP_MAP, parse_data

from parity.errors import ParityError
from parity.files.calendar_values import convert_days, convert_seconds
from parity.files.columns import Column, make_nested_column, make_typed_column
from parity.files.source import check_cell_count, select_table_name, translate_decoder_errors

if TYPE_CHECKING:
    from rdata.parser import RData, RObject

MAGIC = rb"RD[XAB][23]\n[XAB]\n|[XB]\n[\0\2\3]\0|A\n[23]\n\d{6}\n\d{6}\n"


@dataclass(frozen=True, kw_only=True)
class _FactorColumn(Column):
    """A factor, with its contrast in the form that `parity.data.stored_contrasts` describes."""

    stored_contrast: dict[str, Any] | None


def build_frame_attrs(columns: Iterable[Column], names: Iterable[str]) -> dict[str, Any]:
    """Return the `attrs` of the frame in which `columns` have `names`. It is empty unless a factor has a contrast."""
    contrasts = {
        name: column.stored_contrast
        for name, column in zip(names, columns, strict=True)
        if isinstance(column, _FactorColumn)
    }
    return {"contrasts": contrasts} if any(contrasts.values()) else {}


def read_columns(content: bytes, table: str | None, encoding: str) -> list[Column]:
    """Read the data frame named `table`, or the only one. `encoding` applies if the file declares none."""
    with translate_decoder_errors("R data"), warnings.catch_warnings(action="ignore"):
        parsed = _parse_file(content)
        encoding = parsed.extra.encoding or encoding
        if content.startswith(b"RD"):
            saved_objects = _iterate_pairlist(parsed.object, encoding)
            frames = {name: value for name, value in saved_objects if _is_data_frame(value, encoding)}
            frame = frames[select_table_name(frames, table, "data frame")]
        elif _is_data_frame(parsed.object, encoding):
            frame = parsed.object
        else:
            raise ParityError("the file holds an R object that is not a data frame: save as.data.frame() of it")
        attributes = _get_attributes(frame, encoding)
        row_names = attributes["row.names"].value
        # R stores the row names 1:n as c(NA, -n).
        row_count = abs(row_names[1]) if np.ma.is_masked(row_names) else len(row_names)
        names = _decode_strings(attributes["names"], encoding)
        return [
            _convert_column(name or "", vector, row_count, encoding)
            for name, vector in zip(names, frame.value, strict=True)
        ]


def _parse_file(content: bytes) -> RData:
    """Parse the file, limiting the total length of compact sequences: R stores 1:n in a few bytes for any n."""
    expanded_count = 0

    def make_limited_constructor(altrep_class: bytes) -> Callable[[RObject], Any]:
        def expand_sequence(state: RObject) -> Any:
            nonlocal expanded_count
            expanded_count += int(state.value[0])
            check_cell_count(expanded_count)
            return DEFAULT_ALTREP_MAP[altrep_class](state)

        return expand_sequence

    constructors = {name: make_limited_constructor(name) for name in (b"compact_intseq", b"compact_realseq")}
    return parse_data(content, altrep_constructor_dict={**DEFAULT_ALTREP_MAP, **constructors})


def _iterate_pairlist(node: Any, encoding: str) -> Iterator[tuple[str, RObject]]:
    """Yield the names and values of a pairlist, in which R stores both attributes and saved objects."""
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        yield symbol.value.value.decode(encoding), node.value[0]
        node = node.value[1]


def _get_attributes(r_object: RObject, encoding: str) -> dict[str, RObject]:
    return dict(_iterate_pairlist(r_object.attributes, encoding))


def _decode_strings(vector: RObject, encoding: str) -> list[str | None]:
    strings = [convert_char(element, default_encoding=encoding) for element in vector.value]
    return [string.decode(encoding) if isinstance(string, bytes) else string for string in strings]


def _get_classes(r_object: RObject, encoding: str) -> list[str | None]:
    classes = _get_attributes(r_object, encoding).get("class")
    return [] if classes is None else _decode_strings(classes, encoding)


def _is_data_frame(r_object: RObject, encoding: str) -> bool:
    return r_object.info.type.name == "VEC" and "data.frame" in _get_classes(r_object, encoding)


def _convert_column(name: str, vector: RObject, row_count: int, encoding: str) -> Column:
    r_type = vector.info.type.name
    classes = _get_classes(vector, encoding)
    if r_type not in ("LGL", "INT", "REAL", "STR") or len(vector.value) != row_count:
        return make_nested_column(name, row_count)
    attributes = _get_attributes(vector, encoding)
    if "factor" in classes:
        return _convert_factor(name, vector, "ordered" in classes, encoding)
    if "integer64" in classes:  # The bit64 package stores an int64 in the bits of a double.
        integers = np.ma.getdata(vector.value).view(np.int64)
        values = pa.array(integers, mask=integers == np.iinfo(np.int64).min)
    else:
        values = _convert_vector(vector, encoding)
    if "haven_labelled_spss" in classes or "labelled_spss" in classes:
        values = _mask_declared_missing(values, attributes, encoding)
    elif "Date" in classes or "POSIXct" in classes:
        convert = convert_days if "Date" in classes else convert_seconds
        values = convert(values.cast(pa.float64()).to_numpy(zero_copy_only=False))
    return make_typed_column(name, pa.chunked_array([values]))


def _convert_vector(vector: RObject, encoding: str) -> pa.Array:
    """Convert a logical, integer, double or character vector, ignoring its attributes."""
    r_type = vector.info.type.name
    if r_type == "STR":
        return pa.array(_decode_strings(vector, encoding), pa.large_string())
    values = np.ma.getdata(vector.value)
    if r_type == "REAL":  # R's NA is a signalling NaN, which would trigger NumPy warnings later.
        return pa.array(values, mask=np.isnan(values))
    return pa.array(values.astype(np.int64) if r_type == "INT" else values, mask=np.ma.getmaskarray(vector.value))


def _mask_declared_missing(values: pa.Array, attributes: dict[str, RObject], encoding: str) -> pa.Array:
    """Replace the codes in haven's `na_values` and inclusive `na_range` with null."""
    cells = values.to_pandas()
    is_declared = pd.Series(False, cells.index)
    if "na_values" in attributes:
        is_declared |= cells.isin(_convert_vector(attributes["na_values"], encoding).to_pylist())
    if "na_range" in attributes:
        is_declared |= cells.between(*_convert_vector(attributes["na_range"], encoding).to_pylist())
    return values.take(pa.array(np.arange(len(values)), mask=is_declared.to_numpy()))


def _decode_labels(vector: RObject, encoding: str) -> list[str]:
    return ["NA" if label is None else label for label in _decode_strings(vector, encoding)]


def _convert_factor(name: str, vector: RObject, is_ordered: bool, encoding: str) -> Column:
    attributes = _get_attributes(vector, encoding)
    levels = _decode_labels(attributes["levels"], encoding)
    codes = np.ma.filled(vector.value, 0) - 1
    values = pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(levels, is_ordered))
    contrast = None
    if "contrasts" in attributes:
        contrast = {"levels": levels, "ordered": is_ordered, **_convert_contrast(attributes["contrasts"], encoding)}
    return _FactorColumn(name, values, stored_contrast=contrast)


def _convert_contrast(contrast: RObject, encoding: str) -> dict[str, Any]:
    """Convert a function name or a matrix. Anything else gives no keys, and is refused only if a model uses it."""
    r_type = contrast.info.type.name
    if r_type == "STR":
        return {"function": _decode_labels(contrast, encoding)[0]}
    if r_type not in ("LGL", "INT", "REAL"):
        return {}
    attributes = _get_attributes(contrast, encoding)
    numbers = _convert_vector(contrast, encoding).cast(pa.float64()).to_numpy(zero_copy_only=False)
    row_count = attributes["dim"].value[0] if "dim" in attributes else len(numbers)
    column_names = None
    if "dimnames" in attributes and (name_vector := attributes["dimnames"].value[1]).info.type.name == "STR":
        column_names = _decode_labels(name_vector, encoding)
    return {"matrix": numbers.reshape((row_count, -1), order="F").tolist(), "column_names": column_names}
