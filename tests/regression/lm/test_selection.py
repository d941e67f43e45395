"""`update_formula` and `select_terms`."""

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import parity
from parity.errors import ParityError, ParityWarning
from tests.regression.lm.r_models import evaluate_in_r, make_data

# The formula, the template, and the result of R's update.
UPDATES = [
    ("y ~ a * b + offset(o) + c - 1", ". ~ . + w", "y ~ a + b + c + w + a:b + offset(o) - 1"),
    ("y ~ a * b", "~ . - a", "y ~ b + a:b"),
    ("y ~ a", "exp(.) ~ . - a", "exp(y) ~ 1"),
    ("y ~ a - 1", ". ~ . - a", "y ~ 1 - 1"),
    ("y ~ a - 1", ". ~ . + 1", "y ~ a"),
    ("y ~ a - 1", ". ~ c - .", "y ~ c"),
    ("y ~ a + offset(o)", ". ~ . - offset(o)", "y ~ a + offset(o)"),
    ("y ~ a + offset(o)", ". ~ . - a", "y ~ offset(o)"),
    ("y ~ a + offset(o)", ". ~ c", "y ~ c"),
    ("y ~ a + b", ". ~ .:c + I(.) + I(.^2)", "y ~ I(a + b) + I((a + b)^2) + a:c + b:c"),
    ("y + c ~ a + b", ". * 2 ~ .^2", "(y + c) * 2 ~ a + b + a:b"),
    ("y ~ b:a + a + b", ". ~ .", "y ~ a + b + b:a"),
    ("y ~ a + (b%%2)", ". ~ .", "y ~ a + b%%2"),
]


@pytest.mark.parametrize(("formula", "template", "expected"), UPDATES)
def test_updated_formula_is_simplified_as_in_r(formula, template, expected):
    assert parity.lm(formula, make_data()).update_formula(template).formula == expected


def test_update_keeps_a_comparison_as_one_variable():
    fit = parity.lm("y ~ a + (b > 0)", make_data()).update_formula("~ . + c")
    assert fit.coef.index.tolist() == ["(Intercept)", "a", "b > 0TRUE", "c"]


def test_update_expands_the_dot_of_the_original_formula():
    assert parity.lm("y ~ .", make_data()[["y", "a", "b"]]).update_formula("~ . - a").formula == "y ~ b"


@pytest.mark.parametrize("convert", [pd.DataFrame, dict, lambda data: pytest.importorskip("polars").from_pandas(data)])
def test_update_keeps_the_options_and_chooses_the_rows_again(convert):
    data = make_data()
    options = {"weights": data.w.to_numpy(), "subset": "c < 1", "offset": data.o.to_numpy(), "tol": 1e-9}
    options |= {"na_action": "exclude", "contrasts": {"g": "contr.sum"}}
    fit = parity.lm("y ~ g", convert(data), **options)
    updated, expected = fit.update_formula("~ . + m"), parity.lm("y ~ g + m", data, **options)
    pd.testing.assert_series_equal(updated.coef, expected.coef)
    pd.testing.assert_series_equal(updated.residuals, expected.residuals)
    assert str(updated) == str(expected)
    assert updated.update_formula("~ . - m").nobs == fit.nobs > updated.nobs


def test_update_is_not_affected_by_later_changes_to_the_frame():
    data = make_data()
    fit, expected = parity.lm("y ~ a", data), parity.lm("y ~ a + b", data).coef
    data.loc[:, ["a", "b"]] = 0.0
    pd.testing.assert_series_equal(fit.update_formula("~ . + b").coef, expected)


def test_update_reads_stored_contrasts_of_a_new_factor():
    data = make_data().astype({"g": "category"})
    data.attrs["contrasts"] = {"g": {"levels": ["p", "q", "r"], "function": "contr.sum"}}
    assert parity.lm("y ~ a", data).update_formula("~ . + g").coef.index.tolist() == ["(Intercept)", "a", "g1", "g2"]


def test_update_reads_a_nested_table():
    data = make_data()
    updated = parity.lm("d$y ~ d$a", {"d": data}).update_formula("~ . + d$b")
    np.testing.assert_allclose(updated.coef, parity.lm("y ~ a + b", data).coef)


@pytest.mark.parametrize("is_lazy", [False, True], ids=["pickled", "lazy"])
def test_pickled_or_lazy_fit_has_only_the_columns_of_its_model(is_lazy):
    data = make_data()
    if is_lazy:
        fit = parity.lm("y ~ a + b", pytest.importorskip("polars").from_pandas(data).lazy())
    else:
        fit = pickle.loads(pickle.dumps(parity.lm("y ~ a + c", data).update_formula("~ . - c + b")))
    updated = fit.update_formula("~ . - b").update_formula("~ . * b")
    np.testing.assert_allclose(updated.coef, parity.lm("y ~ a * b", data).coef)
    with pytest.raises(ParityError, match="did not keep 'c'"):
        fit.update_formula("~ . + c")


@pytest.mark.parametrize(("template", "message"), [("~ . + absent", "absent"), (3, "string"), ("a + b", "~")])
def test_invalid_template_is_refused(template, message):
    with pytest.raises(ParityError, match=message):
        parity.lm("y ~ a", make_data()).update_formula(template)


def test_selection_on_mtcars_is_that_of_r():
    data = parity.dataset("mtcars")
    predictors = "cyl + disp + hp + drat + wt + qsec + vs + am + gear + carb"
    assert parity.lm(f"mpg ~ {predictors}", data).select_terms().formula == "mpg ~ wt + qsec + am"
    assert parity.lm("mpg ~ 1", data).select_terms(f"~ {predictors}").formula == "mpg ~ wt + cyl + hp"


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ a + m", {"k": 10}, "number of rows in use changes from 58 to 60"),
        ("y ~ a", {"scope": {"lower": "~ b"}}, "lower scope has terms that the model lacks: b"),
        ("y ~ a + b", {"scope": "~ a"}, "upper scope lacks terms of the model: b"),
        ("y ~ a", {"scope": {"top": "~ a"}}, "scope must be"),
        ("y ~ a", {"scope": "~ . + I(b / 0)"}, "infinite"),
        ("y ~ a", {"direction": "up"}, "direction must be"),
        ("y ~ a", {"k": float("nan")}, "k must be"),
        ("I(2 * a) ~ a + b", {}, "perfect fit"),
        ("cbind(y, b) ~ a", {}, "several responses"),
    ],
)
def test_invalid_selection_names_the_cause(formula, arguments, message):
    with pytest.raises(ParityError, match=message):
        parity.lm(formula, make_data()).select_terms(**arguments)


def test_candidate_with_missing_values_warns():
    with pytest.warns(ParityWarning, match="58 rows for the candidate terms"):
        parity.lm("y ~ a", make_data()).select_terms("~ . + m", "forward", k=10)


def test_fit_from_arrays_is_refused():
    fit = parity.lm_fit([[1, 0], [1, 1], [1, 2]], [1, 3, 4])
    with pytest.raises(ParityError, match="lm_fit"):
        fit.update_formula("~ .")
    with pytest.raises(ParityError, match="lm_fit"):
        fit.select_terms()


@pytest.mark.live_r
def test_expected_updates_are_those_of_r(tmp_path):
    expressions = [f"cat(deparse1(update({formula}, {template})))" for formula, template, _ in UPDATES]
    assert evaluate_in_r(expressions, make_data(), tmp_path) == [expected for *_, expected in UPDATES]


SEARCHES = [
    ("y ~ (a + b + c + g)^2", None),
    ("y ~ h * g + c:a + b", None),
    ("y ~ 0 + h + g + a + c", None),
    ("y ~ a + I(2 * a) + b + I(a + b) + c + offset(o)", None),
    ("y ~ a + m + c", None),
    ("y ~ 1", "~ (c + b + a + g + h)^2"),
    ("y ~ 0 + a", "~ . + h + g + b"),
    ("y ~ c + poly(a, 2) + g", "~ .^2 + b"),
    ("y ~ a", "~ . + I(3 * a) + g:h + a:b"),
    ("y ~ a + b", "~ . + m + c"),
    ("y ~ c + h + b", {"lower": "~ c", "upper": "~ a * b * c + h"}),
    ("y ~ c * h + a", {"lower": "~ h:c"}),
]


def format_step_call(formula, scope, direction, k, weights):
    arguments = [f"lm({formula}, d, weights = {weights or 'NULL'})", f"k = {k}", "trace = 0"]
    if isinstance(scope, dict):
        scope = f"list({', '.join(f'{name} = {bound}' for name, bound in scope.items())})"
    if scope:
        arguments.append(f"scope = {scope}")
    if direction:
        arguments.append(f"direction = '{direction}'")
    return f"fit <- step({', '.join(arguments)}); cat(deparse1(formula(fit)), sprintf('%.17g', AIC(fit)), sep = ';')"


@pytest.mark.live_r
def test_selected_models_match_step(tmp_path):
    data = make_data()
    settings = [(None, 2, None), (None, 4, "w"), ("both", 2, "w0"), ("forward", 2, None), ("backward", 1, "w")]
    cases = [(*search, *setting) for search, setting in itertools.product(SEARCHES, settings)]
    outputs = evaluate_in_r([format_step_call(*case) for case in cases], data, tmp_path)
    for case, output in zip(cases, outputs, strict=True):
        formula, scope, direction, k, weights = case
        with warnings.catch_warnings(action="ignore", category=ParityWarning):
            fit = parity.lm(formula, data, weights=weights)
            if output == "error":
                with pytest.raises(ParityError, match="number of rows"):
                    fit.select_terms(scope, direction, k)
                continue
            selected = fit.select_terms(scope, direction, k)
        expected_formula, expected_aic = output.split(";")
        assert selected.formula == expected_formula, case
        np.testing.assert_allclose(selected.aic(), float(expected_aic), rtol=1e-10)
