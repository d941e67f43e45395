"""The check that the oracle would solve the problem that R solved.

The oracle takes its inputs from parity's formula layer. Unless R confirms all of them, a fault in that layer would make
the oracle side with parity against R.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from parity.core.blocks import is_all_true
from parity.core.result import QuantityValues, ReferenceResult
from parity.data.arrays import FloatArray
from parity.data.columns import ColumnSource
from parity.design.model_arrays import ModelArrays, build_model_arrays, suppress_numeric_warnings
from parity.errors import ParityError
from parity.formula.deparse import deparse_name
from parity.quantities.hypothesis import parse_restrictions
from parity.verify.tolerances.bounds import UNIT_ROUNDOFF, compute_tolerances
from parity.verify.tolerances.error_amplification import find_max_finite


def has_reference_inputs(arrays: ModelArrays, reference: ReferenceResult) -> bool:
    """Return whether R confirms every input that the oracle takes from parity's formula layer.

    The rows, names, design and response must match those in `reference.values`, and the other inputs those in
    `reference.inputs`, within the error of evaluating them. An input that only one side has is a mismatch.
    `reference.has_verified_design` overrides the comparison unless it is None.
    """
    if reference.has_verified_design is not None:
        return reference.has_verified_design
    actual = arrays.get_input_values()
    if actual.pop("names") != reference.values.get("names"):
        return False
    expected = {name: reference.values[name] for name in actual if name in reference.values} | reference.inputs
    try:
        with suppress_numeric_warnings():
            actual |= collect_inputs(arrays)
            return actual.keys() == expected.keys() and all(
                _matches_input(arrays, name, values, np.asarray(expected[name], float))
                for name, values in actual.items()
            )
    except ParityError:  # parity cannot evaluate the new rows or the nested model
        return False


def collect_inputs(arrays: ModelArrays) -> QuantityValues:
    """Return parity's counterpart of `ReferenceResult.inputs`, which `collect_inputs` in lm.R builds."""
    column_terms = np.zeros(arrays.X.shape[1])
    for term_number, columns in enumerate(arrays.term_columns, start=1):
        column_terms[columns] += term_number
    inputs = {
        "column_terms": column_terms,
        "droppable_terms": np.array(arrays.frame.terms.droppable, float) + 1,
        "weights": arrays.weights,
        "offset": arrays.offset,
        "clusters": None if arrays.cluster_codes is None else arrays.cluster_codes.astype(float),
    }
    if (restrictions := parse_restrictions(arrays)) is not None:
        inputs["hypothesis"] = np.column_stack([restrictions.matrix, restrictions.rhs])
    if (new := arrays.new) is not None:
        inputs |= {"new_design": new.X, "new_offset": new.offset}
    if (nested := arrays.nested) is not None:
        inputs |= {"nested_design": nested.X, "nested_response": nested.Y, "nested_offset": nested.offset}
    return {name: values for name, values in inputs.items() if values is not None}


def _matches_input(arrays: ModelArrays, name: str, actual: FloatArray, expected: FloatArray) -> bool:
    if actual.shape != expected.shape:
        return False
    if is_all_true(_is_close, actual, expected, 0.0):
        return True
    if name == "weights" and ((actual == 0) != (expected == 0)).any():  # a zero weight removes its row
        return False
    return is_all_true(_is_close, actual, expected, _compute_input_tolerance(arrays, name, actual))


def _is_close(actual: FloatArray, expected: FloatArray, tolerance: FloatArray | float) -> NDArray[np.bool_]:
    error = abs(actual - expected)
    is_identical = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.asarray(is_identical | (np.isfinite(error) & (error <= tolerance)))


def _compute_input_tolerance(arrays: ModelArrays, name: str, values: FloatArray) -> FloatArray | float:
    """Return how far two correct evaluations of the input `name` may differ."""
    match name:
        case "design" | "response":
            return compute_tolerances(arrays, [], ())[name].reshape(values.shape)
        case "weights":
            return _compute_sum_error(arrays, _list_option_code(arrays, arrays.case.weights))
        case "offset":
            terms = arrays.frame.terms
            summands = [terms.variables[index].text for index in terms.offsets]
            return _compute_sum_error(arrays, summands + _list_option_code(arrays, arrays.case.offset))
        case "new_design" | "new_offset":
            fitted_values = arrays.X if name == "new_design" else arrays.offset
            assert fitted_values is not None
            tolerance = _compute_input_tolerance(arrays, name.removeprefix("new_"), fitted_values)
            # The error is relative to the largest value of a column, which a new row may exceed.
            fitted_maxima = find_max_finite(fitted_values)
            growth = np.where(fitted_maxima > 0, np.maximum(find_max_finite(values) / fitted_maxima, 1), 1)
            return find_max_finite(np.broadcast_to(tolerance, fitted_values.shape)) * growth
        case "nested_design" | "nested_response" | "nested_offset":
            assert arrays.nested is not None
            return _compute_input_tolerance(arrays.nested, name.removeprefix("nested_"), values)
    return 0.0


def _list_option_code(arrays: ModelArrays, option: str | None) -> list[str]:
    if not option:
        return []
    return [deparse_name(option) if option in ColumnSource(arrays.case.data).names else option]


def _compute_sum_error(arrays: ModelArrays, summands: list[str]) -> float:
    """Return the evaluation error of a sum of R expressions: that of each as a response, and that of the additions."""
    error = 0.0
    for code in summands:
        case = replace(arrays.case, formula=f"I({code}\n) ~ 0", weights=None, offset=None, contrasts=None, nested=None)
        summand = build_model_arrays(replace(case, new=None, na_action="omit"))
        error += float(find_max_finite(compute_tolerances(summand, [], ())["response"]))
        error += 2 * (len(summands) - 1) * UNIT_ROUNDOFF * float(find_max_finite(summand.Y[:, 0]))
    return error
