"""A correct fit of a Python formula gives R's names, design and coefficients, and a wrong one does not."""

import numpy as np
import numpy as renamed_numpy  # noqa: F401 (used in a formula)
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula
import statsmodels.formula.api as smf
from numpy import log1p as shifted_log  # noqa: F401 (used in a formula)

import parity
from parity.subjects.formula_translation import (
    read_formula_context,
    translate_names_to_r,
    translate_to_python,
    translate_to_r,
)
from parity.subjects.statsmodels import get_formula_arguments

ROW_COUNT = 60
EXPONENT = 3
KNOTS = [2.0, 3.5]
CONTRAST_MATRIX = np.array([[1, 0], [0, 1], [2, 3]])
EXTERNAL_COLUMN = np.cos(np.arange(ROW_COUNT))


def make_data():
    generator = np.random.default_rng(0)

    def draw_levels(*levels):
        return generator.permutation(np.resize(np.array(levels, object), ROW_COUNT)).tolist()

    data = pd.DataFrame({"y": generator.uniform(1, 2, ROW_COUNT), "x": generator.uniform(1, 5, ROW_COUNT)})
    data["z"] = generator.normal(size=ROW_COUNT)
    data["unit price"] = generator.normal(size=ROW_COUNT)
    data["incomplete"] = data["z"].mask(data.index == 7) ** 2
    data["g"] = draw_levels("a", "b", "c")
    data["mixed"] = draw_levels("a", "B", "c", "D")
    data["odd"] = draw_levels("1.50", "a]:b[", "b'\"", "true", "t.x")
    data["k"] = draw_levels(1, 2, 4, 8, 16)
    data["dose"] = draw_levels(0.5, 1.0, 100000.0)
    data["flag"] = draw_levels(True, False)
    data["day"] = pd.to_datetime(draw_levels("2020-01-01", "2020-02-01"))
    data["band"] = pd.cut(data["x"], 3)
    data.loc[3, "y"] = np.nan
    return data


DATA = make_data()
SHARED_TERMS = [
    "x + g",
    "C(g, Sum) * x",
    "C(mixed, Sum)",
    "C(mixed, Helmert)",
    "C(k, Poly)",
    "C(g, Poly(scores=[1, 2, 5]))",
    "C(k, Diff)",
    "C(k, Treatment(2))",
    "C(g, Treatment(reference='b'))",
    "0 + C(g, Treatment('b'))",
    "C(g, levels=['c', 'a', 'b'])",
    "C(g, CONTRAST_MATRIX)",
    "C(g, [[1], [0], [-1]])",
    "C(dose)",
    "C(day)",
    "C(flag)",
    "flag",
    "odd * x",
    "C(odd, Sum)",
    "band",
    "C(band, Sum)",
    "pd.cut(x, [0, 2, 3, 6])",
    "C(pd.qcut(x, 3), Sum)",
    "center(x) + standardize(z)",
    "scale(x) + standardize(z, ddof=1)",
    "standardize(x, center=False) + standardize(z, rescale=False)",
    "I(center(x) ** 2)",
    "Q('unit price')",
    "np.power(x + 1, 2) + np.square(z)",
    "I(2 * np.add(x, z)) + I(-x ** 2)",
    "I(x * 3 // 2) + I(2 * k % 3)",
    "I((x > 2) & ~(z > 0) | flag)",
    "I(~flag * x)",
    "renamed_numpy.log(x) + shifted_log(k)",
    "I((x - np.mean(x)) / np.std(x)) + I(z / z.std())",
    "I(incomplete - incomplete.mean()) + I(z * np.var(incomplete))",
    "np.clip(x, 2, None) + z.clip(upper=1) + np.where(g == 'a', x, 0)",
    "I(x - x.median()) + z.abs() + I(k.isin([1, 2]))",
    "I(x > np.percentile(x, 30)) + I(flag.astype(int))",
    "np.sin(2 * np.pi * x) + np.arcsinh(z) + np.exp2(z) + np.cbrt(z)",
    "I(x ** EXPONENT) + EXTERNAL_COLUMN",
    "bs(x, df=5)",
    "0 + bs(x, knots=KNOTS, degree=2, include_intercept=True, lower_bound=0)",
    "(x + z + k) ** 2",
]
PATSY_TERMS = [
    "C(g, Treatment(2))",
    "C(g, Treatment(-1))",
    "C(g, Sum(omit='a'))",
    "C(mixed, Sum(1))",
    "(x > 2) + k % 3",
    "DATA['z'] + DATA.x",
]
FORMULAIC_TERMS = [
    "I(`unit price` * z)",
    "C(g, contr.treatment(base='c'))",
    "C(g, contr.SAS)",
    "C(g, contr.sum)",
    "0 + C(g, contr.sum)",
    "C(k, contr.helmert(reverse=False, scale=True))",
    "C(k, contr.helmert(scale=True))",
    "C(k, contr.diff(backward=False))",
    "C(g, {'first': [1, 0, -1], 'second': [0, 1, -1]})",
    "poly(x, 3) + poly(z, degree=2, raw=True) + poly(k)",
    "scale(x, center=False)",
    "g:flag",
]
FORMULAS = [("patsy", terms) for terms in SHARED_TERMS + PATSY_TERMS]
FORMULAS += [("formulaic", terms) for terms in SHARED_TERMS + FORMULAIC_TERMS]


@pytest.fixture
def engine(request):
    previous = statsmodels.formula.options.formula_engine
    statsmodels.formula.options.formula_engine = request.param
    yield request.param
    statsmodels.formula.options.formula_engine = previous


def assert_fit_passes(fit, *arguments, against="exact"):
    findings = parity.assert_matches_r(fit, *arguments, against=against)
    verdicts = {finding.quantity: finding.verdict for finding in findings}
    assert verdicts["coef"] in ("agrees", "closer", "declared")
    return verdicts


@pytest.mark.parametrize("against", ["exact", pytest.param("r", marks=pytest.mark.live_r)])
@pytest.mark.parametrize(("engine", "terms"), FORMULAS, indirect=["engine"])
def test_correct_fit_passes_without_declarations(engine, terms, against):
    assert_fit_passes(smf.ols(f"y ~ {terms}", DATA).fit(), against=against)


@pytest.mark.parametrize("terms", ["C(g, Sum)", "C(k, Diff)", "standardize(x)", "band", "np.power(x, 2)"])
def test_wrong_design_fails(terms):
    model = smf.ols(f"y ~ {terms}", DATA)
    model.exog = model.exog * np.linspace(1, 1.001, model.exog.shape[1])
    model.initialize()
    with pytest.raises(AssertionError, match="fails against"):
        assert_fit_passes(model.fit())


@pytest.mark.parametrize(
    "terms",
    ["`unit price` + {x ** 2}", "i(g)", "i(k, ref=4) + x", "C(g, contr.sum) * x", "band + flag", "I(x ** EXPONENT)"],
)
def test_pyfixest_formula_and_names_are_translated(terms):
    import pyfixest

    data, variables = DATA.dropna(), {"EXPONENT": EXPONENT}
    fit = pyfixest.feols(f"y ~ {terms}", data, context=variables)
    context = read_formula_context(fit.model.model_spec["second_stage"], variables)
    formula = translate_to_r(f"y ~ {terms}", data, context)
    names = translate_names_to_r(fit.coef().index, data, context, formula)
    expected = parity.lm(formula, data).coef.to_dict()
    assert dict(zip(names, fit.coef(), strict=True)) == pytest.approx(expected, rel=1e-8)


def test_response_uses_variables_of_the_caller():
    shift = 2.5  # noqa: F841 (used in the formula)
    model = smf.ols("renamed_numpy.log(y + shift) ~ x", DATA)
    assert get_formula_arguments(model)["formula"] == "log(y + 2.5) ~ x"


@pytest.mark.parametrize(
    ("python_formula", "r_formula"),
    [
        ("np.log(y)~C(k)+I(x**2) + Q('unit price')", "log(y)~factor(k)+I(x**2) + `unit price`"),
        ("y ~ C(g, Treatment('b')) * x", "y ~ relevel(factor(g), ref = 'b') * x"),
        ("y ~ I(z + x^2*3)", "y ~ I(z + x^2*3)"),
        ("y ~ I(x * 3 % 2)", "y ~ I((x * 3)%%2)"),
        ("y ~ np.where(g == 'np.log(C(g))', x, 0)", "y ~ ifelse(g == 'np.log(C(g))', x, 0)"),
        ("y ~ np.where(g == 'é', np.e, 1_000,)", "y ~ ifelse(g == 'é', 2.718281828459045, 1000)"),
    ],
)
def test_translation_keeps_spelling_and_strings(python_formula, r_formula):
    assert translate_to_r(python_formula, DATA) == translate_to_r(python_formula) == r_formula


def log(values):
    return values + 1


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("cr(x, df=3)", r"the function cr\(\)"),
        ("log(x)", r"the function log\(\)"),
        ("x.cumsum()", r"the method cumsum\(\)"),
        ("I(np.mean(x, axis=0) * x)", "the argument 'axis'"),
        ("I(k & 1)", "k & 1"),
        ("0 + C(g, Sum)", "full-rank Sum coding"),
    ],
)
def test_construct_without_translation_is_refused_by_name(terms, cause):
    with pytest.raises(parity.ParityError, match=f"{cause}.*pass formula="):
        get_formula_arguments(smf.ols(f"y ~ {terms}", DATA))


def test_formula_is_not_evaluated(tmp_path):
    path = tmp_path / "created"
    with pytest.raises(parity.ParityError, match=r"open\(\)"):
        translate_to_r(f"y ~ I(open({str(path)!r}, 'w'))", DATA)
    assert not path.exists()


@pytest.mark.parametrize(
    ("python_terms", "r_terms"),
    [("center(x)", "I(x - mean(x))"), ("C(g, Sum)", "C(factor(g), contr.sum)"), ("log(x) + z", "I(x + 1) + z")],
)
def test_names_follow_an_explicit_formula(python_terms, r_terms):
    assert_fit_passes(smf.ols(f"y ~ {python_terms}", DATA).fit(), f"y ~ {r_terms}", DATA)


def test_names_are_translated_without_a_design():
    names = ["Intercept", "odd[T.a]:b[]:x", "C(g, Sum)[S.a]", "C(dose)[T.100000.0]", "unit price", "flag[T.True]"]
    expected = [
        "(Intercept)",
        "odda]:b[:x",
        "C(factor(g), contr.sum)1",
        "factor(dose)1e+05",
        "`unit price`",
        "flagTRUE",
    ]
    assert translate_names_to_r(names, DATA) == expected


def test_r_formula_is_ported_with_quoted_columns():
    formula = 'y ~ `unit price` + I(g == "unit price") + I(x^2)'
    assert translate_to_python(formula, DATA) == """y ~ Q('unit price') + I(g == "unit price") + I(x^2)"""


def test_fit_without_data_is_refused():
    fit = smf.ols("y ~ x", DATA).fit()
    fit.remove_data()
    for arguments in ((), ("y ~ x", DATA)):
        with pytest.raises(parity.ParityError, match=r"remove_data\(\)"):
            assert_fit_passes(fit, *arguments)


def test_fit_on_polars_frame_passes():
    assert_fit_passes(smf.ols("y ~ C(g, Sum) + x", pl.from_pandas(DATA[["y", "x", "g"]])).fit())
