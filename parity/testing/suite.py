"""`suite`: a subject as one pytest test for each case and law."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

lazy import pytest

from parity import catalog
from parity.core.case import Case
from parity.core.finding import ExitStatus, Finding, get_exit_status
from parity.core.limits import get_size_limit
from parity.core.subject import Subject
from parity.core.target import AccuracyTarget
from parity.design.model_arrays import build_model_arrays, require_case_size
from parity.errors import ParityError
from parity.references import get_reference
from parity.report.run import Run
from parity.subjects import SubjectLike, resolve_subject
from parity.testing import current_test
from parity.testing.outcome import raise_on_failure
from parity.testing.recording_paths import get_test_reference, read_project_declarations
from parity.verify.baseline import Baseline, read_baseline
from parity.verify.check import check_case
from parity.verify.coefficient_rule import (
    has_verified_coefficients,
    make_unverified_finding,
    needs_verified_coefficients,
)
from parity.verify.declarations import Declared, DeclaredLike, apply_declarations, parse_declarations
lazy from parity.verify.accuracy import measure_digit_range
lazy from parity.verify.laws import LAWS, check_law


def suite(
    subject: SubjectLike,
    cases: str | Iterable[Case] = "",
    *,
    against: str = "recorded",
    laws: bool = True,
    declared: DeclaredLike = (),
    rtol: float = 0,
    atol: float = 0,
    precision: str = "float64",
    baseline: str | os.PathLike[str] | None = None,
) -> Callable[..., None]:
    """Return a parametrized pytest test with one item for each case and law.

    Assign it to a name that starts with `test`.
    A case that the subject does not support is skipped, but a suite that compares nothing fails.
    So does a suite in which the coefficients of every case are declared or inconclusive.

    Parameters
    ----------
    subject : str, callable or Subject
        The code under test.
    cases : str or iterable of Case
        A pattern for the names in the catalog, or your own cases, which `pytest --record-r` records.
    against : {"recorded", "r", "exact"}
        The reference.
    laws : bool
        Whether to test the laws of least squares too.
    declared : mapping or iterable of Declared
        The reasons for known differences, by "quantity" or "case:quantity".
    rtol, atol : float
        A stated accuracy target. The larger of `atol + rtol * abs(expected)` and the derived tolerance applies.
    precision : {"float64", "float32"}
        The precision for which tolerances are derived.
    baseline : str or path, optional
        An earlier report of `parity check --json` on this subject. A case fails if it has lost more than two correct
        digits, or compares less. A relative path is resolved against the test file's directory, and then against
        pytest's root directory.

    Returns
    -------
    callable

    Raises
    ------
    ParityError
        If there are no cases, two have the same name, a declaration matches none, or the target is invalid.

    Examples
    --------
    >>> import parity
    >>> test_lstsq = parity.suite("numpy", "galton", laws=False)
    """
    selected_cases = catalog.cases(cases) if isinstance(cases, str) else list(cases)
    if not selected_cases:
        raise ParityError("the suite has no cases: `parity list cases` shows the catalog's")
    names = [case.name for case in selected_cases]
    if laws:
        names += [f"law-{name}" for name in LAWS]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ParityError(f"the suite has more than one case named {repeated[0]!r}")
    cases_by_name = {case.name: case for case in selected_cases}
    runner = _Suite(
        resolve_subject(subject),
        cases_by_name,
        names,
        against,
        parse_declarations(declared),
        whole_catalog=cases == "",
        target=AccuracyTarget(rtol, atol, precision),
        baseline_path=None if baseline is None else Path(baseline),
    )
    for declaration in runner.declared:
        if not any(declaration.matches_case(runner.subject.name, name) for name in names):
            raise ParityError(
                f"a difference is declared for {declaration.case!r}, which is not in this subject's suite"
            )
    tests = [pytest.param(partial(runner.check_one_case, name), id=name) for name in names]

    @pytest.mark.parametrize("parity_test", [*tests, pytest.param(runner.check_whole_suite, id="suite-as-a-whole")])
    def test_suite(parity_test: Callable[[], None]) -> None:
        try:
            return parity_test()
        except (AssertionError, ParityError) as error:
            report = str(error)
        pytest.fail(report, pytrace=False)  # the traceback would show only parity's code

    return test_suite


@dataclass(frozen=True)
class _Suite:
    subject: Subject
    cases: dict[str, Case]
    names: list[str]  # of the cases, and then of the laws
    against: str
    declared: list[Declared]
    whole_catalog: bool
    target: AccuracyTarget
    baseline_path: Path | None
    findings_by_name: dict[str, list[Finding]] = field(default_factory=dict)  # of this process only

    def check_one_case(self, name: str) -> None:
        self.findings_by_name[name] = self._compute_findings(name)
        findings = self._get_declared_findings(name)
        self._raise_on_failure([*findings, *self._find_regressions(name, findings)])
        if get_exit_status(findings) == ExitStatus.NOT_CHECKED:
            pytest.skip(findings[0].note)
        # Each test applies the rule itself, because -k may deselect the test of the whole suite.
        if needs_verified_coefficients(findings):
            self._require_verified_coefficients(is_always_required=True)

    def check_whole_suite(self) -> None:
        self._check_wildcard_declarations()
        self._require_verified_coefficients(is_always_required=False)
        if self._baseline and self.whole_catalog:
            self._raise_on_failure(self._baseline.find_absent_cases([self.subject.name], self.names))

    def _require_verified_coefficients(self, *, is_always_required: bool) -> None:
        """Search the suite for a case with verified coefficients, starting with those that this process has checked.

        Unless `is_always_required`, a suite that already has a failing test is not failed again.
        """
        findings: list[Finding] = []
        for name in sorted(self.cases, key=lambda name: name not in self.findings_by_name):
            findings += (case_findings := self._get_declared_findings(name))
            if has_verified_coefficients(case_findings):
                return
        has_failure = get_exit_status(findings) == ExitStatus.FAILED
        if needs_verified_coefficients(findings) and (is_always_required or not has_failure):
            self._raise_on_failure([make_unverified_finding(self.subject.name)])

    @cached_property
    def _baseline(self) -> Baseline | None:
        if (path := self.baseline_path) is None:
            return None
        if test := current_test.running_test:
            candidates = [test.item.path.parent / path, test.item.config.rootpath / path]
            path = next((candidate for candidate in candidates if candidate.exists()), candidates[0])
        return read_baseline(path, self.subject.name, self.cases)

    def _find_regressions(self, name: str, findings: list[Finding]) -> list[Finding]:
        if self._baseline is None:
            return []
        has_baseline_digits = name in self.cases and (self.subject.name, name) in self._baseline.min_digits
        digits = measure_digit_range(self.cases[name], self.subject) if has_baseline_digits else None
        return self._baseline.find_regressions(findings, [digits] if digits else [])

    def _get_findings(self, name: str) -> list[Finding]:
        if name not in self.findings_by_name:
            self.findings_by_name[name] = self._compute_findings(name)
        return self.findings_by_name[name]

    def _get_declared_findings(self, name: str) -> list[Finding]:
        declarations = [*self.declared, *read_project_declarations()]
        return apply_declarations(self._get_findings(name), declarations, is_full_run=False)

    def _raise_on_failure(self, findings: list[Finding]) -> None:
        raise_on_failure(Run((self.subject,), (), findings, target=self.target), is_partial=True)

    def _check_wildcard_declarations(self) -> None:
        """Check that something is compared, and that each declaration with a wildcard holds on some case."""
        declarations = [*self.declared, *(read_project_declarations() if self.whole_catalog else ())]
        pending = [
            replace(declaration, quantities=(pattern,))
            for declaration in declarations
            for pattern in declaration.quantities
            if declaration.spans_cases and any(declaration.matches_case(self.subject.name, name) for name in self.names)
        ]
        findings: list[Finding] = []
        for name in sorted(self.names, key=lambda name: name not in self.findings_by_name):
            findings += (case_findings := self._get_findings(name))
            pending = [
                declaration for declaration in pending if not any(map(declaration.matches_failure, case_findings))
            ]
            if not pending and get_exit_status(findings) != ExitStatus.NOT_CHECKED:
                return
        if get_exit_status(findings) == ExitStatus.NOT_CHECKED:
            raise AssertionError(f"nothing was compared: {findings[0].note}")
        self._raise_on_failure(apply_declarations(findings, pending, is_full_run=True)[len(findings) :])

    def _compute_findings(self, name: str) -> list[Finding]:
        if (case := self.cases.get(name)) is None:
            return [check_law(LAWS[name.removeprefix("law-")], self.subject, **asdict(self.target))]
        require_case_size(case, get_size_limit(self.against))
        if not case.catalogued:
            build_model_arrays(case)  # a typo that R and the subject both refuse must not count as agreement
        is_user_recording = self.against == "recorded" and not case.catalogued
        return check_case(
            case,
            self.subject,
            get_test_reference(name) if is_user_recording else get_reference(self.against),
            target=self.target,
        )
