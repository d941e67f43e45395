"""Linear restrictions written as text."""

import numpy as np
import pytest

from parity import FormulaError
from parity.formula.hypothesis import parse_hypothesis

NAMES = ["(Intercept)", "a", "b", "a:b", "I(x^2)", "poly(x, 2)1", "factor(cyl)6", "gNorth", "gNorth-East", "hA B"]
NAMES += ["`my var`", "cut(x, 2)(0.5,1]", "I(x >= 1)TRUE", "k-1", "e1"]


@pytest.mark.parametrize("name", NAMES)
def test_every_name_selects_its_coefficient(name):
    expected = np.eye(len(NAMES))[[NAMES.index(name)]]
    for text, multiplier in [(name, 1), (f"{name}=0", 1), (f"2 {name}", 2), (f"0 = ({name}) * 3", -3)]:
        matrix, rhs = parse_hypothesis(text, NAMES)
        np.testing.assert_array_equal(matrix, multiplier * expected)
        assert rhs.tolist() == [0]


@pytest.mark.parametrize(
    ("text", "multipliers", "constant"),
    [
        ("a = 2 * b", {"a": 1, "b": -2}, 0),
        ("2a-b", {"a": 2, "b": -1}, 0),
        ("a + 1 == b / 2 - 1e-1", {"a": 1, "b": -0.5}, -1.1),
        ("-2 (a - a:b) = 2^3", {"a": -2, "a:b": 2}, 8),
        ("gNorth-East-gNorth", {"gNorth-East": 1, "gNorth": -1}, 0),
        ("poly(x,2)1 = `factor(cyl)6`", {"poly(x, 2)1": 1, "factor(cyl)6": -1}, 0),
        ("`gNorth` - `hA B` + 2 a", {"gNorth": 1, "hA B": -1, "a": 2}, 0),
    ],
)
def test_equation_is_converted_to_multipliers(text, multipliers, constant):
    matrix, rhs = parse_hypothesis([text, "b"], NAMES)
    assert matrix[0].tolist() == [multipliers.get(name, 0) for name in NAMES]
    assert rhs.tolist() == [constant, 0]


@pytest.mark.parametrize(
    ("restrictions", "message"),
    [
        ([], "empty"),
        (" ", "empty"),
        ("a =", "empty"),
        ("a = b = 0", "more than one"),
        ("a * b", "nonlinear"),
        ("1 / a = 2", "nonlinear"),
        ("a^2", "nonlinear"),
        ("a / 0", "not finite"),
        ("a = a + 1", "nothing to test"),
        ("a + 2 * a = 1", "appears 2 times"),
        ("a b", "missing"),
        ("(a", "missing"),
        ("a >= 0", "inequality"),
        ("factor(cyl)7 = 0", r"did you mean 'factor\(cyl\)6'"),
        ("Intercept", r"did you mean '\(Intercept\)'"),
        ("__import__('os')", "no coefficient"),
        ("gNorth - East", "ambiguous"),
        ("2e1 = a", "ambiguous"),
        (["a", 1], "must be a string"),
    ],
)
def test_invalid_restriction_is_rejected(restrictions, message):
    with pytest.raises(FormulaError, match=message):
        parse_hypothesis(restrictions, NAMES)


@pytest.mark.parametrize(("text", "names"), [("a1", ["a1", "a1"]), ("a = 1", ["a", "1"])])
def test_duplicate_or_numeric_name_is_ambiguous(text, names):
    with pytest.raises(FormulaError, match="ambiguous"):
        parse_hypothesis(text, names)
