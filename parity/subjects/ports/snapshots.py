"""The copy of a fit that is taken when its `fit` returns, and its transfer out of the port's process."""

import copy
import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

lazy import pandas as pd

from parity.core.script import PortModel
from parity.errors import ParityError
lazy from parity.subjects.ports.description import describe_fit
lazy from parity.subjects.worker import SerializedError

type Snapshot = Callable[[], bytes]
"""Returns the pickled `PortModel`."""

_PORTABLE_PACKAGES = frozenset({"builtins", "datetime", "decimal", "numpy", "pandas"})


def take_snapshot(fit: Any, namespace: Mapping[str, Any]) -> Snapshot:
    """Describe a fit that stores its data, before the port can change that data."""
    serialized_model = _serialize_fit(fit, namespace=namespace)
    return lambda: serialized_model


def take_statsmodels_snapshot(results: Any, namespace: Mapping[str, Any]) -> Snapshot:
    """Describe a copy of `results`, because statsmodels caches each quantity that is read."""
    if hasattr(results, "_results"):
        unwrapped_results = copy.copy(results._results)
        unwrapped_results._cache = dict(getattr(unwrapped_results, "_cache", {}))
        results = type(results)(unwrapped_results)
    return take_snapshot(results, namespace)


def take_sklearn_snapshot(model: Any, arguments: Mapping[str, Any]) -> Snapshot:
    """Copy `model`, and describe it once the port has ended: that needs pandas, which the port may not import."""
    if getattr(model, "alpha", 0) != 0 or hasattr(model, "alpha_"):
        raise ParityError(f"R's lm has no penalty, unlike this {type(model).__name__}")
    model = copy.deepcopy(model)
    return lambda: _serialize_fit(model, **arguments)


def load_model(serialized_model: bytes) -> PortModel:
    """Return the model that a snapshot has serialized."""
    model: PortModel = pickle.loads(serialized_model)
    values = {
        name: value.build_exception() if isinstance(value, SerializedError) else value
        for name, value in model.values.items()
    }
    return replace(model, values=values)


def _serialize_fit(fit: Any, **arguments: Any) -> bytes:
    model = describe_fit(fit, **arguments)
    values = {
        name: SerializedError.from_exception(value) if isinstance(value, Exception) else value
        for name, value in model.values.items()
    }
    data = model.data
    if data.variables is not None:
        data = replace(data, variables=_remove_port_classes(data.variables))
    return pickle.dumps(replace(model, data=data, values=values))


def _remove_port_classes(frame: Any) -> Any:
    """Return a plain frame in which instances of other classes, which the client could not unpickle, are text."""

    def convert_value(value: Any) -> Any:
        return value if type(value).__module__.partition(".")[0] in _PORTABLE_PACKAGES else str(value)

    frame = pd.DataFrame(frame)
    frame.attrs = {}
    for column_index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype == object:
            frame.isetitem(column_index, frame.iloc[:, column_index].cat.rename_categories(convert_value))
        elif pd.api.types.is_object_dtype(dtype):
            frame.isetitem(column_index, frame.iloc[:, column_index].map(convert_value).astype(object))
    return frame
