"""`parity list`"""

from argparse import Namespace
from collections.abc import Callable
from importlib.util import find_spec

from parity.quantities import QUANTITIES
from parity.report.text import align_columns
from parity.subjects import BUILTIN_SUBJECTS
lazy from parity.catalog import cases
lazy from parity.verify.laws import LAWS


def _list_subjects() -> list[list[str]]:
    rows = [
        [name, builtin.description + ("" if find_spec(builtin.library) else " (not installed)")]
        for name, builtin in BUILTIN_SUBJECTS.items()
    ]
    return [*rows, ["package.module:function", "your own, taking (formula, data), (X, y) or (x, y)"]]


def _list_cases() -> list[list[str]]:
    return [[case.name, case.catches] for case in cases()]


def _list_laws() -> list[list[str]]:
    return [[law.name, law.statement] for law in LAWS.values()]


def _list_quantities() -> list[list[str]]:
    return [[name, quantity.stage, quantity.r_code] for name, quantity in QUANTITIES.items()]


_LISTERS: dict[str, Callable[[], list[list[str]]]] = {
    "subjects": _list_subjects,
    "cases": _list_cases,
    "laws": _list_laws,
    "quantities": _list_quantities,
}


def run(arguments: Namespace) -> int:
    """Print the subjects, cases, laws and quantities, or one of those lists."""
    topics = [arguments.topic] if arguments.topic else list(_LISTERS)
    print("\n\n".join("\n".join([topic.capitalize(), *align_columns(_LISTERS[topic]())]) for topic in topics))
    return 0
