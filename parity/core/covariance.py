"""Specifications of the covariance estimators that can replace the classical one."""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral
from typing import Any

from parity.errors import ParityError


class HCType(StrEnum):
    """A heteroskedasticity-consistent estimator, as in `sandwich::vcovHC`."""

    HC0 = "HC0"
    HC1 = "HC1"
    HC2 = "HC2"
    HC3 = "HC3"
    HC4 = "HC4"


@dataclass(frozen=True, init=False, eq=False)
class ClusterCovariance:
    """One-way or multi-way clustered covariance, as in `sandwich::vcovCL`.

    Parameters
    ----------
    *groups : str or array_like
        For each dimension, the name of a column, or an array with a value for each row of the data.
    hc_type : {"HC1", "HC0", "HC2", "HC3"}
        The small-sample correction.

    Examples
    --------
    >>> import parity
    >>> parity.ClusterCovariance("firm", "year").groups
    ('firm', 'year')
    """

    groups: tuple[Any, ...]
    hc_type: str

    def __init__(self, *groups: Any, hc_type: str = "HC1") -> None:
        if not groups:
            raise ParityError("ClusterCovariance needs at least one group: a column name or an array")
        if hc_type not in ("HC0", "HC1", "HC2", "HC3"):
            raise ParityError(f'hc_type must be "HC0", "HC1", "HC2" or "HC3", not {hc_type!r}')
        object.__setattr__(self, "groups", groups)
        object.__setattr__(self, "hc_type", str(hc_type))


@dataclass(frozen=True)
class NeweyWestCovariance:
    """Heteroskedasticity- and autocorrelation-consistent covariance, as in `sandwich::NeweyWest`.

    Parameters
    ----------
    lag : int, optional
        The largest lag of the Bartlett kernel. By default it is selected from the data (Newey and West, 1994).
    prewhite : bool
        Whether to prewhiten the scores with a first-order vector autoregression.
    adjust : bool
        Whether to multiply by n / (n − k).

    Examples
    --------
    >>> import parity
    >>> parity.NeweyWestCovariance(lag=3, prewhite=False)
    NeweyWestCovariance(lag=3, prewhite=False, adjust=False)
    """

    lag: int | None = None
    prewhite: bool = True
    adjust: bool = False

    def __post_init__(self) -> None:
        if self.lag is not None and (isinstance(self.lag, bool) or not isinstance(self.lag, Integral) or self.lag < 0):
            raise ParityError(f"lag must be None or a whole number that is not negative, not {self.lag!r}")
        for name in ("prewhite", "adjust"):
            if getattr(self, name) not in (True, False):
                raise ParityError(f"{name} must be True or False, not {getattr(self, name)!r}")


type Covariance = HCType | ClusterCovariance | NeweyWestCovariance
type CovarianceLike = str | ClusterCovariance | NeweyWestCovariance | None


def parse_covariance(covariance: CovarianceLike) -> Covariance | None:
    """Validate a `covariance` argument. None stands for the classical estimator."""
    if covariance is None or isinstance(covariance, ClusterCovariance | NeweyWestCovariance):
        return covariance
    if isinstance(covariance, str) and covariance.upper() in HCType:
        return HCType(covariance.upper())
    raise ParityError(
        f'covariance must be "HC0" to "HC4", a ClusterCovariance or a NeweyWestCovariance, not {covariance!r}'
    )
