"""Conversions between doubles and exact integers or rationals."""

import numpy as np
from flint import fmpq, fmpz_mat
from numpy.typing import NDArray

from parity.core.blocks import iterate_blocks
from parity.data.arrays import FloatArray

type IntegerArray = NDArray[np.object_]  # of integers of any size

_MANTISSA_BITS = 53
_ZERO_EXPONENT = 2000  # above the exponent of any double, so a zero never sets its column's scale


def _split_doubles(matrix: FloatArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return odd integers or zeros, and the exponents of the powers of two that multiply them to give `matrix`."""
    fractions, exponents = np.frexp(np.where(np.isfinite(matrix), matrix, 0))
    mantissas = (fractions * 2.0**_MANTISSA_BITS).astype(np.int64)
    trailing_zeros = np.frexp(mantissas & -mantissas)[1] - 1  # removing them keeps the integers short
    odd_mantissas = mantissas >> trailing_zeros.clip(0)
    return odd_mantissas, np.where(mantissas != 0, exponents - _MANTISSA_BITS + trailing_zeros, _ZERO_EXPONENT)


def find_column_exponents(matrix: FloatArray) -> list[int]:
    """Return the exponent of the largest power of two of which each finite value of a column is a multiple."""
    exponents = np.full(matrix.shape[1], _ZERO_EXPONENT)
    for rows in iterate_blocks(*matrix.shape):
        exponents = np.minimum(exponents, _split_doubles(matrix[rows])[1].min(axis=0, initial=_ZERO_EXPONENT))
    return np.where(exponents == _ZERO_EXPONENT, 0, exponents).tolist()  # type: ignore[no-any-return]


def convert_to_integers(matrix: FloatArray, column_exponents: list[int]) -> IntegerArray:
    """Return the integers for which `matrix[:, j]` is `integers[:, j] · 2^column_exponents[j]`.

    A value that is not finite becomes zero.
    """
    odd_mantissas, exponents = _split_doubles(matrix)
    shifts = exponents - np.array(column_exponents, np.int64)
    return np.asarray(odd_mantissas.astype(object) << shifts.astype(object))


def convert_to_flint(integers: IntegerArray) -> fmpz_mat:
    """Return a two-dimensional array as a FLINT matrix."""
    return fmpz_mat(integers.shape[0], integers.shape[1], integers.ravel().tolist())


def make_power_of_two(exponent: int) -> fmpq:
    """Return 2^`exponent` as a rational."""
    return fmpq(2) ** exponent


def round_to_double(number: fmpq) -> float:
    """Return the nearest double, or an infinity on overflow."""
    try:
        return int(number.p) / int(number.q)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def round_square_root(square: fmpq) -> float:
    """Return the square root as a double, even if `square` itself is outside the range of doubles."""
    exponent = (square.p.bit_length() - square.q.bit_length()) // 2
    scaled_square = round_to_double(square / make_power_of_two(2 * exponent))
    return float(np.ldexp(np.sqrt(scaled_square), exponent))


def scale_to_doubles(integers: IntegerArray, exponent: int) -> FloatArray:
    """Return `integers` · 2^`exponent`, rounded to doubles."""
    if exponent >= 0:
        return np.asarray(integers * (1 << exponent), float)
    return np.asarray(integers / (1 << -exponent), float)
