"""Hypothesis strategies for complete models: typical R formulas, and data frames with columns of mixed types."""

from typing import Any

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from numpy.typing import NDArray

from parity.core.case import Case
from parity.data.arrays import FloatArray

_FACTOR_LEVELS = ["a", "b", "B", "Z", "north", "West", "x1", "x10", "x2", "None", "a b", "é", "_z", "10", "9", "<5"]
_NUMERIC_COLUMNS = ("x", "z", "k", "age.yrs", "`unit price`", "lambda")

# Each {} is replaced by a numeric column or by another elementwise expression.
_ELEMENTWISE_TEMPLATES = [
    *("I({}^2)", "I({}^3)", "I({} * {})", "I({}/2 + 1)", "I(-{}^2)", "I({} - {})", "I(2^-abs({}))", "I(k %% 2 * {})"),
    *("log(abs({}) + 1)", "sqrt(abs({}))", "log10(abs({}) + 2)", "log(abs({}) + 1, base = 3)", "log1p(abs({}))"),
    *("atan({})", "tanh({})", "pmin({}, 3)", "pmax({}, 0, na.rm = TRUE)", "ifelse(ok, {}, 0)", "as.numeric({})"),
]
# These are discontinuous or stateful and would amplify rounding errors, so each {} is replaced only by a column.
_COLUMN_TEMPLATES = [
    *("log({})", "round({}, 1)", "signif({}, 2)", "floor({})", "sign({})", "I({} %/% 3)", "as.integer(k/2 + sign({}))"),
    *("sin(2 * pi * {}/12)", "ifelse({} > 2, {}, 0)", "I({} - mean({}))", "I({}/max({}, na.rm = T))", "scale({})"),
    *("I(({} - median({}))/sd({}))", "scale({}, scale = FALSE)", "scale({}, FALSE)", "I(scale({})^2)", "cbind({}, k)"),
    *("poly({}, 2)", "stats::poly({}, degree = 3)", "poly({}, 2, raw = TRUE)", "poly({}, z, degree = 2)"),
    *(
        "ns({}, 2)",
        "splines::ns({}, df = 3)",
        "bs({}, df = 4)",
        "bs({}, degree = 1, df = 2)",
        "ns({}, 3, intercept = T)",
    ),
    *("cut({}, 3)", "cut({}, c(-Inf, 0, 2.5, Inf), right = FALSE)", "cut({}, 2, labels = FALSE)", "I({} > 1)"),
    *("I({} > 0 & !ok | k == 2)", "is.na({})", "cut({}, quantile({}, 0:2/2, na.rm = TRUE), include.lowest = TRUE)"),
    *("polym({}, z, degree = 2)", "poly({}, deg = 2)", "poly({}, 3)[, 2]", "cbind({}, k, z)[, -2]"),
    *("I({} - tail({}, 1))", "I({}/diff(range({}, na.rm = TRUE)))", "I({} - mean({}[ok]))", "I({} * c(2, 3, 5, 7)[k])"),
]
# These have no value for new rows.
_ORDER_DEPENDENT_TEMPLATES = [
    *("cumsum({})", "cumsum(atan({}))", "c(NA, diff({}))", "c(0, diff(log(abs({}) + 1)))", "c(NA, head({}, -1))"),
    *("rank({})", 'rank({}, "keep", "min")', 'rank({}, FALSE, ties = "last")'),
]
_FACTOR_EXPRESSIONS = [
    *("f", "g", "o", "ok", "f", "g", "o", "factor(k)", "ordered(k)", "as.factor(f)", "as.character(k * 5)", "day"),
    *(
        "relevel(factor(f), ref = 2)",
        "interaction(f, ok)",
        'interaction(g, o, drop = TRUE, sep = "_")',
        "as.numeric(o)",
    ),
    *("C(factor(f), contr.sum)", "C(g, helmert)", "C(o, treatment)", "C(factor(k), poly, 1)", "C(g, base = 2)"),
    *("factor(k, levels = 3:1)", 'factor(ok, labels = "L")', 'ifelse(ok, "yes", "No")', 'I(f == "a")', "I(k %in% 1:2)"),
    *('I(f %in% c("a", "B"))', 'I(f > "b")', "factor(k/3)", "droplevels(g)", "as.integer(factor(f))", "factor(o)"),
]
_TERM_TEMPLATES = ["{} + {}"] * 3 + [
    "{}:{}",
    "{} * {}",
    "({}) * {}",
    "({})/({})",
    "{} - {}",
    "({} + {})^2",
    "{} %in% {}",
]
_RIGHT_SIDE_TEMPLATES = ["{}"] * 6 + [
    "0 + {}",
    "{} - 1",
    "{} + offset(z)",
    "-1 + {} + 1",
    "x + {} + dup",
    ". - w - day",
    "1 - {}",
]
_RESPONSES = ["y"] * 8 + ["log(abs(y) + 1)", "I(y - x)", "scale(y)", "y/2 + 1", "cbind(y, z)", "y > 0"]


def _fill_templates(
    templates: list[str], arguments: st.SearchStrategy[str], *, repeat_argument: bool
) -> st.SearchStrategy[str]:
    """Return a strategy that fills a template, with the same argument in every field if `repeat_argument` is true."""

    def fill_template(template: str, first: str, second: str) -> str:
        remaining = first if repeat_argument else second
        return template.format(first, remaining, remaining)

    return st.builds(fill_template, st.sampled_from(templates), arguments, arguments)


def formulas() -> st.SearchStrategy[str]:
    """Return a Hypothesis strategy for R formulas in the columns of `frames`.

    Returns
    -------
    SearchStrategy of str
        Formulas with transforms, factors, interactions and offsets. They shrink towards "y ~ x".

    Examples
    --------
    >>> from hypothesis import find
    >>> find(formulas(), lambda formula: True)
    'y ~ x'
    """
    columns = st.sampled_from(_NUMERIC_COLUMNS)
    operands = columns | _fill_templates(_ELEMENTWISE_TEMPLATES, columns, repeat_argument=False)
    elementwise_calls = _fill_templates(_ELEMENTWISE_TEMPLATES, operands, repeat_argument=False)
    column_calls = _fill_templates(_COLUMN_TEMPLATES, columns, repeat_argument=True)
    variables = columns | st.sampled_from(_FACTOR_EXPRESSIONS) | elementwise_calls | column_calls

    @st.composite
    def draw_variable(draw: st.DrawFn) -> str:  # Hypothesis warns about the long repr of the unwrapped strategy.
        return draw(variables)

    def combine_terms(operand_terms: st.SearchStrategy[str]) -> st.SearchStrategy[str]:
        return _fill_templates(_TERM_TEMPLATES, operand_terms, repeat_argument=False)

    terms = st.recursive(draw_variable(), combine_terms, max_leaves=5)
    right_sides = _fill_templates(_RIGHT_SIDE_TEMPLATES, terms, repeat_argument=True)
    return st.builds("{} ~ {}".format, st.sampled_from(_RESPONSES), right_sides)


@st.composite
def frames(draw: st.DrawFn) -> pd.DataFrame:
    """Return a Hypothesis strategy for data frames of 2 to 40 rows. Call it without arguments.

    Returns
    -------
    SearchStrategy of DataFrame
        Frames with numbers of widely varying scale, ties, a collinear column, text, factors, dates, weights that may
        be zero, and missing values.

    Examples
    --------
    >>> from hypothesis import find
    >>> list(find(frames(), lambda frame: True).columns[:3])
    ['y', 'x', 'z']
    """
    row_count = draw(st.integers(2, 40) | st.integers(15, 40))
    seed = draw(st.integers(0, 2**32))

    def make_generator(name: str) -> np.random.Generator:
        """Seed each column separately, so that shrinking `row_count` preserves the leading rows."""
        return np.random.default_rng([seed, *name.encode()])

    def draw_numbers(name: str, *, wide: bool = True) -> FloatArray:
        shift = draw(st.sampled_from((0, 0, 5, 1e3, 1e6))) if wide else 5
        scale = draw(st.sampled_from((1, 1, 1, 1e-6, 1e4))) if wide else 1
        decimals = draw(st.sampled_from((2, 0, 12)))
        return (make_generator(name).normal(0, 2, row_count).round(decimals) + shift) * scale

    def draw_values_and_levels(name: str) -> tuple[NDArray[np.object_], list[str]]:
        levels = draw(st.lists(st.sampled_from(_FACTOR_LEVELS), min_size=2, max_size=4, unique=True))
        codes = make_generator(name).integers(len(levels), size=row_count)
        return np.array(levels, object)[codes], levels

    x, z = draw_numbers("x"), draw_numbers("z")
    k = make_generator("k").integers(1, 5, row_count)
    noise_scale = draw(st.sampled_from((1, 1, 1e-6, 0)))
    columns = {
        "y": 1 + x / 2 + noise_scale * draw_numbers("y"),
        "x": x,
        "z": z,
        "k": pd.array(k, "Int64") if draw(st.booleans()) else k,
        "dup": 2 * x - 1,
        "age.yrs": make_generator("age").integers(18, 90, row_count) * draw(st.sampled_from((1, 1, 1000))),
        "unit price": draw_numbers("price", wide=False),
        "lambda": make_generator("lambda").exponential(1, row_count),
        "f": pd.array(draw_values_and_levels("f")[0], "str"),
        "g": pd.Categorical(*draw_values_and_levels("g")),
        "o": pd.Categorical(*draw_values_and_levels("o"), ordered=True),
        "ok": make_generator("ok").random(row_count) < 0.5,
        "day": pd.to_datetime(19_000 + make_generator("day").integers(0, 400, row_count), unit="D").date,
        "w": make_generator("w").integers(draw(st.sampled_from((1, 0))), 5, row_count) / 3,
    }
    frame = pd.DataFrame(columns)
    cells = st.tuples(st.sampled_from(("y", "x", "z", "f", "g", "o", "w")), st.integers(0, row_count - 1))
    for column_name, row_index in draw(st.lists(cells, max_size=3)):
        frame.loc[row_index, column_name] = np.nan
    return frame


@st.composite
def cases(draw: st.DrawFn) -> Case:
    """Return a Hypothesis strategy for cases built from `formulas` and `frames`. Call it without arguments.

    Returns
    -------
    SearchStrategy of Case
        Cases named "generated". Some have weights, a subset, an offset, contrasts, a nested model or rows to predict.

    Examples
    --------
    >>> from hypothesis import find
    >>> find(cases(), lambda case: True).formula
    'y ~ x'
    """
    formula, data = draw(formulas()), draw(frames())

    def draw_rare_option[T](*values: T) -> T | None:
        """Draw one of `values`, or None three times as often."""
        choices: list[T | None] = [None] * (3 * len(values))
        return draw(st.sampled_from([*choices, *values]))

    intercept_only_formula = formula.partition(" ~ ")[0] + " ~ 1"
    options: dict[str, Any] = {
        "weights": draw(st.sampled_from((None, None, "w"))),
        "subset": draw_rare_option("k > 1", "ok | x > 0", "-1", 'f != "a"'),
        "offset": draw_rare_option("lambda"),
        "na_action": draw_rare_option("exclude", "exclude", "fail"),
        "contrasts": draw_rare_option(
            {"f": "contr.sum"}, {"o": "contr.SAS", "g": "contr.poly"}, {"ok": "contr.helmert"}
        ),
        "nested": draw_rare_option(intercept_only_formula) if data.notna().all(axis=None) else None,
    }
    if len(data) > 4 and draw(st.booleans()):
        options["new"] = data[-3:].reset_index(drop=True)
        data = data[:-3]
    elif template := draw_rare_option(*_ORDER_DEPENDENT_TEMPLATES):
        formula += " + " + template.format(draw(st.sampled_from(_NUMERIC_COLUMNS)))
    return Case("generated", formula, data, **{name: value for name, value in options.items() if value is not None})
