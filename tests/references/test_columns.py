"""The two implementations of the type rules, for R and for `lm`, agree and share no code."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import parity
from parity.data.columns import ColumnSource
from parity.data.vectors import Factor
from parity.references.r.columns import TableSerializer
from parity.references.r.live import get_live_r
from parity.references.r.request import build_request
from parity.references.r.serialization import make_setting
from parity.references.recordings.case_hash import compute_case_hash

from .column_samples import TABLES, UNHASHED_TABLES

# Computed by the release that defined format 1. They must never be regenerated from the current code.
FORMAT_1_HASHES = json.loads((Path(__file__).with_name("recordings") / "format-1-hashes.json").read_bytes())
R_CLASS_BY_KIND = {"double": "numeric", "text": "character", "date": "Date", "time": "POSIXct", "duration": "difftime"}


@pytest.mark.live_r
@pytest.mark.parametrize("table_name", TABLES | UNHASHED_TABLES)
def test_r_receives_the_column_that_lm_uses(table_name):
    table = (TABLES | UNHASHED_TABLES)[table_name]
    serializer = TableSerializer("data", table)
    entries = [serializer.serialize_column(name) for name in serializer.column_names]
    response = get_live_r().send_request([make_setting("task", "echo"), *entries])
    source = ColumnSource(table)
    column = {name: source[name] for name in source.names}["v"]

    expected_class = R_CLASS_BY_KIND.get(column.kind, column.kind)
    if isinstance(column, Factor):
        assert response["levels"]["v"] == column.levels
        assert response["values"]["v"] == tuple(column.levels[code] for code in column.codes if code >= 0)
        np.testing.assert_array_equal(response["missing"]["v"], column.codes < 0)
    else:
        numbers = column.data[:]
        np.testing.assert_array_equal(response["values"]["v"], numbers, strict=True)
        if numbers.ndim == 2:
            expected_class = "matrix"
        elif column.kind == "integer" and np.nanmax(np.abs(numbers)) >= 2**31:
            expected_class = "numeric"
    assert response["classes"]["v"] == (expected_class,)


@pytest.mark.parametrize("table_name", TABLES)
def test_format_1_case_hash_is_frozen(table_name):
    case = parity.Case("sample", "v ~ .", TABLES[table_name])
    assert compute_case_hash(build_request(case)) == FORMAT_1_HASHES[table_name]


def test_recording_of_merged_categories_is_stale():
    case = parity.Case("sample", "v ~ .", pd.DataFrame({"v": pd.Categorical([0.3, 0.1 + 0.2, 1.0])}))
    assert compute_case_hash(build_request(case)) != FORMAT_1_HASHES["categories with equal labels"]


def test_serializer_refuses_different_indexes():
    serializer = TableSerializer("data", {"u": pd.Series([1, 2], ["a", "b"]), "v": pd.Series([3, 4], ["b", "a"])})
    serializer.serialize_column("u")
    with pytest.raises(parity.ParityError, match="u and v have different pandas indexes"):
        serializer.serialize_column("v")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"v": [1, "a"]}, "row 2 holds 'a'"),
        ({"v": pd.Series([[1], [2]])}, "not numbers, text or dates"),
        ({"v": [1j]}, "not all numbers"),
        ({"v": np.zeros((2, 0))}, "has no columns"),
        ({"v": np.zeros((2, 2, 2))}, "must be a column"),
        ({"v": pd.DataFrame({"a": ["text"]})}, "its column 'a'"),
        (pd.DataFrame([[1, 2]], columns=["v", "v"]), "more than one column"),
        ([1, 2], "not list"),
        (pa.table({"v": [[1], [2]]}), "not numbers, text or dates"),
        (pa.table({"v": [{"a": 1}]}), "not numbers, text or dates"),
        (pa.table({"v": [b"a"]}), "not all numbers"),
        (pa.table({"v": pa.array([(1, 0, 0)], pa.month_day_nano_interval())}), "not all numbers"),
        (pa.table([[1], [2]], names=["v", "v"]), "cannot be read"),
    ],
)
def test_both_implementations_reject_invalid_column(table, message):
    with pytest.raises(parity.ParityError, match=message):
        TableSerializer("data", table).serialize_column("v")
    with pytest.raises(parity.ParityError):
        ColumnSource(table)["v"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contrasts": {"g": "system"}}, "contrast 'system' is not supported"),
        ({"contrasts": {"g": [["a"]]}}, "matrix of numbers"),
        ({"contrasts": {"g": 1}}, "matrix of numbers"),
        ({"na_action": "pass"}, "na_action must be one of"),
    ],
)
def test_request_rejects_invalid_option(options, message):
    with pytest.raises(parity.ParityError, match=message):
        build_request(parity.Case("invalid", "y ~ g", pd.DataFrame({"y": [1.0], "g": ["a"]}), **options))


def test_serializer_and_case_hash_do_not_import_the_implementation():
    program = "import sys, parity.references.r.columns, parity.references.recordings.case_hash; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "parity.references.r.columns" in modules
    assert [name for name in modules if name.startswith(("parity.data", "parity.design", "parity.formula"))] == []
