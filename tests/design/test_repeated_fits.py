"""What is cached by formula and column schema never changes the result of a later fit."""

import numpy as np
import pandas as pd
import pytest

import parity
from parity.errors import ParityWarning

Y = [1.0, 3.0, 10.0, 12.0, 20.0, 24.0]  # the pairs have the means 2, 11 and 22


def make_groups(labels, **options):
    return pd.DataFrame({"y": Y, "g": pd.Categorical(np.repeat(labels, 2), **options)})


def test_levels_contrasts_and_attrs_are_read_for_each_fit():
    frame = make_groups(["a", "b", "c"])
    with_attrs = frame.copy()
    with_attrs.attrs["contrasts"] = {"g": {"levels": ["a", "b", "c"], "ordered": False, "function": "contr.SAS"}}
    cases = [
        (frame, None, {"(Intercept)": 2, "gb": 9, "gc": 20}),
        (make_groups(["a", "b", "z"]), None, {"(Intercept)": 2, "gb": 9, "gz": 20}),
        (make_groups(["a", "b", "c"], categories=["b", "c", "a"]), None, {"(Intercept)": 11, "gc": 11, "ga": -9}),
        (frame, {"g": "contr.sum"}, {"(Intercept)": 35 / 3, "g1": -29 / 3, "g2": -2 / 3}),
        (with_attrs, None, {"(Intercept)": 22, "ga": -20, "gb": -11}),
        (pd.DataFrame({"y": Y, "g": [0, 0, 1, 1, 2, 2]}), None, {"(Intercept)": 5 / 3, "g": 10}),
    ]
    for data, contrasts, expected in cases * 2:
        assert parity.lm("y ~ g", data, contrasts=contrasts).coef.to_dict() == pytest.approx(expected)


def test_an_edited_contrast_matrix_is_read_again_and_stays_writeable():
    frame, matrix = make_groups(["a", "b", "c"]), np.array([[0.0, 0], [1, 0], [0, 1]])
    assert parity.lm("y ~ g", frame, contrasts={"g": matrix}).coef.tolist() == [2, 9, 20]
    matrix *= 2
    assert parity.lm("y ~ g", frame, contrasts={"g": matrix}).coef.tolist() == [2, 4.5, 10]


def test_every_fit_warns():
    frame = pd.DataFrame({"y": np.arange(50.0) % 7, "g": pd.Categorical(np.arange(50) // 2, ordered=True)})
    for _ in range(2):
        with pytest.warns(ParityWarning, match="polynomial contrasts for 25 levels"):
            parity.lm("y ~ g", frame)
        with pytest.warns(ParityWarning, match="'h' is not in the model"):
            parity.lm("y ~ g", make_groups(["a", "b", "c"]), contrasts={"h": "contr.sum"})


@pytest.mark.parametrize(
    ("dtype", "expected_name"),
    [("float64", "factor(k)1e+05"), ("int64", "factor(k)100000"), ("Int64", "factor(k)100000")],
)
def test_dtypes_are_read_after_a_fit_to_one_array_with_the_same_names(dtype, expected_name):
    # Each parameter has a response name of its own, and so a schema that no earlier fit had.
    formula = f"{dtype} ~ factor(k)"
    one_array = pd.DataFrame(np.column_stack([Y, [0, 0, 0, 1e5, 1e5, 1e5]]), columns=[dtype, "k"])
    for _ in range(2):
        assert parity.lm(formula, one_array).coef.index[1] == "factor(k)1e+05"
    assert parity.lm(formula, one_array.astype({"k": dtype})).coef.index[1] == expected_name


def test_editing_a_coefficient_table_does_not_change_the_next():
    frame = make_groups(["a", "b", "c"])
    table = parity.lm("y ~ g", frame).summary().coefficients
    expected = table.copy()
    table.iloc[0, 0] = 0
    table.index.name = table.columns.name = "edited"
    table["extra"] = 1
    pd.testing.assert_frame_equal(parity.lm("y ~ g", frame).summary().coefficients, expected)
