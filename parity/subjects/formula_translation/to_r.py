"""The translation of a patsy or formulaic formula to the R formula with the same meaning."""

import ast
from typing import Any

import pandas as pd

from parity.errors import FormulaError
from parity.formula.deparse import deparse_name
from parity.subjects.formula_translation.codings import is_ordered
from parity.subjects.formula_translation.context import Engine, FormulaContext
from parity.subjects.formula_translation.expressions import ExpressionTranslator
from parity.subjects.formula_translation.r_code import is_operation
from parity.subjects.formula_translation.scope import Scope
from parity.subjects.formula_translation.source import PythonSource, TranslationError, find_variable_spans

_REMEDY = "pass formula= with the model in R's syntax"


def translate_to_r(code: str, data: pd.DataFrame | None = None, context: FormulaContext | None = None) -> str:
    """Return a Python formula, or some of its terms, in R's syntax.

    Parameters
    ----------
    code : str
    data : DataFrame, optional
        The rows. Without them every unknown name is a column, and a coding that needs the levels is refused.
    context : FormulaContext, optional
        The default is formulaic with no variables of the caller.

    Raises
    ------
    FormulaError
        If a part of `code` has no translation. The message names it.
    """
    return _translate_terms(code, Scope(data, context or FormulaContext()))


def translate_formula_arguments(code: str, data: pd.DataFrame, context: FormulaContext) -> dict[str, Any]:
    """Return the `formula` and the `data` of a `Case`. The data includes the caller's arrays that the formula uses."""
    scope = Scope(data, context)
    formula = _translate_terms(code, scope)
    added_columns = {name: column.array for name, column in scope.added_columns.items()}
    return {"formula": formula, "data": data.assign(**added_columns) if added_columns else data}


def translate_variable(code: str, scope: Scope) -> str:
    """Return the R source for one variable of a formula, protected from R's formula operators."""
    is_formulaic = scope.context.engine == Engine.FORMULAIC
    if code in scope.data and not code.isidentifier():
        code = f"`{code}`"  # formulaic reads `a.b` as one name, and its labels have no backticks
    source = PythonSource(code[1:-1] if code.startswith("{") and code.endswith("}") else code)
    translator = ExpressionTranslator(source, scope)
    r_code = translator.translate(source.tree)
    if (column := scope.find_column(source.tree)) and is_ordered(column[1]):
        return f"factor({deparse_name(column[0])}, ordered = FALSE)"
    is_categorical = ast.unparse(source.tree) in scope.context.levels
    if is_formulaic and translator.is_boolean(source.tree) and not is_categorical:
        return f"as.numeric({r_code})"  # R and patsy treat booleans as a factor
    if isinstance(source.tree, ast.Compare):
        return f"({r_code})"
    return f"I({r_code})" if is_operation(r_code) else r_code


def _translate_terms(formula: str, scope: Scope) -> str:
    fragments, previous_end = [], 0
    for start, end in find_variable_spans(formula):
        code = formula[start:end]
        try:
            r_code = code if code == "." or code.isdecimal() else translate_variable(code, scope)
        except TranslationError as error:
            raise FormulaError(f"cannot translate {code!r} to R, because of {error}: {_REMEDY}") from None
        except FormulaError as error:
            raise FormulaError(f"cannot translate {code!r} to R: {_REMEDY}. The R parser reports: {error}") from None
        if r_code.startswith("(") and formula[:start].endswith("(") and formula[end:].startswith(")"):
            r_code = r_code[1:-1]
        fragments += [formula[previous_end:start], r_code]
        previous_end = end
    return "".join(fragments) + formula[previous_end:]
