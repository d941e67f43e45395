"""The port against recordings of analysis.R. `pytest --record-r` refreshes them, and needs R."""

import port
import pytest

import parity


@pytest.mark.parametrize("r_name", ["line", "curve", "by.stature", "trimmed", "of.means"])
def test_model_matches_r(r_name):
    fit = getattr(port, r_name.replace(".", "_"))
    parity.assert_matches_r(fit, r_script="analysis.R", r_code=r_name)


def test_curvature_p_value_matches_r():
    _, p_value, _ = port.curve.compare_f_test(port.line)
    parity.assert_matches_r(p_value, r_script="analysis.R", r_code='curvature.test[2, "Pr(>F)"]')
