"""The reduction of any number of rows to a small matrix with the same Gram matrix, in passes over blocks of rows.

A Cholesky factor of the Gram matrix loses the square of the condition number. So the Gram matrix is that of
preconditioned features, and its factor is accepted only if its backward error is a few units of roundoff. Otherwise the
factor gives a better preconditioner for another pass, as in CholeskyQR2 (Fukaya et al., 2020).
"""

import math
from dataclasses import replace

import numpy as np

from parity.core.options import DEFAULT_TOL
from parity.data.blocks import choose_block_size
from parity.design.cells import CellDesign
from parity.design.response import AugmentedMatrix
from parity.regression.linalg.cell_reduction import factorize_cells, make_identity_mixings, orthogonalise_slots
from parity.regression.linalg.dense_factor import (
    DenseFactor,
    factorize_accurately,
    measure_columns,
    refine_preconditioner,
)
from parity.regression.linalg.features import FeatureGram
from parity.regression.linalg.householder import ReducedProblem
from parity.regression.linalg.partitions import RowPartitions
from parity.regression.linalg.preconditioner import Preconditioner
from parity.regression.linalg.scaling import estimate_centre, find_scales, is_in_safe_range

_MIN_SAMPLE_ROWS = 512
_MIN_BLOCK_COUNT = 16  # so that threads get equal shares
_MIN_BLOCK_ELEMENTS = 2**16
_MAX_PASS_COUNT = 6
_MIN_REGRESSOR_PIVOT = 2.0**-43
_MAX_DEPENDENCE_ERROR = 2.0**-32


def reduce_rows(partitions: RowPartitions, design: CellDesign, width: int, tol: float) -> ReducedProblem | None:
    """Reduce the rows of [X y], which has `width` columns, or return None if the result would not be accurate.

    `design` may have any rows. A missing or infinite value raises `ParityError`.
    """
    n = partitions.row_count
    # The rounding error of R's QR grows as the square root of the number of rows.
    max_amplification = max(8.0, math.sqrt(n) / 16)
    # What is left of an aliased column may be rounding error, so no later column is regressed on it.
    min_pivot = max(_MIN_REGRESSOR_PIVOT, min(tol, DEFAULT_TOL) / 64)
    dense_width = len(design.dense_columns) + width - design.matrix.width
    sample = partitions.take_sample(max(_MIN_SAMPLE_ROWS, 4 * dense_width))
    block_width = dense_width + 3 * sum(group.slot_count for group in design.groups)
    block_size = min(
        choose_block_size(block_width), max(n // _MIN_BLOCK_COUNT, _MIN_BLOCK_ELEMENTS // block_width, 512)
    )
    prepared = orthogonalise_slots(partitions, _start_preconditioner(sample, design, dense_width), block_size)
    if prepared is None:
        return None
    start, original_norms = prepared

    preconditioner = _refine_on_sample(start, sample, min_pivot, max_amplification / 2)
    gram = _accumulate_gram(partitions, preconditioner, block_size, has_cell_products=True)
    if not (gram.is_finite() and is_in_safe_range(measure_columns(preconditioner, gram.dense, None))):
        scales = find_scales(partitions, start, block_size)
        if scales is not None:
            preconditioner = _refine_on_sample(replace(start, scales=scales), sample, min_pivot, max_amplification / 2)
            gram = _accumulate_gram(partitions, preconditioner, block_size, has_cell_products=True)
    cell_factor = None
    if design.groups and gram.is_finite():
        cell_factor, error = factorize_cells(partitions, preconditioner, gram, original_norms, max_amplification)
        if not error <= min(_MAX_DEPENDENCE_ERROR, tol / 100):
            return None

    for pass_index in range(_MAX_PASS_COUNT):
        if not gram.is_finite():
            break
        # With many aliased columns, further passes only exchange one rounding error for another.
        limit = max_amplification * 4 ** max(pass_index - 1, 0)
        if (factor := factorize_accurately(preconditioner, gram, cell_factor, limit)) is not None:
            return _assemble_problem(design, preconditioner, factor)
        preconditioner = refine_preconditioner(preconditioner, gram, cell_factor, min_pivot, max_amplification=0)
        gram = _accumulate_gram(partitions, preconditioner, block_size, has_cell_products=False)
    return None


def _start_preconditioner(sample: AugmentedMatrix, design: CellDesign, dense_width: int) -> Preconditioner:
    """Return the preconditioner that only centres the dense columns."""
    loadings = np.zeros((design.cell_feature_count, dense_width))
    identity = Preconditioner(np.zeros(dense_width), None, np.eye(dense_width), loadings, make_identity_mixings(design))
    if not sample.matrix.has_leading_ones:
        return identity
    rows = slice(0, sample.row_count)
    block = identity.build_block(identity.plan_design(sample.matrix), sample.response, rows)
    centre = estimate_centre(block.dense, sample.response.compute_sqrt_weights(rows))
    if not design.groups:  # otherwise the cells span the column of ones
        centre[0] = 0
    return replace(identity, centre=centre)


def _refine_on_sample(
    start: Preconditioner, sample: AugmentedMatrix, min_pivot: float, max_amplification: float
) -> Preconditioner:
    """Orthogonalise the dense columns that need it in `sample`, which is too small to represent the cells."""
    rows = slice(0, sample.row_count)
    dense = start.build_block(start.plan_design(sample.matrix), sample.response, rows).dense
    if (sqrt_weights := sample.response.compute_sqrt_weights(rows)) is not None:
        dense *= sqrt_weights
    gram = FeatureGram(np.zeros(0), np.zeros((0, 0)), np.zeros((len(dense), 0)), dense @ dense.T)
    if not (gram.is_finite() and is_in_safe_range(np.sqrt(gram.dense.diagonal()[dense.any(axis=1)]))):
        return start
    return refine_preconditioner(start, gram, None, min_pivot, max_amplification)


def _accumulate_gram(
    partitions: RowPartitions, preconditioner: Preconditioner, block_size: int, *, has_cell_products: bool
) -> FeatureGram:
    def accumulate_partition(augmented: AugmentedMatrix, blocks: list[slice]) -> FeatureGram:
        return accumulate_float_gram(augmented, blocks, preconditioner, has_cell_products=has_cell_products)

    return partitions.reduce_partitions(accumulate_partition, block_size)


def accumulate_float_gram(
    augmented: AugmentedMatrix, blocks: list[slice], preconditioner: Preconditioner, *, has_cell_products: bool
) -> FeatureGram:
    """Return the weighted Gram matrix of the features over the rows in `blocks`."""
    design, dense_width = preconditioner.plan_design(augmented.matrix), len(preconditioner.mixing)
    gram = FeatureGram.allocate(design, dense_width, has_cell_products=has_cell_products)
    buffer = np.empty(dense_width * (blocks[0].stop - blocks[0].start))
    for rows in blocks:
        block = preconditioner.build_block(design, augmented.response, rows, buffer)
        if (sqrt_weights := augmented.response.compute_sqrt_weights(rows)) is not None:
            block.scale_rows(sqrt_weights)
        gram.add_block(block)
    return gram


def _assemble_problem(design: CellDesign, preconditioner: Preconditioner, factor: DenseFactor) -> ReducedProblem:
    dense_columns = preconditioner.list_dense_columns(design)
    matrix = coordinates = factor.compute_column_coordinates(preconditioner)
    feature_norms = None
    if factor.cell_factor is not None:
        feature_norms = np.append(factor.cell_factor.norms, np.sqrt(factor.compute_squared_norms()))
        cell_rows = factor.cell_factor.multiply(preconditioner.build_map(design)[: design.cell_feature_count])
        matrix = np.vstack([cell_rows, np.zeros((len(dense_columns), cell_rows.shape[1]))])
        matrix[:, dense_columns] = coordinates
    centre, scales = np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
    centre[dense_columns] = preconditioner.centre
    if preconditioner.scales is not None:
        scales[dense_columns] = preconditioner.scales
    return ReducedProblem(
        matrix, centre, None if preconditioner.scales is None else scales, preconditioner, feature_norms
    )
