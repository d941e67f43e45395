"""The notice that R's `read.csv` reads the user's file differently."""

from textwrap import indent
from typing import TYPE_CHECKING

from parity.report.text import escape_unprintable

if TYPE_CHECKING:
    from parity.files.read_csv.differences import ReadCsvNotice

_MAX_LISTED_COLUMNS = 6


def format_read_csv_notice(notice: ReadCsvNotice) -> str:
    """Format `notice` as plain text."""
    lines = ["note: R's read.csv(file) reads this file differently, so lm() on its result may not give this fit."]
    for difference in notice.differences:
        names = ", ".join(map(repr, difference.columns[:_MAX_LISTED_COLUMNS]))
        if (unlisted_count := len(difference.columns) - _MAX_LISTED_COLUMNS) > 0:
            names += f" and {unlisted_count} more"
        lines.append(f"  {'column' if len(difference.columns) == 1 else 'columns'} {names}: {difference.description}")
    lines += ["  This R code reads the model's columns as parity does:", indent(notice.r_code, "    ")]
    return escape_unprintable("\n".join(lines))
