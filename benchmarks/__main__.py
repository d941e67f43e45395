"""Compare parity's speed with that of other libraries, and measure its memory use and accuracy."""

import argparse
import math
import re
import sys
import warnings

from benchmarks import accuracy, commands, fits, live_r, machine, memory, out_of_core, verifier
from benchmarks.section import render_section
from parity import ParityError, ParityWarning

SECTIONS = (
    fits.SPEED_SECTION,
    live_r.SECTION,
    fits.FEATURE_SECTION,
    fits.INFERENCE_SECTION,
    commands.SECTION,
    memory.SECTION,
    out_of_core.SECTION,
    verifier.SECTION,
    accuracy.SECTION,
)


def main() -> None:
    """Run the benchmarks that the command line selects, and print a table for each section."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    section_names = ", ".join(section.name for section in SECTIONS)
    parser.add_argument(
        "-k", default="", metavar="PATTERN", help=f"a regex to find in 'section: workload' ({section_names})"
    )
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="multiply the large row counts by F")
    parser.add_argument("--markdown", action="store_true", help="print Markdown tables")
    arguments = parser.parse_args()
    if not 0 < arguments.scale < math.inf:
        parser.error("--scale must be a positive number")
    try:
        pattern = re.compile(arguments.k, re.IGNORECASE)
    except re.error as error:
        parser.error(f"-k is not a regular expression: {error}")
    selections = [(section, workloads) for section in SECTIONS if (workloads := section.select_workloads(pattern))]
    if not selections:
        parser.error(f"no workload matches {arguments.k!r}")

    warnings.simplefilter("ignore", ParityWarning)
    print("\n".join(f"- {line}" for line in machine.describe_machine()), flush=True)
    if arguments.scale != 1:
        print(f"- Large row counts are scaled by {arguments.scale:g}")
    for section, workloads in selections:
        rows = []
        for workload in workloads:
            _show_progress(f"{section.name}: {workload.name}")
            rows.append(section.measure(workload, arguments.scale))
        _show_progress("")
        print(render_section(section, rows, markdown=arguments.markdown), flush=True)


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main()
    except ParityError as error:
        sys.exit(f"error: {error}")
