"""The catalog: its cases, its data, and the download of data that is not bundled."""

import hashlib
import operator
import os
import re
import threading
import time
import tomllib
from dataclasses import replace
from datetime import date
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from types import SimpleNamespace

import pandas as pd
import pytest

from parity import ParityError
from parity.catalog import cases, dataset, download, listing, load_summary_statistics, summaries

FIXTURES = files("parity_fixtures")
ORIGINAL_DATA_DIRECTORY = os.environ.get("PARITY_DATA")
SYNTHETIC_CSV = b"T2,other,PD\n1,a,2.5\n2,b,2.0\n4,c,6.5\n"


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PARITY_DATA", str(tmp_path))
    return tmp_path


def list_case_names(pattern=""):
    return [case.name for case in cases(pattern)]


def load_toml(name):
    return tomllib.loads(FIXTURES.joinpath(name).read_text(encoding="utf-8"))


def compute_exact_statistics(summary, rows):
    x, y = ([Fraction(value) for value in rows[name].tolist()] for name in (summary.x, summary.y))
    mean_x, mean_y = sum(x) / len(x), sum(y) / len(y)
    x, y = [value - mean_x for value in x], [value - mean_y for value in y]
    sums = [sum(map(operator.mul, left, right, strict=True)) for left, right in ((x, x), (x, y), (y, y))]
    return [len(x), *map(float, (mean_x, mean_y, *sums))]


def get_stored_statistics(summary):
    return [summary.n, summary.mean_x, summary.mean_y, summary.sxx, summary.sxy, summary.syy]


def test_names_are_unique_and_safe_as_file_names():
    case_names = list_case_names()
    assert len(set(case_names)) == len(case_names) >= 150
    assert all(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) for name in case_names)
    assert case_names[0] == "galton-origin"


def test_catches_descriptions_are_unique_sentences():
    descriptions = [case.catches for case in cases()]
    assert len(set(descriptions)) == len(descriptions)
    assert all(description.endswith(".") for description in descriptions)


def test_pattern_matches_substring_or_glob():
    assert list_case_names("ton-near") == list_case_names("galton-near-??") == ["galton-near-65", "galton-near-71"]
    assert list_case_names("no such case") == []


def test_every_data_set_is_credited_and_used():
    datasets = load_toml("datasets.toml")
    case_files = [load_toml(f"cases/{file.name}") for file in FIXTURES.joinpath("cases").iterdir()]
    assert all(entry["credit"] for entry in datasets.values())
    assert set(datasets) == {entry["data"] for case_file in case_files for entry in case_file.values()}
    bundled_names = {file.name.removesuffix(".csv") for file in FIXTURES.joinpath("data").iterdir()}
    assert bundled_names == set(datasets) - {"diamond", "father.son", "oasis"}


def test_every_published_value_belongs_to_a_case():
    assert {case.name for case in cases() if case.published_values} == set(load_toml("published.toml"))
    (norris,) = cases("nist-norris")
    printed = {(value.quantity, value.index): value.printed for value in norris.published_values}
    assert printed["std_error", 1] == "0.429796848199937E-03"


@pytest.mark.parametrize(
    ("name", "column", "dtype"),
    [
        ("cars", "speed", "int64"),
        ("galton", "child", "float64"),
        ("airquality", "Ozone", "Int64"),
        ("survey", "ok", "bool"),
        ("gaps", "flag", "boolean"),
        ("gaps", "note", "str"),
        ("npk", "block", "category"),
    ],
)
def test_column_has_expected_dtype(name, column, dtype):
    assert dataset(name)[column].dtype == dtype


def test_declared_levels_keep_their_order():
    assert list(dataset("warpbreaks")["tension"].cat.categories) == ["L", "M", "H"]
    assert dataset("survey")["o"].cat.ordered


def test_only_na_is_missing():
    assert (dataset("label-spelled-none")["lining"] == "None").sum() == 4
    assert dataset("airquality")["Ozone"].isna().sum() == 37  # as R's summary(airquality) counts


def test_new_rows_keep_dates_and_unseen_levels():
    assert cases("date-predictor")[0].new["day"][0] == date(2024, 2, 29)
    assert "ferry" in cases("unseen-level-in-newdata")[0].new["mode"].tolist()


def test_modifying_case_data_does_not_affect_catalog():
    rows = cases("galton-line")[0].data
    rows.loc[0, "child"] = -1
    assert dataset("galton").loc[0, "child"] == 61.7


@pytest.mark.parametrize(("name", "message"), [("galtn", "no data set 'galtn'"), ("diamond", "summary statistics")])
def test_unknown_or_summarised_dataset_is_rejected(name, message):
    with pytest.raises(ParityError, match=message):
        dataset(name)


@pytest.mark.parametrize("summary", load_summary_statistics().values(), ids=load_summary_statistics())
def test_synthetic_rows_have_stored_statistics(summary):
    assert compute_exact_statistics(summary, summary.synthesize_rows()) == pytest.approx(
        get_stored_statistics(summary), rel=1e-15, abs=0
    )


@pytest.mark.skipif(not ORIGINAL_DATA_DIRECTORY, reason="PARITY_DATA does not name a directory with the original rows")
@pytest.mark.parametrize("summary", load_summary_statistics().values(), ids=load_summary_statistics())
def test_original_rows_have_stored_statistics(summary, monkeypatch):
    monkeypatch.setenv("PARITY_DATA", ORIGINAL_DATA_DIRECTORY)
    assert compute_exact_statistics(summary, summary.load_rows()) == get_stored_statistics(summary)


def test_case_origin_is_summary_statistics_before_download():
    (case,) = cases("oasis")
    assert (case.origin, case.private) == ("summary statistics", False)


def test_checksum_mismatch_fails_only_cases_that_use_file(data_directory):
    (data_directory / "oasis.csv").write_bytes(SYNTHETIC_CSV)
    with pytest.raises(ParityError, match=r"oasis\.csv does not have the checksum"):
        cases("oasis")
    assert cases("galton")


def test_nonexistent_data_directory_is_rejected(data_directory, monkeypatch):
    monkeypatch.setenv("PARITY_DATA", str(data_directory / "absent"))
    with pytest.raises(ParityError, match="not a directory"):
        cases("oasis")


@pytest.fixture
def server(monkeypatch):
    """Start a local HTTP server, and patch the catalog so that its only summarised data set is the served file."""
    state = SimpleNamespace(status=200, chunks=[SYNTHETIC_CSV], delay_seconds=0, requested_paths=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requested_paths.append(self.path)
            self.send_response(state.status)
            self.end_headers()
            for chunk in state.chunks:
                time.sleep(state.delay_seconds)
                self.wfile.write(chunk)

        def log_message(self, *_):
            pass

    datasets = {
        "oasis": replace(
            load_summary_statistics()["oasis"], address="a/rows.csv", sha256=hashlib.sha256(SYNTHETIC_CSV).hexdigest()
        )
    }
    monkeypatch.setattr(summaries, "load_summary_statistics", lambda: datasets)
    monkeypatch.setattr(listing, "load_summary_statistics", lambda: datasets)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.handle_error = lambda *_: None  # Some tests make the client close the connection early.
        state.url = f"http://127.0.0.1:{http_server.server_port}"
        monkeypatch.setenv("PARITY_DATA_URL", f"{state.url}/mirror/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        http_server.shutdown()


def test_download_adds_private_case(server, data_directory):
    assert download() == download() == [data_directory / "rows.csv"]
    assert server.requested_paths == ["/mirror/a/rows.csv"]
    synthetic_case, private_case = cases("oasis")
    assert (private_case.name, private_case.origin, private_case.private) == ("oasis-origin-rows", "rows", True)
    assert private_case.published_values == synthetic_case.published_values
    pd.testing.assert_frame_equal(private_case.data, pd.DataFrame({"T2": [1, 2, 4], "PD": [2.5, 2.0, 6.5]}))
    assert list_case_names("oasis-*-rows") == ["oasis-origin-rows"]


def test_download_replaces_corrupt_cached_file(server, data_directory, monkeypatch):
    monkeypatch.delenv("PARITY_DATA")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: data_directory / name)
    (path,) = download(server.url)
    path.write_text("damaged")
    assert download(server.url) == [data_directory / "lm-parity" / "data" / "rows.csv"]
    assert path.read_bytes() == SYNTHETIC_CSV
    assert server.requested_paths == ["/a/rows.csv"] * 2


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        ({"status": 404}, "404"),
        ({"chunks": [b"something else"]}, "checksum"),
        ({"chunks": [bytes(600_000)] * 2}, "more than 1,000,000 bytes"),
        ({"chunks": [b"x"] * 100, "delay_seconds": 0.05}, "timed out"),
    ],
)
def test_failed_download_writes_no_file(server, data_directory, monkeypatch, behaviour, message):
    vars(server).update(behaviour)
    if server.delay_seconds:
        monkeypatch.setattr(summaries, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(ParityError, match=message):
        download()
    assert list(data_directory.iterdir()) == []
