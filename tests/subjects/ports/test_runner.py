"""`run_port` runs a program as its author would, and collects its fits."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import numpy as np
import pytest

from parity.errors import ParityError
from parity.subjects.ports.runner import run_port

PORT = """\
import enum, sys
import numpy as np, pandas as pd, parity
import statsmodels.api as sm, statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.outliers_influence import variance_inflation_factor
import helpers
data = pd.read_csv("rows.csv")
fit = smf.ols("np.log(y) ~ x", data).fit()  # first
fit = (
    smf.ols("y ~ x", data)
    .fit()  # second
)
fit.get_influence().dffits
fit.remove_data()
fit = None
fits = {name: parity.lm("y ~ x", rows) for name, rows in data.groupby("g")}  # groups
for name, visitor in fits.items():
    pass
by_town = helpers.fit_model(data)
X, y = data[["x"]].to_numpy(copy=True), data.y.to_numpy(copy=True)
print(sm.OLS(y, X).fit().params)  # unassigned
model = LinearRegression(copy_X=False)
model.fit(X, y, sample_weight=data.y)  # overwrites
y[:] = 0
pipeline = make_pipeline(StandardScaler(), LinearRegression()).fit(data[["x"]], data.y)  # pipeline
data.groupby("g").apply(lambda rows: smf.ols("x ~ y", rows).fit().params)  # apply
cross_val_score(LinearRegression(), X, data.y, cv=2)
variance_inflation_factor(sm.add_constant(data[["x", "y"]]).to_numpy(), 1)
generalized = smf.glm("y ~ x", data).fit()
ridge = Ridge().fit(X, y)
Group = enum.StrEnum("Group", "a b")
smf.ols("y ~ C(g)", data.assign(g=pd.Series([*map(Group, data.g)], dtype=object))).fit()  # enumeration
data["y"] = 0
sys.exit(0)
"""
HELPERS = """\
import statsmodels.formula.api as smf
def fit_model(data):
    local_fit = smf.ols("y ~ g", data).fit()
    return local_fit
"""
X_VALUES, Y_VALUES = [1, 2, 3, 4, 5, 6], [2, 3, 7, 8, 9, 15]


def write_port(directory, source):
    path = directory / "port.py"
    path.write_text(dedent(source))
    return path


@pytest.fixture(scope="module")
def port_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("port")
    rows = [f"{x},{y},{g}" for x, y, g in zip(X_VALUES, Y_VALUES, "ababab", strict=True)]
    (directory / "rows.csv").write_text("\n".join(["x,y,g", *rows]).replace("\n1,", "\n1.0,"))
    (directory / "helpers.py").write_text(HELPERS)
    with ThreadPoolExecutor() as executor:
        return executor.submit(run_port, write_port(directory, PORT)).result()


def find_models(port_run, comment):
    (line,) = [number for number, text in enumerate(PORT.splitlines(), 1) if text.endswith(f"# {comment}")]
    return [model for model in port_run.models if (model.location.path, model.location.line) == (port_run.path, line)]


def test_only_fits_of_port_are_collected_with_their_names(port_run):
    assert [model.variable_names for model in port_run.models] == [
        ("fit",),
        ("fit",),
        ('fits["a"]',),
        ('fits["b"]',),
        ("local_fit", "by_town"),
        (),
        ("model",),
        ("pipeline",),
        (),
        (),
        (),
    ]
    assert [fit.variable_names for fit in port_run.other_fits] == [("generalized",), ("ridge",)]


def test_fits_have_their_lines(port_run):
    expected_counts = {"first": 1, "second": 1, "groups": 2, "unassigned": 1, "pipeline": 1, "apply": 2}
    assert {comment: len(find_models(port_run, comment)) for comment in expected_counts} == expected_counts
    location = port_run.models[4].location
    assert (location.path.name, location.line) == ("helpers.py", 3)


@pytest.mark.parametrize("comment", ["second", "overwrites"])
def test_data_is_as_at_fit_time(port_run, comment):
    (model,) = find_models(port_run, comment)
    assert model.data.design.T.tolist() == [[1] * 6, X_VALUES]
    assert model.data.response.ravel().tolist() == Y_VALUES
    assert not [value for value in model.values.values() if isinstance(value, Exception)]


def test_formula_is_translated_with_variables_of_port(port_run):
    assert find_models(port_run, "first")[0].formula == "log(y) ~ x"


def test_no_file_is_left(port_run):
    names = {path.name for path in port_run.path.parent.iterdir()}
    assert names - {"__pycache__"} == {"port.py", "helpers.py", "rows.csv"}


def test_port_runs_as_main_without_libraries(tmp_path):
    source = """
        import os, sys, __main__
        assert __name__ == "__main__" and __main__.__file__ == __file__ and sys.argv == ["port.py"]
        assert sys.path[0] == os.getcwd() == os.path.dirname(os.path.realpath(__file__))
        assert sys.stdin.read() == "" and os.environ["MPLBACKEND"] == "agg" and os.getpgrp() == os.getpid()
        assert not {"numpy", "pandas", "statsmodels", "sklearn", "pyfixest", "matplotlib"} & sys.modules.keys()
        print("done")
    """
    result = run_port(write_port(tmp_path, source))
    assert (result.models, result.output) == ((), "done\n")


def test_collection_changes_neither_random_state_nor_libraries(tmp_path):
    source = """
        import sys, warnings, numpy as np, parity
        data = parity.dataset("cars")
        warnings.simplefilter("error")
        np.random.seed(1)
        parity.lm("dist ~ speed", data)
        assert not {"statsmodels", "sklearn", "pyfixest", "matplotlib", "patsy", "formulaic"} & sys.modules.keys()
        print(np.random.random())
    """
    result = run_port(write_port(tmp_path, source))
    assert len(result.models) == 1
    assert float(result.output) == np.random.RandomState(1).random()


def test_pyfixest_fits_are_collected_before_lean_deletes_their_data(tmp_path):
    source = """
        import parity, pyfixest
        data = parity.dataset("cars").assign(g=list("ab") * 25)
        lean = pyfixest.feols("dist ~ speed", data, lean=True)
        pyfixest.feols("dist ~ speed", data, split="g")
        absorbed = pyfixest.feols("dist ~ speed | g", data)
    """
    result = run_port(write_port(tmp_path, source))
    assert [(model.variable_names, len(model.data.design)) for model in result.models] == [
        (("lean",), 50),
        ((), 25),
        ((), 25),
    ]
    (other_fit,) = result.other_fits
    assert (other_fit.variable_names, other_fit.location.line) == (("absorbed",), 6)
    assert "absorbed effects" in other_fit.reason


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import json\njson.loads('')", r"port\.py, line 2: .*JSONDecodeError: Expecting value"),
        ("x = 1\nx = = 2", r"port\.py, line 2: SyntaxError"),
        ("import sys\nsys.exit(3)", r"port\.py, line 2: the port exited with status 3"),
        ("import sys\nsys.exit('no data')", "status 1: no data"),
        ("import os\nos._exit(0)", "status 0 before its models were collected"),
        ("import os\nos._exit(7)", "status 7"),
        ("import os\nos.abort()", "signal SIGABRT"),
        ("input()", "line 1: EOFError"),
    ],
)
def test_failure_names_its_cause(tmp_path, source, message):
    with pytest.raises(ParityError, match=message):
        run_port(write_port(tmp_path, source))


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(ParityError, match="no such file"):
        run_port(tmp_path / "absent.py")


def test_fit_count_is_limited(tmp_path):
    source = "from sklearn.linear_model import LinearRegression\n"
    source += "for _ in range(1001): LinearRegression().fit([[1], [2]], [1, 2])"
    with pytest.raises(ParityError, match="line 2: the port fits more than 1,000 models"):
        run_port(write_port(tmp_path, source))


def test_timeout_is_an_error(tmp_path):
    with pytest.raises(ParityError, match=r"exceeded the timeout of 0\.2 s"):
        run_port(write_port(tmp_path, "import time; time.sleep(60)"), timeout=0.2)


def test_cancellation_kills_children(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    source = "import subprocess; subprocess.run('echo started; sleep 600', shell=True, stdout=open('pipe', 'w'))"
    cancel_event = threading.Event()
    with ThreadPoolExecutor() as executor:
        future = executor.submit(run_port, write_port(tmp_path, source), cancel_event=cancel_event)
        with (tmp_path / "pipe").open() as pipe:
            assert pipe.readline() == "started\n"
            cancel_event.set()
            assert pipe.read() == ""  # the pipe ends only when the child has ended
        with pytest.raises(ParityError, match="cancelled"):
            future.result()
