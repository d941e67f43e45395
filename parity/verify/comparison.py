"""The comparison of a subject's values with a reference's values, quantity by quantity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parity.core.blocks import is_all_true, map_rows
from parity.core.case import Case
from parity.core.finding import NO_DIGITS, NO_DIGITS_AT_TARGET, NOT_GIVEN, Finding, Verdict
from parity.core.result import QuantityValues, ReferenceResult
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.data.arrays import FloatArray
from parity.design.aliasing import insert_aliased_nan
from parity.design.model_arrays import ModelArrays, build_model_arrays
from parity.errors import FormulaError, ParityError
from parity.quantities import QUANTITIES, Quantity, drop1
from parity.verify.elementwise import (
    QuantityValue,
    compute_absolute_error,
    compute_relative_error,
    find_worst_element,
    has_significant_digits,
    is_within_tolerance,
    is_zero_within_tolerance,
)
from parity.verify.input_check import has_reference_inputs
from parity.verify.tolerances.bounds import compute_tolerances
from parity.verify.tolerances.stated import compute_stated_tolerance, has_element_without_digits
lazy from parity.references.exact import oracle
lazy from parity.references.qr import compute_qr_result

_REFUSAL_QUANTITIES = ("refusal", "predict_refusal")
_INPUT_QUANTITIES = ("rows", "names", "design", "response")
_ZERO_TOLERANCE: FloatArray = np.broadcast_to(0.0, ())  # a read-only scalar
_MAX_LISTED_LABELS = 12
_MIN_SCREENED_ENTRIES = 50_000  # of the model matrix; exact arithmetic takes about a second for each million


def find_kept_columns(values: QuantityValues) -> list[int]:
    """Return the indices of the columns that are not aliased: those with a coefficient for some response."""
    coef = values["coef"]
    is_aliased = np.isnan(coef).all(axis=tuple(range(1, coef.ndim)))
    return np.flatnonzero(~is_aliased).tolist()


@dataclass(frozen=True, eq=False)
class Comparison:
    """The values of a subject and of a reference for a case that both have fitted."""

    case: Case
    subject_name: str
    subject_values: QuantityValues
    reference: ReferenceResult
    target: AccuracyTarget = DEFAULT_TARGET

    @property
    def expected(self) -> QuantityValues:
        """The reference's values."""
        return self.reference.values

    @cached_property
    def actual(self) -> QuantityValues:
        """The subject's values in the reference's shapes, with coefficients matched by name."""
        values: QuantityValues = {
            name: _reshape_to_expected(QUANTITIES[name], value, self.subject_values, self.expected)
            for name, value in self.subject_values.items()
            if name in QUANTITIES
        }
        names, expected_names = values.get("names", ()), self.expected["names"]
        if names == expected_names or sorted(names) != sorted(expected_names) or len(set(names)) < len(names):
            return values
        order = [names.index(name) for name in expected_names]
        for name in values.keys() - {"names"}:
            for axis in _find_coefficient_axes(QUANTITIES[name], values[name], len(order)):
                values[name] = _reorder_axis(values[name], order, axis)
        return values

    @cached_property
    def model_arrays(self) -> ModelArrays:
        """The case's arrays as parity's formula layer builds them, from which the tolerances are derived."""
        try:
            return build_model_arrays(self.case)
        except ParityError as error:
            raise FormulaError(f"R fits {self.case.name}, but parity cannot derive its tolerances: {error}") from None

    def get_tolerance(self, name: str) -> FloatArray:
        """Return the largest absolute error allowed for each element of a quantity, under the accuracy target."""
        tolerance = self.get_default_tolerance(name)
        if not self.target.is_stated or QUANTITIES[name].kind != "real":
            return tolerance
        floors = [tolerance]
        if self.target.is_single_precision and tolerance is not _ZERO_TOLERANCE:
            floors.append(self._single_precision_tolerances[name])
        return map_rows(
            lambda expected, *blocks: reduce(np.maximum, blocks, compute_stated_tolerance(self.target, expected)),
            *np.broadcast_arrays(self.expected[name], *floors),
        )

    def get_default_tolerance(self, name: str) -> FloatArray:
        """Return the tolerance of each element of a quantity as derived for double precision, ignoring the target.

        The tolerance is zero for counts and labels. It is also zero if parity's design is not R's, because a bound
        derived from another design does not apply. Any other quantity without a tolerance raises `ParityError`.
        """
        if QUANTITIES[name].kind != "real":
            return _ZERO_TOLERANCE
        tolerance = self._tolerances.get(name)
        if tolerance is not None and tolerance.shape == self.expected[name].shape:
            return tolerance
        # A tolerance of another shape means that parity has other rows, terms or responses than R.
        if tolerance is not None or not self._has_reference_design(QUANTITIES[name]):
            return _ZERO_TOLERANCE
        raise ParityError(f"cannot check {self.case.name}: no tolerance was derived for {name}, a bug in parity")

    def matches_value(self, name: str, candidate: ArrayLike, tolerance_factor: float = 1) -> bool:
        """Return whether the subject's value equals `candidate` within `tolerance_factor` times its tolerance."""
        if name not in self.actual or np.shape(candidate) != np.shape(self.expected.get(name, ())):
            return False
        tolerance = tolerance_factor * self.get_tolerance(name)
        return is_within_tolerance(self.actual[name], np.asarray(candidate, float), tolerance)

    def make_finding(self, name: str, verdict: Verdict, **fields: Any) -> Finding:
        """Return a finding on a quantity of this case, with further `Finding` fields."""
        return Finding(self.case.name, name, verdict, self.subject_name, self.reference.source, **fields)

    def compare_quantities(self) -> Iterator[Finding]:
        """Yield a finding for each quantity that either side has."""
        subject_predicts = "predict" in self.actual or "predict_refusal" in self.actual
        refusals = self.actual.get("predict_refusal"), self.expected.get("predict_refusal")
        is_prediction_refused = subject_predicts and any(refusals)
        if is_prediction_refused:
            yield compare_refusals(self.make_finding("predict_refusal", Verdict.AGREES), *refusals)
        for name, quantity in QUANTITIES.items():
            if name in _REFUSAL_QUANTITIES or (is_prediction_refused and quantity.stage == "prediction"):
                continue
            if name in self.actual and name in self.expected:
                yield self._compare_quantity(quantity)
            elif name in self.expected:
                yield self.make_finding(name, Verdict.UNSUPPORTED, note=NOT_GIVEN)
            elif name in drop1.NAMES and self._is_drop1_omitted:
                yield self.make_finding(name, Verdict.UNSUPPORTED, note=drop1.LIMIT_NOTE)
            elif name in self.actual:
                yield self.make_finding(name, Verdict.UNSUPPORTED, note="the reference does not give it")
        for name in self.subject_values.keys() - QUANTITIES.keys():
            note = "no quantity has this name; `parity list` shows them"
            yield self.make_finding(name, Verdict.UNSUPPORTED, note=note)

    @cached_property
    def _is_drop1_omitted(self) -> bool:
        is_given = "drop1_df" in self.actual or "anova_df" in self.actual  # parity's adapter applies the limit too
        return is_given and drop1.is_omitted(self.model_arrays)

    @cached_property
    def _tolerances(self) -> dict[str, FloatArray]:
        if len(self.expected["names"]) != self.model_arrays.X.shape[1]:
            return {}
        return self._derive_tolerances(self.expected)

    @cached_property
    def _single_precision_tolerances(self) -> dict[str, FloatArray]:
        return self._derive_tolerances(self.expected, self.target)

    def _derive_tolerances(
        self, values: QuantityValues, target: AccuracyTarget = DEFAULT_TARGET
    ) -> dict[str, FloatArray]:
        """Derive the tolerances of the subject's quantities for the columns that `values` keeps."""
        return compute_tolerances(self.model_arrays, find_kept_columns(values), {*self.actual, "design"}, target)

    def _has_reference_design(self, quantity: Quantity) -> bool:
        """Return whether parity built R's rows, columns and responses, and any further design that `quantity` needs."""
        arrays = self.model_arrays
        if quantity.stage == "prediction" and arrays.new is None:
            return False
        if self.case.nested and arrays.nested is None:
            return False
        inputs = arrays.get_input_values()
        response_axes = arrays.Y.shape[1:] if arrays.Y.shape[1] > 1 else ()
        return (
            inputs["names"] == self.expected["names"]
            and ("rows" not in self.expected or np.array_equal(inputs["rows"], self.expected["rows"]))
            and self.expected["coef"].shape[1:] == response_axes
        )

    def _compare_quantity(self, quantity: Quantity) -> Finding:
        """Compare a quantity that both sides have."""
        name = quantity.name
        actual, expected = self.actual[name], self.expected[name]
        if quantity.kind == "text":
            if actual == expected:
                return self.make_finding(name, Verdict.AGREES)
            verdict = self._classify_layout_difference(name)
            return self.make_finding(name, verdict, got=_format_labels(actual), expected=_format_labels(expected))
        if actual.shape != expected.shape:
            verdict = self._classify_layout_difference(name)
            return self.make_finding(name, verdict, got=_format_shape(actual), expected=_format_shape(expected))
        tolerance = self.get_tolerance(name)
        error = compute_absolute_error(actual, expected)
        worst_index, worst_error, worst_tolerance = find_worst_element(error, tolerance)
        is_trivial = name == "coef" and is_zero_within_tolerance(expected, self.get_default_tolerance(name))
        measurements = {"error": worst_error, "tolerance": worst_tolerance, "is_trivial": is_trivial}
        if not worst_error > worst_tolerance:
            verdict, note = self._classify_agreement(name, error, tolerance)
            return self.make_finding(name, verdict, note=note, **measurements)
        return self.make_finding(
            name,
            Verdict.CLOSER if self._is_closer_to_exact(name, tolerance) else Verdict.DIFFERS,
            where=self._format_element_label(quantity, worst_index),
            got=float(actual[worst_index]),
            expected=float(expected[worst_index]),
            relative_error=None if self.case.private else compute_relative_error(error, expected),
            **measurements,
        )

    def _classify_layout_difference(self, name: str) -> Verdict:
        """Return the verdict for other labels or another shape, which follow if R's rounding aliases other columns."""
        has_same_columns = "coef" not in self.actual or find_kept_columns(self.actual) == find_kept_columns(
            self.expected
        )
        if name in _INPUT_QUANTITIES or has_same_columns or self._oracle_result is None:
            return Verdict.DIFFERS
        exact, tolerances = self._oracle_result
        has_exact_columns = find_kept_columns(exact) == find_kept_columns(self.actual)
        is_exact = name in exact and is_within_tolerance(self.actual[name], exact[name], tolerances.get(name, 0))
        return Verdict.CLOSER if has_exact_columns and is_exact else Verdict.DIFFERS

    def _classify_agreement(self, name: str, error: FloatArray, tolerance: FloatArray) -> tuple[Verdict, str]:
        """Return the verdict and the note for a quantity whose elements are all within `tolerance`."""
        expected, default_tolerance = self.expected[name], self.get_default_tolerance(name)
        is_derived = default_tolerance is not _ZERO_TOLERANCE
        if is_derived and not has_significant_digits(expected, default_tolerance):
            return Verdict.INCONCLUSIVE, NO_DIGITS
        if tolerance is not default_tolerance and (
            not has_significant_digits(expected, tolerance)
            or has_element_without_digits(error, expected, default_tolerance, has_common_scale=QUANTITIES[name].per_row)
        ):
            return Verdict.INCONCLUSIVE, NO_DIGITS_AT_TARGET
        if self.reference.fault and not self._matches_uncorrected_value(name, tolerance):
            return Verdict.CLOSER, self.reference.fault
        return Verdict.AGREES, ""

    def _matches_uncorrected_value(self, name: str, tolerance: FloatArray) -> bool:
        """Return whether the subject's value is also R's own, before the correction of R's known fault."""
        uncorrected = self.reference.uncorrected
        if "refusal" in uncorrected or ("predict_refusal" in uncorrected and QUANTITIES[name].stage == "prediction"):
            return False
        r_value = (self.expected | uncorrected)[name]
        return is_within_tolerance(self.actual[name], r_value, tolerance)

    @cached_property
    def _oracle_result(self) -> tuple[QuantityValues, dict[str, FloatArray]] | None:
        """The exact values and their tolerances, or None unless the oracle can solve the same inputs as R did."""
        inputs = self.model_arrays.get_input_values()
        has_same_inputs = all(
            name in self.expected
            and is_within_tolerance(inputs[name], self.expected[name], self.get_default_tolerance(name))
            for name in _INPUT_QUANTITIES
        )
        if self.reference.source == oracle.SOURCE or not (
            has_same_inputs and has_reference_inputs(self.model_arrays, self.reference)
        ):
            return None
        if not oracle.is_within_limits(self.model_arrays):
            return None
        exact = oracle.compute_exact_result(self.case, self.actual).values
        return exact, self._derive_tolerances(exact)

    @cached_property
    def _qr_values(self) -> QuantityValues:
        return compute_qr_result(self.model_arrays, self.actual).values

    def _is_refuted_by_qr(self, name: str) -> bool:
        """Return whether a second solver confirms R on a large case, so that exact arithmetic is not needed.

        If QR is within one tolerance of both R and the exact value, a subject four tolerances from R is not closer.
        """
        if np.size(self.expected.get("design", ())) < _MIN_SCREENED_ENTRIES:
            return False
        expected, tolerance = self.expected[name], self.get_default_tolerance(name)
        if name not in self._qr_values or not is_within_tolerance(self._qr_values[name], expected, tolerance):
            return False
        return not is_all_true(
            lambda left, right, bound: ~((compute_absolute_error(left, right) > 4 * bound) & np.isfinite(right)),
            self.actual[name],
            expected,
            tolerance,
        )

    def _is_closer_to_exact(self, name: str, tolerance: FloatArray) -> bool:
        """Return whether the subject is closer than the reference to the exact value in every element that differs."""
        if name in _INPUT_QUANTITIES or self._is_refuted_by_qr(name) or self._oracle_result is None:
            return False
        exact, tolerances = self._oracle_result
        if name not in tolerances or exact[name].shape != self.expected[name].shape:
            return False
        has_same_columns = find_kept_columns(exact) == find_kept_columns(self.expected)

        def is_closer(actual: FloatArray, expected: FloatArray, exact_values: FloatArray, *bounds: FloatArray) -> Any:
            reference_bound, exact_bound = bounds
            subject_error = compute_absolute_error(actual, exact_values)
            reference_error = compute_absolute_error(expected, exact_values)
            # Any value is closer than a NaN or than the fit of other columns, so there the tolerance applies instead.
            is_comparable = (reference_error < np.inf) & has_same_columns
            is_better = np.where(is_comparable, subject_error < reference_error, subject_error <= exact_bound)
            return is_better | ~(compute_absolute_error(actual, expected) > reference_bound)

        return is_all_true(is_closer, self.actual[name], self.expected[name], exact[name], tolerance, tolerances[name])

    def _format_element_label(self, quantity: Quantity, element_index: tuple[int, ...]) -> str:
        """Name an element by its label on each axis, or by its one-based index on an axis without labels."""
        labels_by_axis = {
            "coefficient": self.expected["names"],
            "term": self.expected.get("anova_terms"),
            "droppable": self.expected.get("drop1_terms"),
            "limit": ("lower", "upper"),
        }
        parts = []
        for axis, index in zip((*quantity.axes, "response"), element_index, strict=False):
            labels = labels_by_axis.get(axis)
            parts.append(labels[index] if labels else f"{axis} {index + 1}")
        return ", ".join(parts)


def compare_refusals(
    template: Finding, subject_refusal: tuple[str, ...] | None, reference_refusal: tuple[str, ...] | None
) -> Finding:
    """Complete `template` where at least one side refuses. Two refusals agree, whatever their messages."""
    if subject_refusal and reference_refusal:
        return replace(template, verdict=Verdict.AGREES, note=f"both refuse: {reference_refusal[0]}")
    if subject_refusal:
        return replace(template, verdict=Verdict.ERROR, note=subject_refusal[0])
    assert reference_refusal is not None
    return replace(template, verdict=Verdict.DIFFERS, got="an answer", expected=f"a refusal: {reference_refusal[0]}")


def _find_coefficient_axes(quantity: Quantity, value: FloatArray, length: int) -> list[int]:
    """Return the axes of `value` that are indexed by coefficient and have `length` entries."""
    return [
        axis
        for axis, axis_name in enumerate(quantity.axes)
        if axis_name == "coefficient" and value.shape[axis : axis + 1] == (length,)
    ]


def _reorder_axis(values: FloatArray, order: list[int], axis: int) -> FloatArray:
    return map_rows(lambda rows: rows.take(order, axis), values) if axis else values.take(order, axis)


def _reshape_to_expected(
    quantity: Quantity, value: QuantityValue, subject_values: QuantityValues, expected_values: QuantityValues
) -> QuantityValue:
    """Adjust axes of length one, and insert NaN for aliased coefficients, which R's own tables also omit."""
    expected = expected_values.get(quantity.name)
    if isinstance(value, tuple) or quantity.kind == "text" or expected is None or value.shape == expected.shape:
        return value
    if quantity.per_row and value.ndim == expected.ndim + 1 and value.shape[-1] == 1:
        return value[..., 0]
    if np.squeeze(value).shape == np.squeeze(expected).shape:
        return value.reshape(expected.shape)
    if quantity.name != "coef" and np.ndim(subject_values.get("coef", 0)):
        kept_columns = find_kept_columns(subject_values)
        for axis in _find_coefficient_axes(quantity, value, len(kept_columns)):
            value = insert_aliased_nan(value, kept_columns, len(subject_values["coef"]), axis)
    return value


def _format_labels(labels: tuple[str, ...]) -> str:
    suffix = f", ... ({len(labels)} in all)" if len(labels) > _MAX_LISTED_LABELS else ""
    return ", ".join(labels[:_MAX_LISTED_LABELS]) + suffix


def _format_shape(values: FloatArray) -> str:
    return f"{' × '.join(map(str, values.shape or (1,)))} values"
