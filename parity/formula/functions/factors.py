"""R's functions that create factors or change their levels."""

import math
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from parity.data.arrays import FloatArray, IndexArray
from parity.data.vectors import (
    Factor,
    RValue,
    StatefulTransform,
    Vector,
    check_column_count,
    convert_to_factor,
    get_labels,
    make_factor,
    require_column,
    require_flag,
    require_number,
)
from parity.errors import FormulaError, ParityError

_MAX_LEVEL_COMBINATIONS = 1_000_000
_MAX_AUTOMATIC_LABEL_DIGITS = 12  # cut() adds digits up to this count until the breaks print differently
_MAX_LABEL_DIGITS = 50


def conform_levels(factor: Factor, levels: tuple[str, ...], name: str = "the factor") -> Factor:
    """Recode `factor` to the `levels` of the training rows, and raise if it uses any other level."""
    if factor.levels != levels:
        new_levels = set(factor.find_used_levels()).difference(levels)
        if new_levels:
            raise ParityError(f"{name} has a new level, {min(new_levels)!r}, which the fitted rows did not have")
    return factor.recode(levels)


def convert_codes_to_numbers(codes: IndexArray) -> FloatArray:
    """Convert 0-based factor codes to R's 1-based numbers, with NaN for NA."""
    return np.where(codes < 0, np.nan, codes + 1.0)


def evaluate_as_factor(fit_state: StatefulTransform, x: RValue) -> Factor:
    """Evaluate R's as.factor(), which keeps the unused levels of a factor."""
    factor = convert_to_factor(x)
    training_levels = fit_state(lambda: factor.find_used_levels() if x.kind == "text" else factor.levels)
    return conform_levels(factor, training_levels)


def evaluate_as_ordered(fit_state: StatefulTransform, x: RValue) -> RValue:
    """Evaluate R's as.ordered()."""
    return x if x.kind == "ordered" else evaluate_factor(fit_state, x, ordered_by_default=True)


def evaluate_factor(
    fit_state: StatefulTransform,
    x: RValue,
    levels: RValue | None = None,
    labels: RValue | None = None,
    exclude: RValue | None = None,
    ordered: RValue | None = None,
    *,
    ordered_by_default: bool = False,
) -> Factor:
    """Evaluate R's factor(), or ordered() if `ordered_by_default` is true."""
    factor = convert_to_factor(x)
    if levels is None:
        factor = conform_levels(factor, fit_state(factor.find_used_levels))
    else:
        requested_levels = get_labels(levels)
        if len(set(requested_levels)) < len(requested_levels):
            duplicate, _ = Counter(requested_levels).most_common(1)[0]
            raise ParityError(f"`levels` contains the duplicate value {duplicate!r}")
        factor = factor.recode(requested_levels)
    if exclude is not None:
        if factor.is_missing().any() and not exclude.is_missing().any():
            raise FormulaError("NA as a level is not supported: add NA to `exclude`")
        excluded_levels = set(get_labels(exclude))
        factor = factor.recode([level for level in factor.levels if level not in excluded_levels])
    level_count = len(factor.levels)
    level_labels = list(factor.levels) if labels is None else get_labels(labels)
    if len(level_labels) == 1 and level_count != 1:
        prefix = level_labels[0]
        level_labels = [f"{prefix}{index + 1}" for index in range(level_count)]
    if len(level_labels) != level_count:
        raise ParityError(f"the factor has {level_count} levels but {len(level_labels)} labels")
    is_ordered = require_flag(ordered, ordered_by_default or x.kind == "ordered")
    return make_factor(factor.codes, level_labels, "ordered" if is_ordered else "factor")


def evaluate_droplevels(fit_state: StatefulTransform, x: RValue) -> Factor:
    """Evaluate R's droplevels()."""
    if x.kind not in ("factor", "ordered"):
        raise ParityError(f"`x` must be a factor, not {x.kind}")
    return evaluate_factor(fit_state, x)


def evaluate_relevel(fit_state: StatefulTransform, x: RValue, ref: RValue) -> Factor:
    """Evaluate R's relevel(): move the level `ref`, a label or a 1-based number, to the front."""
    if x.kind != "factor":
        raise ParityError("`x` must be an unordered factor: write relevel(factor(x), ref = ...)")
    factor = evaluate_as_factor(fit_state, x)
    reference_labels = get_labels(ref) if isinstance(ref, Factor) else []
    if len(reference_labels) == 1:
        reference_level = reference_labels[0]
        if reference_level not in factor.levels:
            raise ParityError(f"`ref` = {reference_level!r} is not a level")
    else:
        level_number = int(require_number(ref))
        if not 1 <= level_number <= len(factor.levels):
            raise ParityError(
                f"there is no level number {level_number}: `ref` must be between 1 and {len(factor.levels)}"
            )
        reference_level = factor.levels[level_number - 1]
    other_levels = [level for level in factor.levels if level != reference_level]
    return replace(factor.recode([reference_level, *other_levels]), contrast=None)


def evaluate_interaction(
    fit_state: StatefulTransform,
    dots: list[RValue],
    drop: RValue | None = None,
    sep: RValue | None = None,
    lex_order: RValue | None = None,
) -> Factor:
    """Evaluate R's interaction()."""
    separator = "." if sep is None else "".join(get_labels(sep))
    factors = [evaluate_as_factor(fit_state, value) for value in dots]
    interaction = cross_factors(factors, separator, lexical_order=require_flag(lex_order))
    return evaluate_factor(fit_state, interaction) if require_flag(drop) else interaction


def cross_factors(factors: list[Factor], separator: str, *, lexical_order: bool) -> Factor:
    """Build the factor of all level combinations. The first factor varies fastest, or slowest if `lexical_order`."""
    if math.prod(len(factor.levels) for factor in factors) > _MAX_LEVEL_COMBINATIONS:
        raise FormulaError(f"the factors have more than {_MAX_LEVEL_COMBINATIONS:,} combinations of levels")
    if len({len(factor) for factor in factors}) > 1:
        raise FormulaError("crossing factors of different lengths is not supported")
    direction = 1 if lexical_order else -1
    slowest_first = factors[::direction]
    codes = np.zeros(len(factors[0]), np.int32)
    for factor in slowest_first:
        is_missing = (codes < 0) | factor.is_missing()
        codes = np.where(is_missing, -1, codes * len(factor.levels) + factor.codes)
    combinations = product(*(factor.levels for factor in slowest_first))
    return make_factor(codes, [separator.join(combination[::direction]) for combination in combinations])


def evaluate_cut(
    fit_state: StatefulTransform,
    x: RValue,
    breaks: RValue,
    labels: RValue | None = None,
    include_lowest: RValue | None = None,
    right: RValue | None = None,
    dig_lab: RValue | None = None,
    ordered_result: RValue | None = None,
) -> RValue:
    """Evaluate R's cut(): assign each number to an interval."""
    if x.kind == "logical":
        raise ParityError("`x` must be numeric, not logical")
    values = require_column(x)[:]
    edges = fit_state(lambda: _compute_interval_edges(values, breaks))
    interval_count = len(edges) - 1
    is_right_closed = require_flag(right, True)
    includes_outer_edge = require_flag(include_lowest)
    codes = np.searchsorted(edges, values, "left" if is_right_closed else "right") - 1
    if includes_outer_edge and is_right_closed:
        codes[values == edges[0]] = 0
    elif includes_outer_edge:
        codes[values == edges[-1]] = interval_count - 1
    codes[codes >= interval_count] = -1
    if labels is not None and labels.kind == "logical" and not require_flag(labels):
        return Vector(convert_codes_to_numbers(codes), "integer")
    if labels:
        interval_labels = get_labels(labels)
    else:
        min_digits = int(require_number(dig_lab, 3))
        interval_labels = _format_intervals(edges, min_digits, is_right_closed, includes_outer_edge)
    if len(interval_labels) != interval_count:
        raise ParityError(f"there are {interval_count} intervals but {len(interval_labels)} labels")
    return make_factor(codes, interval_labels, "ordered" if require_flag(ordered_result) else "factor")


def _compute_interval_edges(x: FloatArray, breaks: RValue) -> FloatArray:
    """Return the sorted edges for `breaks`, which holds either the edges or the number of equal intervals."""
    if len(breaks) != 1:
        edges = np.sort(require_column(breaks)[:][~breaks.is_missing()])
        if len(edges) < 2 or (edges[1:] == edges[:-1]).any():
            raise ParityError("`breaks` must be two or more different numbers")
        return edges
    interval_count = int(require_number(breaks))
    check_column_count(interval_count)
    if interval_count < 2:
        raise ParityError(f"`breaks` must specify two or more intervals, not {interval_count}")
    observed = x[~np.isnan(x)]
    if not len(observed) or not np.isfinite(observed).all():
        raise ParityError("`x` must have a finite range to be divided into equal intervals")
    minimum, maximum = observed.min(), observed.max()
    margin = (maximum - minimum or abs(minimum) or 1) / 1000  # ?cut: the outer limits move out by 0.1% of the range
    if minimum == maximum:
        return np.linspace(minimum - margin, maximum + margin, interval_count + 1)
    inner_edges = np.linspace(minimum, maximum, interval_count + 1)[1:-1]
    return np.array([minimum - margin, *inner_edges, maximum + margin])


def _format_intervals(
    edges: FloatArray, min_digits: int, is_right_closed: bool, includes_outer_edge: bool
) -> list[str]:
    """Format labels such as "(0,1]", with the fewest digits from `min_digits` up that distinguish the edges."""
    # R pads the two infinities to the same width.
    infinity_labels = {-math.inf: "-Inf", math.inf: " Inf" if edges[0] == -math.inf else "Inf"}
    first_digits = min(max(min_digits, 1), _MAX_LABEL_DIGITS)
    last_digits = max(min_digits, _MAX_AUTOMATIC_LABEL_DIGITS)
    for digits in range(first_digits, last_digits + 1):
        edge_labels = [infinity_labels.get(edge, f"{edge:z.{digits}g}") for edge in edges.tolist()]
        if len(set(edge_labels)) == len(edge_labels):
            break
    else:
        return [f"Range_{number}" for number in range(1, len(edges))]
    labels = [
        f"({lower},{upper}]" if is_right_closed else f"[{lower},{upper})" for lower, upper in pairwise(edge_labels)
    ]
    if includes_outer_edge:
        outer_index = 0 if is_right_closed else -1
        labels[outer_index] = f"[{labels[outer_index][1:-1]}]"
    return labels
