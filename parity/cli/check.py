"""`parity check`"""

import sys
from argparse import Namespace
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from parity.cli.inputs import (
    check_outputs,
    get_target,
    load_subject,
    select_cases,
    show_elapsed_time,
    track_progress,
)
from parity.cli.outputs import write_reports
from parity.cli.process import map_on_two_cores
from parity.core.allocator import limit_heap_allocation_size, release_free_memory
from parity.core.blocks import is_large_square
from parity.core.case import Case
from parity.core.finding import ExitStatus, Finding, Verdict, get_exit_status
from parity.core.limits import get_size_limit
from parity.core.subject import Subject
from parity.design.model_arrays import build_model_arrays, require_case_size
from parity.errors import ParityError
from parity.references import Reference, get_reference
from parity.report.run import Run
from parity.subjects import closed_forms, resolve_subject
from parity.verify.check import check_case
from parity.verify.coefficient_rule import apply_coefficient_rule
from parity.verify.declarations import apply_declarations, find_nearest_pyproject, read_declarations
from parity.verify.published import check_stored_statistics
lazy from parity.cli.data_file import find_read_csv_notice, read_model_file
lazy from parity.references.r.installation import NoRError
lazy from parity.references.r.live import get_live_r
lazy from parity.subjects.parity_coefficients import compute_coefficients
lazy from parity.verify.accuracy import measure_accuracies, measure_digit_range
lazy from parity.verify.baseline import Baseline, read_baseline
lazy from parity.verify.laws import LAWS, check_law

if TYPE_CHECKING:
    from parity.files.read_csv.differences import ReadCsvNotice


def run(arguments: Namespace) -> int:
    """Run `parity check`, and return the exit status."""
    if arguments.file and arguments.file.suffix.lower() == ".py":
        raise ParityError(f"give the R script before its port: parity check analysis.R {arguments.file}")
    check_outputs([arguments.json, arguments.junit, arguments.html], arguments.file)
    check_outputs([arguments.junit, arguments.html], arguments.baseline)
    notice = None
    if arguments.file is None:
        if arguments.weights or arguments.subset:
            raise ParityError("--weights and --subset apply to your own model: give a FILE and a FORMULA")
        cases, against = select_cases(arguments.pattern), arguments.against or "recorded"
    else:
        user_case, notice = _build_user_case(arguments)
        cases, against = [user_case], arguments.against or "r"
    subject = load_subject(arguments)
    baseline = _load_baseline(arguments, subject, cases) if arguments.baseline else None
    is_full_run = not (arguments.file or arguments.pattern)
    result = run_check(cases, arguments, against, is_full_run=is_full_run, subject=subject)
    result = replace(result, findings=apply_coefficient_rule(result.findings), read_csv_notice=notice)
    if arguments.json or baseline:
        result = _measure_digits(result, is_default=arguments.subject is None)
    if baseline:
        result = _add_regressions(result, baseline, is_full_run=is_full_run)

    json_path = arguments.json
    if _is_baseline_output(arguments) and get_exit_status(result.findings) != ExitStatus.PASSED:
        print(f"parity: the check does not pass, so the baseline {json_path} is not replaced", file=sys.stderr)
        json_path = None
    if arguments.html:
        accuracies = measure_accuracies(track_progress(cases, "case"), result.subjects[0], get_reference(against))
        result = replace(result, accuracies=accuracies)
    write_reports(result, json_path, arguments.junit, arguments.html, verbose=arguments.verbose)
    return get_exit_status(result.findings)


def _is_baseline_output(arguments: Namespace) -> bool:
    """Return whether `--json` names the file of `--baseline`."""
    return bool(arguments.json and arguments.baseline and arguments.json.resolve() == arguments.baseline.resolve())


def _load_baseline(arguments: Namespace, subject: Subject, cases: list[Case]) -> Baseline:
    case_names = {case.name for case in cases}
    baseline = read_baseline(arguments.baseline, subject.name, case_names)
    if _is_baseline_output(arguments) and arguments.pattern:
        omitted_names = baseline.case_names.intersection(case.name for case in select_cases("")) - case_names
        if omitted_names:
            raise ParityError(
                f"with -k, --json would remove {min(omitted_names)} from {baseline.path}: choose another file"
            )
    return baseline


def _measure_digits(result: Run, *, is_default: bool) -> Run:
    """Add each subject's correct digits on the cases that it supports. By default the first subject is `lm`."""
    subjects = list(result.subjects)
    if is_default:
        subjects[0] = replace(subjects[0], answer=compute_coefficients)
    supported = {
        (finding.subject, finding.case) for finding in result.findings if finding.verdict != Verdict.UNSUPPORTED
    }
    pairs = [(case, subject) for subject in subjects for case in result.cases if (subject.name, case.name) in supported]
    with map_on_two_cores(lambda pair: measure_digit_range(*pair), pairs, is_enabled=is_default) as digit_ranges:
        return replace(result, digit_ranges=list(filter(None, track_progress(digit_ranges, "case", len(pairs)))))


def _add_regressions(result: Run, baseline: Baseline, *, is_full_run: bool) -> Run:
    """Add a failure for each loss since `baseline`. Declarations are already applied, so none can excuse it."""
    regressions = baseline.find_regressions(result.findings, result.digit_ranges)
    if is_full_run:
        subject_names = [subject.name for subject in result.subjects]
        regressions += baseline.find_absent_cases(subject_names, {finding.case for finding in result.findings})
    return replace(result, findings=[*result.findings, *regressions])


def run_check(
    cases: list[Case], arguments: Namespace, against: str, *, is_full_run: bool = True, subject: Subject | None = None
) -> Run:
    """Check a subject on `cases`. Without `--subject`, check `lm`, the closed forms and the stored statistics."""
    subjects, reference = [subject or load_subject(arguments)], _prepare_reference(against)
    target = get_target(arguments)
    closed_form_cases = set(filter(closed_forms.has_closed_form, cases)) if arguments.subject is None else set()
    if closed_form_cases:
        subjects.append(resolve_subject("closed-forms"))
    declarations = read_declarations(find_nearest_pyproject(Path.cwd()))

    def check_subjects(case: Case) -> list[Finding]:
        """Check both subjects in succession, while the arrays and the recording of `case` are cached."""
        case_subjects = subjects if case in closed_form_cases else subjects[:1]
        return [*check_case(case, subject, reference, target=target) for subject in case_subjects]

    # A forked process could share neither R's worker nor that of a user's subject.
    is_self_contained = arguments.subject is None and against != "r"
    with map_on_two_cores(check_subjects, cases, is_enabled=is_self_contained) as results:
        findings = list(chain.from_iterable(track_progress(results, "case", len(cases))))
    findings.sort(key=lambda finding: finding.subject != subjects[0].name)
    if arguments.subject is None:
        findings += check_stored_statistics(cases)
    if arguments.laws:
        findings += [
            check_law(law, subjects[0], **asdict(target)) for law in track_progress(list(LAWS.values()), "law")
        ]
    return Run(
        tuple(subjects),
        tuple(cases),
        apply_declarations(findings, declarations, is_full_run=is_full_run),
        target=target,
    )


def _prepare_reference(against: str) -> Reference:
    if against == "r":
        try:
            _ = get_live_r().version
        except NoRError as error:
            raise NoRError(f"{error}. `--against exact` needs no R") from None
    return get_reference(against)


def _build_user_case(arguments: Namespace) -> tuple[Case, ReadCsvNotice | None]:
    """Return the user's model as a case, and the notice of any differences from `read.csv`."""
    if arguments.formula is None:
        raise ParityError(f'give a formula after the file: parity check {arguments.file} "y ~ x"')
    if arguments.against == "recorded" or arguments.pattern:
        raise ParityError("-k and --against recorded apply to the catalog, not to your own model")
    with show_elapsed_time(f"reading {arguments.file.name}", is_delayed=True):
        data_file = read_model_file(arguments)
    data = data_file.data
    case = Case(
        arguments.file.name,
        arguments.formula,
        data,
        weights=arguments.weights,
        subset=arguments.subset,
        private=True,
        loader=data_file.format_loader(),
    )
    require_case_size(case, get_size_limit(arguments.against or "r"))
    arrays = build_model_arrays(case)  # a typo that R and the subject both refuse must not count as agreement
    if is_large_square(arrays.X.shape[1]):
        limit_heap_allocation_size()
    if dropped_count := len(arrays.frame.dropped):
        print(f"{dropped_count:,} of {len(data):,} rows are dropped for a missing value")
    with show_elapsed_time("comparing with read.csv", is_delayed=True):
        notice = find_read_csv_notice(arguments, data)
    release_free_memory()
    return case, notice
