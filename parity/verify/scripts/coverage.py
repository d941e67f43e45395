"""Which models of an R script were checked, against which fits, and with what outcome."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from parity.core.finding import NOT_COMPARED, Cause, Finding, Verdict
from parity.core.script import PortModel, ScriptModel, ScriptRun
from parity.verify.coefficient_rule import COUNTERPART
from parity.verify.declarations import Declared
from parity.verify.declarations.pyproject import format_declarations

if TYPE_CHECKING:  # Every report imports this module, and only the check of a port needs these.
    from parity.subjects.ports.runner import OtherFit, PortRun
    from parity.verify.scripts.pairing import Pairing

_MISSING_CAUSE = Cause(
    "an R model has no counterpart in the port",
    "Fit the model in the port, and give it the name that it has in R. If it is left out on purpose, declare it.",
)
_AMBIGUOUS_CAUSE = Cause(
    "an R model has an ambiguous counterpart in the port",
    "Assign the model to a variable of the same name in both programs: by.town in R is by_town in Python.",
)


class ModelStatus(StrEnum):
    """The outcome for one model of a script."""

    AGREES = "agrees"
    DECLARED = "declared"
    NOT_COMPARED = "not compared"
    DIFFERS = "differs"
    ERROR = "error"
    NO_COUNTERPART = "no counterpart"
    AMBIGUOUS = "ambiguous"


@dataclass(frozen=True)
class ModelCoverage:
    """How one model of a script was checked.

    Attributes
    ----------
    port_model : PortModel or None
        Its counterpart in the port.
    paired_by : str
        What identified the counterpart, such as "name".
    candidates : tuple of PortModel
        The possible counterparts, if the pairing is ambiguous.
    matrix_only_reason : str
        Why the subject received R's model matrix instead of the formula and the data, if it did.
    """

    model: ScriptModel
    port_model: PortModel | None = None
    paired_by: str = ""
    candidates: tuple[PortModel, ...] = ()
    matrix_only_reason: str = ""


@dataclass(frozen=True)
class Coverage:
    """The models of a script, and the fits of its port that correspond to none.

    Attributes
    ----------
    pyproject : Path
        The file that holds the declarations. It need not exist.
    port_path : Path or None
        None if a subject was checked instead of a port.
    other_fits : tuple of OtherFit
        The port's fits that cannot be compared with `lm`.
    """

    script: ScriptRun
    models: tuple[ModelCoverage, ...]
    pyproject: Path
    port_path: Path | None = None
    extra_fits: tuple[PortModel, ...] = ()
    other_fits: tuple[OtherFit, ...] = ()

    def compute_statuses(self, findings: Iterable[Finding]) -> list[tuple[ModelCoverage, ModelStatus]]:
        """Return each model with its status. `findings` have their declarations applied."""
        findings_by_model = defaultdict(list)
        for finding in findings:
            findings_by_model[finding.case].append(finding)
        return [(entry, _compute_status(entry, findings_by_model[entry.model.name])) for entry in self.models]

    def suggest_declarations(self, findings: Iterable[Finding]) -> list[Declared]:
        """Return a declaration for each model that fails because it is not paired."""
        reasons = {ModelStatus.NO_COUNTERPART: "not ported", ModelStatus.AMBIGUOUS: "not paired with one fit"}
        return [
            Declared(reasons[status], _narrow_wildcards(entry.model.name), (COUNTERPART,), self.port_path.name)
            for entry, status in self.compute_statuses(findings)
            if self.port_path and status in reasons
        ]

    def format_suggested_declarations(self, findings: Iterable[Finding]) -> str:
        """Return the suggested declarations as TOML, or "" if there are none."""
        declarations = self.suggest_declarations(findings)
        return format_declarations(declarations, self.pyproject, self.script.path).strip() if declarations else ""


def build_port_coverage(script: ScriptRun, port: PortRun, pairing: Pairing, pyproject: Path) -> Coverage:
    """Return the coverage that `pairing` gives, in the order of the script."""
    entries = {model: ModelCoverage(model) for model in script.models}
    for pair in pairing.pairs:
        entries[pair.script_model] = ModelCoverage(pair.script_model, pair.port_model, pair.rule)
    for group in pairing.ambiguous:
        entries |= {model: ModelCoverage(model, candidates=group.port_models) for model in group.script_models}
    return Coverage(script, tuple(entries.values()), pyproject, port.path, pairing.extra, port.other_fits)


def make_counterpart_finding(entry: ModelCoverage, subject_name: str) -> Finding:
    """Return the failure of a model that has no counterpart, or an ambiguous one."""
    model = entry.model
    note = f"{model.formula}, at line {model.location.line} of {model.location.path.name}, "
    if entry.candidates:
        locations = (f"{fit.location.path.name}:{fit.location.line}" for fit in entry.candidates if fit.location)
        note += f"cannot be paired with certainty; the candidates are at {', '.join(dict.fromkeys(locations))}"
    else:
        note += f"matches no fit of {subject_name} by name, formula or data"
    cause = _AMBIGUOUS_CAUSE if entry.candidates else _MISSING_CAUSE
    return Finding(model.name, COUNTERPART, Verdict.DIFFERS, subject_name, model.result.source, note, cause=cause)


def _compute_status(entry: ModelCoverage, findings: Sequence[Finding]) -> ModelStatus:
    if any(finding.fails and finding.cause in (_MISSING_CAUSE, _AMBIGUOUS_CAUSE) for finding in findings):
        return ModelStatus.AMBIGUOUS if entry.candidates else ModelStatus.NO_COUNTERPART
    # A library's convention is confirmed by the numbers, so the model still agrees.
    verdicts = {Verdict.AGREES if finding.is_convention else finding.verdict for finding in findings}
    for verdict in (Verdict.DIFFERS, Verdict.ERROR, Verdict.DECLARED):
        if verdict in verdicts:
            return ModelStatus(verdict)
    has_compared_coefficients = any(
        finding.quantity == "coef" and finding.verdict not in NOT_COMPARED for finding in findings
    )
    return ModelStatus.AGREES if has_compared_coefficients else ModelStatus.NOT_COMPARED


def _narrow_wildcards(name: str) -> str:
    """Replace each * with the wildcard for one character, since a pattern has no escape sequences."""
    return name.replace("*", "?")
