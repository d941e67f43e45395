"""`assert_matches_r`: a fitted model, or any other value, against R, in one line of a test."""

import inspect
import os
from dataclasses import replace
from typing import Any

from parity.core.finding import ExitStatus, Finding, Verdict, get_exit_status
from parity.core.limits import get_size_limit
from parity.core.result import QuantityValues
from parity.core.storage_errors import propagate_storage_errors
from parity.core.subject import Subject
from parity.design.model_arrays import require_case_size
from parity.errors import ParityError
from parity.quantities import QUANTITIES
from parity.references import get_reference
from parity.report.run import Run
from parity.subjects.results import detect_library
from parity.testing.call_site import describe_call
from parity.testing.fitted_model import build_fit_case, extract_fit_values
from parity.testing.outcome import raise_on_failure
from parity.testing.recording_paths import get_test_reference, read_project_declarations
from parity.testing.traceback_redaction import redact_current_traceback
from parity.verify.check import check_case
from parity.verify.declarations import DeclaredLike, apply_declarations, parse_declarations
from parity.verify.values.tolerance import ValueTolerance
lazy from parity.testing.expression_assertion import ExpressionAssertion, reject_model_arguments
lazy from parity.verify.snippets import attach_snippets


def assert_matches_r(
    fit: Any,
    formula: str | None = None,
    data: Any = None,
    *,
    against: str = "recorded",
    declared: DeclaredLike = (),
    rtol: float | None = None,
    atol: float | None = None,
    precision: str = "float64",
    r_script: str | os.PathLike[str] | None = None,
    r_code: str | None = None,
    **options: Any,
) -> list[Finding]:
    """Assert that a fitted model gives R's result, or that any value equals that of an R expression.

    Parameters
    ----------
    fit : object
        A fitted model, its coefficients, or a mapping by quantity. With `r_code`, also a scalar, a list, an array, a
        Series, a frame, a mapping, a named tuple or a dataclass.
    formula : str, optional
        The model in R's syntax. Required unless `fit` stores it, or `r_script` or `r_code` is given.
    data : DataFrame, optional
        The rows, as a frame of any library that `parity.lm` takes. Required unless `fit` stores them
        unfiltered. `r_code` sees them as the data frame `data`.
    against : {"recorded", "r", "exact"}
        The reference. A test replays the recording that `pytest --record-r` made; outside a test, "recorded" runs R.
    declared : mapping or iterable of Declared
        The reasons for known differences, by quantity or by the name of an element of R's value.
    rtol, atol : float, optional
        A stated accuracy target. The larger of `atol + rtol * abs(expected)` and the derived tolerance applies.
        For a value that is not an `lm`, they replace the defaults: 1.5e-8, and 8 units of roundoff of the column's
        largest value.
    precision : {"float64", "float32"}
        The precision for which tolerances are derived.
    r_script : str or path, optional
        An R script, relative to the test file, that runs first. Without `r_code`, its only `lm` is the reference.
    r_code : str, optional
        An R expression whose result is the reference. It can use the variables of `r_script`. A result that is not an
        `lm` is stored in the recording in full.
    **options
        The options of `parity.lm`; `new` for rows to predict; and `covariance`, `hypothesis`, `ss_type` and
        `diagnostics`, as for `Case`. `covariance` defaults to the estimator of a statsmodels or pyfixest fit, None
        selects the classical one, and a cluster group may be an array with a label for each row of the data.
        With `r_script` or `r_code`, only `response` and `weights` for a scikit-learn fit: its `y` and
        `sample_weight`, as values or as names of columns of `data`.

    Returns
    -------
    list of Finding

    Raises
    ------
    AssertionError
        If a quantity differs. The message has the diagnosis.
    ParityError
        If the comparison cannot be made, if `fit` is not a least squares fit, or if it is a mapping with a quantity
        that the reference does not give. Also if R raises an error, if the result of `r_code` is empty, or if the
        recording is missing or stale.

    Examples
    --------
    >>> import parity
    >>> fit = parity.lm("dist ~ speed", parity.dataset("cars"))
    >>> parity.assert_matches_r(fit, against="exact")[0].verdict
    'agrees'
    """
    __tracebackhide__ = True
    try:
        tolerance = ValueTolerance(rtol, atol, precision)
        target = tolerance.build_target()
        if r_script is not None or r_code is not None:
            reject_model_arguments(fit, {"formula": formula, **options})
            return ExpressionAssertion(fit, data, declared, tolerance, options).check(r_script, r_code, against)
        case = build_fit_case(fit, formula, data, options)
        require_case_size(case, get_size_limit(against))
        with propagate_storage_errors():
            values = extract_fit_values(fit, case, has_own_data=data is not None)
        library = detect_library(fit)
        subject = Subject(f"the {library} fit" if library else "the fit", lambda _: values)
        reference = get_test_reference() if against == "recorded" else get_reference(against)
        call_declarations = [
            declaration
            for declaration in parse_declarations(declared)
            if declaration.matches_case(subject.name, case.name)
        ]
        declarations = [
            *(replace(declaration, case=case.name) for declaration in call_declarations),
            *read_project_declarations(),
        ]

        def declare_differences(findings: list[Finding]) -> list[Finding]:
            return apply_declarations(findings, declarations, is_full_run=False)

        findings = check_case(case, subject, reference, declare_differences, target=target)
        if get_exit_status(findings) == ExitStatus.NOT_CHECKED:
            raise ParityError(f"nothing was compared: {'; '.join(dict.fromkeys(finding.note for finding in findings))}")
        if library is None:
            _require_all_compared(findings, values)
        if any(finding.r_snippet for finding in findings):
            call = describe_call(inspect.currentframe(), fit, formula, data, options)
            findings = attach_snippets(findings, case, values, call)
        return raise_on_failure(Run((subject,), (case,), findings, target=target))
    except Exception as error:
        redact_current_traceback()
        if isinstance(error, ParityError):  # the message is complete, and parity's stack frames hold the user's rows
            raise error.with_traceback(None) from None
        raise


def _require_all_compared(findings: list[Finding], values: QuantityValues) -> None:
    unsupported_names = {finding.quantity for finding in findings if finding.verdict == Verdict.UNSUPPORTED}
    if ignored_names := sorted(unsupported_names & values.keys() & QUANTITIES.keys()):
        has_prediction = any(QUANTITIES[name].stage == "prediction" for name in ignored_names)
        remedy = "pass the rows to predict as new=, or remove them" if has_prediction else "remove them"
        raise ParityError(
            f"the mapping has quantities that the reference does not give for this model ({', '.join(ignored_names)}): "
            f"{remedy}"
        )
