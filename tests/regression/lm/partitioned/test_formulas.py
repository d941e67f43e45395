"""Every term of a Dask frame has its value on the whole frame, or is refused by name."""

import re
from datetime import date
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import parity
from parity.formula.functions.registry import FUNCTIONS
from parity.regression.lm.partitioned.classification import STRATEGY_BY_FUNCTION, Strategy
from tests.regression.lm.partitioned.frames import (
    assert_same_fit,
    assert_tables_close,
    join_partitions,
    make_data,
    split_data,
)

pytestmark = pytest.mark.filterwarnings("ignore::parity.ParityWarning")

DATA = make_data()
FORMULAS = [
    "y ~ x * g + f + flag + m",
    "y ~ . - w - firm",
    "y ~ 0 + g:f + x",
    "y ~ 1",
    "y ~ 0",
    "y ~ x + I(2 * x) + offset(z)",
    "cbind(y, m) ~ x + g",
    "y ~ factor(firm) * x + factor(k)",
    "y ~ ordered(j) + relevel(factor(g), 'Z') + as.numeric(f) + as.integer(factor(k))",
    "y ~ interaction(g, k, drop = TRUE) + C(droplevels(f), sum)",
    "y ~ I(as.factor(g):factor(j)) + as.ordered(k)",
    "y ~ factor(j, levels = c(3, 1), labels = c('c', 'a')) + as.character(k) + I(g > 'b')",
    "y ~ ifelse(x > 0, g, 'none') + pmax(x, z / 9, 0.5) + I(j %in% c(1, 3)) + c(1, 4, 20)[j] + is.na(m)",
    "y ~ I((x - mean(x)) / sd(x)) + I(z / sum(z, 5) * length(z)) + I(m * var(m, na.rm = TRUE) * pi)",
    "y ~ I(x > median(x)) + I((z - min(z, x))^2 / max(z)) + I(j / diff(range(m, na.rm = TRUE)))",
    "y ~ scale(x) + scale(cbind(z, m), center = FALSE) + scale(j, 2) + scale(log(abs(x - mean(x))))",
    "y ~ poly(z, 4) + poly(x, j, degree = 2) + poly(k, 2, raw = TRUE)[, 1]",
    "y ~ poly(I(z + 1e6), 3)[, 2:3] + polym(x, degree = 2)",
    "y ~ ns(z, df = 4) + bs(m, df = 6, degree = 2) + ns(firm, 3, Boundary.knots = c(5, 30))",
    "y ~ bs(z, knots = quantile(z, c(0.3, 0.6))) + ns(x, knots = 0) + ns(m)",
    "y ~ cut(x, 3) + cut(z, quantile(z), include.lowest = TRUE) + cut(m, c(-9, 0, 9))",
    "log(y) ~ d$x + cut(z, seq(min(z), max(z), length.out = 4))",
]


def test_every_function_has_a_strategy():
    assert STRATEGY_BY_FUNCTION.keys() == FUNCTIONS.keys()
    for name, function in FUNCTIONS.items():
        strategy = STRATEGY_BY_FUNCTION[name]
        assert (strategy is Strategy.SUMMARY) == function.is_summary, name
        assert strategy is Strategy.REFUSED or not function.is_order_dependent, name


@pytest.mark.parametrize("formula", FORMULAS)
def test_fit_and_prediction_equal_those_in_memory(formula):
    expected, actual = parity.lm(formula, DATA), parity.lm(formula, split_data(DATA))
    assert_same_fit(actual, expected)
    assert_tables_close(actual.residuals.compute(), expected.residuals)
    new = DATA.loc[expected.residuals.index[-3:]]
    assert_tables_close(actual.predict(new), expected.predict(new))


def test_rowwise_functions_equal_those_in_memory():
    names = [name for name, strategy in STRATEGY_BY_FUNCTION.items() if strategy is Strategy.ROWWISE]
    calls = {"ifelse": "ifelse(flag, x, 1)", "xor": "xor(flag, x > 0)", "acosh": "acosh(z)", "relevel": "relevel(f, 3)"}
    calls |= {"as.character": "as.character(j)", "as.logical": "as.logical(j - 1)"}
    formula = "y ~ " + " + ".join(calls.get(name, f"{name}(z / 10)") for name in names)
    data = DATA.iloc[:50]

    actual = parity.lm(formula, split_data(data, (0, 1, 1, 20, 50))).model_matrix().compute()
    assert_tables_close(actual, parity.lm(formula, data).model_matrix())


@pytest.mark.parametrize(
    "term",
    [
        "cumsum(x)",
        "rank(x)",
        "c(NA, head(x, -1))",
        "seq_along(x)",
        "rep(1:2, 3000)",
        "I(1:length(x))",
        "I(x * c(1, 2))",
        "x[j]",
        "x[1]",
        "c(1, 2)[-j]",
        "c(1, 2)[flag]",
        "I(x %in% z)",
        "factor(j, levels = firm)",
        'ifelse(TRUE, g, "a")',
        "cbind(x, z)[1:6000, ]",
        "resid(first)",
        "matrix(x, ncol = 1)",
    ],
)
def test_term_that_needs_row_positions_is_refused_by_name(term):
    with pytest.raises(parity.FormulaError, match="is not supported for a Dask frame") as error:
        parity.lm(f"y ~ {term}", split_data(DATA))
    assert str(error.value).partition(" is not supported")[0] in term


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ xx",
        "y ~ log(g)",
        "y ~ poly(m, 2)",
        "y ~ poly(j, 3)",
        "y ~ scale(g)",
        "y ~ I(x * mean(g))",
        "y ~ I(x * mean(m))",
        "y ~ I(x * median(m))",
        "y ~ cut(m, quantile(m))",
        "y ~ ns(g, 3)",
        "y ~ factor(j > 0)",
        "g ~ x",
    ],
)
def test_invalid_model_has_the_error_of_the_fit_in_memory(formula):
    with pytest.raises(parity.ParityError) as expected:
        parity.lm(formula, DATA)
    with pytest.raises(type(expected.value), match=re.escape(str(expected.value)[:40])):
        parity.lm(formula, split_data(DATA))


@pytest.mark.parametrize("bin_count", [4, 2**20])
def test_quantiles_are_exact(bin_count, monkeypatch):
    monkeypatch.setattr("parity.regression.lm.partitioned.statistics._MAX_HISTOGRAM_BINS", bin_count)
    data = DATA.assign(x=np.where(DATA.j == 1, DATA.x.round(), 1e9 + DATA.x * 1e-4))
    fit = parity.lm("y ~ I(flag * median(x)) + I(flag * quantile(x, 0.1234))", split_data(data))
    assert fit.model_matrix().compute()[data.flag].iloc[0, 1:].tolist() == np.quantile(data.x, [0.5, 0.1234]).tolist()


def test_mean_is_correctly_rounded():
    data = pd.DataFrame({"x": [0.1] * 30, "y": np.arange(30.0)})
    fit = parity.lm("y ~ I(x - mean(x))", split_data(data, (0, 7, 13, 30)))
    assert not fit.model_matrix().compute().iloc[:, 1].any()


@pytest.mark.parametrize(
    ("values", "dtypes", "term"),
    [
        ([1, 2, 100_000, 1.5], ("int64", "float64"), "factor(v)"),
        ([1, 100_000, None, None], ("int64", "float64"), "factor(v)"),
        ([1, 100_000, 100_000, 2**33], ("int64", "int64"), "factor(v)"),
        ([1, 100_000, 100_000, 2**33], ("int64", "int64"), "as.character(v)"),
        ([None, None, "b", "A"], ("float64", "str"), "v"),
        (["b", "A", None, None], ("object", "object"), "v"),
        (["b", "A", "c", "b"], ("category", "str"), "v"),
        ([True, False, None, True], ("bool", "object"), "v"),
        ([Decimal("0.1"), Decimal("0.7"), None, None], ("object", "object"), "v"),
        ([None, None, date(2020, 1, 1), date(2021, 5, 6)], ("object", "object"), "v"),
        ([pd.Timestamp("2020-01-01"), pd.Timestamp("2020-03-01"), None, None], ("datetime64[s]", "object"), "v"),
    ],
)
def test_partitions_may_have_different_dtypes(values, dtypes, term):
    partitions = [
        pd.DataFrame({"v": pd.Series(part * 3, dtype=dtype), "y": DATA.y.to_numpy()[offset : offset + 6]})
        for part, dtype, offset in zip((values[:2], values[2:]), dtypes, (0, 6), strict=True)
    ]
    expected = parity.lm(f"y ~ {term}", pd.concat(partitions))
    assert_same_fit(parity.lm(f"y ~ {term}", join_partitions(partitions)), expected)


def test_conflicting_types_name_their_partitions():
    frame = join_partitions([DATA.iloc[:5], DATA.iloc[5:9].assign(x="a")])
    with pytest.raises(parity.ParityError, match="column 'x' is double in partition 0 and text in partition 1"):
        parity.lm("y ~ x", frame)


@pytest.mark.parametrize("partition_count", [1, 7])
def test_unknown_categories_are_those_of_the_whole_column(partition_count):
    frame = dd.from_pandas(DATA, partition_count).astype({"k": "category"})
    frame["f"] = frame.f.cat.as_unknown()
    expected = parity.lm("y ~ k + as.numeric(f)", DATA.astype({"k": "category"}))
    assert_same_fit(parity.lm("y ~ k + as.numeric(f)", frame), expected)


def test_column_is_found_by_its_r_spelling():
    data = DATA.rename(columns={"g": "the group", "x": 7})
    assert_same_fit(parity.lm("y ~ the.group + `7`", split_data(data)), parity.lm("y ~ the.group + `7`", data))
