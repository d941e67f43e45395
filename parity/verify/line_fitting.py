"""A subject's fit of a sample, converted to exact numbers and paired with its tolerances, for use by the laws."""

from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from parity.core.case import Case
from parity.core.finding import Verdict
from parity.core.result import QuantityValues, ReferenceResult
from parity.core.subject import Subject, UnsupportedError
from parity.core.target import AccuracyTarget
from parity.data.arrays import FloatArray
from parity.design.model_arrays import build_model_arrays
from parity.verify.check import ask, format_exception
from parity.verify.comparison import Comparison
from parity.verify.lines import ExactVector, Sample
from parity.verify.tolerances.bounds import compute_tolerances
from parity.verify.tolerances.stated import compute_stated_tolerance

_LINE_QUANTITIES = ("coef", "residuals")


class AliasedPredictorError(Exception):
    """R might drop the predictor, so no law applies to the fit."""


class InsufficientPrecisionError(Exception):
    """The target's precision cannot represent or resolve the sample, so no law applies to the fit."""


@dataclass(frozen=True)
class LineFitter:
    """A subject, with the accuracy that is required of its fits."""

    subject: Subject
    target: AccuracyTarget


@dataclass
class InvalidFitError(Exception):
    """The subject raised an exception, or did not return the expected number of finite values."""

    verdict: Verdict
    note: str


@dataclass(frozen=True)
class SubjectFit:
    """A subject's line, with the tolerance of each part. A term that the model lacks is zero."""

    intercept: Fraction
    slope: Fraction
    residuals: ExactVector | None
    intercept_tolerance: float
    slope_tolerance: float
    row_tolerances: list[float]  # of each fitted value, and therefore of each residual


def fit_sample(fitter: LineFitter, sample: Sample, formula: str = "y ~ x") -> SubjectFit:
    """Run the subject on a sample. Raise `UnsupportedError` or one of this module's exceptions."""
    if formula == "y ~ x" and not sample.x.is_estimable:
        raise AliasedPredictorError
    case = sample.case(formula)
    subject, target = fitter.subject, fitter.target
    arrays = build_model_arrays(case)
    names = arrays.get_input_values()["names"]
    with np.errstate(all="ignore"):
        tolerances = compute_tolerances(arrays, list(range(len(names))), _LINE_QUANTITIES, target)
    if target.is_single_precision and np.isinf(tolerances["coef"]).any():
        raise InsufficientPrecisionError
    exact_values = collect_exact_values(subject, case, names, {name: tolerances[name] for name in _LINE_QUANTITIES})
    if target.rtol or target.atol:
        # The subject's values stand in for the exact ones, which changes a tolerance only to second order in rtol.
        actual = {name: np.array(values, float) for name, values in exact_values.items()}
        with np.errstate(all="ignore"):
            stated_coef_tolerances = compute_stated_tolerance(target, actual["coef"])
            stated_row_tolerances = np.maximum(
                abs(arrays.X) @ stated_coef_tolerances, compute_stated_tolerance(target, actual.get("residuals", 0))
            )
        tolerances["coef"] = np.maximum(tolerances["coef"], stated_coef_tolerances)
        tolerances["residuals"] = np.maximum(tolerances["residuals"], stated_row_tolerances)
    coef = dict(zip(names, exact_values["coef"], strict=True))
    coef_tolerances = dict(zip(names, tolerances["coef"].tolist(), strict=True))
    return SubjectFit(
        intercept=coef.get("(Intercept)", Fraction(0)),
        slope=coef.get("x", Fraction(0)),
        residuals=exact_values.get("residuals"),
        intercept_tolerance=coef_tolerances.get("(Intercept)", 0.0),
        slope_tolerance=coef_tolerances.get("x", 0.0),
        row_tolerances=tolerances["residuals"].tolist(),
    )


def fit_through_origin(fitter: LineFitter, sample: Sample) -> SubjectFit:
    """Fit y ~ x - 1. A subject that fits only y ~ x also gets each row negated, which forces a zero intercept."""
    with suppress(UnsupportedError):
        return fit_sample(fitter, sample, "y ~ x - 1")
    x, y = sample.x.values, sample.y.values
    return fit_sample(fitter, Sample([*x, *(-value for value in x)], [*y, *(-value for value in y)]))


def fit_intercept_only(fitter: LineFitter, sample: Sample) -> SubjectFit:
    """Fit y ~ 1. A subject that fits only y ~ x gets each y at both x = −1 and x = 1, which forces a zero slope."""
    with suppress(UnsupportedError):
        return fit_sample(fitter, sample, "y ~ 1")
    y = sample.y.values
    return fit_sample(fitter, Sample([-1] * len(y) + [1] * len(y), y * 2))


def collect_exact_values(
    subject: Subject, case: Case, names: tuple[str, ...], tolerances: dict[str, FloatArray]
) -> dict[str, ExactVector]:
    """Run the subject, and return its values of the quantities in `tolerances` as flat vectors in R's order.

    The subject must compute the first of these quantities, and may omit the others. `names` has R's coefficient names.
    """
    subject_values = _run_subject(subject, case, list(tolerances))
    # The tolerances have R's shapes and order, so they serve as the template for aligning the subject's values.
    actual = Comparison(case, subject.name, subject_values, ReferenceResult(tolerances | {"names": names})).actual
    exact_values = {}
    for name, tolerance in tolerances.items():
        if name not in actual:
            continue
        if actual[name].shape != tolerance.shape or not np.isfinite(actual[name]).all():
            note = f"{name} of {case.formula} is {actual[name].tolist()}, not {tolerance.size} finite numbers"
            raise InvalidFitError(Verdict.DIFFERS, note)
        exact_values[name] = tuple(map(Fraction, actual[name].ravel().tolist()))
    return exact_values


def _run_subject(subject: Subject, case: Case, quantities: list[str]) -> QuantityValues:
    """Return the subject's coefficient names and values of `quantities`, of which only the first is required."""
    try:
        values = {name: value for name, value in ask(subject, case).items() if name in ("names", *quantities)}
        for value in values.values():
            if isinstance(value, Exception):
                raise value
    except UnsupportedError:
        raise
    except (Exception, SystemExit) as error:
        raise InvalidFitError(Verdict.ERROR, " ".join(format_exception(error).split())) from None
    if quantities[0] not in values:
        raise UnsupportedError(f"the subject gives no {quantities[0]}")
    return values
