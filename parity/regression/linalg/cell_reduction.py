"""The passes over the rows that only cell features need: to precondition their slots, and to confirm their rank."""

from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np

from parity.data.arrays import FloatArray
from parity.data.blocks import choose_block_size
from parity.design.cells import CellDesign
from parity.design.response import AugmentedMatrix
from parity.regression.linalg.cell_factor import CellFactor
from parity.regression.linalg.features import FeatureGram
from parity.regression.linalg.partitions import RowPartitions
from parity.regression.linalg.preconditioner import Preconditioner
from parity.regression.linalg.scaling import is_in_safe_range, require_finite_rows

_RIDGE = 2.0**-34  # exceeds the rounding error of the sums of a cell
_MIN_VISIBLE_PIVOT = 2.0**-30
_MIN_SQUARE = 2.0**-64  # relative to the square norm before orthogonalisation; no later slot is regressed on less
_MIN_SLOT_NORM = 2.0**-34  # relative to the norm before orthogonalisation
_MAX_MEASURED_FEATURES = 64
_MIN_PIVOT = 2.0**-28  # relative to the square norm of a feature


def make_identity_mixings(design: CellDesign) -> list[FloatArray]:
    """Return the `Preconditioner.slot_mixings` that change nothing."""
    return [np.tile(np.eye(group.slot_count), (group.cell_count, 1, 1)) for group in design.groups]


def orthogonalise_slots(
    partitions: RowPartitions, start: Preconditioner, block_size: int
) -> tuple[Preconditioner, FloatArray] | None:
    """Make the slots of each cell nearly orthogonal, as `g * year` needs when the years are far from zero.

    Return the preconditioner, and the norms that the cell features have without it, or zeros if it changes nothing.
    Return None if a value is too large or too small to be squared.
    """
    if all(mixing.shape[1] == 1 for mixing in start.slot_mixings):
        return start, np.zeros(len(start.cell_loadings))
    sums = _sum_cell_products(partitions, start, block_size)
    if not all(is_in_safe_range(totals[:, :, -1][totals[:, :, -1] != 0]) for totals in sums):
        return None
    squares = [np.einsum("cii->ci", totals[:, :, :-1]) for totals in sums]
    factors = list(map(_factorize_cells_separately, sums, squares, strict=True))
    preconditioner = replace(start, slot_mixings=list(map(_scale_to_unit_diagonal, factors)))
    # The ridge hides a small pivot, and leaves more than that of the earlier slots in the feature.
    if any(
        (np.einsum("cii->ci", factor) ** 2 < _MIN_VISIBLE_PIVOT * group_squares).any()
        for factor, group_squares in zip(factors, squares, strict=True)
    ):
        sums = _sum_cell_products(partitions, preconditioner, block_size)
        factors = list(map(_factorize_cells_separately, sums, squares, strict=True))
        mixings = map(np.matmul, map(_scale_to_unit_diagonal, factors), preconditioner.slot_mixings, strict=True)
        preconditioner = replace(start, slot_mixings=list(mixings))
    return preconditioner, np.sqrt(np.concatenate([group_squares.T.ravel() for group_squares in squares]))


def _sum_cell_products(partitions: RowPartitions, preconditioner: Preconditioner, block_size: int) -> list[FloatArray]:
    """Return, for each group, each cell's upper Gram triangle, with the sums of magnitudes in an extra column."""

    def accumulate_partition(augmented: AugmentedMatrix, blocks: list[slice]) -> list[FloatArray]:
        design = preconditioner.plan_design(augmented.matrix)
        sums = [np.zeros((group.cell_count, group.slot_count, group.slot_count + 1)) for group in design.groups]
        for rows in blocks:
            slots = preconditioner.build_slots(design, rows)
            if (sqrt_weights := augmented.response.compute_sqrt_weights(rows)) is not None:
                slots = [slot._replace(values=slot.multiply_values(sqrt_weights)) for slot in slots]
            for group, totals in zip(design.groups, sums, strict=True):
                group_slots, slots = slots[: group.slot_count], slots[group.slot_count :]
                for (row, slot), (column, other) in combinations_with_replacement(enumerate(group_slots), 2):
                    totals[:, row, column] += slot.sum_by_cell(other.values)
                for row, slot in enumerate(group_slots):
                    totals[:, row, -1] += slot.sum_by_cell(None if slot.values is None else np.sign(slot.values))
                if not np.isfinite(totals[:, :, -1]).all():
                    require_finite_rows(augmented, rows)
        return sums

    return partitions.reduce_partitions(
        accumulate_partition, block_size, lambda first, second: list(map(np.add, first, second, strict=True))
    )


def _factorize_cells_separately(totals: FloatArray, original_squares: FloatArray) -> FloatArray:
    grams = totals[:, :, :-1].copy()
    squares = np.einsum("cii->ci", grams)  # a writeable view
    squares += _RIDGE * squares + _MIN_SQUARE * original_squares + (original_squares == 0)
    return np.asarray(np.linalg.cholesky(grams, upper=True))


def _scale_to_unit_diagonal(factors: FloatArray) -> FloatArray:
    return np.asarray(factors / np.einsum("cii->ci", factors)[:, :, None])


def factorize_cells(
    partitions: RowPartitions,
    preconditioner: Preconditioner,
    gram: FeatureGram,
    original_norms: FloatArray,
    max_amplification: float,
) -> tuple[CellFactor, float]:
    """Return the factor of the cell features, and the relative distance of the dependent ones from the others' span.

    The Gram matrix has few digits of a small pivot, as nearly nested factors give, and cannot tell a tiny one from
    zero. So both are measured on the rows: the former one by one, and the latter for a random combination.
    """
    factor = CellFactor.from_gram(gram, _MIN_SLOT_NORM * original_norms, _MIN_PIVOT)
    weak_combinations = factor.find_weak_combinations(max_amplification)
    dependent = factor.list_dependent_features()
    if not (len(dependent) or weak_combinations.size):
        return factor, 0.0
    weak_count = weak_combinations.shape[1]
    measured = dependent[: _MAX_MEASURED_FEATURES if weak_count else 0]
    probes = np.zeros((len(original_norms), len(measured) + 1))
    probes[measured, np.arange(len(measured))] = 1
    multipliers = np.random.default_rng(0).uniform(1, 2, len(dependent))
    probes[dependent, -1] = multipliers / np.maximum(original_norms, factor.norms)[dependent]
    combinations = np.hstack([weak_combinations, probes - factor.solve(factor.multiply(probes))])

    def accumulate_partition(augmented: AugmentedMatrix, blocks: list[slice]) -> FloatArray:
        design, products = preconditioner.plan_design(augmented.matrix), np.zeros((combinations.shape[1],) * 2)
        for rows in blocks:
            values = reduce(np.add, (slot.look_up(combinations) for slot in preconditioner.build_slots(design, rows)))
            if (sqrt_weights := augmented.response.compute_sqrt_weights(rows)) is not None:
                values *= sqrt_weights
            products += values @ values.T
        return products

    products = partitions.reduce_partitions(accumulate_partition, choose_block_size(8 * combinations.shape[1]))
    if np.abs(products[:weak_count, :weak_count] - np.eye(weak_count)).sum() > 0.5:  # a pivot is only rounding error
        return factor, np.inf
    return factor.correct_last_rows(products[:weak_count, :-1], measured), float(np.sqrt(products[-1, -1]))
