"""The recordings that are distributed with the catalog. Those of public data hold all of R's values, by row too."""

from collections.abc import Collection
from functools import lru_cache
from importlib.resources import files
from pathlib import Path

from parity.core.case import Case
from parity.core.result import ReferenceResult
from parity.quantities import QUANTITIES
from parity.references.recordings.digests import compute_data_digest, describe_request, list_applicable_quantities
from parity.references.recordings.encoding import decode_values, encode_values
from parity.references.recordings.envelope import (
    JsonObject,
    Recording,
    StaleRecordingError,
    detect_damage,
    explain_unusable_recording,
    parse_recording,
)
lazy from parity.references.recordings.private_model import ModelReplayer

PUBLIC_KIND = "lm with rows"
_CATALOG_DIRECTORY = Path(str(files("parity_fixtures"))) / "recorded"
_parse_recording_cached = lru_cache(maxsize=1)(parse_recording)  # several subjects replay one case in succession


def get_catalog_recording_path(case: Case) -> Path:
    """Return the path of the recording that is distributed for a catalog case."""
    return _CATALOG_DIRECTORY / f"{case.name}.json"


def wrap_content(kind: str, case: Case, result: ReferenceResult, r_version: str, content: JsonObject) -> Recording:
    """Return the recording of `case` that has `content`, which describes R's `result`."""
    return Recording(kind, describe_request(case), compute_data_digest(case), r_version, result.r_packages, content)


def build_public_recording(case: Case, result: ReferenceResult, r_version: str) -> Recording:
    """Return a recording of all of `result`, which must have every quantity that R defines for `case`."""
    content = {
        "fault": result.fault,
        "undefined": [name for name in list_applicable_quantities(case) if name not in result.values],
        "values": encode_values(result.values),
        "uncorrected": encode_values(result.uncorrected),
        "inputs": encode_values(result.inputs),
    }
    return wrap_content(PUBLIC_KIND, case, result, r_version, content)


def replay_catalog_case(case: Case, requested_quantities: Collection[str]) -> ReferenceResult:
    """Return all recorded values of `case`, or raise `RecordingError` if its recording cannot be used."""
    path = get_catalog_recording_path(case)
    with explain_unusable_recording(case.name, path, "parity record"):
        with detect_damage(path):
            recording = _parse_recording_cached(path.read_bytes(), path)
        if recording.data_digest != compute_data_digest(case):
            raise StaleRecordingError("the formula, the options or the data have changed")
        if recording.kind != PUBLIC_KIND:
            return ModelReplayer(case, tuple(QUANTITIES)).apply(recording)
        content = recording.content
        requested = set(requested_quantities).intersection(list_applicable_quantities(case))
        if unknown := sorted(requested.difference(content["values"], content["undefined"])):
            raise StaleRecordingError(f"it lacks {', '.join(unknown)}")
    return ReferenceResult(
        values=decode_values(content["values"]),
        source=recording.source,
        fault=content["fault"],
        uncorrected=decode_values(content["uncorrected"]),
        inputs=decode_values(content["inputs"]),
        r_packages=recording.r_packages,
    )
