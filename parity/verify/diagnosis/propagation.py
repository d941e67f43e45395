"""Whether a difference in one quantity explains a difference in a later one.

The later quantity is recomputed from the subject's own earlier values. If the subject's value is not the recomputed
one, it has a fault of its own, whatever else differs.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from parity.core.blocks import BLOCK_ENTRY_COUNT, compute_r_factor, map_rows, multiply_rows, multiply_transposed
from parity.core.result import QuantityValues
from parity.data.arrays import FloatArray
from parity.quantities.scores import compute_norms
from parity.verify.comparison import Comparison
from parity.verify.diagnosis.reference_distributions import count_cluster_df
from parity.verify.diagnosis.rules import INAPPLICABLE_RULE_ERRORS, ModelChange, compute_sqrt_weights, is_close
from parity.verify.elementwise import compute_absolute_error, find_worst_element, is_within_tolerance
from parity.verify.tolerances.bounds import UNIT_ROUNDOFF

_MAX_AMPLIFICATION = 1e3  # of an error in units of its tolerance, from one quantity to a later one
_SINGLE_PRECISION_RATIO = 2.0**29  # the unit roundoff of float32 in units of that of float64
_MIN_SINGULAR_VALUE = 1e-6  # relative; below it, the subject's rank and covariance depend on its cutoff


@dataclass(frozen=True, eq=False)
class SubjectModel:
    """The subject's fit, from its own values where it gives them. An attribute that is unknown raises LookupError."""

    comparison: Comparison
    change: ModelChange

    @property
    def values(self) -> QuantityValues:
        """The subject's values, row by row."""
        return self.comparison.actual

    def get_value(self, name: str) -> FloatArray:
        """Return the subject's value of a quantity, or else the one that follows from its earlier values."""
        return np.asarray(self.values[name] if name in self.values else next(iter(_RELATIONS[name](self))), float)

    @cached_property
    def design(self) -> FloatArray:
        """The model matrix."""
        if "design" not in self.values and self.change in (ModelChange.COLUMNS, ModelChange.BASIS, ModelChange.ROWS):
            raise LookupError("design")
        design = np.asarray(self.values.get("design", self.comparison.model_arrays.X))
        if design.ndim != 2:  # A vector would broadcast to a square matrix with one column for each row.
            raise LookupError("design")
        return design

    @cached_property
    def response(self) -> FloatArray:
        """The only response."""
        if self.comparison.model_arrays.Y.shape[1] > 1 or self.comparison.case.na_action != "omit":
            raise LookupError("response")
        if "response" not in self.values and self.change is ModelChange.ROWS:
            return np.asarray(self.values["fitted"] + self.values["residuals"])
        return np.asarray(self.values.get("response", self.comparison.model_arrays.Y[:, 0]))

    @cached_property
    def offset(self) -> FloatArray | float:
        """The offset, or zero."""
        offset = self.comparison.model_arrays.offset
        return 0.0 if offset is None or self.change is ModelChange.NO_OFFSET else offset

    @cached_property
    def weights(self) -> FloatArray:
        """The weight of each row."""
        if self.comparison.model_arrays.weights is None or self.change is ModelChange.NO_WEIGHTS:
            return np.ones(len(self.response))
        return compute_sqrt_weights(self.comparison)[:, 0] ** (4 if self.change is ModelChange.SQUARED_WEIGHTS else 2)

    @cached_property
    def row_count(self) -> float:
        """The number of rows that the degrees of freedom count."""
        if self.change is ModelChange.FREQUENCY_WEIGHTS:
            return float(self.weights.sum())
        return len(self.weights) if self.change is ModelChange.ROW_COUNT else int(np.count_nonzero(self.weights))

    @cached_property
    def rss(self) -> FloatArray:
        """The weighted residual sum of squares."""
        return np.asarray(self.weights @ self.get_value("residuals") ** 2)

    @cached_property
    def pseudo_inverse(self) -> FloatArray:
        """The pseudo-inverse of the weighted model matrix, which must be far from singular."""
        weighted_design = map_rows(np.multiply, self.design, np.sqrt(self.weights)[:, None])
        is_large = weighted_design.size > BLOCK_ENTRY_COUNT
        # LAPACK's SVD may not terminate on an infinity.
        factor = np.asarray_chkfinite(compute_r_factor(weighted_design) if is_large else weighted_design)
        u, singular_values, vt = np.linalg.svd(factor, full_matrices=False)
        is_regular = len(vt) == vt.shape[1] and singular_values[-1] > _MIN_SINGULAR_VALUE * singular_values[0]
        if not is_regular or np.isnan(self.values.get("coef", 0)).any():
            raise LookupError("pseudo_inverse")
        scaled_v = vt.T / singular_values
        if is_large:
            return map_rows(lambda rows: rows @ scaled_v @ scaled_v.T, weighted_design).T
        return np.asarray(scaled_v @ u.T)

    @property
    def rank(self) -> FloatArray:
        """The rank that the residual degrees of freedom imply."""
        return self.row_count - self.get_value("df_residual")


def _derive_coef(model: SubjectModel) -> Iterable[ArrayLike]:
    yield multiply_transposed(model.pseudo_inverse.T, (model.response - model.offset) * np.sqrt(model.weights))


def _derive_fitted(model: SubjectModel) -> Iterable[ArrayLike]:
    if model.change is ModelChange.BASIS and "design" not in model.values:
        linear_predictor = multiply_rows(
            model.comparison.model_arrays.X, np.nan_to_num(model.comparison.expected["coef"])
        )
    else:
        linear_predictor = multiply_rows(model.design, np.nan_to_num(model.values["coef"]))
    yield linear_predictor + model.offset
    yield linear_predictor  # A subject that takes arrays may receive the response minus the offset.


def _derive_r_squared(model: SubjectModel) -> Iterable[ArrayLike]:
    y, weights = model.response - model.offset, model.weights
    baselines = [np.average(y, weights=weights), 0]
    for baseline in baselines if model.comparison.model_arrays.intercept else baselines[::-1]:
        yield 1 - model.rss / (weights @ (y - baseline) ** 2)


def _derive_f_statistic(model: SubjectModel) -> Iterable[ArrayLike]:
    r_squared, df = model.get_value("r_squared"), model.get_value("df_residual")
    for intercept_count in (0, 1):
        tested_df = model.rank - intercept_count
        yield r_squared / (1 - r_squared) * df / tested_df if tested_df > 0 else np.nan
    if "vcov" in model.values:  # the Wald statistic, which differs if the covariance is robust
        tested = slice(int(model.comparison.model_arrays.intercept), None)
        coef = model.values["coef"][tested]
        yield coef @ np.linalg.solve(model.values["vcov"][tested, tested], coef) / len(coef)


def _derive_log_lik(model: SubjectModel) -> Iterable[ArrayLike]:
    weights = model.weights if model.change is ModelChange.ROW_COUNT else model.weights[model.weights > 0]
    yield (np.log(weights).sum() - len(weights) * (np.log(2 * np.pi * model.rss / len(weights)) + 1)) / 2


def _derive_criteria(model: SubjectModel, penalty: float) -> Iterable[ArrayLike]:
    return [penalty * (model.rank + variance_count) - 2 * model.get_value("log_lik") for variance_count in (1, 0)]


def _derive_std_error(model: SubjectModel) -> Iterable[ArrayLike]:
    if model.comparison.case.covariance is not None:
        raise LookupError("std_error")
    yield model.get_value("sigma") * compute_norms(model.pseudo_inverse.T)


def _generate_test_df(model: SubjectModel) -> Iterable[FloatArray | float]:
    """Yield the degrees of freedom that libraries use with a robust covariance, and then the residual ones."""
    if model.comparison.case.covariance is not None or model.change is ModelChange.COVARIANCE:
        yield np.inf
        yield count_cluster_df(model.comparison) or np.inf
    yield model.get_value("df_residual")


def _derive_p_value(model: SubjectModel) -> Iterable[ArrayLike]:
    t_value = np.abs(model.get_value("t_value"))
    for df in _generate_test_df(model):
        yield from (2 * special.stdtr(df, -t_value), 2 * (1 - special.stdtr(df, t_value)))


def _derive_limits(model: SubjectModel, centre: FloatArray, std_error: FloatArray) -> Iterable[ArrayLike]:
    for df in _generate_test_df(model):
        half_width = special.stdtrit(df, 0.975) * std_error
        yield np.column_stack([centre - half_width, centre + half_width])


def _derive_vcov(model: SubjectModel) -> Iterable[ArrayLike]:
    """Yield the subject's own correlations, scaled by its standard errors."""
    vcov = model.values["vcov"]
    ratios = np.nan_to_num(model.get_value("std_error") / np.sqrt(vcov.diagonal()), nan=1)
    yield vcov * np.outer(ratios, ratios)


def _derive_rstandard(model: SubjectModel) -> Iterable[ArrayLike]:
    leverage = model.get_value("hat_values")
    if leverage.max() > 1 - _MIN_SINGULAR_VALUE:  # The quotient is rounding error.
        raise LookupError("rstandard")
    yield model.get_value("residuals") * np.sqrt(model.weights / (1 - leverage)) / model.get_value("sigma")


def _derive_predict(model: SubjectModel) -> Iterable[ArrayLike]:
    new = model.comparison.model_arrays.new
    if new is None or model.change in (ModelChange.COLUMNS, ModelChange.BASIS):
        raise LookupError("predict")
    linear_predictor = new.X @ np.nan_to_num(model.values["coef"])
    return [linear_predictor + (0 if new.offset is None else new.offset), linear_predictor]


def _derive_anova_f_value(model: SubjectModel) -> Iterable[ArrayLike]:
    mean_squares = model.values["anova_sum_sq"] / model.values["anova_df"]
    yield np.append(mean_squares[:-1] / mean_squares[-1], np.nan)


# Each relation gives R's definition first, then any that libraries use: a convention may coincide with a fault.
_RELATIONS: dict[str, Callable[[SubjectModel], Iterable[ArrayLike]]] = {
    "coef": _derive_coef,
    "rank": lambda model: [len(model.pseudo_inverse)],
    "fitted": _derive_fitted,
    "residuals": lambda model: [model.response - model.get_value("fitted")],
    "df_residual": lambda model: [model.row_count - model.get_value("rank")],
    "sigma": lambda model: [np.sqrt(model.rss / model.get_value("df_residual"))],
    "std_error": _derive_std_error,
    "t_value": lambda model: [model.values["coef"] / model.get_value("std_error")],
    "p_value": _derive_p_value,
    "vcov": _derive_vcov,
    "confint": lambda model: _derive_limits(model, model.values["coef"], model.get_value("std_error")),
    "r_squared": _derive_r_squared,
    "adj_r_squared": lambda model: [
        1 - (1 - model.get_value("r_squared")) * (model.row_count - intercept_count) / model.get_value("df_residual")
        for intercept_count in (0, 1)
    ],
    "f_statistic": _derive_f_statistic,
    "log_lik": _derive_log_lik,
    "aic": lambda model: _derive_criteria(model, 2),
    "bic": lambda model: _derive_criteria(model, np.log(model.row_count)),
    "anova_f_value": _derive_anova_f_value,
    "anova_p_value": lambda model: [
        special.fdtrc(model.values["anova_df"], model.values["anova_df"][-1], model.values["anova_f_value"])
    ],
    "hat_values": lambda model: [
        map_rows(np.vecdot, model.design, model.pseudo_inverse.T) * np.sqrt(model.weights),
    ],
    "rstandard": _derive_rstandard,
    "predict": _derive_predict,
    "confidence_interval": lambda model: _derive_limits(model, model.values["predict"], model.values["predict_se"]),
}


def explains_difference(model: SubjectModel, root: str, name: str) -> bool:
    """Return whether the difference in the quantity `root` explains the one in the later quantity `name`.

    Where the subject's values do not determine `name`, only the sizes of the two errors are compared.
    """
    comparison = model.comparison
    max_error_ratio = _MAX_AMPLIFICATION * _compute_error_ratio(comparison, root)
    with suppress(*INAPPLICABLE_RULE_ERRORS):
        # An error as large as single precision's is still rounding. Beyond it, the subject's values must be coherent.
        rounding_ratio = min(max_error_ratio, _SINGLE_PRECISION_RATIO)
        return any(
            _matches_candidate(model, name, np.asarray(candidate, float), rounding_ratio)
            for candidate in _RELATIONS[name](model)
        )
    if max_error_ratio == np.inf or not is_close(comparison.actual[root], comparison.expected[root], digits=3):
        return True
    return _compute_error_ratio(comparison, name) <= max_error_ratio


def _matches_candidate(model: SubjectModel, name: str, candidate: FloatArray, rounding_ratio: float) -> bool:
    actual, tolerance = model.values[name], model.comparison.get_default_tolerance(name)
    magnitudes = np.nan_to_num(np.abs(candidate), posinf=0)
    if tolerance.shape != candidate.shape:  # The subject has other rows or columns, for which no tolerance exists.
        tolerance = 32 * UNIT_ROUNDOFF * np.maximum(magnitudes, 1e-3 * magnitudes.max(initial=0))
    return is_within_tolerance(actual, candidate, rounding_ratio * (tolerance + 32 * UNIT_ROUNDOFF * magnitudes))


def _compute_error_ratio(comparison: Comparison, name: str) -> float:
    """Return the largest error of a quantity in units of its tolerance, or infinity if it has no numeric error."""
    actual, expected = comparison.actual.get(name), comparison.expected.get(name, np.nan)
    if not isinstance(actual, np.ndarray | np.floating) or np.shape(actual) != np.shape(expected):
        return np.inf
    error, tolerance = compute_absolute_error(np.asarray(actual), expected), comparison.get_default_tolerance(name)
    _, worst_error, worst_tolerance = find_worst_element(error, tolerance)
    return float(np.divide(worst_error, worst_tolerance)) if worst_error > worst_tolerance else 1.0
