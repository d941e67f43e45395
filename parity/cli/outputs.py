"""The reports that `parity check` writes."""

import sys
from pathlib import Path

from parity.atomic import replace_file
from parity.report.run import Run
from parity.report.terminal import render_terminal_report, should_use_colour
lazy from parity.report.html import render_html_report
lazy from parity.report.json_report import render_json_report
lazy from parity.report.junit_report import render_junit_report


def write_reports(
    run: Run, json_path: Path | None, junit_path: Path | None, html_path: Path | None, *, verbose: bool
) -> None:
    """Write each report that has a path, and print the terminal report."""
    if json_path:
        replace_file(json_path, render_json_report(run))
    if junit_path:
        replace_file(junit_path, render_junit_report(run))
    if html_path:
        replace_file(html_path, render_html_report(run))
    print(render_terminal_report(run, colour=should_use_colour(sys.stdout), verbose=verbose))
