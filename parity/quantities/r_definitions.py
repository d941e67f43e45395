"""A group of quantities as the R list that `define_quantities` in lm.R reads."""

import json
from collections.abc import Iterable

from parity.quantities.definition import Axis, Quantity, QuantityGroup


def format_r_definition(group: QuantityGroup) -> str:
    """Return R code that builds the definition of `group`, with its expressions unevaluated."""
    bindings = {name: _quote_code(code) for name, code in group.r_bindings.items()}
    return _format_list(
        quantities=_format_list(**{quantity.name: _format_quantity(quantity) for quantity in group.quantities}),
        parameters=_format_strings(group.parameters),
        diagnostic=_format_strings([group.diagnostic] if group.diagnostic else []),
        is_always_computed=_format_flag(group.is_always_computed),
        condition=_quote_code(group.r_condition),
        bindings=_format_list(**bindings),
        shared=_format_list(*map(_quote_code, group.r_shared)),
        packages=_format_strings(group.r_packages),
        may_fail=_format_flag(group.r_may_fail),
    )


def _format_quantity(quantity: Quantity) -> str:
    padded_axis = quantity.axes.index(Axis.COEFFICIENT) + 1 if quantity.r_omits_aliased else 0
    return _format_list(
        stage=json.dumps(quantity.stage),
        code=_quote_code(quantity.r_code),
        multi_response_code=_quote_code(quantity.multi_response_r_code or "NULL"),
        robust_code=_quote_code(quantity.r_robust_code or "NULL"),
        condition=_quote_code(quantity.r_condition),
        per_row=_format_flag(quantity.per_row),
        is_refusal=_format_flag(quantity.is_refusal),
        padded_axis=str(padded_axis),
    )


def _format_list(*items: str, **fields: str) -> str:
    arguments = [*items, *(f"`{name}` = {value}" for name, value in fields.items())]
    return f"list({', '.join(arguments)})"


def _format_strings(strings: Iterable[str]) -> str:
    return f"as.character({_format_list(*map(json.dumps, strings))})"


def _format_flag(flag: bool) -> str:
    return "TRUE" if flag else "FALSE"


def _quote_code(code: str) -> str:
    return f"quote({code})"
