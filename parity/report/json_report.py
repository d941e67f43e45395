"""The report as JSON."""

import json
import math
from dataclasses import asdict, fields, is_dataclass
from typing import TYPE_CHECKING

from parity.core.finding import Finding, count_verdicts, get_exit_status
from parity.quantities import QUANTITIES
from parity.report.coverage import serialize_coverage
from parity.report.published import count_certified_digits
from parity.report.run import Run

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

FORMAT = 1


def render_json_report(run: Run) -> str:
    """Render the findings of `run` and their summary as a JSON document."""
    certified_digits = [
        {"case": case, "subject": digits.subject, "reference": digits.reference}
        for case, digits in count_certified_digits(run).items()
    ]
    optional_sections = {
        "read_csv": run.read_csv_notice,
        "coverage": run.coverage and serialize_coverage(run.coverage, run.findings),
    }
    return format_strict_json(
        {
            "format": FORMAT,
            "exit_status": get_exit_status(run.findings),
            "subjects": [subject.name for subject in run.subjects],
            "references": run.references,
            "target": asdict(run.target) | {"description": run.target.format_description()},
            "versions": run.get_versions(),
            "counts": count_verdicts(run.findings),
            "certified_digits": certified_digits,
            "correct_digits": list(run.digit_ranges),
            "findings": [_serialize_finding(finding) for finding in run.findings],
        }
        | {key: section for key, section in optional_sections.items() if section}
    )


def format_strict_json(value: object) -> str:
    """Serialize `value` as standard JSON: NaN becomes null, and the infinities become "Inf" and "-Inf"."""
    return json.dumps(_convert_to_json_types(value), allow_nan=False, indent=1) + "\n"


def _serialize_finding(finding: Finding) -> dict[str, object]:
    record = _get_nonempty_fields(finding)
    if finding.quantity in QUANTITIES:
        record["stage"] = QUANTITIES[finding.quantity].stage
    return record


def _convert_to_json_types(value: object) -> object:
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, float) and math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    if isinstance(value, dict):
        return {key: _convert_to_json_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_convert_to_json_types(item) for item in value]
    if is_dataclass(value) and not isinstance(value, type):
        return _convert_to_json_types(_get_nonempty_fields(value))
    return value


def _get_nonempty_fields(instance: DataclassInstance) -> dict[str, object]:
    values = {field.name: getattr(instance, field.name) for field in fields(instance)}
    return {name: value for name, value in values.items() if value is not None and value is not False and value != ""}
