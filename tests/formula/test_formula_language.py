"""Edge cases of R's formula language, each compared with live R."""

import datetime

import numpy as np
import pandas as pd
import pytest

import parity
from parity.formula.functions.registry import FUNCTIONS

pytestmark = pytest.mark.live_r

FORMULAS = r"""
y ~ I(k%%2) + I(k%/%2) + I(k%in%c(1,2)) + I(a**2) + I(!ok) + I(a>1&b<=.5|ok)
y ~ I(a*1e5) + I(b*100000L) + I(k*1e-4) + I(a*b*0.001) + I(a^2*123456789012345678)
y ~ I(b^2*0x10) + I(k^2*.1234567890123456789)
y ~ I(f=='a\\b"') + log(`u p`+10) + `u p`:f + `a`
y ~ I(-a^2) + I(2^-b^2) + I(!a > 5) + I(- -b) + I(a - -k * +b)
y ~ I(-k^2 %% 3) + I(!ok == FALSE) + I(2 * -a + 1) + I(1:30 * 2)
y ~ poly(a, b, degree = 2)
y ~ poly(a, b, k, degree = 2, raw = T)
y ~ poly(cbind(a, b), 2)
y ~ poly(a, 1) + scale(b) + poly(k, degree = 1, raw = TRUE)
y ~ poly(a, 8)
y ~ poly(k, 3)
y ~ poly(x_na, 2)
y ~ poly(day, 2) + ns(day, 2)
y ~ poly(a, b, 2)
y ~ cbind(a, log(b)) + cbind(k + 1, b^2) + cbind(x = `u p`)
y ~ scale(cbind(a, b)) + log(cbind(k, u = a)) + I(poly(a, 2) * b)
y ~ scale(a, 2, 3) + scale(x_na) + scale(b, center = FALSE) + as.vector(scale(k))
y ~ C(factor(f), sum) + C(g, SAS) + C(ok, helmert)
y ~ C(f, contr.SAS) * C(o)
y ~ C(factor(f), contr.treatment, base = 2)
y ~ C(factor(f), contr.treatment(3, base = 2))
y ~ C(factor(f), 'contr.sum') + C(o, contr.poly(3)):a
y ~ C(factor(f), c(1, 0, -1))
y ~ C(factor(f), cbind(u = c(1, 0, -1)))
y ~ C(factor(f), c(1, 0, -1), 1) + C(o, sum, 1)
y ~ C(factor(f), matrix(c(1, 0, -1, 1, -2, 1), ncol = 2)) + C(o, contr.sum(3)) + C(factor(k), contr.helmert(3))
y ~ C(factor(f), contr.SAS(3))
y ~ C(k, sum)
y ~ cut(a, 3) + cut(b * 1000, 3)
y ~ cut(a, c(0, 2.5, 1000, 1e5), right = F, include.lowest = T)
y ~ cut(a, c(-Inf, 5, Inf)) + cut(b, c(0, .5, Inf)) + cut(k, c(-Inf, 1, 3))
y ~ cut(a, 3, ordered_result = TRUE) + cut(b, 2, labels = c("lo", "Hi"))
y ~ cut(a + 1e5, 3) + cut(b, seq(0, 1, by = 0.25), dig.lab = 1)
y ~ cut(k, 1:3, include.lowest = TRUE) + cut(a, breaks = seq(0, 10, length.out = 3))
y ~ cut(a, c(1, 1, 2))
y ~ a:y + y
log(y + 10) ~ . - f - o - day - time - x_na
I(y + a) ~ (.)^2 - . + b - .:.
y ~ a - 1 + 1
y ~ -0 + a
y ~ a + 2
y ~ a:1 + b
y ~ 1 * a
y ~ a * 0
y ~ 0
y ~ 0 + offset(a)
y ~ (a + b)^1
y ~ (a + b)^2.5
y ~ (a + b + k + ok)^3
y ~ (a + b)^k
y ~ a/b/k
y ~ (a + b)/k
y ~ (a + b) %in% (k + g)
y ~ -a + b
y ~ a + -1
y ~ a - (-1)
y ~ a + b - (a - 1)
y ~ a - (b + 1)
y ~ a * offset(b)
y ~ a - offset(b) + offset(k)
y ~ a + stats::offset(b)
y ~ ok | a > 5
y ~ !ok
y ~ a %% 2
y ~ a + NULL + FALSE
y ~ 'a'
y ~ 0 + a:f + g
y ~ 0 + f:a + g:b
y ~ a:f + a:g
y ~ a:b + a:f
y ~ 0 + ok:f
ok ~ a
f ~ a
as.numeric(day) ~ a
y ~ time + day:ok
y ~ I(day - min(day)) + I(day > "2024-01-20") + as.numeric(time)
y ~ I(day - as.Date("2024-01-01")) + I(as.Date(time) >= median(day))
y ~ factor(day > mean(day))
y ~ I(f) + I(factor(g))
y ~ interaction(f, g, sep = '_', lex.order = TRUE)
y ~ interaction(k, ok, g, drop = TRUE)
y ~ I(factor(f):factor(g))
y ~ factor(k, labels = 'z') + factor(f, exclude = "b")
y ~ factor(k, levels = 3:1, labels = c('p', 'q', 'p'))
y ~ factor(k * 1e5) + factor(round(b) * 100000L):a
y ~ factor(k * 100000L)
y ~ factor(k, ordered = TRUE) + as.ordered(g) + ordered(f, c("c", "a", "b"))
y ~ factor(k, levels = c(1, 1))
y ~ factor(k, labels = 1:2)
y ~ as.character(k * 5) + as.logical(round(b)) + as.double(as.character(k^2)) + as.integer(a)
y ~ ifelse(ok, 'p', 'q') + ifelse(x_na > 0, x_na, 0) + ifelse(a > 5, "big", k)
y ~ I(o > 'a') + I(f >= 'b') + I(k == "2") + I(o == f) + xor(ok, a > 5)
y ~ I(1)
y ~ I(a - a[1]) + I(b - mean(b[ok])) + seq_along(a) + rep(1:2, 15) + rep(c("u", "v", "w"), each = 10)
y ~ I(a/max(a)) + I(b/sd(b))
y[-1] ~ a[-30]
y ~ bs(a, degree = 1, knots = 5) + bs(b, df = 2)
y ~ bs(a, knots = c(3, 6), Boundary.knots = c(2, 8), intercept = TRUE) - 1
y ~ ns(a) + ns(b, knots = c(.3, .6), Boundary.knots = c(.1, .9))
y ~ ns(pmax(a, 5), df = 4) + ns(x_na, 2)
y ~ bs(pmin(a, 5), df = 6)
y ~ ns(a, knots = quantile(a, c(.25, .75)), Boundary.knots = range(a))
y ~ relevel(o, 'b')
y ~ relevel(f, 'b')
y ~ relevel(factor(f), 'z')
y ~ relevel(factor(k), 2) + relevel(as.factor(g), ref = "v") + droplevels(o):a
y ~ log2(a) + log10(b) + log1p(a) + exp(b) + expm1(-a) + sqrt(a) + log(b = 2, x = k) + qlogis(b) + plogis(a)
y ~ abs(`u p`) + sign(`u p`) + floor(a) + ceiling(-a * 2) + trunc(`u p` * 3) + round(a, -1) + signif(b, 1) + round(k/2)
y ~ sin(a) + cos(pi * b) + tan(b) + asin(b) + acos(b^2) + atan(a)
y ~ sinh(b) + cosh(b) + tanh(a) + asinh(a) + acosh(a + 1) + atanh(b)
y ~ I(a/sum(a)) + I(b/var(b))  + I(k/length(k)) + I(x_na - mean(x_na, na.rm = TRUE)) + pmin(a, b, k) + is.na(x_na)
y ~ I(x_na - mean(x_na))
y ~ I(x_na > 0 | ok) + I(x_na > 0 & a > 5) + I(x_na^0) + I(x_na %in% c(NA, 1))
y ~ log(a - 3)
y ~ log(k - 1)
y ~ I(k %/% (k - 1L)) + I(a %% -2)
y ~ d$a + d[['b']] + d[, 'k'] + d$`u p`
cbind(y, log(a)) ~ b + f
cbind(y + 1, a^2, b) ~ 0 + g + offset(k)
scale(y) ~ a
y ~ polym(a, b, degree = 2) + polym(k, degree = 2)
y ~ polym(a, b, k, degree = 2, raw = TRUE)
y ~ polym(cbind(a, b), degree = 2)
y ~ poly(a, deg = 2) + poly(d = 2, b, raw = TRUE) + plogis(q = k)
y ~ poly(a, 3)[, 2] + poly(b, 3)[, -1] + poly(a, 4)[, c("4", "3")] + cbind(k, a)[,"k"]
y ~ cbind(a, b, k)[, c(1, 3)] + cbind(a, b)[, 2L, drop = FALSE] + cbind(a^2, b^2, k)[, c(TRUE, TRUE, FALSE)]
y ~ cbind(a, b)[, ] + I(k - cbind(a, b)[2, 1]) + scale(cbind(a^2, b^2), center = cbind(a, b)[1, ])
y ~ a[, 1]
y ~ cbind(a, b)[, "k"]
y ~ I(a/diff(range(a))) + I(b - tail(b, 1)) + I(k * head(cumsum(a), 1)) + I(b * c(2, 3, 7)[k])
y ~ I(a - mean(a[a > 3])) + I(f %in% f[1:2]) + ns(b, knots = head(quantile(b, 1:3/4), 2)) + cut(a, c(-1, a[1:2], 11))
"""
# These have no value for new rows.
ORDER_DEPENDENT_FORMULAS = r"""
diff(y) ~ diff(a) + diff(log(b)) + diff(ok) + diff(day) + f[-1]
diff(y, 2, 2) ~ diff(cbind(a, b), lag = 4) + diff(x_na, differences = 4)
tail(y, -1) ~ head(y, -1) + tail(f, 29) + head(o, -1) + tail(cbind(a, b), -1) + head(day, 29)
head(y) ~ tail(a)
head(y, 100) ~ tail(a, 100)
head(y, -100) ~ tail(a, -100)
diff(y) ~ a
diff(y, 30) ~ diff(a, 30)
diff(y, 0) ~ a
y[-1] ~ cbind(a, b)[-30, ] + cbind(k, b)[2:30, "k"]
y ~ cumsum(a) + cumsum(ok) + cumsum(k * 500000000L) + c(NA, head(b, -1))
y ~ cumsum(c(a[-30], NA)) + factor(cumsum(k == 1) > 4)
y ~ rank(a) + rank(k) + rank(f) + rank(o) + rank(factor(g, c("v", "u"))) + rank(day) + rank(ok) + rank(x_na)
y ~ rank(k, ties = "first") + rank(f, ties = "l") + rank(round(a), ties = "max") + rank(round(b), TRUE, "min")
y ~ rank(round(x_na), FALSE) + rank(x_na, na.last = FALSE, ties.method = "last")
rank(x_na, "keep") ~ a
rank(x_na, NA) ~ a[!is.na(x_na)]
"""


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    row_indices = np.arange(36)
    labels = rng.choice(list("abc"), 36)
    return pd.DataFrame(
        {
            "y": rng.normal(size=36),
            "a": rng.uniform(0, 10, 36),
            "b": rng.uniform(size=36),
            "k": row_indices % 3 + 1,
            "f": labels,
            "g": rng.choice(list("uv"), 36),
            "o": pd.Categorical(rng.permutation(labels), ordered=True),
            "ok": rng.random(36) < 0.4,
            "u p": rng.normal(size=36),
            "x_na": np.where(row_indices % 11 == 0, np.nan, rng.normal(size=36)),
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(int(day)) for day in rng.permutation(36)],
            "time": pd.to_datetime(1.7045e9 + rng.integers(0, 2_000_000, 36), unit="s"),
        }
    )


@pytest.mark.parametrize("formula", FORMULAS.strip().splitlines())
def test_formula_result_or_error_matches_r(formula, data):
    # Prediction is skipped where the formula fixes the row count, or has the response in an interaction.
    skips_prediction = any(fragment in formula for fragment in ("1:30", "[-", "rep(", ":y "))
    case = parity.Case("edge_case", formula, data[:30], new=None if skips_prediction else data[30:])
    assert_case_matches_r(case)


def assert_case_matches_r(case):
    findings = parity.check("parity", [case], against="r")
    assert [finding for finding in findings if finding.fails] == []
    assert any(finding.verdict == "agrees" for finding in findings)


@pytest.mark.parametrize("formula", ORDER_DEPENDENT_FORMULAS.strip().splitlines())
def test_order_dependent_formula_result_or_error_matches_r(formula, data):
    assert_case_matches_r(parity.Case("edge_case", formula, data[:30]))


@pytest.mark.parametrize("terms", ["X[, 2]", "X[, -1]", "X[, c(1, 3)]", "X[, 1, drop = FALSE] + log(X)[, 2:3]"])
def test_subscript_of_matrix_in_mapping_matches_r(terms, data):
    def make_mapping(rows):
        return {"y": rows["y"].to_numpy(), "X": rows[["a", "b", "k"]].to_numpy()}

    assert_case_matches_r(parity.Case("matrix", f"y ~ {terms}", make_mapping(data[:30]), new=make_mapping(data[30:])))


def test_prediction_of_single_row_keeps_selected_columns(data):
    assert_case_matches_r(parity.Case("one_row", "y ~ poly(a, 3)[, -1] + cbind(b, k)[, ]", data[:30], new=data[30:31]))


def test_column_name_of_array_is_refused(data):
    with pytest.raises(parity.ParityError, match="the array 'X' has no column names"):
        parity.lm('y ~ X[, "a"]', {"y": data["y"], "X": data[["a", "b"]].to_numpy()})


def test_formulas_cover_every_registered_function():
    names = [name for name, function in FUNCTIONS.items() if not function.reads_fit]
    assert [name for name in names if f"{name}(" not in FORMULAS + ORDER_DEPENDENT_FORMULAS] == []
