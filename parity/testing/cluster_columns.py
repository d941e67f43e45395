"""The conversion of cluster groups to columns of a case's data, to which a `Case` refers by name."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.covariance import ClusterCovariance, Covariance
from parity.data.alignment import require_same_index
from parity.data.arrays import IndexArray
from parity.design.model_arrays import build_model_arrays
from parity.errors import ParityError
from parity.formula.parser import parse_formula
from parity.formula.syntax import find_names
from parity.regression.lm.fit import Fit
from parity.subjects.estimators import encode_labels
from parity.subjects.model_introspection import find_row_selection
from parity.subjects.pyfixest_state import read_feols_state
from parity.subjects.results import detect_library


def attach_covariance(case: Case, covariance: Covariance | None, fit: Any, *, is_from_fit: bool) -> Case:
    """Return `case` with `covariance`, and with a column of codes for each cluster group that its data lacks.

    An array has a label for each row that `fit` used if `is_from_fit` is true, and otherwise for each row of the data.
    """
    if not isinstance(covariance, ClusterCovariance):
        return case if covariance is None else replace(case, covariance=covariance)
    names, added_columns = [], {}
    for number, group in enumerate(covariance.groups, 1):
        if isinstance(group, str) and group in map(str, case.data):
            names.append(group)
            continue
        if isinstance(group, str):
            codes = _read_stored_column(group, fit, case, is_from_fit=is_from_fit)
        elif is_from_fit:
            codes = _expand_fitted_labels(group, fit, case)
        else:
            codes = _encode_array(group, fit, case.data)
        names.append(group if isinstance(group, str) else f"(cluster{number})")
        added_columns[names[-1]] = codes
    if added_columns and "." in find_names(parse_formula(case.formula)):
        raise ParityError(
            "with a dot in the formula, each cluster group must be the name of a column: "
            "pass covariance=parity.ClusterCovariance(name), or list the terms"
        )
    named_covariance = ClusterCovariance(*names, hc_type=covariance.hc_type)
    return replace(case, data=case.data.assign(**added_columns), covariance=named_covariance)


def _read_stored_column(name: str, fit: Any, case: Case, *, is_from_fit: bool) -> Any:
    """Return the codes of a column that the fit stores, and the case's data lacks."""
    if is_from_fit and detect_library(fit) == "pyfixest" and (stored_data := read_feols_state(fit).data) is not None:
        return _expand_fitted_labels(stored_data[name], fit, case)
    if isinstance(fit, Fit) and not fit.state.from_arrays and name in fit.state.source.names:
        return _encode_array(np.asarray(fit.state.source.read_raw_column(name)), fit, case.data)
    raise ParityError(f"the cluster column {name!r} is not in the data: add it to data=")


def _encode_array(labels: Any, fit: Any, data: pd.DataFrame) -> Any:
    if np.shape(labels) != (len(data),):
        raise ParityError(
            f"each cluster group must have one label for each of the data's {len(data)} rows, "
            f"but one has shape {np.shape(labels)}"
        )
    # The table that is rebuilt from a parity fit has lost the index.
    if isinstance(labels, pd.Series) and not (isinstance(fit, Fit) and labels.index.equals(_get_source_index(fit))):
        require_same_index({"data": data, "the cluster group": labels})
    return encode_labels(labels)


def _get_source_index(fit: Fit) -> pd.Index | None:
    return None if fit.state.from_arrays else fit.state.source.index


def _expand_fitted_labels(labels: Any, fit: Any, case: Case) -> Any:
    """Return a code for each row of the data. The rows that the library dropped share the code 0."""
    codes = np.zeros(len(case.data))
    codes[_find_fitted_rows(fit, case, len(labels))] = encode_labels(labels)
    return codes


def _find_fitted_rows(fit: Any, case: Case, label_count: int) -> IndexArray:
    selection = find_row_selection(fit)
    if label_count == len(case.data):
        return np.arange(label_count)
    if selection is not None and (selection.input_count, len(selection.indices)) == (len(case.data), label_count):
        return selection.indices
    r_rows = build_model_arrays(case).row_indices  # The fit does not record a subset.
    if len(r_rows) != label_count:
        raise ParityError(
            f"the fit has cluster labels for {label_count} rows, but R fits {len(r_rows)} of the data's "
            f"{len(case.data)}: pass covariance=parity.ClusterCovariance(name) too"
        )
    return r_rows
