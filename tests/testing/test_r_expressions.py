"""The comparison of Python values with the results of R expressions."""

import datetime
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import parity
from parity.errors import ParityError
from parity.references.scripts.values_json import decode_value_json, encode_value_json
from parity.testing.script_sessions import open_session

pytestmark = pytest.mark.live_r

NAN = float("nan")
Pair = namedtuple("Pair", "b a")
MATRIX = 'matrix(c(1, 2, 3, 4), 2, dimnames = list(c("r", "s"), c("a", "b")))'
FRAME = 'data.frame(x = c(1.5, NA), g = c("u", "v"))'
FACTOR = 'factor(c("a", "b"), c("b", "a"))'


@dataclass
class Summary:
    p_value: float
    method: str


def compare(value, r_code, **arguments):
    return parity.assert_matches_r(value, r_code=r_code, against="r", **arguments)


@pytest.mark.parametrize(
    ("value", "r_code"),
    [
        (2**0.5, "sqrt(2)"),
        (np.float64(3), "c(n = 3L)"),
        ([1, 1e-17, np.inf], "c(1, 0, Inf)"),
        ([1, None, NAN], "c(1, NA, NaN)"),
        (np.array([1, NAN]), "c(1, NA)"),
        (np.array([1, NAN]), "c(1, NaN)"),
        (np.ma.array([1, 2, NAN], mask=[0, 1, 0]), "c(1, NA, NaN)"),
        (pl.Series([1, None, NAN], strict=False), "c(1, NA, NaN)"),
        (pd.Series([True, None], dtype="boolean"), "c(TRUE, NA)"),
        (pd.Series(["NA", None]), 'c("NA", NA)'),
        ([1 + 2j], "1 + 2i"),
        (datetime.date(2020, 2, 29), 'as.Date("2020-02-29")'),
        (np.array(["2020-02-29", "NaT"], "datetime64[D]"), 'as.Date(c("2020-02-29", NA))'),
        (pd.Series(pd.to_datetime(["2020-01-01 12:00:01"])), 'as.POSIXct("2020-01-01 13:00:01", "CET")'),
        (datetime.timedelta(hours=36), 'as.difftime(1.5, units = "days")'),
        (pd.Categorical(["a", "b"], ["b", "a"]), FACTOR),
        (["a", "B"], 'factor(c("a", "B"), c("a", "B"))'),
        (pd.cut([1, 15], [0, 10, 20], ordered=True), "cut(c(1, 15), c(0, 10, 20), ordered_result = TRUE)"),
        (Pair(2, 1), "c(a = 1, b = 2)"),
        ({"C(g)[T.b]:x": 2, "Intercept": 1}, 'c("(Intercept)" = 1, "x:factor(g)b" = 2)'),
        ({"I(x ** 2)": 2, "np.log(x)": 1}, 'c("log(x)" = 1, "I(x^2)" = 2)'),
        (pd.Series([1, 2, 3]).quantile([0.5, 0.25]), "quantile(1:3, c(0.25, 0.5))"),
        (pd.Series([1, NAN, 3]).dropna(), 'c("1" = 1, "3" = 3)'),
        (pd.Series([1, 1, 0]).value_counts(), "table(c(1, 1, 0))"),
        ([[1, 3], [2, 4]], MATRIX),
        (pd.DataFrame({"b": [4, 3], "a": [2, 1]}, ["s", "r"]), MATRIX),
        (pl.DataFrame({"b": [3, 4], "a": [1, 2]}), MATRIX),
        (np.arange(1, 13).reshape((2, 3, 2), order="F"), "array(1:12, c(2, 3, 2))"),
        (pd.DataFrame({"g": ["u", "v"], "x": [1.5, NAN]}), FRAME),
        (pd.DataFrame({"g": ["u", "v"], "x": [1.5, NAN]}).set_index("g"), FRAME),
        (pl.DataFrame({"g": ["u", "v"], "x": [1.5, None]}).lazy(), FRAME),
        ({"g": ["u", "v"], "x": [1.5, None]}, FRAME),
        (np.array([[1, 3], [2, 4]]), f"as.data.frame({MATRIX})"),
        (Summary(0.5, "t"), 'list(method = "t", call = quote(f()), p.value = 0.5)'),
        ([1, {"x": [2, 3]}, None], "list(1, list(x = 2:3), NULL)"),
    ],
)
def test_equal_values_agree(value, r_code):
    assert "agrees" in {finding.verdict for finding in compare(value, r_code)}


@pytest.mark.parametrize(
    ("value", "r_code", "message"),
    [
        ({"a": 1, "b": 2.5, "c": 3.1}, "c(a = 1, b = 2, c = 3)", r"\[b\]: 2.5, expected 2 .*2 of 3 elements differ"),
        (1e-20, "2e-20", "expected 2e-20"),
        ([[1e20, 1], [1e20, 1]], "cbind(1e20, c(1, 2))", r"\[2, 2\]"),
        (10**9 + 1, "1000000000L", "expected 1000000000"),
        ([1, -np.inf], "c(1, Inf)", "expected inf"),
        ([1, NAN], "c(1, NA)", "NaN, expected NA"),
        ([1, None], "c(1, NaN)", "None, expected NaN"),
        (np.array([1, NAN, NAN]), "c(1, NA, NaN)", "NaN, expected NA"),
        (np.array([1, NAN]), "c(1, 2)", "NaN, expected 2"),
        (pl.Series([1.0, NAN]), "c(1, NA)", "NaN, expected NA"),
        (["a", "NA"], 'c("a", NA)', "'NA', expected NA"),
        ("1", "1", "'1', expected 1"),
        (1, "TRUE", "expected TRUE"),
        (object(), "1", "expected 1"),
        (datetime.datetime(2020, 1, 1, 0, 0, 1), 'as.POSIXct("2020-01-01", "UTC")', "expected 2020-01-01T00:00:00"),
        (1, "c(1, 1)", r"shape is \(1,\), expected \(2,\)"),
        ([], "1", "shape"),
        ([1, 2], "cbind(1:2)", "shape"),
        ({"a": 1}, "c(a = 1, b = 2)", "only R has 'b'"),
        ({"a": 2, "b": 1}, "c(b = 2, a = 1)", "2 of 2 elements"),
        ({"male": 1}, "c(Male = 1)", "only Python has 'male'"),
        ({"x15": 1}, "c(x1.5 = 1)", "labels differ"),
        ({"g[T.-1]": 1}, "c(g1 = 1)", "labels differ"),
        (pd.Series([0, 0, 1]).value_counts(), "table(c(1, 1, 2))", "labels differ"),
        ({"ab": 1}, "list(a.b = 1, a_b = 1)", "no such element"),
        ({"a": 1, "typo": 1}, "list(a = 1, b = 2)", "typo: R's list has no such element"),
        ({"a": 1, "f": 1}, "list(a = 1, f = sum)", "cannot be compared"),
        (1.0, "list(a = 1)", "pass a mapping"),
        (pd.Categorical(["a", "b"]), FACTOR, "the levels are"),
        (["a", "b"], FACTOR, "pass a pandas Categorical"),
        (pd.Categorical(["a", "b"], ["b", "a"], ordered=True), FACTOR, "ordered in Python"),
        (pd.DataFrame({"x": [1.5, NAN]}), FRAME, "only R has 'g'"),
        (pd.DataFrame({"x": [1.5], "g": ["u"]}), FRAME, r"shape is \(1, 2\)"),
        (pd.DataFrame({"x": [1.5, NAN], "g": ["u", "w"]}), FRAME, r"g \[2\]: 'w', expected 'v'"),
    ],
)
def test_different_values_fail(value, r_code, message):
    with pytest.raises(AssertionError, match=message):
        compare(value, r_code)


@pytest.mark.parametrize(
    ("value", "r_code", "message"),
    [
        (None, "list(a = 1)$b", "is NULL"),
        ([], "numeric()", "empty"),
        ([None, NAN], "c(NA, NaN)", "only missing values"),
        (pd.DataFrame({"x": []}), "data.frame(x = numeric())", "empty"),
        ({}, "list(a = 1)", "nothing was compared"),
        ({"b": None}, "list(a = 1, b = NA)", "nothing was compared"),
        (1, 'getClass("numeric")', r"S4 .* as.data.frame\(\)"),
        (1, "sum", "'function'"),
        (1, 'stop("no such model")', "no such model"),
    ],
)
def test_results_without_values_never_pass(value, r_code, message):
    with pytest.raises(ParityError, match=message):
        compare(value, r_code)


def test_fit_is_compared_only_with_an_lm():
    with pytest.raises(ParityError, match="only with an lm, but r_code gives class 'glm'"):
        compare(parity.lm("dist ~ speed", parity.dataset("cars")), "glm(dist ~ speed, poisson, cars)")


def test_stated_tolerances_replace_the_defaults():
    compare(1 + 1e-9, "1")
    compare(1.001, "1", rtol=1e-2)
    compare(1e-4, "0", atol=1e-3)
    compare(np.float32(0.1) * 3, "0.3", precision="float32")
    for value, r_code, arguments in [(1 + 1e-9, "1", {"rtol": 1e-12}), ([1, 1e-17], "c(1, 0)", {"atol": 0})]:
        with pytest.raises(AssertionError):
            compare(value, r_code, **arguments)


def test_part_of_a_test_result_is_compared():
    cars = parity.dataset("cars")
    result = stats.ttest_ind(cars["dist"], cars["speed"], equal_var=False)
    findings = compare(result, "t.test(data$dist, data$speed)", data=cars)
    verdicts = {finding.quantity: finding.verdict for finding in findings}
    assert (verdicts["statistic"], verdicts["p.value"], verdicts["conf.int"]) == ("agrees", "agrees", "unsupported")


@pytest.mark.parametrize("index", [["c", "a", "b"], [1, 3, 2]])
def test_rows_pair_through_the_index_of_data(index):
    data = pd.DataFrame({"x": [1.0, 2.0, 3.0]}, index)
    compare(data[data["x"] > 1][::-1], "data[data$x > 1, , drop = FALSE]", data=data)


def test_declarations_apply_by_element_name():
    r_code = 'list(p.value = 0.5, coef = c(x = 1, "x:z" = 2))'
    declared = {"p_value": "one-sided", "coef[x:z]": "centred"}
    findings = compare({"p_value": 0.25, "coef": [1, 3]}, r_code, declared=declared)
    assert [finding.verdict for finding in findings] == ["declared", "declared", "agrees"]
    with pytest.raises(AssertionError, match=r"coef \[x\]: 9"):
        compare({"p_value": 0.25, "coef": [9, 3]}, r_code, declared=declared)
    with pytest.raises(AssertionError, match="no longer does"):
        compare({"p_value": 0.5, "coef": [1, 3]}, r_code, declared=declared)
    with pytest.raises(AssertionError, match="every element is declared"):
        compare({"p_value": 0.25}, r_code, declared={"*": "all"})
    bounded = [parity.Declared("rounded", quantities="b", max_relative_error=0.01)]
    compare([1, 2.01], "c(a = 1, b = 2)", declared=bounded)
    with pytest.raises(AssertionError, match="max_relative_error"):
        compare([1, 2.1], "c(a = 1, b = 2)", declared=bounded)


def test_recorded_numbers_keep_every_bit(tmp_path):
    with open_session(None, tmp_path) as session:
        value = session.evaluate("list(matrix(c(0.1, -0, 2^-1074, 2^53 + 2, -Inf, NaN, NA, 1), 2), NULL, c(1i, NA))")
    matrix, null, numbers = decode_value_json(encode_value_json(value)).children
    expected = np.array([0.1, -0.0, 5e-324, 2.0**53 + 2, -np.inf, NAN, NAN, 1])
    assert matrix.elements.tobytes("F") == expected.tobytes()
    assert np.argwhere(matrix.is_na).tolist() == [[0, 3]]
    assert (null.kind, numbers.elements[0], numbers.is_na.tolist()) == ("null", 1j, [False, True])
