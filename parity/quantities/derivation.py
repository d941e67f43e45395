"""Evaluation of the derivations: exact primitives give the oracle's values, and bounded ones give the tolerances."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import cast

import numpy as np

from parity.core.allocator import release_free_memory
from parity.core.blocks import is_large_square
from parity.core.result import QuantityValues
from parity.design.model_arrays import ModelArrays
from parity.quantities import GROUPS
from parity.quantities.definition import DefinitionError, Kind, Labels, Quantity, QuantityGroup
from parity.quantities.interval import Interval, stack_intervals
from parity.quantities.model import ResponseModel
from parity.quantities.primitives import Primitives


def derive_quantities(
    arrays: ModelArrays,
    primitives: Sequence[Primitives],
    requested_quantities: Collection[str],
    groups: Iterable[QuantityGroup] = GROUPS,
) -> dict[str, Interval | Labels]:
    """Derive the groups that are always computed, and those that contain a requested quantity.

    Parameters
    ----------
    arrays : ModelArrays
        The model.
    primitives : sequence of Primitives
        One for each response.
    requested_quantities : collection of str
        Names of quantities. Unknown names are ignored.
    groups : iterable of QuantityGroup
        The definitions.

    Returns
    -------
    dict
        An interval for each numeric quantity that the model has, and labels for each text quantity.

    Raises
    ------
    DefinitionError
        If a derivation does not return a value with the kind and the axes of its quantity.
    """
    models = [ResponseModel(arrays, solution, index) for index, solution in enumerate(primitives)]
    values: dict[str, Interval | Labels] = {}
    for group in groups:
        is_requested = any(quantity.name in requested_quantities for quantity in group.quantities)
        if is_requested or group.is_always_computed:
            values.update(_derive_group(group, models))
            if is_large_square(arrays.X.shape[1]):
                release_free_memory()
    return values


def derive_values(
    arrays: ModelArrays, primitives: Sequence[Primitives], requested_quantities: Collection[str]
) -> QuantityValues:
    """Return the result of `derive_quantities` without its radii."""
    return {
        name: np.asarray(value.midpoint, float) if isinstance(value, Interval) else value
        for name, value in derive_quantities(arrays, primitives, requested_quantities).items()
    }


def _derive_group(group: QuantityGroup, models: list[ResponseModel]) -> Iterator[tuple[str, Interval | Labels]]:
    first_model = models[0]
    case = first_model.arrays.case
    if not group.applies_to(case):
        return
    if group.is_defined is not None and not group.is_defined(first_model):
        return
    for quantity in group.quantities:
        if quantity.derive is None:
            continue
        if len(models) > 1 and case.covariance is not None and quantity.r_robust_code:
            continue
        if quantity.is_refusal:
            if (message := quantity.derive(first_model)) is not None:
                yield quantity.name, message
                return
        elif len(models) == 1 or quantity.response_independent:
            yield quantity.name, _derive_value(quantity, first_model)
        elif quantity.each_response:
            yield quantity.name, stack_intervals([cast(Interval, _derive_value(quantity, model)) for model in models])


def _derive_value(quantity: Quantity, model: ResponseModel) -> Interval | Labels:
    """Call the derivation and validate its result, since a missing or misshapen radius would act as zero."""
    assert quantity.derive is not None
    value = quantity.derive(model)
    if quantity.kind == Kind.TEXT:
        if not isinstance(value, tuple):
            raise DefinitionError(f"the derivation of {quantity.name!r} returned {type(value).__name__}, not a tuple")
        return value
    if not isinstance(value, Interval):
        raise DefinitionError(f"the derivation of {quantity.name!r} returned {type(value).__name__}, not an Interval")
    shape, radius_shape = np.shape(value.midpoint), np.shape(value.radius)
    if len(shape) != len(quantity.axes) or radius_shape != shape:
        raise DefinitionError(
            f"the derivation of {quantity.name!r} returned a midpoint of shape {shape} and a radius of shape "
            f"{radius_shape}, but the quantity has {len(quantity.axes)} axes"
        )
    return value
