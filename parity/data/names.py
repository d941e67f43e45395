"""The spelling that R's `make.names` gives a column name, as `read.csv` does: "WHO region" becomes `WHO.region`."""

import re
import unicodedata
from collections.abc import Collection

from parity.errors import ParityError

# From ?Reserved. make.names leaves `...` and `..1` as they are.
_RESERVED_WORDS = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "in", "next", "break", "TRUE", "FALSE", "NULL", "Inf", "NaN"}
    | {"NA", "NA_integer_", "NA_real_", "NA_complex_", "NA_character_"}
)
_LETTER_CATEGORIES = ("Lu", "Ll", "Lt", "Lm", "Lo", "Nl", "Nd")
# `unicodedata` lacks Unicode's Alphabetic property, which also covers the combining marks that spell a sound.
_ALPHABETIC_MARK_NAME = re.compile(
    r"VOWEL|SUBJOINED|CONSONANT SIGN|ANUSVARA|VISARGA|CANDRABINDU|HEBREW POINT|THAI CHARACTER (SARA|MAI HAN|NIKH)"
    r"|ARABIC (FATHA|DAMMA|KASRA|SHADDA|SUKUN|MADDAH|HAMZA|LETTER)|THAANA|LENGTH MARK"
)


def make_r_name(name: str) -> str:
    """Return `name` as R's `make.names` spells it in a UTF-8 locale."""
    has_valid_start = _is_letter(name[0]) if name and name[0] != "." else bool(re.match(r"\.(?![0-9])", name))
    characters = (character if character in "0123456789_" or _is_letter(character) else "." for character in name)
    r_name = ("" if has_valid_start else "X") + "".join(characters)
    return f"{r_name}." if r_name in _RESERVED_WORDS else r_name


def resolve_column_name(name: str, column_names: Collection[str]) -> str | None:
    """Return `name` if it is a column, or else the column that `make.names` spells as `name`, or else None.

    Raises
    ------
    ParityError
        If `name` is not a column, and is the `make.names` spelling of several.
    """
    if name in column_names:
        return name
    if "." not in name and not name.startswith("X"):  # make.names only inserts these two characters.
        return None
    matches = [column_name for column_name in dict.fromkeys(column_names) if make_r_name(column_name) == name]
    if len(matches) > 1:
        raise ParityError(
            f"{name!r} is ambiguous, because it is R's spelling of the columns {' and '.join(map(repr, matches))}: "
            f"write the exact name in backticks, such as `{matches[0]}`"
        )
    return matches[0] if matches else None


def _is_letter(character: str) -> bool:
    if character.isascii():
        return character.isalpha()
    category = unicodedata.category(character)
    if category.startswith("M"):
        return bool(_ALPHABETIC_MARK_NAME.search(unicodedata.name(character, "")))
    return category in _LETTER_CATEGORIES
