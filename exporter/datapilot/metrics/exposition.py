"""The ledger as a scrape. Finished runs do not change, so their compressed bytes are kept."""

import gzip
import json
import sqlite3
import time
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from datapilot.identity.attempts import link_attempts
from datapilot.metrics.families import FAMILIES, heading
from datapilot.metrics.folding import Detail, Limits, plan
from datapilot.metrics.series import ALL_ATTEMPTS, ENDED_ATTEMPTS, RunSeries
from datapilot.model.records import OPEN_JOB_STATUSES
from datapilot.store import jobs, steps
from datapilot.store.ledger import counter
from datapilot.store.summary import Failure, RunSummary, summaries

FAILURES_SHOWN_SECONDS = 24 * 3600
RUNS_PER_BLOCK = 64
"""Finished runs are compressed together: a change recompresses one block, not the ledger."""

Version = tuple[int, int, int, Detail]
"""A run's id, its revision, how many of its failures are recent, and its detail."""


class Rendered(NamedTuple):
    """One run's lines, and what they were made from."""

    version: Version
    series: int
    by_metric: dict[str, bytes]


class Scrape(NamedTuple):
    """Gzip members that, joined, are the text of all runs."""

    members: list[bytes]
    series: int
    runs_by_exposure: dict[str, int]


def compressed(text: bytes) -> bytes:
    return gzip.compress(text, compresslevel=1, mtime=0)


_HEADINGS = {family.name: compressed(heading(family)) for family in FAMILIES}


class Exposition:
    """Not thread-safe: the caller lets one scrape in at a time."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._revision = 0
        self._runs: dict[int, RunSummary] = {}
        self._folded: dict[int, Rendered] = {}
        self._detailed: dict[int, Rendered] = {}
        self._blocks: dict[tuple[Version, ...], dict[str, bytes]] = {}

    def scrape(self, db: sqlite3.Connection, other_series: int = 0) -> Scrape:
        """Render the settled runs, inside the caller's read transaction."""
        self._follow(db)
        since = time.time() - FAILURES_SHOWN_SECONDS
        runs = sorted(self._runs.values())
        self._folded = {run.id: self._render(db, run, Detail.NONE, since, self._folded) for run in runs}
        limits = self._limits._replace(max_series=self._limits.max_series - other_series)
        details = plan(runs, {run: rendered.series for run, rendered in self._folded.items()}, limits)
        self._detailed = {
            run: self._render(db, self._runs[run], detail, since, self._detailed)
            for run, detail in details.items()
            if detail is not Detail.NONE
        }
        shown = {run.id: self._detailed.get(run.id) or self._folded[run.id] for run in runs if run.id in details}

        blocks = {}
        for _, members in groupby(shown, key=self._block_of):
            parts = [shown[run] for run in members]
            key = tuple(part.version for part in parts)
            blocks[key] = self._blocks.get(key) or _compress_by_metric(parts)
        self._blocks = blocks

        body = []
        for name, title in _HEADINGS.items():
            if pieces := [block[name] for block in blocks.values() if name in block]:
                body += [title, *pieces]
        in_full = sum(detail is Detail.ALL for detail in details.values())
        exposure = {"detailed": in_full, "folded": len(shown) - in_full, "omitted": len(runs) - len(shown)}
        return Scrape(body, sum(part.series for part in shown.values()), exposure)

    def _block_of(self, run: int) -> int:
        # Large or changing runs stand alone.
        summary = self._runs[run]
        alone = summary.status == "running" or (run in self._detailed and summary.job_count > RUNS_PER_BLOCK)
        return -run if alone else run // RUNS_PER_BLOCK

    def _follow(self, db: sqlite3.Connection) -> None:
        self._runs |= {run.id: run for run in summaries(db, after_revision=self._revision)}
        self._revision = counter(db, "revision")
        if db.execute("SELECT count(*) FROM runs WHERE revision > 0").fetchone()[0] != len(self._runs):
            self._runs = {run: self._runs[run] for (run,) in db.execute("SELECT id FROM runs WHERE revision > 0")}

    def _render(
        self, db: sqlite3.Connection, run: RunSummary, detail: Detail, since: float, kept: dict[int, Rendered]
    ) -> Rendered:
        failures = [failure for failure in run.failures if failure.at and failure.at > since]
        version = (run.id, run.revision, len(failures), detail)
        if (rendered := kept.get(run.id)) is not None and rendered.version == version:
            return rendered
        series = _series_of(db, run, detail, failures, self._limits)
        return Rendered(version, len(series), series.by_metric())


def _series_of(
    db: sqlite3.Connection, run: RunSummary, detail: Detail, failures: list[Failure], limits: Limits
) -> RunSeries:
    series = RunSeries(run)
    series.add_run(failures)
    if detail is Detail.ALL:
        series.add_jobs(link_attempts(jobs.select(db, run.id, timelines=False)))
        series.add_daemons()
        return series
    has_open_jobs = not run.jobs_by_status.keys().isdisjoint(OPEN_JOB_STATUSES)
    still_open = jobs.select(db, run.id, jobs.IS_OPEN, timelines=False) if has_open_jobs else []
    if detail is Detail.NONE:
        series.add_folded_jobs(steps.folded(db, run.id, limits.keep_steps, still_open), ALL_ATTEMPTS)
        series.add_folded_daemons()
        return series
    series.add_folded_jobs(steps.folded(db, run.id, limits.keep_steps), ENDED_ATTEMPTS)
    names = json.dumps([job.name for job in still_open])
    namesakes = jobs.select(db, run.id, "name IN (SELECT value FROM json_each(?))", (names,), timelines=False)
    series.add_jobs(attempt for attempt in link_attempts(namesakes) if attempt.job.status in OPEN_JOB_STATUSES)
    series.add_daemons()
    return series


def _compress_by_metric(parts: Iterable[Rendered]) -> dict[str, bytes]:
    lines: dict[str, list[bytes]] = {}
    for part in parts:
        for name, text in part.by_metric.items():
            lines.setdefault(name, []).append(text)
    return {name: compressed(b"".join(texts)) for name, texts in lines.items()}
