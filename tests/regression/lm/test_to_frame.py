"""`deviance`, `sigma` and `to_frame`. The expected values are R 4.5.3's, or exact."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import parity

RESULT_NAMES = ["fitted", "residuals", "hatvalues", "rstandard", "rstudent", "cooks_distance", "dffits"]


@pytest.fixture
def data():
    columns = {
        "y": [1, 3, 2, 7, 4, 9, 5, 6],
        "x": [1, 2, np.nan, 4, 5, 6, 7, 9],
        "z": [2.0, 1, 4, 3, 8, 5, 9, 7],
        "w": [1, 2, 1, 0, 3, 1, 2, 1],
        "g": list("abcababa"),
    }
    return pd.DataFrame(columns, index=list("ppqqrrss"))


def test_deviance_and_sigma_match_r(data):
    fit = parity.lm("y ~ x", data, weights="w")
    assert (fit.deviance, fit.sigma) == pytest.approx((19.1239388794567, 2.18654629950161), rel=1e-12)
    fit = parity.lm("cbind(y, z) ~ x", data, weights="w")
    assert fit.deviance.to_dict() == pytest.approx({"y": 19.1239388794567, "z": 34.8387096774194}, rel=1e-12)
    # These are the values of summary(): for several responses, sigma() in R omits the weights.
    assert fit.sigma.to_dict() == pytest.approx({"y": 2.18654629950161, "z": 2.95121626102779}, rel=1e-12)


def test_saturated_fit_has_no_sigma():
    fit = parity.lm("y ~ x", {"y": [1, 3], "x": [0, 1]})
    assert fit.deviance == 0
    assert math.isnan(fit.sigma)


@pytest.mark.parametrize(("na_action", "positions"), [("omit", [0, 1, 3, 4, 5, 6, 7]), ("exclude", list(range(8)))])
def test_rows_align_with_dropped_rows_zero_weights_and_duplicate_labels(data, na_action, positions):
    frame = parity.lm("y ~ x", data, weights="w", na_action=na_action).to_frame()
    assert list(frame) == ["y", "x", "(weights)", *RESULT_NAMES]
    pd.testing.assert_frame_equal(frame[["y", "x"]], data[["y", "x"]].iloc[positions])
    fitted = 1.45500848896435 + 0.601018675721562 * frame["x"]
    assert_allclose(frame["fitted"], fitted, rtol=1e-12)
    assert_allclose(frame["residuals"], frame["y"] - fitted, rtol=1e-11)
    is_used = frame["x"].notna() & (frame["(weights)"] > 0)
    expected = {
        "hatvalues": [0.3582343, 0.48556876, 0.30050934, 0.12054329, 0.34974533, 0.38539898],
        "rstandard": [-0.60287623, 0.30926354, -0.43577768, 1.9209089, -0.53108483, -0.50413537],
        "rstudent": [-0.54757623, 0.27109072, -0.3866852, 5.9746209, -0.47705979, -0.45116225],
        "cooks_distance": [0.10144181, 0.045138889, 0.040792096, 0.25287864, 0.07585186, 0.079685928],
        "dffits": [-0.40910983, 0.26337609, -0.25345191, 2.2119467, -0.34987027, -0.35726576],
    }
    for name, values in expected.items():
        assert_allclose(frame.loc[is_used, name], values, rtol=1e-6)
    assert (frame.loc[~is_used, "hatvalues"] == 0).all()
    assert frame.loc[~is_used, RESULT_NAMES[3:]].isna().all(axis=None)


def test_zero_weight_without_dropped_rows(data):
    frame = parity.lm("y ~ z", data, weights="w").to_frame()
    assert frame["rstandard"].isna().tolist() == (data["w"] == 0).tolist()


def test_subset_and_label_of_excluded_row(data):
    frame = parity.lm("y ~ x + g", data, subset="y > 1", na_action="exclude").to_frame()
    assert frame["g"].tolist() == list("bcababa")
    assert frame["fitted"].isna().tolist() == [False, True, *[False] * 5]


def test_computed_variables(data):
    frame = parity.lm("log(y) ~ poly(z, 2, raw = TRUE) + factor(g) + I(w > 2)", data, offset="w").to_frame()
    polynomial = "poly(z, 2, raw = TRUE)"
    assert list(frame)[:6] == ["log(y)", f"{polynomial}1", f"{polynomial}2", "factor(g)", "I(w > 2)", "(offset)"]
    assert frame[f"{polynomial}2"].tolist() == (data["z"] ** 2).tolist()
    assert frame["factor(g)"].tolist() == data["g"].tolist()
    assert frame["I(w > 2)"].dtype == "boolean"
    assert_allclose(frame["fitted"] + frame["residuals"], np.log(data["y"]), atol=1e-13)


def test_variable_named_like_a_result_gets_a_suffix(data):
    renamed = data.rename(columns={"y": "residuals", "z": "fitted", "w": "fitted.1"})
    fit = parity.lm("residuals ~ fitted + fitted.1", renamed)
    frame = fit.to_frame()
    assert list(frame) == ["residuals.1", "fitted.2", "fitted.1", *RESULT_NAMES]
    assert frame["fitted.2"].tolist() == data["z"].tolist()
    assert frame["fitted"].tolist() == fit.fitted.tolist()


def test_several_responses(data):
    frame = parity.lm("cbind(y, z) ~ w", data).to_frame()
    assert list(frame)[:8] == ["y", "z", "w", "fitted.y", "fitted.z", "residuals.y", "residuals.z", "hatvalues"]
    assert_allclose(frame["rstudent.z"], parity.lm("z ~ w", data).rstudent())


@pytest.mark.parametrize(("X", "names"), [([[1, 0], [1, 1], [1, 2]], ["x1", "x2"]), ([1, 3, 5], ["x1"])])
def test_fit_from_arrays(X, names):
    frame = parity.lm_fit(X, [1, 3, 5]).to_frame()
    assert list(frame) == ["y", *names, *RESULT_NAMES]
    assert_allclose(frame["fitted"], [1, 3, 5])


def test_editing_the_frame_does_not_change_the_fit(data):
    fit = parity.lm("y ~ z + g", data)
    expected = fit.to_frame().copy()
    frame = fit.to_frame()
    frame.loc[:, ["z", "hatvalues", "rstandard"]] = 0.0
    pd.testing.assert_frame_equal(fit.to_frame(), expected)
