"""Diagnostic rules for a subject that fits other rows or other terms than R."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from parity.design.model_arrays import build_model_arrays
from parity.errors import ParityError
from parity.formula.deparse import deparse_name
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis.refitting import compress_problem, find_subject_columns, is_nearly_dependent, solve_scaled
from parity.verify.diagnosis.rules import ModelChange, RuleRegistry, is_close, reproduces_difference
from parity.verify.elementwise import is_within_tolerance

RULES = RuleRegistry()
ZERO_WEIGHT_ROWS_CAUSE = "rows of zero weight are left out"
_OTHER_ROWS_CAUSE = "other rows are used"
_MAX_ADDED_TERM_CANDIDATES = 12


@RULES.register(
    "the subset is ignored", "rows coef", "Fit only the rows that `subset` selects.", change=ModelChange.ROWS
)
def _ignores_subset(comparison: Comparison) -> bool:
    if not comparison.case.subset:
        return False
    arrays = build_model_arrays(replace(comparison.case, subset=None))
    if len(arrays.X) == len(comparison.model_arrays.X):
        return False
    if "rows" in comparison.actual:
        return np.array_equal(comparison.actual["rows"], arrays.row_indices)
    return reproduces_difference(comparison, "coef", solve_scaled(*compress_problem(arrays)))


@RULES.register_per_quantity(
    ZERO_WEIGHT_ROWS_CAUSE,
    "rows residuals",
    "R lists such a row and gives it a residual, although it does not affect the fit.",
)
def omits_zero_weight_rows(comparison: Comparison, name: str) -> bool:
    """Return whether `rows` or `residuals` is R's on the rows of positive weight, within its tolerance."""
    arrays, expected = comparison.model_arrays, comparison.expected[name]
    if isinstance(arrays.positive_weight_rows, slice):
        return False
    weights = np.asarray(arrays.weights)
    indices = np.flatnonzero(arrays.insert_excluded_rows(weights, 0) if name == "residuals" else weights)
    tolerance = np.broadcast_to(comparison.get_tolerance(name), expected.shape)
    return is_within_tolerance(comparison.actual[name], expected[indices], tolerance[indices])


@RULES.register(
    _OTHER_ROWS_CAUSE, "rows", "R drops just the rows with NA in a variable of the formula.", change=ModelChange.ROWS
)
def _treats_incomplete_rows_differently(comparison: Comparison) -> bool:
    differing_rows = np.setxor1d(comparison.actual["rows"].astype(int), comparison.model_arrays.row_indices)
    is_incomplete = comparison.case.data.iloc[differing_rows].isna().any(axis=1)
    return len(differing_rows) > 0 and bool(is_incomplete.all())


@RULES.register(
    _OTHER_ROWS_CAUSE, "rows", "Give R and the fit the same rows, in the same order.", change=ModelChange.ROWS
)
def _uses_other_rows(comparison: Comparison) -> bool:
    return not np.array_equal(comparison.actual["rows"], comparison.expected["rows"])


@RULES.register(
    "a term is omitted",
    "names design coef",
    "The coefficients are those of a model with fewer terms: fit the same formula on both sides.",
    change=ModelChange.COLUMNS,
)
def _omits_term(comparison: Comparison) -> bool:
    arrays, actual = comparison.model_arrays, comparison.actual
    kept_columns = find_kept_columns(comparison.expected)
    omitted_count = arrays.X.shape[1] - len(actual["coef"])
    if omitted_count <= 0:
        return False
    all_columns = set(range(arrays.X.shape[1]))
    term_columns = [set(range(columns.start, columns.stop)) for columns in arrays.term_columns]
    if "names" in actual:
        candidates = [find_subject_columns(comparison)]
    else:  # Any one term, or the last few.
        omissions = [*term_columns, set(range(len(actual["coef"]), len(all_columns)))]
        candidates = [sorted(all_columns - omitted) for omitted in omissions if len(omitted) == omitted_count]
    X, Y = compress_problem(arrays)
    for columns in candidates:
        omitted = all_columns - set(columns)
        omits_whole_terms = omitted == set().union(*(term for term in term_columns if term <= omitted))
        if not (omits_whole_terms and omitted.intersection(kept_columns)):
            continue
        if is_close(actual["coef"], solve_scaled(X[:, columns], Y), digits=6):
            return not is_nearly_dependent(X, sorted(omitted), columns)
    return False


@RULES.register(
    "a term is added",
    "names design coef",
    "The coefficients are those of a model with more terms: fit the same formula on both sides.",
    change=ModelChange.COLUMNS,
)
def _adds_term(comparison: Comparison) -> bool:
    case, actual = comparison.case, comparison.actual
    if len(actual["coef"]) <= len(comparison.expected["coef"]):
        return False
    for added_terms in _generate_added_terms(comparison):
        with suppress(ParityError, ValueError):
            arrays = build_model_arrays(replace(case, formula=f"{case.formula} + {added_terms}"))
            names = list(arrays.matrix.names)
            if len(names) != len(actual["coef"]):
                continue
            order = [names.index(name) for name in actual.get("names", names)]
            if is_close(actual["coef"], solve_scaled(*compress_problem(arrays))[order], digits=6):
                return True
    return False


def _generate_added_terms(comparison: Comparison) -> Iterator[str]:
    """Yield the terms of the subject's extra labels, or else each column of the data that the model does not name."""
    data, actual, r_names = comparison.case.data, comparison.actual, comparison.expected["names"]
    column_names = [deparse_name(str(name)) for name in data]
    if "names" not in actual:
        used_names = {variable.text for variable in comparison.model_arrays.frame.terms.variables}
        unused_columns = [(name, column) for name, (_, column) in zip(column_names, data.items(), strict=True)]
        unused_columns = [(name, column) for name, column in unused_columns if name not in used_names]
        added_count = len(actual["coef"]) - len(r_names)
        for name, column in unused_columns[:_MAX_ADDED_TERM_CANDIDATES]:
            # A column of identifiers would make a model matrix with a column for each row.
            if column.dtype.kind in "iuf" or column.nunique() <= added_count + 1:
                yield name
        return

    def remove_level(label: str) -> str:
        variable_names = [name for name in column_names if label.startswith(name) and "(" not in label]
        return max(variable_names, key=len, default=label[: label.rfind(")") + 1] or label)

    extra_labels = [label for label in actual["names"] if label not in r_names]
    yield " + ".join(dict.fromkeys(":".join(map(remove_level, label.split(":"))) for label in extra_labels))
