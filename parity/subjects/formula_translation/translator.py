"""The interface through which the translation of a function call translates the call's arguments."""

import ast
from typing import Protocol

from parity.subjects.formula_translation.scope import Scope


class Translator(Protocol):
    """The translator of one variable of a formula."""

    scope: Scope

    def translate(self, node: ast.expr) -> str:
        """Return the R source for `node`."""

    def rename_call(self, call: ast.Call, r_name: str) -> str:
        """Return `call` as a call of the R function `r_name`, with the same arguments."""

    def is_boolean(self, node: ast.expr) -> bool:
        """Return whether the values of `node` are booleans."""
