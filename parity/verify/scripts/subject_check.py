"""The check of a subject on every model of an R script, from R's own data."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from parity.core.case import Case
from parity.core.finding import Finding, Verdict
from parity.core.result import QuantityValues, ReferenceResult
from parity.core.script import ScriptModel, ScriptRun
from parity.core.subject import Subject
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.data.arrays import FloatArray
from parity.design.model_arrays import build_model_arrays
from parity.design.stored_design import attach_design
from parity.errors import FormulaError, ParityError
from parity.subjects import BUILTIN_SUBJECTS
from parity.subjects.conversion import fit_each_response
from parity.verify.check import SubjectAnswer, check_values, collect_answer
from parity.verify.input_check import has_reference_inputs
from parity.verify.scripts.matrix_case import (
    build_matrix_case,
    build_stored_design,
    estimate_input_errors,
    map_generated_labels,
    remove_excluded_rows,
)

_NO_INPUTS = "its input columns cannot be recovered from R"
_TAKEN_FROM_R = "it is taken from R's model matrix"
_LABEL_QUANTITIES = ("names", "anova_terms", "drop1_terms")
_FORMULA_QUANTITIES = ("rows", "design", "response", *_LABEL_QUANTITIES)


@dataclass(frozen=True)
class ScriptCheck:
    """The outcome of checking a subject on the models of a script.

    Attributes
    ----------
    findings : list of Finding
        The `case` of each is the name of a model.
    matrix_only_reasons : dict of str to str
        By the name of each model that was checked from R's model matrix in place of its formula: why.
    """

    findings: list[Finding]
    matrix_only_reasons: dict[str, str]

    @property
    def matrix_only_names(self) -> tuple[str, ...]:
        """The models that were checked from R's model matrix in place of their formula."""
        return tuple(self.matrix_only_reasons)


def check_script_subject(
    run: ScriptRun,
    subject: Subject,
    target: AccuracyTarget = DEFAULT_TARGET,
    *,
    track_progress: Callable[[tuple[ScriptModel, ...]], Iterable[ScriptModel]] = iter,
) -> ScriptCheck:
    """Compare `subject` with R on each model of `run`, with tolerances from R's model matrix.

    `track_progress` wraps the iteration over the models.
    """
    findings: list[Finding] = []
    matrix_only_reasons = {}
    for model in track_progress(run.models):
        outcome = _check_formula(model, subject, target)
        if isinstance(outcome, str):
            reason, outcome = outcome, _check_matrix(model, subject, target)
            if any(finding.verdict != Verdict.UNSUPPORTED for finding in outcome):
                matrix_only_reasons[model.name] = reason
        findings += outcome
    return ScriptCheck(findings, matrix_only_reasons)


def _check_formula(model: ScriptModel, subject: Subject, target: AccuracyTarget) -> list[Finding] | str:
    """Return the findings on the model's own call, or the reason why the subject cannot be given that call."""
    if model.case is None or model.case_rows is None:
        return _NO_INPUTS
    formula_case = replace(model.case, name=model.name, private=True)
    design = build_stored_design(model, estimate_input_errors(model, has_same_variables=True))
    case = attach_design(formula_case, replace(design, rows=model.case_rows))
    answer = collect_answer(subject, case)
    if isinstance(answer, Finding):
        return [answer]
    # Only the refusal of an unsupported feature leads to the matrix. Any other error is reported as the subject's.
    if isinstance(answer.error, FormulaError) and subject.name in BUILTIN_SUBJECTS:
        return str(answer.error).partition("\n")[0]
    # A label that parity cannot translate to R's spelling is no fault of the library.
    values = {
        name: value
        for name, value in answer.values.items()
        if not (name in _LABEL_QUANTITIES and isinstance(value, FormulaError))
    }
    reference = replace(model.result, values=model.result.values | {"rows": model.case_rows.astype(float)})
    findings = check_values(case, subject.name, values, reference, answer.library, target)
    return _add_formula_causes(findings, formula_case, replace(answer, values=values), reference, target)


def _add_formula_causes(
    findings: list[Finding], case: Case, answer: SubjectAnswer, reference: ReferenceResult, target: AccuracyTarget
) -> list[Finding]:
    """Add the causes that need the formula's structure, such as another contrast. No verdict changes."""
    if not any(finding.verdict == Verdict.DIFFERS for finding in findings):
        return findings
    with suppress(ParityError):
        if has_reference_inputs(build_model_arrays(case), reference):
            diagnosed = check_values(case, findings[0].subject, answer.values, reference, answer.library, target)
            by_quantity = {finding.quantity: finding for finding in diagnosed if finding.fails}
            if by_quantity.keys() == {finding.quantity for finding in findings if finding.fails}:
                return [
                    replace(finding, cause=other.cause, follows_from=other.follows_from)
                    if (other := by_quantity.get(finding.quantity))
                    else finding
                    for finding in findings
                ]
    return findings


def _check_matrix(model: ScriptModel, subject: Subject, target: AccuracyTarget) -> list[Finding]:
    """Check the subject on the columns of R's model matrix, under generated names."""
    model = remove_excluded_rows(model)
    # Other libraries have no cbind(), so each column is a term of its own.
    case = build_matrix_case(model, groups_columns=subject.name == "parity")
    design = case.design
    answer = collect_answer(subject, case)
    if isinstance(answer, SubjectAnswer) and answer.error and design.Y.shape[1] > 1 and subject.name != "parity":
        answer = collect_answer(replace(subject, answer=partial(_fit_responses_separately, subject, model)), case)
    if isinstance(answer, Finding):
        return [answer]
    values: QuantityValues = dict(answer.values)
    if min(design.term_widths, default=1) < 1 or (max(design.term_widths, default=1) > 1 and subject.name != "parity"):
        values = {name: value for name, value in values.items() if not name.startswith(("anova_", "drop1_"))}
    # The generated formula has no interactions, so the subject drops every term in turn.
    drop1_rows = [0, *(index + 1 for index in design.droppable_terms)]
    for name, value in values.items():
        if name.startswith("drop1_") and not isinstance(value, Exception) and len(value) == len(model.term_labels) + 1:
            value = tuple(value[row] for row in drop1_rows) if isinstance(value, tuple) else value[drop1_rows]
        if name in _LABEL_QUANTITIES and isinstance(value, tuple):
            value = map_generated_labels(design, value, are_terms=name != "names")
        values[name] = value
    return [
        Finding(model.name, finding.quantity, Verdict.UNSUPPORTED, subject.name, finding.reference, _TAKEN_FROM_R)
        if finding.quantity in _FORMULA_QUANTITIES and finding.verdict == Verdict.AGREES
        else finding
        for finding in check_values(case, subject.name, values, model.result, answer.library, target)
    ]


def _fit_responses_separately(subject: Subject, model: ScriptModel, case: Case) -> QuantityValues:
    """Fit one response at a time, for a subject that cannot evaluate the cbind() of the generated formula."""

    def fit_response(y: FloatArray) -> QuantityValues:
        single_response_model = replace(model, data=replace(model.data, response=y[:, None]))
        return subject.answer(build_matrix_case(single_response_model, groups_columns=False))

    return fit_each_response(build_model_arrays(case), fit_response)
