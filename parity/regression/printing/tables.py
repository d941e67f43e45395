"""The formatting of coefficient tables and analysis-of-variance tables."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from parity.regression.printing.digits import format_numbers, format_p_values, round_decimals, zap_small
from parity.regression.printing.layout import Column, format_labels, format_matrix_lines

_SIGNIFICANCE_CODES = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_SIGNIFICANCE_LEGEND = "Signif. codes:  0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"

_COMMON_HEADERS = {"df": "Df", "rss": "RSS", "p_value": "Pr(>F)"}
_SEQUENTIAL_HEADERS = _COMMON_HEADERS | {"sum_sq": "Sum Sq", "mean_sq": "Mean Sq", "f_value": "F value"}
_NESTED_HEADERS = _COMMON_HEADERS | {"res_df": "Res.Df", "sum_sq": "Sum of Sq", "f_value": "F"}
_DROP1_HEADERS = _COMMON_HEADERS | {"sum_sq": "Sum of Sq", "aic": "AIC", "f_value": "F value"}

type Headers = Mapping[str, str]  # R's header for each column that is printed, in order

MARGINAL_HEADERS: Headers = {"sum_sq": "Sum Sq", "df": "Df", "f_value": "F value", "p_value": "Pr(>F)"}
MARGINAL_WALD_HEADERS: Headers = {"df": "Df", "f_value": "F", "p_value": "Pr(>F)"}
NESTED_WALD_HEADERS: Headers = {"res_df": "Res.Df", **MARGINAL_WALD_HEADERS}


def format_coefficient_lines(coefficients: pd.DataFrame, aliased: pd.Series, digits: int) -> list[str]:
    """Format the estimable `coefficients`, with a row of NA for each coefficient that `aliased` marks."""
    aliased_mask = aliased.to_numpy(dtype=bool)
    row_count = len(aliased_mask)
    table = np.full((4, row_count), np.nan)
    table[:, ~aliased_mask] = coefficients[["estimate", "std_error", "t_value", "p_value"]].to_numpy(dtype=float).T
    estimates, std_errors, t_values, p_values = table.tolist()

    joint_texts = _format_with_common_decimals(estimates + std_errors, digits)
    formatted_columns = [
        ("Estimate", joint_texts[:row_count], estimates),
        ("Std. Error", joint_texts[row_count:], std_errors),
        ("t value", _format_test_statistics(t_values, digits), t_values),
        ("Pr(>|t|)", format_p_values(p_values, digits - 1), p_values),
    ]
    columns = [
        (header, _replace_missing_cells(texts, values, aliased_mask, "NA"))
        for header, texts, values in formatted_columns
    ]
    return _format_with_significance_codes(format_labels(aliased.index), columns, p_values)


def format_anova_lines(table: pd.DataFrame, digits: int, headers: Headers | None = None) -> list[str]:
    """Format a table of F tests. Without `headers`, its columns identify it as sequential, nested or from `drop1`."""
    headers = headers or {name: _select_headers(table)[name] for name in table.columns}
    columns: list[Column] = []
    for name in headers:
        values = table[name].to_numpy(dtype=float).tolist()
        if name == "p_value":
            texts = format_p_values(values, digits - 1)
        elif name == "f_value":
            texts = _format_test_statistics(values, digits)
        else:
            texts = format_numbers(zap_small(values, digits), digits)
        columns.append((headers[name], _replace_missing_cells(texts, values, _compute_na_mask(table, name), "")))
    p_values = table["p_value"].tolist() if "p_value" in table else []
    return _format_with_significance_codes(format_labels(table.index), columns, p_values)


def _select_headers(table: pd.DataFrame) -> dict[str, str]:
    if "mean_sq" in table:
        return _SEQUENTIAL_HEADERS
    return _NESTED_HEADERS if "res_df" in table else _DROP1_HEADERS


def _format_with_common_decimals(values: Sequence[float], digits: int) -> list[str]:
    """Format `values` with enough decimals to give the smallest nonzero magnitude `digits` significant digits."""
    if not any(map(math.isfinite, values)):  # R prints infinities as blanks when no value is finite
        return [""] * len(values)
    min_magnitude = min((abs(value) for value in values if math.isfinite(value) and value), default=1.0)
    decimals = max(1, digits - 1 - math.floor(math.log10(min_magnitude)))
    return format_numbers((round_decimals(value, decimals) for value in values), digits)


def _compute_na_mask(table: pd.DataFrame, column_name: str) -> Iterable[bool]:
    """Mark the rows to which the column does not apply.

    R prints NA (not applicable) as a blank and 0/0 as NaN. Both are NaN in `table`, so the row determines which it is.
    """
    is_test_column = column_name in {"f_value", "p_value"}
    if "mean_sq" in table:
        residual_row_index = len(table) - 1
        return [
            (is_test_column and row_index == residual_row_index) or (df == 0 and row_index != residual_row_index)
            for row_index, df in enumerate(table["df"])
        ]
    df = table["df"].astype(float)
    is_baseline_row = df.isna()
    if not is_test_column:
        return is_baseline_row
    # A larger model with a larger RSS has a negative F, unless a saturated model makes every F equal to 0/0.
    is_unsaturated_comparison = "res_df" in table and table["res_df"].min() > 0
    has_negative_f = (table["sum_sq"].astype(float) * df < 0) & is_unsaturated_comparison
    return is_baseline_row | (df == 0) | has_negative_f


def _replace_missing_cells(
    texts: Iterable[str], values: Iterable[float], na_mask: Iterable[bool], na_text: str
) -> list[str]:
    """Replace the text of each NaN in `values` with `na_text` where `na_mask` is true, and with "NaN" elsewhere."""
    cells = []
    for text, value, is_na in zip(texts, values, na_mask, strict=True):
        missing_text = na_text if is_na else "NaN"
        cells.append(missing_text if math.isnan(value) else text)
    return cells


def _format_test_statistics(values: Sequence[float], digits: int) -> list[str]:
    return format_numbers((round_decimals(value, digits - 1) for value in values), digits)


def _format_with_significance_codes(
    row_labels: Sequence[str], columns: Sequence[Column], p_values: Sequence[float]
) -> list[str]:
    """Lay out a table, adding a column of significance codes and its legend if any p-value is below 0.1."""
    if not any(p_value < 0.1 for p_value in p_values):
        return format_matrix_lines(row_labels, columns)
    codes = [_get_significance_code(p_value) for p_value in p_values]
    width = max(map(len, codes))
    code_column = ("", [code.ljust(width) for code in codes])
    return [*format_matrix_lines(row_labels, [*columns, code_column]), "---", _SIGNIFICANCE_LEGEND]


def _get_significance_code(p_value: float) -> str:
    return next((code for threshold, code in _SIGNIFICANCE_CODES if p_value <= threshold), " ")
