"""What a function receives and returns: nothing that it computes goes uncompared."""

import sys
from collections import namedtuple

import numpy as np
import pytest
import statsmodels.formula.api as smf

import parity
from parity.core.finding import get_exit_status
from tests.householder import least_squares

CARS = parity.dataset("cars")
LINE = parity.Case("line", "dist ~ speed", CARS)
REFUSED = parity.Case("refused", "dist ~ log(speed - 4)", CARS)
COEF = [-17.579094890510948, 3.932408759124088]  # coef(lm(dist ~ speed, cars))


def check_result(result, case=LINE):
    return parity.check(lambda formula, data: result, [case], "exact")


def get_verdicts(findings):
    return {finding.quantity: finding.verdict for finding in findings if not finding.printed}


@pytest.mark.parametrize(
    ("key", "quantity"),
    [
        ("params", "coef"),
        ("bse", "std_error"),
        ("se", "std_error"),
        ("stderr", "std_error"),
        ("std_errors", "std_error"),
        ("pvalues", "p_value"),
        ("R2", "r_squared"),
        ("r.squared", "r_squared"),
        ("residauls", "residuals"),
    ],
)
def test_unknown_key_suggests_nearest_quantity(key, quantity):
    with pytest.raises(parity.ParityError, match=f"'{key}' \\(did you mean '{quantity}'"):
        parity.assert_matches_r({"coef": COEF, key: [1.0, 2.0]}, "dist ~ speed", CARS, against="exact")


@pytest.mark.parametrize("case", [LINE, REFUSED], ids=["fitted", "refused"])
@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"coef": COEF, "std_error": None}, "None for 'std_error'"),
        ({"coef": COEF, "solver": "qr"}, "unknown key 'solver'"),
        ({"coef": COEF, 3: 1.0}, "unknown key 3"),
        ({"params": COEF, "bse": COEF}, "did you mean 'coef'"),
        ({"r2": 0.65}, "did you mean 'r_squared'"),
        ({"coef": COEF, "coefficients": [0, 0]}, "both 'coef' and its synonym"),
        ({"(Intercept)": 1.0, "speed": None}, "None for 'speed'"),
        ({"(Intercept)": 1.0, "speed": 2.0, "sigma": 3.0}, "unknown key 'speed'"),
        (namedtuple("Fit", "params bse")(COEF, COEF), "did you mean 'coef'"),
        (namedtuple("Fit", "coef se rank r2")(COEF, COEF, 2, 0.5), "did you mean 'std_error'"),
        (None, "not NoneType"),
    ],
)
def test_invalid_result_is_an_error_even_if_the_reference_refuses(result, message, case):
    (finding,) = check_result(result, case)
    assert (finding.verdict, finding.quantity) == ("error", "result")
    assert message in finding.note


@pytest.mark.parametrize("result", [{"coef": np.array(COEF), "bse": np.ones(2)}, {"sigma": None}, COEF, None])
def test_invalid_result_of_adapter_is_an_error(result):
    findings = parity.check(parity.Subject("adapter", lambda case: result), [LINE, REFUSED], "exact")
    assert [finding.verdict for finding in findings] == ["error", "error"]


def test_exception_agrees_with_refusal_but_exit_does_not():
    assert get_verdicts(parity.check(lambda formula, data: 1 / 0, [REFUSED], "exact")) == {"refusal": "agrees"}
    assert get_verdicts(parity.check(lambda formula, data: sys.exit(), [REFUSED], "exact")) == {"process": "error"}


@pytest.mark.parametrize("column", ["speed", "rank", "sigma", "coef", "coefficients", "se"])
def test_coefficients_by_name_may_be_named_like_a_quantity(column):
    case = parity.Case("renamed", f"dist ~ {column}", CARS.rename(columns={"speed": column}))
    verdicts = get_verdicts(check_result({"(Intercept)": COEF[0], column: COEF[1]}, case))
    assert verdicts["names"] == verdicts["coef"] == "agrees"
    assert get_verdicts(check_result({"(Intercept)": COEF[0], column: 4.0}, case))["coef"] == "differs"


def test_quantity_may_be_named_like_a_column():
    case = parity.Case("renamed", "dist ~ rank", CARS.rename(columns={"speed": "rank"}))
    assert get_verdicts(check_result({"rank": 2}, case))["rank"] == "agrees"


def test_namedtuple_of_scalars_holds_coefficients():
    assert get_exit_status(check_result(namedtuple("Line", "intercept slope")(*COEF))) == 0


def test_namedtuple_of_four_quantities_is_compared_by_field():
    result = namedtuple("Fit", "coef std_error rank sigma")(COEF, [1.0, 1.0], 2, 1.0)
    verdicts = get_verdicts(check_result(result))
    assert [verdicts[name] for name in result._fields] == ["agrees", "differs", "agrees", "differs"]


@pytest.mark.parametrize(
    "function",
    [
        lambda X, y, sample_weight=None: least_squares(X, y, sample_weight),
        lambda X, y, sample_weights: least_squares(X, y, sample_weights),
        lambda X, y, unrelated=1, weight=None, /: least_squares(X, y, weight),
        lambda X, y, sample_weight=None, weights=None: least_squares(X, y, weights),
        lambda formula, data, sample_weight=None: parity.lm(formula, data, sample_weight),
    ],
)
def test_each_weights_parameter_receives_the_weights(function):
    assert get_verdicts(parity.check(function, parity.cases("weighted-r-squared")))["coef"] == "agrees"


def test_misused_sample_weight_differs():
    findings = parity.check(
        lambda X, y, sample_weight: least_squares(X, y, sample_weight**2), parity.cases("weighted-r-squared")
    )
    assert get_verdicts(findings)["coef"] == "differs"


@pytest.mark.parametrize(
    ("subject", "options", "note"),
    [
        (lambda X, y, **kwargs: 0, {"weights": "speed"}, "weights: add a `weights` or `sample_weight` parameter"),
        (lambda X, y, **weights: 0, {"weights": "speed"}, "weights: add a `weights` or `sample_weight` parameter"),
        (lambda x, y: 0, {"offset": "speed"}, "offset: add an `offset` parameter"),
        (lambda formula, data: 0, {"subset": "speed > 5"}, "subset: add a `subset` parameter"),
        (lambda X, y: 0, {"na_action": "exclude"}, "na_action: take `formula, data` and add a `na_action` parameter"),
        ("numpy", {"weights": "speed"}, "weights"),
    ],
)
def test_skipped_case_names_the_parameter_that_would_enable_it(subject, options, note):
    (finding,) = parity.check(subject, [parity.Case("options", "dist ~ speed", CARS, **options)], "exact")
    assert (finding.verdict, finding.note) == ("unsupported", f"the subject has no {note}")


@pytest.mark.parametrize("subject", ["statsmodels", lambda formula, data: smf.ols(formula, data).fit()])
def test_library_conventions_apply_to_any_subject_that_uses_the_library(subject):
    assert get_verdicts(parity.check(subject, [LINE], "exact"))["aic"] == "declared"
