"""Fits on a `distributed` cluster of worker processes, on 127.0.0.1 and without a dashboard."""

import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

import parity
from parity.cli import main
from tests.regression.lm.partitioned.frames import assert_same_fit, assert_tables_close, make_data

DATA = make_data()
CLUSTER_OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "silence_logs": logging.CRITICAL,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # without a dashboard, HTTP still takes port 8787
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=tmp_path_factory.mktemp("dask"), **CLUSTER_OPTIONS
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


def test_workers_compute_the_fit(client):
    parent_id = os.getpid()

    def require_worker_process(rows):
        assert os.getpid() != parent_id
        return rows

    frame = dd.from_pandas(DATA, 4)
    frame = frame.map_partitions(require_worker_process, meta=frame._meta)
    formula = "y ~ scale(z) + ns(x, 3) + g + m"
    actual, expected = parity.lm(formula, frame, weights="w"), parity.lm(formula, DATA, weights="w")
    assert_same_fit(actual, expected)
    assert str(actual.summary()) == str(expected.summary())
    for covariance in ("HC3", parity.ClusterCovariance("firm", hc_type="HC2")):
        assert_tables_close(actual.vcov(covariance), expected.vcov(covariance))
    assert_tables_close(actual.rstudent().compute(), expected.rstudent())
    assert_tables_close(actual.predict(frame).compute(), expected.predict(DATA))


def test_workers_compute_selected_partitions_of_parquet_files(client, tmp_path):
    dd.from_pandas(DATA, 4).to_parquet(tmp_path)
    frame, expected = dd.read_parquet(tmp_path), parity.lm("y ~ m", DATA, na_action="exclude").residuals
    residuals = parity.lm("y ~ m", frame).residuals
    assert_tables_close(frame.assign(residual=residuals).residual.compute(), expected.rename("residual"))
    assert_tables_close(residuals.partitions[[1, 3]].compute(), expected.iloc[np.r_[1500:3000, 4500:6000]].dropna())


def test_command_uses_the_scheduler(cluster, tmp_path, capsys):
    DATA.to_parquet(tmp_path / "data.parquet")
    arguments = ["fit", str(tmp_path / "data.parquet"), "y ~ x + g"]
    assert main(arguments) == 0
    expected, task_count = capsys.readouterr(), cluster.scheduler.n_tasks
    assert main([*arguments, "--scheduler", cluster.scheduler_address]) == 0
    assert capsys.readouterr().out == expected.out
    assert cluster.scheduler.n_tasks > task_count


def test_unreachable_scheduler_is_an_error(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("parity.cli.partitioned_file._CONNECT_TIMEOUT_SECONDS", 0.2)
    DATA.to_parquet(tmp_path / "data.parquet")
    with socket.socket() as reserved_socket:  # bound, but not listening
        reserved_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        assert main(["fit", str(tmp_path), "y ~ x", "--scheduler", address]) == 2
    assert f"--scheduler {address}: cannot connect" in capsys.readouterr().err


def make_fatal_frame(counter_path, fatal_read_numbers):
    """Return a frame whose worker is killed when it reads the third partition for the given times."""

    def read_partition(rows, partition_info):
        if partition_info["number"] == 2:
            with counter_path.open("a") as counter:
                counter.write(".")
            if counter_path.stat().st_size in fatal_read_numbers:
                os.kill(os.getpid(), signal.SIGKILL)
        return rows

    frame = dd.from_pandas(DATA, 4)
    return frame.map_partitions(read_partition, meta=frame._meta)


def test_worker_killed_during_the_solver_gives_the_same_answer(client, tmp_path):
    expected = parity.lm("y ~ x + g", make_fatal_frame(tmp_path / "undisturbed", ()))
    actual = parity.lm("y ~ x + g", make_fatal_frame(tmp_path / "reads", (2,)))
    assert (tmp_path / "reads").stat().st_size >= 3
    assert actual.coef.equals(expected.coef)
    assert_same_fit(actual, parity.lm("y ~ x + g", DATA))


def test_task_that_kills_every_worker_is_an_error(client, tmp_path):
    with pytest.raises(parity.ParityError, match="the Dask computation failed with KilledWorker"):
        parity.lm("y ~ x", make_fatal_frame(tmp_path / "reads", range(100)))


@pytest.fixture
def small_cluster(tmp_path):
    """A cluster without workers. Those that it starts are threads, and are not restarted."""
    with (
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            local_directory=tmp_path,
            **CLUSTER_OPTIONS,
        ) as cluster,
        Client(cluster),
        dask.config.set({"distributed.scheduler.no-workers-timeout": "100 ms"}),  # the scheduler has no timeout
    ):
        yield cluster


def test_loss_of_every_worker_is_an_error(tmp_path):
    with (
        LocalCluster(n_workers=0, local_directory=tmp_path, **CLUSTER_OPTIONS) as cluster,
        Client(cluster.scheduler_address) as client,
        dask.config.set({"distributed.scheduler.no-workers-timeout": "100 ms"}),
    ):
        worker_options = ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--local-directory", tmp_path]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *worker_options]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as worker:
            try:
                client.wait_for_workers(1, 120)
                with pytest.raises(parity.ParityError, match=r"has lost all of its workers.* 0\.1 seconds"):
                    parity.lm("y ~ x", make_fatal_frame(tmp_path / "reads", (2,)))
            finally:
                worker.kill()


def test_fit_waits_for_the_first_worker(small_cluster):
    timer = threading.Timer(1.5, small_cluster.scale, [1])
    timer.start()
    actual = parity.lm("y ~ x", dd.from_pandas(DATA, 2))
    timer.join()
    assert_same_fit(actual, parity.lm("y ~ x", DATA))


def test_fit_waits_for_an_adaptive_cluster_that_has_scaled_to_zero(small_cluster):
    small_cluster.scale(1)
    fit = parity.lm("y ~ x", dd.from_pandas(DATA, 2))
    small_cluster.scale(0)
    while small_cluster.scheduler.workers:
        time.sleep(0.01)
    with pytest.raises(parity.ParityError, match="has lost all of its workers"):
        fit.vcov("HC1")
    small_cluster.adapt(minimum=0, maximum=1, interval="2 s")
    assert_tables_close(fit.vcov("HC1"), parity.lm("y ~ x", DATA).vcov("HC1"))
