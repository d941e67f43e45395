"""The arguments of a call of `assert_matches_r`, as Python code in the caller's own variables."""

import ast
import inspect
import linecache
from types import FrameType
from typing import Any

import pandas as pd

from parity.verify.snippets import AssertionCall

_POSITIONAL_PARAMETERS = ("fit", "formula", "data")
_MAX_EXPRESSION_LENGTH = 200


def describe_call(
    assertion_frame: FrameType | None, fit: Any, formula: str | None, data: Any, options: dict[str, Any]
) -> AssertionCall:
    """Return code for the arguments of the call that `assertion_frame` is executing.

    An argument becomes the caller's expression, a variable of the caller that holds it, or else a placeholder.
    """
    caller = assertion_frame and assertion_frame.f_back
    expressions = _find_argument_expressions(caller) if caller else {}
    # A wrapper that forwards *args has no names for them, but its own caller has.
    while caller and caller.f_back and _forwards_arguments(caller):
        caller = caller.f_back
    variables = _list_variables(caller) if caller else {}

    arguments: list[str] = []
    tables: dict[str, str] = {}
    placeholders: dict[str, str] = {}
    for parameter, value in {"fit": fit, "formula": formula, "data": data, **options}.items():
        if value is None and parameter in _POSITIONAL_PARAMETERS:
            continue
        code = _format_argument(parameter, value, expressions.get(parameter), variables)
        if code is None:
            code = f"your_{parameter}"
            placeholders[code] = f"the `{parameter}` argument of assert_matches_r"
        elif parameter in ("data", "new") and isinstance(value, pd.DataFrame) and code.isidentifier():
            tables[parameter] = code
        arguments.append(code if parameter == "fit" else f"{parameter}={code}")
    return AssertionCall(", ".join(arguments), tables, placeholders)


def _format_argument(parameter: str, value: Any, expression: ast.expr | None, variables: dict[str, Any]) -> str | None:
    if parameter != "fit" and _is_setting(parameter, value):
        return repr(value)
    if isinstance(expression, ast.Name):
        return expression.id
    # A variable is preferred, since evaluating an expression again may give another value.
    for name, variable in variables.items():
        if variable is value:
            return name
    if expression is None or _contains_literal_data(expression):
        return None
    code = ast.unparse(expression)
    return code if len(code) <= _MAX_EXPRESSION_LENGTH and code.isprintable() else None


def _is_setting(parameter: str, value: Any) -> bool:
    """Return whether `value` holds no rows, and has a `repr` that evaluates to it."""
    if parameter == "contrasts" and type(value) is dict:
        return all(type(item) is str for item in (*value, *value.values()))
    return value is None or type(value) in (str, int, float)


def _contains_literal_data(expression: ast.expr) -> bool:
    """Return whether `expression` may spell out rows, as a collection of constants or as lines of text."""
    nodes = list(ast.walk(expression))
    subscripts = [node.slice for node in nodes if isinstance(node, ast.Subscript)]
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and "\n" in node.value:
            return True
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict) and node not in subscripts:
            elements = node.values if isinstance(node, ast.Dict) else node.elts
            if not all(any(isinstance(child, ast.Name) for child in ast.walk(element)) for element in elements):
                return True
    return False


def _list_variables(frame: FrameType) -> dict[str, Any]:
    """Return the frame's local variables and then its global ones, without the temporaries of pytest and IPython."""
    variables = dict(frame.f_locals)
    variables |= {name: value for name, value in frame.f_globals.items() if name not in variables}
    return {name: value for name, value in variables.items() if name.isidentifier() and not name.startswith("_")}


def _find_argument_expressions(frame: FrameType) -> dict[str, ast.expr]:
    """Return the argument expressions by parameter, if `frame` calls `assert_matches_r` by that name."""
    call = _find_current_call(frame)
    if call is None or not ast.unparse(call.func).endswith("assert_matches_r") or _forwards_arguments(frame):
        return {}
    keyword_expressions = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return dict(zip(_POSITIONAL_PARAMETERS, call.args, strict=False)) | keyword_expressions


def _forwards_arguments(frame: FrameType) -> bool:
    call = _find_current_call(frame)
    return call is not None and any(isinstance(argument, ast.Starred) for argument in call.args)


def _find_current_call(frame: FrameType) -> ast.Call | None:
    """Return the call that `frame` is executing, or None if its source is not available."""
    positions = inspect.getframeinfo(frame, context=0).positions
    if positions is None:
        return None
    try:
        module = ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    except SyntaxError, ValueError:  # the file has changed since it was imported
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and positions == (
            node.lineno,
            node.end_lineno,
            node.col_offset,
            node.end_col_offset,
        ):
            return node
    return None
