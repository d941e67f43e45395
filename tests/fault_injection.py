"""Temporary replacement of one function of the implementation, for mutation tests."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from types import FunctionType, ModuleType

IMPLEMENTATION_PACKAGES = ("parity.data", "parity.formula", "parity.design", "parity.regression")
VERIFIER_PACKAGES = ("parity.quantities", "parity.references", "parity.verify")

# These hold an R process and a Unicode table, which are slow to load and which no fault can change.
PRESERVED_CACHES = ("get_live_r", "_load_collator")


@cache
def import_modules(*package_names: str) -> list[ModuleType]:
    """Import and return the packages and all of their modules."""
    packages = [import_module(name) for name in package_names]
    module_infos = [
        info for package in packages for info in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    return [*packages, *(import_module(info.name) for info in module_infos)]


def find_function(qualified_name: str) -> FunctionType:
    """Return the only function, method or property of the implementation that has `qualified_name`."""
    functions = set()
    for module in import_modules(*IMPLEMENTATION_PACKAGES):
        member = module
        for name in qualified_name.split("."):
            member = inspect.getattr_static(member, name, None)
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, cached_property):
            member = member.func
        function = inspect.unwrap(member)
        if isinstance(function, FunctionType) and function.__module__ == module.__name__:
            functions.add(function)
    if len(functions) != 1:
        raise LookupError(f"expected 1 definition of {qualified_name}, found {len(functions)}: update the target")
    return functions.pop()


def clear_caches() -> None:
    """Clear the module-level caches that could hide a fault, or carry its results into another test."""
    for module in import_modules(*IMPLEMENTATION_PACKAGES, *VERIFIER_PACKAGES):
        for name, member in vars(module).items():
            is_own_cache = hasattr(member, "cache_clear") and member.__module__ == module.__name__
            if is_own_cache and name not in PRESERVED_CACHES:
                member.cache_clear()


def _call_replacement(*args, _replacement, **kwargs):
    return _replacement(*args, **kwargs)


@contextmanager
def inject_fault(qualified_name: str, fault: Callable) -> Iterator[None]:
    """Make each call of a function run `fault(original, *args, **kwargs)`, and fail if there is no such call.

    The function's code object is replaced, so the fault reaches every reference to it: imported names, registries
    and partials, in the verifier too. A verifier that shares the function therefore shares the fault.
    """
    function = find_function(qualified_name)
    original = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    original.__kwdefaults__ = function.__kwdefaults__
    call_count = 0

    def call_fault(*args, **kwargs):
        nonlocal call_count
        call_count += 1
        return fault(original, *args, **kwargs)

    clear_caches()
    function.__code__ = _call_replacement.__code__
    function.__kwdefaults__ = {"_replacement": call_fault}
    function.__wrapped__ = original  # The formula evaluator binds arguments by `inspect.signature`.
    try:
        yield
    finally:
        function.__code__ = original.__code__
        function.__kwdefaults__ = original.__kwdefaults__
        del function.__wrapped__
        clear_caches()
    assert call_count, f"{qualified_name} was never called: choose a case that reaches it"
