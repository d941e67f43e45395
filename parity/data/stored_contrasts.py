"""The contrasts that an R file stores with a factor, which `read_table` puts in `DataFrame.attrs["contrasts"]`.

That entry maps a column name to a dict with the factor's `levels` and `ordered` flag, and either the name of a
`function` or a `matrix` (a list of rows) with its `column_names`. It maps the file's other factors to None.
"""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from parity.data.vectors import Contrast, Factor, RType, RValue, Vector
from parity.errors import ParityError, ParityWarning

_SCHEME_BY_FUNCTION = {f"contr.{scheme}": scheme for scheme in ("treatment", "sum", "helmert", "poly", "SAS")}


def attach_stored_contrast(value: RValue, name: str, attrs: Mapping[Hashable, Any]) -> RValue:
    """Return the column `name` with the contrast that `attrs` stores for it, or unchanged if there is none.

    Warns
    -----
    ParityWarning
        If the levels or the name of the factor have changed since it was read, so that its contrast is not applied.

    Raises
    ------
    ParityError
        If the stored contrast is neither a supported function nor a numeric matrix.
    """
    stored_by_name = attrs.get("contrasts")
    if not isinstance(stored_by_name, Mapping) or not isinstance(value, Factor) or value.kind == RType.TEXT:
        return value
    stored = stored_by_name.get(name)
    if _has_same_levels(stored, value):
        return replace(value, contrast=_parse_stored_contrast(stored_by_name[name], name))
    if isinstance(stored, Mapping) and "levels" in stored:
        message = (
            f"the levels of {name!r} have changed since it was read, so its stored contrasts are dropped: "
            f"delete data.attrs['contrasts'][{name!r}], and pass `contrasts` if you need others than the default"
        )
        warnings.warn(message, ParityWarning, stacklevel=2)
    elif name not in stored_by_name:
        for stored_name, other in stored_by_name.items():
            if _has_same_levels(other, value):
                message = (
                    f"{name!r} has the levels of {stored_name!r}, but stored contrasts do not follow a renamed or "
                    f"copied column: set data.attrs['contrasts'][{name!r}] to the entry of {stored_name!r}, or to None"
                )
                warnings.warn(message, ParityWarning, stacklevel=2)
                break
    return value


def _has_same_levels(stored: object, factor: Factor) -> bool:
    if not isinstance(stored, Mapping) or not isinstance(stored.get("levels"), list | tuple):
        return False
    return tuple(stored["levels"]) == factor.levels and bool(stored.get("ordered")) == (factor.kind == RType.ORDERED)


def _parse_stored_contrast(stored: Mapping[str, Any], name: str) -> Contrast:
    function_name = stored.get("function")
    if isinstance(function_name, str) and function_name in _SCHEME_BY_FUNCTION:
        return Contrast(_SCHEME_BY_FUNCTION[function_name])
    try:
        matrix = np.array(stored["matrix"], float)
        _, column_count = matrix.shape
        column_names = tuple(map(str, stored.get("column_names") or ()))
    except KeyError, TypeError, ValueError:
        description = repr(function_name) if function_name else "not a dense numeric matrix"
        raise ParityError(
            f"the stored contrast of {name!r} is {description}, and only {', '.join(_SCHEME_BY_FUNCTION)} and "
            f"matrices are supported: store a matrix in R, or delete data.attrs['contrasts'][{name!r}]"
        ) from None
    return Contrast(Vector(matrix, names=column_names or None), column_count)
