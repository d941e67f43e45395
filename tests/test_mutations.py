"""Mutation tests: a fault in parity's implementation must make its own check report `differs`."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import parity
from parity.core.covariance import HCType
from parity.data.vectors import Contrast, Factor, RType, Vector
from tests.fault_injection import find_function, inject_fault


@dataclass(frozen=True)
class Mutation:
    """A fault in the function `target`, which must make `quantity` differ on the case `case_name`."""

    name: str
    target: str
    fault: Callable
    case_name: str
    quantity: str


@cache
def build_generated_cases():
    """Return, by name, the cases for inputs that the catalog lacks. They need live R."""
    generator = np.random.default_rng(0)
    row_count = 33_000  # Smaller unweighted inputs do not reach the float64 solver.
    x, z, noise = generator.normal(size=(3, row_count))
    large = pd.DataFrame({"x": x + 5, "z": z, "y": 1 + x - z + noise, "w": generator.uniform(0.5, 2, row_count)})
    small = large.head(12).assign(
        stamp=pd.date_range("2020-01-01", periods=12, freq="37h", tz="Asia/Tokyo"),
        day=[datetime.date(2020, month, 1) for month in range(1, 13)],
        size=pd.Categorical(["small", "medium", "large"] * 4, ["small", "medium", "large"]),
    )
    cases = [
        parity.Case("large", "y ~ x + z", large),
        parity.Case("large-weighted", "y ~ x + z", large, weights="w"),
        parity.Case("timestamps", "y ~ stamp", small),
        parity.Case("date-objects", "y ~ day", small),
        parity.Case("categories", "y ~ size", small),
        parity.Case("nested-logarithm", "y ~ x + z + w", small, nested="y ~ log(x)"),
    ]
    return {case.name: case for case in cases}


def map_result(transform):
    """Return a fault that applies `transform` to the result."""
    return lambda original, *args, **kwargs: transform(original(*args, **kwargs))


def scale_result(factor):
    """Return a fault that multiplies the result by `factor`."""
    return map_result(lambda result: result * factor)


def map_field(name, transform):
    """Return a fault that applies `transform` to the field `name` of a dataclass result."""
    return map_result(lambda result: replace(result, **{name: transform(getattr(result, name))}))


def map_vectors(kind, transform):
    """Return a fault that applies `transform` to the data of each resulting vector of the R type `kind`."""
    return map_result(
        lambda value: (
            replace(value, data=transform(value.data[:])) if isinstance(value, Vector) and value.kind == kind else value
        )
    )


def map_factors(transform):
    """Return a fault that applies `transform` to each resulting factor."""
    return map_result(lambda value: transform(value) if isinstance(value, Factor) else value)


def map_table(**column_functions):
    """Return a fault that overwrites columns of a resulting table, each with a function of the table."""
    return map_result(lambda table: table.assign(**column_functions))


def map_scheme_matrix(faulty_scheme, transform):
    """Return a fault that applies `transform` to the contrast matrix of `faulty_scheme`."""

    def build_matrix(original, scheme, *args):
        matrix = original(scheme, *args)
        return replace(matrix, data=transform(matrix.data)) if scheme == faulty_scheme else matrix

    return build_matrix


def replace_with(function):
    """Return a fault that calls `function` instead of the original."""
    return lambda original, *args, **kwargs: function(*args, **kwargs)


def round_to_float32(values):
    return values.astype(np.float32).astype(float)


def drop_timezone(original, series, description):
    has_timezone = isinstance(series.dtype, pd.DatetimeTZDtype)
    return original(series.dt.tz_localize(None) if has_timezone else series, description)


def perturb_float64_solution(name):
    """Return a fault that adds a relative error of 1e-8 to a field of the solution, which must not be None."""
    return map_field(name, lambda values: values * (1 + 1e-8))


def omit_last_row(original, augmented, blocks, *arguments, **options):
    return original(augmented, [*blocks[:-1], slice(blocks[-1].start, blocks[-1].stop - 1)], *arguments, **options)


def use_residual_df_for_adjustment(summary):
    return replace(summary, adj_r_squared=1 - (1 - summary.r_squared) * (summary.df_residual + 2) / summary.df_residual)


def swap_term_columns(terms):
    labels, columns = zip(*terms, strict=True)
    return list(zip(labels, reversed(columns), strict=True))


def shift_term_boundary(spec):
    """Assign the first column of the last term to the term before it, and keep the model matrix correct."""
    *others, previous, last = spec.term_slices
    shifted_slices = [*others, slice(previous.start, previous.stop + 1), slice(last.start + 1, last.stop)]
    faulty_spec = replace(spec, term_slices=shifted_slices)
    object.__setattr__(faulty_spec, "build_matrix", spec.build_matrix)
    return faulty_spec


def swap_interval_type(original, state, rows, interval, *args, **kwargs):
    return original(state, rows, type(interval).CONFIDENCE, *args, **kwargs)


def recompute_transform_state(original, evaluator, expression_text, slot, compute):
    original(evaluator, expression_text, slot, compute)
    return compute()


def use_classical_covariance(original, state, covariance, feature):
    return original(state, None, feature)


CONVERT = "convert_to_r_value"

# fmt: off
DATA_MUTATIONS = [
    Mutation("integers-plus-one", CONVERT, map_vectors(RType.INTEGER, lambda data: data + 1),
             "caret-square-of-integers", "design"),
    Mutation("integer-response-plus-one", CONVERT, map_vectors(RType.INTEGER, lambda data: data + 1),
             "cars-line", "response"),
    Mutation("doubles-rounded-to-float32", CONVERT, map_vectors(RType.DOUBLE, round_to_float32),
             "mtcars-line", "design"),
    Mutation("logicals-negated", CONVERT, map_vectors(RType.LOGICAL, lambda data: 1 - data),
             "logical-predictor", "design"),
    Mutation("dates-in-seconds", CONVERT, map_vectors(RType.DATE, lambda data: data * 86_400),
             "date-predictor", "design"),
    Mutation("missing-double-as-zero", CONVERT, map_vectors(RType.DOUBLE, np.nan_to_num),
             "missing-in-both-columns", "rows"),
    Mutation("missing-integer-as-zero", CONVERT, map_vectors(RType.INTEGER, np.nan_to_num),
             "missing-integer-and-logical", "rows"),
    Mutation("missing-label-as-first-level", CONVERT,
             map_factors(lambda factor: replace(factor, codes=np.maximum(factor.codes, 0))),
             "missing-factor-value", "rows"),
    Mutation("ordered-as-unordered", CONVERT, map_factors(lambda factor: replace(factor, kind=RType.FACTOR)),
             "ordered-by-declaration", "names"),
    Mutation("collation-by-code-point", "sort_collated", replace_with(sorted), "mixed-case-labels", "names"),
    Mutation("accents-by-code-point", "sort_collated", replace_with(lambda labels: sorted(labels, key=str.lower)),
             "accented-labels", "names"),
]

CATALOG_MUTATIONS = [
    # Formula evaluation
    Mutation("variance-divided-by-n", "compute_variance", replace_with(np.var), "galton-normalised", "design"),
    Mutation("mean-as-median", "compute_mean", replace_with(np.median), "galton-origin", "design"),
    Mutation("logarithm-ignores-base", "evaluate_log", lambda original, x, base=None: original(x),
             "log-with-base", "design"),
    Mutation("integer-division-unrounded", "_apply_arithmetic",
             lambda original, function, *operands:
                 original(np.divide if function is np.floor_divide else function, *operands),
             "modulo-and-integer-division", "design"),
    Mutation("ifelse-branches-swapped", "evaluate_ifelse", lambda original, test, yes, no: original(test, no, yes),
             "ifelse-term", "design"),
    Mutation("spline-knots-equally-spaced", "_compute_quantile_knots",
             replace_with(lambda x, knot_count, boundary: np.linspace(*boundary, knot_count + 2)[1:-1]),
             "natural-spline", "design"),
    Mutation("scale-without-centring", "_standardise_columns", replace_with(lambda centres, scales, x: x / scales),
             "scale-on-both-sides", "design"),
    Mutation("weights-not-square-rooted", "Response.compute_sqrt_weights", map_result(np.square),
             "weighted-r-squared", "coef"),
    Mutation("zero-weight-rows-counted", "drop_zero_weight_rows", replace_with(lambda *arguments: arguments),
             "zero-weights", "df_residual"),
    # Contrasts
    Mutation("treatment-base-is-second-level", "_build_scheme_matrix",
             lambda original, scheme, levels, base: original(scheme, levels, base + 1), "plantgrowth-one-way", "names"),
    Mutation("sum-contrasts-reversed", "_build_scheme_matrix", map_scheme_matrix("sum", np.flipud),
             "sum-contrasts", "design"),
    Mutation("helmert-contrasts-normalized", "_build_scheme_matrix",
             map_scheme_matrix("helmert", lambda matrix: matrix / np.linalg.norm(matrix, axis=0)),
             "helmert-contrasts", "design"),
    Mutation("polynomial-contrasts-negated", "_compute_gram_polynomials", scale_result(-1), "ordered-factor", "design"),
    Mutation("sas-contrasts-as-treatment", "get_contrast_by_name", replace_with(lambda name: Contrast("treatment")),
             "sas-contrasts", "names"),
    # Fixed-point Cholesky
    Mutation("fixed-point-results-in-float32", "_round_to_float64", map_result(round_to_float32), "hc3-wls", "coef"),
    Mutation("fixed-point-ignores-tol", "solve_fixed_point", lambda original, augmented, tol: original(augmented, 0),
             "nearly-collinear-dropped", "rank"),
    Mutation("fixed-point-tol-too-large", "solve_fixed_point",
             lambda original, augmented, tol: original(augmented, tol**0.5), "nearly-collinear-kept", "rank"),
    Mutation("back-substitution-reversed", "_back_substitute", map_result(lambda coef: coef[::-1]),
             "hc3-wls", "coef"),
    Mutation("triangle-inverse-transposed", "invert_upper_triangle", map_result(np.transpose),
             "stackloss-influence", "std_error"),
    # Distributions
    Mutation("t-p-value-halved", "compute_t_p_value", scale_result(0.5), "mtcars-line", "p_value"),
    Mutation("f-p-value-halved", "compute_f_p_value", scale_result(0.5), "mtcars-line", "anova_p_value"),
    Mutation("t-tail-by-subtraction", "compute_t_p_value",
             replace_with(lambda t_value, df: 2 * (1 - stats.t.cdf(np.abs(t_value), df))), "tiny-p-value", "p_value"),
    Mutation("f-df-swapped", "compute_f_p_value",
             lambda original, f_value, numerator_df, denominator_df: stats.f.sf(f_value, denominator_df, numerator_df),
             "cars-quadratic", "nested_p_value"),
    Mutation("normal-quantile", "compute_t_quantile", replace_with(lambda level, df: stats.norm.ppf((1 + level) / 2)),
             "cars-line", "confint"),
    Mutation("quantile-df-plus-one", "compute_t_quantile", lambda original, level, df: original(level, df + 1),
             "cars-line", "confidence_interval"),
    # Summary
    Mutation("sigma-divided-by-n", "LinearModelState.sigmas",
             replace_with(lambda state: state.solution.residual_norms / np.sqrt(len(state.matrix))),
             "cars-line", "sigma"),
    Mutation("r-squared-about-zero", "_compute_explained_norm",
             replace_with(lambda state, effects: np.linalg.norm(effects)), "cars-line", "r_squared"),
    Mutation("adjusted-r-squared-uses-n", "compute_summary", map_result(use_residual_df_for_adjustment),
             "cars-line", "adj_r_squared"),
    Mutation("aic-omits-variance-parameter", "Fit.aic", map_result(lambda aic: aic - 2), "information-criteria", "aic"),
    # anova and drop1
    Mutation("anova-mean-squares-as-sums", "compute_sequential_anova", map_table(sum_sq=lambda table: table.mean_sq),
             "warpbreaks-two-way", "anova_sum_sq"),
    Mutation("anova-terms-reversed", "_list_terms", map_result(lambda terms: terms[::-1]),
             "unbalanced-two-way", "anova_terms"),
    Mutation("anova-term-columns-swapped", "_list_terms", map_result(swap_term_columns),
             "stackloss-influence", "anova_sum_sq"),
    Mutation("nested-variance-from-smaller-model", "compare_nested_models",
             map_table(f_value=lambda table: table.sum_sq / table.df / (table.rss / table.res_df).iloc[0]),
             "cars-quadratic", "nested_f_value"),
    Mutation("drop1-ignores-marginality", "Terms.droppable", replace_with(lambda terms: list(range(len(terms.labels)))),
             "warpbreaks-two-way", "drop1_terms"),
    Mutation("drop1-removes-intercept", "ModelMatrix.drop_term", lambda original, matrix, index: original(matrix, 0),
             "stackloss-influence", "drop1_rss"),
    Mutation("drop1-aic-counts-variance", "compute_single_term_deletions", map_table(aic=lambda table: table.aic + 2),
             "stackloss-influence", "drop1_aic"),
    # Influence
    Mutation("leverage-ignores-weights", "Influence._sqrt_weights", replace_with(lambda influence: 1.0),
             "weighted-r-squared", "hat_values"),
    Mutation("rstandard-ignores-leverage", "Influence._one_minus_leverage", map_result(np.ones_like),
             "stackloss-influence", "rstandard"),
    Mutation("rstudent-as-rstandard", "Influence.rstudent", replace_with(lambda influence: influence.rstandard),
             "stackloss-influence", "rstudent"),
    Mutation("cooks-distance-not-divided-by-rank", "Influence.compute_cooks_distance",
             lambda original, influence: original(influence) * influence.state.rank,
             "stackloss-influence", "cooks_distance"),
    Mutation("dffits-unsigned", "Influence.compute_dffits", map_result(np.abs), "stackloss-influence", "dffits"),
    Mutation("dfbetas-negated", "Influence.compute_dfbetas", scale_result(-1), "stackloss-influence", "dfbetas"),
    # Prediction
    Mutation("prediction-omits-offset", "build_prediction_rows", map_field("offset", lambda offset: None),
             "offset-term", "predict"),
    Mutation("prediction-interval-as-confidence", "compute_prediction_columns", swap_interval_type,
             "cars-line", "prediction_interval"),
    Mutation("prediction-uses-mean-training-weight", "resolve_prediction_weights",
             replace_with(lambda state, *_: state.response.select_weights().mean()),
             "weighted-prediction-interval", "prediction_interval"),
    Mutation("prediction-variance-not-squared", "Basis.compute_unscaled_variances", map_result(np.sqrt),
             "cars-line", "predict_se"),
]

INFERENCE_MUTATIONS = [
    # Covariance estimators
    Mutation("hc1-as-hc0", "compute_hc_meat", lambda original, source, rows, _: original(source, rows, HCType.HC0),
             "hc1", "std_error"),
    Mutation("hc4-as-hc3", "compute_hc_meat", lambda original, source, rows, _: original(source, rows, HCType.HC3),
             "hc4", "t_value"),
    Mutation("hc-meat-perturbed", "compute_hc_meat", scale_result(1 + 1e-9), "hc3-wls", "confint"),
    Mutation("hc-leverage-halved", "Basis.compute_squared_norms", scale_result(0.5), "hc2", "p_value"),
    Mutation("unit-leverage-accepted", "Basis.compute_squared_norms",
             map_result(lambda leverage: leverage.clip(0, 0.9)),
             "hc3-unit-leverage", "std_error"),
    Mutation("robust-covariances-zeroed", "estimate_covariance",
             map_field("matrix", lambda matrix: np.diag(matrix.diagonal())), "hc0", "vcov"),
    Mutation("wald-f-as-chi-squared", "compute_wald_f", scale_result(2), "hc0", "f_statistic"),
    Mutation("cluster-labels-sorted", "resolve_cluster_codes", map_result(np.sort), "cluster-one-way", "std_error"),
    Mutation("cluster-second-dimension-ignored", "compute_cluster_meat",
             lambda original, source, rows, groups, hc_type: original(source, rows, groups[:1], hc_type),
             "cluster-two-way", "std_error"),
    Mutation("cluster-hc2-as-hc3", "_apply_correction",
             lambda original, source, grams, vectors, exponent: original(source, grams, vectors, -1.0),
             "cluster-hc2", "std_error"),
    Mutation("bartlett-lag-minus-one", "_sum_bartlett_products",
             lambda original, scores, lag: original(scores, lag - 1),
             "newey-west-fixed-lag", "std_error"),
    Mutation("automatic-lag-rounded-up", "_select_lag", map_result(lambda lag: lag + 1),
             "newey-west-automatic-lag", "std_error"),
    Mutation("prewhitening-not-recoloured", "_prewhiten", map_result(lambda pair: (pair[0], np.eye(len(pair[1])))),
             "newey-west-default", "std_error"),
    # Hypotheses, and type II and III tables
    Mutation("hypothesis-constant-ignored", "parse_hypothesis", map_result(lambda pair: (pair[0], 0 * pair[1])),
             "hypothesis-one-restriction", "hypothesis_statistic"),
    Mutation("hypothesis-second-restriction-ignored", "parse_hypothesis",
             map_result(lambda pair: (pair[0][:1], pair[1][:1])), "hypothesis-joint", "hypothesis_df"),
    Mutation("hypothesis-one-sided", "compute_hypothesis_test", map_field("p_value", lambda p_value: p_value / 2),
             "hypothesis-combination", "hypothesis_p_value"),
    Mutation("hypothesis-covariance-ignored", "estimate_error_model", use_classical_covariance,
             "hypothesis-hc3", "hypothesis_statistic"),
    Mutation("type-ii-adjusted-for-interaction", "_find_containing_terms", map_result(lambda indices: []),
             "type-ii-unbalanced", "anova_sum_sq"),
    Mutation("type-ii-counts-aliased-columns", "_refit_with_term_last", map_result(lambda pair: (2, pair[1])),
             "type-ii-vacant-cell", "anova_df"),
    Mutation("type-ii-covariance-ignored", "estimate_error_model", use_classical_covariance,
             "type-ii-hc3", "anova_f_value"),
    Mutation("type-iii-omits-intercept", "compute_marginal_anova", map_result(lambda table: table.iloc[1:]),
             "type-iii-sum-coding", "anova_terms"),
    Mutation("type-iii-f-perturbed", "compute_restriction_f", scale_result(1 + 1e-8),
             "type-iii-sum-coding", "anova_p_value"),
    # Diagnostics
    Mutation("vif-square-rooted", "_compute_log_volume", scale_result(0.5), "vif-numeric", "vif_gvif"),
    Mutation("vif-df-as-one", "compute_variance_inflation", map_table(df=1), "vif-generalized", "vif_df"),
    Mutation("vif-terms-sorted", "compute_variance_inflation", map_result(pd.DataFrame.sort_index),
             "vif-generalized", "vif_terms"),
    Mutation("breusch-pagan-residuals-not-squared", "_compute_scaled_residuals",
             map_result(lambda residuals: np.sqrt(abs(residuals))), "breusch-pagan", "breusch_pagan_statistic"),
    Mutation("breusch-pagan-df-counts-intercept", "compute_breusch_pagan", map_field("df", lambda df: df + 1),
             "breusch-pagan", "breusch_pagan_df"),
    Mutation("breusch-pagan-lower-tail", "compute_chi_squared_p_value", map_result(lambda p_value: 1 - p_value),
             "breusch-pagan", "breusch_pagan_p_value"),
    Mutation("breusch-godfrey-rows-reversed", "_compute_scaled_residuals", map_result(np.flip),
             "breusch-godfrey", "breusch_godfrey_statistic"),
    Mutation("breusch-godfrey-order-plus-one", "compute_breusch_godfrey",
             lambda original, state, order: original(state, order + 1), "breusch-godfrey", "breusch_godfrey_df"),
    Mutation("breusch-godfrey-p-value-halved", "compute_chi_squared_p_value", scale_result(0.5),
             "breusch-godfrey", "breusch_godfrey_p_value"),
    Mutation("reset-omits-cubes", "_compute_fitted_powers", map_result(lambda powers: powers[:1]),
             "ramsey-reset", "reset_df"),
    Mutation("reset-uses-fourth-power", "_compute_fitted_powers",
             map_result(lambda powers: [powers[0], powers[0] ** 2]), "ramsey-reset", "reset_statistic"),
    Mutation("reset-p-value-halved", "compute_f_p_value", scale_result(0.5), "ramsey-reset", "reset_p_value"),
    Mutation("step-stops-after-one-deletion", "_choose_change",
             lambda original, state, *args: original(state, *args) if state.rank == 7 else None,
             "stepwise-backward", "step_terms"),
    Mutation("step-penalty-too-large", "_Candidate.compute_aic",
             lambda original, candidate, k: original(candidate, 6 * k),
             "stepwise-backward", "step_aic"),
]

# The oracle shares these faults, so only R's own inputs can reveal them.
INPUT_MUTATIONS = [
    Mutation("offset-negated", "sum_offsets", map_result(lambda offset: None if offset is None else -offset[:]),
             "offset-term", "coef"),
    Mutation("weights-squared", "build_response",
             map_field("weights", lambda weights: None if weights is None else weights[:] ** 2),
             "weighted-r-squared", "coef"),
    Mutation("term-boundary-shifted", "build_design_spec", map_result(shift_term_boundary),
             "warpbreaks-two-way", "anova_sum_sq"),
    Mutation("scale-refitted-on-new-rows", "Evaluator._get_or_compute_state", recompute_transform_state,
             "predict-scale", "predict"),
    Mutation("spline-refitted-on-new-rows", "Evaluator._get_or_compute_state", recompute_transform_state,
             "predict-natural-spline", "predict"),
]

GENERATED_CASE_MUTATIONS = [
    # Data conversion and formula evaluation
    Mutation("timezone-dropped", "_convert_series", drop_timezone, "timestamps", "design"),
    Mutation("dates-plus-one-day", "_convert_objects", map_vectors(RType.DATE, lambda data: data + 1),
             "date-objects", "design"),
    Mutation("categories-sorted", CONVERT, map_factors(lambda factor: factor.recode(sorted(factor.levels))),
             "categories", "names"),
    Mutation("logarithm-omitted-in-nested-model", "evaluate_log", replace_with(lambda x, base=None: x),
             "nested-logarithm", "nested_f_value"),
    # Refined Cholesky
    Mutation("refined-gram-in-float32", "multiply_by_transpose", map_result(round_to_float32), "cars-line", "coef"),
    Mutation("refined-effects-perturbed", "solve_refined", perturb_float64_solution("effects"),
             "cars-line", "anova_sum_sq"),
    # Float64 Cholesky
    Mutation("float64-coefficients-perturbed", "solve_float64", perturb_float64_solution("coef"), "large", "coef"),
    Mutation("float64-effects-perturbed", "solve_float64", perturb_float64_solution("effects"),
             "large", "anova_sum_sq"),
    Mutation("float64-inverse-perturbed", "solve_float64", perturb_float64_solution("inverse"),
             "large-weighted", "std_error"),
    Mutation("float64-gram-in-float32", "accumulate_float_gram", map_field("dense", round_to_float32),
             "large", "sigma"),
    Mutation("float64-gram-omits-last-row", "accumulate_float_gram",
             omit_last_row,
             "large-weighted", "coef"),
]
# fmt: on


def make_parameters(mutations, reference):
    for mutation in mutations:
        marks = [pytest.mark.live_r] if reference == "r" else []
        yield pytest.param(mutation, reference, id=f"{mutation.name}-{reference}", marks=marks)


def check_case(case_name, reference):
    """Check parity's `lm` on one case."""
    case = build_generated_cases().get(case_name) or next(case for case in parity.cases() if case.name == case_name)
    return parity.check("parity", [case], against=reference)


def get_verdict(findings, quantity):
    """Return the verdict of the comparison with R, which precedes those with published values."""
    return next((finding.verdict for finding in findings if finding.quantity == quantity), None)


@pytest.mark.parametrize(
    ("mutation", "reference"),
    [
        *make_parameters(DATA_MUTATIONS + INPUT_MUTATIONS + CATALOG_MUTATIONS + INFERENCE_MUTATIONS, "recorded"),
        *make_parameters(DATA_MUTATIONS + INPUT_MUTATIONS + GENERATED_CASE_MUTATIONS, "r"),
    ],
)
def test_check_reports_injected_fault(mutation, reference, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A failing check may save rows for its snippets.
    with inject_fault(mutation.target, mutation.fault):
        faulty_findings = check_case(mutation.case_name, reference)
    # Running this second also shows that no result of the fault remains in a cache.
    correct_findings = check_case(mutation.case_name, reference)

    assert [finding for finding in correct_findings if finding.fails] == []
    assert get_verdict(correct_findings, mutation.quantity) == "agrees"
    assert [finding for finding in faulty_findings if finding.verdict == "error"] == []
    assert get_verdict(faulty_findings, mutation.quantity) == "differs"
    assert [finding.quantity for finding in faulty_findings if finding.verdict == "closer"] == []


def test_missing_target_is_rejected():
    with pytest.raises(LookupError, match="found 0"):
        find_function("compute_undefined_quantity")


def test_fault_that_is_never_called_is_rejected():
    with pytest.raises(AssertionError, match="never called"), inject_fault("solve_float64", scale_result(2)):
        check_case("cars-line", "recorded")
