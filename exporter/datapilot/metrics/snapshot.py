"""The runs that one scrape may show. Only what has changed since the last one is read and judged again."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from datapilot.analysis.comparison import Workload, by_workload
from datapilot.analysis.consistency import peer_findings
from datapilot.analysis.run_values import Version, version_of
from datapilot.model.measures import JOB_METRICS
from datapilot.store import runs, selection
from datapilot.store.counters import counter
from datapilot.store.summary import RunSummary, summaries_of

FEWEST_SERIES = 5
"""What even a run without measures takes: its info, its times and a count of jobs."""
CHOICE_SECONDS = 60
_JOB_COLUMNS = frozenset(measure.column for measure in JOB_METRICS)
Doubts = tuple[tuple[str, str], ...]
"""Each check that applies to a run, with its detail."""


class Snapshot(NamedTuple):
    """What every part of a scrape is made from."""

    runs: list[RunSummary]
    """At least as many as a scrape has room for, those that it must least do without first."""
    doubts: Mapping[int, Doubts]
    """What comes of judging runs by their peers, by run id."""
    runs_in_ledger: int = 0


class Snapshots:
    """Not thread-safe: the caller lets one scrape in at a time."""

    def __init__(self, max_series: int) -> None:
        self._max_series = max_series
        self._revision, self._count, self._chosen_at = -1, 0, 0.0
        self._runs: dict[int, RunSummary] = {}
        self._judged: dict[Workload, tuple[list[Version], dict[int, Doubts]]] = {}

    def take(self, db: sqlite3.Connection) -> Snapshot:
        """Inside the caller's read transaction, on a settled ledger."""
        self._follow(db)
        by_age = sorted(self._runs.values())
        self._judged = {workload: self._judge(workload, peers) for workload, peers in by_workload(by_age).items()}
        doubts = {run: found for _, own in self._judged.values() for run, found in own.items()}
        return Snapshot(list(self._runs.values()), doubts, self._count)

    def _follow(self, db: sqlite3.Connection) -> None:
        if (revision := counter(db, "revision")) == self._revision:
            return
        changed = selection.changed_since(db, self._revision) if self._runs else {}
        count, known = runs.count(db), self._runs
        self._runs |= {run.id: run for run in summaries_of(db, changed.keys() & known.keys())}
        # While runs only make progress, the same ones keep their room.
        is_progress = all(run in known and status == "running" for run, status in changed.items())
        if not is_progress or count != self._count or time.monotonic() > self._chosen_at + CHOICE_SECONDS:
            self._runs, self._chosen_at = self._chosen(db), time.monotonic()
        self._revision, self._count = revision, count

    def _chosen(self, db: sqlite3.Connection) -> dict[int, RunSummary]:
        wanted = selection.most_wanted(db, {}, self._max_series // FEWEST_SERIES + 1)
        fetched = selection.one_by_one(db, [run for run in wanted if run not in self._runs])
        chosen, room = {}, self._max_series
        for run in wanted:
            if room < 0:
                break
            chosen[run] = summary = self._runs.get(run) or next(fetched)
            room -= FEWEST_SERIES + len(_JOB_COLUMNS.intersection(summary.totals))
        return chosen

    def _judge(self, workload: Workload, peers: list[RunSummary]) -> tuple[list[Version], dict[int, Doubts]]:
        versions = [version_of(run) for run in peers]
        if (judged := self._judged.get(workload)) is not None and judged[0] == versions:
            return judged
        doubts: dict[int, Doubts] = defaultdict(tuple)
        for finding in peer_findings(peers):
            doubts[finding.run.id] += ((finding.check, finding.detail),)
        return versions, doubts
