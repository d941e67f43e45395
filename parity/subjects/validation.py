"""The validation of a mapping by quantity: every entry that a subject returns must be one that can be compared."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from parity.core.case import Case
from parity.core.result import LIBRARY_KEY, QuantityValues
from parity.core.subject import InvalidResultError, Subject
from parity.quantities import QUANTITIES

# The names that other libraries use. They are only suggested, because a library may define the quantity differently.
_ALIASES = {
    "coef": "params parameters coefs coefficient coefficients coeff coeffs beta betas b estimate estimates solution",
    "std_error": "bse se ses stderr stderrs std_errors standard_error standard_errors",
    "t_value": "t tvalues tstat tstats t_statistic statistic",
    "p_value": "p pval pvals pvalues",
    "r_squared": "r2 rsq r2_score",
    "adj_r_squared": "adj_r2 r2_adj adjusted_r2 rsquared_adj adjusted_r_squared",
    "f_statistic": "f fvalue fstat",
    "fitted": "fitted_values yhat",
    "residuals": "resid resids res",
    "df_residual": "df dof df_resid",
    "sigma": "s rse residual_std_error",
    "vcov": "cov covariance cov_params",
    "confint": "ci conf_int",
    "log_lik": "ll llf log_likelihood",
    "hat_values": "hat leverage hat_matrix_diag",
    "cooks_distance": "cooks cooksd",
    "predict": "pred preds prediction predictions y_pred",
    "names": "terms columns feature_names",
}


def _normalize_key(key: object) -> str:
    return re.sub(r"[\W_]", "", str(key).lower())


_QUANTITY_BY_ALIAS = {
    _normalize_key(alias): name for name in QUANTITIES for alias in (name, *_ALIASES.get(name, "").split())
}


def find_aliased_quantity(key: object) -> str | None:
    """Return the quantity for which `key` is a common name, ignoring case and punctuation."""
    return _QUANTITY_BY_ALIAS.get(_normalize_key(key))


def validate_entries(entries: Mapping[Any, Any]) -> None:
    """Raise `InvalidResultError` that names each key that is not a quantity, and each value that is None."""
    problems = []
    for key, value in entries.items():
        if key not in QUANTITIES:
            matches = get_close_matches(_normalize_key(key), _QUANTITY_BY_ALIAS, 1, cutoff=0.7)
            suggestion = f" (did you mean {_QUANTITY_BY_ALIAS[matches[0]]!r}?)" if matches else ""
            problems.append(f"the unknown key {key!r}{suggestion}")
        elif value is None:
            problems.append(f"None for {key!r}")
    if problems:
        raise InvalidResultError(
            f"the result has {', '.join(problems)}. Each key must be a name from `parity list quantities`: "
            "omit a quantity that is not computed, and return NaN for one that is undefined"
        )


def add_validation(subject: Subject) -> Subject:
    """Return a subject that raises `InvalidResultError` where `subject` returns an invalid mapping."""
    if isinstance(subject.answer, _ValidatedAnswer):
        return subject
    return replace(subject, answer=_ValidatedAnswer(subject.answer))


@dataclass(frozen=True)
class _ValidatedAnswer:
    answer: Callable[[Case], object]

    def __call__(self, case: Case) -> QuantityValues:
        result = self.answer(case)
        entries = result._asdict() if hasattr(result, "_asdict") else result
        if not isinstance(entries, Mapping):
            raise InvalidResultError(f"`answer` must return a mapping by quantity, not {type(result).__name__}")
        validate_entries({key: value for key, value in entries.items() if key != LIBRARY_KEY})
        return dict(entries)
