"""The Python port of analysis.R. Check it with `parity check analysis.R port.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

galton = pd.read_csv(Path(__file__).parent / "../fixtures/data/galton.csv")
galton["centred"] = galton["parent"] - galton["parent"].mean()
galton["stature"] = pd.cut(galton["parent"], [0, 67.5, 69.5, np.inf], labels=["short", "average", "tall"])

line = smf.ols("child ~ parent", galton).fit()
curve = smf.ols("child ~ centred + I(centred**2)", galton).fit()
by_stature = smf.ols("child ~ stature", galton).fit()

closed = galton.query("64 < parent < 73")
trimmed = smf.ols("np.log(child) ~ np.log(parent)", closed).fit()

means = galton.groupby("parent", as_index=False).agg(child=("child", "mean"), size=("child", "size"))
of_means = smf.wls("child ~ parent", means, weights=means["size"]).fit()

if __name__ == "__main__":
    print(line.summary())
    print(curve.compare_f_test(line))
