"""The model frame and the model matrix of one partition. These objects hold no rows, and are sent to workers."""

from dataclasses import dataclass, replace

import numpy as np

from parity.data.arrays import IndexArray
from parity.data.blocks import make_row_slices
from parity.data.vectors import Factor, RType, RValue
from parity.design.model_frame import ModelFrame, sum_offsets
from parity.design.model_matrix import ModelMatrix
from parity.design.response import AugmentedMatrix, Response, build_response
from parity.design.row_selection import RowMask, drop_incomplete_rows, require_numeric_option, resolve_subset
from parity.design.spec import DesignSpec
from parity.design.weights import drop_zero_weight_rows
from parity.errors import FormulaError
from parity.formula.evaluation import Evaluator, TransformState
from parity.formula.syntax import Node
from parity.formula.terms import Terms
from parity.regression.lm.partitioned.frame import Partition

_SCAN_BLOCK_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class EvaluatedPartition:
    """A partition's model frame, whose factors have the partition's own levels."""

    frame: ModelFrame
    nonfinite_values: dict[str, RValue]  # the variables and options that have a missing or infinite value
    missing_masks: dict[str, RowMask]


@dataclass(frozen=True, eq=False)
class FrameRecipe:
    """How to evaluate a formula and its row options on a partition that has the columns `names`."""

    terms: Terms
    options: dict[str, Node]  # of weights, offset and subset, those that are given
    names: frozenset[str]
    transform_state: TransformState
    may_have_missing_rows: bool = True

    def evaluate(self, partition: Partition) -> EvaluatedPartition:
        """Evaluate the variables, apply the subset, and drop the rows with a missing value."""
        evaluator, length = Evaluator(partition.make_source(), dict(self.transform_state)), len(partition.frame)
        variables = [evaluator.evaluate(node) for node in self.terms.variables]
        options = {name: evaluator.evaluate(node) for name, node in self.options.items()}
        subset = options.pop("subset", None)
        values = {node.text: value for node, value in zip(self.terms.variables, variables, strict=True)} | options
        nonfinite_values = {
            name: value for name, value in values.items() if self.may_have_missing_rows and not _is_finite(value)
        }
        masks = {name: mask for name, value in nonfinite_values.items() if (mask := value.is_missing()).any()}
        subset_rows = None
        if subset is not None:
            if subset.kind != RType.LOGICAL:
                raise FormulaError("with a Dask frame, subset must be a condition on the columns, not row numbers")
            subset_rows, is_subset_missing = resolve_subset(subset, length, is_r_code=True)
            if is_subset_missing is not None and is_subset_missing.any():
                masks["subset"] = is_subset_missing
        rows, dropped = drop_incomplete_rows(masks, subset_rows) if masks else (subset_rows, np.zeros(0, np.intp))
        frame = ModelFrame(
            self.terms,
            variables,
            weights=require_numeric_option(options["weights"], "weights") if "weights" in options else None,
            offset=sum_offsets(self.terms, variables, options.get("offset")),
            row_labels=partition.frame.index,
            rows=rows,
            subset_rows=subset_rows,
            dropped=dropped,
        )
        return EvaluatedPartition(frame, nonfinite_values, masks)


@dataclass(frozen=True, eq=False)
class PartitionDesign:
    """A partition's rows under the coding of the whole frame."""

    frame: ModelFrame
    matrix: ModelMatrix
    response: Response
    positive_weight_matrix: ModelMatrix
    positive_weight_response: Response


@dataclass(frozen=True, eq=False)
class DesignRecipe:
    """How to build a partition's design. `term_indices` selects and orders the terms; None keeps them all."""

    frame_recipe: FrameRecipe
    spec: DesignSpec
    term_indices: tuple[int, ...] | None = None

    def build_design(self, partition: Partition) -> PartitionDesign:
        """Return the design of `partition`, which may have no rows to fit."""
        frame = self.frame_recipe.evaluate(partition).frame
        term_variables = set().union(*frame.terms.terms)
        variables = [
            value.recode(levels) if isinstance(value, Factor) and levels and index in term_variables else value
            for index, (value, (_, levels)) in enumerate(zip(frame.variables, self.spec.variable_types, strict=True))
        ]
        frame = replace(frame, variables=variables)
        matrix, response = self.spec.build_matrix(frame), build_response(frame)
        if self.term_indices is not None:
            matrix = matrix.select_terms(self.term_indices)
        positive_weight_rows = drop_zero_weight_rows(matrix, response) if len(matrix) else (matrix, response)
        return PartitionDesign(frame, matrix, response, *positive_weight_rows)

    def build_augmented_matrix(self, partition: Partition) -> AugmentedMatrix:
        """Return [X, y − offset] on the rows of positive weight."""
        design = self.build_design(partition)
        return AugmentedMatrix(design.positive_weight_matrix, design.positive_weight_response)


def list_rows(rows: IndexArray | None, length: int) -> IndexArray:
    """Return `rows`, or all of `length` rows if it is None."""
    return np.arange(length) if rows is None else rows


def _is_finite(value: RValue) -> bool:
    """Return False if `value` may have a missing or infinite element. A sum allocates no mask."""
    if isinstance(value, Factor):
        return bool(value.codes.min(initial=0) >= 0)
    return all(np.isfinite(value.data[rows].sum()) for rows in make_row_slices(len(value), _SCAN_BLOCK_ROWS))
