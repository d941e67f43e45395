"""The check of one model of a port against one model of an R script: the data first, and then the fit."""

from dataclasses import replace

import numpy as np

from parity.core.finding import Finding
from parity.core.result import QuantityValues
from parity.core.script import PortModel, ScriptModel
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.data.arrays import FloatArray
from parity.design.model_arrays import suppress_numeric_warnings
from parity.quantities import QUANTITIES, Axis
from parity.subjects.estimators import COVARIANCE_QUANTITIES
from parity.verify.check import check_values
from parity.verify.comparison import Comparison
from parity.verify.elementwise import compute_absolute_error
from parity.verify.scripts.data_alignment import DataAlignment, align_data
from parity.verify.scripts.data_check import DATA_QUANTITIES, check_data
from parity.verify.scripts.matrix_case import build_matrix_case, estimate_input_errors, remove_excluded_rows
from parity.verify.scripts.value_alignment import align_values

_OTHER_TERMS_NOTE = "the port groups or orders its terms otherwise, so this table tests other hypotheses"


def align_port_model(model: ScriptModel, port: PortModel, target: AccuracyTarget = DEFAULT_TARGET) -> DataAlignment:
    """Return which rows and columns of `port` are which of R's, as `row_order` and `column_order`.

    Where the data agree, `port.data.design[row_order][:, column_order]` is R's model matrix.
    """
    errors = estimate_input_errors(model)
    column_count = len(model.data.column_names)
    return align_data(model, port.data, target, np.append(errors[:column_count], errors[column_count:].max()))


def check_port_model(
    model: ScriptModel, port: PortModel, subject_name: str, target: AccuracyTarget = DEFAULT_TARGET
) -> list[Finding]:
    """Compare a model of a port with R's, and name the cause of any difference.

    Parameters
    ----------
    model : ScriptModel
        R's model. Its name is the `case` of the findings.
    port : PortModel
        The port's counterpart.
    subject_name : str
        The `subject` of the findings.
    target : AccuracyTarget
        Applies to the data as well as to the fit.

    Returns
    -------
    list of Finding
        In stage order. If the data differ, every later difference follows from the first one in the data.
    """
    model = _remove_zero_weight_rows(remove_excluded_rows(model), port)
    alignment = align_port_model(model, port, target)
    data_findings = check_data(model, port, alignment, subject_name)
    root = next((finding for finding in data_findings if finding.fails), None)
    values, incomparable_quantities = align_values(model, port, alignment)
    if root is None:
        case = build_matrix_case(model, input_errors=_measure_input_errors(alignment))
        fit_findings = check_values(case, subject_name, values, model.result, port.library, target)
    else:
        fit_findings = _compare_consequences(model, values, root, target)
    notes = dict.fromkeys(incomparable_quantities, _OTHER_TERMS_NOTE)
    if port.estimator:
        notes |= dict.fromkeys(COVARIANCE_QUANTITIES, f"the port uses {port.estimator} errors, and R classical ones")
    return data_findings + [
        replace(finding, note=notes[finding.quantity]) if finding.quantity in notes else finding
        for finding in fit_findings
        if finding.quantity not in DATA_QUANTITIES
    ]


def _remove_zero_weight_rows(model: ScriptModel, port: PortModel) -> ScriptModel:
    """Return `model` without its rows of zero weight, if the port has only as many rows as remain.

    R ignores such rows. statsmodels counts them in its degrees of freedom, so a correct port must drop them.
    """
    data = model.data
    if data.weights is None or not len(data.weights) > np.count_nonzero(data.weights) == len(port.data.design):
        return model
    rows = np.flatnonzero(data.weights)
    values = {
        name: value[rows] if QUANTITIES[name].axes[:1] == (Axis.ROW,) else value
        for name, value in model.result.values.items()
    }
    values["rows"] = np.arange(len(rows), dtype=float)
    inputs = {
        name: value[rows] if name in ("weights", "offset") else value for name, value in model.result.inputs.items()
    }
    data = replace(
        data,
        design=data.design[rows],
        response=data.response[rows],
        weights=data.weights[rows],
        offset=None if data.offset is None else data.offset[rows],
        variables=None if data.variables is None else data.variables.iloc[rows],
        row_labels=None if data.row_labels is None else tuple(data.row_labels[row] for row in rows),
    )
    return replace(
        model,
        data=data,
        model_frame=model.model_frame.iloc[rows],
        unused_columns=None if model.unused_columns is None else model.unused_columns.iloc[rows],
        result=replace(model.result, values=values, inputs=inputs),
        case_rows=None if model.case_rows is None else model.case_rows[rows],
    )


def _measure_input_errors(alignment: DataAlignment) -> FloatArray:
    """Return the largest actual difference in each column, which is tighter than the difference that is allowed."""
    r, port = alignment.r, alignment.port
    weights = r.weights.values
    weight_error = np.max(np.abs(port.weights.values - weights) / np.where(weights > 0, weights, 1), initial=0)
    design_pairs = [
        (column, column if index is None else port.design[index])
        for column, index in zip(r.design, alignment.column_order, strict=True)
    ]
    errors = []
    for r_column, port_column in (*design_pairs, *zip(r.targets, port.targets, strict=True)):
        with np.errstate(all="ignore"):
            error = compute_absolute_error(port_column.values, r_column.values) + weight_error * np.abs(r_column.values)
        errors.append(np.max(error, initial=0, where=np.isfinite(error)))
    return np.array(errors)


def _compare_consequences(
    model: ScriptModel, values: QuantityValues, root: Finding, target: AccuracyTarget
) -> list[Finding]:
    """Compare the fit of other data with R's, and attribute each difference to `root`."""
    computed_values = {name: value for name, value in values.items() if not isinstance(value, Exception)}
    reference = replace(model.result, has_verified_design=False)  # The oracle cannot overrule R on other data.
    comparison = Comparison(build_matrix_case(model), root.subject, computed_values, reference, target)
    with suppress_numeric_warnings():
        # Data that differ may still give some of R's values, such as R² after a change of units.
        findings = list(comparison.compare_quantities())
    for index, finding in enumerate(findings):
        if not finding.fails:
            continue
        findings[index] = replace(finding, follows_from=root.quantity, cause=root.cause)
        if QUANTITIES[finding.quantity].per_row:  # Its values and its error approximate those of the data.
            findings[index] = replace(
                root, quantity=finding.quantity, follows_from=root.quantity, note="it is computed from other data"
            )
    return findings
