"""The settled runs at one scrape. Only what has changed since the last one is read and judged again."""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from datapilot.analysis.comparison import Workload, by_workload
from datapilot.analysis.consistency import findings
from datapilot.analysis.run_values import Version, version_of
from datapilot.store import runs
from datapilot.store.counters import counter
from datapilot.store.summary import RunSummary, summaries

PEER_CHECKS = ("outlier", "fewer_jobs")
"""These can begin or cease to apply to a run that has not changed."""
Doubts = tuple[tuple[str, str], ...]
"""Each check that applies to a run, with its detail."""


class Snapshot(NamedTuple):
    """What every part of a scrape is made from."""

    runs: list[RunSummary]
    """In the order in which the ledger first heard of them."""
    doubts: Mapping[int, Doubts]
    """The findings of PEER_CHECKS, by run id."""


class Snapshots:
    """Not thread-safe: the caller lets one scrape in at a time."""

    def __init__(self) -> None:
        self._revision = 0
        self._runs: dict[int, RunSummary] = {}
        self._judged: dict[Workload, tuple[list[Version], dict[int, Doubts]]] = {}

    def take(self, db: sqlite3.Connection) -> Snapshot:
        """Inside the caller's read transaction, on a settled ledger."""
        self._follow(db)
        known = sorted(self._runs.values())
        self._judged = {workload: self._judge(workload, peers) for workload, peers in by_workload(known).items()}
        return Snapshot(known, {run: found for _, doubts in self._judged.values() for run, found in doubts.items()})

    def _follow(self, db: sqlite3.Connection) -> None:
        self._runs |= {run.id: run for run in summaries(db, after_revision=self._revision)}
        self._revision = counter(db, "revision")
        if runs.count(db) != len(self._runs):
            self._runs = {run: self._runs[run] for run in runs.ids(db)}

    def _judge(self, workload: Workload, peers: list[RunSummary]) -> tuple[list[Version], dict[int, Doubts]]:
        versions = [version_of(run) for run in peers]
        if (judged := self._judged.get(workload)) is not None and judged[0] == versions:
            return judged
        doubts: dict[int, Doubts] = defaultdict(tuple)
        for finding in findings(peers):
            if finding.check in PEER_CHECKS:
                doubts[finding.run.id] += ((finding.check, finding.detail),)
        return versions, doubts
