"""The accuracy that a user requires, where it is lower than what double precision allows."""

import math
from dataclasses import dataclass, fields
from numbers import Real

from parity.errors import ParityError

_UNIT_ROUNDOFFS = {"float64": 2.0**-53, "float32": 2.0**-24}


@dataclass(frozen=True)
class AccuracyTarget:
    """An element passes within `atol + rtol * abs(expected)`, or within the tolerance derived for `precision`."""

    rtol: float = 0.0
    atol: float = 0.0
    precision: str = "float64"

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= value < math.inf):
                raise ParityError(f"{name} must be a finite number that is not negative, not {value!r}")
            object.__setattr__(self, name, float(value))  # JSON cannot hold a NumPy scalar
        if not isinstance(self.precision, str) or self.precision not in _UNIT_ROUNDOFFS:
            raise ParityError(f'precision must be "float64" or "float32", not {self.precision!r}')

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of one rounding in `precision`."""
        return _UNIT_ROUNDOFFS[self.precision]

    @property
    def is_single_precision(self) -> bool:
        """Whether tolerances are derived for float32."""
        return self.precision == "float32"

    @property
    def is_stated(self) -> bool:
        """Whether any option differs from its default."""
        return bool(self.rtol or self.atol or self.is_single_precision)

    def format_options(self) -> str:
        """Return the options that differ from their defaults, as Python keyword arguments."""
        stated_names = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in stated_names)

    def format_description(self) -> str:
        """Return the line with which a report says where its tolerances come from."""
        if not self.is_stated:
            return "tolerances: derived from the data, for float64"
        if not (self.rtol or self.atol):
            return f"tolerances: derived from the data, for the stated target {self.format_options()}"
        return f"tolerances: the stated target {self.format_options()}, or the derived tolerance where that is larger"


DEFAULT_TARGET = AccuracyTarget()
