"""A user's recording gives the verdicts of live R, applies only to its data, and discloses no row."""

import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import parity
from parity.references import get_reference
from parity.references.r.live import get_live_r
from parity.references.recordings import catalog_recordings, private_model
from parity.references.recordings.envelope import read_recording, write_recording
from parity.references.recordings.store import RecordingStore
from parity.subjects import resolve_subject
from parity.verify.check import check_case
from parity.verify.recordings.model_reference import compute_recorded_result

SALARIES = pd.DataFrame({"unit": list("aaaabbbbc"), "salary": [5.1, 4.7, 5.6, 4.2, 6.3, 7.4, 6.8, 5.9, 412345.67]})


@pytest.fixture
def store(tmp_path):
    return RecordingStore((tmp_path / "test_model",), "the command")


def make_case(row_count=200, seed=0, formula="y ~ x", **options):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    return parity.Case("model", formula, pd.DataFrame({"x": x, "y": 1000 + x + rng.normal(size=row_count)}), **options)


def change_data(case, **columns):
    return replace(case, data=case.data.assign(**columns))


def record(store, case):
    compute_recorded_result(replace(store, is_recording=True), case, ["coef"])


def read_only_file(store):
    (path,) = store.directories[0].iterdir()
    return path.read_text()


def get_verdicts(reference, case, values=None):
    subject = resolve_subject("parity") if values is None else parity.Subject("values", lambda _: values)
    findings = check_case(case, subject, reference)
    return {finding.quantity: finding.verdict for finding in findings if finding.verdict != "unsupported"}


def replay(store, case, values=None):
    return get_verdicts(partial(compute_recorded_result, store), case, values)


def distort_r(monkeypatch, name, factor):
    """Make R's value of one quantity inaccurate."""
    live_r = get_live_r()
    compute_result = live_r.compute_result

    def compute_distorted_result(*arguments):
        result = compute_result(*arguments)
        return replace(result, values=result.values | {name: result.values[name] * factor})

    monkeypatch.setattr(live_r, "compute_result", compute_distorted_result)


@pytest.mark.live_r
def test_replay_detects_per_row_errors(store):
    case = make_case(19_500)
    record(store, case)
    assert len(read_only_file(store)) < 2_000
    fit = parity.lm(case.formula, case.data)
    residuals = fit.residuals.to_numpy()
    assert replay(store, case, {"coef": fit.coef.to_numpy(), "residuals": residuals})["residuals"] == "agrees"
    one_row = residuals + 1e-4 * (np.arange(len(residuals)) == 7)
    for corrupted in (residuals.astype("f4").astype(float), residuals.round(5), one_row, np.roll(residuals, 13)):
        assert replay(store, case, {"coef": fit.coef.to_numpy(), "residuals": corrupted})["residuals"] == "differs"


@pytest.mark.live_r
def test_replay_gives_the_verdicts_of_live_r_on_the_catalog(store):
    for case in parity.cases():
        record(store, case)
        actual, expected = replay(store, case), get_verdicts(get_reference("recorded"), case)
        # The residuals of a perfect fit are zero for one reference and rounding error for the other.
        if {actual.get("residuals"), expected.get("residuals")} == {"agrees", "inconclusive"}:
            actual["residuals"] = expected["residuals"]
        assert actual == expected, case.name


@pytest.mark.live_r
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + I(x == max(x))"], ids=["with-coef", "without-coef"])
def test_rounding_applies_but_another_value_is_stale(store, formula):
    case = make_case(formula=formula, new=pd.DataFrame({"x": [0.5]}))
    record(store, case)
    assert replay(store, change_data(case, y=np.nextafter(case.data.y, 0)))["residuals"] == "agrees"
    with pytest.raises(parity.ParityError, match=r"stale: the data have changed, and (coef|sigma) differs"):
        replay(store, change_data(case, y=case.data.y + 1e-3 * (case.data.index == 3)))
    with pytest.raises(parity.ParityError, match=r"stale.*rows to predict"):
        replay(store, replace(case, new=pd.DataFrame({"x": [0.6]})))


@pytest.mark.live_r
def test_change_that_keeps_the_coefficients_never_passes_old_values(store):
    case = make_case()
    record(store, case)
    old_values = parity.ask("parity", case)
    with pytest.raises(parity.ParityError, match="sigma differs"):
        replay(store, change_data(case, y=case.data.y + old_values["residuals"]))
    mirrored = change_data(case, y=case.data.y - 2 * old_values["residuals"])
    assert replay(store, mirrored, old_values)["residuals"] == "differs"
    assert replay(store, mirrored)["residuals"] == "agrees"


@pytest.mark.live_r
def test_stale_message_names_the_changed_option_or_type(store):
    case = make_case()
    record(store, case)
    with pytest.raises(parity.ParityError, match='subset was absent and is now "x > 0"'):
        replay(store, replace(case, subset="x > 0"))
    with pytest.raises(parity.ParityError, match=r'data\.x was "double" and is now "logical"'):
        replay(store, change_data(case, x=case.data.x > 0))
    with pytest.raises(parity.ParityError, match=r"is missing.*run `the command`"):
        replay(store, replace(case, formula="x ~ y"))


@pytest.mark.live_r
def test_each_seed_finds_its_own_recording(store):
    cases = [make_case(seed=seed) for seed in range(3)]
    for case in cases:
        record(store, case)
    store.used_paths.clear()
    for index, case in enumerate(cases, 1):
        assert replay(store, change_data(case, x=np.nextafter(case.data.x, 0)))["coef"] == "agrees"
        assert len(store.used_paths) == index


@pytest.mark.live_r
@pytest.mark.parametrize("formula", ["salary ~ 0 + unit", "cbind(salary, -salary) ~ unit"])
def test_row_of_leverage_one_is_not_disclosed(store, formula):
    case = parity.Case("salaries", formula, SALARIES)
    record(store, case)
    text = read_only_file(store)
    assert json.loads(text)["values"].keys() == {"names", "rank", "df_residual", "sigma"}
    assert not re.search(r"41234\d\.", text)
    old_values = parity.ask("parity", case)
    assert replay(store, case, old_values)["coef"] == "agrees"
    assert replay(store, case, old_values | {"coef": old_values["coef"] * 1.000001})["coef"] == "differs"
    with pytest.raises(parity.ParityError, match="stale"):
        replay(store, change_data(case, salary=SALARIES.salary.replace(412345.67, 3e5)))


@pytest.mark.live_r
def test_refused_prediction_replays_without_its_message(store):
    case = parity.Case("salaries", "salary ~ unit", SALARIES[:8], new=pd.DataFrame({"unit": ["Alice"]}))
    assert "Alice" in get_live_r().compute_result(case).values["predict_refusal"][0]
    record(store, case)
    assert "Alice" not in read_only_file(store)
    assert replay(store, case)["predict_refusal"] == "agrees"
    values = {"coef": parity.ask("parity", case)["coef"], "predict": np.array([5.0])}
    assert replay(store, case, values)["predict_refusal"] == "differs"


@pytest.mark.live_r
def test_refused_model_applies_only_to_its_data(store):
    case = make_case(formula="y ~ I(1 / x)")
    refused_case = change_data(case, x=case.data.x.round())
    record(store, refused_case)
    assert replay(store, refused_case, {"coef": np.ones(2)}) == {"refusal": "differs"}
    with pytest.raises(parity.ParityError, match="since R refused"):
        replay(store, case)


@pytest.mark.live_r
@pytest.mark.parametrize("name", ["coef", "residuals"])
def test_inaccurate_r_is_overruled_only_on_the_verified_design(store, monkeypatch, name):
    case = make_case()
    distort_r(monkeypatch, name, 1 + 1e-6)
    record(store, case)
    values = parity.ask("parity", case)
    assert replay(store, case, values)[name] == "closer"
    assert replay(store, case, values | {name: values[name] * (1 + 1e-5)})[name] == "differs"
    with pytest.raises(parity.ParityError, match=f'cannot check {name}.*against="r"'):
        replay(store, change_data(case, y=np.nextafter(case.data.y, 0)))


@pytest.mark.live_r
def test_design_that_is_not_that_of_r_cannot_be_recorded(store, monkeypatch):
    distort_r(monkeypatch, "design", 1 + 1e-6)
    with pytest.raises(parity.ParityError, match=r"cannot be recorded.*model matrix"):
        record(store, make_case())
    assert not store.directories[0].exists()


@pytest.mark.live_r
def test_later_fault_in_the_new_rows_design_is_an_error(store, monkeypatch):
    case = make_case(new=pd.DataFrame({"x": [0.5, 2.0]}))
    record(store, case)
    faulty_arrays = private_model.build_model_arrays(replace(case, new=case.new + 1))
    monkeypatch.setattr(private_model, "build_model_arrays", lambda _: faulty_arrays)
    with pytest.raises(parity.ParityError, match="not the one that R confirmed"):
        replay(store, case)


def test_catalog_recording_that_lacks_a_requested_quantity_is_stale(tmp_path, monkeypatch):
    case = parity.cases("galton-line")[0]
    recording = read_recording(catalog_recordings.get_catalog_recording_path(case))
    del recording.content["values"]["aic"]
    write_recording(tmp_path / "galton.json", recording)
    monkeypatch.setattr(catalog_recordings, "get_catalog_recording_path", lambda _: tmp_path / "galton.json")
    with pytest.raises(parity.ParityError, match="is stale: it lacks aic"):
        parity.check("parity", [case])
