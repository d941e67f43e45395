"""Declarations of known differences: their definition, storage, application and generation."""

from parity.verify.declarations.application import apply_declarations
from parity.verify.declarations.declared import Declared, DeclaredLike, parse_declarations
from parity.verify.declarations.pyproject import find_nearest_pyproject, read_declarations

__all__ = [
    "Declared",
    "DeclaredLike",
    "apply_declarations",
    "find_nearest_pyproject",
    "parse_declarations",
    "read_declarations",
]
