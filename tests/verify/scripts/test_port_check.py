"""Correct ports agree with an R script, and each porting mistake has its own stage and cause."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression

import parity
from parity.core.target import AccuracyTarget
from parity.references.scripts.runner import run_r_script
from parity.subjects.ports.description import describe_fit
from parity.verify.scripts import causes
from parity.verify.scripts.port_check import align_port_model, check_port_model

pytestmark = [pytest.mark.live_r, pytest.mark.filterwarnings("ignore")]

SCRIPT = """
d <- read.csv("houses.csv")
plain <- lm(price ~ area + age, d)
logged <- lm(log(price) ~ log(area) + town, d)
crossed <- lm(price ~ area * town, d)
binned <- lm(price ~ cut(age, c(-1, 10, 20, 41)), d)
lowest <- lm(price ~ cut(age, c(0, 10, 20, 41), include.lowest = TRUE), d)
e <- d
e$band <- cut(e$age, c(-1, 10, 20, 41))
e$grade <- ordered(e$town, c("west", "east", "north"))
e$z <- (e$area - mean(e$area)) / sd(e$area)
e$centred <- e$area - mean(e$area)
e$decades <- e$age / 10
banded <- lm(price ~ band + area, e)
graded <- lm(price ~ grade, e)
scaled <- lm(price ~ z, e)
centred <- lm(price ~ centred, e)
decades <- lm(price ~ decades, e)
old <- lm(price ~ centred + age, e[e$age > 10, ])
subsetted <- lm(price ~ area, d, subset = age >= 10)
filtered <- lm(price ~ area, d[d$age > 10, ])
rooms_number <- lm(price ~ rooms, d)
rooms_factor <- lm(price ~ factor(rooms), d)
incomplete <- lm(price ~ area + income, d)
excluded <- lm(price ~ area + income, d, na.action = na.exclude)
coded <- lm(price ~ score, transform(d, score = ifelse(score == -99, NA, score)))
garage <- lm(price ~ garage, d)
orthogonal <- lm(price ~ poly(age, 2), d)
squared <- lm(price ~ age + I(age^2), d)
weighted <- lm(price ~ area + town, d, weights = w)
zero_weighted <- lm(price ~ area, d, weights = w * (age > 5))
with_offset <- lm(price ~ area + offset(age), d)
aliased <- lm(price ~ area + I(2 * area) + age, d)
lagged <- lm(price ~ previous, transform(d, previous = c(NA, head(area, -1))))
merged <- lm(price ~ area + tax, merge(d, data.frame(town = c("west", "east", "north"), tax = c(1.5, 2.25, 4))))
balanced <- lm(rooms ~ town + factor(half), d)
cells <- expand.grid(a = letters[1:3], b = letters[1:3], replicate = 1:4)
cells$y <- as.numeric(sin(seq_len(36)^2) > 0)
symmetric <- lm(y ~ a * b, cells)
two <- lm(cbind(price, area) ~ age, d)
"""
ROW_COUNT = 90
TAXES = pd.DataFrame({"town": ["west", "east", "north"], "tax": [1.5, 2.25, 4]})
EDGES = [-1, 10, 20, 41]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    generator = np.random.default_rng(5)
    index = np.arange(ROW_COUNT)
    frame = pd.DataFrame(
        {
            "area": generator.uniform(40, 200, ROW_COUNT),
            "age": generator.permutation(index % 41),
            "town": np.array(["north", "east", "west"])[index % 3],
            "half": index % 2,
            "rooms": generator.integers(1, 5, ROW_COUNT),
            "w": generator.uniform(0.5, 3, ROW_COUNT),
            "income": np.where(index % 11 == 3, np.nan, generator.normal(50, 9, ROW_COUNT)),
            "score": np.where(index % 13 == 2, -99, generator.integers(1, 30, ROW_COUNT)),
            "garage": generator.choice(["Attached", "None", "Shed"], ROW_COUNT),
        }
    )
    frame["price"] = 90 + 2 * frame.area - frame.age + generator.normal(0, 12, ROW_COUNT)
    path = tmp_path_factory.mktemp("analysis")
    frame.to_csv(path / "houses.csv", index=False)
    (path / "analysis.R").write_text(SCRIPT)
    return path


@pytest.fixture(scope="module")
def models(directory):
    return {model.variable_names[0]: model for model in run_r_script(directory / "analysis.R").models}


@pytest.fixture
def houses(directory):
    return pd.read_csv(directory / "houses.csv", keep_default_na=False, na_values=[""])


def fit_ols(formula, data, **columns):
    return describe_fit(smf.ols(formula, data.assign(**columns)).fit())


def fit_wls(data, weights):
    return describe_fit(smf.wls("price ~ area + town", data, weights=weights).fit())


def fit_parity(formula, data, **options):
    return describe_fit(parity.lm(formula, data, **options))


def fit_pyfixest(formula, data, **options):
    return describe_fit(pytest.importorskip("pyfixest").feols(formula, data, vcov="iid", **options))


def fit_sklearn(X, y, weights=None):
    return describe_fit(LinearRegression().fit(X, y, weights), data=X, response=y, weights=weights)


def fit_arrays(y, X):
    return describe_fit(sm.OLS(np.asarray(y), sm.add_constant(np.asarray(X, float), prepend=False)).fit())


def shuffle_rows(data):
    return data.sample(frac=1, random_state=1).reset_index(drop=True)


def add_dummies(data):
    return data.assign(is_north=(data.town == "north") * 1.0, is_west=(data.town == "west") * 1.0)


def change_cell(values, factor):
    return values.where(values.index != 7, values * factor)


def order_towns(data, levels):
    return data.assign(grade=pd.Categorical(data.town, levels, ordered=True))


def centre_area(data):
    return data.assign(centred=data.area - data.area.mean())


CORRECT_PORTS = {
    "parity": ("crossed", lambda d: fit_parity("price ~ area * town", d)),
    "statsmodels": ("crossed", lambda d: fit_ols("price ~ area * town", d)),
    "pyfixest": ("crossed", lambda d: fit_pyfixest("price ~ area * town", d)),
    "sklearn": ("plain", lambda d: fit_sklearn(d[["age", "area"]], d.price)),
    "arrays": ("plain", lambda d: fit_arrays(d.price, d[["age", "area"]])),
    "term order": ("plain", lambda d: fit_parity("price ~ age + area", d)),
    "renamed": ("logged", lambda d: fit_ols("lp ~ la + town", d, lp=np.log(d.price), la=np.log(d.area))),
    "dummies": ("logged", lambda d: fit_parity("log(price) ~ is_west + log(area) + is_north", add_dummies(d))),
    "row order": ("merged", lambda d: fit_parity("price ~ area + tax", d.merge(TAXES))),
    "shuffled weights": ("weighted", lambda d: fit_parity("price ~ area + town", shuffle_rows(d), weights="w")),
    "statsmodels weights": ("weighted", lambda d: fit_wls(d, d.w)),
    "pyfixest weights": ("weighted", lambda d: fit_pyfixest("price ~ area + town", d, weights="w")),
    "sklearn weights": (
        "weighted",
        lambda d: fit_sklearn(add_dummies(d)[["is_west", "area", "is_north"]], d.price, d.w),
    ),
    "zero weights": ("zero_weighted", lambda d: fit_parity("price ~ area", shuffle_rows(d), weights="w * (age > 5)")),
    "zero weights dropped": (
        "zero_weighted",
        lambda d: describe_fit(smf.wls("price ~ area", d[d.age > 5], weights=d.w[d.age > 5]).fit()),
    ),
    "duplicate rows": (
        "balanced",
        lambda d: fit_arrays((e := shuffle_rows(add_dummies(d))).rooms, e[["half", "is_west", "is_north"]]),
    ),
    "subtracted offset": ("with_offset", lambda d: fit_ols("net ~ area", d, net=d.price - d.age)),
    "unordered bins": ("banded", lambda d: fit_ols("price ~ band + area", d, band=pd.cut(d.age, EDGES))),
    "standardized": ("scaled", lambda d: fit_ols("price ~ z", d, z=(d.area - d.area.mean()) / d.area.std())),
    "polynomial": ("orthogonal", lambda d: fit_pyfixest("price ~ poly(age, 2)", d)),
    "na.exclude": ("excluded", lambda d: fit_ols("price ~ area + income", d)),
    "na.exclude on both sides": ("excluded", lambda d: fit_parity("price ~ area + income", d, na_action="exclude")),
    "aliased": ("aliased", lambda d: fit_pyfixest("price ~ area + twice + age", d.assign(twice=2 * d.area))),
    "aliased left out": ("aliased", lambda d: fit_ols("price ~ area + age", d)),
    "two responses": ("two", lambda d: fit_parity("cbind(price, area) ~ age", shuffle_rows(d))),
    "last bit": ("plain", lambda d: fit_ols("price ~ area + age", d, area=np.nextafter(d.area, 0))),
}

PLAIN = "price ~ area + age"
INCOMPLETE = "price ~ area + income"
# Each entry is R's model, the quantity that differs first, the cause, and the port.
MISTAKES = {
    "ordered bins": (
        "banded",
        "design",
        causes.ORDERED_FACTOR,
        lambda d: fit_parity("price ~ band + area", d.assign(band=pd.cut(d.age, EDGES))),
    ),
    "unordered factor": ("graded", "design", causes.ORDERED_FACTOR, lambda d: fit_ols("price ~ town", d)),
    "left bins": (
        "binned",
        "design",
        causes.BINS_CLOSED,
        lambda d: fit_ols("price ~ band", d, band=pd.cut(d.age, EDGES, right=False)),
    ),
    "left prepared bins": (
        "banded",
        "design",
        causes.BINS_CLOSED,
        lambda d: fit_ols("price ~ band + area", d, band=pd.cut(d.age, EDGES, right=False)),
    ),
    "lowest value": (
        "lowest",
        "rows",
        causes.BINS_LOWEST,
        lambda d: fit_ols("price ~ band", d, band=pd.cut(d.age, [0, 10, 20, 41])),
    ),
    "reference": (
        "crossed",
        "design",
        causes.REFERENCE_LEVEL,
        lambda d: fit_ols("price ~ area * C(town, Treatment('west'))", d),
    ),
    "level order": (
        "graded",
        "design",
        causes.LEVEL_ORDER,
        lambda d: fit_parity("price ~ grade", order_towns(d, ["east", "north", "west"])),
    ),
    "sum contrasts": ("crossed", "design", causes.CONTRASTS, lambda d: fit_ols("price ~ area * C(town, Sum)", d)),
    "number as factor": ("rooms_number", "names", causes.NUMBER_AS_FACTOR, lambda d: fit_ols("price ~ C(rooms)", d)),
    "factor as number": ("rooms_factor", "names", causes.FACTOR_AS_NUMBER, lambda d: fit_ols("price ~ rooms", d)),
    "unused level": (
        "rooms_factor",
        "names",
        causes.UNUSED_LEVEL,
        lambda d: fit_ols("price ~ rooms", d, rooms=pd.Categorical(d.rooms, range(1, 6))),
    ),
    "subset left out": ("subsetted", "rows", causes.FILTER_OMITTED, lambda d: fit_ols("price ~ area", d)),
    "filter left out": ("filtered", "rows", causes.FILTER_OMITTED, lambda d: fit_ols("price ~ area", d)),
    "filter added": ("plain", "rows", causes.FILTER_ADDED, lambda d: fit_ols(PLAIN, d[d.area < 170])),
    "filter on a level": (
        "crossed",
        "rows",
        causes.FILTER_ADDED,
        lambda d: fit_ols("price ~ area * town", d[d.town != "west"]),
    ),
    "filter on an unused column": ("plain", "rows", causes.FILTER_ADDED, lambda d: fit_ols(PLAIN, d[d.rooms > 2])),
    "merge on an unused key": ("plain", "rows", causes.MERGE_LOST_ROWS, lambda d: fit_ols(PLAIN, d.merge(TAXES[:2]))),
    "strict filter": ("subsetted", "rows", causes.FILTER_BOUNDARY, lambda d: fit_ols("price ~ area", d[d.age > 10])),
    "inclusive filter": (
        "old",
        "rows",
        causes.FILTER_BOUNDARY,
        lambda d: fit_ols("price ~ centred + age", centre_area(d)[d.age >= 10]),
    ),
    "inner merge": (
        "crossed",
        "rows",
        causes.MERGE_LOST_ROWS,
        lambda d: fit_ols("price ~ area * town", d.merge(TAXES[:2])),
    ),
    "duplicate keys": (
        "merged",
        "rows",
        causes.MERGE_DUPLICATED_ROWS,
        lambda d: fit_ols("price ~ area + tax", d.merge(TAXES.iloc[[0, 1, 2, 2]])),
    ),
    "dropna": ("plain", "rows", causes.DROPNA_ALL_COLUMNS, lambda d: fit_ols(PLAIN, d.dropna())),
    "zero fill": ("incomplete", "rows", causes.MISSING_FILLED, lambda d: fit_ols(INCOMPLETE, d.fillna(0))),
    "mean fill": (
        "incomplete",
        "rows",
        causes.MISSING_FILLED,
        lambda d: fit_ols(INCOMPLETE, d.fillna({"income": d.income.mean()})),
    ),
    "missing code": ("coded", "rows", causes.MISSING_CODE_KEPT, lambda d: fit_ols("price ~ score", d)),
    "label None": (
        "garage",
        "rows",
        causes.LABEL_READ_AS_MISSING,
        lambda d: fit_ols("price ~ garage", d, garage=d.garage.mask(d.garage == "None")),
    ),
    "log10": ("logged", "response", causes.LOGARITHM, lambda d: fit_ols("np.log10(price) ~ np.log(area) + town", d)),
    "log1p": ("logged", "design", causes.LOGARITHM, lambda d: fit_ols("np.log(price) ~ np.log1p(area) + town", d)),
    "no log": (
        "logged",
        "response",
        causes.LOGARITHM,
        lambda d: fit_ols("price ~ np.log(area) + town", shuffle_rows(d)),
    ),
    "units": ("crossed", "design", causes.UNITS, lambda d: fit_ols("price ~ area * town", d, area=d.area * 10.764)),
    "ddof": (
        "scaled",
        "design",
        causes.DDOF,
        lambda d: fit_ols("price ~ z", d, z=(d.area - d.area.mean()) / d.area.std(ddof=0)),
    ),
    "not centred": ("centred", "design", causes.CENTRING, lambda d: fit_ols("price ~ area", d)),
    "centred late": (
        "old",
        "design",
        causes.CENTRING_ROWS,
        lambda d: fit_ols("price ~ centred + age", centre_area(d[d.age > 10])),
    ),
    "raw polynomial": ("orthogonal", "design", causes.POLYNOMIAL, lambda d: fit_ols("price ~ age + I(age**2)", d)),
    "xor": ("squared", "design", causes.XOR, lambda d: fit_ols("price ~ age + I(age^2)", d)),
    "integer division": (
        "decades",
        "design",
        causes.INTEGER_DIVISION,
        lambda d: fit_ols("price ~ decades", d, decades=d.age // 10),
    ),
    "decimals": ("plain", "design", causes.ROUNDING, lambda d: fit_ols(PLAIN, d, area=d.area.round(2))),
    "six digits": (
        "plain",
        "design",
        causes.ROUNDING,
        lambda d: fit_ols(PLAIN, d, area=d.area.map("{:.6g}".format).astype(float)),
    ),
    "float32": ("plain", "design", causes.SINGLE_PRECISION, lambda d: fit_ols(PLAIN, d, area=d.area.astype("float32"))),
    "one cell": (
        "plain",
        "design",
        causes.CHANGED_CELLS,
        lambda d: fit_ols(PLAIN, d, area=change_cell(d.area, 1 + 1e-11)),
    ),
    "one response cell": (
        "plain",
        "response",
        causes.CHANGED_CELLS,
        lambda d: fit_ols(PLAIN, shuffle_rows(d.assign(price=change_cell(d.price, 2)))),
    ),
    "swapped labels": ("plain", "names", causes.SWAPPED_LABELS, lambda d: fit_ols(PLAIN, d, area=d.age, age=d.area)),
    "swapped levels": (
        "crossed",
        "names",
        causes.SWAPPED_LABELS,
        lambda d: fit_ols("price ~ area * town", d.replace({"north": "west", "west": "north"})),
    ),
    "no weights": ("weighted", "weights", causes.WEIGHTS_OMITTED, lambda d: fit_ols("price ~ area + town", d)),
    "inverse weights": ("weighted", "weights", causes.WEIGHTS_INVERSE, lambda d: fit_wls(d, 1 / d.w)),
    "squared weights": ("weighted", "weights", causes.WEIGHTS_SQUARED, lambda d: fit_wls(d, d.w**2)),
    "rooted weights": ("weighted", "weights", causes.WEIGHTS_ROOTED, lambda d: fit_wls(d, d.w**0.5)),
    "no offset": ("with_offset", "offset", causes.OFFSET_OMITTED, lambda d: fit_ols("price ~ area", d)),
    "omitted term": ("plain", "names", causes.TERM_OMITTED, lambda d: fit_ols("price ~ area", d)),
    "extra term": ("plain", "names", causes.TERM_ADDED, lambda d: fit_ols(f"{PLAIN} + town", d)),
    "omitted interaction": (
        "crossed",
        "names",
        causes.INTERACTION_OMITTED,
        lambda d: fit_ols("price ~ area + town", d),
    ),
    "extra interaction": ("plain", "names", causes.INTERACTION_ADDED, lambda d: fit_ols("price ~ area * age", d)),
    "no intercept": (
        "plain",
        "names",
        causes.INTERCEPT_OMITTED,
        lambda d: describe_fit(sm.OLS(d.price, d[["area", "age"]]).fit()),
    ),
    "lead": (
        "lagged",
        "rows",
        causes.LAG_DIRECTION,
        lambda d: fit_ols("price ~ previous", d, previous=d.area.shift(-1)),
    ),
    "longer lag": (
        "lagged",
        "rows",
        causes.LAG_LENGTH,
        lambda d: fit_ols("price ~ previous", d, previous=d.area.shift(2)),
    ),
    "misaligned": ("plain", "design", causes.MISALIGNED_ROWS, lambda d: fit_ols(PLAIN, d, area=np.sort(d.area))),
    "swapped x and y": ("rooms_number", "design", causes.SWAPPED_RESPONSE, lambda d: fit_arrays(d.rooms, d.price)),
}


@pytest.mark.parametrize("name", CORRECT_PORTS)
def test_correct_port_passes(name, models, houses):
    model_name, fit_port = CORRECT_PORTS[name]
    findings = check_port_model(models[model_name], fit_port(houses), "port")
    assert [(finding.quantity, finding.note) for finding in findings if finding.fails] == []
    agreeing_quantities = {finding.quantity for finding in findings if finding.verdict in ("agrees", "closer")}
    assert agreeing_quantities >= {"rows", "design", "response", "coef"}
    assert agreeing_quantities & {"fitted", "residuals"}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_has_one_root_and_one_cause(name, models, houses):
    model_name, quantity, cause, fit_port = MISTAKES[name]
    failures = [finding for finding in check_port_model(models[model_name], fit_port(houses), "port") if finding.fails]
    roots = [(finding.quantity, finding.cause) for finding in failures if finding.follows_from is None]
    assert roots == [(quantity, cause)], failures[0].note
    assert {finding.cause for finding in failures} == {cause}
    assert all(finding.case == models[model_name].name for finding in failures)


def test_filter_names_its_column(models, houses):
    findings = check_port_model(models["subsetted"], fit_ols("price ~ area", houses), "port")
    assert "`age`" in findings[0].note


def test_unrelated_column_has_no_cause(models, houses):
    findings = check_port_model(models["plain"], fit_ols(PLAIN, houses, area=houses.w), "port")
    assert next(finding.quantity for finding in findings if finding.fails) == "design"
    assert {finding.cause for finding in findings} == {None}


def test_wrong_inference_on_right_data_fails(models, houses):
    port = describe_fit(smf.ols(PLAIN, shuffle_rows(houses)).fit(use_t=False))
    findings = check_port_model(models["plain"], port, "port")
    assert next(finding.quantity for finding in findings if finding.fails) == "p_value"


def test_robust_errors_of_a_port_are_reported_as_not_compared(models, houses):
    findings = check_port_model(models["plain"], describe_fit(smf.ols(PLAIN, houses).fit(cov_type="HC1")), "port")
    (finding,) = (finding for finding in findings if finding.quantity == "std_error")
    assert (finding.verdict, "HC1" in finding.note) == ("unsupported", True)


def test_per_row_values_in_another_order_than_the_data_fail(models, houses):
    port = fit_ols(PLAIN, shuffle_rows(houses))
    port = replace(port, values=port.values | {"fitted": models["plain"].result.values["fitted"]})
    assert "fitted" in {
        finding.quantity for finding in check_port_model(models["plain"], port, "port") if finding.fails
    }


def test_single_precision_target_accepts_float32_columns(models, houses):
    port = fit_ols(PLAIN, houses, area=houses.area.astype("float32"))
    findings = check_port_model(models["plain"], port, "port", AccuracyTarget(precision="float32"))
    assert not any(finding.fails for finding in findings)


def test_findings_show_no_cell_values(models, houses):
    findings = check_port_model(models["plain"], fit_ols(PLAIN, houses, price=change_cell(houses.price, 2)), "port")
    by_quantity = {finding.quantity: finding for finding in findings}
    assert by_quantity["response"].note.startswith("`price` has other values in 1 of 90 rows")
    for quantity in ("response", "fitted", "residuals"):
        assert by_quantity[quantity].fails
        assert (by_quantity[quantity].got, by_quantity[quantity].expected) == (None, None)


def test_alignment_reproduces_r_model_matrix(models, houses):
    shuffled = shuffle_rows(houses)
    port = fit_arrays(shuffled.price, shuffled[["age", "area"]])
    alignment = align_port_model(models["plain"], port)
    assert alignment.column_order == (2, 1, 0)
    aligned_design = port.data.design[alignment.row_order][:, alignment.column_order]
    np.testing.assert_allclose(aligned_design, models["plain"].data.design, rtol=1e-14)


def test_unlabelled_balanced_design_aligns_in_any_order(models):
    generator, data = np.random.default_rng(0), models["symmetric"].data
    for _ in range(30):
        rows, columns = map(generator.permutation, data.design.shape)
        port = describe_fit(sm.OLS(data.response[rows, 0], data.design[rows][:, columns]).fit())
        alignment = align_port_model(models["symmetric"], port)
        np.testing.assert_array_equal(port.data.design[alignment.row_order][:, alignment.column_order], data.design)
        np.testing.assert_array_equal(port.data.response[alignment.row_order], data.response)
