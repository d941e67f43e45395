"""Column names as `make.names` spells them, in `parity.data` and, independently, in live R."""

import numpy as np
import pandas as pd
import pytest

import parity
from parity.data.names import make_r_name, resolve_column_name
from parity.references.r.live import get_live_r
from parity.references.r.request import build_request

# From make.names() in R 4.5.3. `test_live_r_resolves_spelling` confirms each.
SPELLINGS = {
    "WHO region": "WHO.region",
    "price ($)": "price....",
    "2019": "X2019",
    "_id": "X_id",
    ".5": "X.5",
    "% paid": "X..paid",
    "": "X",
    "in": "in.",
    "NA": "NA.",
    "größe (m²)": "größe..m..",
    "年龄 岁": "年龄.岁",
    "कुल आय": "कुल.आय",
    "a\\b": "a.b",
}
Y = [1.0, 3.0, 2.0, 6.0]
X = [1.0, 2.0, 3.0, 4.0]
SLOPE = 1.4


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_matches_r(name):
    assert make_r_name(name) == SPELLINGS[name]
    assert resolve_column_name(SPELLINGS[name], ["y", name]) == name


@pytest.mark.live_r
@pytest.mark.parametrize("name", SPELLINGS)
def test_live_r_resolves_spelling(name):
    case = parity.Case("case", f"y ~ `{SPELLINGS[name]}`", pd.DataFrame({"y": Y, name: X}))
    values = get_live_r().compute_result(case).values
    assert values["names"][1] == SPELLINGS[name]
    np.testing.assert_allclose(values["coef"][1], SLOPE)


def test_exact_name_takes_precedence():
    assert resolve_column_name("a.b", ["a b", "a.b", "a-b"]) == "a.b"
    assert resolve_column_name("a.c", ["a b"]) is None
    request = build_request(parity.Case("case", "y ~ a.b", pd.DataFrame({"y": Y, "a b": X, "a.b": X})))
    assert [entry.name for entry in request if entry.section == "data"] == ["a.b", "y"]
    assert "formula_names" not in [entry.name for entry in request]


def test_ambiguous_spelling_is_refused():
    with pytest.raises(parity.ParityError, match="'a b' and 'a-b'"):
        resolve_column_name("a.b", ["a b", "a-b"])


@pytest.mark.live_r
@pytest.mark.parametrize(
    "formula", ["net.pay ~ .", "net.pay ~ . + unit.price", "net.pay ~ . - unit.price", "net.pay ~ log(unit.price) + ."]
)
def test_fit_and_live_r_agree_on_spellings(formula):
    columns = np.random.default_rng(1).uniform(1, 2, (12, 4))
    data = pd.DataFrame(columns, columns=["net pay", "unit price", "other name", "z"])
    fit = parity.lm(formula, data)
    assert not any("net" in name for name in fit.coef.index)
    parity.assert_matches_r(fit, against="r")
    parity.assert_matches_r(fit, data=data, against="r")


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("formula", "options", "expected_name"),
    [
        ("y ~ .", {"weights": "unit.price"}, "`unit price`"),
        ("y ~ . + unit.price", {"weights": "unit price"}, "unit.price"),
        ("y ~ .", {"offset": "unit.price / 0.1234567890123456789", "subset": "unit.price > 1L"}, "`unit price`"),
    ],
)
def test_spelling_in_an_option_does_not_change_the_terms(formula, options, expected_name):
    data = pd.DataFrame({"y": Y, "unit price": X})
    values = get_live_r().compute_result(parity.Case("case", formula, data, new=data, **options)).values
    fit = parity.lm(formula, data, **options)
    assert list(values["names"]) == list(fit.coef.index) == ["(Intercept)", expected_name]
    np.testing.assert_allclose(values["coef"], fit.coef, rtol=1e-12)
    np.testing.assert_allclose(np.ravel(values["predict"]), fit.predict(data), rtol=1e-12)


def test_two_spellings_with_dot_are_refused():
    case = parity.Case("case", "y ~ . + I(a.b^2) + I(`a b`^3)", pd.DataFrame({"y": Y, "a b": X}))
    with pytest.raises(parity.ParityError, match="use one spelling"):
        build_request(case)
