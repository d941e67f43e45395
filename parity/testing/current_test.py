"""The test that pytest is running. The plugin imports this module, so it must import nothing slow."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest

RECORDINGS_DIRECTORY = "r_answers"


@dataclass
class RunningTest:
    """A pytest item, with the state that its recordings need.

    Attributes
    ----------
    item : pytest.Item
        The test.
    used_paths : set of Path
        The recordings that the session has used so far.
    fixture_path : Path or None
        The source file of the fixture that is being set up, if several test files can share it.
    has_pending_request : bool
        Whether the test has obtained a recorded reference without calling it.
    """

    item: pytest.Item
    used_paths: set[Path]
    fixture_path: Path | None = None
    has_pending_request: bool = False


running_test: RunningTest | None = None
