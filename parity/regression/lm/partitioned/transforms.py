"""The transform state of a formula, found across all partitions.

The ordinary evaluator first runs a function on a few representative rows, which gives its levels, its type and its
errors. Any part of its state that depends on every row is then replaced by the exact statistic.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from parity.data.arrays import FloatArray, IndexArray
from parity.data.columns import ColumnSource
from parity.data.vectors import (
    Factor,
    RType,
    RValue,
    Vector,
    is_in_r_integer_range,
    require_column,
    require_flag,
    require_numeric,
)
from parity.errors import ParityError
from parity.formula.evaluation import Evaluator, TransformState
from parity.formula.functions.bases import split_columns
from parity.formula.functions.registry import FUNCTIONS, bind_arguments
from parity.formula.functions.splines import MAX_KNOTS, count_inner_knots
from parity.formula.functions.vectors import count_elements
from parity.formula.syntax import Call, Member, Name, Node, Subscript, find_names
from parity.regression.lm.partitioned.classification import Step, Strategy, make_refusal
from parity.regression.lm.partitioned.frame import Partition, PartitionedFrame
from parity.regression.lm.partitioned.reductions import (
    Estimator,
    Reduction,
    estimate_once,
    estimate_together,
    run_estimator,
)
from parity.regression.lm.partitioned.representatives import select_distinct_rows, select_extreme_rows
from parity.regression.lm.partitioned.statistics import (
    Moments,
    NumberColumn,
    estimate_moments,
    estimate_polynomials,
    estimate_quantiles,
    round_fraction,
)

_KNOT_REPETITIONS = 4


def find_column_names(source: ColumnSource, nodes: Iterable[Node]) -> frozenset[str]:
    """Return the columns of `source` that `nodes` refer to."""
    return frozenset(column for node in nodes for name in find_names(node) if (column := source.resolve_name(name)))


@dataclass(frozen=True, eq=False)
class _Expressions:
    """Some `nodes` with the state that they need, in a form that is sent to workers."""

    nodes: list[Node]
    names: frozenset[str]
    state: TransformState

    def evaluate(self, partition: Partition) -> list[RValue]:
        evaluator = Evaluator(partition.make_source(), dict(self.state))
        return [evaluator.evaluate(node) for node in self.nodes]

    def read_elements(self, partition: Partition) -> FloatArray:
        """Return every element. A factor gives none, and the representative rows then give its error."""
        vectors = [value for value in self.evaluate(partition) if isinstance(value, Vector)]
        return np.concatenate([np.zeros(0), *(vector.data[:].ravel() for vector in vectors)])

    def read_column(self, index: int, partition: Partition) -> FloatArray:
        vectors = [require_numeric(value, calendar=True) for value in self.evaluate(partition)]
        return [column for vector in vectors for column in split_columns(vector)][index][:]


class TransformPlanner:
    """Finds the state with which the evaluator gives the same values on a partition as on the whole frame."""

    def __init__(self, frame: PartitionedFrame, names: frozenset[str], steps: Iterable[Step]) -> None:
        self.state: TransformState = {}
        self._frame = frame
        self._empty = frame.make_empty_partition(names)
        self._steps = sorted(steps, key=lambda step: step.stage)
        self._column_texts = [step.node.text for step in self._steps if step.strategy is not Strategy.SUMMARY]

    def fit_steps(self) -> None:
        """Fill `state`, with the passes that the steps of each stage share."""
        for _, stage_steps in groupby(self._steps, lambda step: step.stage):
            run_estimator(self._frame, estimate_together([self._fit_step(step) for step in stage_steps]))

    def evaluate(self, node: Node, partition: Partition | None = None) -> RValue:
        """Evaluate `node` on `partition`, which by default has no rows, and keep any state that this computes."""
        value = Evaluator((partition or self._empty).make_source(), self.state).evaluate(node)
        for text in self._column_texts:  # the evaluator caches the values of lookups and of crossed factors
            self.state.pop((text, "result"), None)
        return value

    def _fit_step(self, step: Step) -> Estimator[None]:
        self._require_scalar_operands(step)
        if step.strategy is Strategy.ROWWISE:
            if isinstance(step.node, Subscript):
                yield from self._require_lookup(step)
            elif self._may_format_numbers(step):
                yield from self._fit_integer_labels(step)
            self.evaluate(step.node)
            return
        assert isinstance(step.node, Call)
        fitters = {
            Strategy.LEVELS: self._fit_levels,
            Strategy.SUMMARY: self._fit_summary,
            Strategy.SCALE: self._fit_scale,
            Strategy.POLYNOMIAL: self._fit_polynomials,
            Strategy.SPLINE: self._fit_spline,
            Strategy.CUT: self._fit_cut,
        }
        arguments = {name: node for name, node in bind_arguments(step.node).named.items() if node not in step.operands}
        options = {name: self.evaluate(node) for name, node in arguments.items()}
        yield from fitters[step.strategy](step, step.node, options)

    def _require_scalar_operands(self, step: Step) -> None:
        for index, operand in enumerate(step.operands):
            if operand in step.columns or step.strategy is Strategy.SUMMARY:
                continue
            if len(self.evaluate(operand)) != 1:
                raise make_refusal(step.node, f"recycling {operand.text} depends on the position of each row")
            if not index and isinstance(step.node, Call) and step.node.function == "ifelse":
                raise make_refusal(step.node, "its test is not a column")

    def _require_lookup(self, step: Step) -> Estimator[None]:
        """Refuse a mask or negative indices, with which the subscript would select rows."""
        rows = yield self._select_rows(step, select_extreme_rows)
        index = self.evaluate(step.columns[0], rows)
        if index.kind == RType.LOGICAL or (require_column(index)[:] < 0).any():
            raise make_refusal(step.node, "it selects elements by their position")

    def _may_format_numbers(self, step: Step) -> bool:
        if isinstance(step.node, Call) and step.node.function != "ifelse":
            return step.node.function == "as.character"
        return any(isinstance(self.evaluate(operand), Factor) for operand in step.operands)

    def _fit_integer_labels(self, step: Step) -> Estimator[None]:
        """Format integers alike in all partitions: 100000 is "1e+05" if any value of its column exceeds R's range."""
        if integers := [node for node in step.columns if self.evaluate(node).kind == RType.INTEGER]:
            rows = yield self._select_rows(step, select_extreme_rows)
            for node in integers:
                if is_in_r_integer_range(require_numeric(self.evaluate(node, rows)).data[:]):
                    continue
                if not isinstance(node, Name | Member):
                    raise make_refusal(step.node, f"{node.text} exceeds the range of R's integers")
                self.state[node.text, "column"] = RType.DOUBLE, ()

    def _fit_levels(self, step: Step, call: Call, options: dict[str, RValue]) -> Estimator[None]:
        estimators: list[Estimator[Any]] = [self._fit_integer_labels(step)]
        if "levels" not in options:
            select = partial(select_distinct_rows, description=call.text)
            estimators.append(estimate_once(self._select_rows(step, select)))
        _, *distinct_rows = yield from estimate_together(estimators)
        self.evaluate(call, *distinct_rows)

    def _fit_cut(self, step: Step, call: Call, options: dict[str, RValue]) -> Estimator[None]:
        needs_range = len(options["breaks"]) == 1
        self.evaluate(call, (yield self._select_rows(step, select_extreme_rows)) if needs_range else None)

    def _fit_summary(self, step: Step, call: Call, options: dict[str, RValue]) -> Estimator[None]:
        expressions = self._bind(step.columns)
        column = NumberColumn(expressions.names, expressions.read_elements)
        estimators: list[Estimator[Any]] = [estimate_once(self._select_rows(step, select_extreme_rows))]
        if call.function == "length":
            count = Reduction(column.names, lambda partition: count_elements(expressions.evaluate(partition)[0]))
            estimators.append(estimate_once(count))
        elif call.function in ("mean", "sd", "var", "sum"):
            estimators.append(estimate_moments(column))
        elif call.function in ("median", "quantile"):
            default = [0.5] if call.function == "median" else np.linspace(0, 1, 5)
            probabilities = require_column(options["probs"])[:] if "probs" in options else default
            estimators.append(estimate_quantiles(column, np.nan_to_num(probabilities).clip(0, 1)))
        rows, *statistics = yield from estimate_together(estimators)
        result = self.evaluate(call, rows)
        if not statistics:  # an extreme
            return
        constants = [self.evaluate(operand) for operand in step.operands if operand not in step.columns]
        constant_numbers = np.concatenate([np.zeros(0), *(require_numeric(item).data[:].ravel() for item in constants)])
        numbers = np.append(column.read(rows), constant_numbers)
        if require_flag(options.get("na_rm")):
            numbers = numbers[~np.isnan(numbers)]
        [statistic] = statistics
        if isinstance(statistic, Moments):
            if not len(numbers) or not np.isfinite(numbers).all():  # such values alone determine the result
                return
            statistic = _compute_summary(call.function, statistic + Moments.from_numbers(constant_numbers))
        elif call.function == "median" and np.isnan(numbers).any():
            return
        self.state[call.text, "result"] = Vector(np.array(statistic, float, ndmin=1), result.kind)

    def _fit_scale(self, step: Step, call: Call, options: dict[str, RValue]) -> Estimator[None]:
        columns = self._split_columns(step)
        estimators = [estimate_once(self._select_rows(step, select_extreme_rows)), *map(estimate_moments, columns)]
        rows, *column_moments = yield from estimate_together(estimators)
        self.evaluate(call, rows)
        centres, scales = (np.array(values, float) for values in self.state[call.text, 0])
        estimates_centre, estimates_scale = (
            name not in options or (options[name].kind == RType.LOGICAL and require_flag(options[name]))
            for name in ("center", "scale")
        )
        for index, (column, moments) in enumerate(zip(columns, column_moments, strict=True)):
            if moments.count and np.isfinite(column.read_observed(rows)).all():
                if estimates_centre:
                    centres[index] = moments.mean
                if estimates_scale and math.isfinite(centres[index]):
                    scales[index] = math.sqrt(moments.compute_mean_square(centres[index]))
        self.state[call.text, 0] = centres, scales

    def _fit_polynomials(self, step: Step, call: Call, options: dict[str, RValue]) -> Estimator[None]:
        if require_flag(options.get("raw")):
            self.evaluate(call)
            return
        columns = self._split_columns(step)
        reduction = self._select_rows(step, partial(select_extreme_rows, needs_distinct=True))
        rows, *column_moments = yield from estimate_together(
            [estimate_once(reduction), *map(estimate_moments, columns)]
        )
        self.evaluate(call, rows)
        key = (call.text, 1 if call.function == "poly" else 0)
        degree = len(self.state[key][0].shifts)
        self.state[key] = yield from estimate_together(
            [estimate_polynomials(*pair, degree) for pair in zip(columns, column_moments, strict=True)]
        )

    def _fit_spline(self, step: Step, call: Call, options: dict[str, RValue]) -> Estimator[None]:
        is_natural = call.function == "ns"
        knot_count = count_inner_knots(*map(options.get, ("df", "degree", "intercept")), is_natural=is_natural)
        is_valid = len(self._split_columns(step)) == 1 and knot_count <= MAX_KNOTS
        if "knots" in options or knot_count <= 0 or not is_valid:
            self.evaluate(call, (yield self._select_rows(step, select_extreme_rows)))
            return
        expressions = self._bind(step.columns)
        boundary = np.array([-np.inf, np.inf])
        if "boundary_knots" in options:
            boundary = require_column(options["boundary_knots"], calendar=True)[:]

        def read_within_boundary(partition: Partition) -> FloatArray:
            numbers = expressions.read_elements(partition)
            return numbers[(numbers >= boundary.min(initial=np.inf)) & (numbers <= boundary.max(initial=-np.inf))]

        column = NumberColumn(expressions.names, read_within_boundary)
        quantiles = yield from estimate_quantiles(column, np.linspace(0, 1, knot_count + 2))
        # This vector has the same quantiles, even where their ranks are rounded.
        surrogate = quantiles.repeat(_KNOT_REPETITIONS)[_KNOT_REPETITIONS // 2 : 1 - _KNOT_REPETITIONS // 2]
        try:
            FUNCTIONS[call.function].implementation(
                lambda compute: self.state.setdefault((call.text, 0), compute()), Vector(surrogate), **options
            )
        except ParityError as error:
            raise type(error)(f"in {call.text}: {error}") from None
        self.evaluate(call)

    def _bind(self, nodes: list[Node]) -> _Expressions:
        for node in nodes:
            self.evaluate(node)
        return _Expressions(nodes, find_column_names(self._empty.make_source(), nodes), dict(self.state))

    def _split_columns(self, step: Step) -> list[NumberColumn]:
        """Return each column of the operands. A factor has none, and the representative rows give its error."""
        expressions = self._bind(step.columns)
        vectors = [value for value in expressions.evaluate(self._empty) if isinstance(value, Vector)]
        column_count = sum(vector.width for vector in vectors) if len(vectors) == len(step.columns) else 0
        return [NumberColumn(expressions.names, partial(expressions.read_column, i)) for i in range(column_count)]

    def _select_rows(self, step: Step, select: Callable[[list[RValue]], IndexArray]) -> Reduction:
        """Return the reduction to the rows that `select` chooses from the values of the operands."""
        expressions = self._bind(step.columns)

        def select_partition(partition: Partition) -> Partition:
            return partition.take(select(expressions.evaluate(partition)))

        names = find_column_names(self._empty.make_source(), [step.node])
        return Reduction(names, select_partition, lambda first, second: select_partition(first + second))


def _compute_summary(function: str, moments: Moments) -> float:
    if function == "sum":
        return round_fraction(moments.total)
    if function == "mean":
        return moments.mean
    variance = moments.compute_mean_square(moments.mean) if moments.count > 1 else math.nan
    return math.sqrt(variance) if function == "sd" else variance
