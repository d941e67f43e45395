"""The quantities of a fit that can be compared, in the order in which they are computed.

Each module listed in `GROUPS` is the only definition of its quantities: their names, axes, dependencies, R expressions
and derivations. The R worker, the snippets, the exact oracle and the tolerances all read these definitions.
"""

from collections.abc import Collection

from parity.core.case import Case
from parity.quantities import (
    anova,
    coefficient_tests,
    coefficients,
    collinearity,
    drop1,
    goodness_of_fit,
    hypothesis,
    influence,
    inputs,
    likelihood,
    marginal_anova,
    nested,
    prediction,
    residual_tests,
    selection,
)
from parity.quantities.definition import Axis, Kind, Quantity, QuantityGroup, Stage, find_antecedents
from parity.quantities.r_definitions import format_r_definition

__all__ = [
    "ANTECEDENTS",
    "GROUPS",
    "QUANTITIES",
    "Axis",
    "Kind",
    "Quantity",
    "Stage",
    "get_r_definitions",
    "list_r_packages",
]

GROUPS: tuple[QuantityGroup, ...] = (
    *inputs.GROUPS,
    *coefficients.GROUPS,
    *coefficient_tests.GROUPS,
    *goodness_of_fit.GROUPS,
    *likelihood.GROUPS,
    *anova.GROUPS,
    *drop1.GROUPS,
    *nested.GROUPS,
    *influence.GROUPS,
    *prediction.GROUPS,
    *hypothesis.GROUPS,
    *marginal_anova.GROUPS,
    *collinearity.GROUPS,
    *residual_tests.GROUPS,
    *selection.GROUPS,
)
QUANTITIES = {quantity.name: quantity for group in GROUPS for quantity in group.quantities}
ANTECEDENTS = find_antecedents(GROUPS)
_COVARIANCE_R_PACKAGES = ("lmtest", "sandwich")


def get_r_definitions() -> list[str]:
    """Return the argument of `define_quantities` in lm.R: one line of R code for each group."""
    return [format_r_definition(group) for group in GROUPS]


def list_r_packages(case: Case, requested_quantities: Collection[str] | None = None) -> list[str]:
    """List the R packages that compute the requested quantities of `case`, by default all of them."""
    packages = set() if case.covariance is None else set(_COVARIANCE_R_PACKAGES)
    if case.ss_type is not None:
        packages.add("car")
    for group in GROUPS:
        if not (group.r_packages and group.applies_to(case)):
            continue
        if requested_quantities is None or any(quantity.name in requested_quantities for quantity in group.quantities):
            packages.update(group.r_packages)
    return sorted(packages)
