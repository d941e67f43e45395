"""Fits to Parquet datasets that `dd.read_parquet` reads."""

import dask.dataframe as dd
import pandas as pd
import pyarrow.parquet as pq
import pytest

import parity
from tests.regression.lm.partitioned.frames import assert_same_fit, assert_tables_close, make_data

DATA = make_data()
OPTIONS = {"weights": "w", "offset": "z", "subset": "y > -1"}


@pytest.mark.parametrize("dtype_backend", [None, "numpy_nullable", "pyarrow"])
def test_file_whose_columns_are_all_missing(tmp_path, dtype_backend):
    data = DATA.astype({"j": "Int64", "flag": "boolean"})
    data.loc[data.index[:1500], ["x", "j", "g", "flag"]] = None
    dd.from_pandas(data, 4).to_parquet(tmp_path, write_metadata_file=True)
    (tmp_path / "_SUCCESS").touch()
    frame = dd.read_parquet(tmp_path, dtype_backend=dtype_backend)
    actual, expected = (parity.lm("y ~ x + j + g + flag", rows, **OPTIONS) for rows in (frame, data))
    assert_same_fit(actual, expected)
    assert actual.residuals.compute().tolist() == pytest.approx(expected.residuals.tolist(), abs=1e-11)


def test_hive_key_is_a_factor(tmp_path):
    dd.from_pandas(DATA, 2).to_parquet(tmp_path, partition_on=["j"])
    frame, data = dd.read_parquet(tmp_path), DATA.assign(j=pd.Categorical(DATA.j))
    actual, expected = (parity.lm("y ~ x + j", rows, **OPTIONS) for rows in (frame, data))
    assert_same_fit(actual, expected)
    assert_tables_close(actual.predict(frame).compute().sort_index(), expected.predict(data))


@pytest.mark.parametrize(("options", "expected"), [({}, False), ({"read": {"pre_buffer": True}}, True)])
def test_local_files_are_not_buffered_unless_requested(tmp_path, monkeypatch, options, expected):
    dd.from_pandas(DATA, 2).to_parquet(tmp_path)
    frame, pre_buffer_values = dd.read_parquet(tmp_path, **options), set()

    class RecordingFile(pq.ParquetFile):
        def __init__(self, source, *, pre_buffer):
            pre_buffer_values.add(pre_buffer)
            super().__init__(source, pre_buffer=pre_buffer)

    monkeypatch.setattr(pq, "ParquetFile", RecordingFile)
    parity.lm("y ~ x", frame)
    assert pre_buffer_values == {expected}
