"""The conversions that adapters share: of a case to a subject's inputs, and of its results to quantities."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from parity.core.case import Case
from parity.core.covariance import ClusterCovariance, Covariance, parse_covariance
from parity.core.frames import convert_to_pandas
from parity.core.options import DEFAULT_TOL
from parity.core.result import LIBRARY_KEY, QuantityValues
from parity.core.subject import InvalidResultError, UnsupportedError
from parity.data.alignment import require_same_index
from parity.data.arrays import FloatArray, IndexArray
from parity.data.collation import sort_collated
from parity.design.model_arrays import ModelArrays, build_model_arrays
from parity.design.model_frame import evaluate_numeric_argument
from parity.design.stored_design import get_stored_design
from parity.errors import FormulaError, ParityError
from parity.formula.hypothesis import parse_hypothesis
from parity.quantities import QUANTITIES

INFERENCE_OPTIONS = ("covariance", "hypothesis", "ss_type")
"""The fields of a case that a subject must take. `diagnostics` only adds quantities, which a subject may omit."""
_OPTIONS_APPLIED_TO_ARRAYS = ("subset", "contrasts")


class MissingOptionError(UnsupportedError):
    """The case uses the option `option`, which the subject does not take."""

    def __init__(self, option: str) -> None:
        super().__init__(option)
        self.option = option

    def __str__(self) -> str:
        return f"the subject has no {self.option}"


def require_options(case: Case, supported_options: Collection[str]) -> None:
    """Raise `UnsupportedError` if the case uses an option that is not in `supported_options`.

    The options are those of `lm`, and `INFERENCE_OPTIONS`.
    """
    for option in (*case.options, *(name for name in INFERENCE_OPTIONS if getattr(case, name) is not None)):
        if option not in supported_options:
            raise MissingOptionError(option)


def resolve_covariance(case: Case, rows: IndexArray | None = None) -> Covariance | None:
    """Return the case's estimator, with each cluster group as an array of labels.

    The labels are those of `rows`, which are indices in the case's data. The default is every row.
    """
    covariance = parse_covariance(case.covariance)
    if not isinstance(covariance, ClusterCovariance):
        return covariance
    columns = [copy_for_subject(case.data[[name]])[name].to_numpy() for name in covariance.groups]
    groups = columns if rows is None else [column[rows] for column in columns]
    return ClusterCovariance(*groups, hc_type=covariance.hc_type)


def list_library_options(case: Case, *supported_options: str) -> tuple[str, ...]:
    """Add `tol` if the case lowers it: a library without that option already keeps every column that it can."""
    return (*supported_options, "tol") if case.tol < DEFAULT_TOL else supported_options


def get_subject_arrays(case: Case, supported_options: Collection[str], *, line: bool = False) -> ModelArrays:
    """Return the arrays of a case, or raise `UnsupportedError` if the subject cannot fit them.

    Parameters
    ----------
    case : Case
    supported_options : collection of str
        The options that the subject takes in addition to the arrays.
    line : bool
        Whether the subject fits only an intercept and one slope.
    """
    require_options(case, {*supported_options, *_OPTIONS_APPLIED_TO_ARRAYS})
    try:
        arrays = build_model_arrays(case)
    except FormulaError:
        raise
    except ParityError as error:
        raise UnsupportedError(f"there are no arrays to pass: {error}") from None
    if arrays.offset is not None and "offset" not in supported_options:
        raise MissingOptionError("offset")
    if line and not arrays.is_line:
        raise UnsupportedError("the subject fits only straight lines")
    if not arrays.X.size:
        raise UnsupportedError("the design has no columns")
    return arrays


def fit_each_response(arrays: ModelArrays, fit_response: Callable[[FloatArray], QuantityValues]) -> QuantityValues:
    """Call `fit_response` on each response column, and stack the results along a last axis."""
    results = [fit_response(y.copy()) for y in arrays.Y.T]
    if len(results) == 1:
        return results[0]
    if partial_names := {name for result in results for name in result.keys() ^ results[0].keys()} - {LIBRARY_KEY}:
        raise InvalidResultError(f"the result has {min(partial_names)!r} for only some responses: return it for all")
    values = {name: value for name, value in results[0].items() if name in ("rank", "df_residual", LIBRARY_KEY)}
    for name in results[0]:
        if name in QUANTITIES and QUANTITIES[name].each_response:
            values[name] = _stack_responses([result[name] for result in results])
    return values


def _stack_responses(response_values: list[Any]) -> FloatArray | Exception:
    errors = [value for value in response_values if isinstance(value, Exception)]
    return errors[0] if errors else np.stack(response_values, axis=-1)


def convert_to_frame(data: Any, select_names: Callable[[list[str]], list[str]] | None = None) -> pd.DataFrame:
    """Convert a frame of any library, or a mapping of columns, to a pandas frame with the same R types.

    `select_names` chooses the columns to collect from a lazy frame. `ParityError` is raised if `data` is not one
    table, or if its Series have different indexes.
    """
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        table = _convert_mapping(data)
    else:
        table = convert_to_pandas(data, select_names)
        if type(data).__module__.startswith("polars") and isinstance(table, pd.DataFrame):
            _restore_sorted_categoricals(table, data)
    try:
        return pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise ParityError(f"data must be one table of columns: {error}") from None


def _convert_mapping(data: Mapping[Any, Any]) -> dict[Any, Any]:
    series_by_name = {str(name): column for name, column in data.items() if isinstance(column, pd.Series)}
    require_same_index(series_by_name)
    if len(set(map(len, series_by_name.values()))) > 1:  # pandas would join them by label
        raise ParityError("data must be one table of columns: its Series differ in length")
    columns = {}
    for name, column in data.items():
        converted = convert_to_pandas(column)
        if isinstance(column, np.ndarray):
            converted = convert_day_array(column)
        elif converted is not column and isinstance(converted, pd.Series):
            converted = converted.array  # it has no labels of its own
        columns[name] = converted
    return columns


def convert_day_array(array: NDArray[Any]) -> NDArray[Any]:
    """Convert dates and durations with the unit of a day, which pandas would store as seconds, to days."""
    if array.dtype == "datetime64[D]":
        return array.astype(object)
    return array / np.timedelta64(1, "D") if array.dtype == "timedelta64[D]" else array


def _restore_sorted_categoricals(frame: pd.DataFrame, polars_frame: Any) -> None:
    """Make a factor of each polars `Categorical` whose labels first occur in collation order.

    The model is that of the text column, but format-1 recordings have hashed such a column as a factor.
    """
    for name, dtype in polars_frame.collect_schema().items():
        if name in frame and type(dtype).__name__ == "Categorical":
            labels = frame[name].dropna().unique().tolist()
            if labels == sort_collated(labels):
                frame[name] = pd.Categorical(frame[name], labels)


def copy_for_subject(data: pd.DataFrame) -> pd.DataFrame:
    """Return a copy with a default index, which the subject may modify.

    Nullable and Arrow columns get the numpy dtypes that `pandas.read_csv` would give: few libraries accept the others.
    """
    frame = data.reset_index(drop=True).copy()
    for column_index, (_, column) in enumerate(frame.items()):
        if not isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
            nullable_dtype = object if column.dtype.kind == "b" else float
            values = column.to_numpy(nullable_dtype, na_value=np.nan) if column.hasnans else column.to_numpy()
            frame.isetitem(column_index, values)
        elif str(column.dtype).startswith("decimal"):
            frame.isetitem(column_index, column.to_numpy(object, na_value=np.nan).astype(float))
        elif str(column.dtype).startswith(("date32", "date64")):
            frame.isetitem(column_index, column.to_numpy(object, na_value=np.nan))
    return frame


def evaluate_option_column(case: Case, option: str) -> FloatArray | None:
    """Return the case's "weights" or "offset" for every row of its data, or None if it has none.

    The fitted rows of a case with a stored design get the stored values, whatever parity's formula layer computes.
    """
    expression = getattr(case, option)
    if expression is None:
        return None
    design = get_stored_design(case)
    # A stored offset is the sum of the option and the formula's offset() terms.
    if design is None or (option == "offset" and "offset(" in case.formula):
        return np.array(evaluate_numeric_argument(case.data, option, expression)[:])
    try:
        values = np.array(evaluate_numeric_argument(case.data, option, expression)[:])
    except ParityError:
        values = np.full(len(case.data), np.nan)
    values[slice(None) if design.rows is None else design.rows] = getattr(design, option)
    return values


def collect_quantities(getters: Mapping[str, Callable[[], Any]]) -> QuantityValues:
    """Call the getter of each quantity. If a getter raises, the exception is stored as the value."""
    values: QuantityValues = {}
    for name, getter in getters.items():
        try:
            values[name] = convert_quantity(name, getter())
        except Exception as error:
            values[name] = error
    return values


def collect_test(prefix: str, run_test: Callable[[], Sequence[Any]]) -> QuantityValues:
    """Return the statistic, the p-value and, if it has one, the degrees of freedom that `run_test` returns."""
    names = [f"{prefix}_{field}" for field in ("statistic", "p_value", "df")]
    try:
        return {name: convert_quantity(name, value) for name, value in zip(names, run_test(), strict=False)}
    except Exception as error:
        return dict.fromkeys(names[:2], error)


def collect_hypothesis_test(
    case: Case, names: Sequence[str], run_test: Callable[[FloatArray, FloatArray], Sequence[Any]]
) -> QuantityValues:
    """Call `run_test` with the matrix and the constants of the case's hypothesis, for the coefficients `names`.

    The result is empty if the hypothesis cannot be stated in those coefficients.
    """
    try:
        matrix, rhs = parse_hypothesis(case.hypothesis or (), names)
    except ParityError:
        return {}
    return collect_test("hypothesis", lambda: run_test(matrix, rhs))


def convert_quantity(name: str, value: Any) -> FloatArray | tuple[str, ...]:
    """Convert a library's value of the quantity `name` to a tuple of labels or an array of doubles."""
    if QUANTITIES[name].kind == "text":
        return (str(value),) if isinstance(value, str) else tuple(map(str, value))
    if isinstance(value, pd.Series | pd.DataFrame):
        value = value.values
    return np.array(value, float)


def collect_predictions(predict: Callable[[], Any]) -> QuantityValues:
    """Return the result of `predict` as the quantity "predict", or its exception as "predict_refusal"."""
    try:
        return {"predict": np.array(predict(), float)}
    except Exception as error:
        return {"predict_refusal": (f"{type(error).__name__}: {error}",)}
