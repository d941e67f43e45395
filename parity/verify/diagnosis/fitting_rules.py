"""Diagnostic rules for differences in the design columns and the coefficients."""

import numpy as np

from parity.core.blocks import is_all_true, map_rows, multiply_rows
from parity.core.finding import Cause
from parity.data.arrays import FloatArray
from parity.formula.syntax import Call, Chain, Literal, Name
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis.alternatives import matches_reordered_anova
from parity.verify.diagnosis.refitting import (
    compress_problem,
    find_subject_columns,
    generate_min_norm_solutions,
    generate_recoded_designs,
    is_nearly_dependent,
    scale_problem,
    solve_least_squares,
    solve_scaled,
)
from parity.verify.diagnosis.rules import (
    ModelChange,
    RuleRegistry,
    compute_sqrt_weights,
    is_close,
    iterate_input_columns,
    reproduces_difference,
)
from parity.verify.elementwise import is_within_tolerance
from parity.verify.tolerances.bounds import compute_condition_number

RULES = RuleRegistry()
XOR_CAUSE = Cause("^ is read as XOR", "In Python ^ is exclusive or: write I(x**2) where R has I(x^2).")
_DESIGN_QUANTITIES = "names design coef"


@RULES.register(XOR_CAUSE.name, _DESIGN_QUANTITIES, XOR_CAUSE.remedy, change=ModelChange.COLUMNS)
def _reads_power_as_xor(comparison: Comparison) -> bool:
    arrays = comparison.model_arrays
    X, terms = arrays.X, arrays.frame.terms
    for columns, term in zip(arrays.term_columns, terms.terms, strict=True):
        match [terms.variables[index] for index in term]:
            case [Call("I", ((_, Chain(Name(column_name), (("^", Literal(float(exponent))),))),))]:
                base = comparison.case.data[column_name].to_numpy()[arrays.row_indices]
                X = map_rows(np.copy, X)
                X[:, columns.start] = base.astype(int) ^ int(exponent)
    if X is arrays.X or is_all_true(np.equal, X, arrays.X):
        return False
    coef = solve_least_squares(comparison, X)
    candidates = {"design": X, "coef": coef, "residuals": arrays.targets[:, 0] - multiply_rows(X, coef)}
    actual = comparison.actual
    return any(name in actual and is_close(actual[name], value, digits=5) for name, value in candidates.items())


@RULES.register(
    "the standard deviation divides by n",
    "design response coef",
    "R's sd() and scale() divide by n − 1: pass ddof=1.",
    change=ModelChange.COLUMNS,
)
def _uses_population_sd(comparison: Comparison) -> bool:
    row_count = len(comparison.case.data)
    has_difference = False
    for actual, expected in zip(*map(iterate_input_columns, (comparison.actual, comparison.expected)), strict=True):
        if is_close(actual, expected, digits=11):
            continue
        if not is_close(actual, expected * np.sqrt(row_count / (row_count - 1)), digits=11):
            return False
        has_difference = True
    return has_difference


@RULES.register(
    "the fit was made from other data",
    "design response",
    "A column that the formula only names holds other values than R was given. Was the data edited after the fit?",
    change=ModelChange.COLUMNS,
)
def _uses_other_data(comparison: Comparison) -> bool:
    actual, expected = comparison.actual, comparison.expected
    response_node = comparison.model_arrays.frame.terms.variables[0]
    is_data_column = [isinstance(response_node, Name), *(name in comparison.case.data for name in expected["names"])]
    has_same_rows = "rows" not in actual or np.array_equal(actual["rows"], expected["rows"])
    if (
        actual["names"] != expected["names"]
        or not has_same_rows
        or any(actual[name].shape != expected[name].shape for name in ("response", "design"))
    ):
        return False
    columns = zip(is_data_column, iterate_input_columns(actual), iterate_input_columns(expected), strict=True)
    return any([is_data and not np.array_equal(left, right) for is_data, left, right in columns])  # noqa: C419 - the zip must reach its end


@RULES.register_per_quantity(
    "levels are in another order",
    "names coef",
    "R sorts text as a, b, B, Z. Match coefficients by name.",
    ModelChange.BASIS,
)
def permutes_levels(comparison: Comparison, name: str) -> bool:
    """Return whether the subject's coefficients are R's, in another order within each term."""
    order = _find_coef_permutation(comparison, name)
    indices = list(range(len(order)))
    term_slices = comparison.model_arrays.matrix.term_slices
    return bool(order) and all(sorted(order[columns]) == indices[columns] for columns in term_slices)


@RULES.register_per_quantity(
    "terms are in another order",
    "names coef anova_terms anova_df anova_sum_sq anova_f_value anova_p_value",
    "R puts the intercept first and interactions last, and otherwise keeps the formula's order. Match coefficients by "
    "name. Sequential sums of squares depend on the order.",
    ModelChange.BASIS,
)
def permutes_terms(comparison: Comparison, name: str) -> bool:
    """Return whether the subject's coefficients, or its analysis of variance, are correct for another term order."""
    if name in ("names", "coef"):
        return bool(_find_coef_permutation(comparison, name))
    return matches_reordered_anova(comparison, name)


@RULES.register("columns have other names", "names anova_terms", "The numbers are R's: name them as R does.")
def _renames_columns(comparison: Comparison) -> bool:
    expected = comparison.expected
    has_other_names = sorted(comparison.actual["names"]) != sorted(expected["names"])
    return has_other_names and comparison.matches_value("coef", expected["coef"])


@RULES.register("an aliased coefficient is 0 where R gives NA", "coef", "Give NaN for what cannot be estimated.")
def _returns_zero_for_aliased(comparison: Comparison) -> bool:
    expected_coef = comparison.expected["coef"]
    aliased_coef = comparison.actual["coef"][np.isnan(expected_coef)]
    return not aliased_coef.any() and reproduces_difference(comparison, "coef", np.nan_to_num(expected_coef))


@RULES.register(
    "a pseudo-inverse is used where R gives NA",
    "coef rank",
    "The columns are dependent. R drops the later ones; the shortest solution shares their effect, so do not read it.",
)
def _uses_pseudo_inverse(comparison: Comparison) -> bool:
    if not _has_aliased_coef(comparison):
        return False
    arrays = comparison.model_arrays
    weighted_X, _ = scale_problem(arrays.X, arrays.targets, compute_sqrt_weights(comparison))
    column_scales = np.where(weighted_X.any(axis=0), np.abs(weighted_X).max(axis=0), 1)
    if (
        np.linalg.matrix_rank(weighted_X / column_scales, rtol=2.0**-52 * max(arrays.X.shape))
        != comparison.expected["rank"]
    ):
        return False  # The columns are only nearly dependent.
    return any(is_close(comparison.actual["coef"], coef, digits=6) for coef in generate_min_norm_solutions(comparison))


@RULES.register(
    "an aliased coefficient is left out",
    _DESIGN_QUANTITIES,
    "R lists a coefficient that it cannot estimate, as NA.",
    change=ModelChange.BASIS,
)
def _omits_aliased_coef(comparison: Comparison) -> bool:
    kept_coef = comparison.expected["coef"][find_kept_columns(comparison.expected)]
    return _has_aliased_coef(comparison) and is_close(comparison.actual["coef"], kept_coef)


@RULES.register(
    "the intercept is left out",
    _DESIGN_QUANTITIES,
    "R adds an intercept unless the formula has - 1: add a column of ones.",
    change=ModelChange.COLUMNS,
)
def _omits_intercept(comparison: Comparison) -> bool:
    arrays, actual_coef = comparison.model_arrays, comparison.actual["coef"]
    if not arrays.intercept or len(actual_coef) == 0:
        return False
    coef_through_origin = solve_least_squares(comparison, arrays.X[:, 1:])
    expected_slopes = comparison.expected["coef"][1:]  # The intercept may be fitted but not returned.
    return is_close(actual_coef, coef_through_origin) or is_close(actual_coef, expected_slopes)


@RULES.register(
    "a column is dropped that R keeps",
    _DESIGN_QUANTITIES,
    "R's test for collinearity is relative to each column's own length, so a column's units do not matter.",
    change=ModelChange.COLUMNS,
)
def _drops_estimable_column(comparison: Comparison) -> bool:
    actual, expected = comparison.actual, comparison.expected
    subject_columns, kept_columns = find_subject_columns(comparison), find_kept_columns(expected)
    if not (subject_columns and set(subject_columns) < set(kept_columns)):
        return False
    X, Y = compress_problem(comparison.model_arrays)
    reports_aliasing = len(actual["coef"]) == len(expected["coef"])
    if not (reports_aliasing or is_nearly_dependent(X, sorted({*kept_columns} - {*subject_columns}), subject_columns)):
        return False
    reduced_coef = solve_scaled(X[:, subject_columns], Y)
    return is_close(actual["coef"][find_kept_columns(actual)], reduced_coef, digits=5)


@RULES.register(
    "another reference level or contrast, with the same fitted values",
    _DESIGN_QUANTITIES,
    "R sorts text as a, b, B, Z, drops unused levels, takes the first as the reference, and gives an ordered factor "
    "polynomial contrasts. Set the levels and the contrast by hand.",
    change=ModelChange.BASIS,
)
def _uses_other_contrasts(comparison: Comparison) -> bool:
    if all(contrast is None for term in comparison.model_arrays.spec.terms for _, contrast in term):
        return False
    actual, expected = comparison.actual, comparison.expected
    if "names" in actual and sorted(actual["names"]) != sorted(expected["names"]):
        arrays = comparison.model_arrays
        numeric_names = [
            name
            for term, columns in zip(arrays.spec.terms, arrays.term_columns, strict=True)
            if all(contrast is None for _, contrast in term)
            for name in expected["names"][columns]
        ]
        if set(numeric_names) <= set(actual["names"]) and _has_same_fitted_values(comparison):
            return True
    if actual["coef"].shape != expected["coef"].shape or not _has_same_numeric_slopes(comparison):
        return False
    return any(
        reproduces_difference(comparison, "coef", solve_least_squares(comparison, X))
        for X in generate_recoded_designs(comparison)
    )


@RULES.register(
    "another basis, with the same fitted values",
    _DESIGN_QUANTITIES,
    "The columns span R's, but are scaled or combined otherwise.",
    change=ModelChange.BASIS,
)
def _uses_other_basis(comparison: Comparison) -> bool:
    actual, expected = comparison.actual, comparison.expected
    if "design" in actual:
        return not is_close(actual["design"], expected["design"]) and _has_same_fitted_values(comparison)
    return actual["names"] != expected["names"] and _has_same_fitted_values(comparison)


@RULES.register(
    "a column is read as another type",
    _DESIGN_QUANTITIES,
    "To R, numbers and dates are numeric; text, categories and truth values are factors. Convert the column.",
    change=ModelChange.COLUMNS,
)
def _reads_other_column_type(comparison: Comparison) -> bool:
    """Match a column that has a coefficient under its own name on one side, and one for each level on the other."""
    actual_names, expected_names = comparison.actual["names"], comparison.expected["names"]
    data = comparison.case.data
    for column_name in map(str, data):
        for numeric_names, factor_names in ((actual_names, expected_names), (expected_names, actual_names)):
            if column_name not in numeric_names or column_name in factor_names:
                continue
            other_names = [name for name in factor_names if name not in numeric_names and name not in data]
            if any(name.startswith(column_name) and ":" not in name[len(column_name) :][:1] for name in other_names):
                return True
    return False


@RULES.register(
    "the weights are ignored",
    "coef",
    "Multiply each row of X and y by the square root of its weight.",
    change=ModelChange.NO_WEIGHTS,
)
def _ignores_weights(comparison: Comparison) -> bool:
    arrays = comparison.model_arrays
    if arrays.weights is None:
        return False
    return reproduces_difference(comparison, "coef", solve_least_squares(comparison, arrays.X, row_scales=1))


@RULES.register(
    "the weights are squared",
    "coef",
    "Multiply each row by the square root of its weight, not by the weight.",
    change=ModelChange.SQUARED_WEIGHTS,
)
def _squares_weights(comparison: Comparison) -> bool:
    arrays = comparison.model_arrays
    if arrays.weights is None:
        return False
    coef = solve_least_squares(comparison, arrays.X, row_scales=compute_sqrt_weights(comparison) ** 2)
    return reproduces_difference(comparison, "coef", coef)


@RULES.register(
    "the offset is ignored", "coef", "Subtract the offset from y before solving.", change=ModelChange.NO_OFFSET
)
def _ignores_offset(comparison: Comparison) -> bool:
    arrays = comparison.model_arrays
    if arrays.offset is None:
        return False
    return reproduces_difference(comparison, "coef", solve_least_squares(comparison, arrays.X, Y=arrays.Y))


@RULES.register(
    "single precision",
    "coef",
    'The coefficients are 32-bit floats: compute in 64 bits, or check with precision="float32" (--precision float32).',
)
def _uses_single_precision(comparison: Comparison) -> bool:
    coef = comparison.actual["coef"]
    fits_float32 = np.array_equal(coef, coef.astype(np.float32), equal_nan=True)
    # Multiples of 1/8, such as rounded coefficients, are exact in float32 whatever precision produced them.
    is_multiple_of_eighth = np.array_equal(coef, np.rint(8 * coef) / 8, equal_nan=True)
    if not fits_float32 or is_multiple_of_eighth or not is_close(coef, comparison.expected["coef"], digits=2):
        return False
    # The normal equations lose one more factor of the condition number than the tolerance allows for.
    condition = compute_condition_number(comparison.model_arrays, find_kept_columns(comparison.expected))
    tolerance = 2.0**29 * condition * comparison.get_default_tolerance("coef")
    return is_within_tolerance(coef, comparison.expected["coef"], tolerance)


@RULES.register("the coefficients are rounded", "coef", "Keep every digit, and round only for display.")
def _rounds_coef(comparison: Comparison) -> bool:
    actual, expected = comparison.actual["coef"], comparison.expected["coef"]
    return any(np.array_equal(actual, expected.round(decimals), equal_nan=True) for decimals in range(1, 13))


@RULES.register(
    "a small singular value is cut off",
    "coef rank",
    "The solver takes a direction of the columns for zero. Scale the columns first, or lower its cutoff.",
)
def _truncates_singular_values(comparison: Comparison) -> bool:
    cutoffs = 1e-15, 2.0**-52 * max(comparison.model_arrays.X.shape), 1e-6  # of statsmodels, NumPy and scikit-learn
    return any(
        reproduces_difference(comparison, "coef", coef, digits=4)
        for cutoff in cutoffs
        for coef in generate_min_norm_solutions(comparison, cutoff)
    )


@RULES.register(
    "a column is kept that R drops",
    "coef rank",
    "R drops a column when less than tol = 1e-7 of its length lies outside the earlier ones. Centre it, or drop it.",
)
def _keeps_aliased_column(comparison: Comparison) -> bool:
    """Match if the subject's coefficients are all finite and fit at least as well as R's."""
    if not _has_aliased_coef(comparison):
        return False
    arrays, expected_coef = comparison.model_arrays, comparison.expected["coef"]

    def compute_residual_norm(coef: FloatArray) -> float:
        residuals = arrays.targets - multiply_rows(arrays.X, coef.reshape(len(coef), -1))
        return float(np.linalg.norm(compute_sqrt_weights(comparison) * residuals))

    response_norm = compute_residual_norm(np.zeros(expected_coef.shape))
    max_residual_norm = compute_residual_norm(np.nan_to_num(expected_coef)) + 1e-6 * response_norm
    return compute_residual_norm(comparison.actual["coef"]) <= max_residual_norm


def _has_same_fitted_values(comparison: Comparison) -> bool:
    """Return whether some quantity that does not depend on the basis of the columns is near R's."""
    return any(
        name in comparison.expected and comparison.matches_value(name, comparison.expected[name], tolerance_factor=1e3)
        for name in ("fitted", "residuals", "sigma")
    )


def _has_same_numeric_slopes(comparison: Comparison) -> bool:
    """Return whether the coefficients that no contrast affects are R's. This saves refitting under each contrast."""
    arrays = comparison.model_arrays
    is_numeric_by_term = [{contrast is None for _, contrast in term} for term in arrays.spec.terms]
    if {True, False} in is_numeric_by_term or _has_aliased_coef(comparison):
        return True  # Any coefficient may depend on the contrasts.
    return all(
        is_close(comparison.actual["coef"][columns], comparison.expected["coef"][columns], digits=6)
        for is_numeric, columns in zip(is_numeric_by_term, arrays.term_columns, strict=True)
        if is_numeric == {True}
    )


def _has_aliased_coef(comparison: Comparison) -> bool:
    return bool(np.isnan(comparison.expected["coef"]).any())


def _find_coef_permutation(comparison: Comparison, name: str) -> list[int]:
    """Return R's index of each of the subject's `names` or `coef`, or [] unless they are R's in another order."""
    actual, expected = comparison.actual[name], comparison.expected[name]
    order: list[int] = []
    if name == "names":
        if sorted(actual) == sorted(expected):
            order = [expected.index(label) for label in actual]
    # Labelled coefficients are already aligned, so there another order means wrong values.
    elif "names" not in comparison.actual and actual.ndim == 1:
        has_same_values = is_close(np.sort(actual), np.sort(expected, axis=0))
        if has_same_values and not is_close(actual, expected):
            order = np.argsort(expected)[np.argsort(np.argsort(actual))].tolist()
    return [] if order == sorted(order) else order
