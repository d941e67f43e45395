"""The conversion of whatever a user's code returns to values by quantity."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.result import LIBRARY_KEY, QuantityValues
from parity.core.subject import InvalidResultError
from parity.design.model_arrays import build_model_arrays
from parity.errors import ParityError
from parity.quantities import QUANTITIES
from parity.subjects.arrays import extract_linregress_values, extract_lstsq_values, extract_sklearn_values
from parity.subjects.conversion import collect_quantities
from parity.subjects.validation import find_aliased_quantity, validate_entries

_ADAPTER_MODULES = {"parity": "parity_lm", "statsmodels": "statsmodels", "pyfixest": "pyfixest"}
_QUANTITY_SYNONYMS = {"coefficients": "coef", "hatvalues": "hat_values"}
_KNOWN_KEYS = {*QUANTITIES, *_QUANTITY_SYNONYMS}
_LABEL_QUANTITIES = ("rows", "names", "anova_terms", "drop1_terms")


def detect_library(result: object) -> str | None:
    """Return the name of the supported library that defines the class of `result` or one of its bases."""
    packages = [base.__module__.partition(".")[0] for base in type(result).__mro__]
    return next((package for package in packages if package in (*_ADAPTER_MODULES, "sklearn", "scipy")), None)


def extract_values(result: Any, case: Case, *, compare_labels: bool = True) -> QuantityValues:
    """Return the quantities in `result`, and under `LIBRARY_KEY` the name of its library if that is a supported one.

    Parameters
    ----------
    result : object
        Coefficients, a mapping by quantity, or a fitted model.
    case : Case
        The case that was fitted.
    compare_labels : bool
        False if the subject received bare arrays, so that its row and column labels cannot be R's.

    Raises
    ------
    InvalidResultError
        If `result` has another type, a key that is not a quantity, or a value of None.
    """
    library = detect_library(result)
    values = _extract_quantities(result, library, case, compare_labels=compare_labels)
    return values if library is None else values | {LIBRARY_KEY: library}


def _extract_quantities(result: Any, library: str | None, case: Case, *, compare_labels: bool) -> QuantityValues:
    if library == "parity" and hasattr(result, "slope"):
        result = [result.intercept, result.slope]
    elif library in _ADAPTER_MODULES and not isinstance(result, pd.DataFrame):
        adapter = import_module(f"parity.subjects.{_ADAPTER_MODULES[library]}")
        values: QuantityValues = adapter.extract_values(result, case)
        if library == "parity" and result.state.frame.length != len(case.data):
            values.pop("rows", None)  # its row indices refer to another frame
        return {name: value for name, value in values.items() if compare_labels or name not in _LABEL_QUANTITIES}
    elif library == "sklearn":
        return extract_sklearn_values(result, case)
    elif library == "scipy" and hasattr(result, "intercept_stderr"):
        return extract_linregress_values(result)
    if _is_lstsq_result(result):
        return extract_lstsq_values(result)
    return _convert_mapping(_convert_to_mapping(result, case), compare_labels=compare_labels)


def _is_lstsq_result(result: object) -> bool:
    """Return whether `result` has the shape of (solution, residuals, rank, singular values)."""
    if not isinstance(result, tuple) or len(result) != 4:
        return False
    if (fields := getattr(result, "_fields", None)) and (fields[2] != "rank" or fields[0] in _KNOWN_KEYS):
        return False
    return not _is_scalar(result[0]) and _is_scalar(result[2])


def _is_scalar(value: object) -> bool:
    return not isinstance(value, list | tuple | Mapping) and not getattr(value, "shape", ())


def _convert_to_mapping(result: Any, case: Case) -> dict[str, Any]:
    """Return `result` by quantity, or raise `InvalidResultError` for an entry that would not be compared."""
    entries = result._asdict() if hasattr(result, "_asdict") else result
    if not isinstance(entries, Mapping):
        return {"coef": result}
    if not entries:
        raise InvalidResultError("the result is empty: return the coefficients under the key 'coef'")
    if _holds_coefficients(entries, case):
        if missing_names := [name for name, value in entries.items() if value is None]:
            raise InvalidResultError(
                f"the result has None for {missing_names[0]!r}: return NaN for a coefficient that cannot be estimated"
            )
        return {"coef": result}
    for synonym, name in _QUANTITY_SYNONYMS.items():
        if synonym in entries and name in entries:
            raise InvalidResultError(f"the result has both {name!r} and its synonym {synonym!r}: remove one")
    mapping = {_QUANTITY_SYNONYMS.get(key, key): value for key, value in entries.items()}
    validate_entries(mapping)
    return {str(name): value for name, value in mapping.items()}


def _holds_coefficients(entries: Mapping[Any, Any], case: Case) -> bool:
    """Return whether `entries` holds coefficients by name, rather than values by quantity."""
    if not all(map(_is_scalar, entries.values())):
        return False
    quantity_keys = entries.keys() & _KNOWN_KEYS
    if not quantity_keys and not all(map(find_aliased_quantity, entries)):
        return True
    try:
        column_names = set(build_model_arrays(case).matrix.names)
    except ParityError:
        column_names = set(case.data.columns)
    has_all_columns = len(entries) == len(column_names)
    if not quantity_keys:
        return has_all_columns or entries.keys() <= column_names
    return quantity_keys <= column_names and (has_all_columns or len(quantity_keys) < len(entries))


def _convert_mapping(mapping: dict[str, Any], *, compare_labels: bool) -> QuantityValues:
    coef = mapping.get("coef", ())
    if isinstance(coef, Mapping):
        coef = mapping["coef"] = pd.Series(dict(coef))
    if not (isinstance(coef, int | float | list | tuple) or hasattr(coef, "__array__")):
        raise InvalidResultError(
            f"expected coefficients, a mapping by quantity or a fitted model, not {type(coef).__name__}"
        )
    if compare_labels and isinstance(coef, pd.Series | pd.DataFrame) and coef.index.inferred_type == "string":
        mapping = {"names": coef.index} | mapping
    values = collect_quantities({name: partial(mapping.get, name) for name in mapping})
    if np.shape(values.get("f_statistic", 0)) == (3,) and np.ndim(values.get("coef", ())) == 1:
        values["f_statistic"] = np.array(values["f_statistic"][0])  # of R's (value, numdf, dendf)
    return values
