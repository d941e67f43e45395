"""The result of any R expression. `r_scripts/values.R` is the other end."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parity.errors import ParityError
from parity.references.r.serialization import Message

type Labels = tuple[str, ...]


class RKind(StrEnum):
    """The kind of an R value. Calls, functions and environments are `OPAQUE`."""

    NULL = "null"
    DOUBLE = "double"
    INTEGER = "integer"
    LOGICAL = "logical"
    COMPLEX = "complex"
    CHARACTER = "character"
    FACTOR = "factor"
    ORDERED = "ordered"
    DATE = "date"
    TIME = "time"
    DURATION = "duration"
    LIST = "list"
    DATA_FRAME = "data frame"
    S4 = "s4"
    OPAQUE = "opaque"


@dataclass(frozen=True, eq=False)
class RObject:
    """An R value: a vector, matrix or array, a list, or a data frame.

    Attributes
    ----------
    r_class : tuple of str
        R's `class()`.
    shape : tuple of int
        The dimensions. A vector or a list has one, and a data frame has two.
    labels : tuple
        The names along each axis, or None for an axis that has none. Automatic row names count as none.
    elements : ndarray
        The values of a vector or array, with its shape: `str` objects for character vectors, complex numbers, or
        doubles. A factor holds indices into `levels` from 1, a date holds days, and a time holds seconds since 1970.
    is_na : ndarray of bool
        True where `elements` is NA, and false where it is NaN.
    units : str
        The units of a duration, such as "days".
    children : tuple of RObject
        The elements of a list, or the columns of a data frame.
    """

    kind: RKind
    r_class: Labels = ()
    shape: tuple[int, ...] = ()
    labels: tuple[Labels | None, ...] = ()
    elements: NDArray[Any] = field(default_factory=lambda: np.zeros(0))
    is_na: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    levels: Labels = ()
    units: str = ""
    children: tuple[RObject, ...] = ()

    @property
    def is_container(self) -> bool:
        """Whether this is a list or a data frame."""
        return self.kind in (RKind.LIST, RKind.DATA_FRAME)

    @property
    def is_atomic(self) -> bool:
        """Whether this is a vector, a matrix or an array."""
        return not self.is_container and self.kind not in (RKind.NULL, RKind.S4, RKind.OPAQUE)


def decode_value(message: Message) -> RObject:
    """Decode a message from `describe_value`, or raise `ParityError` if the value as a whole cannot be compared."""
    value = _decode_next_section(message[f"value_{number}"] for number in count(1))
    if value.kind in (RKind.S4, RKind.OPAQUE):
        raise ParityError(f"the result of the R expression {explain_incomparable(value)}")
    return value


def explain_incomparable(value: RObject) -> str:
    """Return the predicate of a sentence that says why an S4 or opaque `value` cannot be compared, and what to do."""
    if value.kind is RKind.S4:
        return (
            f"is an S4 object of class {value.r_class[0]!r}, which cannot be compared: "
            "wrap it in as.data.frame(), summary() or as.matrix()"
        )
    return (
        f"has class {value.r_class[0]!r}, which cannot be compared: "
        "convert it to a vector, a matrix, a data frame or a list, for example with as.numeric() or deparse()"
    )


def _decode_next_section(sections: Iterator[dict[str, Any]]) -> RObject:
    section = next(sections)
    kind, r_class = RKind(section["kind"][0]), section["class"]
    if "shape" not in section:
        return RObject(kind, r_class)
    shape = tuple(int(size) for size in section["shape"])
    labels = tuple(section.get(f"labels_{axis}") for axis in range(1, len(shape) + 1))
    if "elements" not in section:
        children = tuple(_decode_next_section(sections) for _ in range(shape[-1]))
        return RObject(kind, r_class, shape, labels, children=children)
    elements = np.array(section["elements"], {RKind.CHARACTER: object, RKind.COMPLEX: complex}.get(kind, float))
    if kind is RKind.COMPLEX:
        elements.imag = section["imaginary"]
    is_na = np.zeros(elements.size, bool)
    is_na[section["na_positions"].astype(np.intp) - 1] = True
    return RObject(
        kind,
        r_class,
        shape,
        labels,
        elements.reshape(shape, order="F"),
        is_na.reshape(shape, order="F"),
        levels=section.get("levels", ()),
        units="".join(section.get("units", ())),
    )
