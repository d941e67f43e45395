"""Diagnostic rules for a subject that solves R's problem, but less accurately."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.sparse.linalg import lsmr, lsqr

from parity.data.arrays import FloatArray
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis.refitting import compress_problem
from parity.verify.diagnosis.rules import RuleRegistry, compute_sqrt_weights
from parity.verify.elementwise import is_within_tolerance
from parity.verify.tolerances.bounds import UNIT_ROUNDOFF, compute_backward_error

RULES = RuleRegistry()
_EARLY_STOPPING_CAUSE = "an iterative solver stopped early"
_EARLY_STOPPING_REMEDY = (
    "Tighten the solver's stopping tolerance or raise its iteration limit, or state the accuracy that you need with "
    "rtol= (--rtol)."
)
_MAX_CONDITIONING_ERROR = 0.1  # A larger relative error is not attributed to conditioning.
_MAX_KRYLOV_ITERATIONS = 30
_KRYLOV_TOLERANCES = (1e-3, 1e-4, 1e-6, 1e-8, 1e-10)
_MAX_UNCOMPRESSED_SIZE = 20_000  # in elements of the model matrix
_MAX_DENSE_SIZE = 4_000_000  # of the copies of the model matrix that the solvers need in memory
_DESCENT_STEP_COUNTS = np.concatenate([np.arange(1, 2000), np.outer(10 ** np.arange(1, 7), range(200, 2000, 10)).flat])


@RULES.register(_EARLY_STOPPING_CAUSE, "coef", _EARLY_STOPPING_REMEDY)
def _stops_krylov_solver_early(comparison: Comparison) -> bool:
    """Match if an iterate of LSQR or LSMR reproduces the error of the coefficients to three digits."""
    actual, expected = comparison.actual["coef"], comparison.expected["coef"]
    if actual.shape != expected.shape or actual.ndim > 1 or not np.isfinite(actual - expected).all():
        return False
    max_distance = 1e-3 * np.linalg.norm(actual - expected)
    return actual.any() and any(
        np.linalg.norm(actual - iterate) <= max_distance for iterate in _generate_krylov_iterates(comparison)
    )


def _generate_krylov_iterates(comparison: Comparison) -> Iterator[FloatArray]:
    """Yield the results of LSQR, whose iterates are those of conjugate gradients too, and of LSMR."""
    arrays, sqrt_weights = comparison.model_arrays, compute_sqrt_weights(comparison)
    problems = []
    if arrays.X.size <= _MAX_DENSE_SIZE:
        weighted_X, weighted_Y = arrays.X * sqrt_weights, arrays.targets * sqrt_weights
        # Late iterates depend on rounding, and therefore on the memory layout.
        problems = [(np.ascontiguousarray(weighted_X), weighted_Y), (np.asfortranarray(weighted_X), weighted_Y)]
    if arrays.X.size > _MAX_UNCOMPRESSED_SIZE:
        for X, Y in problems:
            yield lsqr(X, Y[:, 0])[0]
            yield lsmr(X, Y[:, 0])[0]
        problems = [compress_problem(arrays)]  # which has the same iterates in exact arithmetic
    for X, Y in problems:
        for tolerance in _KRYLOV_TOLERANCES:
            yield lsqr(X, Y[:, 0], atol=tolerance, btol=tolerance)[0]
            yield lsmr(X, Y[:, 0], atol=tolerance, btol=tolerance)[0]
        for iteration_count in range(1, min(2 * X.shape[1], _MAX_KRYLOV_ITERATIONS) + 1):
            yield lsqr(X, Y[:, 0], atol=0, btol=0, conlim=0, iter_lim=iteration_count)[0]
            yield lsmr(X, Y[:, 0], atol=0, btol=0, conlim=0, maxiter=iteration_count)[0]


@RULES.register_per_quantity(
    "digits are lost to conditioning",
    "coef fitted residuals sigma std_error vcov hat_values predict predict_se",
    "The error is of the size that the normal equations, or an SVD of unscaled columns, leaves. Use QR, or centre and "
    "scale the columns.",
)
def _loses_digits_to_conditioning(comparison: Comparison, name: str) -> bool:
    """Match if the errors of both this quantity and the coefficients are within the bound of an unstable solver."""
    actual, expected, arrays = comparison.actual, comparison.expected, comparison.model_arrays
    kept_columns = find_kept_columns(expected)
    r_factor = compress_problem(arrays)[0][:, kept_columns]
    column_norms = np.hypot.reduce(r_factor, axis=0)
    scaled_condition, unscaled_condition = np.linalg.cond(r_factor / column_norms), np.linalg.cond(r_factor)
    normal_equations_error = compute_backward_error(len(arrays.X), len(kept_columns)) / 4 * scaled_condition**2
    svd_error = 16 * UNIT_ROUNDOFF * unscaled_condition

    def compute_error_bound(name: str) -> FloatArray:
        magnitudes: FloatArray = np.nan_to_num(np.abs(expected[name]))
        max_magnitude = magnitudes.max()
        if name != "coef" or magnitudes.ndim > 1:
            # The error of the residuals scales with y rather than with their own magnitude.
            scale = max(max_magnitude, np.abs(arrays.targets).max()) if name == "residuals" else max_magnitude
            bound = max(normal_equations_error, svd_error) * scale
            return np.asarray(min(bound, _MAX_CONDITIONING_ERROR * max_magnitude))
        # The error of the normal equations does not depend on the units of the columns.
        normal_equations_bound = normal_equations_error * (magnitudes[kept_columns] @ column_norms) / column_norms
        bound = np.maximum(normal_equations_bound, svd_error * max_magnitude)
        magnitudes[kept_columns] = np.minimum(bound, _MAX_CONDITIONING_ERROR * max_magnitude)
        return magnitudes

    is_ill_conditioned = bool(max(scaled_condition**2, unscaled_condition) > 100)
    return is_ill_conditioned and all(
        is_within_tolerance(actual[name], expected[name], comparison.get_tolerance(name) + compute_error_bound(name))
        for name in {name, *actual.keys() & {"coef"}}
    )


@RULES.register(
    "the residual variance is found from 1 − r², which cancels",
    "sigma std_error anova_p_value",
    "When r² is near 1, few digits of 1 − r² are left. Sum the squared residuals instead.",
)
def _derives_variance_from_r_squared(comparison: Comparison) -> bool:
    name = "sigma" if "sigma" in comparison.actual else "std_error"
    if comparison.matches_value(name, comparison.expected[name]):
        return False
    ratios = comparison.actual[name] / comparison.expected[name]
    cancellation_error = 8 * UNIT_ROUNDOFF / (1 - comparison.expected["r_squared"])
    variance_error = np.abs(ratios**2 - 1).max()
    return bool(cancellation_error > 1e-12 and variance_error <= cancellation_error and np.ptp(ratios) < 1e-12)


@RULES.register(_EARLY_STOPPING_CAUSE, "coef", _EARLY_STOPPING_REMEDY)
def _stops_gradient_descent_early(comparison: Comparison) -> bool:
    """Match if some step size and step count of gradient descent from zero reproduce the coefficients.

    After k steps of size η, the fraction (1 − ηλ)ᵏ of the solution along each eigenvector of XᵀX is still missing.
    """
    actual, expected = comparison.actual["coef"], comparison.expected["coef"]
    if actual.shape != expected.shape or actual.ndim > 1 or len(actual) < 2 or not actual.any():
        return False  # With one coefficient, any shrinkage would match.
    r_factor = compress_problem(comparison.model_arrays)[0]
    step_counts = _DESCENT_STEP_COUNTS[:, None]
    for column_scales in (np.ones(len(actual)), np.hypot.reduce(r_factor, axis=0)):
        _, singular_values, vt = np.linalg.svd(np.asarray_chkfinite(r_factor / column_scales), full_matrices=False)
        solution, missing = vt @ (expected * column_scales), vt @ ((expected - actual) * column_scales)
        slowest_fraction = missing[-1] / solution[-1]
        if not 0 < slowest_fraction < 1:
            continue
        scaled_steps = -np.expm1(np.log(slowest_fraction) / step_counts) * (singular_values / singular_values[-1]) ** 2
        predicted = (1 - scaled_steps) ** step_counts * solution
        tolerance = 1e-4 * np.abs(missing) + 1e3 * UNIT_ROUNDOFF * np.linalg.norm(solution)
        if (np.abs(predicted - missing) <= tolerance).all(axis=1).any():
            return True
    return False
