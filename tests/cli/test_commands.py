"""The `parity` command: in this process where that is enough, and in its own where the surroundings matter."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

import pytest

import parity
from parity.cli import main

WRONG_SLOPE = """
import numpy as np

def fit(x, y):
    slope = np.corrcoef(x, y)[0, 1] * x.std() / y.std()
    return y.mean() - slope * x.mean(), slope

def undefined(x, y):
    return np.nan, np.inf

def raises(x, y):
    raise ValueError("<b>\\x1b[31m\\0")
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    parity.dataset("cars").to_csv("cars.csv", index=False)
    Path("wrong_slope.py").write_text(WRONG_SLOPE)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(arguments)
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def fixtures(directory):
    """A copy, which `python -m parity` finds first since it is in the current directory."""
    return Path(
        shutil.copytree(Path(str(files("parity_fixtures") / "published.toml")).parent, directory / "parity_fixtures")
    )


def run_process(*arguments, stdout=subprocess.PIPE, **environment):
    command = [sys.executable, "-m", "parity", *arguments]
    return subprocess.run(command, env=os.environ | environment, stdout=stdout, stderr=subprocess.PIPE, text=True)


def make_environment_without_r():
    return {"PARITY_R": "private", "XDG_CACHE_HOME": str(Path("empty").resolve())}


def replace_text(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def read_strict_json(path):
    return json.loads(Path(path).read_text(), parse_constant=pytest.fail)


def test_check_passes_without_r_in_at_most_40_lines():
    process = run_process("check", **make_environment_without_r())
    assert (process.returncode, process.stderr) == (0, "")
    lines = process.stdout.splitlines()
    assert len(lines) <= 40
    assert lines[-1].startswith("PASSED")
    assert "\x1b" not in process.stdout
    for figure in ("0.6463", "46.13535", "0.4587624", "3721.0249", "1005.5225", "summary statistics"):
        assert figure in process.stdout


def test_wrong_slope_fails(run):
    status, out, _ = run("check", "--subject", "wrong_slope.py:fit", "-k", "galton-reversed")
    assert status == 1
    assert "✗" in out
    assert "parity.ask('wrong_slope:fit', case)" in out


def test_edited_published_figure_fails(fixtures):
    replace_text(fixtures / "published.toml", '"0.6463"', '"0.6464"')
    process = run_process("check", "-k", "galton")
    assert process.returncode == 1
    assert "a published figure is not reproduced" in process.stdout


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("data/galton.csv", "61.7", "61.8", "is stale"),
        ("cases/lectures.toml", '"child ~ parent"', '"child ~ parent - 1"', "is stale"),
        ("recorded/galton-line.json", "23.9415", "23.9416", "has been edited"),
    ],
)
def test_edited_fixture_is_an_error(fixtures, file, old, new, message):
    replace_text(fixtures / file, old, new)
    process = run_process("check", "-k", "galton")
    assert process.returncode == 2
    assert message in process.stderr
    assert "`parity record`" in process.stderr


@pytest.mark.live_r
def test_record_restores_missing_recording(fixtures):
    (fixtures / "recorded" / "women-line.json").unlink()
    assert run_process("record", "--check", "-k", "women").returncode == 2
    assert run_process("record", "-k", "women").returncode == 0
    assert run_process("check", "-k", "women").returncode == 0


@pytest.mark.live_r
def test_catalog_recordings_match_live_r(run):
    assert run("record", "--check")[0] == 0


def test_user_model_without_r_suggests_install_and_exact():
    process = run_process("check", "cars.csv", "dist ~ speed", **make_environment_without_r())
    assert process.returncode == 2
    assert "parity install-r" in process.stderr
    assert "--against exact" in process.stderr
    assert (
        run_process(
            "check", "cars.csv", "dist ~ speed", "--against", "exact", **make_environment_without_r()
        ).returncode
        == 0
    )


@pytest.mark.parametrize("against", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
def test_user_model_is_checked(run, against):
    model = "check", "cars.csv", "dist ~ speed", "--against", against
    assert run(*model, "--weights", "1 / speed", "--subset", "dist > 10")[0] == 0
    assert run(*model, "--weights", "1 / speed", "--subject", "sklearn")[0] == 0
    assert run(*model, "--subject", "wrong_slope:fit")[0] == 1
    status, out, _ = run(*model, "--subject", "numpy", "--weights", "speed")
    assert (status, out.splitlines()[-1]) == (2, "NOTHING WAS COMPARED: 1 unsupported")


def test_reports_omit_user_rows_and_snippet_reads_user_file(run):
    Path("pay.csv").write_text(
        "pay,age,name\n70123.5,51717,Ann\n81234.5,52727,Bob\n92345.5,53737,Cy\n63456.5,54747,Di\n"
    )
    outputs = "--json", "r.json", "--junit", "r.xml", "--html", "r.html"
    status, out, _ = run(
        "check", "pay.csv", "pay ~ I(age^1)", "--subject", "statsmodels", "--against", "exact", *outputs
    )
    assert status == 1
    for report in (out, *(Path(name).read_text(encoding="utf-8") for name in outputs[1::2])):
        assert "XOR" in report
        # A match must start a number: the digits of a tolerance can contain any cell by chance.
        assert not re.findall(r"(?<![\d.])(?:70123\.5|92345\.5|51717|52727|53737|54747|Bob)", report)
    snippet = next(
        finding["python_snippet"]
        for finding in read_strict_json("r.json")["findings"]
        if finding["verdict"] == "differs"
    )
    shown = []
    exec(snippet, {"print": shown.append})
    assert shown[0][0, 1] == 51717 ^ 1


@pytest.mark.parametrize(
    ("subject", "status", "element"),
    [("numpy", 0, "skipped"), ("wrong_slope:undefined", 1, "failure"), ("wrong_slope:raises", 1, "error")],
)
def test_json_and_junit_report_the_same_findings(run, subject, status, element):
    actual, out, _ = run("check", "--subject", subject, "-k", "galton", "--json", "r.json", "--junit", "r.xml")
    report, suite = read_strict_json("r.json"), ElementTree.parse("r.xml").find("testsuite")
    assert (actual, report["exit_status"], report["format"]) == (status, status, 1)
    assert all({"case", "quantity", "verdict"} <= finding.keys() for finding in report["findings"])
    assert int(suite.get("tests")) == len(report["findings"]) == sum(report["counts"].values())
    assert (int(suite.get("failures")), int(suite.get("errors"))) == (
        report["counts"]["differs"],
        report["counts"]["error"],
    )
    assert suite.find(f"testcase/{element}") is not None
    assert "\x1b" not in out


def test_junit_fails_when_nothing_is_compared(run):
    assert run("check", "--subject", "scipy", "-k", "longley", "--junit", "r.xml")[0] == 2
    assert ElementTree.parse("r.xml").find("testsuite").get("errors") == "1"


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_terminal_gets_colour_unless_no_color_is_set(no_color, coloured):
    controller, terminal_device = pty.openpty()
    run_process("check", "-k", "women", stdout=terminal_device, NO_COLOR=no_color, TERM="xterm")
    os.close(terminal_device)
    with os.fdopen(controller, "rb", buffering=0) as terminal:
        assert (b"\x1b[" in terminal.read(65536)) == coloured


def test_help_imports_no_numeric_library():
    process = run_process("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "parity.cli" in imported
    assert not imported & {"numpy", "pandas", "scipy", "hypothesis", "pytest"}
    assert "install-r" in process.stdout


def test_list(run):
    status, out, _ = run("list")
    assert status == 0
    assert {"statsmodels", "galton-line", "row-order", "std_error"} <= set(out.split())
    assert "galton-line" not in run("list", "subjects")[1]


def test_laws_option_adds_law_findings(run):
    assert run("check", "--subject", "parity-line", "-k", "women", "--laws", "--json", "r.json")[0] == 0
    assert "law-row-order" in {finding["case"] for finding in read_strict_json("r.json")["findings"]}


def test_compare_writes_a_section_for_each_library(run):
    assert run("compare", "-o", "libraries.md")[0] == 0
    page = Path("libraries.md").read_text(encoding="utf-8")
    assert all(f"## {name}\n" in page for name in ("statsmodels", "sklearn", "numpy", "scipy", "pyfixest"))
    assert "## parity\n" not in page


def test_fit_prints_r_summary(run):
    status, out, _ = run("fit", "cars.csv", "dist ~ speed")
    assert status == 0
    assert "speed         3.9324     0.4155   9.464 1.49e-12 ***" in out
    assert "Residual standard error: 15.38 on 48 degrees of freedom" in out


def test_fit_with_every_option(run):
    """Two groups, so that each number follows from their weighted means: 2.5 and 11."""
    Path("d.csv").write_text(
        "y;shop;w\n1,0;né;1\n3,0;né;3\n10,0;07;1\n12,0;07;1\n;07;1\n99,5;07;1\n", encoding="latin-1"
    )
    Path("new.csv").write_text("shop;y\n07;?\n07;?\n")
    options = "--weights", "w", "--subset", "is.na(y) | y < 50", "--decimal", ",", "--encoding", "latin-1", "--anova"
    outputs = "--predict", "new.csv", "--plot", "p.png", "--json", "fit.json"
    status, out, _ = run("fit", "d.csv", "y ~ factor(shop)", *options, *outputs)
    assert status == 0
    assert all(part in out for part in ("1 observation deleted", "Analysis of Variance Table", "Predictions:"))
    results = read_strict_json("fit.json")
    assert results["coef"] == pytest.approx({"(Intercept)": 11, "factor(shop)né": -8.5}, rel=1e-14)
    assert (results["rows_used"], results["rows_dropped"]) == (4, 1)
    assert results["anova"][-1]["sum_sq"] == pytest.approx(5, rel=1e-14)
    assert [row["fit"] for row in results["predictions"]] == pytest.approx([11, 11], rel=1e-14)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_plots_label_rows_as_r_does(run):
    assert run("fit", "cars.csv", "dist ~ speed", "--plot", "p.svg")[0] == 0
    assert all(f"<!-- {row} -->" in Path("p.svg").read_text("utf-8") for row in (23, 35, 39, 49))


def test_fit_warns_of_an_aliased_column(run):
    status, _, err = run("fit", "cars.csv", "dist ~ speed + I(2 * speed)", "--json", "fit.json")
    assert status == 0
    assert err.startswith("warning: ")
    assert read_strict_json("fit.json")["coef"]["I(2 * speed)"] is None


def test_fit_warns_of_labels_that_look_alike(run):
    Path("d.csv").write_text("y,shop\n1,north\n2,North.\n4,south\n3,south\n")
    assert "'north' and 'North.'" in run("fit", "d.csv", "y ~ shop")[2]


@pytest.mark.parametrize("arguments", [(), ("cars.csv",), ("cars.csv", "speed", "dist"), ("cars.csv", "dist ~ speed")])
def test_explore(run, arguments):
    assert run("explore", *arguments)[0] == 0
    assert ("speed" if arguments else "parent") in Path("explore.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("check", "-k", "zzz"), "no case matches"),
        (("check", "--subject", "wrong_slope:fitt"), "cannot load"),
        (("check", "--weights", "w"), "your own model"),
        (("check", "cars.csv"), "give a formula"),
        (("check", "cars.csv", "dist ~ sped", "--subject", "statsmodels"), "no column 'sped'"),
        (("check", "cars.csv", "dist ~ speed", "--against", "recorded"), "apply to the catalog"),
        (("check", "cars.csv", "dist ~ speed", "--json", "cars.csv"), "would lose data"),
        (("declare", "--subject", "scipy", "-k", "longley"), "nothing was compared"),
        (("fit", "absent.csv", "y ~ x"), "absent.csv"),
        (("fit", "cars.csv", "dist ~ speed", "--weights", "w"), "no column 'w'"),
        (("fit", "cars.csv", "dist ~ speed", "--plot", "p.doc"), "picture format"),
        (("fit", "cars.csv", "dist ~ speed", "--json", "."), "cannot write"),
        (("fit", "cars.csv", "dist ~ speed", "--table", "Sheet1"), "Sheet1"),
        (("explore", "cars.csv", "speed"), "name two columns"),
    ],
)
def test_invalid_input_gives_one_line_error(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("table", "message"),
    [('case = "x"', "has a reason"), ('reason = "x"\nquantity = "coef"', "has a reason"), ("reason = ", "cannot read")],
)
def test_bad_declaration_is_an_error(run, table, message):
    Path("pyproject.toml").write_text(f"[[tool.parity.declared]]\n{table}\n")
    status, _, err = run("check", "-k", "women")
    assert status == 2
    assert message in err


def test_wildcard_declaration_is_obsolete_only_in_a_full_run(run):
    Path("pyproject.toml").write_text('[[tool.parity.declared]]\nreason = "once"\nquantities = ["coef"]\n')
    assert run("check", "-k", "women")[0] == 0
    status, out, _ = run("check")
    assert status == 1
    assert "no longer holds" in out
