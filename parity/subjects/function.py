"""The adapter for a user's function. Arguments are passed by parameter name, as pytest passes fixtures."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from parity.core.case import Case
from parity.core.options import LM_OPTION_DEFAULTS
from parity.core.result import QuantityValues
from parity.core.subject import Subject, SubjectProcessError, UnsupportedError
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.subjects.conversion import (
    INFERENCE_OPTIONS,
    MissingOptionError,
    copy_for_subject,
    evaluate_option_column,
    fit_each_response,
    get_subject_arrays,
    require_options,
    resolve_covariance,
)
from parity.subjects.results import extract_values

_ARRAY_OPTIONS = ("weights", "offset", "tol", "new", "covariance")
_VARIADIC_KINDS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_WEIGHTS_PARAMETERS = ("weights", "sample_weight", "sample_weights", "weight")  # in order of precedence
_OPTIONS_BY_INPUTS = {
    ("formula", "data"): (*LM_OPTION_DEFAULTS, "new", *INFERENCE_OPTIONS),
    ("X", "y"): _ARRAY_OPTIONS,
    ("x", "y"): _ARRAY_OPTIONS,
}


def make_function_subject(function: Callable[..., Any], name: str | None = None) -> Subject:
    """Wrap a function that takes `(formula, data)`, `(X, y)` or `(x, y)`, or raise `ParityError` for another one."""
    name = name or f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', type(function).__name__)}"
    try:
        # Evaluating annotations would fail on a name that the user imports only under TYPE_CHECKING.
        all_parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    except TypeError, ValueError:
        raise ParityError(f"{name} is not a function whose parameters can be read") from None
    # **kwargs receives nothing: a function that rejected an unknown keyword would appear to refuse the case, as R may.
    parameters = {key: value for key, value in all_parameters.items() if value.kind not in _VARIADIC_KINDS}
    inputs = next((pair for pair in _OPTIONS_BY_INPUTS if set(pair) <= parameters.keys()), None)
    if inputs is None:
        raise ParityError(
            f"{name} takes ({', '.join(all_parameters)}), but must take (formula, data), (X, y) or (x, y)"
        )
    argument_names = {key: key for key in (*inputs, *_OPTIONS_BY_INPUTS[inputs]) if key in parameters}
    if weights_parameter := next((key for key in _WEIGHTS_PARAMETERS if key in parameters), None):
        argument_names["weights"] = weights_parameter
    adapter = _FunctionAdapter(function, parameters, inputs, argument_names)
    for parameter_name in adapter.required_names:
        if parameter_name not in argument_names.values():
            raise ParityError(f"{name} needs {parameter_name!r}, which parity cannot supply: give it a default")
    return Subject(name, adapter.run_case)


@dataclass(frozen=True)
class _FunctionAdapter:
    function: Callable[..., Any]
    parameters: Mapping[str, inspect.Parameter]
    inputs: tuple[str, str]
    argument_names: Mapping[str, str]  # the parameter that receives each input and option

    @property
    def required_names(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.default is parameter.empty]

    def run_case(self, case: Case) -> QuantityValues:
        try:
            return self._run_formula(case) if self.inputs[0] == "formula" else self._run_arrays(case)
        except MissingOptionError as error:
            raise UnsupportedError(f"{error}: {self._suggest_parameter(error.option)}") from None

    def _suggest_parameter(self, option: str) -> str:
        """Return the change of signature that would make the function receive `option`."""
        names = "`weights` or `sample_weight`" if option == "weights" else f"`{option}`"
        suggestion = f"add {'an' if option == 'offset' else 'a'} {names} parameter"
        return suggestion if option in _OPTIONS_BY_INPUTS[self.inputs] else f"take `formula, data` and {suggestion}"

    def _run_formula(self, case: Case) -> QuantityValues:
        require_options(case, self.argument_names)
        arguments = case.options | {option: evaluate_option_column(case, option) for option in ("weights", "offset")}
        arguments["new"] = None if case.new is None else copy_for_subject(case.new)
        arguments |= {"covariance": resolve_covariance(case), "hypothesis": case.hypothesis, "ss_type": case.ss_type}
        result = self._call_function(formula=case.formula, data=copy_for_subject(case.data), **arguments)
        return extract_values(result, case)

    def _run_arrays(self, case: Case) -> QuantityValues:
        is_line = self.inputs[0] == "x"
        arrays = get_subject_arrays(case, self.argument_names, line=is_line)
        predictors = (slice(None), 1) if is_line else slice(None)
        can_predict = arrays.new is not None and arrays.new.offset is None
        arguments = {
            self.inputs[0]: arrays.X[predictors].copy(),
            "weights": arrays.weights,
            "offset": arrays.offset,
            "tol": case.options.get("tol"),
            "covariance": resolve_covariance(case, arrays.matrix.rows),
            "new": arrays.new.X[predictors] if arrays.new and can_predict else None,
        }
        # A model that the function returns may expect other columns than R's, so it is not asked to predict.
        training_case = case if case.new is None else replace(case, new=None)

        def fit_response(y: FloatArray) -> QuantityValues:
            return extract_values(self._call_function(y=y, **arguments), training_case, compare_labels=False)

        return fit_each_response(arrays, fit_response)

    def _call_function(self, **candidates: Any) -> object:
        """Call the function with copies of the arguments that it takes. For None, its own default applies."""
        arguments: dict[str, Any] = {name: LM_OPTION_DEFAULTS.get(name) for name in self.required_names}
        for name, value in candidates.items():
            if name in self.argument_names and value is not None:
                arguments[self.argument_names[name]] = deepcopy(value)
        positional_arguments = [
            arguments.pop(name, parameter.default)
            for name, parameter in self.parameters.items()
            if parameter.kind is parameter.POSITIONAL_ONLY
        ]
        try:
            return self.function(*positional_arguments, **arguments)
        except SystemExit as error:
            raise SubjectProcessError(f"the subject called sys.exit({error.code!r})") from None
