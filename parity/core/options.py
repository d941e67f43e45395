"""The options of `lm` and their defaults."""

from collections.abc import Mapping

DEFAULT_TOL = 1e-7
"""R's threshold for aliasing: the share of a column's norm that must lie outside the earlier columns."""

ROW_OPTIONS = ("weights", "subset", "offset")
"""The options that have one value for each row of the data."""

LM_OPTION_DEFAULTS: Mapping[str, str | float | None] = {
    **dict.fromkeys(ROW_OPTIONS),
    "na_action": "omit",
    "contrasts": None,
    "tol": DEFAULT_TOL,
}
