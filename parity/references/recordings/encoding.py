"""Arrays and labels as JSON values, at full precision."""

import math
from typing import Any

import numpy as np

from parity.core.result import QuantityValues
from parity.references.recordings.envelope import JsonObject


def encode_values(values: QuantityValues) -> JsonObject:
    """Encode an array as nested lists, labels as `{"labels": [...]}`, and an empty array as `{"shape": [...]}`."""
    encoded: JsonObject = {}
    for name, value in values.items():
        if isinstance(value, tuple):
            encoded[name] = {"labels": list(value)}
        elif np.size(value) == 0:
            encoded[name] = {"shape": list(value.shape)}
        else:
            encoded[name] = _encode_numbers(np.asarray(value, float).tolist())
    return encoded


def decode_values(encoded: JsonObject) -> QuantityValues:
    """Invert `encode_values`."""
    values: QuantityValues = {}
    for name, value in encoded.items():
        if not isinstance(value, dict):
            values[name] = np.array(value, float)
        elif "labels" in value:
            values[name] = tuple(value["labels"])
        else:
            values[name] = np.zeros(value["shape"])
    return values


def _encode_numbers(value: list[Any] | float) -> list[Any] | float | str | None:
    """Convert NaN to null, infinities to strings, and whole numbers to integers."""
    if isinstance(value, list):
        return [_encode_numbers(element) for element in value]
    if math.isnan(value):
        return None
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    return int(value) if value.is_integer() and abs(value) < 1e15 else value
