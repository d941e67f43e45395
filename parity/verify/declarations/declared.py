"""`Declared`: which differences a declaration covers, and how large they may be."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fnmatch import fnmatchcase
from numbers import Real

from parity.core.finding import LAW, Finding
from parity.core.subject import PROCESS, RESULT
from parity.errors import ParityError
from parity.quantities import QUANTITIES
from parity.verify.declarations.measures import MEASURES, Measure

type Bound = float | Mapping[str, float] | None
"""One upper bound for all of a declaration's quantities, or one for each by name."""


@dataclass(frozen=True)
class Declared:
    """A known difference from R, which gets the verdict `declared` and does not fail.

    `case`, `quantities`, `subject` and `cause` may contain the wildcards * and ?.

    Parameters
    ----------
    reason : str
        Why the difference is accepted. Reports show it.
    case : str
        The name of the case.
    quantities : str or sequence of str
        The names of the quantities that differ.
    subject : str
        The name of the subject.
    cause : str
        The name of a cause, as a report shows it. Only differences with that cause are declared.
    max_error_ratio : float or mapping of str to float, optional
        The largest error that is accepted, as a multiple of the tolerance, for all quantities or for each by name.
        A quantity without a bound may differ by any amount.
    max_relative_error : float or mapping of str to float, optional
        A bound on `Finding.relative_error`, for a count or a quantity that is NaN on only one side.
    intermittent : bool
        Whether the difference depends on rounding error, so that the quantities may also agree.
    may_raise : bool
        Whether an exception from the subject is the same outcome as the difference, as on a singular design.

    Raises
    ------
    ParityError
        If `quantities` is empty, a name is blank or not a string, a flag is not a bool, or a bound is not a positive
        number or names a quantity that does not exist.

    Examples
    --------
    >>> import parity
    >>> parity.Declared("never drops a column", case="nearly-collinear-*", quantities="coef").quantities
    ('coef',)
    """

    reason: str
    case: str = "*"
    quantities: Sequence[str] = ("*",)
    subject: str = "*"
    cause: str = "*"
    _: KW_ONLY
    max_error_ratio: Bound = field(default=None, hash=False)
    max_relative_error: Bound = field(default=None, hash=False)
    intermittent: bool = False
    may_raise: bool = False

    def __post_init__(self) -> None:
        quantities = (self.quantities,) if isinstance(self.quantities, str) else tuple(self.quantities)
        field_values = (self.reason, self.case, self.subject, self.cause, *quantities)
        if not quantities or not all(isinstance(value, str) and value.strip() for value in field_values):
            raise ParityError(
                "a declared difference needs a reason, and its case, subject, cause and quantities must be non-empty "
                f"strings: got {self!r}"
            )
        object.__setattr__(self, "quantities", quantities)
        for name in ("intermittent", "may_raise"):
            if not isinstance(flag := getattr(self, name), bool):
                raise ParityError(f"{name} of the declaration for {self.case!r} must be true or false, not {flag!r}")
        for measure in MEASURES:
            self._validate_bound(measure.key)

    def _validate_bound(self, key: str) -> None:
        if (bound := getattr(self, key)) is None:
            return
        location = f"{key} of the declaration for {self.case!r}"
        if LAW in self.quantities:
            raise ParityError(f"{location} cannot apply to a law, whose counterexample varies: remove it")
        for value in bound.values() if isinstance(bound, Mapping) else [bound]:
            if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ParityError(f"{location} must be a positive, finite number, not {value!r}")
        for name in bound if isinstance(bound, Mapping) else ():
            if name not in QUANTITIES:
                raise ParityError(f"{location} names {name!r}, which is not a quantity: `parity list` shows them")

    @property
    def spans_cases(self) -> bool:
        """Whether `case` contains a wildcard."""
        return "*" in self.case or "?" in self.case

    def matches_case(self, subject: str, case: str) -> bool:
        """Return whether the declaration applies to the subject and the case with these names."""
        return _matches_pattern(subject, self.subject) and _matches_pattern(case, self.case)

    def matches_quantity(self, quantity: str) -> bool:
        """Return whether one of the patterns in `quantities` matches this name."""
        return any(_matches_pattern(quantity, pattern) for pattern in self.quantities)

    def matches_difference(self, finding: Finding) -> bool:
        """Return whether `finding` is a difference that this declaration names, whatever its size."""
        if finding.quantity in (PROCESS, RESULT):  # A crash or a malformed result says nothing about the numbers.
            return False
        if not ((finding.fails or finding.is_convention) and self.matches_case(finding.subject, finding.case)):
            return False
        if self.may_raise and finding.quantity == "refusal":
            return True
        cause_name = finding.cause.name if finding.cause else ""
        # A larger error often has another cause, and must be reported as exceeding the bound, not as undeclared.
        return self.matches_quantity(finding.quantity) and (
            _matches_pattern(cause_name, self.cause) or bool(self.describe_excess(finding))
        )

    def matches_failure(self, finding: Finding) -> bool:
        """Return whether `finding` is a difference that this declaration names, within its bound."""
        return self.matches_difference(finding) and not self.describe_excess(finding)

    def get_bounds(self, quantity: str) -> dict[Measure, float]:
        """Return the bounds that apply to a quantity."""
        bounds = {}
        for measure in MEASURES:
            bound = getattr(self, measure.key)
            if isinstance(bound, Mapping):
                bound = bound.get(quantity)
            if bound is not None and quantity != "refusal":
                bounds[measure] = bound
        return bounds

    def describe_excess(self, finding: Finding) -> str:
        """Return a message with the size of `finding` and the bound that it exceeds, or "" if it exceeds none."""
        for measure, bound in self.get_bounds(finding.quantity).items():
            size = measure.compute(finding)
            if size is not None and size > bound:
                actual = measure.template.format(size) if size < math.inf else "the difference has no finite size"
                return f"{actual}, but the declaration allows {measure.key} = {bound:g} ({self.reason})"
        return ""


def _matches_pattern(name: str, pattern: str) -> bool:
    """Match with the wildcards * and ? only. A bracket is literal, because pytest's test names contain brackets."""
    return fnmatchcase(name, pattern.replace("[", "[[]"))


type DeclaredLike = Mapping[str, str] | Iterable[Declared]


def parse_declarations(declared: DeclaredLike) -> list[Declared]:
    """Convert `Declared` objects, or a mapping from "quantity" or "case:quantity" to a reason, to a list."""
    if not isinstance(declared, Mapping):
        return list(declared)
    declarations = []
    for key, reason in declared.items():
        case, _, quantity = key.rpartition(":")
        declarations.append(Declared(reason, case or "*", (quantity,)))
    return declarations
