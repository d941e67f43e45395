"""The interface of the code under test."""

from collections.abc import Callable
from dataclasses import dataclass

from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.errors import ParityError

# The `quantity` of the finding for each error below. Neither is a difference from the reference.
RESULT = "result"
PROCESS = "process"


class UnsupportedError(Exception):
    """Raised by a subject that cannot fit this kind of case. The case is reported as not compared."""


class InvalidResultError(ParityError):
    """A subject returned a result that cannot be compared. The verdict is `error`, even if the reference refuses."""


class SubjectProcessError(Exception):
    """A subject exited, crashed or timed out. The verdict is `error`, even if the reference refuses the case."""


@dataclass(frozen=True)
class Subject:
    """An adapter for the code under test.

    Parameters
    ----------
    name : str
        The name in reports and declarations.
    answer : callable
        Takes a `Case` and returns arrays by quantity. It raises whatever the code under test raises. A key that is not
        a quantity, or a value of None, gives the verdict `error`.
    packages : tuple of str
        The distributions whose versions a report lists.

    Examples
    --------
    >>> import numpy as np, parity
    >>> subject = parity.Subject("mean", lambda case: {"coef": np.array([case.data["child"].mean()])})
    >>> any(finding.fails for finding in parity.check(subject, parity.cases("galton-mean")))
    False
    """

    name: str
    answer: Callable[[Case], QuantityValues]
    packages: tuple[str, ...] = ()
