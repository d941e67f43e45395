"""R's scale and poly: stateful transforms whose parameters are estimated from the training rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from parity.data.arrays import FloatArray, NumericArray, map_rowwise
from parity.data.blocks import make_row_slices
from parity.data.vectors import (
    RValue,
    StatefulTransform,
    Vector,
    check_column_count,
    require_column,
    require_flag,
    require_number,
    require_numeric,
)
from parity.errors import FormulaError, ParityError
from parity.formula.functions.summaries import compute_mean
from parity.formula.functions.vectors import stack_columns

_BLOCK_ROWS = 2**15
_DISTINCT_SAMPLE_ROWS = 1_000  # usually enough to prove that there are sufficient distinct values, without a full sort


def make_basis_matrix(data: NumericArray) -> Vector:
    """Wrap `data` as a matrix whose columns are named "1", "2" and so on."""
    return Vector(data, names=tuple(str(index + 1) for index in range(data.shape[1])))


def split_columns(vector: Vector) -> list[NumericArray]:
    """Return each column of a matrix, or the data of a vector, as a one-dimensional array."""
    if vector.data.ndim == 1:
        return [vector.data]
    return [map_rowwise(partial(np.take, indices=index, axis=1), vector.data) for index in range(vector.width)]


def evaluate_scale(
    fit_state: StatefulTransform, x: RValue, center: RValue | None = None, scale: RValue | None = None
) -> Vector:
    """Evaluate R's scale(): subtract a centre from each column and divide by a scale."""
    vector = require_numeric(x, calendar=True)
    centres, scales = fit_state(partial(_fit_scale_parameters, vector, center, scale))
    return Vector(map_rowwise(partial(_standardise_columns, centres, scales), vector.data), names=vector.names)


def _fit_scale_parameters(vector: Vector, center: RValue | None, scale: RValue | None) -> tuple[FloatArray, FloatArray]:
    """Return the centre and the scale of each column, estimating those that the arguments do not fix."""
    centres = _parse_scale_argument(center, "center", vector.width, identity=0)
    scales = _parse_scale_argument(scale, "scale", vector.width, identity=1)
    columns = (column[:] for column in split_columns(vector))
    complete_columns = [column[~np.isnan(column)] for column in columns]
    if centres is None:
        centres = np.array([compute_mean(column) for column in complete_columns])
    if scales is None:
        mean_squares = [
            np.square(column - centre).sum() / max(len(column) - 1, 1)
            for column, centre in zip(complete_columns, centres, strict=True)
        ]
        scales = np.sqrt(mean_squares)
    return centres, scales


def _parse_scale_argument(argument: RValue | None, name: str, column_count: int, identity: float) -> FloatArray | None:
    """Return one value per column: `identity` for FALSE. Return None for TRUE, which means estimate them."""
    if argument is None or argument.kind == "logical":
        return None if require_flag(argument, True) else np.full(column_count, identity)
    if len(argument) != column_count:
        raise ParityError(f"`{name}` needs one number for each column: it has {len(argument)} for {column_count}")
    return require_column(argument)[:]


def _standardise_columns(centres: FloatArray, scales: FloatArray, x: FloatArray) -> FloatArray:
    return (x.reshape(len(x), len(centres)) - centres) / scales


@dataclass(frozen=True)
class OrthonormalPolynomials:
    """Polynomials q, defined by q[k+1]·norms[k+1] = (x − centre − shifts[k])·q[k] − norms[k]·q[k-1]."""

    centre: float
    shifts: tuple[float, ...]
    norms: tuple[float, ...]

    def __call__(self, x: FloatArray) -> FloatArray:
        """Evaluate the polynomials of degree 1 and higher at `x`, one per column."""
        centred = x - self.centre
        basis = np.zeros((len(self.shifts) + 2, len(x)))  # row k + 1 has degree k; row 0 starts the recurrence
        basis[1] = 1 / self.norms[0]
        for degree, shift in enumerate(self.shifts):
            previous, current = basis[degree], basis[degree + 1]
            basis[degree + 2] = ((centred - shift) * current - self.norms[degree] * previous) / self.norms[degree + 1]
        return basis[2:].T


def _fit_orthonormal_polynomials(x: FloatArray, degree: int) -> OrthonormalPolynomials:
    """Compute the recurrence coefficients of the polynomials that are orthonormal over `x`."""
    if not np.isfinite(x).all():
        raise ParityError("`x` has missing or infinite values, which orthogonal polynomials do not allow")
    if len(np.unique(x[:_DISTINCT_SAMPLE_ROWS])) <= degree and len(np.unique(x)) <= degree:
        raise ParityError(f"`degree` must be less than the number of distinct values, but is {degree}")
    centre = compute_mean(x)
    shifts: list[float] = []
    norms = [math.sqrt(len(x))]
    blocks = make_row_slices(len(x), _BLOCK_ROWS)
    previous, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for _ in range(degree):
        following = previous  # updated in place and by block, so that only two vectors are allocated
        for rows in blocks:
            following[rows] = (x[rows] - centre) * current[rows] - norms[-1] * previous[rows]
        shifts.append(float(np.einsum("i,i", following, current)))
        for rows in blocks:
            following[rows] -= shifts[-1] * current[rows]
        norms.append(math.sqrt(np.einsum("i,i", following, following)))
        following /= norms[-1]
        previous, current = current, following
    return OrthonormalPolynomials(centre, tuple(shifts), tuple(norms))


def _compute_powers(degree: int, x: FloatArray) -> FloatArray:
    """Return the powers 1 to `degree` of `x`, one per column."""
    higher_powers = [np.float_power(x, exponent) for exponent in range(3, degree + 1)]
    return stack_columns(x, x * x, *higher_powers)[:, :degree]


def evaluate_poly(
    fit_state: StatefulTransform, x: RValue, dots: list[RValue], degree: RValue | None = None, raw: RValue | None = None
) -> Vector:
    """Evaluate R's poly(): orthonormal or raw polynomials in one or several variables."""
    # Decided on the training rows, because a second variable also has length 1 when predicting a single row.
    is_degree_positional = fit_state(lambda: len(dots) == 1 and len(dots[0]) == 1)
    if is_degree_positional:
        degree, dots = dots[0], []
    return evaluate_polym(fit_state, [x, *dots], degree, raw)


def evaluate_polym(
    fit_state: StatefulTransform, dots: list[RValue], degree: RValue | None = None, raw: RValue | None = None
) -> Vector:
    """Evaluate R's polym(): the products of polynomials in each variable, up to a total `degree`."""
    is_raw = require_flag(raw)
    vectors = [require_numeric(value, calendar=not is_raw) for value in dots]
    if len({len(vector) for vector in vectors}) > 1:
        raise ParityError("the variables differ in length; with several variables, write degree = ...")
    variables = [column for vector in vectors for column in split_columns(vector)]
    max_degree = _parse_degree(degree, len(variables))

    def fit_bases() -> list[Callable[[FloatArray], FloatArray]]:
        if is_raw:
            return [partial(_compute_powers, max_degree) for _ in variables]
        return [_fit_orthonormal_polynomials(variable[:], max_degree) for variable in variables]

    matrices = [map_rowwise(basis, variable) for basis, variable in zip(fit_state(fit_bases), variables, strict=True)]
    if len(matrices) == 1:
        return make_basis_matrix(matrices[0])
    _constant_term, *degree_tuples = _iterate_degree_tuples(len(matrices), max_degree)
    names = tuple(".".join(map(str, degrees)) for degrees in degree_tuples)
    return Vector(map_rowwise(partial(_multiply_bases, degree_tuples), *matrices), names=names)


def _parse_degree(argument: RValue | None, variable_count: int) -> int:
    """Validate the `degree` of poly(), including the number of columns that it would produce."""
    degree = require_number(argument, 1)
    if degree < 1:
        raise ParityError(f"`degree` must be at least 1, not {degree:g}")
    check_column_count(degree)
    if not degree.is_integer():
        raise FormulaError(f"a `degree` that is not a whole number is not supported: {degree}")
    check_column_count(math.comb(variable_count + int(degree), variable_count) - 1)
    return int(degree)


def _iterate_degree_tuples(variable_count: int, max_degree: int) -> Iterator[tuple[int, ...]]:
    """Yield each tuple of degrees whose sum is at most `max_degree`, with the first element varying fastest."""
    degrees = [0] * variable_count
    while True:
        yield tuple(degrees)
        index = 0
        while sum(degrees) == max_degree:
            degrees[index] = 0
            index += 1
        if index == variable_count:
            return
        degrees[index] += 1


def _multiply_bases(degree_tuples: list[tuple[int, ...]], *matrices: FloatArray) -> FloatArray:
    """Return one column per tuple: the product of the univariate polynomials of those degrees."""
    columns = [
        math.prod(matrix[:, degree - 1] for matrix, degree in zip(matrices, degrees, strict=True) if degree)
        for degrees in degree_tuples
    ]
    return np.column_stack(columns)
