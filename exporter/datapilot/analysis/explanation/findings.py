"""Gather all that explains one run. `sentences` puts it in words."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from datapilot.analysis.explanation.activity import Activity, activities
from datapilot.analysis.explanation.failures import Failures, failures_in
from datapilot.analysis.explanation.nodes import Gathering, gathering_of
from datapilot.analysis.explanation.progress import Forecaster, Progress
from datapilot.analysis.explanation.stragglers import stragglers
from datapilot.analysis.explanation.wall_time import Link, Split, chain_of, spans_of, split_of
from datapilot.analysis.explanation.waste import Waste, waste_by_step, whole_waste
from datapilot.analysis.prices import Prices, price_for
from datapilot.identity.facts import best_statement
from datapilot.store import job_times, jobs, runs
from datapilot.store.job_pages import Attempts
from datapilot.store.job_times import Sibling, TimedJob
from datapilot.store.summary import RunSummary

LEADING_STEPS = 3
MOST_SIBLINGS = 10
MOST_POOLED_JOBS = 20_000


class SlowJob(NamedTuple):
    """A straggler of this run."""

    job: str
    step: str
    node: str | None
    work_seconds: float
    usual_seconds: float
    compared_jobs: int


class Explanation(NamedTuple):
    """What cannot be worked out is None or empty."""

    run: RunSummary
    exit_code: int | None
    is_marked: bool
    """The user set its status."""
    is_brief: bool
    """Its jobs are in the ledger, but were not read."""
    has_failures_read: bool
    failures: Failures
    waste: Waste
    waste_by_step: list[Waste]
    currency: str | None
    """None where its compute has no price."""
    split: Split | None
    untimed_jobs: int
    chain: list[Link]
    activities: list[Activity]
    stragglers: list[SlowJob]
    slow_node: Gathering | None
    progress: Progress | None
    now: float


def explain(
    db: sqlite3.Connection,
    run: RunSummary,
    prices: Prices | None,
    now: float,
    most_jobs: float = math.inf,
    attempts: Attempts | None = None,
) -> Explanation:
    """Of a run with more than `most_jobs`, only what needs no pass over its jobs."""
    is_brief = run.itemised and run.job_count > most_jobs
    own = job_times.of_run(db, run.id) if run.itemised and not is_brief else []
    by_step: dict[str, list[TimedJob]] = defaultdict(list)
    for job in own:
        by_step[job.step].append(job)
    price = price_for(prices.compute, run.labels.compute) if prices else None
    wastes = waste_by_step(by_step, price)

    end = now if run.status == "running" else run.ended_at
    spans = spans_of(own, end) if end else []
    split = None
    if spans and run.started_at and end and end > run.started_at and run.status != "lost":
        split = split_of(spans, run.started_at, end, run.upload_seconds)
    chain = chain_of(spans, run.started_at) if run.started_at and run.status != "running" else []

    keys = [(name, job) for name, job, _ in jobs.troubled(db, run.id)] if run.itemised else []
    has_failures_read = run.itemised and (not is_brief or len(keys) <= most_jobs / 2)
    troubled = (attempts or Attempts(db, run.id)).at(keys) if has_failures_read else []
    facts, slow = runs.facts_of(db, run.id), _slow_jobs(db, run, own)
    return Explanation(
        run=run,
        exit_code=best_statement(facts.statements).exit_code if facts.statements else None,
        is_marked=bool(facts.edits.get("status")),
        is_brief=is_brief,
        has_failures_read=has_failures_read,
        failures=failures_in(troubled, own),
        waste=whole_waste(wastes, run.job_count, run.efficiency),
        waste_by_step=wastes,
        currency=prices.currency if prices and (price or prices.instance_types) else None,
        split=split,
        untimed_jobs=len(own) - run.jobs_by_status.get("cached", 0) - len(spans) if own else 0,
        chain=chain,
        activities=activities(_leading_steps(chain, own), by_step, rclone_traffic(run)),
        stragglers=slow,
        slow_node=gathering_of(((one.job, one.step, one.node) for one in slow), own),
        progress=Forecaster().progress_of(db, run, now),
        now=now,
    )


def rclone_traffic(run: RunSummary) -> float | None:
    """Rclone's own count, or else what it passed on."""
    return run.rclone.get("transferred_bytes", run.rclone.get("written_bytes"))


def pooled_runs(db: sqlite3.Connection, run: RunSummary) -> list[Sibling]:
    """The runs whose jobs show what is usual for a step, which a step with one job a run cannot show itself."""
    if run.job_count > MOST_POOLED_JOBS or "counted_elsewhere" in run.caveats:
        return []
    return [one for one in job_times.siblings(db, run, MOST_SIBLINGS, MOST_POOLED_JOBS) if one.jobs <= MOST_POOLED_JOBS]


def _leading_steps(chain: Sequence[Link], own: Sequence[TimedJob]) -> list[str]:
    """Those with most Work in the chain, or with no chain in the run."""
    work: dict[str, float] = defaultdict(float)
    for job in chain or own:
        work[job.step] += job.work_seconds or 0
    return [step for step, seconds in Counter(work).most_common(LEADING_STEPS) if seconds >= sum(work.values()) / 20]


def _slow_jobs(db: sqlite3.Connection, run: RunSummary, own: Sequence[TimedJob]) -> list[SlowJob]:
    if not (completed := [job for job in own if job.status == "completed"]):
        return []
    others = [job for sibling in pooled_runs(db, run) for job in job_times.completions(db, sibling.id)]
    found = stragglers(
        [*(job.step for job in completed), *(step for step, _, _, _ in others)],
        [*(job.work_seconds for job in completed), *(work for _, _, work, _ in others)],
        [*(job.input_bytes for job in completed), *(size for _, _, _, size in others)],
    )
    return [
        SlowJob(job.name, job.step, job.node, one.work_seconds, one.usual_seconds, one.compared_jobs)
        for one in found
        if one.place < len(completed)
        for job in [completed[one.place]]
    ]
