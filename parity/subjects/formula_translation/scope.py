"""The resolution of the names in a Python expression to columns, constants and library functions."""

import ast
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from parity.subjects.formula_translation.context import FormulaContext
from parity.subjects.formula_translation.source import TranslationError

_MODULE_BY_DEFAULT_ALIAS = {"np": "numpy", "numpy": "numpy", "pd": "pandas", "pandas": "pandas", "math": "math"}
_PREFIX_BY_MODULE = {"numpy": "numpy.", "pandas": "pandas.", "scipy.special": "scipy.special.", "math": "numpy."}
_PREFIX_BY_MODULE |= dict.fromkeys(("builtins", "patsy.builtins", "patsy", "formulaic.transforms"), "")
_NUMERIC_CONSTANTS = {f"numpy.{name}": getattr(np, name) for name in ("pi", "e", "inf", "nan", "euler_gamma")}


class Scope:
    """The names that a formula can see. As in both engines, a column hides a variable of the caller.

    Attributes
    ----------
    added_columns : dict
        The caller's arrays that the formula has used as columns so far, by R name.
    """

    def __init__(self, data: pd.DataFrame | None, context: FormulaContext) -> None:
        self.data = pd.DataFrame() if data is None else data
        self.context = context
        self.added_columns: dict[str, pd.Series] = {}

    def is_variable(self, name: str) -> bool:
        """Return whether `name` refers to an object in the caller's environment."""
        return name not in self.data and name in self.context.variables

    def find_column(self, node: ast.expr) -> tuple[str, pd.Series] | None:
        """Return the R name and the values of the column that `node` refers to, or None if it is not a column."""
        match node:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                if name in self.data:
                    return name, self.data[name]
                value = self.context.variables.get(name)
            case ast.Attribute(ast.Name(table), key) | ast.Subscript(ast.Name(table), ast.Constant(str(key))):
                frame = self.context.variables[table] if self.is_variable(table) else None
                if not isinstance(frame, pd.DataFrame) or key not in frame or len(frame[key]) != len(self.data):
                    return None
                name, value = f"{table}.{key}", frame[key]
                while name in self.data and not self.data[name].equals(pd.Series(value).set_axis(self.data.index)):
                    name += "_"
            case _:
                return None
        if not isinstance(value, list | np.ndarray | pd.Series | pd.Categorical) or np.shape(value) != (
            len(self.data),
        ):
            return None
        self.added_columns[name] = pd.Series(getattr(value, "array", value), index=self.data.index)
        return name, self.added_columns[name]

    def has_missing_values(self, node: ast.expr) -> bool:
        """Return whether any column in the expression `node` has a missing value."""
        columns = (self.find_column(child) for child in ast.walk(node) if isinstance(child, ast.expr))
        return any(column[1].hasnans for column in columns if column)

    def resolve_name(self, node: ast.expr) -> str | None:
        """Return the library name that `node` refers to under any alias, such as "numpy.log" or "center".

        The result is None if `node` refers to anything else, such as a method or the caller's own function.
        """
        if isinstance(node, ast.Attribute):
            parent = self.resolve_name(node.value)
            if parent is None or self.find_column(node.value):
                return None
            return _PREFIX_BY_MODULE.get(parent, f"{parent}.") + node.attr
        if not isinstance(node, ast.Name):
            return None
        if not self.is_variable(node.id):
            return _MODULE_BY_DEFAULT_ALIAS.get(node.id, node.id)
        value = self.context.variables[node.id]
        if isinstance(value, ModuleType):
            return value.__name__
        if not callable(value):
            return None
        for prefix, members in _list_library_namespaces():
            if names := [name for name, member in members.items() if member is value]:
                return prefix + (node.id if node.id in names else names[0])
        return None

    def read_constant(self, node: ast.expr) -> Any:
        """Return the value of a literal, of a variable of the caller, or of a container of those."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if self.is_variable(name):
                return self.context.variables[name]
            case ast.List(items) | ast.Tuple(items):
                return [self.read_constant(item) for item in items]
            case ast.Dict(keys, values) if all(keys):
                return {self.read_constant(k): self.read_constant(v) for k, v in zip(keys, values, strict=True) if k}
            case ast.UnaryOp(ast.USub(), operand) if isinstance(number := self.read_constant(operand), int | float):
                return -number
            case ast.Call(function, [argument], []) if self.resolve_name(function) in ("numpy.array", "list"):
                return self.read_constant(argument)
            case ast.Attribute() if (library_name := self.resolve_name(node)) in _NUMERIC_CONSTANTS:
                return _NUMERIC_CONSTANTS[library_name or ""]
        raise TranslationError(f"{ast.unparse(node)!r} where a constant is expected")


def bind_arguments(call: ast.Call, parameters: str) -> dict[str, ast.expr]:
    """Match the arguments of `call` to `parameters`, which are separated by spaces. Those after `*` need a keyword."""
    function = ast.unparse(call.func)
    positional_names = parameters.partition("*")[0].split()
    if len(call.args) > len(positional_names):
        raise TranslationError(f"{function}() with {len(call.args)} positional arguments")
    arguments = dict(zip(positional_names, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg not in parameters.split():
            raise TranslationError(f"the argument {keyword.arg or '**'!r} of {function}()")
        arguments[keyword.arg] = keyword.value
    return {
        name: node for name, node in arguments.items() if not (isinstance(node, ast.Constant) and node.value is None)
    }


def _list_library_namespaces() -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield the prefix and the members of each library module that has been imported."""
    for name, prefix in _PREFIX_BY_MODULE.items():
        if module := sys.modules.get(name):
            yield prefix, getattr(module, "TRANSFORMS", vars(module))
