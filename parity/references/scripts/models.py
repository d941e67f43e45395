"""The decoding of the fits that `r_scripts/capture_models.R` describes."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.result import ReferenceResult
from parity.core.script import ModelData, ScriptModel, SourceLocation
from parity.data.arrays import IndexArray
from parity.data.collation import sort_collated
from parity.references.r.live import drop_single_response_axis
from parity.references.r.serialization import Doubles, Message, RType


def decode_location(message: Message) -> SourceLocation | None:
    """Return the file and line that `message` refers to, if any."""
    location = message["location"]
    return SourceLocation(Path(location["path"][0]), int(location["line"][0])) if location.get("path") else None


def decode_models(messages: Sequence[Message], script_path: Path, r_version: str) -> tuple[ScriptModel, ...]:
    """Return a script's models, each named by a variable or else by its line, with `#2` and so on for repeats."""
    use_counts = Counter(name for message in messages for name in message["about"]["variable_names"])
    label_counts: Counter[str] = Counter()
    models = []
    for message in messages:
        location = decode_location(message)
        assert location is not None
        line_label = f"line {location.line}"
        if location.path != script_path:
            line_label = f"{location.path.name} {line_label}"
        label = min(message["about"]["variable_names"], key=use_counts.__getitem__, default=line_label)
        label_counts[label] += 1
        name = label if label_counts[label] == 1 else f"{label} #{label_counts[label]}"
        models.append(decode_model(message, name, location, r_version))
    return tuple(models)


def decode_model(message: Message, name: str, location: SourceLocation, r_version: str) -> ScriptModel:
    """Return the model that `message` describes."""
    about, inputs = message["about"], message["inputs"]
    values = drop_single_response_axis(message["values"])
    row_labels = about["row_labels"]
    data = ModelData(
        column_names=values["names"],
        design=values["design"],
        response=values["response"].reshape(len(row_labels), -1),
        weights=inputs.get("weights"),
        offset=inputs.get("offset"),
        variables=_decode_table(message, "variables") if message["variables"]["names"] else None,
        row_labels=row_labels,
    )
    has_case = bool(about["has_case"][0])
    return ScriptModel(
        name=name,
        variable_names=about["variable_names"],
        location=location,
        formula=about["formula"][0],
        data=data,
        model_frame=_decode_table(message, "frame"),
        term_labels=about["term_labels"],
        has_intercept=bool(about["has_intercept"][0]),
        tol=float(about["tol"][0]),
        result=ReferenceResult(values, source=f"R {r_version}, live", inputs=inputs),
        case=_decode_case(message, name) if has_case else None,
        case_rows=about["case_rows"].astype(np.intp) - 1 if has_case else None,
        unused_columns=_decode_table(message, "unused") if message["unused"]["names"] else None,
    )


def _decode_case(message: Message, name: str) -> Case:
    contrasts: dict[str, Any] = {}
    for factor_name, contrast in message["contrasts"].items():
        if isinstance(contrast, tuple):
            contrasts[factor_name] = contrast[0]
        elif labels := message["contrast_labels"][factor_name]:
            contrasts[factor_name] = pd.DataFrame(contrast, columns=list(labels))
        else:
            contrasts[factor_name] = contrast
    return Case(
        name,
        message["about"]["formula"][0],
        _decode_table(message, "data"),
        contrasts=contrasts or None,
        tol=float(message["about"]["tol"][0]),
        private=True,
        **{option: code for option, (code,) in message["options"].items()},
    )


def _decode_table(message: Message, section: str) -> pd.DataFrame:
    numbers, labels = message[f"{section}_numbers"].values(), message[f"{section}_labels"].values()
    columns = map(_decode_column, map(RType, message[section]["types"]), numbers, labels, strict=True)
    names = message[section]["names"]
    if names and len(set(names)) == len(names):
        return pd.DataFrame(dict(zip(names, columns, strict=True)))
    table = pd.DataFrame(dict(enumerate(columns)))
    table.columns = pd.Index(names)
    return table


@lru_cache(maxsize=64)  # the models of a script share their factors, and pandas is slow to build a dtype
def _make_factor_dtype(labels: tuple[str, ...], is_ordered: bool) -> tuple[IndexArray, pd.CategoricalDtype]:
    """Return the code of each label followed by −1, and the dtype."""
    # The level NA of addNA() has the same label as the text "NA".
    label_codes, levels = pd.factorize(pd.Index(labels))
    return np.append(label_codes, -1), pd.CategoricalDtype(levels, is_ordered)


def _decode_column(r_type: RType, numbers: Doubles, labels: tuple[str, ...]) -> Any:
    is_missing = np.isnan(numbers)
    match r_type:
        case RType.FACTOR | RType.ORDERED | RType.TEXT:
            codes = np.where(is_missing, 0, numbers).astype(np.intp) - 1
            # Text that R's locale sorts in another order than parity does keeps R's order, as a factor.
            if r_type is RType.TEXT and list(labels) == sort_collated(labels):
                return pd.Series(np.array([*labels, None], object)[codes])
            label_codes, dtype = _make_factor_dtype(labels, r_type is RType.ORDERED)
            return pd.Categorical.from_codes(label_codes[codes], dtype=dtype)
        case RType.INTEGER:
            return pd.Series(numbers).astype("Int64") if is_missing.any() else numbers.astype(np.int64)
        case RType.LOGICAL:
            return pd.Series(numbers).astype("boolean") if is_missing.any() else numbers.astype(bool)
        case RType.DATE if np.all(is_missing | (np.abs(numbers) < 700_000) & (numbers == np.floor(numbers))):
            return pd.Series(numbers.astype("datetime64[D]").astype(object))
        case RType.TIME if np.all(is_missing | (np.abs(numbers) < 9e9)):
            return pd.to_datetime(numbers, unit="s", utc=True)
        case _:
            return numbers
