"""Turn a growing Nextflow trace into a run's job records. Runs in a companion: the trace may be on a mount."""

import contextlib
import glob
import os
import time
from collections.abc import Sequence
from pathlib import Path

from datapilot.errors import InputError
from datapilot.model.records import Job
from datapilot.probe.companion import Link
from datapilot.probe.context import Context
from datapilot.probe.delivery import Delivery
from datapilot.readers.nextflow import trace as nextflow_trace
from datapilot.tables.source import ReadOptions, Source
from datapilot.wire import codec

POLL_SECONDS = 1.0
READING_SHARE = 0.05
"""A trace is read whole each time, so a long one is read less often."""
JOBS_PER_FILE = 1000

FileState = tuple[int, int, int]


class TraceFollower:
    """Sends each row once."""

    def __init__(self, context: Context, patterns: Sequence[str]) -> None:
        self._context, self._patterns = context, patterns
        self._delivery = Delivery(context)
        self._sent: dict[str, Job] = {}
        self._problems: dict[str, str] = {}
        self._old: dict[str, FileState] = {}
        self._read: dict[str, FileState] = {}

    def work(self, wrapper: Link) -> None:
        # What is there before the command starts belongs to an earlier run, until it changes.
        self._old = self._states()
        wrapper.send(True)
        pause = POLL_SECONDS
        while wrapper.receive(pause) is None and not wrapper.closed:
            began = time.monotonic()
            self._catch_up(growing=True)
            pause = max(POLL_SECONDS, (time.monotonic() - began) / READING_SHARE)
        self._read.clear()
        self._catch_up(growing=False)
        wrapper.send((len(self._sent), [*self._problems.values(), *filter(None, [self._delivery.problem])]))

    def _states(self) -> dict[str, FileState]:
        states = {}
        for pattern in self._patterns:
            for path in [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)):
                with contextlib.suppress(OSError):
                    facts = os.stat(path)
                    states[path] = (facts.st_ino, facts.st_size, facts.st_mtime_ns)
        return states

    def _catch_up(self, *, growing: bool) -> None:
        for path, state in self._states().items():
            if state in (self._read.get(path), *self._old.values()):
                continue
            self._problems.pop(path, None)
            try:
                (launch,) = nextflow_trace.read(Source(Path(path)), ReadOptions(growing=growing))
            except InputError as error:
                self._problems[path] = str(error)
                continue
            if self._send(launch.jobs, last=not growing):
                self._read[path] = state

    def _send(self, jobs: Sequence[Job], *, last: bool) -> bool:
        # A script that resumes Nextflow after a failure lists as cached what this run has already counted.
        counted = {(job.fingerprint, job.name) for job in self._sent.values()}
        fresh = [
            job
            for job in jobs
            if job.id not in self._sent and not (job.status == "cached" and (job.fingerprint, job.name) in counted)
        ]
        for start in range(0, len(fresh), JOBS_PER_FILE):
            batch = fresh[start : start + JOBS_PER_FILE]
            content = b"".join(self._context.line("job", codec.fields_of(job)) for job in batch)
            if not self._delivery.deliver(content, last=last and start == 0):
                return False
            self._sent |= {job.id: job for job in batch}
        return True
