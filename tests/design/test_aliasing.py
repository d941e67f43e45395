"""The padding of aliased columns."""

import numpy as np
from numpy.testing import assert_array_equal

from parity.design.aliasing import insert_aliased_nan


def test_inserts_nan_at_aliased_indices():
    assert_array_equal(insert_aliased_nan(np.array([1.0, 2.0]), [0, 2], 4), [1, np.nan, 2, np.nan])


def test_inserts_fill_along_axis():
    values = np.array([[1.0, 2.0], [3.0, 4.0]])
    assert_array_equal(insert_aliased_nan(values, [0, 2], 3, axis=1, fill=0), [[1, 0, 2], [3, 0, 4]])


def test_accepts_no_kept_columns():
    assert_array_equal(insert_aliased_nan(np.zeros(0), [], 1), [np.nan])
