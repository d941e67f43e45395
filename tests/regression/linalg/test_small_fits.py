"""Small fits round each result once, whichever solver the data's conditioning selects."""

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import parity
from parity.references.exact.oracle import compute_exact_result

COLUMN_GENERATORS = {
    "normal": lambda generator, shape: generator.normal(size=shape),
    "heavy tails": lambda generator, shape: generator.standard_cauchy(shape),
    # Rounding errors of repeated values do not cancel.
    "three values": lambda generator, shape: generator.choice([0.1, -0.7, 0.3], shape),
    "years": lambda generator, shape: generator.integers(1990, 2020, shape).astype(float),
    "timestamps": lambda generator, shape: 1.7e9 + generator.uniform(0, 1e5, shape),
    "collinear": lambda generator, shape: generator.normal(size=(shape[0], 1)) + 0.03 * generator.normal(size=shape),
    "nearly aliased": lambda generator, shape: generator.normal(size=(shape[0], 1)) + 1e-6 * generator.random(shape),
    "mixed units": lambda generator, shape: generator.normal(3, size=shape) * np.geomspace(1e-30, 1e30, shape[1]),
}


def generate_data(kind, row_count, predictor_count):
    generator = np.random.default_rng(row_count)
    X = COLUMN_GENERATORS[kind](generator, (row_count, predictor_count))
    slopes = np.resize([1, 0, -2], predictor_count) / X.std(axis=0)
    return pd.DataFrame(X).add_prefix("x").assign(y=X @ slopes + generator.normal(7, size=row_count))


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + ."])
@pytest.mark.parametrize(("row_count", "predictor_count"), [(25, 2), (1_000, 3), (600, 12)])
@pytest.mark.parametrize("kind", COLUMN_GENERATORS)
def test_coefficients_are_within_one_ulp_of_exact_solution(kind, row_count, predictor_count, formula):
    case = parity.Case("generated", formula, generate_data(kind, row_count, predictor_count))
    expected = compute_exact_result(case, ["coef", "sigma"]).values
    fit = parity.lm(formula, case.data)
    np.testing.assert_array_max_ulp(fit.coef.to_numpy(), expected["coef"], 1)
    np.testing.assert_array_max_ulp(fit.sigma, expected["sigma"], 2)  # the division by sqrt(df) rounds again


@pytest.mark.parametrize("kind", ["normal", "years", "collinear"])
def test_standard_errors_lose_only_the_digits_of_the_condition_number(kind):
    """A Cholesky factor in float64 would lose those of its square."""
    case = parity.Case("generated", "y ~ .", generate_data(kind, 1_000, 3))
    expected = compute_exact_result(case, ["std_error"]).values["std_error"]
    condition_number = np.sqrt(np.linalg.cond(case.data.drop(columns="y").corr()))
    actual = parity.lm(case.formula, case.data).summary().coefficients.std_error
    np.testing.assert_allclose(actual, expected, rtol=(4 + condition_number) * 2.0**-53)


@pytest.mark.parametrize("row_count", [10, 1_000])
def test_coefficient_that_symmetry_makes_zero_is_exactly_zero(row_count):
    half = generate_data("three values", row_count // 2, 2)
    fit = parity.lm("y ~ x0 + x1", pd.concat([half, half.assign(x0=-half.x0)]))
    assert fit.coef["x0"] == 0
    assert parity.lm("y ~ x0 + x1", pd.concat([half, -half])).coef["(Intercept)"] == 0


@pytest.mark.filterwarnings("ignore::parity.ParityWarning")
@pytest.mark.parametrize(("tol", "rank"), [(0.009, 2), (0.011, 1)])
def test_large_tol_drops_column_of_well_conditioned_fit(tol, rank):
    data = {"y": np.arange(100) % 7, "x": 1 + np.resize([0.01, -0.01], 100)}
    assert parity.lm("y ~ x", data, tol=tol).rank == rank


def test_result_is_bit_identical_for_any_blas_thread_count():
    data = generate_data("normal", 4_000, 25)

    def fit_with_threads(thread_count):
        with threadpool_limits(thread_count):
            return parity.lm("y ~ .", data).summary().coefficients.to_numpy().tobytes()

    assert len({fit_with_threads(thread_count) for thread_count in (1, 2, 4)}) == 1


@pytest.mark.parametrize("column_count", [10, 20, 30])
def test_design_whose_inverse_is_huge_is_solved_without_overflow_error(column_count):
    """Each pivot is far above `tol`, and float64 factorises the Gram matrix without error."""
    X = np.eye(column_count + 1, column_count) - 2.0**20 * np.eye(column_count + 1, column_count, 1)
    y = np.zeros(column_count + 1)
    y[-2:] = 1
    expected = 2.0 ** (20 * np.arange(column_count)[::-1])
    np.testing.assert_allclose(parity.lm_fit(X, y).coef, expected, rtol=1e-15)
