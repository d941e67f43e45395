"""Which fits of a script are captured, and what is kept of each."""

import re
import subprocess

import numpy as np
import pytest

from parity.references.r.installation import find_r_home
from parity.references.r.live import get_live_r
from parity.references.scripts.runner import RScriptSession, run_r_script

pytestmark = pytest.mark.live_r

ADDRESS_PATTERN = re.compile("0x[0-9a-f]+")
CALL_STYLES = """\
d <- mtcars
plain <- lm(mpg ~ wt, d)
plain <- update(plain, . ~ . + hp)
alias <- plain
fit_group <- function(rows) {
  lm(mpg ~ qsec, rows)
}
by.am <- lapply(split(d, c("auto", "manual")[d$am + 1]), fit_group)
for (k in 1:2) {
  print(coef(stats::lm(mpg ~ drat, d)))
}
piped <- d |>
  subset(cyl > 4) |>
  lm(mpg ~ disp, data = _)
called <- do.call("lm", list(mpg ~ gear, d))
mapped <- Map(lm, list(mpg ~ carb), list(d))
grouped <- by(d, d$vs, lm, formula = mpg ~ cyl)
selected <- step(lm(formula = mpg ~ wt + drat + gear, data = d), trace = 0)
invisible(list(aov(mpg ~ wt, d), drop1(plain), plot(plain), alias(mpg ~ wt, d)))
source("helper.R")
main <- function() {
  inner <- fit_group(d)
  with(d, lm(mpg ~ am))
  NULL
}
main()
lm(mpg ~ vs, d)
lm(mpg ~ vs, d)
forked <- parallel::mclapply(c("wt", "hp"), function(name) lm(reformulate(name, "qsec"), d), mc.cores = 2)
"""


def write_script(directory, code, name="analysis.R"):
    path = directory / name
    path.write_text(code)
    return path


def test_captures_the_fits_of_the_script_and_no_others(tmp_path):
    write_script(tmp_path, "\nsourced <- lm(hp ~ wt, d)\nsourced <- lm(hp ~ am, d)\n", "helper.R")
    run = run_r_script(write_script(tmp_path, CALL_STYLES))
    assert [(model.name, model.location.line, model.formula) for model in run.models] == [
        ("plain", 2, "mpg ~ wt"),
        ("alias", 3, "mpg ~ wt + hp"),
        ("by.am$auto", 6, "mpg ~ qsec"),
        ("by.am$manual", 6, "mpg ~ qsec"),
        ("line 10", 10, "mpg ~ drat"),
        ("line 10 #2", 10, "mpg ~ drat"),
        ("piped", 14, "mpg ~ disp"),
        ("called", 15, "mpg ~ gear"),
        ("mapped[[1]]", 16, "mpg ~ carb"),
        ('grouped[["0"]]', 17, "mpg ~ cyl"),
        ('grouped[["1"]]', 17, "mpg ~ cyl"),
        ("line 18", 18, "mpg ~ wt + drat + gear"),
        ("sourced", 2, "hp ~ wt"),
        ("sourced #2", 3, "hp ~ am"),
        ("inner", 6, "mpg ~ qsec"),
        ("line 23", 23, "mpg ~ am"),
        ("line 27", 27, "mpg ~ vs"),
        ("line 28", 28, "mpg ~ vs"),
        ("forked[[1]]", 29, "qsec ~ wt"),
        ("forked[[2]]", 29, "qsec ~ hp"),
    ]
    assert run.models[1].variable_names == ("plain", "alias")
    assert run.models[12].location.path == tmp_path / "helper.R"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["analysis.R", "helper.R"]


def test_output_is_that_of_plain_rscript(tmp_path):
    path = write_script(
        tmp_path,
        """\
set.seed(1)
noisy <- function(value) { cat("evaluated\\n"); value } # a comment
x <- 1:10
delayedAssign("lazy", cat("forced\\n"))
fit <- lm(noisy(rnorm(10)) ~ x, noisy(data.frame(z = runif(10))), weights = noisy(runif(10)), subset = sample(10, 8))
fit
str(fit, give.attr = FALSE)
summary(update(fit, model = FALSE, qr = FALSE)$residuals)
noisy
try(lm(y ~ absent, cars))
warned <- lm(dist ~ log(speed - 5), cars)
print(list(ls(all.names = TRUE), search(), sys.nframe(), commandArgs()[-1], interactive(), nrow(showConnections())))
print(grep("^(PARITY_CAPTURE|R_TESTS)", names(Sys.getenv()), value = TRUE))
rm(list = ls())
summary <- coef <- model.matrix <- summary.lm <- function(...) stop("masked")
sink(nullfile()); lm(dist ~ speed, cars); sink()
closeAllConnections()
setwd(tempdir())
options(warn = 2)
.Last <- function() print(runif(1))
if (sys.nframe() == 0) quit()
cat("unreachable")
""",
    )
    command = [find_r_home() / "bin" / "Rscript", path.name]
    expected = subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)
    with RScriptSession(path) as session:
        assert ADDRESS_PATTERN.sub("", session.output) == ADDRESS_PATTERN.sub("", expected)
        assert [len(model.data.design) for model in session.run.models] == [8, 8, 48, 50]
        assert all("std_error" in model.result.values for model in session.run.models)


CALLS = [
    "lm(Ozone ~ ., d[1:4])",
    "lm(log(Ozone) ~ poly(Wind, 2) + month, d, weights = 1 / Temp, subset = Day > 3, offset = Temp / 100)",
    "lm(Ozone ~ Wind, d, weights = runif(nrow(d)), subset = 20:120, na.action = na.exclude)",
    "lm(Ozone ~ Wind * month, d, model = FALSE, qr = FALSE, tol = 1e-5)",
    "lm(cbind(Ozone, Temp) ~ Wind, d)",
    "lm(d$Ozone ~ d$Wind + I(2 * d$Wind))",
    "lm(Ozone ~ 0, d)",
    "lm(Ozone ~ splines::ns(Wind, 3), d)",
    "lm(Ozone ~ month, d, contrasts = list(month = contr.treatment(levels(d$month), base = 2)))",
    "lm(Ozone ~ scaled + date + is_hot + label + ordered(Day > 9), d)",
    '{ options(contrasts = c("contr.sum", "contr.helmert"), na.action = "na.exclude"); lm(Ozone ~ month + is_hot, d) }',
]
CALLS_WITHOUT_CASE = [
    "lm(Ozone ~ poly(Wind, degree), d)",
    "lm(d$Ozone[1:50] ~ d$Wind[51:100])",
    "lm(terms(Ozone ~ Wind:Temp + Day, keep.order = TRUE), d)",
    "local({ log <- log10; lm(Ozone ~ log(Wind), d) })",
    "lm(Ozone ~ Wind, d, subset = c(1:20, 1:20))",
]


@pytest.fixture(scope="module")
def model_by_call(tmp_path_factory):
    setup = """\
d <- transform(airquality, month = factor(month.abb[Month], month.abb[5:9]), is_hot = Temp > 80)
d$scaled <- scale(d$Wind)
d$date <- as.Date("1973-05-01") + seq_len(nrow(d))
d$label <- c("a", "B", "c")
degree <- 2
"""
    calls = [*CALLS, *CALLS_WITHOUT_CASE]
    code = setup + "\n".join(calls) + "\nd$Wind <- 0; rm(d, degree)\n"
    return dict(zip(calls, run_r_script(write_script(tmp_path_factory.mktemp("calls"), code)).models, strict=True))


@pytest.mark.parametrize("call", CALLS)
def test_case_reproduces_the_fit_in_live_r(model_by_call, call):
    model = model_by_call[call]
    expected = get_live_r().compute_result(model.case)
    actual_values = model.result.values | {"rows": model.case_rows}
    assert model.result.values["rows"].tolist() == list(range(len(model.data.design)))
    for actual, reference in ((actual_values, expected.values), (model.result.inputs, expected.inputs)):
        assert actual.keys() == reference.keys()
        for name, value in reference.items():
            if isinstance(value, tuple):
                assert actual[name] == value
            else:
                np.testing.assert_allclose(actual[name], value, rtol=1e-9, atol=1e-9, err_msg=name, strict=False)


@pytest.mark.parametrize("call", CALLS_WITHOUT_CASE)
def test_call_that_columns_cannot_express_has_no_case(model_by_call, call):
    model = model_by_call[call]
    assert model.case is None
    coefficients = np.linalg.lstsq(model.data.design, model.data.response)[0]
    np.testing.assert_allclose(model.result.values["coef"], coefficients[:, 0])


def test_keeps_the_variables_and_the_model_frame(model_by_call):
    model = model_by_call[CALLS[1]]
    assert list(model.data.variables) == ["Ozone", "Wind", "month"]
    assert list(model.data.variables["month"].cat.categories) == ["May", "Jun", "Jul", "Aug", "Sep"]
    assert list(model.model_frame)[:4] == ["log(Ozone)", "poly(Wind, 2)1", "poly(Wind, 2)2", "month"]
    assert model.data.row_labels[:2] == ("4", "6")
    assert model.data.variables["Ozone"][:2].tolist() == [18, 28]
    assert model.data.weights[:2].tolist() == [1 / 62, 1 / 66]


def test_column_that_data_table_reads_and_modifies_in_place(tmp_path):
    if not (find_r_home() / "library" / "data.table").exists():
        pytest.skip("the R package data.table is not installed")
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n2,5\n3,5\n")
    code = "library(data.table); d <- fread('rows.csv'); lm(y ~ x, d, na.action = NULL); d[2, x := 100L]"
    run = run_r_script(write_script(tmp_path, code))
    assert run.files_read == (tmp_path / "rows.csv",)
    assert run.models[0].case.data["x"].tolist() == run.models[0].model_frame["x"].tolist() == [1, 2, 3]
    assert "data.table" in run.package_versions
