"""A least-squares line together with the rows that it was fitted to."""

from dataclasses import dataclass, field
from functools import cached_property

from parity.data.arrays import FloatArray
from parity.regression.simple.moments import Line


@dataclass(frozen=True, repr=False)
class FittedLine(Line):
    """A `Line` that also has fitted values and residuals. `parity.fit_line` returns one.

    Parameters
    ----------
    moments : Moments
        The summary statistics of `x` and `y`.
    x, y : numpy.ndarray
        The rows. They are made read-only, so `fit_line` passes copies.
    is_centred : bool, default False
        Whether the origin is the mean of x rather than 0.

    Raises
    ------
    ParityError
        If there is only one row, x is constant, or a coefficient overflows.

    Examples
    --------
    >>> import parity
    >>> line = parity.fit_line([0, 1, 2], [1, 6, 5])
    >>> line.fitted, line.residuals
    (array([2., 4., 6.]), array([-1.,  2., -1.]))
    """

    x: FloatArray = field(compare=False)
    y: FloatArray = field(compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        _make_read_only(self.x)
        _make_read_only(self.y)

    @cached_property
    def fitted(self) -> FloatArray:
        """The predicted y of each row, as a read-only array."""
        return _make_read_only(self.predict(self.x))

    @cached_property
    def residuals(self) -> FloatArray:
        """The observed minus the fitted y of each row, as a read-only array."""
        # y - fitted is less accurate: a fitted value near 1e9 has already lost the digits of its residual.
        moments = self.moments
        return _make_read_only(
            moments.compensated_mean_y.compute_deviations(self.y)
            - self.slope * moments.compensated_mean_x.compute_deviations(self.x)
        )

    def reversed(self) -> FittedLine:
        """Regress x on y. The result is the inverse of this line only if the correlation is perfect.

        Returns
        -------
        FittedLine

        Raises
        ------
        ParityError
            If y is constant.

        Examples
        --------
        >>> import parity
        >>> parity.fit_line([0, 1, 2], [1, 3, 5]).reversed()
        FittedLine(intercept=-0.5, slope=0.5)
        """
        return FittedLine(super().reversed().moments, self.y, self.x)


def _make_read_only(values: FloatArray) -> FloatArray:
    """Clear the writeable flag of `values`, and return the same array."""
    values.flags.writeable = False
    return values
