"""The laws of least squares: properties of every fitted line and of its inference, which can be checked without R.

A law makes claims about one sample. Each claim compares a subject's result with rational arithmetic, or with another
of its results, within the tolerances of the fits involved.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random

import hypothesis
from hypothesis.errors import NoSuchExample
from hypothesis.strategies import SearchStrategy

from parity.core.finding import LAW, NO_DIGITS, NO_DIGITS_AT_TARGET, Finding, Verdict
from parity.core.subject import UnsupportedError
from parity.core.target import AccuracyTarget
from parity.errors import ParityError
from parity.subjects import SubjectLike, resolve_subject
from parity.verify import claims, inference_claims
from parity.verify.line_fitting import AliasedPredictorError, InsufficientPrecisionError, InvalidFitError, LineFitter
from parity.verify.lines import Sample, samples
from parity.verify.snippets import r_frame

_MAX_SHRINK_STEPS = 150  # bounds the run time for a subject that violates every law
_VERDICT_PRIORITY = (Verdict.AGREES, Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE)  # among samples that do not fail


@dataclass(frozen=True)
class Law:
    """A property of every least-squares fit. `LAWS` holds the laws by name.

    Attributes
    ----------
    name : str
        The name in reports and declarations, without the prefix "law-".
    statement : str
        The property, as a sentence.
    r_code : str
        An R expression in `x` and `y` that computes both sides of the equality.
    generate_claims : callable
        Yields the law's claims for a subject and a sample.

    Examples
    --------
    >>> LAWS["row-order"].statement
    'the order of the rows does not matter'
    """

    name: str
    statement: str
    r_code: str
    generate_claims: Callable[[LineFitter, Sample], Iterator[claims.Claim]]

    def __call__(
        self, subject: SubjectLike, sample: Sample, *, rtol: float = 0, atol: float = 0, precision: str = "float64"
    ) -> bool:
        """Assert the law on one sample, for use under Hypothesis' `@given`.

        Parameters
        ----------
        subject : str, callable or Subject
            The implementation to test.
        sample : Sample
            The rows to fit.
        rtol, atol, precision
            The accuracy target, as in `check_law`.

        Returns
        -------
        bool
            True if at least one digit was compared, and False if the sample is inconclusive.

        Raises
        ------
        AssertionError
            If the subject violates the law or raises an exception.
        UnsupportedError
            If the subject cannot fit the law's models.

        Examples
        --------
        >>> LAWS["row-order"]("parity", Sample([1, 2, 4], [3, 1, 6]))
        True
        """
        __tracebackhide__ = True
        finding = self.finding(subject, sample, rtol=rtol, atol=atol, precision=precision)
        if finding.fails:
            raise AssertionError(f"{self.name}: {finding.note}")
        if finding.verdict == Verdict.UNSUPPORTED:
            raise UnsupportedError(finding.note)
        return finding.verdict == Verdict.AGREES

    def finding(
        self, subject: SubjectLike, sample: Sample, *, rtol: float = 0, atol: float = 0, precision: str = "float64"
    ) -> Finding:
        """Check the law on one sample. The Python snippets in saved reports call this method.

        Parameters
        ----------
        subject : str, callable or Subject
            The implementation to test.
        sample : Sample
            The rows to fit.
        rtol, atol, precision
            The accuracy target, as in `check_law`.

        Returns
        -------
        Finding
            For a failure, it has the sample in its note, and snippets that reproduce it.

        Examples
        --------
        >>> LAWS["through-the-means"].finding(lambda x, y: (0, 0), Sample([1, 2, 4], [3, 1, 6])).verdict
        'differs'
        """
        target = AccuracyTarget(rtol, atol, precision)
        subject = resolve_subject(subject)
        template = Finding(f"law-{self.name}", LAW, Verdict.AGREES, subject.name, "laws")
        if not (sample.x.has_moderate_scale and sample.y.has_moderate_scale):
            note = "the scale is too extreme for tolerances in doubles"
            return replace(template, verdict=Verdict.INCONCLUSIVE, note=note)
        try:
            sample_claims = list(self.generate_claims(LineFitter(subject, target), sample))
        except UnsupportedError as error:
            return replace(template, verdict=Verdict.UNSUPPORTED, note=str(error))
        except AliasedPredictorError:
            note = "the predictor is too nearly constant for R to keep it"
            return replace(template, verdict=Verdict.INCONCLUSIVE, note=note)
        except InsufficientPrecisionError:
            return replace(template, verdict=Verdict.INCONCLUSIVE, note=NO_DIGITS_AT_TARGET)
        except InvalidFitError as error:
            return self._attach_counterexample(
                replace(template, verdict=error.verdict, note=error.note), sample, target
            )
        if violated_claims := [claim for claim in sample_claims if claim.is_violated]:
            claim = max(violated_claims, key=_compute_error_ratio)
            actual, expected = claims.convert_to_float(claim.actual), claims.convert_to_float(claim.expected)
            note = f"{claim.description} is {actual!r}, not {expected!r}"
            failure = replace(
                template, verdict=Verdict.DIFFERS, note=note, error=claim.error, tolerance=claim.tolerance
            )
            return self._attach_counterexample(failure, sample, target)
        significant_claims = [claim for claim in sample_claims if claim.has_significant_digits]
        if not significant_claims:
            note = NO_DIGITS_AT_TARGET if target.is_stated else NO_DIGITS
            return replace(template, verdict=Verdict.INCONCLUSIVE, note=note)
        claim = max(significant_claims, key=_compute_error_ratio)
        return replace(template, error=claim.error, tolerance=claim.tolerance)

    def _attach_counterexample(self, finding: Finding, sample: Sample, target: AccuracyTarget) -> Finding:
        """Add the sample to the note, with R and Python snippets that reproduce the failure."""
        options = f", {target.format_options()}" if target.is_stated else ""
        python_lines = [
            "from parity.verify.laws import LAWS, Sample",
            f"sample = {sample!r}",
            f"print(LAWS[{self.name!r}].finding({finding.subject!r}, sample{options}).note)",
        ]
        return replace(
            finding,
            note=f"{finding.note}, for x = {list(sample.x.values)}, y = {list(sample.y.values)}",
            r_snippet=f"d <- {r_frame(sample.case().data)}\nprint(with(d, {self.r_code}), digits = 15)",
            python_snippet="\n".join(python_lines),
        )


def check_law(
    law: Law,
    subject: SubjectLike,
    *,
    examples: int = 25,
    seed: int = 0,
    strategy: SearchStrategy[Sample] | None = None,
    rtol: float = 0,
    atol: float = 0,
    precision: str = "float64",
) -> Finding:
    """Search generated samples for one on which a subject violates a law, and shrink it.

    Parameters
    ----------
    law : Law
        A value of `LAWS`.
    subject : str, callable or Subject
        The implementation to test.
    examples : int
        The number of samples to generate.
    seed : int
        The random seed. The search uses no example database and ignores the loaded Hypothesis profile.
    strategy : SearchStrategy of Sample, optional
        The source of the samples. The default is `samples()`.
    rtol, atol : float
        A stated accuracy target for each fitted coefficient and residual, which widens the tolerance of each claim.
    precision : {"float64", "float32"}
        The precision for which tolerances are derived.

    Returns
    -------
    Finding
        The failure on the shrunk sample, if there is one. Otherwise `agrees` if any sample compared a digit, and
        `unsupported` or `inconclusive` if none did.

    Raises
    ------
    ParityError
        If `examples` is less than 1, the target is invalid, or `subject` cannot be resolved.

    Examples
    --------
    >>> check_law(LAWS["through-the-means"], "parity", examples=10).verdict
    'agrees'
    """
    if examples < 1:
        raise ParityError(f"a law needs at least one example, not {examples}")
    AccuracyTarget(rtol, atol, precision)  # validated here, because Hypothesis would try to shrink the error
    resolved_subject = resolve_subject(subject)
    # Each sample is checked once, so that Hypothesis does not reject a nondeterministic subject as flaky.
    findings_by_sample: dict[str, Finding] = {}
    remaining_steps = _MAX_SHRINK_STEPS

    def is_counterexample(sample: Sample) -> bool:
        nonlocal remaining_steps
        key = repr(sample)
        if key not in findings_by_sample and remaining_steps:
            if any(finding.fails for finding in findings_by_sample.values()):
                remaining_steps -= 1
            findings_by_sample[key] = law.finding(resolved_subject, sample, rtol=rtol, atol=atol, precision=precision)
        return key in findings_by_sample and findings_by_sample[key].fails

    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    if strategy is None:
        strategy = samples()
    with suppress(NoSuchExample):
        generator = Random(f"{law.name} {seed}")
        counterexample = hypothesis.find(strategy, is_counterexample, settings=settings, random=generator)
        return findings_by_sample[repr(counterexample)]
    return min(
        findings_by_sample.values(),
        key=lambda finding: (_VERDICT_PRIORITY.index(finding.verdict), -_compute_error_ratio(finding)),
    )


def _compute_error_ratio(measurement: claims.Claim | Finding) -> float:
    """Return the error as a fraction of the tolerance, or zero if there is no positive tolerance."""
    error, tolerance = measurement.error or 0, measurement.tolerance or 0
    return error / tolerance if tolerance > 0 else 0


LINE_LAWS = (
    Law(
        "slope-from-correlation",
        "the slope is cor(x, y) * sd(y) / sd(x)",
        "c(coef(lm(y ~ x))[[2]], cor(x, y) * sd(y) / sd(x))",
        claims.claim_slope_from_correlation,
    ),
    Law(
        "through-the-means",
        "the line passes through (mean(x), mean(y))",
        "c(sum(coef(lm(y ~ x)) * c(1, mean(x))), mean(y))",
        claims.claim_line_through_means,
    ),
    Law(
        "centred-through-origin",
        "centring x and y, then fitting through the origin, gives the same slope",
        "c(coef(lm(I(y - mean(y)) ~ I(x - mean(x)) - 1))[[1]], coef(lm(y ~ x))[[2]])",
        claims.claim_centred_slope,
    ),
    Law(
        "normalised-slope",
        "once x and y are normalised, the slope is their correlation, either way round",
        "c(coef(lm(scale(y) ~ scale(x)))[[2]], coef(lm(scale(x) ~ scale(y)))[[2]], cor(x, y))",
        claims.claim_normalised_slope,
    ),
    Law(
        "slopes-multiply",
        "the slopes of y on x and of x on y multiply to the squared correlation",
        "c(coef(lm(y ~ x))[[2]] * coef(lm(x ~ y))[[2]], cor(x, y)^2)",
        claims.claim_product_of_slopes,
    ),
    Law(
        "mean-minimises",
        "no constant has a smaller squared error than the fitted one, which is the mean",
        "c(deviance(lm(y ~ 1)) - sum((y - mean(y))^2), 0)",
        claims.claim_mean_minimises_error,
    ),
    Law(
        "line-minimises",
        "no line has a smaller squared error than the fitted one",
        "c(deviance(lm(y ~ x)) - sum((y - mean(y))^2) * (1 - cor(x, y)^2), 0)",
        claims.claim_line_minimises_error,
    ),
    Law(
        "residuals-sum-to-zero",
        "the residuals sum to zero",
        "c(sum(residuals(lm(y ~ x))), 0)",
        claims.claim_residuals_sum_to_zero,
    ),
    Law(
        "residuals-orthogonal",
        "the residuals are orthogonal to x",
        "c(sum(residuals(lm(y ~ x)) * (x - mean(x))), 0)",
        claims.claim_residuals_orthogonal,
    ),
    Law(
        "change-of-units",
        "the slope and the intercept follow a change in the units and the zero of x and y",
        "{\n  b <- unname(coef(lm(y ~ x))); slope <- -1.8 / 2.54 * b[2]\n"
        "  rbind(unname(coef(lm(I(32 * sd(y) - 1.8 * y) ~ I(3 * sd(x) + 2.54 * x)))),\n"
        "        c(32 * sd(y) - 1.8 * b[1] - slope * 3 * sd(x), slope))\n}",
        claims.claim_unit_equivariance,
    ),
    Law(
        "row-order",
        "the order of the rows does not matter",
        "rbind(coef(lm(rev(y) ~ rev(x))), coef(lm(c(y[-1], y[1]) ~ c(x[-1], x[1]))), coef(lm(y ~ x)))",
        claims.claim_row_order_invariance,
    ),
)
INFERENCE_LAWS = (
    Law(
        "clusters-of-one-row",
        "with a cluster for each row, the clustered standard errors are those of HC1",
        "{\n  fit <- lm(y ~ x)\n"
        "  rbind(sqrt(diag(sandwich::vcovCL(fit, cluster = seq_along(y)))),\n"
        '        sqrt(diag(sandwich::vcovHC(fit, type = "HC1"))))\n}',
        inference_claims.claim_singleton_clusters,
    ),
    Law(
        "f-is-t-squared",
        "the F statistic of one restriction is the square of its t value",
        'c(car::linearHypothesis(lm(y ~ x), "x = 0")$F[2], coef(summary(lm(y ~ x)))[2, 3]^2)',
        inference_claims.claim_f_is_t_squared,
    ),
    Law(
        "balanced-types-agree",
        "on balanced data with sum contrasts, sums of squares of types I, II and III agree",
        f"{{\n  {inference_claims.format_r_two_way_data(0)}\n"
        '  fit <- lm(y ~ a * b, contrasts = list(a = "contr.sum", b = "contr.sum"))\n'
        "  rbind(car::Anova(fit, type = 2)$`Sum Sq`, car::Anova(fit, type = 3)$`Sum Sq`[-1], anova(fit)$`Sum Sq`)\n}",
        inference_claims.claim_balanced_types_agree,
    ),
    Law(
        "type-ii-ignores-contrasts",
        "type II sums of squares do not depend on the contrasts",
        f"{{\n  {inference_claims.format_r_two_way_data(3)}\n"
        '  recoded <- lm(y ~ a * b, contrasts = list(a = "contr.sum", b = "contr.helmert"))\n'
        "  rbind(car::Anova(recoded)$`Sum Sq`, car::Anova(lm(y ~ a * b))$`Sum Sq`)\n}",
        inference_claims.claim_type_ii_contrast_invariance,
    ),
)
LAWS = {law.name: law for law in (*LINE_LAWS, *INFERENCE_LAWS)}
