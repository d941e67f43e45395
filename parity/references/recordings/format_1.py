"""The reader of format-1 recordings, which are named for their test and identified by their `case_hash`."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from parity.core.result import QuantityValues, ReferenceResult
from parity.quantities import QUANTITIES
from parity.references.recordings.envelope import UnusableRecordingError, detect_damage

_HEADER_FIELD = re.compile(rb'"(formula|case_hash)":\s*("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True)
class Format1Recording:
    """R's result. If `is_summed`, each per-row quantity is replaced by the sums of `compute_row_sums`."""

    result: ReferenceResult
    is_summed: bool


def read_format_1_header(path: Path) -> dict[str, str]:
    """Return those of `formula` and `case_hash` that the file has, even if the rest of it is damaged."""
    try:
        status = path.stat()
        return _read_header(path, status.st_mtime_ns, status.st_size)
    except OSError, ValueError:
        return {}


@cache
def _read_header(path: Path, *_file_version: int) -> dict[str, str]:
    return {name.decode(): json.loads(value) for name, value in _HEADER_FIELD.findall(path.read_bytes())}


def read_format_1(path: Path) -> Format1Recording:
    """Read a recording, or raise `UnusableRecordingError` if it is damaged or edited."""
    with detect_damage(path):
        stored = json.loads(path.read_bytes())
        result = ReferenceResult(
            values=_parse_section(stored["values"]),
            source=f"R {stored['r_version']}, recorded",
            fault=stored["fault"],
            uncorrected=_parse_section(stored["uncorrected"]),
        )
        if stored["format"] != 1 or stored["answer_hash"] != _compute_result_hash(result, stored["summed"]):
            raise UnusableRecordingError("has been edited", path)
        return Format1Recording(result, stored["summed"])


def _parse_section(section: dict[str, Any]) -> QuantityValues:
    return {
        name: tuple(value) if QUANTITIES[name].kind == "text" else np.array(value, float)
        for name, value in section.items()
    }


def _compute_result_hash(result: ReferenceResult, is_summed: bool) -> str:
    digest = hashlib.sha256(f"{result.fault}{is_summed}".encode())
    for values in (result.values, result.uncorrected):
        for name, value in sorted(values.items()):
            digest.update(name.encode())
            if isinstance(value, tuple):
                digest.update("\0".join(value).encode())
            else:  # the JSON keeps neither the sign of a zero nor the bits of a NaN
                digest.update(np.where(np.isnan(value), np.nan, value + 0.0).tobytes())
    return digest.hexdigest()
