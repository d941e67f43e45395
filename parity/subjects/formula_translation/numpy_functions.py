"""The R equivalents of NumPy's functions and of the methods of a pandas Series."""

import ast

from parity.subjects.formula_translation.r_code import parenthesize
from parity.subjects.formula_translation.scope import bind_arguments
from parity.subjects.formula_translation.source import TranslationError
from parity.subjects.formula_translation.translator import Translator

_TRIGONOMETRIC_NAMES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SHARED_NAMES = "log log2 log10 log1p exp expm1 sqrt abs sign floor trunc round median"
R_NAME_BY_NUMPY_NAME = {name: name for name in (*_SHARED_NAMES.split(), *_TRIGONOMETRIC_NAMES)}
R_NAME_BY_NUMPY_NAME |= {prefix + name: f"a{name}" for name in _TRIGONOMETRIC_NAMES for prefix in ("arc", "a")}
R_NAME_BY_NUMPY_NAME |= {"ceil": "ceiling", "absolute": "abs", "fabs": "abs", "fix": "trunc", "where": "ifelse"}
R_NAME_BY_NUMPY_NAME |= {"maximum": "pmax", "minimum": "pmin", "around": "round", "rint": "round", "size": "length"}
R_NAME_BY_NUMPY_NAME |= {"isnan": "is.na", "logical_xor": "xor"}

_COMPARISONS = {"greater": ">", "greater_equal": ">=", "less": "<", "less_equal": "<=", "equal": "=="}
_COMPARISONS |= {"not_equal": "!=", "logical_and": "&", "logical_or": "|"}
_OPERATORS = _COMPARISONS | {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "true_divide": "/"}
_OPERATORS |= {"floor_divide": "%/%", "mod": "%%", "remainder": "%%", "isin": "%in%"}
_OPERATORS |= dict.fromkeys(("power", "pow", "float_power"), "^")
_TEMPLATES = {name: f"{{x}} {operator} {{y}}" for name, operator in _OPERATORS.items()} | {
    "square": "{x}^2",
    "reciprocal": "1/{x}",
    "negative": "-{x}",
    "logical_not": "!{x}",
    "cbrt": "sign({x}) * abs({x})^(1/3)",
    "exp2": "2^{x}",
    "exp10": "10^{x}",
    "hypot": "sqrt({x}^2 + {y}^2)",
    "fmax": "pmax({x}, {y}, na.rm = TRUE)",
    "fmin": "pmin({x}, {y}, na.rm = TRUE)",
    "deg2rad": "{x} * (pi/180)",
    "radians": "{x} * (pi/180)",
    "rad2deg": "{x} * (180/pi)",
    "degrees": "{x} * (180/pi)",
}
_SUMMARIES = {"mean": "mean", "sum": "sum", "min": "min", "max": "max", "amin": "min", "amax": "max"}
_SUMMARIES |= {f"nan{name}": name for name in ("mean", "sum", "min", "max", "median")}
_NUMPY_NAME_BY_METHOD = {name: name for name in ("mean", "sum", "min", "max", "abs", "round", "pow", "isin", "add")}
_NUMPY_NAME_BY_METHOD |= {"median": "nanmedian", "isna": "isnan", "isnull": "isnan", "quantile": "quantile"}
_NUMPY_NAME_BY_METHOD |= {"sub": "subtract", "mul": "multiply", "div": "divide", "mod": "mod", "clip": "clip"}
_NUMPY_NAME_BY_METHOD |= {"gt": "greater", "ge": "greater_equal", "lt": "less", "le": "less_equal", "eq": "equal"}
_NUMPY_NAME_BY_METHOD |= {"ne": "not_equal"}

BOOLEAN_FUNCTIONS = frozenset({*_COMPARISONS, "isnan", "isin", "logical_not", "logical_xor"})
BOOLEAN_METHODS = frozenset(
    {"between", "notna", "notnull"} | {key for key, name in _NUMPY_NAME_BY_METHOD.items() if name in BOOLEAN_FUNCTIONS}
)


def translate_numpy_call(translator: Translator, name: str, call: ast.Call) -> str | None:
    """Return the R source for a call of `numpy.<name>`, or None if that function has no translation."""
    if name in R_NAME_BY_NUMPY_NAME and not call.keywords:
        return translator.rename_call(call, R_NAME_BY_NUMPY_NAME[name])
    if name in _TEMPLATES:
        arguments = bind_arguments(call, "x y" if "{y}" in _TEMPLATES[name] else "x")
        operands = {key: parenthesize(translator.translate(node)) for key, node in arguments.items()}
        return _TEMPLATES[name].format_map(operands)
    if name in _SUMMARIES:
        return format_summary(translator, _SUMMARIES[name], bind_arguments(call, "a")["a"])
    match name:
        case "std" | "var" | "nanstd" | "nanvar":
            return _translate_dispersion(translator, name.removeprefix("nan"), call, default_ddof=0)
        case "quantile" | "nanquantile" | "percentile" | "nanpercentile":
            arguments = bind_arguments(call, "a q")
            probability = parenthesize(translator.translate(arguments["q"])) + ("/100" if "percent" in name else "")
            return format_summary(translator, "quantile", arguments["a"], probability)
        case "clip":
            return _translate_clip(translator, call)
        case "round" | "around":
            arguments = bind_arguments(call, "a decimals")
            return f"round({translator.translate(arguments['a'])}, {translator.translate(arguments['decimals'])})"
        case "asarray" | "array" | "float64":
            return translator.translate(bind_arguments(call, "a")["a"])
    if name in R_NAME_BY_NUMPY_NAME:
        raise TranslationError(f"the argument {call.keywords[0].arg!r} of {ast.unparse(call.func)}()")
    return None


def translate_method_call(translator: Translator, method: ast.Attribute, call: ast.Call) -> str:
    """Return the R source for a call of a method of a Series."""
    function_call = ast.Call(method, [method.value, *call.args], call.keywords)
    numpy_name = _NUMPY_NAME_BY_METHOD.get(method.attr)
    if numpy_name and (code := translate_numpy_call(translator, numpy_name, function_call)):
        return code
    series = translator.translate(method.value)
    match method.attr:
        case "std" | "var":
            return _translate_dispersion(translator, method.attr, function_call, default_ddof=1)
        case "notna" | "notnull":
            return f"!is.na({series})"
        case "fillna":
            return f"ifelse(is.na({series}), {translator.translate(bind_arguments(call, 'value')['value'])}, {series})"
        case "between":
            bounds = bind_arguments(call, "left right")
            left, right = (parenthesize(translator.translate(bounds[key])) for key in ("left", "right"))
            return f"{parenthesize(series)} >= {left} & {parenthesize(series)} <= {right}"
        case "astype":
            dtype = bind_arguments(call, "dtype")["dtype"]
            type_name = str(dtype.value) if isinstance(dtype, ast.Constant) else translator.scope.resolve_name(dtype)
            match (type_name or "").removeprefix("numpy."):
                case "float" | "float64":
                    return f"as.numeric({series})"
                case "int" | "int64":
                    return f"trunc(as.numeric({series}))"
                case "category":
                    return f"factor({series})"
            raise TranslationError(f"astype({ast.unparse(dtype)})")
    raise TranslationError(f"the method {method.attr}()")


def format_summary(translator: Translator, r_name: str, node: ast.expr, *arguments: str) -> str:
    """Return a call of an R summary that skips missing values, as the summaries of a Series do."""
    options = ["na.rm = TRUE"] if translator.scope.has_missing_values(node) else []
    return f"{r_name}({', '.join([translator.translate(node), *arguments, *options])})"


def format_count(translator: Translator, node: ast.expr) -> str:
    """Return the R source for the number of values of `node` that are not missing."""
    code = translator.translate(node)
    return f"sum(!is.na({code}))" if translator.scope.has_missing_values(node) else f"length({code})"


def format_dispersion(translator: Translator, name: str, node: ast.expr, ddof: float) -> str:
    """Return the R source for the "std" or the "var" of `node` with the divisor n - `ddof`."""
    code = format_summary(translator, "sd" if name == "std" else "var", node)
    if ddof == 1:
        return code
    count = format_count(translator, node)
    ratio = f"({count} - 1)/" + (f"({count} - {ddof})" if ddof else count)
    return f"{code} * {'sqrt' if name == 'std' else ''}({ratio})"


def _translate_dispersion(translator: Translator, name: str, call: ast.Call, default_ddof: int) -> str:
    arguments = bind_arguments(call, "a * ddof")
    ddof = translator.scope.read_constant(arguments["ddof"]) if "ddof" in arguments else default_ddof
    return format_dispersion(translator, name, arguments["a"], ddof)


def _translate_clip(translator: Translator, call: ast.Call) -> str:
    arguments = bind_arguments(call, "a a_min a_max * min lower max upper")
    code = translator.translate(arguments["a"])
    for r_name, keys in (("pmax", ("a_min", "min", "lower")), ("pmin", ("a_max", "max", "upper"))):
        for key in arguments.keys() & keys:
            code = f"{r_name}({code}, {translator.translate(arguments[key])})"
    return code
