"""`parity declare`: what it writes holds on other kernels, and accepts no much larger error."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from parity.cli import main
from parity.verify.declarations import read_declarations

HOUSEHOLDER = (Path(__file__).parents[1] / "householder.py").read_text("utf-8")
NORMAL_EQUATIONS = "np.linalg.solve(X.T @ X, X.T @ y)"
CORRECT = "solve(X, y)"
SOLVE = """
def solve(X, y):
    result = least_squares(X, y)
    return result["coef"] if isinstance(result, dict) else result
"""


@pytest.fixture
def run_parity(tmp_path, monkeypatch):
    """Return a function that runs a command on a subject that returns `expression`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "model"\n')

    def run(command, expression, pattern, *options, kernel=None):
        source = f"{HOUSEHOLDER}\nimport numpy as np\n{SOLVE}\ndef fit(X, y):\n    return {expression}\n"
        (tmp_path / "declared_model.py").write_text(source, "utf-8")
        sys.modules.pop("declared_model", None)
        arguments = [command, "--subject", "declared_model:fit", "-k", pattern, *options]
        if kernel is None:
            return main(arguments)
        environment = os.environ | {"OPENBLAS_CORETYPE": kernel}
        return subprocess.run([sys.executable, "-m", "parity", *arguments], env=environment, check=False).returncode

    yield run
    sys.modules.pop("declared_model", None)


def read_generated():
    return read_declarations(Path("pyproject.toml"))


def test_generated_declaration_does_not_excuse_larger_error(run_parity, capsys):
    template = CORRECT + " * (1 + {} * np.sin(np.sum(y)) * (X.shape[1] > 2))"
    assert run_parity("declare", template.format(1e-7), "galton") == 0
    assert run_parity("declare", template.format(1e-7), "mtcars") == 0
    declared = Path("pyproject.toml").read_text()
    run_parity("check", template.format(3e-7), "mtcars")
    assert " differs" not in capsys.readouterr().out
    assert run_parity("check", template.format(0.3), "mtcars") == 1
    assert "but the declaration allows max_error_ratio" in capsys.readouterr().out

    assert run_parity("declare", template.format(0.3), "mtcars") == 1
    assert "exceed their declared bounds" in capsys.readouterr().out
    assert Path("pyproject.toml").read_text() == declared

    assert run_parity("check", CORRECT, "mtcars") == 1
    assert "remove the declaration" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("expression", "case"),
    [
        (NORMAL_EQUATIONS, "nist-longley"),
        (NORMAL_EQUATIONS, "unix-timestamp"),
        (f"{CORRECT} * 0.03", "galton-line"),
        ("np.linalg.pinv(X) @ y", "sum-of-columns"),
        (f"np.nan_to_num({CORRECT})", "all-zero-column"),
    ],
)
def test_declared_case_fails_with_coefficients_multiplied_by_1000(run_parity, capsys, expression, case):
    assert run_parity("declare", expression, case) == 0
    run_parity("check", expression, case)
    assert "the declaration allows" not in capsys.readouterr().out
    assert run_parity("check", f"1000 * {expression}", case) == 1
    assert "the declaration allows" in capsys.readouterr().out


def test_correct_subject_gets_no_declaration(run_parity):
    for pattern in ("noint", "single-row", "sum-of-columns"):
        assert run_parity("declare", CORRECT, pattern) == 0
    assert read_generated() == []


def test_second_run_changes_nothing(run_parity):
    assert run_parity("declare", NORMAL_EQUATIONS, "nearly-collinear") == 0
    declarations = read_generated()
    assert declarations
    assert run_parity("declare", NORMAL_EQUATIONS, "nearly-collinear") == 0
    assert read_generated() == declarations


def test_difference_in_other_row_orders_is_intermittent(run_parity):
    expression = f"{CORRECT} * (1 + 1e-9 * (y[0] != 60323 and y[0] > 61000))"  # 60323 is the first response
    assert run_parity("check", expression, "nist-longley") == 0
    assert run_parity("declare", expression, "nist-longley") == 0
    (declaration,) = read_generated()
    assert (declaration.intermittent, declaration.cause) == (True, "*")
    assert run_parity("check", expression, "nist-longley") == 0


def test_raising_and_arbitrary_values_are_one_outcome_on_singular_design(run_parity, capsys):
    assert run_parity("declare", NORMAL_EQUATIONS, "all-zero-column") == 0
    for expression in (NORMAL_EQUATIONS, "np.full(X.shape[1], 1e16)"):
        capsys.readouterr()
        run_parity("check", expression, "all-zero-column")
        assert "1 declared" in capsys.readouterr().out
    assert run_parity("check", CORRECT, "all-zero-column") == 1
    assert "remove the declaration" in capsys.readouterr().out


def test_systematic_law_violation_is_strict(run_parity, monkeypatch):
    from parity.verify.laws import LAWS

    selected_laws = {name: LAWS[name] for name in ("slope-from-correlation", "row-order")}
    monkeypatch.setattr("parity.cli.declare.LAWS", selected_laws)
    assert run_parity("declare", f"{CORRECT} * 1.001", "galton-line", "--laws") == 0
    law_declarations = [declaration for declaration in read_generated() if declaration.quantities == ("law",)]
    assert [(entry.case, entry.intermittent) for entry in law_declarations] == [("law-slope-from-correlation", False)]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the kernels are those of x86-64")
def test_declarations_hold_on_another_blas_kernel(run_parity):
    assert run_parity("declare", NORMAL_EQUATIONS, "*", kernel="Haswell") == 0
    assert run_parity("check", NORMAL_EQUATIONS, "*", kernel="Sandybridge") == 0
