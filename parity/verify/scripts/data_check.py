"""The comparison of the data that a port fitted with the data that R fitted."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from parity.core.finding import Finding, Verdict
from parity.core.script import PortModel, ScriptModel
from parity.verify.comparison import find_kept_columns
from parity.verify.diagnosis.rules import INAPPLICABLE_RULE_ERRORS
from parity.verify.scripts import causes
from parity.verify.scripts.causes import Explanation, format_names
from parity.verify.scripts.column_matching import Column, normalize_label
from parity.verify.scripts.data_alignment import DataAlignment
from parity.verify.scripts.design_causes import explain_design, explain_offset, explain_response
from parity.verify.scripts.factor_causes import find_mislabelled_columns
from parity.verify.scripts.row_causes import explain_rows
from parity.verify.scripts.value_causes import explain_weights

DATA_QUANTITIES = ("rows", "names", "design", "response", "weights", "offset")
_PREREQUISITES = {"names": "rows", "offset": "response"}

type _Difference = tuple[str, Explanation | None]


def check_data(model: ScriptModel, port: PortModel, alignment: DataAlignment, subject_name: str) -> list[Finding]:
    """Return a finding for the rows, names, design and response, and for any weights and offset.

    The findings show counts and labels, but no values of the data.
    """
    with np.errstate(all="ignore"):
        differences = _find_differences(model, port, alignment)
    quantities = list(DATA_QUANTITIES[:4])
    quantities += [
        name for name in DATA_QUANTITIES[4:] if any(getattr(data, name) is not None for data in (model.data, port.data))
    ]
    findings: list[Finding] = []
    for quantity in quantities:
        finding = Finding(model.name, quantity, Verdict.AGREES, subject_name, model.result.source)
        if quantity in differences:
            note, explanation = differences[quantity]
            cause = explanation.cause if explanation else None
            note = f"{note}; {explanation.detail}" if explanation and explanation.detail else note
            finding = replace(finding, verdict=Verdict.DIFFERS, note=note, cause=cause)
            roots = (
                earlier
                for earlier in findings
                if earlier.fails and (earlier.quantity == "rows" or (cause and earlier.cause == cause))
            )
            if root := next(roots, None):
                finding = replace(finding, follows_from=root.quantity, cause=root.cause)
        elif _PREREQUISITES.get(quantity) in differences:
            note = f"it cannot be compared apart from `{_PREREQUISITES[quantity]}`, which differs"
            finding = replace(finding, verdict=Verdict.UNSUPPORTED, note=note)
        findings.append(finding)
    return findings


def _try_explain[**Parameters](
    explain: Callable[Parameters, Explanation | None], *args: Parameters.args, **kwargs: Parameters.kwargs
) -> Explanation | None:
    """Return no cause where the data is too degenerate to confirm one, as with NaN in the port's columns."""
    try:
        return explain(*args, **kwargs)
    except INAPPLICABLE_RULE_ERRORS:
        return None


def lacks_only_aliased_columns(model: ScriptModel, alignment: DataAlignment) -> bool:
    """Return whether the port's columns are R's, other than any for which R gives NA."""
    has_kept_columns = alignment.column_matches.keys() >= set(find_kept_columns(model.result.values))
    return has_kept_columns and not alignment.unmatched_port_columns


def _find_differences(model: ScriptModel, port: PortModel, alignment: DataAlignment) -> dict[str, _Difference]:
    r_data, port_data = alignment.r, alignment.port
    if alignment.row_order is None:
        note = (
            f"the port has {alignment.all_port.row_count} rows and R has {alignment.all_r.row_count}: "
            f"{len(alignment.extra_rows)} only in the port, {len(alignment.lost_rows)} only in R"
        )
        explanation = _try_explain(explain_rows, model, port.data, alignment)
        # Other rows change every mean, level and polynomial, so the columns cannot be judged apart from them.
        consequence: _Difference = ("it has other rows", None)
        return dict.fromkeys(DATA_QUANTITIES[2:], consequence) | {"rows": (note, explanation)}
    differences: dict[str, _Difference] = {}
    if not lacks_only_aliased_columns(model, alignment):
        differences |= _describe_columns(model, port, alignment)
    elif not _has_positional_labels(port) and (labels := find_mislabelled_columns(model, alignment)):
        note = f"the values under {format_names(labels)} have another label in R"
        differences["names"] = note, Explanation(causes.SWAPPED_LABELS, "")
    if not alignment.has_same_targets:
        if len(r_data.responses) != len(port_data.responses):
            note = f"the port has {len(port_data.responses)} responses and R has {len(r_data.responses)}"
            differences["response"] = note, None
        elif alignment.has_same_responses:
            differences["offset"] = (
                _count_differences(r_data.offset, port_data.offset),
                _try_explain(explain_offset, model, alignment),
            )
        else:
            pairs = zip(r_data.responses, port_data.responses, strict=True)
            notes = [_count_differences(first, second) for first, second in pairs if not first.matches(second.values)]
            differences["response"] = notes[0], _try_explain(explain_response, model, alignment)
    if not r_data.weights.matches(port_data.weights.values):
        note = _count_differences(r_data.weights, port_data.weights)
        differences["weights"] = note, _try_explain(explain_weights, r_data.weights, port_data.weights.values)
    return differences


def _describe_columns(model: ScriptModel, port: PortModel, alignment: DataAlignment) -> dict[str, _Difference]:
    """Report another set of columns under `names`, and other values in corresponding columns under `design`."""
    r_columns, port_columns = alignment.unmatched_r_columns, alignment.unmatched_port_columns
    explanation = _try_explain(explain_design, model, port.data, alignment)
    r_names, port_names = [column.name for column in r_columns], [column.name for column in port_columns]
    notes = []
    if r_names:
        notes.append(f"no column of the port has the values of R's {format_names(r_names)}")
    if port_names:
        notes.append(f"no column of R has the values of the port's {format_names(port_names)}")
    if len(r_columns) == len(port_columns) == 1 and normalize_label(r_names[0]) == normalize_label(port_names[0]):
        notes = [_count_differences(r_columns[0], port_columns[0])]
    if explanation and explanation.detail and len(notes) > 1:  # Reports truncate a long note.
        notes.insert(0, explanation.detail)
        explanation = replace(explanation, detail="")
    difference = "; ".join(notes), explanation
    return dict.fromkeys(("design",) if len(r_columns) == len(port_columns) else ("names", "design"), difference)


def _count_differences(r_column: Column, port_column: Column) -> str:
    changed_count = r_column.find_differences(port_column.values).sum()
    return f"`{r_column.name}` has other values in {changed_count} of {len(r_column.values)} rows"


def _has_positional_labels(port: PortModel) -> bool:
    """Return whether the library numbered the columns of an array, so that a label such as x1 names no variable."""
    numbered_labels = [label for label in port.data.column_names if label not in ("(Intercept)", "const")]
    return port.data.variables is None and all(re.fullmatch(r"[xX]\d+", label) for label in numbered_labels)
