"""The values that a subject or a reference computes for a case."""

from dataclasses import dataclass, field
from typing import Any

type QuantityValues = dict[str, Any]
"""By the name of a quantity: an array of doubles, or a tuple of labels."""

LIBRARY_KEY = "(library)"
"""The key under which an adapter names the library that produced its values, so that its conventions can apply."""


@dataclass(frozen=True)
class ReferenceResult:
    """The expected values for a case.

    Attributes
    ----------
    values : QuantityValues
        Where the reference refuses the case, `refusal` or `predict_refusal` holds its error message.
    source : str
        The name of the reference in reports, such as "R 4.5.3, recorded".
    fault : str
        The description of a known fault of R that affects this case. `values` then holds the corrected result.
    uncorrected : QuantityValues
        R's own values, for the quantities that `fault` affects.
    inputs : QuantityValues
        R's other inputs to the fit, such as its weights and offset. They are not compared with a subject's.
    has_verified_design : bool or None
        For a recording that stores no rows: whether parity's inputs are those that R confirmed at record time. None if
        `values` and `inputs` hold R's own.
    r_packages : dict of str to str
        The version of each R package, other than those of R itself, that computed a value.
    """

    values: QuantityValues
    source: str = ""
    fault: str = ""
    uncorrected: QuantityValues = field(default_factory=dict)
    inputs: QuantityValues = field(default_factory=dict)
    has_verified_design: bool | None = None
    r_packages: dict[str, str] = field(default_factory=dict)
