"""The effect of a stated accuracy target on tolerances, and the limits of that effect."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parity.core.blocks import is_all_true
from parity.core.target import AccuracyTarget
from parity.data.arrays import FloatArray
from parity.verify.tolerances.error_amplification import find_max_finite

_MAX_ERROR_WITH_CORRECT_DIGIT = 0.1  # relative


def compute_stated_tolerance(target: AccuracyTarget, expected: ArrayLike) -> FloatArray:
    """Return `atol + rtol * abs(expected)`. It is finite, so that it never excuses a NaN or an infinity."""
    magnitudes = np.abs(np.asarray(expected, float))
    with np.errstate(all="ignore"):
        tolerance = np.minimum(target.atol + target.rtol * magnitudes, np.finfo(float).max)
    return np.asarray(np.where(np.isfinite(magnitudes), tolerance, 0))


def has_element_without_digits(
    error: ArrayLike, expected: ArrayLike, default_tolerance: ArrayLike, *, has_common_scale: bool = False
) -> bool:
    """Return whether some element has no correct digit, and needs more than `default_tolerance` to pass.

    An element that is zero within `default_tolerance` has no digits of its own, so its error is measured against the
    largest element. With `has_common_scale`, as for residuals, every error is.
    """
    values = np.asarray(expected, float)
    max_magnitude = find_max_finite(np.ravel(find_max_finite(np.atleast_1d(values))))

    def has_digit(errors: FloatArray, block: FloatArray, tolerance: FloatArray) -> NDArray[np.bool_]:
        magnitudes = np.abs(block)
        scales = max_magnitude if has_common_scale else np.where(magnitudes > tolerance, magnitudes, max_magnitude)
        return np.asarray(~np.greater(errors, np.maximum(tolerance, _MAX_ERROR_WITH_CORRECT_DIGIT * scales)))

    return not is_all_true(has_digit, error, values, default_tolerance)
