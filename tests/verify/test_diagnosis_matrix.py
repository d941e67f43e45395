"""Every diagnostic rule against every planted fault: a rule matches the faults that list its cause, and no others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.linalg import lsmr, lsqr

import parity
from parity.verify.diagnosis import root_cause
from parity.verify.diagnosis.rules import match_rules
from tests.verify.covariance_faults import COVARIANCE_FAULTS
from tests.verify.test_faulty_subjects import FAULTS, compute_coef, replace_quantity


def make_data(row_count=40):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=["x", "x2", "z", "noise"])
    return data.assign(g=rng.choice(list("abc"), row_count), k=np.arange(row_count) % 3, y=2 + data.x + data.noise)


DATA = make_data()


def plant_model(formula, fitted_formula, cause, *, is_labelled=True, fitted_data=DATA, **options):
    """Return the fault of fitting `fitted_formula` to `fitted_data`, without `options`."""
    fit = parity.lm(fitted_formula, fitted_data)
    result = fit if is_labelled else fit.coef.to_numpy()
    return lambda formula, data, subset: result, parity.Case("planted", formula, DATA, **options), cause


def plant_values(case, cause, transform):
    """Return the fault of changing some of parity's own values for a catalog case."""

    def answer(case):
        values = parity.ask("parity", case)
        return {"coef": values["coef"]} | transform(values)

    return parity.Subject("planted", answer), case, cause


def descend_gradient(X, y):
    coef = np.zeros(X.shape[1])
    for _ in range(500):
        coef += 1e-3 / len(y) * X.T @ (y - X @ coef)
    return coef


def fit_ridge(X, y):
    return np.linalg.solve(X.T @ X + 0.5 * np.eye(X.shape[1]), X.T @ y)


def keep_library_values(library, *quantities):
    def answer(case):
        values = parity.ask(library, case)
        return {name: values[name] for name in quantities}

    return parity.Subject(library, answer)


# Each entry: the subject, the case or its name, and a substring of the cause, or None if no rule may match.
MATRIX = {
    name: (subject, case, cause) for name, (subject, case, quantity, cause) in FAULTS.items() if quantity != "refusal"
}
MATRIX |= COVARIANCE_FAULTS
MATRIX |= {
    "omitted factor": plant_model("y ~ x + g", "y ~ x", "term is omitted"),
    "omitted term with a similar name": plant_model("y ~ x + x2", "y ~ x", "term is omitted"),
    "omitted unlabelled term": plant_model("y ~ z + x", "y ~ x", "term is omitted", is_labelled=False),
    "added interaction": plant_model("y ~ x", "y ~ x * g", "term is added"),
    "added transform": plant_model("y ~ x", "y ~ x + I(x^2)", "term is added"),
    "added unlabelled term": plant_model("y ~ x", "y ~ x + z", "term is added", is_labelled=False),
    "replaced term": plant_model("y ~ x", "y ~ x2", None),
    "ignored subset": plant_model("y ~ x", "y ~ x", "subset is ignored", subset="z > 0"),
    "ignored subset, unlabelled": plant_model("y ~ x", "y ~ x", "subset is ignored", is_labelled=False, subset="z > 0"),
    "another subset": (
        lambda formula, data, subset: parity.lm(formula, data, subset="z < 1"),
        parity.Case("planted", "y ~ x", DATA, subset="z > 0"),
        "other rows",
    ),
    "edited data": plant_model("y ~ x", "y ~ x", "other data", fitted_data=DATA.assign(x=DATA.x + DATA.z)),
    "number as factor": plant_model("y ~ k", "y ~ k", "another type", fitted_data=DATA.astype({"k": str})),
    "raw polynomial": plant_model("y ~ poly(x, 2) + g", "y ~ x + I(x^2) + g", "another basis"),
    "lsqr stopped early": (lambda X, y: lsqr(X, y, iter_lim=2)[0], "nist-longley", "stopped early"),
    "lsmr stopped early": (lambda X, y: lsmr(X, y, maxiter=1)[0], "cars-line", "stopped early"),
    "lsqr at its default tolerance": (lambda X, y: lsqr(X, y)[0], "nist-longley", "stopped early"),
    "gradient descent": (descend_gradient, "cars-line", "stopped early"),
    "strong ridge": (fit_ridge, "galton-line", None),
    "shrunk coefficients": (lambda X, y: 0.9 * compute_coef(X, y), "galton-line", None),
    "float32 with another error": (lambda X, y: np.float32(1.005 * compute_coef(X, y)), "cars-line", None),
    "negated residuals, ill-conditioned": (
        replace_quantity("residuals", lambda values, *_: -values["residuals"]),
        "galton-line",
        "opposite sign",
    ),
    "doubled residuals": (
        replace_quantity("residuals", lambda values, *_: 2 * values["residuals"]),
        "galton-line",
        None,
    ),
    "renamed columns": plant_values("cars-line", "other names", lambda values: {"names": ("a", "b")}),
    "adjusted R² with an intercept": plant_values(
        "through-the-origin",
        "counts an intercept",
        lambda values: {
            "adj_r_squared": 1 - (1 - values["r_squared"]) * (len(values["rows"]) - 1) / values["df_residual"]
        },
    ),
    "level order": (keep_library_values("statsmodels", "names", "coef"), "punctuated-labels", "levels are in another"),
    "population sd": (
        keep_library_values("statsmodels", "design", "response", "coef"),
        "scale-on-both-sides",
        "divides by n",
    ),
    "unweighted anova": (
        keep_library_values("statsmodels", "coef", "anova_sum_sq"),
        "weighted-anova-and-aic",
        "ignores the weights",
    ),
    "refitted transform": (keep_library_values("statsmodels", "coef", "predict"), "diamond-centred", "learns afresh"),
    "zero weights dropped": (
        keep_library_values("pyfixest", "coef", "residuals"),
        "zero-weights",
        "weight are left out",
    ),
    "frequency weights": (
        lambda X, y, weights: {
            "sigma": parity.lm_fit(X.repeat(weights.astype(int), 0), y.repeat(weights.astype(int))).sigma
        },
        parity.Case("planted", "y ~ x", DATA.assign(count=DATA.k + 1), weights="count"),
        "as frequencies",
    ),
    "variance from r²": ("scipy", "nearly-perfect-fit", "1 − r²"),
}

# Causes that also reproduce a fault, and that a more specific rule precedes.
MORE_GENERAL_CAUSES = {
    "a small singular value is cut off": {"an iterative solver stopped early"},  # which also omits that direction
    "the covariance has another HC type": {"the covariance has another small-sample factor"},  # HC0 and HC1
    "the subset is ignored": {"other rows are used"},
    "levels are in another order": {"terms are in another order"},
    "a pseudo-inverse is used where R gives NA": {"a column is kept that R drops", "a small singular value is cut off"},
    "an aliased coefficient is 0 where R gives NA": {"a column is kept that R drops"},
    "another reference level or contrast, with the same fitted values": {"another basis, with the same fitted values"},
}


@pytest.fixture(scope="module")
def diagnoses():
    """For each fault, the reported causes, and the rules that match a root difference when each is tried alone."""
    results = {}
    for fault, (subject, case, _) in MATRIX.items():
        comparisons = []

        def record_comparison(rules, comparison, quantities, comparisons=comparisons):
            comparisons.append(comparison)
            return match_rules(rules, comparison, quantities)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(root_cause, "match_rules", record_comparison)
            if isinstance(case, str):
                findings = parity.check(subject, [replace(parity.cases(case)[0], published_values=())])
            else:
                findings = parity.check(subject, [case], "exact")
        roots = [finding for finding in findings if finding.fails and not finding.follows_from]
        assert roots, fault
        with np.errstate(all="ignore"):
            quantities = [finding.quantity for finding in roots]
            rules = [rule for rule in root_cause.ALL_RULES if match_rules([rule], comparisons[0], quantities)]
        results[fault] = {finding.cause for finding in roots if finding.cause}, rules
    return results


@pytest.mark.parametrize("fault", MATRIX)
def test_only_true_cause_matches(diagnoses, fault):
    expected_substring = MATRIX[fault][2]
    reported_causes, matching_rules = diagnoses[fault]
    matching_names = {rule.cause.name for rule in matching_rules}
    if expected_substring is None:
        assert matching_names == set()
        return
    (cause,) = reported_causes
    assert expected_substring in cause.name
    assert matching_names - MORE_GENERAL_CAUSES.get(cause.name, set()) == {cause.name}


def test_every_rule_has_planted_fault(diagnoses):
    tested_rules = {rule for causes, rules in diagnoses.values() for rule in rules if rule.cause in causes}
    assert [rule.cause for rule in root_cause.ALL_RULES if rule not in tested_rules] == []


@pytest.mark.parametrize(
    ("fault", "texts"), [("float32", ['precision="float32"', "--precision"]), ("gradient descent", ["rtol=", "--rtol"])]
)
def test_remedy_suggests_accuracy_target(diagnoses, fault, texts):
    (cause,) = diagnoses[fault][0]
    assert all(text in cause.remedy for text in texts)


@pytest.mark.parametrize("fault", ["ignored subset", "another subset"])
def test_subset_is_not_blamed_on_missing_values(diagnoses, fault):
    (cause,) = diagnoses[fault][0]
    assert "NA" not in cause.remedy
