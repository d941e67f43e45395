"""Statistics that need one or more passes. Each is a generator, so that independent ones share their passes."""

import operator
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

from parity.errors import ParityError
from parity.regression.lm.partitioned.frame import Partition, PartitionedFrame

EMPTY_DATA_MESSAGE = "there are no rows to fit: the data is empty"


@dataclass(frozen=True, eq=False)
class Reduction:
    """A value that is computed from the columns `names` of each partition, and merged by `combine`."""

    names: frozenset[str]
    compute: Callable[[Partition], Any]
    combine: Callable[[Any, Any], Any] = operator.add


# Yields the reduction of each pass, and is sent its value.
type Estimator[Result] = Generator[Reduction, Any, Result]


def estimate_once(reduction: Reduction) -> Estimator[Any]:
    """Return the value of `reduction`."""
    return (yield reduction)


def estimate_together(estimators: Sequence[Estimator[Any]]) -> Estimator[list[Any]]:
    """Return the result of each of `estimators`, in as many passes as the slowest needs."""
    results: list[Any] = [None] * len(estimators)
    value_by_index: dict[int, Any] = dict.fromkeys(range(len(estimators)))
    while True:
        reduction_by_index = {}
        for index, value in value_by_index.items():
            try:
                reduction_by_index[index] = estimators[index].send(value)
            except StopIteration as stop:
                results[index] = stop.value
        if not reduction_by_index:
            return results
        values = yield _join_reductions(list(reduction_by_index.values()))
        value_by_index = dict(zip(reduction_by_index, values, strict=True))


def run_estimator[Result](frame: PartitionedFrame, estimator: Estimator[Result]) -> Result:
    """Make the passes that `estimator` needs, and return its result."""
    value = None
    while True:
        try:
            reduction = estimator.send(value)
        except StopIteration as stop:
            result: Result = stop.value
            return result
        if (value := frame.reduce(reduction.names, reduction.compute, reduction.combine)) is None:
            raise ParityError(EMPTY_DATA_MESSAGE)


def _join_reductions(reductions: list[Reduction]) -> Reduction:
    def compute_all(partition: Partition) -> list[Any]:
        return [reduction.compute(partition) for reduction in reductions]

    def combine_all(first: list[Any], second: list[Any]) -> list[Any]:
        return [reduction.combine(*pair) for reduction, *pair in zip(reductions, first, second, strict=True)]

    return Reduction(frozenset().union(*(reduction.names for reduction in reductions)), compute_all, combine_all)
