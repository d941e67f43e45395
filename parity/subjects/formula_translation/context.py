"""What the meaning of a Python formula depends on: the engine, the data and the caller's variables."""

import inspect
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

import pandas as pd

from parity.subjects.formula_translation.source import normalize_code


class Engine(StrEnum):
    """The library that evaluated a formula."""

    PATSY = auto()
    FORMULAIC = auto()


@dataclass(frozen=True)
class FormulaContext:
    """What a fit shows about its formula, apart from the data.

    Attributes
    ----------
    engine : Engine
    variables : mapping
        The objects that names other than columns refer to.
    codes : tuple of str
        The variables of the formula, spelled as in the library's labels.
    levels : mapping
        The levels of each categorical variable in the library's order, by normalized code.
    full_rank_codes : frozenset of str
        The normalized codes of the variables that have one column for every level in some term.
    """

    engine: Engine = Engine.FORMULAIC
    variables: Mapping[str, Any] = field(default_factory=dict)
    codes: tuple[str, ...] = ()
    levels: Mapping[str, list[Any]] = field(default_factory=dict)
    full_rank_codes: frozenset[str] = frozenset()


def read_formula_context(spec: Any, variables: Mapping[str, Any] | None = None) -> FormulaContext:
    """Return the context of a fit.

    Parameters
    ----------
    spec : patsy.DesignInfo, formulaic.ModelSpec or formulaic.ModelSpecs
        The description of the fit's design.
    variables : mapping, optional
        The environment that the library was given. The default is that of parity's caller, because formulaic stores
        none, and statsmodels keeps only the part that patsy uses for the predictors.
    """
    variables = _get_caller_variables() if variables is None else variables
    if hasattr(spec, "factor_infos"):
        return _read_patsy_context(spec, variables)
    spec = getattr(spec, "rhs", spec)
    if not hasattr(spec, "encoder_state"):
        return FormulaContext(variables=variables)
    factors = [factor for term in spec.structure for scoped in term.scoped_terms for factor in scoped.factors]
    levels = {
        normalize_code(code): list(state["categories"])
        for code, (_, state) in spec.encoder_state.items()
        if "categories" in state
    }
    full_rank_codes = {normalize_code(factor.factor.expr) for factor in factors if not factor.reduced}
    codes = tuple(dict.fromkeys(factor.factor.expr for factor in factors))
    return FormulaContext(Engine.FORMULAIC, variables, codes, levels, frozenset(full_rank_codes & levels.keys()))


def list_column_levels(column: pd.Series) -> list[Any]:
    """Return the levels of `column` in the order that patsy and formulaic give them."""
    return list(pd.Categorical(column).categories)


def _read_patsy_context(spec: Any, variables: Mapping[str, Any]) -> FormulaContext:
    infos = spec.factor_infos.values()
    namespaces = [info.state["eval_env"].namespace for info in infos if "eval_env" in info.state]
    levels = {
        normalize_code(factor.name()): list(info.categories)
        for factor, info in spec.factor_infos.items()
        if info.type == "categorical"
    }
    full_rank_codes = frozenset(
        normalize_code(factor.name())
        for subterms in spec.term_codings.values()
        for subterm in subterms
        for factor, contrast in subterm.contrast_matrices.items()
        if contrast.matrix.shape[0] == contrast.matrix.shape[1]
    )
    codes = tuple(factor.name() for factor in spec.factor_infos)
    return FormulaContext(Engine.PATSY, ChainMap(*namespaces, dict(variables)), codes, levels, full_rank_codes)


def _get_caller_variables() -> Mapping[str, Any]:
    """Return the variables of the function that called parity, of its callers in the same module, and of the module."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "parity":
        frame = frame.f_back
    module_variables = frame.f_globals if frame else {}
    local_variables = []
    while frame and frame.f_globals is module_variables:
        local_variables.append(dict(frame.f_locals))
        frame = frame.f_back
    return ChainMap(*local_variables, module_variables)
