"""Array type aliases, and columns that are computed lazily by block of rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.signedinteger[Any]]
type RowSelector = slice | IndexArray
type NumericArray = FloatArray | LazyArray

MAX_EAGER_ROWS = 50_000
_MAX_LAZY_DEPTH = 40  # limits recursion when a long sum is evaluated


class LazyArray:
    """A column that is computed only for the requested rows, so that a large fit never materializes it.

    Parameters
    ----------
    function : callable
        A row-wise function of `arguments`.
    arguments : sequence of array-like
        Arrays of `length` rows, or of one row that is broadcast.
    length : int
        The number of rows.
    """

    def __init__(self, function: Callable[..., FloatArray], arguments: Sequence[Any], length: int) -> None:
        self.function = function
        self.arguments = arguments
        first_row = self[:1]
        self.shape = (length, *first_row.shape[1:])
        self.ndim = len(self.shape)
        argument_depths = [argument.depth for argument in arguments if isinstance(argument, LazyArray)]
        self.depth: int = 1 + max(argument_depths, default=0)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: RowSelector) -> FloatArray:
        with np.errstate(all="ignore"):
            return self.function(*(argument if len(argument) == 1 else argument[rows] for argument in self.arguments))


def map_rowwise(function: Callable[..., FloatArray], *arguments: Any) -> NumericArray:
    """Apply the row-wise `function` to `arguments`, recycling the shorter ones as R does.

    The result is lazy if it has more than `MAX_EAGER_ROWS` rows.
    """
    lengths = [len(argument) for argument in arguments]
    row_count = max(lengths) if min(lengths) else 0
    recycled = [array if len(array) in (1, row_count) else np.resize(array[:], row_count) for array in arguments]
    if row_count > MAX_EAGER_ROWS:
        depths = [array.depth for array in recycled if isinstance(array, LazyArray)]
        if max(depths, default=0) < _MAX_LAZY_DEPTH:
            return LazyArray(function, recycled, row_count)
    return function(*(array[:] for array in recycled))
