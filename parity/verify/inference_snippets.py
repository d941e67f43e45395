"""The parts of a snippet that state a case's covariance, hypothesis, type of sums of squares and diagnostics."""

import re
from importlib.resources import files

from parity.core.case import Case
from parity.core.covariance import ClusterCovariance, NeweyWestCovariance
from parity.formula.deparse import quote_r_string
from parity.quantities import QUANTITIES

_R_COEFFICIENT_TABLE = "lmtest::coeftest(corrected_fit, vcov. = robust_vcov)"
# The calls that an R user would write. The definitions of the quantities also pad them for aliased coefficients.
_R_ROBUST_CODE = {
    "std_error": f"{_R_COEFFICIENT_TABLE}[, 2]",
    "t_value": f"{_R_COEFFICIENT_TABLE}[, 3]",
    "p_value": f"{_R_COEFFICIENT_TABLE}[, 4]",
    "vcov": "robust_vcov",
    "confint": "lmtest::coefci(corrected_fit, vcov. = robust_vcov)",
}
_R_FUNCTION_PATTERN = re.compile(r"^(\w+) <- function\b(?:.*\{\n(?:[ ].*\n)*\}|.*)", re.MULTILINE)


def format_python_arguments(case: Case) -> list[str]:
    """Return the keyword arguments of `parity.Case` for the inference that `case` has."""
    arguments = [
        f"{name}={value!r}" for name in ("hypothesis", "ss_type", "diagnostics") if (value := getattr(case, name))
    ]
    match case.covariance:
        case ClusterCovariance(groups=groups, hc_type=hc_type):
            group_list = ", ".join(map(repr, groups))
            arguments.append(f"covariance=parity.ClusterCovariance({group_list}, hc_type={hc_type!r})")
        case NeweyWestCovariance():
            arguments.append(f"covariance=parity.{case.covariance!r}")
        case str():
            arguments.append(f"covariance={str(case.covariance)!r}")
    return arguments


def format_r_expression(case: Case, quantity: str) -> str:
    """Return the R expression for `quantity` of one response. It may use `corrected_fit` and `robust_vcov`."""
    definition = QUANTITIES[quantity]
    code = definition.r_code
    if case.covariance is not None and definition.r_robust_code:
        code = _R_ROBUST_CODE.get(quantity, definition.r_robust_code)
    if case.ss_type is None or not quantity.startswith("anova_"):
        return code
    if case.covariance is None:
        return code.replace("anova(fit)", f"car::Anova(fit, type = {case.ss_type})")
    table = f"car::Anova(corrected_fit, type = {case.ss_type}, vcov. = robust_vcov)"
    return code.replace("anova(fit)", table).replace("`F value`", "F")


def build_r_setup_lines(case: Case, expression: str) -> list[str]:
    """Return the R lines that define what `expression` uses, given `fit` and, with clusters, the table `clusters`."""
    lines = []
    if case.hypothesis is not None and re.search(r"\bhypothesis\b", expression):
        restrictions = (case.hypothesis,) if isinstance(case.hypothesis, str) else case.hypothesis
        lines.append(f"hypothesis <- c({', '.join(map(quote_r_string, restrictions))})")
    if "robust_vcov" in expression:
        needs_correction = case.weights is not None or case.na_action != "omit"  # a weight may be zero
        lines.append(f"corrected_fit <- {'make_corrected_fit(fit)' if needs_correction else 'fit'}")
        lines.append(f"robust_vcov <- sandwich::{_format_r_estimator(case)}")
        lines = [*_find_r_functions("\n".join([*lines[-2:], expression])), *lines]
    return lines


def _format_r_estimator(case: Case) -> str:
    match case.covariance:
        case ClusterCovariance(hc_type=hc_type):
            labels = "droplevels(clusters[rownames(corrected_fit$model), , drop = FALSE])"
            return f'vcovCL(corrected_fit, {labels}, type = "{hc_type}")'
        case NeweyWestCovariance(lag=lag, prewhite=prewhite, adjust=adjust):
            flags = f"prewhite = {str(bool(prewhite)).upper()}, adjust = {str(bool(adjust)).upper()}"
            return f"NeweyWest(corrected_fit, lag = {'NULL' if lag is None else lag}, {flags})"
    return f'vcovHC(corrected_fit, type = "{case.covariance}")'


def _find_r_functions(code: str) -> list[str]:
    """Return the definitions of the functions of parity's R scripts that `code` calls, directly or not."""
    source = "".join((files("parity_r_scripts") / name).read_text("utf-8") for name in ("inference.R", "lm.R"))
    definition_by_name = {match[1]: match[0] for match in _R_FUNCTION_PATTERN.finditer(source)}
    definitions = [code]
    for caller in definitions:  # the list grows during the iteration
        called_names = re.findall(r"(\w+)\(", caller)
        definitions += [definition_by_name.pop(name) for name in called_names if name in definition_by_name]
    return definitions[1:]
