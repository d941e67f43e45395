"""Lazy per-row results of Parquet files, whose partitions Dask's optimizer fuses, selects and reorders."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import parity
from tests.regression.lm.partitioned.frames import make_data

DATA = make_data(450).reset_index(drop=True)
BOUNDARIES = (0, 50, 80, 130, 130, 200, 260, 300, 390, 450)
RESIDUALS = parity.lm("y ~ x", DATA).residuals
FRAME_READERS = {
    "plain": dd.read_parquet,
    "arrow": lambda path: dd.read_parquet(path, filesystem="arrow"),
    "repartitioned": lambda path: dd.read_parquet(path).repartition(npartitions=4),
    "projected and repartitioned": lambda path: dd.read_parquet(path, ["y", "x"]).repartition(npartitions=5),
    "mapped": lambda path: dd.read_parquet(path, ["y", "x"]).map_partitions(pd.DataFrame.copy),
    "sorted": lambda path: dd.read_parquet(path).set_index("z"),
}


@pytest.fixture
def directory(tmp_path):
    """Files whose labels each start from 0."""
    (directory := tmp_path / "data").mkdir()
    for index, (start, stop) in enumerate(pairwise(BOUNDARIES)):
        DATA.iloc[start:stop].to_parquet(directory / f"{index}.parquet", index=False)
    return directory


def assert_values_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("indices", [[0, 2], [8, 3, 1, 1, 5], [3]])
def test_partition_selection(directory, indices):
    residuals = parity.lm("y ~ x", dd.read_parquet(directory)).residuals
    expected = pd.concat([RESIDUALS.iloc[BOUNDARIES[index] : BOUNDARIES[index + 1]] for index in indices])
    assert_values_close(residuals.partitions[indices].compute(), expected)


def test_series_operations(directory, tmp_path):
    fit = parity.lm("y ~ x", dd.read_parquet(directory))
    residuals = fit.residuals
    assert len(residuals) == len(DATA)
    assert_values_close(residuals.head(3), RESIDUALS.head(3))
    assert_values_close(residuals.tail(3), RESIDUALS.tail(3))
    assert_values_close(residuals[residuals > 0].compute(), RESIDUALS[RESIDUALS > 0])
    assert_values_close(residuals.repartition(npartitions=2).compute(), RESIDUALS)
    assert_values_close(fit.model_matrix()["x"].compute(), DATA.x)
    residuals.to_frame("residual").to_parquet(tmp_path / "output")
    assert_values_close(dd.read_parquet(tmp_path / "output").residual.compute(), RESIDUALS)


@pytest.mark.parametrize("name", FRAME_READERS)
def test_result_aligns_with_its_frame(directory, name):
    frame = FRAME_READERS[name](directory)
    fit = parity.lm("y ~ x", frame)
    assigned = frame.assign(residual=fit.residuals)[["x", "residual"]].compute()
    assert_values_close(assigned.sort_values("x").residual, RESIDUALS[DATA.x.argsort()])
    assert_values_close(np.sort((frame.y - fit.fitted).compute()), np.sort(RESIDUALS))
    assert np.isin(fit.residuals.partitions[[0, 2]].compute(), assigned.residual).all()


def test_result_without_the_missing_rows_aligns_with_its_frame(directory):
    frame = dd.read_parquet(directory)
    fit, expected = parity.lm("y ~ m", frame), parity.lm("y ~ m", DATA, na_action="exclude").residuals
    assert_values_close((frame.y - fit.fitted).compute(), expected)
    assert_values_close(frame.assign(residual=fit.residuals)[["residual"]].compute().residual, expected)
    assert_values_close(fit.residuals.compute(), expected.dropna())


def test_result_alone_reads_only_the_columns_of_the_model(directory):
    fit = parity.lm("y ~ m", dd.read_parquet(directory))
    for path in directory.iterdir():
        pd.read_parquet(path, columns=["y", "m"]).to_parquet(path, index=False)
    assert_values_close(fit.residuals.compute(), parity.lm("y ~ m", DATA).residuals)


def test_function_of_the_partitions_gives_the_fitted_rows(directory):
    frame = dd.read_parquet(directory, ["y", "x"]).map_partitions(lambda rows: rows.head(20))
    fit = parity.lm("y ~ x", frame)
    rows = pd.concat([DATA.iloc[start:stop].head(20) for start, stop in pairwise(BOUNDARIES)])
    assert_values_close(fit.residuals.compute(), parity.lm("y ~ x", rows).residuals)


@pytest.mark.parametrize("name", [name for name in FRAME_READERS if name != "arrow"])
def test_change_of_one_value_is_reported(directory, name):
    fit = parity.lm("y ~ x", FRAME_READERS[name](directory))
    earlier_result = fit.residuals
    rows = pd.read_parquet(directory / "2.parquet")
    rows.loc[7, "x"] += 1e-9
    rows.to_parquet(directory / "2.parquet", index=False)
    results = [earlier_result, fit.residuals, *([fit.residuals.partitions[[0, 2]]] if name == "plain" else [])]
    for result in results:
        with pytest.raises(parity.ParityError, match="the data has changed"):
            result.compute()


def test_column_that_is_centred_by_dask(directory):
    frame = dd.read_parquet(directory)
    frame = frame.assign(x=frame.x - frame.x.mean())  # its last bits depend on which files are fused
    residuals = parity.lm("y ~ x", frame).residuals
    assert_values_close(residuals.compute(), RESIDUALS)
    assert_values_close(residuals.partitions[[0, 2]].compute(), RESIDUALS.iloc[np.r_[0:50, 80:130]])
    assert_values_close(frame.assign(residual=residuals).residual.compute(), RESIDUALS)
