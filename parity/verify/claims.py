"""The equalities that each law of least squares asserts about a subject's fits of one sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from parity.verify.line_fitting import LineFitter, SubjectFit, fit_intercept_only, fit_sample, fit_through_origin
from parity.verify.lines import ExactVector, Sample, compute_dot_product

_ZERO = Fraction(0)


@dataclass(frozen=True)
class Claim:
    """The assertion that `actual` equals `expected` within `tolerance`.

    `scale` is the typical magnitude of such a value in the sample's units.
    """

    description: str
    actual: Fraction
    expected: Fraction
    tolerance: float
    scale: Fraction | float

    @property
    def error(self) -> float:
        """The absolute difference between the two values."""
        return convert_to_float(abs(self.actual - self.expected))

    @property
    def is_violated(self) -> bool:
        """Whether the two values differ by more than the tolerance."""
        return abs(self.actual - self.expected) > self.tolerance

    @property
    def has_significant_digits(self) -> bool:
        """Whether the tolerance is small enough, relative to `scale`, to test at least one digit."""
        return 10 * self.tolerance < self.scale


def convert_to_float(value: Fraction) -> float:
    """Round a fraction to a double, or to an infinity if it overflows."""
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def claim_slope_from_correlation(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the fitted slope with the exact slope."""
    fit = fit_sample(fitter, sample)
    yield Claim("the slope", fit.slope, sample.slope, fit.slope_tolerance, _compute_slope_scale(sample))


def claim_line_through_means(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the fitted value at mean(x) with mean(y)."""
    fit = fit_sample(fitter, sample)
    fitted_value = fit.intercept + fit.slope * sample.x.mean
    tolerance = float(np.mean(fit.row_tolerances))
    yield Claim("the height at mean(x)", fitted_value, sample.y.mean, tolerance, sample.y.sd + abs(sample.y.mean))


def claim_centred_slope(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the slope through the origin of the centred sample with the ordinary slope."""
    fit = fit_sample(fitter, sample)
    centred_fit = fit_through_origin(fitter, Sample(sample.x.centred_values, sample.y.centred_values))
    tolerance = fit.slope_tolerance + centred_fit.slope_tolerance
    yield Claim("the centred slope", centred_fit.slope, fit.slope, tolerance, _compute_slope_scale(sample))


def claim_normalised_slope(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare both slopes of the normalised sample with the correlation. A constant column yields no claim."""
    if not (sample.x.sum_of_squares and sample.y.sum_of_squares):
        return
    x, y = ([value / column.sd for value in column.centred_values] for column in (sample.x, sample.y))
    for direction, normalised in (("y on x", Sample(x, y)), ("x on y", Sample(y, x))):
        fit = fit_sample(fitter, normalised)
        yield Claim(f"the normalised slope of {direction}", fit.slope, sample.correlation, fit.slope_tolerance, 1)


def claim_product_of_slopes(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the product of the slopes of y on x and of x on y with the squared correlation."""
    swapped = sample.swap_columns()
    fit, swapped_fit = fit_sample(fitter, sample), fit_sample(fitter, swapped)
    tolerance = (
        fit.slope_tolerance * abs(swapped.slope)
        + swapped_fit.slope_tolerance * abs(sample.slope)
        + fit.slope_tolerance * swapped_fit.slope_tolerance
    )
    yield Claim("the product of the slopes", fit.slope * swapped_fit.slope, sample.r_squared, tolerance, 1)


def claim_mean_minimises_error(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the squared error of the fitted constant with the exact minimum."""
    fit = fit_intercept_only(fitter, sample)
    residuals = sample.compute_residuals(fit.intercept, _ZERO)
    excess = compute_dot_product(residuals, residuals) - sample.y.sum_of_squares
    tolerance = len(residuals) * fit.intercept_tolerance * fit.intercept_tolerance
    yield Claim("the squared error above the least", excess, _ZERO, tolerance, sample.y.sum_of_squares)


def claim_line_minimises_error(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the squared error of the fitted line with the exact minimum."""
    fit = fit_sample(fitter, sample)
    residuals = sample.compute_residuals(fit.intercept, fit.slope)
    min_squared_error = sample.y.sum_of_squares - sample.slope * sample.sum_of_products
    excess = compute_dot_product(residuals, residuals) - min_squared_error
    # By Pythagoras' theorem, the excess is the squared distance between the subject's and the exact fitted values.
    tolerance = sum(row_tolerance * row_tolerance for row_tolerance in fit.row_tolerances)
    yield Claim("the squared error above the least", excess, _ZERO, tolerance, sample.y.sum_of_squares)


def claim_residuals_sum_to_zero(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the sum of the residuals with zero."""
    fit = fit_sample(fitter, sample)
    for label, residuals in _iterate_residual_vectors(fit, sample):
        yield Claim(f"the sum of {label}", sum(residuals, _ZERO), _ZERO, sum(fit.row_tolerances), sample.y.sd)


def claim_residuals_orthogonal(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the dot product of the residuals and the centred x with zero.

    An uncentred x that is far from zero is nearly constant, and would only test that the residuals sum to zero.
    """
    fit = fit_sample(fitter, sample)
    x = sample.x.centred_values
    tolerance = sum(abs(value) * row_tolerance for value, row_tolerance in zip(x, fit.row_tolerances, strict=True))
    for label, residuals in _iterate_residual_vectors(fit, sample):
        product = compute_dot_product(x, residuals)
        yield Claim(f"the product of x with {label}", product, _ZERO, tolerance, sample.x.sd * sample.y.sd)


def claim_unit_equivariance(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the fit of an affinely transformed sample with the transformed fit of the original."""
    fit = fit_sample(fitter, sample)
    x_scale, x_shift = Fraction("2.54"), 3 * sample.x.sd
    y_scale, y_shift = Fraction("-1.8"), 32 * sample.y.sd
    transformed = Sample(
        [x_shift + x_scale * x for x in sample.x.exact_values], [y_shift + y_scale * y for y in sample.y.exact_values]
    )
    transformed_fit = fit_sample(fitter, transformed)

    expected_slope = fit.slope * y_scale / x_scale
    expected_slope_tolerance = fit.slope_tolerance * abs(y_scale / x_scale)
    tolerance = transformed_fit.slope_tolerance + expected_slope_tolerance
    slope_scale = _compute_slope_scale(transformed)
    yield Claim("the slope in new units", transformed_fit.slope, expected_slope, tolerance, slope_scale)

    expected_intercept = y_shift + y_scale * fit.intercept - expected_slope * x_shift
    tolerance = (
        transformed_fit.intercept_tolerance
        + abs(y_scale) * fit.intercept_tolerance
        + expected_slope_tolerance * x_shift
    )
    yield Claim(
        "the intercept in new units", transformed_fit.intercept, expected_intercept, tolerance, transformed.y.sd
    )


def claim_row_order_invariance(fitter: LineFitter, sample: Sample) -> Iterator[Claim]:
    """Compare the fits of reversed and of rotated rows with the original fit.

    Reversal alone would not detect a fault that treats the first and the last row alike.
    """
    fit = fit_sample(fitter, sample)
    x, y = sample.x.values, sample.y.values
    slope_scale = _compute_slope_scale(sample)
    # A default tolerance covers two solvers, but under a stated target each fit may use all of its tolerance.
    fit_count = 2 if fitter.target.is_stated else 1
    slope_tolerance, intercept_tolerance = fit_count * fit.slope_tolerance, fit_count * fit.intercept_tolerance
    permutations = {"reversed": Sample(x[::-1], y[::-1]), "rotated": Sample(x[1:] + x[:1], y[1:] + y[:1])}
    for order, permuted in permutations.items():
        refit = fit_sample(fitter, permuted)
        yield Claim(f"the slope of {order} rows", refit.slope, fit.slope, slope_tolerance, slope_scale)
        yield Claim(f"the intercept of {order} rows", refit.intercept, fit.intercept, intercept_tolerance, sample.y.sd)


def _iterate_residual_vectors(fit: SubjectFit, sample: Sample) -> Iterator[tuple[str, ExactVector]]:
    """Yield the residuals that the coefficients imply, then any that the subject returns, each with a label."""
    yield "y − intercept − slope·x", sample.compute_residuals(fit.intercept, fit.slope)
    if fit.residuals is not None:
        yield "the residuals", fit.residuals


def _compute_slope_scale(sample: Sample) -> Fraction:
    """Return the slope that a correlation of 1 would give."""
    return sample.y.sd / sample.x.sd
