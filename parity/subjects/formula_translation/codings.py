"""The R equivalents of `C(...)` with the codings of patsy and formulaic, and of pyfixest's `i(...)`."""

import ast
from dataclasses import dataclass
from enum import StrEnum, auto
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from parity.data.collation import sort_collated
from parity.formula.deparse import quote_r_string
from parity.subjects.formula_translation.context import Engine, list_column_levels
from parity.subjects.formula_translation.r_code import format_constant, format_levels
from parity.subjects.formula_translation.scope import Scope, bind_arguments
from parity.subjects.formula_translation.source import TranslationError
from parity.subjects.formula_translation.translator import Translator


class _Scheme(StrEnum):
    TREATMENT = auto()
    SAS = auto()
    SUM = auto()
    HELMERT = auto()
    POLY = auto()
    DIFF = auto()
    CUSTOM = auto()


_PARAMETERS = {
    _Scheme.TREATMENT: "reference * base",
    _Scheme.SAS: "base",
    _Scheme.SUM: "omit",
    _Scheme.HELMERT: "reverse scale",
    _Scheme.POLY: "scores",
    _Scheme.DIFF: "backward",
    _Scheme.CUSTOM: "contrasts names",
}


@dataclass(frozen=True)
class _Coding:
    scheme: _Scheme
    options: dict[str, Any]
    reference_node: ast.expr | None = None


class _Factor:
    """The categorical variable of one call."""

    def __init__(self, translator: Translator, call: ast.Call, node: ast.expr, levels: ast.expr | None) -> None:
        scope = translator.scope
        self._code = translator.translate(node)
        self._column = column[1] if (column := scope.find_column(node)) else None
        if self._column is not None and self._column.dtype.kind == "M":
            self._code = f"as.numeric({self._code})"  # the labels of times depend on R's time zone
        self._has_explicit_levels = levels is not None
        self.is_full_rank = ast.unparse(call) in scope.context.full_rank_codes
        self._levels = scope.context.levels.get(ast.unparse(call))
        if levels is not None:
            self._levels = list(scope.read_constant(levels))
        elif self._column is not None:
            self._levels = list_column_levels(self._column)

    @property
    def levels(self) -> list[Any]:
        """The levels in Python's order."""
        if self._levels is None:
            raise TranslationError("this coding of a variable whose levels are unknown")
        return self._levels

    def find_level(self, reference: Any, engine: Engine) -> int:
        """Return the index of a level. patsy reads an integer that is not a level as an index."""
        if reference in self.levels:
            return self.levels.index(reference)
        if engine == Engine.PATSY and isinstance(reference, Integral) and abs(int(reference)) <= len(self.levels):
            return int(reference) % len(self.levels)
        raise TranslationError(f"the reference {reference!r}, which is not a level")

    def get_label(self, index: int) -> str:
        """Return R's label of the level at `index`."""
        return format_levels(self.levels, self._column)[index]

    def format_call(self, *, keeps_order: bool = False, last_index: int | None = None) -> str:
        """Return the call of R's factor(), with the levels in Python's order if `keeps_order` is true."""
        arguments = [self._code]
        if self._has_explicit_levels or last_index is not None or (keeps_order and self._is_sorted_differently()):
            labels = format_levels(self.levels, self._column)
            if last_index is not None:
                labels.append(labels.pop(last_index))
            arguments.append(f"levels = {format_constant(labels)}")
        if self._column is not None and is_ordered(self._column):
            arguments.append("ordered = FALSE")
        return f"factor({', '.join(arguments)})"

    def _is_sorted_differently(self) -> bool:
        if self._column is not None and isinstance(self._column.dtype, pd.CategoricalDtype):
            return False
        levels = self._levels or []
        return all(isinstance(level, str) for level in levels) and sort_collated(levels) != levels


def is_ordered(column: pd.Series) -> bool:
    """Return whether R would give `column` polynomial contrasts, where both engines give treatment contrasts."""
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def translate_categorical(translator: Translator, call: ast.Call) -> str:
    """Return the R source for a call of `C`."""
    arguments = bind_arguments(call, "data contrast levels * contrasts")
    factor = _Factor(translator, call, arguments["data"], arguments.get("levels"))
    contrast = arguments.get("contrast") or arguments.get("contrasts")
    if contrast is None:
        return factor.format_call()
    coding, engine = _read_coding(translator.scope, contrast), translator.scope.context.engine
    if coding.scheme in (_Scheme.TREATMENT, _Scheme.SAS):
        return _format_treatment(translator, factor, coding)
    if factor.is_full_rank and engine == Engine.PATSY and coding.scheme != _Scheme.CUSTOM:
        raise TranslationError(f"patsy's full-rank {ast.unparse(contrast)} coding, in a term without its margin")
    omit = coding.options.get("omit")
    last_index = None if omit is None else factor.find_level(omit, engine)
    return f"C({factor.format_call(keeps_order=True, last_index=last_index)}, {_format_contrast(factor, coding)})"


def translate_indicator(translator: Translator, call: ast.Call) -> str:
    """Return the R source for a call of pyfixest's `i` with one variable."""
    arguments = bind_arguments(call, "var * ref")
    factor = _Factor(translator, call, arguments["var"], None)
    if "ref" not in arguments:
        return factor.format_call()
    index = factor.find_level(translator.scope.read_constant(arguments["ref"]), Engine.FORMULAIC)
    return f"relevel({factor.format_call()}, ref = {quote_r_string(factor.get_label(index))})"


def _read_coding(scope: Scope, node: ast.expr) -> _Coding:
    """Return the coding that a class, a call of a class, an instance or a matrix denotes."""
    name = scope.resolve_name(node.func if isinstance(node, ast.Call) else node)
    if scheme := _find_scheme(name or ""):
        arguments = bind_arguments(node, _PARAMETERS[scheme]) if isinstance(node, ast.Call) else {}
        options = {key: scope.read_constant(value) for key, value in arguments.items()}
        return _Coding(scheme, options, arguments.get("reference") or arguments.get("base"))
    try:
        value = scope.read_constant(node)
    except TranslationError:
        raise TranslationError(f"the coding {ast.unparse(node)}") from None
    if type(value).__module__.startswith(("patsy.", "formulaic.")):
        if scheme := _find_scheme(type(value).__name__):
            # formulaic marks an omitted option with a sentinel object of its own.
            options = {key: item for key, item in vars(value).items() if "formulaic" not in type(item).__module__}
            return _Coding(scheme, options)
        value = getattr(value, "matrix", value)
    return _Coding(_Scheme.CUSTOM, {"contrasts": value})


def _find_scheme(name: str) -> _Scheme | None:
    """Return the scheme of a name such as "Sum", "contr.sum" or "SumContrasts"."""
    key = name.removeprefix("patsy.contrasts.").removeprefix("contr.").removesuffix("Contrasts").lower()
    return _Scheme(key) if key in _Scheme else None


def _format_treatment(translator: Translator, factor: _Factor, coding: _Coding) -> str:
    reference = coding.options.get("reference", coding.options.get("base"))
    if reference is None and coding.scheme == _Scheme.SAS:
        return f"C({factor.format_call(keeps_order=True)}, contr.SAS)"
    if reference is None:
        return factor.format_call()
    engine = translator.scope.context.engine
    if factor.is_full_rank:  # relevel() would also reorder the columns of a term that has one for every level
        base = factor.find_level(reference, engine) + 1
        return f"C({factor.format_call(keeps_order=True)}, contr.treatment, base = {base})"
    if isinstance(reference, str) and coding.reference_node:
        label = translator.translate(coding.reference_node)
    else:
        label = quote_r_string(factor.get_label(factor.find_level(reference, engine)))
    return f"relevel({factor.format_call()}, ref = {label})"


def _format_contrast(factor: _Factor, coding: _Coding) -> str:
    """Return the arguments of R's C() that follow the factor."""
    options = coding.options
    match coding.scheme:
        case _Scheme.CUSTOM:
            return _format_matrix(options["contrasts"])
        case _Scheme.POLY if options.get("scores") is not None:
            return f"poly({format_constant(options['scores'])}, {len(factor.levels) - 1})"
        case _Scheme.DIFF | _Scheme.HELMERT if coding.scheme == _Scheme.DIFF or options:
            return _format_indexed_matrix(coding, len(factor.levels))
    return f"contr.{coding.scheme}"


def _format_indexed_matrix(coding: _Coding, level_count: int) -> str:
    """Return a contrast matrix that base R lacks, as a function of its 1-based row and column indices."""
    row, column = f"rep(1:{level_count}, {level_count - 1})", f"rep(1:{level_count - 1}, each = {level_count})"
    if coding.scheme == _Scheme.DIFF:
        sign = "" if coding.options.get("backward", True) else "-"
        entries = f"{sign}({column} - {level_count} * ({row} <= {column}))/{level_count}"
    elif coding.options.get("reverse", True):
        entries = f"({column} * ({row} == {column} + 1) - ({row} <= {column}))"
        entries += f"/({column} + 1)" if coding.options.get("scale") else ""
    else:
        entries = f"(({level_count} - {column}) * ({row} == {column}) - ({row} > {column}))"
        entries += f"/({level_count + 1} - {column})" if coding.options.get("scale") else ""
    return f"matrix({entries}, nrow = {level_count})"


def _format_matrix(contrasts: Any) -> str:
    """Return a matrix with a row for each level, and its column count so that R appends no columns."""
    try:
        matrix = (
            np.array(list(contrasts.values()), float).T if isinstance(contrasts, dict) else np.array(contrasts, float)
        )
        matrix = matrix.reshape(len(matrix), -1)
    except TypeError, ValueError:
        raise TranslationError(f"a coding of type {type(contrasts).__name__}") from None
    return f"matrix({format_constant(matrix.ravel('F'))}, nrow = {len(matrix)}), {matrix.shape[1]}"
