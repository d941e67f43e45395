"""The `parity fit` command."""

import sys
import warnings
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd

from parity.atomic import replace_file
from parity.cli.data_file import (
    find_read_csv_notice,
    get_reading_options,
    parse_cluster_option,
    read_data_file,
    read_model_file,
)
from parity.cli.inputs import check_outputs
from parity.cli.partitioned_file import is_partitioned, open_partitioned_file
from parity.cli.progress import show_steps, track_passes
from parity.core.covariance import ClusterCovariance, CovarianceLike, NeweyWestCovariance
from parity.core.progress import current_progress
from parity.data.names import resolve_column_name
from parity.data.vectors import Factor
from parity.errors import ParityError, ParityWarning
from parity.regression.lm.fit import Fit
from parity.regression.lm.fitting import lm
from parity.regression.lm.hypothesis import HypothesisTest
from parity.regression.lm.summary import Summaries, Summary
from parity.report.read_csv_notice import format_read_csv_notice
from parity.report.text import escape_unprintable
lazy from parity.plots import save
lazy from parity.report.json_report import format_strict_json


def run(arguments: Namespace) -> int:
    """Fit the formula to the file, print R's summary, write the requested outputs, and return the exit status."""
    check_outputs([arguments.json, arguments.plot], arguments.file, arguments.predict)
    _check_inference_options(arguments)
    with ExitStack() as exit_stack:
        exit_stack.enter_context(show_steps())
        current_progress.start_step("reading the data")
        if is_partitioned(arguments):
            data = exit_stack.enter_context(open_partitioned_file(arguments))
            exit_stack.enter_context(track_passes())
        else:
            data = read_model_file(arguments).data
            data.index += 1  # the plots name rows, and R counts them from 1
        messages, report = _build_report(arguments, data)
    for message in messages:
        print(message, file=sys.stderr)
    print(report)
    return 0


def _build_report(arguments: Namespace, data: Any) -> tuple[list[str], str]:
    """Fit the model and write the requested files. Return the lines for standard error, and the output."""
    is_in_memory = isinstance(data, pd.DataFrame)
    cluster_names = _resolve_cluster_names(arguments, data)
    covariance = _build_covariance(arguments.covariance, cluster_names)
    ss_type = arguments.ss_type or (1 if arguments.anova else None)
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", ParityWarning)
        current_progress.start_step("fitting the model")
        fit = lm(arguments.formula, data, weights=arguments.weights, subset=arguments.subset)
        _warn_of_similar_levels(fit, data[cluster_names] if is_in_memory else pd.DataFrame())
        current_progress.start_step("computing the standard errors")
        summary = fit.summary(covariance=covariance)
        current_progress.start_step("computing the tests")
        tables: dict[str, pd.Series | pd.DataFrame] = {}
        if ss_type:
            tables["anova"] = fit.anova(ss_type=ss_type, covariance=covariance)
        test = None
        if arguments.hypothesis:  # `lm` has warned of any aliased column, and the hypothesis must still be estimable
            test = fit.test_hypothesis(arguments.hypothesis, covariance=covariance, singular_ok=True)
        if arguments.predict:
            current_progress.start_step("predicting")
            if covariance is not None:
                message = "the limits of --predict use the classical covariance, not that of --covariance or --cluster"
                warnings.warn(message, ParityWarning, stacklevel=1)
            options = {name: value for name, value in get_reading_options(arguments).items() if name != "table"}
            tables["predictions"] = _predict_file(fit, arguments.predict, options)
        if arguments.plot:
            current_progress.start_step("drawing the plots")
            save(fit.plot().flat[0].figure, arguments.plot)
    current_progress.start_step("computing the residuals")
    sections = [str(summary)]
    current_progress.start_step("writing the results")
    notice = find_read_csv_notice(arguments, data) if is_in_memory else None
    if arguments.json:
        results = _build_json_results(fit, summary, tables) | _build_json_inference(arguments, summary, test)
        results |= {"read_csv": notice} if notice else {}
        replace_file(arguments.json, format_strict_json(results))
    warning_texts = dict.fromkeys(str(warning.message) for warning in caught_warnings)
    messages = [f"warning: {escape_unprintable(text)}" for text in warning_texts]
    if notice:
        messages.append(format_read_csv_notice(notice))
    if fit.state.dropped_count and (covariance is not None or not fit.df_residual):  # R then leaves the count out
        sections.append(f"({fit.state.dropped_count} observations deleted due to missingness)")
    if "anova" in tables:
        sections.append(str(tables["anova"]))
    if test is not None:
        sections.append(str(test))
    if "predictions" in tables:
        sections.append("\n" * bool(ss_type or test) + "Predictions:")
        sections.append(escape_unprintable(tables["predictions"].to_string(float_format="{:.7g}".format, na_rep="NA")))
    return messages, "\n".join(sections)


def _check_inference_options(arguments: Namespace) -> None:
    """Raise `ParityError` if the options contradict each other."""
    if arguments.cluster and arguments.covariance in ("HC4", "newey-west"):
        raise ParityError(
            f"--cluster cannot be combined with --covariance {arguments.covariance}: use HC0, HC1, HC2 or HC3"
        )
    is_sequential = arguments.ss_type == 1 or (arguments.anova and arguments.ss_type is None)
    if is_sequential and (arguments.covariance or arguments.cluster):
        option = "--cluster" if arguments.cluster else "--covariance"
        raise ParityError(f"a sequential analysis of variance cannot use {option}: pass --ss-type 2 or --ss-type 3")


def _resolve_cluster_names(arguments: Namespace, data: pd.DataFrame) -> list[str]:
    """Return the column of `data` that each `--cluster` option names."""
    column_names: list[str] = []
    for text in arguments.cluster or ():
        name, _ = parse_cluster_option(text)
        column_name = resolve_column_name(name, data.columns)
        if column_name is None:
            raise ParityError(f"--cluster: {arguments.file} has no column named {name!r}")
        if column_name in column_names:
            raise ParityError(f"--cluster names the column {column_name!r} more than once")
        column_names.append(column_name)
    return column_names


def _build_covariance(estimator_name: str | None, cluster_names: list[str]) -> CovarianceLike:
    if cluster_names:
        return ClusterCovariance(*cluster_names, hc_type=estimator_name or "HC1")
    return NeweyWestCovariance() if estimator_name == "newey-west" else estimator_name


def _warn_of_similar_levels(fit: Fit, clusters: pd.DataFrame) -> None:
    """Warn of levels such as "North" and "north.", which are more often a typing error than two labels."""
    levels_by_name = {
        str(name): [label for label in column.unique() if isinstance(label, str)] for name, column in clusters.items()
    }
    levels_by_name |= {
        name: list(value.levels) for name, value in fit.state.source.values.items() if isinstance(value, Factor)
    }
    for name, levels in levels_by_name.items():
        level_by_normalized: dict[str, str] = {}
        for level in levels:
            normalized = normalize("NFKC", level).casefold().strip(" .")
            if (first := level_by_normalized.setdefault(normalized, level)) != level:
                message = f"column {name!r} has both {first!a} and {level!a}, which are two levels, as in R"
                warnings.warn(message, ParityWarning, stacklevel=1)
                break


def _predict_file(fit: Fit, path: Path, options: dict[str, Any]) -> pd.Series | pd.DataFrame:
    """Predict the rows in `path`. Its response column is ignored, and numbers in a factor column are read as levels."""
    fitted_columns = fit.state.source.values
    labels = {name: value.levels for name, value in fitted_columns.items() if isinstance(value, Factor)}
    new = read_data_file(path, fitted_columns.keys() - labels.keys() - {fit.response_name}, options).data
    levels_by_name = {resolve_column_name(name, new.columns): levels for name, levels in labels.items()}
    for name in levels_by_name.keys() & set(new.select_dtypes("number")):
        level_by_number = pd.Series(levels_by_name[name], pd.to_numeric(levels_by_name[name], errors="coerce"))
        unambiguous = level_by_number[level_by_number.index.notna() & ~level_by_number.index.duplicated(keep=False)]
        if new[name].dropna().isin(unambiguous.index).all():
            new[name] = new[name].astype(float).map(unambiguous)
    try:
        table = fit.predict(new, interval="confidence" if fit.coef.ndim == 1 else None)
    except ParityError as error:
        raise ParityError(f"{path}: {error}") from None
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _build_json_inference(
    arguments: Namespace, summary: Summary | Summaries, test: HypothesisTest | None
) -> dict[str, Any]:
    """Return the JSON entries that only the inference options add."""
    results: dict[str, Any] = {}
    if isinstance(summary, Summary) and summary.covariance_description is not None:
        results["covariance"] = {
            "type": arguments.covariance or "HC1",
            "clusters": [parse_cluster_option(text)[0] for text in arguments.cluster or ()],
            "description": summary.covariance_description,
        }
    if arguments.ss_type:
        results["ss_type"] = arguments.ss_type
    if test is not None:
        statistics = {"statistic": test.statistic, "df": list(test.df), "p_value": test.p_value}
        results["hypothesis"] = {"restrictions": arguments.hypothesis} | statistics
    return results


def _build_json_results(fit: Fit, summary: Summary | Summaries, tables: dict[str, Any]) -> dict[str, Any]:
    def serialize_summary(summary: Summary) -> dict[str, Any]:
        results = {name: getattr(summary, name) for name in ("sigma", "r_squared", "adj_r_squared")}
        table = summary.coefficients
        statistic = summary.f_statistic
        return results | {
            "f_statistic": statistic and statistic._asdict() | {"p_value": statistic.p_value},
            "coefficients": table.reset_index(names="name").to_dict("records"),
            "aliased": summary.aliased.index[summary.aliased].tolist(),
        }

    results = {"format": 1, "formula": fit.formula, "rows_used": fit.nobs, "rows_dropped": fit.state.dropped_count}
    results["df_residual"] = fit.df_residual
    if isinstance(summary, Summary):
        results |= {"coef": fit.coef.to_dict()} | serialize_summary(summary)
    else:
        results["responses"] = {name: serialize_summary(response_summary) for name, response_summary in summary.items()}
    labels = {"anova": "term", "predictions": "row"}
    return results | {name: table.reset_index(names=labels[name]).to_dict("records") for name, table in tables.items()}
