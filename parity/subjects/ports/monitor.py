"""The observation of a port's fits through `sys.monitoring`, which needs no import of a library and patches none."""

import copy
import sys
import sysconfig
import threading
import weakref
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from parity.core.script import SourceLocation
from parity.errors import ParityError
from parity.subjects.ports.snapshots import Snapshot, take_sklearn_snapshot, take_snapshot, take_statsmodels_snapshot
from parity.subjects.ports.variable_names import find_loop_variables, find_references

MAX_FITS = 1_000

_TOOL_ID = 4  # Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimizers
_EVENTS = sys.monitoring.events
_SCANS_PER_FIT = 4  # a statement of several lines raises line events before it assigns the fit
_MAX_LINE_SCAN_LENGTH = 50  # a longer container is searched only when its scope ends, or the time would be quadratic
# By the name of a function that completes a fit: the prefix of its module.
_FIT_FUNCTIONS = {
    "update_formula": ("parity.regression.lm.fit_selection",),
    "select_terms": ("parity.regression.lm.fit_selection",),
    "fit": ("statsmodels.", "sklearn.linear_model."),
    "fit_regularized": ("statsmodels.",),
    "_clear_attributes": ("pyfixest.estimation.models.",),
    "_fit_model": ("parity.regression.lm.fitting",),
}
# A call through these modules is still the port's own. Any other library fits models for its own purposes.
_FORWARDING_MODULES = (
    "pandas.",
    "polars.",
    "sklearn.base",
    "sklearn.callback",
    "sklearn.pipeline",
    "sklearn.compose._target",
    "pyfixest.estimation.api.",
    "pyfixest.estimation.FixestMulti_",  # so that a fit of an unsupported version is reported, not overlooked
    "pyfixest.estimation.runner",
    "parity.regression.lm.fitting",
)
_FORWARDING_FUNCTIONS = ("update_formula",)
_LIBRARY_DIRECTORIES = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2])


@dataclass(eq=False)
class ObservedFit:
    """A fit of the port. It has a `snapshot`, or the `reason` why it cannot be compared with `lm`."""

    location: SourceLocation
    scopes: frozenset[CodeType]  # the port's functions that were running
    variable_names: dict[str, None] = field(default_factory=dict)
    snapshot: Snapshot | None = None
    reason: str = ""


class FitMonitor:
    """Collects in `fits` what the code of the port at `port_path`, and of its local modules, fits."""

    def __init__(self, port_path: Path) -> None:
        self.fits: list[ObservedFit] = []
        self.excess_location: SourceLocation | None = None  # of the first fit beyond MAX_FITS
        self._port_path = port_path
        self._fit_by_id: dict[int, ObservedFit] = {}
        self._library_by_code: dict[CodeType, str] = {}
        self._remaining_scans: dict[CodeType, int] = {}
        self._sklearn_arguments: dict[int, dict[str, Any]] = {}
        self._lock = threading.RLock()

    def start(self) -> None:
        """Start to observe every thread."""
        sys.monitoring.use_tool_id(_TOOL_ID, "parity")
        sys.monitoring.register_callback(_TOOL_ID, _EVENTS.PY_START, self._handle_start)
        sys.monitoring.register_callback(_TOOL_ID, _EVENTS.PY_RETURN, self._handle_return)
        sys.monitoring.register_callback(_TOOL_ID, _EVENTS.LINE, self._handle_line)
        sys.monitoring.set_events(_TOOL_ID, _EVENTS.PY_START)

    def stop(self, module_variables: Mapping[str, Any], module_code: CodeType) -> None:
        """Stop observing, and take the last names from the port's global variables."""
        sys.monitoring.clear_tool_id(_TOOL_ID)
        self._assign_names(module_variables, module_code, MAX_FITS, is_global=True)

    def _handle_start(self, code: CodeType, _offset: int) -> object:
        if code.co_name not in _FIT_FUNCTIONS:
            return sys.monitoring.DISABLE
        frame = sys._getframe(1)
        module_name = _get_module_name(frame)
        if not module_name.startswith(_FIT_FUNCTIONS[code.co_name]):
            return sys.monitoring.DISABLE
        library = module_name.partition(".")[0]
        if library == "pyfixest":  # the function deletes the data if lean=True or store_data=False
            self._record_fit(frame, frame.f_locals["self"], take_snapshot)
            return None
        if code not in self._library_by_code:
            self._library_by_code[code] = library
            sys.monitoring.set_local_events(_TOOL_ID, code, _EVENTS.PY_RETURN)
        if library == "sklearn" and self._find_port_frames(frame):
            # With copy_X=False the fit overwrites its arguments.
            parameters = {"data": "X", "response": "y", "weights": "sample_weight"}
            with suppress(Exception):  # scikit-learn reports an invalid argument itself
                arguments = {name: copy.deepcopy(frame.f_locals.get(key)) for name, key in parameters.items()}
                self._sklearn_arguments[id(frame)] = arguments
        return None

    def _handle_return(self, code: CodeType, _offset: int, result: Any) -> None:
        frame = sys._getframe(1)
        match self._library_by_code.get(code):
            case "sklearn":
                arguments = self._sklearn_arguments.pop(id(frame), {})
                self._record_fit(frame, result, lambda model, _: take_sklearn_snapshot(model, arguments))
            case "statsmodels" if code.co_name == "fit_regularized":
                self._record_fit(frame, result, _reject_regularized_fit)
            case "statsmodels":
                self._record_fit(frame, result, take_statsmodels_snapshot)
            case "parity":
                self._record_fit(frame, result, take_snapshot)
            case _:
                self._scan_frame(frame, MAX_FITS)
                sys.monitoring.set_local_events(_TOOL_ID, code, _EVENTS.NO_EVENTS)

    def _handle_line(self, code: CodeType, _line: int) -> None:
        self._scan_frame(sys._getframe(1), _MAX_LINE_SCAN_LENGTH)
        self._remaining_scans[code] -= 1
        if self._remaining_scans[code] <= 0:
            sys.monitoring.set_local_events(_TOOL_ID, code, _EVENTS.PY_RETURN)

    def _record_fit(self, frame: FrameType, fit: Any, copy_fit: Callable[[Any, Mapping[str, Any]], Snapshot]) -> None:
        port_frames = self._find_port_frames(frame)
        if not port_frames:
            return
        location = SourceLocation(Path(port_frames[0].f_code.co_filename), port_frames[0].f_lineno)
        with self._lock:
            if len(self.fits) >= MAX_FITS:
                self.excess_location = self.excess_location or location
                return
            observed_fit = ObservedFit(location, frozenset(port_frame.f_code for port_frame in port_frames))
            self.fits.append(observed_fit)
            local_variables = [dict(port_frame.f_locals) for port_frame in port_frames]
            try:
                observed_fit.snapshot = copy_fit(fit, ChainMap(*local_variables, port_frames[0].f_globals))
            except Exception as error:  # it must not reach the port
                observed_fit.reason = format_reason(error)
            for owner in (fit, *_find_enclosing_estimators(frame, port_frames[0])):
                self._track_object(owner, observed_fit)
            for code in observed_fit.scopes:
                self._remaining_scans[code] = _SCANS_PER_FIT
                sys.monitoring.set_local_events(_TOOL_ID, code, _EVENTS.LINE | _EVENTS.PY_RETURN)

    def _track_object(self, owner: Any, observed_fit: ObservedFit) -> None:
        with suppress(TypeError):  # it supports no weak reference
            weakref.finalize(owner, self._fit_by_id.pop, id(owner), None)
            self._fit_by_id[id(owner)] = observed_fit

    def _find_port_frames(self, fit_frame: FrameType) -> list[FrameType]:
        """Return the port's running frames, innermost first, or none if a library has requested the fit."""
        port_frames: list[FrameType] = []
        frame = fit_frame.f_back
        while frame is not None:
            if is_port_file(frame.f_code.co_filename, self._port_path):
                port_frames.append(frame)
            elif not port_frames and not _is_forwarding_frame(frame):
                break
            frame = frame.f_back
        return port_frames

    def _scan_frame(self, frame: FrameType, max_length: int) -> None:
        self._assign_names(frame.f_locals, frame.f_code, max_length, is_global=frame.f_locals is frame.f_globals)

    def _assign_names(self, variables: Mapping[str, Any], code: CodeType, max_length: int, *, is_global: bool) -> None:
        if not self._fit_by_id:
            return
        loop_variables = find_loop_variables(code)
        references = find_references(variables, self._fit_by_id, max_length)
        for name, object_id in sorted(references, key=lambda reference: reference[0] in loop_variables):
            observed_fit = self._fit_by_id.get(object_id)
            # A parameter or a loop variable that only visits an existing fit does not identify it.
            if observed_fit is None or not (is_global or code in observed_fit.scopes):
                continue
            if name not in loop_variables or not observed_fit.variable_names:
                observed_fit.variable_names[name] = None


def format_reason(error: Exception) -> str:
    """Return the reason, for a report, why a fit has no description."""
    return str(error) if isinstance(error, ParityError) else f"cannot read this fit: {type(error).__name__}: {error}"


@cache
def is_port_file(filename: str, port_path: Path) -> bool:
    """Return whether `filename` is the port or one of its local modules, rather than part of a library."""
    path = Path(filename)
    if path == port_path:
        return True
    if filename.startswith("<") or not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return False
    return not any(path.is_relative_to(directory) for directory in _LIBRARY_DIRECTORIES)


def _get_module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_forwarding_frame(frame: FrameType) -> bool:
    module_name, code = _get_module_name(frame), frame.f_code
    return (
        module_name.startswith(_FORWARDING_MODULES)
        or module_name.partition(".")[0] in sys.stdlib_module_names
        or code.co_name in _FORWARDING_FUNCTIONS
        or code.co_filename.startswith("<")  # eval() or exec()
    )


def _find_enclosing_estimators(fit_frame: FrameType, port_frame: FrameType) -> list[Any]:
    """Return the scikit-learn pipelines whose `fit` has called `fit_frame`. Their names are also the fit's."""
    estimators = []
    frame = fit_frame.f_back
    while frame is not None and frame is not port_frame:
        if frame.f_code.co_name == "fit" and _get_module_name(frame).startswith("sklearn."):
            estimators.append(frame.f_locals.get("self"))
        frame = frame.f_back
    return estimators


def _reject_regularized_fit(_fit: Any, _namespace: Mapping[str, Any]) -> Snapshot:
    raise ParityError("R's lm has no penalty, unlike fit_regularized")
