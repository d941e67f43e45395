"""Users' projects, each run by pytest in a process of its own."""

import re
import shutil
from pathlib import Path

import platformdirs
import pytest

import parity
from parity.cli import main

pytest_plugins = ["pytester"]

DOCS = Path(__file__).parents[2] / "docs" / "pytest.md"
CACHE = platformdirs.user_cache_dir()
PINV = "import numpy as np\n\ndef fit(X, y):\n    return np.linalg.pinv(X) @ y\n"


@pytest.fixture
def hide_r(pytester, monkeypatch, tmp_path):
    """Keep R reachable from pytester's home directory, and return a function that hides it."""
    monkeypatch.setenv("XDG_CACHE_HOME", CACHE)

    def remove():
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
        monkeypatch.setenv("PARITY_R", "private")

    return remove


def parse_failure_reports(result):
    """By test, its report."""
    parts = re.split(r"^_{2,} (\S+) _{2,}$", result.stdout.str().partition("short test summary")[0], flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def test_assertions_are_rewritten_in_tests_but_not_in_parity(pytester):
    pytester.makeconftest("import parity.core.finding")
    pytester.makepyfile("""
        import sys
        from importlib.machinery import SourceFileLoader
        import parity.core.target

        def test_loaders():
            assert not isinstance(__spec__.loader, SourceFileLoader)
            for name in ("parity.core.finding", "parity.core.target"):
                assert isinstance(sys.modules[name].__spec__.loader, SourceFileLoader)
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_plugin_imports_no_numeric_library_until_used(pytester):
    pytester.makepyfile("""
        import sys
        import parity

        def test_light(request):
            assert request.config.getoption("record_r") is False
            assert not {"numpy", "pandas", "scipy", "rpy2", "flint"} & sys.modules.keys()

        def test_hypothesis_keeps_its_settings():
            from hypothesis import settings
            before = repr(settings.default)
            parity.suite("numpy", "galton-line")
            assert repr(settings.default) == before
    """)
    pytester.runpytest_subprocess().assert_outcomes(passed=2)


@pytest.mark.live_r
def test_documented_workflow_records_replays_and_detects_a_regression(pytester, hide_r):
    for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL):
        (pytester.path / name).write_text(code)
    recorded = pytester.runpytest_subprocess("--record-r")
    assert recorded.ret == 0
    hide_r()
    assert pytester.runpytest_subprocess().parseoutcomes() == recorded.parseoutcomes()

    function = pytester.path / "ols.py"
    function.write_text(function.read_text().replace("q.T @ y)", "q.T @ y).astype(np.float32)"))
    reports = parse_failure_reports(pytester.runpytest_subprocess("-k", "galton-line or bare"))
    assert reports.keys() == {"test_ols[galton-line]", "test_bare_coefficients"}
    assert all("single precision" in report and "in R:" in report for report in reports.values())


@pytest.mark.live_r
def test_recording_under_xdist(pytester, hide_r):
    pytester.makepyfile(
        test_own="""
        import pytest
        import parity

        cars = parity.dataset("cars").assign(secret=lambda d: d.speed + 7000.125)
        own = [parity.Case("open", "dist ~ speed", cars), parity.Case("closed", "dist ~ secret", cars)]
        test_suite = parity.suite("parity", own, laws=False)

        @pytest.mark.parametrize("formula", ["dist ~ secret", "dist / secret ~ 1", "dist * secret ~ 1"])
        def test_private(formula):
            parity.assert_matches_r(parity.lm(formula, cars))
        """
    )
    pytester.runpytest_subprocess("--record-r", "-n", "2").assert_outcomes(passed=6)
    texts = [path.read_text() for path in pytester.path.glob("r_answers/test_own/*")]
    assert len(texts) == 4  # two tests ask for the same model
    assert not any("7004.125" in text for text in texts)
    hide_r()
    used_paths = set(pytester.path.glob("r_answers/test_own/*"))
    shutil.copy(min(used_paths), pytester.path / "r_answers" / "test_own" / "unused.json")
    pytester.runpytest_subprocess("-n", "2", "--prune-recordings").assert_outcomes(passed=6)
    assert set(pytester.path.glob("r_answers/test_own/*")) == used_paths


def test_suite_with_declarations_in_code(pytester):
    pytester.makepyfile(
        pinv=PINV,
        test_suites="""
        import parity
        from pinv import fit

        def suite(declared, subject=fit, cases=[*parity.cases("galton-line"), *parity.cases("sum-of-columns")]):
            return parity.suite(subject, cases, laws=False, declared=declared)

        def nothing(X, y):
            raise parity.UnsupportedError("not today")

        test_undeclared = suite({})
        test_declared = suite({"sum-of-columns:coef": "shortest"})
        test_anywhere = suite({"coef": "shortest"})
        test_lapsed = suite({"*-columns:coef": "shortest", "galton-line:coef": "once", "sigma": "never"})
        test_nothing = suite({}, nothing)
        test_typo = suite({}, cases=[parity.Case("typo", "dist ~ sped", parity.dataset("cars"))])
        test_broken_law = parity.suite(lambda x, y: [0, 1], "galton-line", declared={"galton-line:coef": "fixed"})
        """,
    )
    result = pytester.runpytest_subprocess("-k", "not law- or through-the-means")
    reports = parse_failure_reports(result)
    assert "pseudo-inverse" in reports.pop("test_undeclared[sum-of-columns]")
    assert "(once), but no longer" in reports.pop("test_lapsed[galton-line]")
    assert "(never), but no longer" in reports.pop("test_lapsed[suite-as-a-whole]")
    assert "nothing was compared: not today" in reports.pop("test_nothing[suite-as-a-whole]")
    assert "no column 'sped'" in reports.pop("test_typo[typo]")
    assert "a law of least squares is broken" in reports.pop("test_broken_law[law-through-the-means]")
    for item in ("galton-line", "suite-as-a-whole"):
        assert "no coefficient is verified" in reports.pop(f"test_broken_law[{item}]")
    assert reports.keys() == {"test_typo[suite-as-a-whole]"}


@pytest.mark.parametrize(
    ("cases", "declared", "message"),
    [
        ("no-such-case", {}, "no cases"),
        ("galton", {"gallon-line:coef": "a typo"}, "gallon-line"),
        (parity.cases("galton-line") * 2, {}, "more than one case"),
    ],
)
def test_invalid_suite_arguments_are_refused(cases, declared, message):
    with pytest.raises(parity.ParityError, match=message):
        parity.suite("numpy", cases, declared=declared)


def test_generated_declarations_pass_until_the_library_improves(pytester):
    pytester.makepyfile(library=PINV, test_it='import parity\ntest_fit = parity.suite("library:fit", laws=False)')
    pyproject = pytester.makepyprojecttoml('[project]\nname = "library"  # ours\n')
    check = ["check", "--subject", "library:fit"]
    assert main(check) == 1
    assert main(["declare", *check[1:]]) == 0
    declared = pyproject.read_text()
    assert "# ours" in declared
    assert 'reason = "a pseudo-inverse is used where R gives NA"' in declared
    assert main(check) == 0
    assert main(["declare", *check[1:]]) == 0
    assert pyproject.read_text() == declared
    assert pytester.runpytest_subprocess().ret == 0

    shutil.copy(Path(__file__).parents[1] / "householder.py", pytester.path)
    pytester.makepyfile(library="from householder import least_squares as fit")
    reports = parse_failure_reports(pytester.runpytest_subprocess("-k", "sum-of-columns or galton"))
    assert "remove the declaration" in reports["test_fit[sum-of-columns]"]
    assert len(reports) == 1
