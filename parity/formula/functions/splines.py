"""Regression splines: R's bs and ns."""

from dataclasses import dataclass, replace

import numpy as np

from parity.data.arrays import FloatArray, NumericArray, map_rowwise
from parity.data.vectors import RValue, StatefulTransform, Vector, require_column, require_flag, require_number
from parity.errors import FormulaError, ParityError
from parity.formula.functions.bases import make_basis_matrix
from parity.formula.functions.summaries import compute_quantiles

_MAX_DEGREE = 7
MAX_KNOTS = 1_000
_CUBIC_DEGREE = 3


@dataclass(frozen=True)
class _PiecewisePolynomials:
    """Basis functions that are polynomials between knots. scipy.interpolate has these, but is slow to import.

    Each is expanded about the nearest knot, which preserves relative accuracy where it approaches zero.
    """

    origins: FloatArray  # each distinct knot twice: for the piece below it, and for the piece above it
    coefficients: FloatArray  # indexed by power of (x − origin), basis function and piece

    def __call__(self, x: FloatArray) -> FloatArray:
        """Evaluate the basis functions at `x` by Horner's method, one per column."""
        piece_boundaries = (self.origins[:-1] + self.origins[1:]) / 2
        piece_indices = piece_boundaries.searchsorted(x, "right")
        offsets = x - self.origins[piece_indices]
        values = self.coefficients[-1].take(piece_indices, axis=1)
        for coefficients in self.coefficients[-2::-1]:
            values *= offsets
            values += coefficients.take(piece_indices, axis=1)
        return np.asarray(values.T)


def evaluate_bs(
    fit_state: StatefulTransform,
    x: RValue,
    df: RValue | None = None,
    knots: RValue | None = None,
    degree: RValue | None = None,
    intercept: RValue | None = None,
    boundary_knots: RValue | None = None,
) -> Vector:
    """Evaluate R's bs(): a B-spline basis."""
    values = require_column(x, calendar=True)
    spline_degree = int(require_number(degree, _CUBIC_DEGREE))
    has_intercept = require_flag(intercept)
    if not 1 <= spline_degree <= _MAX_DEGREE:
        error_type = ParityError if spline_degree < 1 else FormulaError  # R accepts a higher degree; we do not
        raise error_type(f"`degree` must be between 1 and {_MAX_DEGREE}, not {spline_degree}")
    inner_knot_count = count_inner_knots(df, degree, intercept)

    def fit_basis() -> _PiecewisePolynomials:
        knot_sequence = _build_knot_sequence(values, inner_knot_count, knots, boundary_knots, spline_degree)
        return _build_b_splines(knot_sequence, spline_degree, has_intercept=has_intercept)

    return make_basis_matrix(map_rowwise(fit_state(fit_basis), values))


def evaluate_ns(
    fit_state: StatefulTransform,
    x: RValue,
    df: RValue | None = None,
    knots: RValue | None = None,
    intercept: RValue | None = None,
    boundary_knots: RValue | None = None,
) -> Vector:
    """Evaluate R's ns(): cubic splines with zero curvature at the boundary knots, and linear beyond them."""
    values = require_column(x, calendar=True)
    has_intercept = require_flag(intercept)

    def fit_basis() -> _PiecewisePolynomials:
        inner_knot_count = count_inner_knots(df, None, intercept, is_natural=True)
        knot_sequence = _build_knot_sequence(values, inner_knot_count, knots, boundary_knots, _CUBIC_DEGREE)
        cubic = _build_b_splines(knot_sequence, _CUBIC_DEGREE, has_intercept=has_intercept)
        # Adding zero removes negative zeros, which would change the sign of a Householder reflection.
        boundary_curvature = cubic.coefficients[2][:, [0, -1]] + 0.0
        null_space = np.linalg.qr(boundary_curvature, "complete").Q[:, 2:]
        coefficients = null_space.T @ cubic.coefficients
        coefficients[2:, :, [0, -1]] = 0  # the two outer pieces are linear
        return replace(cubic, coefficients=coefficients)

    return make_basis_matrix(map_rowwise(fit_state(fit_basis), values))


def count_inner_knots(
    df: RValue | None, degree: RValue | None, intercept: RValue | None, *, is_natural: bool = False
) -> int:
    """Return the number of inner knots that `df` implies for bs(), or for ns() if `is_natural`. It may be negative."""
    column_count_without_knots = 1 if is_natural else int(require_number(degree, _CUBIC_DEGREE))
    return int(require_number(df, 0)) - column_count_without_knots - require_flag(intercept)


def _build_knot_sequence(
    x: NumericArray, inner_knot_count: int, knots: RValue | None, boundary_knots: RValue | None, degree: int
) -> FloatArray:
    """Return the inner knots between `degree + 1` copies of each boundary knot.

    If `knots` is None, `inner_knot_count` knots are placed at quantiles of `x`.
    """
    if max(inner_knot_count, 0 if knots is None else len(knots)) > MAX_KNOTS:
        raise FormulaError(f"a spline may have at most {MAX_KNOTS:,} knots")
    values = x[:]
    observed = values[~np.isnan(values)]
    if not len(observed):
        raise ParityError("`x` has no non-missing values")
    if boundary_knots is None:
        boundary = np.array([observed.min(), observed.max()])
    else:
        boundary = np.sort(require_column(boundary_knots, calendar=True)[:])
    if len(boundary) != 2 or not np.isfinite(boundary).all() or boundary[0] == boundary[1]:
        raise FormulaError("a spline is supported only between two different, finite boundary knots")
    lower, upper = boundary
    if knots is None:
        within_boundary = observed if boundary_knots is None else observed[(observed >= lower) & (observed <= upper)]
        inner_knots = _compute_quantile_knots(within_boundary, max(inner_knot_count, 0), boundary)
    else:
        inner_knots = np.sort(require_column(knots, calendar=True)[:])
    if not ((inner_knots > lower) & (inner_knots < upper)).all():
        raise FormulaError("inner knots on or beyond the boundary knots are not supported")
    return np.concatenate([[lower] * (degree + 1), inner_knots, [upper] * (degree + 1)])


def _compute_quantile_knots(x: FloatArray, knot_count: int, boundary: FloatArray) -> FloatArray:
    """Place `knot_count` knots at equally spaced quantiles of `x`."""
    knots = compute_quantiles(x, np.linspace(0, 1, knot_count + 2)[1:-1])
    for boundary_knot in boundary:
        # As in R, a quantile on the boundary moves an eighth of the distance to the nearest other knot.
        is_on_boundary = knots == boundary_knot
        if is_on_boundary.any() and not is_on_boundary.all():
            distances = knots[~is_on_boundary] - boundary_knot
            knots[is_on_boundary] += distances[np.abs(distances).argmin()] / 8
    return knots


def _build_b_splines(knots: FloatArray, degree: int, *, has_intercept: bool) -> _PiecewisePolynomials:
    """Build B-splines by the Cox–de Boor recurrence. The outer polynomials extend beyond the boundary knots."""
    distinct_knots = np.unique(knots)
    origins = distinct_knots.repeat(2)
    interval_starts = np.pad(distinct_knots[:-1].repeat(2), 1, "edge")  # the knot interval of each piece
    coefficients = np.zeros((degree + 1, len(knots) - 1, len(origins)))
    coefficients[0] = (knots[:-1, None] <= interval_starts) & (interval_starts < knots[1:, None])
    for order in range(1, degree + 1):
        left, right = knots[:-order, None], knots[order:, None]
        scaled = coefficients / np.where(right > left, right - left, 1)
        times_offset = np.roll(scaled, 1, axis=0)  # multiplying by (x − origin) raises each power by one
        rising = times_offset + (origins - left) * scaled
        falling = (right - origins) * scaled - times_offset
        coefficients = rising[:, :-1] + falling[:, 1:]
    return _PiecewisePolynomials(origins, coefficients if has_intercept else coefficients[:, 1:])
