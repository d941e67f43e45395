"""An `RObject` as JSON values, bit for bit, with one member for each vector or list."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from parity.references.scripts.values import RKind, RObject

_MAX_EXACT_INTEGER = 2**53


def encode_value_json(value: RObject) -> dict[str, dict[str, Any]]:
    """Return the value and its descendants, depth first, under the keys "1", "2" and so on. NA becomes null."""
    return {str(number): node for number, node in enumerate(_iterate_nodes(value), 1)}


def decode_value_json(nodes: dict[str, dict[str, Any]]) -> RObject:
    """Invert `encode_value_json`."""
    return _decode_next_node(nodes[str(number)] for number in count(1))


def count_elements(value: RObject) -> int:
    """Return the number of elements in all the vectors of `value`."""
    return value.elements.size + sum(map(count_elements, value.children))


def _iterate_nodes(value: RObject) -> Iterator[dict[str, Any]]:
    node: dict[str, Any] = {"kind": str(value.kind), "class": list(value.r_class), "shape": list(value.shape)}
    if any(labels is not None for labels in value.labels):
        node["labels"] = [None if labels is None else list(labels) for labels in value.labels]
    if value.levels:
        node["levels"] = list(value.levels)
    if value.units:
        node["units"] = value.units
    if value.is_atomic:
        pairs = zip(value.elements.ravel().tolist(), value.is_na.ravel().tolist(), strict=True)
        node["elements"] = [None if is_na else _encode_element(element) for element, is_na in pairs]
    yield node
    for child in value.children:
        yield from _iterate_nodes(child)


def _encode_element(element: complex | str) -> float | str:
    if isinstance(element, str):
        return element
    if not isinstance(element, float):
        return repr(element)
    if not math.isfinite(element):
        return {math.inf: "Inf", -math.inf: "-Inf"}.get(element, "NaN")
    is_negative_zero = element == 0 and math.copysign(1, element) < 0
    is_integer = element.is_integer() and abs(element) < _MAX_EXACT_INTEGER and not is_negative_zero
    return int(element) if is_integer else element


def _decode_next_node(nodes: Iterator[dict[str, Any]]) -> RObject:
    node = next(nodes)
    kind, r_class, shape = RKind(node["kind"]), tuple(node["class"]), tuple(node["shape"])
    labels = tuple(None if names is None else tuple(names) for names in node.get("labels", [None] * len(shape)))
    if "elements" not in node:
        children = tuple(_decode_next_node(nodes) for _ in range(shape[-1] if shape else 0))
        return RObject(kind, r_class, shape, labels, children=children)
    is_na = np.array([element is None for element in node["elements"]], bool)
    if kind is RKind.CHARACTER:
        elements = np.array(["NA" if element is None else element for element in node["elements"]], object)
    else:
        parse = complex if kind is RKind.COMPLEX else float
        elements = np.array([parse("NaN" if element is None else element) for element in node["elements"]], parse)
    levels, units = tuple(node.get("levels", ())), node.get("units", "")
    return RObject(kind, r_class, shape, labels, elements.reshape(shape), is_na.reshape(shape), levels, units)
