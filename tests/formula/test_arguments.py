"""The name, position and abbreviations of every argument in the registry, compared with live R."""

import re

import numpy as np
import pandas as pd
import pytest

import parity
from parity.design.model_arrays import build_model_arrays
from parity.formula.functions.registry import FUNCTIONS
from parity.references.r.live import get_live_r
from parity.references.r.request import build_request
from parity.references.r.serialization import make_setting

pytestmark = pytest.mark.live_r

# A value for each parameter, in the registry's order. None is a default, so an argument that R ignores changes the
# result. A function with one parameter takes `b` unless it is listed.
ARGUMENTS = {
    "log": "b; 3",
    **dict.fromkeys(("round", "signif"), "b; 2"),
    "as.ordered": "k",
    "acosh": "b + 1",
    "ifelse": "ok; a; b",
    **dict.fromkeys(("pmin", "pmax"), "x_na, b; TRUE"),
    "is.na": "x_na",
    "xor": "ok; b > 0.5",
    **dict.fromkeys(("mean", "median", "sd", "var", "min", "max", "range", "sum"), "x_na; TRUE"),
    "quantile": "x_na; 0.3; TRUE",
    **dict.fromkeys(("c", "cbind"), "a, b"),
    "matrix": "c(a, b); 24; 2; TRUE",
    "seq": "2; 48; 2; 24",
    "rep": "1:4; 3; 2",
    **dict.fromkeys(("head", "tail"), "b; 12"),
    "diff": "b; 6; 2",
    "rank": 'round(x_na); FALSE; "min"',
    "scale": "b; 2; 3",
    "poly": "b; ; 2; TRUE",
    "polym": "a, b; 2; TRUE",
    "ns": "b; 4; 0.4; TRUE; c(-1, 2)",
    "bs": "b; 6; 0.4; 2; TRUE; c(-1, 2)",
    "factor": 'k; 3:1; "L"; 2; TRUE',
    "ordered": 'k; 3:1; "L"; 2',
    "droplevels": "g",
    "relevel": 'g; "v"',
    "interaction": 'k, k > 1; TRUE; "_"; TRUE',
    "cut": 'k; c(1, 1.23456, 3); c("p", "q"); TRUE; FALSE; 5; TRUE',
    "C": "g; contr.treatment; 1; 2",
    "contr.treatment": "3; 2",
    **dict.fromkeys(("contr.sum", "contr.helmert", "contr.poly", "contr.SAS"), "3"),
    "as.Date": '"2024-01-31"',
}
# Parameters that exclude or override others. Each set is omitted in turn.
OMITTED_PARAMETERS = {
    "seq": [{"by"}, {"length.out"}],
    "matrix": [{"nrow"}, {"ncol"}, set()],
    "ns": [{"knots"}, {"df"}, set()],
    "bs": [{"knots"}, {"df"}, set()],
    "cut": [{"labels"}, {"dig.lab"}, set()],
}
# Each call is its own term, unless its result does not have one value for each row.
TERM_TEMPLATES = {
    **dict.fromkeys(("mean", "median", "sd", "var", "min", "max", "range", "sum", "length", "quantile"), "I(a * {})"),
    **dict.fromkeys(("head", "tail", "diff"), "I(a * {})"),
    **{name: "C(g, {})" for name in FUNCTIONS if name.startswith("contr.")},
    "c": "head({}, 24)",
    "offset": "I({})",
    "as.Date": "I(a * as.numeric({}))",
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    row_indices = np.arange(24)
    columns = {name: rng.uniform(size=24) for name in ("y", "a", "b")}
    columns |= {"k": row_indices % 3 + 1, "g": pd.Categorical(list("uvw") * 8), "ok": row_indices % 5 < 2}
    return pd.DataFrame(columns | {"x_na": np.where(row_indices % 7 == 1, np.nan, rng.normal(size=24))})


def format_call(name, arguments):
    return f"{name}({', '.join(f'{key} = {value}' if key else value for key, value in arguments if value)})"


def generate_spellings(name):
    """Yield each call with full argument names, and other spellings that may or may not mean the same."""
    parameters = re.split("[,;] ", FUNCTIONS[name].parameters)
    values = [value.strip() for value in ARGUMENTS.get(name, "b").split(";")]
    for omitted in OMITTED_PARAMETERS.get(name, [set()]):
        pairs = zip(parameters, values, strict=True)
        arguments = [("" if key == "..." else key, value) for key, value in pairs if key not in omitted]
        positional = [("", value) for _, value in arguments]
        spellings = [arguments[::-1]]
        for index, (key, value) in enumerate(arguments):
            spellings.append(positional[: index + 1] + arguments[index + 1 :])
            for length in range(1, len(key)):
                spellings.append([*arguments[:index], (key[:length], value), *arguments[index + 1 :]])
                spellings.append([*positional[:1], (key[:length], value)] if index else [(key[:length], value)])
        yield format_call(name, arguments), [format_call(name, spelling) for spelling in spellings]


def compute_r_design(formula, data):
    """Return R's column names and model matrix, or None if R refuses. The formula bypasses parity's parser."""
    entries = [entry for entry in build_request(parity.Case("all_columns", "y ~ .", data)) if entry.name != "formula"]
    settings = [make_setting("task", "lm"), make_setting("requested_quantities", "names", "design")]
    values = get_live_r().send_request([*settings, make_setting("formula", formula), *entries])["values"]
    return None if "refusal" in values else (values["names"], values["design"])


def compute_design(formula, data):
    try:
        arrays = build_model_arrays(parity.Case("spelling", formula, data))
    except parity.ParityError:
        return None
    return tuple(arrays.matrix.names), arrays.X


def have_same_numbers(first, second):
    return first[1].shape == second[1].shape and np.allclose(first[1], second[1], rtol=1e-12, atol=1e-13)


def have_same_columns(first, second):
    """Compare two designs, apart from the spelling of the call in the column names."""
    first_suffixes, second_suffixes = ([name.rpartition(")")[2] for name in names] for names, _ in (first, second))
    return first_suffixes == second_suffixes and have_same_numbers(first, second)


@pytest.mark.filterwarnings("ignore::parity.ParityWarning")
@pytest.mark.parametrize("name", [name for name, function in FUNCTIONS.items() if not function.reads_fit])
def test_argument_spellings_match_r(name, data):
    template = "y ~ " + TERM_TEMPLATES.get(name, "{}")
    mismatches = []
    for full_call, other_calls in generate_spellings(name):
        full_design = compute_r_design(template.format(full_call), data)
        assert full_design is not None, f"R refuses {full_call}"
        for call in dict.fromkeys([full_call, *other_calls]):
            formula = template.format(call)
            expected, actual = compute_r_design(formula, data), compute_design(formula, data)
            if actual is None:
                if expected is not None and have_same_columns(expected, full_design):
                    mismatches.append(f"only R accepts {call}")
            elif expected is None:
                mismatches.append(f"only parity accepts {call}")
            elif actual[0] != expected[0] or not have_same_numbers(actual, expected):
                mismatches.append(f"R has another result for {call}")
    assert not mismatches, "\n".join(mismatches)


@pytest.mark.parametrize(
    "term",
    [
        *("plogis(x = b)", "qlogis(x = b)", "poly(b, 2, ra = TRUE)", "poly(a, b, deg = 2)", "polym(b, deg = 2)"),
        *(
            "I(a * quantile(b, 0.5, na = TRUE))",
            "matrix(d = b)",
            "factor(k, l = 3:1)",
            "diff(b, l = 1, la = 1)",
        ),
    ],
)
def test_spelling_that_r_refuses_is_refused(term, data):
    assert compute_r_design(f"y ~ {term}", data) is None
    assert compute_design(f"y ~ {term}", data) is None


@pytest.mark.parametrize("term", ["pmin(b, na = TRUE)", "poly(b, foo = 2)", "poly(b, deg = 2, degree = 3)"])
def test_name_that_r_ignores_is_refused(term, data):
    assert compute_r_design(f"y ~ {term}", data) is not None
    with pytest.raises(parity.FormulaError, match="is not supported here"):
        parity.lm(f"y ~ {term}", data)
