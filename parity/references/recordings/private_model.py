"""The replay of a model whose recording holds no rows.

R confirmed the oracle's values row by row at record time. At replay the oracle solves the rows at hand, must reproduce
the stored values, and supplies the others.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from parity.core.case import Case
from parity.core.result import QuantityValues, ReferenceResult
from parity.data.arrays import FloatArray
from parity.design.model_arrays import ModelArrays, build_model_arrays
from parity.quantities import QUANTITIES
from parity.references.exact.oracle import compute_exact_result
from parity.references.oracle import compute_oracle_result
from parity.references.recordings.digests import (
    compute_data_digest,
    compute_design_digest,
    compute_rounded_data_digest,
    list_applicable_quantities,
)
from parity.references.recordings.encoding import decode_values, encode_values
from parity.references.recordings.envelope import JsonObject, Recording, RecordingError, StaleRecordingError

KIND = "lm"
INPUT_QUANTITIES = ("rows", "names", "design", "response")
LIVE_R_ADVICE = 'compare with live R, by passing against="r"'

_REFUSAL = ("R's message is not recorded, because it can quote the data",)
_R_ERROR_NOTE = "R's value is further from the exact one than the tolerance"
_FAST_RELATIVE_TOLERANCE = 1e-10


@dataclass(frozen=True)
class PrivateContent:
    """The content of a recording without rows. Each list holds names of quantities.

    Attributes
    ----------
    rounded_data_digest, design_digest, rounded_design_digest : str
        The digests of `parity.references.recordings.digests`.
    fault : str
        The description of a known fault of R that affects the model.
    values : QuantityValues
        R's `names`, `rank`, `df_residual` and `sigma`, and its `coef` unless that would disclose a row.
    agreed : list of str
        R and the oracle agreed in every element.
    agreed_exactly : list of str
        R agreed with exact arithmetic, but not with the oracle's floating-point solver.
    disputed : list of str
        R was further from the exact value than the tolerance.
    unverified : list of str
        R gave a value that the oracle cannot supply.
    undefined : list of str
        R gave no value.
    refused : list of str
        The refusals that R gave.
    corrected : list of str
        The correction of `fault` changed R's value.
    """

    rounded_data_digest: str
    design_digest: str = ""
    rounded_design_digest: str = ""
    fault: str = ""
    values: QuantityValues = field(default_factory=dict)
    agreed: list[str] = field(default_factory=list)
    agreed_exactly: list[str] = field(default_factory=list)
    disputed: list[str] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)
    undefined: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    corrected: list[str] = field(default_factory=list)

    def encode(self) -> JsonObject:
        """Return the JSON form."""
        return asdict(self) | {"values": encode_values(self.values)}

    @classmethod
    def decode(cls, content: JsonObject) -> Self:
        """Invert `encode`."""
        fields: JsonObject = content | {"values": decode_values(content["values"])}
        return cls(**fields)


def _matches_leading_digits(name: str, stored: FloatArray, solved: QuantityValues) -> bool:
    """Return whether the oracle reproduces `stored` to ten digits of its largest element."""
    tolerance = _FAST_RELATIVE_TOLERANCE * np.nanmax(np.abs(stored))
    return np.allclose(solved[name], stored, rtol=0, atol=tolerance, equal_nan=True)


@dataclass(frozen=True, eq=False)
class ModelReplayer:
    """Applies recordings to one case, which it solves at most once.

    Attributes
    ----------
    case : Case
        The model, with the rows at hand.
    requested_quantities : collection of str
        The quantities that the subject gives.
    is_within_tolerance : callable
        Takes a quantity's name, its stored value and the oracle's values. Deriving tolerances is costly, so it is
        called only for a value that does not already agree to ten digits on unchanged data. The default serves the
        catalog, whose data never change and whose private models are well conditioned.
    """

    case: Case
    requested_quantities: Collection[str]
    is_within_tolerance: Callable[[str, FloatArray, QuantityValues], bool] = _matches_leading_digits

    def apply(self, recording: Recording) -> ReferenceResult:
        """Return every requested value by row, or raise `StaleRecordingError` if `recording` does not apply."""
        content = PrivateContent.decode(recording.content)
        is_same_data = recording.data_digest == compute_data_digest(self.case)
        is_similar_data = is_same_data or content.rounded_data_digest == compute_rounded_data_digest(self.case)
        if "refusal" in content.refused:
            if not is_similar_data:
                raise StaleRecordingError("the data have changed since R refused the model")
            return ReferenceResult({"refusal": _REFUSAL}, recording.source, has_verified_design=False)
        cause = "parity now evaluates the formula differently" if is_same_data else "the data have changed"
        if change := self._find_changed_value(content, is_same_data):
            raise StaleRecordingError(f"{cause}, and {change}")
        has_verified_design = content.design_digest == self._design_digest
        if not is_similar_data and not self._is_identified_by_coefficients(content):
            raise StaleRecordingError("the data, or the rows to predict, have changed by more than rounding")
        if is_same_data and not has_verified_design:
            rounded_digest = compute_design_digest(self._arrays, is_rounded=True)
            if rounded_digest != content.rounded_design_digest:
                raise StaleRecordingError(f"{cause}, so its model matrix is not the one that R confirmed")
        return self._build_result(recording, content, has_verified_design)

    @cached_property
    def _oracle_result(self) -> ReferenceResult:
        return compute_oracle_result(self.case, {*self.requested_quantities, *INPUT_QUANTITIES})

    @cached_property
    def _arrays(self) -> ModelArrays:
        return build_model_arrays(self.case)

    @cached_property
    def _design_digest(self) -> str:
        return compute_design_digest(self._arrays)

    def _find_changed_value(self, content: PrivateContent, is_same_data: bool) -> str:
        """Describe the first stored value that the oracle does not reproduce, or return an empty string."""
        solved = self._oracle_result.values
        if "refusal" in solved:
            return "the model can no longer be fitted"
        if solved["names"] != content.values["names"]:
            return "the coefficients have other names"
        for name in ("rank", "df_residual"):
            if solved[name] != content.values[name]:
                return f"{name} was {content.values[name]:.0f} and is now {solved[name]:.0f}"
        for name in ("coef", "sigma"):
            if name not in content.values or name not in content.agreed:
                continue
            stored = content.values[name]
            if is_same_data and name in solved and solved[name].shape == stored.shape:
                is_close = np.isclose(solved[name], stored, rtol=_FAST_RELATIVE_TOLERANCE, atol=0, equal_nan=True)
                if is_close.all():
                    continue
            if not self.is_within_tolerance(name, stored, solved):
                return f"{name} differs from the recorded value by more than rounding"
        return ""

    def _is_identified_by_coefficients(self, content: PrivateContent) -> bool:
        """Return whether reproducing the coefficients confirms everything that R's result depends on."""
        case = self.case
        # Robust covariances and residual tests depend on cluster labels and on the order of the rows.
        has_other_inputs = case.new is not None or any((case.nested, case.covariance, case.diagnostics, content.fault))
        return "coef" in content.values and "coef" in content.agreed and not has_other_inputs

    def _build_result(self, recording: Recording, content: PrivateContent, is_verified: bool) -> ReferenceResult:
        solved = self._oracle_result.values
        requested = set(self.requested_quantities).intersection(list_applicable_quantities(self.case))
        defined = {*content.agreed, *content.agreed_exactly, *content.disputed, *content.unverified}
        if unknown := sorted(requested.difference(defined, content.undefined, content.refused)):
            raise StaleRecordingError(f"it lacks {', '.join(unknown)}")
        if "predict_refusal" in requested:  # a subject's refusal is compared with R's predictions
            requested.add("predict")
        # Only on the design that R confirmed do R's own values apply, and may the oracle overrule R.
        r_values = content.values if is_verified else {}
        disputed = [name for name in content.disputed if name not in r_values]
        values = {name: solved[name] for name in content.agreed if name in solved}
        exact_names = {*content.agreed_exactly, *(disputed if is_verified else ())}
        if exact_names := exact_names.intersection([*requested, "coef", "sigma"]):
            exact = compute_exact_result(self.case, exact_names).values
            values |= {name: exact[name] for name in exact_names if name in exact}
        values |= r_values
        require_quantities(self.case, ({*requested, "coef"} & defined) - values.keys())
        values |= dict.fromkeys(content.refused, _REFUSAL)
        result = ReferenceResult(values, recording.source, content.fault, has_verified_design=is_verified)
        return mark_disputed_values(mark_unmatched_values(result, content.corrected), requested.intersection(disputed))


def require_quantities(case: Case, unavailable_names: Collection[str]) -> None:
    """Raise `RecordingError` if there are requested quantities that R gave but that cannot be replayed."""
    if unavailable_names:
        raise RecordingError(
            f"a recording cannot check {', '.join(sorted(unavailable_names))} for {case.name}, because parity's "
            f"oracle does not reproduce R's values: {LIVE_R_ADVICE}"
        )


def mark_disputed_values(result: ReferenceResult, names: Collection[str]) -> ReferenceResult:
    """State that `result` has exact values for `names`, which R misses, so that a match is `closer`."""
    if not names:
        return result
    source = f'{result.source}, with exact {", ".join(sorted(names))} (against="r" also accepts R\'s own)'
    return replace(mark_unmatched_values(result, names), source=source, fault=result.fault or _R_ERROR_NOTE)


def mark_unmatched_values(result: ReferenceResult, names: Iterable[str]) -> ReferenceResult:
    """Stand in for R's own values, which are not stored, with values that no correct subject matches."""
    uncorrected = dict(result.uncorrected)
    for name in names:
        if name in ("refusal", "predict_refusal"):
            uncorrected[name] = _REFUSAL
        elif name in result.values and QUANTITIES[name].kind != "text":
            uncorrected[name] = np.where(np.isnan(result.values[name]), np.inf, np.nan)
    return replace(result, uncorrected=uncorrected)
