"""The state of a pyfixest fit. No other module reads a fit's attributes; the others call only its methods.

Every attribute is public in pyfixest except `_data`, the fitted rows, which has no public equivalent. An attribute may
be absent only if the fit's `lean` or `store_data` option explains that.
"""

import re
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import pandas as pd
lazy from formulaic import Formula
lazy from formulaic.errors import FormulaicError

from parity.core.subject import InvalidResultError
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.subjects.formula_translation import FormulaContext, read_formula_context
from parity.subjects.formula_translation.source import find_variable_spans

_MIN_VERSION = "0.70.1"
_OTHER_MODEL_DESCRIPTIONS = {
    "FixestMulti": "several models (several responses, sw, csw or split); check each of its to_list()",
    "Feiv": "instruments (IV)",
    "Fepois": "fepois",
    "Feglm": "feglm",
    "Quantreg": "quantreg",
}
_STORED_DATA_ATTRIBUTES = ("_data", "model_matrix")
_SUMMAND_GROUP_PATTERN = re.compile(r"(?:^|[~+])\s*(\()[^()]*(\))(?=\s*(?:[~+-]|$))")


@dataclass(frozen=True, eq=False)
class FeolsCovariance:
    """The `vcov`, `vcov_kwargs` and `ssc` settings of a fit. `name` is such as "iid", "HC3", "CRV1" or "NW"."""

    name: str
    is_adjusted: bool  # ssc(k_adj=True)
    cluster_columns: tuple[str, ...]
    lag: int | None
    time_column: str | None
    panel_column: str | None


@dataclass(frozen=True, eq=False)
class FeolsArrays:
    """The arrays that a fit solved. `design` has the aliased columns too, unless `store_data=False` deleted them."""

    design: pd.DataFrame
    response: FloatArray
    weights: FloatArray | None


@dataclass(frozen=True, eq=False)
class FeolsState:
    """What a `feols` fit records about its model.

    Attributes
    ----------
    formula : str
        The formula in formulaic's syntax, with "- 1" appended for `drop_intercept=True`.
    omits_reference_levels : bool
        Whether `drop_intercept=True` or `i(ref=)` may have omitted a level for which R's formula has a column.
    column_count : int
        The number of design columns, including the aliased ones.
    data : DataFrame or None
        The fitted rows, or None with `store_data=False`.
    dropped_rows : tuple of int
        The indices of the input rows that were not fitted.
    split_column : str or None
        The column of `split` or `fsplit`, if the fit has only one of its groups.
    """

    formula: str
    context: FormulaContext
    omits_reference_levels: bool
    column_count: int
    data: pd.DataFrame | None
    row_count: int
    dropped_rows: tuple[int, ...]
    weights_column: str | None
    split_column: str | None
    covariance: FeolsCovariance
    r_squared: float
    adj_r_squared: float


def read_feols_state(fit: Any) -> FeolsState:
    """Return the state of `fit`.

    Raises
    ------
    ParityError
        If `fit` is not a single `feols` model that R's `lm` can fit, has lost its residuals, or lacks an attribute.
    """
    _require_feols(fit)
    if _read_retained(fit, "within_data") is None:
        raise ParityError("lean=True has deleted this fit's rows and residuals: fit the model without it")
    spec = _read_attribute(fit, "model.model_spec")["second_stage"]
    formula = _find_source_formula(spec) or _read_attribute(fit, "model.formula")
    context = read_formula_context(spec, _read_attribute(fit, "options.context"))
    drops_intercept = _read_attribute(fit, "options.drop_intercept")
    is_split = _read_attribute(fit, "model.sample_split") is not None
    is_group = is_split and _read_attribute(fit, "model.sample_split.value") is not None
    return FeolsState(
        formula=f"{formula} - 1" if drops_intercept else formula,
        context=context,
        omits_reference_levels=drops_intercept or any(re.match(r"i\(.*\bref=", code) for code in context.codes),
        column_count=len(_read_attribute(fit, "collinearity.mask")),
        data=_read_retained(fit, "_data"),
        row_count=_read_attribute(fit, "sample_info.n_rows"),
        dropped_rows=tuple(sorted(_read_attribute(fit, "sample_info.dropped_row_index"))),
        weights_column=_read_attribute(fit, "options.weights"),
        split_column=_read_attribute(fit, "model.sample_split.var") if is_group else None,
        covariance=FeolsCovariance(
            name=_read_attribute(fit, "variance_covariance.spec.vcov_type_detail"),
            is_adjusted=_read_attribute(fit, "options.ssc.k_adj"),
            cluster_columns=_read_attribute(fit, "variance_covariance.spec.clustervar"),
            lag=_read_attribute(fit, "variance_covariance.spec.lag"),
            time_column=_read_attribute(fit, "variance_covariance.spec.time_id"),
            panel_column=_read_attribute(fit, "variance_covariance.spec.panel_id"),
        ),
        r_squared=_read_attribute(fit, "fitstat.r2"),
        adj_r_squared=_read_attribute(fit, "fitstat.adj_r2"),
    )


def read_feols_arrays(fit: Any) -> FeolsArrays:
    """Return the arrays of a fit that `read_feols_state` accepts."""
    if _read_retained(fit, "model_matrix") is None:
        names = list(_read_attribute(fit, "collinearity.coefnames"))
        design = pd.DataFrame(_read_attribute(fit, "within_data.design"), columns=names)
    else:
        design = _read_attribute(fit, "model_matrix.independent")
    response = _read_attribute(fit, "within_data.response")  # without absorbed effects, nothing is demeaned
    return FeolsArrays(design, response, _read_attribute(fit, "observation_weights.values"))


def _require_feols(fit: Any) -> None:
    # The other estimators derive from Feols, so `isinstance` would accept them.
    class_names = [base.__name__ for base in type(fit).__mro__ if base.__module__.startswith("pyfixest")]
    if class_names[0] != "Feols":
        descriptions = [_OTHER_MODEL_DESCRIPTIONS[name] for name in class_names if name in _OTHER_MODEL_DESCRIPTIONS]
        model_name = ": ".join([class_names[0], *descriptions[:1]])
        raise ParityError(f"R's lm corresponds to pyfixest's feols, not to {model_name}")
    if (method := _read_attribute(fit, "model.method")) != "feols":  # did2s() and event_study() also return a Feols
        raise ParityError(f"R's lm corresponds to pyfixest's feols, not to the estimator {method!r}")
    if fixed_effects := _read_attribute(fit, "model.fixed_effects"):
        raise ParityError(f"R's lm has no absorbed effects ({'+'.join(fixed_effects)}): fit them as C() terms instead")
    if not _read_attribute(fit, "collinearity.coefnames"):
        raise ParityError("this pyfixest fit has no coefficients to compare: add an intercept or a predictor")


def _read_attribute(fit: Any, path: str) -> Any:
    try:
        return attrgetter(path)(fit)
    except AttributeError:
        # Any other exception would agree with R on a case that R refuses.
        raise InvalidResultError(
            f"this pyfixest fit has no attribute {path!r}: parity reads the attributes of pyfixest {_MIN_VERSION}, so "
            "fit the model with that version, or upgrade parity for a later one"
        ) from None


def _read_retained(fit: Any, name: str) -> Any:
    """Return the attribute `name`, or None if `lean=True` or `store_data=False` has deleted it."""
    is_deletable = _read_attribute(fit, "options.lean")
    if name in _STORED_DATA_ATTRIBUTES:
        is_deletable |= not _read_attribute(fit, "options.store_data")
    # A port's fit is read before pyfixest applies these options.
    return None if is_deletable and not hasattr(fit, name) else _read_attribute(fit, name)


def _find_source_formula(spec: Any) -> str | None:
    """Return the formula as the user spelled it, or None if that text does not give the terms of `spec`.

    Recordings are identified by the formula's text, and `model.formula` expands `a * b` to `1 + a + b + a:b`.
    """
    token = spec.lhs.terms[0].factors[0].token
    if token is None or not token.source:
        return None
    source = token.source.strip()
    for candidate in (_remove_summand_parentheses(source), source):
        try:
            parsed: Any = Formula(candidate)
        except FormulaicError:
            continue
        if list(parsed.lhs) == spec.lhs.terms and list(parsed.rhs) == spec.rhs.terms:
            return str(candidate)
    return None


def _remove_summand_parentheses(formula: str) -> str:
    """Remove the parentheses in which pyfixest encloses each step of `sw` and `csw`, where the step is a summand."""
    masked = list(formula)
    for start, end in find_variable_spans(formula):
        masked[start:end] = "x" * (end - start)
    matches = _SUMMAND_GROUP_PATTERN.finditer("".join(masked))
    removed_indices = {match.start(group) for match in matches for group in (1, 2)}
    return "".join(character for index, character in enumerate(formula) if index not in removed_indices)
