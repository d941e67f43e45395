"""A quantity's definition is complete, and an incomplete one is an error instead of a tolerance of zero."""

import numpy as np
import pytest

import parity
from parity.core.case import DIAGNOSTICS
from parity.design.model_arrays import build_model_arrays
from parity.quantities import ANTECEDENTS, QUANTITIES, Axis, Kind, Quantity, Stage
from parity.quantities.definition import DefinitionError, QuantityGroup, find_antecedents
from parity.quantities.derivation import derive_quantities
from parity.quantities.interval import Interval
from parity.references.exact.integer_system import IntegerSystem
from parity.references.exact.primitives import ExactPrimitives
from parity.verify.tolerances.bounds import compute_tolerances

INFERENCE = {"hypothesis": "speed = 3", "diagnostics": DIAGNOSTICS}


def build_cars_arrays(**options):
    return build_model_arrays(parity.Case("cars", "dist ~ speed", parity.dataset("cars"), **options))


def derive_group(group, **options):
    arrays = build_cars_arrays(**options)
    names = [quantity.name for quantity in group.quantities]
    return derive_quantities(arrays, [ExactPrimitives(IntegerSystem(arrays), 0)], names, [group])


def make_deviance(**options):
    return Quantity("deviance", Stage.INFERENCE, "deviance(fit)", lambda model: model.residual_norm.square(), **options)


def test_real_quantity_without_derivation_cannot_be_defined():
    with pytest.raises(DefinitionError, match="'deviance' has no derivation"):
        Quantity("deviance", Stage.INFERENCE, "deviance(fit)")


@pytest.mark.parametrize("result", [None, np.ones(2), Interval(1.0), Interval(np.ones(2), 0.0)])
def test_derivation_that_does_not_yield_its_quantity_is_an_error(result):
    quantity = Quantity("broken", Stage.INFERENCE, "coef(fit)", lambda _: result, axes=(Axis.COEFFICIENT,))
    with pytest.raises(DefinitionError, match="derivation of 'broken' returned"):
        derive_group(QuantityGroup((quantity,)))


def test_duplicate_name_is_an_error():
    with pytest.raises(DefinitionError, match="defined twice"):
        find_antecedents([QuantityGroup((make_deviance(),)), QuantityGroup((make_deviance(),))])


def test_unknown_dependency_is_an_error():
    with pytest.raises(DefinitionError, match="depends on 'residual'"):
        find_antecedents([QuantityGroup((make_deviance(dependencies=("residual",)),))])


def test_antecedents_are_transitive():
    assert ANTECEDENTS["rank"] == {"coef", "design", "response", "names", "rows"}


def test_group_is_derived_only_if_case_has_its_parameters():
    group = QuantityGroup((make_deviance(),), parameters=("nested",))
    assert derive_group(group) == {}
    # R: deviance(lm(dist ~ speed, cars))
    assert derive_group(group, nested="dist ~ 1")["deviance"].midpoint == pytest.approx(11353.52, abs=0.005)


@pytest.mark.parametrize("name", [name for name, quantity in QUANTITIES.items() if quantity.kind == Kind.REAL])
def test_real_quantity_has_a_tolerance_when_requested_alone(name):
    cars = parity.dataset("cars")
    case = parity.Case("cars", "dist ~ speed + I(speed^2)", cars, nested="dist ~ 1", new=cars.head(3), **INFERENCE)
    tolerance = compute_tolerances(build_model_arrays(case), [0, 1, 2], [name])[name]
    assert np.isfinite(tolerance).all()
    is_exact = name in ("design", "response") or name.endswith("_df")
    assert (tolerance.max() == 0) == is_exact
