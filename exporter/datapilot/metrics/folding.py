"""Decide how much of each run is exposed, so that the number of series stays bounded."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

from datapilot.model.measures import DAEMON_MEASURES, JOB_METRICS
from datapilot.model.records import OPEN_JOB_STATUSES
from datapilot.store.steps import DEFAULT_KEPT_STEPS
from datapilot.store.summary import RunSummary

_JOB_COLUMNS = frozenset(measure.column for measure in JOB_METRICS)


class Limits(NamedTuple):
    """How many series there may be, and which steps keep series of their own when folded."""

    series_budget: int = 100_000
    """For single jobs and daemons."""
    max_series: int = 200_000
    """For the whole scrape. Past it, runs are left out."""
    keep_steps: Sequence[str] = DEFAULT_KEPT_STEPS

    @property
    def explanation_series(self) -> int:
        return self.max_series // 100

    @property
    def comparison_series(self) -> int:
        return self.max_series // 20

    @property
    def kept_steps_per_run(self) -> int:
        """So that no run takes more than about a hundredth of the room. Its other steps fold together."""
        return max(self.max_series // 2000, 10)


class Detail(Enum):
    """Which of a run's jobs have series of their own."""

    NONE = "none"
    OPEN_JOBS = "open jobs"
    ALL = "all"


def _priority(run: RunSummary) -> tuple[bool, float, int]:
    return (run.status == "running", run.ended_at or run.started_at or 0, run.id)


def _series_for(run: RunSummary, jobs: int) -> int:
    """No fewer than these jobs and the run's daemons take."""
    # Beside its measures, a job has its info, start and end.
    per_job = len(_JOB_COLUMNS.intersection(run.totals)) + 3
    return jobs * per_job + len(run.daemons) * (len(DAEMON_MEASURES) + 1)


def plan(runs: Sequence[RunSummary], folded_size: Callable[[RunSummary], int], limits: Limits) -> dict[int, Detail]:
    """Give each run that is exposed its detail. Being there at all comes first, in the order of `runs`."""
    room = limits.max_series
    shown, providers = [], set()
    for run in runs:
        provider = (run.labels.compute, run.labels.storage)
        # A provider's first run brings the series of its colour.
        if (size := folded_size(run) + (provider not in providers)) > room:
            break
        room -= size
        providers.add(provider)
        shown.append(run)

    shown.sort(key=_priority, reverse=True)
    budget = min(limits.series_budget, room)
    details = dict.fromkeys((run.id for run in shown), Detail.NONE)
    spent = {}
    for run in shown:
        open_jobs = sum(run.jobs_by_status.get(status, 0) for status in OPEN_JOB_STATUSES)
        if open_jobs and (cost := _series_for(run, open_jobs)) <= budget:
            details[run.id], spent[run.id] = Detail.OPEN_JOBS, cost
            budget -= cost
    whole_budget = budget
    for run in (run for run in shown if run.itemised):
        cost = _series_for(run, run.job_count) - spent.get(run.id, 0)
        if cost <= budget:
            details[run.id] = Detail.ALL
            budget -= cost
        elif cost <= whole_budget:
            # Only a run that could never fit is passed over. Otherwise detail would skip about in time.
            break
    return details
