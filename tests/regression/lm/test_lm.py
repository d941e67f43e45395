"""The input types, labels and error messages of `lm`. The catalog checks its numerical results."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import parity
from parity import FormulaError, ParityError, ParityWarning, lm, lm_fit

X, Y, G = [1, 2, 3, 4, 5, 6], [2.0, 3.0, 7.0, 8.0, 9.0, 13.0], ["b", "a", "B", "a", "b", "B"]
LINE_COEF = [-2 / 5, 74 / 35]  # of Y on X: the slope is Sxy/Sxx = 37/17.5
GROUP_COEF = {"(Intercept)": 5.5, "gb": 0, "gB": 4.5}  # the means of a, b and B are 5.5, 5.5 and 10


@pytest.fixture
def data():
    return pd.DataFrame({"y": Y, "x": X, "g": G, "z": [1.5, 0.5, 2.0, 0.0, 3.0, 1.0]})


def test_galton_formulas_match_published_coefficients():
    galton = parity.dataset("galton")
    fit = lm("I(child - mean(child))~ I(parent - mean(parent)) - 1", galton)
    assert str(fit).endswith("Coefficients:\nI(parent - mean(parent))  \n                  0.6463  \n")
    for source in ({"galton": galton}, galton):
        coef = lm("galton$child ~ galton$parent", source).coef
        assert coef.round(5).to_dict() == {"(Intercept)": 23.94153, "galton$parent": 0.64629}


@pytest.mark.parametrize(
    "column",
    [
        *(
            pd.Series(X, dtype=dtype)
            for dtype in ("int8", "uint64", "float32", "Int64", "Float32", "int32[pyarrow]", "O")
        ),
        pd.Series(map(Decimal, X)),
        pd.Series(X, dtype="Sparse[float]"),
        pd.Series(pa.array(map(Decimal, X)), dtype=pd.ArrowDtype(pa.decimal128(5, 1))),
        pd.Series(pd.to_datetime(X, unit="s")),
        pd.Series(pd.to_datetime(X, unit="s", utc=True)).dt.tz_convert("Asia/Tokyo"),
        pd.Series(pd.to_datetime(X, unit="s")).astype("timestamp[ms][pyarrow]"),
        pd.Series(pd.to_timedelta(X, unit="s")),
        pd.Series([datetime.date(1970, 1, 1 + day) for day in X]),
        pd.Series([datetime.date(1970, 1, 1 + day) for day in X], dtype="date32[pyarrow]"),
    ],
    ids=lambda column: f"{column.dtype}-{type(column[0]).__name__}",
)
def test_accepts_numeric_and_date_dtypes(column):
    frame = pd.DataFrame({"y": Y, "x": column})
    assert_allclose(lm("y ~ x", frame).coef, LINE_COEF, rtol=1e-15)
    with_missing_value = frame.reindex(range(7)).assign(y=[*Y, 99.0])
    assert_allclose(lm("y ~ x", with_missing_value).coef, LINE_COEF, rtol=1e-15)


@pytest.mark.parametrize(
    "column",
    [
        *(
            pd.Series(G, dtype=dtype)
            for dtype in ("str", "object", "string[python]", "string[pyarrow]", pd.ArrowDtype(pa.string()))
        ),
        pd.Categorical(G, ["unused", "a", "b", "B"]),
        pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays([1, 0, 2, 0, 1, 2], ["a", "b", "B"])),
        np.array(G),
        G,
    ],
    ids=lambda column: str(getattr(column, "dtype", "list"))[:20],
)
def test_accepts_text_and_categorical_dtypes(column):
    assert lm("y ~ g", {"y": Y, "g": column}).coef.to_dict() == GROUP_COEF


@pytest.mark.parametrize("dtype", [bool, "boolean", "bool[pyarrow]", object])
def test_boolean_column_is_coded_as_factor(dtype):
    frame = pd.DataFrame({"y": Y, "ok": pd.Series([False, False, True, False, False, True], dtype=dtype)})
    assert lm("y ~ ok", frame).coef.to_dict() == {"(Intercept)": 5.5, "okTRUE": 4.5}


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "b", "B"])])
def test_accepts_polars_frames(dtype):
    days = [datetime.date(1970, 1, 1 + day) for day in X]
    frame = pl.DataFrame(
        {"y": [*Y, 1.0], "x": [*X, None], "day": [*days, None], "g": pl.Series([*G, None], dtype=dtype)}
    )
    assert lm("y ~ g", frame).coef.to_dict() == GROUP_COEF
    assert_allclose([lm("y ~ x", frame).coef, lm("y ~ day", frame).coef], [LINE_COEF, LINE_COEF], rtol=1e-15)


def test_mapping_accepts_matrices_and_constants():
    source = {"y": Y, "x": X, "powers": np.column_stack([X, np.square(X)]), "degree": 2}
    fit = lm("y ~ poly(x, degree, raw = TRUE)", source)
    assert_array_equal(fit.coef, lm("y ~ powers", source).coef)
    assert_allclose(fit.predict({"x": [2]}), fit.fitted[[1]])


def test_large_integers_do_not_overflow():
    frame = pd.DataFrame({"y": Y, "k": np.int32(X) * 100_000, "one": np.int32([100_000] * 6)})
    assert_allclose(lm("y ~ I(k * one)", frame).coef, [LINE_COEF[0], LINE_COEF[1] / 1e10], rtol=1e-15)


@pytest.mark.parametrize("row_count", [6, 60_000])
@pytest.mark.parametrize("kind", ["frame", "doubles", "arrays", "series", "polars"])
def test_fit_is_unaffected_by_later_data_mutation(kind, row_count):
    columns = {"y": np.resize(Y, row_count), "x": np.resize(X, row_count).astype(float if kind == "doubles" else int)}
    weights, frame = np.ones(row_count), pd.DataFrame(columns)
    source = {
        "arrays": columns,
        "series": {name: frame[name] for name in frame},
        "polars": pl.DataFrame(frame.to_dict("list")),
    }.get(kind, frame)
    fit = lm("y ~ x", source, weights=weights)
    weights[0] = columns["y"][0] = frame.loc[0, "y"] = frame.iloc[1, 1] = 50
    if kind in ("series", "polars"):
        source[(0, "y") if kind == "polars" else "y"] = 50.0
    for result in (fit.coef, fit.hatvalues(), fit.weights):
        result.iloc[0] = 50
    assert_allclose(fit.residuals[:6], np.array(Y) - LINE_COEF[0] - LINE_COEF[1] * np.array(X), atol=1e-13)
    assert fit.weights.max() == 1
    assert fit.hatvalues().max() < 1


@pytest.mark.parametrize("row_count", [30, 60_000])
def test_pickled_fit_omits_unused_columns(row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((row_count, 3)), columns=list("yxz")).assign(
        g=np.resize(G, row_count), secret="hidden"
    )
    fit = lm("y ~ poly(x, 2) + ns(z, 2) + g + I(round(x * z, 1) > 0.2) + log(x) + scale(z):g:x", frame, weights="z")
    pickled = pickle.dumps(fit)
    assert b"hidden" not in pickled
    assert pickle.loads(pickled).predict(frame[:5], "confidence").equals(fit.predict(frame[:5], "confidence"))
    assert str(pickle.loads(pickled).summary()) == str(fit.summary())


def test_results_keep_row_labels(data):
    frame = data.set_axis(list("uvwxyz")).assign(x=[1, 2, None, 4, 5, 6])
    omitted, excluded = lm("y ~ x", frame), lm("y ~ x", frame, na_action="exclude")
    assert list(omitted.residuals.index) == list("uvxyz")
    assert list(omitted.dropped) == ["w"]
    for result in (
        excluded.residuals,
        excluded.fitted,
        excluded.rstudent(),
        excluded.predict(interval="confidence").lwr,
    ):
        assert result.isna().to_dict() == {label: label == "w" for label in "uvwxyz"}
    assert excluded.hatvalues().drop("w").equals(omitted.hatvalues())
    assert excluded.hatvalues()["w"] == 0


def test_options_may_be_names_expressions_or_arrays(data):
    by_name = lm("y ~ x", data.assign(w=1 / data.x), weights="w", subset="z > 0", offset="z")
    by_array = lm("y ~ x", data, weights=1 / data.x, subset=list(data.z > 0), offset=data.z.to_numpy())
    by_expression = lm("y ~ x + offset(z)", data[data.z > 0], weights="1/x")
    assert by_name.coef.equals(by_array.coef)
    assert by_name.coef.equals(by_expression.coef)
    assert by_name.predict(data).equals(by_array.predict(data, offset=data.z))


def test_row_numbers_in_r_code_count_from_1(data):
    assert list(lm("y ~ x", data, subset="2:4").fitted.index) == [1, 2, 3]
    assert list(lm("y ~ x", data, subset="-c(1, 5)").fitted.index) == [1, 2, 3, 5]


def test_confidence_limits_are_named_as_in_r(data):
    names = [list(lm("y ~ x", data).confint(level)) for level in (0.9, 0.95, 0.999, 2 / 3)]
    assert names == [["5 %", "95 %"], ["2.5 %", "97.5 %"], ["0.05 %", "99.95 %"], ["16.7 %", "83.3 %"]]


def test_lm_fit_accepts_mixed_numeric_dtypes(data):
    X = pd.get_dummies(data.g)[["b", "B"]].assign(one=pd.array([1] * 6, "Int64"))
    for frame in (X, pl.DataFrame(X)):
        assert lm_fit(frame, Y).coef.to_dict() == {"b": 0, "B": 4.5, "one": 5.5}


def test_lm_fit_detects_intercept_in_any_column(data):
    summary = lm("y ~ x + z", data).summary()
    for columns in (["one", "x", "z"], ["x", "z", "one"]):
        fit = lm_fit(data.assign(one=1)[columns].to_numpy(), Y)
        assert list(fit.coef.index) == ["x1", "x2", "x3"]
        assert_allclose(
            [fit.summary().r_squared, *fit.summary().f_statistic], [summary.r_squared, *summary.f_statistic]
        )
    named = lm_fit(data.assign(one=1)[["one", "x"]], data.y)
    assert_allclose(named.predict(pd.DataFrame({"x": [7], "one": [1]})), LINE_COEF[0] + 7 * LINE_COEF[1])


def test_html_repr_escapes_names(data):
    fit = lm("y ~ `<b>`", data.rename(columns={"x": "<b>"}))
    for result in (fit, fit.summary(), fit.anova()):
        assert "`&lt;b&gt;`" in result._repr_html_()


def test_aliasing_warning_names_columns_and_cause(data):
    with pytest.warns(ParityWarning, match=r"'I\(2 \* x\)'$"):
        assert np.isnan(lm("y ~ x + I(2 * x)", data).coef.iloc[2])
    with pytest.warns(ParityWarning, match="For 'stamp' the cause is scale: centring or a lower tol"):
        lm("y ~ stamp", data.assign(stamp=data.x + 1.7e9))
    assert lm("y ~ stamp", data.assign(stamp=data.x + 1.7e9), tol=1e-12).coef["stamp"] == LINE_COEF[1]


def test_warns_of_computed_missing_values(data):
    with pytest.warns(ParityWarning, match=r"sqrt\(x - 3\) is NaN or NA in 2 row"):
        assert lm("y ~ sqrt(x - 3)", data).nobs == 4


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ X", {}, "no column 'X'; did you mean 'x'"),
        ("y ~ logg(x)", {}, r"'logg' is not supported; did you mean log\(\)"),
        ("y ~ system('ls')", {}, "'system' is not supported"),
        ("y ~ C(g, 'system')", {}, "contrast .* is not supported"),
        ("y ~ C(g, g)", {}, "contrast g is not supported"),
        ("y ~ utils::log(x)", {}, "from base:: only"),
        ("y ~ mean(x, trim = 0.1)", {}, "'trim' is not supported"),
        ("y ~ x + * z", {}, r"expected a name or a number but found '\*'\n  y ~ x \+ \* z\n          \^"),
        ("y ~ log(x", {}, "expected ',' or '\\)' but found the end"),
        ("y ~ x; z", {}, "found ';'"),
        ("~ x", {}, "needs a response"),
        ("y ~ log(g)", {}, r"in log\(g\): it needs numbers, but was given text"),
        ("y ~ log(z)", {}, r"log\(z\) is infinite or undefined in row 4"),
        ("g ~ x", {}, "the response g must be numeric"),
        ("y ~ x", {"weights": "x - 2"}, "not negative, but row 1 has -1"),
        ("y ~ x", {"weights": [0] * 6}, "every weight is zero"),
        ("y ~ x", {"weights": [1, 2]}, "weights has length 2"),
        ("y ~ x", {"subset": "x > 9"}, "no rows are left"),
        ("y ~ x", {"subset": [1, 2, 3]}, "R counts rows from 1"),
        ("y ~ x", {"subset": "c(2, 2, 3)"}, "repeats or reorders"),
        ("y ~ I(x + NA)", {}, "no rows are left"),
        ("y ~ 0 + factor(x > 99) - factor(x > 99)", {}, "only one level"),
        ("cbind(y, x) ~ 0", {}, "neither a term nor an intercept"),
        ("y ~ g", {"subset": 'g == "a"'}, "g has only one level"),
        ("y ~ g", {"contrasts": {"g": "contr.other"}}, "'contr.other' is not supported"),
        ("y ~ g", {"contrasts": {"g": [[1], [2]]}}, "2 rows for 3 levels"),
        ("y ~ x", {"na_action": "drop"}, "na_action must be one of"),
        ("y ~ x", {"tol": -1}, "tol must be"),
    ],
)
@pytest.mark.filterwarnings("ignore::parity.ParityWarning")
def test_errors_name_their_cause(data, formula, options, message):
    with pytest.raises(ParityError, match=message):
        lm(formula, data, **options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ " + "(" * 60 + "x" + ")" * 60, "nests more than 50 deep"),
        ("y ~ " + "-" * 5000 + "x", "nests more than 50 deep"),
        ("y ~ " + "*".join(f"I(x + {index})" for index in range(40)), "5,000 terms"),
        ("y ~ (" + "+".join(f"I(x + {index})" for index in range(300)) + ")^300", "5,000 terms"),
        ("y ~ " + ":".join(f"factor(x + {index})" for index in range(30)), "limit of 5,000"),
        ("y ~ poly(x, 1e9, raw = TRUE)", "limit of 5,000"),
        ("y ~ poly(x, z, x, z, degree = 50, raw = TRUE)", "limit of 5,000"),
        ("y ~ ns(x, 1e9)", "at most 1,000 knots"),
        ("y ~ I(1:1e12)", "generated sequence"),
        ("y ~ x" + " + x" * 100_000, "characters"),
    ],
    ids=lambda text: text[:24],
)
def test_formula_exceeding_limit_raises(data, formula, message):
    with pytest.raises(FormulaError, match=message):
        lm(formula, data)


def test_long_sum_does_not_hit_nesting_limit(data):
    assert_allclose(lm("y ~ I(x" + " + 0" * 3000 + ")" + " + 1" * 3000, data).coef, LINE_COEF, rtol=1e-15)


def test_mixed_type_error_names_column(data):
    with pytest.raises(ParityError, match=r"column 'x' is not all numbers.*row 3 holds '3 mg'"):
        lm("y ~ x", data.assign(x=pd.Series([1, 2, "3 mg", 4, 5, 6], dtype=object)))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"x": [1], "g": ["c"]}, "g has a new level, 'c'"),
        ({"x": ["1"], "g": ["a"]}, "fitted as integer, but the new rows give it as text"),
        ({"g": ["a"]}, "no column 'x'"),
    ],
)
def test_predict_rejects_invalid_rows(data, new, message):
    with pytest.raises(ParityError, match=message):
        lm("y ~ x + g", data).predict(new)


def test_anova_rejects_different_rows_or_responses(data):
    with pytest.raises(ParityError, match="different rows"):
        lm("y ~ x", data[1:]).anova(lm("y ~ x + z", data[:-1]))
    with pytest.raises(ParityError, match="different responses"):
        lm("y ~ x", data).anova(lm("log(y) ~ x + z", data))
