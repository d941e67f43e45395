"""The input of `parity fit` that is read by partition, and the connection to a Dask scheduler."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from parity.cli.inputs import check_outputs
from parity.errors import ParityError
from parity.files.parquet_dataset import is_parquet_dataset, list_parquet_files, open_parquet_dataset

_CONNECT_TIMEOUT_SECONDS = 5
_WORKER_TIMEOUT_SECONDS = 10


def is_partitioned(arguments: Namespace) -> bool:
    """Return whether the data of `parity fit` is read through Dask."""
    return arguments.scheduler is not None or is_parquet_dataset(arguments.file)


@contextmanager
def open_partitioned_file(arguments: Namespace) -> Iterator[Any]:
    """Yield the Dask frame of the data, while connected to the scheduler of `--scheduler` if there is one."""
    unsupported_options = {
        "--plot": arguments.plot,
        "--covariance newey-west": arguments.covariance == "newey-west",
        "--table": arguments.table,
        "--na-values": arguments.na_values,
    }
    for option, value in unsupported_options.items():
        if value:
            raise ParityError(f"{option} is not supported for Parquet data that is read by partition")
    check_outputs([arguments.json], *list_parquet_files(arguments.file))
    _require_module("dask.dataframe", f"{arguments.file} is read by partition, which")
    frame = open_parquet_dataset(arguments.file)
    if arguments.scheduler is None:
        yield frame
        return
    with _connect_client(arguments.scheduler) as client:
        try:
            client.wait_for_workers(1, _WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise ParityError(
                f"--scheduler {arguments.scheduler}: no worker has joined after {_WORKER_TIMEOUT_SECONDS} seconds"
            ) from None
        yield frame


def _require_module(name: str, subject: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise ParityError(f'{subject} needs Dask: pip install "lm-parity[dask]"') from None


def _connect_client(address: str) -> Any:
    distributed = _require_module("distributed", "--scheduler")
    if not address.strip():  # Dask would start a cluster of its own
        raise ParityError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
    try:
        return distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError, TypeError, OverflowError) as error:
        raise ParityError(f"--scheduler {address}: cannot connect to a Dask scheduler ({error})") from None
