"""The exact oracle: least squares in rational arithmetic on a model's doubles. It shares no code with the solver."""

from collections.abc import Collection

from parity.core.case import Case
from parity.core.limits import EXACT_LIMIT
from parity.core.result import ReferenceResult
from parity.design.model_arrays import ModelArrays, build_model_arrays, require_case_size, suppress_numeric_warnings
from parity.errors import FormulaError, ParityError
from parity.quantities import QUANTITIES
from parity.quantities.derivation import derive_values
from parity.references.exact.integer_system import IntegerSystem
from parity.references.exact.primitives import ExactPrimitives

SOURCE = "exact arithmetic"


def is_within_limits(arrays: ModelArrays) -> bool:
    """Return whether the model matrix is small enough for exact arithmetic."""
    return EXACT_LIMIT.allows(*arrays.X.shape)


def compute_exact_result(case: Case, requested_quantities: Collection[str] = tuple(QUANTITIES)) -> ReferenceResult:
    """Solve a case exactly.

    Parameters
    ----------
    case : Case
        The model and its data.
    requested_quantities : collection of str
        The result has at least those of these quantities that the model defines.

    Returns
    -------
    ReferenceResult
        It holds only `refusal` if the data cannot be fitted.

    Raises
    ------
    FormulaError
        If the formula is not supported.
    ParityError
        If the model matrix exceeds `EXACT_LIMIT`.
    """
    require_case_size(case, EXACT_LIMIT)
    try:
        arrays = build_model_arrays(case)
    except FormulaError:
        raise
    except ParityError as error:
        return ReferenceResult({"refusal": (str(error),)}, SOURCE)
    with suppress_numeric_warnings():
        system = IntegerSystem(arrays)
        primitives = [ExactPrimitives(system, index) for index in range(arrays.Y.shape[1])]
        return ReferenceResult(derive_values(arrays, primitives, requested_quantities), SOURCE)
