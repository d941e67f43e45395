"""The centres and the scales of dense columns, which keep sums of squares accurate and within the range of float64."""

import numpy as np

from parity.data.arrays import FloatArray
from parity.data.blocks import choose_block_size, make_row_slices
from parity.design.response import AugmentedMatrix
from parity.regression.linalg.exact_gram import find_column_maxima
from parity.regression.linalg.partitions import RowPartitions
from parity.regression.linalg.preconditioner import Preconditioner

# Within this range, neither the square of a norm nor that of its rounding error overflows or underflows.
_MIN_SAFE_SIZE = 1e-70
_MAX_SAFE_SIZE = 1e70
_MIN_EXPONENT = -1000


def is_in_safe_range(sizes: FloatArray) -> bool:
    """Return whether columns of these `sizes` need no scaling."""
    return bool(((sizes > _MIN_SAFE_SIZE) & (sizes < _MAX_SAFE_SIZE)).all())


def estimate_centre(block: FloatArray, sqrt_weights: FloatArray | None) -> FloatArray:
    """Return the weighted mean of each column of the transposed `block`, or zero where the mean is small."""
    shares = np.ones(block.shape[1]) if sqrt_weights is None else np.square(sqrt_weights / sqrt_weights.max())
    shares /= shares.sum()
    means = block @ shares
    return np.asarray(np.where(2 * np.abs(means) > np.abs(block) @ shares, means, 0))


def choose_scales(maxima: FloatArray) -> FloatArray | None:
    """Return the powers of two that bring `maxima` near 1, or None if no column needs one."""
    if is_in_safe_range(maxima[maxima != 0]):
        return None
    return np.asarray(np.ldexp(1.0, -np.maximum(np.frexp(maxima)[1], _MIN_EXPONENT)))


def find_scales(partitions: RowPartitions, preconditioner: Preconditioner, block_size: int) -> FloatArray | None:
    """Return `choose_scales` for the weighted dense features. A missing or infinite value raises `ParityError`."""

    def find_partition_maxima(augmented: AugmentedMatrix, blocks: list[slice]) -> FloatArray:
        design, maxima = preconditioner.plan_design(augmented.matrix), np.zeros(len(preconditioner.mixing))
        for rows in blocks:
            block = preconditioner.build_block(design, augmented.response, rows)
            if (sqrt_weights := augmented.response.compute_sqrt_weights(rows)) is not None:
                block.scale_rows(sqrt_weights)
            maxima = np.maximum(maxima, np.abs(block.dense).max(axis=1))
            slot_values = [slot.values for slot in block.slots if slot.values is not None]
            if not all(np.isfinite(values).all() for values in (maxima, *slot_values)):
                require_finite_rows(augmented, rows)
        return maxima

    return choose_scales(partitions.reduce_partitions(find_partition_maxima, block_size, np.maximum))


def require_finite_rows(augmented: AugmentedMatrix, rows: slice) -> None:
    """Raise `ParityError` for the first value of [X y] in `rows` that is missing or infinite."""
    for part in make_row_slices(rows.stop, choose_block_size(augmented.width), rows.start):
        find_column_maxima(augmented, part, augmented.build_block(part))
