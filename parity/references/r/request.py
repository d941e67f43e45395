"""The request that R receives for a case.

The formula parser only validates the code and selects the columns. Code is sent as the user wrote it, and every
value comes from `parity.references.r.columns`.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.covariance import ClusterCovariance, NeweyWestCovariance
from parity.core.options import ROW_OPTIONS
from parity.errors import FormulaError, ParityError
from parity.formula.deparse import deparse_name
from parity.formula.functions.registry import CONTRAST_NAMES
from parity.formula.parser import parse_expression, parse_formula
from parity.formula.syntax import Formula, Member, Node, find_names, walk
from parity.references.r.columns import TableSerializer, serialize_contrast_matrix
from parity.references.r.serialization import Entry, RType, make_setting

_NA_ACTIONS = ("omit", "exclude", "fail")
_CONTRAST_FUNCTIONS = sorted(name for name in CONTRAST_NAMES if name.startswith("contr."))
_RESERVED_WORD_PATTERN = r"if|else|repeat|while|function|for|in|next|break|TRUE|FALSE|NULL|Inf|NaN|NA|NA_[a-z]+_"


@lru_cache(maxsize=2)
def build_request(case: Case) -> tuple[Entry, ...]:
    """Return everything that R's result for `case` depends on.

    Raises
    ------
    ParityError
        If the parser rejects any code of the case, or if a column or an option has no R equivalent.
    """
    data = TableSerializer("data", case.data)
    formulas = {name: code for name, code in (("formula", case.formula), ("nested", case.nested)) if code}
    expressions = {
        option: deparse_name(code) if code in data.column_names else code
        for option in ROW_OPTIONS
        if (code := getattr(case, option))
    }
    trees: list[Formula | Node] = [*map(parse_formula, formulas.values()), *map(parse_expression, expressions.values())]
    used_names = {name for tree in trees for name in find_names(tree)}
    table_names = {node.table for tree in trees for node in walk(tree) if isinstance(node, Member)}
    for name in _CONTRAST_FUNCTIONS:
        if name in used_names and name in data.column_names:
            raise FormulaError(f"the column {name!r} has the name of a contrast function: rename it")

    entries = [make_setting(name, code) for name, code in (formulas | expressions).items()]
    entries += [
        make_setting("na_action", _get_na_function_name(case.na_action)),
        make_setting("tables", *sorted(table_names)),
        _make_numeric_setting("tol", case.tol),
        _make_numeric_setting("rows", data.count_rows()),
    ]
    columns = _serialize_used_columns(data, used_names)
    entries += columns
    entries += _serialize_stored_contrasts(case.data, columns)
    new_columns = []
    if case.new is not None:
        new_data = TableSerializer("new", case.new)
        entries.append(_make_numeric_setting("new_rows", new_data.count_rows()))
        new_columns = _serialize_used_columns(new_data, used_names)
        entries += new_columns
    if _has_r_spellings(columns, used_names) or _has_r_spellings(new_columns, used_names):
        formula_names = {name for tree in trees[: len(formulas)] for name in find_names(tree)}
        _reject_two_spellings_with_dot(formula_names, data.column_names)
        entries.append(make_setting("formula_names", *sorted(formula_names)))
    entries += [_serialize_contrast(name, contrast) for name, contrast in sorted((case.contrasts or {}).items())]
    entries += _serialize_covariance(case, data)
    entries += _serialize_test_settings(case)
    return tuple(entries)


def _serialize_covariance(case: Case, data: TableSerializer) -> Iterator[Entry]:
    """Yield the settings of the estimator. Cluster columns have a section of their own, so `.` is unaffected."""
    match case.covariance:
        case ClusterCovariance(groups=names, hc_type=hc_type):
            yield make_setting("covariance", "cluster")
            yield make_setting("hc_type", hc_type)
            for name in names:
                if name not in data.column_names:
                    raise ParityError(f"the cluster column {name!r} is not in the data")
                column = data.serialize_column(name)
                if column.numbers.shape != (data.count_rows(),):
                    raise ParityError(f"the cluster column {name!r} must have one label for each row of the data")
                yield column._replace(section="cluster")
        case NeweyWestCovariance(lag=lag, prewhite=prewhite, adjust=adjust):
            yield make_setting("covariance", "newey_west")
            if lag is not None:
                yield _make_numeric_setting("lag", lag)
            yield Entry("case", "prewhite", RType.LOGICAL, np.array([prewhite], float))
            yield Entry("case", "adjust", RType.LOGICAL, np.array([adjust], float))
        case str(hc_type):
            yield make_setting("covariance", str(hc_type))


def _serialize_test_settings(case: Case) -> Iterator[Entry]:
    if case.hypothesis is not None:
        restrictions = (case.hypothesis,) if isinstance(case.hypothesis, str) else case.hypothesis
        yield make_setting("hypothesis", *restrictions)
    if case.ss_type is not None:
        yield _make_numeric_setting("ss_type", case.ss_type)
    if case.diagnostics:
        yield make_setting("diagnostics", *case.diagnostics)


def _make_numeric_setting(name: str, number: float) -> Entry:
    return Entry("case", name, RType.DOUBLE, np.array([number], float))


def _serialize_used_columns(table: TableSerializer, used_names: set[str]) -> list[Entry]:
    names = table.column_names
    if "." not in used_names:
        absent_names = used_names.difference(names)
        names = sorted(
            name
            for name in names
            if name in used_names or any(_could_be_spelled(name, absent_name) for absent_name in absent_names)
        )
    return [table.serialize_column(name) for name in names]


def _has_r_spellings(columns: list[Entry], used_names: set[str]) -> bool:
    absent_names = used_names.difference(column.name for column in columns)
    return any(_could_be_spelled(column.name, name) for name in absent_names for column in columns)


def _reject_two_spellings_with_dot(formula_names: set[str], column_names: list[str]) -> None:
    """Raise if `.` is used and a column has two spellings: R would need two columns, and `.` would include both."""
    if "." not in formula_names:
        return
    for column_name, name in product(formula_names.intersection(column_names), formula_names.difference(column_names)):
        if _could_be_spelled(column_name, name):
            raise FormulaError(f"a formula with `.` spells the column {column_name!r} as {name} too: use one spelling")


def _could_be_spelled(column_name: str, name: str) -> bool:
    """Return whether `make.names` might change `column_name` to `name`. R decides among these candidates."""
    if name == "." or not ("." in name or name.startswith("X")):
        return False
    pattern = "".join("[^A-Za-z0-9_]" if character == "." else re.escape(character) for character in name)
    spellings = [column_name]
    if not re.match("[A-Za-z]", column_name):
        spellings.append(f"X{column_name}")
    elif re.fullmatch(_RESERVED_WORD_PATTERN, column_name):
        spellings.append(f"{column_name}.")
    return any(re.fullmatch(pattern, spelling) for spelling in spellings)


def _serialize_stored_contrasts(table: Any, columns: list[Entry]) -> Iterator[Entry]:
    """Yield the contrasts that `read_table` stored in `table.attrs`. R applies those whose levels still match."""
    stored_by_name = table.attrs.get("contrasts") if isinstance(table, pd.DataFrame) else None
    if not isinstance(stored_by_name, Mapping):
        return
    for column in columns:
        stored = stored_by_name.get(column.name)
        if not isinstance(stored, Mapping) or not isinstance(stored.get("levels"), list | tuple):
            continue
        if column.r_type is not (RType.ORDERED if stored.get("ordered") else RType.FACTOR):
            continue
        levels = tuple(map(str, stored["levels"]))
        if column.numeric_levels is None and column.strings != levels:
            continue
        contrast = stored.get("function")
        if contrast is None and (contrast := stored.get("matrix")) is not None and stored.get("column_names"):
            contrast = pd.DataFrame(contrast, columns=stored["column_names"])
        yield Entry("stored_levels", column.name, RType.STRINGS, strings=levels)
        yield _serialize_contrast(column.name, contrast)._replace(section="stored_contrasts")


def _get_na_function_name(na_action: str) -> str:
    action = str(na_action).removeprefix("na.")
    if action not in _NA_ACTIONS:
        raise ParityError(f"na_action must be one of {', '.join(_NA_ACTIONS)}, not {na_action!r}")
    return f"na.{action}"


def _serialize_contrast(factor_name: str, contrast: Any) -> Entry:
    if not isinstance(contrast, str):
        return serialize_contrast_matrix(factor_name, contrast)
    function_name = "contr." + contrast.removeprefix("contr.")
    if function_name not in _CONTRAST_FUNCTIONS:
        supported = ", ".join(_CONTRAST_FUNCTIONS)
        raise FormulaError(f"the contrast {contrast!r} is not supported: use {supported} or a matrix")
    return Entry("contrasts", factor_name, RType.STRINGS, strings=(function_name,))
