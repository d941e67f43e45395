"""The step that a command is in, which the command line shows on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Progress:
    """The current step, which is empty between checks, and how far its passes over the data have come."""

    step: str = ""
    pass_count: int = 0
    pass_fraction: float = 0

    def start_step(self, description: str) -> None:
        """Name the step that runs from now on."""
        self.step, self.pass_count = description, 0

    def start_pass(self) -> None:
        """Count another pass of the current step."""
        self.pass_count, self.pass_fraction = self.pass_count + 1, 0

    def format_step(self) -> str:
        """Return the step, with its current pass if it has one."""
        return f"{self.step}: pass {self.pass_count}, {self.pass_fraction:.0%}" if self.pass_count else self.step


current_progress = Progress()


@contextmanager
def report_step(description: str) -> Iterator[None]:
    """Make `description` the current step while the block runs."""
    current_progress.start_step(description)
    try:
        yield
    finally:
        current_progress.start_step("")
