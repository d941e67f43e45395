"""R source that converts a column of text to the dates that `read_table` reads."""

import pyarrow as pa
import pyarrow.compute as pc

from parity.files.cells import all_match
from parity.files.read_csv.r_syntax import format_string

ISO_DATE = r"\d{4}-\d\d-\d\d"

# R's own parsers depend on the locale for month names, and take one format for all rows.
PARSE_TIME_DEFINITION = r"""parse_time <- function(text, day_first) {
  text <- gsub("^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=[0-9])(st|nd|rd|th)", "", tolower(text), perl = TRUE)
  pattern <- "^(\\w+)[-/., ]+(\\w+)[-/., ]+(\\d+)[t, ]*(\\d*):?(\\d*):?([0-9.,]*) ?([ap]?)m? ?([-+]?)(\\d?\\d?):?(\\d*)"
  seconds <- vapply(regmatches(text, regexec(pattern, text, perl = TRUE)), function(field) {
    if (!length(field)) return(NA_real_)
    month <- match(substr(field, 1, 3), tolower(month.abb))
    number <- ifelse(is.na(month), suppressWarnings(as.numeric(sub(",", ".", sub("^$", "0", field)))), month)
    is_day_first <- !is.na(month[3]) || (day_first && is.na(month[2]))
    date <- number[if (grepl("^[0-9]{4}$", field[2])) 2:4 else if (is_day_first) 4:2 else c(4, 2, 3)]
    hour <- if (field[8] == "") number[5] else number[5] %% 12 + 12 * (field[8] == "p")
    offset <- (60 * number[10] + number[11]) * if (field[9] == "-") -1 else 1
    as.numeric(ISOdate(date[1], date[2], date[3], 0)) + 3600 * hour + 60 * (number[6] - offset) + number[7]
  }, 0)
  .POSIXct(seconds, tz = "UTC")
}"""


def format_date_conversion(expression: str, cells: pa.ChunkedArray, dates: pa.ChunkedArray) -> tuple[str, bool]:
    """Return R source that converts `expression`, and whether it needs `PARSE_TIME_DEFINITION`.

    `cells` is the value of `expression`, and `dates` is the expected result.
    """
    is_date = pa.types.is_date(dates.type)
    if is_date and all_match(cells, ISO_DATE):
        return f"as.Date({expression})", False
    if not is_date and all_match(cells, rf"{ISO_DATE} \d\d:\d\d:\d\d(?:\.\d+)?"):
        return f'as.POSIXct({expression}, tz = "UTC")', False
    is_day_first = _is_day_first(cells)
    for separator in "/.-" if is_date else "":
        if all_match(cells, rf"\d\d?[{separator}]\d\d?[{separator}]\d{{4}}"):
            date_format = separator.join(("%d", "%m", "%Y") if is_day_first else ("%m", "%d", "%Y"))
            return f"as.Date({expression}, format = {format_string(date_format)})", False
    timestamps = f"parse_time({expression}, day_first = {str(is_day_first).upper()})"
    return f"as.Date({timestamps})" if is_date else timestamps, True


def _is_day_first(cells: pa.ChunkedArray) -> bool:
    """Return whether the day precedes the month where both are numbers. The reader refuses an ambiguous order."""
    pattern = r"^[a-zA-Z, ]*?\d\d?[a-z]*[-/., ]+(?P<second>\d\d?)[a-z]*[-/., ]+\d{4}"
    second_fields = pc.struct_field(pc.extract_regex(cells, pattern), "second").cast(pa.int64())
    return not pc.any(pc.greater(second_fields, 12)).as_py()
