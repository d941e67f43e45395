"""Bounds, intermittent differences and the variants from which `parity declare` derives them."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import parity
from parity import Declared
from parity.core.finding import Finding, Verdict
from parity.verify.declarations import apply_declarations, read_declarations
from parity.verify.declarations.perturbation import VariantGenerator

FAILURE = Finding("case", "coef", Verdict.DIFFERS, "subject", "R", error=5e-7, tolerance=1e-10)
AGREEMENT = replace(FAILURE, verdict=Verdict.AGREES, error=0.0)
REFUSAL = Finding("case", "refusal", Verdict.ERROR, "subject", "R", note="LinAlgError")
BOUNDED = Declared("known", "case", "coef", max_error_ratio=1e4)


def get_verdicts(finding, *declarations):
    return [result.verdict for result in apply_declarations([finding], declarations, is_full_run=True)]


@pytest.mark.parametrize(
    ("finding", "declarations", "expected"),
    [
        (FAILURE, [BOUNDED], ["declared"]),
        (replace(FAILURE, error=2e-6), [BOUNDED], ["differs"]),
        (replace(FAILURE, error=math.inf), [BOUNDED], ["differs"]),
        (replace(FAILURE, verdict=Verdict.ERROR, error=None), [BOUNDED], ["error"]),
        (replace(FAILURE, error=math.inf), [Declared("known")], ["declared"]),
        (replace(FAILURE, error=1.0), [BOUNDED, Declared("broad")], ["differs"]),
        (replace(FAILURE, error=2e-6), [replace(BOUNDED, max_error_ratio={"coef": 1e5}), BOUNDED], ["declared"]),
        (AGREEMENT, [BOUNDED], ["agrees", "differs"]),
        (replace(FAILURE, error=1.0), [replace(BOUNDED, cause="another cause")], ["differs"]),
        (AGREEMENT, [replace(BOUNDED, intermittent=True)], ["agrees"]),
        (replace(FAILURE, error=1.0), [replace(BOUNDED, intermittent=True)], ["differs"]),
        (REFUSAL, [BOUNDED], ["error", "differs"]),
        (REFUSAL, [replace(BOUNDED, may_raise=True)], ["declared"]),
        (replace(FAILURE, verdict=Verdict.DECLARED, is_convention=True), [BOUNDED], ["declared"]),
    ],
)
def test_declaration_gives_expected_verdicts(finding, declarations, expected):
    assert get_verdicts(finding, *declarations) == expected


def test_exceeded_bound_reports_both_sizes():
    (finding,) = apply_declarations([replace(FAILURE, error=0.3)], [BOUNDED], is_full_run=True)
    assert "3e+09 times the tolerance" in finding.note
    assert "max_error_ratio = 10000" in finding.note


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_error_ratio = 0", "positive, finite number"),
        ("max_error_ratio = nan", "positive, finite number"),
        ("max_error_ratio = true", "positive, finite number"),
        ('max_error_ratio = { coef = "10" }', "positive, finite number"),
        ("max_error_ratio = { coefs = 10 }", "not a quantity"),
        ("max_error_ratio = { sigma = 10 }", "not among its quantities"),
        ('intermittent = "no"', "true or false"),
        ("max_error = 10", "max_error_ratio"),
    ],
)
def test_invalid_declaration_is_refused(tmp_path, line, message):
    path = tmp_path / "pyproject.toml"
    path.write_text(f'[[tool.parity.declared]]\nreason = "known"\nquantities = ["coef"]\n{line}\n')
    with pytest.raises(parity.ParityError, match=message):
        read_declarations(path)


def test_variant_preserves_model_and_restores_row_order():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=30), "g": np.arange(30) % 3 * 1e15, "w": np.arange(30.0) % 7})
    data["y"] = np.where(np.arange(30) == 4, np.nan, data.x + rng.normal(size=30))
    case = parity.Case("model", "y ~ x + factor(g)", data, weights="w", subset="x > -1")
    generator = VariantGenerator.from_case(case)
    variant = generator.generate(rng)
    assert not np.array_equal(variant.order, np.arange(30))
    assert not np.array_equal(np.sort(variant.case.data.x), np.sort(data.x))
    expected, actual = parity.ask("parity", case), variant.restore_row_order(parity.ask("parity", variant.case))
    for name in ("coef", "residuals", "hat_values"):
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-12)


def test_variant_keeps_column_that_formula_compares():
    data = pd.DataFrame({"x": np.arange(12.0) % 4, "y": np.sqrt(np.arange(12.0))})
    generator = VariantGenerator.from_case(parity.Case("model", "y ~ I(x == 3)", data))
    rng = np.random.default_rng(0)
    variants = list(filter(None, (generator.generate(rng) for _ in range(10))))
    assert variants
    assert all((variant.case.data.x == 3).sum() == 3 for variant in variants)
