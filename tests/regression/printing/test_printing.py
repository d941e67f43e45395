"""The formatters reproduce R's printed text from R's numbers. `r_scripts/printing.R` records both."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

from parity.regression.printing import format_anova, format_fit, format_summary

RECORDINGS_DIRECTORY = Path(__file__).parent / "printed"

type Record = dict[str, Any]


def parse_floats(values: list[float | str]) -> np.ndarray:
    return np.array([float(value) for value in values])


def format_fit_record(record: Record) -> str:
    coef, names, responses = parse_floats(record["coef"]), record["names"], record["responses"]
    if responses is None:
        return format_fit(record["call"], pd.Series(coef, names))
    return format_fit(record["call"], pd.DataFrame(coef.reshape(len(names), len(responses)), names, responses))


def format_summary_record(record: Record) -> str:
    aliased = pd.Series(record["aliased"], record["names"], dtype=bool)
    columns = {name: parse_floats(values) for name, values in record["coefficients"].items()}
    f_statistic = record["f_statistic"]
    return format_summary(
        record["call"],
        residuals=pd.Series(parse_floats(record["residuals"]), record["rows"]),
        weighted=record["weighted"],
        coefficients=pd.DataFrame(columns, aliased.index[~aliased]),
        aliased=aliased,
        sigma=float(record["sigma"]),
        df_residual=record["df_residual"],
        r_squared=float(record["r_squared"]),
        adj_r_squared=float(record["adj_r_squared"]),
        f_statistic=f_statistic and (float(f_statistic[0]), *f_statistic[1:]),
        f_p_value=float(record["f_p_value"]),
        dropped=record["dropped"],
    )


def format_anova_record(record: Record) -> str:
    columns = {name: parse_floats(values) for name, values in record["table"].items()}
    return format_anova(record["heading"], pd.DataFrame(columns, record["rows"]))


FORMATTERS = {"fit": format_fit_record, "summary": format_summary_record, "anova": format_anova_record}


def load_record(path: Path) -> Record:
    return json.loads(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("path", sorted(RECORDINGS_DIRECTORY.glob("*.json")), ids=lambda path: path.stem)
def test_formatted_text_matches_r(path: Path) -> None:
    record = load_record(path)
    assert FORMATTERS[record["kind"]](record).split("\n") == record["printed"]


def test_every_formatter_has_recordings() -> None:
    assert {load_record(path)["kind"] for path in RECORDINGS_DIRECTORY.glob("*.json")} == set(FORMATTERS)


def test_control_characters_in_calls_and_headings_are_escaped() -> None:
    fit = load_record(RECORDINGS_DIRECTORY / "fit_aliased.json") | {"call": "lm(\x1b[2J)"}
    anova = load_record(RECORDINGS_DIRECTORY / "anova_iris.json") | {"heading": "Response: \x1b[2J"}
    assert "lm(\\033[2J)" in format_fit_record(fit)
    assert "Response: \\033[2J" in format_anova_record(anova)
