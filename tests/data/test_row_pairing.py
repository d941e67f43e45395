"""Pandas inputs with different indexes are refused, and arrays are paired by position."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from parity import ParityError, assert_matches_r, lm, lm_fit

DATA = pd.DataFrame({"x": [3.0, 1, 4, 2, 6, 5], "y": [7.5, 3, 9, 4, 13, 12], "w": [1.0, 2, 3, 4, 5, 6]})
SORTED = DATA.sort_values("x")
REPEATED = DATA.set_axis([0, 1, 2] * 2)
CALLS = [
    ("y and X", lambda: lm_fit(SORTED[["x"]], SORTED.y.reset_index(drop=True))),
    ("X and weights", lambda: lm_fit(SORTED[["x"]], SORTED.y.to_numpy(), DATA.w)),
    ("data and weights", lambda: lm("y ~ x", SORTED, weights=DATA.w)),
    ("data and weights", lambda: lm("y ~ x", REPEATED.sort_values("x"), weights=REPEATED.w)),
    ("data and subset", lambda: lm("y ~ x", SORTED, subset=DATA.w > 1)),
    ("data and offset", lambda: lm("y ~ x", SORTED, offset=DATA.w)),
    ("weights and offset", lambda: lm("y ~ x", DATA.to_dict("list"), weights=DATA.w, offset=SORTED.w)),
    ("y and x", lambda: lm("y ~ x", {"y": DATA.y, "x": SORTED.x})),
    ("a and b", lambda: lm("a$y ~ b$x", {"a": DATA, "b": SORTED})),
    ("x and w", lambda: lm("y ~ x + w", DATA).predict({"x": DATA.x, "w": SORTED.w})),
    ("new and offset", lambda: lm("y ~ x", DATA, offset=DATA.w).predict(SORTED, offset=DATA.w)),
    ("new and weights", lambda: lm("y ~ x", DATA).predict(SORTED, "prediction", weights=DATA.w)),
    ("and weights", lambda: lm("y ~ x", DATA).predict({"x": SORTED.x}, "prediction", weights=DATA.w)),
    ("fitted data and weights", lambda: lm("y ~ x", SORTED).predict(None, "prediction", weights=DATA.w)),
    ("y and x", lambda: assert_matches_r([1, 2], "y ~ x", {"y": DATA.y, "x": SORTED.x}, against="exact")),
    ("data and weights", lambda: assert_matches_r([1, 2], "y ~ x", SORTED, weights=DATA.w, against="exact")),
]


@pytest.mark.parametrize(("names", "call"), CALLS)
def test_different_indexes_are_refused(names, call):
    with pytest.raises(ParityError, match=rf"{names} have different pandas indexes.*\.to_numpy\(\).*\.reindex"):
        call()


def test_both_remedies_pair_rows():
    expected = lm("y ~ x", DATA, weights="w").coef
    assert_allclose(lm("y ~ x", SORTED, weights=DATA.w.reindex(SORTED.index)).coef, expected)
    assert_allclose(lm("y ~ x", DATA, weights=DATA.w.set_axis(SORTED.index).to_numpy()).coef, expected)


def test_unused_entries_and_constants_are_not_compared():
    entries = {"y": SORTED.y, "x": SORTED.x, "unused": DATA.w, "knots": pd.Series([3.5], ["median"])}
    assert lm("y ~ ns(x, knots = knots)", entries).rank == 3


def test_explicit_data_keeps_the_arrays_of_a_translated_formula():
    import pyfixest

    extra = np.array([1.0, 0, 0, 2, 5, 3])
    fits = [smf.ols("y ~ x + extra", DATA).fit(), pyfixest.feols("y ~ x + extra", DATA, context={"extra": extra})]
    for fit in fits:
        assert assert_matches_r(fit, data=DATA, against="exact")
    with pytest.raises(ParityError, match="'x'"):
        assert_matches_r(fits[0], data=DATA.drop(columns="x"), against="exact")
