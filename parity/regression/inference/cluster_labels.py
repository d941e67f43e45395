"""From the groups of a `ClusterCovariance` to a cluster number for each fitted row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from parity.core.covariance import HCType
from parity.data.alignment import require_same_index
from parity.data.arrays import FloatArray, IndexArray
from parity.data.vectors import MAX_INITIAL_HASH_SIZE
from parity.design.response import AugmentedMatrix
from parity.errors import ParityError
from parity.regression.inference.clustered import compute_cluster_meat
from parity.regression.inference.fitted_model import FittedModel
from parity.regression.inference.scores import ScoreSource


class MemoryClusters:
    """The `Clusters` of rows that are in memory."""

    def __init__(self, state: FittedModel, groups: Sequence[Any]) -> None:
        require_same_index({f"cluster group {number}": group for number, group in enumerate(groups, 1)})
        self._augmented = AugmentedMatrix(state.positive_weight_matrix, state.positive_weight_response)
        self._codes = [resolve_cluster_codes(state, group) for group in groups]
        self.counts = [int(codes.max()) + 1 for codes in self._codes]

    def compute_meat(self, source: ScoreSource, hc_type: HCType) -> FloatArray:
        """Return the meat of `sandwich::vcovCL`."""
        return compute_cluster_meat(source, self._augmented, self._codes, hc_type)


def resolve_cluster_codes(state: FittedModel, group: Any) -> IndexArray:
    """Number the clusters of the rows of positive weight from 0, in order of appearance.

    Raises
    ------
    ParityError
        If `group` is neither a column's name nor a label for each row of the data, if a fitted row has no label, or if
        there is only one cluster.
    """
    if isinstance(group, str):
        description, labels = f"the cluster column {group!r}", state.source.read_raw_column(group)
    else:
        description = "the cluster array"
        labels = state.source.read_raw_argument(group, description)
    row_count, rows = state.positive_weight_matrix.data_length, state.positive_weight_matrix.rows
    if labels.ndim != 1 or len(labels) != row_count:
        raise ParityError(
            f"{description} has shape {labels.shape}, but needs one label for each of the {row_count} rows of "
            "the data, dropped rows included. For multi-way clusters, pass each group as a separate argument"
        )
    try:
        values: Any = labels
        if isinstance(labels, pd.Series):  # for a Series, size_hint is ignored
            values = labels.to_numpy() if isinstance(labels.dtype, np.dtype) else labels.array
        fitted_labels: Any = values if rows is None else values.take(rows)
        codes, unique_labels = pd.factorize(fitted_labels, size_hint=MAX_INITIAL_HASH_SIZE)
    except (TypeError, NotImplementedError) as error:
        raise ParityError(f"{description} has values that cannot be labels: {error}") from None
    if codes.min() < 0:
        index = int(np.argmin(codes))
        raise ParityError(
            f"{description} is missing in row {(index if rows is None else rows[index]) + 1}, which the fit uses: "
            "give that row a label, or fit the model without it"
        )
    if len(unique_labels) < 2:
        raise ParityError(f"{description} has only one cluster in the fitted rows, and at least 2 are needed")
    return np.asarray(codes)
