"""The conversion of day and second counts since 1970, in which R stores dates and times, to Arrow arrays."""

import numpy as np
import pyarrow as pa

from parity.data.arrays import FloatArray

_MAX_DAYS = 2**31 - 1
_MAX_SECONDS = 9e12  # the range of a 64-bit count of microseconds


def convert_days(days: FloatArray) -> pa.Array:
    """Return dates, or the numbers themselves if a date cannot hold them: `lm` fits the fraction of a day too."""
    is_missing = np.isnan(days)
    days = np.where(is_missing, 0.0, days)
    are_dates = (np.abs(days) <= _MAX_DAYS).all() and (days == np.floor(days)).all()
    return pa.array(days.astype("M8[D]") if are_dates else days, mask=is_missing)


def convert_seconds(seconds: FloatArray) -> pa.Array:
    """Return timestamps to the microsecond, or the numbers themselves if one is out of range."""
    is_missing = np.isnan(seconds)
    seconds = np.where(is_missing, 0.0, seconds)
    are_times = (np.abs(seconds) <= _MAX_SECONDS).all()
    return pa.array(np.round(seconds * 1e6).astype("M8[us]") if are_times else seconds, mask=is_missing)
