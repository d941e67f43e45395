"""Stepwise selection of terms by AIC, as R's `step`.

Each step refits the model, because removing a term can change the coding of the others. All deletions of a step are
scored from the fit's own factorisation, and all additions from one factorisation of the model with every candidate.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum, auto
from numbers import Real

import numpy as np

from parity.errors import ParityError, ParityWarning
from parity.formula.terms import Terms, expand_terms, format_term
from parity.formula.update import apply_formula_template
from parity.regression.lm.column_subsets import SubsetSolver
from parity.regression.lm.refitting import build_refit_design, refit_model
from parity.regression.lm.state import LinearModelState

_MAX_STEPS = 1000
_MIN_AIC_INCREASE = 1e-7  # the search ends after a refit whose AIC is higher by this much
_TIE_TOLERANCE_PER_ROW = 1e-13  # AICs that differ by rounding error are tied, so the choice is the same on any CPU

type Scope = str | Mapping[str, str | None] | None
type TermSources = dict[frozenset[str], str]  # the source of each term, by the set of its variables


class Direction(StrEnum):
    """The changes that a search may make."""

    BOTH = auto()
    BACKWARD = auto()
    FORWARD = auto()


@dataclass(frozen=True)
class _Candidate:
    """A model that `template` gives. The template is None for the current model."""

    template: str | None
    rank: int
    residual_norm: float
    row_count: int  # as in R's extractAIC and drop1, rows of zero weight count

    def compute_aic(self, k: float) -> float:
        """Return n·log(RSS/n) + k·rank."""
        return float(self.row_count * (2 * np.log(self.residual_norm) - math.log(self.row_count)) + k * self.rank)


def select_model(state: LinearModelState, scope: Scope, direction: str | None, k: float) -> LinearModelState:
    """Add or remove one term at a time while that lowers the AIC with the penalty `k`, and return the last model."""
    if not (isinstance(k, Real) and 0 <= k < math.inf):
        raise ParityError(f"k must be a finite number of at least 0, not {k!r}")
    search_direction = _parse_direction(direction, scope)
    lower, upper = _resolve_scope(state.spec.formula_terms, scope)
    if not state.solution.residual_norms[0]:
        raise ParityError("terms cannot be selected for a perfect fit: its AIC is minus infinity")
    refit_warnings: list[warnings.WarningMessage] = []
    for _ in range(_MAX_STEPS):
        template = _choose_change(state, lower, upper, search_direction, k)
        if template is None:
            break
        previous_state = state
        with warnings.catch_warnings(record=True, action="always") as caught_warnings:
            state = refit_model(state, template)
        refit_warnings = caught_warnings
        if len(state.positive_weight_matrix) != len(previous_state.positive_weight_matrix):
            raise ParityError(
                f"the number of rows in use changes from {len(previous_state.positive_weight_matrix)} to "
                f"{len(state.positive_weight_matrix)} with {template!r}, so the AICs are not comparable: "
                "remove the rows with missing values first"
            )
        if _describe_model(state).compute_aic(k) >= _describe_model(previous_state).compute_aic(k) + _MIN_AIC_INCREASE:
            break
    for warning in refit_warnings:  # only those about the selected model
        warnings.warn(warning.message, stacklevel=3)
    return state


def _parse_direction(direction: str | None, scope: Scope) -> Direction:
    if direction is None:
        return Direction.BACKWARD if scope is None else Direction.BOTH
    try:
        return Direction(direction)
    except ValueError:
        raise ParityError(f"direction must be one of {', '.join(Direction)}, not {direction!r}") from None


def _resolve_scope(terms: Terms, scope: Scope) -> tuple[TermSources, TermSources]:
    """Return the terms that must stay in the model, and those that may be in it."""
    model_terms = _map_term_sources(terms)
    if scope is None:
        return {}, model_terms
    bounds = {"upper": scope} if isinstance(scope, str) else scope
    if not isinstance(bounds, Mapping) or not bounds.keys() <= {"lower", "upper"}:
        raise ParityError(
            f'scope must be a formula such as "~ . + z", or a mapping with "lower" and "upper" formulas, not {scope!r}'
        )
    lower, upper = (
        {} if template is None else _map_term_sources(expand_terms(apply_formula_template(terms.text, template), ()))
        for template in (bounds.get("lower"), bounds.get("upper"))
    )
    if absent_terms := [source for term, source in lower.items() if term not in model_terms]:
        raise ParityError(f"the lower scope has terms that the model lacks: {', '.join(absent_terms)}")
    if upper and (absent_terms := [source for term, source in model_terms.items() if term not in upper]):
        raise ParityError(f"the upper scope lacks terms of the model: {', '.join(absent_terms)}")
    return lower, upper


def _map_term_sources(terms: Terms) -> TermSources:
    variable_lists = [[terms.variables[index] for index in term] for term in terms.terms]
    return {frozenset(node.text for node in nodes): format_term(nodes) for nodes in variable_lists}


def _choose_change(
    state: LinearModelState, lower: TermSources, upper: TermSources, direction: Direction, k: float
) -> str | None:
    """Return the template of the best change, or None if the current model is best."""
    model_terms = _map_term_sources(state.spec.formula_terms)
    candidates: list[_Candidate] = []
    if direction is not Direction.FORWARD:
        optional_terms = [term for term in model_terms if term not in lower]
        if removable_terms := [term for term in optional_terms if not any(term < other for other in optional_terms)]:
            deletions = _score_deletions(state, removable_terms)
            if aliased_deletions := [deletion for deletion in deletions if deletion.rank == state.rank]:
                return aliased_deletions[-1].template
            candidates = [_describe_model(state), *deletions]
    if direction is not Direction.BACKWARD:
        absent_terms = [term for term in upper if term not in model_terms]
        addable_terms = {term: upper[term] for term in absent_terms if not any(other < term for other in absent_terms)}
        if addable_terms:
            baseline, *additions = _score_additions(state, addable_terms)
            candidates = candidates or [baseline]
            candidates += [addition for addition in additions if addition.rank != baseline.rank]
    if not candidates:
        return None
    aics = [candidate.compute_aic(k) for candidate in candidates]
    max_tied_aic = min(aics) + _TIE_TOLERANCE_PER_ROW * len(state.matrix)
    return next(candidate.template for candidate, aic in zip(candidates, aics, strict=True) if aic <= max_tied_aic)


def _describe_model(state: LinearModelState) -> _Candidate:
    return _Candidate(None, state.rank, float(state.solution.residual_norms[0]), len(state.matrix))


def _score_deletions(state: LinearModelState, terms: list[frozenset[str]]) -> list[_Candidate]:
    """Fit the model without each of `terms`, keeping the coding of the other terms."""
    solution, width = state.solution, state.matrix.width
    formula_terms = state.spec.formula_terms
    sources = _map_term_sources(formula_terms)
    columns_by_term = dict(zip(sources, state.spec.term_slices[formula_terms.intercept :], strict=True))
    matrix, response = state.positive_weight_matrix, state.positive_weight_response
    solver = SubsetSolver(matrix, response) if state.can_deletion_change_aliasing else None
    deletions = []
    for term in terms:
        columns = columns_by_term[term]
        if solver is None:
            rank, residual_norm = width - (columns.stop - columns.start), solution.compute_deletion_norm(columns)
        else:
            rank, residual_norm = solver.fit_columns([*range(columns.start), *range(columns.stop, width)])
        deletions.append(_Candidate(f"~ . - {sources[term]}", rank, residual_norm, len(state.matrix)))
    return deletions


def _score_additions(state: LinearModelState, terms: TermSources) -> list[_Candidate]:
    """Fit the model as it is and then with each of `terms`, in the coding of the model that has all of them."""
    with warnings.catch_warnings(action="ignore", category=ParityWarning):
        design = build_refit_design(state, f"~ . + {' + '.join(terms.values())}")
    row_count = len(design.matrix)
    if row_count != len(state.matrix):
        warnings.warn(
            f"missing values leave {row_count} rows for the candidate terms, but the model has {len(state.matrix)}, "
            "so their AICs are not comparable: remove the rows with missing values first",
            ParityWarning,
            stacklevel=5,
        )
    formula_terms = design.spec.formula_terms
    column_indices = range(design.matrix.width)
    term_slices = design.spec.term_slices[formula_terms.intercept :]
    columns_by_term = dict(zip(_map_term_sources(formula_terms), term_slices, strict=True))
    added_columns = {term: column_indices[columns_by_term[term]] for term in terms}
    model_columns = sorted(set(column_indices).difference(*added_columns.values()))
    solver = SubsetSolver(design.positive_weight_matrix, design.positive_weight_response)

    def score_columns(template: str | None, columns: list[int]) -> _Candidate:
        return _Candidate(template, *solver.fit_columns(columns), row_count)

    additions = [score_columns(f"~ . + {terms[term]}", [*model_columns, *added_columns[term]]) for term in terms]
    return [score_columns(None, model_columns), *additions]
