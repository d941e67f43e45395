"""The recording of a model without its rows, after R has confirmed the oracle's values row by row."""

from dataclasses import replace

import numpy as np

from parity.core.blocks import compute_q_factor, map_rows
from parity.core.case import Case
from parity.core.result import QuantityValues, ReferenceResult
from parity.design.model_arrays import ModelArrays, build_model_arrays, suppress_numeric_warnings
from parity.quantities import QUANTITIES
from parity.references.exact.oracle import compute_exact_result, is_within_limits
from parity.references.oracle import compute_oracle_result
from parity.references.recordings.catalog_recordings import build_public_recording, wrap_content
from parity.references.recordings.digests import (
    compute_design_digest,
    compute_rounded_data_digest,
    list_applicable_quantities,
)
from parity.references.recordings.envelope import Recording, RecordingError
from parity.references.recordings.private_model import KIND, LIVE_R_ADVICE, PrivateContent
from parity.verify.comparison import find_kept_columns
from parity.verify.elementwise import is_within_tolerance
from parity.verify.input_check import has_reference_inputs
from parity.verify.tolerances.bounds import compute_tolerances
from parity.verify.tolerances.error_amplification import find_max_finite
lazy from parity.references.r.live import get_live_r

_REFUSALS = ("refusal", "predict_refusal")
_MAX_LEVERAGE = 0.99  # above this, a row's fitted value is practically its response


def record_case(case: Case, *, is_public: bool = False) -> Recording:
    """Run live R on `case`, and return a recording that holds no rows unless `is_public`.

    Raises
    ------
    RecordingError
        If a recording without rows could not stand in for R, because the oracle solves another problem.
    """
    live_r = get_live_r()
    result = live_r.compute_result(case)
    if is_public:
        return build_public_recording(case, result, live_r.version)
    content = PrivateContent(compute_rounded_data_digest(case), refused=[*filter(result.values.get, _REFUSALS)])
    if "refusal" not in result.values:
        with suppress_numeric_warnings():
            content = add_verified_fit(content, case, result)
    return wrap_content(KIND, case, result, live_r.version, content.encode())


def add_verified_fit(content: PrivateContent, case: Case, result: ReferenceResult) -> PrivateContent:
    """Compare R's `result` with the oracle, and add the outcome and the values that disclose no row to `content`."""

    def make_error(problem: str) -> RecordingError:
        return RecordingError(f"R's answer for {case.name} cannot be recorded, because {problem}: {LIVE_R_ADVICE}")

    arrays, r_values = build_model_arrays(case), result.values
    solved = compute_oracle_result(case, tuple(QUANTITIES)).values
    if solved["names"] != r_values["names"]:
        raise make_error("parity's model matrix has other columns than R's")
    kept_columns = find_kept_columns(r_values)
    tolerances = compute_tolerances(arrays, kept_columns, tuple(QUANTITIES))

    def matches_r(name: str, values: QuantityValues) -> bool:
        if name not in values or name not in r_values or np.shape(values[name]) != np.shape(r_values[name]):
            return False
        tolerance = tolerances.get(name, 0.0) if QUANTITIES[name].kind == "real" else 0.0
        return is_within_tolerance(values[name], r_values[name], tolerance)

    if not has_reference_inputs(arrays, result):
        raise make_error("parity's model matrix, or another input of the fit, is not R's")
    if find_kept_columns(solved) != kept_columns:
        raise make_error("R and parity's oracle find different columns to be collinear")

    agreed = [name for name in r_values if name not in _REFUSALS and matches_r(name, solved)]
    other_names = [name for name in r_values if name not in (*_REFUSALS, *agreed)]
    exact = compute_exact_result(case, other_names).values if other_names and is_within_limits(arrays) else {}
    agreed_exactly, disputed, unverified = [], [], []
    for name in other_names:
        if matches_r(name, exact):
            agreed_exactly.append(name)
        elif name in exact and name in tolerances and exact[name].shape == r_values[name].shape:
            disputed.append(name)
        else:
            unverified.append(name)
    stored_names = ["names", "rank", "df_residual", "sigma"]
    if not has_disclosed_row(arrays, kept_columns):
        stored_names.append("coef")
    return replace(
        content,
        design_digest=compute_design_digest(arrays),
        rounded_design_digest=compute_design_digest(arrays, is_rounded=True),
        fault=result.fault,
        values={name: r_values[name] for name in stored_names if name in r_values},
        agreed=agreed,
        agreed_exactly=agreed_exactly,
        disputed=disputed,
        unverified=unverified,
        undefined=[name for name in list_applicable_quantities(case) if name not in r_values],
        corrected=[name for name in result.uncorrected if name in _REFUSALS or not matches_r(name, result.uncorrected)],
    )


def has_disclosed_row(arrays: ModelArrays, kept_columns: list[int]) -> bool:
    """Return whether the coefficients would disclose the response of a row, because its leverage is practically 1."""
    return not _compute_max_leverage(arrays, kept_columns) <= _MAX_LEVERAGE


def _compute_max_leverage(arrays: ModelArrays, kept_columns: list[int]) -> float:
    """Return the largest hat value, which is not among the quantities of a fit with several responses."""
    if not kept_columns:
        return 0.0
    weighted = arrays.build_weighted_matrix(slice(0, 0))
    maxima = find_max_finite(weighted)[kept_columns]
    try:
        q_factor = compute_q_factor(map_rows(lambda rows: rows[:, kept_columns] / maxima, weighted))
    except np.linalg.LinAlgError:
        return np.nan
    return float(map_rows(lambda rows: np.square(rows).sum(axis=1), q_factor).max())
