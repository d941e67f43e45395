"""The headings that R's car and lmtest print above Wald tests."""

import re
from collections.abc import Sequence

from parity.data.arrays import FloatArray
from parity.regression.printing.digits import format_number
from parity.regression.printing.layout import escape_unprintable

_DEPARSE_WIDTH = 60
_CONTINUATION_INDENT = "    "
_MULTIPLIER_DIGITS = 15
# Text up to a point at which R may break a line. Quoted text is never broken.
_UNBREAKABLE_TEXT = re.compile(r"""(?:`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|.)+?(?: [-+*] |, |\Z)""", re.DOTALL)


def format_hypothesis_heading(
    matrix: FloatArray, rhs: FloatArray, names: Sequence[str], formula: str, *, is_classical: bool
) -> str:
    """Return the text above the table of `car::linearHypothesis`."""
    equations = [_format_equation(row, constant, names) for row, constant in zip(matrix, rhs, strict=True)]
    lines = ["", "Linear hypothesis test:", *equations, ""]
    lines += ["Model 1: restricted model", f"Model 2: {wrap_formula(formula)}", ""]
    if not is_classical:
        lines += ["Note: Coefficient covariance matrix supplied.", ""]
    return "\n".join(lines)


def wrap_formula(formula: str) -> str:
    """Continue `formula` on a new line after an operator or a comma, once a line exceeds the width of `deparse`."""
    lines = [""]
    for fragment in _UNBREAKABLE_TEXT.findall(formula):
        if len(lines[-1].encode(errors="replace")) > _DEPARSE_WIDTH:
            lines.append(_CONTINUATION_INDENT)
        lines[-1] += fragment
    return "\n".join(lines)


def _format_equation(multipliers: FloatArray, constant: float, names: Sequence[str]) -> str:
    text = ""
    for multiplier, name in zip(multipliers, names, strict=True):
        if multiplier < 0:
            text += " - " if text else "- "
        elif multiplier == 0:
            continue
        elif text:
            text += "  + "
        if abs(multiplier) != 1:
            text += format_number(abs(multiplier), _MULTIPLIER_DIGITS) + " "
        text += escape_unprintable(name)
    return f"{text} = {'- ' if constant < 0 else ''}{format_number(abs(constant), _MULTIPLIER_DIGITS)}"
