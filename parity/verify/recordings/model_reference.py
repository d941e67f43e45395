"""A user's recordings as the reference for `lm` cases."""

from collections.abc import Collection
from functools import cache, partial
from pathlib import Path

from parity.core.case import Case
from parity.core.result import QuantityValues, ReferenceResult
from parity.data.arrays import FloatArray
from parity.design.model_arrays import build_model_arrays, suppress_numeric_warnings
from parity.references.recordings.digests import compute_data_digest, describe_request
from parity.references.recordings.envelope import (
    StaleRecordingError,
    UnusableRecordingError,
    explain_unusable_recording,
)
from parity.references.recordings.format_1 import read_format_1, read_format_1_header
from parity.references.recordings.private_model import KIND, ModelReplayer
from parity.references.recordings.store import RecordingKey, RecordingStore
from parity.verify.comparison import find_kept_columns
from parity.verify.elementwise import is_within_tolerance
from parity.verify.recordings.format_1_replay import replay_format_1
from parity.verify.recordings.recorder import record_case
from parity.verify.tolerances.bounds import compute_tolerances


def compute_recorded_result(
    store: RecordingStore, case: Case, requested_quantities: Collection[str]
) -> ReferenceResult:
    """Replay `case` from `store`. If the store is recording, record first, so that both runs give the same verdicts.

    Raises
    ------
    RecordingError
        If the recording is missing, stale, damaged or edited, or cannot stand in for R.
    """
    key = RecordingKey(KIND, describe_request(case), case.formula)
    data_digest = compute_data_digest(case)
    if store.is_recording:
        store.save(key, record_case(case))
        for path in _find_format_1_paths(store, "case_hash", data_digest):
            path.unlink(missing_ok=True)
    with explain_unusable_recording(case.name, store.directories[0], store.record_command):
        has_exact_match = store.find_exact_path(key, data_digest) is not None
        if not has_exact_match and (paths := _find_format_1_paths(store, "case_hash", data_digest)):
            for path in paths[1:]:  # several tests can have recorded the same model
                read_format_1(path)
            store.used_paths.update(paths)
            return replay_format_1(case, paths[0], requested_quantities)
        try:
            return store.replay(key, data_digest, _make_replayer(case, requested_quantities).apply)
        except UnusableRecordingError as error:
            if error.path is None and (paths := _find_format_1_paths(store, "formula", case.formula)):
                raise StaleRecordingError("the options or the data have changed", paths[0]) from None
            raise


def _find_format_1_paths(store: RecordingStore, field_name: str, value: str) -> list[Path]:
    return [path for path in store.find_format_1_paths() if read_format_1_header(path).get(field_name) == value]


def _make_replayer(case: Case, requested_quantities: Collection[str]) -> ModelReplayer:
    derive_tolerances = cache(partial(_derive_tolerances, case))

    def is_reproduced(name: str, stored_value: FloatArray, solved: QuantityValues) -> bool:
        tolerances = derive_tolerances(tuple(find_kept_columns(solved)))
        with suppress_numeric_warnings():
            return name in solved and is_within_tolerance(stored_value, solved[name], tolerances[name])

    return ModelReplayer(case, requested_quantities, is_reproduced)


def _derive_tolerances(case: Case, kept_columns: tuple[int, ...]) -> QuantityValues:
    with suppress_numeric_warnings():
        return compute_tolerances(build_model_arrays(case), list(kept_columns), ("coef", "sigma"))
