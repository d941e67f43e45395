"""A section of the benchmark report, and the formatting of its table."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

type Row = dict[str, str]  # Cell text by column heading.

_TIME_UNITS = (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))


class Named(Protocol):
    """A workload of any section."""

    @property
    def name(self) -> str:
        """The text that `-k` is matched against."""


@dataclass(frozen=True)
class Section[WorkloadT: Named]:
    """A table with one row per workload. `measure` takes a workload and the row-count scale factor."""

    name: str
    description: str
    workloads: Sequence[WorkloadT]
    measure: Callable[[WorkloadT, float], Row]

    def select_workloads(self, pattern: re.Pattern[str]) -> list[WorkloadT]:
        """Return the workloads for which `pattern` occurs in "section: workload"."""
        return [workload for workload in self.workloads if pattern.search(f"{self.name}: {workload.name}")]


def render_section(section: Section, rows: list[Row], *, markdown: bool) -> str:
    """Format the title, description and table of `section`, omitting empty columns."""
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    table = [headings, *([row[heading] for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    padded_rows = [map(str.ljust, cells, widths, strict=True) for cells in table]
    lines = [f"| {' | '.join(cells)} |" if markdown else "  ".join(cells).rstrip() for cells in padded_rows]
    title = ("## " if markdown else "") + section.name.capitalize()
    return "\n".join(["", title, "", textwrap.fill(section.description, 120), "", *lines])


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit in which it is at least 1."""
    unit, unit_seconds = next(((unit, size) for unit, size in _TIME_UNITS if seconds >= size), _TIME_UNITS[-1])
    return f"{_format_number(seconds / unit_seconds)} {unit}"


def format_ratio(ratio: float, *, results_match: bool = True) -> str:
    """Format a ratio of times, with a marker if the two libraries computed different results."""
    return f"{_format_number(ratio)}×" + ("" if results_match else " (differs)")


def _format_number(number: float) -> str:
    decimal_count = 0 if number >= 100 else 1 if number >= 10 else 2
    return f"{number:,.{decimal_count}f}"
