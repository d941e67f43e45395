"""What a recording stores of an `lm` that an R script or expression gives. It holds no rows."""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from parity.core.result import QuantityValues
from parity.core.script import ModelData, ScriptModel
from parity.core.target import AccuracyTarget
from parity.data.arrays import FloatArray
from parity.design.model_arrays import build_model_arrays
from parity.quantities import QUANTITIES
from parity.references.recordings.encoding import decode_values, encode_values
from parity.references.recordings.envelope import JsonObject, RecordingError
from parity.references.recordings.private_model import PrivateContent
from parity.verify.comparison import find_kept_columns
from parity.verify.recordings.recorder import add_verified_fit, has_disclosed_row
from parity.verify.scripts.data_digests import choose_grid_bits, has_enough_rows, iterate_rounded_digests
from parity.verify.scripts.matrix_case import build_matrix_case, estimate_input_errors
from parity.verify.tolerances.bounds import compute_tolerances
from parity.verify.tolerances.error_amplification import find_max_finite

# None of these depends on a row of leverage 1.
_BASIC_QUANTITIES = ("names", "rank", "df_residual", "sigma")
_SUMMARY_QUANTITIES = (
    "coef",
    "std_error",
    "t_value",
    "p_value",
    "confint",
    "r_squared",
    "adj_r_squared",
    "f_statistic",
)
# These follow from sigma, unless there are weights: they then include the sum of the weights' logarithms.
_LIKELIHOOD_QUANTITIES = ("log_lik", "aic", "bic")
_OUTCOME_FIELDS = ("agreed", "agreed_exactly", "disputed", "unverified", "undefined", "corrected")
_VALUE_FIELDS = ("values", "uncorrected", "tolerances", "float32_tolerances")


@dataclass(frozen=True)
class RecordedPort:
    """The outcome of comparing one port's data with R's at record time.

    Attributes
    ----------
    target : str
        The options of the accuracy target of that comparison.
    exact_digest, rounded_digests
        The digests of the port's data, in its own column order. Data that differed has no rounded digests.
    column_order : list of int or None
        The index in the port's model matrix of each of R's columns, or None for one that the port lacks.
    failures : list of dict
        Empty if the data was R's. Otherwise the `quantity`, `cause` and `follows_from` of each failing finding.
    """

    target: str
    exact_digest: str
    rounded_digests: list[str]
    column_order: list[int | None]
    failures: list[JsonObject]


@dataclass(frozen=True)
class ModelPayload:
    """The content of the recording of one model.

    Attributes
    ----------
    structure : dict
        The formula, its terms and their columns, the aliased columns, `tol`, and the numbers of rows and responses.
    values, uncorrected, fault
        As for `ReferenceResult`, limited to the quantities of a printed summary.
    tolerances, float32_tolerances : QuantityValues
        The derived tolerances of `values`, to three digits. Empty if the coefficients are not stored.
    error_exponents : list of int or None
        For each column and then each response, the binary exponent of its evaluation error relative to its maximum.
    outcomes : dict of str to list of str
        The names of R's quantities by the outcome of their comparison with the oracle, as in `PrivateContent`.
    oracle_error : str
        Why the oracle cannot stand in for R, if it cannot.
    grid_bits, data_digests
        The resolution and the rounded digests of R's data, with its aliased columns and with zeros in their place.
    """

    source: str
    structure: JsonObject
    values: QuantityValues
    uncorrected: QuantityValues
    fault: str
    tolerances: QuantityValues
    float32_tolerances: QuantityValues
    error_exponents: list[int | None]
    outcomes: dict[str, list[str]]
    oracle_error: str
    grid_bits: int
    data_digests: list[str]
    ports: list[RecordedPort]

    def encode(self) -> JsonObject:
        """Return the JSON form."""
        return asdict(self) | {name: encode_values(getattr(self, name)) for name in _VALUE_FIELDS}

    @classmethod
    def decode(cls, content: JsonObject) -> Self:
        """Invert `encode`."""
        fields: JsonObject = content | {name: decode_values(content[name]) for name in _VALUE_FIELDS}
        fields["ports"] = [RecordedPort(**port) for port in content["ports"]]
        return cls(**fields)

    def compute_input_errors(self, data: ModelData) -> FloatArray:
        """Return the absolute evaluation error of each column and response of `data`, which has R's columns."""
        relative_errors = [0.0 if exponent is None else 2.0**exponent for exponent in self.error_exponents]
        return np.asarray(relative_errors * _find_input_maxima(data))


def summarize_model(model: ScriptModel) -> ModelPayload:
    """Compare R's values with the oracle's on R's own rows, and return what may be stored of `model`."""
    input_errors = estimate_input_errors(model)
    case, result = build_matrix_case(model, input_errors), model.result
    arrays, kept_columns = build_model_arrays(case), find_kept_columns(result.values)
    stored_names = list(_BASIC_QUANTITIES)
    tolerances: dict[str, QuantityValues] = {"float64": {}, "float32": {}}
    # A tolerance depends on the norm of the response, so it too can disclose a row of leverage 1.
    if not has_disclosed_row(arrays, kept_columns):
        stored_names += [*_SUMMARY_QUANTITIES, *(_LIKELIHOOD_QUANTITIES if model.data.weights is None else ())]
        real_names = [name for name in stored_names if name in result.values and QUANTITIES[name].kind == "real"]
        for precision in tolerances:
            derived = compute_tolerances(arrays, kept_columns, real_names, AccuracyTarget(precision=precision))
            tolerances[precision] = {name: _round_to_three_digits(derived[name]) for name in real_names}
    content, oracle_error = PrivateContent(""), ""
    try:
        content = add_verified_fit(content, case, result)
    except RecordingError as error:  # bare values do not need the oracle
        oracle_error = str(error)
    grid_bits = choose_grid_bits(model.data, input_errors)
    return ModelPayload(
        source=f"{result.source.removesuffix(', live')}, recorded",
        structure=_describe_structure(model, kept_columns),
        values={name: result.values[name] for name in stored_names if name in result.values},
        uncorrected={name: result.uncorrected[name] for name in stored_names if name in result.uncorrected},
        fault=result.fault,
        tolerances=tolerances["float64"],
        float32_tolerances=tolerances["float32"],
        error_exponents=_compute_error_exponents(model.data, input_errors),
        outcomes={name: getattr(content, name) for name in _OUTCOME_FIELDS},
        oracle_error=oracle_error,
        grid_bits=grid_bits,
        data_digests=_compute_data_digests(model.data, kept_columns, grid_bits),
        ports=[],
    )


def _describe_structure(model: ScriptModel, kept_columns: list[int]) -> JsonObject:
    inputs = model.result.inputs
    return {
        "formula": model.formula,
        "term_labels": list(model.term_labels),
        "has_intercept": bool(model.has_intercept),
        "has_weights": model.data.weights is not None,
        "has_offset": model.data.offset is not None,
        "column_terms": np.ravel(inputs["column_terms"]).astype(int).tolist(),
        "droppable_terms": np.ravel(inputs.get("droppable_terms", ())).astype(int).tolist(),
        "kept_columns": kept_columns,
        "tol": float(model.tol),
        "row_count": len(model.data.design),
        "response_count": len(np.atleast_2d(model.data.response.T)),
    }


def _round_to_three_digits(values: FloatArray) -> FloatArray:
    return np.array([float(f"{value:.2e}") for value in np.ravel(values)]).reshape(np.shape(values))


def _find_input_maxima(data: ModelData) -> FloatArray:
    return np.append(find_max_finite(data.design), find_max_finite(data.response))


def _compute_error_exponents(data: ModelData, input_errors: FloatArray) -> list[int | None]:
    """Make each error relative, because an absolute one is proportional to a single value: the column's maximum."""
    return [
        int(np.ceil(np.log2(error / maximum))) if error and maximum else None
        for error, maximum in zip(input_errors, _find_input_maxima(data), strict=True)
    ]


def _compute_data_digests(data: ModelData, kept_columns: list[int], grid_bits: int) -> list[str]:
    if not has_enough_rows(data):
        return []
    digests = list(iterate_rounded_digests(data, grid_bits))
    is_kept = np.isin(np.arange(data.design.shape[1]), kept_columns)
    if not is_kept.all():  # some libraries drop aliased columns
        digests += iterate_rounded_digests(replace(data, design=np.where(is_kept, data.design, 0)), grid_bits)
    return digests
