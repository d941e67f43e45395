"""The conversion of the arguments of `assert_matches_r` to a case and the fit's values."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from parity.core.blocks import store_array
from parity.core.case import Case
from parity.core.covariance import ClusterCovariance, parse_covariance
from parity.core.options import LM_OPTION_DEFAULTS, ROW_OPTIONS
from parity.core.result import QuantityValues
from parity.data.columns import ColumnSource
from parity.data.names import resolve_column_name
from parity.design.model_arrays import build_model_arrays, suppress_numeric_warnings
from parity.errors import ParityError
from parity.formula.hypothesis import parse_hypothesis
from parity.formula.parser import parse_expression, parse_formula
from parity.formula.syntax import find_names
from parity.quantities import QUANTITIES
from parity.regression.lm.fit import Fit
from parity.subjects.arrays import require_sklearn_regression
from parity.subjects.conversion import INFERENCE_OPTIONS, convert_to_frame
from parity.subjects.estimators import COVARIANCE_QUANTITIES, read_covariance
from parity.subjects.model_introspection import extract_model_arguments, find_row_selection
from parity.subjects.results import detect_library, extract_values
from parity.testing import current_test
from parity.testing.cluster_columns import attach_covariance

_OPTIONS = (*LM_OPTION_DEFAULTS, "new", *INFERENCE_OPTIONS, "diagnostics")


def inspect_fit(fit: Any, formula: str | None = None, data: Any = None, **options: Any) -> tuple[Case, QuantityValues]:
    """Return the case that R fits and the values of `fit`. The snippets in failure reports call this function.

    The arguments are those of `assert_matches_r`. `ParityError` is raised if they do not describe a linear model.
    """
    case = build_fit_case(fit, formula, data, options)
    return case, extract_fit_values(fit, case, has_own_data=data is not None)


def extract_fit_values(fit: Any, case: Case, *, has_own_data: bool) -> QuantityValues:
    """Return the values of `fit` for its `case`. `has_own_data` means that the caller passed the rows."""
    # A typo that R and the subject both refuse must not count as agreement.
    arrays = build_model_arrays(case)
    if case.hypothesis is not None:
        parse_hypothesis(case.hypothesis, arrays.matrix.names)
    with suppress_numeric_warnings():
        values = {name: store_array(value) for name, value in extract_values(fit, case).items()}
    _require_requested_values(case, values)
    selection = find_row_selection(fit)
    # With another row count, the indices refer to another frame.
    if has_own_data and selection is not None and selection.input_count == len(case.data):
        values["rows"] = selection.indices.astype(float)
    return values


def _require_requested_values(case: Case, values: QuantityValues) -> None:
    """Raise `ParityError` if an option would have no effect, because the fit gives none of its quantities."""
    prefixes_by_option: dict[str, tuple[str, ...]] = {
        f"diagnostics={name!r}": (f"{name}_",) for name in case.diagnostics
    }
    if case.covariance is not None:
        prefixes_by_option["covariance="] = (*COVARIANCE_QUANTITIES, "hypothesis_", "anova_")
    if case.hypothesis is not None:
        prefixes_by_option["hypothesis="] = ("hypothesis_",)
    if case.ss_type is not None:
        prefixes_by_option["ss_type="] = ("anova_",)
    for option, prefixes in prefixes_by_option.items():
        if not any(name.startswith(prefixes) for name in values):
            example = next(name for name in QUANTITIES if name.startswith(prefixes))
            raise ParityError(
                f"the fit gives no quantity that depends on {option}: pass a mapping with one such as {example!r}, "
                "or remove the option"
            )


def build_fit_case(fit: Any, formula: str | None, data: Any, options: dict[str, Any]) -> Case:
    """Return the case that R fits, given the arguments of `assert_matches_r`."""
    if isinstance(fit, Fit):
        fit.state.require_rows_in_memory("assert_matches_r")
    if unknown := options.keys() - set(_OPTIONS):
        raise ParityError(f"assert_matches_r has no option {min(unknown)!r}: it takes {', '.join(_OPTIONS)}")
    if detect_library(fit) == "sklearn":
        require_sklearn_regression(fit)
    frame = None if data is None else convert_to_frame(data, partial(_select_used_names, fit, formula, options))
    arguments = extract_model_arguments(fit, formula=formula, data=frame)
    if frame is not None:
        arguments = _replace_data(arguments, frame, options)
    arguments |= options | ({} if formula is None else {"formula": formula})
    if missing := [name for name in ("formula", "data") if name not in arguments]:
        raise ParityError(f"this {type(fit).__name__} does not carry its {' or '.join(missing)}: pass {missing[0]}=")
    if not isinstance(arguments["formula"], str):
        raise ParityError(f"the formula must be text, not {type(arguments['formula']).__name__}")
    for option in ROW_OPTIONS:
        if not isinstance(arguments.get(option), str | None):
            arguments |= _add_option_column(option, arguments)
    if arguments.get("new") is not None:
        arguments["new"] = convert_to_frame(arguments["new"])
    is_from_fit = "covariance" not in options
    if is_from_fit:
        covariance = read_covariance(fit, detect_library(fit), arguments["data"])
    else:
        covariance = parse_covariance(arguments.pop("covariance"))
    name = current_test.running_test.item.name if current_test.running_test else "the fit"
    return attach_covariance(Case(name, **arguments, private=True), covariance, fit, is_from_fit=is_from_fit)


def _replace_data(model_arguments: dict[str, Any], data: pd.DataFrame, options: dict[str, Any]) -> dict[str, Any]:
    """Substitute `data` for the model's own frame, keeping the row options that were columns of that frame."""
    model_data = model_arguments.get("data", data)
    for name, column in model_arguments.pop("added_columns", {}).items():
        if name in data:
            continue
        if len(column) != len(data):
            raise ParityError(f"the formula's array {name} has {len(column)} rows, not {len(data)}: add it to data")
        data = data.assign(**{name: column.array})
    absent_columns = [
        option
        for option in ROW_OPTIONS
        if model_arguments.get(option) in model_data and model_arguments[option] not in data
    ]
    if len(model_data) != len(data) and (unmatched := [option for option in absent_columns if option not in options]):
        raise ParityError(
            f"the fit has {unmatched[0]} for {len(model_data)} rows, not {len(data)}: pass {unmatched[0]}= too"
        )
    return (
        model_arguments
        | {option: model_data[model_arguments[option]].to_numpy() for option in absent_columns}
        | {"data": data}
    )


def _add_option_column(option: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Add an array of weights, subset or offset to the data as a column, since a `Case` refers to it by name."""
    if "." in find_names(parse_formula(arguments["formula"])):
        raise ParityError(f"with a dot in the formula, {option} must be the name of a column")
    data, table, name = arguments["data"], ColumnSource(arguments["data"]), f"({option})"
    if len(table.add_array_argument(arguments[option], option)) != len(data):
        raise ParityError(f"{option} must have a value for each of the data's {len(data)} rows")
    column = table.sources[name]
    return {option: name, "data": data.assign(**{name: getattr(column, "array", np.ravel(column))})}


def _select_used_names(fit: Any, formula: str | None, options: dict[str, Any], names: list[str]) -> list[str]:
    """Return the columns to collect from a lazy frame: those that the model uses, or all if that is unknown."""
    codes = [options.get(option) for option in ROW_OPTIONS]
    if isinstance(fit, Fit):
        formula = fit.state.spec.formula if formula is None else formula
        codes += [getattr(fit.state.options, option) for option in ROW_OPTIONS if option not in options]
    elif detect_library(fit) in ("statsmodels", "pyfixest"):
        return names
    if not isinstance(formula, str):
        return names
    used_names = set(find_names(parse_formula(formula)))
    for code in codes:
        if isinstance(code, str):
            used_names.update([code] if code in names else find_names(parse_expression(code)))
    if isinstance(covariance := options.get("covariance"), ClusterCovariance):
        used_names.update(group for group in covariance.groups if isinstance(group, str))
    if "." in used_names:
        return names
    used_columns = used_names | {resolve_column_name(name, names) for name in used_names}
    return [name for name in names if name in used_columns]
