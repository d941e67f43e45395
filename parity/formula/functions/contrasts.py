"""Contrast matrices, which code the levels of a factor as columns."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np

from parity.data.arrays import FloatArray
from parity.data.vectors import (
    Contrast,
    Factor,
    RValue,
    StatefulTransform,
    Vector,
    check_column_count,
    get_labels,
    require_number,
    require_numeric,
)
from parity.errors import FormulaError, ParityError, ParityWarning
from parity.formula.functions.factors import evaluate_as_factor

CONTRAST_SCHEMES = ("treatment", "sum", "helmert", "poly", "SAS")
_MAX_POLYNOMIAL_LEVELS = 95  # R's limit
_MAX_ACCURATE_POLYNOMIAL_LEVELS = 20  # with more levels, R's contr.poly has significant rounding error


def build_contrast_coding(contrast: Contrast, levels: Sequence[str]) -> tuple[FloatArray, list[str]]:
    """Return the contrast matrix, with one row per level, and the suffix of each column's name."""
    level_count = len(levels)
    _check_level_count(level_count)
    check_column_count(level_count - 1)
    if isinstance(contrast.scheme, Vector):
        coding = contrast.scheme
    else:
        coding = _build_scheme_matrix(contrast.scheme, levels, contrast.base)
    if len(coding) != level_count:
        raise ParityError(f"the contrast matrix has {len(coding)} rows for {level_count} levels")
    matrix = coding.data[:].reshape(level_count, -1)
    column_count = level_count - 1 if contrast.how_many is None else contrast.how_many
    is_finite = isinstance(contrast.scheme, str) or np.isfinite(matrix).all()
    if not 0 < column_count <= max(level_count - 1, coding.width) or not is_finite:
        raise ParityError(f"{level_count} levels take between 1 and {level_count - 1} contrasts, all finite")
    if coding.width < column_count:
        matrix = _append_orthogonal_complement(matrix)
    if coding.names:
        suffixes = list(coding.names) + [""] * column_count
    else:
        suffixes = [str(index + 1) for index in range(column_count)]
    return matrix[:, :column_count], suffixes[:column_count]


def get_contrast_by_name(name: str) -> Contrast:
    """Return the contrast that `name` denotes, with or without the prefix "contr."."""
    scheme = name.removeprefix("contr.")
    if scheme not in CONTRAST_SCHEMES:
        supported_names = ", ".join(f"contr.{supported}" for supported in CONTRAST_SCHEMES)
        raise FormulaError(f"the contrast {name!r} is not supported: use {supported_names} or a matrix")
    return Contrast(scheme)


def get_default_contrast(factor: Factor) -> Contrast:
    """Return R's default: polynomial contrasts for an ordered factor, and otherwise treatment contrasts."""
    return Contrast("poly" if factor.kind == "ordered" else "treatment")


def evaluate_contrast_function(scheme: str, n: RValue, base: RValue | None = None) -> Vector:
    """Evaluate R's contr.<scheme>(), where `n` is the number of levels or their labels."""
    if len(n) == 1:
        level_count = require_number(n)
        check_column_count(level_count)
        levels = [str(index + 1) for index in range(int(level_count))]
    else:
        check_column_count(len(n))
        levels = get_labels(n)
    _check_level_count(len(levels))
    return _build_scheme_matrix(scheme, levels, int(require_number(base, 1)))


def attach_contrast(
    fit_state: StatefulTransform,
    object: RValue,
    contr: RValue | None = None,
    how_many: RValue | None = None,
    base: RValue | None = None,
) -> Factor:
    """Evaluate R's C(): set the contrast of a factor."""
    factor = evaluate_as_factor(fit_state, object)
    if object.kind == "logical":
        factor = factor.recode(("FALSE", "TRUE"))
    if contr is None:
        contrast = get_default_contrast(factor)
    elif isinstance(contr, Factor):
        contrast = get_contrast_by_name(get_labels(contr)[0])
    else:
        contrast = Contrast(require_numeric(contr))
    if base is not None and contrast.scheme != "treatment":
        raise FormulaError("`base` is supported only for treatment contrasts")
    column_count = int(require_number(how_many)) if how_many else None
    contrast = replace(contrast, how_many=column_count, base=int(require_number(base, 1)))
    return replace(factor, contrast=contrast)


def _check_level_count(level_count: int) -> None:
    if level_count < 2:
        raise ParityError("contrasts need two or more levels")


def _build_scheme_matrix(scheme: str, levels: Sequence[str], base: int) -> Vector:
    """Build the matrix of a named scheme. `base` is the 1-based reference level of treatment contrasts."""
    level_count = len(levels)
    match scheme:
        case "sum":
            matrix = np.eye(level_count, level_count - 1)
            matrix[-1] = -1
            return Vector(matrix)
        case "helmert":
            matrix = np.tri(level_count, level_count - 1, -1)
            matrix -= 1
            np.fill_diagonal(matrix[1:], np.arange(1, level_count))
            return Vector(matrix)
        case "poly":
            return _build_polynomial_contrasts(level_count)
    reference_index = level_count - 1 if scheme == "SAS" else base - 1
    if not 0 <= reference_index < level_count:
        raise ParityError(f"there is no level number {base}: `base` must be between 1 and {level_count}")
    names = (*levels[:reference_index], *levels[reference_index + 1 :])
    matrix = np.zeros((level_count, level_count - 1))
    columns = np.arange(level_count - 1)
    matrix[columns + (columns >= reference_index), columns] = 1
    return Vector(matrix, names=names)


def _build_polynomial_contrasts(level_count: int) -> Vector:
    """Build the matrix of contr.poly(), with a warning where R's own is inaccurate."""
    if level_count > _MAX_POLYNOMIAL_LEVELS:
        raise ParityError(f"polynomial contrasts take at most {_MAX_POLYNOMIAL_LEVELS} levels, not {level_count}")
    if level_count > _MAX_ACCURATE_POLYNOMIAL_LEVELS:
        message = f"R's polynomial contrasts for {level_count} levels lose digits to rounding; these are the exact ones"
        warnings.warn(message, ParityWarning, stacklevel=3)
    names = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, level_count))]
    return Vector(_compute_gram_polynomials(level_count), names=tuple(names[: level_count - 1]))


@cache
def _compute_gram_polynomials(point_count: int) -> FloatArray:
    """Compute orthonormal polynomials on equally spaced points, by Gram's recurrence in exact arithmetic."""
    points = np.array([Fraction(2 * index - point_count + 1, 2) for index in range(point_count)])
    previous, current = points**0, points
    columns = []
    for degree in range(1, point_count):
        squares = current * current
        magnitudes = map(math.sqrt, squares / squares.sum())
        columns.append(list(map(math.copysign, magnitudes, current, strict=True)))
        coefficient = Fraction(degree**2 * (point_count**2 - degree**2), 4 * (4 * degree**2 - 1))
        previous, current = current, points * current - coefficient * previous
    return np.array(columns).T


def _append_orthogonal_complement(matrix: FloatArray) -> FloatArray:
    """Append columns that are orthogonal to those of `matrix` and to the constant."""
    with_constant = np.column_stack([np.ones(len(matrix)), matrix])
    column_count = with_constant.shape[1]
    if np.linalg.matrix_rank(with_constant) < column_count:
        raise ParityError("the contrast matrix is singular")
    complement = np.linalg.qr(with_constant, "complete").Q[:, column_count:]
    return np.column_stack([matrix, complement])
