"""The meat of the heteroskedasticity-consistent estimators (MacKinnon and White, 1985; Cribari-Neto, 2004)."""

import numpy as np

from parity.core.covariance import HCType
from parity.data.arrays import FloatArray
from parity.design.cells import plan_cells
from parity.design.response import AugmentedMatrix
from parity.regression.inference.scores import ScoreSource, UndefinedCovarianceError, compute_leverage_tolerance
from parity.regression.linalg.features import FeatureGram
from parity.regression.linalg.partitions import RowPartitions

_MAX_HC4_EXPONENT = 4
_UNIT_LEVERAGE_MESSAGE = (
    "a row has a leverage of 1, so its residual would be divided by zero. Remove that row, or use HC1"
)


def compute_hc_meat(source: ScoreSource, partitions: RowPartitions, hc_type: HCType) -> FloatArray:
    """Return the meat of `sandwich::vcovHC`."""
    needs_leverage = hc_type not in (HCType.HC0, HCType.HC1)
    max_leverage = 1 - compute_leverage_tolerance(source.basis.solution) if needs_leverage else 1
    source.basis.prepare_for_partitions(needs_leverage=needs_leverage)

    def accumulate_partition(augmented: AugmentedMatrix, blocks: list[slice]) -> FeatureGram:
        gram = None
        for _, block in source.iterate_blocks(augmented, blocks):
            if needs_leverage:
                leverage = source.basis.compute_squared_norms(block.features)
                if leverage.max() > max_leverage:
                    raise UndefinedCovarianceError(_UNIT_LEVERAGE_MESSAGE)
                block.residuals[:] /= _compute_divisors(leverage, hc_type, source.row_count / source.rank)
            if gram is None:
                design = plan_cells(augmented.matrix, is_sparse=source.basis.has_cells)
                gram = FeatureGram.allocate(design, len(block.features.dense))
            gram.add_block(block.convert_to_scores())
        assert gram is not None
        return gram

    meat = source.whiten_gram(partitions.reduce_partitions(accumulate_partition, source.block_size).to_array())
    return meat * (source.row_count / (source.row_count - source.rank)) if hc_type is HCType.HC1 else meat


def _compute_divisors(leverage: FloatArray, hc_type: HCType, rows_per_column: float) -> FloatArray:
    if hc_type is HCType.HC4:
        return np.asarray((1 - leverage) ** (np.minimum(leverage * rows_per_column, _MAX_HC4_EXPONENT) / 2))
    return np.sqrt(1 - leverage) if hc_type is HCType.HC2 else 1 - leverage
