"""The R equivalents of the stateful transforms of patsy and formulaic, and of pandas' binning functions."""

import ast

import numpy as np
import pandas as pd

from parity.subjects.formula_translation.context import Engine
from parity.subjects.formula_translation.numpy_functions import format_count, format_dispersion, format_summary
from parity.subjects.formula_translation.r_code import format_constant, parenthesize
from parity.subjects.formula_translation.scope import bind_arguments
from parity.subjects.formula_translation.source import TranslationError
from parity.subjects.formula_translation.translator import Translator

_CUT_PARAMETERS = "x bins right labels * precision include_lowest"


def translate_transform(translator: Translator, name: str, call: ast.Call) -> str | None:
    """Return the R source for a call of the transform `name`, or None if it has no translation."""
    match name:
        case "center":
            return f"scale({translator.translate(bind_arguments(call, 'x')['x'])}, scale = FALSE)"
        case "scale" | "standardize":
            return _translate_scale(translator, name, call)
        case "poly":
            arguments = bind_arguments(call, "x degree raw")
            return _format_call(translator, "poly", arguments, call, max_positional_count=2)
        case "bs":
            return _translate_bs(translator, call)
        case "pandas.cut" | "pandas.qcut":
            return _translate_cut(translator, name, call)
    return None


def _format_call(
    translator: Translator, r_name: str, arguments: dict[str, ast.expr], call: ast.Call, max_positional_count: int
) -> str:
    """Return a call of an R function whose parameters are the keys of `arguments`."""
    has_same_arguments = len(arguments) == len(call.args) + len(call.keywords)
    if has_same_arguments and len(call.args) <= max_positional_count:
        return translator.rename_call(call, r_name)
    return f"{r_name}({', '.join(f'{key} = {translator.translate(node)}' for key, node in arguments.items())})"


def _translate_scale(translator: Translator, name: str, call: ast.Call) -> str:
    is_formulaic = translator.scope.context.engine == Engine.FORMULAIC
    is_like_r = is_formulaic and name == "scale"  # patsy's scale is another name for standardize
    scale_parameter = "scale" if is_like_r else "rescale"
    arguments = bind_arguments(call, f"x center {scale_parameter} ddof")
    node = arguments.pop("x")
    options = {key: translator.scope.read_constant(value) for key, value in arguments.items()}
    center, scale = options.get("center", True), options.get(scale_parameter, True)
    ddof = options.get("ddof", int(is_like_r))
    if not is_formulaic:
        center, scale = bool(center), bool(scale)

    code = translator.translate(node)
    r_arguments = [code] if center is True else [code, f"center = {format_constant(center)}"]
    if scale is not True:
        r_arguments.append(f"scale = {format_constant(scale)}")
    elif is_formulaic and center is not True:
        # formulaic, like R, takes the root mean square about the given centre. patsy always takes it about the mean.
        deviation = f"({code} - {format_constant(center)})" if center else parenthesize(code)
        divisor = f"({format_count(translator, node)} - {format_constant(ddof)})"
        r_arguments.append(f"scale = sqrt(sum({deviation}^2, na.rm = TRUE)/{divisor})")
    elif ddof != 1 or center is not True:
        r_arguments.append(f"scale = {format_dispersion(translator, 'std', node, ddof)}")
    return f"scale({', '.join(r_arguments)})"


def _translate_bs(translator: Translator, call: ast.Call) -> str:
    arguments = bind_arguments(call, "x df knots degree include_intercept lower_bound upper_bound")
    if arguments.keys() <= {"x", "df", "knots", "degree"}:
        return _format_call(translator, "bs", arguments, call, max_positional_count=4)
    codes = {key: translator.translate(node) for key, node in arguments.items()}
    r_arguments = [codes["x"], *(f"{key} = {codes[key]}" for key in ("df", "knots", "degree") if key in codes)]
    if "include_intercept" in codes:
        r_arguments.append(f"intercept = {codes['include_intercept']}")
    if codes.keys() & {"lower_bound", "upper_bound"}:
        lower = codes.get("lower_bound") or format_summary(translator, "min", arguments["x"])
        upper = codes.get("upper_bound") or format_summary(translator, "max", arguments["x"])
        r_arguments.append(f"Boundary.knots = c({lower}, {upper})")
    return f"bs({', '.join(r_arguments)})"


def _translate_cut(translator: Translator, name: str, call: ast.Call) -> str:
    """Return a call of R's cut(). R assigns the rows to the intervals, and pandas supplies only their labels."""
    is_by_quantile = name == "pandas.qcut"
    arguments = bind_arguments(call, "x q labels * precision" if is_by_quantile else _CUT_PARAMETERS)
    node = arguments.pop("x")
    options = {key: translator.scope.read_constant(value) for key, value in arguments.items()}
    bins = options["q" if is_by_quantile else "bins"]
    column = translator.scope.find_column(node)
    if options.get("labels") is False:
        raise TranslationError(f"{name}() with labels=False")
    if column is None and (is_by_quantile or np.ndim(bins) == 0):
        raise TranslationError(f"{name}() of an expression without a list of bins")
    values = column[1] if column else pd.Series([], dtype=float)
    try:
        categories = (pd.qcut if is_by_quantile else pd.cut)(values, **options).cat.categories
    except (TypeError, ValueError) as error:
        raise TranslationError(f"this call of {name}(), which fails on the data ({error})") from None

    breaks = format_constant(bins)
    if is_by_quantile:
        breaks = format_summary(translator, "quantile", node, breaks if np.ndim(bins) else f"(0:{bins})/{bins}")
    r_arguments = [translator.translate(node), breaks, f"labels = {format_constant(list(map(str, categories)))}"]
    is_right_closed = options.get("right", True)
    if is_by_quantile or (options.get("include_lowest") and is_right_closed):
        r_arguments.append("include.lowest = TRUE")
    if not is_right_closed:
        r_arguments.append("right = FALSE")
    return f"cut({', '.join(r_arguments)})"
