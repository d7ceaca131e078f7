"""Give each row of some growing traces once."""

import contextlib
import glob
import os
import time
from collections.abc import Sequence
from pathlib import Path

from datapilot.errors import InputError
from datapilot.model.records import Job

READING_SHARE = 0.01
"""A trace is read whole each time, so a long one is read less often."""

FileState = tuple[int, int, int]


class Traces:
    """What is there when this is made belongs to an earlier run, until it changes."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = list(patterns)
        self.problems: dict[str, str] = {}
        self._read: dict[str, FileState] = {}
        self._given: set[tuple[str, float | None]] = set()
        self._old = set(self.states().values())
        self._next_reading = 0.0

    def states(self) -> dict[str, FileState]:
        states = {}
        for pattern in self.patterns:
            for path in [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)):
                with contextlib.suppress(OSError):
                    facts = os.stat(path)
                    states[os.path.abspath(path)] = (facts.st_ino, facts.st_size, facts.st_mtime_ns)
        return states

    def new_rows(self, *, growing: bool) -> list[Job]:
        # Not at the top: the command would wait for these.
        from datapilot.readers.nextflow import trace
        from datapilot.tables.source import ReadOptions, Source

        if growing and time.monotonic() < self._next_reading:
            return []
        rows, began = [], time.process_time()
        for path, state in self.states().items():
            if state in self._old or (growing and state == self._read.get(path)):
                continue
            self.problems.pop(path, None)
            try:
                (launch,) = trace.read(Source(Path(path)), ReadOptions(growing=growing))
            except InputError as error:
                self.problems[path] = str(error)
                continue
            self._read[path] = state
            rows += [job for job in launch.jobs if (job.id, job.submitted_at) not in self._given]
            self._given.update((job.id, job.submitted_at) for job in rows)
        self._next_reading = time.monotonic() + (time.process_time() - began) / READING_SHARE
        return rows
