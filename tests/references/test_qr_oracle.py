"""The QR oracle against exact arithmetic."""

import numpy as np
import pandas as pd
import pytest

import parity
from parity.design.model_arrays import build_model_arrays, suppress_numeric_warnings
from parity.quantities import QUANTITIES
from parity.references import qr
from parity.references.exact import oracle as exact_oracle
from parity.references.oracle import compute_oracle_result
from parity.verify.comparison import find_kept_columns
from parity.verify.elementwise import is_within_tolerance
from parity.verify.tolerances.bounds import compute_tolerances

# A tolerance allows for the errors of two solvers, so the oracle may use half of it.
ORACLE_SHARE = 0.5


def make_data(row_count):
    generator = np.random.default_rng(row_count)
    data = pd.DataFrame(generator.normal(size=(row_count, 4)), columns=["x", "z", "y", "v"])
    weights = generator.uniform(0.1, 9, row_count) * (np.arange(row_count) % 7 > 0)
    return data.assign(w=weights, g=generator.choice(list("abcd"), row_count))


def find_inaccurate_quantities(case):
    expected = exact_oracle.compute_exact_result(case).values
    if "refusal" in expected:
        return []
    arrays = build_model_arrays(case)
    actual = qr.compute_qr_result(arrays, QUANTITIES).values
    assert actual.keys() == expected.keys()
    with suppress_numeric_warnings():
        tolerances = compute_tolerances(arrays, find_kept_columns(expected), QUANTITIES)
        return [
            f"{case.name}: {name}"
            for name in expected
            if not is_within_tolerance(actual[name], expected[name], ORACLE_SHARE * tolerances.get(name, 0))
        ]


def test_qr_matches_exact_arithmetic_on_catalog():
    assert [name for case in parity.cases() for name in find_inaccurate_quantities(case)] == []


@pytest.mark.parametrize(
    ("formula", "options", "row_count"),
    [
        ("y ~ I(x + 1e6) * g + offset(z)", {"weights": "w"}, 4100),  # the last block has fewer rows than columns
        ("y ~ x + I(2 * x) + I(0 * x) + I(x^0) + g + z", {"nested": "y ~ x"}, 60),
        ("cbind(y, v) ~ 0 + g + x + I(x + 1)", {"weights": "w"}, 60),
        ("I(y * 1e150) ~ I(x * 1e-150) + I(z * 1e150)", {"weights": "w * 1e-200"}, 60),
        ("y ~ x + z", {"weights": "10^(5 * v)"}, 60),
        ("y ~ x + I(x + 1e-4 * z) + v", {"tol": 1e-3}, 60),
        ("y ~ x * z * v", {}, 5),
        ("y ~ 0", {"weights": "w"}, 10),
    ],
)
def test_qr_matches_exact_arithmetic_on_degenerate_models(formula, options, row_count):
    data = make_data(row_count)
    assert find_inaccurate_quantities(parity.Case("model", formula, data, new=data.head(3), **options)) == []


@pytest.mark.parametrize("row_count", range(10, 30))
def test_term_without_effect_has_p_value_of_one(row_count):
    half = make_data(row_count)
    data = pd.concat([half.assign(sign=1.0), half.assign(sign=-1.0)])
    case = parity.Case("balanced", "y ~ sign + x + z", data, nested="y ~ x + z")
    values = qr.compute_qr_result(build_model_arrays(case), QUANTITIES).values
    assert [values["drop1_p_value"][1], values["nested_p_value"]] == pytest.approx([1, 1], abs=1e-6)


@pytest.mark.parametrize(("row_count", "source"), [(20, exact_oracle.SOURCE), (5000, qr.SOURCE)])
def test_solver_is_chosen_by_size(row_count, source):
    assert compute_oracle_result(parity.Case("model", "y ~ x", make_data(row_count)), ["coef"]).source == source


def test_data_that_cannot_be_fitted_is_refused():
    case = parity.Case("model", "y ~ I(x / 0)", make_data(5000))
    assert list(compute_oracle_result(case, ["coef"]).values) == ["refusal"]
