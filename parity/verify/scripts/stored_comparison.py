"""The comparison of values with those that a recording stores, within the tolerances that it stores."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.finding import Finding, Verdict
from parity.core.result import LIBRARY_KEY, QuantityValues, ReferenceResult
from parity.core.target import AccuracyTarget
from parity.data.arrays import FloatArray
from parity.quantities import QUANTITIES
from parity.references.recordings.envelope import RecordingError
from parity.references.recordings.private_model import LIVE_R_ADVICE
from parity.subjects.results import extract_values
from parity.verify.check import format_exception
from parity.verify.comparison import Comparison
from parity.verify.scripts.model_payload import ModelPayload


@dataclass(frozen=True, eq=False)
class _StoredComparison(Comparison):
    """A comparison without rows, so that nothing is derived and the oracle never overrules R."""

    payload: ModelPayload = field(kw_only=True)

    @cached_property
    def _tolerances(self) -> dict[str, FloatArray]:
        return self.payload.tolerances

    @cached_property
    def _single_precision_tolerances(self) -> dict[str, FloatArray]:
        return self.payload.float32_tolerances

    @cached_property
    def _oracle_result(self) -> None:
        return None


def compare_stored_values(
    payload: ModelPayload, values: QuantityValues, name: str, subject_name: str, target: AccuracyTarget
) -> list[Finding]:
    """Compare `values` with a payload that has coefficients. Quantities that it lacks are `unsupported`."""
    exceptions = {key: value for key, value in values.items() if isinstance(value, Exception)}
    computed_values = {key: value for key, value in values.items() if key not in (*exceptions, LIBRARY_KEY)}
    reference = ReferenceResult(payload.values, payload.source, payload.fault, payload.uncorrected)
    case = _build_empty_case(payload, name)
    comparison = _StoredComparison(case, subject_name, computed_values, reference, target, payload=payload)
    return [
        replace(finding, verdict=Verdict.ERROR, note=format_exception(exceptions[finding.quantity]))
        if finding.quantity in exceptions
        else finding
        for finding in comparison.compare_quantities()
    ]


def check_bare_values(
    payload: ModelPayload, result: object, name: str, subject_name: str, target: AccuracyTarget
) -> list[Finding]:
    """Compare coefficients or a mapping by quantity, which have no rows, with R's stored values.

    Raises
    ------
    RecordingError
        If `result` has a quantity that a recording does not store.
    """
    values = extract_values(result, _build_empty_case(payload, name))
    advice = f"pass the fitted model, whose rows are then checked too, or {LIVE_R_ADVICE}"
    if "coef" not in payload.values:
        raise RecordingError(
            f"a recording cannot check bare values for {name}, because a row has a leverage of 1, and storing the "
            f"coefficients would disclose its response: {advice}"
        )
    if unstored_names := [key for key in values if key in QUANTITIES and key not in payload.values]:
        raise RecordingError(
            f"a recording cannot check {', '.join(unstored_names)} for {name}, because it stores only "
            f"{', '.join(payload.values)}: remove {'it' if len(unstored_names) == 1 else 'them'}, {advice}"
        )
    return compare_stored_values(payload, values, name, subject_name, target)


def _build_empty_case(payload: ModelPayload, name: str) -> Case:
    """Return a case without a formula, whose columns `extract_values` takes for the names of the coefficients."""
    columns = pd.Index(payload.values["names"])
    return Case(name, "", pd.DataFrame(np.zeros((0, len(columns))), columns=columns), private=True)
