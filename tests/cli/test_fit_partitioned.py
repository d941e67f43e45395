"""`parity fit` on Parquet data that is read by partition. The expected output is that for one small file."""

import contextlib
import os
import pty
import re
import sys
import time
from datetime import date, timedelta
from decimal import Decimal

import pandas as pd
import pytest

import parity
from parity.cli import main
from tests.regression.lm.partitioned.frames import make_data

FORMULA = "y ~ x + g + f + m + day + price + is_new"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parquet")
    data = make_data().reset_index(drop=True)
    data["day"] = [date(2020, 1, 1) + timedelta(int(days)) for days in data.firm]
    data["price"] = [Decimal(f"{value:.2f}") for value in data.z]
    data["is_new"] = data.flag.astype(object).mask(data.index > 5_990)
    data.to_parquet(directory / "whole.parquet", row_group_size=1_000)
    data.iloc[-3:][["x", "g"]].to_csv(directory / "new.csv", index=False)
    (directory / "parts").mkdir()
    for index, rows in enumerate([slice(0), slice(30), slice(30, 5_000), slice(5_000, None)]):
        data.iloc[rows].to_parquet(directory / "parts" / f"{index}.parquet")
    (directory / "parts" / "_SUCCESS").touch()
    (directory / "parts" / "README.txt").write_text("not data")
    data.to_parquet(directory / "hive", partition_cols=["g", "j"])
    return directory


@pytest.fixture
def run_fit(directory, capsys, monkeypatch):
    monkeypatch.chdir(directory)

    def run_command(*arguments):
        status = main(["fit", *arguments])
        return status, *capsys.readouterr()

    return run_command


@pytest.mark.parametrize(
    ("path", "arguments"),
    [
        ("parts", [FORMULA, "--anova", "--weights", "w"]),
        ("parts/*.parquet", [FORMULA, "--cluster", "firm", "--ss-type", "2", "--hypothesis", "x = 1"]),
        ("hive", ["y ~ x + g + j", "--covariance", "HC3", "--subset", "z > 2"]),
        ("h*/**/*.parquet", ["y ~ x + g", "--predict", "new.csv"]),
    ],
)
def test_output_is_that_for_one_file(run_fit, path, arguments):
    expected = run_fit("whole.parquet", *arguments)
    assert expected[0] == 0
    assert run_fit(path, *arguments) == expected


@pytest.mark.parametrize(("target_rows", "max_rows"), [(2_500, 5_000), (100, 700)])
def test_file_beyond_the_limits_is_read_by_partition(run_fit, monkeypatch, target_rows, max_rows):
    expected = run_fit("whole.parquet", FORMULA)
    monkeypatch.setattr("parity.files.source.MAX_CELLS", 1_000)
    monkeypatch.setattr("parity.files.parquet_dataset._TARGET_PARTITION_ROWS", target_rows)
    monkeypatch.setattr("parity.files.parquet_dataset._MAX_PARTITION_ROWS", max_rows)
    monkeypatch.setattr("parity.files.parquet_dataset._BATCH_ROWS", 300)
    assert run_fit("whole.parquet", FORMULA) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent/*.parquet", "y ~ x"], "no Parquet file was found"),
        (["new.csv", "x ~ g", "--scheduler", "127.0.0.1:1"], "no Parquet file was found"),
        (["parts", "y ~ x", "--plot", "plot.png"], "--plot is not supported"),
        (["parts", "y ~ x", "--json", "parts/1.parquet"], "is named twice"),
        (["parts", "y ~ x", "--scheduler", ""], "needs an address"),
        (["parts", "y ~ x", "--cluster", "m"], "is missing in the row labelled 1,"),
        (["parts", "y ~ cumsum(x)"], "cumsum(x) is not supported"),
    ],
)
def test_error_is_one_line(run_fit, arguments, message):
    status, output, error = run_fit(*arguments)
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert message in error


def test_faulty_file_is_named(run_fit, tmp_path):
    pd.DataFrame({"y": [1.0, 2, 4], "x": [1, 2, 3]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"y": [1.0]}).to_parquet(tmp_path / "b.parquet")
    assert "b.parquet: there is no column 'x'" in run_fit(str(tmp_path), "y ~ x")[2]
    (tmp_path / "b.parquet").write_bytes(b"PAR1 truncated")
    assert "b.parquet: cannot be read as Parquet" in run_fit(str(tmp_path), "y ~ x")[2]


def test_missing_extra_is_named(run_fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask.dataframe", None)
    assert 'needs Dask: pip install "lm-parity[dask]"' in run_fit("parts", "y ~ x")[2]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_fit_shows_its_stage_on_standard_error(run_fit, monkeypatch, is_terminal):
    def fit_slowly(*arguments, **options):
        time.sleep(0.5)
        return parity.lm(*arguments, **options)

    _, expected_output, quiet_error = run_fit("whole.parquet", "y ~ x")
    monkeypatch.setattr("parity.cli.fit.lm", fit_slowly)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    for name in ("_REFRESH_SECONDS", "_TERMINAL_DELAY_SECONDS", "_LOG_INTERVAL_SECONDS"):
        monkeypatch.setattr(f"parity.cli.progress.{name}", 0.02)
    _, output, error = run_fit("whole.parquet", "y ~ x")
    assert (output, quiet_error) == (expected_output, "")
    assert "fitting the model [00:0" in error
    assert ("\r" in error) == is_terminal


def test_terminal_without_a_size_shows_the_pass(run_fit, monkeypatch):
    def fit_slowly(*arguments, **options):
        fit = parity.lm(*arguments, **options)
        time.sleep(0.5)
        return fit

    monkeypatch.setattr("parity.cli.fit.lm", fit_slowly)
    for name in ("_REFRESH_SECONDS", "_TERMINAL_DELAY_SECONDS"):
        monkeypatch.setattr(f"parity.cli.progress.{name}", 0.02)
    controller, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stream, contextlib.redirect_stderr(stream):
        assert run_fit("parts", "y ~ x")[0] == 0
    os.set_blocking(controller, False)
    shown = b""
    with os.fdopen(controller, "rb", buffering=0) as reader, contextlib.suppress(OSError):  # EIO marks the end on Linux
        while chunk := reader.read(4096):
            shown += chunk
    assert re.search(rb"\rfitting the model: pass \d, 100% \[\d\d:\d\d\]", shown)
