"""Data for the tests of Dask frames, and its comparison with the fit in memory, which other tests compare with R."""

from itertools import pairwise
from uuid import uuid4

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

ROW_COUNT = 6_000  # more than the sample holds, so that the solver makes passes
BOUNDARIES = (0, 0, 1, 40, 2_500, 2_500, ROW_COUNT)  # the first and the fifth partition are empty


def make_data(row_count=ROW_COUNT):
    """Return rows whose levels and missing values are distributed unevenly."""
    generator = np.random.default_rng(14)
    data = pd.DataFrame(
        {
            "x": generator.normal(size=row_count),
            "z": generator.uniform(1, 9, row_count),
            "k": np.sort(generator.choice([10, 2, 100_000, 1], row_count))[::-1],
            "j": generator.integers(1, 4, row_count),
            "g": np.sort(generator.choice(["b", "B", "a", "Z", "é"], row_count)),
            "f": pd.Categorical(generator.choice(["lo", "hi", "mid"], row_count), ["lo", "unused", "mid", "hi"]),
            "flag": generator.random(row_count) < 0.3,
            "firm": generator.integers(0, 40, row_count),
            "w": generator.integers(0, 4, row_count) / 2,
        }
    )
    data["y"] = data.x + np.sin(data.z) + data.firm / 20 + generator.normal(size=row_count) * data.j
    data["m"] = pd.Series(generator.normal(size=row_count)).mask((data.index < 40) | (data.index % 7 == 0))
    return data.set_axis(data.index * 3 + 5)


def join_partitions(partitions, meta=None):
    """Return the Dask frame of exactly these partitions, whose dtypes may differ."""
    with dask.config.set({"dataframe.convert-string": False}):
        meta = partitions[0].iloc[:0] if meta is None else meta
        # Dask reuses an expression whose arguments are equal, and with it an earlier list.
        return dd.from_map(lambda index, _: partitions[index], range(len(partitions)), args=[uuid4().hex], meta=meta)


def split_data(data, boundaries=BOUNDARIES):
    return join_partitions([data.iloc[start:stop] for start, stop in pairwise(boundaries)])


def assert_tables_close(actual, expected, rtol=1e-9):
    assert_equal = pd.testing.assert_series_equal if expected.ndim == 1 else pd.testing.assert_frame_equal
    options = {} if expected.ndim == 1 else {"check_frame_type": False, "check_column_type": False}
    assert_equal(actual, expected, rtol=rtol, atol=1e-11, check_exact=False, **options)


def assert_same_fit(actual, expected):
    assert (actual.formula, actual.nobs, actual.df_residual) == (expected.formula, expected.nobs, expected.df_residual)
    assert_tables_close(actual.coef, expected.coef)
    assert_tables_close(actual.vcov(), expected.vcov())
