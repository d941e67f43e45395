"""`parity check` and `parity declare` on an R script, with or without its Python port."""

import threading
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NoReturn

from parity.cli.inputs import check_outputs, get_target, get_timeout, load_subject, show_elapsed_time, track_progress
from parity.cli.outputs import write_reports
from parity.core.case import Case
from parity.core.finding import ExitStatus, Finding, get_exit_status
from parity.core.script import ScriptRun
from parity.core.subject import Subject, UnsupportedError
from parity.core.target import AccuracyTarget
from parity.errors import ParityError
from parity.references.scripts.runner import RScriptSession
from parity.report.run import Run
from parity.report.text import escape_unprintable, format_count
from parity.subjects.ports.runner import PortRun, run_port
from parity.verify.coefficient_rule import apply_coefficient_rule
from parity.verify.declarations import apply_declarations, find_nearest_pyproject, read_declarations
from parity.verify.declarations.pyproject import append_declarations
from parity.verify.scripts.coverage import Coverage, ModelCoverage, build_port_coverage, make_counterpart_finding
from parity.verify.scripts.pairing import pair_models
from parity.verify.scripts.subject_check import check_script_subject
lazy from parity.verify.scripts.port_check import check_port_model

_READS_OWN_DATA = "the script reads its own data"
_STATES_OWN_MODELS = "the script states its own models"
# By attribute of the parsed arguments: the option, its default, and why a script has no use for it.
_INAPPLICABLE_OPTIONS: dict[str, tuple[str, object, str]] = {
    "pattern": ("-k", "", "every model of the script is checked"),
    "laws": ("--laws", False, "run `parity check --laws` without the script"),
    "baseline": ("--baseline", None, "a baseline is a report on the catalog or on a data file"),
    "weights": ("--weights", None, _STATES_OWN_MODELS),
    "subset": ("--subset", None, _STATES_OWN_MODELS),
    "decimal": ("--decimal", None, _READS_OWN_DATA),
    "encoding": ("--encoding", "utf-8", _READS_OWN_DATA),
    "table": ("--table", None, _READS_OWN_DATA),
    "na_values": ("--na-values", None, _READS_OWN_DATA),
    "keep_last_row": ("--keep-last-row", False, _READS_OWN_DATA),
}
_DISTRIBUTIONS = {"statsmodels": "statsmodels", "pyfixest": "pyfixest", "sklearn": "scikit-learn"}


def run(arguments: Namespace) -> int:
    """Run `parity check` or `parity declare` on a script, and return the exit status."""
    port_path = None if arguments.formula is None else Path(arguments.formula)
    _check_arguments(arguments, port_path)
    if arguments.module == "declare":
        return _declare_unpaired_models(arguments, port_path)

    outputs = [arguments.json, arguments.junit, arguments.html]
    check_outputs(outputs, arguments.file, port_path)
    target, pyproject = get_target(arguments), find_nearest_pyproject(Path.cwd())
    declarations = read_declarations(pyproject, arguments.file)
    subject = None if port_path else load_subject(arguments, has_other_timeout_use=True)
    script, port = _run_programs(arguments, port_path, outputs)
    if port_path and port:
        coverage = _pair_with_port(script, port, pyproject)
        subject = _make_port_subject(coverage, port_path.name)
        findings = _check_port(coverage, subject.name, target)
    else:
        assert subject is not None
        coverage, findings = _check_subject(script, subject, pyproject, target)
    findings = apply_coefficient_rule(apply_declarations(findings, declarations, is_full_run=True))
    write_reports(Run((subject,), (), findings, target=target, coverage=coverage), *outputs, verbose=arguments.verbose)
    return get_exit_status(findings)


def _check_arguments(arguments: Namespace, port_path: Path | None) -> None:
    """Raise `ParityError`, before either program runs, if an option does not apply or a program is absent."""
    for attribute, (option, default, reason) in _INAPPLICABLE_OPTIONS.items():
        if getattr(arguments, attribute, default) != default:
            raise ParityError(f"{option} does not apply to an R script: {reason}")
    if arguments.against not in (None, "r"):
        raise ParityError(f"--against {arguments.against} does not apply to an R script, which runs in live R")
    if port_path and port_path.suffix.lower() != ".py":
        raise ParityError(f"the argument after an R script must be its Python port (.py), not {arguments.formula!r}")
    if port_path and arguments.subject:
        raise ParityError(f"--subject does not apply with a port: give either {port_path} or --subject")
    get_timeout(arguments)
    for path in filter(None, [arguments.file, port_path]):
        if not path.is_file():
            raise ParityError(f"cannot run {path}: there is no such file")


def _run_programs(
    arguments: Namespace, port_path: Path | None, outputs: Sequence[Path | None] = ()
) -> tuple[ScriptRun, PortRun | None]:
    """Run the script and then the port, which may read the script's files. R computes its quantities meanwhile."""
    timeout, cancel_event = get_timeout(arguments), threading.Event()
    with ExitStack() as stack:
        with show_elapsed_time(f"running {arguments.file.name}"):
            session = stack.enter_context(RScriptSession(arguments.file, timeout, stops_at_limit=True))
        check_outputs(outputs, *session.files_read)
        executor = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(cancel_event.set)  # An error or Ctrl-C must end the port before the executor waits for it.
        port_future = port_path and executor.submit(run_port, port_path, timeout=timeout, cancel_event=cancel_event)
        with show_elapsed_time(f"running {port_path.name}" if port_path else "computing R's results"):
            script = session.run
            if not script.models:
                raise ParityError(
                    f"{arguments.file} fits no model with lm, so there is nothing to check. Fits inside packages are "
                    "left out; for glm or any other result, use assert_matches_r(values, r_script=..., r_code=...)"
                )
            return script, port_future.result() if port_future else None


def _pair_with_port(script: ScriptRun, port: PortRun, pyproject: Path) -> Coverage:
    return build_port_coverage(script, port, pair_models(script.models, port.models), pyproject)


def _make_port_subject(coverage: Coverage, name: str) -> Subject:
    """Return the subject that stands for the port in reports."""

    def refuse_case(case: Case) -> NoReturn:
        raise UnsupportedError(f"{name} fits only its own models, not {case.name}")

    libraries = {entry.port_model.library for entry in coverage.models if entry.port_model}
    packages = tuple(package for library, package in _DISTRIBUTIONS.items() if library in libraries)
    return Subject(name, refuse_case, packages)


def _check_port(coverage: Coverage, subject_name: str, target: AccuracyTarget) -> list[Finding]:
    findings = []
    for entry in track_progress(coverage.models, "model"):
        if entry.port_model:
            findings += check_port_model(entry.model, entry.port_model, subject_name, target)
        else:
            findings.append(make_counterpart_finding(entry, subject_name))
    return findings


def _check_subject(
    script: ScriptRun, subject: Subject, pyproject: Path, target: AccuracyTarget
) -> tuple[Coverage, list[Finding]]:
    result = check_script_subject(script, subject, target, track_progress=partial(track_progress, unit="model"))
    entries = tuple(
        ModelCoverage(model, matrix_only_reason=result.matrix_only_reasons.get(model.name, ""))
        for model in script.models
    )
    return Coverage(script, entries, pyproject), result.findings


def _declare_unpaired_models(arguments: Namespace, port_path: Path | None) -> int:
    """Append a declaration for each model that has no counterpart and is not declared yet."""
    if port_path is None:
        raise ParityError(f"give the port after the script: parity declare {arguments.file} port.py")
    if get_target(arguments) != AccuracyTarget():
        raise ParityError("--rtol, --atol and --precision do not apply: only models without a counterpart are declared")
    pyproject = find_nearest_pyproject(Path.cwd())
    existing = read_declarations(pyproject, arguments.file)
    script, port = _run_programs(arguments, port_path)
    assert port is not None
    coverage = _pair_with_port(script, port, pyproject)
    findings = [make_counterpart_finding(entry, port_path.name) for entry in coverage.models if not entry.port_model]
    if len(findings) == len(coverage.models):
        raise ParityError(f"no model of {arguments.file} has a counterpart in {port_path}, so no check could pass")
    added = coverage.suggest_declarations(apply_declarations(findings, existing, is_full_run=True))
    append_declarations(added, pyproject, arguments.file)
    lines = [f"{format_count(len(added), 'unpaired model')} declared in {pyproject}"]
    lines += [f"  {declaration.case}: {declaration.reason}" for declaration in added]
    print(escape_unprintable("\n".join(lines)))
    return ExitStatus.PASSED
