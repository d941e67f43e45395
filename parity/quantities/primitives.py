"""The few values from which every quantity is derived.

The oracle supplies them exactly, and so yields expected values. The perturbation bounds supply them with error radii,
and so yield tolerances.
"""

from typing import TYPE_CHECKING, Protocol

from parity.data.arrays import FloatArray
from parity.quantities.interval import Interval

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from parity.design.model_arrays import ModelArrays


class Distributions(Protocol):
    """Distribution functions. Each gives NaN for a NaN argument, or for degrees of freedom that are not positive."""

    def compute_t_p_value(self, t_value: ArrayLike, df: int) -> FloatArray:
        """Return the two-sided tail probability of Student's t."""

    def compute_f_p_value(self, f_value: ArrayLike, numerator_df: ArrayLike, denominator_df: int) -> FloatArray:
        """Return the upper tail probability of F, which is 1 for a negative `f_value`."""

    def compute_chi_squared_p_value(self, statistic: ArrayLike, df: ArrayLike) -> FloatArray:
        """Return the upper tail probability of chi-squared, which is 1 for a negative `statistic`."""

    def compute_normal_p_value(self, z_value: ArrayLike) -> FloatArray:
        """Return the two-sided tail probability of the standard normal distribution."""

    def compute_t_quantile(self, level: float, df: int) -> float:
        """Return the half-width, in standard errors, of a two-sided interval with coverage `level`."""


class Primitives(Protocol):
    """The least-squares solution for one response, where C = (XᵀWX)⁻¹.

    Unless a method says otherwise, arrays run over the kept columns and the rows of positive weight.

    Attributes
    ----------
    kept : list of int
        The indices of the columns that are not aliased.
    rounding_error : float
        The relative error of a sum or a difference.
    """

    kept: list[int]
    rounding_error: float

    @property
    def distributions(self) -> Distributions:
        """The distribution functions that belong to these primitives."""

    def compute_design(self) -> Interval:
        """Return the model matrix, with all rows and columns."""

    def compute_response(self) -> Interval:
        """Return the response on all rows."""

    def compute_coefficients(self) -> Interval:
        """Return the coefficients b."""

    def compute_residual_norm(self) -> Interval:
        """Return the square root of the weighted residual sum of squares."""

    def compute_effect_norm(self, start: int, stop: int) -> Interval:
        """Return the norm of Qᵀy over the kept columns from `start` to `stop`."""

    def compute_unscaled_std_errors(self) -> Interval:
        """Return √diag(C)."""

    def compute_correlations(self) -> Interval:
        """Return C scaled to a unit diagonal."""

    def compute_residuals(self) -> Interval:
        """Return the unweighted residuals of all rows. The largest weighted radius also bounds the error's norm."""

    def compute_leverage(self) -> Interval:
        """Return the diagonal of the hat matrix."""

    def compute_scaled_influence(self) -> Interval:
        """Return √W·X·C, with each column divided by its unscaled standard error.

        The largest radius also bounds the norm of the error of each column.
        """

    def compute_predictions(self) -> tuple[Interval, Interval]:
        """Return xᵀb and √(xᵀCx) for each new row x."""

    def refit_model(self, arrays: ModelArrays, dropped_columns: slice, tol: float) -> tuple[int, Interval]:
        """Return the rank and the residual norm of the fit of `arrays` without `dropped_columns`."""
