"""Argument handling and progress display that the subcommands share."""

import math
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from operator import length_hint
from pathlib import Path

from parity import catalog
from parity.cli.progress import show_display
from parity.core.case import Case
from parity.core.subject import Subject
from parity.core.target import AccuracyTarget
from parity.errors import ParityError
from parity.report.text import escape_unprintable
from parity.subjects import parse_import_path, resolve_subject
lazy from parity.subjects.isolation import start_isolated_subject


def select_cases(pattern: str) -> list[Case]:
    """Return the catalog's cases that match `pattern`, or raise `ParityError` if there are none."""
    if not (cases := catalog.cases(pattern)):
        raise ParityError(f"no case matches {pattern!r}: `parity list cases` shows them")
    return cases


def check_outputs(outputs: Iterable[Path | None], *inputs: Path | None) -> None:
    """Raise `ParityError` if an output path is also an input or another output."""
    used_paths = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in used_paths:
            raise ParityError(f"{path} is named twice, so writing it would lose data: choose another file")
        used_paths.add(path.resolve())


def track_progress[Item](items: Iterable[Item], unit: str, total: int | None = None) -> Iterator[Item]:
    """Iterate over `items`. On a terminal, a progress bar with the current step appears after one second."""
    completed_count = 0
    with show_display(lambda: completed_count, total=total or length_hint(items), unit=unit):
        for item in items:
            yield item
            completed_count += 1


def show_elapsed_time(description: str, *, is_delayed: bool = False) -> AbstractContextManager[None]:
    """On a terminal, show `description` and the elapsed time while the block runs, at once or after one second."""
    return show_display(desc=escape_unprintable(description), bar_format="{desc} [{elapsed}]", is_delayed=is_delayed)


def get_timeout(arguments: Namespace) -> float | None:
    """Return the seconds of `--timeout`, or raise `ParityError` if they are not a positive number."""
    timeout: float | None = arguments.timeout
    if timeout is not None and not 0 < timeout < math.inf:
        raise ParityError(f"--timeout must be a positive number of seconds, not {timeout:g}")
    return timeout


def load_subject(arguments: Namespace, *, has_other_timeout_use: bool = False) -> Subject:
    """Return the subject that `--subject` names, or parity's `lm`. A user's function runs in a worker process."""
    name, timeout = arguments.subject or "parity", get_timeout(arguments)
    if import_path := parse_import_path(name):
        return start_isolated_subject(import_path, timeout)
    subject = resolve_subject(name)
    if timeout is not None and not has_other_timeout_use:
        print(f"parity: --timeout does not apply to the built-in subject {subject.name}", file=sys.stderr)
    return subject


def get_target(arguments: Namespace) -> AccuracyTarget:
    """Return the target that `--rtol`, `--atol` and `--precision` state."""
    return AccuracyTarget(arguments.rtol, arguments.atol, arguments.precision)
