"""The oracle's robust covariances are R's, and their tolerances reject small errors."""

import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import parity
from parity import Case, ClusterCovariance, NeweyWestCovariance
from parity.design.model_arrays import build_model_arrays, suppress_numeric_warnings
from parity.errors import ParityError
from parity.quantities import list_r_packages
from parity.quantities.covariance import compute_alternative
from parity.references import get_reference
from parity.references.exact import distributions
from parity.references.exact.oracle import compute_exact_result
from parity.references.oracle import compute_oracle_result
from parity.references.recordings.digests import compute_data_digest, describe_request
from parity.references.recordings.store import RecordingStore
from parity.subjects import resolve_subject
from parity.verify.check import check_case, check_values
from parity.verify.input_check import has_reference_inputs
from parity.verify.recordings.model_reference import compute_recorded_result
from parity.verify.tolerances.bounds import compute_tolerances

ROBUST_QUANTITIES = ("std_error", "t_value", "p_value", "vcov", "confint", "f_statistic")
ESTIMATORS = [
    *(f"HC{number}" for number in range(5)),
    *(ClusterCovariance("firm", hc_type=f"HC{number}") for number in range(4)),
    *(ClusterCovariance("firm", "year", hc_type=f"HC{number}") for number in range(4)),
    NeweyWestCovariance(),
    NeweyWestCovariance(prewhite=False),
    NeweyWestCovariance(lag=3, prewhite=False, adjust=True),
]


def make_panel(row_count=120):
    generator, rows = np.random.default_rng(3), np.arange(row_count)
    data = pd.DataFrame(generator.normal(size=(row_count, 3)), columns=["x", "z", "y"])
    data = data.assign(firm=[f"firm {index}" for index in rows // 8], year=rows % 11)
    data = data.assign(w=generator.uniform(0.5, 2, row_count), is_first=rows == 0, country="one")
    return data.assign(y=data.x + data.y * (1 + abs(data.z)) + np.sin(rows // 8))


PANEL = make_panel()


def get_verdicts(case, values, reference):
    findings = check_values(case, "subject", values, reference)
    return {finding.quantity: finding.verdict for finding in findings if finding.quantity in ROBUST_QUANTITIES}


def solve_exactly(case):
    values = compute_exact_result(case, ROBUST_QUANTITIES).values
    return {name: values[name] for name in ("coef", *ROBUST_QUANTITIES)}


@pytest.mark.live_r
@pytest.mark.parametrize("covariance", ESTIMATORS, ids=repr)
def test_oracle_agrees_with_r_and_a_small_error_differs(covariance):
    data = PANEL.assign(y=PANEL.y.mask(PANEL.index == 5))
    options = {"weights": "w", "subset": "year > 0", "offset": "w", "na_action": "exclude"}
    case = Case("panel", "y ~ x + I(2 * x) + z", data, covariance=covariance, **options)
    reference, exact = get_reference("r")(case, None), solve_exactly(case)
    assert get_verdicts(case, exact, reference) == dict.fromkeys(ROBUST_QUANTITIES, "agrees")
    assert set(reference.r_packages) == {"lmtest", "sandwich"}
    for name in ROBUST_QUANTITIES:
        assert get_verdicts(case, exact | {name: exact[name] * (1 + 1e-9)}, reference)[name] == "differs", name
    alternative = compute_alternative(build_model_arrays(replace(case, covariance=None)), [0, 1, 3], covariance)
    np.testing.assert_allclose(alternative, reference.values["vcov"][np.ix_([0, 1, 3], [0, 1, 3])], rtol=1e-9)


@pytest.mark.live_r
@pytest.mark.parametrize("subject", ["parity", "parity-arrays"])
@pytest.mark.parametrize("covariance", ["HC3", ClusterCovariance("firm"), NeweyWestCovariance()], ids=repr)
def test_parity_agrees_with_r(subject, covariance):
    case = Case("panel", "y ~ x + z", PANEL, subset="year > 0", covariance=covariance)
    findings = check_case(case, resolve_subject(subject), get_reference("r"))
    assert {finding.verdict for finding in findings if finding.quantity in ROBUST_QUANTITIES} == {"agrees"}


@pytest.mark.live_r
@pytest.mark.parametrize("covariance", ["HC0", "HC3", ClusterCovariance("firm"), NeweyWestCovariance()], ids=repr)
def test_rows_of_zero_weight_are_a_known_fault_of_r(covariance):
    data = PANEL.assign(w=PANEL.w * (PANEL.index > 20))
    case = Case("zeros", "y ~ x + z", data, weights="w", covariance=covariance)
    reference = get_reference("r")(case, None)
    without_rows = get_reference("r")(replace(case, data=data[data.w > 0]), None)
    np.testing.assert_allclose(reference.values["vcov"], without_rows.values["vcov"], rtol=1e-10)
    assert "zero weight" in reference.fault
    assert get_verdicts(case, solve_exactly(case), reference)["std_error"] == "closer"


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("formula", "covariance"),
    [
        ("y ~ x", ClusterCovariance("country")),
        ("y ~ x", ClusterCovariance("gap")),
        ("y ~ x + is_first", "HC3"),
        ("y ~ x + is_first", NeweyWestCovariance()),
        ("y ~ x + factor(year)", ClusterCovariance("year", hc_type="HC3")),
    ],
)
def test_undefined_covariance_accepts_only_nan(formula, covariance):
    case = Case("undefined", formula, PANEL.assign(gap=PANEL.year.mask(PANEL.index == 7)), covariance=covariance)
    reference = get_reference("r")(case, None)
    findings = check_case(case, resolve_subject("parity"), get_reference("r"))
    assert {finding.verdict for finding in findings if finding.quantity in ROBUST_QUANTITIES} == {"agrees"}
    assert get_verdicts(case, solve_exactly(replace(case, covariance=None)), reference)["std_error"] == "differs"


def test_leverage_within_rounding_of_one_is_inconclusive():
    case = Case("outlier", "y ~ x", PANEL.assign(x=PANEL.x.mask(PANEL.is_first, 1e9)), covariance="HC3")
    assert get_verdicts(case, solve_exactly(case), compute_exact_result(case))["std_error"] == "inconclusive"


def test_variance_within_rounding_of_zero_is_inconclusive():
    case = Case("means", "y ~ factor(year)", PANEL, covariance=ClusterCovariance("year"))
    assert get_verdicts(case, solve_exactly(case), compute_exact_result(case))["std_error"] == "inconclusive"


def test_bandwidth_within_rounding_of_an_integer_is_inconclusive():
    def make_case(amplitude):
        data = PANEL.assign(y=PANEL.z + amplitude * np.sin(PANEL.index / 5))
        return Case("boundary", "y ~ 1", data, covariance=NeweyWestCovariance(prewhite=False))

    def find_selected_lag(amplitude):
        estimate = partial(compute_alternative, build_model_arrays(make_case(amplitude)), [0])
        selected = estimate(NeweyWestCovariance(prewhite=False))
        return next(lag for lag in range(len(PANEL)) if selected == estimate(NeweyWestCovariance(lag, prewhite=False)))

    low, high = 0.0, 0.5
    high_lag = find_selected_lag(high)
    assert find_selected_lag(low) != high_lag
    for _ in range(52):
        middle = (low + high) / 2
        low, high = (low, middle) if find_selected_lag(middle) == high_lag else (middle, high)
    for case, expected in ((make_case(low), "inconclusive"), (make_case(low + 1e-6), "agrees")):
        assert get_verdicts(case, solve_exactly(case), compute_exact_result(case))["std_error"] == expected


@pytest.mark.live_r
def test_r_must_confirm_the_cluster_labels():
    case = Case("panel", "y ~ x", PANEL, covariance=ClusterCovariance("firm"))
    reference = get_reference("r")(case, None)
    assert has_reference_inputs(build_model_arrays(case), reference)
    assert not has_reference_inputs(build_model_arrays(replace(case, covariance=ClusterCovariance("year"))), reference)


@pytest.mark.live_r
def test_recording_replays_strictly_without_a_matrix_or_labels(tmp_path):
    case = Case("panel", "y ~ x + z", PANEL, covariance=ClusterCovariance("firm"))
    store = RecordingStore((tmp_path / "test_model",), "the command")
    compute_recorded_result(replace(store, is_recording=True), case, ROBUST_QUANTITIES)
    (path,) = tmp_path.rglob("*.json")
    live = get_reference("r")(case, None).values
    assert "firm 1" not in path.read_text()
    assert f"{live['vcov'][0, 0]:.12f}"[:9] not in path.read_text()
    replayed = compute_recorded_result(store, case, ROBUST_QUANTITIES)
    values = {name: live[name] for name in ("coef", "std_error")}
    assert get_verdicts(case, values, replayed)["std_error"] == "agrees"
    assert (
        get_verdicts(case, values | {"std_error": live["std_error"] * (1 + 1e-9)}, replayed)["std_error"] == "differs"
    )
    with pytest.raises(ParityError, match="changed"):
        compute_recorded_result(store, replace(case, data=PANEL.assign(firm=PANEL.year.astype(str))), ROBUST_QUANTITIES)


@pytest.mark.parametrize("covariance", [ClusterCovariance("year", hc_type="HC2"), NeweyWestCovariance()], ids=repr)
def test_memory_is_linear_in_the_rows(covariance):
    case = Case("large", "y ~ x + z", make_panel(30_000), covariance=covariance)
    tracemalloc.start()
    try:
        compute_oracle_result(case, ["vcov"])
        with suppress_numeric_warnings():
            compute_tolerances(build_model_arrays(case), [0, 1, 2], ["vcov"])
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1000 * len(case.data)


def test_each_parameter_changes_the_key_of_a_recording():
    options = [{}, {"hypothesis": "x = 0"}, {"ss_type": 2}, {"diagnostics": ("vif",)}]
    options += [{"covariance": covariance} for covariance in ESTIMATORS]
    cases = [Case("panel", "y ~ x", PANEL, **option) for option in options]
    assert len({repr(describe_request(case)) for case in cases}) == len(cases)
    assert len(set(map(compute_data_digest, cases))) == len(cases)


def test_only_inference_needs_r_packages():
    assert list_r_packages(Case("plain", "y ~ x", PANEL)) == []
    assert list_r_packages(Case("robust", "y ~ x", PANEL, covariance="HC1")) == ["lmtest", "sandwich"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "HC9"}, "covariance must be"),
        ({"covariance": ClusterCovariance([1, 2])}, "column names"),
        ({"covariance": ClusterCovariance("absent")}, "'absent' is not in the data"),
        ({"hypothesis": []}, "hypothesis must be"),
        ({"ss_type": 4}, "ss_type must be"),
        ({"diagnostics": ["white"]}, "diagnostics must be"),
    ],
)
def test_invalid_parameter_is_rejected(options, message):
    with pytest.raises(ParityError, match=message):
        describe_request(Case("cars", "dist ~ speed", parity.dataset("cars"), **options))


def test_chi_squared_and_normal_tails_match_closed_forms():
    statistics = np.array([0, 0.5, 40, 1400])
    np.testing.assert_allclose(distributions.compute_chi_squared_p_value(statistics, 2), np.exp(-statistics / 2), 1e-15)
    assert distributions.compute_normal_p_value(-1.959963984540054) == pytest.approx(0.05, rel=1e-14)


@pytest.mark.live_r
@pytest.mark.parametrize("prewhite", [False, True])
@pytest.mark.parametrize("lag", [31, 32, 500])
def test_lag_past_the_rows_matches_sandwich(lag, prewhite):
    covariance = parity.NeweyWestCovariance(lag, prewhite)
    case = parity.Case("long-lag", "mpg ~ wt + hp", parity.dataset("mtcars"), covariance=covariance)
    assert {finding.verdict for finding in parity.check("parity", [case], "r")} == {"agrees"}


def test_restrictions_that_share_an_imprecise_coefficient_are_no_false_alarm():
    data = parity.dataset("mtcars").assign(tiny=lambda frame: frame.qsec * 1e-5)
    case = parity.Case(
        "shared", "mpg ~ wt + tiny", data, covariance="HC1", hypothesis=("tiny = 1", "tiny + 2 * wt = 1")
    )
    verdicts = {finding.quantity: finding.verdict for finding in parity.check("parity", [case], "exact")}
    assert verdicts["hypothesis_statistic"] == "agrees"


@pytest.mark.live_r
@pytest.mark.parametrize("formula", ["y ~ 0 + one + x", "y ~ 0 + x + one", "y ~ 0 + x + inverse_weight", "y ~ one + x"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("aliased_term", ["", " + I(2 * x)"])
@pytest.mark.parametrize("reference", ["r", "exact"])
def test_automatic_lag_with_a_constant_column_matches_sandwich(formula, weights, aliased_term, reference):
    data = make_panel().assign(one=1.0, inverse_weight=lambda frame: 1 / frame.w)
    data["y"] += 3 * np.sin(np.arange(len(data)) / 4)  # so that the lag depends on the score of the constant column
    covariance = NeweyWestCovariance(prewhite=False)
    case = Case("constant", formula + aliased_term, data, weights=weights, covariance=covariance)
    verdicts = {finding.quantity: finding.verdict for finding in parity.check("parity", [case], reference)}
    assert verdicts["std_error"] == verdicts["vcov"] == "agrees"
