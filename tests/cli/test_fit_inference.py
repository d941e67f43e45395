"""The inference options of `parity fit`. The expected values are those of R's sandwich and car."""

import json

import pytest

import parity
from parity.cli import main


@pytest.fixture
def run_fit(tmp_path, capsys):
    """Return a function that runs the command on mtcars, with `columns` added, and returns its status and outputs."""

    def run_command(*options, formula="mpg ~ wt + hp", **columns):
        data_path, json_path = tmp_path / "cars.csv", tmp_path / "fit.json"
        parity.dataset("mtcars").assign(**columns).to_csv(data_path, index=False)
        status = main(["fit", str(data_path), formula, "--json", str(json_path), *options])
        return status, capsys.readouterr(), json.loads(json_path.read_text()) if json_path.exists() else None

    return run_command


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--covariance hc4", 0.865032332113),
        ("--covariance newey-west", 0.496849338298),
        ("--cluster carb", 0.831906186498),
        ("--cluster carb --cluster gear --covariance HC0", 0.840431954602),
    ],
)
def test_standard_errors_match_r(run_fit, options, expected):
    status, output, results = run_fit(*options.split())
    assert status == 0
    assert results["coefficients"][1]["std_error"] == pytest.approx(expected, rel=1e-10)
    assert results["covariance"]["description"] in output.out
    assert f"{expected:.4f}"[:-1] in output.out


def test_hypotheses_and_anova_use_the_covariance(run_fit):
    _, output, results = run_fit("--cluster", "carb", "--hypothesis", "wt = -3", "--hypothesis", "hp", "--ss-type", "2")
    assert results["hypothesis"] == {
        "restrictions": ["wt = -3", "hp"],
        "statistic": pytest.approx(24.1844013037),
        "df": [2, 29],
        "p_value": pytest.approx(6.61554721886e-07),
    }
    assert results["anova"][0]["f_value"] == pytest.approx(21.7284621909)
    assert "24.184" in output.out
    assert "6.496e-05" in output.out


def test_ss_type_implies_anova(run_fit):
    _, output, results = run_fit("--ss-type", "2")
    assert results["anova"][0]["sum_sq"] == pytest.approx(252.6265588031)
    assert "Type II" in output.out


def test_json_has_no_inference_keys_by_default(run_fit):
    assert not run_fit("--anova")[2].keys() & {"covariance", "hypothesis", "ss_type"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cluster carb --covariance HC4", "cannot be combined with --covariance HC4"),
        ("--cluster carb --covariance newey-west", "cannot be combined with --covariance newey-west"),
        ("--cluster carb --anova", "pass --ss-type 2"),
        ("--covariance HC1 --ss-type 1", "pass --ss-type 2"),
        ("--cluster carb --cluster carb", "more than once"),
        ("--cluster absent", "no column named 'absent'"),
        ("--cluster mixed", "text among its numbers in row 32"),
        ("--cluster mixed --na-values ?", "missing in row 32"),
        ("--hypothesis absent=1", "absent"),
    ],
)
def test_invalid_options(run_fit, options, message):
    status, output, results = run_fit(*options.split(), mixed=[*range(31), "?"])
    assert (status, output.out, results) == (2, "", None)
    assert message in output.err


def test_factor_permits_mixed_cluster_labels(run_fit):
    labels = parity.dataset("mtcars")["carb"].astype(int).astype(str).replace("8", "A7")
    _, _, results = run_fit("--cluster", "factor(firm)", firm=labels)
    assert results["coefficients"][1]["std_error"] == pytest.approx(0.831906186498)


def test_warnings_and_dropped_rows_are_printed(run_fit, tmp_path):
    options = ["--cluster", "region", "--predict", str(tmp_path / "cars.csv")]
    status, output, _ = run_fit(*options, region=["North", "north", "East", "West"] * 8, hp=[None, *range(31)])
    assert status == 0
    assert "warning: column 'region' has both 'North' and 'north'" in output.err
    assert "warning: the limits of --predict use the classical covariance" in output.err
    assert "deleted due to missingness" in output.out
