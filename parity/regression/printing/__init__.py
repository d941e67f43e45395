"""R's printed output, character for character, as pure functions of plain numbers.

The settings are those of a new R 4.5 session: 80 columns, 7 digits, a UTF-8 locale.
"""

from parity.regression.printing.models import format_anova, format_fit, format_summary

__all__ = ["format_anova", "format_fit", "format_summary"]
