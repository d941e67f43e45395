"""R's printed output for a fit, its summary and its analysis of variance."""

import numpy as np
import pandas as pd

from parity.regression.printing.digits import (
    format_number,
    format_numbers,
    format_p_values,
    format_statistic,
    round_significant,
    zap_small,
)
from parity.regression.printing.layout import (
    escape_unprintable,
    format_labels,
    format_matrix_lines,
    format_vector_lines,
    pad_right,
)
from parity.regression.printing.tables import Headers, format_anova_lines, format_coefficient_lines

_MODEL_DIGITS = 4
_ANOVA_DIGITS = 5
MAX_DF_FOR_RESIDUAL_LIST = 5  # above this, the summary prints quartiles instead of every residual


def format_fit(call: str, coef: pd.Series | pd.DataFrame) -> str:
    """Return the text of R's `print(fit)`. `coef` has one column per response, and NaN where aliased."""
    if coef.empty:
        return "\n".join([*_format_call_lines(call), "No coefficients", ""])
    names = format_labels(coef.index)
    cells = format_numbers(coef.to_numpy(dtype=float).ravel(), _MODEL_DIGITS)
    if isinstance(coef, pd.Series):
        body = format_vector_lines(names, cells, spacing=2)
    else:
        responses = format_labels(coef.columns)
        if not any(responses):
            responses = [f"[,{index + 1}]" for index in range(len(responses))]
        columns = [(response, cells[index :: len(responses)]) for index, response in enumerate(responses)]
        body = format_matrix_lines(names, columns, spacing=2, pad_cell=pad_right)
    return "\n".join([*_format_call_lines(call), "Coefficients:", *body, ""])


def format_summary(
    call: str,
    *,
    residuals: pd.Series,
    weighted: bool,
    coefficients: pd.DataFrame,
    aliased: pd.Series,
    sigma: float,
    df_residual: int,
    r_squared: float,
    adj_r_squared: float,
    f_statistic: tuple[float, int, int] | None,
    f_p_value: float,
    dropped: int,
) -> str:
    """Return the text of R's `print(summary(fit))`.

    Parameters
    ----------
    call : str
        The deparsed call.
    residuals : pandas.Series
        The residuals, multiplied by the square roots of the weights.
    weighted : bool
        Whether the weights vary.
    coefficients : pandas.DataFrame
        The columns estimate, std_error, t_value and p_value, with one row per estimable coefficient.
    aliased : pandas.Series
        One boolean per coefficient, estimable or not.
    sigma, df_residual, r_squared, adj_r_squared, f_p_value : float
        The statistics of the footer.
    f_statistic : tuple or None
        F and its numerator and denominator degrees of freedom, or None to omit R-squared and the F test.
    dropped : int
        The number of rows deleted for missing values.
    """
    lines = [*_format_call_lines(call), "Weighted Residuals:" if weighted else "Residuals:"]
    lines += [*_format_residual_lines(residuals, df_residual, rank=len(coefficients)), ""]

    if aliased.empty:
        lines.append("No Coefficients")
    else:
        singularity_note = f" ({aliased.sum()} not defined because of singularities)" if aliased.any() else ""
        lines += [f"Coefficients:{singularity_note}", *format_coefficient_lines(coefficients, aliased, _MODEL_DIGITS)]

    sigma_text = format_number(round_significant(sigma, _MODEL_DIGITS))
    lines += ["", f"Residual standard error: {sigma_text} on {df_residual} degrees of freedom"]
    if dropped:
        lines.append(f"  ({dropped} observation{'s' if dropped > 1 else ''} deleted due to missingness)")
    if f_statistic is not None:
        f_value, df_model, df_error = f_statistic
        r_squared_text = format_statistic(r_squared, _MODEL_DIGITS)
        adj_r_squared_text = format_statistic(adj_r_squared, _MODEL_DIGITS)
        f_text = format_statistic(f_value, _MODEL_DIGITS)
        # R stores these degrees of freedom as doubles, so 100000 prints as 1e+05.
        df_text = f"{format_number(df_model)} and {format_number(df_error)}"
        [p_value_text] = format_p_values([f_p_value], _MODEL_DIGITS)
        lines += [
            f"Multiple R-squared:  {r_squared_text},\tAdjusted R-squared:  {adj_r_squared_text} ",
            f"F-statistic: {f_text} on {df_text} DF,  p-value: {p_value_text}",
        ]
    return "\n".join([*lines, ""])


def format_anova(heading: str, table: pd.DataFrame, headers: Headers | None = None) -> str:
    """Return the text that R prints for a table of F tests below `heading`. `headers` selects and names columns."""
    return "\n".join([*_split_escaped_lines(heading), *format_anova_lines(table, _ANOVA_DIGITS, headers)])


def _format_call_lines(call: str) -> list[str]:
    return ["", "Call:", *_split_escaped_lines(call), ""]


def _split_escaped_lines(text: str) -> list[str]:
    return [escape_unprintable(line) for line in text.split("\n")]


def _format_residual_lines(residuals: pd.Series, df_residual: int, rank: int) -> list[str]:
    if df_residual == 0:
        return [f"ALL {rank} residuals are 0: no residual degrees of freedom!"]
    if df_residual <= MAX_DF_FOR_RESIDUAL_LIST:
        return format_vector_lines(format_labels(residuals.index), format_numbers(residuals, _MODEL_DIGITS))
    quartiles = np.quantile(residuals.to_numpy(dtype=float), [0, 0.25, 0.5, 0.75, 1]).tolist()
    cells = format_numbers(zap_small(quartiles, _MODEL_DIGITS + 1), _MODEL_DIGITS)
    return format_vector_lines(["Min", "1Q", "Median", "3Q", "Max"], cells)
