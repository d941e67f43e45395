"""The outcome of comparing one quantity of one case."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, StrEnum


class Verdict(StrEnum):
    """The result of one comparison. A member equals its lower-case name as a string."""

    AGREES = "agrees"
    CLOSER = "closer"
    DECLARED = "declared"
    UNSUPPORTED = "unsupported"
    INCONCLUSIVE = "inconclusive"
    DIFFERS = "differs"
    ERROR = "error"

    def __repr__(self) -> str:
        return repr(self.value)


class ExitStatus(IntEnum):
    """The exit status of a check."""

    PASSED = 0
    FAILED = 1
    NOT_CHECKED = 2


VERDICTS = tuple(Verdict)
FAILING = (Verdict.DIFFERS, Verdict.ERROR)
NOT_COMPARED = (Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE)
LAW = "law"  # the `quantity` of a finding on a law; the law's name is its `case`
BASELINE = "baseline"  # the `reference` of a finding on a loss since an earlier report
COEFFICIENT_RULE = "coefficient rule"  # the `reference` of the finding that no case's coefficients are verified
NOT_GIVEN = "the subject does not give it"
NO_DIGITS = "rounding error leaves no digit to compare"
NO_DIGITS_AT_TARGET = "the stated target leaves no digit to compare"


@dataclass(frozen=True, slots=True)
class Cause:
    """A reason for a difference that reproduces the subject's values, with advice on how to remove it."""

    name: str
    remedy: str


@dataclass(frozen=True, slots=True)
class Finding:
    """The comparison of one quantity of one case. A field that does not apply is None or empty.

    Attributes
    ----------
    case, quantity, subject, reference : str
        What was compared, and with what.
    verdict : Verdict
        The outcome, which equals a string such as "agrees".
    note : str
        A reason or an error message.
    where : str
        The element with the largest error relative to its tolerance, or the label of a published value.
    got, expected : float or str
        The subject's value and the reference value of that element.
    tolerance : float
        The largest absolute error allowed for that element.
    error : float
        The absolute error of that element. Where a private case's values are withheld, `error` and `tolerance` are
        rounded to powers of two.
    relative_error : float
        For a difference on a case that is not private: the largest error among the elements that are finite on both
        sides, divided by the largest of their expected magnitudes.
    is_convention : bool
        Whether the verdict is `declared` because the difference is a convention of the subject's library.
    is_trivial : bool
        Whether the expected coefficients are all absent, aliased or zero, so that they can agree without a fit.
    printed : str
        A published value, as its source prints it.
    origin : str
        What the published value was checked from: "rows" or "summary statistics".
    r_value : float
        R's result for the published value.
    cause : Cause
        The diagnosed cause of a difference.
    follows_from : str
        The earlier quantity whose difference explains this one.
    r_snippet, python_snippet : str
        Programs that print the two values.

    Examples
    --------
    >>> import parity
    >>> findings = parity.check("numpy", parity.cases("galton-line"))
    >>> next(finding.verdict for finding in findings if finding.quantity == "coef")
    'agrees'
    """

    case: str
    quantity: str
    verdict: Verdict
    subject: str
    reference: str
    note: str = ""
    where: str = ""
    got: float | str | None = None
    expected: float | str | None = None
    tolerance: float | None = None
    printed: str | None = None
    origin: str | None = None
    r_value: float | None = None
    cause: Cause | None = None
    follows_from: str | None = None
    r_snippet: str | None = None
    python_snippet: str | None = None
    error: float | None = None
    is_convention: bool = False
    relative_error: float | None = None
    is_trivial: bool = False

    @property
    def fails(self) -> bool:
        """Whether the verdict is `differs` or `error`."""
        return self.verdict in FAILING


def count_verdicts(findings: Iterable[Finding]) -> dict[Verdict, int]:
    """Count the findings of each verdict, including verdicts that have none."""
    counts = Counter(finding.verdict for finding in findings)
    return {verdict: counts[verdict] for verdict in Verdict}


def get_exit_status(findings: Iterable[Finding]) -> ExitStatus:
    """Return the status of a run. A run that compared nothing does not pass."""
    verdicts = {finding.verdict for finding in findings}
    if verdicts.intersection(FAILING):
        return ExitStatus.FAILED
    return ExitStatus.PASSED if verdicts.difference(NOT_COMPARED) else ExitStatus.NOT_CHECKED
