"""The check of a fitted model against a recording of R's, which holds no rows.

The port's rows stand in for R's once they match a stored digest and the oracle reproduces the stored values from them.
The oracle then supplies the other quantities, and the comparison is the same as with live R.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from parity.core.finding import Cause, Finding, Verdict
from parity.core.result import QuantityValues, ReferenceResult
from parity.core.script import ModelData, PortModel, ScriptModel, SourceLocation
from parity.core.target import AccuracyTarget
from parity.quantities import QUANTITIES
from parity.references.recordings.envelope import Recording, RecordingError
from parity.references.recordings.private_model import KIND, LIVE_R_ADVICE, ModelReplayer, PrivateContent
from parity.verify.comparison import Comparison
from parity.verify.scripts.column_orders import ColumnOrder, list_column_orders, select_columns
from parity.verify.scripts.data_check import DATA_QUANTITIES
from parity.verify.scripts.data_digests import compute_exact_digest, matches_rounded_digests
from parity.verify.scripts.matrix_case import build_matrix_case
from parity.verify.scripts.model_payload import ModelPayload, RecordedPort
from parity.verify.scripts.port_check import check_port_model
from parity.verify.scripts.stored_comparison import compare_stored_values

_DIAGNOSIS_ADVICE = 'a recording holds no rows: pass against="r" to find the cause'
_UNVERIFIED_NOTE = "it matches the exact value, which R misses, but R has not confirmed this data: record again"
# The other stored values are functions of these.
_WITNESS_QUANTITIES = ("coef", "rank", "df_residual", "sigma", "std_error", "r_squared")


class _PortReplayer(ModelReplayer):
    """Gives the oracle's values on rows whose identity with R's is established by other means than a request."""

    @property
    def solved_values(self) -> QuantityValues:
        """The oracle's values."""
        return self._oracle_result.values

    def build_result(self, content: PrivateContent, source: str) -> ReferenceResult:
        """Return the expected values, which are the exact ones where R missed them."""
        placeholder = Recording(KIND, {}, "", "", {}, {})
        result = self._build_result(placeholder, content, is_verified=True)
        return replace(result, source=result.source.replace(placeholder.source, source))


@dataclass(frozen=True, eq=False)
class _Candidate:
    """The port's data, with its columns in one order that may be R's."""

    payload: ModelPayload
    data: ModelData
    name: str
    subject_name: str
    requested_quantities: Collection[str]
    target: AccuracyTarget

    @cached_property
    def has_r_digest(self) -> bool:
        return matches_rounded_digests(self.data, self.payload.grid_bits, self.payload.data_digests)

    @cached_property
    def replayer(self) -> _PortReplayer:
        case = build_matrix_case(self.build_model(ReferenceResult({})), self.payload.compute_input_errors(self.data))
        return _PortReplayer(case, {*self.requested_quantities, *_WITNESS_QUANTITIES})

    @cached_property
    def changed_values(self) -> list[Finding]:
        """A failing finding for each stored value that the oracle does not reproduce from these rows."""
        payload, solved = self.payload, self.replayer.solved_values
        if "refusal" in solved:
            return [
                Finding(self.name, "coef", Verdict.DIFFERS, self.subject_name, payload.source, solved["refusal"][0])
            ]
        names = [name for name in _WITNESS_QUANTITIES if name in payload.values and name in payload.outcomes["agreed"]]
        values = {name: solved[name] for name in names if name in solved}
        if "coef" in payload.values:
            findings = compare_stored_values(payload, values, self.name, self.subject_name, self.target)
        else:
            reference = ReferenceResult(solved | payload.values, payload.source, has_verified_design=False)
            comparison = Comparison(self.replayer.case, self.subject_name, values, reference, self.target)
            findings = list(comparison.compare_quantities())
        return [finding for finding in findings if finding.fails]

    def build_model(self, result: ReferenceResult) -> ScriptModel:
        """Return R's model, with these rows in place of its own."""
        structure, data, variables = self.payload.structure, self.data, self.data.variables
        if structure["has_weights"] and data.weights is None:
            data = replace(data, weights=np.ones(len(data.design)))
        if structure["has_offset"] and data.offset is None:  # the port has subtracted it from the response
            data = replace(data, offset=np.zeros(len(data.design)))
        inputs = {name: np.array(structure[name], float) for name in ("column_terms", "droppable_terms")}
        return ScriptModel(
            name=self.name,
            variable_names=(),
            location=SourceLocation(Path(), 0),
            formula=structure["formula"],
            data=data,
            model_frame=pd.DataFrame() if variables is None else variables,
            term_labels=tuple(structure["term_labels"]),
            has_intercept=structure["has_intercept"],
            tol=structure["tol"],
            result=replace(result, inputs=inputs),
        )

    def build_result(self, *, is_verified: bool) -> ReferenceResult:
        """Return the expected value of each requested quantity. With `is_verified`, the oracle may overrule R."""
        payload = self.payload
        # The oracle's value stands for R's where the two agreed, as the tolerances are derived from the port's rows.
        r_values = {name: value for name, value in payload.values.items() if name not in payload.outcomes["agreed"]}
        content = replace(PrivateContent("", fault=payload.fault, values=r_values), **payload.outcomes)  # type: ignore[arg-type]
        return replace(self.replayer.build_result(content, payload.source), has_verified_design=is_verified)


def replay_port(
    payload: ModelPayload, port: PortModel, name: str, subject_name: str, target: AccuracyTarget
) -> list[Finding]:
    """Compare `port` with the recorded model. Data that is not R's is a difference.

    Raises
    ------
    RecordingError
        If the oracle cannot stand in for R on this model.
    """
    if payload.oracle_error:
        raise RecordingError(payload.oracle_error)
    if "coef" not in payload.values and not payload.data_digests:
        raise RecordingError(
            f"a recording cannot check {name}, because it has so few rows that its coefficients, or a digest of its "
            f"data, would disclose them: {LIVE_R_ADVICE}"
        )
    template = Finding(name, "design", Verdict.DIFFERS, subject_name, payload.source)
    exact_digest = compute_exact_digest(port.data)
    record = _find_recorded_port(payload, port.data, exact_digest, target)
    if record is not None and record.failures:
        compared_names = {*DATA_QUANTITIES, *port.values}  # another library may have been fitted to the same data
        failures = [failure for failure in record.failures if failure["quantity"] in compared_names]
        return [_restore_failure(template, **failure) for failure in failures]
    if difference := _compare_dimensions(payload, port.data, template):
        return [difference]
    orders = [tuple(record.column_order)] if record else list_column_orders(payload, port)
    if not orders:
        got, expected = (", ".join(names) for names in (port.data.column_names, payload.values["names"]))
        return [replace(template, quantity="names", got=got, expected=expected)]
    requested = port.values.keys() & QUANTITIES.keys()

    def build_candidate(order: ColumnOrder) -> _Candidate:
        data = select_columns(port.data, payload.values["names"], order)
        return _Candidate(payload, data, name, subject_name, requested, target)

    candidate = build_candidate(orders[0]) if record else _choose_candidate(orders, build_candidate)
    is_verified = record is not None and record.exact_digest == exact_digest
    # Live R allows for the measured effect of a difference in the data that is within a stated target.
    is_accepted = is_verified or (record is not None and bool(record.target))
    if not is_accepted and candidate.changed_values:
        note = f"the port's data does not reproduce R's recorded values, and {_DIAGNOSIS_ADVICE}"
        consequences = [replace(finding, follows_from=template.quantity) for finding in candidate.changed_values]
        return [replace(template, note=note), *consequences]
    if not (record or candidate.has_r_digest or _is_identified_by_values(payload, target)):
        return [replace(template, note=f"the port's data does not have the digest of R's, and {_DIAGNOSIS_ADVICE}")]
    result = candidate.build_result(is_verified=is_verified)
    if record is None and target.is_stated:  # the data and the solver must not each use the whole target
        result = replace(result, values=result.values | payload.values)
    findings = check_port_model(candidate.build_model(result), port, subject_name, target)
    if is_verified:
        return findings
    return [
        _withhold_closer(finding) if finding.quantity in payload.outcomes["disputed"] else finding
        for finding in findings
    ]


def _find_recorded_port(
    payload: ModelPayload, data: ModelData, exact_digest: str, target: AccuracyTarget
) -> RecordedPort | None:
    """Return the outcome for `data` at record time. Data that passed without a stated target passes with any."""
    options = target.format_options()
    records = [port for port in payload.ports if port.target == options or not (port.target or port.failures)]
    if exact_record := next((port for port in records if port.exact_digest == exact_digest), None):
        return exact_record
    matching = (port for port in records if matches_rounded_digests(data, payload.grid_bits, port.rounded_digests))
    return next(matching, None)


def _restore_failure(template: Finding, quantity: str, cause: list[str] | None, follows_from: str | None) -> Finding:
    note = 'this data differed from R\'s at record time: pass against="r" for the details'
    return replace(
        template, quantity=quantity, note=note, cause=Cause(*cause) if cause else None, follows_from=follows_from
    )


def _compare_dimensions(payload: ModelPayload, data: ModelData, template: Finding) -> Finding | None:
    counts = (
        ("rows", "rows", len(data.design), payload.structure["row_count"]),
        ("response", "responses", len(np.atleast_2d(data.response.T)), payload.structure["response_count"]),
    )
    for quantity, noun, actual_count, expected_count in counts:
        if actual_count != expected_count:
            got, expected = f"{actual_count} {noun}", f"{expected_count} {noun}"
            return replace(template, quantity=quantity, got=got, expected=expected, note=_DIAGNOSIS_ADVICE)
    return None


def _choose_candidate(
    orders: Sequence[ColumnOrder], build_candidate: Callable[[ColumnOrder], _Candidate]
) -> _Candidate:
    """Return the candidate with R's digest, or else one that reproduces R's values, or else the most probable."""
    for candidate in map(build_candidate, orders):
        if candidate.has_r_digest:
            return candidate
    first_candidate = build_candidate(orders[0])
    if "coef" not in first_candidate.payload.values:
        return first_candidate
    candidates = chain([first_candidate], map(build_candidate, orders[1:]))
    return next((candidate for candidate in candidates if not candidate.changed_values), first_candidate)


def _withhold_closer(finding: Finding) -> Finding:
    """Keep the oracle from overruling R on data that R has not confirmed in every bit."""
    if finding.verdict != Verdict.CLOSER:
        return finding
    return replace(finding, verdict=Verdict.INCONCLUSIVE, note=_UNVERIFIED_NOTE)


def _is_identified_by_values(payload: ModelPayload, target: AccuracyTarget) -> bool:
    """Return whether the stored values must do without a digest: there is none, or `target` allows it to change."""
    has_coefficients = "coef" in payload.values and "coef" in payload.outcomes["agreed"]
    return has_coefficients and (target.is_stated or not payload.data_digests)
