"""The command `parity record`."""

from argparse import Namespace
from collections.abc import Sequence

from parity.cli.inputs import select_cases, track_progress
from parity.core.case import Case
from parity.core.finding import ExitStatus, get_exit_status
from parity.core.subject import Subject
from parity.quantities import QUANTITIES
from parity.references.r.live import get_live_r
from parity.references.recordings.catalog_recordings import get_catalog_recording_path, replay_catalog_case
from parity.references.recordings.envelope import write_recording
from parity.report.run import Run
from parity.report.terminal import render_terminal_report
from parity.verify.check import check_case
from parity.verify.recordings.recorder import record_case


def run(arguments: Namespace) -> int:
    """Record the selected catalog cases, or with `--check` compare their recordings with live R."""
    cases = select_cases(arguments.pattern)
    r_version = get_live_r().version
    if arguments.check:
        return _check_recordings(cases)
    for case in track_progress(cases, "case"):
        write_recording(get_catalog_recording_path(case), record_case(case, is_public=not case.private))
    print(f"recorded {len(cases)} cases from R {r_version} in {get_catalog_recording_path(cases[0]).parent}")
    return ExitStatus.PASSED


def _check_recordings(cases: Sequence[Case]) -> int:
    recordings = {case: replay_catalog_case(case, tuple(QUANTITIES)) for case in cases}
    subject = Subject("recordings", lambda case: recordings[case].values)
    findings = []
    for case in track_progress(cases, "case"):
        findings += check_case(case, subject, get_live_r().compute_result)
    print(render_terminal_report(Run((subject,), tuple(cases), findings)))
    return get_exit_status(findings)
