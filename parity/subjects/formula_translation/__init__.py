"""Translation between R's formula language and the dialect of patsy and formulaic. No formula is evaluated as code."""

from parity.subjects.formula_translation.context import Engine, FormulaContext, read_formula_context
from parity.subjects.formula_translation.labels import translate_names_to_r
from parity.subjects.formula_translation.to_python import NAMESPACE, translate_to_python
from parity.subjects.formula_translation.to_r import translate_formula_arguments, translate_to_r

__all__ = [
    "NAMESPACE",
    "Engine",
    "FormulaContext",
    "read_formula_context",
    "translate_formula_arguments",
    "translate_names_to_r",
    "translate_to_python",
    "translate_to_r",
]
