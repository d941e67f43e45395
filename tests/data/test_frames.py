"""Frames of every library give the same fit, and the same data to R."""

import datetime
import pickle
import subprocess
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import parity

ROW_COUNT = 12
STEPS = np.arange(ROW_COUNT)
NOISE = np.resize([1.0, -1.0, -1.0, 1.0], ROW_COUNT)  # orthogonal to the intercept and to STEPS
START = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
TABLE = pa.table(
    {
        "y": 1 + 2.0 * STEPS + NOISE,
        "x": STEPS,
        "w": 1.0 + STEPS % 3,
        "day": [START.date() + datetime.timedelta(step) for step in range(ROW_COUNT)],
        "time": pa.array(STEPS * 10**6, pa.timestamp("us", "Asia/Tokyo")),
        "duration": pa.array(STEPS * 1000, pa.duration("ms")),
        "price": [Decimal(step) + Decimal("0.00") for step in range(ROW_COUNT)],
        "flag": [True, False, None] * 4,
        "g": ["b", "B", "a", None] * 3,
        "nested": [[1]] * ROW_COUNT,
        "binary": [b"a"] * ROW_COUNT,
    }
)
CONVERTERS = {
    "arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "reader": lambda table: table.to_reader(),
    "polars": pl.from_arrow,
    "lazy polars": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
}


@pytest.fixture(params=CONVERTERS)
def convert(request):
    return CONVERTERS[request.param]


@pytest.mark.parametrize("name", ["x", "day", "time", "duration", "price"])
def test_numeric_column_has_r_unit(convert, name):
    fit = parity.lm(f"y ~ {name}", convert(TABLE))
    assert_allclose(fit.coef, [1, 2])
    assert_allclose(fit.predict(convert(TABLE)), 1 + 2 * STEPS)
    parity.assert_matches_r([1, 2], f"y ~ {name}", convert(TABLE), against="exact")


@pytest.mark.live_r
def test_fit_matches_r(convert):
    fit = parity.lm("y ~ day + flag + g", convert(TABLE), weights="w")
    assert list(fit.coef.index) == ["(Intercept)", "day", "flagTRUE", "gb", "gB"]
    parity.assert_matches_r(fit, against="r")
    parity.assert_matches_r(fit, data=convert(TABLE), new=convert(TABLE), against="r")


def test_slope_per_second_is_rejected_for_dates(convert):
    with pytest.raises(AssertionError):
        parity.assert_matches_r([1, 2 / 86_400], "y ~ day", convert(TABLE), against="exact")


def test_r_frame_keeps_types(convert):
    code = parity.r_frame(convert(TABLE.select(["day", "duration"]).slice(1, 1)))
    assert code == 'list2DF(list(\n  day = .Date(c(1)),\n  duration = .difftime(c(1), "secs")))'


@pytest.mark.parametrize("name", ["nested", "binary"])
def test_unsupported_column_is_an_error_if_used(convert, name):
    with pytest.raises(parity.ParityError, match=f"column '{name}' holds values that are not numbers"):
        parity.lm(f"y ~ {name}", convert(TABLE))


@pytest.mark.parametrize("subject", ["parity", "statsmodels"])
def test_case_accepts_frame(convert, subject):
    findings = parity.check(subject, [parity.Case("frame", "y ~ price", convert(TABLE))], against="exact")
    assert {finding.verdict for finding in findings if finding.quantity == "coef"} == {"agrees"}


def test_lm_fit_predicts_by_column_name():
    fit = parity.lm_fit(pl.DataFrame({"one": np.ones(ROW_COUNT), "x": STEPS}), TABLE["y"])
    assert_allclose(fit.predict(pl.LazyFrame({"x": [10], "other": ["a"], "one": [1]})), [21])


@pytest.mark.live_r
def test_enums_are_unordered_factors():
    polars_frame = pl.from_arrow(TABLE).with_columns(pl.col("g").cast(pl.Enum(["b", "a", "B"])))
    relation = duckdb.connect().from_arrow(TABLE).project("y, g::enum('b', 'a', 'B') as g")
    for data in (polars_frame, relation):
        fit = parity.lm("y ~ g", data)
        assert list(fit.coef.index) == ["(Intercept)", "ga", "gB"]
        parity.assert_matches_r(fit, data=data, against="r")


def test_statsmodels_fit_on_polars_passes():
    data = pl.from_arrow(TABLE.select(["y", "x", "w"]))
    parity.assert_matches_r(smf.ols("y ~ x", data).fit(), against="exact")
    parity.assert_matches_r(smf.wls("y ~ x", data, weights=data["w"].to_numpy()).fit(), data=data, against="exact")


def test_lazy_frame_is_executed_once_for_used_columns():
    executions = []

    def shuffle(frame):
        executions.append(frame.columns)
        return frame.sample(fraction=1, shuffle=True, seed=len(executions))

    x = np.arange(60_000.0)
    y = np.where(x == 59_999, np.nan, 1 + 2 * x)  # a late missing value makes lm evaluate the formula twice
    query = pl.LazyFrame({"x": x, "y": y, "text": "a"}).map_batches(shuffle, streamable=False)
    query = query.with_columns(invalid=pl.col("text").cast(pl.Int64))
    assert_allclose(parity.lm("y ~ x", query).coef, [1, 2])
    assert len(executions) == 1
    with pytest.raises(parity.ParityError, match="lazy frame cannot be read"):
        parity.lm("y ~ invalid", query)


def test_assertion_collects_only_used_columns():
    query = pl.from_arrow(TABLE).lazy().with_columns(invalid=pl.col("g").cast(pl.Int64))
    parity.assert_matches_r(parity.lm("y ~ x", query, subset="w > 1"), data=query, against="exact")


@pytest.mark.parametrize(
    "call",
    [
        lambda query: parity.lm("y ~ x", query, weights=np.ones(ROW_COUNT)),
        lambda query: parity.lm_fit(query.select("x"), query.select("y")),
        lambda query: parity.lm("d$y ~ z", {"d": query, "z": STEPS}),
        lambda query: parity.lm("y ~ x", query).predict(query, "prediction", weights="w"),
    ],
)
def test_lazy_frame_is_not_paired_with_another_input(call):
    with pytest.raises(parity.ParityError, match="row order can differ"):
        call(pl.from_arrow(TABLE).lazy())


def test_dask_frame_is_refused_by_name():
    frame = type("DataFrame", (), {"__module__": "dask.dataframe.dask_expr._collection"})()
    for call in (parity.lm, lambda formula, data: parity.Case("dask", formula, data)):
        with pytest.raises(parity.ParityError, match="Dask DataFrame"):
            call("y ~ x", frame)


def test_pandas_user_does_not_import_narwhals():
    program = (
        "import sys, parity; data = parity.dataset('cars');"
        "fit = parity.lm('dist ~ speed', data, weights=[1] * 50); fit.predict({'speed': range(3)});"
        "parity.assert_matches_r(fit, data=data, against='exact'); sys.exit('narwhals' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("row_count", [ROW_COUNT, 60_000])
@pytest.mark.parametrize(
    "share",
    [
        lambda matrix: pl.DataFrame({"x": matrix[0], "y": matrix[1]}),
        lambda matrix: pa.table({"x": matrix[0], "y": matrix[1]}),
        lambda matrix: pa.table({"x": matrix[0], "y": matrix[1]}).to_pandas(types_mapper=pd.ArrowDtype),
        lambda matrix: pd.DataFrame({"x": matrix[0], "y": matrix[1], "g": "a"}, copy=False),
        lambda matrix: pd.DataFrame(matrix.T, columns=["x", "y"], copy=False),
        lambda matrix: pd.DataFrame(matrix, ["x", "y"], copy=False).T,
        lambda matrix: {"x": pd.Series(matrix[0], copy=False), "y": pl.Series(matrix[1])},
        lambda matrix: {"x": pd.DataFrame(matrix[:1].T, copy=False), "y": pa.array(matrix[1])},
        lambda matrix: {"x": pd.Index(matrix[0], copy=False), "y": np.ma.array(matrix[1])},
        lambda matrix: {"x": pd.arrays.FloatingArray(matrix[0], np.isnan(matrix[0])), "y": matrix[1]},
    ],
)
def test_fit_is_unaffected_by_edit_of_shared_array(share, row_count):
    steps, noise = np.arange(row_count), np.resize(NOISE, row_count)
    matrix = np.array([steps, 1 + 2 * steps + noise])
    fit = parity.lm("y ~ x", share(matrix))
    matrix *= 3
    assert_allclose(fit.residuals, noise, atol=1e-6)


def test_read_only_view_does_not_force_a_copy():
    data = pd.DataFrame({"x": np.arange(60_000.0), "y": np.resize(NOISE, 60_000)})
    view = data["x"].to_numpy()
    fit = parity.lm("y ~ x", data)
    assert np.shares_memory(fit.state.source.values["x"].data, view)
    data.loc[:, "y"] = 0.0
    assert_allclose(fit.residuals, np.resize(NOISE, 60_000), atol=1e-6)


def test_large_pandas_frame_is_not_copied():
    data = pd.DataFrame(np.random.default_rng(0).random((60_000, 2)), columns=["x", "y"])
    for fit in [parity.lm("y ~ x", data), parity.lm("y ~ x", data)]:
        assert np.shares_memory(fit.state.source.values["x"].data, data["x"].to_numpy())


@pytest.mark.parametrize(
    "categories", [[5, 10**15, 10**15 + 1, 10**15 + 2], [1, 2**53, 2**53 + 1, 2**63 - 1], [0.1, 0.3, 0.1 + 0.2, 1.0]]
)
def test_long_categories_stay_distinct(categories):
    data = pd.DataFrame({"g": pd.Categorical(categories * 3), "y": [10.0, 20.0, 30.0, 40.0] * 3})
    fit = pickle.loads(pickle.dumps(parity.lm("y ~ g", data)))
    assert_allclose(fit.coef, [10, 10, 20, 30])
    for new in (categories[2:3], pd.Categorical(categories[2:3]), pl.Series(categories[2:3])):
        assert_allclose(fit.predict({"g": new}), [30])


def test_factor_function_merges_doubles_as_r_does():
    assert parity.lm("y ~ factor(x)", {"x": [0.3, 0.1 + 0.2, 1.0] * 2, "y": [1, 2, 3, 4, 5, 7]}).rank == 2


def test_formula_may_spell_column_as_make_names_does(convert):
    table = TABLE.select(["y", "x"]).rename_columns(["y", "unit price"])
    fit = parity.lm("y ~ . + unit.price", convert(table))
    assert list(fit.coef.index) == ["(Intercept)", "unit.price"]
    for fitted in (fit, parity.lm("y ~ `unit price`", convert(table))):
        for name in ("unit price", "unit.price"):
            assert_allclose(fitted.predict(convert(pa.table({name: [10]}))), [21])


def test_stored_contrast_reaches_the_fit_and_the_assertion():
    data = pd.DataFrame({"y": [1.0, 2.0, 4.0, 7.0], "the group": pd.Categorical(list("aabb"))})
    data.attrs["contrasts"] = {"the group": {"levels": ["a", "b"], "ordered": False, "function": "contr.sum"}}
    fit = parity.lm("y ~ the.group", data)
    assert fit.coef.to_dict() == {"(Intercept)": 3.5, "the.group1": -2.0}
    parity.assert_matches_r(fit, against="exact")
    parity.assert_matches_r(fit, data=data, against="exact")
