"""Linear restrictions on coefficients, written as text: `a = 2 * b`.

A coefficient's name, such as `poly(x, 2)1` or `regionNorth-East`, is not an R expression. So each name is first
replaced by an identifier, and the arithmetic that remains goes through the formula parser.
"""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from parity.data.arrays import FloatArray
from parity.errors import FormulaError
from parity.formula.parser import MAX_LENGTH, parse_expression
from parity.formula.syntax import Chain, Literal, Name, Node, Unary

_NUMBER = re.compile(r"(?P<mantissa>[0-9]+\.?[0-9]*|\.[0-9]+)(?P<exponent>[eE][-+]?[0-9]+)?")
_OPERATOR = re.compile(r"==|\*\*|[-+*/^=()]")
_QUOTED_NAME = re.compile(r"`((?:[^`\\]|\\.)+)`", re.DOTALL)
_NAME_END = re.compile(r"[\s\-+*/^=)]|\Z")
_UNKNOWN_NAME = re.compile(r"(?:`[^`]*`|\((?:[^()]|\([^()]*\))*\)|[^-+*/^=()])+")
_IDENTIFIER_PREFIX = "b"


def parse_hypothesis(
    restrictions: str | Sequence[str], coefficient_names: Sequence[str]
) -> tuple[FloatArray, FloatArray]:
    """Convert restrictions to the linear system `matrix @ coefficients = rhs`.

    Parameters
    ----------
    restrictions : str or sequence of str
        One equation each. Without `=`, the expression equals 0. The longest coefficient name that matches is taken.
    coefficient_names : sequence of str
        R's names of all coefficients, in order.

    Returns
    -------
    matrix, rhs : numpy.ndarray
        One row, and one constant, for each restriction.

    Raises
    ------
    FormulaError
        If a restriction is empty, ambiguous or nonlinear, or names an unknown coefficient.

    Examples
    --------
    >>> parse_hypothesis("a = 2 factor(g)6 + 1", ["(Intercept)", "a", "factor(g)6"])
    (array([[ 0.,  1., -2.]]), array([1.]))
    """
    texts = [restrictions] if isinstance(restrictions, str) else list(restrictions)
    if not texts:
        raise FormulaError('the hypothesis is empty: give at least one restriction, such as "a = b"')
    names = [str(name) for name in coefficient_names]
    rows = []
    for text in texts:
        if not isinstance(text, str):
            raise FormulaError(f'each restriction must be a string such as "a = b", not {type(text).__name__}')
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"the restriction has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
        try:
            rows.append(_parse_restriction(text, names))
        except FormulaError as error:
            raise FormulaError(f"in the restriction {text!r}: {error}") from None
    system = np.array(rows)
    return system[:, :-1] + 0.0, 0.0 - system[:, -1]  # the arithmetic removes negative zeros


@np.errstate(all="ignore")
def _parse_restriction(text: str, names: list[str]) -> FloatArray:
    """Return the linear form of the left side minus the right: a multiplier for each name, and then the constant."""
    sides = " ".join(_tokenize_restriction(text, names)).split("=")
    if len(sides) > 2:
        raise FormulaError("there is more than one '=': give a list with one equation in each string")
    if not all(side.strip() for side in sides):
        raise FormulaError("a side of the equation is empty" if len(sides) > 1 else "it is empty")
    for side in sides:
        identifiers = Counter(token for token in side.split() if token.startswith(_IDENTIFIER_PREFIX))
        for identifier, count in identifiers.items():
            if count > 1:  # car refuses it too
                name = names[int(identifier.removeprefix(_IDENTIFIER_PREFIX))]
                raise FormulaError(f"{name!r} appears {count} times on one side: add its multipliers")
    try:
        nodes = [parse_expression(side) for side in sides]
    except FormulaError:
        raise FormulaError('an operator, an operand or a parenthesis is missing: write it as "a = 2 * b"') from None
    forms = [_evaluate_linear_form(node, len(names)) for node in nodes]
    form = forms[0] - forms[1] if len(forms) > 1 else forms[0]
    if not np.isfinite(form).all():
        raise FormulaError("a multiplier or a constant is not finite")
    if not form[:-1].any():
        raise FormulaError("no coefficient has a nonzero multiplier, so there is nothing to test")
    return form


def _tokenize_restriction(text: str, names: list[str]) -> list[str]:
    """Split `text` into numbers, operators and an identifier for each coefficient."""
    tokens: list[str] = []
    position = 0
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        if coefficient := _match_coefficient(text, position, names):
            index, position = coefficient
            token = f"{_IDENTIFIER_PREFIX}{index}"
        elif number := _NUMBER.match(text, position):
            if number["exponent"] and _match_coefficient(text, number.end("mantissa"), names):
                raise FormulaError(f"{number[0]!r} is ambiguous between a number and a product: write the '*'")
            token, position = number[0], number.end()
        elif (operator := _OPERATOR.match(text, position)) and not text.lower().startswith("(intercept)", position):
            token, position = operator[0].replace("==", "="), operator.end()
        else:
            raise FormulaError(_describe_unknown_name(text[position:], names))
        follows_number = tokens and _NUMBER.fullmatch(tokens[-1])
        if follows_number and (coefficient or token == "("):
            tokens.append("*")
        elif token == "(" and tokens and tokens[-1].startswith(_IDENTIFIER_PREFIX):
            raise FormulaError("an operator is missing before '('")
        tokens.append(token)
    return tokens


def _match_coefficient(text: str, position: int, names: list[str]) -> tuple[int, int] | None:
    """Return the index of the coefficient that is named at `position`, and the position after its name."""
    exact_matches, respaced_matches = [], []
    for index, name in enumerate(names):
        if not name.startswith(text[position]):
            continue
        if text.startswith(name, position) and _NAME_END.match(text, position + len(name)):
            exact_matches.append((index, position + len(name)))
        elif match := _compile_name_pattern(name).match(text, position):
            respaced_matches.append((index, match.end()))
    if not exact_matches and (quoted := _QUOTED_NAME.match(text, position)):
        quoted_name = re.sub(r"\\([`\\])", r"\1", quoted[1])
        exact_matches = [(index, quoted.end()) for index, name in enumerate(names) if name == quoted_name]
    if not exact_matches and not respaced_matches:
        return None

    end = max(match_end for _, match_end in exact_matches + respaced_matches)
    # A name that matches only with other spacing does not override a shorter one that matches exactly.
    candidates = [match for match in exact_matches if match[1] == end] or exact_matches + respaced_matches
    if len(candidates) > 1:
        candidate_names = [names[index] for index, _ in candidates]
        advice = "put the name in backticks" if len(set(candidate_names)) > 1 else "give the hypothesis as a matrix"
        raise FormulaError(
            f"{text[position:end]!r} is ambiguous between the coefficients "
            f"{' and '.join(map(repr, candidate_names))}: {advice}"
        )
    if _NUMBER.fullmatch(text, position, end):
        raise FormulaError(
            f"{text[position:end]!r} is ambiguous between a number and a coefficient: "
            "put a coefficient in backticks, and give a number another decimal place"
        )
    return candidates[0]


def _compile_name_pattern(name: str) -> re.Pattern[str]:
    """Compile a pattern for `name` with any spacing around its punctuation, so that `poly(x,2)1` matches."""
    pattern = ""
    previous_part = ""
    for part in re.findall(r"[\w.]+|\S", name):
        if previous_part:
            are_words = re.fullmatch(r"[\w.]+", previous_part + part)
            pattern += r"\s+" if are_words else r"\s*"
        pattern += re.escape(part)
        previous_part = part
    return re.compile(f"{pattern}(?={_NAME_END.pattern})" if pattern else "(?!)")


def _describe_unknown_name(remaining_text: str, names: list[str]) -> str:
    match = _UNKNOWN_NAME.match(remaining_text)
    unknown_name = (match[0] if match else remaining_text).strip()
    if re.match(r"[^`(]*[<>]|[^`(]*!$", unknown_name):
        return "an inequality cannot be tested: write an equation with '='"
    suggestions = get_close_matches(unknown_name, names, 1, 0.5)
    if suggestions:
        return f"the model has no coefficient {unknown_name!r}; did you mean {suggestions[0]!r}?"
    shown_names = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
    return f"the model has no coefficient {unknown_name!r}; it has {shown_names or 'none'}"


def _evaluate_linear_form(node: Node, coefficient_count: int) -> FloatArray:
    """Return the multiplier of each coefficient in `node`, and then its constant."""
    form = np.zeros(coefficient_count + 1)
    match node:
        case Literal(float(value)):
            form[-1] = value
        case Name(identifier):
            form[int(identifier.removeprefix(_IDENTIFIER_PREFIX))] = 1
        case Unary(operator, operand):
            form = _evaluate_linear_form(operand, coefficient_count) * (-1 if operator == "-" else 1)
        case Chain(first, rest):
            form = _evaluate_linear_form(first, coefficient_count)
            for operator, operand in rest:
                form = _apply_operator(operator, form, _evaluate_linear_form(operand, coefficient_count))
    return form


def _apply_operator(operator: str, left: FloatArray, right: FloatArray) -> FloatArray:
    is_left_constant, is_right_constant = not left[:-1].any(), not right[:-1].any()
    result: FloatArray
    match operator:
        case "+":
            result = left + right
        case "-":
            result = left - right
        case "*" if is_left_constant:
            result = left[-1] * right
        case "*" if is_right_constant:
            result = left * right[-1]
        case "/" if is_right_constant:
            result = left / right[-1]
        case "^" if is_left_constant and is_right_constant:
            result = np.append(left[:-1], left[-1] ** right[-1])
        case _:
            raise FormulaError(
                f"{operator!r} makes it nonlinear in the coefficients; only sums of constant multiples can be tested"
            )
    if not np.isfinite(result).all():
        raise FormulaError("a multiplier or a constant is not finite")
    return result
