"""Text formatting that all reports share."""

import math
import re
from collections.abc import Sequence

from parity.core.finding import Finding
from parity.errors import BIDIRECTIONAL_CONTROLS

# Control characters, bidirectional controls, and code points that XML forbids.
_UNPRINTABLE = re.compile(f"[\x00-\x08\x0b-\x1f\x7f-\x9f{BIDIRECTIONAL_CONTROLS}\ud800-\udfff\ufffe\uffff]")
_MAX_NOTE_LENGTH = 300


def escape_unprintable(text: str) -> str:
    """Replace unprintable characters with escape sequences, so that `text` cannot control a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def align_columns(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """Return one line for each row, with the cells left-aligned in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths, strict=True))).rstrip() for row in rows]


def format_value(value: float | str | None, digits: int = 17) -> str:
    """Format a number to at most `digits` significant digits, NaN as "NA", and an absent value as "-"."""
    if isinstance(value, str) or value is None:
        return value or "-"
    return "NA" if math.isnan(value) else repr(float(f"{value:.{digits}g}")).removesuffix(".0")


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_finding(finding: Finding) -> str:
    """Describe `finding` on one line, without the name of its case."""
    label = f"{finding.quantity} [{finding.where}]" if finding.where else finding.quantity
    if finding.got is None:
        first_line = finding.note.strip().partition("\n")[0]
        return f"{label}: {first_line[:_MAX_NOTE_LENGTH]}" if finding.note else label
    expected = finding.printed or format_value(finding.expected)
    tolerance = f" (tolerance {finding.tolerance:.1e})" if finding.tolerance else ""
    note = f"; {finding.note}" if finding.note else ""
    return f"{label}: {format_value(finding.got)}, expected {expected}{tolerance}{note}"
