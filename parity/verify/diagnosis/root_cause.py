"""Root-cause analysis: name the cause of each first difference, and link later differences to it."""

import re
from dataclasses import replace
from functools import cache

from parity.core.case import Case
from parity.core.finding import Cause, Finding, Verdict
from parity.quantities import ANTECEDENTS, QUANTITIES
from parity.verify.comparison import Comparison
from parity.verify.diagnosis import covariance_rules, fitting_rules, inference_rules, model_rules, solver_rules
from parity.verify.diagnosis.propagation import SubjectModel, explains_difference
from parity.verify.diagnosis.rules import DiagnosticRule, ModelChange, match_rules

# The solver's rules come last, because some of them bound an error rather than reproduce it.
ALL_RULES: tuple[DiagnosticRule, ...] = (
    *model_rules.RULES,
    *fitting_rules.RULES,
    *inference_rules.RULES,
    *covariance_rules.RULES,
    *solver_rules.RULES,
)
_CHANGE_BY_UNEXPLAINED_ROOT = {"rows": ModelChange.ROWS, "names": ModelChange.COLUMNS}


def get_cause(name: str) -> Cause:
    """Return the cause of the first rule with this name."""
    return next(rule.cause for rule in ALL_RULES if rule.cause.name == name)


def diagnose_findings(findings: list[Finding], case: Case, comparison: Comparison | None) -> list[Finding]:
    """Set `cause` and `follows_from` on each failure.

    `findings` must be in stage order, so that a difference precedes those that follow from it. `comparison` is None
    if either side refused the case.
    """
    if comparison is None:
        return [replace(finding, cause=_diagnose_refusal(finding, case)) for finding in findings]
    failing_quantities = list(dict.fromkeys(finding.quantity for finding in findings if finding.fails))
    coef_agrees = "coef" not in failing_quantities and any(
        finding.quantity == "coef" and finding.verdict in (Verdict.AGREES, Verdict.CLOSER) for finding in findings
    )
    roots, root_rules = _find_roots(comparison, failing_quantities, coef_agrees=coef_agrees)
    reported_quantities = set()
    results = []
    for finding in findings:
        if finding.fails:
            root = roots[finding.quantity]
            rule = root_rules[root]
            follows_from = root if root in reported_quantities else None
            finding = replace(finding, follows_from=follows_from, cause=rule.cause if rule else None)
            reported_quantities.add(finding.quantity)
        results.append(finding)
    return results


def _find_roots(
    comparison: Comparison, failing_quantities: list[str], *, coef_agrees: bool
) -> tuple[dict[str, str], dict[str, DiagnosticRule | None]]:
    """Return the root of each failing quantity, which may be the quantity itself, and the rule of each root."""
    matched_rules = match_rules(ALL_RULES, comparison, failing_quantities)
    actual_names = comparison.actual.get("names", ())
    has_only_other_labels = coef_agrees or sorted(actual_names) == sorted(comparison.expected["names"])
    roots: dict[str, str] = {}
    root_rules: dict[str, DiagnosticRule | None] = {}

    @cache
    def build_subject_model(change: ModelChange) -> SubjectModel:
        return SubjectModel(comparison, change)

    def follows_from_root(name: str, root: str) -> bool:
        if root == "names" and has_only_other_labels and not {"term", "droppable"} & set(QUANTITIES[name].axes):
            return False  # Labels affect only the per-term tables.
        rule = root_rules[root]
        change = rule.change if rule else _CHANGE_BY_UNEXPLAINED_ROOT.get(root, ModelChange.NONE)
        return explains_difference(build_subject_model(change), root, name)

    for name in failing_quantities:
        rule = matched_rules.get(name)
        root = next((root for root, other in root_rules.items() if rule and other and other.cause == rule.cause), None)
        if rule and root and not rule.is_per_quantity and not follows_from_root(name, root):
            rule = root = None  # The rule was confirmed on the root, and says nothing about this value.
        if rule is None:
            antecedent_roots = {roots[earlier] for earlier in roots if earlier in ANTECEDENTS.get(name, ())}
            candidates = (root for root in reversed(root_rules) if root in antecedent_roots)
            root = next((root for root in candidates if follows_from_root(name, root)), None)
        roots[name] = root or name
        if root is None:
            root_rules[name] = rule
    return roots, root_rules


def _diagnose_refusal(finding: Finding, case: Case) -> Cause | None:
    """Recognize the errors in which NumPy and pandas refuse to apply XOR to floats."""
    is_xor_error = finding.fails and "^" in case.formula and re.search(r"'(bitwise_)?xor'|for \^:", finding.note)
    return fitting_rules.XOR_CAUSE if is_xor_error else None
