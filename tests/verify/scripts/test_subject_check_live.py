"""Subjects on the models that R scripts fit, including the examples of the installed R's help pages."""

from dataclasses import replace

import pytest

from parity.references.scripts.runner import run_r_script
from parity.subjects import resolve_subject
from parity.verify.scripts.subject_check import check_script_subject

pytestmark = pytest.mark.live_r

HELP_PAGES = {"stats": ["lm", "predict.lm", "weighted.residuals", "SSD"], "datasets": ["cars", "stackloss", "longley"]}
SCRIPT = """
set.seed(1)
d <- data.frame(x = runif(60), time = 1.7e9 + 1e4 * runif(60), o = ordered(rep(1:6, 10)), y = rnorm(60), z = rnorm(60))
d$x[3] <- NA
square <- function(x) x^2
centred <- lm(y ~ scale(time) + o, d, subset = z > -1, na.action = na.exclude)
own_function <- lm(y ~ square(x) * o, d, weights = exp(z), na.action = na.exclude)
two_responses <- lm(cbind(y, z) ~ square(x), d)
"""


@pytest.fixture(scope="module")
def script_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("script") / "analysis.R"
    path.write_text(SCRIPT)
    return run_r_script(path, timeout=60)


def list_agreeing_models(check):
    return [finding.case for finding in check.findings if finding.quantity == "coef" and finding.verdict == "agrees"]


def test_lm_agrees_on_every_model(script_run):
    check = check_script_subject(script_run, resolve_subject("parity"))
    assert not [finding for finding in check.findings if finding.fails]
    assert list_agreeing_models(check) == ["centred", "own_function", "two_responses"]
    assert check.matrix_only_names == ("own_function", "two_responses")


def test_formula_library_fits_each_response_of_a_matrix(script_run):
    run = replace(script_run, models=(replace(script_run.models[-1], case=None),))
    check = check_script_subject(run, resolve_subject("statsmodels"))
    assert not [finding for finding in check.findings if finding.fails]
    assert list_agreeing_models(check) == ["two_responses"]


def test_lm_agrees_on_examples_of_help_pages(tmp_path):
    lines = []
    for package, pages in HELP_PAGES.items():
        lines.append(f'pages <- tools::Rd_db("{package}")')
        lines += [f'tools::Rd2ex(pages[["{page}.Rd"]], "{(tmp_path / page).as_posix()}.R")' for page in pages]
    (tmp_path / "extract.R").write_text("\n".join(lines))
    run_r_script(tmp_path / "extract.R", timeout=60)
    for page in (page for pages in HELP_PAGES.values() for page in pages):
        run = run_r_script(tmp_path / f"{page}.R", timeout=60)
        check = check_script_subject(run, resolve_subject("parity"))
        assert not [finding for finding in check.findings if finding.fails], page
        assert list_agreeing_models(check) == [model.name for model in run.models] != [], page
