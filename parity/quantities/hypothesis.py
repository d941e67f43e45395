"""The F test of linear restrictions on the coefficients."""

import numpy as np

from parity.design.model_arrays import ModelArrays
from parity.errors import FormulaError
from parity.formula.hypothesis import parse_hypothesis
from parity.quantities.definition import Kind, Quantity, QuantityGroup, Stage
from parity.quantities.interval import Interval
from parity.quantities.model import ResponseModel, cache_per_model
from parity.quantities.refusals import (
    R_CAN_DETECT_PERFECT_FIT,
    REFUSED_SCALAR,
    catch_r_error,
    format_r_rescaled_fit,
    format_r_scalar,
    is_perfect_fit,
)
from parity.quantities.wald import Restrictions, compute_wald_test, is_wald_test_defined

# car receives the text, so a fault in parity's parser cannot reach R's result.
_R_TEST = catch_r_error("car::linearHypothesis(fit, hypothesis)")
_R_ROBUST_TEST = catch_r_error("car::linearHypothesis(corrected_fit, hypothesis, vcov. = robust_vcov)")


def parse_restrictions(arrays: ModelArrays) -> Restrictions | None:
    """Return the restrictions of the case, or None if it has none or they are malformed."""
    if arrays.case.hypothesis is None:
        return None
    try:
        return Restrictions(*parse_hypothesis(arrays.case.hypothesis, arrays.matrix.names))
    except FormulaError:
        return None


def _has_independent_rows(restrictions: Restrictions) -> bool:
    matrix = restrictions.matrix / abs(restrictions.matrix).max(axis=1, keepdims=True)
    column_maxima = abs(matrix).max(axis=0)
    return bool(np.linalg.matrix_rank(matrix / np.where(column_maxima > 0, column_maxima, 1)) == len(matrix))


@cache_per_model
def _compute_test(model: ResponseModel) -> tuple[Interval, Interval, Interval]:
    """Return F, its numerator degrees of freedom and its p-value."""
    restrictions = parse_restrictions(model.arrays)
    is_estimable = model.rank == model.arrays.X.shape[1] and not is_perfect_fit(model)
    if restrictions is None or not is_estimable or not _has_independent_rows(restrictions):
        return REFUSED_SCALAR, REFUSED_SCALAR, REFUSED_SCALAR
    if not is_wald_test_defined(model, restrictions.tested_count):
        return REFUSED_SCALAR, Interval(restrictions.tested_count), REFUSED_SCALAR
    f_value, p_value = compute_wald_test(model, restrictions)
    return f_value, Interval(restrictions.tested_count), p_value


def _define_quantity(name: str, index: int, column: str, dependency: str, kind: Kind = Kind.REAL) -> Quantity:
    return Quantity(
        name,
        Stage.INFERENCE,
        format_r_scalar(f"{_R_TEST}${column}[2]"),
        lambda model: _compute_test(model)[index],
        dependencies=(dependency,),
        kind=kind,
        r_robust_code=format_r_scalar(f"{_R_ROBUST_TEST}${column}[2]") if kind == Kind.REAL else None,
    )


GROUPS = (
    QuantityGroup(
        (
            _define_quantity("hypothesis_statistic", 0, "F", "vcov"),
            _define_quantity("hypothesis_df", 1, "Df", "rank", Kind.COUNT),
            _define_quantity("hypothesis_p_value", 2, "`Pr(>F)`", "hypothesis_statistic"),
        ),
        parameters=("hypothesis",),
        r_condition=R_CAN_DETECT_PERFECT_FIT,
        r_bindings={name: format_r_rescaled_fit(name) for name in ("fit", "corrected_fit")},
        r_shared=(_R_TEST, _R_ROBUST_TEST),
        r_packages=("car",),
        r_may_fail=False,
    ),
)
