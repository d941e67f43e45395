"""Diagnostic rules. A rule names the cause of a difference only if that cause reproduces the subject's values.

The rules are defined in the modules named `*_rules.py`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parity.core.blocks import is_all_true, release_pages
from parity.core.finding import Cause
from parity.core.result import QuantityValues
from parity.data.arrays import FloatArray
from parity.errors import ParityError
from parity.verify.comparison import Comparison
from parity.verify.elementwise import compute_absolute_error
from parity.verify.tolerances.error_amplification import find_max_finite

type ModelPredicate = Callable[[Comparison], bool]
type QuantityPredicate = Callable[[Comparison, str], bool]

INAPPLICABLE_RULE_ERRORS = (LookupError, ValueError, TypeError, ZeroDivisionError, ParityError)
"""What a predicate raises where a quantity that it needs is absent or misshapen."""


class ModelChange(StrEnum):
    """How the model that a subject fits differs from R's, which determines how its later quantities are recomputed."""

    NONE = auto()
    ROWS = auto()
    COLUMNS = auto()
    BASIS = auto()  # other columns with the same span
    NO_OFFSET = auto()
    NO_WEIGHTS = auto()
    SQUARED_WEIGHTS = auto()
    ROW_COUNT = auto()  # rows of zero weight are counted
    FREQUENCY_WEIGHTS = auto()  # a row counts as many times as its weight
    COVARIANCE = auto()  # a robust estimator, where the case has the classical one


@dataclass(frozen=True)
class DiagnosticRule:
    """A cause, the names of the quantities whose differences it can explain, and the predicate that confirms it.

    If `is_per_quantity` is false, `predicate` confirms only the first of those quantities that differs. The others get
    the cause only if they follow from that one.
    """

    cause: Cause
    quantities: tuple[str, ...]
    predicate: QuantityPredicate
    is_per_quantity: bool
    change: ModelChange


class RuleRegistry(list[DiagnosticRule]):
    """Rules in the order in which they are tried. A specific rule must precede a more general one."""

    def register(
        self, cause_name: str, quantities: str, remedy: str, change: ModelChange = ModelChange.NONE
    ) -> Callable[[ModelPredicate], ModelPredicate]:
        """Return a decorator that appends a rule for `quantities`, a space-separated list of names."""

        def append_rule(predicate: ModelPredicate) -> ModelPredicate:
            cause, names = Cause(cause_name, remedy), tuple(quantities.split())
            self.append(DiagnosticRule(cause, names, lambda comparison, _: predicate(comparison), False, change))
            return predicate

        return append_rule

    def register_per_quantity(
        self, cause_name: str, quantities: str, remedy: str, change: ModelChange = ModelChange.NONE
    ) -> Callable[[QuantityPredicate], QuantityPredicate]:
        """Return a decorator that appends a rule whose predicate is called with the name of each quantity."""

        def append_rule(predicate: QuantityPredicate) -> QuantityPredicate:
            self.append(DiagnosticRule(Cause(cause_name, remedy), tuple(quantities.split()), predicate, True, change))
            return predicate

        return append_rule


def match_rules(
    rules: Iterable[DiagnosticRule], comparison: Comparison, failing_quantities: Collection[str]
) -> dict[str, DiagnosticRule]:
    """Return, for each failing quantity that has one, the first rule that matches."""
    matched_rules: dict[str, DiagnosticRule] = {}
    for rule in rules:
        unexplained = [name for name in rule.quantities if name in failing_quantities and name not in matched_rules]
        for names in [[name] for name in unexplained] if rule.is_per_quantity else [unexplained]:
            with suppress(*INAPPLICABLE_RULE_ERRORS):
                if names and rule.predicate(comparison, names[0]):
                    matched_rules |= dict.fromkeys(names, rule)
    return matched_rules


def is_close(actual: FloatArray, expected: ArrayLike, digits: int = 7) -> bool:
    """Return whether two arrays agree to about `digits` digits, which suffices to confirm a cause."""
    expected = np.asarray(expected, float)
    if np.shape(actual) != expected.shape:
        return False
    floor = 1e-3 * find_max_finite(np.ravel(find_max_finite(np.atleast_1d(expected))))

    def is_block_close(left: FloatArray, right: FloatArray) -> NDArray[np.bool_]:
        tolerance = 10.0**-digits * (np.nan_to_num(np.abs(right), posinf=0) + floor)
        return np.asarray(compute_absolute_error(left, right) <= tolerance)

    return is_all_true(is_block_close, np.asarray(actual), expected)


def reproduces_difference(comparison: Comparison, name: str, candidate: FloatArray, digits: int = 7) -> bool:
    """Return whether `candidate` matches the subject's value of a quantity and is distinguishable from R's."""
    if name not in comparison.actual or not np.isfinite(candidate).any():
        return False
    matches_subject = is_close(comparison.actual[name], candidate, digits)
    return matches_subject and not is_close(comparison.expected[name], candidate, digits - 1)


def iterate_input_columns(values: QuantityValues) -> Iterator[FloatArray]:
    """Yield each response, and then each column of the model matrix."""
    for matrix in (values["response"], values["design"]):
        for column in np.atleast_2d(matrix.T):
            release_pages()
            yield column


def compute_sqrt_weights(comparison: Comparison) -> FloatArray:
    """Return the square roots of the weights as a column vector, or ones for an unweighted case."""
    arrays = comparison.model_arrays
    return np.broadcast_to(1.0, (len(arrays.X), 1)) if arrays.weights is None else np.sqrt(arrays.weights)[:, None]
