"""Comparisons as a scrape. A workload's are worked out again only when its ended runs or the prices change."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from datapilot.analysis.comparison import Workload
from datapilot.analysis.contests import Contest, Survey
from datapilot.analysis.prices import Prices, read_prices
from datapilot.analysis.run_values import RunValues, Version, version_of
from datapilot.metrics.comparison_series import COMPARISON_FAMILIES, WorkloadSeries
from datapilot.metrics.config_section import ConfigSection
from datapilot.metrics.exposition import compressed
from datapilot.metrics.families import heading
from datapilot.store import rankings

JOBS_PRICED_PER_SCRAPE = 100_000
"""First prices need every job read. That is spread over scrapes, and a workload has no cost until it is done."""


class Compared(NamedTuple):
    """Gzip members, and what the exporter says about them."""

    members: Sequence[bytes] = ()
    series: int = 0
    omitted: int = 0
    prices_invalid: bool = False


class _Kept(NamedTuple):
    state: object
    """What it was worked out from."""
    detailed: list[Version]
    time: WorkloadSeries
    cost: WorkloadSeries | None
    """None until it is worked out at the present prices."""


class Comparisons:
    """Not thread-safe: the caller lets one scrape in at a time."""

    def __init__(self, max_series: int, jobs_per_scrape: int = JOBS_PRICED_PER_SCRAPE) -> None:
        self._max_series, self._jobs_per_scrape = max_series, jobs_per_scrape
        self._price_file = ConfigSection(read_prices, "a cost")
        self.values: RunValues | None = None
        self._state: object = None
        self._kept: dict[Workload, _Kept] = {}
        self._result: Compared | None = None
        self._jobs_left = 0.0

    @property
    def prices(self) -> Prices | None:
        """As of the last scrape."""
        return self.values.prices if self.values else None

    def scrape(self, db: sqlite3.Connection) -> Compared:
        """Inside the caller's read transaction, on a settled ledger."""
        prices, state = self._price_file.current(), rankings.state(db)
        # The first scrape comes before the exporter is ready, or is the only one of `datapilot metrics`.
        self._jobs_left = float("inf") if self.values is None else self._jobs_per_scrape
        values = self.values = self.values or RunValues(db, prices)
        # The order of patterns matters, and comparing mappings would miss it.
        if repr(prices) != repr(values.prices):
            self._kept = {workload: kept._replace(cost=None) for workload, kept in self._kept.items()}
        values.db, values.prices = db, prices
        is_unfinished = any(kept.cost is None for kept in self._kept.values())
        if self._result is None or is_unfinished or state != self._state:
            self._result, self._state = None, state
            self._result = self._render(Survey(values, {}, most=self._max_series + 1))
            values.keep_only({version for kept in self._kept.values() for version in kept.detailed})
        return self._result._replace(prices_invalid=self._price_file.is_invalid)

    def _render(self, survey: Survey) -> Compared:
        kept, shown, room = {}, {}, self._max_series
        for contest in map(survey.contest, survey.most_wanted()):
            current = kept[contest.workload] = self._current(contest)
            parts = [part for part in (current.time, current.cost) if part is not None]
            # A ranking is shown whole or not at all. Only one that could never fit is passed over.
            if (size := sum(map(len, parts))) <= room:
                shown[contest.workload], room = parts, room - size
            elif size <= self._max_series or not room:
                break
        self._kept = kept
        in_order = [part for workload in sorted(shown, key=Workload.order) for part in shown[workload]]
        texts = []
        for family in COMPARISON_FAMILIES:
            if lines := "".join(line for part in in_order for line in part.lines.get(family.name, ())):
                texts += [heading(family), lines.encode()]
        members = [compressed(b"".join(texts))] if texts else []
        return Compared(members, self._max_series - room, survey.workload_count - len(shown))

    def _current(self, contest: Contest) -> _Kept:
        state = (contest.tried, contest.depth)
        if (kept := self._kept.get(contest.workload)) is None or kept.state != state:
            versions = [version_of(run) for own in contest.detailed.values() for run in own]
            kept = _Kept(state, versions, WorkloadSeries(contest.workload), None)
            kept.time.add_time(contest)
        if kept.cost is None and (contest.values.prices is None or self._read_jobs(contest)):
            cost = WorkloadSeries(contest.workload)
            cost.add_cost(contest)
            kept = kept._replace(cost=cost)
        return kept

    def _read_jobs(self, contest: Contest) -> bool:
        """Whether all that the costs need could be read in this scrape."""
        for run in (run for own in contest.detailed.values() for run in own):
            if not contest.values.has_read_jobs(run):
                if self._jobs_left <= 0:
                    return False
                contest.values.uses(run)
                self._jobs_left -= run.job_count
        return True
