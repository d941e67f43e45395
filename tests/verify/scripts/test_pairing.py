"""`pair_models` pairs by name, formula and data, and never by order or by results."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from parity.core.result import ReferenceResult
from parity.core.script import ModelData, PortModel, ScriptModel, SourceLocation
from parity.verify.scripts.pairing import pair_models


def make_data(seed, column_count=2):
    values = np.random.default_rng(seed).uniform(1, 9, (20, column_count + 1))
    names = ("(Intercept)", *(f"x{index}" for index in range(column_count)))
    return ModelData(names, np.column_stack([np.ones(20), values[:, 1:]]), values[:, :1])


def make_script_model(data, formula="y ~ x", name=None):
    location, result = SourceLocation(Path("analysis.R"), 1), ReferenceResult({})
    names = (name,) if name else ()
    return ScriptModel("model", names, location, formula, data, pd.DataFrame(), (), True, 1e-7, result)


def make_port_model(data, formula=None, name=None, **values):
    return PortModel((name,) if name else (), None, "statsmodels", formula, data, values)


def select_rows(data, rows):
    return replace(data, design=data.design[rows], response=data.response[rows])


def assert_pairs(script_models, port_models, rule):
    """Assert that the models at equal indices are paired, in whatever order the port fits them."""
    for ordered_models in permutations(port_models):
        pairing = pair_models(script_models, ordered_models)
        actual = [(pair.script_model, pair.port_model, pair.rule) for pair in pairing.pairs]
        assert actual == [(*models, rule) for models in zip(script_models, port_models, strict=False)]
        assert set(pairing.extra) == set(port_models[len(script_models) :])
        assert pairing.unmatched == tuple(script_models[len(port_models) :])
        assert not pairing.ambiguous


A, B, C = make_data(1), make_data(2), make_data(3)


@pytest.mark.parametrize(
    ("r_name", "python_name"),
    [("by.town", "by_town"), ("byTown", "by_town"), ("fits$a", 'fits["a"]'), ('fits[["a b"]]', 'fits["a b"]')],
)
def test_name_outweighs_formula_and_data(r_name, python_name):
    port_models = [make_port_model(B, "z ~ 1", python_name), make_port_model(A, "y ~ x", "other")]
    assert_pairs([make_script_model(A, name=r_name)], port_models, "name")


@pytest.mark.parametrize(
    ("r_formula", "python_formula"),
    [
        ("y ~ a + b", "y~b+a"),
        ("y ~ a * b", "y ~ b:a + a + b"),
        ("Sepal.Length ~ g", "sepal_length ~ factor(g, ordered = FALSE)"),
        ("y ~ factor(g) - 1", "y ~ 0 + C(g)"),
        ("d$y ~ I(d$x^2)", "y ~ I(x^2)"),
    ],
)
def test_formula_is_normalized(r_formula, python_formula):
    port_models = [make_port_model(B, python_formula), make_port_model(C, "y ~ z")]
    assert_pairs([make_script_model(A, r_formula)], port_models, "formula")


def test_data_matches_in_any_order_up_to_rounding():
    def shuffle_data(data):
        return ModelData(("c", "b", "a"), data.design[::-1, ::-1] * (1 + 2e-16), data.response[::-1])

    datasets = [A, replace(A, weights=np.arange(1.0, 21)), replace(A, design=B.design)]
    port_datasets = [
        replace(shuffle_data(data), weights=None if data.weights is None else data.weights[::-1]) for data in datasets
    ]
    assert_pairs([*map(make_script_model, datasets)], [*map(make_port_model, port_datasets)], "data")


@pytest.mark.parametrize(
    "make_mistake",
    [
        lambda data: data,
        lambda data: select_rows(data, slice(3, None)),
        lambda data: replace(data, response=np.log(data.response)),
        lambda data: replace(data, design=data.design * [1, 2, 2]),
    ],
)
@pytest.mark.parametrize(("name", "rule"), [("fit", "name"), (None, "formula")])
def test_data_breaks_ties_of_loop(make_mistake, name, rule):
    script_models = [make_script_model(data, name=name) for data in (A, B, C)]
    assert_pairs(script_models, [make_port_model(make_mistake(data), "y ~ x", name) for data in (A, B, C)], rule)


def test_formula_breaks_ties_of_reassigned_name():
    script_models = [make_script_model(A, formula, "fit") for formula in ("y ~ a", "y ~ b")]
    script_models[1] = replace(script_models[1], data=B)
    assert_pairs(script_models, [make_port_model(B, "y ~ a", "fit"), make_port_model(A, "y ~ b", "fit")], "name")


def test_list_position_is_not_a_name():
    script_models = [make_script_model(data, name=f"fits[[{index}]]") for index, data in enumerate((A, B, C), 1)]
    port_models = [make_port_model(data, name=f"fits[{index}]") for index, data in enumerate((A, B, C))]
    assert_pairs(script_models, port_models, "name")


def test_group_missing_from_port_is_unmatched():
    script_models = [make_script_model(data) for data in (A, B, C)]
    assert_pairs(script_models, [make_port_model(data, "y ~ x") for data in (A, B)], "formula")


def test_last_model_with_same_response_is_paired():
    assert_pairs([make_script_model(A)], [make_port_model(replace(A, design=B.design)), make_port_model(C)], "response")


def test_unrelated_models_are_not_paired():
    pairing = pair_models([make_script_model(A)], [make_port_model(B, "z ~ x")])
    assert (len(pairing.pairs), len(pairing.unmatched), len(pairing.extra)) == (0, 1, 1)


def test_tie_without_evidence_is_ambiguous():
    script_models = [make_script_model(A), make_script_model(B)]
    port_models = [make_port_model(make_data(seed), "y ~ x") for seed in (8, 9)]
    pairing = pair_models(script_models, port_models)
    (group,) = pairing.ambiguous
    assert (group.script_models, group.port_models) == (tuple(script_models), tuple(port_models))
    assert pairing.pairs == pairing.unmatched == pairing.extra == ()


def test_agreement_with_r_does_not_break_tie():
    script_model = replace(make_script_model(A), result=ReferenceResult({"coef": np.ones(3)}))
    pairing = pair_models([script_model], [make_port_model(A, coef=np.full(3, value)) for value in (1.0, 2.0)])
    assert (len(pairing.pairs), len(pairing.ambiguous)) == (0, 1)


@pytest.mark.parametrize(("script_count", "port_count"), [(1, 3), (3, 1), (2, 2), (3, 2)])
def test_duplicates_are_not_ambiguous(script_count, port_count):
    port_models = [make_port_model(A, "y ~ x") for _ in range(port_count)]
    pairing = pair_models([make_script_model(A) for _ in range(script_count)], port_models)
    assert (len(pairing.pairs), len(pairing.extra)) == (script_count, max(port_count - script_count, 0))


def test_duplicate_does_not_hide_mistake_in_named_fit():
    script_models = [make_script_model(A, name=name) for name in ("first", "second")]
    assert_pairs(script_models, [make_port_model(A, "y ~ x", "first"), make_port_model(B, "y ~ x", "second")], "name")


def test_order_of_terms_breaks_tie():
    script_models = [make_script_model(A, "y ~ a + g"), make_script_model(A, "y ~ g + a")]
    script_models[1] = replace(script_models[1], data=replace(A, design=A.design[:, [0, 2, 1]]))
    port_models = [make_port_model(model.data, model.formula) for model in script_models]
    assert_pairs(script_models, port_models, "formula")
