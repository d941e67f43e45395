"""parity's values for the tests and diagnostics that a case requests."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from parity.core.case import Case
from parity.core.covariance import Covariance
from parity.core.result import QuantityValues
from parity.errors import ParityError
from parity.regression.lm.fit import Fit
from parity.subjects.conversion import resolve_covariance


def collect_inference_values(fit: Fit, case: Case) -> QuantityValues:
    """Return the quantities for the `hypothesis`, `ss_type` and `diagnostics` of `case`.

    A test that parity refuses is NaN, and a table that it refuses has no rows. If it refuses only the
    covariance, the labels and degrees of freedom are those of the classical test.
    """
    values: QuantityValues = {}
    if fit.coef.ndim > 1:
        return values
    if case.hypothesis is not None:
        values |= _collect_hypothesis(fit, case.hypothesis, resolve_covariance(case))
    if case.ss_type is not None:
        values |= _collect_marginal_anova(fit, case.ss_type, resolve_covariance(case))
    for name in case.diagnostics:
        values |= _DIAGNOSTICS[name](fit)
    return values


def _collect_test(prefix: str, run_test: Callable[[], Any]) -> QuantityValues:
    try:
        result = run_test()
    except ParityError:
        numbers = (np.nan, np.nan, np.nan)
    else:
        numbers = (result.statistic, np.ravel(result.df)[0], result.p_value)
    fields = ("statistic", "df", "p_value")
    return {f"{prefix}_{field}": np.array(number, float) for field, number in zip(fields, numbers, strict=True)}


def _collect_table(prefix: str, compute_table: Callable[[], pd.DataFrame], columns: tuple[str, ...]) -> QuantityValues:
    try:
        table = compute_table()
    except ParityError:
        table = pd.DataFrame(columns=list(columns))
    values: QuantityValues = {f"{prefix}_{name}": table[name].to_numpy(float) for name in columns}
    return values | {f"{prefix}_terms": tuple(table.index)}


def _collect_hypothesis(fit: Fit, hypothesis: str | tuple[str, ...], covariance: Covariance | None) -> QuantityValues:
    values = _collect_test("hypothesis", lambda: fit.test_hypothesis(hypothesis, covariance=covariance))
    if covariance is not None and np.isnan(values["hypothesis_df"]):
        values["hypothesis_df"] = _collect_hypothesis(fit, hypothesis, None)["hypothesis_df"]
    return values


def _collect_marginal_anova(fit: Fit, ss_type: int, covariance: Covariance | None) -> QuantityValues:
    test_columns = ("sum_sq", "f_value", "p_value")
    values = _collect_table("anova", lambda: fit.anova(ss_type=ss_type, covariance=covariance), ("df", *test_columns))
    if covariance is None or values["anova_terms"]:
        return values
    classical = _collect_marginal_anova(fit, ss_type, None)
    return classical | {f"anova_{name}": np.full(len(classical["anova_terms"]), np.nan) for name in test_columns}


def _collect_selection(fit: Fit) -> QuantityValues:
    try:
        selected = fit.select_terms()
    except ParityError:
        return {"step_terms": (), "step_aic": np.array(np.nan)}
    return {"step_terms": tuple(selected.state.frame.terms.labels), "step_aic": np.array(selected.aic())}


_DIAGNOSTICS: dict[str, Callable[[Fit], QuantityValues]] = {
    "vif": lambda fit: _collect_table("vif", fit.compute_vif, ("gvif", "df")),
    "breusch_pagan": lambda fit: _collect_test("breusch_pagan", fit.test_breusch_pagan),
    "breusch_godfrey": lambda fit: _collect_test("breusch_godfrey", fit.test_breusch_godfrey),
    "reset": lambda fit: _collect_test("reset", fit.test_reset),
    "step": _collect_selection,
}
