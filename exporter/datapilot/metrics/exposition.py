"""The ledger as a scrape. Finished runs do not change, so their compressed bytes are kept."""

import gzip
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from math import fsum, inf
from typing import NamedTuple

from datapilot.analysis.energy import Estimator
from datapilot.identity.attempts import link_attempts
from datapilot.identity.outcome import Failure
from datapilot.metrics.colours import provider_lines
from datapilot.metrics.families import FAMILIES, heading
from datapilot.metrics.folding import Detail, Limits, plan
from datapilot.metrics.series import ALL_ATTEMPTS, ENDED_ATTEMPTS, RunSeries
from datapilot.metrics.snapshot import Doubts, Snapshot
from datapilot.model.measures import JOB_METRICS
from datapilot.model.records import OPEN_JOB_STATUSES
from datapilot.store import jobs, steps
from datapilot.store.job_pages import Attempts
from datapilot.store.summary import RunSummary

FAILURES_SHOWN_SECONDS = 24 * 3600
RUNS_PER_BLOCK = 64
"""Finished runs are compressed together: a change recompresses one block, not the ledger."""

Version = tuple[int, int, int, Doubts, Detail]
"""A run's id, its revision, how many of its failures are recent, how it stands beside its peers, and its detail."""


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

    def __init__(self, limits: Limits, estimator: Estimator | None = None) -> None:
        self._limits = limits
        self.estimator = estimator or Estimator()
        self._doubts: Mapping[int, Doubts] = {}
        self._folded: dict[int, Rendered] = {}
        self._detailed: dict[int, Rendered] = {}
        self._blocks: dict[tuple[Version, ...], dict[str, bytes]] = {}

    def scrape(self, db: sqlite3.Connection, snapshot: Snapshot, other_series: int = 0) -> Scrape:
        """Render the settled runs, inside the caller's read transaction."""
        self._doubts = snapshot.doubts
        since = time.time() - FAILURES_SHOWN_SECONDS
        earlier, self._folded = self._folded, {}

        def folded_size(run: RunSummary) -> int:
            self._folded[run.id] = self._render(db, run, Detail.NONE, since, earlier)
            return self._folded[run.id].series

        limits = self._limits._replace(max_series=self._limits.max_series - other_series)
        details = plan(snapshot.runs, folded_size, limits)
        runs = sorted(snapshot.runs)
        self._detailed = {
            run.id: self._render(db, run, details[run.id], since, self._detailed)
            for run in runs
            if details.get(run.id, Detail.NONE) is not Detail.NONE
        }
        exposed = [run for run in runs if run.id in details]
        shown = {run.id: self._detailed.get(run.id) or self._folded[run.id] for run in exposed}

        blocks = {}
        for members in self._in_blocks(exposed):
            parts = [shown[run.id] for run in members]
            key = tuple(part.version for part in parts)
            blocks[key] = self._blocks.get(key) or _compress_by_metric(parts)
        self._blocks = blocks

        body = []
        for name, title in _HEADINGS.items():
            if pieces := [block[name] for block in blocks.values() if name in block]:
                body += [title, *pieces]
        if providers := provider_lines(exposed):
            body.append(compressed(b"".join(providers)))
        in_full = sum(detail is Detail.ALL for detail in details.values())
        exposure = {
            "detailed": in_full,
            "folded": len(shown) - in_full,
            "omitted": snapshot.runs_in_ledger - len(shown),
        }
        return Scrape(body, sum(part.series for part in shown.values()) + len(providers[1:]), exposure)

    def _in_blocks(self, runs: Iterable[RunSummary]) -> Iterator[list[RunSummary]]:
        """A block ends where a run's own id says so. One run that comes or goes then changes only its block."""
        block: list[RunSummary] = []
        for run in runs:
            # Large or changing runs stand alone.
            if run.status == "running" or (run.id in self._detailed and run.job_count > RUNS_PER_BLOCK):
                yield from (block, [run])
                block = []
                continue
            block.append(run)
            if zlib.crc32(str(run.id).encode()) % RUNS_PER_BLOCK == 0:
                yield block
                block = []
        yield block

    def _render(
        self, db: sqlite3.Connection, run: RunSummary, detail: Detail, since: float, kept: dict[int, Rendered]
    ) -> Rendered:
        failures = [failure for failure in run.failures if failure.at and failure.at > since]
        doubts = self._doubts.get(run.id, ())
        version = (run.id, run.revision, len(failures), doubts, detail)
        if (rendered := kept.get(run.id)) is not None and rendered.version == version:
            return rendered
        series = _series_of(db, self.estimator.run(run), detail, failures, self._limits)
        series.add_findings(doubts)
        return Rendered(version, len(series), series.by_metric())


def _series_of(
    db: sqlite3.Connection, run: RunSummary, detail: Detail, failures: list[Failure], limits: Limits
) -> RunSeries:
    series = RunSeries(run)
    series.add_run(failures)
    series.add_spent_cpu(_spent_cpu(db, run))
    work = steps.one_measure(db, run.id, "work_seconds")
    series.add_top_steps(work)
    if detail is Detail.ALL:
        series.add_jobs(link_attempts(jobs.of_run(db, run.id)))
        series.add_daemons()
        return series
    has_open_jobs = not run.jobs_by_status.keys().isdisjoint(OPEN_JOB_STATUSES)
    still_open = jobs.still_open(db, run.id) if has_open_jobs else []
    by_length = sorted(work, key=lambda step: inf if (seconds := work[step]) is None else -seconds)
    named = dict.fromkeys([*by_length, *(job.step for job in still_open if detail is Detail.NONE)])
    kept = [step for step in named if steps.is_kept(step, limits.keep_steps)][: limits.kept_steps_per_run]
    columns = [measure.column for measure in JOB_METRICS if measure.column in run.totals]
    if detail is Detail.NONE:
        series.add_folded_jobs(steps.folded(db, run.id, columns, kept, still_open), ALL_ATTEMPTS)
        series.add_folded_daemons()
        return series
    series.add_folded_jobs(steps.folded(db, run.id, columns, kept), ENDED_ATTEMPTS)
    series.add_jobs(Attempts(db, run.id).at([(job.name, job.id) for job in still_open]))
    series.add_daemons()
    return series


def _spent_cpu(db: sqlite3.Connection, run: RunSummary) -> float | None:
    total = run.totals.get("cpu_seconds")
    if total is None or "resumed" not in run.caveats:
        return total
    if not run.itemised:
        return None
    fresh = (job for job in jobs.of_run(db, run.id) if job.status != "cached")
    return fsum(job.measures.get("cpu_seconds", 0) for job in fresh)


def _compress_by_metric(parts: Iterable[Rendered]) -> dict[str, bytes]:
    lines: dict[str, list[bytes]] = {}
    for part in parts:
        for name, text in part.by_metric.items():
            lines.setdefault(name, []).append(text)
    return {name: compressed(b"".join(texts)) for name, texts in lines.items()}
