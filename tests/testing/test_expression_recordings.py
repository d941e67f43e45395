"""The recording, replay and staleness of `r_script` and `r_code`."""

import json
import shutil

import numpy as np
import pandas as pd
import platformdirs
import pytest

import parity
from parity.errors import ParityError
from parity.references.recordings.expression_inputs import DataFingerprint
from tests.testing.test_recording_workflow import list_recordings, run_pytest  # noqa: F401

pytest_plugins = ["pytester"]

CACHE_DIRECTORY = platformdirs.user_cache_dir()
SCRIPT = """cat("run\\n", file = "runs.log", append = TRUE)
rows <- read.csv("rows.csv")
line <- lm(y ~ x, rows)
"""
ROWS = "x,y\n1,2.25\n2,3.5\n3,7.125\n4,8.75\n5,9.625\n6,14.375\n"
TESTS = """
import numpy as np, pandas as pd, parity, statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

rows = pd.DataFrame({"x": range(1, 7), "y": [2.25, 3.5, 7.125, 8.75, 9.625, 14.375]})

def test_value():
    parity.assert_matches_r(rows.y.mean(), r_script="analysis.R", r_code="mean(rows$y)")

def test_named_model():
    parity.assert_matches_r(parity.lm("y ~ x", rows), r_script="analysis.R", r_code="line")
    parity.assert_matches_r(smf.ols("y ~ x", rows).fit(), r_script="analysis.R", r_code="line")
    fit = LinearRegression().fit(rows[["x"]], rows.y)
    parity.assert_matches_r(fit, r_script="analysis.R", r_code="line", data=rows, response="y")

def test_only_model():
    parity.assert_matches_r(parity.lm("y ~ x", rows), r_script="analysis.R")

def test_data():
    data = rows
    parity.assert_matches_r(data.y.std(), r_code="sd(data$y)", data=data)
"""


def replace_text(path, old, new):
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", CACHE_DIRECTORY)  # pytester changes HOME, under which the private R is found
    directory = pytester.mkdir("project")
    for name, text in {"analysis.R": SCRIPT, "rows.csv": ROWS, "test_port.py": TESTS}.items():
        (directory / name).write_text(text)
    return directory


@pytest.mark.live_r
def test_recordings_replay_until_an_input_changes(pytester, project, run_pytest, monkeypatch):  # noqa: F811
    run_pytest("--record-r").assert_outcomes(passed=4)
    assert (project / "runs.log").read_text() == "run\n"
    texts = [(pytester.path / path).read_text() for path in list_recordings(pytester)]
    assert sorted(json.loads(text)["kind"] for text in texts) == ["expression", "script", "script", "script"]
    assert not any("14.375" in text or str(project) in text for text in texts)
    monkeypatch.setattr("parity.testing.expression_assertion.open_session", lambda *_: pytest.fail("R was started"))

    def run_edited_copy(name, edits):
        copy = shutil.copytree(project, pytester.path / name)
        for file_name, old, new in edits:
            (copy / file_name).unlink() if old is None else replace_text(copy / file_name, old, new)
        return run_pytest(name)

    harmless_edits = [
        ("analysis.R", "\n", "\r\n"),
        ("rows.csv", None, None),
        ("test_port.py", "data = rows", "data = rows.assign(y=np.nextafter(rows.y, 0))"),
    ]
    result = run_edited_copy("moved", harmless_edits)
    result.assert_outcomes(passed=4)
    result.stdout.no_fnmatch_line("*unused recordings*")
    for name, edit, failure_count, message in [
        ("script", ("analysis.R", "y ~ x", "y ~ x + 0"), 3, "*stale: analysis.R has been edited*--record-r*"),
        ("file", ("rows.csv", "2.25", "2.26"), 3, "*stale: R read rows.csv*"),
        ("code", ("test_port.py", "sd(data", "mad(data"), 1, "*stale because r_code*"),
        ("data", ("test_port.py", "data = rows", "data = rows.assign(y=rows.y + 1e-9)"), 1, "*stale: `data`*"),
        ("model", ("test_port.py", 'ols("y ~ x", rows)', 'ols("y ~ x", rows[1:])'), 1, "*statsmodels fit fails*"),
        ("port", ("test_port.py", "rows.y.mean()", "rows.y.median()"), 1, "*value: 7.9375, expected 7.604*"),
    ]:
        result = run_edited_copy(name, [edit])
        result.assert_outcomes(passed=4 - failure_count, failed=failure_count)
        result.stdout.fnmatch_lines([message])


@pytest.mark.live_r
def test_failing_script_runs_once(project, run_pytest):  # noqa: F811
    replace_text(project / "analysis.R", "lm(y ~ x, rows)", 'stop("bad rows")')
    result = run_pytest("--record-r", "-k", "not test_data")
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*line 3: bad rows*"] * 3)
    assert (project / "runs.log").read_text() == "run\n"


@pytest.mark.live_r
@pytest.mark.usefixtures("project")
def test_oversized_result_is_not_written(pytester, run_pytest):  # noqa: F811
    pytester.makepyfile("import parity\ndef test_large(): parity.assert_matches_r('', r_code='strrep(\"a\", 1e7)')")
    run_pytest("--record-r", "-k", "test_large").stdout.fnmatch_lines(["*too large to record*10 MB*"])
    assert not (pytester.path / "r_answers").exists()


@pytest.mark.live_r
def test_script_with_several_models_lists_them(tmp_path):
    (tmp_path / "two.R").write_text("first <- lm(dist ~ speed, cars)\nlm(dist ~ 1, cars)\n")
    with pytest.raises(ParityError, match=r"fits 2 models.*first, unassigned at line 2"):
        parity.assert_matches_r([1], r_script=tmp_path / "two.R", against="r")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"r_code": "1", "against": "exact"}, "only R can evaluate"),
        ({"r_code": "1", "formula": "y ~ x"}, "no 'formula'"),
        ({"r_code": "1", "weights": "w"}, "no 'weights'"),
        ({"r_code": "1", "declared": "value"}, "declared must map"),
        ({"r_code": " "}, "r_code must be a string"),
        ({"r_code": "1", "rtol": -1}, "rtol must be"),
        ({"r_script": "absent.R"}, "is not a file: it is relative to .*testing"),
        ({"r_code": "1 + 1"}, "is missing.*pytest --record-r"),
    ],
)
def test_invalid_arguments_are_explained(arguments, message):
    with pytest.raises(ParityError, match=message):
        parity.assert_matches_r(1, **arguments)


def test_rounded_digests_ignore_only_the_last_bits():
    def share_digest(first, second):
        digests = [
            DataFingerprint.from_table(pd.DataFrame({"x": x})).compute_rounded_digests() for x in (first, second)
        ]
        return not set(digests[0]).isdisjoint(digests[1])

    values = np.append(np.random.default_rng(0).normal(size=10_000), [0, 1, -2, 1e-30])
    assert share_digest(values, np.nextafter(values, np.inf))
    assert not share_digest(values, np.append(values[:-1], 1e-30 * (1 + 1e-10)))
    assert not share_digest([1e15], [1e15 + 1])
