"""Contrasts stored in R files reach the fit and live R. `samples/make_samples.R` computes the expected values."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import parity
from parity.errors import ParityWarning
from parity.references.r.live import get_live_r
from parity.references.r.request import build_request
from parity.references.recordings.case_hash import compute_case_hash

SAMPLES = Path(__file__).with_name("samples")
EXPECTED = json.loads((SAMPLES / "expected.json").read_bytes())["contrasts.rds"]
TREATMENT_NAMES = ["(Intercept)", "namedmid", "namedhigh", "namedtop"]


@pytest.fixture
def data():
    return parity.read_table(SAMPLES / "contrasts.rds")


def assert_coefficients(names, values, expected):
    expected_names, expected_values = zip(*expected, strict=True)
    assert tuple(names) == expected_names
    np.testing.assert_allclose(values, expected_values, rtol=1e-10)


def compute_hash(formula, data):
    return compute_case_hash(build_request(parity.Case("case", formula, data)))


@pytest.mark.parametrize("formula", EXPECTED)
def test_fit_matches_r_on_the_same_file(data, formula):
    coef = parity.lm(formula, data).coef
    assert_coefficients(coef.index, coef, EXPECTED[formula])


@pytest.mark.live_r
@pytest.mark.parametrize("formula", EXPECTED)
def test_live_r_matches_r_on_the_same_file(data, formula):
    values = get_live_r().compute_result(parity.Case("case", formula, data)).values
    assert_coefficients(values["names"], values["coef"], EXPECTED[formula])


@pytest.mark.live_r
@pytest.mark.parametrize("options", [{}, {"contrasts": {"named": "contr.poly"}}, {"subset": "x > -1"}])
def test_fit_passes_the_assertion(data, options):
    parity.assert_matches_r(parity.lm("score ~ named + narrow + by_name", data, **options), against="r")


def test_zstd_rda_has_the_same_contrasts_as_plain_data(data):
    assert parity.read_table(SAMPLES / "contrasts.rda").attrs == json.loads(json.dumps(data.attrs))
    assert data.attrs["contrasts"]["narrow"]["matrix"] == [[-3], [-1], [1], [3]]


def test_file_without_contrasts_has_no_attrs():
    assert parity.read_table(SAMPLES / "survey.rds").attrs == {}


def test_contrasts_option_overrides_stored_contrast(data):
    assert list(parity.lm("score ~ named", data, contrasts={"named": "treatment"}).coef.index) == TREATMENT_NAMES


def test_prediction_uses_the_fitted_contrast(data):
    fit = parity.lm("score ~ narrow", data)
    (_, intercept), (_, slope) = EXPECTED["score ~ narrow"]
    np.testing.assert_allclose(fit.predict(pd.DataFrame({"narrow": ["top"]})), intercept + 3 * slope)


def test_unused_level_drops_contrast_with_a_warning(data):
    with pytest.warns(ParityWarning, match="unused levels"):
        fit = parity.lm("score ~ named", data[data.named != "top"])
    assert list(fit.coef.index) == TREATMENT_NAMES[:3]


LEVEL_CHANGES = {
    "reordered": lambda column: column.cat.reorder_categories(["top", "low", "mid", "high"]),
    "renamed": lambda column: column.cat.rename_categories(str.upper),
    "numbered": lambda column: column.cat.rename_categories([1, 2, 3, 4]),
    "ordered": lambda column: column.cat.as_ordered(),
}


@pytest.mark.parametrize("against", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
@pytest.mark.parametrize("change", LEVEL_CHANGES)
def test_changed_levels_drop_contrast_with_a_warning(data, change, against):
    data["named"] = LEVEL_CHANGES[change](data.named)
    with pytest.warns(ParityWarning, match="levels of 'named' have changed"):
        fit = parity.lm("score ~ named", data)
    assert "nameda" not in fit.coef
    with warnings.catch_warnings(action="ignore", category=ParityWarning):
        parity.assert_matches_r(fit, data=data, against=against)


def test_renamed_column_gives_a_warning(data):
    with pytest.warns(ParityWarning, match="do not follow a renamed"):
        parity.lm("score ~ other", data.rename(columns={"named": "other"}))


def test_unsupported_function_is_refused_by_both_sides(data):
    with pytest.raises(parity.ParityError, match=r"contr\.custom"):
        parity.lm("score ~ custom", data)
    with pytest.raises(parity.ParityError, match=r"contr\.custom"):
        compute_hash("score ~ custom", data)


def test_hash_depends_only_on_contrasts_of_used_columns(data):
    original_hash, plain_hash = compute_hash("score ~ named", data), compute_hash("score ~ plain", data)
    data.attrs["contrasts"]["named"]["matrix"][0][0] = 2.0
    assert compute_hash("score ~ named", data) != original_hash
    data.attrs = {}
    assert compute_hash("score ~ named", data) != original_hash
    assert compute_hash("score ~ plain", data) == plain_hash
