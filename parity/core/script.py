"""The models that a user's R script and its Python port fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from parity.core.case import Case
from parity.core.result import QuantityValues, ReferenceResult

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray


@dataclass(frozen=True)
class SourceLocation:
    """The line of a user's program at which a model is fitted."""

    path: Path
    line: int


@dataclass(frozen=True, eq=False)
class ModelData:
    """What a model was fitted to. Every array and frame has one row for each fitted row, in the same order.

    Attributes
    ----------
    column_names : tuple of str
        The labels of the model matrix, in R's spelling where the library has labels.
    design : ndarray
        The model matrix, with the intercept and any aliased columns.
    response : ndarray
        One column for each response.
    weights, offset : ndarray or None
    variables : DataFrame or None
        The columns that the formula names, before any transform, with their types, levels and order of levels.
    row_labels : tuple of str or None
        R's row names, or the index of the port's frame.
    """

    column_names: tuple[str, ...]
    design: NDArray[np.float64]
    response: NDArray[np.float64]
    weights: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    variables: pd.DataFrame | None = None
    row_labels: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class ScriptModel:
    """One `lm` that an R script fitted.

    Attributes
    ----------
    name : str
        A label that is unique within the script and stable between runs. It is the `case` of its findings.
    variable_names : tuple of str
        The variables to which the fit is assigned, such as `by.town` or `fits$a`. Empty if it is unassigned.
    formula : str
        R's formula, with any dot expanded.
    model_frame : DataFrame
        R's model frame, labelled by expression. A matrix variable has one column for each of its columns.
    term_labels : tuple of str
        The terms, other than the intercept.
    tol : float
        The threshold for aliasing.
    result : ReferenceResult
        Every quantity, and `inputs`, as live R gives them for a case. `rows` counts the fitted rows from 0.
    case : Case or None
        The same call on R's own input columns, before the subset and the removal of incomplete rows. None if the
        inputs cannot be recovered. Its formula may be one that parity's parser refuses.
    case_rows : ndarray or None
        The indices of the fitted rows in `case.data`.
    unused_columns : DataFrame or None
        The other columns of R's data, in the fitted rows. They serve only to explain a difference.
    """

    name: str
    variable_names: tuple[str, ...]
    location: SourceLocation
    formula: str
    data: ModelData
    model_frame: pd.DataFrame
    term_labels: tuple[str, ...]
    has_intercept: bool
    tol: float
    result: ReferenceResult
    case: Case | None = None
    case_rows: NDArray[np.intp] | None = None
    unused_columns: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class ScriptRun:
    """The outcome of running an R script.

    Attributes
    ----------
    models : tuple of ScriptModel
        In the order in which they were fitted.
    files_read : tuple of Path
        The files that the script read or sourced, other than itself and those of R and its packages.
    package_versions : mapping of str to str
        The version of each R package that it loaded, other than R's base packages.
    """

    path: Path
    r_version: str
    models: tuple[ScriptModel, ...]
    files_read: tuple[Path, ...] = ()
    package_versions: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class PortModel:
    """One model that a Python program fitted.

    Attributes
    ----------
    variable_names : tuple of str
        The variables to which the fit is assigned, such as `by_town` or `fits["a"]`. Empty if it is unassigned.
    location : SourceLocation or None
        None for a fit that was passed to `assert_matches_r`.
    library : str
        "parity", "statsmodels", "pyfixest" or "sklearn".
    formula : str or None
        Its formula in R's syntax, if it has one that can be translated.
    values : QuantityValues
        The library's quantities, with the coefficients in the order of `data.column_names`.
    estimator : str or None
        The library's name for its covariance estimator, if that is not the classical one.
    """

    variable_names: tuple[str, ...]
    location: SourceLocation | None
    library: str
    formula: str | None
    data: ModelData
    values: QuantityValues
    estimator: str | None = None
