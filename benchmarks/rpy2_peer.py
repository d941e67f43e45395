"""The conventional rpy2 baseline for the live R benchmark. It runs in a separate process because it loads R."""

import json
import sys

import numpy as np
import pandas as pd
from rpy2 import robjects
from rpy2.robjects import pandas2ri
from rpy2.robjects.packages import importr

from benchmarks.timing import time_call
from benchmarks.workloads import LIVE_R_WORKLOAD

_CONVERTER = robjects.default_converter + pandas2ri.converter
_SUMMARY_FIELDS = ("coefficients", "sigma", "r.squared", "adj.r.squared", "fstatistic")
_FIT_FUNCTIONS = ("model_matrix", "fitted", "residuals", "df_residual", "vcov", "confint", "logLik", "AIC", "BIC")
_INFLUENCE_FUNCTIONS = ("hatvalues", "rstandard", "rstudent", "cooks_distance", "dffits", "dfbetas")
base, stats = importr("base"), importr("stats")


def compute_quantities(formula: str, frame: pd.DataFrame, all_quantities: bool) -> list[np.ndarray]:
    """Fit the model in R, and return its summary, or every quantity if `all_quantities` is true."""
    with _CONVERTER.context():
        r_frame = _CONVERTER.py2rpy(frame)
    fit = stats.lm(robjects.Formula(formula), data=r_frame)
    summary = base.summary(fit)
    results = [summary.rx2(name) for name in _SUMMARY_FIELDS]
    if all_quantities:
        influence = stats.lm_influence(fit)
        results += [getattr(stats, name)(fit) for name in _FIT_FUNCTIONS]
        results += [getattr(stats, name)(fit, infl=influence) for name in _INFLUENCE_FUNCTIONS]
        results += [*stats.anova(fit), *stats.drop1(fit, test="F")]
    return [np.array(result) for result in results]


if __name__ == "__main__":
    data = LIVE_R_WORKLOAD.generate_frame(1)
    seconds, (coefficient_table, *_) = time_call(
        lambda: compute_quantities(LIVE_R_WORKLOAD.formula, data, sys.argv[1:] == ["all"])
    )
    print(json.dumps([seconds, coefficient_table[:, 0].tolist()]))
