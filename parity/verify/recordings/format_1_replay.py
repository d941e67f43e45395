"""The replay of a format-1 recording. The oracle supplies the rows, and must reproduce the stored sums over them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from parity.core.case import Case
from parity.core.result import QuantityValues, ReferenceResult
from parity.design.model_arrays import build_model_arrays, suppress_numeric_warnings
from parity.quantities import QUANTITIES
from parity.references.exact.oracle import compute_exact_result, is_within_limits
from parity.references.oracle import compute_oracle_result
from parity.references.recordings.envelope import StaleRecordingError
from parity.references.recordings.format_1 import read_format_1
from parity.references.recordings.private_model import (
    INPUT_QUANTITIES,
    mark_disputed_values,
    mark_unmatched_values,
    require_quantities,
)
from parity.references.recordings.row_sums import compute_row_sums, compute_sum_tolerance
from parity.verify.comparison import find_kept_columns
from parity.verify.elementwise import is_within_tolerance
from parity.verify.tolerances.bounds import compute_tolerances

# Format 1 has no digest of the design. Between them, these depend on each input that its sums do not cover.
_WITNESS_QUANTITIES = ("coef", "predict", "nested_f_value")


def replay_format_1(case: Case, path: Path, requested_quantities: Collection[str]) -> ReferenceResult:
    """Return R's stored values for `case`, with the oracle's values by row in place of the sums."""
    recording = read_format_1(path)
    result, stored = recording.result, recording.result.values
    if not recording.is_summed or "refusal" in stored:
        return result
    requested = {*requested_quantities, *INPUT_QUANTITIES, *_WITNESS_QUANTITIES} & stored.keys()
    solved = compute_oracle_result(case, requested).values
    input_error = StaleRecordingError("parity's model matrix is not the one that R recorded", path)
    if solved.get("names") != stored["names"]:
        raise input_error
    arrays = build_model_arrays(case)
    with suppress_numeric_warnings():
        tolerances = compute_tolerances(arrays, find_kept_columns(stored), requested)
        reproduced = _find_reproduced(requested, solved, stored, tolerances)
        is_exact = reproduced != requested and is_within_limits(arrays)
        if is_exact:  # only exact arithmetic can tell whether R or the oracle is wrong
            solved = compute_exact_result(case, requested).values
            reproduced = _find_reproduced(requested, solved, stored, tolerances)
    if not reproduced.issuperset(INPUT_QUANTITIES):
        raise input_error
    witnesses = requested.intersection(_WITNESS_QUANTITIES)
    if arrays.Y.shape[1] > 1 and case.offset and arrays.frame.terms.offsets:
        witnesses.discard("predict")  # R's predict() adds only one of the two offsets here (docs/porting.md)
    is_verified = reproduced.issuperset(witnesses)
    per_row_names = {name for name in requested if QUANTITIES[name].per_row}
    disputed = (per_row_names - reproduced) & solved.keys() if is_verified and is_exact else set()
    require_quantities(case, per_row_names - reproduced - disputed)

    values = _drop_sums(stored) | {name: solved[name] for name in per_row_names}
    affected = per_row_names & result.uncorrected.keys()
    corrected = affected - _find_reproduced(affected, solved, result.uncorrected, tolerances)
    uncorrected = _drop_sums(result.uncorrected)
    result = replace(result, values=values, uncorrected=uncorrected, has_verified_design=is_verified)
    return mark_disputed_values(mark_unmatched_values(result, corrected), disputed)


def _drop_sums(values: QuantityValues) -> QuantityValues:
    return {name: value for name, value in values.items() if not QUANTITIES[name].per_row}


def _find_reproduced(
    names: set[str], solved: QuantityValues, stored: QuantityValues, tolerances: QuantityValues
) -> set[str]:
    return {name for name in names if name in solved and _matches_stored(name, solved, stored, tolerances)}


def _matches_stored(name: str, solved: QuantityValues, stored: QuantityValues, tolerances: QuantityValues) -> bool:
    value, tolerance = solved[name], tolerances.get(name, 0.0)
    if QUANTITIES[name].per_row:
        value, tolerance = compute_row_sums(value), compute_sum_tolerance(tolerance)
    return is_within_tolerance(value, stored[name], tolerance)
