"""The `parity fuzz` command."""

import secrets
import sys
from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from parity.cli.inputs import get_target, load_subject
from parity.core.finding import ExitStatus
from parity.errors import ParityError
from parity.references import get_reference
from parity.references.r.live import get_live_r
from parity.report.run import Run
from parity.report.terminal import render_failure_report
from parity.report.text import format_count
from parity.verify.declarations import find_nearest_pyproject, read_declarations
from parity.verify.fuzzing import FuzzOutcome, run_fuzzer


def run(arguments: Namespace) -> int:
    """Check the subject on generated models, print the result and return the exit status."""
    if arguments.examples < 1:
        raise ParityError(f"--examples must be at least 1, not {arguments.examples}")
    target, subject = get_target(arguments), load_subject(arguments)
    seed = secrets.randbelow(10**6) if arguments.seed is None else arguments.seed
    reference_name = f"live R {get_live_r().version}" if arguments.against == "r" else "exact arithmetic"
    reference = get_reference(arguments.against)
    declarations = read_declarations(find_nearest_pyproject(Path.cwd()))
    hide_progress = not sys.stderr.isatty()
    with tqdm(total=arguments.examples, unit="example", delay=1, leave=False, disable=hide_progress) as progress_bar:
        result = run_fuzzer(subject, reference, arguments.examples, seed, declarations, progress_bar.update, target)
    run_summary = f"{format_count(result.outcomes.total(), 'example')} against {reference_name}, with --seed {seed}"
    if result.case is not None:
        row_count_text = format_count(len(result.case.data), "row")
        report = render_failure_report(Run((subject,), (result.case,), result.findings, target=target))
        print(f"{subject.name} differs on {result.case.formula}, shrunk to {row_count_text}\n")
        print(f"{report}\n\nFAILED: {run_summary}")
        return ExitStatus.FAILED
    outcome_counts = ", ".join(f"{count:,} {outcome}" for outcome, count in result.outcomes.most_common())
    if not result.outcomes[FuzzOutcome.AGREE]:
        raise ParityError(f"nothing was compared in {run_summary}: {outcome_counts}")
    print(f"PASSED: {subject.name} shows no difference in {run_summary}\n  {outcome_counts}")
    print(f"  {target.format_description()}")
    return ExitStatus.PASSED
