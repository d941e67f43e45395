"""The examples in the manual and the docstrings run, and the manual matches the code."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

import parity
from parity.cli import main
from parity.formula.functions.registry import FUNCTION_GROUPS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGE_DIRECTORY = Path(parity.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture
def example_environment(tmp_path, monkeypatch):
    """Run examples in a temporary directory with matplotlib's agg backend, and close their figures."""
    monkeypatch.chdir(tmp_path)
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def read_page(name):
    return (ROOT / name).read_text("utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if "```pycon" in read_page(page)], ids=lambda page: page.name)
@pytest.mark.usefixtures("example_environment")
def test_manual_examples_run(page):
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", read_page(page), re.DOTALL))
    examples = re.sub(r"\n\n(?!>>>)(?=.)", "\n<BLANKLINE>\n", examples)  # the pages show blank lines as they are
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
@pytest.mark.usefixtures("example_environment")
def test_docstring_examples_run(module_name):
    module = importlib.import_module(module_name)
    result = doctest.testmod(module, verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[)#]", read_page(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_function_table_matches_registry():
    rows = [
        f"| {group} | {', '.join(f'`{name}({function.parameters})`' for name, function in functions.items())} |"
        for group, functions in FUNCTION_GROUPS.items()
    ]
    table = "\n".join(["| purpose | functions |", "| --- | --- |", *rows])
    assert table in read_page("docs/formulas.md"), f"put this in docs/formulas.md:\n{table}"


def test_api_page_lists_all_public_names():
    assert [name for name in parity.__all__ if not re.search(rf"`(parity\.)?{name}\b", read_page("docs/api.md"))] == []


def test_readme_shows_real_output(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PARITY_DATA", str(tmp_path))
    assert main(["check"]) == 0
    printed = capsys.readouterr().out.splitlines()
    shown = re.search(r"```text\n(.*?)```", read_page("README.md"), re.DOTALL)[1].splitlines()
    assert [line for line in shown if line.strip() != "..." and line not in printed] == []
