"""Passes over a Dask frame. This module builds the task graphs, and the active Dask scheduler runs them."""

import functools
import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any, Self

import dask
import dask.dataframe as dd
import pandas as pd

from parity.data.blocks import run_blocks_serially
from parity.data.columns import ColumnSource
from parity.data.conversion import convert_to_r_value
from parity.data.vectors import RValue
from parity.errors import ParityError
from parity.regression.inference.scores import UndefinedCovarianceError
from parity.regression.lm.partitioned.checksums import (
    ROW_COUNT_KEY,
    Checksums,
    KnownPartitions,
    add_checksums,
    compute_checksums,
    make_row_key,
)
from parity.regression.lm.partitioned.execution import WorkerMonitor, translate_dask_errors
from parity.regression.lm.partitioned.expressions import (
    fuses_files,
    is_rowwise,
    list_partition_tasks,
    map_whole_frame,
    reads_parquet,
    sorts_rows,
)
from parity.regression.lm.partitioned.schema import ColumnSchema, DtypeMismatchError, DtypeSurvey, is_dtype_conclusive

type Schemas = Mapping[str, ColumnSchema]
type Combiner[Result] = Callable[[Result, Result], Result]

_SHUFFLE_KEY = "(shuffle key)"
_CHANGED_DATA_MESSAGE = (
    "the data has changed since it was first read: a Dask frame is computed once for each pass, and must give the "
    "same rows each time. Fit the model again, after .persist() or .to_parquet() if a column is random"
)


@dataclass(frozen=True, eq=False)
class Partition:
    """Some rows of the used columns, with the dtypes of the whole frame."""

    frame: pd.DataFrame
    values: dict[str, RValue]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, schemas: Schemas, label_names: Collection[str] = ()) -> Self:
        """Convert the columns in `schemas`. Those in `label_names` get no R value, and so no checksum."""
        frame = frame.rename(columns=str)
        columns = {name: schema.conform(frame[name]).array for name, schema in schemas.items()}
        conformed = pd.DataFrame(columns, frame.index, copy=False)
        value_names = [name for name in schemas if name not in label_names]
        return cls(conformed, {name: convert_to_r_value(conformed[name], f"column {name!r}") for name in value_names})

    def make_source(self) -> ColumnSource:
        """Return the columns for an evaluator. They are not copied, because no caller can modify a partition."""
        source = ColumnSource(self.frame)
        source.values |= self.values
        source.sources |= {name: self.frame[name] for name in self.values}
        return source

    def take(self, rows: Any) -> Partition:
        """Return a copy of the rows at the positions `rows`."""
        return Partition(self.frame.take(rows), {name: value.take(rows) for name, value in self.values.items()})

    def __add__(self, other: Partition) -> Partition:
        frame = pd.concat([self.frame, other.frame], ignore_index=True)
        return Partition(frame, {name: convert_to_r_value(frame[name], f"column {name!r}") for name in self.values})

    def describe_row(self, position: int) -> str:
        """Identify a row for an error message."""
        return f"the row labelled {self.frame.index[position : position + 1].tolist()[0]!r}"


@dataclass(frozen=True, eq=False)
class _Outcome:
    """The result of some partitions. An error is a value, so that the first is reported on any scheduler."""

    result: Any = None  # None if no partition has a result
    error: Exception | None = None
    checksums: tuple[Checksums, ...] = ()

    def sum_checksums(self) -> Checksums:
        """Return the checksums of all partitions together."""
        return functools.reduce(add_checksums, self.checksums, {})

    def list_partition_checksums(self, row_key: tuple[str, ...]) -> list[tuple[int, int]]:
        """Return the row count and the checksum `row_key` of each partition."""
        return [(checksums.get(ROW_COUNT_KEY, 0), checksums.get(row_key, 0)) for checksums in self.checksums]


class PartitionedFrame:
    """A Dask frame, with the dtypes and the checksums of the columns that have been read.

    Attributes
    ----------
    collection : dask.dataframe.DataFrame
        The frame.
    meta : pandas.DataFrame
        Its columns and index, without rows.
    """

    def __init__(self, collection: Any, *, trusts_metadata: bool = True) -> None:
        self.collection = collection
        self.meta: pd.DataFrame = collection._meta
        self._key_by_name = {str(key): key for key in self.meta.columns}
        self._name_counts = Counter(map(str, self.meta.columns))
        self._trusts_metadata = trusts_metadata
        self._schemas: dict[str, ColumnSchema] = {}
        self._checksums: Checksums = {}
        self._partition_checksums: dict[tuple[str, ...], list[tuple[int, int]]] = {}
        self._whole_frame_checksums: dict[tuple[str, ...], list[tuple[int, int]]] = {}
        self._monitor = WorkerMonitor()

    def resolve_schemas(self, names: Iterable[str], *, trusts_metadata: bool = True) -> Schemas:
        """Return the schemas of the columns `names`, after a pass over those that the metadata leaves open."""
        names = sorted(names)
        if repeated_names := [name for name in names if self._name_counts[name] > 1]:
            raise ParityError(f"the data has more than one column named {repeated_names[0]!r}")
        dtypes = {name: self.meta[self._key_by_name[name]].dtype for name in names if name not in self._schemas}
        if trusts_metadata and self._trusts_metadata:
            self._schemas |= {name: ColumnSchema(dtype) for name, dtype in dtypes.items() if is_dtype_conclusive(dtype)}
        if open_names := [name for name in dtypes if name not in self._schemas]:
            outcome = self._reduce_tasks(self._list_tasks(open_names), _survey_partition, _add_surveys)
            if outcome.error is not None:
                raise outcome.error
            for name in open_names:
                has_rows = outcome.result is not None
                self._schemas[name] = outcome.result[name].resolve_schema(name) if has_rows else ColumnSchema(float)
        return {name: self._schemas[name] for name in names}

    def make_empty_partition(self, names: Iterable[str]) -> Partition:
        """Return a partition of the columns `names` that has no rows."""
        return Partition.from_frame(self.meta, self.resolve_schemas(names))

    def reduce[Result](
        self,
        names: Collection[str],
        compute: Callable[[Partition], Result | None],
        combine: Combiner[Result],
        label_names: Sequence[str] = (),
        *,
        is_grouped: bool = False,
    ) -> Result | None:
        """Read the columns `names` and `label_names` once, and combine the results of `compute` in partition order.

        Empty partitions and results of None are skipped. With `is_grouped`, the rows are first shuffled so that those
        with equal labels are in one partition.
        """
        schemas = {**self.resolve_schemas(names), **self.resolve_schemas(label_names, trusts_metadata=False)}
        tasks = self._list_tasks(schemas)
        if is_grouped:
            add_key = partial(_add_shuffle_key, schemas, label_names)
            keyed_tasks = [dask.delayed(add_key, name="label-rows", pure=False)(task) for task in tasks]
            keyed = dd.from_delayed(keyed_tasks, add_key(self.meta), verify_meta=False)
            tasks = keyed.shuffle(_SHUFFLE_KEY).to_delayed()
        process = partial(_process_partition, schemas, set(label_names).difference(names), compute)
        outcome = self._reduce_tasks(tasks, process, combine)
        if isinstance(outcome.error, DtypeMismatchError):
            raise outcome.error
        totals = outcome.sum_checksums()
        for key in self._checksums.keys() & {make_row_key(sorted(names)), *((name,) for name in names)}:
            if self._checksums[key] != totals.get(key, 0):
                raise ParityError(_CHANGED_DATA_MESSAGE)
        if outcome.error is not None:
            raise outcome.error
        self._checksums |= totals
        if not is_grouped:
            row_key = make_row_key(sorted(names))
            self._partition_checksums[row_key] = outcome.list_partition_checksums(row_key)
        result: Result | None = outcome.result
        return result

    def map(
        self, names: Collection[str], compute: Callable[[Partition], pd.Series | pd.DataFrame], *, drops_rows: bool
    ) -> Any:
        """Return the lazy results of `compute` for the columns `names`, which `reduce` has read.

        `drops_rows` states whether a result may have fewer rows than its partition.
        """
        schemas = self.resolve_schemas(names)
        with run_blocks_serially():
            meta = compute(self.make_empty_partition(names))
        selected = self.select_columns(names)
        is_parquet, is_sorted = reads_parquet(self.collection), sorts_rows(self.collection)
        needs_whole_frame = is_sorted or (is_parquet and not is_rowwise(self.collection))
        has_other_partitions = is_sorted or (needs_whole_frame and fuses_files(self.collection))
        other_checksums = self._read_whole_frame_checksums(schemas) if has_other_partitions else []
        known = KnownPartitions([*self._partition_checksums[make_row_key(list(schemas))], *other_checksums])
        process = partial(_process_verified_partition, schemas, known, compute)
        if has_other_partitions and not other_checksums:  # a user's function gives other rows for other partitions
            process_task = dask.delayed(process, name="compute-rows", pure=False)
            return dd.from_delayed([process_task(task) for task in self._list_tasks(names)], meta, verify_meta=False)
        if needs_whole_frame:
            return map_whole_frame(self.collection, process, meta)
        if is_parquet and drops_rows:  # pandas aligns such a result by label, and fused files may repeat the labels
            return map_whole_frame(self.collection, process, meta, list(selected.columns))
        return selected.map_partitions(process, meta=meta, enforce_metadata=False)

    def select_columns(self, names: Collection[str]) -> Any:
        """Return the Dask frame of the columns `names`."""
        return self.collection[[key for name, key in self._key_by_name.items() if name in names]]

    def _list_tasks(self, names: Collection[str]) -> list[Any]:
        with translate_dask_errors():
            return list_partition_tasks(self.select_columns(names))

    def _read_whole_frame_checksums(self, schemas: Schemas) -> list[tuple[int, int]]:
        """Return the checksums of the partitions when all columns are computed, or none if the rows then differ."""
        row_key = make_row_key(list(schemas))
        if row_key not in self._whole_frame_checksums:
            with translate_dask_errors():
                tasks = list(self.collection.to_delayed())
            process = partial(_process_partition, schemas, set(), lambda _: None)
            outcome = self._reduce_tasks(tasks, process, operator.add)
            has_same_rows = outcome.sum_checksums().get(row_key, 0) == self._checksums[row_key]
            self._whole_frame_checksums[row_key] = outcome.list_partition_checksums(row_key) if has_same_rows else []
        return self._whole_frame_checksums[row_key]

    def _reduce_tasks(
        self, tasks: list[Any], process: Callable[[pd.DataFrame, int], _Outcome], combine: Combiner[Any]
    ) -> _Outcome:
        """Process each partition, and merge the outcomes in a binary tree that does not depend on the scheduler."""
        # As nodes of the graph, the functions and the arrays that they hold are serialized once.
        process_node = dask.delayed(partial(_capture_error, process), pure=False, traverse=False)
        merge_node = dask.delayed(partial(_merge_outcomes, combine), pure=False, traverse=False)
        call = dask.delayed(_call_function, name="parity", pure=False)
        level = [call(process_node, task, index) for index, task in enumerate(tasks)]
        while len(level) > 1:
            level = [call(merge_node, *pair) if len(pair) == 2 else pair[0] for pair in batched(level, 2, strict=False)]
        return self._monitor.compute(level[0]) if level else _Outcome()


def _call_function(function: Callable[..., _Outcome], *arguments: Any) -> _Outcome:
    with run_blocks_serially():
        return function(*arguments)


def _capture_error(process: Callable[[pd.DataFrame, int], _Outcome], frame: pd.DataFrame, index: int) -> _Outcome:
    try:
        outcome = process(frame, index) if len(frame) else _Outcome(checksums=({},))
    except ParityError as error:
        outcome = _Outcome(error=error)
    if isinstance(outcome.error, ParityError):
        return _Outcome(None, type(outcome.error)(f"in partition {index}: {outcome.error}"), outcome.checksums)
    return outcome


def _merge_outcomes(combine: Combiner[Any], first: _Outcome, second: _Outcome) -> _Outcome:
    checksums = first.checksums + second.checksums
    if errors := [outcome.error for outcome in (first, second) if outcome.error is not None]:
        return _Outcome(None, min(errors, key=lambda error: not isinstance(error, DtypeMismatchError)), checksums)
    if first.result is None or second.result is None:
        return _Outcome(second.result if first.result is None else first.result, None, checksums)
    try:
        return _Outcome(combine(first.result, second.result), None, checksums)
    except ParityError as error:
        return _Outcome(None, error, checksums)


def _survey_partition(frame: pd.DataFrame, index: int) -> _Outcome:
    return _Outcome({str(key): DtypeSurvey.from_column(column, index) for key, column in frame.items()})


def _add_surveys(first: dict[str, DtypeSurvey], second: dict[str, DtypeSurvey]) -> dict[str, DtypeSurvey]:
    return {name: survey + second[name] for name, survey in first.items()}


def _process_partition(
    schemas: Schemas, label_names: set[str], compute: Callable[[Partition], Any], frame: pd.DataFrame, index: int
) -> _Outcome:
    partition = Partition.from_frame(frame, schemas, label_names)
    checksums = (compute_checksums(partition.frame, partition.values),)
    try:
        return _Outcome(compute(partition), None, checksums)
    except (ParityError, UndefinedCovarianceError) as error:  # changed data may be the cause
        return _Outcome(None, error, checksums)


def _process_verified_partition[Result](
    schemas: Schemas, known: KnownPartitions, compute: Callable[[Partition], Result], frame: pd.DataFrame
) -> Result:
    with run_blocks_serially():
        partition = Partition.from_frame(frame, schemas)
        if not known.match_rows(partition.frame, partition.values):
            raise ParityError(_CHANGED_DATA_MESSAGE)
        return compute(partition)


def _add_shuffle_key(schemas: Schemas, label_names: Sequence[str], frame: pd.DataFrame) -> pd.DataFrame:
    conformed = Partition.from_frame(frame, schemas, schemas).frame
    # Adding zero makes -0.0, which equals 0.0, have the same hash.
    labels = conformed[list(label_names)].apply(lambda column: column + 0 if column.dtype.kind == "f" else column)
    return conformed.assign(**{_SHUFFLE_KEY: pd.util.hash_pandas_object(labels, index=False).to_numpy()})
