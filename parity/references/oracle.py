"""The choice of an independent solver for a case."""

from collections.abc import Collection

from parity.core.case import Case
from parity.core.result import ReferenceResult
from parity.design.model_arrays import build_model_arrays
from parity.errors import ParityError
from parity.references.exact.oracle import compute_exact_result
from parity.references.qr import compute_qr_result

# Within both limits exact arithmetic takes under 10 ms, and QR about 3 ms. Beyond them its cost per entry is about 100
# times that of QR, and it grows steeply with the number of columns.
MAX_EXACT_ENTRIES = 500
MAX_EXACT_COLUMNS = 8


def compute_oracle_result(case: Case, requested_quantities: Collection[str]) -> ReferenceResult:
    """Solve `case` with code that shares nothing with parity's solver: exactly if it is small, and otherwise by QR.

    The result has at least those of `requested_quantities` that the model defines, or only `refusal` if the data
    cannot be fitted. An unsupported formula raises `FormulaError`.
    """
    try:
        arrays = build_model_arrays(case)
    except ParityError:
        return compute_exact_result(case, requested_quantities)  # reports the refusal
    if arrays.X.size <= MAX_EXACT_ENTRIES and arrays.X.shape[1] <= MAX_EXACT_COLUMNS:
        return compute_exact_result(case, requested_quantities)
    return compute_qr_result(arrays, requested_quantities)
