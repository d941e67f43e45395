"""`parity compare`"""

from argparse import Namespace

from parity.atomic import replace_file
from parity.catalog import cases
from parity.cli.inputs import track_progress
from parity.report.libraries import render_libraries_page
from parity.report.run import Run
from parity.subjects import BUILTIN_SUBJECTS, resolve_subject
from parity.verify.check import check


def run(arguments: Namespace) -> int:
    """Write the page on where each supported library differs from R."""
    public_cases = tuple(case for case in cases() if not case.private)
    names = ["parity", *(name for name, builtin in BUILTIN_SUBJECTS.items() if builtin.library != "parity")]
    subjects = [resolve_subject(name) for name in names]
    page = render_libraries_page(
        [Run((subject,), public_cases, check(subject, public_cases)) for subject in track_progress(subjects, "library")]
    )
    if arguments.output:
        replace_file(arguments.output, page)
    else:
        print(page, end="")
    return 0
