"""R's inputs confirm parity's, and any missing or altered one withholds the confirmation."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import parity
from parity.design.model_arrays import build_model_arrays
from parity.references.r.live import get_live_r
from parity.verify.input_check import has_reference_inputs

pytestmark = pytest.mark.live_r

VALUE_NAMES = ("rows", "design", "response")
COMPUTED_INPUT_NAMES = ("weights", "offset", "new_design", "new_offset")
COMPUTED_INPUT_NAMES += ("nested_design", "nested_response", "nested_offset")
INPUT_NAMES = ("column_terms", "droppable_terms", *COMPUTED_INPUT_NAMES)


@cache
def fit_computed_inputs():
    data = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (30, 4)), columns=["x", "y", "z", "w"])
    case = parity.Case(
        "computed-inputs",
        "log(y) ~ poly(x, 2) + scale(z) + offset(log(z))",
        data,
        weights="exp(w)",
        offset="sin(x)",
        new=data.head(3) * 2,
        nested="log(y) ~ log(x)",
    )
    return build_model_arrays(case), get_live_r().compute_result(case)


def scale_input(reference, name, factor):
    field = "values" if name in VALUE_NAMES else "inputs"
    arrays = getattr(reference, field)
    return replace(reference, **{field: arrays | {name: arrays[name] * factor}})


def test_r_confirms_inputs_of_every_catalog_case():
    results = {case: get_live_r().compute_result(case, ["design"]) for case in parity.cases()}
    unconfirmed = [
        case.name
        for case, result in results.items()
        if "refusal" not in result.values and not has_reference_inputs(build_model_arrays(case), result)
    ]
    assert unconfirmed == []


@pytest.mark.parametrize("name", COMPUTED_INPUT_NAMES)
def test_last_bit_of_computed_input_may_differ(name):
    arrays, reference = fit_computed_inputs()
    values = reference.inputs[name].copy()
    values.flat[-1] = np.nextafter(values.flat[-1], np.inf)
    assert has_reference_inputs(arrays, replace(reference, inputs=reference.inputs | {name: values}))


@pytest.mark.parametrize("name", VALUE_NAMES + INPUT_NAMES)
def test_altered_input_is_not_confirmed(name):
    arrays, reference = fit_computed_inputs()
    assert not has_reference_inputs(arrays, scale_input(reference, name, 1 + 1e-10))


@pytest.mark.parametrize("name", INPUT_NAMES)
def test_absent_input_is_not_confirmed(name):
    arrays, reference = fit_computed_inputs()
    inputs = {key: values for key, values in reference.inputs.items() if key != name}
    assert not has_reference_inputs(arrays, replace(reference, inputs=inputs))


def test_input_that_only_r_has_is_not_confirmed():
    arrays, reference = fit_computed_inputs()
    assert not has_reference_inputs(replace(arrays, weights=None), reference)


def test_verified_design_overrides_comparison():
    arrays, reference = fit_computed_inputs()
    assert not has_reference_inputs(arrays, replace(reference, has_verified_design=False))
    assert has_reference_inputs(arrays, replace(reference, values={}, inputs={}, has_verified_design=True))


def test_inputs_are_omitted_without_per_row_request():
    arrays, _ = fit_computed_inputs()
    assert get_live_r().compute_result(arrays.case, ["coef"]).inputs == {}
