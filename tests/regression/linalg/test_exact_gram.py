"""The exact Gram matrix equals the sums of products in rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

import parity
from parity.design.response import AugmentedMatrix
from parity.regression.linalg import exact_gram
from parity.regression.linalg.exact_gram import FRACTION_BITS, compute_exact_gram


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("row_count", "integer_count"), [(50, 1), (50, 8), (4096, 1), (9000, 5)])
def test_gram_matrix_is_exact(row_count, integer_count, is_weighted, monkeypatch):
    monkeypatch.setattr(exact_gram, "_MAX_BATCH_BLOCKS", 2)
    rng = np.random.default_rng(0)
    # Values just below a power of two make the largest sums of slices.
    fractions = 2 - rng.uniform(0, 2.0**-18, (row_count, 2))
    columns = np.column_stack([fractions[:, 0], rng.integers(-9, 9, (row_count, integer_count)), fractions[:, 1]])
    roots = rng.integers(1, 100, row_count) if is_weighted else np.ones(row_count, int)
    state = parity.lm_fit(columns[:, :-1], columns[:, -1], weights=roots**2 if is_weighted else None).state

    gram, exponents = compute_exact_gram(AugmentedMatrix(state.matrix, state.response))

    integers = (columns * 2**52).astype(np.int64).astype(object) * roots.astype(object)[:, None]
    for (row, column), total in np.ndenumerate(integers.T @ integers):
        unit = Fraction(2) ** (exponents[row] + exponents[column] - 2 * FRACTION_BITS)
        assert gram[row][column] * unit == Fraction(total, 2**104)
