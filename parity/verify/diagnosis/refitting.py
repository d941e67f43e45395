"""Alternative fits of a case, with which diagnostic rules try to reproduce a subject's coefficients."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from parity.core.blocks import BLOCK_ENTRY_COUNT, compute_r_factor, map_columns, map_rows
from parity.data.arrays import FloatArray
from parity.data.vectors import Factor
from parity.design.model_arrays import ModelArrays, build_model_arrays
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis.rules import compute_sqrt_weights

_DEFAULT_CUTOFF = 1e-13  # A singular value below this fraction of the largest is treated as zero.
_NAMED_CONTRASTS = ("contr.treatment", "contr.SAS", "contr.sum", "contr.helmert")
_MAX_REFERENCE_LEVELS = 8
_MAX_CODINGS = 30
_MAX_DEPENDENT_FRACTION = 1e-3  # of a column's norm that lies outside the span of the others
_MAX_DEPENDENT_NORM = 1e-4  # for solvers whose test is absolute


@lru_cache(maxsize=1)  # Several rules need it for the same case.
def compress_problem(arrays: ModelArrays) -> tuple[FloatArray, FloatArray]:
    """Return a model matrix and responses with few rows and the inner products of the weighted ones."""
    r_factor = compute_r_factor(arrays.build_weighted_matrix())
    return r_factor[:, : arrays.X.shape[1]], r_factor[:, arrays.X.shape[1] :]


def scale_problem(X: FloatArray, Y: FloatArray, row_scales: FloatArray | float) -> tuple[FloatArray, FloatArray]:
    """Return `X` and `Y` times `row_scales`. Large ones are compressed to few rows with the same inner products."""
    if X.size <= BLOCK_ENTRY_COUNT:
        return X * row_scales, Y * row_scales
    scales = np.broadcast_to(row_scales, (len(X), 1))
    r_factor = compute_r_factor(map_rows(lambda *blocks: np.hstack(blocks[:2]) * blocks[2], X, Y, scales))
    return r_factor[:, : X.shape[1]], r_factor[:, X.shape[1] :]


def solve_scaled(X: FloatArray, Y: FloatArray) -> FloatArray:
    """Return the least-squares coefficients, computed from columns of norm 1."""
    norms = np.asarray(np.hypot.reduce(X, axis=0))
    norms[norms == 0] = 1
    coef: FloatArray = np.linalg.lstsq(np.asarray_chkfinite(X / norms), Y, rcond=_DEFAULT_CUTOFF)[0] / norms[:, None]
    return coef[:, 0] if coef.shape[1] == 1 else coef


def is_nearly_dependent(X: FloatArray, tested_columns: list[int], other_columns: list[int]) -> bool:
    """Return whether a test for collinearity could drop each of `tested_columns`, given `other_columns`."""
    tested, others = X[:, tested_columns], X[:, other_columns]
    residuals = tested - others @ solve_scaled(others, tested).reshape(len(other_columns), -1)
    max_norms = np.maximum(_MAX_DEPENDENT_FRACTION * np.linalg.norm(tested, axis=0), _MAX_DEPENDENT_NORM)
    return bool((np.linalg.norm(residuals, axis=0) <= max_norms).all())


def find_subject_columns(comparison: Comparison) -> list[int]:
    """Return R's index of each column that the subject estimates. A label that R lacks raises ValueError."""
    actual, r_names = comparison.actual, comparison.expected["names"]
    if len(actual["coef"]) < len(r_names):
        return [r_names.index(actual["names"][index]) for index in find_kept_columns(actual)]
    return find_kept_columns(actual)


def solve_least_squares(
    comparison: Comparison,
    X: FloatArray,
    *,
    Y: FloatArray | None = None,
    row_scales: FloatArray | float | None = None,
    cutoff: float = _DEFAULT_CUTOFF,
) -> FloatArray:
    """Return the minimum-norm least-squares coefficients of the columns `X`.

    `Y` defaults to the case's response minus its offset, and `row_scales` to the square roots of its weights.
    """
    if Y is None:
        Y = comparison.model_arrays.targets
    if row_scales is None:
        row_scales = compute_sqrt_weights(comparison)
    X, Y = scale_problem(X, Y, row_scales)
    coef: FloatArray = np.linalg.lstsq(np.asarray_chkfinite(X), Y, rcond=cutoff)[0]
    return coef[:, 0] if coef.shape[1] == 1 else coef


def generate_min_norm_solutions(comparison: Comparison, cutoff: float = _DEFAULT_CUTOFF) -> Iterator[FloatArray]:
    """Yield the pseudo-inverse solutions for the raw and the centred columns, where `cutoff` reduces their rank."""
    arrays = comparison.model_arrays
    for problem in _build_raw_and_centred_problems(comparison):
        singular_values = problem.singular_values
        if (singular_values > cutoff * singular_values.max(initial=0)).sum() == problem.X.shape[1]:
            continue
        coef = solve_least_squares(comparison, problem.X, Y=problem.Y, row_scales=1, cutoff=cutoff)
        if problem.means is not None:
            x_means, y_means = np.split(problem.means[1:], [arrays.X.shape[1] - 1])
            coef = np.concatenate([np.reshape(y_means - x_means @ coef, (1, *coef.shape[1:])), coef])
        yield coef


class _Problem(NamedTuple):
    X: FloatArray
    Y: FloatArray
    singular_values: FloatArray  # of X
    means: FloatArray | None  # of the model's columns and responses, if they were subtracted


def _build_raw_and_centred_problems(comparison: Comparison) -> Iterator[_Problem]:
    arrays, sqrt_weights = comparison.model_arrays, compute_sqrt_weights(comparison)

    def build_problem(X: FloatArray, Y: FloatArray, means: FloatArray | None) -> _Problem:
        X, Y = scale_problem(X, Y, sqrt_weights)
        return _Problem(X, Y, np.asarray(np.linalg.svdvals(np.asarray_chkfinite(X)), float), means)

    yield build_problem(arrays.X, arrays.targets, None)
    if arrays.intercept and arrays.X.shape[1] > 1:
        average = partial(np.average, axis=0, weights=arrays.weights)
        x_means, y_means = map_columns(average, arrays.X), average(arrays.targets)
        centred_X = map_rows(lambda rows: rows[:, 1:] - x_means[1:], arrays.X)
        yield build_problem(centred_X, arrays.targets - y_means, np.append(x_means, y_means))


def generate_recoded_designs(comparison: Comparison) -> Iterator[FloatArray]:
    """Yield the model matrix under Python's level order, other contrasts and other reference levels."""
    frame = comparison.model_arrays.frame
    variables = zip(frame.terms.variables, frame.variables, strict=True)
    levels_by_factor = {node.text: value.levels for node, value in variables if isinstance(value, Factor)}
    if not levels_by_factor:
        return
    codings: list[dict[str, Any]] = [
        {name: _build_code_point_contrast(levels) for name, levels in levels_by_factor.items()}
    ]
    codings += [dict.fromkeys(levels_by_factor, contrast) for contrast in _NAMED_CONTRASTS]
    for name, levels in levels_by_factor.items():
        for reference_index in range(min(len(levels), _MAX_REFERENCE_LEVELS)):
            codings.append({name: np.delete(np.eye(len(levels)), reference_index, axis=1)})
    for contrasts in codings[:_MAX_CODINGS]:
        yield build_model_arrays(replace(comparison.case, contrasts=contrasts)).X


def _build_code_point_contrast(levels: tuple[str, ...]) -> FloatArray:
    """Return treatment contrasts for the levels sorted by code point, as Python sorts them."""
    coded_levels = sorted(levels)[1:]
    return np.array([[level == coded_level for coded_level in coded_levels] for level in levels], float)
