"""The covariance estimators of statsmodels and pyfixest, translated to and from those of R's sandwich package.

A translation names the estimator. It does not allow for a small-sample factor that sandwich lacks, which is a
difference.
"""

from typing import Any

import numpy as np
import pandas as pd
lazy from pyfixest import ssc
lazy from statsmodels.stats.sandwich_covariance import weights_bartlett

from parity.core.covariance import ClusterCovariance, Covariance, HCType, NeweyWestCovariance
from parity.core.subject import UnsupportedError
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.subjects.pyfixest_state import FeolsState, read_feols_state

COVARIANCE_QUANTITIES = ("std_error", "t_value", "p_value", "vcov", "confint", "f_statistic")
"""The quantities of a fit that depend on its covariance estimator."""

_MAX_STATSMODELS_CLUSTER_DIMENSIONS = 2


def encode_labels(labels: Any) -> FloatArray:
    """Return a code from 1 for each distinct label, and NaN for a missing label."""
    codes = pd.factorize(pd.Series(labels))[0]
    return np.where(codes < 0, np.nan, codes + 1.0)


def get_estimator_name(fit: Any, library: str | None) -> str | None:
    """Return the library's name for the covariance estimator of `fit`, or None if it is the classical one."""
    if library == "statsmodels" and getattr(fit, "cov_type", "nonrobust") != "nonrobust":
        return str(fit.cov_type)
    if library == "pyfixest" and (name := read_feols_state(fit).covariance.name) != "iid":
        return name
    return None


def read_covariance(fit: Any, library: str | None, data: pd.DataFrame) -> Covariance | None:
    """Return the estimator of `fit`. A cluster group is a column name, or an array of labels of the fitted rows.

    `data` is the table that R receives.

    Raises
    ------
    ParityError
        If the estimator has no counterpart among `vcovHC`, `vcovCL` and `NeweyWest`.
    """
    name = get_estimator_name(fit, library)
    if name is None:
        return None
    if library == "statsmodels":
        return _read_statsmodels_covariance(fit, name)
    return _read_pyfixest_covariance(read_feols_state(fit), data)


def _read_statsmodels_covariance(results: Any, name: str) -> Covariance:
    settings = results.cov_kwds
    if name.upper() in HCType:
        return HCType(name.upper())
    if name.lower() in ("cluster", "cluster-crv3"):
        groups = np.asarray(settings["groups"])
        columns = groups.reshape(len(groups), -1).T
        if name.lower() == "cluster-crv3":
            return ClusterCovariance(*columns, hc_type="HC3")
        return ClusterCovariance(*columns, hc_type="HC1" if settings["use_correction"] else "HC0")
    if name.lower() != "hac":
        raise _make_no_counterpart_error(f"statsmodels' cov_type={name!r}")
    if (kernel := settings["weights_func"]) is not weights_bartlett:
        raise _make_no_counterpart_error(f"statsmodels' HAC with the kernel {getattr(kernel, '__name__', kernel)}")
    lag = settings["maxlags"]
    if lag is None:  # statsmodels' documented default
        lag = 4 * (results.nobs / 100) ** (2 / 9)
    return NeweyWestCovariance(int(lag), prewhite=False, adjust=bool(settings["use_correction"]))


def _read_pyfixest_covariance(state: FeolsState, data: pd.DataFrame) -> Covariance:
    settings, name = state.covariance, state.covariance.name
    adjusted_type = HCType.HC1 if settings.is_adjusted else HCType.HC0
    if name in ("hetero", "HC1"):
        return adjusted_type
    if name in HCType:
        return HCType(name)
    if name in ("CRV1", "CRV3"):
        return ClusterCovariance(*settings.cluster_columns, hc_type=adjusted_type if name == "CRV1" else HCType.HC3)
    if name != "NW" or settings.panel_column is not None:
        raise _make_no_counterpart_error(f"pyfixest's vcov={name!r}{' with a panel_id' if name == 'NW' else ''}")
    times = (data if state.data is None else state.data).get(settings.time_column)
    if times is not None and not times.dropna().is_monotonic_increasing:
        raise ParityError(
            f"R's NeweyWest takes the rows in their order: sort them by {settings.time_column!r} before fitting"
        )
    return NeweyWestCovariance(settings.lag, prewhite=False, adjust=settings.is_adjusted)


def _make_no_counterpart_error(estimator: str) -> ParityError:
    return ParityError(
        f"{estimator} has no counterpart among R's vcovHC, vcovCL and NeweyWest: check the fit with another "
        "estimator, or compare its standard errors with r_code="
    )


def build_statsmodels_arguments(covariance: Covariance | None) -> dict[str, Any]:
    """Return the arguments of `fit()` for `covariance`, whose groups are labels of the fitted rows."""
    _require_library_estimator(covariance, "statsmodels")
    if isinstance(covariance, ClusterCovariance):
        if len(covariance.groups) > _MAX_STATSMODELS_CLUSTER_DIMENSIONS:
            raise UnsupportedError(f"statsmodels clusters in at most {_MAX_STATSMODELS_CLUSTER_DIMENSIONS} dimensions")
        groups = np.column_stack([encode_labels(labels) for labels in covariance.groups])
        if covariance.hc_type == HCType.HC3 and len(covariance.groups) == 1:
            return {"cov_type": "cluster-crv3", "cov_kwds": {"groups": groups}}
        if covariance.hc_type != HCType.HC1:
            raise UnsupportedError(f"statsmodels has no {len(covariance.groups)}-way clustered {covariance.hc_type}")
        return {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    if isinstance(covariance, NeweyWestCovariance):
        return {"cov_type": "HAC", "cov_kwds": {"maxlags": covariance.lag, "use_correction": covariance.adjust}}
    return {} if covariance is None else {"cov_type": str(covariance)}


def build_pyfixest_arguments(covariance: Covariance | None, data: pd.DataFrame) -> dict[str, Any]:
    """Return the arguments `data`, `vcov` and others of `feols`. The groups are labels of the rows of `data`."""
    _require_library_estimator(covariance, "pyfixest")
    if isinstance(covariance, ClusterCovariance):
        if covariance.hc_type == HCType.HC2:
            raise UnsupportedError("pyfixest has no clustered HC2")
        columns = {f"parity_cluster{index}": labels for index, labels in enumerate(covariance.groups)}
        return {
            "data": data.assign(**columns),
            "vcov": {"CRV3" if covariance.hc_type == HCType.HC3 else "CRV1": "+".join(columns)},
            "ssc": ssc(k_adj=covariance.hc_type != HCType.HC0),
        }
    if isinstance(covariance, NeweyWestCovariance):
        if covariance.lag is None:
            raise UnsupportedError("pyfixest does not select the lag of Newey-West errors")
        return {
            "data": data.assign(parity_time=np.arange(len(data))),
            "vcov": "NW",
            "vcov_kwargs": {"lag": covariance.lag, "time_id": "parity_time"},
            "ssc": ssc(k_adj=covariance.adjust, G_adj=covariance.adjust),
        }
    if covariance == HCType.HC0:
        return {"data": data, "vcov": "hetero", "ssc": ssc(k_adj=False)}
    return {"data": data, "vcov": "iid" if covariance is None else str(covariance)}


def _require_library_estimator(covariance: Covariance | None, library: str) -> None:
    """Raise `UnsupportedError` for an estimator that both libraries lack."""
    if covariance == HCType.HC4:
        raise UnsupportedError(f"{library} has no HC4")
    if isinstance(covariance, NeweyWestCovariance) and covariance.prewhite:
        raise UnsupportedError(f"{library} does not prewhiten Newey-West errors")
