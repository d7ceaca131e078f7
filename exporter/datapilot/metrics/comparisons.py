"""Comparisons as a scrape. A workload's are worked out again only when its compared runs or the prices change."""

import contextlib
import logging
import os
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from datapilot import settings
from datapilot.analysis.comparison import Workload, by_workload
from datapilot.analysis.prices import Prices, read_prices
from datapilot.analysis.run_values import RunValues, Version, version_of
from datapilot.errors import DatapilotError
from datapilot.metrics.comparison_series import COMPARISON_FAMILIES, WorkloadSeries
from datapilot.metrics.exposition import compressed
from datapilot.metrics.families import heading
from datapilot.metrics.snapshot import Snapshot
from datapilot.store.summary import RunSummary

JOBS_PRICED_PER_SCRAPE = 100_000
"""First prices need every job read. That is spread over scrapes, and a workload has no cost until it is done."""

log = logging.getLogger(__name__)


class Compared(NamedTuple):
    """Gzip members, and what the exporter says about them."""

    members: Sequence[bytes] = ()
    series: int = 0
    omitted: int = 0
    prices_invalid: bool = False


class _Kept(NamedTuple):
    versions: list[Version]
    time: WorkloadSeries
    cost: WorkloadSeries | None
    """None until it is worked out at the present prices."""


class Comparisons:
    """Not thread-safe: the caller lets one scrape in at a time."""

    def __init__(self, max_series: int, jobs_per_scrape: int = JOBS_PRICED_PER_SCRAPE) -> None:
        self._max_series, self._jobs_per_scrape = max_series, jobs_per_scrape
        self._price_file = _PriceFile()
        self._values: RunValues | None = None
        self._versions: set[Version] = set()
        self._kept: dict[Workload, _Kept] = {}
        self._result: Compared | None = None
        self._jobs_left = 0.0

    def scrape(self, db: sqlite3.Connection, snapshot: Snapshot) -> Compared:
        """Inside the caller's read transaction, on a settled ledger."""
        prices = self._price_file.current()
        ended = [run for run in snapshot.runs if run.status != "running"]
        versions = set(map(version_of, ended))
        # The first scrape comes before the exporter is ready, or is the only one of `datapilot metrics`.
        self._jobs_left = float("inf") if self._values is None else self._jobs_per_scrape
        values = self._values = self._values or RunValues(db, prices)
        # The order of patterns matters, and comparing mappings would miss it.
        if repr(prices) != repr(values.prices):
            self._kept = {workload: kept._replace(cost=None) for workload, kept in self._kept.items()}
        values.db, values.prices = db, prices
        is_unfinished = any(kept.cost is None for kept in self._kept.values())
        if self._result is None or is_unfinished or versions != self._versions:
            self._result, self._versions = None, versions
            values.keep_only(versions)
            self._result = self._render(snapshot._replace(runs=ended), values)
        return self._result._replace(prices_invalid=self._price_file.is_invalid)

    def _render(self, ended: Snapshot, values: RunValues) -> Compared:
        workloads, with_failed = by_workload(ended.runs), defaultdict(list)
        for run in ended.runs:
            with_failed[Workload(run.labels.pipeline, run.labels.samples)].append(run)
        latest = {workload: max(run.ended_at or 0 for run in runs) for workload, runs in workloads.items()}
        kept, shown, room = {}, {}, self._max_series
        for workload in sorted(workloads, key=lambda workload: -latest[workload]):
            kept[workload] = self._current(workload, workloads[workload], values)
            caveats = WorkloadSeries(workload)
            caveats.add_caveats(with_failed[workload], ended.doubts)
            parts = [part for part in (kept[workload].time, kept[workload].cost, caveats) if part is not None]
            # A ranking is shown whole or not at all. Only one that could never fit is passed over.
            if (size := sum(map(len, parts))) <= room:
                shown[workload], room = parts, room - size
            elif size <= self._max_series:
                break
        self._kept = kept
        in_order = [part for workload in workloads for part in shown.get(workload, ())]
        texts = []
        for family in COMPARISON_FAMILIES:
            if lines := "".join(line for part in in_order for line in part.lines.get(family.name, ())):
                texts += [heading(family), lines.encode()]
        members = [compressed(b"".join(texts))] if texts else []
        return Compared(members, self._max_series - room, len(workloads) - len(shown))

    def _current(self, workload: Workload, runs: list[RunSummary], values: RunValues) -> _Kept:
        versions = [version_of(run) for run in runs]
        if (kept := self._kept.get(workload)) is None or kept.versions != versions:
            kept = _Kept(versions, WorkloadSeries(workload), None)
            kept.time.add_time(runs, values)
        if kept.cost is None and (values.prices is None or self._read_jobs(runs, values)):
            cost = WorkloadSeries(workload)
            cost.add_cost(runs, values)
            kept = kept._replace(cost=cost)
        return kept

    def _read_jobs(self, runs: list[RunSummary], values: RunValues) -> bool:
        """Whether all of them could be read in this scrape."""
        for run in runs:
            if not values.has_read_jobs(run):
                if self._jobs_left <= 0:
                    return False
                values.uses(run)
                self._jobs_left -= run.job_count
        return True


class _PriceFile:
    """Reads datapilot.yaml again when it changes. A fault in it costs the costs, never the scrape."""

    def __init__(self) -> None:
        self._stamp: object = None
        self._prices: Prices | None = None
        self.is_invalid = False

    def current(self) -> Prices | None:
        path = settings.config_path()
        stamp: object = path
        if path is not None:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                stamp = (path, status.st_ino, status.st_size, status.st_ctime_ns)
        if stamp != self._stamp:
            self._stamp, self._prices, self.is_invalid = stamp, None, False
            try:
                self._prices = None if path is None else read_prices(path)
            except DatapilotError as error:
                log.warning("%s; no run has a cost until that is put right", error)
                self.is_invalid = True
        return self._prices
