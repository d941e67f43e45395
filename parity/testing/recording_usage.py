"""The search for recordings that no test uses. The plugin imports this module, so it must import nothing slow."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from parity.testing.current_test import RECORDINGS_DIRECTORY
lazy from parity.references.recordings.envelope import is_recording

type SerializedUsage = dict[str, list[str]]


@dataclass
class RecordingUsage:
    """What one pytest session has run and used.

    Attributes
    ----------
    used_paths : set of Path
        The recordings that were written or replayed.
    path_by_test_id : dict of str to Path
        The file of each collected test, including those that were then deselected.
    finished_test_ids : set of str
        The tests that ran to their end, and so asked for all their recordings.
    incomplete_paths : set of Path
        The files and directories in which something was ignored, was skipped or failed.
    """

    used_paths: set[Path] = field(default_factory=set)
    path_by_test_id: dict[str, Path] = field(default_factory=dict)
    finished_test_ids: set[str] = field(default_factory=set)
    incomplete_paths: set[Path] = field(default_factory=set)

    def serialize(self) -> SerializedUsage:
        """Return a form that an xdist worker can send."""
        return {
            "used_paths": [str(path) for path in self.used_paths],
            "test_ids": list(self.path_by_test_id),
            "test_paths": [str(path) for path in self.path_by_test_id.values()],
            "finished_test_ids": list(self.finished_test_ids),
            "incomplete_paths": [str(path) for path in self.incomplete_paths],
        }

    def merge(self, other: SerializedUsage) -> None:
        """Add the usage of an xdist worker."""
        self.used_paths.update(map(Path, other["used_paths"]))
        self.path_by_test_id.update(zip(other["test_ids"], map(Path, other["test_paths"]), strict=True))
        self.finished_test_ids.update(other["finished_test_ids"])
        self.incomplete_paths.update(map(Path, other["incomplete_paths"]))

    def find_complete_roots(self, argument_paths: Iterable[Path]) -> list[Path]:
        """List the `r_answers` directories whose possible users have all finished: the tests beside and below them."""
        unfinished_ids = self.path_by_test_id.keys() - self.finished_test_ids
        incomplete_paths = self.incomplete_paths | {self.path_by_test_id[test_id] for test_id in unfinished_ids}
        incomplete_directories = {parent for path in incomplete_paths for parent in (path, *path.parents)}
        directories = {parent for path in set(self.path_by_test_id.values()) for parent in path.parents}
        arguments = set(argument_paths)
        roots = [
            directory / RECORDINGS_DIRECTORY
            for directory in directories - incomplete_directories
            if not arguments.isdisjoint((directory, *directory.parents))
        ]
        return sorted(root for root in roots if root.is_dir())

    def find_unused_paths(self, roots: Iterable[Path]) -> list[Path]:
        """List parity's recordings in `roots` that no test used, except those behind a link, which may be shared."""
        used_paths = {path.resolve() for path in self.used_paths}
        candidates = [
            path
            for root in roots
            for path in sorted(root.glob("*/*.json"))
            if path.resolve() not in used_paths and not any(map(Path.is_symlink, (root, path.parent, path)))
        ]
        if not candidates:
            return []
        return [path for path in candidates if is_recording(path)]
