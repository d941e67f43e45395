"""An adapter for parity's `lm` that omits everything but the coefficients, for counting correct digits."""

from parity.core.case import Case
from parity.core.result import QuantityValues
from parity.regression.lm.fitting import lm


def compute_coefficients(case: Case) -> QuantityValues:
    """Fit `case` with `lm`, and return the coefficients and their names."""
    coef = lm(case.formula, case.data, **case.options).coef
    return {"names": tuple(coef.index), "coef": coef.values}
