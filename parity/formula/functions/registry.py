"""The registry of functions that a formula may call. The evaluator, R's environment and the manual all use it."""

import keyword
import math
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial
from inspect import Parameter, signature

import numpy as np
from scipy import special

from parity.data.vectors import RValue, convert_to_text
from parity.errors import FormulaError
from parity.formula.functions import (
    bases,
    contrasts,
    conversions,
    factors,
    fits,
    operators,
    sequences,
    splines,
    summaries,
    vectors,
)
from parity.formula.syntax import Call, Literal, Member, Name, Node, walk

CONSTANTS = {"pi": (math.pi, "double"), "T": (1.0, "logical"), "F": (0.0, "logical")}
CONTRAST_NAMES = frozenset(prefix + scheme for scheme in contrasts.CONTRAST_SCHEMES for prefix in ("", "contr."))

_CONCATENATION_FUNCTIONS = ("c", "cbind")  # any argument name is a label here, except R's options below
_CONCATENATION_OPTIONS = ("recursive", "use.names", "deparse.level")
_NULLABLE_PARAMETERS = ("df", "knots", "labels")  # passing NULL is the same as omitting them


@dataclass(frozen=True)
class Function:
    """An R function that a formula may call.

    Attributes
    ----------
    parameters : str
        R's parameter names in R's order. Those after a semicolon must be passed by name.
    implementation : callable
        The implementation. Its parameters have R's names in snake case. It may also declare `dots` (the values of
        R's `...`), `dot_names` (their names) and `fit_state` (a `StatefulTransform`), which the evaluator supplies.
    package : str
        The R package that defines the function.
    is_summary : bool
        Whether the result on the training rows is stored and reused for prediction.
    is_order_dependent : bool
        Whether the value in one row depends on the other rows or their order. If the call reads the data, and gives
        neither a scalar nor a parameter, prediction is refused.
    reads_fit : bool
        Whether the argument names a fit. The implementation then receives the table and the unevaluated argument.
    unsupported_parameters : str
        Those of R's other parameters that can make an abbreviation ambiguous.
    """

    parameters: str
    implementation: Callable[..., RValue]
    package: str = "base"
    is_summary: bool = False
    is_order_dependent: bool = False
    reads_fit: bool = False
    unsupported_parameters: str = ""

    @cached_property
    def is_required_by_parameter(self) -> dict[str, bool]:
        """The parameter names of `implementation`, each mapped to whether it is required."""
        parameters = signature(self.implementation).parameters
        return {name: parameter.default is Parameter.empty for name, parameter in parameters.items()}


def _define_math_function(ufunc: np.ufunc) -> Function:
    """Define an elementwise function of one argument, `x`."""
    return Function("x", lambda x: operators.apply_math_function(ufunc, x, preserves_integers=ufunc is np.abs))


def _define_fit_accessor(attribute: str) -> Function:
    """Define a function that returns `attribute` of a fit."""
    return Function(
        "object", partial(fits.read_fit_values, attribute), "stats", is_order_dependent=True, reads_fit=True
    )


_LOGARITHM_AND_ROOT_UFUNCS = {
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "expm1": np.expm1,
    "sqrt": np.sqrt,
}
_ROUNDING_UFUNCS = {"abs": np.abs, "sign": np.sign, "floor": np.floor, "ceiling": np.ceil, "trunc": np.trunc}
_TRIGONOMETRIC_NAMES = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh")

FUNCTION_GROUPS: dict[str, dict[str, Function]] = {
    "Marking a term": {"I": Function("x", lambda x: x), "offset": Function("object", lambda object: object, "stats")},
    "Logarithms and roots": {
        "log": Function("x, base", operators.evaluate_log),
        **{name: _define_math_function(function) for name, function in _LOGARITHM_AND_ROOT_UFUNCS.items()},
        "qlogis": Function("p", lambda p: operators.apply_math_function(special.logit, p), "stats"),
        "plogis": Function("q", lambda q: operators.apply_math_function(special.expit, q), "stats"),
    },
    "Rounding": {
        "round": Function("x, digits", operators.evaluate_round),
        "signif": Function("x, digits", operators.evaluate_signif),
        **{name: _define_math_function(function) for name, function in _ROUNDING_UFUNCS.items()},
    },
    "Trigonometry": {name: _define_math_function(getattr(np, name)) for name in _TRIGONOMETRIC_NAMES},
    "Choosing": {
        "ifelse": Function("test, yes, no", operators.evaluate_ifelse),
        "pmin": Function("...; na.rm", partial(operators.evaluate_parallel_extreme, np.fmin, np.minimum)),
        "pmax": Function("...; na.rm", partial(operators.evaluate_parallel_extreme, np.fmax, np.maximum)),
        "is.na": Function("x", operators.evaluate_is_na),
        "xor": Function("x, y", operators.evaluate_xor),
    },
    "Summaries": {
        "mean": Function("x; na.rm", partial(summaries.evaluate_location, summaries.compute_mean), is_summary=True),
        "median": Function(
            "x, na.rm", partial(summaries.evaluate_location, summaries.compute_median), "stats", is_summary=True
        ),
        "sd": Function(
            "x, na.rm", partial(summaries.evaluate_dispersion, summaries.compute_sd), "stats", is_summary=True
        ),
        "var": Function(
            "x; na.rm", partial(summaries.evaluate_dispersion, summaries.compute_variance), "stats", is_summary=True
        ),
        "min": Function("...; na.rm", partial(summaries.evaluate_extremes, slice(0, 1)), is_summary=True),
        "max": Function("...; na.rm", partial(summaries.evaluate_extremes, slice(1, 2)), is_summary=True),
        "range": Function("...; na.rm", partial(summaries.evaluate_extremes, slice(0, 2)), is_summary=True),
        "sum": Function("...; na.rm", summaries.evaluate_sum, is_summary=True),
        "length": Function("x", summaries.evaluate_length, is_summary=True),
        "quantile": Function(
            "x, probs, na.rm", summaries.evaluate_quantile, "stats", is_summary=True, unsupported_parameters="names"
        ),
    },
    "Vectors and matrices": {
        "c": Function("...", vectors.concatenate_values),
        "cbind": Function("...", vectors.evaluate_cbind),
        "matrix": Function("data, nrow, ncol, byrow", vectors.evaluate_matrix, unsupported_parameters="dimnames"),
        "seq": Function("from, to, by, length.out", vectors.evaluate_seq, is_order_dependent=True),
        "seq_along": Function("along.with", vectors.evaluate_seq_along, is_order_dependent=True),
        "rep": Function("x, times; each", vectors.evaluate_rep, is_order_dependent=True),
    },
    "Order of the rows": {
        "head": Function("x, n", sequences.evaluate_head, "utils", is_order_dependent=True),
        "tail": Function("x, n", sequences.evaluate_tail, "utils", is_order_dependent=True),
        "diff": Function("x, lag, differences", sequences.evaluate_diff, is_order_dependent=True),
        "cumsum": Function("x", sequences.evaluate_cumsum, is_order_dependent=True),
        "rank": Function("x, na.last, ties.method", sequences.evaluate_rank, is_order_dependent=True),
    },
    "Other fits": {
        **dict.fromkeys(("resid", "residuals"), _define_fit_accessor("residuals")),
        **dict.fromkeys(("fitted", "fitted.values"), _define_fit_accessor("fitted")),
    },
    "Bases": {
        "scale": Function("x, center, scale", bases.evaluate_scale),
        "poly": Function("x, ...; degree, raw", bases.evaluate_poly, "stats"),
        "polym": Function("...; degree, raw", bases.evaluate_polym, "stats"),
        "ns": Function("x, df, knots, intercept, Boundary.knots", splines.evaluate_ns, "splines"),
        "bs": Function("x, df, knots, degree, intercept, Boundary.knots", splines.evaluate_bs, "splines"),
    },
    "Factors": {
        "factor": Function("x, levels, labels, exclude, ordered", factors.evaluate_factor),
        "ordered": Function("x, levels, labels, exclude", partial(factors.evaluate_factor, ordered_by_default=True)),
        "droplevels": Function("x", factors.evaluate_droplevels),
        "relevel": Function("x, ref", factors.evaluate_relevel, "stats"),
        "interaction": Function("...; drop, sep, lex.order", factors.evaluate_interaction),
        "cut": Function("x, breaks, labels, include.lowest, right, dig.lab, ordered_result", factors.evaluate_cut),
    },
    "Contrasts": {
        "C": Function("object, contr, how.many, base", contrasts.attach_contrast, "stats"),
        **{
            f"contr.{scheme}": Function(
                "n, base" if scheme == "treatment" else "n",
                partial(contrasts.evaluate_contrast_function, scheme),
                "stats",
            )
            for scheme in contrasts.CONTRAST_SCHEMES
        },
    },
    "Conversions": {
        "as.numeric": Function("x", conversions.evaluate_as_numeric),
        "as.double": Function("x", conversions.evaluate_as_numeric),
        "as.integer": Function("x", conversions.evaluate_as_integer),
        "as.logical": Function("x", conversions.evaluate_as_logical),
        "as.character": Function("x", lambda x: convert_to_text(x)),
        "as.factor": Function("x", factors.evaluate_as_factor),
        "as.ordered": Function("x", factors.evaluate_as_ordered),
        "as.vector": Function("x", conversions.evaluate_as_vector),
        "as.Date": Function("x", conversions.evaluate_as_date),
    },
}
FUNCTIONS = {name: function for group in FUNCTION_GROUPS.values() for name, function in group.items()}


@dataclass(frozen=True)
class Binding:
    """The arguments of a call, matched to parameters.

    Attributes
    ----------
    named : dict
        The arguments by Python parameter name.
    dots : list of tuple
        The name, if any, and the expression of each argument that R's `...` receives.
    """

    named: dict[str, Node]
    dots: list[tuple[str | None, Node]]


def check_call(call: Call) -> None:
    """Raise `FormulaError` if the registry does not list the function of `call`, or one of its arguments."""
    if call.function not in FUNCTIONS:
        suggestions = get_close_matches(call.function.removeprefix("np."), FUNCTIONS, 1)
        hint = f"; did you mean {suggestions[0]}()?" if suggestions else ""
        raise FormulaError(f"the function {call.function!r} is not supported{hint}")
    package = FUNCTIONS[call.function].package
    if call.package not in (None, package):
        raise FormulaError(f"{call.function}() is supported from {package}:: only")
    bind_arguments(call)


def bind_arguments(call: Call) -> Binding:
    """Match arguments to parameters as R does: by exact name, then by prefix, then by position."""
    function = FUNCTIONS[call.function]
    positional_text, _, keyword_text = function.parameters.replace(",", " ").partition(";")
    has_dots = "..." in positional_text
    positional_names = [name for name in positional_text.split() if name != "..."]
    all_names = positional_names + keyword_text.split()
    abbreviable_names = positional_names if has_dots else all_names  # R needs the exact name after `...`

    exact_keys = {key for key, _ in call.arguments}
    open_names = [
        name for name in abbreviable_names + function.unsupported_parameters.split() if name not in exact_keys
    ]

    matched: dict[str, Node] = {}
    unmatched: list[tuple[str | None, Node]] = []
    for key, node in call.arguments:
        if key is None or (call.function in _CONCATENATION_FUNCTIONS and key not in _CONCATENATION_OPTIONS):
            unmatched.append((key, node))
            continue
        candidates = [key] if key in all_names else [name for name in open_names if name.startswith(key)]
        if _is_abbreviated_degree(call, key):
            candidates = ["degree"]
        if len(candidates) > 1:
            raise FormulaError(f"the argument {key!r} of {call.function}() is ambiguous: {' or '.join(candidates)}")
        if not candidates or candidates[0] in matched or candidates[0] not in all_names:
            raise FormulaError(f"the argument {key!r} is not supported here: {call.function}({function.parameters})")
        matched[candidates[0]] = node
    for name in positional_names:
        if name not in matched and unmatched:
            _, matched[name] = unmatched.pop(0)

    named = {_convert_to_python_name(name): node for name, node in matched.items() if not _is_null_default(name, node)}
    required_names = [
        name for name in map(_convert_to_python_name, positional_names) if function.is_required_by_parameter.get(name)
    ]
    has_extra_arguments = bool(unmatched) and not has_dots
    lacks_required_argument = any(name not in named for name in required_names)
    has_no_operands = not call.arguments or not (positional_names or unmatched)
    if has_extra_arguments or lacks_required_argument or has_no_operands:
        raise FormulaError(f"these arguments do not fit {call.function}({function.parameters})")
    if call.function == "C" and "contr" in named:
        named["contr"] = _validate_contrast_argument(named["contr"])
    return Binding(named, unmatched)


def _is_abbreviated_degree(call: Call, key: str) -> bool:
    """Return whether `key` abbreviates the `degree` of poly(), which R takes from `...` if it is alone there."""
    if call.function != "poly" or not key or not "degree".startswith(key):
        return False
    other_keys = [other_key for other_key, _ in call.arguments if other_key not in (key, "raw")]
    return other_keys in ([None], ["x"])


def _convert_to_python_name(r_name: str) -> str:
    """Convert R's parameter name to snake case, with a trailing underscore on a Python keyword."""
    return r_name.replace(".", "_").lower() + ("_" if keyword.iskeyword(r_name) else "")


def _is_null_default(parameter_name: str, node: Node) -> bool:
    return node.text == "NULL" and parameter_name in _NULLABLE_PARAMETERS


def _validate_contrast_argument(node: Node) -> Node:
    """Return the `contr` argument of C(), with a contrast's name converted to a text literal.

    R calls whichever function this argument names, so only the listed names and numeric constants are allowed.
    """
    if isinstance(node, Name) and node.name in CONTRAST_NAMES:
        return Literal(node.name, "text", node.text)
    if isinstance(node, Literal) and node.value in CONTRAST_NAMES and str(node.value).startswith("contr."):
        return Literal(node.value, "text", node.text)
    for descendant in walk(node):
        is_text = isinstance(descendant, Literal) and descendant.kind == "text"
        is_conversion = isinstance(descendant, Call) and descendant.function.startswith("as.")
        if is_text or is_conversion or isinstance(descendant, Name | Member):
            raise FormulaError(f"the contrast {node.text} is not supported: name a contr.* function or write a matrix")
    return node
