"""An R formula as a user would port it to patsy: names are quoted, and operators such as `^` are kept."""

import keyword
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from parity.errors import FormulaError
from parity.formula.parser import parse_formula
from parity.formula.syntax import Call, Chain, Literal, Name, Node, Subscript, Unary
from parity.subjects.formula_translation.numpy_functions import R_NAME_BY_NUMPY_NAME

_PORTED_NAMES = "log log2 log10 log1p exp sqrt abs sin cos tan arcsin arccos arctan floor ceil where maximum minimum"

# The functions and constants that a ported formula needs in scope.
NAMESPACE: dict[str, Any] = {R_NAME_BY_NUMPY_NAME[name]: getattr(np, name) for name in _PORTED_NAMES.split()}
NAMESPACE |= {"mean": np.mean, "median": np.median, "sd": partial(np.std, ddof=1)}
NAMESPACE |= {"pi": np.pi, "TRUE": True, "FALSE": False}


def translate_to_python(formula: str, data: pd.DataFrame) -> str:
    """Return `formula` with `Q(...)` around each column name that is not a Python identifier."""

    def quote_columns(node: Node) -> Node:
        match node:
            case Name(name) if name in data and (not name.isidentifier() or keyword.iskeyword(name)):
                return Literal(name, "text", f"Q({name!r})")
            case Name(name):
                return Literal(name, "text", name)  # a name such as `_x` needs backticks only in R
            case Unary():
                return replace(node, operand=quote_columns(node.operand))
            case Chain(first, rest):
                return Chain(quote_columns(first), tuple((operator, quote_columns(item)) for operator, item in rest))
            case Call():
                return replace(node, arguments=tuple((key, quote_columns(item)) for key, item in node.arguments))
            case Subscript(vector, index):
                return Subscript(quote_columns(vector), quote_columns(index))
        return node

    try:
        tree = parse_formula(formula)
    except FormulaError:  # the library may support what parity does not
        return formula
    return f"{quote_columns(tree.response).text} ~ {quote_columns(tree.predictors).text}"
