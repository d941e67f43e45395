"""The libraries through their adapters, and users' functions through theirs."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import parity
from parity.core.finding import get_exit_status
from tests.householder import least_squares

CLASSICAL_CASES = [case for case in parity.cases() if not (case.covariance or case.hypothesis or case.ss_type)]


@cache
def check_catalog(subject):
    return parity.check(subject, CLASSICAL_CASES)


def get_verdicts(findings, case):
    return {finding.quantity: finding.verdict for finding in findings if finding.case == case and not finding.printed}


def check_named_case(subject, case):
    return parity.check(subject, parity.cases(case)[:1])


@pytest.mark.parametrize(
    ("subject", "case", "quantity", "cause"),
    [
        ("statsmodels", "mixed-case-labels", "names", "reference level"),
        ("statsmodels", "ordered-factor", "names", "reference level or contrast"),
        ("statsmodels", "unused-first-level", "names", "reference level"),
        ("statsmodels", "caret-square-of-integers", "design", "XOR"),
        ("statsmodels", "square-of-doubles", "refusal", "XOR"),
        ("statsmodels", "complementary-indicators", "coef", "pseudo-inverse"),
        ("statsmodels", "cell-means-implicit-constant", "r_squared", "baseline"),
        ("statsmodels", "information-criteria", "aic", "variance parameter"),
        ("statsmodels", "numeric-term-before-factor", "names", "terms are in another order"),
        ("statsmodels", "punctuated-labels", "names", "levels are in another order"),
        ("statsmodels", "zero-weights", "df_residual", "zero weight"),
        ("statsmodels", "weighted-anova-and-aic", "anova_sum_sq", "ignores the weights"),
        ("statsmodels", "scale-on-both-sides", "design", "divides by n"),
        ("statsmodels", "diamond-centred", "predict", "learns afresh"),
        ("statsmodels-arrays", "nist-pontius", "coef", "conditioning"),
        ("sklearn", "through-the-origin", "r_squared", "baseline"),
        ("sklearn", "complementary-indicators", "coef", "pseudo-inverse"),
        ("sklearn", "predictors-of-unlike-scale", "coef", "singular value"),
        ("numpy", "unix-timestamp-predictor", "coef", "singular value"),
        ("scipy", "nearly-perfect-fit", "std_error", "1 − r²"),
        ("pyfixest", "tiny-p-value", "p_value", "underflow"),
        ("pyfixest", "tiny-predictor", "names", "is dropped"),
        ("pyfixest", "factor-nested-in-factor", "names", "left out"),
        ("pyfixest", "nist-longley", "coef", "conditioning"),
    ],
)
def test_known_library_difference_is_diagnosed(subject, case, quantity, cause):
    (finding,) = (
        finding for finding in check_named_case(subject, case) if finding.quantity == quantity and not finding.printed
    )
    assert finding.fails
    assert finding.follows_from is None
    assert cause in finding.cause.name


@pytest.mark.parametrize("subject", ["statsmodels", "pyfixest"])
@pytest.mark.parametrize(
    "case",
    ["galton-normalised", "airquality-ozone", "factor-of-doubles", "backticks-and-dots", "weighted-r-squared"],
)
def test_label_syntax_and_column_types_cause_no_difference(subject, case):
    actual = get_verdicts(check_named_case(subject, case), case)
    assert actual["names"] == actual["coef"] == "agrees"


@pytest.mark.parametrize("subject", ["statsmodels-arrays", "sklearn", "numpy", "scipy"])
def test_nearly_every_difference_of_an_array_library_is_explained(subject):
    findings = check_catalog(subject)
    assert len({finding.case for finding in findings if finding.verdict == "differs" and not finding.cause}) <= 2
    assert get_verdicts(findings, "cars-line")["coef"] == "agrees"


@pytest.mark.parametrize("subject", ["statsmodels-arrays", "sklearn", "numpy"])
def test_multiple_responses_are_fitted_separately(subject):
    assert get_verdicts(check_catalog(subject), "two-responses")["coef"] == "agrees"


@pytest.mark.parametrize(
    "function",
    [
        lambda y, X: least_squares(X, y)["coef"].tolist(),
        lambda X, y, /: least_squares(X, y),
        lambda *, X, y, weights, unrelated=3: least_squares(X, y, weights),
        lambda X, y: np.linalg.lstsq(X, y),
        lambda X, y: scipy.linalg.lstsq(X, y),
        lambda X, y: LinearRegression(fit_intercept=False).fit(X, y),
        lambda X, y: parity.lm_fit(X, y),
        lambda X, y: sm.OLS(y, pd.DataFrame(X, columns=["a", "b"])).fit().params,
        lambda x, y: scipy.stats.linregress(x, y),
        lambda x, y: parity.fit_line(x, y),
        lambda x, y: parity.lm("b ~ a", {"a": x, "b": y}),
        lambda formula, data: parity.lm(formula, data).coef,
        lambda formula, data: parity.lm(formula, data).coef.to_dict(),
        partial(least_squares, tol=1e-7),
    ],
)
def test_each_signature_and_result_type_is_accepted(function):
    findings = check_named_case(function, "cars-line")
    assert get_exit_status(findings) == 0
    assert get_verdicts(findings, "cars-line")["coef"] == "agrees"


def test_function_with_all_options_receives_every_case():
    def fit_with_all_options(formula, data, weights, subset, offset, na_action, contrasts, tol):
        return parity.lm(formula, data, weights, subset, offset, na_action, contrasts, tol).coef

    findings = parity.check(fit_with_all_options, CLASSICAL_CASES)
    assert get_exit_status(findings) == 0
    assert not [finding for finding in findings if finding.note.startswith("the subject has no")]


def test_case_that_needs_an_option_which_the_function_lacks_is_unsupported():
    (finding,) = check_named_case(lambda X, y: 1 / 0, "weighted-r-squared")
    assert (finding.verdict, finding.note) == (
        "unsupported",
        "the subject has no weights: add a `weights` or `sample_weight` parameter",
    )


@pytest.mark.parametrize("fit", [parity.lm, lambda formula, data: smf.ols(formula, data).fit()])
def test_function_may_drop_incomplete_rows_itself(fit):
    def fit_complete_rows(formula, data):
        return fit(formula, data.dropna(subset=["Ozone"]).reset_index(drop=True))

    case = parity.Case("ozone", "Ozone ~ Wind", parity.dataset("airquality"))
    assert {finding.quantity for finding in parity.check(fit_complete_rows, [case], "exact") if finding.fails} <= {
        "aic",
        "bic",
    }


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (lambda a, b: 0, r"must take \(formula, data\), \(X, y\) or \(x, y\)"),
        (lambda X, y, alpha: 0, "needs 'alpha'"),
        ("statsmodel", "did you mean 'statsmodels'"),
        ("no_such_module:fit", "cannot load no_such_module:fit"),
        ("os:sep", "not a function"),
    ],
)
def test_invalid_subject_is_refused_before_any_case(subject, message):
    with pytest.raises(parity.ParityError, match=message):
        parity.check(subject)


def test_function_may_have_annotations_that_are_not_imported():
    def fit_model(X: NDArray, y: NDArray):  # noqa: F821
        return least_squares(X, y)

    assert get_exit_status(check_named_case(fit_model, "cars-line")) == 0


@pytest.mark.parametrize(("cluster_count", "verdict"), [(1, "agrees"), (5, "error")])
def test_subject_may_refuse_only_an_undefined_covariance(cluster_count, verdict):
    def refuse_covariance(X, y, covariance):
        raise ValueError("too few clusters")

    data = parity.dataset("cars").assign(firm=np.arange(50) % cluster_count)
    case = parity.Case("clusters", "dist ~ speed", data, covariance=parity.ClusterCovariance("firm"))
    assert [finding.verdict for finding in parity.check(refuse_covariance, [case], "exact")] == [verdict]
