"""Stata, SPSS and SAS files, and haven's R files. `samples/make_samples.R` computes the expected values with haven."""

import datetime
import json
import struct
import tempfile
from compression import gzip, zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import parity
from parity import ParityError
from parity.files import source

SAMPLES = Path(__file__).with_name("samples")
EXPECTED = json.loads((SAMPLES / "expected.json").read_bytes())
SURVEY_FILES = [name for name in EXPECTED if name.startswith("survey")]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content)
        return parity.read_table(path, **options)

    return write_and_read


def load_sample(name):
    content = (SAMPLES / name).read_bytes()
    return gzip.decompress(content) if name.endswith(".gz") else content


@pytest.mark.parametrize("name", SURVEY_FILES)
def test_fits_match_haven_without_a_file_extension(read, name):
    data = read(load_sample(name))
    assert data.trust.isna().sum() == 9
    assert isinstance(data.day[1], datetime.date)
    for formula, expected in EXPECTED[name].items():
        coef = parity.lm(formula, data).coef
        expected_names, expected_values = zip(*expected, strict=True)
        assert tuple(coef.index) == expected_names
        np.testing.assert_allclose(coef, expected_values, rtol=1e-9)


def test_portable_file_is_read_and_its_truncation_is_refused(read, tmp_path):
    pyreadstat.write_por(pd.DataFrame({"Y": [1.5, 2.0, 4.0], "G": list("abc")}), path := tmp_path / "data.por")
    content = path.read_bytes()
    assert read(content).to_dict("list") == {"Y": [1.5, 2.0, 4.0], "G": list("abc")}
    with pytest.raises(ParityError, match="truncated"):
        read(content[: content.rindex(b"b") + 1])


def test_fraction_of_a_day_is_kept(read, tmp_path):
    pyreadstat.write_dta(pd.DataFrame({"day": [3653.5]}), path := tmp_path / "day.dta", variable_format={"day": "%td"})
    assert read(path.read_bytes()).day[0] == 0.5


def test_encoding_option_applies_to_file_that_declares_none(read, tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"g": ["a#"]}), path := tmp_path / "data.xpt")
    content = path.read_bytes().replace(b"a#", b"a\xe9")
    with pytest.raises(ParityError, match="`encoding`"):
        read(content)
    assert read(content, encoding="latin-1").g[0] == "aé"


@pytest.mark.parametrize(
    ("name", "byte_count"), [("survey.xpt", 80), ("survey.dta", 9), *((name, 100) for name in SURVEY_FILES)]
)
def test_truncated_file_is_refused(read, name, byte_count):
    with pytest.raises(ParityError, match="corrupt or truncated"):
        read(load_sample(name)[:-byte_count])


def test_file_that_crashes_the_decoder_is_refused_and_leaves_no_copy(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    content = bytearray(load_sample("survey.sav"))
    content[416] = 0  # the 1-based index of the variable that has value labels
    with pytest.raises(ParityError, match="corrupt or truncated"):
        read(content)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_stated_row_count_is_checked_before_reading(read):
    content = bytearray(load_sample("survey.sav"))
    struct.pack_into("<i", content, 80, 1_000_000_000)
    with pytest.raises(ParityError, match="spans 5,000,000,000 cells"):
        read(content)


def test_file_without_row_count_is_read_within_the_limit(read, monkeypatch):
    content = bytearray(load_sample("survey.sav"))
    struct.pack_into("<i", content, 80, -1)
    assert len(read(content)) == 24
    monkeypatch.setattr(source, "MAX_CELLS", 50)
    with pytest.raises(ParityError, match="the limit is 50"):
        read(content)


def test_zstd_content_is_limited_and_checked(read, monkeypatch):
    content = zstd.compress(b"y\n" + b"1\n" * 30_000)
    assert len(read(content)) == 30_000
    with pytest.raises(ParityError, match="compressed, but corrupt"):
        read(content[:-3])
    monkeypatch.setattr(source, "MAX_BYTES", 50_000)
    with pytest.raises(ParityError, match="limit of 50,000 bytes"):
        read(content)


@pytest.mark.parametrize("option", [{"table": "one"}, {"na_values": 99}, {"encoding": "utf-9"}])
def test_inapplicable_option_is_refused(read, option):
    with pytest.raises(ParityError, match=next(iter(option))):
        read(load_sample("survey.dta"), **option)
