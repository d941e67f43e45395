"""`tabulate_fits` and its result."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from numbers import Integral, Real
from textwrap import TextWrapper
from typing import Any, overload

from parity.core.covariance import CovarianceLike
from parity.errors import ParityError
from parity.regression.lm.fit import Fit
from parity.regression.lm.summary import Summary
from parity.regression.tabulation.cells import Cell, NumberCell, Row, TableContent, round_number
from parity.regression.tabulation.formats import format_html, format_latex, format_markdown, format_text

_FORMATTERS = {"text": format_text, "markdown": format_markdown, "html": format_html, "latex": format_latex}
_MAX_DIGITS = 17
_DESCRIPTION_WRAPPER = TextWrapper(18, break_long_words=False, break_on_hyphens=False)
_DEFAULT_SIGNIFICANCE_LEVELS = (0.05, 0.01, 0.001)

type Fits = Fit | Iterable[Fit] | Mapping[Any, Fit]
type Covariances = CovarianceLike | Sequence[CovarianceLike] | Mapping[Any, CovarianceLike]
type _CoefficientKey = tuple[str, int]  # the name and its occurrence, since a model can repeat a name


@dataclass(frozen=True, repr=False)
class FitTable:
    """The result of `tabulate_fits`. It prints as text, and a notebook displays it as HTML.

    Examples
    --------
    >>> import parity
    >>> table = parity.tabulate_fits([parity.lm("dist ~ speed", parity.dataset("cars"))])
    >>> print(table.to_latex().splitlines()[0])
    \\begin{tabular}{l r@{}l}
    """

    _content: TableContent

    def to_text(self) -> str:
        """Return the table as plain text, aligned for a terminal."""
        return format_text(self._content)

    def to_markdown(self) -> str:
        """Return the table as a Markdown pipe table."""
        return format_markdown(self._content)

    def to_html(self) -> str:
        """Return the table as an HTML `table` element with inline styles."""
        return format_html(self._content)

    def to_latex(self) -> str:
        """Return the table as a LaTeX `tabular` environment, which needs no package."""
        return format_latex(self._content)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


@dataclass(frozen=True, eq=False)
class _ModelColumn:
    """One response of one fit."""

    title: str
    response_name: str
    row_count: int
    summary: Summary


@overload
def tabulate_fits(
    fits: Fits,
    *,
    covariance: Covariances = ...,
    digits: int = ...,
    significance_levels: Iterable[float] = ...,
    format: None = ...,
) -> FitTable: ...
@overload
def tabulate_fits(
    fits: Fits,
    *,
    covariance: Covariances = ...,
    digits: int = ...,
    significance_levels: Iterable[float] = ...,
    format: str,
) -> str: ...
def tabulate_fits(
    fits: Fits,
    *,
    covariance: Covariances = None,
    digits: int = 3,
    significance_levels: Iterable[float] = _DEFAULT_SIGNIFICANCE_LEVELS,
    format: str | None = None,
) -> FitTable | str:
    """Tabulate the estimates, standard errors and statistics of several fits side by side.

    Parameters
    ----------
    fits : sequence or mapping of Fit
        The models. The keys of a mapping are the column titles. A fit has one column for each response.
    covariance : str, ClusterCovariance, NeweyWestCovariance, list or mapping, optional
        The estimator of the standard errors, as for `Fit.summary`: one for all fits, a list with one for each fit,
        or a mapping with keys of `fits`. None, or an absent key, selects the classical estimator.
    digits : int
        The number of decimals. A small number gets more, so that it shows two significant digits. Magnitudes below
        1e-4 or from 1e9 are in scientific notation, with `digits` significant digits.
    significance_levels : iterable of float
        An estimate gets one star for each level that its p-value is below.
    format : {"text", "markdown", "html", "latex"}, optional
        Return a string in this format instead of a `FitTable`.

    Returns
    -------
    FitTable or str
        The table. An aliased coefficient is shown as "aliased", and one that a model lacks is blank.

    Raises
    ------
    ParityError
        If `fits` is empty or holds something other than a `Fit`, or if an option is invalid.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
    >>> lines = parity.tabulate_fits([fit, fit], covariance=[None, "HC3"]).to_text().splitlines()
    >>> lines[6].split(), lines[7].split()
    (['speed', '3.932***', '3.932***'], ['(0.416)', '(0.428)'])
    """
    if format is not None and not (isinstance(format, str) and format in _FORMATTERS):
        raise ParityError(f"format must be one of {', '.join(map(repr, _FORMATTERS))}, not {format!r}")
    if isinstance(digits, bool) or not isinstance(digits, Integral) or not 0 <= digits <= _MAX_DIGITS:
        raise ParityError(f"digits must be an integer from 0 to {_MAX_DIGITS}, not {digits!r}")
    levels = _parse_significance_levels(significance_levels)
    fit_by_title = _parse_fits(fits)
    covariances = _list_covariances(covariance, list(fit_by_title))
    columns = []
    for (title, fit), fit_covariance in zip(fit_by_title.items(), covariances, strict=True):
        try:
            columns += _summarize_fit(str(title), fit, fit_covariance)
        except ParityError as error:
            raise type(error)(f"model {str(title)!r}: {error}") from None
    header = (
        Row("", tuple(column.title for column in columns)),
        Row("", tuple(column.response_name for column in columns)),
    )
    coefficient_rows = _build_coefficient_rows(columns, int(digits), levels)
    content = TableContent(header, coefficient_rows, _build_statistic_rows(columns, int(digits)), levels)
    return FitTable(content) if format is None else _FORMATTERS[format](content)


def _parse_significance_levels(significance_levels: object) -> tuple[float, ...]:
    levels: list[Any] = list(significance_levels) if isinstance(significance_levels, Iterable) else [None]
    if not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise ParityError(f"significance_levels must be a list of numbers between 0 and 1, not {significance_levels!r}")
    return tuple(sorted(set(map(float, levels)), reverse=True))


def _parse_fits(fits: Fits) -> dict[Any, Fit]:
    if isinstance(fits, Mapping):
        fit_by_title = dict(fits)
    else:
        fit_list = fits if isinstance(fits, Iterable) else [fits]
        fit_by_title = {f"({number})": fit for number, fit in enumerate(fit_list, 1)}
    if not fit_by_title:
        raise ParityError("fits is empty: pass at least one result of parity.lm or parity.lm_fit")
    for title, fit in fit_by_title.items():
        if not isinstance(fit, Fit):
            raise ParityError(
                f"model {str(title)!r} must be a result of parity.lm or parity.lm_fit, not {type(fit).__name__}"
            )
    return fit_by_title


def _list_covariances(covariance: Covariances, titles: Sequence[Any]) -> Sequence[CovarianceLike]:
    """Return the `covariance` argument of each fit."""
    if isinstance(covariance, Mapping):
        if unknown_keys := [key for key in covariance if key not in titles]:
            raise ParityError(f"covariance has the key {unknown_keys[0]!r}, but the models are {titles}")
        return [covariance.get(title) for title in titles]
    if isinstance(covariance, str) or not isinstance(covariance, Sequence):
        return [covariance] * len(titles)
    if len(covariance) != len(titles):
        raise ParityError(f"covariance has length {len(covariance)}, but fits has length {len(titles)}")
    return covariance


def _summarize_fit(title: str, fit: Fit, covariance: CovarianceLike) -> list[_ModelColumn]:
    result = fit.summary(covariance=covariance)
    summaries = {fit.response_name: result} if isinstance(result, Summary) else result
    return [_ModelColumn(title, name, fit.nobs, summary) for name, summary in summaries.items()]


def _build_coefficient_rows(columns: Sequence[_ModelColumn], digits: int, levels: Sequence[float]) -> tuple[Row, ...]:
    """Return a row of estimates and a row of standard errors for each coefficient, in order of first occurrence."""
    cells_by_column = [_build_coefficient_cells(column.summary, digits, levels) for column in columns]
    rows = []
    for key in dict.fromkeys(key for cells in cells_by_column for key in cells):
        estimates, std_errors = zip(*(cells.get(key, ("", "")) for cells in cells_by_column), strict=True)
        rows.append(Row(key[0], estimates))
        if any(std_errors):
            rows.append(Row("", std_errors))
    return tuple(rows)


def _build_coefficient_cells(
    summary: Summary, digits: int, levels: Sequence[float]
) -> dict[_CoefficientKey, tuple[Cell, Cell]]:
    estimable_rows = iter(summary.coefficients[["estimate", "std_error", "p_value"]].to_numpy().tolist())
    occurrence_counts: Counter[str] = Counter()
    cells: dict[_CoefficientKey, tuple[Cell, Cell]] = {}
    for name, is_aliased in zip(summary.aliased.index, summary.aliased, strict=True):
        occurrence_counts[name] += 1
        key = (name, occurrence_counts[name])
        if is_aliased:
            cells[key] = ("aliased", "")
            continue
        estimate, std_error, p_value = next(estimable_rows)
        cells[key] = (
            replace(round_number(estimate, digits), star_count=sum(p_value < level for level in levels)),
            replace(round_number(std_error, digits), is_parenthesized=True),
        )
    return cells


def _build_statistic_rows(columns: Sequence[_ModelColumn], digits: int) -> tuple[Row, ...]:
    rows = [Row("n", tuple(NumberCell(str(column.row_count)) for column in columns))]
    for label, name in {"R²": "r_squared", "Adjusted R²": "adj_r_squared", "Residual std. error": "sigma"}.items():
        rows.append(Row(label, tuple(round_number(getattr(column.summary, name), digits) for column in columns)))
    descriptions = [column.summary.covariance_description for column in columns]
    if any(descriptions):
        wrapped_descriptions = [_DESCRIPTION_WRAPPER.wrap(description or "classical") for description in descriptions]
        for line_index, cells in enumerate(zip_longest(*wrapped_descriptions, fillvalue="")):
            rows.append(Row("" if line_index else "Std. errors", cells))
    return tuple(rows)
