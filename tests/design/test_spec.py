"""A `DesignSpec` stores no rows, and builds the model matrix for new rows by itself."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from parity.design.model_frame import ModelOptions, evaluate_formula
from parity.design.spec import build_design_spec


def build_spec(formula, data, **options):
    return build_design_spec(evaluate_formula(formula, data, ModelOptions(**options)))


@pytest.mark.parametrize(
    "formula", ["y ~ x * g", "y ~ poly(x, 3) + scale(x):factor(g)", "y ~ ns(x, 3) + I(x - mean(x)) + cut(x, 3)"]
)
def test_pickle_size_is_independent_of_row_count(formula):
    sizes = []
    for row_count in (300, 60_000):  # above 50,000 rows, computed columns are lazy
        x = np.linspace(0, 1, row_count)
        data = pd.DataFrame({"y": x**2, "x": x, "g": np.resize(list("abc"), row_count)})
        sizes.append(len(pickle.dumps(build_spec(formula, data, weights=1 + x, offset=x, subset=x > 0.1))))
    assert sizes[0] == sizes[1]


def test_unpickled_spec_builds_matrix_for_new_rows():
    data = {"y": [1, 2, 4], "x": [2, 4, 6], "g": ["a", "b", "c"]}  # x has mean 4 and standard deviation 2
    spec = pickle.loads(pickle.dumps(build_spec("y ~ scale(x) + g + offset(x)", data, offset="2 * x")))
    frame = spec.build_prediction_frame({"x": [10, 3], "g": ["c", "a"]})
    assert spec.names == ["(Intercept)", "scale(x)", "gb", "gc"]
    assert spec.term_slices == [slice(0, 1), slice(1, 2), slice(2, 4)]
    assert_allclose(spec.build_matrix(frame).to_array(), [[1, 3, 0, 1], [1, -0.5, 0, 0]], rtol=1e-15)
    assert_array_equal(frame.offset, [30, 9])
