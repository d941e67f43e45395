"""The tasks of the libraries with fixest's interface.

As a script, it times fereg: `python -m benchmarks.fixest_peer DIRECTORY FORMULA TASK` reads frame.parquet in the
directory, and prints the time and the result as JSON. It does not import parity, so it runs on any Python for which
fereg has a build.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.timing import time_call

FIXEST_COVARIANCES = {"summary": "iid", "hc1": "HC1", "hc3": "HC3", "cluster": {"CRV1": "c"}}


def build_fixest_tasks(feols: Callable[..., Any], formula: str, frame: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    """Return the tasks that `feols` supports, by name."""

    def summarize(covariance: Any) -> pd.DataFrame:
        return feols(formula, frame, vcov=covariance, weights="w" if "w" in frame else None).tidy()

    return {task: partial(summarize, covariance) for task, covariance in FIXEST_COVARIANCES.items()}


if __name__ == "__main__":
    import fereg

    directory, formula, task = sys.argv[1:]
    tasks = build_fixest_tasks(fereg.feols, formula, pd.read_parquet(Path(directory, "frame.parquet")))
    seconds, table = time_call(tasks[task])
    print(json.dumps([seconds, table.to_numpy(float).tolist()]))
