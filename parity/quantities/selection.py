"""Backward selection of terms by AIC, as `step` does by default.

Rounding decides between two deletions whose AICs nearly tie, so the derivation follows both.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from parity.core.options import DEFAULT_TOL
from parity.design.model_arrays import ModelArrays, build_model_arrays
from parity.errors import ParityError
from parity.quantities.definition import Axis, Kind, Labels, Quantity, QuantityGroup, Stage
from parity.quantities.interval import Interval, stack_intervals
from parity.quantities.model import ResponseModel, cache_per_model
from parity.quantities.refusals import R_RESIDUAL_NORM_ERROR, REFUSED_SCALAR, catch_r_error, format_r_scalar

_MIN_TIE_WIDTH = 2.0**-32  # of AIC per row, which is a relative difference in the residual sum of squares
_MAX_AIC_INCREASE = 1e-7  # step() stops after a refit that increases AIC by this much
_MAX_TIED_MODELS = 64

# Each step deletes a term. Where update() fails to delete one, step() would otherwise repeat that step 1,000 times.
_R_STEP_LIMIT = "steps = length(labels(terms(fit)))"
_R_SELECTED_FIT = catch_r_error(f"step(fit, trace = 0, {_R_STEP_LIMIT})")
# Whether rounding may decide the deletion from a model.
_R_HAS_TIE = (
    "function(model, aic) list(length(coef(model)) > 0 && local({ "
    "table <- drop1(model); "
    f"error <- {R_RESIDUAL_NORM_ERROR} / sqrt(deviance(model)); "
    f"width <- nrow(model$model) * max({_MIN_TIE_WIDTH!r}, error); "
    "!any(table$Df == 0, na.rm = TRUE) && sum(table$AIC <= min(table$AIC) + width) > 1 }))"
)
# drop1() omits the offset from a model that has no columns left.
_R_LOSES_OFFSET = "function(model, aic) list(!is.null(model$offset) && identical(unique(model$assign), 1L))"
_R_LIST_TERMS = "function(model, aic) list(toString(labels(terms(model))))"


def _format_r_path(keep_code: str) -> str:
    """Return R code for the value of the function `keep_code` at each model that `step` visits."""
    return f"unlist({catch_r_error(f'step(fit, trace = 0, {_R_STEP_LIMIT}, keep = {keep_code})')}$keep)"


_R_HAS_NO_TIE = f"!any({_format_r_path(_R_HAS_TIE)})"
# update() does not delete a term that contains the constant NA or NaN, so step() stays at a model that it rejects.
_R_DELETES_CHOSEN_TERMS = f"!anyDuplicated({_format_r_path(_R_LIST_TERMS)})"
# On a perfect fit, step() compares rounding errors.
_R_IS_PERFECT = (
    f"local({{ model <- fit; isTRUE(model$df.residual > 0 && sqrt(deviance(model)) < {R_RESIDUAL_NORM_ERROR}) }})"
)
_R_HAS_NO_FAULT = f"!{_R_IS_PERFECT} && {_R_DELETES_CHOSEN_TERMS} && !any({_format_r_path(_R_LOSES_OFFSET)})"


@dataclass(frozen=True)
class _Candidate:
    """A model on a path of deletions. `criterion` is the AIC that `step` compares, which lacks the constant."""

    arrays: ModelArrays
    rank: int
    residual_norm: Interval
    criterion: Interval


@dataclass(frozen=True)
class _Selection:
    terms: Labels
    aic: Interval
    is_unique: bool = True


_REFUSED = _Selection((), REFUSED_SCALAR)


def _fit_candidate(model: ResponseModel, arrays: ModelArrays, dropped_columns: slice, tol: float) -> _Candidate:
    rank, norm = model.primitives.refit_model(arrays, dropped_columns, tol)
    return _Candidate(arrays, rank, norm, model.compute_log_rss_term(norm, len(arrays.X)) + 2 * rank)


def _drop_term(arrays: ModelArrays, term_index: int) -> ModelArrays:
    """Evaluate the formula without a term. That may change the coding of the other terms, and the complete rows."""
    terms = arrays.frame.terms
    texts = [f"({variable.text})" for variable in terms.variables]
    parts = [":".join(texts[index] for index in term) for term in terms.terms]
    del parts[term_index]
    parts += [terms.variables[index].text for index in terms.offsets]
    formula = f"{terms.variables[0].text} ~ {' + '.join([str(int(terms.intercept)), *parts])}"
    return build_model_arrays(replace(arrays.case, formula=formula, nested=None, new=None))


def _list_best_deletions(model: ResponseModel, candidate: _Candidate) -> list[int | None]:
    """List the terms whose deletion may give the least AIC, the best first. None stands for no deletion."""
    arrays = candidate.arrays
    droppable = arrays.frame.terms.droppable
    refits = [_fit_candidate(model, arrays, arrays.term_columns[index], DEFAULT_TOL) for index in droppable]
    redundant = [index for index, refit in zip(droppable, refits, strict=True) if refit.rank == candidate.rank]
    if redundant:
        return [redundant[-1]]
    criteria = stack_intervals([candidate.criterion, *(refit.criterion for refit in refits)])
    upper_bound = (criteria.midpoint + criteria.radius).min() + _MIN_TIE_WIDTH * len(arrays.X)
    is_worse = criteria.midpoint - criteria.radius > upper_bound
    choices = [None, *droppable]
    return [choices[index] for index in np.argsort(criteria.midpoint, stable=True) if not is_worse[index]]


def _walk_deletions(model: ResponseModel, candidate: _Candidate, visited: set[Labels]) -> Iterator[_Selection]:
    """Yield the end of each path of deletions from `candidate`, starting with that of the best choices."""
    for term_index in _list_best_deletions(model, candidate):
        if term_index is None:
            yield _describe_candidate(model, candidate)
            continue
        try:
            arrays = _drop_term(candidate.arrays, term_index)
        except ParityError:
            yield _REFUSED
            continue
        labels = tuple(arrays.frame.terms.labels)
        if labels in visited:
            continue
        visited.add(labels)
        if len(arrays.row_indices[arrays.positive_weight_rows]) != model.row_count:
            yield _REFUSED  # AICs on different rows are not comparable
            continue
        reduced = _fit_candidate(model, arrays, slice(0, 0), arrays.case.tol)
        if len(visited) > _MAX_TIED_MODELS + len(model.arrays.term_columns):
            yield _Selection(labels, REFUSED_SCALAR.add_radius(np.inf))
            return
        if reduced.criterion.midpoint >= candidate.criterion.midpoint + _MAX_AIC_INCREASE:
            yield _describe_candidate(model, reduced)
        else:
            yield from _walk_deletions(model, reduced, visited)


def _describe_candidate(model: ResponseModel, candidate: _Candidate) -> _Selection:
    log_weights = np.log(model.weights)
    constant = model.row_count * (np.log(2 * np.pi) + 1) - log_weights.sum() + 2 * (candidate.rank + 1)
    aic = model.compute_log_rss_term(candidate.residual_norm, model.row_count) + constant
    labels = tuple(candidate.arrays.frame.terms.labels)
    return _Selection(labels, aic.add_radius(model.rounding_error * abs(log_weights).sum()))


@cache_per_model
def _select_terms(model: ResponseModel) -> _Selection:
    if model.df_residual == 0:
        return _REFUSED
    if not model.residual_norm.midpoint > model.residual_norm.radius:  # AIC is −∞, or is decided by rounding
        return _Selection((), REFUSED_SCALAR.add_radius(np.inf), is_unique=False)
    full = _fit_candidate(model, model.arrays, slice(0, 0), model.arrays.case.tol)
    best, *others = _walk_deletions(model, full, set())
    if all(other.terms == best.terms for other in others):
        return best
    aics = stack_intervals([selection.aic for selection in (best, *others)])
    width = (aics.midpoint + aics.radius).max() - (aics.midpoint - aics.radius).min()
    return _Selection(best.terms, Interval(best.aic.midpoint, width), is_unique=False)


GROUPS = (
    QuantityGroup(
        (
            Quantity(
                "step_terms",
                Stage.INFERENCE,
                f'as.character(attr({_R_SELECTED_FIT}$terms, "term.labels"))',
                lambda model: _select_terms(model).terms,
                axes=(Axis.TERM,),
                dependencies=("drop1_aic",),
                kind=Kind.TEXT,
            ),
        ),
        diagnostic="step",
        is_defined=lambda model: _select_terms(model).is_unique,
        r_condition=f"{_R_HAS_NO_FAULT} && {_R_HAS_NO_TIE}",
        r_may_fail=False,
    ),
    QuantityGroup(
        (
            Quantity(
                "step_aic",
                Stage.INFERENCE,
                format_r_scalar(catch_r_error("AIC(step(fit, trace = 0))")),
                lambda model: _select_terms(model).aic,
                dependencies=("step_terms", "aic"),
            ),
        ),
        diagnostic="step",
        r_condition=_R_HAS_NO_FAULT,
        r_may_fail=False,
    ),
)
