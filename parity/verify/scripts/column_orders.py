"""The orders in which a port's columns may be R's, found without R's rows. The caller confirms one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from parity.core.script import ModelData, PortModel
from parity.verify.scripts.column_matching import normalize_label
from parity.verify.scripts.model_payload import ModelPayload

type ColumnOrder = tuple[int | None, ...]
"""The index in the port's model matrix of each of R's columns, or None for one that the port lacks."""

_MAX_PERMUTED_COLUMNS = 5


def list_column_orders(payload: ModelPayload, port: PortModel) -> list[ColumnOrder]:
    """List the candidates, the most probable first. There are none if the port has another number of columns."""
    r_count, port_count = len(payload.values["names"]), len(port.data.column_names)
    r_indices = list(range(r_count)) if port_count == r_count else payload.structure["kept_columns"]
    if len(r_indices) != port_count:
        return []
    orders = (tuple(map(matches.get, range(r_count))) for matches in _iterate_matches(payload, port, r_indices))
    return list(dict.fromkeys(orders))


def select_columns(data: ModelData, column_names: tuple[str, ...], order: Sequence[int | None]) -> ModelData:
    """Return `data` with its columns in `order`, under `column_names`. An absent column is zero, and so aliased."""
    design = np.zeros((len(data.design), len(order)), order="F")
    for r_index, port_index in enumerate(order):
        if port_index is not None:
            design[:, r_index] = data.design[:, port_index]
    return replace(data, column_names=column_names, design=design)


def _iterate_matches(payload: ModelPayload, port: PortModel, r_indices: list[int]) -> Iterator[dict[int, int]]:
    port_indices = list(range(len(r_indices)))
    by_label = _match_labels(payload, port, r_indices)
    other_r_indices = [index for index in r_indices if index not in by_label]
    other_port_indices = [index for index in port_indices if index not in by_label.values()]
    yield by_label | dict(zip(other_r_indices, other_port_indices, strict=True))
    if "coef" in payload.values:
        yield from _match_coefficients(payload, port, r_indices)
    yield dict(zip(r_indices, port_indices, strict=True))
    if "coef" not in payload.values and len(other_r_indices) <= _MAX_PERMUTED_COLUMNS:
        for permutation in permutations(other_port_indices):
            yield by_label | dict(zip(other_r_indices, permutation, strict=True))


def _match_labels(payload: ModelPayload, port: PortModel, r_indices: list[int]) -> dict[int, int]:
    """Match equal labels, and R's intercept with a column of ones."""
    port_keys: list[str | None] = [normalize_label(name) for name in port.data.column_names]
    matches = {}
    constant_indices = np.flatnonzero((port.data.design == 1).all(axis=0))
    if payload.structure["has_intercept"] and 0 in r_indices and len(constant_indices):
        matches[0] = int(constant_indices[0])
        port_keys[matches[0]] = None
    for r_index in r_indices:
        key = normalize_label(payload.values["names"][r_index])
        if r_index not in matches and key in port_keys:
            matches[r_index] = port_keys.index(key)
            port_keys[matches[r_index]] = None
    return matches


def _match_coefficients(payload: ModelPayload, port: PortModel, r_indices: list[int]) -> Iterator[dict[int, int]]:
    """Match the columns whose coefficients have the same position in sorted order."""
    r_coef, port_coef = payload.values["coef"][r_indices], port.values.get("coef")
    if isinstance(port_coef, np.ndarray) and port_coef.size == r_coef.size > 0:
        r_order, port_order = (
            np.argsort(coef.reshape(len(r_indices), -1)[:, 0], kind="stable").tolist() for coef in (r_coef, port_coef)
        )
        yield {r_indices[index]: port_index for index, port_index in zip(r_order, port_order, strict=True)}
