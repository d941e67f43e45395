"""Parsing of dates and timestamps in any unambiguous format."""

import re
from datetime import UTC, date, datetime, time
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from parity.files.cells import (
    STRAY_TEXT_HINT,
    ColumnParseError,
    all_match,
    compute_true_fraction,
    describe_first_cell,
    describe_first_mismatch,
    match_cells,
    try_cast,
)

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIELD = rf"(\d{{4}}|\d\d?|(?:{'|'.join(_MONTH_NAMES)})[a-z]*)(?:st|nd|rd|th)?"
_DATE = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_FIELD}[-/., ]+{_FIELD}[-/., ]+(\d{{4}}|\d\d?)"
_TIME = r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)?"
_TIMESTAMP = rf"(?i:{_DATE}(?:(?:t|,? +){_TIME})?)"
# Excludes labels such as the version number 1.2.3, which _DATE also matches.
_HAS_YEAR = r".*\d{4}.*|.*[a-zA-Z]{3}.*|\d\d?/\d\d?/\d\d\b.*|\d\d[-.]\d\d[-.]\d\d\b.*"
_TIMESTAMP_REGEX = re.compile(f"{_TIMESTAMP}$")
_FULL_YEAR_REGEX = re.compile(r"\d{4}")


class _TimestampFields(NamedTuple):
    """The capture groups of `_TIMESTAMP`: three date fields in written order, then the time. Absent ones are ""."""

    first: str
    second: str
    third: str
    hour: str
    minutes_and_seconds: str
    meridiem: str
    time_zone: str


def parse_dates(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Parse `cells` as dates, or as timestamps if any has a time of day.

    Returns
    -------
    pyarrow.ChunkedArray or None
        None if fewer than half of the distinct values look like dates.

    Raises
    ------
    ColumnParseError
        If a date is invalid or ambiguous, or other text occurs among the dates.
    """
    iso_values = try_cast(cells, pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"))
    if iso_values is not None:
        return iso_values
    distinct_cells = pc.unique(cells).drop_null()
    is_date = pc.and_(match_cells(distinct_cells, _TIMESTAMP), match_cells(distinct_cells, _HAS_YEAR))
    if compute_true_fraction(is_date) < 0.5:
        return None
    if not all_match(distinct_cells, _TIMESTAMP):
        location = describe_first_mismatch(cells, _TIMESTAMP)
        raise ColumnParseError(f"has text among its dates in {location}: {STRAY_TEXT_HINT}")
    distinct_indices = pc.index_in(cells, distinct_cells)

    def reject_if_any(distinct_mask: list[bool], reason: str) -> None:
        if any(distinct_mask):
            location = describe_first_cell(cells, pc.take(distinct_mask, distinct_indices))
            raise ColumnParseError(f"has a date in {location} {reason}: write it as in 2024-01-31")

    split_cells = [_split_fields(text) for text in distinct_cells.to_pylist()]
    reject_if_any([not _has_full_year(fields) for fields in split_cells], "whose year lacks its century")

    # Try both field orders, and keep the one under which fewer dates are invalid.
    candidates = ([_build_datetime(fields, day_first) for fields in split_cells] for day_first in (True, False))
    parsed, alternative = sorted(candidates, key=lambda candidate: candidate.count(None))
    reject_if_any([value is None for value in parsed], "that does not exist, or is ordered unlike the others")
    if None not in alternative:
        is_ambiguous = [value != other_value for value, other_value in zip(parsed, alternative, strict=True)]
        reject_if_any(is_ambiguous, "whose day and month could be in either order")

    has_time_zone = any(fields.time_zone for fields in split_cells)
    if has_time_zone:
        reject_if_any([not fields.time_zone for fields in split_cells], "that lacks the time zone which others have")
    timestamps = pc.take(pa.array(parsed, pa.timestamp("us", "UTC" if has_time_zone else None)), distinct_indices)
    has_time_of_day = any(fields.hour for fields in split_cells)
    return timestamps if has_time_of_day else timestamps.cast(pa.date32())


def _split_fields(text: str) -> _TimestampFields:
    match = next(_TIMESTAMP_REGEX.finditer(text.lower()))
    return _TimestampFields(*match.groups(""))


def _has_full_year(fields: _TimestampFields) -> bool:
    return any(map(_FULL_YEAR_REGEX.fullmatch, (fields.first, fields.second, fields.third)))


def _build_datetime(fields: _TimestampFields, day_first: bool) -> datetime | None:
    """Return the timestamp, or None if it is invalid. `day_first` applies only where the order is ambiguous."""
    first, second, third, hour_text, minutes_and_seconds, meridiem, time_zone = fields
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif second.isalpha() or (day_first and not first.isalpha()):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    try:
        month_number = _MONTH_NAMES.index(month[:3]) + 1 if month.isalpha() else int(month)
        hour = int(hour_text or 0)
        if meridiem:
            hour = hour % 12 + (12 if meridiem == "pm" else 0)
        utc_offset = "Z" if time_zone.isalpha() else time_zone
        time_of_day = time.fromisoformat(f"{hour:02}{minutes_and_seconds}{utc_offset}")
        timestamp = datetime.combine(date(int(year), month_number, int(day)), time_of_day)
        return timestamp.astimezone(UTC) if time_zone else timestamp
    except ValueError, OverflowError:
        return None
