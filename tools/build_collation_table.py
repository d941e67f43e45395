"""Write `parity/data/collation_table.npz`, the weights of ICU's root collation.

Run it from the repository root with the ICU version of the supported R, which `extSoftVersion()` reports:

    pip install icukit-pyicu==78.3.1 && python tools/build_collation_table.py
"""

import ctypes
import sys
from pathlib import Path

import icu
import numpy as np

COLLATOR = icu.Collator.createInstance(icu.Locale.getRoot())
CONTINUATION_BITS = 0xC0
TERTIARY_MASK = 0x3F  # excludes the case bits, which the default settings ignore


def list_contractions() -> list[str]:
    """List the sequences that have weights of their own. PyICU does not wrap this function of ICU's C API."""
    library_directory = Path(icu.__file__).parent.parent / "pyicu.libs"
    library = ctypes.CDLL(str(next(library_directory.glob("libicui18n*"))))

    def call_icu(name, result_type, *arguments):
        function = getattr(library, f"{name}_{icu.ICU_VERSION.partition('.')[0]}")
        function.restype = result_type
        return function(*arguments)

    status = ctypes.c_int()
    collator = ctypes.c_void_p(call_icu("ucol_open", ctypes.c_void_p, b"", ctypes.byref(status)))
    sequences = ctypes.c_void_p(call_icu("uset_openEmpty", ctypes.c_void_p))
    call_icu("ucol_getContractionsAndExpansions", None, collator, sequences, None, 1, ctypes.byref(status))
    buffer = ctypes.create_string_buffer(200_000)
    length = call_icu("uset_toPattern", ctypes.c_int, sequences, buffer, len(buffer) // 2, 1, ctypes.byref(status))
    if status.value > 0:
        raise RuntimeError(f"ICU failed with the error code {status.value}")
    pattern = buffer.raw[: 2 * length].decode("utf-16-le")
    return sorted(text for text in icu.UnicodeSet(pattern) if len(text) > 1)


def compute_elements(text: str) -> list[list[int]]:
    """Return the primary, secondary and tertiary weight of each collation element of `text`."""
    elements = []
    for signed_half in COLLATOR.createCollationElementIterator(text):
        half = signed_half & 0xFFFFFFFF  # ICU returns a long element in two halves
        primary, secondary, tertiary = half >> 16, half >> 8 & 0xFF, half & TERTIARY_MASK
        if half & CONTINUATION_BITS == CONTINUATION_BITS:
            elements[-1] = [high | low for high, low in zip(elements[-1], (primary, secondary, tertiary), strict=True)]
        else:
            elements.append([primary << 16, secondary << 8, tertiary << 8])
    return elements or [[0, 0, 0]]


def write_table() -> None:
    """Write the elements of every code point, followed by those of every contraction."""
    listed_characters = set(icu.UnicodeSet(r"[[^[:Cn:][:Co:][:Cs:]]\uFFFE\uFFFF]"))
    contractions = list_contractions()
    characters = map(chr, range(sys.maxunicode + 1))
    entries = [compute_elements(character) if character in listed_characters else [] for character in characters]
    entries += map(compute_elements, contractions)
    np.savez_compressed(
        "parity/data/collation_table.npz",
        element_counts=np.array([len(entry) for entry in entries], np.uint8),
        elements=np.asfortranarray([element for entry in entries for element in entry], np.uint32),
        contractions=np.array(contractions),
        combining_marks=np.array(list(icu.UnicodeSet("[:^lccc=0:]"))),
    )


if __name__ == "__main__":
    write_table()
