"""The search of a port's variables for fitted models. It calls no method that the port defines."""

import dis
import json
from collections.abc import Container, Iterator, Mapping
from functools import cache
from types import CodeType, SimpleNamespace
from typing import Any

_MAX_DEPTH = 3
_MAX_VISITED_ELEMENTS = 10_000  # for each variable


def find_references(
    variables: Mapping[str, Any], object_ids: Container[int], max_length: int
) -> Iterator[tuple[str, int]]:
    """Yield the expression, such as `fits["a"]`, and the `id` of each reference to one of `object_ids`.

    A container with more than `max_length` elements is not searched.
    """
    for name, value in list(variables.items()):
        if not isinstance(name, str) or name.startswith("__"):
            continue
        if id(value) in object_ids:
            yield name, id(value)
            continue
        containers = [(name, value, 1)] if _is_container(type(value)) else []
        visited_count = 0
        while containers and visited_count < _MAX_VISITED_ELEMENTS:
            expression, container, depth = containers.pop()
            elements, has_attributes = _list_elements(container, max_length)
            visited_count += len(elements)
            for key, element in elements:
                if id(element) in object_ids:
                    yield expression + _format_key(key, is_attribute=has_attributes), id(element)
                elif depth < _MAX_DEPTH and _is_container(type(element)):
                    containers.append((expression + _format_key(key, is_attribute=has_attributes), element, depth + 1))


@cache
def find_loop_variables(code: CodeType) -> frozenset[str]:
    """Return the targets of the `for` loops in `code`."""
    names: set[str] = set()
    is_in_target = False
    for instruction in dis.get_instructions(code):
        operation = instruction.opname
        if is_in_target and operation.startswith("STORE_"):
            operands = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
            is_in_target = "LOAD" not in operation  # STORE_FAST_LOAD_FAST also starts the loop's body
            names.update(operands if is_in_target else operands[:1])
        elif operation not in ("UNPACK_SEQUENCE", "EXTENDED_ARG"):
            is_in_target = operation == "FOR_ITER"
    return frozenset(names)


def _is_container(value_type: type) -> bool:
    return issubclass(value_type, (dict, list, tuple, SimpleNamespace))


def _list_elements(container: Any, max_length: int) -> tuple[list[tuple[Any, Any]], bool]:
    """Return the keys and elements of `container`, and whether the keys are attributes."""
    container_type = type(container)
    if container_type is SimpleNamespace:
        return list(vars(container).items()), True
    if issubclass(container_type, dict) and dict.__len__(container) <= max_length:
        return list(dict.items(container)), False
    for base in (list, tuple):
        if issubclass(container_type, base) and base.__len__(container) <= max_length:
            return list(enumerate(base.__iter__(container))), False
    return [], False


def _format_key(key: Any, *, is_attribute: bool) -> str:
    if is_attribute:
        return f".{key}"
    if isinstance(key, str):
        return f"[{json.dumps(key, ensure_ascii=False)}]"
    if type(key) is tuple:
        return "".join(_format_key(part, is_attribute=False) for part in key)
    return f"[{key}]" if type(key).__module__ in ("builtins", "numpy") else f"[<{type(key).__name__}>]"
