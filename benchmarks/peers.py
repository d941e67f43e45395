"""Each library's implementation of each task. Data is converted to the library's native format before timing."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import parity
from benchmarks.fixest_peer import build_fixest_tasks
from benchmarks.processes import build_r_environment, run_command
from benchmarks.timing import Timing, wait_for_idle
from benchmarks.workloads import POLARS_DS, PYFIXEST, SKLEARN, STATSMODELS, Workload
from parity.references.r.installation import find_r_home

# Functions by task name. Each returns a table or a tuple of columns, in the same column order as parity.
type Tasks = dict[str, Callable[[], Any]]

_NEWEY_WEST_LAG = 8
_HYPOTHESIS = "x1 = x2"
FEREG_PYTHON = os.environ.get("FEREG_PYTHON", sys.executable)  # an interpreter with fereg, pandas and pyarrow


def build_parity_tasks(workload: Workload, frame: pd.DataFrame) -> Tasks:
    """Return the tasks that parity supports."""
    formula, weights = workload.formula, "w" if "w" in frame else None
    X, x, y = _extract_arrays(workload, frame)

    def fit_model() -> parity.Fit:
        return parity.lm(formula, frame, weights)

    def fit_line() -> list[float]:
        line = parity.fit_line(x, y)
        return [line.intercept, line.slope]

    def summarize(covariance: Any = None) -> pd.DataFrame:
        return fit_model().summary(covariance).coefficients

    return {
        "summary": summarize,
        "hc1": partial(summarize, "HC1"),
        "hc3": partial(summarize, "HC3"),
        "cluster": partial(summarize, parity.ClusterCovariance("c")),
        "newey_west": partial(summarize, parity.NeweyWestCovariance(_NEWEY_WEST_LAG, prewhite=False)),
        "hypothesis": lambda: [fit_model().test_hypothesis(_HYPOTHESIS).statistic],
        "type_2": lambda: fit_model().anova(ss_type=2)["sum_sq"],
        "vif": lambda: fit_model().compute_vif()["gvif"],
        "breusch_pagan": lambda: [fit_model().test_breusch_pagan().statistic],
        "reset": lambda: [fit_model().test_reset().statistic],
        "step": lambda: fit_model().select_terms().coef,
        "lm_fit": lambda: parity.lm_fit(X, y).coef,
        "line": fit_line,
        "origin": lambda: [parity.slope_through_origin(x, y)],
        "correlation": lambda: [parity.correlation(x, y)],
        "predict": lambda: fit_model().predict(frame, interval="prediction"),
        "anova": lambda: fit_model().anova(),
        "leverage": lambda: ((result := fit_model()).hatvalues(), result.rstandard(), result.cooks_distance()),
        "deletion": lambda: ((result := fit_model()).rstudent(), result.dffits(), result.dfbetas()),
    }


def build_statsmodels_tasks(workload: Workload, frame: pd.DataFrame) -> Tasks:
    """Return the tasks that statsmodels supports."""
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    formula = f"y ~ {workload.patsy_terms}" if workload.patsy_terms else workload.formula
    X, x, y = _extract_arrays(workload, frame)

    def fit_model(**options: Any) -> Any:
        model = smf.wls(formula, frame, weights=frame["w"]) if "w" in frame else smf.ols(formula, frame)
        return model.fit(**options)

    def summarize(**options: Any) -> tuple[Any, ...]:
        result = fit_model(**options)
        return result.params, result.bse, result.tvalues, result.pvalues

    def compute_vifs() -> list[float]:
        design = fit_model().model.exog
        return [variance_inflation_factor(design, index) for index in range(1, design.shape[1])]

    def compute_influence() -> Any:
        return fit_model().get_influence()

    return {
        "summary": summarize,
        "hc1": partial(summarize, cov_type="HC1"),
        "hc3": partial(summarize, cov_type="HC3"),
        "cluster": lambda: summarize(cov_type="cluster", cov_kwds={"groups": frame["c"]}),
        "newey_west": partial(summarize, cov_type="HAC", cov_kwds={"maxlags": _NEWEY_WEST_LAG}),
        "hypothesis": lambda: [fit_model().f_test(_HYPOTHESIS).fvalue],
        "type_2": lambda: sm.stats.anova_lm(fit_model(), typ=2)["sum_sq"],
        "vif": compute_vifs,
        "breusch_pagan": lambda: [sm.stats.het_breuschpagan((result := fit_model()).resid, result.model.exog)[0]],
        "reset": lambda: [sm.stats.linear_reset(fit_model(), use_f=True).fvalue],
        "lm_fit": lambda: sm.OLS(y, X).fit().params,
        "line": lambda: sm.OLS(y, X).fit().params,
        "origin": lambda: sm.OLS(y, x).fit().params,
        "predict": lambda: ((result := fit_model().get_prediction(frame)).predicted, result.conf_int(obs=True)),
        "anova": lambda: sm.stats.anova_lm(fit_model()),
        "leverage": lambda: (
            (result := compute_influence()).hat_matrix_diag,
            result.resid_studentized_internal,
            result.cooks_distance[0],
        ),
        "deletion": lambda: (
            (result := compute_influence()).resid_studentized_external,
            result.dffits[0],
            result.dfbetas,
        ),
    }


def build_sklearn_tasks(workload: Workload, frame: pd.DataFrame) -> Tasks:
    """Return the tasks that scikit-learn supports."""
    from sklearn.feature_selection import r_regression
    from sklearn.linear_model import LinearRegression

    X, x, y = _extract_arrays(workload, frame)
    predictors, weights = frame[workload.predictor_names], frame.get("w")

    def fit_coefficients(columns: Any) -> Any:
        model = LinearRegression().fit(columns, y, weights)
        return np.append(model.intercept_, model.coef_)

    return {
        "summary": lambda: fit_coefficients(predictors),
        "lm_fit": lambda: LinearRegression(fit_intercept=False).fit(X, y).coef_,
        "line": lambda: fit_coefficients(x[:, None]),
        "origin": lambda: LinearRegression(fit_intercept=False).fit(x[:, None], y).coef_,
        "correlation": lambda: r_regression(x[:, None], y),
    }


def build_pyfixest_tasks(workload: Workload, frame: pd.DataFrame) -> Tasks:
    """Return the tasks that pyfixest supports."""
    from pyfixest import feols

    return build_fixest_tasks(feols, workload.formula, frame)


def build_polars_ds_tasks(workload: Workload, frame: pd.DataFrame) -> Tasks:
    """Return the tasks that polars-ds supports."""
    import polars as pl
    import polars_ds as pds

    table = pl.from_pandas(frame)
    options = {
        "weights": "w" if "w" in frame else None,
        "null_policy": "skip" if frame.isna().any(axis=None) else "raise",
    }

    def build_summary_task(std_err: str) -> Callable[[], Any]:
        report = pds.lin_reg_report(*workload.predictor_names, target="y", add_bias=True, std_err=std_err, **options)
        return lambda: table.select(report).to_series().struct.unnest()[:, 1:3]

    def evaluate_expression(expression: pl.Expr) -> Any:
        return np.hstack(table.select(expression).to_series().to_list())

    return {
        "summary": build_summary_task("se"),
        "hc1": build_summary_task("hc1"),
        "hc3": build_summary_task("hc3"),
        "lm_fit": lambda: evaluate_expression(pds.lin_reg(*workload.predictor_names, target="y", add_bias=True)),
        "line": lambda: evaluate_expression(pds.simple_lin_reg("x1", target="y", add_bias=True)),
        "origin": lambda: evaluate_expression(pds.simple_lin_reg("x1", target="y")),
        "correlation": lambda: evaluate_expression(pl.corr("x1", "y")),
    }


# The import name and task builder of each peer.
PYTHON_PEERS = {
    STATSMODELS: ("statsmodels", build_statsmodels_tasks),
    SKLEARN: ("sklearn", build_sklearn_tasks),
    PYFIXEST: ("pyfixest", build_pyfixest_tasks),
    POLARS_DS: ("polars_ds", build_polars_ds_tasks),
}


@cache
def find_fereg_version() -> str | None:
    """Return the versions of fereg and of `FEREG_PYTHON`, or None if that interpreter lacks fereg."""
    code = "import importlib.metadata as m, platform; print(m.version('fereg'), 'on Python', platform.python_version())"
    try:
        return run_command([FEREG_PYTHON, "-c", code]).strip()
    except parity.ParityError:
        return None


def time_fereg(workload: Workload, frame: pd.DataFrame) -> Timing:
    """Time the task inside a process of `FEREG_PYTHON`. fereg absorbs the factor g, and gives none of its effects."""
    formula = f"y ~ {' + '.join(workload.predictor_names)} | g" if "g" in frame else workload.formula
    with tempfile.TemporaryDirectory() as directory:
        frame.to_parquet(Path(directory, "frame.parquet"), compression=None, use_dictionary=False)
        output = run_command([FEREG_PYTHON, "-m", "benchmarks.fixest_peer", directory, formula, workload.task])
    seconds, rows = json.loads(output.splitlines()[-1])
    return Timing(seconds, np.array(rows))


def time_r(workload: Workload, frame: pd.DataFrame) -> Timing:
    """Time the task inside an R process, with the same repetition rule as `time_call`."""
    with tempfile.TemporaryDirectory() as directory:
        for name, column in frame.items():
            if pd.api.types.is_numeric_dtype(column):
                column.to_numpy(float).tofile(Path(directory, f"{name}.double"))
            else:
                extension = "factor" if column.dtype == "category" else "text"
                Path(directory, f"{name}.{extension}").write_text("\n".join(column.tolist()) + "\n")
        wait_for_idle()
        seconds, column_count = run_benchmark_script(
            directory, workload.formula, workload.task, Path(directory, "result")
        ).split()
        result = np.fromfile(Path(directory, "result")).reshape(int(column_count), -1).T
        return Timing(float(seconds), result)


def run_benchmark_script(*arguments: Any) -> str:
    """Run benchmark.R with `arguments`, and return its standard output."""
    script = files("parity_r_scripts") / "benchmark.R"
    command = [find_r_home() / "bin" / "R", "--vanilla", "--no-echo", f"--file={script}", "--args", *arguments]
    return run_command(command, env=build_r_environment())


def _extract_arrays(workload: Workload, frame: pd.DataFrame) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Return the design matrix with an intercept (None if the task takes none), the first predictor and y."""
    X = (
        np.column_stack([np.ones(len(frame)), frame[workload.predictor_names]])
        if workload.task in ("lm_fit", "line")
        else None
    )
    return X, frame["x1"].to_numpy(), frame["y"].to_numpy()
