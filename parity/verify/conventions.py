"""The conventions in which a library differs from R, and which its users cannot change.

A convention is confirmed separately for each quantity, from that quantity's own values and at its own tolerance. A
diagnosed cause confirms nothing here: a diagnosis needs only a few digits, and later quantities inherit it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from parity.core.blocks import multiply_rows
from parity.core.finding import Cause, Finding, Verdict
from parity.core.result import QuantityValues
from parity.design.aliasing import insert_aliased_nan
from parity.verify.comparison import Comparison, find_kept_columns
from parity.verify.diagnosis import (
    covariance_rules,
    fitting_rules,
    inference_rules,
    model_rules,
    reference_distributions,
)
from parity.verify.diagnosis.alternatives import (
    matches_centred_fit_statistic,
    matches_reordered_anova,
    matches_wald_f_without_constant,
)
from parity.verify.diagnosis.refitting import solve_least_squares
from parity.verify.diagnosis.root_cause import diagnose_findings, get_cause
from parity.verify.diagnosis.rules import INAPPLICABLE_RULE_ERRORS
from parity.verify.solver_rounding import SOLVED_QUANTITIES, widen_for_solver


@dataclass(frozen=True)
class Convention:
    """A definition or an order in which some libraries differ from R.

    Attributes
    ----------
    cause : Cause
        The cause under which the catalog reports the difference.
    libraries : tuple of str
        The libraries that follow the convention.
    quantities : tuple of str
        The quantities that it affects.
    confirm : callable
        Takes the comparison and one of `quantities`, and returns whether the subject's value is the correct one under
        this convention, within the tolerance.
    """

    cause: Cause
    libraries: tuple[str, ...]
    quantities: tuple[str, ...]
    confirm: Callable[[Comparison, str], bool]


@dataclass(frozen=True)
class LabelConvention:
    """A way of listing coefficients. `relabel` returns the values that change when they are listed as in R."""

    cause: Cause
    libraries: tuple[str, ...]
    relabel: Callable[[Comparison], QuantityValues]


def _rename_to_r_labels(comparison: Comparison) -> QuantityValues:
    """Return R's labels for those that differ only in the order of their variables, or in naming a logical."""

    def normalize_label(label: str) -> tuple[str, ...]:
        # formulaic reads a logical column as numbers, which R's treatment contrast equals.
        parts = (re.sub(r"^as\.numeric\((.*)\)$", r"\1", part) for part in label.split(":"))
        return tuple(sorted(part.removesuffix("TRUE") for part in parts))

    renamed = {}
    for name in {"names", "anova_terms"} & comparison.actual.keys() & comparison.expected.keys():
        labels, r_labels = comparison.actual[name], comparison.expected[name]
        r_label_by_key = {normalize_label(label): label for label in r_labels}
        new_labels = tuple(r_label_by_key.get(normalize_label(label), label) for label in labels)
        if len(r_label_by_key) == len(r_labels) and new_labels != labels:
            renamed[name] = new_labels
    return renamed


def _append_aliased_coef(comparison: Comparison) -> QuantityValues:
    """List R's aliased coefficients as NaN, if the subject has exactly the other ones."""
    names, r_names = comparison.actual["names"], comparison.expected["names"]
    kept_names = [r_names[index] for index in find_kept_columns(comparison.expected)]
    if len(names) == len(r_names) or sorted(names) != sorted(kept_names):
        return {}
    # The comparison pads the other quantities to the length of `coef`, and then matches them by name.
    coef = insert_aliased_nan(comparison.subject_values["coef"], list(range(len(names))), len(r_names), 0)
    return {"names": (*names, *(name for name in r_names if name not in names)), "coef": coef}


def _matches_implicit_intercept_statistic(comparison: Comparison, name: str) -> bool:
    """Confirm a centred statistic, for a model whose columns span a constant."""
    X = comparison.model_arrays.X
    constant_coef = solve_least_squares(
        comparison, X, Y=np.ones((len(X), 1)), row_scales=1, cutoff=2.0**-52 * max(X.shape)
    )
    spans_constant = np.allclose(multiply_rows(X, constant_coef), 1, rtol=1e-9, atol=0)
    if name == "f_statistic" and comparison.case.covariance is not None:
        return spans_constant and not comparison.model_arrays.intercept and matches_wald_f_without_constant(comparison)
    return spans_constant and matches_centred_fit_statistic(comparison, name)


def _matches_drop_intercept_statistic(comparison: Comparison, name: str) -> bool:
    """Confirm the adjusted R² of `drop_intercept=True`, which is centred but has R's factor n / df."""
    has_intercept = comparison.model_arrays.intercept
    return not has_intercept and matches_centred_fit_statistic(comparison, name, counts_intercept=False)


_FORMULA_LIBRARIES = ("statsmodels", "pyfixest")
CONVENTIONS: tuple[LabelConvention | Convention, ...] = (
    LabelConvention(get_cause("columns have other names"), _FORMULA_LIBRARIES, _rename_to_r_labels),
    LabelConvention(get_cause("an aliased coefficient is left out"), ("pyfixest",), _append_aliased_coef),
    Convention(
        get_cause(model_rules.ZERO_WEIGHT_ROWS_CAUSE),
        ("pyfixest",),
        ("rows", "residuals"),
        model_rules.omits_zero_weight_rows,
    ),
    Convention(get_cause("levels are in another order"), _FORMULA_LIBRARIES, ("names",), fitting_rules.permutes_levels),
    Convention(get_cause("terms are in another order"), _FORMULA_LIBRARIES, ("names",), fitting_rules.permutes_terms),
    Convention(
        get_cause("terms are in another order"),
        ("statsmodels",),
        ("anova_terms", "anova_df", "anova_sum_sq", "anova_f_value", "anova_p_value"),
        matches_reordered_anova,
    ),
    Convention(
        get_cause(inference_rules.VARIANCE_PARAMETER_CAUSE),
        ("statsmodels",),
        ("aic", "bic"),
        inference_rules.omits_variance_parameter,
    ),
    Convention(
        get_cause("small p-values underflow"), ("pyfixest",), ("p_value",), inference_rules.subtracts_cdf_from_one
    ),
    Convention(
        get_cause("p-values come from the normal distribution"),
        ("statsmodels",),
        ("p_value",),
        reference_distributions.matches_normal_inference,
    ),
    Convention(
        get_cause(covariance_rules.NORMAL_INTERVAL_CAUSE),
        ("statsmodels",),
        ("confint",),
        reference_distributions.matches_normal_inference,
    ),
    Convention(
        get_cause(covariance_rules.CLUSTER_DF_CAUSE),
        _FORMULA_LIBRARIES,
        ("p_value", "confint", "hypothesis_p_value", "anova_p_value"),
        reference_distributions.matches_cluster_df_inference,
    ),
    Convention(
        get_cause(covariance_rules.CHI_SQUARED_CAUSE),
        _FORMULA_LIBRARIES,
        ("f_statistic", "hypothesis_statistic", "hypothesis_p_value"),
        reference_distributions.matches_chi_squared_test,
    ),
    Convention(
        get_cause("R² is about another baseline"),
        ("pyfixest", "sklearn"),
        ("r_squared", "adj_r_squared"),
        matches_centred_fit_statistic,
    ),
    Convention(
        get_cause("R² is about another baseline"), ("pyfixest",), ("adj_r_squared",), _matches_drop_intercept_statistic
    ),
    Convention(
        get_cause("R² is about another baseline"),
        ("statsmodels",),
        ("r_squared", "adj_r_squared", "f_statistic"),
        _matches_implicit_intercept_statistic,
    ),
)


def apply_conventions(findings: list[Finding], comparison: Comparison, library: str) -> list[Finding]:
    """Mark as declared each difference that a convention of `library` reproduces, and diagnose the others again."""
    results = findings
    for convention in CONVENTIONS:
        if library not in convention.libraries:
            continue
        with suppress(*INAPPLICABLE_RULE_ERRORS):
            if isinstance(convention, Convention):
                results = [_apply_convention(finding, comparison, convention) for finding in results]
            elif relabelled_values := convention.relabel(comparison):
                relabelled = replace(comparison, subject_values=comparison.subject_values | relabelled_values)
                results = _compare_relabelled(results, relabelled, convention.cause)
                comparison = relabelled
    with suppress(*INAPPLICABLE_RULE_ERRORS):
        results = _apply_solver_convention(results, comparison, library)
    if results == findings:
        return findings
    return diagnose_findings(results, comparison.case, comparison)


def _apply_solver_convention(findings: list[Finding], comparison: Comparison, library: str) -> list[Finding]:
    """Declare the differences that are only the rounding error of the library's solver, alone or in a convention."""
    if not any(finding.verdict == Verdict.DIFFERS for finding in findings):
        return findings
    if (widened := widen_for_solver(comparison, library)) is None:
        return findings
    rounding = Convention(
        get_cause("digits are lost to conditioning"), (library,), SOLVED_QUANTITIES, _matches_expected
    )
    for convention in (rounding, *CONVENTIONS):
        if isinstance(convention, Convention) and library in convention.libraries:
            findings = [_apply_convention(finding, widened, convention) for finding in findings]
    return findings


def _matches_expected(comparison: Comparison, name: str) -> bool:
    return comparison.matches_value(name, comparison.expected[name])


def _apply_convention(finding: Finding, comparison: Comparison, convention: Convention) -> Finding:
    if finding.verdict != Verdict.DIFFERS or finding.printed or finding.quantity not in convention.quantities:
        return finding
    return _mark_convention(finding, convention.cause) if convention.confirm(comparison, finding.quantity) else finding


def _compare_relabelled(findings: list[Finding], relabelled: Comparison, cause: Cause) -> list[Finding]:
    """Update the verdicts that change once the coefficients are matched under R's labels."""
    verdicts = {finding.quantity: finding.verdict for finding in relabelled.compare_quantities()}
    results = []
    for finding in findings:
        verdict = None if finding.printed or finding.verdict == Verdict.ERROR else verdicts.get(finding.quantity)
        if verdict == Verdict.DIFFERS and not finding.fails:
            note = "it differs once the coefficients are matched by name"
            finding = relabelled.make_finding(finding.quantity, verdict, note=note)
        elif finding.fails and finding.quantity == "coef" and verdict in (Verdict.AGREES, Verdict.CLOSER):
            # A run in which no coefficient agrees fails, and these do agree.
            finding = replace(_mark_convention(finding, cause), verdict=verdict, got=None, expected=None)
        elif finding.fails and verdict in (Verdict.AGREES, Verdict.CLOSER, Verdict.INCONCLUSIVE):
            finding = _mark_convention(finding, cause)
        results.append(finding)
    return results


def _mark_convention(finding: Finding, cause: Cause) -> Finding:
    """Declare `finding`. It keeps a diagnosed cause, which a user's own declaration may name."""
    return replace(
        finding,
        verdict=Verdict.DECLARED,
        note=cause.name,
        cause=finding.cause or cause,
        follows_from=None,
        is_convention=True,
    )
