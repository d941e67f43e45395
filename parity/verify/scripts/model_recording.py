"""The check of one fit against an `lm` that an R script or expression gives: live, recorded and replayed.

In each function, `fit` is a fitted model of a supported library, its coefficients, or a mapping by quantity. `data`,
`response` and `weights` are as for `describe_fit`.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from parity.core.finding import Finding
from parity.core.script import PortModel, ScriptModel
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.data.arrays import FloatArray
from parity.references.recordings.envelope import JsonObject, RecordingError, compute_json_digest
from parity.references.recordings.private_model import LIVE_R_ADVICE
from parity.subjects.arrays import require_sklearn_regression
from parity.subjects.ports.description import describe_fit
from parity.subjects.results import detect_library, extract_values
from parity.verify.check import check_values
from parity.verify.scripts.column_matching import normalize_label
from parity.verify.scripts.data_check import DATA_QUANTITIES
from parity.verify.scripts.data_digests import compute_exact_digest, has_enough_rows, iterate_rounded_digests
from parity.verify.scripts.matrix_case import build_matrix_case, estimate_input_errors
from parity.verify.scripts.model_payload import ModelPayload, RecordedPort, summarize_model
from parity.verify.scripts.port_check import align_port_model, check_port_model
from parity.verify.scripts.port_replay import replay_port
from parity.verify.scripts.stored_comparison import check_bare_values


def check_live(
    model: ScriptModel,
    fit: Any,
    data: Any = None,
    target: AccuracyTarget = DEFAULT_TARGET,
    *,
    response: Any = None,
    weights: Any = None,
) -> list[Finding]:
    """Compare `fit` with R's `model`: its data first, if it has any, and then its values."""
    with _suppress_warnings():
        subject = _describe_subject(fit, data, response, weights, model.data.column_names)
        return _check_subject(model, subject, get_subject_name(fit), target)


def build_payload(
    model: ScriptModel,
    fit: Any,
    data: Any = None,
    target: AccuracyTarget = DEFAULT_TARGET,
    *,
    response: Any = None,
    weights: Any = None,
) -> JsonObject:
    """Return the content of the recording of `model`, with the outcome of comparing the data of `fit` with R's.

    Raises
    ------
    RecordingError
        If replaying the recording could not check `fit`, or would not pass or fail as live R does.
    """
    with _suppress_warnings():
        subject_name = get_subject_name(fit)
        subject = _describe_subject(fit, data, response, weights, model.data.column_names)
        payload = summarize_model(model)
        live_findings = _check_subject(model, subject, subject_name, target)
        if isinstance(subject, PortModel) and has_enough_rows(subject.data):
            payload = replace(payload, ports=[_record_port(model, subject, live_findings, payload.grid_bits, target)])
        replayed_findings = _replay_subject(payload, subject, model.name, subject_name, target)
    live_fails = any(finding.fails for finding in live_findings)
    if live_fails != any(finding.fails for finding in replayed_findings):
        raise RecordingError(
            f"R's answer for {model.name} cannot be recorded, because {subject_name} "
            f"{'fails' if live_fails else 'passes'} against live R, which a recording without rows cannot confirm: "
            f"{LIVE_R_ADVICE}"
        )
    return payload.encode()


def merge_payloads(old: JsonObject, new: JsonObject) -> JsonObject:
    """Return `new` with the ports of `old` too, if both hold the same result of R. The order of ports is canonical."""
    if compute_json_digest(old | {"ports": []}) != compute_json_digest(new | {"ports": []}):
        return new
    ports = {(port["exact_digest"], port["target"]): port for port in (*old["ports"], *new["ports"])}
    return new | {"ports": [ports[key] for key in sorted(ports)]}


def check_recorded(
    payload: JsonObject,
    fit: Any,
    data: Any,
    name: str,
    target: AccuracyTarget = DEFAULT_TARGET,
    *,
    response: Any = None,
    weights: Any = None,
) -> list[Finding]:
    """Compare `fit` with the model that `payload` records, without R. `name` is the `case` of the findings.

    Raises
    ------
    RecordingError
        If the recording cannot check a quantity of `fit`.
    """
    content = ModelPayload.decode(payload)
    with _suppress_warnings():
        subject = _describe_subject(fit, data, response, weights, content.values["names"])
        return _replay_subject(content, subject, name, get_subject_name(fit), target)


def get_subject_name(fit: object) -> str:
    """Return the `subject` of the findings on `fit`."""
    library = detect_library(fit)
    return f"the {library} fit" if library else "the fit"


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        yield


def _describe_subject(fit: Any, data: Any, response: Any, weights: Any, r_names: tuple[str, ...]) -> object:
    """Return a `PortModel` if the rows of `fit` are known, and otherwise its bare values."""
    library = detect_library(fit)
    if library == "sklearn" and response is None and not hasattr(fit, "steps"):
        return _extract_sklearn_coefficients(fit, r_names)
    if library in ("statsmodels", "pyfixest", "sklearn") or (library == "parity" and hasattr(fit, "model_matrix")):
        return describe_fit(fit, data=data, response=response, weights=weights)
    return fit


def _extract_sklearn_coefficients(fit: Any, r_names: tuple[str, ...]) -> FloatArray:
    """Return the intercept and the slopes, in R's order if the features have the names of R's columns."""
    require_sklearn_regression(fit)
    slopes, intercept_count = np.asarray(fit.coef_, float).T, int(getattr(fit, "fit_intercept", True))
    feature_keys = [normalize_label(name) for name in getattr(fit, "feature_names_in_", ())]
    r_keys = [normalize_label(name) for name in r_names[intercept_count:]]
    if sorted(feature_keys) == sorted(set(r_keys)) == sorted(r_keys):
        slopes = slopes[[feature_keys.index(key) for key in r_keys]]
    return np.concatenate([np.broadcast_to(fit.intercept_, (intercept_count, *slopes.shape[1:])), slopes])


def _check_subject(model: ScriptModel, subject: object, subject_name: str, target: AccuracyTarget) -> list[Finding]:
    if isinstance(subject, PortModel):
        return check_port_model(model, subject, subject_name, target)
    case = build_matrix_case(model, estimate_input_errors(model))
    return check_values(case, subject_name, extract_values(subject, case), model.result, target=target)


def _replay_subject(
    payload: ModelPayload, subject: object, name: str, subject_name: str, target: AccuracyTarget
) -> list[Finding]:
    if isinstance(subject, PortModel):
        return replay_port(payload, subject, name, subject_name, target)
    return check_bare_values(payload, subject, name, subject_name, target)


def _record_port(
    model: ScriptModel, port: PortModel, findings: list[Finding], grid_bits: int, target: AccuracyTarget
) -> RecordedPort:
    """Return the digests of the port's data, and either its column order or the ways in which it differs from R's."""
    failures = [finding for finding in findings if finding.fails]
    options, exact_digest = target.format_options(), compute_exact_digest(port.data)
    # The digests do not cover the labels, which replay compares itself.
    if not any(finding.quantity in DATA_QUANTITIES and finding.quantity != "names" for finding in failures):
        column_order = list(align_port_model(model, port, target).column_order)
        digests = list(iterate_rounded_digests(port.data, grid_bits))
        return RecordedPort(options, exact_digest, digests, column_order, [])
    # Notes and values are not stored, because they can quote the data.
    summaries: list[JsonObject] = [
        {
            "quantity": finding.quantity,
            "cause": finding.cause and [finding.cause.name, finding.cause.remedy],
            "follows_from": finding.follows_from,
        }
        for finding in failures
    ]
    return RecordedPort(options, exact_digest, [], [], summaries)
