"""Committed recordings keep replaying. The files in recordings/ must never be recorded again."""

import datetime
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import parity
from parity.references.recordings.encoding import decode_values, encode_values
from parity.references.recordings.store import RecordingStore
from parity.subjects import resolve_subject
from parity.verify.check import check_case
from parity.verify.recordings.model_reference import compute_recorded_result

RECORDINGS = Path(__file__).with_name("recordings")

DATA = pd.DataFrame(
    {
        "y": [2.5, 3.1, 7.0, 8.2, None, 13.9, 4.4, 9.0, 1.5, 6.25, 5.0, 11.0, 3.0, 7.5],
        "k": range(14),
        "g": list("baéabébaaébbaé"),
        "o": pd.Categorical(list("lhhlhllhlhhllh"), ["l", "h"], ordered=True),
        "ok": [True, False, False] * 4 + [True, True],
        "day": [datetime.date(2024, 1, 1 + index**2 % 29) for index in range(14)],
        "w": [1.0, 2.0] * 7,
    }
)
CASE = parity.Case(
    "every kind of column and option",
    "y ~ I(k - mean(k)) + g + o + ok + day",
    DATA,
    weights="w",
    subset="k > 0",
    offset="w",
    na_action="exclude",
    contrasts={"g": "contr.sum", "o": [[1], [-2]]},
    new=DATA[:2],
    nested="y ~ g",
)


@pytest.fixture(params=["format-1.json", "format-2/*.json"])
def sample_path(request, tmp_path):
    (source_path,) = RECORDINGS.glob(request.param)
    (directory := tmp_path / "test_model").mkdir()
    return Path(shutil.copy(source_path, directory))


def make_reference(path):
    return partial(compute_recorded_result, RecordingStore((path.parent,), "the command"))


def test_sample_replays_every_quantity(sample_path):
    findings = check_case(CASE, resolve_subject("parity"), make_reference(sample_path))
    names_by_verdict = {
        verdict: {finding.quantity for finding in findings if finding.verdict == verdict}
        for verdict in ("agrees", "closer")
    }
    assert {finding.reference for finding in findings} == {"R 4.5.3, recorded"}
    assert names_by_verdict["closer"] == {"predict", "predict_se", "confidence_interval", "prediction_interval"}
    assert len(names_by_verdict["agrees"]) == 39


def test_sample_detects_errors_that_cancel_in_a_sum_over_rows(sample_path):
    values = parity.ask("parity", CASE)
    values["residuals"] = values["residuals"] + 1e-6 * np.r_[11, 0, -1, np.zeros(10)]  # the weights are 1, 6 and 11
    findings = check_case(CASE, parity.Subject("wrong", lambda _: values), make_reference(sample_path))
    assert [finding.quantity for finding in findings if finding.fails] == ["residuals"]


@pytest.mark.parametrize(
    ("change_text", "problem"),
    [
        (lambda text: text.replace("3.8945", "3.8946"), "has been edited"),
        (lambda text: text.replace("learns", "forgets"), "has been edited"),
        (lambda text: text[:700], "is damaged"),
    ],
)
def test_changed_sample_is_an_error(sample_path, change_text, problem):
    sample_path.write_text(change_text(sample_path.read_text()))
    with pytest.raises(parity.ParityError, match=f"{problem}.*run `the command`"):
        make_reference(sample_path)(CASE, ["coef"])


def test_sample_survives_other_line_endings(sample_path):
    sample_path.write_bytes(sample_path.read_bytes().replace(b"\n", b"\r\n"))
    assert make_reference(sample_path)(CASE, ["coef"]).values["sigma"] == 3.894596862337719


@pytest.mark.parametrize(
    "value", [(), ("Inf",), np.zeros((0, 2)), np.array(0.1), np.array([[np.nan, np.inf], [-np.inf, 1e300]])]
)
def test_encoding_keeps_type_shape_and_bits(value):
    decoded = decode_values(encode_values({"value": value}))["value"]
    assert type(decoded) is type(value)
    np.testing.assert_array_equal(decoded, value, strict=True)
