"""The options and the methods of a fit to a Dask frame."""

import subprocess
import sys
from operator import methodcaller

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import parity
from parity import ClusterCovariance
from tests.regression.lm.partitioned.frames import (
    ROW_COUNT,
    assert_same_fit,
    assert_tables_close,
    join_partitions,
    make_data,
    split_data,
)

DATA = make_data()
OPTIONS = {
    "weights": "w",
    "subset": "g != 'B' & m > -2",
    "offset": "z / 2",
    "na_action": "exclude",
    "contrasts": {"g": "contr.sum"},
}
FORMULA = "y ~ x * g + m"


@pytest.fixture(scope="module")
def fits():
    return parity.lm(FORMULA, split_data(DATA), **OPTIONS), parity.lm(FORMULA, DATA, **OPTIONS)


def test_summary_of_cars_is_that_of_r():
    text = str(parity.lm("dist ~ speed", dd.from_pandas(parity.dataset("cars"), 7)).summary())
    assert "-29.069  -9.525  -2.272   9.215  43.201" in text
    assert "speed         3.9324     0.4155   9.464 1.49e-12 ***" in text


def test_printed_output_and_statistics(fits):
    actual, expected = fits
    assert isinstance(actual, parity.Fit)
    assert_same_fit(actual, expected)
    assert str(actual) == str(expected)
    assert str(actual.summary()) == str(expected.summary())
    assert str(parity.tabulate_fits([actual], covariance="HC1")) == str(
        parity.tabulate_fits([expected], covariance="HC1")
    )
    assert actual.bic() == pytest.approx(expected.bic(), rel=1e-12)
    assert actual.dropped.compute().equals(expected.dropped)


@pytest.mark.parametrize("data", [DATA.iloc[:6], DATA.iloc[:6].reset_index()])
def test_summary_lists_few_residuals(data):
    assert str(parity.lm("y ~ x", split_data(data, (0, 2, 6))).summary()) == str(parity.lm("y ~ x", data).summary())


@pytest.mark.parametrize(
    "compute",
    [
        methodcaller("anova"),
        methodcaller("anova", ss_type=2),
        methodcaller("anova", ss_type=3, covariance="HC3"),
        methodcaller("drop1"),
        methodcaller("compute_vif"),
        methodcaller("confint", covariance="HC0"),
        methodcaller("vcov", "HC2"),
        methodcaller("vcov", "HC4"),
        methodcaller("vcov", ClusterCovariance("firm")),
        methodcaller("vcov", ClusterCovariance("firm", "f", hc_type="HC0")),
        methodcaller("vcov", ClusterCovariance("firm", hc_type="HC3")),
        methodcaller("predict", DATA.iloc[-4:], "prediction", weights="z"),
    ],
    ids=lambda compute: repr(compute)[22:60],
)
def test_table_equals_that_in_memory(fits, compute):
    assert_tables_close(*map(compute, fits))


@pytest.mark.parametrize(
    "name",
    [
        "fitted",
        "residuals",
        "weights",
        "hatvalues",
        "rstandard",
        "rstudent",
        "cooks_distance",
        "dffits",
        "dfbetas",
        "model_matrix",
        "to_frame",
    ],
)
def test_per_row_result_is_lazy_and_has_the_index(fits, name):
    actual, expected = (value() if callable(value := getattr(fit, name)) else value for fit in fits)
    assert dask.is_dask_collection(actual)
    assert_tables_close(actual.compute(), expected)


def test_prediction_of_dask_rows(fits):
    actual, expected = fits
    assert_tables_close(actual.predict(se_fit=True).compute(), expected.predict(se_fit=True))
    new, options = DATA[DATA.g != "B"].drop(columns="y"), {"interval": "prediction", "weights": "1 / z"}
    assert_tables_close(actual.predict(split_data(new), **options).compute(), expected.predict(new, **options))
    with pytest.raises(parity.ParityError, match="new level, 'B'"):
        actual.predict(split_data(DATA)).compute()
    with pytest.raises(parity.FormulaError, match=r"mean\(z\) is not supported"):
        actual.predict(split_data(new), offset="z - mean(z)")


@pytest.mark.parametrize("max_merged_values", [1, 2**22])
def test_clusters_with_a_large_factor_are_merged_or_shuffled(max_merged_values, monkeypatch):
    monkeypatch.setattr("parity.regression.lm.partitioned.clusters._MAX_MERGED_VALUES", max_merged_values)
    data = DATA.assign(id=2**60 + np.arange(ROW_COUNT) % 500)  # these differ only as integers
    actual, expected = (parity.lm("y ~ x + factor(firm)", frame) for frame in (split_data(data), data))
    covariance = ClusterCovariance("id")
    assert_tables_close(actual.vcov(covariance), expected.vcov(covariance))
    assert "500 clusters" in actual.summary(covariance).covariance_description


def test_aliased_model():
    with pytest.warns(parity.ParityWarning, match="dropped as aliased") as caught_warnings:
        actual, expected = [parity.lm("y ~ x + g + I(x + z) + z", frame) for frame in (split_data(DATA), DATA)]
    assert [warning.filename for warning in caught_warnings] == [__file__] * 2
    assert_tables_close(actual.anova(ss_type=2), expected.anova(ss_type=2))
    tests = [fit.test_hypothesis("gZ = 0", singular_ok=True) for fit in (actual, expected)]
    assert tests[0].statistic == pytest.approx(tests[1].statistic, rel=1e-9)
    with pytest.raises(parity.ParityError, match="cannot be estimated"):
        actual.test_hypothesis("x = 0", singular_ok=True)


def test_nested_models():
    frame = split_data(DATA)
    small, large = parity.lm("y ~ x", frame), parity.lm("y ~ x + g", dd.from_pandas(DATA, 2))
    in_memory = parity.lm("y ~ x", DATA), parity.lm("y ~ x + g", DATA)
    for covariance in (None, "HC1"):
        expected = in_memory[0].anova(in_memory[1], covariance=covariance)
        assert_tables_close(small.anova(large, covariance=covariance), expected)
    for other, message in [
        (parity.lm("y ~ x + m", frame), "different rows"),
        (parity.lm("z ~ x + g", frame), "different responses"),
        (parity.lm("y ~ x + g", frame, weights="z"), "different weights"),
        (in_memory[1], "data in memory"),
    ]:
        with pytest.raises(parity.ParityError, match=message):
            small.anova(other)
    with pytest.raises(parity.ParityError, match="data in memory"):
        in_memory[0].anova(large)


def test_row_options_may_be_series_of_the_frame():
    frame = dd.from_pandas(DATA[["y", "x", "z"]], 3)
    actual = parity.lm("y ~ .", frame, weights=1 / frame.z, subset=frame.x > 0)
    assert_same_fit(actual, parity.lm("y ~ x + z", DATA, weights="1 / z", subset="x > 0"))


@pytest.mark.parametrize(
    "compute",
    [
        *map(methodcaller, ("plot", "select_terms", "test_breusch_pagan", "test_breusch_godfrey", "test_reset")),
        methodcaller("update_formula", ". ~ . + z"),
        methodcaller("vcov", parity.NeweyWestCovariance()),
        methodcaller("vcov", ClusterCovariance(DATA.firm)),
        methodcaller("predict", interval="prediction", weights=np.ones(ROW_COUNT)),
        parity.assert_matches_r,
        lambda fit: parity.assert_matches_r(fit, FORMULA, DATA),
    ],
)
def test_feature_that_needs_the_rows_in_memory_is_refused(fits, compute):
    with pytest.raises(parity.ParityError, match="Dask frame"):
        compute(fits[0])


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ m", {"na_action": "fail"}, 'partition 1: m is missing in the row labelled 5, and na_action is "fail"'),
        ("y ~ I(1 / (k - 1))", {}, r"partition 5: I\(1/\(k - 1\)\) is infinite in the row labelled \d+"),
        ("y ~ x", {"weights": "k - 2"}, r"partition 5: weights must be finite and not negative, but the row labelled"),
        ("y ~ x", {"weights": "0 * z"}, "every weight is zero"),
        ("y ~ x", {"subset": "z < 0"}, "the subset chooses none"),
        ("y ~ x", {"subset": "1:10"}, "1:10 is not supported for a Dask frame"),
        ("y ~ x", {"subset": "j"}, "subset must be a condition"),
        ("y ~ x", {"weights": np.ones(ROW_COUNT)}, "weights must be a column name"),
        ("y ~ x", {"weights": dd.from_pandas(DATA.z, 2)}, "weights must be a column name"),
        ("y ~ x", {"tol": 2}, "tol must be"),
        ("y ~ factor(x)", {}, "exceeds the limit of 5,000 columns"),
    ],
)
def test_invalid_rows_or_options(formula, options, message):
    with pytest.raises(parity.ParityError, match=message):
        parity.lm(formula, split_data(DATA), **options)


def test_missing_cluster_label_is_located():
    with pytest.raises(
        parity.ParityError, match="partition 1: the cluster column 'm' is missing in the row labelled 5"
    ):
        parity.lm("y ~ x", split_data(DATA)).vcov(ClusterCovariance("m"))


def test_empty_frame():
    with pytest.raises(parity.ParityError, match="the data is empty"):
        parity.lm("y ~ g + scale(x)", split_data(DATA, (0, 0, 0)))


def test_plain_model_reads_each_partition_twice_and_only_its_columns():
    reads = []

    def read_partition(start, columns=None):
        reads.append(sorted(columns))
        return DATA.iloc[start : start + 3_000][columns]

    parity.lm("y ~ x + g", dd.from_map(read_partition, [0, 3_000], meta=DATA.iloc[:0])).summary().coefficients  # noqa: B018
    assert reads == [["g", "x", "y"]] * 4


def test_result_is_the_same_on_every_scheduler():
    with dask.config.set(scheduler="synchronous"):
        expected = parity.lm(FORMULA, split_data(DATA)).coef
    assert parity.lm(FORMULA, split_data(DATA)).coef.equals(expected)


def test_random_column_is_an_error():
    frame = split_data(DATA).map_partitions(
        lambda rows: rows.assign(x=np.random.default_rng().permutation(rows.x.tolist()))
    )
    with pytest.raises(parity.ParityError, match="the data has changed"):
        parity.lm("y ~ x", frame)


def test_row_order_may_vary_between_passes():
    frame = split_data(DATA).map_partitions(lambda rows: rows.sample(frac=1))
    assert_same_fit(parity.lm(FORMULA, frame), parity.lm(FORMULA, DATA))


@pytest.mark.parametrize("change", [{"x": 0.5}, {"g": "new"}, {"x": "text"}])
def test_change_after_the_fit_is_an_error(change):
    partitions = [DATA.iloc[:50], DATA.iloc[50:]]
    fit = parity.lm("y ~ x + g", join_partitions(partitions))
    partitions[0] = partitions[0].assign(**change)
    for compute in (fit.residuals.compute, lambda: fit.vcov("HC1")):
        with pytest.raises(parity.ParityError, match="the data has changed"):
            compute()


def test_lazy_results_align_with_parquet_files(tmp_path):
    for index, start in enumerate(range(0, ROW_COUNT, 750)):
        DATA.iloc[start : start + 750].to_parquet(tmp_path / f"{index}.parquet", index=False)
    frame, expected = dd.read_parquet(tmp_path), parity.lm("y ~ f", DATA).residuals
    assert np.allclose((frame.y - parity.lm("y ~ f", frame).fitted).compute(), expected, rtol=0, atol=1e-12)
    residuals = parity.lm("y ~ f", frame.repartition(npartitions=3)).residuals
    assert np.allclose(residuals.compute(), expected, rtol=0, atol=1e-12)


def test_failing_task_is_a_parity_error():
    frame = dd.from_map(pd.read_csv, ["absent.csv"], meta=DATA.iloc[:0])
    with pytest.raises(parity.ParityError, match="the Dask computation failed with FileNotFoundError"):
        parity.lm("y ~ x", frame)


def test_fit_in_memory_does_not_import_dask():
    code = "import parity, sys; parity.lm('dist ~ speed', parity.dataset('cars')); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_formula_warnings_point_at_the_caller():
    data = DATA.assign(z=DATA.z.mask(DATA.index.isin([305, 9_005]), -1))
    with pytest.warns(parity.ParityWarning) as caught_warnings:
        parity.lm("y ~ y + log(z)", split_data(data))
    assert [(str(warning.message), warning.filename) for warning in caught_warnings] == [
        ("the response is on the right-hand side too, and is dropped there", __file__),
        ("log(z) is NaN or NA in 2 row(s) whose data is complete, first in the row labelled 305", __file__),
    ]
