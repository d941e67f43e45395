"""Reader for Stata, SPSS and SAS files, which gives `lm` the values that R's haven package gives it by default."""

import codecs
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.files import source
from parity.files.calendar_values import convert_days, convert_seconds
from parity.files.columns import Column, make_typed_column

_SECONDS_PER_DAY = 86_400
_BASE_TIMEOUT_SECONDS = 60
_MIN_BYTES_PER_SECOND = 100_000
_XPORT_RECORD_BYTES = 80


@dataclass(frozen=True)
class _Calendar:
    """How a program stores dates and times, and the patterns of the display formats that mark them."""

    days_before_1970: int
    date_pattern: str
    ticks_per_day: int
    time_pattern: str
    ticks_per_second: int


@dataclass(frozen=True)
class FileFormat:
    """A format's name in messages, the pattern of its first bytes, pyreadstat's function for it and its calendar."""

    name: str
    magic: bytes
    reader_name: str
    calendar: _Calendar


_STATA_CALENDAR = _Calendar(3653, "%t?d", 1, "%t[cC]", 1000)
_SPSS_CALENDAR = _Calendar(141_428, "[AEJS]?DATE", _SECONDS_PER_DAY, "DATETIME", 1)
_SAS_CALENDAR = _Calendar(
    3653, "DATE|WEEKDATE|MMDDYY|DDMMYY|YYMMDD|(IS|E|B)8601DA", 1, "DATETIME|DATEAMPM|(IS|E|B)8601DT", 1
)
_DTA = FileFormat("a Stata file", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", "read_dta", _STATA_CALENDAR)
_SAV = FileFormat("an SPSS file", rb"\$FL[23](?:@\(#\)|.{60}\0{0,3}[\2\3])", "read_sav", _SPSS_CALENDAR)
_POR = replace(_SAV, magic=rb"(?:[\r\n]*+.){456}SPSSPORT", reader_name="read_por")
_SAS7BDAT = FileFormat("a SAS file", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat", _SAS_CALENDAR)
_XPORT = replace(_SAS7BDAT, magic=rb"HEADER RECORD\*{7}LIB", reader_name="read_xport")


def detect_format(content: bytes) -> FileFormat | None:
    """Return the Stata, SPSS or SAS format of `content`, if any. pyreadstat has no detection of its own."""
    formats = (_DTA, _SAV, _POR, _SAS7BDAT, _XPORT)
    return next((file_format for file_format in formats if re.match(file_format.magic, content, re.DOTALL)), None)


def read_columns(content: bytes, file_format: FileFormat, encoding: str) -> list[Column]:
    """Read the columns, without their declared missing values. A non-default `encoding` overrides the file's."""
    if file_format is _XPORT and len(re.findall(rb"HEADER RECORD\*{7}MEMB", content)) > 1:
        raise ParityError("the SAS transport file has several data sets: export only one")
    with source.translate_decoder_errors(file_format.name):
        result = _run_decoder(content, file_format, _get_encoding_override(encoding, file_format))
        source.check_cell_count(result["row_count"] * len(result["formats"]))
        source.check_byte_count(result["row_count"] * result["row_bytes"])
        if _is_truncated(content, file_format, result["row_count"] * result["row_bytes"]):
            raise EOFError("the end of the file is missing")
        columns = []
        for name, cells in result["columns"].items():
            if isinstance(cells, list):
                values = pa.array(cells, pa.large_string())
            else:
                values = _convert_numbers(cells, result["formats"][name] or "", file_format.calendar)
            columns.append(make_typed_column(name or "", pa.chunked_array([values])))
        return columns


def _get_encoding_override(encoding: str, file_format: FileFormat) -> str:
    """Return the name by which iconv knows `encoding`, or "" to use the encoding of the file."""
    try:
        canonical_name = codecs.lookup(encoding).name
    except LookupError:
        raise ParityError(f"`encoding` is {encoding!r}, which is not a known encoding") from None
    return "" if canonical_name == "utf-8" or file_format is _POR else canonical_name.replace("_", "-")


def _run_decoder(content: bytes, file_format: FileFormat, encoding: str) -> dict[str, Any]:
    """Return the result of `readstat_worker.decode_file`. The data goes through pipes, and never to disk."""
    script = Path(__file__).with_name("readstat_worker.py")
    arguments = [file_format.reader_name, str(source.MAX_CELLS), str(source.MAX_BYTES), encoding]
    timeout = _BASE_TIMEOUT_SECONDS + len(content) // _MIN_BYTES_PER_SECOND
    try:
        process = subprocess.run(
            [sys.executable, "-P", script, *arguments], input=content, capture_output=True, timeout=timeout, check=False
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"the decoder did not finish within {timeout} seconds") from None
    if process.returncode:
        reason = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if re.search("codec|encoding|character set", reason):
            raise ParityError(f"the text cannot be decoded ({reason}): pass `encoding`, such as 'cp1252'")
        raise ValueError(reason if process.returncode == 1 else "the decoder crashed")
    result: dict[str, Any] = pickle.loads(process.stdout)
    return result


def _is_truncated(content: bytes, file_format: FileFormat, data_byte_count: int) -> bool:
    """Detect the truncations that ReadStat accepts."""
    if file_format is _DTA:
        return content.startswith(b"<") and b"</stata_dta>" not in content[-4096:]
    if file_format is _POR:
        return not content.rstrip(b"\r\n\x1a \0").endswith(b"Z")
    if file_format is _XPORT:  # It states no row count, but only blanks may follow the last complete row.
        data_offset = content.index(b"HEADER RECORD*******OBS") + _XPORT_RECORD_BYTES
        padding = content[data_offset + data_byte_count :]
        return bool(len(content) % _XPORT_RECORD_BYTES or padding.strip(b" \0"))
    return False


def _convert_numbers(numbers: FloatArray, display_format: str, calendar: _Calendar) -> pa.Array:
    if re.match(calendar.time_pattern, display_format):
        return convert_seconds(numbers / calendar.ticks_per_second - calendar.days_before_1970 * _SECONDS_PER_DAY)
    if re.match(calendar.date_pattern, display_format):
        return convert_days(numbers / calendar.ticks_per_day - calendar.days_before_1970)
    return pa.array(numbers, from_pandas=True)
