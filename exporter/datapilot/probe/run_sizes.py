"""Measure a run's files from a companion, and give up on a mount that stops answering."""

import time
from collections.abc import Mapping, Sequence

from datapilot.model.records import FileSet
from datapilot.probe.companion import Companion, Link
from datapilot.probe.files import ROLE_ORDER, FileCounter
from datapilot.probe.progress import progress

PROGRESS_SECONDS = 0.25
PROBLEMS_SHOWN = 3

Patterns = Mapping[str, Sequence[str]]


class Sizing:
    """Starts at once, in the background."""

    def __init__(self, patterns: Patterns, roles: Sequence[str] = ROLE_ORDER) -> None:
        self._wanted = [role for role in roles if patterns.get(role)]
        self._companion = Companion(lambda link: _measure(link, patterns, roles)) if self._wanted else None
        self.problems: list[str] = []

    def results(self, patience: float) -> dict[str, FileSet]:
        """Wait for as long as files keep being counted. A role that was not reached has no figures."""
        found = {role: FileSet(role, time.time(), complete=False) for role in self._wanted}
        show = progress("measuring files: {} so far")
        while self._companion is not None:
            match self._companion.receive(patience):
                case int(entries):
                    show(entries)
                case tuple(fields):
                    found[fields[0]] = FileSet(*fields)
                case list(problems):
                    self.problems = problems
                    break
                case silence_or_error:
                    self.problems = [silence_or_error or f"the file system did not answer for {patience:g} s"]
                    break
        self.abandon()
        return found

    def abandon(self) -> None:
        if self._companion is not None:
            self._companion.abandon()
            self._companion = None


def _measure(link: Link, patterns: Patterns, roles: Sequence[str]) -> None:
    entries, next_report = 0, 0.0

    def report_progress() -> None:
        nonlocal entries, next_report
        entries += 1
        if time.monotonic() > next_report:
            next_report = time.monotonic() + PROGRESS_SECONDS
            link.send(entries)

    counter = FileCounter(patterns, report_progress)
    for file_set in counter.measure(roles):
        link.send(tuple(file_set))
    link.send(counter.problems[:PROBLEMS_SHOWN])
