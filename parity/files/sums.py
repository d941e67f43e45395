"""The numerical evidence that a row holds the sums of the rows above it.

A match counts for as much as it is improbable by chance. Thus 3 below 1 and 2 counts for almost nothing, whereas
39.3 below eight values between 1.2 and 8.2 is conclusive.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_FLOAT_TOLERANCE = 1e-13  # Spreadsheets keep 15 significant digits.
_MAX_DECIMALS = 12
_RESOLUTION_SAMPLE_SIZE = 1000
_MAX_DISPLAY_ERROR = 0.005  # The relative error of a total that is displayed with three significant digits.
_INEXACT_PENALTY = 4


@dataclass(frozen=True)
class SumEvidence:
    """The evidence that a row holds totals.

    Attributes
    ----------
    summed_indices : list of int
        The indices of the columns in which the row equals the sum of the rows above it.
    log_likelihood_ratio : float
        The logarithm of the ratio of the row's likelihood as totals to its likelihood as an observation.
    """

    summed_indices: list[int]
    log_likelihood_ratio: float


def weigh_sum_evidence(columns: Sequence[NDArray[np.float64]], row_index: int) -> SumEvidence:
    """Compare the row at `row_index` with the sums of the finite values above it in each of `columns`."""
    summed_indices = []
    log_ratios: dict[bytes, float] = {}
    with np.errstate(all="ignore"):  # An overflowing sum is infinite, and matches nothing.
        samples = [(index, values[:row_index], float(values[row_index])) for index, values in enumerate(columns)]
        unmatched_samples = []
        for index, values, candidate in samples:
            if not math.isfinite(candidate) or candidate == 0:
                continue
            if (probability := _estimate_match_probability(values, candidate)) is None:
                unmatched_samples.append((values, candidate))
                continue
            summed_indices.append(index)
            # Proportional columns, such as one quantity in two units, are a single coincidence.
            signature = np.round(values[:_RESOLUTION_SAMPLE_SIZE] / candidate, 9).tobytes()
            log_ratios[signature] = -math.log(probability)
        if not summed_indices:
            return SumEvidence([], -math.inf)
        unsummed_count = sum(not _is_other_summary(values, candidate) for values, candidate in unmatched_samples)
    # With a uniform prior on the fraction of the columns that are summed, the probability of this subset is a beta
    # function. It offsets the many chances of a coincidence in a wide table.
    summed_count = len(log_ratios)
    log_prior = (
        math.lgamma(summed_count + 1) + math.lgamma(unsummed_count + 1) - math.lgamma(summed_count + unsummed_count + 2)
    )
    return SumEvidence(summed_indices, log_prior + sum(log_ratios.values()))


def _estimate_match_probability(values: NDArray[np.float64], candidate: float) -> float | None:
    """Estimate the probability that an observation is as close as `candidate` to the sum of `values`.

    Return None if `candidate` is not the sum, and 1 if it continues a series that explains the match.
    """
    total = float(values.sum())
    if not math.isfinite(total):
        values = values[np.isfinite(values)]
        total = float(values.sum())
    # Below subtotals, the sum of all rows counts each observation twice.
    error = abs(candidate - total)
    if has_subtotals := abs(candidate - total / 2) < error:
        error = abs(candidate - total / 2)
    display_error = _MAX_DISPLAY_ERROR * abs(candidate)
    if len(values) < 2 or not error <= _bound_rounding_error(len(values), 1) + 0.5 + display_error:
        return None

    unit = _find_decimal_unit(np.append(values[:_RESOLUTION_SAMPLE_SIZE], values[-_RESOLUTION_SAMPLE_SIZE:]))
    rounding_error = _bound_rounding_error(len(values), unit) + _find_decimal_unit(np.array([candidate])) / 2
    if error <= display_error:
        rounding_error += _find_trailing_zero_unit(candidate) / 2
    if error > rounding_error + display_error:  # This spares most long columns the passes below.
        return None

    magnitudes = np.abs(values[values != 0])
    float_error = _FLOAT_TOLERANCE * float(magnitudes.sum())
    tolerance = float_error if error <= float_error else float_error + rounding_error
    if len(magnitudes) < 2 or not error <= tolerance < abs(candidate):
        return None
    if has_subtotals and not _ends_with_subtotal(values):
        return None
    if _continues_series(values, candidate, unit):
        return 1.0

    step = _find_common_step(np.append(magnitudes[:_RESOLUTION_SAMPLE_SIZE], abs(candidate)))
    width = max(step, float_error) + 2 * error
    # Real data can be very skewed, so the density beyond the observed values is that of a heavy Pareto tail.
    larger_count = int(np.count_nonzero(magnitudes >= abs(candidate)))
    tail_probability = (larger_count + 1) / (len(magnitudes) + 1) * min(1, float(magnitudes.max()) / abs(candidate))
    tail_estimate = 2 * tail_probability * width / abs(candidate)
    observed_frequency = float(np.mean(np.abs(magnitudes - abs(candidate)) <= width / 2))
    penalty = 1 if error <= float_error else _INEXACT_PENALTY
    return min(1, penalty * max(tail_estimate, observed_frequency))


def _bound_rounding_error(value_count: int, unit: float) -> float:
    """Bound the error of a sum of values that are rounded to `unit`: the worst case, or 4 standard deviations."""
    return unit * min(value_count / 2, 4 * math.sqrt(value_count / 12))


def _find_decimal_unit(values: NDArray[np.float64]) -> float:
    """Return the largest of 1, 0.1, 0.01, ... of which all `values` are multiples, or 0 if there is none."""
    for decimal_count in range(_MAX_DECIMALS + 1):
        if np.all(np.abs(np.round(values, decimal_count) - values) <= 1e-15 * np.abs(values)):
            return 10.0**-decimal_count
    return 0.0


def _find_trailing_zero_unit(value: float) -> float:
    """Return the power of ten to which a whole number appears rounded: 1000 for 1.23E+05. Return 0 for a fraction."""
    if not value.is_integer():
        return 0.0
    digits = str(int(value))
    return 10.0 ** (len(digits) - len(digits.rstrip("0")))


def _find_common_step(magnitudes: NDArray[np.float64]) -> float:
    """Return the greatest common divisor of decimal numbers, such as 0.25 or 100, or 0 if they are not rounded."""
    unit = _find_decimal_unit(magnitudes)
    if not unit or magnitudes.max() / unit >= 2**53:
        return unit
    return unit * int(np.gcd.reduce(np.round(magnitudes / unit).astype(np.int64)))


def _continues_series(values: NDArray[np.float64], candidate: float, unit: float) -> bool:
    """Return whether `candidate` continues an arithmetic series (1, 2, 3) or a geometric one (1, 2, 4, 8)."""
    second_last, last = map(float, values[-2:])
    if math.isclose(candidate - last, last - second_last):
        return True
    if len(values) < 3 or not second_last or not last:
        return False
    # Each value of a doubling series is close to the sum of its predecessors, with or without noise.
    ratios = (candidate / last, last / second_last, second_last / float(values[-3] or unit or 1))
    return all(abs(ratio - 2) <= 0.25 for ratio in ratios)


def _ends_with_subtotal(values: NDArray[np.float64]) -> bool:
    """Return whether the last of `values` is the sum of one or more of the values directly above it."""
    trailing_sums = np.cumsum(values[-2::-1])
    return bool(np.any(np.abs(trailing_sums - values[-1]) <= _MAX_DISPLAY_ERROR * abs(values[-1])))


def _is_other_summary(values: NDArray[np.float64], candidate: float) -> bool:
    """Return whether `candidate` is the mean of `values`, or may be a sum that includes suppressed cells."""
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return True
    if len(finite_values) < len(values) and candidate > finite_values.sum() > 0:
        return True
    tolerance = _find_decimal_unit(np.array([candidate])) / 2 + _MAX_DISPLAY_ERROR * abs(candidate)
    return bool(abs(candidate - finite_values.mean()) <= tolerance)
