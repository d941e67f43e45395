"""The pairing of Python's labels with R's."""

import datetime
import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

_INTERCEPT_LABELS = ("(Intercept)", "Intercept", "intercept", "const")
_FACTOR_CALL = re.compile(r"\b(?:C|factor|as\.factor)\(([\w.]+)\)")
_LEVEL_SUFFIX = re.compile(r"\[(?:T\.)?(.*)\]$")
_PERCENTAGE = re.compile(r"(\d+(?:\.\d+)?) ?%")
# A dot before a digit is kept unless it follows a letter, so that 1.5 is not 15 and .5 is not 5.
_SEPARATOR = re.compile(r"(?<=[^\W\d_])[._ ]+|[._ ]+(?![._ \d])|(?<!\d) +|`")
_LISTED_LABEL_COUNT = 8


def format_label(label: object) -> str:
    """Return the text that R has for an index label or a category."""
    match label:
        case str():
            return label
        case bool() | np.bool_():
            return "TRUE" if label else "FALSE"
        case float() | np.floating():
            return "NA" if np.isnan(label) else f"{label:.15g}".replace("inf", "Inf")
        case pd.Interval():
            bounds = f"{format_label(label.left)},{format_label(label.right)}"
            return f"{'[' if label.closed_left else '('}{bounds}{']' if label.closed_right else ')'}"
        case tuple():
            return ":".join(map(format_label, label))
        case _ if label is None or label is pd.NA or label is pd.NaT:
            return "NA"
        case datetime.datetime():
            return str(label).removesuffix(" 00:00:00")
    return str(label)


def format_labels(labels: Sequence[str]) -> str:
    """List the first few labels for a message."""
    omitted_count = len(labels) - _LISTED_LABEL_COUNT
    listed = ", ".join(map(repr, labels[:_LISTED_LABEL_COUNT]))
    return f"{listed} and {omitted_count:,} more" if omitted_count > 0 else listed


def normalize_spelling(label: str) -> tuple[str, ...]:
    """Return a key that Python's and R's spellings of a name share, as `C(g)[T.b]:x` and `x:factor(g)b` do."""
    if label in _INTERCEPT_LABELS:
        return ("(Intercept)",)
    if percentage := _PERCENTAGE.fullmatch(label):
        return (format_label(float(percentage[1]) / 100),)
    if not re.match(r"[^\W\d]|`", label):  # a number, a time or an interval
        return (label.replace(", ", ","),)
    parts = []
    for part in label.split(":"):
        part = _LEVEL_SUFFIX.sub(lambda level: {"True": "TRUE", "False": "FALSE"}.get(level[1], level[1]), part)
        part = _FACTOR_CALL.sub(r"\1", re.sub(r"\b(?:np|numpy)\.", "", part)).replace("**", "^")
        parts.append(_SEPARATOR.sub("", part))
    return tuple(sorted(parts))


def match_labels(actual: Sequence[str], expected: Sequence[str], *, ignore_case: bool = False) -> list[int | None]:
    """Return the index in `expected` of each label of `actual`, or None for one without a counterpart.

    Equal labels pair first, and duplicates pair in order. The others pair by spelling, if only one of each side has
    that spelling. Case is ignored last, and only with `ignore_case`.
    """
    indices_by_label: dict[str, deque[int]] = defaultdict(deque)
    for index, label in enumerate(expected):
        indices_by_label[label].append(index)
    matches = [indices_by_label[label].popleft() if indices_by_label[label] else None for label in actual]
    _match_by_key(matches, actual, expected, normalize_spelling)
    if ignore_case:
        _match_by_key(matches, actual, expected, lambda label: str(normalize_spelling(label)).casefold())
    return matches


def _match_by_key(
    matches: list[int | None], actual: Sequence[str], expected: Sequence[str], compute_key: Callable[[str], Hashable]
) -> None:
    if None not in matches:
        return
    matched_indices = set(matches)
    candidates: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, label in enumerate(actual):
        if matches[index] is None:
            candidates[compute_key(label)][0].append(index)
    for index, label in enumerate(expected):
        if index not in matched_indices:
            candidates[compute_key(label)][1].append(index)
    for actual_indices, expected_indices in candidates.values():
        if len(actual_indices) == len(expected_indices) == 1:
            matches[actual_indices[0]] = expected_indices[0]
