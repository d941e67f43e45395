"""The printed output of `lmtest::coeftest`, followed by the estimator and the Wald test."""

import pandas as pd

from parity.regression.printing.digits import format_p_values, format_statistic
from parity.regression.printing.layout import escape_unprintable
from parity.regression.printing.tables import format_coefficient_lines

_TABLE_DIGITS = 5
_F_DIGITS = 4


def format_coefficient_test(
    coefficients: pd.DataFrame, estimator: str, f_statistic: tuple[float, int, int] | None, f_p_value: float
) -> str:
    """Return the text for `coefficients`, which has the columns estimate, std_error, t_value and p_value."""
    table_lines = ["No Coefficients"]
    if not coefficients.empty:
        table_lines = format_coefficient_lines(coefficients, pd.Series(False, coefficients.index), _TABLE_DIGITS)
    lines = ["", "t test of coefficients:", "", *table_lines, "", f"Covariance: {escape_unprintable(estimator)}"]
    if f_statistic is not None:
        f_value, model_df, residual_df = f_statistic
        f_text = format_statistic(f_value, _F_DIGITS).strip()
        [p_value_text] = format_p_values([f_p_value], _F_DIGITS)
        lines.append(f"Wald F-statistic: {f_text} on {model_df} and {residual_df} DF,  p-value: {p_value_text}")
    return "\n".join([*lines, ""])
