"""The [[tool.parity.declared]] tables of `pyproject.toml`."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path

lazy import tomlkit

from parity.atomic import replace_file
from parity.errors import ParityError
from parity.verify.declarations.declared import Declared
from parity.verify.declarations.measures import MEASURES

_BOUND_KEYS = tuple(measure.key for measure in MEASURES)
_OPTIONAL_KEYS = ("subject", "case", "quantities", "cause", *_BOUND_KEYS, "intermittent", "may_raise")

type _Table = tuple[str | None, Declared]  # the value of the key `script`, and the other keys


def find_nearest_pyproject(directory: Path) -> Path:
    """Return the first pyproject.toml in `directory` or its parents, or its path in `directory` if none exists."""
    candidates = [parent / "pyproject.toml" for parent in (directory, *directory.parents)]
    return next((path for path in candidates if path.is_file()), candidates[0])


def read_declarations(pyproject: Path, script: Path | None = None) -> list[Declared]:
    """Read the [[tool.parity.declared]] tables that apply to a check. A missing file has no declarations.

    A table with the key `script` applies only to the check of that R script. A table without it applies to a script
    too, but as an intermittent declaration, since it may be meant for the catalog or for another script.
    """
    declarations = []
    for script_name, declaration in _read_tables(pyproject):
        if script_name is None:
            declarations.append(replace(declaration, intermittent=True) if script else declaration)
        elif script and os.path.realpath(pyproject.parent / script_name) == os.path.realpath(script):
            declarations.append(declaration)
    return declarations


def _read_tables(pyproject: Path) -> tuple[_Table, ...]:
    if not pyproject.is_file():
        return ()
    try:
        return _parse_pyproject(pyproject.read_text("utf-8-sig"))
    except (OSError, ValueError, ParityError) as error:
        raise ParityError(f"cannot read {pyproject}: {error}") from None
    except TypeError, AttributeError:
        raise ParityError(
            f"in {pyproject}, each [[tool.parity.declared]] has a reason, and may have a case, a subject, "
            f"quantities and a cause, and the keys script, {', '.join(_OPTIONAL_KEYS[4:])}"
        ) from None


@lru_cache(maxsize=4)  # Every test of a suite reads the same file.
def _parse_pyproject(toml_text: str) -> tuple[_Table, ...]:
    tables = tomllib.loads(toml_text).get("tool", {}).get("parity", {}).get("declared", [])
    script_names = [table.pop("script", None) for table in tables]
    for name in script_names:
        if name is not None and not (isinstance(name, str) and name.lower().endswith(".r") and "\0" not in name):
            raise ParityError(f"the `script` of a declaration must be the path of an R script (.R), not {name!r}")
    declarations = [Declared(**table) for table in tables]
    for declaration in declarations:
        for bound in (getattr(declaration, key) for key in _BOUND_KEYS):
            for name in bound if isinstance(bound, Mapping) else ():
                if not declaration.matches_quantity(name):
                    raise ParityError(
                        f"the declaration for {declaration.case!r} has a bound for {name!r}, which is not among its "
                        "quantities: add the quantity or remove the bound"
                    )
    return tuple(zip(script_names, declarations, strict=True))


def append_declarations(declarations: Sequence[Declared], pyproject: Path, script: Path | None = None) -> None:
    """Append a table for each declaration to `pyproject`, and preserve the rest of the file."""
    if declarations:
        toml_text = pyproject.read_bytes().decode("utf-8-sig") if pyproject.exists() else ""
        replace_file(pyproject, format_declarations(declarations, pyproject, script, toml_text))


def format_declarations(
    declarations: Sequence[Declared], pyproject: Path, script: Path | None = None, toml_text: str = ""
) -> str:
    """Return `toml_text` with a table for each declaration. The path of `script` is made relative to `pyproject`."""
    document = tomlkit.parse(toml_text)
    section = document.setdefault("tool", tomlkit.table(True)).setdefault("parity", tomlkit.table(True))
    tables = section.setdefault("declared", tomlkit.aot())
    defaults = {field.name: field.default for field in fields(Declared)} | {"quantities": None}
    for declaration in declarations:
        table: dict[str, object] = {}
        if script:
            table["script"] = script.resolve().relative_to(pyproject.parent.resolve(), walk_up=True).as_posix()
        for key in (*_OPTIONAL_KEYS, "reason"):
            value = getattr(declaration, key)
            if isinstance(value, Mapping):
                entries = ", ".join(f"{name} = {_format_bound(bound)}" for name, bound in value.items())
                table[key] = tomlkit.value(f"{{ {entries} }}")
            elif value != defaults[key]:
                table[key] = value
        tables.append(table)
    return tomlkit.dumps(document)


def _format_bound(bound: float) -> str:
    return f"{bound:g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
