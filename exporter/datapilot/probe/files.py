"""The size and count of a run's files. Only ever called in a companion: a mount may hang."""

import glob
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from datapilot.model.records import FileSet

# A file belongs to the first role that reaches it: a staged input is no intermediate, nor is a published output.
ROLE_ORDER = ("input", "output", "intermediate")

Identity = tuple[int, int]


class FileCounter:
    """Counts each file once, however many hard links, symbolic links and patterns lead to it."""

    def __init__(self, patterns: Mapping[str, Sequence[str]], on_progress: Callable[[], None] = lambda: None) -> None:
        self.problems: list[str] = []
        self._patterns, self._on_progress = patterns, on_progress
        self._seen: set[Identity] = set()

    def measure(self, roles: Sequence[str] = ROLE_ORDER) -> Iterator[FileSet]:
        roots = {role: self._roots(role) for role in ROLE_ORDER}
        for role in (role for role in roles if self._patterns.get(role)):
            # One role's folder may lie inside another's, as work/ does in the launch folder.
            own = {identity for _, identity in roots[role]}
            foreign = {identity for found in roots.values() for _, identity in found} - own
            known_problems = len(self.problems)
            self.problems += [f"nothing at {p}" for p in self._patterns[role] if not _matches(p)]
            size = count = 0
            follow_links = role != "intermediate"
            named = set(self._patterns[role])
            starts = [(path, follow_links or path in named) for path, _ in roots[role]]
            for file_size in self._sizes(starts, foreign, follow_links):
                size, count = size + file_size, count + 1
            nothing = FileSet(role, time.time(), complete=len(self.problems) == known_problems)
            yield nothing._replace(size_bytes=size, files=count) if roots[role] else nothing

    def _roots(self, role: str) -> list[tuple[str, Identity | None]]:
        return [(path, _identity(path)) for pattern in self._patterns.get(role, ()) for path in _matches(pattern)]

    def _sizes(
        self, waiting: list[tuple[str, bool]], foreign: set[Identity | None], follow_links: bool
    ) -> Iterator[int]:
        """Links among intermediates are not followed: they lead to what was staged, not made."""
        while waiting:
            path, follow = waiting.pop()
            self._on_progress()
            try:
                facts = os.stat(path, follow_symlinks=follow)
                identity, is_folder = (facts.st_dev, facts.st_ino), stat.S_ISDIR(facts.st_mode)
                if identity in self._seen or (identity in foreign and _is_its_own_name(path, is_folder)):
                    continue
                self._seen.add(identity)
                if is_folder:
                    waiting += ((os.path.join(path, name), follow_links) for name in os.listdir(path))
                elif stat.S_ISREG(facts.st_mode):
                    yield facts.st_size
            except OSError as error:
                self.problems.append(f"{path}: {error.strerror}")


def _is_its_own_name(path: str, is_folder: bool) -> bool:
    """Whether another role's root was met where it lies, and not through a link that publishes it."""
    return is_folder or not (os.path.islink(path) or os.stat(path).st_nlink > 1)


def _matches(pattern: str) -> list[str]:
    return [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern, recursive=True))


def _identity(path: str) -> Identity | None:
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return (facts.st_dev, facts.st_ino)
