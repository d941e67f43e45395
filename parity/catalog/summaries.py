"""Data sets that cannot be redistributed: their summary statistics, synthetic rows, and download of the originals."""

import hashlib
import io
import math
import os
import time
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
lazy from http.client import HTTPException
lazy from urllib.request import urlopen

import numpy as np
import pandas as pd
import platformdirs
lazy import rdata

from parity.atomic import replace_file
from parity.catalog.datasets import load_fixture_toml, parse_csv
from parity.errors import ParityError

BASE_URL = "https://raw.githubusercontent.com/"
TIMEOUT_SECONDS = 30.0
MAX_BYTES = 1_000_000  # The largest file is under 30,000 bytes.


@dataclass(frozen=True)
class SummaryStatistics:
    """Sufficient statistics for a simple regression on two columns of a data set.

    Attributes
    ----------
    name : str
        The name of the data set.
    x, y : str
        The names of the predictor and response columns.
    n : int
        The row count.
    mean_x, mean_y : float
        The column means.
    sxx, sxy, syy : float
        The centred sums of squares and products.
    address : str
        The path of the original file, relative to the base URL.
    sha256 : str
        The hexadecimal checksum of the original file.
    """

    name: str
    x: str
    y: str
    n: int
    mean_x: float
    mean_y: float
    sxx: float
    sxy: float
    syy: float
    address: str
    sha256: str

    @property
    def path(self) -> Path:
        """The local path of the original file, which exists only after a download."""
        directory = os.environ.get("PARITY_DATA") or platformdirs.user_cache_path("lm-parity") / "data"
        return Path(directory, PurePosixPath(self.address).name)

    def load_rows(self) -> pd.DataFrame | None:
        """Return the original `x` and `y` columns, or None if the file has not been downloaded."""
        if os.environ.get("PARITY_DATA") and not self.path.parent.is_dir():
            raise ParityError(f"PARITY_DATA names {self.path.parent}, which is not a directory")
        content = _read_if_exists(self.path)
        if content is None:
            return None
        if not self.has_valid_checksum(content):
            raise ParityError(f"{self.path} does not have the checksum {self.sha256}: delete it, or download it again")
        return _decode_rows(content, self.path.suffix, self.name)[[self.x, self.y]]

    def has_valid_checksum(self, content: bytes) -> bool:
        """Return whether the SHA-256 checksum of `content` equals `sha256`."""
        return hashlib.sha256(content).hexdigest() == self.sha256

    def synthesize_rows(self) -> pd.DataFrame:
        """Generate rows that have these statistics, and therefore the same least-squares line and inference.

        x is a centred arithmetic sequence. The residuals are proportional to its centred square, which is orthogonal
        to both x and the intercept. IEEE 754 specifies every operation used, so all platforms give identical bits.
        """
        n = self.n
        linear_basis = np.arange(n) - (n - 1) / 2
        quadratic_basis = linear_basis * linear_basis - (n * n - 1) / 12
        slope = self.sxy / self.sxx
        residual_sum_of_squares = self.syy - slope * self.sxy
        linear_sum_of_squares = n * (n * n - 1) / 12
        quadratic_sum_of_squares = n * (n * n - 1) * (n * n - 4) / 180
        centred_x = linear_basis * math.sqrt(self.sxx / linear_sum_of_squares)
        residuals = quadratic_basis * math.sqrt(residual_sum_of_squares / quadratic_sum_of_squares)
        return pd.DataFrame({self.x: self.mean_x + centred_x, self.y: self.mean_y + (slope * centred_x + residuals)})


def load_summary_statistics() -> dict[str, SummaryStatistics]:
    """List the data sets for which the catalog has only summary statistics.

    Returns
    -------
    dict of str to SummaryStatistics
        The statistics, by data set name.

    Examples
    --------
    >>> load_summary_statistics()["diamond"].n
    48
    """
    return {
        name: SummaryStatistics(
            name, address=declaration["address"], sha256=declaration["sha256"], **declaration["statistics"]
        )
        for name, declaration in load_fixture_toml("datasets.toml").items()
        if "statistics" in declaration
    }


def download(base_url: str | None = None) -> list[Path]:
    """Download the original file of each summarised data set, unless a valid copy exists.

    Files are saved in the directory ``PARITY_DATA`` if it is set, and otherwise in the user's cache directory.

    Parameters
    ----------
    base_url : str, optional
        The URL to download from. The default is ``PARITY_DATA_URL`` if it is set, and otherwise GitHub.

    Returns
    -------
    list of Path
        The paths of all the files, including those that already existed.

    Raises
    ------
    ParityError
        If a download fails, times out, or has the wrong checksum.
    """
    base_url = (base_url or os.environ.get("PARITY_DATA_URL") or BASE_URL).rstrip("/")
    for summary in load_summary_statistics().values():
        if summary.has_valid_checksum(_read_if_exists(summary.path) or b""):
            continue
        url = f"{base_url}/{summary.address}"
        content = _fetch_url(url)
        if not summary.has_valid_checksum(content):
            raise ParityError(f"{url} does not have the checksum {summary.sha256}, so it was not saved")
        replace_file(summary.path, content)
    return [summary.path for summary in load_summary_statistics().values()]


def _read_if_exists(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES)  # A longer file fails its checksum.
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise ParityError(f"cannot read {path}: {error.strerror}") from None


def _fetch_url(url: str) -> bytes:
    # The socket timeout applies to each read, so it does not limit the total duration.
    deadline = time.monotonic() + TIMEOUT_SECONDS
    content = b""
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            while chunk := response.read1(65_536):
                content += chunk
                if len(content) > MAX_BYTES:
                    raise ValueError(f"it has more than {MAX_BYTES:,} bytes")
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
    except (OSError, HTTPException, ValueError) as error:
        raise ParityError(
            f"cannot download {url}: {error}. Try again, or put the file in the directory that PARITY_DATA names"
        ) from None
    return content


@cache
def _decode_rows(content: bytes, suffix: str, name: str) -> pd.DataFrame:
    if suffix == ".csv":
        return parse_csv(content.decode())
    with warnings.catch_warnings(action="ignore"):  # These old .rda files declare no encoding.
        frame = rdata.read_rda(io.BytesIO(content))[name]
    return pd.DataFrame(
        {
            str(column_name): column.to_numpy(np.int64 if column.dtype.kind == "i" else float)
            for column_name, column in frame.items()
        }
    )
