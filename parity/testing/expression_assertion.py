"""`assert_matches_r` with `r_script` or `r_code`: the user's own R code is the reference."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from parity.core.finding import Finding
from parity.core.script import ScriptModel, ScriptRun
from parity.core.subject import Subject
from parity.errors import ParityError
from parity.references.recordings.envelope import JsonObject, Recording, require_recordable_size
from parity.references.recordings.expression_inputs import DataFingerprint
from parity.references.recordings.expression_recordings import ExpressionRequest
from parity.references.recordings.store import RecordingStore
from parity.references.scripts.values import RObject
from parity.references.scripts.values_json import count_elements, decode_value_json, encode_value_json
from parity.report.run import Run
from parity.subjects.conversion import convert_to_frame
from parity.subjects.results import detect_library
from parity.testing import current_test
from parity.testing.outcome import raise_on_failure, raise_on_value_failure
from parity.testing.recording_paths import get_test_directory, get_test_store, read_project_declarations
from parity.verify.declarations import Declared, DeclaredLike, apply_declarations, parse_declarations
from parity.verify.values.alignment import Aligner
from parity.verify.values.comparison import SUBJECT_NAME, ValueComparison, require_comparable_elements
from parity.verify.values.tolerance import ValueTolerance
lazy from parity.testing.script_sessions import open_session
lazy from parity.verify.scripts.model_recording import build_payload, check_live, check_recorded, merge_payloads

_SCRIPT_VARIABLE = re.compile(r"(?!data\b)[^\W\d][\w.]*(\$[\w.]+)*")
_MIN_BYTES_PER_ELEMENT = 2
_SKLEARN_ARGUMENTS = ("response", "weights")  # scikit-learn does not store the rows that it fitted


def reject_model_arguments(fit: Any, arguments: Mapping[str, Any]) -> None:
    """Raise `ParityError` for an argument that describes R's model, since the R code already does."""
    allowed_names = _SKLEARN_ARGUMENTS if detect_library(fit) == "sklearn" else ()
    if names := [name for name, value in arguments.items() if value is not None and name not in allowed_names]:
        raise ParityError(
            f"assert_matches_r takes no {names[0]!r} together with r_script or r_code, since the R code defines the "
            "reference: remove it, and pass a frame as data="
        )


@dataclass(frozen=True)
class ExpressionAssertion:
    """The Python side of one assertion. `actual` is a fit or any other value."""

    actual: Any
    data: Any
    declared: DeclaredLike
    tolerance: ValueTolerance
    options: Mapping[str, Any]

    def check(self, r_script: str | os.PathLike[str] | None, r_code: str | None, against: str) -> list[Finding]:
        """Return the findings, or raise as `assert_matches_r` does."""
        __tracebackhide__ = True
        if against not in ("recorded", "r"):
            raise ParityError(
                f'only R can evaluate r_script and r_code: against must be "recorded" or "r", not {against!r}'
            )
        if isinstance(self.declared, str):
            raise ParityError(f"declared must map names to reasons, as in {{{self.declared!r}: 'the reason'}}")
        request = self._build_request(r_script, r_code)
        store = get_test_store() if against == "recorded" else None
        if store is None or store.is_recording:
            findings, is_model = self._check_live(request, store)
        else:
            findings, is_model = request.replay(store, self._check_recorded)
        if not is_model:
            return raise_on_value_failure(findings, request.name, self.tolerance.format_description())
        subject = Subject(findings[0].subject, lambda _: {})
        findings = self._declare_model_differences(findings)
        return raise_on_failure(Run((subject,), (), findings, target=self.tolerance.build_target()))

    @cached_property
    def _frame(self) -> pd.DataFrame | None:
        return None if self.data is None else convert_to_frame(self.data)

    @property
    def _fit_data(self) -> Any:
        """The rows of the Python fit. An array's columns pair with the features by position."""
        return self.data if isinstance(self.data, np.ndarray) and not self.data.dtype.names else self._frame

    @property
    def _fit_options(self) -> dict[str, Any]:
        return {name: self.options.get(name) for name in _SKLEARN_ARGUMENTS}

    def _build_request(self, r_script: object, r_code: object) -> ExpressionRequest:
        if r_code is not None and not (isinstance(r_code, str) and r_code.strip()):
            raise ParityError(f"r_code must be a string with an R expression, not {r_code!r}")
        code = r_code.replace("\r\n", "\n").strip() if isinstance(r_code, str) else None
        directory, script_path = get_test_directory().resolve(), None
        if r_script is not None:
            if not isinstance(r_script, str | os.PathLike):
                raise ParityError(f"r_script must be the path of an R script, not a {type(r_script).__name__}")
            script_path = Path(os.path.normpath(directory / r_script))
            if not os.path.isfile(script_path):  # noqa: PTH113 (R code passed by mistake can be too long for a path)
                raise ParityError(f"r_script {os.fspath(r_script)!r} is not a file: it is relative to {directory}")
        # A variable of the script cannot depend on `data`, which then only describes the Python fit.
        uses_data = code is not None and not (script_path and _SCRIPT_VARIABLE.fullmatch(code))
        fingerprint = DataFingerprint.from_table(self._frame if uses_data else None)
        return ExpressionRequest(directory, script_path, code, fingerprint)

    def _check_live(self, request: ExpressionRequest, store: RecordingStore | None) -> tuple[list[Finding], bool]:
        """Run R, and record in `store` if there is one. Return the findings, and whether R's result is an `lm`."""
        with open_session(request.script_path, request.directory) as session:
            if request.code is None:
                result: ScriptModel | RObject = _select_only_model(session.run, request)
            else:
                result = session.evaluate(request.code, self._frame if request.data.columns else None)
            # `session.run` would compute every model of the script.
            path = request.script_path or request.directory
            run = ScriptRun(path, session.r_version, (), session.files_read, session.package_versions)
        if isinstance(result, RObject):
            require_comparable_elements(result)
            if store is not None:
                require_recordable_size(_MIN_BYTES_PER_ELEMENT * count_elements(result))
                content = {"value": encode_value_json(result)}
                store.save(request.key, request.build_recording(run, content))
            return self._compare_value(result, f"R {run.r_version}"), False

        arguments = (result, self.actual, self._fit_data, self.tolerance.build_target())
        findings = check_live(*arguments, **self._fit_options)
        if store is not None:
            model_content = {"model_name": result.name, "model": build_payload(*arguments, **self._fit_options)}
            request.save_merged(store, request.build_recording(run, model_content), _merge_models)
        return findings, True

    def _check_recorded(self, recording: Recording) -> tuple[list[Finding], bool]:
        content = recording.content
        if "value" in content:
            return self._compare_value(decode_value_json(content["value"]), recording.source), False

        target = self.tolerance.build_target()
        payload, name = content["model"], content["model_name"]
        return check_recorded(payload, self.actual, self._fit_data, name, target, **self._fit_options), True

    def _compare_value(self, expected: RObject, reference_name: str) -> list[Finding]:
        if (library := detect_library(self.actual)) and hasattr(self.actual, "predict"):
            raise ParityError(
                f"a {library} fit can be compared only with an lm, but r_code gives class {expected.r_class[0]!r}: "
                "pass the values to compare, such as the coefficients, or a mapping of them"
            )
        case_name = _get_test_name()
        if isinstance(self.declared, Mapping):  # a colon is part of a name such as x:z
            declarations = [Declared(reason, quantities=(name,)) for name, reason in self.declared.items()]
        else:
            declarations = [item for item in self.declared if item.matches_case(SUBJECT_NAME, case_name)]
        aligner = Aligner(None if self._frame is None else self._frame.index)
        comparison = ValueComparison(case_name, reference_name, self.tolerance, declarations, aligner)
        return comparison.compare(self.actual, expected)

    def _declare_model_differences(self, findings: list[Finding]) -> list[Finding]:
        """Apply the call's declarations, which may name the model or the test, and then the project's."""
        subject_name, model_name = findings[0].subject, findings[0].case
        declarations = [
            replace(declaration, case=model_name)
            for declaration in parse_declarations(self.declared)
            if any(declaration.matches_case(subject_name, name) for name in (model_name, _get_test_name()))
        ]
        return apply_declarations(findings, [*declarations, *read_project_declarations()], is_full_run=False)


def _get_test_name() -> str:
    return current_test.running_test.item.name if current_test.running_test else SUBJECT_NAME


def _select_only_model(run: ScriptRun, request: ExpressionRequest) -> ScriptModel:
    if len(run.models) == 1:
        return run.models[0]
    if not run.models:
        raise ParityError(f"{request.script_name} fits no lm: pass r_code= with the expression to compare with")
    names = [next(iter(model.variable_names), f"unassigned at line {model.location.line}") for model in run.models]
    raise ParityError(f"{request.script_name} fits {len(names)} models: select one with r_code= ({', '.join(names)})")


def _merge_models(old: JsonObject, new: JsonObject) -> JsonObject:
    return new | {"model": merge_payloads(old["model"], new["model"])}
