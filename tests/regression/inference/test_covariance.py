"""The covariance estimators: values from sandwich and lmtest on R 4.5.3, identities, and undefined results."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import parity
from parity import ClusterCovariance, NeweyWestCovariance
from parity.errors import ParityError, ParityWarning

R_STD_ERRORS = [
    ("HC0", [1.938913956418, 0.6199275052899, 0.006646057908183]),
    ("HC1", [2.036735001913, 0.6512037548099, 0.006981361252021]),
    ("HC2", [2.077609943515, 0.6877654817358, 0.007825029397515]),
    ("HC3", [2.229805403436, 0.7685190503578, 0.009385137908648]),
    ("HC4", [2.170403688146, 0.8650323321133, 0.01380655211576]),
    (ClusterCovariance("carb", hc_type="HC0"), [2.334599715447, 0.8046231173633, 0.006293259071694]),
    (ClusterCovariance("carb", hc_type="HC1"), [2.413761057029, 0.8319061864977, 0.006506650184413]),
    (ClusterCovariance("carb", hc_type="HC2"), [2.807192995655, 1.025229355572, 0.007832570363906]),
    (ClusterCovariance("carb", hc_type="HC3"), [3.848993629704, 1.486844289293, 0.01073811165516]),
    (ClusterCovariance("carb", "gear"), [2.89513075392, 0.8689292257158, 0.004195836909327]),
    (NeweyWestCovariance(), [1.023199122436, 0.4968493382977, 0.006605933350796]),
    (NeweyWestCovariance(2, prewhite=False, adjust=True), [1.896517773022, 0.6142407094552, 0.006861839863663]),
]
R_HC3_WALD_F = 35.73011243873
COVARIANCES = [covariance for covariance, _ in R_STD_ERRORS]


@pytest.fixture
def cars():
    return parity.dataset("mtcars").copy()


def make_data(row_count):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=list("yabcde"))
    return data.assign(firm=rng.integers(20, size=row_count))


def get_std_errors(fit, covariance):
    return fit.summary(covariance).coefficients["std_error"].to_numpy()


@pytest.mark.parametrize(("covariance", "expected"), R_STD_ERRORS)
def test_std_errors_match_r(cars, covariance, expected):
    assert_allclose(np.diag(parity.lm("mpg ~ wt + hp", cars).vcov(covariance)) ** 0.5, expected, 1e-10)


@pytest.mark.parametrize("columns", [["one", "wt", "hp"], ["wt", "one", "hp"]])
def test_wald_f_omits_constant_column_of_lm_fit(cars, columns):
    fit = parity.lm_fit(cars.assign(one=1)[columns], cars["mpg"])
    assert_allclose(fit.summary("HC3").f_statistic, [R_HC3_WALD_F, 2, 29], 1e-10)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_unfitted_rows_are_ignored(cars, covariance):
    extra = cars[:3].assign(w=[0, 1, 1], wt=[1, np.nan, 1], keep=[True, True, False], carb=np.nan)
    data = pd.concat([extra, cars.assign(w=1, keep=True)], ignore_index=True)
    fit = parity.lm("mpg ~ wt + hp", data, weights="w", subset="keep", na_action="exclude")
    assert_allclose(fit.vcov(covariance), parity.lm("mpg ~ wt + hp", cars).vcov(covariance), 1e-10)


@pytest.mark.parametrize("covariance", ["HC3", ClusterCovariance("carb", hc_type="HC2"), NeweyWestCovariance(lag=2)])
def test_shift_and_scale_keep_digits(cars, covariance):
    expected = get_std_errors(parity.lm("mpg ~ wt + hp", cars), covariance)[1:]
    fit = parity.lm("I(mpg * 1e200) ~ wt + I(hp + 1e12)", cars, tol=1e-14)
    assert_allclose(get_std_errors(fit, covariance)[1:], expected * 1e200, 1e-11)


@pytest.mark.parametrize(("cluster_size", "hc_type"), [(1, "HC0"), (2, "HC0"), (300, "HC0"), (200_000, "HC3")])
def test_clusters_that_span_blocks_match_definition(cluster_size, hc_type):
    data = make_data(400_000)
    fit, codes = parity.lm("y ~ . - firm", data), np.arange(len(data)) % (len(data) // cluster_size)
    X = fit.model_matrix().to_numpy()
    if hc_type == "HC3":  # the jackknife
        changes = np.array([np.linalg.lstsq(X[codes == code], fit.residuals[codes == code])[0] for code in (0, 1)])
    else:
        sums = np.array([np.bincount(codes, column * fit.residuals) for column in X.T])
        changes = np.linalg.solve(X.T @ X, sums).T * np.sqrt(sums.shape[1] / (sums.shape[1] - 1))
    actual = fit.vcov(ClusterCovariance(codes, hc_type=hc_type))
    assert_allclose(actual, changes.T @ changes, 1e-8, 1e-16)
    assert_array_equal(actual, fit.vcov(ClusterCovariance(codes, hc_type=hc_type)))


def test_newey_west_over_many_blocks_matches_definition():
    fit = parity.lm("y ~ . - firm", make_data(80_000))
    X = fit.model_matrix().to_numpy()
    scores = X * fit.residuals.to_numpy()[:, None]
    transition = np.linalg.lstsq(scores[:-1], scores[1:])[0]
    innovations = scores[1:] - scores[:-1] @ transition
    lagged = sum((1 - lag / 4) * innovations[lag:].T @ innovations[:-lag] for lag in (1, 2, 3))
    bread = np.linalg.inv((np.eye(6) - transition.T) @ X.T @ X)
    expected = bread @ (innovations.T @ innovations + lagged + lagged.T) @ bread.T
    assert_allclose(fit.vcov(NeweyWestCovariance(lag=3)), expected, 1e-8, 1e-16)


@pytest.mark.parametrize(
    ("formula", "covariance", "cause"),
    [
        *(("mpg ~ wt + factor(carb)", hc_type, "leverage of 1") for hc_type in ("HC2", "HC3", "HC4")),
        ("mpg ~ wt + factor(gear)", ClusterCovariance("gear", hc_type="HC2"), "a cluster has a leverage of 1"),
        ("mpg ~ wt + factor(carb)", NeweyWestCovariance(), "prewhitening is singular"),
        ("mpg ~ 0 + factor(qsec + wt / 1000)", "HC0", "no residual degrees of freedom"),
    ],
)
def test_undefined_covariance_has_nan_std_error_with_warning(cars, formula, covariance, cause):
    fit = parity.lm(formula, cars)
    with pytest.warns(ParityWarning, match=cause) as records:
        summary = fit.summary(covariance)
    assert [record.filename for record in records] == [__file__]
    assert summary.coefficients.drop(columns="estimate").isna().all(axis=None)
    assert np.isnan(summary.f_statistic.value)
    assert "NaN" in str(summary)


def test_negative_two_way_variance_is_nan_with_warning():
    data = {"y": [1, -1, -1, 1], "a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
    with pytest.warns(ParityWarning, match="negative variance"):
        # Every sum by a or by b is zero, so only the intersection remains: −(4/3)·Σe²/n².
        assert parity.lm("y ~ 1", data).vcov(ClusterCovariance("a", "b")).iloc[0, 0] == pytest.approx(-1 / 3)
    with pytest.warns(ParityWarning, match="negative variance"):
        assert parity.lm("y ~ 1", data).summary(ClusterCovariance("a", "b")).coefficients.std_error.isna().all()


def test_wald_f_with_too_few_clusters_is_nan_with_warning(cars):
    with pytest.warns(ParityWarning, match="not positive definite"):
        summary = parity.lm("mpg ~ wt + hp", cars).summary(ClusterCovariance("am"))
    assert np.isnan(summary.f_statistic.value)
    assert summary.coefficients.notna().all(axis=None)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        ("HC5", "covariance must be"),
        (ClusterCovariance("firm"), "no column named 'firm'"),
        (ClusterCovariance([7] * 32), "only one cluster"),
        (ClusterCovariance(["a", None, *"ab" * 15]), "missing in row 2"),
        (ClusterCovariance([0, 1] * 15), "each of the 32 rows"),
        (ClusterCovariance(np.zeros((32, 2))), "separate argument"),
        (ClusterCovariance(pd.Series(range(32), range(1, 33))), "different pandas indexes"),
    ],
)
def test_invalid_covariance_is_rejected(cars, covariance, message):
    with pytest.raises(ParityError, match=message):
        parity.lm("mpg ~ wt", cars.reset_index(drop=True)).vcov(covariance)


def test_several_responses_are_rejected(cars):
    with pytest.raises(ParityError, match="several responses"):
        parity.lm("cbind(mpg, hp) ~ wt", cars).summary("HC1")


def test_model_without_coefficients_has_empty_results(cars):
    fit = parity.lm("mpg ~ 0", cars)
    assert fit.vcov("HC3").empty
    assert "No Coefficients" in str(fit.summary(NeweyWestCovariance()))


@pytest.mark.parametrize("row_count", [40, 60_000])
@pytest.mark.parametrize("kind", ["pandas", "shared array", "dict", "polars"])
def test_cluster_column_is_isolated_from_later_edits(row_count, kind):
    columns = {name: column.to_numpy(copy=True) for name, column in make_data(row_count)[["y", "a", "firm"]].items()}
    labels = columns["firm"].copy()
    if kind == "polars":
        data = pl.DataFrame(columns)
    else:
        data = columns if kind == "dict" else pd.DataFrame(columns, copy=kind == "pandas")
    fit = parity.lm("y ~ a", data)
    if kind == "polars":
        data[0, "firm"] = 99
    elif kind == "pandas":
        data.loc[:20, "firm"] = 99
    else:
        columns["firm"][:20] = 99
    assert_array_equal(fit.vcov(ClusterCovariance("firm")), fit.vcov(ClusterCovariance(labels)))


@pytest.mark.parametrize("dtype", ["str", "category", object, "Int64", "datetime64[s]", "datetime64[s, UTC]"])
def test_labels_of_any_type_give_same_clusters(cars, dtype):
    fit = parity.lm("mpg ~ wt", cars.assign(label=cars["carb"].astype(int).astype(dtype)))
    assert fit.vcov(ClusterCovariance("label")).equals(fit.vcov(ClusterCovariance(cars["carb"].tolist())))


def test_large_unused_column_is_not_copied():
    data = make_data(60_000)
    column = parity.lm("y ~ a", data).state.source.read_raw_column("firm")
    assert np.shares_memory(column.to_numpy(), data["firm"].to_numpy())


def test_pickled_fit_takes_arrays_and_used_columns(cars):
    fit = parity.lm("mpg ~ wt + carb", cars.assign(unpicklable=[lambda: None] * 32))
    restored = pickle.loads(pickle.dumps(fit))
    assert restored.vcov(ClusterCovariance("carb", cars["cyl"])).equals(fit.vcov(ClusterCovariance("carb", "cyl")))
    with pytest.raises(ParityError, match="pickled"):
        restored.vcov(ClusterCovariance("cyl"))


@pytest.mark.parametrize("group", ["firm", np.arange(40) % 4])
def test_lazy_frame_is_not_paired_with_unread_labels(group):
    with pytest.raises(ParityError, match="lazy frame"):
        parity.lm("y ~ a", pl.from_pandas(make_data(40)).lazy()).vcov(ClusterCovariance(group))


def test_confint_selects_coefficients_by_name(cars):
    fit = parity.lm("mpg ~ wt + hp", cars)
    assert fit.confint(0.9, ["hp", "wt"]).equals(fit.confint(0.9).iloc[[2, 1]])
    assert fit.confint(parm="wt", covariance="HC1").index.tolist() == ["wt"]
    for parm in ("weight", 1, [["wt"]]):
        with pytest.raises(ParityError, match="not the name of a coefficient"):
            fit.confint(parm=parm)


def test_wald_f_with_too_few_clusters_is_nan_for_a_nearly_perfect_fit():
    data = parity.dataset("mtcars").assign(y=lambda frame: 1 + frame.wt / 3)
    with pytest.warns(parity.ParityWarning, match="too few clusters"):
        summary = parity.lm("y ~ wt + hp + qsec", data).summary(covariance=ClusterCovariance("cyl"))
    assert np.isnan(summary.f_statistic.value)
