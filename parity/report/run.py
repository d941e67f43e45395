"""The input of every report: what was checked, and the findings."""

import platform
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
lazy from importlib.metadata import version

from parity.core.accuracy import Accuracy, DigitRange
from parity.core.case import Case
from parity.core.finding import BASELINE, COEFFICIENT_RULE, NOT_COMPARED, Finding
from parity.core.subject import Subject
from parity.core.target import DEFAULT_TARGET, AccuracyTarget
from parity.report.text import format_count

if TYPE_CHECKING:
    from parity.files.read_csv.differences import ReadCsvNotice
    from parity.verify.scripts.coverage import Coverage

_MAX_DETAILS_PER_REASON = 3


@dataclass(frozen=True)
class Run:
    """The subjects and cases of one check, with its findings and any measurements of accuracy."""

    subjects: tuple[Subject, ...]
    cases: tuple[Case, ...]
    findings: Sequence[Finding]
    accuracies: Sequence[Accuracy] = ()
    target: AccuracyTarget = DEFAULT_TARGET
    digit_ranges: Sequence[DigitRange] = ()
    read_csv_notice: ReadCsvNotice | None = None
    coverage: Coverage | None = None  # for an R script, whose models take the place of `cases`

    def format_scope(self) -> str:
        """Describe what the subjects were checked on, such as "3 cases"."""
        if self.coverage:
            return f"{format_count(len(self.coverage.models), 'model')} of {self.coverage.script.path.name}"
        return format_count(len(self.cases), "case")

    @property
    def case_noun(self) -> str:
        """The word that reports use for a case."""
        return "model" if self.coverage else "case"

    @property
    def references(self) -> list[str]:
        """The names of the references that the findings used. All published sources count as one reference."""
        names = ("published figures" if finding.printed else finding.reference for finding in self.findings)
        return [name for name in dict.fromkeys(names) if name not in ("", "declaration", BASELINE, COEFFICIENT_RULE)]

    @property
    def reference_name(self) -> str:
        """A short name of the reference, for column headers."""
        return "exact" if "exact arithmetic" in self.references else "R"

    def count_skip_reasons(self) -> list[tuple[str, int]]:
        """Return each reason for which a quantity was not compared, with its count, most frequent first.

        The detail after a colon, such as the parameter that would enable a case, is kept unless it varies by case.
        """
        note_counts_by_reason: dict[str, Counter[str]] = defaultdict(Counter)
        for finding in self.findings:
            if finding.verdict in NOT_COMPARED:
                first_line = finding.note.partition("\n")[0]
                note_counts_by_reason[first_line.partition(":")[0]][first_line] += 1
        counts: Counter[str] = Counter()
        for reason, note_counts in note_counts_by_reason.items():
            counts.update(note_counts if len(note_counts) <= _MAX_DETAILS_PER_REASON else {reason: note_counts.total()})
        return counts.most_common()

    def get_versions(self) -> dict[str, str]:
        """Return the versions of Python, of parity's numerical dependencies and of the subjects' packages."""
        subject_packages = [package for subject in self.subjects for package in subject.packages]
        packages = ["lm-parity", "numpy", "pandas", "scipy", *subject_packages]
        versions = {"Python": platform.python_version()} | {package: version(package) for package in packages}
        if self.coverage:
            script = self.coverage.script
            versions["R"] = script.r_version
            versions |= {f"R:{package}": number for package, number in script.package_versions.items()}
        return versions
