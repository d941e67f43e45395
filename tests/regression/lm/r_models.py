"""Data and an Rscript runner for the tests that compare many models with live R."""

import os
import subprocess

import numpy as np
import pandas as pd

from parity.references.r.installation import find_r_home

_SEPARATOR = "<end of result>\n"


def make_data(row_count=60, seed=1):
    """Return numeric columns, the factors g and h, weights w, weights w0 with zeros, and m with missing values."""
    generator = np.random.default_rng(seed)
    data = pd.DataFrame(generator.normal(size=(row_count, 6)), columns=["a", "b", "c", "o", "m", "y"])
    data["g"] = generator.choice(["p", "q", "r"], row_count)
    data["h"] = generator.choice(["u", "v"], row_count)
    data["w"] = generator.uniform(0.5, 2, row_count)
    data["w0"] = data.w.where(data.index % 4 > 0, 0)
    data["y"] += 3 + data.a + 0.3 * data.b + 0.6 * data.a * data.b + (data.g == "q")
    data.loc[[2, 9], "m"] = np.nan
    return data


def evaluate_in_r(expressions, data, directory, setup=""):
    """Return the output of each R expression, in which `d` is `data`, or "error" if it fails."""
    data.to_csv(directory / "data.csv", index=False)
    lines = ['d <- read.csv("data.csv")', setup]
    for expression in expressions:
        lines += [f'tryCatch({{{expression}}}, error = function(e) cat("error"))', f'cat("{_SEPARATOR}")']
    (directory / "models.R").write_text("\n".join(lines))
    command = [find_r_home() / "bin" / "Rscript", "--vanilla", "models.R"]
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, check=True)
    return process.stdout.split(_SEPARATOR)[:-1]
