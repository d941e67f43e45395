"""Adapters for the code under test. They rename and reshape a library's results, and never correct them."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from parity.core.result import LIBRARY_KEY
from parity.core.subject import Subject
from parity.errors import ParityError
lazy from parity.subjects.function import make_function_subject
lazy from parity.subjects.validation import add_validation


@dataclass(frozen=True)
class BuiltinSubject:
    """The adapter `function` in `parity.subjects.<module>`, which needs the importable package `library`."""

    module: str
    function: str
    library: str
    description: str


BUILTIN_SUBJECTS = {
    "parity": BuiltinSubject("parity_lm", "run_formula", "parity", "parity.lm"),
    "parity-arrays": BuiltinSubject("parity_lm", "run_arrays", "parity", "parity.lm_fit"),
    "parity-line": BuiltinSubject("parity_lm", "run_line", "parity", "parity.fit_line, on straight lines"),
    "closed-forms": BuiltinSubject(
        "closed_forms", "run_closed_form", "parity", "the closed forms, on the models that have published values"
    ),
    "statsmodels": BuiltinSubject("statsmodels", "run_formula", "statsmodels", "statsmodels.formula.api.ols and wls"),
    "statsmodels-arrays": BuiltinSubject("statsmodels", "run_arrays", "statsmodels", "statsmodels.api.OLS and WLS"),
    "sklearn": BuiltinSubject("arrays", "run_sklearn", "sklearn", "sklearn.linear_model.LinearRegression"),
    "numpy": BuiltinSubject("arrays", "run_lstsq", "numpy", "numpy.linalg.lstsq"),
    "scipy": BuiltinSubject("arrays", "run_linregress", "scipy", "scipy.stats.linregress"),
    "pyfixest": BuiltinSubject("pyfixest", "run_formula", "pyfixest", "pyfixest.feols"),
}
_SYNONYMS = {"scikit-learn": "sklearn", "lstsq": "numpy", "linregress": "scipy", "ours": "parity"}
_SYNONYMS |= {builtin.description: name for name, builtin in BUILTIN_SUBJECTS.items()}
_DISTRIBUTION_NAMES = {"parity": "lm-parity", "sklearn": "scikit-learn"}

type SubjectLike = str | Subject | Callable[..., Any]


def resolve_subject(subject: SubjectLike) -> Subject:
    """Return the `Subject` for the name of a built-in one, for `package.module:function`, or for a function."""
    if isinstance(subject, Subject):
        return add_validation(subject)
    if not isinstance(subject, str):
        return make_function_subject(subject)
    if import_path := parse_import_path(subject):
        return make_function_subject(_import_function(import_path), import_path)
    return _load_builtin_subject(_SYNONYMS.get(subject, subject))


def parse_import_path(name: str) -> str | None:
    """Return `name` as `package.module:function`, or None if it does not name a function."""
    if ":" not in name:
        return None
    # A shell completes the module as a file path: ./package/module.py:function.
    return name.removeprefix("./").replace(".py:", ":").replace("/", ".")


def _load_builtin_subject(name: str) -> Subject:
    if name not in BUILTIN_SUBJECTS:
        suggestion = "".join(f" (did you mean {match!r}?)" for match in get_close_matches(name, BUILTIN_SUBJECTS, 1))
        raise ParityError(
            f"there is no subject {name!r}{suggestion}: use {', '.join(BUILTIN_SUBJECTS)} or package.module:function"
        )
    builtin = BUILTIN_SUBJECTS[name]
    distribution = _DISTRIBUTION_NAMES.get(builtin.library, builtin.library)
    if find_spec(builtin.library) is None:
        raise ParityError(f"the subject {name} needs a library that is not installed: pip install {distribution}")
    run_case = getattr(import_module(f"parity.subjects.{builtin.module}"), builtin.function)
    return Subject(name, lambda case: run_case(case) | {LIBRARY_KEY: builtin.library}, (distribution,))


def _import_function(import_path: str) -> Callable[..., Any]:
    module_name, _, attribute_path = import_path.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        target: Any = import_module(module_name)
        for attribute in attribute_path.split("."):
            target = getattr(target, attribute)
    except (Exception, SystemExit) as error:  # the import runs the user's code, which may raise anything
        raise ParityError(f"cannot load {import_path}: {type(error).__name__}: {error}") from None
    function: Callable[..., Any] = target
    return function
